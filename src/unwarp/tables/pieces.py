"""A table whose bytes come a piece at a time. Its form is told once, from its first rows."""

import codecs
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Findings, Place
from unwarp.guesses.tables import HEADER_ROWS, STUMP_ROWS
from unwarp.schema import column_key
from unwarp.tables import PARQUET, ZIP, is_json, is_vcd
from unwarp.tables.binary import BinaryTable
from unwarp.tables.cells import matches
from unwarp.tables.delimited import DelimitedTable
from unwarp.tables.json_lines import JsonLinesTable
from unwarp.tables.layout import find_header
from unwarp.tables.source import Source, Text, Window
from unwarp.tables.table import BAD_ROW, CUT_ROW, Block, Table, TextTable

_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_WHOLE_FILES = (PARQUET, ZIP, b"\x1f\x8b")


class _Bytes(Source):
    def __init__(self, label: str, data: bytes) -> None:
        self.label, self.path, self.findings = label, Path(label), ()
        self._data, self.size = data, len(data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


class _Piece(Text):
    """Text that is one window."""

    def __init__(self, label: str, data: bytes, line: int, offset: int, is_open: bool) -> None:
        self.source, self.encoding, self.size = _Bytes(label, b""), "utf-8", offset + len(data)
        text = copy(self)  # with no cycle, a piece is freed as soon as it has been used
        self.window = Window(text, data + b"\n" * is_open, line, offset, is_open, is_open)

    def windows(self, found: Findings) -> Iterator[Window]:
        yield self.window
        found.extend(self.window.garbled())


def holding(table: Table, blocks: Sequence[Block], skips: bool = True) -> Table:
    """Return a table of the same columns that has just these rows. It `skips` any that are bad."""
    own = copy(table)
    vars(own).update(blocks=lambda: iter(blocks), spares=lambda *_: skips, _first=(), findings=())
    return own


class Pieces:
    """`expected` is as for `open_table`. Lines and bytes are counted over all the pieces.

    A bad row is a finding if it `skips`, and else an error.
    """

    def __init__(
        self, label: str, layout: str | None, expected: Collection[str], skips: bool = True
    ) -> None:
        self._label, self._expected, self._skips = label, expected, skips
        self._above = deque[tuple[int, bytes]]()  # the last few pieces, and their first lines
        self._binary = BinaryTable(_Bytes(label, b""), layout) if layout else None
        self._text: TextTable | None = None
        self._decoder: codecs.IncrementalDecoder | None = None
        self._rest, self._line, self._offset, self._starts_file = b"", 1, 0, True
        self._may_have_header = self._has_cr = False
        self.findings: list[Finding] = []  # for the caller to take
        self.whole = b""  # the bytes that the last call has used up

    def add(self, data: bytes, is_last: bool = False) -> Table | None:
        """Return the rows that are whole now, if there are any."""
        self.whole = b""
        if self._binary:
            return self._records(self._binary, self._rest + data, is_last)
        self._rest += self._decoder.decode(data).encode() if self._decoder else data
        if self._starts_file and (len(self._rest) >= len(ZIP) or is_last):
            self._begin_file()
        if self._has_cr and self._rest:
            self._rest, self._has_cr = self._rest.removeprefix(b"\n"), False
        end = max(self._rest.rfind(b"\n"), self._rest.rfind(b"\r")) + 1
        if len(self._rest) - end > limits.ROW_BYTES:
            cause = f"this row does not end within {limits.ROW_BYTES >> 20} MiB"
            raise UnwarpError(self._label, cause, "Describe binary records with --layout.")
        lines = self._rest if is_last else self._rest[:end]
        if self._text and self._may_have_header and lines.strip():
            self._may_have_header = False
            self._require_same(self._text, lines)
        self._text = self._text or self._opened(lines, is_last)
        if not (self._text and lines):
            return None
        if len(lines) == end or not self._ends_in_stump(self._text, lines):
            return self._rows(self._text, lines)
        table = self._rows(self._text, lines[:end]) if end else None
        self.cut()
        return table

    def cut(self) -> None:
        """Drop a half-written row: what comes next, if anything, is the start of a file."""
        if self._rest.strip() and (self._text or self._binary):
            stump = self._rest[:60].decode(errors="replace")
            words = "" if self._binary else f"Line {self._line}: {stump}"
            self.findings.append(CUT_ROW.at(Place(self._label, self._offset, detail=words)))
        if self._text or self._binary:
            self._rest, self._starts_file, self._decoder = b"", True, None

    def _records(self, table: BinaryTable, data: bytes, is_last: bool) -> Table | None:
        end = len(data) - len(data) % table.record_bytes
        self.whole, self._rest, self._offset = data[:end], data[end:], self._offset + end
        if is_last:
            self.cut()
        table.source = _Bytes(self._label, self.whole)
        return holding(table, list(table.blocks())) if end else None

    def _begin_file(self) -> None:
        self._starts_file, self._may_have_header = False, bool(self._text)
        if self._rest.startswith(_WHOLE_FILES):
            cause = "is packed, Parquet or a workbook, which cannot be followed"
            raise UnwarpError(self._label, cause, "Give plain text, or records with --layout.")
        if self._rest.startswith(_WIDE_MARKS):
            self._decoder = codecs.getincrementaldecoder("utf-16")("replace")
            self._rest = self._decoder.decode(self._rest).encode()
        self._rest = self._rest.removeprefix(codecs.BOM_UTF8)

    def _require_same(self, table: Table, lines: bytes) -> None:
        """Refuse a later file that starts with the names of other columns."""
        keys = set(map(column_key, table.names))
        header = find_header(lines[: 1 << 16].decode(errors="replace"), table.names)
        own = (
            list(map(column_key, header.names))
            if isinstance(table, DelimitedTable) and header
            else []
        )
        if keys.intersection(own) and own != list(map(column_key, table.names)):
            cause = f"its columns have changed from {', '.join(table.names)}"
            raise UnwarpError(self._label, cause, "Follow the new file with another command.")

    def _opened(self, lines: bytes, is_last: bool) -> TextTable | None:
        """Titles may come long before the header, so a refusal waits for enough lines."""
        if not lines.strip():
            return None
        text = Text(_Bytes(self._label, lines[: lines.find(b"\n", 1 << 16) + 1 or None]))
        if is_vcd(text.head):
            raise UnwarpError(self._label, "is a VCD, which cannot be followed")
        try:
            if is_json(text.head):
                return JsonLinesTable(text) if re.search(r"\}\s*$", text.head) else None
            table = DelimitedTable(text, self._expected)
            table.salvages = True
            if table.first and any(matches(c, r".*\d.*").any() for c in table.first.columns):
                table.salvages = False
                return table
        except UnwarpError:
            if is_last or lines.count(b"\n") > HEADER_ROWS:
                raise
        return None

    def _ends_in_stump(self, table: TextTable, lines: bytes) -> bool:
        """Only the rows above a last one that has no end show whether it was cut short."""
        line = self._above[0][0] if self._above else self._line
        data, trial = b"".join(data for _, data in self._above) + _in_utf8(lines), copy(table)
        trial.text, trial.findings = _Piece(self._label, data, line, 0, True), list[Finding]()
        with suppress(UnwarpError):
            deque(trial.blocks(), maxlen=0)
        return any(finding.id == CUT_ROW.id for finding in trial.findings)

    def _rows(self, table: TextTable, lines: bytes) -> Table | None:
        is_open = not lines.endswith((b"\n", b"\r"))
        data = _in_utf8(lines)
        self._has_cr = self._rest.endswith(b"\r")  # it may be half of a CRLF
        data += b"\n" * data.endswith(b"\r")
        table.text = piece = _Piece(self._label, data, self._line, self._offset, is_open)
        vars(table)["spares"] = lambda *_: self._skips
        try:
            blocks, unused = list(table.blocks()), len(piece.window.data) - piece.window.used
            self.findings += table.findings
        except UnwarpError as error:
            if not self._skips:
                raise
            place = Place(self._label, self._offset, detail=f"{error}")
            self.findings.append(BAD_ROW.at_many([place], len(piece.window.edges) - 1, None))
            blocks, unused = [], 0
        if unused > limits.ROW_BYTES:
            cause = f"this row does not end within {limits.ROW_BYTES >> 20} MiB"
            raise UnwarpError(f"{self._label}:{self._line}", cause, "Look for an open quote.")
        used = min(len(piece.window.data) - unused, len(data))
        self.whole, self._rest = data[:used], data[used:] + self._rest[len(lines) :]
        self._above += [(self._line, self.whole)] * bool(used)
        self._line += int(piece.window.edges.searchsorted(used, "right")) - 1
        while len(self._above) > 1 and self._line - self._above[1][0] >= STUMP_ROWS:
            self._above.popleft()
        self._offset += used
        if isinstance(table, JsonLinesTable):
            table.names = table.keys
        return holding(table, blocks, self._skips) if blocks else None


def _in_utf8(lines: bytes) -> bytes:
    try:
        lines.isascii() or lines.decode()
    except UnicodeDecodeError:
        return lines.decode("cp1252", "replace").encode()
    return lines
