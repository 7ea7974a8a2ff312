"""`unwarp.order`: which of two events came first, and how sure that is."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from unwarp.errors import UnwarpError
from unwarp.formats import root_of
from unwarp.formats.find import open_traces
from unwarp.model import COUNTS_KEY
from unwarp.output import SIDE_FILE, AnyPath, check_target, staged
from unwarp.report.html.target import Target, reported
from unwarp.rules import Rule, join
from unwarp.rules.ordering import BUDGET_COUNTS, Ordering
from unwarp.showing import Shown
from unwarp.time import OPEN_LATE, parse_duration
from unwarp.unpack import head_of

if TYPE_CHECKING:
    from unwarp.report.html.page import Page


@dataclass(frozen=True)
class OrderResult(Shown):
    """The counts are sums over `links`, which has an item for each `<` of the rule."""

    links: tuple[Ordering, ...]
    pairs: int
    certain: int
    reversed: int
    unknown: int
    unit: str = "ns"  # or what the times count instead, though labelled as ns
    budget_ns: int | None = None  # without one, the next three are None too
    within: int | None = None
    over: int | None = None
    undecided: int | None = None

    @property
    def ok(self) -> bool:
        """Whether the budget, if any, is proved for every pair. A sample of them proves none."""
        is_whole = not any(link.unsampled for link in self.links)
        return self.budget_ns is None or (is_whole and self.within == self.pairs)

    @property
    def caveats(self) -> list[str]:
        """What the budget was not tested on, even if the result is `ok`."""
        links = () if self.budget_ns is None else self.links
        return [f"{link.rule}: {text}" for link in links for text in link.caveats()]


def order(
    *paths: AnyPath,
    rule: str,
    budget: str | int | None = None,
    worst: int = 0,
    pairs: AnyPath | None = None,
    force: bool = False,
    html: AnyPath | None = None,
) -> OrderResult:
    """Pair the events of a rule such as `'submit < dma_start by id'`, and judge each pair.

    A pair is certain or reversed only if the bounds of its two times prove it. `budget`, like
    "5us" or in nanoseconds, holds for each `<`. Each link lists its `worst` pairs. `pairs` names a
    CSV file to write, with a row for every pair, and `html` a report.
    """
    parsed, budget_ns = Rule.parse(rule), None if budget is None else _budget_ns(budget)
    if worst < 0:
        raise UnwarpError("--worst", f"cannot list {worst} pairs")
    report = None if html is None else Target.checked(html, force, paths, pairs)
    traces = open_traces(paths)
    units = (str(t.environment[COUNTS_KEY]) for t in traces if COUNTS_KEY in t.environment)
    if (unit := next(units, "ns")) != "ns" and budget_ns is not None:
        raise UnwarpError("--budget", f"is a duration, but these times count {unit}")
    inputs = [*(root_of(Path(path)) for path in paths), *(f for t in traces for f in t.files)]
    if pairs is not None:
        is_ours = Path(pairs).is_file() and SIDE_FILE.match(head_of(Path(pairs), 64))
        check_target(Path(pairs), force, [*inputs, Path(pairs)] if is_ours else inputs)
    matched = join(traces, [parsed])
    links = tuple(Ordering.of(each, budget_ns, worst) for each in matched)
    for link in links:
        if not link.pairs:
            raise UnwarpError(
                f"rule '{link.rule}'",
                f"it matches no pair: {link.unmatched:,} events have no partner, and "
                f"{link.ambiguous:,} are ambiguous",
                " ".join(link.remarks)
                or "The key must be equal in both events, and tell one pair from another.",
            )
    if pairs is not None:
        from unwarp.writers.placed_table import pair_pages  # brings in pyarrow

        with staged(Path(pairs), force, inputs) as target, target.open("wb") as file:
            file.writelines(pair_pages(matched))
    names = ("pairs", "certain", "reversed", "unknown", *BUDGET_COUNTS * (budget_ns is not None))
    counts = {name: sum(getattr(link, name) for link in links) for name in names}

    def page() -> "Page":
        from unwarp.report.html.pages import order_page

        return order_page(paths, traces, rule, links, worst, pairs, html)

    return reported(OrderResult(links, unit=unit, budget_ns=budget_ns, **counts), page, report)


def _budget_ns(budget: str | int) -> int:
    budget_ns = parse_duration(budget) if isinstance(budget, str) else budget
    if not 0 <= budget_ns < OPEN_LATE or budget_ns % 1:
        raise UnwarpError("--budget", "must be a duration, or whole nanoseconds, up to 292 years")
    return int(budget_ns)
