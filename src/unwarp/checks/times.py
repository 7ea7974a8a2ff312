"""A stream's times as plain columns, with the shifts found so far applied.

The closer looks at a stream all read it through here, in memory that does not grow with it.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from unwarp import native
from unwarp.finding import Place
from unwarp.model import Batch, Ints, Records, Request, Stream, concatenated
from unwarp.schema import Clock
from unwarp.time import NO_TIME, SECOND
from unwarp.values import frozen

TIME = np.dtype(  # `times.c` mirrors it
    [
        ("ticks", "i8"),  # shifted
        ("time_ns", "i8"),  # as the trace has it
        ("ordinal", "i8"),  # among all events of the stream
        ("offset", "i8"),
        ("packet", "i8"),  # its number
        ("file", "i4"),
        ("class_id", "i4"),
        ("bits", "i8"),
    ]
)
#: Every pass must see the same events, and salvage depends a little on the window.
TIMES_ONLY = Request(fields=False)
FARTHEST = 2**62 - 1  # so that a difference of two never overflows


@frozen
class Shift:
    """Ticks to add to the events from one ordinal up to, but not including, another."""

    first: int
    stop: int | None  # None: to the end of the stream
    ticks: int
    cause: str  # the id of the diagnosis that it mends
    guess: bool  # false only if the evidence decides both its place and its size
    place: Place  # of the first event

    @property
    def code(self) -> str:
        return self.cause.partition("/")[0]


def total_shift(shifts: Sequence[Shift]) -> tuple[Ints, Ints]:
    """Return the ordinals at which the sum of some shifts changes, and the sum before each."""
    changes = [(shift.first, shift.ticks) for shift in shifts]
    changes += [(shift.stop, -shift.ticks) for shift in shifts if shift.stop is not None]
    table = np.array(sorted(changes), np.int64).reshape(-1, 2)
    return table[:, 0].copy(), np.cumsum(np.append(0, table[:, 1]))


class Excuser:
    """Give it each batch of a stream. It marks the events that are out of order by contract."""

    def __init__(self, stream: Stream) -> None:
        self._disorder_ns, self._level_ns = stream.disorder_ns, np.array([NO_TIME])

    def __call__(self, batch: Batch) -> Batch:
        if self._disorder_ns:
            events = batch.events
            native.call("unwarp_excuse", events, len(events), self._disorder_ns, self._level_ns)
        return batch


@frozen(eq=False)
class Window:
    """Consecutive events, of which those from `first` up to `stop` are in no other's range."""

    ticks: Ints
    first: int
    stop: int
    runs: Sequence[Records]  # which end with its rows

    def rows(self) -> Records:
        """Return it as a table of TIME. That is a large copy, which most windows never need."""
        return concatenated(self.runs, TIME)[-len(self.ticks) :]


class Times:
    """Reads one stream again and again. Excused events are left out."""

    def __init__(self, stream: Stream, first_ticks: int, first_ns: int) -> None:
        self.stream = stream
        # Where more than a clock lies between ticks and times, the times are what counts.
        self._by_ticks = stream.clock is not None and stream.clock.to_ns(first_ticks) == first_ns
        self.clock = stream.clock if stream.clock and self._by_ticks else Clock("")

    def to_ns(self, ticks: int | Fraction) -> int:
        """Return a duration's magnitude."""
        return round(abs(Fraction(ticks)) * SECOND / self.clock.frequency)

    def to_ticks(self, ns: int) -> int:
        return ns * self.clock.frequency // SECOND

    def place(self, row: np.void, ticks: int | Fraction, detail: str, **values: int) -> Place:
        file = str(self.stream.files[row["file"]])
        return Place(
            file, int(row["offset"]), self.to_ns(ticks), int(row["time_ns"]), detail, values
        )

    def runs(self, shifts: Sequence[Shift] = ()) -> Iterator[Records]:
        """Yield the stream as consecutive, non-empty tables of TIME."""
        edges, sums = total_shift(shifts)
        done = 0
        for batch in map(Excuser(self.stream), filter(len, self.stream.batches(TIMES_ONLY))):
            events, packets = map(np.ascontiguousarray, (batch.events, batch.packets))
            first, done, rows = done, done + len(events), np.empty(len(events), TIME)
            added = sums[edges.searchsorted(np.arange(first, done), "right")] if shifts else None
            tables = events, len(events), packets, len(packets)
            count = native.call("unwarp_time_rows", *tables, self._by_ticks, first, added, rows)
            if count < 0:
                raise ValueError("an event's packet is not in its batch")
            if count:
                yield rows[:count]

    def windows(self, shifts: Sequence[Shift], margin: int) -> Iterator[Window]:
        """Yield windows whose new rows have `margin` rows around them, but at the stream's ends."""
        runs: list[Records] = []
        ticks: list[Ints] = []
        first = size = 0
        for rows in self.runs(shifts):
            runs.append(rows)
            ticks.append(rows["ticks"])
            size += len(rows)
            if size >= first + 4 * margin:
                yield (window := Window(np.concatenate(ticks), first, size - margin, tuple(runs)))
                ticks, first, size = [window.ticks[-2 * margin :]], margin, 2 * margin
                behind = np.cumsum([len(run) for run in reversed(runs)])
                del runs[: -1 - behind.searchsorted(size)]
        if size > first:
            yield Window(np.concatenate(ticks), first, size, runs)


def usual_gap(ticks: Ints, share: float = 0.9) -> int:
    """Return the step forward that this share of the steps stays within."""
    gaps = np.diff(ticks)
    gaps = np.minimum(gaps[gaps >= 0], FARTHEST >> 6)  # so that a few of them can be added
    rank = int(share * (len(gaps) - 1))
    return int(np.partition(gaps, rank)[rank]) if len(gaps) else 0
