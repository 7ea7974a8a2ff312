"""A ktrace file as one stream, in file order.

The file is framed ahead of what is handed out, because a record's order is judged by what
follows it. Only frames wait; payloads are read again when their fields are wanted.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unwarp import model
from unwarp.finding import Finding, Place
from unwarp.formats.ktrace import damage
from unwarp.formats.ktrace.classes import WALL_CLOCK, catalog_of
from unwarp.formats.ktrace.frames import DROP, EXCUSED, FRAME, by_bytes, read_bytes, span_of, walk
from unwarp.formats.ktrace.layout import Layout
from unwarp.formats.ktrace.names import packed_names
from unwarp.formats.ktrace.order import benign_steps, judged
from unwarp.formats.ktrace.types import TYPES, Kind, types_of
from unwarp.formats.losses import Losses
from unwarp.model import EVENT, Batch, Bytes, Ints, Records, Request, Stream
from unwarp.native import call
from unwarp.time import format_seconds

_PIDS = 1 << 20


def events_of(frames: Records, times_ns: Ints) -> Records:
    """Return events with the offsets and excuses of judged frames."""
    events = np.zeros(len(frames), EVENT)
    for column in ("time_ns", "earliest_ns", "latest_ns", "ticks"):
        events[column] = times_ns
    events["offset"], events["timestamp_bits"] = frames["offset"], 64
    events["flags"] = np.where(frames["flags"] & EXCUSED, model.EXCUSED, 0)
    return events


def written(write: Callable[[Bytes], int], likely_bytes: int) -> Bytes:
    """Return what a C function writes, given that it returns how many bytes it needs."""
    out = np.empty(likely_bytes, np.uint8)
    while (needed := write(out)) > len(out):
        out = np.empty(needed, np.uint8)
    return out[:needed]


class Payloads:
    """Reads payloads in file order, and follows which system call table each process uses."""

    def __init__(self, stream: "KtraceStream") -> None:
        self._path, self._layout = stream.files[0], stream.layout.native
        self._names = packed_names(stream.layout.system, stream.certain).copy()
        self._processes = np.zeros(_PIDS, np.uint8)

    def load(self, frames: Records) -> tuple[Any, ...]:
        """Name the calls of consecutive frames. Return the first arguments of a C decoder."""
        begin, size = span_of(frames)
        data = read_bytes(self._path, begin, size)
        tables, window = (self._layout, self._names), (data, len(data), begin)
        call("unwarp_ktrace_name", *tables, self._processes, *window, frames, len(frames))
        return (*tables, *window)


class KtraceStream(Stream):
    """The records of one file. `certain`: no other system's layout fits it as well."""

    def __init__(self, path: Path, layout: Layout, certain: bool) -> None:
        self.name = self.trace_name = path.name
        self.files, self.layout, self.certain = (path,), layout, certain
        self.clock = replace(WALL_CLOCK, resolution=layout.tick_ns)
        self.catalog = catalog_of(layout)
        self._size = path.stat().st_size  # a file that still grows gives the same records each time

    def framed(self, window_bytes: int) -> Iterator[tuple[Records, list[Finding]]]:
        """Yield judged frames, and what was found among them. Only the last may be empty."""
        path, layout = self.files[0], self.layout
        position, last_ns = 0, None
        pieces = walk(partial(read_bytes, path), self._size, layout, window_bytes)
        for piece in judged(pieces, layout.system):
            for frames in by_bytes(piece, window_bytes):
                findings = damage.holes(path, layout, frames, position) + damage.drops(path, frames)
                findings += benign_steps(frames, last_ns or 0, self._place_of_step)
                position, last_ns = sum(span_of(frames)), int(frames["time_ns"][-1])
                yield frames, findings
        if position < self._size:
            yield np.empty(0, FRAME), [damage.tail(path, layout, position, self._size, last_ns)]

    def _place_of_step(self, frame: np.void, step_ns: int) -> Place:
        record_type = types_of(self.layout.system).get(int(frame["type"]))
        detail = (
            f"This {record_type.name if record_type else 'UNKNOWN'} record of pid {frame['pid']} "
            f"is {-step_ns:,} ns earlier than the record before it: a step of "
            f"{format_seconds(step_ns)} s."
        )
        offset, time_ns = int(frame["offset"]), int(frame["time_ns"])
        return Place(str(self.files[0]), offset, -step_ns, time_ns, detail)

    def read(self, request: Request) -> Iterator[Batch]:
        numbers = list(types_of(self.layout.system))
        class_ids = np.full(TYPES, len(numbers), np.uint32)
        class_ids[numbers] = range(len(numbers))
        payloads, losses = Payloads(self) if request.fields else None, Losses()
        for frames, findings in self.framed(request.window_bytes):
            events, data = events_of(frames, frames["time_ns"]), np.empty(0, np.uint8)
            known = frames["kind"] != Kind.UNKNOWN
            events["class_id"] = np.where(known, class_ids[frames["type"] % TYPES], len(numbers))
            if payloads and len(frames):
                arguments = (*payloads.load(frames), frames, len(frames), events)
                data = written(partial(_repack, arguments), 3 * span_of(frames)[1])
            dropped = np.flatnonzero(frames["flags"] & DROP)
            losses.expect(dropped, np.ones_like(dropped))
            yield losses.mark(Batch.of_records(self, events, data, findings=findings))


def _repack(arguments: tuple[Any, ...], out: Bytes) -> int:
    return call("unwarp_ktrace_repack", *arguments, np.empty_like(out), out, len(out))
