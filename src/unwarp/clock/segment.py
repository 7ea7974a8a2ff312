"""The table behind a map: epochs of the counter, their segments, and the knots of each.

A knot is four integers. `earliest_ns` and `latest_ns` bound the moment at which the counter
turns to `ticks`; between knots, the limits give the bounds. `time_ns` estimates when a reading
of `ticks` was taken; between knots it is a straight line, kept inside the bounds.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from unwarp import native
from unwarp.clock.limits import Limits
from unwarp.model import Ints, Records
from unwarp.time import OPEN_EARLY, OPEN_LATE
from unwarp.values import frozen

TICKS, EARLIEST, TIME, LATEST = range(4)

_SEGMENT = np.dtype(
    [(name, "i8") for name in ("knots", "count", "begin", "handover", "end")]
    + [("slopes", "f8", 4)]
)


class Placed(NamedTuple):
    """Reference times with their bounds, as int64. An open side is OPEN_EARLY or OPEN_LATE."""

    time_ns: Ints
    earliest_ns: Ints
    latest_ns: Ints


@frozen(eq=False)
class Segment:
    """A stretch over which one clock within `limits` explains the evidence."""

    knots: Ints  # two rows or more, by increasing ticks
    limits: Limits  # the stated ones, unless the evidence broke them
    first: int  # the ticks of its first and last rows of evidence
    last: int
    begin: int = OPEN_EARLY  # it may hold any reading from `begin` to `end`...
    end: int = OPEN_LATE
    handover: int = OPEN_EARLY  # ...and gives the estimate from here to the next one's handover

    def place(self, hz: Fraction, ticks: Ints) -> Placed:
        """Place readings as if no other segment existed."""
        return place([self], hz, ticks)

    def with_estimate(self, hz: Fraction, ticks: Ints, time_ns: Ints) -> "Segment":
        """Return the segment with a new estimate, given at its own knots and any others."""
        knots = np.empty((len(ticks), 4), np.int64)
        knots[:, TICKS] = ticks
        knots[:, EARLIEST] = self.place(hz, ticks).earliest_ns
        knots[:, LATEST] = self.place(hz, ticks - 1).latest_ns
        knots[:, TIME] = np.maximum.accumulate(time_ns)
        return replace(self, knots=knots)


@frozen(eq=False)
class Epoch:
    """One run of the counter, between resets. Its ticks are unwrapped and count from `origin`."""

    origin: int  # the bits of a reading, as int64
    segments: tuple[Segment, ...]
    begin: int = OPEN_EARLY  # the readings that fit between the neighbouring epochs' evidence
    end: int = OPEN_LATE

    @property
    def first(self) -> int:
        return self.segments[0].first

    @property
    def last(self) -> int:
        return self.segments[-1].last


def place(
    segments: Sequence[Segment],
    hz: Fraction,
    ticks: Ints,
    low: Ints | None = None,
    high: Ints | None = None,
) -> Placed:
    """Place readings of one epoch, each of which may be known only to lie in a range."""
    table = table_of(segments, hz)
    ranges = [np.ascontiguousarray(ticks if c is None else c) for c in (ticks, low, high)]
    placed = Placed(*(np.empty(len(ticks), np.int64) for _ in Placed._fields))
    native.call("unwarp_place", table, len(table), *ranges, len(ticks), *placed)
    return placed


def table_of(segments: Sequence[Segment], hz: Fraction) -> Records:
    """Return segments as the C core takes them. The caller keeps them alive."""
    slopes = {limits: limits.slopes(hz) for limits in {segment.limits for segment in segments}}
    return np.array(
        [
            (
                native.address_of(s.knots),
                len(s.knots),
                s.begin,
                s.handover,
                s.end,
                slopes[s.limits],
            )
            for s in segments
        ],
        _SEGMENT,
    )
