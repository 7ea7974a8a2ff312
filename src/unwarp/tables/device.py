"""A table's rows as the events of a device: one column counts, one names, the rest are fields.

The file is read once to learn its events and the types of its columns. A column of text
files is an integer, a float or text, whichever holds all its cells. An empty cell is an
absent field, so rows that fill different columns are different classes.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from unwarp.decode.arrays import to_arrow, to_numpy
from unwarp.decode.rows import batch_of
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.model import EVENT, Batch, Catalog, Ints, Request, Stream
from unwarp.schema import Clock, EventClass, FieldType, Float, Integer, StreamClass, String, Struct
from unwarp.tables.binary import BinaryTable
from unwarp.tables.cells import MARKS, WHOLE, Kind, distinct, lengths, numbers, only, spelled
from unwarp.tables.table import Block, Table
from unwarp.time import NO_TIME

MAX_CLASSES = 4096
# Joined with a column's kinds. The last three are about its numbers without 0x.
_ABOVE_INT64, _ABOVE_DOUBLE, _ABOVE_NINE, _PADDED, _ENDS_IN_NINE = (1 << at for at in range(16, 21))

_OPEN_BASE = Diagnosis(
    "number-base/column",
    Verdict.BENIGN,
    "A column's numbers could be decimal or hexadecimal.",
    "Some have zeros in front, or stand among numbers with 0x. None of them has a letter.",
    "They were read as decimal. If they are hexadecimal, write 0x before each.",
)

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
        self._is_text, self._mark = not isinstance(table, BinaryTable), ""
        self.findings: list[Finding] = []
        self._survey()

    def _survey(self) -> None:
        shapes: dict[_Shape, None] = {}
        kinds = dict.fromkeys(self._columns, 0)
        for block in self.table.blocks():
            ticks = block.counters(self.time_column)
            if self._is_text and not self.rows:  # fields may group digits as the counter does
                last = block.columns[self.time_column][-1].as_py()
                grouped = re.fullmatch(rf"\d{{1,3}}([{MARKS}])\d{{3}}(\1\d{{3}})+", last)
                self._mark = grouped[1] if grouped else ""
            self.rows += len(block)
            self.is_ordered &= bool(
                ticks[0] >= self.largest_ticks and (ticks[1:] >= ticks[:-1]).all()
            )
            self.largest_ticks = max(self.largest_ticks, int(ticks.max()))
            shapes |= dict.fromkeys(self._shapes(block)[1])
            if len(shapes) > MAX_CLASSES:
                raise self._too_many_classes()
            for at in self._columns:
                if self._is_text and not kinds[at] & Kind.TEXT:
                    kinds[at] |= _kinds_in(block.columns[at], self._mark)
        table = self.table
        self._types = [
            table.fields[at].type if isinstance(table, BinaryTable) else self._text_type(at, seen)
            for at, seen in kinds.items()
        ]
        self.findings += self.table.findings
        self._make_classes(list(shapes))

    def _text_type(self, column: int, kinds: int) -> FieldType:
        """Return the type that holds cells of all these kinds and loses nothing."""
        points = kinds & (Kind.REAL | Kind.REAL_OR_HEX)
        commas = kinds & (Kind.COMMA | Kind.COMMA_OR_GROUPED)
        if kinds & Kind.TEXT or (kinds & Kind.NEGATIVE and kinds & _ABOVE_INT64):
            return String()
        if points or commas:
            may_be_comma = self.table.has_decimal_commas and self._mark != "," and not points
            is_real = kinds & Kind.COMMA and may_be_comma if commas else kinds & Kind.REAL
            return (
                Float(64) if is_real and not kinds & (Kind.HEX.value | _ABOVE_DOUBLE) else String()
            )
        is_open = kinds & Kind.HEX or (kinds & _PADDED and not kinds & _ENDS_IN_NINE)
        if is_open and kinds & _ABOVE_NINE:
            detail = f'It is column "{self.table.names[column]}".'
            self.findings.append(_OPEN_BASE.at(Place(self.table.source.label, detail=detail)))
        return Integer(64, signed=bool(kinds & Kind.NEGATIVE), base=16 if kinds & Kind.HEX else 10)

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
        self._members = members = list(zip(self._field_names(), self._types, strict=True))
        shared = StreamClass(clock=self.clock)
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
        codes, cells = distinct(block.columns[column])
        if len(cells) > MAX_CLASSES:
            raise self._too_many_classes()
        names = []
        for at, (cell, kind, value) in enumerate(zip(spelled(cells), *numbers(cells), strict=True)):
            numbered, wrong = kind & WHOLE.value, None
            if not cell or "\0" in cell:
                wrong = "an event's name", ""
            elif self._names and numbered and int(value) not in self._names:
                wrong = "a named number", f"Add {cell}=NAME to --names, or check the layout."
            elif self._names and not numbered and re.fullmatch(r"(?i)[a-f]|(?=.*\d)[\da-f]+", cell):
                wrong = "numbers of one base", "If they are hexadecimal, write 0x before each."
            if wrong:
                raise block.refuse(int(np.argmax(codes == at)), column, *wrong)
            unnamed = f"{self.table.names[column]}_{cell}"
            names.append(self._names.get(int(value), unnamed) if numbered else cell.strip())
        return codes, names

    def _shapes(self, block: Block) -> tuple[Ints, list[_Shape]]:
        """Return the shapes in a block, and each row's position among them."""
        codes, names = self._event_names(block)
        if self._is_text:
            filled = [lengths(block.columns[column]) > 0 for column in self._columns]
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
            events = np.zeros(len(block), EVENT)
            events["time_ns"] = events["earliest_ns"] = events["latest_ns"] = NO_TIME
            events["ticks"], events["timestamp_bits"] = block.counters(self.time_column), 64
            events["offset"] = block.offsets
            events["class_id"] = np.array([self._class_ids[shape] for shape in shapes])[codes]
            fields = zip(self._members, self._columns, strict=True)
            columns = {name: self._values(block.columns[at], kind) for (name, kind), at in fields}
            yield batch_of(self, events, columns)

    def _values(self, cells: pa.Array, kind: FieldType) -> pa.Array:
        if not self._is_text or isinstance(kind, String):
            return cells
        kinds, values = numbers(cells, self._mark)
        if isinstance(kind, Integer):
            return to_arrow(values)
        reals, parts = values.view(np.int64).astype(float), kinds & (WHOLE | Kind.EMPTY).value == 0
        written = pc.ascii_ltrim(pc.replace_substring(only(cells, parts), ",", "."), "+")
        reals[parts] = to_numpy(written.cast(pa.float64()))
        return to_arrow(reals)


def _kinds_in(cells: pa.Array, mark: str) -> int:
    kinds, values = numbers(cells, mark)
    bare = kinds == Kind.UNSIGNED.value
    largest = values[bare | (kinds == Kind.HEX.value)].max(initial=0)
    signs = {
        _ABOVE_INT64: largest >= 2**63,
        _ABOVE_DOUBLE: largest > 2**53,
        _ABOVE_NINE: (values[bare] > 9).any(),
        _PADDED: (to_numpy(pc.starts_with(cells, "0")) & bare & (values > 0)).any(),
        _ENDS_IN_NINE: (values[bare] % 10 == 9).any(),
    }
    return int(np.bitwise_or.reduce(kinds)) | sum(sign for sign, seen in signs.items() if seen)
