"""CSV as people save it: any common separator, with titles and notes above the header.

Each line is brought into the one form that Arrow parses, so that its number stays known.
"""

import re
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from unwarp.decode.arrays import texts, to_arrow, to_numpy
from unwarp.finding import Diagnosis, Findings, Verdict
from unwarp.guesses.tables import STUMP_ROWS
from unwarp.model import Ints
from unwarp.schema import column_key
from unwarp.tables.cells import joined, lengths, matches, only
from unwarp.tables.layout import find_header, is_stump
from unwarp.tables.source import Text, Window
from unwarp.tables.table import COMMENT, CUT_ROW, NOTES, Block, Table

_QUOTED = '"(?:[^"]|"")*"'
_QUOTE_TWICE = 'Inside quotes, write a quote twice: "5"" disk".'
_STRAYS = Diagnosis(
    "skipped-lines/rows-above-header",
    Verdict.UNEXPLAINED,
    "Some rows of a table stand above its header.",
    "They have text and numbers in the same columns as the rows below it.",
    "They were left out. If they belong to this run, move the header above them.",
)


class DelimitedTable(Table):
    """A CSV file. `expected` names the columns that may hold times."""

    def __init__(self, text: Text, expected: Collection[str]) -> None:
        self.source, self._text = text.source, text
        keys = {column_key(name) for name in expected}
        self._header = find_header(text, keys)
        self.names, mark = self._header.names, self._header.separator
        self._ends_in_clock = column_key(self.names[-1]) in keys
        self.has_decimal_commas = mark != ","
        self._mark = mark.replace(" ", "\t")  # in tidy rows
        self._blanks = " \t\u00a0".replace("\t" * (mark == "\t"), "")
        blank, ends = f"[{self._blanks}]", rf"{mark}\r\n" + "\t" * (mark == " ")
        solid = f"[^{ends}{self._blanks}]"
        self._cell = f'(?:{_QUOTED}|[^"{ends}{self._blanks}](?:[^{ends}]*{solid})?|)'
        self._gap = f"{blank}*[ \t]{blank}*" if mark == " " else f"{blank}*[{mark}]{blank}*"
        self._opening = f'{blank}*(?:{self._cell}{self._gap})*"(?:[^"]|"")*'

    def blocks(self) -> Iterator[Block]:
        found = Findings(self.source.findings)
        for window in self._text.windows(found):
            rows, starts = self._rows(window, found)
            if not len(rows):
                continue
            names = [str(at) for at in range(len(self.names))]
            table = csv.read_csv(
                pa.BufferReader(data := joined(rows, "\n")),
                csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
                csv.ParseOptions(delimiter=self._mark, newlines_in_values=True),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            columns = [column.combine_chunks() for column in table.columns]
            for at in self._header.hexadecimal:
                columns[at] = pc.replace_substring_regex(columns[at], "^([[:xdigit:]]+)$", r"0x\1")
            if window.is_open and self._ends_in_stump(window, starts[-1], columns[-1]):
                found.add(CUT_ROW.at(window.place(starts[-1])))
                columns, starts = [column[:-1] for column in columns], starts[:-1]
            if len(starts):
                yield Block(self, columns, window.offsets(starts), window.lines(starts))
        self.findings = found.worst_first()

    def _ends_in_stump(self, window: Window, start: int, cells: pa.Array) -> bool:
        ending = window.data[start:-1]
        if re.search(rb'[\r\n]|"$', ending):  # a later line is the last, or a quote closes it
            return False
        *above, cell = cells[-STUMP_ROWS:].to_pylist()
        return bool(self.source.findings) or is_stump(cell, above, self._ends_in_clock)

    def _edges(self, window: Window, found: Findings) -> Ints:
        """Return where each whole row starts, and the last one ends. Quotes may hold newlines."""
        edges, end = window.edges, 0
        if b'"' not in window.data:
            return edges
        lines, kept = window.between(edges), np.ones(len(edges), bool)
        opening = np.flatnonzero(matches(lines, self._opening))
        if len(opening):
            inside = f'(?:[^"]|"")*(?:"{self._gap}{self._opening})?'
            closing = np.append(np.flatnonzero(~matches(lines, inside)), len(lines))
        for first in opening.tolist():
            if first >= end:
                end = closing[closing.searchsorted(first, "right")] + 1
                kept[first + 1 : end + (end > len(lines))] = False
        if window.is_last and not kept[-1]:
            start = edges[kept][-1]
            rest = window.data[start:].decode()
            if not window.is_open or re.search(rf"[\r\n](\d|[^\r\n]*{self._gap}\d)", rest):
                raise window.error(start, "a quote is never closed", _QUOTE_TWICE)
            found.add(CUT_ROW.at(window.place(start)))
        return edges[kept]

    def _rows(self, window: Window, found: Findings) -> tuple[pa.Array, Ints]:
        """Return the rows of data, each with as many cells as the header, and their starts."""
        edges, width, mark = self._edges(window, found), len(self.names), f"[{self._mark}]"
        starts, window.used, has_quotes = edges[:-1], int(edges[-1]), b'"' in window.data
        has_blanks = any(blank.encode() in window.data for blank in self._blanks)
        written = pc.utf8_trim(window.between(edges), self._blanks + "\r\n")
        rows = masked = self._tidy(written, has_quotes) if has_blanks else written
        if has_quotes:
            holder = f'(^|{mark})"(?:[^"{self._mark}]|"")*{mark}(?:[^"]|"")*"'
            masked = pc.replace_substring_regex(rows, holder, r"\1q")
        cells = filled = to_numpy(pc.count_substring(masked, self._mark)) + 1
        if (cells != width).any():
            if self._header.separator == " ":  # blanks at the end stand before an empty cell
                cells = cells + matches(window.between(edges), r".*[ \t][\r\n]+")
            rows, masked = (
                pc.replace_substring_regex(each, f'(?:{mark}(?:"")?)+$', "")
                for each in (rows, masked)
            )
            filled = to_numpy(pc.count_substring(masked, self._mark)) + 1
            lacking = pc.binary_repeat(texts([self._mark])[0], to_arrow((width - filled).clip(0)))
            rows = pc.binary_join_element_wise(rows, lacking, texts([""])[0])
        lines, fits = window.lines(starts), (cells >= width) & (filled <= width)
        used = lengths(rows) > 3 * np.maximum(cells, width)
        used[~used] = ~matches(only(rows, ~used), f'(?:"")?(?:{mark}(?:"")?)*')
        comments = ~(fits & (width > 1))
        comments[comments] = matches(only(rows, comments), COMMENT)
        kept = used & ~comments & (lines >= self._header.lines.stop)
        strays = np.isin(lines, self._header.strays) & ~comments
        notes = used & ~kept & ~strays & ~np.isin(lines, self._header.lines)
        for kind, chosen in ((_STRAYS, strays), (NOTES, notes)):
            if chosen.any():
                found.add(kind.at_many(map(window.place, starts[chosen]), int(chosen.sum()), None))
        if has_quotes:
            sound = matches(written, f"(?:{self._cell}{self._gap})*{self._cell}")
            for start in starts[kept & ~sound]:
                raise window.error(start, "text follows a closing quote", _QUOTE_TWICE)
        if window.is_open and window.used == len(window.data) and kept[-1] and cells[-1] < width:
            found.add(CUT_ROW.at(window.place(starts[-1])))
            kept[-1] = False
        for row in np.flatnonzero(kept & ~fits):
            raise window.error(starts[row], *self._misfit(cells[row], filled[row]))
        return only(rows, kept), starts[kept]

    def _tidy(self, rows: pa.Array, has_quotes: bool) -> pa.Array:
        """Take away the blanks around cells."""
        blank, (mark, nothing) = f"[{self._blanks}]", texts([self._mark, ""])
        is_spaced = self._header.separator == " "
        untidy = f".*(?:{blank}[{self._mark}]|[{self._mark}]{blank}).*"
        if not is_spaced and not matches(rows, untidy).any():
            return rows
        if has_quotes:
            ended = pc.binary_join_element_wise(rows, nothing, mark)
            rows = pc.replace_substring_regex(ended, f"({self._cell}){self._gap}", rf"\1{mark}")
            return pc.utf8_slice_codeunits(rows, 0, -1)
        lists = pc.ascii_split_whitespace(rows) if is_spaced else pc.split_pattern(rows, self._mark)
        cells = pc.utf8_trim(lists.values, self._blanks)
        return pc.binary_join(pa.ListArray.from_arrays(lists.offsets, cells), mark)

    def _misfit(self, cells: int, filled: int) -> tuple[str, str]:
        header = f"the header on line {self._header.lines.start} has {len(self.names)} cells"
        if cells < len(self.names):
            cause = f'column "{self.names[cells]}" is missing: {header} and this row {cells}'
            return cause, "Complete the row, or remove it."
        cause = f"column {filled} has no name: {header} and this row {filled}"
        return cause, "Name every column, and put quotes around text that holds the separator."
