"""Tables that people save: CSV, JSON Lines and fixed binary records, perhaps gzipped.

Arrow parses text with every column stated to be a string. Numbers are read from those, so that
no counter passes through a float.
"""

import re
from collections.abc import Collection
from os import PathLike

from unwarp.errors import UnwarpError
from unwarp.tables.binary import BinaryTable
from unwarp.tables.delimited import DelimitedTable
from unwarp.tables.json_lines import JsonLinesTable
from unwarp.tables.source import Source, Text
from unwarp.tables.table import COMMENT, Table


def open_table(
    path: str | PathLike[str], layout: str | None = None, expected: Collection[str] = ()
) -> Table:
    """Open a file, or standard input for `-`. Without a `layout` it must be text.

    `expected` names the columns that may hold times. Any of them tells the header from a title.
    """
    if layout is not None:
        return BinaryTable(Source(path), layout)
    text = Text(Source(path))
    if not text.head.strip():
        raise UnwarpError(text.source.label, "is empty")
    if re.match(rf"(?>[\s\x1e]|{COMMENT})*+(\[\s*)?\{{", text.head):
        return JsonLinesTable(text)
    return DelimitedTable(text, expected)
