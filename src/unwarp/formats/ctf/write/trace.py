"""Write a new CTF trace from the batches of a trace of any format.

Contexts and payloads are copied as they are. Event headers, packet headers, packet bounds and
indexes are made afresh, so any time fits and current readers accept the result.
"""

import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from unwarp.formats.ctf.metadata.content import Metadata, derived_uuid, uuid_text
from unwarp.formats.ctf.metadata.encode import metadata_bytes
from unwarp.formats.ctf.metadata.roles import FORMAT_KEY, FORMAT_VERSION
from unwarp.formats.ctf.read.stream import CtfStream
from unwarp.formats.ctf.read.trace import METADATA, CtfTrace
from unwarp.formats.ctf.recording import RecordedTrace
from unwarp.formats.ctf.write.index import write_index
from unwarp.formats.ctf.write.layout import Layout, needed_members, plan_layout
from unwarp.formats.ctf.write.program import Program
from unwarp.formats.ctf.write.stream import StreamWriter
from unwarp.model import Batch, Catalog, Stream, Trace
from unwarp.output import SIDE_FOLDER
from unwarp.schema import Clock, EventClass, StreamClass
from unwarp.time import SECOND

_PACKET_MAGIC = 0xC1FC1FC1
_SAMPLE_BYTES = 4096


def nanosecond_clock(like: Clock, earliest_ns: int) -> Clock:
    """Return a 1 GHz clock on which no time from `earliest_ns` on is negative.

    It keeps the zero of `like` if that is early enough. Otherwise it counts other ticks, so
    it no longer claims to be the same clock, unless only that lets readers compare the two.
    """
    zero_ns = like.to_ns(0) if like.to_ns(0) <= earliest_ns else earliest_ns // SECOND * SECOND
    same = like.frequency == SECOND and zero_ns == like.to_ns(0)
    seconds, ticks = divmod(zero_ns, SECOND)
    identity = like.identity if same or not like.absolute else None
    kept = {k: v for k, v in like.attributes.items() if same or k not in ("precision", "accuracy")}
    return Clock(like.name, SECOND, seconds, ticks, identity, like.absolute, kept)


class TraceWriter:
    """Writes `trace` again into a folder, from batches that the caller may have changed.

    Without `clock`, streams keep their clocks, and times are the events' `ticks` and the
    packets' `begin_ticks` and `end_ticks`. With one, which must run at 1 GHz, they are
    `time_ns`, `begin_ns` and `end_ns`. A caller who moves events also moves their packets'
    bounds, or clears `begin_bits` and `end_bits` to get the tightest ones. A CTF stream
    that has no clock is written without one in either case.

    `version` is 1 for CTF 1.8, or 2; by default a CTF 2 trace stays one. `bounds` stores each
    event's `earliest_ns`, `latest_ns` and, as `raw_ticks`, its `ticks`. A trace that has them
    already keeps them regardless.

    The new UUID depends on the source, these arguments and `purpose`, and on nothing else.
    It has to differ from the source's, or readers would join the two as chunks of one trace.
    """

    def __init__(
        self,
        folder: Path,
        trace: Trace,
        *,
        clock: Clock | None = None,
        version: Literal[1, 2] | None = None,
        bounds: bool = False,
        purpose: str = "",
    ) -> None:
        if clock and clock.frequency != SECOND:
            raise ValueError("times in nanoseconds need a 1 GHz clock")
        bounds = bounds or isinstance(trace, RecordedTrace)
        self._folder, self._from_ns = folder, clock is not None
        source = trace.metadata if isinstance(trace, CtfTrace) else _describe(trace.streams)
        self._layouts = _plan(trace, source, clock, bounds)
        self._programs: dict[tuple[Layout, int], tuple[Catalog, Program]] = {}
        self._streams = {stream.name: stream for stream in trace.streams}
        self._file_names = _file_names(trace.streams)
        self._stream_ids = _stream_ids(trace.streams)

        streams = tuple(layout.stream_class for layout in self._layouts.values())
        clocks = tuple(dict.fromkeys(stream.clock for stream in streams if stream.clock))
        version = version or source.version
        self._uuid = derived_uuid(
            *(source.identity, trace.name, _samples(trace.streams), version, bounds, purpose),
            [replace(each, attributes={}) for each in clocks],
        )
        identity = uuid_text(self._uuid)
        #: What the new trace's metadata says.
        self.metadata = Metadata(
            source.version,
            streams,
            tuple(each for layout in self._layouts.values() for each in layout.classes.values()),
            streams[0].packet_header,
            clocks,
            {**trace.environment, **({FORMAT_KEY: FORMAT_VERSION} if bounds else {})},
            source.byte_order,
            self._uuid,
            identity,
            attributes={**source.attributes, "uid": identity},
        )
        self._metadata_bytes = metadata_bytes(self.metadata, version)  # fails before any work
        folder.mkdir(parents=True, exist_ok=True)

    def write_stream(self, name: str, batches: Iterable[Batch]) -> Path:
        """Write the trace's stream of that name, and return its new file.

        The batches hold events of that stream alone, in time order. Different streams may be
        written from different threads at once.
        """
        layout = self._layouts[_stream_class(self._streams[name])]
        class_id, stream_id = layout.stream_class.id, self._stream_ids[name]
        order = "<" if layout.byte_order == "little" else ">"
        identity = struct.pack(f"{order}I16sIQ", _PACKET_MAGIC, self._uuid, class_id, stream_id)
        path = self._folder / self._file_names[name]
        with path.open("wb") as file:  # a cluster runs a dead worker's task again
            programs = partial(self._program, layout)
            writer = StreamWriter(file, layout, identity, self._from_ns, programs)
            for batch in batches:
                writer.add(batch)
            packets = writer.finish()
        if len(packets) and layout.stream_class.clock:
            write_index(path, packets, class_id, stream_id)
        return path

    def close(self) -> None:
        """Write the metadata, which makes the folder a trace."""
        (self._folder / METADATA).write_bytes(self._metadata_bytes)

    def _program(self, layout: Layout, catalog: Catalog) -> Program:
        key = layout, id(catalog)
        if key not in self._programs:
            self._programs[key] = catalog, Program(layout, catalog)
        return self._programs[key][1]


_NO_CLASS = StreamClass()


def _stream_class(stream: Stream) -> StreamClass:
    if isinstance(stream, CtfStream):
        return stream.stream_class
    return stream.catalog[0].stream_class if len(stream.catalog) else _NO_CLASS


def _describe(streams: Sequence[Stream]) -> Metadata:
    """Return the classes of streams in a format that has no metadata of its own."""
    catalogs = {id(stream.catalog): stream.catalog for stream in streams}
    shared = tuple(dict.fromkeys(map(_stream_class, streams))) or (_NO_CLASS,)
    return Metadata(1, shared, tuple({c: None for each in catalogs.values() for c in each}))


def _plan(
    trace: Trace, source: Metadata, clock: Clock | None, bounds: bool
) -> dict[StreamClass, Layout]:
    is_ctf = isinstance(trace, CtfTrace)
    if is_ctf:
        clocks = {each: each.clock and (clock or each.clock) for each in source.stream_classes}
    else:
        clocks = {_stream_class(stream): clock or stream.clock for stream in trace.streams}
    members: dict[StreamClass, list[EventClass]] = {each: [] for each in source.stream_classes}
    for event_class in source.event_classes:
        members[event_class.stream_class].append(event_class)
    needed = needed_members(source.stream_classes, source.event_classes)
    keeps_ids = is_ctf and all(each.id < 2**32 for each in members)
    return {
        shared: plan_layout(
            shared,
            is_ctf,
            classes,
            needed,
            shared.id if keeps_ids else number,
            clocks.get(shared),
            source.byte_order,
            bounds,
        )
        for number, (shared, classes) in enumerate(members.items())
    }


def _file_names(streams: Sequence[Stream]) -> dict[str, str]:
    """Give each stream a file that readers take for a stream, and for nothing else."""
    names, taken = {}, {METADATA, "index", SIDE_FOLDER}
    for stream in streams:
        tail = stream.name.encode(errors="replace")[-200:].decode(errors="ignore")
        name = re.sub(r"^\.|[/\0]", "_", tail)
        while not name or name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        names[stream.name] = name
    return names


def _stream_ids(streams: Sequence[Stream]) -> dict[str, int]:
    """Keep the instance ids. Streams that lack one, or share one, must not be joined later."""
    owners: dict[tuple[StreamClass, int], str] = {}
    for stream in streams:
        if isinstance(stream, CtfStream) and stream.stream_id is not None:
            owners.setdefault((stream.stream_class, stream.stream_id), stream.name)
    ids = {name: number for (_, number), name in owners.items()}
    used = set(ids.values())
    free = (number for number in range(2 * len(streams)) if number not in used)
    return {s.name: ids[s.name] if s.name in ids else next(free) for s in streams}


def _samples(streams: Sequence[Stream]) -> bytes:
    """Return a digest of each file's size and ends, which tells two recordings apart."""
    digest = b""
    for stream in streams:
        for path in filter(Path.is_file, stream.files):
            with path.open("rb") as file:
                head, size = file.read(_SAMPLE_BYTES), path.stat().st_size
                file.seek(max(0, size - _SAMPLE_BYTES))
                digest = derived_uuid(digest, stream.name, size, head, file.read())
    return digest
