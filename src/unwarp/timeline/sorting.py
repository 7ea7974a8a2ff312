"""Sort one stream by time, keeping the order of equal times, in bounded memory.

Events wait in memory until nothing earlier can still come. When too many wait, they go to a
file as a sorted run, and the runs are merged on the way out. Knowing what can still come
takes the stream's dips; with those, local disorder never reaches the disk.

Each packet of the result holds as many events as it did before, so the packets' bounds and
loss counters stay where they were in the stream.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from unwarp.finding import Finding
from unwarp.model import CLOSES, EVENT, Batch, Ints
from unwarp.time import OPEN_EARLY, OPEN_LATE
from unwarp.timeline.compact import Compact, joined, through_file

_MOST_RUNS = 16  # of one size, before they are merged into a larger one
_BATCH_EVENTS = 1 << 15
#: What an event needs from its own packet in order to be decoded and located.
_SOURCE_COLUMNS = ("data", "first_bit", "end_bit", "preamble", "preamble_bits", "file")

#: Runs of a stream's events that hold all its steps back: where each ends, and its earliest time.
Dips = Sequence[tuple[int, int]]


def sorted_batches(
    batches: Iterable[Batch],
    scratch: Path | None = None,
    dips: Dips | None = None,
    memory_bytes: int = 16 << 20,
) -> Iterator[Batch]:
    """Yield the events of one stream's batches in order of `time_ns`, with their findings.

    Nameless temporary files go in the folder `scratch`. About `memory_bytes` of events wait in
    memory; sorting them takes a few times that.
    """
    ends, floors = _floors(dips)
    seen, last_ns = 0, OPEN_EARLY
    pool, slots = _Pool(scratch, memory_bytes), _Slots()
    for batch in batches:
        seen, times = seen + len(batch), batch.events["time_ns"]
        last_ns = int(times[-1]) if len(times) else last_ns
        floor = min(int(floors[ends.searchsorted(seen, "right")]), last_ns)
        if slots.is_empty and (times[1:] >= times[:-1]).all() and (times[-1:] <= floor).all():
            yield batch
            continue
        slots.add(batch)
        pool.add(batch)
        yield from map(slots.fill, pool.release(floor))
        yield from slots.vacant()
    yield from map(slots.fill, pool.release(OPEN_LATE))
    yield from slots.vacant()


def dips_in(batches: Iterable[Batch]) -> Dips:
    """Return the dips of a stream, from a reading of its own."""
    dips, seen, last_ns = [], 0, OPEN_EARLY
    for batch in filter(len, batches):
        seen, times = seen + len(batch), batch.events["time_ns"]
        if times[0] < last_ns or (times[1:] < times[:-1]).any():
            dips.append((seen, int(times.min())))
        last_ns = int(times[-1])
    return dips


def _floors(dips: Dips | None) -> tuple[Ints, Ints]:
    """Return where each dip ends, and the earliest time in it or in any later one."""
    if dips is None:
        return np.zeros(0, np.int64), np.array([OPEN_EARLY])
    ends, earliest = np.array([*dips, (OPEN_LATE, OPEN_LATE)], np.int64).T
    return ends, np.minimum.accumulate(earliest[::-1])[::-1]


def _in_order(batches: Sequence[Batch]) -> Batch:
    whole = joined(batches)
    return whole.take(np.argsort(whole.events["time_ns"], kind="stable"))


def _cut(batch: Batch, most_bytes: int) -> Iterator[Batch]:
    """Yield a batch in slices of about this size, or of one event."""
    ends = np.cumsum(batch.events["size_bits"] // 8 + EVENT.itemsize, dtype=np.int64)
    first = 0
    while first < len(batch):
        last = int(ends.searchsorted(ends[first] + most_bytes, "right"))
        yield batch.take(slice(first, last := min(last, first + _BATCH_EVENTS)))
        first = last


class _Run:
    """Sorted events: `head`, and then the chunks in a file."""

    def __init__(self, head: Batch | None, rest: Iterator[Batch], level: int = 0) -> None:
        self.head, self._rest, self.level = head or next(rest, None), rest, level

    def take(self, time_ns: int, inclusive: bool) -> Batch:
        """Remove and return the head's events up to a time."""
        assert self.head is not None
        head = self.head
        count = int(head.events["time_ns"].searchsorted(time_ns, "right" if inclusive else "left"))
        self.head = head.take(slice(count, None)) or next(self._rest, None)
        return head.take(slice(count))


def _merge(runs: Sequence[_Run], through_ns: int) -> Iterator[Batch]:
    """Yield the runs' events up to a time. Among equal times, earlier runs come first."""
    while heads := [
        (int(run.head.events["time_ns"][-1]), position)
        for position, run in enumerate(runs)
        if run.head and run.head.events["time_ns"][0] <= through_ns
    ]:
        # Whatever is still in a file comes after the head that ends first.
        bound = min(*heads, (through_ns, len(runs)))
        parts = [runs[position].take(bound[0], position <= bound[1]) for _, position in heads]
        parts = [part for part in parts if len(part)]
        yield _in_order(parts) if len(parts) > 1 else parts[0]


class _Pool:
    """The events that cannot be released yet."""

    def __init__(self, scratch: Path | None, memory_bytes: int) -> None:
        self._scratch, self._memory_bytes = scratch, memory_bytes
        self._runs: list[_Run] = []  # oldest first
        self._waiting: list[Batch] = []
        self._waiting_bytes, self._earliest_ns = 0, OPEN_LATE

    def add(self, batch: Batch) -> None:
        if len(batch):
            self._waiting.append(batch)
            self._earliest_ns = min(self._earliest_ns, int(batch.events["time_ns"].min()))
            spans = np.unique(batch.packets[["data", "first_bit", "end_bit"]])
            held = int((spans["end_bit"] - spans["first_bit"]).sum()) // 8
            self._waiting_bytes += held + batch.events.nbytes + batch.packets.nbytes + 4096

    def release(self, through_ns: int) -> Iterator[Batch]:
        """Yield the events up to a time, in order."""
        if self._waiting and self._earliest_ns <= through_ns:
            newest = _Run(self._sorted_waiting(), iter(()))
            for batch in _merge([*self._runs, newest], through_ns):
                yield from _cut(batch, self._memory_bytes)
            if newest.head:  # a straggler must not keep its whole window alive
                self.add(Compact.of(newest.head).batch(newest.head))
        else:
            yield from _merge(self._runs, through_ns)
        self._runs = [run for run in self._runs if run.head]
        if self._waiting_bytes > self._memory_bytes:
            self._spill()

    def _sorted_waiting(self) -> Batch:
        waiting, self._waiting = self._waiting, []
        self._waiting_bytes, self._earliest_ns = 0, OPEN_LATE
        return _in_order(waiting)

    def _spill(self) -> None:
        runs = self._runs
        runs.append(_Run(None, self._stored([self._sorted_waiting()])))
        while len(runs) >= _MOST_RUNS and runs[-_MOST_RUNS].level <= runs[-1].level:
            merged = self._stored(_merge(runs[-_MOST_RUNS:], OPEN_LATE))
            runs[-_MOST_RUNS:] = [_Run(None, merged, runs[-1].level + 1)]

    def _stored(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        chunk_bytes = self._memory_bytes // (2 * _MOST_RUNS)
        chunks = (piece for batch in batches for piece in _cut(batch, chunk_bytes))
        return through_file(chunks, self._scratch)


class _Slots:
    """The packets whose events are in the pool, each with the number of events that it is owed."""

    def __init__(self) -> None:
        self._queue: deque[tuple[Batch, Ints]] = deque()
        self._findings: list[Finding] = []

    @property
    def is_empty(self) -> bool:
        return not self._queue

    def add(self, batch: Batch) -> None:
        packets = Compact.of(batch.take(slice(0)), all_packets=True).batch(batch)
        owed = np.bincount(batch.events["packet"], minlength=len(batch.packets))
        self._queue.append((packets, owed))
        self._findings += batch.findings

    def vacant(self) -> Iterator[Batch]:
        """Yield the packets at the front that are owed nothing."""
        while self._queue and not self._queue[0][1].any():
            findings, self._findings = self._findings, []
            yield replace(self._queue.popleft()[0], findings=findings)

    def fill(self, batch: Batch) -> Batch:
        """Return the next events in the next packets."""
        slots, counts = self._take(len(batch))
        # A row for each stretch of events with one slot and one source, and for each empty slot.
        slot = np.repeat(np.arange(len(counts)), counts)
        source = batch.events["packet"]
        starts = np.append(True, (slot[1:] != slot[:-1]) | (source[1:] != source[:-1]))
        rows_per_slot = np.maximum(np.bincount(slot[starts], minlength=len(counts)), 1)
        packets = slots.packets.take(np.repeat(np.arange(len(counts)), rows_per_slot))
        filled = np.flatnonzero(np.repeat(counts > 0, rows_per_slot))
        for name in _SOURCE_COLUMNS:
            packets[name][filled] = batch.packets[name][source[starts]]
        events = np.ascontiguousarray(batch.events).view(np.uint8).copy().view(EVENT)
        events["packet"] = filled[np.cumsum(starts) - 1]
        findings, self._findings = self._findings, []
        buffers = (batch.buffers, slots.buffers)
        return Batch(events, packets, batch.streams, batch.catalog, buffers, findings)

    def _take(self, count: int) -> tuple[Batch, Ints]:
        """Remove room for some events, and return its packets and how many each gets."""
        parts, counts = [], []
        while count:
            slots, owed = self._queue.popleft()
            ends = np.cumsum(owed)
            if owed.sum() > count:
                last = int(ends.searchsorted(count, "right"))  # the first that stays short
                given = count - int(ends[last] - owed[last])
                rest = np.append(owed[last] - given, owed[last + 1 :])
                self._queue.appendleft((replace(slots, packets=slots.packets[last:]), rest))
                owed = np.append(owed[:last], given)[: last + bool(given)]
                slots = replace(slots, packets=slots.packets[: len(owed)].copy())
                slots.packets["flags"][last:] &= ~np.uint32(CLOSES)
            parts.append(slots)
            counts.append(owed)
            count -= int(owed.sum())
        return joined(parts), np.concatenate(counts)
