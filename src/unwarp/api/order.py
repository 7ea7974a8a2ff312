"""`unwarp.order`: which of two events came first, and how sure that is."""

from dataclasses import dataclass

from unwarp.errors import UnwarpError
from unwarp.formats.find import open_traces
from unwarp.model import COUNTS_KEY
from unwarp.output import AnyPath
from unwarp.rules import Rule, match
from unwarp.rules.ordering import Ordering


@dataclass(frozen=True)
class OrderResult:
    """The counts are sums over `links`, which has an item for each `<` of the rule."""

    links: tuple[Ordering, ...]
    pairs: int
    certain: int
    reversed: int
    unknown: int
    unit: str = "ns"  # or what the times count instead, though labelled as ns


def order(*paths: AnyPath, rule: str) -> OrderResult:
    """Pair the events of a rule such as `'submit < dma_start by id'`, and judge each pair.

    A pair is certain or reversed only if the bounds of its two times prove it.
    """
    parsed = Rule.parse(rule)
    traces = open_traces(paths)
    links = tuple(map(Ordering.of, match(traces, [parsed])))
    for link in links:
        if not link.pairs:
            raise UnwarpError(
                f"rule '{link.rule}'",
                f"it matches no pair: {link.unmatched:,} events have no partner, and "
                f"{link.ambiguous:,} are ambiguous",
                "The key must be equal in both events, and tell one pair from another.",
            )
    counts = ("pairs", "certain", "reversed", "unknown")
    pairs, certain, backward, unknown = (sum(getattr(k, name) for k in links) for name in counts)
    units = (str(t.environment[COUNTS_KEY]) for t in traces if COUNTS_KEY in t.environment)
    return OrderResult(links, pairs, certain, backward, unknown, next(units, "ns"))
