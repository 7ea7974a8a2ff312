"""A table's rows as events: one column counts, one names, and the rest are fields.

The file is read once to learn its events and the types of its columns. An empty cell is an
absent field, so rows that fill different columns are different classes.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unwarp.clock.ticks import plain_tick
from unwarp.decode.arrays import to_numpy
from unwarp.decode.columns import number_dtype
from unwarp.decode.rows import batch_of
from unwarp.errors import UnwarpError, changed
from unwarp.guesses.tables import MOST_NAMES, NAME_COLUMNS
from unwarp.model import EVENT, Batch, Catalog, Ints, Records, Request, Stream
from unwarp.schema import Clock, EventClass, FieldType, Float, Integer, StreamClass, String, Struct
from unwarp.tables.binary import BinaryTable
from unwarp.tables.cells import WHOLE, distinct, is_filled, numbers, spelled, strings
from unwarp.tables.edges import Edges, edges_of
from unwarp.tables.fields import Fields
from unwarp.tables.table import Block, Table
from unwarp.tables.timing import Timing, scaled
from unwarp.time import NO_TIME, SECOND

MAX_CLASSES = 4096
#: The one stream of a table that is a trace.
ROWS = "rows"
_NO_BYTES = np.zeros(0, np.uint8)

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
    """Events that have `ticks` and no time yet. Without a name column, each is called `name`.

    Whole numbers are ticks as they stand. Decimals and dates are counted at `hz`, by default in
    nanoseconds. With `in_ns`, so are all that have a unit.
    """

    def __init__(
        self,
        rows: Table | Timing,
        name: str,
        name_column: str | None = None,
        names: Mapping[int, str] | None = None,
        hz: Fraction | None = None,
        in_ns: bool = False,
        known: dict[str, str] | None = None,
    ) -> None:
        self.timing = timing = rows if isinstance(rows, Timing) else Timing(rows, device=True)
        self.name = self.trace_name = self._event = name
        self.files, self.clock = [timing.table.source.path], Clock(name)
        #: The table whose rows are its events.
        self.table = table = edges_of(timing) or timing.table
        tick_ns, self.scale = timing.tick_ns, Fraction(1)
        if tick_ns and (timing.is_spelled or in_ns or (tick_ns < 1 and not hz)):
            self.scale = tick_ns * (hz := hz or Fraction(SECOND)) / SECOND
        self.hz = hz or (SECOND / tick_ns if tick_ns else None)
        #: The nanoseconds that a new stamp counts, in a copy of its file.
        self.written_ns = tick_ns or Fraction(1)
        self._names = {number % 2**64: text for number, text in (names or {}).items()}
        self._known = {} if known is None else known  # the names that cells have given
        self._name_column = (
            table.column(name_column or "event", "Name the events' column with --name-column.")
            if (name_column or names) and table is timing.table
            else table.find("event")
        )
        taken = (*(timing.columns if table is timing.table else ()), self._name_column)
        self._columns = [at for at in range(len(table.names)) if at not in taken]
        # A header that shouts TICKS for ticks means id by ID.
        asked = timing.options.get("time_column", "ticks" * (timing.name.lower() == "ticks"))
        self._lower_case = timing.name.isupper() or (asked.islower() and not timing.name.islower())
        self.rows = self.largest_ticks = self.least_ticks = 0
        self.is_ordered = True  # its counter never goes back
        self.tick = 1  # how many ticks a stamp stands for
        self._fields = Fields(table, self._columns, timing)
        self._survey()

    def stamped(self) -> Iterator[tuple[Block, Ints]]:
        """Yield its rows, and their ticks."""
        edges = self.table if isinstance(self.table, Edges) else None
        for block, stamps in edges.stamped() if edges else self.timing.blocks():
            if self.scale > 1 and int(abs(stamps).max()) * self.scale >= 2**63:
                cause = "its times are more than 292 years from zero"
                raise UnwarpError(self.table.source.label, cause, "Check --time-unit and --hz.")
            yield block, scaled(stamps, self.scale)

    def _survey(self) -> None:
        shapes: dict[_Shape, None] = {}
        for block, signed in self.stamped():
            ticks = signed if self.timing.is_signed else signed.view(np.uint64)
            if not self.rows:
                first, self.least_ticks = signed, (largest := int(ticks[0]))
            self.rows += len(block)
            self.is_ordered &= bool(ticks[0] >= largest and (ticks[1:] >= ticks[:-1]).all())
            self.largest_ticks = largest = max(largest, int(ticks.max()))
            self.least_ticks = min(self.least_ticks, int(ticks.min()))
            shapes |= dict.fromkeys(self._shapes(block)[1])
            if len(shapes) > MAX_CLASSES:
                raise self._too_many_classes()
            self._fields.see(block)
        self.tick = self.timing.ticks_at(self.scale)
        if self.rows and self.hz and (self.timing.is_spelled or self.timing.table.analyser):
            shown_ns = plain_tick(scaled(first - first[0], SECOND / self.hz))
            self.tick = max(
                self.tick, math.ceil((shown_ns - 1) * self.hz / SECOND) + (shown_ns > 1)
            )
        self._types, doubts = self._fields.types()
        self.findings = [*doubts, *self.timing.findings]
        self._make_classes(list(shapes))

    def _too_many_classes(self) -> UnwarpError:
        is_edges = isinstance(self.table, Edges)
        return UnwarpError(
            self.table.source.label,
            f"has more than {MAX_CLASSES} kinds of event",
            "Choose some with --signal." if is_edges else "Check --name-column and --layout.",
        )

    def _make_classes(self, shapes: Sequence[_Shape]) -> None:
        """Empty text is a value, for an event that has text in that column elsewhere."""
        is_text = np.array([isinstance(kind, String) for kind in self._types], bool)
        is_text &= not isinstance(self.table, Edges)
        texts: dict[str, NDArray[np.bool_]] = {}
        for name, filled in shapes:
            texts[name] = texts.get(name, False) | (is_text & np.array(filled, bool))
        classes: dict[_Shape, int] = {}
        self._class_ids = {}
        for name, filled in shapes:
            present = tuple((texts[name] | np.array(filled, bool)).tolist())
            self._class_ids[name, filled] = classes.setdefault((name, present), len(classes))
        self._members = members = list(zip(self._field_names(), self._types, strict=True))
        self._record = _record_of(members) if all(all(has) for _, has in classes) else None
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
            return np.zeros(len(block), np.int64), [self._event]
        codes, cells = distinct(block.columns[column])
        if len(cells) > MAX_CLASSES:
            raise self._too_many_classes()
        written = spelled(cells)
        if all(cell in self._known for cell in written):
            return codes, [self._known[cell] for cell in written]
        names = []
        for at, (cell, kind, value) in enumerate(zip(written, *numbers(cells), strict=True)):
            numbered, wrong = kind & WHOLE.value, None
            if self.timing.table.salvages:
                cell = cell.replace("\0", "\\x00") or self._event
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
        self._known.update(zip(written, names, strict=True))
        return codes, names

    def _shapes(self, block: Block) -> tuple[Ints, list[_Shape]]:
        """Return the shapes in a block, and each row's position among them."""
        codes, names = self._event_names(block)
        filled = [is_filled(block.columns[column]) for column in self._columns]
        if isinstance(self.table, BinaryTable) or all(column.all() for column in filled):
            return codes, [(name, (True,) * len(filled)) for name in names]
        keys = np.column_stack([codes.astype("<u2").view("u1").reshape(-1, 2), *filled])
        width = keys.shape[1]
        encoded = strings(keys.ravel(), np.arange(0, keys.size + 1, width)).dictionary_encode()
        found = (each.as_buffer().to_pybytes() for each in encoded.dictionary)
        shapes = [(names[key[0] | key[1] << 8], tuple(map(bool, key[2:]))) for key in found]
        return to_numpy(encoded.indices), shapes

    def read(self, request: Request) -> Iterator[Batch]:
        for block, ticks in self.stamped():
            codes, shapes = self._shapes(block)
            if not self._class_ids.keys() >= set(shapes):
                raise changed(self.table.source.label)
            events = np.zeros(len(block), EVENT)
            self._stamp(events, ticks)
            events["offset"], events["timestamp_bits"] = block.offsets, 64
            events["class_id"] = np.take([self._class_ids[shape] for shape in shapes], codes)
            if not request.fields:
                yield Batch.of_records(self, events, _NO_BYTES)
                continue
            fields, read = zip(self._members, self._columns, strict=True), self._fields.values
            columns = {name: read(block.columns[at], kind) for (name, kind), at in fields}
            if self._record is None:
                yield batch_of(self, events, columns)
                continue
            records, size_bits = np.empty(len(block), self._record), 8 * self._record.itemsize
            for name, column in columns.items():
                records[name] = to_numpy(column)
            events["start"], events["size_bits"] = np.arange(len(block)) * size_bits, size_bits
            yield Batch.of_records(self, events, records.view(np.uint8))

    def _stamp(self, events: Records, ticks: Ints) -> None:
        events["time_ns"] = events["earliest_ns"] = events["latest_ns"] = NO_TIME
        events["ticks"] = ticks


def _record_of(members: Sequence[tuple[str, FieldType]]) -> np.dtype[np.void] | None:
    """Return the layout of a payload that is only numbers, which NumPy packs sooner than Arrow."""
    fixed = [(name, kind) for name, kind in members if isinstance(kind, Integer | Float)]
    if not fixed or len(fixed) < len(members):
        return None
    return np.dtype(
        [(name, number_dtype(kind).newbyteorder(kind.byte_order)) for name, kind in fixed]
    )


def stem_of(path: str | PathLike[str]) -> str:
    return Path(str(path).removesuffix(".gz")).stem


def name_column_of(timing: Timing) -> str | None:
    """Return the column that names the events of a table that is a trace."""
    table = timing.table
    for name in () if "name_column" in timing.options else NAME_COLUMNS:
        at, first = table.find(name), table.first
        if at is not None and not (first and len(first.columns[at].unique()) > MOST_NAMES):
            return name
    return timing.options.get("name_column")
