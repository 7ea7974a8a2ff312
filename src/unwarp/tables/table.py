"""Rows under named columns, whatever the file's form, read a block at a time."""

import re
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Findings, Place, Verdict
from unwarp.guesses.tables import DAMAGED_SHARE
from unwarp.model import Ints, Mask
from unwarp.schema import FieldType, column_key
from unwarp.tables.cells import MARKS, WHOLE, Counters, Kind, numbers, only, spelled
from unwarp.tables.exports import Analyser
from unwarp.tables.names import leaf_of
from unwarp.tables.source import Source, Text, Window
from unwarp.values import frozen

_SPREADSHEET_DIGITS = 15
_KEPT_BYTES, _KEPT_TABLES = 16 << 20, 3
_KEEPING: deque["weakref.ref[TextTable]"] = deque()
ROUNDED = "A spreadsheet may have rounded it. Export the counter again as an integer."

NOTES = Diagnosis(
    "skipped-lines/table-notes",
    Verdict.BENIGN,
    "Some lines of a table are titles, comments or its header again.",
    "They stand above its header, repeat it, start as comments do, or hold no number and do not "
    "look like its rows.",
    "They were left out.",
)
CUT_ROW = Diagnosis(
    "truncated/cut-row",
    Verdict.FAULT,
    "The file ends in the middle of a row.",
    "Its last line has no end, and lacks a part or has only the stump of a value. The writer was "
    "stopped, or the file was copied while it was written.",
    "That row was left out, and all others were kept. If it is whole, end it with a newline.",
)
BAD_ROW = Diagnosis(
    "corrupt/bad-row",
    Verdict.FAULT,
    "Some rows of a table cannot be read.",
    "They have more or fewer cells than the others, or no time.",
    "They were left out, and all others were kept. Mend or remove them.",
)


class Skipped(Findings):
    """What a reading leaves out. `holes` are the spans of damage, which a copy does without."""

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        super().__init__(findings)
        self.holes: list[tuple[int, int]] = []

    def damage(self, diagnosis: Diagnosis, window: Window, starts: Ints, stops: Ints) -> None:
        self.add(diagnosis.at_many(map(window.place, starts), len(starts), None))
        self.holes += zip(
            window.offsets(starts).tolist(), window.offsets(stops).tolist(), strict=True
        )

    def cut(self, window: Window, start: int) -> None:
        self.add(CUT_ROW.at(place := window.place(start)))
        self.holes.append((place.offset or 0, window.text.source.size))


@frozen
class Block:
    """Consecutive rows. A column is given by its position among the table's names."""

    table: "Table"
    #: Without nulls. Text is as written, without its quotes and the blanks around it.
    columns: Sequence[pa.Array]
    offsets: Ints  # of each row in the file, in bytes; in Parquet, its position
    numbers: Ints  # of each row's line or record, from 1

    def __len__(self) -> int:
        return len(self.offsets)

    def only(self, chosen: Mask) -> Self:
        arrays = {k: v[chosen] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, columns=[only(each, chosen) for each in self.columns], **arrays)  # type: ignore[arg-type]

    def note(self, chosen: Mask, found: Skipped, diagnosis: Diagnosis = NOTES) -> None:
        """Report some rows as left out."""
        places = (Place(self.table.source.label, detail=f"Row {n}.") for n in self.numbers[chosen])
        found.add(diagnosis.at_many(places, int(chosen.sum()), None))

    def skip(self, chosen: Mask, found: Skipped) -> None:
        """Report some rows as damaged."""
        self.note(chosen, found, BAD_ROW)

    def refuse(self, row: int, column: int, wanted: str, advice: str = "") -> UnwarpError:
        """Return the error for a cell that does not hold what its column must."""
        cell = spelled(self.columns[column][row : row + 1])[0]
        found = f'"{cell[:60]}"' if cell else "nothing"
        cause = f'column "{self.table.names[column]}" must hold {wanted}, but this row has {found}'
        place = self.table.place.format(self.numbers[row], self.offsets[row])
        return UnwarpError(self.table.source.label + place, cause, advice)

    def counters(self, column: int) -> Counters:
        """Return a column of whole numbers from 0 to 2^64 - 1."""
        advice = "A counter is unsigned. Export it again without a sign."
        return self._whole(column, False, "whole numbers from 0 up", advice)

    def integers(self, column: int) -> Ints:
        """Return a column of signed 64-bit whole numbers."""
        return self._whole(column, True).view(np.int64)

    def readings(self, column: int) -> Ints:
        """Return a column of clock readings, which may be negative or use all 64 bits."""
        return self._whole(column, None).view(np.int64)

    def _whole(
        self,
        column: int,
        signed: bool | None,
        wanted: str = "whole numbers below 2^63",
        advice: str = "",
    ) -> Counters:
        kinds, values = numbers(self.columns[column], MARKS)
        if len(rows := np.flatnonzero(kinds & WHOLE.value == 0)):
            advice = _advice(spelled(self.columns[column][rows[0] :][:1])[0])
            raise self.refuse(rows[0], column, "whole numbers", advice)
        if kinds[0] == Kind.UNSIGNED and _cut_to_spreadsheet_digits(values):
            wanted = f"exact numbers, not ones cut to {_SPREADSHEET_DIGITS} digits"
            raise self.refuse(0, column, wanted, ROUNDED)
        negative = kinds == Kind.NEGATIVE.value
        signed = bool(negative.any()) if signed is None else signed
        if len(rows := np.flatnonzero((values >= 2**63) & ~negative if signed else negative)):
            raise self.refuse(rows[0], column, wanted, advice)
        return values


def _advice(cell: str) -> str:
    if re.fullmatch(r"[+-]?\d+([.,]\d*)?[eE][+-]\d+|\d[.,]\d+[eE]\d+|\d{16,}[.,]0*", cell):
        return ROUNDED
    if re.fullmatch(r"[+-]?\d*[.,]\d+", cell):
        return "Give whole ticks or nanoseconds, with no decimal mark or thousands separator."
    if re.fullmatch(r"[+-]?[0-9]+|0[xX][0-9a-fA-F]+", cell):
        return "It does not fit in 64 bits."
    if re.fullmatch(r"[0-9a-fA-F]+h?", cell):
        return "If the column is hexadecimal, write 0x before each value."
    return "Mend or remove the row."


def _cut_to_spreadsheet_digits(values: Counters) -> bool:
    """Whether all of many long numbers have exactly the digits that a spreadsheet keeps.

    Shorter ones are let through: real clocks do count in tens and hundreds of nanoseconds.
    """
    zeros = len(str(values[0])) - _SPREADSHEET_DIGITS
    if zeros < 3 or len(values) < 4:
        return False
    return not (values % 10**zeros).any() and bool((values % 10 ** (zeros + 1)).any())


@frozen
class TextBlock(Block):
    """Rows of text, and where each starts and stops in its window."""

    window: Window
    starts: Ints
    stops: Ints

    @classmethod
    def of(
        cls, table: "Table", columns: Sequence[pa.Array], window: Window, starts: Ints, stops: Ints
    ) -> Self:
        offsets, lines = window.offsets(starts), window.lines(starts)
        return cls(table, columns, offsets, lines, window, starts, stops)

    def skip(self, chosen: Mask, found: Skipped) -> None:
        found.damage(BAD_ROW, self.window, self.starts[chosen], self.stops[chosen])


#: Some rows, and the new cells of some of their columns.
Change = tuple[Block, Mapping[int, pa.Array]]


class Table(ABC):
    """An opened file. It can be read any number of times, and holds no file open."""

    source: Source
    names: Sequence[str]  # as written, without the blanks around them
    findings: Sequence[Finding] = ()  # complete once all its blocks have been read
    holes: Sequence[tuple[int, int]] = ()  # the same
    place = ":{0}"  # follows the file's name in a message; from a row's number and offset
    has_decimal_commas = False  # whether 1,5 can be a number
    salvages = False  # a damaged row is a finding; else it is refused
    sorts = True  # a copy can have its rows in another order
    # What the file states of some of its columns:
    types: Mapping[int, FieldType] = {}
    radixes: Mapping[int, int] = {}
    ticks_ns: Mapping[int, Fraction] = {}
    analyser: Analyser | None = None
    _first: Sequence[Block | None] = ()

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Yield the rows in file order. No block is empty."""

    @property
    def first(self) -> Block | None:
        """Its first rows, which show what its columns hold."""
        if not self._first:
            self._first = [next(self.blocks(), None)]
        return self._first[0]

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_first": (), "_kept": None}

    def spares(self, bad: int, rows: int) -> bool:
        """Whether it goes on without so many of some rows."""
        return self.salvages and bad < rows and bad <= max(DAMAGED_SHARE * rows, 1)

    def find(self, name: str) -> int | None:
        """Return a column's position. Letter case and spaces count only to break a tie."""
        found = [at for at, own in enumerate(self.names) if own == name] or [
            at for at, own in enumerate(self.names) if column_key(own) == column_key(name)
        ]
        if self.analyser and not found:  # a probe needs no path
            found = [at for at, own in enumerate(self.names) if leaf_of(own) == name]
        if len(found) > 1:
            cause = f'columns {found[0] + 1} and {found[1] + 1} are both called "{name}"'
            raise UnwarpError(self.source.label, cause, "Rename one of them.")
        return found[0] if found else None

    def column(self, name: str, advice: str = "") -> int:
        """Return the position of a column that must exist."""
        found = self.find(name)
        if found is None:
            cause = f'has no column "{name}"; its columns are {", ".join(self.names[:20])}'
            raise UnwarpError(self.source.label, cause, advice)
        return found


class TextTable(Table):
    """A table whose cells can be replaced where they stand."""

    text: Text
    _kept: tuple[Text, list[Block]] | None = None

    def blocks(self) -> Iterator[Block]:
        """A merge reads a table many times, so the last few small and sound ones stay parsed."""
        if (last := self._kept) and last[0] is self.text:
            yield from last[1]
            return
        kept, is_small = [], self.source.size <= _KEPT_BYTES
        for block in self._read():
            kept += [block] * is_small
            yield block
        if not self.holes and len({len(block.columns) for block in kept}) == 1:
            _KEEPING.append(weakref.ref(self))
            self._kept = self.text, kept
            if len(_KEEPING) > _KEPT_TABLES and (oldest := _KEEPING.popleft()()):
                oldest._kept = None

    @abstractmethod
    def _read(self) -> Iterator[Block]: ...

    @abstractmethod
    def spans(self, block: Block, column: int) -> tuple[Ints, Ints]:
        """Return where in the file some cells start and end, without their quotes."""


class Container(Table):
    """A table whose file is built again to change a cell."""

    @abstractmethod
    def rewrite(self, target: Path, changes: Iterable[Change], order: Ints | None) -> None:
        """Write a copy. `order` lists the offsets of the rows in a new order."""
