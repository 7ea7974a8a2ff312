"""A device's new rows as batches. A row that cannot be read is a finding, and the rest go on."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from fractions import Fraction
from itertools import repeat
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp import formats
from unwarp.decode.arrays import texts
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Place
from unwarp.following.feed import Feed
from unwarp.following.pool import Pool
from unwarp.merging.devices import rate_of
from unwarp.merging.job import Device
from unwarp.merging.opening import device_timing
from unwarp.model import Batch, Ints, Request
from unwarp.schema import RAW_TICKS, Integer, StreamClass, Struct
from unwarp.tables.device import MAX_CLASSES, DeviceStream, parse_names
from unwarp.tables.names import stated_names
from unwarp.tables.pieces import holding
from unwarp.tables.table import BAD_ROW, Block, Table
from unwarp.tables.timing import TimeColumn, Timing

_WITH_TICKS = StreamClass(common_context=Struct(((RAW_TICKS, Integer(64)),)))
_READS = 3  # in one step of a backlog, which then costs less for each row
_MOST_TRIES = 200  # at telling bad rows from good ones, in one piece
_NOTHING = texts([""]).cast(pa.large_binary())[0]

#: Events with ticks and no time, and when each arrived as its row has it.
Rows = tuple[Batch, Ints | None]


class DeviceRows:
    def __init__(self, device: Device, name: str, pool: Pool, copy: Path | None) -> None:
        self._device, self._name, self._pool = device, name, pool
        names, column = device.names, formats.stated().get("time_column") or device.time_column
        self._names = parse_names(names) if isinstance(names, str) else names
        self.feed = Feed(str(device.path), device.layout, stated_names(column), copy)
        self.hz: Fraction | None = None if device.hz is None else rate_of(device.hz)
        self._timing: Timing | None = None
        self._arrivals: TimeColumn | None = None
        self._tries, self._known = 0, dict[str, str]()

    @property
    def arrival_tick_ns(self) -> int:
        return self._arrivals.resolution_ns if self._arrivals else 1

    def read(self, is_last: bool) -> tuple[list[Rows], list[Finding]]:
        self._known = self._known if len(self._known) < MAX_CLASSES else {}
        rows, findings, self._tries = list[Rows](), list[Finding](), 0
        for _ in range(_READS):
            table, found = self.feed.read(is_last)
            findings += found
            if table:
                self._timing = self._timing or self._learn(table)
                rows += [each for b in table.blocks() for each in self._sound(table, b, findings)]
            if not self.feed.has_more:
                break
        return rows, findings

    def _learn(self, table: Table) -> Timing:
        """If both the first row and the last are wrong, the flags are, and that is refused."""
        block = table.first
        assert block
        timing, rows = device_timing(self._device, table), np.arange(len(block))
        try:
            stream = self._stream(timing, first := holding(table, [block.only(rows == 0)]))
        except UnwarpError:
            stream = self._stream(timing, first := holding(table, [block.only(rows == rows[-1])]))
        if timing.is_spelled or stream.scale != 1 or stream.table is not first:
            cause = "has no column of whole ticks and named events, which --follow needs"
            raise UnwarpError(self.feed.label, cause, "Merge it without --follow.")
        if not stream.hz:
            raise UnwarpError(
                self.feed.label, "the rate of its counter is not stated", "Give --hz."
            )
        if column := self._device.arrival_column:
            self._arrivals = TimeColumn(table, column, formats.stated())
        self.hz = stream.hz
        return timing

    def _stream(self, timing: Timing, table: Table) -> DeviceStream:
        timing = copy(timing)
        timing.table = table
        column = timing.options.get("name_column")
        return DeviceStream(timing, self._name, column, self._names, self.hz, known=self._known)

    def _typed(self, table: Table, block: Block) -> Table:
        """Read the columns of plain numbers once, where a stream would read them twice."""
        columns, types = list(block.columns), dict(table.types)
        for at, cells in enumerate(columns):
            if pa.types.is_string(cells.type) and cells[0].as_py().isdigit():
                with suppress(pa.ArrowInvalid):
                    columns[at], types[at] = cells.cast(pa.uint64()), Integer(64)
        own = holding(table, [replace(block, columns=columns)])
        own.types = types
        return own

    def _sound(self, table: Table, block: Block, findings: list[Finding]) -> Iterator[Rows]:
        """Yield a block's rows, halving it until the bad ones stand alone."""
        column = self._arrivals
        assert self._timing
        try:
            stream = self._stream(self._timing, self._typed(table, block))
            arrivals = [column.ns(b) for b, _ in stream.stamped()] if column else repeat(None)
            rows = list(zip(stream.read(Request()), arrivals, strict=False))
        except UnwarpError as error:
            self._tries += 1
            if len(block) == 1 or self._tries > _MOST_TRIES:
                place = Place(str(error.place), detail=f"Its {error.cause}. {error.advice}")
                findings.append(BAD_ROW.at_many([place], len(block), None))
                return
            is_front = np.arange(len(block)) < len(block) // 2
            for half in (is_front, ~is_front):
                yield from self._sound(table, block.only(half), findings)
            return
        findings += stream.findings
        classes = [replace(each, stream_class=_WITH_TICKS) for each in stream.catalog]
        for batch, arrived_ns in rows:
            yield self._pool.adopted(_with_ticks(batch), classes), arrived_ns


def _with_ticks(batch: Batch) -> Batch:
    """Put each event's ticks before its fields, where a merged trace has them."""
    events, (data, _) = batch.events, batch.buffers
    is_in_order = (events["start"][1:] > events["start"][:-1]).all()  # as if all have one layout
    order = slice(None) if is_in_order else np.lexsort((events["size_bits"], events["start"]))
    starts = np.append(events["start"][order] // 8, len(data)).astype(np.int64)  # type: ignore[arg-type]
    steps = np.arange(0, 8 * len(starts), 8)
    ticks, fields = (
        pa.Array.from_buffers(pa.large_binary(), len(events), [None, *map(pa.py_buffer, buffers)])
        for buffers in ((steps, np.ascontiguousarray(events["ticks"][order])), (starts, data))
    )
    joined = pc.binary_join_element_wise(ticks, fields, _NOTHING)
    events["start"][order] = 8 * (starts + steps)[:-1]
    events["size_bits"] += 64
    return Batch.of_records(batch.streams[0], events, np.frombuffer(joined.buffers()[2], np.uint8))
