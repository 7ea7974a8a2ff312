"""Events as lines of text, JSON or CSV, formatted in C on every core."""

import json
import threading
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from unwarp import native
from unwarp.decode.columns import undecodable
from unwarp.decode.program import Status
from unwarp.escapes import plain
from unwarp.model import Batch, Bytes, Catalog, Stream
from unwarp.threads import map_in_order
from unwarp.time import NO_TIME
from unwarp.writers.text_programs import LITERAL_PADDING, LinePrinter, Style, csv_cell

TIME_FORMS = ("absolute", "delta", "elapsed", "date")
CSV_HEADER = b"time_ns,earliest_ns,latest_ns,name,trace,stream,context,fields\n"
_UNCOMPILED = len(Status)
_NEXT, _END, _ROW = 0, 1, 8  # struct page


class Lines:
    """Prints the batches of one set of streams. Threads may share it."""

    def __init__(self, streams: Sequence[Stream], catalog: Catalog, style: Style) -> None:
        self._catalog, self._style, self._with_stream = catalog, style, len(streams) > 1
        self._lock = threading.Lock()
        self._printers: dict[int, LinePrinter] = {}
        self._compiled = np.zeros(len(catalog), np.uint64), 1  # programs; registers needed
        self._line_bytes = 160.0
        several = len({stream.trace_name for stream in streams}) > 1
        labels = [self._label(stream, several).encode() for stream in streams]
        self._pool = np.frombuffer(b"".join([*labels, LITERAL_PADDING]), np.uint8)
        sizes = np.array([len(label) for label in labels], np.int64)
        starts = native.address_of(self._pool) + np.cumsum(sizes) - sizes
        self._labels = np.column_stack([starts, sizes])

    def _label(self, stream: Stream, with_trace: bool) -> str:
        trace, name = stream.trace_name, stream.name
        if self._style == Style.JSONL:
            return f', "trace": {json.dumps(trace)}, "stream": {json.dumps(name)}'
        if self._style == Style.CSV:
            return f",{csv_cell(trace)},{csv_cell(name)}"
        return plain(f" {trace}/{name}" if with_trace and trace != name else f" {name}")

    def _compile(self, class_id: int) -> None:
        with self._lock:
            if class_id not in self._printers:
                printer = LinePrinter(self._catalog[class_id], self._style, self._with_stream)
                self._printers[class_id] = printer
                programs, registers = self._compiled[0].copy(), self._compiled[1]
                programs[class_id] = native.address_of(printer.ops)
                self._compiled = programs, max(registers, printer.register_count)

    def of(self, batch: Batch, time_form: int, previous_ns: int, first_ns: int) -> list[Bytes]:
        events, pages = np.ascontiguousarray(batch.events), []
        labels = (native.address_of(self._labels), len(self._labels))
        state = np.array(
            [0, 0, *labels, self._style, time_form, previous_ns, first_ns, 0], np.int64
        )
        size, status = int(self._line_bytes * len(events)) + 4096, int(Status.FULL)
        while status == Status.FULL:
            page = np.empty(size, np.uint8)
            start = native.address_of(page)
            state[_NEXT], state[_END] = start, start + size
            while True:
                programs, register_count = self._compiled
                status = native.call(
                    "unwarp_print_events",
                    *(programs, len(programs), np.zeros(register_count, np.uint64)),
                    *(events, len(events), batch.packets, len(batch.packets), state),
                )
                if status != _UNCOMPILED:
                    break
                self._compile(int(events[state[_ROW]]["class_id"]))
            pages.append(page[: state[_NEXT] - start])
            size *= 2
        if status != Status.OK:
            raise undecodable(batch, int(state[_ROW]))
        self._line_bytes = min(1.2 * sum(map(len, pages)) / len(events), 1024)
        return pages


def text_pages(
    batches: Iterable[Batch], style: Style, time_form: str = "absolute", start_ns: int = NO_TIME
) -> Iterator[Bytes]:
    """Yield whole lines of UTF-8, one for each event of some batches over the same streams.

    Elapsed time counts from `start_ns`, or else from the first event that has a time.
    """

    def jobs() -> Iterator[tuple[Lines, Batch, int, int]]:
        lines, previous_ns, first_ns = None, NO_TIME, start_ns
        for batch in filter(len, batches):
            lines = lines or Lines(batch.streams, batch.catalog, style)
            times = batch.events["time_ns"]
            if first_ns == NO_TIME:
                first_ns = int(times[np.argmax(times != NO_TIME)])
            yield lines, batch, previous_ns, first_ns
            previous_ns = int(times[-1])

    if style == Style.CSV:
        yield np.frombuffer(CSV_HEADER, np.uint8)
    form = TIME_FORMS.index(time_form)
    for pages in map_in_order(lambda job: job[0].of(job[1], form, *job[2:]), jobs()):
        yield from pages
