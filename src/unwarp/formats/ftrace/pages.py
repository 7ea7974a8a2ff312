"""Read one CPU's ring-buffer pages from a trace.dat, a window at a time.

`pages.c` frames the events and gives their times; `repack.c` runs only if fields are wanted.
An event in compressed data has the offset of its chunk.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.finding import MAX_PLACES, Finding, Place
from unwarp.formats.ftrace import damage
from unwarp.formats.ftrace.compression import Extent, read_at, unpack
from unwarp.formats.ftrace.contents import Contents
from unwarp.formats.ftrace.cpus import CpuStream
from unwarp.formats.ftrace.formats import Formats
from unwarp.formats.ftrace.names import Names, parse_comms, parse_constants, parse_symbols
from unwarp.formats.losses import Losses
from unwarp.model import EVENT, Batch, Bytes, Ints, Records, Request, concatenated
from unwarp.native import call
from unwarp.schema import Clock

# These mirror pages.c. A cut page is reported by whoever knows why it is short.
_REPORT = np.dtype([(name, "i8") for name in ("state", "position", "lost", "first_event")])
_DAMAGE = {1: damage.ZEROED_PAGE, 2: damage.BAD_PAGE, 3: damage.BAD_RECORD, 4: damage.UNDECLARED}
_SMALLEST_EVENT_BYTES = 12


class Tables:
    """A file's names, each parsed when an event first needs it."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents

    @cached_property
    def _comms(self) -> Names:
        return parse_comms(self.contents.comms)

    @cached_property
    def _constants(self) -> Names:
        return parse_constants(self.contents.constants)

    @cached_property
    def _symbols(self) -> Names:
        extent = self.contents.symbols
        if not extent or extent.size > limits.FTRACE_SYMBOL_BYTES:
            return Names({})
        text = read_at(extent.path, extent.offset, extent.size)
        if extent.algorithm:
            text = unpack(extent.algorithm, text[8:], limits.FTRACE_SYMBOL_BYTES)
        return parse_symbols(text[4:] if self.contents.version == 7 else text)

    def describe(self, with_symbols: bool) -> NDArray[np.uint64]:
        """Return the three tables that `repack.c` takes."""
        tables = [self._comms, *([self._constants, self._symbols] if with_symbols else [])]
        rows = [table.describe() for table in tables]
        return np.array(rows + [[0] * 4] * (3 - len(rows)), np.uint64)


@dataclass
class _Window:
    """Whole pages, except perhaps the last, and where they came from."""

    data: bytearray | bytes
    starts: list[int] = field(default_factory=list)  # of each chunk in `data`
    offsets: list[int] = field(default_factory=list)  # of each chunk in the file
    findings: list[Finding] = field(default_factory=list)


class PageStream(CpuStream):
    """One CPU of one instance."""

    counters: Mapping[str, int] = {}  # what the kernel said that it had lost, in the end

    def __init__(
        self,
        name: str,
        cpu: int,
        extent: Extent,
        page_size: int,
        clock: Clock,
        formats: Formats,
        tables: Tables,
    ) -> None:
        super().__init__(name, cpu, extent.path, clock, formats.catalog)
        self.extent, self._page_size = extent, page_size
        self._formats, self._tables, self._contents = formats, tables, tables.contents
        self._machine = (int(self._contents.byte_order == "big"), self._contents.word_size)

    @property
    def size_bytes(self) -> int:
        return min(self.extent.size, super().size_bytes)

    @cached_property
    def pages(self) -> Records:
        """For each page, the ordinal of its `first_event` and how many were `lost` before it."""
        tables, done = [], 0
        for _, events, reports, _ in self._framed(Request()):
            reports["first_event"] += done
            tables.append(reports)
            done += len(events)
        return concatenated(tables, _REPORT)

    def select(self, request: Request, classes: NDArray[np.bool_] | None) -> Iterator[Batch]:
        """Without fields, an event's bytes are those of its record in the ring buffer."""
        losses, counters = Losses(), dict(self.counters)
        overrun = counters.pop("overrun", 0)
        if overrun and (overrun := overrun - int(abs(self.pages["lost"]).sum())) > 0:
            losses.expect([0], [overrun])  # the oldest events are overwritten
        for data, events, reports, findings in self._framed(request):
            marks = reports[reports["lost"] != 0]
            rows = marks["first_event"]
            if classes is not None:
                chosen = np.flatnonzero(classes[events["class_id"]])
                events, rows = events.take(chosen), chosen.searchsorted(rows)
            if request.begin_ns is not None and (events["time_ns"] < request.begin_ns).all():
                events, rows = events[:0], 0 * rows
            losses.expect(rows, marks["lost"])
            if request.fields and len(events):
                yield from map(losses.mark, self._repack(events, data, findings))
            else:
                yield losses.mark(self._batch(events, data, findings))
        if dropped := sum(counters.values()):
            losses.expect([0], [dropped])
            yield losses.mark(self._batch(np.zeros(0, EVENT), np.zeros(0, np.uint8)))

    def _framed(self, request: Request) -> Iterator[tuple[Bytes, Records, Records, list[Finding]]]:
        size = max(request.window_bytes // self._page_size, 1) * self._page_size
        if self.extent.algorithm:
            windows = self._unpacked_windows(size)
        else:
            windows = self._plain_windows(size, request.begin_ns)
        for window in windows:
            data = np.frombuffer(window.data, np.uint8)
            yield data, *self._frame(data, window)

    def _plain_windows(self, size: int, begin_ns: int | None) -> Iterator[_Window]:
        extent = self.extent
        end = extent.offset + extent.size
        for offset in range(extent.offset, end, size):
            if begin_ns is not None and offset + size < end:
                # Not a bisection, which would lose events if the clock ever stepped back.
                first_ns, next_ns = self._page_time(offset), self._page_time(offset + size)
                if first_ns is not None and next_ns is not None and first_ns < next_ns < begin_ns:
                    continue
            wanted = min(size, end - offset)
            window = _Window(read_at(extent.path, offset, wanted), [0], [offset])
            if len(window.data) < wanted:
                window.findings.append(extent.cut_at(extent.path.stat().st_size))
                yield window
                return
            yield window

    def _page_time(self, offset: int) -> int | None:
        header = read_at(self.extent.path, offset, 8)
        ticks = int.from_bytes(header, self._contents.byte_order)
        if len(header) < 8 or ticks >> 62:
            return None
        event = np.zeros(1, EVENT)
        event["ticks"] = event["time_ns"] = ticks
        self._contents.timing.apply(event, self.cpu)
        return int(event["time_ns"][0])

    def _unpacked_windows(self, size: int) -> Iterator[_Window]:
        window = _Window(bytearray())
        for chunk in self.extent.chunks():
            if isinstance(chunk, Finding):
                window.findings.append(chunk)
            else:
                window.starts.append(len(window.data))
                window.offsets.append(chunk[0])
                window.data += chunk[1]
            is_full = len(window.data) >= size or len(window.findings) >= MAX_PLACES
            if is_full or len(window.data) % self._page_size:
                yield window
                window = _Window(bytearray())
        if window.data or window.findings:
            yield window

    def _in_file(self, positions: Ints, window: _Window) -> Ints:
        if not self.extent.algorithm:
            return positions + window.offsets[0]
        return np.array(window.offsets)[np.searchsorted(window.starts, positions, "right") - 1]

    def _frame(self, data: Bytes, window: _Window) -> tuple[Records, Records, list[Finding]]:
        formats = self._formats
        events = np.empty(len(data) // _SMALLEST_EVENT_BYTES, EVENT)
        reports = np.empty(-(-len(data) // self._page_size), _REPORT)
        if not len(data):
            return events, reports, window.findings
        layout = (*self._machine, self._page_size, formats.class_of_id)
        plans = (formats.plans, formats.steps)
        count = call("unwarp_ftrace_frame", data, len(data), *layout, *plans, events, reports)
        events = events[:count]
        events["offset"] = self._in_file(events["offset"].view(np.int64), window)
        self._contents.timing.apply(events, self.cpu)
        if not (reports["state"].any() or reports["lost"].any()):
            return events, reports, window.findings
        return events, reports, [*self._explain(reports, events, window), *window.findings]

    def _explain(self, reports: Records, events: Records, window: _Window) -> Iterator[Finding]:
        file = str(self.extent.path)
        for state, diagnosis in _DAMAGE.items():
            offsets = self._in_file(reports["position"][reports["state"] == state], window)
            if len(offsets):
                places = (Place(file, int(at), detail=f"In {self.name}.") for at in offsets)
                yield diagnosis.at_many(places, len(offsets), None)
        pages = np.flatnonzero(reports["lost"])
        offsets = self._in_file(pages * self._page_size, window)
        for (_, _, lost, first), offset in zip(reports[pages].tolist(), offsets, strict=True):
            time_ns = int(events["time_ns"][first]) if first < len(events) else None
            detail = damage.describe_loss(self.name, lost)
            yield damage.OVERRUN.at(Place(file, int(offset), None, time_ns, detail), max(lost, 0))

    def _repack(self, events: Records, data: Bytes, findings: list[Finding]) -> Iterator[Batch]:
        formats = self._formats
        tables = self._tables.describe(bool(formats.needs_symbols[events["class_id"]].any()))
        sources = (data, *self._machine, formats.plans, formats.steps, tables)
        capacity = min(len(data) + 32 * len(events), limits.EVENT_BYTES)
        while len(events):
            out = np.empty(capacity, np.uint8)
            done = call("unwarp_ftrace_repack", events, len(events), *sources, out, capacity)
            if done:
                used = int(events["start"][done - 1] + events["size_bits"][done - 1]) // 8
                yield self._batch(events[:done], out[:used], findings)
                events, findings = events[done:], []
            elif capacity < limits.EVENT_BYTES:
                capacity = min(4 * capacity, limits.EVENT_BYTES)
            else:
                raise UnwarpError(
                    f"{self.extent.path}, byte {events['offset'][0]}",
                    f"an event's fields exceed the limit of {limits.EVENT_BYTES:,} bytes",
                    "Its format is probably damaged. Copy or record the file again.",
                )
