"""What is certain: the earliest and latest reference time at each value of the counter.

Let T(x) be the moment at which the counter turns to x. A reading of x, taken inside a window,
says that T(x) is before the window's end and T(x + 1) after its start. The limits restrict the
slope and the curvature of T. Bounds are the extremes of T over all curves that obey both:

1. Rows that others imply are dropped (a convex hull). The rest become knots.
2. The polygon of possible (time, rate) is carried over the knots in both directions. This
   solves, in linear time, the linear program that bounds second differences on those knots.

An empty polygon proves that the evidence contradicts the limits; no threshold is involved.
"""

import math

import numpy as np

from unwarp import native
from unwarp.clock.limits import Slopes
from unwarp.model import Ints, Mask
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND
from unwarp.values import frozen

_POLYGON_DOUBLES, _BLOCK = 96, 256  # as in polygon.h and bounds.c
_SPARE_KNOTS = 2048  # for the gaps of a small map; a large one gets as many again as it has
_KNOTS_PER_GAP = 64
_NEGLIGIBLE_SAG_NS = 8
_OUTER_GROWTH = 1.25
_OUTERMOST_NS = 4000 * SECOND  # further out, only the rate limit is used


class Contradiction(Exception):
    """No clock within the limits fits the evidence around `ticks`."""

    def __init__(self, ticks: int) -> None:
        self.ticks = ticks


@frozen
class Windows:
    """Bounds on reference time at ticks that never decrease."""

    ticks: Ints
    earliest_ns: Ints
    latest_ns: Ints

    def __getitem__(self, rows: slice | Ints | Mask) -> "Windows":
        return Windows(self.ticks[rows], self.earliest_ns[rows], self.latest_ns[rows])

    def at_turn(self, slopes: Slopes) -> "Windows":
        """Turn windows around readings into bounds on T, by allowing for one whole tick.

        The extra nanosecond is for the reference, whose readings are rounded down too.
        """
        tick_ns = math.ceil(slopes.nominal if math.isinf(slopes.most) else slopes.most)
        earliest = np.maximum(self.earliest_ns, OPEN_EARLY + tick_ns) - tick_ns
        return Windows(self.ticks, earliest, np.minimum(self.latest_ns, OPEN_LATE - 1) + 1)


def reach(turns: Windows, skipped: Mask, first: int, stop: int, slopes: Slopes) -> int:
    """Return the first row from `first` towards `stop` that contradicts those before, or `stop`."""
    columns = turns.ticks, turns.earliest_ns, turns.latest_ns
    return native.call("unwarp_reach", *columns, skipped, first, stop, np.array(slopes))


def envelope(readings: Windows, slopes: Slopes, begin: int | None, end: int | None) -> Windows:
    """Return knots with bounds on T, from `begin` to `end` (None: far beyond the evidence)."""
    turns = readings.at_turn(slopes)
    upper_ticks, upper = _needed(turns.ticks, turns.latest_ns, slopes)
    if math.isinf(slopes.most):  # a tick may last for ever, so only T(x + 1) has a lower limit
        turns = Windows(readings.ticks + 1, readings.earliest_ns, turns.latest_ns)
    mirrored = _needed(_mirror(turns.ticks), _mirror(turns.earliest_ns), slopes)
    lower_ticks, lower = map(_mirror, mirrored)
    ticks = distinct(upper_ticks, lower_ticks, readings.ticks[[0, -1]])
    ticks = distinct(ticks, _outer_knots(ticks, slopes, begin, end))
    bends = math.isfinite(slopes.bend) and len(upper) and len(lower)
    if bends:
        inner = ticks[(ticks >= readings.ticks[0]) & (ticks <= readings.ticks[-1])]
        ticks = distinct(ticks, _inner_knots(inner, slopes))
    latest = _spread(ticks, upper_ticks, upper, slopes)
    earliest = _mirror(_spread(_mirror(ticks), *mirrored, slopes))
    if len(crossed := np.flatnonzero(earliest > latest)):
        raise Contradiction(int(ticks[crossed[len(crossed) // 2]]))
    if bends and earliest[0] != OPEN_EARLY and latest[-1] != OPEN_LATE:
        work = np.empty((_BLOCK + len(ticks) // _BLOCK + 1, _POLYGON_DOUBLES))
        stop = native.call(
            "unwarp_tighten", ticks, earliest, latest, len(ticks), np.array(slopes), work
        )
        if stop < len(ticks):
            raise Contradiction(int(ticks[stop]))
    return Windows(ticks, earliest, latest)


def distinct(*parts: Ints) -> Ints:
    """Return the sorted union. A stable sort merges sorted parts in linear time."""
    values = np.sort(np.concatenate(parts), kind="stable")
    new: Mask = np.append(True, values[1:] != values[:-1])
    return values[new[: len(values)]]


def subdivide(ticks: Ints, parts: Ints) -> Ints:
    """Return the ticks that split each interval into its number of equal parts."""
    interval = np.repeat(np.arange(len(parts)), parts - 1)
    rank = np.arange(len(interval)) - (np.cumsum(parts - 1) - parts)[interval]
    steps: Ints = (np.diff(ticks)[interval] * (rank / parts[interval])).astype(np.int64)
    return ticks[interval] + steps


def _mirror(values: Ints) -> Ints:
    """Reverse both clocks, so that lower limits become upper ones and open sides swap."""
    return ~values[::-1]


def _capped(ticks: Ints, latest: Ints, slopes: Slopes) -> Ints:
    latest = latest.copy()
    native.call("unwarp_cap_by_rate", ticks, latest, len(ticks), np.array(slopes))
    return latest


def _needed(ticks: Ints, latest: Ints, slopes: Slopes) -> tuple[Ints, Ints]:
    """Return the upper limits that the others do not imply, one at most for each tick."""
    firsts = np.flatnonzero(np.append(True, ticks[1:] != ticks[:-1]))
    ticks, latest = ticks[firsts], np.minimum.reduceat(latest, firsts)
    binding = (latest != OPEN_LATE) & (latest == _capped(ticks, latest, slopes))
    ticks, latest = ticks[binding], latest[binding]
    if math.isinf(slopes.bend):
        return ticks, latest
    kept = np.empty_like(ticks)
    kept = kept[: native.call("unwarp_hull", ticks, latest, len(ticks), np.array(slopes), kept)]
    return ticks[kept], latest[kept]


def _spread(knots: Ints, ticks: Ints, latest: Ints, slopes: Slopes) -> Ints:
    values = np.full(len(knots), OPEN_LATE)
    values[np.searchsorted(knots, ticks)] = latest
    return _capped(knots, values, slopes)


def _fine_stride(slopes: Slopes) -> float:
    return math.sqrt(8 * _NEGLIGIBLE_SAG_NS / slopes.bend) if slopes.bend else math.inf


def _inner_knots(ticks: Ints, slopes: Slopes) -> Ints:
    """Return knots for the gaps, where the rates at both ends narrow the bounds."""
    affordable = float(ticks[-1] - ticks[0]) / max(_SPARE_KNOTS, len(ticks))
    parts = np.diff(ticks) / max(_fine_stride(slopes), affordable, 1)
    return subdivide(ticks, parts.clip(1, _KNOTS_PER_GAP).astype(np.int64))


def _outer_knots(ticks: Ints, slopes: Slopes, begin: int | None, end: int | None) -> Ints:
    """Return knots beyond both ends, ever further apart."""
    far = min(max(_OUTERMOST_NS / slopes.nominal, 1000), 2.0**60)
    first, last = int(ticks[0]), int(ticks[-1])
    begin = max(first - int(far), OPEN_EARLY // 2) if begin is None else begin
    end = min(last + int(far), OPEN_LATE // 2) if end is None else end
    knots = np.array([min(begin, first), max(end, last) + 1])
    if math.isinf(slopes.bend):
        return knots
    near = max(min(_fine_stride(slopes), far), 1)
    count = int(math.log(far / near, _OUTER_GROWTH)) + 1
    distances = (near * _OUTER_GROWTH ** np.arange(count)).astype(np.int64)
    before, after = distances[distances < first - begin], distances[distances < end - last]
    return np.concatenate([knots, first - before, last + after])
