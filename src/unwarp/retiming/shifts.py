"""Retimings that add a constant: to all of a stream, or to runs of its events."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from unwarp.checks.times import Shift, total_shift
from unwarp.model import Batch, Ints, Request, Retiming, Stream, later
from unwarp.retiming.log import Log
from unwarp.schema import Clock
from unwarp.time import SECOND
from unwarp.values import frozen

_TIMES = ("time_ns", "earliest_ns", "latest_ns")


@frozen
class Offset(Retiming):
    """Counts the same ticks from another origin."""

    by_ns: int

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        for batch in stream.batches(request):
            packets = batch.packets.copy()
            for table, names in ((batch.events, _TIMES), (packets, ("begin_ns", "end_ns"))):
                for name in names:
                    table[name] = later(table[name], self.by_ns)
            yield replace(batch, packets=packets)


@frozen
class Shifts(Retiming):
    """Adds ticks to events by their ordinals. Packets' stamps follow the shifts that last."""

    shifts: Sequence[Shift]
    in_ticks = True

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        clock, done = stream.clock, 0
        assert clock
        edges, sums = total_shift(self.shifts)
        lasting_edges, lasting = total_shift([each for each in self.shifts if each.stop is None])
        # The usual window, since salvage depends a little on it, and so would the ordinals.
        for batch in stream.batches(Request(fields=request.fields)):
            events, packets = batch.events, batch.packets.copy()
            ordinals = np.arange(done, done + len(events))
            change_ns = _add(clock, events["ticks"], sums[edges.searchsorted(ordinals, "right")])
            for name in _TIMES:
                events[name] = later(events[name], change_ns)
            firsts = done + events["packet"].searchsorted(np.arange(len(packets) + 1))
            moves = lasting[lasting_edges.searchsorted(np.maximum(firsts, 1) - 1, "right")]
            for side, move in (("begin", moves[:-1]), ("end", moves[1:])):
                ticks = packets[f"{side}_ticks"]
                stated = ticks.view(np.int64)
                move = np.maximum(move, -stated) * (stated > 0)
                packets[f"{side}_ns"] = later(packets[f"{side}_ns"], _add(clock, ticks, move))
            done += len(events)
            yield replace(batch, packets=packets)

    def log(self, log: Log, clock: Clock, events: int) -> None:
        """Log each shift as an edit of its first event, which the events after it share."""
        edges, sums = total_shift(self.shifts)
        for shift in sorted(self.shifts, key=lambda shift: shift.first):
            total = int(sums[edges.searchsorted(shift.first, "right")])
            old = shift.place.time_ns or 0
            new = old + total * SECOND // clock.frequency
            count = (events if shift.stop is None else shift.stop) - shift.first
            more = {"code": shift.code, "events": count, "shift_ticks": shift.ticks}
            more |= shift.place.values
            log.add("shift", shift.place, "time_ns", old, new, shift.guess, **more)


def _add(clock: Clock, ticks: NDArray[np.uint64], more: Ints) -> Ints:
    """Add to some ticks in place, and return by how much their times change."""
    if clock.frequency == SECOND:
        ticks += more.view(np.uint64)
        return more
    before_ns = _elapsed_ns(clock, ticks)
    ticks += more.view(np.uint64)
    return _elapsed_ns(clock, ticks) - before_ns


def _elapsed_ns(clock: Clock, ticks: NDArray[np.uint64]) -> Ints:
    seconds, part = np.divmod(ticks + np.uint64(clock.whole_offset[1]), np.uint64(clock.frequency))
    wide = part.astype(object) if clock.frequency >> 34 else part  # or the product overflows
    fraction: Ints = (wide * SECOND // clock.frequency).astype(np.int64)
    return seconds.view(np.int64) * SECOND + fraction
