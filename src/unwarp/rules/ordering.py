"""The answer to "which came first?" for one `<` of a rule, as a value and as text."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from unwarp.model import Ints
from unwarp.rules.pairs import Order, Pairs, key_text
from unwarp.rules.spool import Spool, copied
from unwarp.rules.stamps import narrowed
from unwarp.time import OPEN_EARLY, OPEN_LATE, format_duration
from unwarp.values import frozen

_QUANTILES = {"min": 0.0, "median": 0.5, "p99": 0.99, "max": 1.0}
BUDGET_COUNTS = ("within", "over", "undecided")


@frozen
class Latency:
    """An estimate, and the interval that holds the true value. None is an open side."""

    estimate_ns: int | None  # None if nothing relates the clocks
    least_ns: int | None
    most_ns: int | None

    def __str__(self) -> str:
        estimate = "unknown" if self.estimate_ns is None else format_duration(self.estimate_ns)
        if self.least_ns == self.most_ns == self.estimate_ns:
            return estimate
        least, most = (
            "open" if side is None else format_duration(side)
            for side in (self.least_ns, self.most_ns)
        )
        return f"{estimate}  [{least} .. {most}]"

    @classmethod
    def of(cls, is_related: bool, estimate_ns: int, least_ns: int, most_ns: int) -> "Latency":
        return cls(
            int(estimate_ns) if is_related else None,
            None if least_ns == OPEN_EARLY else int(least_ns),
            None if most_ns == OPEN_LATE else int(most_ns),
        )


class SlowPair(NamedTuple):
    key: dict[str, int | str]
    time_ns: int  # of its first event
    latency: Latency


@frozen(eq=False)
class Ordering:
    """How the pairs of one `<` are ordered. The arrays have an item for each pair.

    Those of more than 130,000 pairs are mapped from temporary files.
    """

    rule: str
    certain: int
    reversed: int
    unknown: int
    unrelated: int  # the unknown pairs whose clocks nothing relates
    backwards: int  # the pairs that their times show reversed, whatever the bounds say
    unmatched: int  # events with no partner
    ambiguous: int  # events with several that would do
    times_ns: Ints = field(repr=False)  # of the first event
    latencies_ns: Ints = field(repr=False)  # the difference of the two times, within:
    least_ns: Ints = field(repr=False)  # the smallest int64 for an open side
    most_ns: Ints = field(repr=False)  # the largest int64 for an open side
    unsampled: int = 0  # packets of long captures that were not looked at
    worst: tuple[SlowPair, ...] = ()  # as many as were asked for, the slowest first
    budget_ns: int | None = None  # without one, the next three are None too
    within: int | None = None  # the pairs that are proved to take no longer
    over: int | None = None  # those that are proved to take longer
    undecided: int | None = None
    remarks: tuple[str, ...] = ()  # why events were set aside, and what was assumed

    @classmethod
    def of(
        cls,
        pairs: Pairs | Iterable[Pairs],
        budget_ns: int | None = None,
        worst: int = 0,
        narrow: bool = True,
    ) -> "Ordering":
        counts, arrays, slowest = Counter[str](), [Spool(1) for _ in range(4)], list[SlowPair]()
        for part in [pairs] if isinstance(pairs, Pairs) else pairs:
            least, most = narrowed(part) if narrow else part.intervals_ns()
            verdicts, stamped = verdicts_within(part, least, most), part.latencies_ns()
            latencies = stamped.clip(least, most)
            chosen = {order.name.lower(): verdicts == order.value for order in Order}
            chosen["unrelated"] = ~part.related() & chosen["unknown"]
            chosen["backwards"] = part.comparable() & (stamped < -part.slack_ns)
            if budget_ns is not None:
                chosen |= {"within": most <= budget_ns, "over": least > budget_ns}
                chosen["undecided"] = ~(chosen["within"] | chosen["over"])
            counts.update({name: int(np.count_nonzero(own)) for name, own in chosen.items()})
            columns = part.first["time_ns"], latencies, least, most
            for spool, column in zip(arrays, columns, strict=True):
                spool.add(column[:, None])
            if worst:
                slowest += _slowest(part, worst, latencies, least, most)
                slowest = sorted(slowest, key=_quickness)[:worst]
        times_ns, latencies, least, most = (spool.view().reshape(-1) for spool in arrays)
        return cls(
            str(part.rule),
            unmatched=part.unmatched,
            ambiguous=part.ambiguous,
            times_ns=times_ns,
            latencies_ns=latencies,
            least_ns=least,
            most_ns=most,
            unsampled=part.unsampled,
            worst=tuple(slowest),
            budget_ns=budget_ns,
            remarks=tuple(part.remarks),
            **counts,
        )

    @property
    def pairs(self) -> int:
        return len(self.latencies_ns)

    def latency(self, quantile: float) -> Latency:
        """Return a quantile. That of the true latencies lies between those of their bounds."""
        return self._at([quantile])[0]

    def _at(self, quantiles: Iterable[float]) -> list[Latency]:
        ranks = [round(quantile * (self.pairs - 1)) for quantile in quantiles]

        def ranked(column: Ints) -> Ints:
            (values := copied(column)).partition(ranks)
            return values[ranks]

        columns = map(ranked, (self.latencies_ns, self.least_ns, self.most_ns))
        return [Latency.of(not self.unrelated, *each) for each in zip(*columns, strict=True)]

    def caveats(self) -> list[str]:
        """Return what the counts of a budget leave out."""
        reasons = (
            (self.unsampled, "packets of a long capture, which were not looked at"),
            (self.unmatched, "events with no partner"),
            (self.ambiguous, "ambiguous events"),
            (self.reversed, "reversed pairs, but that they are not late"),
        )
        return [f"The budget proves nothing about {n:,} {what}." for n, what in reasons if n]

    def _latencies(self) -> dict[str, Latency]:
        return (
            dict(zip(_QUANTILES, self._at(_QUANTILES.values()), strict=True)) if self.pairs else {}
        )

    def as_json(self) -> dict[str, Any]:
        """Return the counts and the main quantiles."""
        counts = ("rule", "pairs", "certain", "reversed", "unknown", "unrelated", "backwards")
        left_out = ("unmatched", "ambiguous", "unsampled", *["remarks"] * bool(self.remarks))
        budget = () if self.budget_ns is None else ("budget_ns", *BUDGET_COUNTS)
        worst = [{"key": key, "time_ns": at, **vars(latency)} for key, at, latency in self.worst]
        return {
            **{name: getattr(self, name) for name in (*counts, *left_out, *budget)},
            "latency": {name: vars(each) for name, each in self._latencies().items()},
            **({"worst": worst} if worst else {}),
        }

    def lines(self) -> list[str]:
        """Return what `as_json` does, for people."""
        lines = [
            f"{self.pairs:,} pairs: {self.certain:,} certain, {self.reversed:,} reversed, "
            f"{self.unknown:,} unknown"
        ]
        if self.unrelated:
            lines.append(f"Nothing relates the clocks of {self.unrelated:,}; `unwarp merge` can.")
        if self.backwards > self.reversed:
            lines.append(f"As they are stamped, {self.backwards:,} are backwards.")
        if self.unmatched or self.ambiguous:
            lines.append(
                f"Left out: {self.unmatched:,} events with no partner, {self.ambiguous:,} ambiguous"
            )
        lines += self.remarks
        if self.unsampled:
            lines.append(f"These are a sample: {self.unsampled:,} more packets were not matched.")
        if self.unrelated < self.pairs:
            lines += [f"latency {name:<7}{each}" for name, each in self._latencies().items()]
        if self.budget_ns is not None:
            counts = ", ".join(f"{getattr(self, name):,} {name}" for name in BUDGET_COUNTS)
            lines += [f"budget {format_duration(self.budget_ns)}: {counts}", *self.caveats()]
        return lines + [f"slow {key_text(each.key)}: {each.latency}" for each in self.worst]


def verdicts_within(pairs: Pairs, least_ns: Ints, most_ns: Ints) -> Ints:
    """Return each pair's `Order`, given the interval of its latency."""
    verdicts = pairs.verdicts()
    verdicts[least_ns > 0], verdicts[most_ns < 0] = Order.CERTAIN, Order.REVERSED
    return verdicts


def _quickness(pair: SlowPair) -> int:
    return OPEN_LATE if pair.latency.estimate_ns is None else -pair.latency.estimate_ns


def _slowest(pairs: Pairs, count: int, *columns: Ints) -> tuple[SlowPair, ...]:
    """Pairs on unrelated clocks have no latency to rank them by, and come last."""
    related = pairs.related()
    rows = np.argsort(np.where(related, -columns[0], OPEN_LATE), kind="stable")[:count]
    keys = pairs.spelled_keys(rows)
    return tuple(
        SlowPair(
            {name: values[at] for name, values in keys},
            int(pairs.first["time_ns"][row]),
            Latency.of(related[row], *(each[row] for each in columns)),
        )
        for at, row in enumerate(rows)
    )
