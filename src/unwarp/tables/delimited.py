"""CSV as people save it: any common separator, with titles and notes above the header.

The separator and the header are found together. Each separator is tried on the first rows,
and a header is a row of names as wide as the rows of numbers below it.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.tables.cells import ANY_GROUPS, Cells, Kind
from unwarp.tables.source import Text
from unwarp.tables.table import BLOCK_ROWS, MAX_COLUMNS, Block, Table, column_key
from unwarp.tables.text import TextBlock, split

_SEPARATORS = ",;\t| "  # a space stands for any run of blanks
_ROWS_TRIED = 200
_BLOCK_CELLS = 1 << 19
_PROBLEMS = {1: "a quote is never closed", 2: "text follows a closing quote"}


def _split(text: Text, separator: str, columns: int, capacity: int) -> Iterator[TextBlock]:
    def room(_: int) -> tuple[np.ndarray, np.ndarray, int, int]:
        starts, ends = np.zeros((2, columns, capacity), np.int64)
        return starts, ends, columns, ord(separator)

    for rows, cells, (starts, ends, *_) in split(text, "table_split_delimited", capacity, room):
        count = len(rows)
        yield TextBlock(text.source.label, (), rows, cells, starts[:, :count], ends[:, :count])


@dataclass(frozen=True)
class _Header:
    merit: tuple[int, ...]
    separator: str
    line: int
    names: list[str]


def _headers(text: Text, separator: str, expected: Collection[str]) -> Iterator[_Header]:
    """Yield each of the first rows that could be the header."""
    block = next(_split(text, separator, MAX_COLUMNS, _ROWS_TRIED), None)
    if block is None:
        return
    widths = np.minimum(block.rows["filled"], MAX_COLUMNS)
    rows = [
        Cells(block.text, block.starts[:width, row], block.ends[:width, row])
        for row, width in enumerate(widths)
    ]
    numbers = (Kind.UNSIGNED | Kind.NEGATIVE | Kind.HEX | Kind.REAL).value
    numeric = [bool((cells.numbers(ANY_GROUPS)[0] & numbers).any()) for cells in rows]
    for row, cells in enumerate(rows):
        names = [" ".join(cells[column].split()) for column in range(len(cells))]
        if names and names[0].startswith("#"):  # as numpy.savetxt and gnuplot write a header
            names[0] = names[0].lstrip("# ")
            names = names[1:] if separator == " " and not names[0] else names
        known = len({column_key(name) for name in names} & set(expected))
        if names and (known or not (numeric[row] or names[0][:1].isdigit())):
            below = block.rows[row + 1 :]
            fitting = (below["filled"] <= len(names)) & (below["cells"] >= len(names))
            fits = 2 * int(fitting.sum()) >= len(below)
            leads = row + 1 == len(rows) or numeric[row + 1]
            if known or (fits and leads and (len(below) or not any(numeric))):
                plain = separator != " "
                merit = (known > 0, fits, known, leads, len(names) > 1, plain, len(names))
                yield _Header(merit, separator, int(block.rows["line"][row]), names)


class DelimitedTable(Table):
    """A CSV file. `expected` holds column names that tell its header from a title."""

    def __init__(self, text: Text, expected: Collection[str]) -> None:
        self.source, self._text = text.source, text
        keys = {column_key(name) for name in expected}
        headers = [header for mark in _SEPARATORS for header in _headers(text, mark, keys)]
        if not headers:
            raise UnwarpError(
                self.source.label,
                "has no row that names its columns",
                "Start it with a header, such as: ticks,event,id",
            )
        self._header = max(headers, key=lambda header: header.merit)
        self.names = self._header.names

    def blocks(self) -> Iterator[Block]:
        width = len(self.names)
        capacity = min(BLOCK_ROWS, _BLOCK_CELLS // width)
        for block in _split(self._text, self._header.separator, width, capacity):
            rows = block.rows
            misfit = (rows["cells"] < width) | (rows["filled"] > width)
            first = block.text[np.minimum(block.starts[0], len(block.text) - 1)]
            comment = (first == ord("#")) & (block.starts[0] < block.ends[0])
            kept = (rows["line"] > self._header.line) & ~(comment & (misfit | (width == 1)))
            if len(wrong := np.flatnonzero(kept & (misfit | (rows["problem"] != 0)))):
                raise self._misfit(block, wrong[0])
            chosen = slice(None) if kept.all() else kept
            starts, ends = block.starts[:, chosen], block.ends[:, chosen]
            if kept.any():
                yield TextBlock(block.label, self.names, rows[chosen], block.text, starts, ends)

    def _misfit(self, block: TextBlock, row: int) -> UnwarpError:
        _, _, cells, filled, problem = block.rows[row].tolist()
        width = len(self.names)
        if problem:
            column = f'in or before column "{self.names[min(cells, width) - 1]}"'
            advice = 'Inside quotes, write a quote twice: "5"" disk".'
            return UnwarpError(block.place(row), f"{_PROBLEMS[problem]}, {column}", advice)
        header = f"the header on line {self._header.line} has {width}"
        if cells < width:
            cause = f'column "{self.names[cells]}" is missing: {header} cells and this row {cells}'
            return UnwarpError(block.place(row), cause, "Complete the row, or remove it.")
        return UnwarpError(
            block.place(row),
            f"column {filled} has no name: {header} cells and this row {filled}",
            "Name every column, and put quotes around text that holds the separator.",
        )
