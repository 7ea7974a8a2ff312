"""A stream with the shifts of its diagnosis applied, and sorted if that calls for it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unwarp.checks.times import Shift, total_shift
from unwarp.ctf.metadata import split_offset
from unwarp.model import Batch, Ints, Request, Stream
from unwarp.repair.log import Log
from unwarp.schema import Clock
from unwarp.time import SECOND
from unwarp.writers.ctf.sorting import sorted_batches

Reading = Callable[[bool], Iterator[Batch]]  # given whether fields are wanted


def _to_ns(clock: Clock, ticks: NDArray[np.uint64]) -> Ints:
    if clock.frequency == SECOND:
        return ticks.view(np.int64) + clock.to_ns(0)
    whole, rest = split_offset(clock)
    seconds, part = np.divmod(ticks + np.uint64(rest), np.uint64(clock.frequency))
    wide = part.astype(object) if clock.frequency >> 34 else part  # or the product overflows
    fraction: Ints = (wide * SECOND // clock.frequency).astype(np.int64)
    return (seconds.view(np.int64) + whole) * SECOND + fraction


def shifted(batches: Iterator[Batch], clock: Clock, shifts: Sequence[Shift]) -> Iterator[Batch]:
    """Yield batches with their events shifted. Packet bounds follow the shifts that last."""
    edges, sums = total_shift(shifts)
    lasting_edges, lasting = total_shift([shift for shift in shifts if shift.stop is None])
    done = 0
    for batch in batches:
        events, packets = batch.events, batch.packets.copy()
        ordinals = np.arange(done, done + len(events))
        events["ticks"] += sums[edges.searchsorted(ordinals, "right")].view(np.uint64)
        change = _to_ns(clock, events["ticks"]) - events["time_ns"]
        for name in ("time_ns", "earliest_ns", "latest_ns"):
            closed = np.abs(events[name] + 0.0) < 2.0**63
            events[name] += change * closed
        firsts = done + events["packet"].searchsorted(np.arange(len(packets) + 1))
        moves = lasting[lasting_edges.searchsorted(np.maximum(firsts, 1) - 1, "right")]
        for side, move in (("begin_ticks", moves[:-1]), ("end_ticks", moves[1:])):
            stated = packets[side].view(np.int64)
            packets[side] = np.where(stated > 0, np.maximum(stated + move, 0), 0)
        done += len(events)
        yield replace(batch, packets=packets)


class Shifted(Stream):
    """A stream as it reads once shifted. Shifts count events, so it is always read whole."""

    def __init__(self, source: Stream, shifts: Sequence[Shift]) -> None:
        self._source, self._shifts = source, shifts
        self.name, self.trace_name, self.files = source.name, source.trace_name, source.files
        self.clock, self.catalog = source.clock, source.catalog

    def batches(self, request: Request) -> Iterator[Batch]:
        batches = self._source.batches(Request(fields=request.fields))
        return (
            shifted(batches, self.clock, self._shifts) if self.clock and self._shifts else batches
        )


def log_shifts(log: Log, clock: Clock, shifts: Sequence[Shift], events: int) -> None:
    """Log each shift as an edit of its first event, which the events after it share."""
    edges, sums = total_shift(shifts)
    for shift in sorted(shifts, key=lambda shift: shift.first):
        total = int(sums[edges.searchsorted(shift.first, "right")])
        old = shift.place.time_ns or 0
        new = old + total * SECOND // clock.frequency
        count = (events if shift.stop is None else shift.stop) - shift.first
        more = {"code": shift.code, "events": count, "shift_ticks": shift.ticks}
        log.add(
            "shift", shift.place, "time_ns", old, new, shift.guess, **more, **shift.place.values
        )


def in_time_order(
    reading: Reading, carrier: str, scratch: Path, log: Log, file: str, guess: bool
) -> Iterator[Batch]:
    """Yield a stream sorted by time, and log each run of records that moves.

    The events carry their old positions in the column `carrier`, which the writer must not need.
    """

    def numbered() -> Iterator[Batch]:
        done = 0
        for batch in reading(True):
            batch.events[carrier] = np.arange(done, done + len(batch))
            done += len(batch)
            yield batch

    done = 0
    for batch in sorted_batches(numbered(), scratch, reading(False)):
        old, new = batch.events[carrier].astype(np.int64), np.arange(done, done + len(batch))
        starts = np.flatnonzero(np.diff(old, prepend=-2) != 1)
        runs = np.column_stack([old[starts], new[starts], np.diff(starts, append=len(batch))])
        log.add_moves(file, runs[runs[:, 0] != runs[:, 1]].tolist(), guess)
        done += len(batch)
        yield batch
