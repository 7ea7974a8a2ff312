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
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Verdict
from unwarp.guesses.tables import STUMP_ROWS
from unwarp.model import Ints, Mask
from unwarp.schema import column_key
from unwarp.tables import COMMENT
from unwarp.tables.cells import from_base, joined, lengths, matches, only
from unwarp.tables.exports import export_of
from unwarp.tables.layout import NUMBER, find_header, is_stump
from unwarp.tables.names import time_rank
from unwarp.tables.source import Text, Window
from unwarp.tables.table import BAD_ROW, NOTES, Block, Skipped, TextBlock, TextTable

_QUOTED = '"(?:[^"]|"")*"'
_QUOTE_TWICE = 'Inside quotes, write a quote twice: "5"" disk".'
_STRAYS = Diagnosis(
    "skipped-lines/rows-above-header",
    Verdict.UNEXPLAINED,
    "Some rows of a table stand above its header.",
    "They have text and numbers in the same columns as the rows below it.",
    "They were left out. If they belong to this run, move the header above them.",
)


_Rows = tuple[list[pa.Array], Ints, Ints]  # the columns, and where each row starts and stops


def _holds(data: bytes, text: bytes) -> bool:
    """A single byte is looked for ten times as fast, and one that is absent settles it."""
    return all(byte in data for byte in set(text)) and text in data


class DelimitedTable(TextTable):
    """A CSV file. `expected` names the columns that may hold times."""

    def __init__(self, text: Text, expected: Collection[str]) -> None:
        self.source, self.text = text.source, text
        if not (header := find_header(text.head, expected)):
            advice = "Start it with a header, such as: ticks,event,id"
            raise UnwarpError(text.source.label, "has no row that names its columns", advice)
        self._header, mark, last = header, header.separator, header.names[-1]
        self.names, self.radixes, self.ticks_ns, self.analyser = export_of(header)
        self._ends_in_clock = column_key(last) in map(column_key, expected) or time_rank(last) == 0
        top = re.split(r"\r\n?|\n", text.head, maxsplit=header.lines.stop)[: header.lines.stop - 1]
        strays = set(header.strays)
        #: The header and the titles, which may come again.
        self._top = [line.strip() for at, line in enumerate(top, 1) if at not in strays]
        self.has_decimal_commas = mark != ","
        self._mark = mark.replace(" ", "\t")  # in tidy rows
        self._blanks = " \t\u00a0".replace("\t" * (mark == "\t"), "")
        blank, ends = f"[{self._blanks}]", rf"{mark}\r\n" + "\t" * (mark == " ")
        solid = f"[^{ends}{self._blanks}]"
        self._cell = f'(?:{_QUOTED}|[^"{ends}{self._blanks}](?:[^{ends}]*{solid})?|)'
        self._gap = f"{blank}*[ \t]{blank}*" if mark == " " else f"{blank}*[{mark}]{blank}*"
        self._opening = f'{blank}*(?:{self._cell}{self._gap})*"(?:[^"]|"")*'

    def _read(self) -> Iterator[Block]:
        found = Skipped(self.source.findings)
        for window in self.text.windows(found):
            columns, starts, stops = self._plain(window) or self._any(window, found)
            if not len(starts):
                continue
            is_cut = window.is_open and self._ends_in_stump(window, starts[-1], columns[-1])
            for at, base in self.radixes.items():
                columns[at] = from_base(columns[at], base)
            block = TextBlock.of(self, columns, window, starts, stops)
            if is_cut:
                found.cut(window, starts[-1])
                block = block.only(starts < starts[-1])
            if len(block):
                yield block
        self.findings, self.holes = found.worst_first(), found.holes

    def spans(self, block: Block, column: int) -> tuple[Ints, Ints]:
        assert isinstance(block, TextBlock)
        rows = block.window.between(np.append(block.starts, block.stops[-1]))
        lead = f"[{self._blanks}]*" + f"{self._cell}{self._gap}" * column
        found = pc.extract_regex(rows, f"^(?P<lead>{lead})(?P<own>{self._cell})")
        starts = block.starts + lengths(found.field("lead"))
        quotes = to_numpy(pc.starts_with(own := found.field("own"), '"'))
        offsets = block.window.offsets
        return offsets(starts + quotes), offsets(starts + lengths(own) - quotes)

    def _parsed(self, data: pa.Buffer) -> list[pa.Array]:
        names = [str(at) for at in range(len(self.names))]
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
            csv.ParseOptions(delimiter=self._mark, newlines_in_values=True),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
        return [column.combine_chunks() for column in table.columns]

    def _plain(self, window: Window) -> _Rows | None:
        """Read a window as it stands, if each of its lines is a row that needs no tidying."""
        data, width = window.data, len(self.names)
        edges = window.edges[: len(window.edges) - (window.is_last and not window.is_open)]
        marks = ['"', *self._blanks, *filter(None, self._top)]
        if window.line < self._header.lines.stop or self._header.separator == " " or width == 1:
            return None
        if len(edges) < 2 or any(_holds(data, mark.encode()) for mark in marks):
            return None
        try:
            columns = self._parsed(pa.py_buffer(data)[: edges[-1]])
        except pa.ArrowInvalid:
            return None
        if len(columns[0]) < len(edges) - 1 or not lengths(columns[0]).all():
            return None
        window.used = int(window.edges[-1])
        return columns, edges[:-1], edges[1:]

    def _any(self, window: Window, found: Skipped) -> _Rows:
        rows, starts, stops = self._rows(window, found)
        return self._parsed(joined(rows, "\n")) if len(rows) else [], starts, stops

    def _ends_in_stump(self, window: Window, start: int, cells: pa.Array) -> bool:
        ending = window.data[start:-1]
        if re.search(rb'[\r\n]|"$', ending):  # a later line is the last, or a quote closes it
            return False
        *above, cell = cells[-STUMP_ROWS:].to_pylist()
        return bool(self.source.findings) or is_stump(cell, above, self._ends_in_clock)

    def _edges(self, window: Window, found: Skipped) -> Ints:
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
            found.cut(window, start)
        return edges[kept]

    def _rows(self, window: Window, found: Skipped) -> tuple[pa.Array, Ints, Ints]:
        """Return the rows of data, each with as many cells as the header, and where they lie."""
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
        is_open = np.zeros(len(rows), bool)
        is_open[-1:] = window.is_open and window.used == len(window.data)
        comments = self._are_notes(written, fits, is_open)
        kept = used & ~comments & (lines >= self._header.lines.stop)
        strays = np.isin(lines, self._header.strays)
        strays[strays] = ~matches(only(written, strays), COMMENT)
        notes = used & ~kept & ~strays & ~np.isin(lines, self._header.lines)
        for kind, chosen in ((_STRAYS, strays), (NOTES, notes)):
            if chosen.any():
                found.add(kind.at_many(map(window.place, starts[chosen]), int(chosen.sum()), None))
        sound = np.ones(len(rows), bool)
        if has_quotes:
            sound = matches(written, f"(?:{self._cell}{self._gap})*{self._cell}")
        for row in np.flatnonzero(is_open & kept & sound & (cells < width)):
            found.cut(window, starts[row])
            kept[row] = False
        if len(bad := np.flatnonzero(kept & ~(fits & sound))):
            if not self.spares(len(bad), int(kept.sum())):
                row = bad[0]
                quoting = "text follows a closing quote", _QUOTE_TWICE
                wrong = self._misfit(cells[row], filled[row]) if sound[row] else quoting
                raise window.error(starts[row], *wrong)
            found.damage(BAD_ROW, window, starts[bad], edges[1:][bad])
            kept[bad] = False
        return only(rows, kept), starts[kept], edges[1:][kept]

    def _are_notes(self, lines: pa.Array, fits: Mask, is_open: Mask) -> Mask:
        """Tell which lines are comments, prose, or the header again. The last may be a cut row."""
        is_spaced, top = self._header.separator == " ", texts(self._top)
        notes = ~fits | is_spaced | (len(self.names) == 1)
        odd, edge = only(lines, notes), self._gap
        has_number = matches(odd, f'(?:.*{edge})?"?(?:{NUMBER.pattern})"?(?:{edge}.*)?')
        # A line that begins with a number is what is left of a row, unless words follow.
        is_prose = ~has_number & ~matches(odd, rf'"?[+-]?\d[^ ]*(?:{edge}.*)?') & ~is_open[notes]
        is_prose &= ~fits[notes] | matches(odd, ".* .*")
        notes[notes] = is_prose | matches(odd, COMMENT)
        if (alike := np.isin(lengths(lines), lengths(top))).any():
            notes[alike] |= to_numpy(pc.is_in(only(lines, alike), top))
        return notes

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
