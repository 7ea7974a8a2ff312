"""Guess what a CSV file does not state: its separator, its header, and whether it was cut.

Each separator is tried on the first rows. A header is a row of names as wide as the rows of
numbers below it.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from unwarp.errors import UnwarpError
from unwarp.guesses.tables import HEADER_ROWS, STUMP_DIGITS, STUMP_LEAST_ROWS
from unwarp.schema import column_key
from unwarp.tables.source import Text
from unwarp.tables.table import MAX_COLUMNS

_SEPARATORS = ",;\t| "  # a space stands for any run of blanks
_NUMBER = re.compile(
    r"[+-]?(\d{1,3}([^\w;|\t-]\d{3})+|\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|0[xX]\w+|nan|NaN|inf"
)
_RADIXES = re.compile(r"Radix -( HEX| (UN)?SIGNED)+")  # as Vivado gives each column's base


class Header(NamedTuple):
    merit: tuple[int, ...]
    separator: str
    lines: range
    names: list[str]
    hexadecimal: list[int]  # the columns that it says are
    strays: list[int]  # the lines above it that look like those below


def find_header(text: Text, keys: set[str]) -> Header:
    """`keys` are column names that tell the header from a title."""
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|.+", text.head.replace("\u00a0", " "))
    headers = [header for mark in _SEPARATORS for header in _headers(lines, mark, keys)]
    if not headers:
        advice = "Start it with a header, such as: ticks,event,id"
        raise UnwarpError(text.source.label, "has no row that names its columns", advice)
    return max(headers, key=lambda header: header.merit)


def _headers(lines: list[str], separator: str, keys: set[str]) -> Iterator[Header]:
    """Yield each of the first rows that could be the header."""
    plain = separator != " "
    source = lines if plain else (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader, end = csv.reader(source, delimiter=separator, skipinitialspace=True), 1
    rows: list[tuple[range, int, list[str]]] = []  # lines, width, and cells but for empty last ones
    for row in islice(reader, 4 * HEADER_ROWS):
        cells, start, end = [" ".join(cell.split()) for cell in row], end, reader.line_num + 1
        while cells and not cells[-1]:
            cells.pop()
        if cells and len(rows) < HEADER_ROWS:
            rows.append((range(start, end), len(row), cells[:MAX_COLUMNS]))
    shapes = [[len(c) // 5 if _NUMBER.fullmatch(c) else -1 for c in cells] for *_, cells in rows]
    numeric = [max(shape) >= 0 for shape in shapes]
    for at, (span, _, names) in enumerate(rows):
        if names[0].startswith("#"):  # as numpy.savetxt and gnuplot write a header
            first = names[0].lstrip("# ")
            names = [first] * bool(plain or first) + names[1:]
        known, below = len({column_key(name) for name in names} & keys), rows[at + 1 :]
        if names and (known or not (numeric[at] or names[0][:1].isdigit())):
            fitting = sum(len(cells) <= len(names) <= width for _, width, cells in below)
            fits, leads, bases = 2 * fitting >= len(below), not below or numeric[at + 1], []
            if below and _RADIXES.fullmatch(" ".join(below[0][2])):
                span, bases = range(span.start, below[0][0].stop), below[0][2][: len(names)]
            if known or (fits and leads and (below or not any(numeric))):
                merit = (known > 0, fits, known, leads, len(names) > 1, plain, len(names))
                hexadecimal = [at for at, base in enumerate(bases) if base.endswith("HEX")]
                usual = (
                    {tuple(shape) for shape in shapes[at + 1 :] if max(shape) >= 0} if at else ()
                )
                strays = [rows[row][0].start for row in range(at) if tuple(shapes[row]) in usual]
                yield Header(merit, separator, span, names, hexadecimal, strays)


def is_stump(cell: str, above: Sequence[str], is_clock: bool) -> bool:
    """Whether a file's last cell, which no newline ends, is only the start of a value."""
    if not cell and "" in above:
        return False
    if cell and not all(re.match(r"[+-]?\d|$", each) for each in above):
        return cell not in above and any(each.startswith(cell) for each in above)
    alike = [
        each for each in above[-STUMP_LEAST_ROWS:] if each[:STUMP_DIGITS] == cell[:STUMP_DIGITS]
    ]
    if is_clock and alike:
        return len(cell) < min(map(len, alike))
    sizes = [len(each) for each in above if each]
    least = min([*sizes[-1:], *(new for old, new in pairwise(sizes) if new < old)], default=0)
    return len(cell) < least and (is_clock or (len(above) >= STUMP_LEAST_ROWS and cell != "0"))
