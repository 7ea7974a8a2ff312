"""Decode the fields of one event class into NumPy columns, in Arrow's layout.

Only the fields asked for are read. Text is always well-formed UTF-8: a byte that is not
is spelled `\\xNN`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unwarp import native
from unwarp.decode.fixed import FixedFields
from unwarp.decode.program import ENCODINGS, Compiler, Op, Status, inside
from unwarp.errors import UnwarpError
from unwarp.model import Batch, Bytes, Ints
from unwarp.schema import (
    Array,
    Blob,
    EventClass,
    FieldType,
    Float,
    Integer,
    Location,
    String,
    Struct,
    Variant,
    alignment_of,
)
from unwarp.values import frozen

_PUT_NUMBER, _PUT_CONSTANT, _PUT_COUNT, _PUT_TEXT, _PUT_BYTES = range(Op.SINK, Op.SINK + 5)
_ADDRESS, _USED, _CAPACITY, _WANTED = range(4)  # struct buffer
_SLACK = 16  # the sink stores whole words


@frozen
class Numbers:
    """Integers in the narrowest type that holds the field, floats, or booleans."""

    values: NDArray[Any]

    def to_list(self) -> list[Any]:
        return list(self.values.tolist())


@frozen
class Texts:
    """Row i is `data[offsets[i]:offsets[i + 1]]`."""

    offsets: NDArray[np.int32]
    data: Bytes
    binary: bool

    def to_list(self) -> list[Any]:
        if self.binary:
            data = self.data.tobytes()
            return [data[begin:end] for begin, end in pairwise(self.offsets.tolist())]
        # Text holds no NUL, so one split serves all rows.
        return np.insert(self.data, self.offsets[1:], 0).tobytes().decode().split("\0")[:-1]


@frozen
class Lists:
    """Row i holds the items from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: NDArray[np.int32]
    items: Column

    def to_list(self) -> list[Any]:
        items = self.items.to_list()
        return [items[begin:end] for begin, end in pairwise(self.offsets.tolist())]


@frozen
class Structs:
    length: int
    members: Mapping[str, Column]

    def to_list(self) -> list[Any]:
        rows = zip(range(self.length), *(c.to_list() for c in self.members.values()), strict=True)
        return [dict(zip(self.members, row[1:], strict=True)) for row in rows]


@frozen
class Choices:
    """A variant, or an optional field. Each option's column has only the rows that chose it."""

    selected: NDArray[np.int32]  # the option's position; -1 for an absent optional field
    options: Mapping[str, Column]
    optional: bool

    def to_list(self) -> list[Any]:
        """Return `{option: value}` for a variant; the value or None for an optional field."""
        names = list(self.options)
        values = [iter(column.to_list()) for column in self.options.values()]
        if self.optional:
            return [None if i < 0 else next(values[i]) for i in self.selected.tolist()]
        return [{names[i]: next(values[i])} for i in self.selected.tolist()]


Column = Numbers | Texts | Lists | Structs | Choices
_Builder = Callable[[Sequence[Bytes], int], Column]  # from the filled buffers and a row count


def option_names(variant: Variant) -> list[str]:
    """Return the names under which a variant's options are shown."""
    return [option.name or f"option_{i}" for i, option in enumerate(variant.options)]


def number_dtype(number: Integer | Float) -> np.dtype[Any]:
    """Return the narrowest type that holds a field."""
    size = next(n for n in (1, 2, 4, 8) if 8 * n >= (number.size or 64))
    return np.dtype(f"{'f' if isinstance(number, Float) else 'ui'[number.signed]}{size}")


def _leaf_column(field: FieldType, buffers: Sequence[Bytes]) -> Column:
    """Wrap a number's values, or the offsets and bytes of a string or a blob."""
    if not isinstance(field, Integer | Float):
        return Texts(buffers[0].view(np.int32), buffers[1], isinstance(field, Blob))
    values = buffers[0].view(number_dtype(field))
    return Numbers(values != 0 if getattr(field, "kind", "") == "boolean" else values)


class _Extractor(Compiler):
    """The program for some fields of one class, and how to assemble what it stores."""

    def __init__(self, event_class: EventClass, fields: Sequence[Location]) -> None:
        super().__init__()
        self.bytes_per_row: list[float] = []  # guessed at first, then learnt
        self.is_offsets: list[bool] = []
        self.builders: dict[Location, _Builder] = {}
        self.visit_event(event_class, fields, self._show)
        self.emit(Op.END)
        self.ops = self.instructions()

    def _show(self, field_type: FieldType, location: Location) -> None:
        self.builders[location] = self._column(field_type, location)

    def _buffer(self, bytes_per_row: int, is_offsets: bool = False) -> int:
        self.bytes_per_row.append(bytes_per_row)
        self.is_offsets.append(is_offsets)
        return len(self.is_offsets) - 1

    def _column(self, field: FieldType, location: Location) -> _Builder:
        self.align(alignment_of(field))
        if isinstance(field, Integer | Float):
            dtype = number_dtype(field)
            self.read(field, location)
            at = self._buffer(dtype.itemsize)
            self.emit(_PUT_NUMBER, at, dtype.itemsize)
            return lambda filled, _: _leaf_column(field, filled[at : at + 1])
        if isinstance(field, String | Blob):
            self.read(field, location)
            at, _ = self._buffer(4, is_offsets=True), self._buffer(16)
            if isinstance(field, String):
                self.emit(_PUT_TEXT, at, ENCODINGS.index(field.encoding))
            else:
                self.emit(_PUT_BYTES, at)
            return lambda filled, _: _leaf_column(field, filled[at : at + 2])
        if isinstance(field, Struct):
            parts = {name: self._column(t, inside(location, name)) for name, t in field.members}
            return lambda filled, n: Structs(n, {k: build(filled, n) for k, build in parts.items()})
        if isinstance(field, Array):
            return self._lists(field, location)
        at, options = self._buffer(4), []
        names = option_names(field) if isinstance(field, Variant) else [""]

        def option(number: int, field_type: FieldType) -> None:
            self.emit(_PUT_CONSTANT, at, number)
            options.append(self._column(field_type, location))

        def build(filled: Sequence[Bytes], _: int) -> Column:
            selected = filled[at].view(np.int32)
            counts = np.bincount(selected + 1, minlength=len(names) + 1)[1:].tolist()
            columns = {k: b(filled, n) for k, b, n in zip(names, options, counts, strict=True)}
            return Choices(selected, columns, not isinstance(field, Variant))

        self.choose(field, option, lambda: self.emit(_PUT_CONSTANT, at, -1))
        return build

    def _lists(self, array: Array, location: Location) -> _Builder:
        at, items = self._buffer(4, is_offsets=True), []
        self.load(array.length)
        self.emit(_PUT_COUNT, at)
        self.loop(lambda: items.append(self._column(array.element, location)))

        def build(filled: Sequence[Bytes], _: int) -> Column:
            offsets = filled[at].view(np.int32)
            return Lists(offsets, items[0](filled, int(offsets[-1])))

        return build

    def fill(self, batch: Batch, rows: Ints) -> list[Bytes]:
        """Run the program, with larger buffers until they suffice."""
        sizes = [int(each * len(rows)) + _SLACK for each in self.bytes_per_row]
        registers, done = np.zeros(self.register_count, np.uint64), np.zeros(1, np.int64)
        events = np.ascontiguousarray(batch.events)
        while True:
            buffers = [np.empty(size, np.uint8) for size in sizes]
            table = np.zeros((len(buffers), 4), np.int64)
            for i, buffer in enumerate(buffers):
                table[i] = native.address_of(buffer), 4 * self.is_offsets[i], len(buffer), 0
                if self.is_offsets[i]:
                    buffer[:4] = 0
            tables = (events, len(events), batch.packets, len(batch.packets))
            status = native.call(
                "unwarp_columns", self.ops, registers, *tables, rows, len(rows), table, done
            )
            if status == Status.OK:
                break
            if status != Status.FULL:
                raise undecodable(batch, int(rows[done[0]]))
            # Grow every buffer as the rows so far suggest, but let no single row mislead.
            scale = min(1.25 * len(rows) / (int(done[0]) + 1), 16)
            reached = np.maximum(table[:, _USED], table[:, _WANTED]).tolist()
            sizes = [max(s, int(r * scale) + _SLACK) for s, r in zip(sizes, reached, strict=True)]
        used = table[:, _USED].tolist()
        if len(rows) >= 256:
            self.bytes_per_row = [1.1 * size / len(rows) for size in used]
        return [buffer[:size] for buffer, size in zip(buffers, used, strict=True)]


def undecodable(batch: Batch, row: int) -> UnwarpError:
    """Return the error for an event that its reader accepted but whose fields do not decode."""
    event = batch.events[row]
    packet = batch.packets[event["packet"]]
    file = batch.streams[packet["stream"]].files[packet["file"]]
    name = batch.catalog[event["class_id"]].name
    return UnwarpError(file, f'the fields of "{name}" at byte {event["offset"]} cannot be decoded')


def by_class(batch: Batch) -> Iterator[tuple[int, Ints]]:
    """Yield each class that occurs, as its position in the catalog, and its rows in order."""
    events = np.ascontiguousarray(batch.events)
    ends, rows = np.zeros(len(batch.catalog), np.int64), np.empty(len(events), np.int64)
    if native.call("unwarp_group_by_class", events, len(events), ends, len(ends), rows):
        raise ValueError("an event's class is not in its batch's catalog")
    begin = 0
    for class_id in np.flatnonzero(np.diff(ends, prepend=0)).tolist():
        yield class_id, rows[begin : ends[class_id]]
        begin = ends[class_id]


def stamps(batch: Batch, rows: Ints) -> tuple[Ints, NDArray[np.int32]]:
    """Return the time of some rows, and the position of each one's stream."""
    events, rows = np.ascontiguousarray(batch.events), np.ascontiguousarray(rows, np.int64)
    times, streams = np.empty(len(rows), np.int64), np.empty(len(rows), np.int32)
    tables = (events, len(events), batch.packets, len(batch.packets))
    if native.call("unwarp_stamps", *tables, rows, len(rows), times, streams):
        raise ValueError("a row is not in its batch")
    return times, streams


def columns(
    batch: Batch, class_id: int, rows: Ints, fields: Mapping[str, Location]
) -> dict[str, Column]:
    """Decode top-level fields for some rows, which must all be of the given class.

    `program.payload_fields` and `program.context_fields` list the fields of a class.
    """
    event_class, compiled = batch.catalog[class_id], batch.catalog.compiled
    rows, key = np.ascontiguousarray(rows, np.int64), (class_id, *fields.values())
    if (fixed := compiled.get(("fixed", key))) is None:
        fixed = compiled["fixed", key] = FixedFields(event_class, set(fields.values()))
    found: dict[Location, Column] = {}
    for at, own in zip(fixed.locations, fixed.fill(batch, rows) or (), strict=False):
        found[at] = _leaf_column(event_class.member(at), own)
    if rest := [at for at in fields.values() if at not in found]:
        if (extractor := compiled.get(("columns", class_id, *rest))) is None:
            extractor = compiled["columns", class_id, *rest] = _Extractor(event_class, rest)
        filled = extractor.fill(batch, rows)
        found |= {at: extractor.builders[at](filled, len(rows)) for at in rest}
    return {name: found[at] for name, at in fields.items()}
