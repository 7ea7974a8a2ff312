"""A sheet of an xlsx workbook, read as the CSV file that it would be.

A copy changes only some cells in that sheet's XML: saving it through a library would lose what
the library does not know, such as charts.
"""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable
from datetime import datetime, time
from pathlib import Path
from typing import Any

import numpy as np

from unwarp.errors import UnwarpError, needing
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.model import Ints
from unwarp.tables.delimited import DelimitedTable
from unwarp.tables.layout import MAX_COLUMNS, find_header
from unwarp.tables.source import CHUNK_BYTES, Source, Text
from unwarp.tables.table import Change, Container

_EXACT_DIGITS = 15  # of a number; a longer one is stored as text
_CELL = re.compile(r'<((?:\w+:)?)c\b([^>]*\br="([A-Z]+\d+)"[^>]*)(?<!/)>(.*?)</\1c>', re.DOTALL)
_OTHER_SHEETS = Diagnosis(
    "skipped-lines/other-sheets",
    Verdict.BENIGN,
    "A workbook has several sheets.",
    "One is read: the first that has a column of times.",
    "The others were left out. To read one, save it as a file of its own.",
)


class _Sheet(Source):
    """A sheet's text, in place of its workbook's bytes."""

    def __init__(self, book: Source, sheet: Any, more: list[Finding]) -> None:
        self.path, self.label, self.findings = book.path, book.label, (*book.findings, *more)
        self.member: str = sheet._worksheet_path
        sheet.reset_dimensions()  # some writers state wrong ones
        lines = []
        for row in sheet.iter_rows(values_only=True):
            cells = [_spelled(value) for value in row[:MAX_COLUMNS]]
            csv.writer(line := io.StringIO(), lineterminator="").writerow(cells)
            lines.append((line.getvalue().encode(errors="replace"), len(cells)))
        width = max((count for _, count in lines), default=0)
        rows = [line + b"," * (width - max(count, 1)) + b"\n" for line, count in lines]
        self._data, self.ends = b"".join(rows), np.cumsum([len(row) for row in rows])
        self.size = len(self._data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


def _spelled(value: object) -> str:
    """openpyxl rounds dates to a millisecond."""
    if isinstance(value, datetime | time):
        return value.isoformat(timespec="milliseconds")
    return "" if value is None else re.sub(r"[\r\n]+", " ", str(value))


class WorkbookTable(DelimitedTable, Container):
    sorts = False

    def __init__(self, source: Source, expected: Collection[str]) -> None:
        try:
            with zipfile.ZipFile(source.path) as archive:
                archive.getinfo("xl/workbook.xml")
        except (KeyError, zipfile.BadZipFile, NotImplementedError, ValueError):
            cause = "is an archive that is no xlsx workbook, or is damaged"
            raise UnwarpError(source.label, cause, "Save or unpack it as CSV.") from None
        with needing("openpyxl", "an xlsx workbook", source.label):
            import openpyxl
        try:
            with warnings.catch_warnings(action="ignore"), source.path.open("rb") as file:
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                self._sheet, self._epoch = _chosen(source, book.worksheets, expected), book.epoch
        except Exception as error:  # its parsers raise all kinds
            raise UnwarpError(source.label, f"cannot be read as a workbook: {error}") from None
        super().__init__(Text(self._sheet), expected)

    def rewrite(self, target: Path, changes: Iterable[Change], order: Ints | None) -> None:
        from openpyxl.utils import get_column_letter

        new: dict[str, str] = {}
        for block, columns in changes:
            rows = (self._sheet.ends.searchsorted(block.offsets, "right") + 1).tolist()
            for at, cells in columns.items():
                names = (f"{get_column_letter(at + 1)}{row}" for row in rows)
                new.update(zip(names, cells.to_pylist(), strict=True))
        with zipfile.ZipFile(self.source.path) as old, zipfile.ZipFile(target, "w") as copy:
            for member in old.infolist():
                data = old.read(member)
                if member.filename == self._sheet.member:
                    data = _CELL.sub(lambda cell: self._changed(cell, new), data.decode()).encode()
                copy.writestr(member, data)
        for name in new:
            cause = f"cell {name} holds a formula, or is stored in a way that cannot be changed"
            raise UnwarpError(self.source.label, cause, "Save it as CSV, or give --to ctf.")

    def _changed(self, cell: re.Match[str], new: dict[str, str]) -> str:
        from openpyxl.utils.datetime import to_excel

        prefix, attributes, name, inside = cell.groups()
        if name not in new or f"<{prefix}f" in inside:
            return cell[0]
        text, is_number = new.pop(name), not re.search(r'\bt="(?!n")', attributes)
        if is_number and ":" in text:
            moment = datetime.fromisoformat(text) if "T" in text else time.fromisoformat(text)
            text = repr(to_excel(moment, self._epoch))
        elif not is_number or len(re.sub(r"\D", "", text).strip("0")) > _EXACT_DIGITS:
            attributes = re.sub(r'\s+t="\w+"', "", attributes) + ' t="inlineStr"'
            inside = f"<{prefix}is><{prefix}t>{text}</{prefix}t></{prefix}is>"
            return f"<{prefix}c{attributes}>{inside}</{prefix}c>"
        return f"<{prefix}c{attributes}><{prefix}v>{text}</{prefix}v></{prefix}c>"


def _chosen(source: Source, sheets: list[Any], expected: Collection[str]) -> _Sheet:
    """Return the first sheet whose header names a time, or else the first."""
    tried = []
    for sheet in sheets:
        place = Place(source.label, detail=f'It is "{sheet.title}".')
        tried.append(_Sheet(source, sheet, [_OTHER_SHEETS.at(place)] * (len(sheets) > 1)))
        header = find_header(tried[-1].read(0, CHUNK_BYTES).decode(errors="replace"), expected)
        if header and header.times and header.rows:
            return tried[-1]
    return tried[0]
