"""Bound the time between two events by what their clocks share.

The error of a map is common to both ends, and cancels. So the two are subtracted on the first
clock that both their routes to the reference reach. From there on, each map only scales the
difference, by the rates that its limits allow. That holds within one segment of one epoch.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unwarp.clock.laps import Choice, choices_near, ticks_near
from unwarp.clock.map import ClockMap
from unwarp.clock.segment import Placed, place
from unwarp.model import Floats, Ints, later
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND

_ROUNDING = 1e-14  # of a few products of floats
_LONGEST_NS = 2.0**62


class Hop(NamedTuple):
    """The map from the clock of this name onto the next."""

    name: str
    clock_map: ClockMap
    before_ns: int = 0  # added to readings before the map
    after_ns: int = 0  # added to the map's times

    @property
    def has_choices(self) -> bool:
        return self.clock_map.limits.bits < 64 or len(self.clock_map.epochs) > 1


class Step(NamedTuple):
    """Where some events lie on the clock of one hop."""

    hop: Hop
    ticks: Placed  # unwrapped, in their epoch
    segment: Ints  # among those of all epochs; -1 if another may hold the event too


def follow(route: Sequence[Hop], readings: Placed, near_ns: Ints) -> tuple[list[Step], Placed]:
    """Return events' places on each clock of a route, and their times at its end.

    `near_ns` holds those times roughly, which decides laps and epochs.
    """
    nears = [near_ns]
    for hop in route[:0:-1]:
        epoch, tick_ns = hop.clock_map.epochs[0], float(SECOND / hop.clock_map.hz)
        ticks = ticks_near(epoch, tick_ns, nears[0] - hop.after_ns)
        nears.insert(0, ticks + epoch.origin - hop.before_ns)
    steps = []
    for hop, near in zip(route, nears, strict=True):
        step, readings = _step(hop, readings, near - hop.after_ns)
        steps.append(step)
    return steps, readings


def _step(hop: Hop, readings: Placed, near_ns: Ints) -> tuple[Step, Placed]:
    epochs, hz, bits = hop.clock_map.epochs, hop.clock_map.hz, hop.clock_map.limits.bits
    values = readings.time_ns + hop.before_ns
    choices = [Choice(epochs[0], slice(None), values - epochs[0].origin)]
    if hop.has_choices:
        choices = list(choices_near(epochs, bits, float(SECOND / hz), values, near_ns))
    ticks, placed = np.empty((2, 3, len(values)), np.int64)
    segment = np.empty_like(values)
    for epoch, rows, own, *_ in choices:
        low, high = (later(side[rows], own - readings.time_ns[rows]) for side in readings[1:])
        ticks[:, rows], placed[:, rows] = (
            (own, low, high),
            place(epoch.segments, hz, own, low, high),
        )
        ends = np.maximum.accumulate([each.end for each in epoch.segments])[:-1]
        begins = np.minimum.accumulate([each.begin for each in epoch.segments[::-1]])[-2::-1]
        first, last = ends.searchsorted(low), begins.searchsorted(high, "right")
        earlier = sum(len(each.segments) for each in epochs[: epochs.index(epoch)])
        segment[rows] = np.where(first == last, earlier + first, -1)
    return Step(hop, Placed(*ticks), segment), Placed(*later(placed, hop.after_ns))


def between(first: Sequence[Step], second: Sequence[Step]) -> tuple[Ints, Ints]:
    """Return the least and the most from each first event to its second; a side may be open.

    The steps are those that two routes share.
    """
    ahead, behind = first[0].ticks, second[0].ticks
    least = -_most(ahead.latest_ns, behind.earliest_ns)
    most = _most(behind.latest_ns, ahead.earliest_ns)
    for (hop, _, own), (_, _, other) in zip(first, second, strict=True):
        segments = (each for epoch in hop.clock_map.epochs for each in epoch.segments)
        slopes = np.array([each.limits.slopes(hop.clock_map.hz)[1:3] for each in segments])[own].T
        is_whole = (own == other) & (own >= 0)
        least, most = (
            sign * np.where(is_whole, _scaled(sign * side, *slopes), np.inf)
            for sign, side in ((-1, least), (1, most))
        )
    return _whole(least, OPEN_EARLY), _whole(most, OPEN_LATE)


def _most(high: Ints, low: Ints) -> Floats:
    """A reading stands for a whole tick."""
    return np.where((high == OPEN_LATE) | (low == OPEN_EARLY), np.inf, high - low + 1)


def _scaled(most: Floats, least_ns: Floats, most_ns: Floats) -> Floats:
    scaled: Floats = most * np.where(
        most > 0, most_ns * (1 + _ROUNDING), least_ns * (1 - _ROUNDING)
    )
    return np.ceil(scaled)


def _whole(side: Floats, if_open: int) -> Ints:
    is_closed = abs(side) < _LONGEST_NS
    return np.where(is_closed, np.where(is_closed, side, 0).astype(np.int64), if_open)
