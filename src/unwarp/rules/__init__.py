"""Orders that must hold among events that share a key, and the pairs of events they name.

    for pairs in match(traces, ["push < pop by item"]):
        pairs.first["time_ns"], pairs.second["stream"], pairs.verdicts()

`match` holds all the pairs in memory. `join` leaves them on disk, and yields them in parts.
"""

from collections.abc import Iterable, Sequence

from unwarp.model import Trace
from unwarp.rules.joining import Joined
from unwarp.rules.matching import Matcher
from unwarp.rules.pairs import Order, Pairs
from unwarp.rules.rule import Rule
from unwarp.rules.sightings import Sample
from unwarp.rules.ties import resolved

__all__ = ["Joined", "Matcher", "Order", "Pairs", "Rule", "join", "match"]


def join(
    traces: Sequence[Trace], rules: Iterable[str | Rule], sample: Sample | None = None
) -> list[Joined]:
    """Return the pairs of each `<` of each rule, in order."""
    parsed = [rule if isinstance(rule, Rule) else Rule.parse(rule) for rule in rules]
    parsed = [resolved(rule, (s for trace in traces for s in trace.streams)) for rule in parsed]
    return Matcher(traces, parsed, sample).links(parsed)


def match(
    traces: Sequence[Trace], rules: Iterable[str | Rule], sample: Sample | None = None
) -> list[Pairs]:
    return [link.whole() for link in join(traces, rules, sample)]
