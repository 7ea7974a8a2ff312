"""Merge streams by time, keeping each stream's own order, in bounded memory.

An event that steps back is therefore shown right after its predecessor, where it can be
seen. Events without a clock come first, stream by stream.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from unwarp import native
from unwarp.finding import Finding
from unwarp.model import EVENT, PACKET, Batch, Catalog, Records, Request, Stream

_CURSOR = np.dtype([("next", "u8"), ("end", "u8"), ("packet_base", "u4"), ("class_base", "u4")])
_ALL_WINDOWS_BYTES = 32 << 20
_SMALLEST_WINDOW_BYTES = 8 << 10
_HELD_BYTES = 32 << 20  # a batch of large events ends early, once it keeps this much alive

Source = Callable[[Stream, Request], Iterator[Batch]]


def _read(stream: Stream, request: Request) -> Iterator[Batch]:
    return stream.batches(request)


def joint_catalog(streams: Sequence[Stream]) -> tuple[Catalog, list[int]]:
    """Return one catalog for some streams, and where each stream's classes start in it."""
    bases: dict[int, int] = {}
    classes: list[object] = []
    for stream in streams:
        if id(stream.catalog) not in bases:
            bases[id(stream.catalog)] = len(classes)
            classes += stream.catalog
    catalog = streams[0].catalog if len(bases) == 1 else Catalog(classes)  # type: ignore[arg-type]
    return catalog, [bases[id(stream.catalog)] for stream in streams]


def merged(
    streams: Sequence[Stream],
    request: Request = Request(),  # noqa: B008 - frozen
    source: Source = _read,
    batch_events: int = 1 << 15,
) -> Iterator[Batch]:
    """Yield batches over all `streams`, which share one catalog and number the streams as given.

    `source` may watch or filter each stream's batches on their way in. The packet table of a
    merged batch serves to decode its events: a packet may recur in it, or have no event.
    """
    if len(streams) <= 1:
        for stream in streams:
            yield from source(stream, request)
        return
    share = max(_ALL_WINDOWS_BYTES // len(streams), _SMALLEST_WINDOW_BYTES)
    request = replace(request, window_bytes=min(request.window_bytes, share))
    merge = _Merge(streams, [source(stream, request) for stream in streams])
    while merge.size or merge.findings:
        yield merge.next_batch(batch_events)


class _Merge:
    def __init__(self, streams: Sequence[Stream], sources: Sequence[Iterator[Batch]]) -> None:
        self._streams, self._sources = streams, sources
        self._cursors = np.zeros(len(streams), _CURSOR)
        self._catalog, self._cursors["class_base"] = joint_catalog(streams)
        self._current: dict[int, tuple[Batch, Records, bytes]] = {}
        self.findings: list[Finding] = []
        heads = sorted(
            (int(self._current[i][1]["time_ns"][0]), i)
            for i in range(len(streams))
            if self._load(i)
        )
        self._heap = np.array(heads, np.int64)

    @property
    def size(self) -> int:
        """How many streams still have events. Each has an entry on the heap."""
        return len(self._current)

    def _load(self, stream: int) -> bool:
        """Point a stream's cursor at its next events, and say whether it has any."""
        for batch in self._sources[stream]:
            self.findings += batch.findings
            if len(batch):
                events, packets = np.ascontiguousarray(batch.events), batch.packets.copy()
                packets["stream"] = stream
                self._current[stream] = batch, events, packets.tobytes()
                cursor, address = self._cursors[stream], native.address_of(events)
                cursor["next"], cursor["end"] = address, address + events.nbytes
                return True
        self._current.pop(stream, None)
        return False

    def next_batch(self, capacity: int) -> Batch:
        out, filled, held_bytes = np.empty(capacity, EVENT), 0, 0
        tables = [table for _, _, table in self._current.values()]
        buffers = [batch.buffers for batch, _, _ in self._current.values()]
        ends = np.cumsum([0, *map(len, tables)]) // PACKET.itemsize
        self._cursors["packet_base"][list(self._current)] = ends[:-1]
        packet_count = int(ends[-1])
        while self.size and filled < capacity and held_bytes < _HELD_BYTES:
            filled = native.call(
                "unwarp_merge", self._cursors, self._heap, self.size, out, filled, capacity
            )
            stream = int(self._heap[0, 1])
            cursor = self._cursors[stream]
            if cursor["next"] != cursor["end"]:
                continue
            if self._load(stream):
                batch, _, table = self._current[stream]
                cursor["packet_base"] = packet_count
                packet_count += len(batch.packets)
                held_bytes += batch.size_bytes
                tables.append(table)
                buffers.append(batch.buffers)
            else:
                self._heap[0] = self._heap[self.size]
        packets = np.frombuffer(b"".join(tables), PACKET)
        findings, self.findings = self.findings, []
        return Batch(out[:filled], packets, self._streams, self._catalog, buffers, findings)
