"""Apply a map to one sequence of events, batch after batch, in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from unwarp.clock import diagnoses
from unwarp.clock.evidence import integers
from unwarp.clock.halts import long_gaps, with_halts
from unwarp.clock.laps import Choice, Unwrapper, choices_near, plan, ticks_near
from unwarp.clock.limits import Limits
from unwarp.clock.segment import Epoch, Placed, place
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Place
from unwarp.model import Ints, Mask
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND

_BLOCK = 65_536  # events at a time, so that temporary columns stay in the cache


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
        batches = _blocks(preview)
        if 0 < limits.min_speed < 1 and limits.bits == 64 and len(epochs) == 1:
            epochs = [with_halts(epochs[0], hz, *long_gaps(batches))]
        start = None if start_ns is None else _position_at(epochs, hz, start_ns)
        self._plan = plan(epochs, limits.bits, batches, start)
        self._hz, self._bits, self._unwrap = hz, limits.bits, Unwrapper(limits.bits)
        self._first_undecided = (0, 0)
        self.has_choices = limits.bits < 64 or len(epochs) > 1  # a reading may mean several times
        self.events = 0  # placed so far
        self.undecided = 0  # of those, how many fit more than one lap or epoch
        self.outside = 0  # and how many lie before or after their epoch's evidence

    def place(self, ticks: ArrayLike, near_ns: ArrayLike | None = None) -> Placed:
        """Return the times and bounds of the next events, given their readings of the counter.

        `near_ns` is a rough reference time for each, such as when it arrived. Give it for all
        batches or none: it then decides laps and epochs, whatever the events' order and gaps.
        """
        readings = integers(ticks, "ticks")
        rough = None if near_ns is None else integers(near_ns, "near_ns")
        if rough is not None and len(rough) != len(readings):
            raise UnwarpError(None, "near_ns must hold one time for each event")
        return self._place(readings, rough, None)

    def place_bounded(self, placed: Placed) -> Placed:
        """Carry the next events, already placed on this map's own clock, onto its reference.

        This composes a chain: `b_to_c.place_bounded(a_to_b.place(ticks))`. The three columns
        are in this map's ticks, so in nanoseconds if its `hz` is 10**9. Open sides stay open.
        """
        columns = Placed(*(integers(column, "times") for column in placed))
        return self._place(columns.time_ns, None, columns)

    def findings(self, file: str) -> list[Finding]:
        """Return what was found about the events placed so far, which came from `file`."""
        if not self.undecided:
            return []
        number, time_ns = self._first_undecided
        first = Place(file, None, None, time_ns, f"The first is event {number}.", {"row": number})
        return [diagnoses.UNDECIDED.at_many([first], self.undecided, None)]

    def _place(self, ticks: Ints, near_ns: Ints | None, given: Placed | None) -> Placed:
        placed = Placed(*(np.empty(len(ticks), np.int64) for _ in Placed._fields))
        for start in range(0, len(ticks), _BLOCK):
            rows = slice(start, start + _BLOCK)
            if near_ns is None or not self.has_choices:
                choices = self._plan.choices(self._unwrap(ticks[rows]), self.events)
            else:
                tick_ns = float(SECOND / self._hz)
                epochs = self._plan.epochs
                choices = choices_near(epochs, self._bits, tick_ns, ticks[rows], near_ns[rows])
            out = Placed(*(column[rows] for column in placed))
            own = given and Placed(*(column[rows] for column in given))
            undecided = self._combine(list(choices), own, out)
            if not self.undecided and undecided.any():
                first = int(undecided.argmax())
                self._first_undecided = self.events + first + 1, int(out.time_ns[first])
            self.undecided += int(np.count_nonzero(undecided))
            self.events += len(undecided)
        return placed

    def _combine(self, choices: list[Choice], given: Placed | None, out: Placed) -> Mask:
        """Fill `out` with bounds that cover every choice, and mark the events that had several."""
        count = len(out.time_ns)
        if len(choices) == 1 and isinstance((only := choices[0]).events, slice):
            for column, values in zip(out, self._evaluate(only, given), strict=True):
                column[:] = values
            self.outside += int(np.count_nonzero(only.outside()))
            return np.full(count, bool(only.laps_before or only.laps_after))
        out.time_ns[:], out.earliest_ns[:], out.latest_ns[:] = 0, OPEN_LATE, OPEN_EARLY
        undecided, outside = np.zeros(count, bool), np.zeros(count, bool)
        least_doubt = np.full(count, np.inf)
        for choice in choices:
            events, one, doubt = choice.events, self._evaluate(choice, given), choice.doubt()
            known, better = out.time_ns[events], doubt < least_doubt[events]
            undecided[events] |= (least_doubt[events] < np.inf) & (known != one.time_ns)
            undecided[events] |= choice.laps_after > 0
            least_doubt[events] = np.minimum(least_doubt[events], doubt)
            outside[events] = np.where(better, choice.outside(), outside[events])
            out.time_ns[events] = np.where(better, one.time_ns, known)
            out.earliest_ns[events] = np.minimum(out.earliest_ns[events], one.earliest_ns)
            out.latest_ns[events] = np.maximum(out.latest_ns[events], one.latest_ns)
        self.outside += int(np.count_nonzero(outside))
        return undecided

    def _evaluate(self, choice: Choice, given: Placed | None) -> Placed:
        low = high = ticks = choice.ticks
        if np.any(choice.laps_before) or np.any(choice.laps_after):
            most = 2**61 >> self._bits  # further than that, a side is as good as open
            before, after = (
                np.minimum(n, most + 1) for n in (choice.laps_before, choice.laps_after)
            )
            low = np.where(before > most, OPEN_EARLY, ticks - (before << self._bits))
            high = np.where(after > most, OPEN_LATE, ticks + (after << self._bits))
        if given is not None:
            time, earliest, latest = (column[choice.events] for column in given)
            low = np.where(
                np.minimum(earliest, low) == OPEN_EARLY, OPEN_EARLY, low + (earliest - time)
            )
            high = np.where(
                np.maximum(latest, high) == OPEN_LATE, OPEN_LATE, high + (latest - time)
            )
        return place(choice.epoch.segments, self._hz, ticks, low, high)


def _blocks(batches: Iterable[ArrayLike]) -> Iterator[Ints]:
    for batch in batches:
        ticks = integers(batch, "ticks")
        yield from (ticks[start : start + _BLOCK] for start in range(0, len(ticks), _BLOCK))


def _position_at(epochs: Sequence[Epoch], hz: Fraction, time_ns: int) -> tuple[int, int]:
    """Return the epoch, and about the ticks, at a time of the reference."""
    at = np.array([min(max(time_ns, OPEN_EARLY), OPEN_LATE)])
    found = []
    for number, epoch in enumerate(epochs):
        ticks = int(ticks_near(epoch, float(SECOND / hz), at)[0])
        found.append((max(epoch.first - ticks, ticks - epoch.last, 0), number, ticks))
    return min(found)[1:]
