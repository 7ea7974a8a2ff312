"""Guess what a CSV file does not state: its separator, its header, and whether it was cut.

Each separator is tried on the first rows. A header is a row of names as wide as the rows of
numbers below it.
"""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from unwarp.guesses.tables import HEADER_ROWS, STUMP_DIGITS, STUMP_LEAST_ROWS
from unwarp.schema import column_key
from unwarp.tables.names import is_unit, time_rank

MAX_COLUMNS = 1024
_SEPARATORS = ",;\t| "  # a space stands for any run of blanks
#: A number, or a date with its time of day.
NUMBER = re.compile(
    r"[+-]?(\d{1,3}([^\w;|\t-]\d{3})+|\d+[.,]?\d*|\.\d+)([eE][+-]?\d+)?|0[xX]\w+|nan|NaN|inf"
    r"|([A-Z][a-z]{2},? +){0,2}(\d[\w./, -]{0,18}[ T])?\d\d?:\d\d(:\d\d([.,]\d+)?)?"
    r"( ?([AP]M|Z|UTC|GMT|[+-]\d\d:?\d*| \d{4}))*"
)
_RADIXES = re.compile(r"Radix -( [A-Z]+)+")  # as Vivado gives each column's base


class Header(NamedTuple):
    merit: tuple[int, ...]
    separator: str
    lines: range
    names: list[str]
    times: list[int]  # the columns that are expected, or named as a time is
    second: list[str]  # its row of radixes or units, if it has one
    strays: list[int]  # the lines above it that look like those below
    above: str  # the text before it
    rows: list[list[str]]  # the first below it that have numbers


def find_header(head: str, expected: Collection[str]) -> Header | None:
    """`expected` are column names that tell the header from a title, as a name for time does."""
    found = re.finditer(r"[^\r\n]*(?:\r\n?|\n)|.+", head)
    lines = [line[0].replace("\u00a0", " ") for line in islice(found, 4 * HEADER_ROWS)]
    keys = set(map(column_key, expected))
    marks = [mark for mark in _SEPARATORS if mark == "," or any(mark in line for line in lines)]
    headers = (header for mark in marks for header in _headers(lines, mark, keys))
    return max(headers, key=lambda header: header.merit, default=None)


def _rows(lines: list[str], separator: str) -> Iterator[tuple[range, int, list[str]]]:
    """Yield each row's lines, its width, and its cells but for empty last ones."""
    spaced = (line.replace("\t", " ").strip() + "\n" for line in lines)
    source, end = spaced if separator == " " else lines, 1
    reader = csv.reader(source, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # at a cell that is too long for that module
        for row in reader:
            cells = [" ".join(cell.split()) for cell in row[: 2 * MAX_COLUMNS]]
            start, end = end, reader.line_num + 1
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield range(start, end), len(row), cells[:MAX_COLUMNS]


def _headers(lines: list[str], separator: str, keys: set[str]) -> Iterator[Header]:
    """Yield each of the first rows that could be the header."""
    plain, rows = separator != " ", list(islice(_rows(lines, separator), HEADER_ROWS))
    shapes = [[len(c) // 5 if NUMBER.fullmatch(c) else -1 for c in cells] for *_, cells in rows]
    numeric = [max(shape) >= 0 for shape in shapes]
    for at, (span, _, names) in enumerate(rows):
        if names[0].startswith("#"):  # as numpy.savetxt and gnuplot write a header
            first = names[0].lstrip("# ")
            names = [first] * bool(plain or first) + names[1:]
        known = len({column_key(name) for name in names} & keys) if keys else 0
        if not names or (not known and (numeric[at] or names[0][:1].isdigit())):
            continue
        times = [n for n, name in enumerate(names) if column_key(name) in keys or _is_time(name)]
        after, second = at + 1, []
        if after < len(rows) and not numeric[after] and _is_second(rows[after][2], names, times):
            span, second, after = range(span.start, rows[after][0].stop), rows[after][2], after + 1
        below = rows[after:]
        fitting = sum(len(cells) <= len(names) <= width for _, width, cells in below)
        fits, leads = 2 * fitting >= len(below), not below or numeric[after]
        if known or (fits and (times or leads) and (any(numeric[after:]) or not any(numeric))):
            merit = (known > 0, fits, known, bool(times), leads, len(names) > 1, plain, len(names))
            data = [row for row in range(after, len(rows)) if numeric[row]]
            usual = {tuple(shapes[row]) for row in data if rows[row][1] >= len(names)} if at else ()
            strays = [rows[row][0].start for row in range(at) if tuple(shapes[row]) in usual]
            above = "".join(lines[: span.start - 1])
            cells = [rows[row][2] for row in data]
            yield Header(merit, separator, span, names, times, second, strays, above, cells)


def _is_time(name: str) -> bool:
    return time_rank(name) is not None


def _is_second(cells: list[str], names: list[str], times: list[int]) -> bool:
    """Whether a row gives the radixes or the units of the columns."""
    has_unit = len(cells) <= len(names) and any(is_unit(cells[n]) for n in times if n < len(cells))
    return (has_unit and cells != names) or bool(_RADIXES.fullmatch(" ".join(cells)))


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
