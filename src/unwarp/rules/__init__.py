"""Orders that must hold among events that share a key, and the pairs of events they name.

    for pairs in match(traces, ["push < pop by item"]):
        pairs.first["time_ns"], pairs.second["stream"], pairs.verdicts()

The events that a rule names are held in memory; no others are.
"""

from collections.abc import Iterable, Sequence

from unwarp.model import Trace
from unwarp.rules.matching import Matcher
from unwarp.rules.pairs import Order, Pairs
from unwarp.rules.rule import Rule
from unwarp.rules.sightings import Sample

__all__ = ["Matcher", "Order", "Pairs", "Rule", "match"]


def match(
    traces: Sequence[Trace], rules: Iterable[str | Rule], sample: Sample | None = None
) -> list[Pairs]:
    """Return the pairs of each `<` of each rule, in order."""
    parsed = [rule if isinstance(rule, Rule) else Rule.parse(rule) for rule in rules]
    matcher = Matcher(traces, parsed, sample)
    return [pairs for rule in parsed for pairs in matcher.pairs(rule)]
