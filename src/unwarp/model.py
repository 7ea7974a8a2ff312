"""What passes between stages: traces hold streams, and streams yield batches.

A batch is a table of events and a table of packets. An event is one stamp, so a record with
two is two events. A packet holds events' bytes, or has stamps that belong to no event. Times
are decoded at once; fields are decoded on demand, by `unwarp.decode`. The two record types are
mirrored in `native/records.h`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from unwarp.errors import UnwarpError
from unwarp.finding import Finding
from unwarp.native import address_of
from unwarp.schema import Clock, EventClass, Role
from unwarp.time import OPEN_EARLY, OPEN_LATE
from unwarp.values import frozen

Bytes = NDArray[np.uint8]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Records = NDArray[np.void]

EVENT = np.dtype(
    [
        ("time_ns", "i8"),  # NO_TIME without a clock
        ("earliest_ns", "i8"),  # both bounds equal time_ns unless the event is PLACED
        ("latest_ns", "i8"),
        ("ticks", "u8"),  # the stream clock's full value, as decoded
        ("offset", "u8"),  # of the event in its file, in bytes
        ("start", "u8"),  # of the event in its packet, in bits
        ("packet", "u4"),  # row in the batch's packets
        ("class_id", "u4"),  # position in the batch's catalog
        ("size_bits", "u4"),
        ("header_bits", "u2"),  # the contexts and the payload follow
        ("timestamp_bits", "u1"),  # how much of `ticks` the event itself held; 0 for none
        ("flags", "u1"),
    ]
)
PLACED = 1  # a clock map gave the time, and the bounds say how far off it may be
EXCUSED = 2  # out of order as its format allows, so checks of order skip it

PACKET = np.dtype(
    [
        ("data", "u8"),  # address of bit 0; only first_bit to end_bit are in memory
        ("first_bit", "u8"),
        ("end_bit", "u8"),
        ("preamble", "u8"),  # address of the packet's header and context
        ("preamble_bits", "u8"),
        ("offset", "u8"),  # in its file, in bytes
        ("size", "u8"),  # in bytes
        ("content_bits", "u8"),
        ("begin_ticks", "u8"),
        ("end_ticks", "u8"),
        ("begin_ns", "i8"),
        ("end_ns", "i8"),
        ("discarded", "u8"),  # the tracer's running count of dropped events
        ("sequence", "u8"),
        ("number", "u8"),  # position in its stream; a long packet recurs in several batches
        ("file", "u4"),  # position in its stream's files
        ("stream", "u4"),  # position in the batch's streams
        ("flags", "u4"),
        ("begin_bits", "u1"),  # the widths of four fields; 0 for one that the packet lacks
        ("end_bits", "u1"),
        ("discarded_bits", "u1"),
        ("sequence_bits", "u1"),
    ]
)
CLOSES = 1  # this batch holds the packet's last events
DAMAGED = 2  # some of its events could not be read, or its preamble is unsound

#: In the environment of a trace that `merge` wrote: the clock that its times now count.
TIMELINE_KEY = "unwarp_timeline"
#: In the environment of a trace whose times are not nanoseconds: what they count instead.
COUNTS_KEY = "unwarp_counts"
#: What a table counts whose counter has no known rate.
TICKS = "ticks"
#: In the environment of a trace that `fix` wrote: how many of its edits were guesses.
GUESSES_KEY = "unwarp_guesses"
#: In the environment of a trace that is all from one machine: its name, or "".
MACHINE_KEY = "unwarp_machine"


# glibc returns large freed blocks to the kernel, so that every batch would fault its pages in
# again. It raises that threshold to the largest block freed so far: this one is never touched.
np.empty(15 << 20, np.uint8)


def later(times_ns: Ints, by_ns: int | Ints) -> Ints:
    """Return later times. An open bound stays open, and an event without a time gets none."""
    moved: Ints = times_ns + by_ns * ((times_ns != OPEN_EARLY) & (times_ns != OPEN_LATE))
    return moved


def concatenated(tables: Sequence[Records], dtype: np.dtype[np.void]) -> Records:
    """Join tables; as bytes, which NumPy does many times as fast as by fields."""
    parts = [np.ascontiguousarray(table).view(np.uint8) for table in tables]
    return np.concatenate([np.zeros(0, np.uint8), *parts]).view(dtype)


class Catalog(Sequence[EventClass]):
    """The event classes that `class_id` counts, and the programs compiled for them."""

    def __init__(self, classes: Sequence[EventClass]) -> None:
        self._classes = tuple(classes)
        self.compiled: dict[object, Any] = {}

    def __getitem__(self, index: Any) -> Any:
        return self._classes[index]

    def __len__(self) -> int:
        return len(self._classes)

    def __iter__(self) -> Iterator[EventClass]:
        return iter(self._classes)

    @cached_property
    def has_bounds(self) -> bool:
        """Whether some events store how early and how late they can have happened."""
        shared = {each.stream_class for each in self._classes}
        members = (member for each in shared for _, member in each.common_context.members)
        return any(Role.EARLIEST_NS in getattr(member, "roles", ()) for member in members)

    def __reduce__(self) -> tuple[Any, ...]:
        return Catalog, (self._classes,)


@frozen(eq=False)
class Batch:
    """Some events of one stream in file order, or of several in time order.

    Whoever receives a batch may keep it, and may change its times.
    """

    events: Records  # of EVENT; may be empty
    packets: Records  # of PACKET; empty packets too
    streams: Sequence[Stream]
    catalog: Catalog
    buffers: Sequence[object]  # keeps alive the memory that the packets point into
    findings: Sequence[Finding] = ()  # what the reader met on the way: damage, losses

    def __len__(self) -> int:
        return len(self.events)

    @property
    def size_bytes(self) -> int:
        """About how much data its packets hold in memory."""
        return int((self.packets["end_bit"] - self.packets["first_bit"]).sum()) // 8

    def take(self, rows: slice | NDArray[Any]) -> Batch:
        """Return some of the events, by slice, row numbers or mask."""
        if isinstance(rows, slice):
            return replace(self, events=self.events[rows])
        chosen = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(self, events=self.events.take(chosen))

    @classmethod
    def of_records(
        cls,
        stream: Stream,
        events: Records,
        data: Bytes,
        preamble: bytes = b"",
        findings: Sequence[Finding] = (),
    ) -> Batch:
        """Wrap the events of a format without packets. Their `start` counts bits of `data`.

        `preamble` holds the stream class's packet context, such as a `cpu_id`.
        """
        context = np.frombuffer(preamble, np.uint8)
        packets = np.zeros(1, PACKET)
        packets["data"], packets["end_bit"] = address_of(data), 8 * len(data)
        packets["preamble"], packets["preamble_bits"] = address_of(context), 8 * len(context)
        return cls(events, packets, (stream,), stream.catalog, (data, context), findings)


@frozen
class Request:
    """Hints to a reader. It may ignore any of them, and yield more than was asked for."""

    begin_ns: int | None = None
    end_ns: int | None = None
    fields: bool = True  # False: only times and classes will be looked at
    window_bytes: int = 1 << 20  # about how much to hold in memory at a time


class Retiming(ABC):
    """Gives the events of a stream new times, new bounds or a new order.

    `fix`, `merge` and the readers of stored bounds all make these, and every format writes
    from streams that have them.
    """

    moves: ClassVar[bool] = True  # False: it only adds bounds
    gives_bounds: ClassVar[bool] = False
    in_ticks: ClassVar[bool] = False  # it moves ticks too, so that they still give the times
    is_local: ClassVar[bool] = False  # it needs no other events, so a stream can still be split
    #: If its times count from the first event: a timeline, and about when on it that was.
    rough_start: tuple[str, int] | None = None

    @abstractmethod
    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        """Read a stream, and yield its batches changed. Unless it is local, no range is asked."""

    def raw_ticks(self, positions: Ints) -> NDArray[np.uint64] | None:
        """Return what their own clock read at some of a stream's events, if it keeps that."""
        return None


class Stream(ABC):
    """A sequence of events on one clock. Cheap, picklable, and holds no file.

    A format gives `read`, and perhaps `parts`. All others call `batches` and `split`.
    """

    name: str  # unique in its trace
    trace_name: str
    files: Sequence[Path]
    clock: Clock | None  # None if its events have no time
    catalog: Catalog
    #: How far its format lets an event precede those before it. OPEN_LATE: any order will do.
    disorder_ns: int = 0
    has_ties = False  # it is a `rules.ties.Tied`, and offers some
    #: A column of its events that its format's writer does not need.
    spare_column: ClassVar[str] = "ticks"
    _retimed: tuple[Stream, Retiming] | None = None

    @abstractmethod
    def read(self, request: Request) -> Iterator[Batch]:
        """Yield the events as the file has them. No file stays open between batches."""

    def parts(self, part_bytes: int) -> Sequence[Stream]:
        """Return consecutive parts of about this size that can be read independently."""
        return (self,)

    def batches(self, request: Request) -> Iterator[Batch]:
        """Yield the events, as its retimings leave them."""
        if not self._retimed:
            return self.read(request)
        source, retiming = self._retimed
        if not retiming.is_local:
            request = replace(request, begin_ns=None, end_ns=None)
        return (replace(batch, streams=(self,)) for batch in retiming.apply(source, request))

    def split(self, part_bytes: int) -> Sequence[Stream]:
        """Return its `parts`, if its retimings allow that."""
        if not self._retimed:
            return self.parts(part_bytes)
        source, retiming = self._retimed
        if not retiming.is_local:
            return (self,)
        return [part.retimed(retiming, self.trace_name) for part in source.split(part_bytes)]

    def retimed(
        self, retiming: Retiming | None, trace_name: str | None = None, clock: Clock | None = None
    ) -> Self:
        """Return a copy that is read through a retiming. What is not given stays."""
        stream = copy(self)
        stream.trace_name, stream.clock = trace_name or self.trace_name, clock or self.clock
        stream._retimed = self, retiming or _Unchanged()
        return stream

    @property
    def retimings(self) -> Sequence[Retiming]:
        return [*self._retimed[0].retimings, self._retimed[1]] if self._retimed else ()

    @property
    def is_moved(self) -> bool:
        """Whether a retiming changes what its file says."""
        return any(each.moves for each in self.retimings)

    @property
    def original(self) -> Stream:
        """The stream as its file has it."""
        return self._retimed[0].original if self._retimed else self

    @property
    def size_bytes(self) -> int:
        """About how much there is to read."""
        return sum(file.stat().st_size for file in self.files)

    @property
    def has_bounds(self) -> bool:
        """Whether its events may be PLACED."""
        return self.catalog.has_bounds or any(each.gives_bounds for each in self.retimings)


def first_ns(streams: Iterable[Stream]) -> int | None:
    """Return about when some streams begin, if they have events."""
    request = Request(fields=False, window_bytes=1 << 16)
    firsts = (next(filter(len, stream.batches(request)), None) for stream in streams)
    return min((int(batch.events["time_ns"][0]) for batch in firsts if batch), default=None)


class _Unchanged(Retiming):
    moves, is_local = False, True

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        return stream.batches(request)


#: Two streams, and the least time from a cause in the first to its effect in the second.
Latency = tuple[Stream, Stream, int]


@dataclass(eq=False)
class Trace:
    """Streams that were recorded together. They may count different clocks."""

    name: str  # unique among those opened together; `formats.find` sees to that
    path: Path  # its file, or its (first) folder
    format: str  # its name in the registry
    streams: Sequence[Stream]
    environment: Mapping[str, int | str] = field(default_factory=dict)
    findings: Sequence[Finding] = ()  # what was already plain when it was opened
    root: Path | None = field(default=None, kw_only=True)  # the argument that it was found under
    part: str = field(default="", kw_only=True)  # its name in a file that holds several traces
    #: What a merged copy must be opened with, by the names of its format's options.
    options: Mapping[str, str] | None = field(default=None, kw_only=True)

    is_writable: ClassVar[bool] = True  # its format can write it with other times

    @property
    def files(self) -> Sequence[Path]:
        """All the files that it consists of. The first describes its clocks."""
        return [self.path]

    @property
    def is_ours(self) -> bool:
        """Whether unwarp wrote it from another trace."""
        return TIMELINE_KEY in self.environment

    @property
    def is_estimated(self) -> bool:
        """Whether its ticks were worked out, so that no counter read them."""
        return False

    @property
    def is_moved(self) -> bool:
        """Whether a retiming changes what its files say."""
        return any(stream.is_moved for stream in self.streams)

    @property
    def obstacle(self) -> UnwarpError | None:
        """Why its events cannot be read until `fix` has written it again."""
        return None

    def inspect(self) -> Sequence[Finding]:
        """Run the checks that only this format knows. They may read the streams."""
        return ()

    def latencies(self) -> Sequence[Latency]:
        """Return how closely its format's own effects follow their causes in other streams.

        While some come before them, pairs are unsure, and only those that prove that are given.
        """
        return ()

    def clock_maps(self) -> Iterable[tuple[Stream, Iterable[Any], int]]:
        """Yield each stream whose times its tracer mapped, the `ClockMap`s, and their number."""
        return ()

    def retimed(
        self,
        retiming: Retiming | None = None,
        clock: Clock | None = None,
        name: str | None = None,
        timeline: str | None = None,
    ) -> Self:
        """Return a copy whose streams all go through one retiming. What is not given stays."""
        name = name or self.name
        streams = [each.retimed(retiming, name, clock) for each in self.streams]
        marks = {TIMELINE_KEY: timeline} if timeline else {}
        return replace(self, name=name, streams=streams, environment={**self.environment, **marks})
