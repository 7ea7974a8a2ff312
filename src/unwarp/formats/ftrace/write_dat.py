"""Write a trace.dat in the version and with the compression of the one that its events came from.

Metadata and the events' records are copied. Pages are filled afresh, since their times are
deltas, and options that make times depend on more than a sum are applied and left out.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np

from unwarp.finding import Place
from unwarp.formats.base import Rewrite
from unwarp.formats.ftrace.clocks import require_fit
from unwarp.formats.ftrace.compression import pack
from unwarp.formats.ftrace.contents import Buffer, Contents, Id
from unwarp.formats.ftrace.cpus import UNKNOWN_CPU
from unwarp.formats.ftrace.pages import PageStream
from unwarp.formats.ftrace.sources import Source
from unwarp.model import COUNTS_KEY, Request, Stream
from unwarp.native import call
from unwarp.retiming.shifts import Offset

_CHUNK_PAGES = 10  # as trace-cmd has it
_BLOCK_BYTES = 1 << 20


class DatWriter:
    """Writes one file. `text` takes the place of a latency tracer's."""

    def __init__(self, rewrite: Rewrite, contents: Contents, text: Iterable[bytes] | None) -> None:
        stored = Source(contents.latency_text).blocks(_BLOCK_BYTES) if contents.latency_text else ()
        self._rewrite, self._contents = rewrite, contents
        self._text = text or (block for block in stored if isinstance(block, bytes))
        own = [each for each in rewrite.trace.streams if isinstance(each, PageStream)]
        self._streams = {stream.extent: stream for stream in own}
        self._is_placed = any(stream.has_bounds for stream in own)
        self._added_ns = 0 if self._is_placed else min(map(_offset_ns, own), default=0)
        self._origin_ns = 0 if self._is_placed else contents.timing.offset_ns + self._added_ns

    def write(self, file: BinaryIO) -> None:
        contents, self._file = self._contents, file
        self._copy(0, contents.head_bytes)
        (self._version6 if contents.version == 6 else self._version7)()

    def _packed(self, layout: str, *values: int) -> bytes:
        return struct.pack("<>"[self._contents.byte_order == "big"] + layout, *values)

    def _put(self, data: bytes) -> int:
        """Append, and return where."""
        offset = self._file.tell()
        self._file.write(data)
        return offset

    def _patch(self, offset: int, layout: str, *values: int) -> None:
        self._file.seek(offset)
        self._file.write(self._packed(layout, *values))
        self._file.seek(0, 2)

    def _copy(self, offset: int, size: int) -> int:
        start = self._file.tell()
        self._file.writelines(self._contents.extent(offset, size).blocks(_BLOCK_BYTES))
        return start

    def _option(self, option: int, data: bytes) -> bytes:
        return self._packed("HI", option, len(data)) + data

    def _clock(self, name: str) -> bytes:
        if self._is_placed:  # it no longer counts what its name says
            return b"counter" if COUNTS_KEY in self._rewrite.trace.environment else b"global"
        return self._contents.timing.renamed(name).encode()

    def _options(self) -> bytes:
        stale = [Id.TIME_SHIFT, Id.TSC2NSEC, Id.TRACECLOCK, *[Id.DATE, Id.OFFSET] * self._is_placed]
        options = [each for each in self._contents.options if each[0] not in stale]
        for buffer in self._contents.buffers[:1]:
            if clock := self._clock(buffer.clock):
                options.append((Id.TRACECLOCK, b"[%b]\0" % clock))
        if self._added_ns:
            options.append((Id.OFFSET, b"%d\0" % self._added_ns))
        return b"".join(self._option(*each) for each in options)

    def _version6(self) -> None:
        contents = self._contents
        self._put(b"options  \0" + self._options())
        links = [
            self._put(self._option(Id.BUFFER, bytes(8) + buffer.name.encode() + b"\0")) + 6
            for buffer in contents.buffers[1:]
        ]
        self._put(bytes(2))
        if not contents.buffers:
            self._put(b"latency  \0")
            self._file.writelines(self._text)
        for link, buffer in zip([0, *links], contents.buffers, strict=False):
            if link:
                self._patch(link, "Q", self._file.tell())
            table = self._put(b"flyrecord\0" + bytes(16 * contents.cpu_count)) + 10
            if clock := self._clock(buffer.clock):
                self._put(self._packed("Q", len(clock) + 3) + b"[%b]\n" % clock)
            for cpu, offset, size in self._cpus(buffer):
                self._patch(table + 16 * cpu, "QQ", offset, size)

    def _version7(self) -> None:
        contents, link = self._contents, self._put(bytes(8))
        options = b"".join(
            self._option(kind, self._packed("Q", self._copy(*span)))
            for kind, span in contents.sections.items()
        )
        link, options = self._link_options(link, options + self._options()), b""
        for buffer in contents.buffers:
            start = self._open_section(Id.BUFFER)
            rows = [self._packed("IQQ", *row) for row in self._cpus(buffer)]
            names = b"%b\0%b\0" % (buffer.name.encode(), self._clock(buffer.clock))
            table = self._packed("II", buffer.page_size, len(rows)) + b"".join(rows)
            options += self._option(Id.BUFFER, self._close_section(start) + names + table)
        if contents.latency_text:
            start = self._open_section(Id.BUFFER_TEXT)
            self._put_data(self._text)
            options += self._option(
                Id.BUFFER_TEXT, self._close_section(start) + contents.text_names
            )
        self._link_options(link, options)

    def _open_section(self, kind: Id) -> int:
        is_packed = bool(self._contents.algorithm) and kind != Id.OPTIONS
        return self._put(self._packed("HHIQ", kind, is_packed, 0, 0))

    def _close_section(self, start: int) -> bytes:
        """Fill in its size, and return its offset as options hold it."""
        self._patch(start + 8, "Q", self._file.tell() - start - 16)
        return self._packed("Q", start)

    def _link_options(self, link: int, options: bytes) -> int:
        """Add a section to the chain of options, and return where the link to the next is."""
        start = self._open_section(Id.OPTIONS)
        self._put(options + self._option(Id.OPTIONS, bytes(8)))
        self._close_section(start)
        self._patch(link, "Q", start)
        return self._file.tell() - 8

    def _put_data(self, chunks: Iterable[bytes]) -> int:
        """Return the size as trace-cmd states it, without the count of chunks."""
        algorithm, count = self._contents.algorithm, 0
        start = self._put(bytes(4 if algorithm else 0))
        for chunk in filter(None, chunks):
            if algorithm:
                packed, count = pack(algorithm, chunk), count + 1
                chunk = self._packed("II", len(packed), len(chunk)) + packed
            self._put(chunk)
        if algorithm:
            self._patch(start, "I", count)
        return self._file.tell() - start - (4 if algorithm else 0)

    def _cpus(self, buffer: Buffer) -> Iterator[tuple[int, int, int]]:
        """Write an instance's pages, and yield each CPU's number, offset and size."""
        for position, (cpu, extent) in enumerate(buffer.cpus):
            if cpu == UNKNOWN_CPU:
                place = Place(str(extent.path), extent.offset, detail="Its number was lost.")
                self._rewrite.log.add("salvage", place, "cpu_id", cpu, cpu := position, True)
            self._put(bytes(-self._file.tell() % buffer.page_size))
            start = self._file.tell()
            if size := self._put_data(self._pages(self._streams[extent], buffer.page_size)):
                yield cpu, start, size

    def _pages(self, stream: PageStream, page_size: int) -> Iterator[bytes]:
        contents, done = self._contents, 0
        size = min(_CHUNK_PAGES * page_size, _BLOCK_BYTES) if contents.algorithm else _BLOCK_BYTES
        out = np.empty((max(size // page_size, 1), page_size), np.uint8)
        layout = (int(contents.byte_order == "big"), contents.word_size, page_size)
        marks = stream.pages[stream.pages["lost"] != 0][["first_event", "lost"]].tolist()[::-1]
        state = np.zeros(2, np.int64)  # the pages just filled, and the last ticks
        for batch in stream.batches(Request(fields=False)):
            events, packets = map(np.ascontiguousarray, (batch.events, batch.packets))
            require_fit(stream, events, self._origin_ns)
            # A loss is a flag on the page after it, which may have no events.
            while (is_due := bool(marks) and marks[-1][0] <= done) or len(events):
                lost = marks.pop()[1] if is_due else 0
                count = min(len(events), marks[-1][0] - done) if marks else len(events)
                source = (events, count, packets, self._origin_ns, lost)
                count = call("unwarp_ftrace_fill", *source, *layout, out, len(out), state)
                events, done = events[count:], done + count
                yield out[: state[0]].tobytes()
        if not done and self._rewrite.trace.is_ours:  # bounds are kept by the streams' numbers
            yield self._packed("Q", 1).ljust(page_size, b"\0")


def _offset_ns(stream: Stream) -> int:
    return sum(each.by_ns for each in stream.retimings if isinstance(each, Offset))
