"""Bounds through a network of clocks that count nanoseconds. Clock 0 is the reference.

A link bounds one clock's reading by another's, from above and from below. Each side is an edge
of its own, so a loop of one-way links closes both. An event's bound is carried link by link along
one path, and is a proof from the limits of those links alone. Which path is only a matter of
width: it is the shortest at the nearest of some instants, and nothing is assumed between them.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unwarp import native
from unwarp.clock.segment import EARLIEST, LATEST, TICKS, Placed, Segment, place, table_of
from unwarp.model import Floats, Ints, Mask, later
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND
from unwarp.values import frozen

_HZ = Fraction(SECOND)
Via = NDArray[np.int32]


class Span(NamedTuple):
    """A link's map between two clocks, by their numbers."""

    child: int
    parent: int
    segments: Sequence[Segment]
    before_ns: int  # added to the child's reading
    after_ns: int  # added to the segments' times

    def place(self, readings: Ints) -> Placed:
        placed = place(self.segments, _HZ, readings + self.before_ns)
        return Placed(*(later(column, self.after_ns) for column in placed))

    def reversed(self, is_late: bool) -> "Span":
        """Return one side of the same proof, read from the parent's clock to the child's."""
        segments = [_inverse(segment, is_late) for segment in self.segments]
        known = segments if all(len(segment.knots) > 1 for segment in segments) else []
        return Span(self.parent, self.child, known, -self.after_ns, -self.before_ns)


def _inverse(segment: Segment, is_late: bool) -> Segment:
    """If the child turns to x no earlier than t, then at t it has counted no more than x."""
    times = segment.knots[:, EARLIEST if is_late else LATEST]
    rows = np.flatnonzero((times != OPEN_EARLY) & (times != OPEN_LATE))
    rows = rows[times[rows] > np.maximum.accumulate(np.append(OPEN_EARLY, times[rows]))[:-1]]
    knots = np.tile(np.array([0, OPEN_EARLY, 0, OPEN_LATE]), (len(rows), 1))
    knots[:, TICKS] = times[rows]
    knots[:, LATEST if is_late else EARLIEST] = segment.knots[rows, TICKS]
    slopes = segment.limits.slopes(_HZ)
    limits = replace(
        segment.limits,
        max_rate_error_ppm=(slopes.most - 1) * 1e6 + 1e-9,
        max_rate_change_ppb_s=None if np.isinf(slopes.bend) else slopes.bend * 1e18,
    )
    ends = np.array([segment.begin, segment.end])
    whole = place([segment], _HZ, np.full(1, segment.first), ends[:1], ends[1:])
    return Segment(knots, limits, 0, 0, int(whole.earliest_ns[0]), int(whole.latest_ns[0]))


class Edges(NamedTuple):
    """At each instant, the error of a tail's clock is at most its head's plus a cost.

    The first half go from each link's child to its parent, and the second half back.
    """

    tails: Ints
    heads: Ints
    costs: Floats  # by instant and edge

    def mirrored(self) -> "Edges":
        """Return the same limits on the errors' negatives."""
        return Edges(self.heads, self.tails, self.costs)

    def relaxed(self, start: Floats) -> tuple[Floats, Via, Mask]:
        """Return the greatest errors up to `start`, the edge that holds each, and where none do."""
        values, via = np.array(start, order="C"), np.full(start.shape, -1, np.int32)
        unsettled, sizes = np.empty(len(start), bool), (len(self.tails), *start.shape[::-1])
        native.call("unwarp_relax", *self[:2], *sizes, self.costs, values, via, unsettled)
        return values, via, unsettled


@frozen(eq=False)
class Side:
    """The paths that give the latest times, or the earliest."""

    is_late: bool
    arcs: Sequence[Span]  # by edge
    via: Via  # by instant and clock, the edge to take

    @classmethod
    def of(cls, spans: Sequence[Span], via: Via, is_late: bool) -> "Side":
        is_used = np.bincount(via[via >= 0], minlength=2 * len(spans)) > 0
        arcs = [*spans, *spans]
        for at, span in enumerate(spans, len(spans) * is_late):
            if is_used[at]:
                arcs[at] = span.reversed(is_late)
        return cls(is_late, arcs, via)

    @cached_property
    def _tables(self) -> tuple[Ints, object]:
        tables = [table_of(arc.segments, _HZ) for arc in self.arcs]
        rows = [
            (native.address_of(table), len(table), arc.before_ns, arc.after_ns, arc.parent, 0)
            for arc, table in zip(self.arcs, tables, strict=True)
        ]
        return np.array(rows, np.int64), tables

    def __reduce__(self) -> tuple[Any, ...]:
        return Side, (self.is_late, self.arcs, self.via)  # without this process's addresses

    def follow(self, clock: int, instants: Ints, readings: Ints) -> Ints:
        """Return bounds on the reference, given those on one clock."""
        (arcs, _alive), bounds = self._tables, np.array(readings)
        path = self.via, self.via.shape[1], clock, int(self.is_late), instants
        native.call("unwarp_follow", arcs.copy(), *path, bounds, len(bounds))
        return bounds
