"""The answer to "which came first?" for one `<` of a rule, as a value and as text."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from unwarp.model import Ints
from unwarp.rules.pairs import Order, Pairs
from unwarp.time import OPEN_EARLY, OPEN_LATE, format_duration

_QUANTILES = {"min": 0.0, "median": 0.5, "p99": 0.99, "max": 1.0}


@dataclass(frozen=True)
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


@dataclass(frozen=True, eq=False)
class Ordering:
    """How the pairs of one `<` are ordered. The arrays have an item for each pair."""

    rule: str
    certain: int
    reversed: int
    unknown: int
    unrelated: int  # the unknown pairs whose clocks nothing relates
    backwards: int  # the pairs that their times show reversed, whatever the bounds say
    unmatched: int  # events with no partner
    ambiguous: int  # events with several that would do
    times_ns: Ints = field(repr=False)  # of the first event
    latencies_ns: Ints = field(repr=False)  # the difference of the two times
    least_ns: Ints = field(repr=False)  # the smallest int64 for an open side
    most_ns: Ints = field(repr=False)  # the largest int64 for an open side
    unsampled: int = 0  # packets of long captures that were not looked at

    @classmethod
    def of(cls, pairs: Pairs) -> "Ordering":
        verdicts, latencies = pairs.verdicts(), pairs.latencies_ns()
        least, most = pairs.intervals_ns()
        return cls(
            str(pairs.rule),
            certain=int((verdicts == Order.CERTAIN).sum()),
            reversed=int((verdicts == Order.REVERSED).sum()),
            unknown=int((verdicts == Order.UNKNOWN).sum()),
            unrelated=int((~pairs.related() & (verdicts == Order.UNKNOWN)).sum()),
            backwards=int((pairs.comparable() & (latencies < -pairs.slack_ns)).sum()),
            unmatched=pairs.unmatched,
            ambiguous=pairs.ambiguous,
            times_ns=pairs.first["time_ns"].copy(),
            latencies_ns=latencies,
            least_ns=least,
            most_ns=most,
            unsampled=pairs.unsampled,
        )

    @property
    def pairs(self) -> int:
        return len(self.latencies_ns)

    def latency(self, quantile: float) -> Latency:
        """Return a quantile. That of the true latencies lies between those of their bounds."""
        rank = round(quantile * (self.pairs - 1))
        estimate, least, most = (
            int(np.partition(values, rank)[rank])
            for values in (self.latencies_ns, self.least_ns, self.most_ns)
        )
        return Latency(
            None if self.unrelated else estimate,
            None if least == OPEN_EARLY else least,
            None if most == OPEN_LATE else most,
        )

    def _latencies(self) -> dict[str, Latency]:
        return {name: self.latency(at) for name, at in _QUANTILES.items() if self.pairs}

    def as_json(self) -> dict[str, Any]:
        """Return the counts and the main quantiles."""
        counts = ("rule", "pairs", "certain", "reversed", "unknown", "unrelated", "backwards")
        left_out = ("unmatched", "ambiguous", "unsampled")
        return {name: getattr(self, name) for name in (*counts, *left_out)} | {
            "latency": {name: vars(each) for name, each in self._latencies().items()}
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
        if self.unsampled:
            lines.append(f"These are a sample: {self.unsampled:,} more packets were not matched.")
        if self.unrelated < self.pairs:
            lines += [f"latency {name:<7}{each}" for name, each in self._latencies().items()]
        return lines
