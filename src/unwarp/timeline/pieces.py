"""Cut the merged timeline into consecutive pieces, and work on several at once.

In one process, this thread merges and others work. On an executor, nobody holds the whole
merge. It is a stable sort by (latest time so far in the stream, stream, part), so a first
pass over each packet range samples that key, and a second gives each task the packet ranges
between two keys. The pieces then join to the same order, also where time steps back.

A stream that cannot be split is read from its start by every task that needs it.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import pairwise
from typing import Protocol, TypeVar

import numpy as np

from unwarp.finding import Finding
from unwarp.model import Batch, Ints, Request, Stream
from unwarp.progress import Task
from unwarp.threads import map_in_order
from unwarp.time import NO_TIME, OPEN_LATE
from unwarp.timeline.merge import merged
from unwarp.timeline.selection import Selection
from unwarp.values import frozen

Result = TypeVar("Result")
Worker = Callable[[Iterable[Batch]], Result]
Report = Callable[[Finding], None]
#: Yields a stream's batches, and reports the faults that it meets in them.
Reader = Callable[[Stream, Request, Report], Iterator[Batch]]

PART_BYTES = 8 << 20  # the packet range of one task of the first pass
LEAST_PIECE_BYTES, _MOST_PIECE_BYTES = 32 << 20, 256 << 20  # of one task of the second
_BATCH_EVENTS = 1 << 17
_LOCAL_PIECE_BYTES = 4 << 20
_SAMPLE_EVENTS = 1 << 12
_LEAST_EVENT_BITS = 256  # what a small event costs, or one whose reader gave no size
_USUAL_WORKERS = 16

_Key = tuple[int, int, int]  # the latest time so far, the stream, the part


class PieceMapper(Protocol):
    def __call__(
        self, prepare: Callable[[Sequence[Stream]], Worker[Result]], most_ahead: int = ...
    ) -> Iterator[Result]:
        """Yield a result for each piece, in time order. `prepare` must be picklable."""


@frozen
class Reading:
    """The chosen events of some streams."""

    streams: Sequence[Stream]
    selection: Selection
    read: Reader
    report: Report

    def batches(self, batch_events: int, label: str = "reading") -> Iterator[Batch]:
        """Yield the merged events, in batches that are not empty."""
        task = Task(label, sum(stream.size_bytes for stream in self.streams))

        def source(stream: Stream, request: Request) -> Iterator[Batch]:
            if self.selection.classes(stream.catalog).any():
                for batch in self.read(stream, self.selection.request(request), self.report):
                    task.advance(batch.size_bytes)
                    yield self.selection.apply(batch)

        return filter(len, merged(self.streams, Request(), source, batch_events))

    def map(
        self,
        prepare: Callable[[Sequence[Stream]], Worker[Result]],
        most_ahead: int = 256,
        *,
        executor: Executor | None = None,
        label: str = "reading",
    ) -> Iterator[Result]:
        """Yield, in time order, what the worker that `prepare` makes returns for each piece.

        Finished pieces wait in this process's memory: `most_ahead` limits how many.
        """
        if executor is not None:
            parts = [stream.split(PART_BYTES) for stream in self.streams]
            largest = [max((part.size_bytes for part in own), default=0) for own in parts]
            if max(largest, default=0) <= _MOST_PIECE_BYTES:
                # Ranges that straddle a cut are read twice; a piece should outweigh them.
                size = min(max(LEAST_PIECE_BYTES, sum(largest)), _MOST_PIECE_BYTES)
                # The standard pools say how many workers they have only under this name.
                ahead = min(getattr(executor, "_max_workers", _USUAL_WORKERS) + 2, most_ahead)
                return self._map_apart(prepare, executor, ahead, label, parts, size)
        pieces = _local_pieces(self.batches(_BATCH_EVENTS, label))
        return map_in_order(prepare(self.streams), pieces)

    def _map_apart(
        self,
        prepare: Callable[[Sequence[Stream]], Worker[Result]],
        executor: Executor,
        ahead: int,
        label: str,
        parts: Sequence[Sequence[Stream]],
        piece_bytes: int,
    ) -> Iterator[Result]:
        flat = [(number, part) for number, own in enumerate(parts) for part in own]
        survey = partial(_survey, self.read, self.selection)
        surveys = map_in_order(survey, (part for _, part in flat), executor, 4 * ahead)
        task = Task("planning", len(flat))
        ranges: list[list[_Range]] = [[] for _ in parts]
        samples: list[tuple[_Key, int]] = []
        stepping = set()  # the streams in which time may step back from one range to the next
        for (number, part), (times, sizes, findings) in zip(flat, surveys, strict=True):
            task.advance(1)
            for finding in findings:
                self.report(finding)
            if times:
                own = ranges[number]
                floor_ns = own[-1].last[0] if own else NO_TIME
                if times[0] < floor_ns:
                    stepping.add(number)
                keys = [(max(time, floor_ns), number, len(own)) for time in times]
                own.append(_Range(part, keys[0], keys[-1]))
                samples += zip(keys, sizes, strict=True)
        for number in sorted(stepping):
            request = self.selection.request(Request(fields=False))
            deque(self.read(self.streams[number], request, self.report), maxlen=0)
        cuts = _cuts(samples, piece_bytes)
        jobs = (
            [
                _Slice(s, own, self.selection, *bounds)
                for s, own in zip(self.streams, ranges, strict=True)
            ]
            for bounds in pairwise(cuts)
        )
        task = Task(label, len(cuts) - 1)
        for result in map_in_order(partial(_work, prepare), jobs, executor, ahead):
            task.advance(1)
            yield result


def _local_pieces(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    piece, events, size = [], 0, 0
    for batch in batches:
        piece.append(batch)
        events, size = events + len(batch), size + batch.size_bytes
        if events >= _BATCH_EVENTS or size >= _LOCAL_PIECE_BYTES:
            yield piece
            piece, events, size = [], 0, 0
    if piece:
        yield piece


def _latest(batch: Batch, floor_ns: int) -> Ints:
    return np.maximum.accumulate(np.maximum(batch.events["time_ns"], floor_ns))


def _survey(
    read: Reader, selection: Selection, part: Stream
) -> tuple[list[int], list[int], list[Finding]]:
    """Return the latest time so far at some events, the bytes up to each, and the faults met."""
    times: list[int] = []
    sizes: list[int] = []
    findings: list[Finding] = []
    for batch in read(part, selection.request(Request(fields=False)), findings.append):
        batch = selection.apply(batch)
        if len(batch):
            rows = np.append(np.arange(0, len(batch) - 1, _SAMPLE_EVENTS), len(batch) - 1)
            times += _latest(batch, times[-1] if times else NO_TIME)[rows].tolist()
            bits = np.maximum(batch.events["size_bits"], _LEAST_EVENT_BITS)
            ends = np.cumsum(bits, dtype=np.int64)[rows] // 8
            sizes += np.diff(ends, prepend=0).tolist()
    return times, sizes, findings


def _cuts(samples: list[tuple[_Key, int]], piece_bytes: int) -> list[_Key]:
    cuts, size = [(NO_TIME, -1, 0)], 0
    for key, sample_bytes in sorted(samples):
        size += sample_bytes
        if size >= piece_bytes and key > cuts[-1]:
            cuts.append(key)
            size = 0
    return [*cuts, (OPEN_LATE, 1 << 32, 0)]


@frozen
class _Range:
    """Some packets of a stream, and the keys of their first and last chosen events."""

    part: Stream
    first: _Key
    last: _Key


class _Slice(Stream):
    """The events of a stream whose keys lie above `low`, up to and including `high`."""

    def __init__(
        self, whole: Stream, ranges: Sequence[_Range], selection: Selection, low: _Key, high: _Key
    ) -> None:
        self.name, self.trace_name, self.files = whole.name, whole.trace_name, whole.files
        self.clock, self.catalog = whole.clock, whole.catalog
        begin = bisect_right(ranges, low, key=lambda each: each.last)
        self._ranges = ranges[begin : bisect_right(ranges, high, key=lambda each: each.first)]
        self._selection, self._bounds, self._bounded = selection, (low, high), whole.has_bounds

    @property
    def has_bounds(self) -> bool:
        return self._bounded

    def read(self, request: Request) -> Iterator[Batch]:
        for each in self._ranges:
            floor_ns, place = each.first[0], each.first[1:]
            for batch in filter(len, self._selection.read(each.part, request)):
                latest = _latest(batch, floor_ns)
                begin, end = (
                    (bisect_right if place <= key[1:] else bisect_left)(latest, key[0])
                    for key in self._bounds
                )
                yield batch.take(slice(begin, end))
                if end < len(batch):
                    return
                floor_ns = int(latest[-1])


def _work(prepare: Callable[[Sequence[Stream]], Worker[Result]], streams: list[_Slice]) -> Result:
    return prepare(streams)(filter(len, merged(streams, batch_events=_BATCH_EVENTS)))
