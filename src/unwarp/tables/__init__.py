"""Tables that people save: CSV, JSON Lines, Parquet, xlsx, VCD and fixed binary records.

Arrow parses text with every column stated to be a string. Numbers are read from those, so that
no counter passes through a float. `names`, `layout` and this module do not import pyarrow.
"""

import re
from collections.abc import Collection
from os import PathLike
from typing import TYPE_CHECKING

from unwarp.errors import UnwarpError

if TYPE_CHECKING:
    from unwarp.tables.table import Table

PARQUET, ZIP = b"PAR1", b"PK\3\4"
#: A comment, or the fence around pasted text.
COMMENT = r"(?:#|//|```)[^\r\n]*"
_FIRST_LINES = 20
_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")


def is_text(head: str) -> bool:
    """A serial line may add a few zeros, and damage a long run of them."""
    rest = re.sub("\0{16,}", "", head) if "\n" in head else head
    return 100 * rest.count("\0") <= len(rest)


def is_named_as_table(path: str | PathLike[str]) -> bool:
    return str(path).lower().removesuffix(".gz").endswith(_SUFFIXES)


def is_vcd(head: str) -> bool:
    """sigrok may put a line of its own in front."""
    keywords = "date|version|timescale|scope|var|comment"
    return bool(re.match(rf"(META [^\n]*\n)*\s*\$({keywords})\s.*?\$end\s+\$", head, re.DOTALL))


def is_json(head: str) -> bool:
    """Whether a text starts with an object, or most of its first lines are one."""
    lines = head.strip().split("\n", _FIRST_LINES)[:_FIRST_LINES]
    objects = sum(bool(re.fullmatch(r'\s*\{\s*".*\}\s*', line)) for line in lines)
    return 2 * objects > len(lines) or bool(re.match(rf"(?>[\s\x1e]|{COMMENT})*+(\[\s*)?\{{", head))


def open_table(
    path: str | PathLike[str], layout: str | None = None, expected: Collection[str] = ()
) -> "Table":
    """Open a file, or standard input for `-`. Binary records need a `layout`.

    `expected` names the columns that may hold times. Any of them tells the header from a title.
    """
    from unwarp.tables import binary, delimited, json_lines, parquet, vcd, workbook
    from unwarp.tables.source import Source, Text

    source = Source(path)
    if layout is not None:
        return binary.BinaryTable(source, layout)
    magic = source.read(0, len(ZIP))
    if magic.startswith(PARQUET):
        return parquet.ParquetTable(source)
    if magic.startswith(ZIP):
        return workbook.WorkbookTable(source, expected)
    text = Text(source)
    if not text.head.strip():
        raise UnwarpError(source.label, "is empty")
    if is_vcd(text.head):
        return vcd.VcdTable(text)
    if is_json(text.head):
        return json_lines.JsonLinesTable(text)
    return delimited.DelimitedTable(text, expected)
