"""Rows under named columns, whatever the file's form, read a block at a time."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.finding import Finding
from unwarp.model import Bytes, Ints
from unwarp.tables.cells import ANY_GROUPS, Cells, Counters, Kind
from unwarp.tables.source import Source

MAX_COLUMNS = 1024
BLOCK_ROWS = 65_536
_SPREADSHEET_DIGITS = 15
_ROUNDED = "A spreadsheet may have rounded it. Export the counter again as an integer."


def column_key(name: str) -> str:
    """Return what is left of a name when letter case and word separators are ignored."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


class Block(ABC):
    """Consecutive rows. A column is given by its position among the table's names."""

    names: Sequence[str]
    offsets: Ints  # of each row in the file, in bytes

    def __len__(self) -> int:
        return len(self.offsets)

    @abstractmethod
    def place(self, row: int) -> str:
        """Return where a row is, for a message: `fpga.csv:1042`."""

    @abstractmethod
    def cells(self, column: int) -> Cells:
        """Return the cells as written, without their quotes and the blanks around them."""

    def numbers(self, column: int, groups: int = 0) -> tuple[Bytes, Counters]:
        """Return what `Cells.numbers` does."""
        return self.cells(column).numbers(groups)

    def refuse(self, row: int, column: int, wanted: str, advice: str = "") -> UnwarpError:
        """Return the error for a cell that does not hold what its column must."""
        cell = self.cells(column)[row]
        found = f'"{cell[:60]}"' if cell else "nothing"
        cause = f'column "{self.names[column]}" must hold {wanted}, but this row has {found}'
        return UnwarpError(self.place(row), cause, advice)

    def counters(self, column: int) -> Counters:
        """Return a column of whole numbers from 0 to 2^64 - 1."""
        kinds, values = self._whole(column)
        if len(rows := np.flatnonzero(kinds == Kind.NEGATIVE.value)):
            advice = "A counter is unsigned. Export it again without a sign."
            raise self.refuse(rows[0], column, "whole numbers from 0 up", advice)
        return values

    def integers(self, column: int) -> Ints:
        """Return a column of signed 64-bit whole numbers."""
        kinds, values = self._whole(column)
        if len(rows := np.flatnonzero((values >= 2**63) & (kinds != Kind.NEGATIVE.value))):
            raise self.refuse(rows[0], column, "whole numbers below 2^63")
        return values.view(np.int64)

    def _whole(self, column: int) -> tuple[Bytes, Counters]:
        kinds, values = self.numbers(column, ANY_GROUPS)
        whole = Kind.UNSIGNED | Kind.NEGATIVE | Kind.HEX
        if len(rows := np.flatnonzero(kinds & whole.value == 0)):
            raise self.refuse(
                rows[0], column, "whole numbers", _advice(self.cells(column)[rows[0]])
            )
        if kinds[0] == Kind.UNSIGNED and _cut_to_spreadsheet_digits(values):
            wanted = f"exact numbers, not ones cut to {_SPREADSHEET_DIGITS} digits"
            raise self.refuse(0, column, wanted, _ROUNDED)
        return kinds, values


def _advice(cell: str) -> str:
    if re.fullmatch(r"[+-]?\d+([.,]\d*)?[eE][+-]\d+|\d[.,]\d+[eE]\d+|\d{16,}[.,]0*", cell):
        return _ROUNDED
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


class Table(ABC):
    """An opened file. It can be read any number of times, and holds no file open."""

    source: Source
    names: Sequence[str]  # as written, without the blanks around them
    findings: Sequence[Finding] = ()

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """Yield the rows in file order. No block is empty."""

    def find(self, name: str) -> int | None:
        """Return a column's position. Letter case and spaces count only to break a tie."""
        found = [at for at, own in enumerate(self.names) if own == name] or [
            at for at, own in enumerate(self.names) if column_key(own) == column_key(name)
        ]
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

    def counters(self, column: int) -> Counters:
        """Return a whole column, as `Block.counters` reads it."""
        parts = [block.counters(column) for block in self.blocks()]
        return np.concatenate([np.empty(0, np.uint64), *parts])

    def integers(self, column: int) -> Ints:
        """Return a whole column, as `Block.integers` reads it."""
        parts = [block.integers(column) for block in self.blocks()]
        return np.concatenate([np.empty(0, np.int64), *parts])

    def place(self, row: int) -> str:
        """Return where a row is, counting from 0 over the whole table."""
        for block in self.blocks():
            if row < len(block):
                return block.place(row)
            row -= len(block)
        return self.source.label
