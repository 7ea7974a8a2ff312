"""A table's rows as the events of a device: one column counts, one names, the rest are fields.

The file is read once to learn its events and the types of its columns. A column of text
files is an integer, a float or text, whichever holds all its cells. An empty cell is an
absent field, so rows that fill different columns are different classes.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unwarp.errors import UnwarpError
from unwarp.model import EVENT, Batch, Catalog, Ints, Request, Stream
from unwarp.schema import Clock, EventClass, FieldType, Float, Integer, StreamClass, String, Struct
from unwarp.tables.binary import BinaryBlock, BinaryTable, Field
from unwarp.tables.cells import Cells, Kind, joined
from unwarp.tables.table import Block, Table
from unwarp.time import NO_TIME

MAX_CLASSES = 4096
_ABOVE_INT64, _ABOVE_DOUBLE = 1 << 8, 1 << 9  # joined with a column's kinds

#: An event's name, and for each field whether its cell is filled.
_Shape = tuple[str, tuple[bool, ...]]


def parse_names(text: str) -> dict[int, str]:
    """Return the event names in text such as `1=dma_start,0x2=dma_done`."""
    names = {}
    for item in text.strip(", ").split(","):
        match = re.fullmatch(r"\s*(0x[0-9a-f]+|-?\d+)\s*=\s*(.*\S)\s*", item, re.IGNORECASE)
        number = match and int(match[1], 16 if "x" in match[1].lower() else 10)
        if not match or number is None or number in names:
            raise UnwarpError(
                f"names '{text}'",
                f'"{item}" is not a new number, an equals sign and a name',
                "Write them like 1=dma_start,2=dma_done.",
            )
        names[number] = match[2]
    return names


class DeviceStream(Stream):
    """Events that have `ticks` and no time yet. `name_column` defaults to `event`, if present."""

    def __init__(
        self,
        table: Table,
        name: str,
        time_column: str = "ticks",
        name_column: str | None = None,
        names: Mapping[int, str] | None = None,
    ) -> None:
        self.name = self.trace_name = name
        self.table, self.files, self.clock = table, [table.source.path], Clock(name)
        self._names = {number % 2**64: text for number, text in (names or {}).items()}
        self.time_column = table.column(time_column, "Name the counter with --time-column.")
        self._name_column = (
            table.column(name_column or "event", "Name the events' column with --name-column.")
            if name_column or names
            else table.find("event")
        )
        taken = (self.time_column, self._name_column)
        self._columns = [at for at in range(len(table.names)) if at not in taken]
        # A header that shouts TICKS for ticks means id by ID.
        self._lower_case = time_column.islower() and not table.names[self.time_column].islower()
        self.rows = self.largest_ticks = 0
        self.is_ordered = True  # its counter never goes back
        self._groups = self._thousands_mark()
        self._survey()

    def _thousands_mark(self) -> int:
        """Return the mark that groups the counter's digits, which the fields may then use too."""
        block = next(self.table.blocks(), None)
        if block is None or isinstance(block, BinaryBlock):
            return 0
        grouped = re.fullmatch(r"\d{1,3}(\W)\d{3}(\1\d{3})+", block.cells(self.time_column)[-1])
        return grouped[1].encode()[0] if grouped else 0

    def _survey(self) -> None:
        shapes: dict[_Shape, None] = {}
        kinds = dict.fromkeys(self._columns, 0)
        for block in self.table.blocks():
            self.rows += len(block)
            ticks = block.counters(self.time_column)
            self.is_ordered &= bool(
                ticks[0] >= self.largest_ticks and (ticks[1:] >= ticks[:-1]).all()
            )
            self.largest_ticks = max(self.largest_ticks, int(ticks.max()))
            shapes |= dict.fromkeys(self._shapes(block)[1])
            if len(shapes) > MAX_CLASSES:
                raise self._too_many_classes()
            if not isinstance(block, BinaryBlock):
                kinds = {
                    at: seen | _kinds_in(block, at, self._groups) for at, seen in kinds.items()
                }
        self._types = [
            _binary_type(self.table.layout.fields[at])
            if isinstance(self.table, BinaryTable)
            else _text_type(kinds[at])
            for at in self._columns
        ]
        self._make_classes(list(shapes))

    def _too_many_classes(self) -> UnwarpError:
        return UnwarpError(
            self.table.source.label,
            f"has more than {MAX_CLASSES} kinds of event",
            "Check --name-column and --layout.",
        )

    def _make_classes(self, shapes: Sequence[_Shape]) -> None:
        """Empty text is a value, for an event that has text in that column elsewhere."""
        is_text = np.array([isinstance(kind, String) for kind in self._types], bool)
        texts: dict[str, NDArray[np.bool_]] = {}
        for name, filled in shapes:
            texts[name] = texts.get(name, False) | (is_text & np.array(filled, bool))
        classes: dict[_Shape, int] = {}
        self._class_ids = {}
        for name, filled in shapes:
            present = tuple((texts[name] | np.array(filled, bool)).tolist())
            self._class_ids[name, filled] = classes.setdefault((name, present), len(classes))
        self._present = np.array([present for _, present in classes], bool)
        members, shared = (
            list(zip(self._field_names(), self._types, strict=True)),
            StreamClass(clock=self.clock),
        )
        self.catalog = Catalog(
            [
                EventClass(name, at, shared, Struct(tuple(members[i] for i in np.flatnonzero(has))))
                for (name, has), at in classes.items()
            ]
        )

    def _field_names(self) -> list[str]:
        names: list[str] = []
        for column in self._columns:
            name = self.table.names[column] or f"column_{column + 1}"
            name = name.lower() if self._lower_case else name
            while name in names:
                name = f"{name}_{column + 1}"
            names.append(name)
        return names

    def _event_names(self, block: Block) -> tuple[Ints, list[str]]:
        """Return the names in a block, and each row's position among them."""
        column = self._name_column
        if column is None:
            return np.zeros(len(block), np.int64), [self.name]
        if isinstance(block, BinaryBlock) and (raw := block.values(column)).dtype.kind in "ui":
            codes, _ = Cells.of_rows(raw, raw.itemsize).distinct()
            firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
            cells = Cells.of_numbers(raw[firsts])
        else:
            codes, cells = block.cells(column).distinct()
        if len(cells) > MAX_CLASSES:
            raise self._too_many_classes()
        names = []
        for at, (kind, value) in enumerate(zip(*cells.numbers(), strict=True)):
            numbered = kind in (Kind.UNSIGNED, Kind.NEGATIVE, Kind.HEX)
            if kind in (Kind.EMPTY, Kind.NUL):
                raise block.refuse(int(np.argmax(codes == at)), column, "an event's name")
            if numbered and self._names and int(value) not in self._names:
                advice = f"Add {cells[at]}=NAME to --names, or check the layout."
                raise block.refuse(int(np.argmax(codes == at)), column, "a named number", advice)
            unnamed = f"{self.table.names[column]}_{cells[at]}"
            names.append(self._names.get(int(value), unnamed) if numbered else cells[at].strip())
        return codes, names

    def _shapes(self, block: Block) -> tuple[Ints, list[_Shape]]:
        """Return the shapes in a block, and each row's position among them."""
        codes, names = self._event_names(block)
        if not isinstance(block, BinaryBlock):
            filled = [block.cells(column).lengths > 0 for column in self._columns]
            if not all(column.all() for column in filled):
                keys = np.column_stack([codes.astype("u2").view("u1").reshape(-1, 2), *filled])
                rows = keys.view(f"V{keys.shape[1]}")[:, 0]
                _, firsts, shapes = np.unique(rows, return_index=True, return_inverse=True)
                masks = keys[firsts, 2:].astype(bool).tolist()
                return shapes, [
                    (names[codes[row]], tuple(mask))
                    for row, mask in zip(firsts, masks, strict=True)
                ]
        return codes, [(name, (True,) * len(self._columns)) for name in names]

    def read(self, request: Request) -> Iterator[Batch]:
        for block in self.table.blocks():
            codes, shapes = self._shapes(block)
            if not self._class_ids.keys() >= set(shapes):
                raise UnwarpError(self.table.source.label, "changed while it was being read")
            class_ids = np.array([self._class_ids[shape] for shape in shapes])[codes]
            records = self._pack(block, class_ids)
            events = np.zeros(len(block), EVENT)
            events["time_ns"] = events["earliest_ns"] = events["latest_ns"] = NO_TIME
            events["ticks"], events["timestamp_bits"] = block.counters(self.time_column), 64
            events["offset"], events["class_id"] = block.offsets, class_ids
            events["start"], events["size_bits"] = 8 * records.starts, 8 * records.lengths
            yield Batch.of_records(self, events, records.text)

    def _pack(self, block: Block, class_ids: Ints) -> Cells:
        """Return each row's fields, laid out as its class says."""
        parts = []
        for at, (column, kind) in enumerate(zip(self._columns, self._types, strict=True)):
            present = self._present[:, at][class_ids]
            if isinstance(kind, Integer | Float):
                values = _values(block, column, kind, self._groups)
                parts.append(Cells.of_rows(values, present * values.itemsize))
            else:
                ends = Cells.of_rows(np.zeros(len(block), np.uint8), present.astype(np.int64))
                parts += [block.cells(column), ends]
        return joined(parts, len(block))


def _values(block: Block, column: int, kind: Integer | Float, groups: int) -> NDArray[Any]:
    if isinstance(block, BinaryBlock):
        values = block.values(column)
        return values.astype(values.dtype.newbyteorder("<"))
    kinds, values = block.numbers(column, groups)
    if isinstance(kind, Integer):
        return values.astype("<u8")
    reals, fractions = values.view(np.int64).astype("<f8"), kinds == Kind.REAL.value
    reals[fractions] = block.cells(column).take(fractions).reals()
    return reals


def _kinds_in(block: Block, column: int, groups: int) -> int:
    kinds, values = block.numbers(column, groups)
    seen = int(np.bitwise_or.reduce(kinds))
    if seen & Kind.NUL:
        raise block.refuse(int(np.argmax(kinds == Kind.NUL.value)), column, "no zero byte")
    largest = values[kinds & (Kind.UNSIGNED | Kind.HEX).value != 0].max(initial=0)
    return seen | _ABOVE_INT64 * bool(largest >= 2**63) | _ABOVE_DOUBLE * bool(largest > 2**53)


def _text_type(kinds: int) -> FieldType:
    """Return the type that holds cells of all these kinds and loses nothing."""
    if kinds & Kind.TEXT or (kinds & Kind.NEGATIVE and kinds & _ABOVE_INT64):
        return String()
    if kinds & Kind.REAL:
        return String() if kinds & (Kind.HEX.value | _ABOVE_DOUBLE) else Float(64)
    return Integer(64, signed=bool(kinds & Kind.NEGATIVE), base=16 if kinds & Kind.HEX else 10)


def _binary_type(field: Field) -> FieldType:
    if field.form == "S":
        return String()
    if field.form == "f":
        return Float(field.size_bits)
    return Integer(8 * field.held_bytes, signed=field.form == "i")
