"""Apply a map to one sequence of events, batch after batch, in bounded memory."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from unwarp.clock import diagnoses
from unwarp.clock.evidence import Ints, Mask, integers
from unwarp.clock.halts import long_gaps, with_halts
from unwarp.clock.laps import Choice, Unwrapper, plan
from unwarp.clock.limits import Limits
from unwarp.clock.segment import TICKS, TIME, Epoch, Placed, place
from unwarp.finding import Finding, Place
from unwarp.time import OPEN_EARLY, OPEN_LATE


class Placer:
    """Places the events of one stream, in their order. `ClockMap.placer` makes one."""

    def __init__(
        self,
        epochs: Sequence[Epoch],
        hz: Fraction,
        limits: Limits,
        preview: Iterable[ArrayLike],
        start_ns: int | None,
    ) -> None:
        batches = (integers(batch, "ticks") for batch in preview)
        if 0 < limits.min_speed < 1 and limits.bits == 64 and len(epochs) == 1:
            epochs = [with_halts(epochs[0], hz, *long_gaps(batches))]
        start = None if start_ns is None else _position_at(epochs, hz, start_ns)
        self._plan = plan(epochs, limits.bits, batches, start)
        self._hz, self._bits, self._unwrap = hz, limits.bits, Unwrapper(limits.bits)
        self._first_undecided = (0, 0)
        self.events = 0  # placed so far
        self.undecided = 0  # of those, how many fit more than one lap or epoch
        self.outside = 0  # and how many lie before or after their epoch's evidence

    def place(self, ticks: ArrayLike) -> Placed:
        """Return the times and bounds of the next events, given their readings of the counter."""
        return self._place(integers(ticks, "ticks"), None)

    def place_bounded(self, placed: Placed) -> Placed:
        """Carry the next events, already placed on this map's own clock, onto its reference.

        This composes a chain: `b_to_c.place_bounded(a_to_b.place(ticks))`. The three columns
        are in this map's ticks, so in nanoseconds if its `hz` is 10**9. Open sides stay open.
        """
        columns = Placed(*(integers(column, "times") for column in placed))
        return self._place(columns.time_ns, columns)

    def findings(self, file: str) -> list[Finding]:
        """Return what was found about the events placed so far, which came from `file`."""
        if not self.undecided:
            return []
        number, time_ns = self._first_undecided
        first = Place(file, None, None, time_ns, f"The first is event {number}.", {"row": number})
        return [diagnoses.UNDECIDED.at_many([first], self.undecided, None)]

    def _place(self, ticks: Ints, given: Placed | None) -> Placed:
        count = len(ticks)
        placed = Placed(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.int64))
        choices = list(self._plan.choices(self._unwrap(ticks), self.events))
        if len(choices) == 1 and isinstance(choices[0].events, slice):
            placed = self._evaluate(choices[0], given)
            undecided = np.full(count, bool(choices[0].laps_before or choices[0].laps_after))
            self.outside += int(np.count_nonzero(_is_outside(choices[0])))
        elif count:
            placed = Placed(*(np.full(count, v) for v in (0, OPEN_LATE, OPEN_EARLY)))
            undecided, outside = np.zeros(count, bool), np.zeros(count, bool)
            nearest = np.full(count, np.inf)
            for choice in choices:
                events, one = choice.events, self._evaluate(choice, given)
                distance, known = nearest[events], placed.time_ns[events]
                undecided[events] |= (distance < np.inf) & (known != one.time_ns)
                undecided[events] |= choice.laps_after > 0
                better = choice.distance < distance
                nearest[events] = np.minimum(distance, choice.distance)
                outside[events] = np.where(better, _is_outside(choice), outside[events])
                placed.time_ns[events] = np.where(better, one.time_ns, known)
                placed.earliest_ns[events] = np.minimum(placed.earliest_ns[events], one.earliest_ns)
                placed.latest_ns[events] = np.maximum(placed.latest_ns[events], one.latest_ns)
            self.outside += int(np.count_nonzero(outside))
        else:
            return placed
        if not self.undecided and undecided.any():
            first = int(undecided.argmax())
            self._first_undecided = self.events + first + 1, int(placed.time_ns[first])
        self.undecided += int(np.count_nonzero(undecided))
        self.events += count
        return placed

    def _evaluate(self, choice: Choice, given: Placed | None) -> Placed:
        low = high = ticks = choice.ticks
        if np.any(choice.laps_before) or np.any(choice.laps_after):
            low = ticks - (choice.laps_before << self._bits)
            high = ticks + (choice.laps_after << self._bits)
        if given is not None:
            time, earliest, latest = (column[choice.events] for column in given)
            low = np.where(earliest == OPEN_EARLY, OPEN_EARLY, low + (earliest - time))
            high = np.where(latest == OPEN_LATE, OPEN_LATE, high + (latest - time))
        return place(choice.epoch.segments, self._hz, ticks, low, high)


def _is_outside(choice: Choice) -> Mask:
    return (choice.ticks < choice.epoch.first) | (choice.ticks > choice.epoch.last)


def _position_at(epochs: Sequence[Epoch], hz: Fraction, time_ns: int) -> tuple[int, int]:
    """Return the epoch, and about the ticks, at a time of the reference."""
    found = []
    for number, epoch in enumerate(epochs):
        for segment in epoch.segments:
            elapsed = (segment.knots[:, TIME] - time_ns).astype(np.float64)
            knot = int(np.abs(elapsed).argmin())
            ticks = int(segment.knots[knot, TICKS] - elapsed[knot] * float(hz) / 1e9)
            found.append((max(segment.first - ticks, ticks - segment.last, 0), number, ticks))
    return min(found)[1:]
