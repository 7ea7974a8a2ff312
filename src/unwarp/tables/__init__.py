"""Tables that people save: CSV, JSON Lines and fixed binary records.

    table = open_table("events.csv", expected=["ticks"])
    ticks = table.counters(table.column("ticks"))     # a whole column
    for block in table.blocks():                      # or in bounded memory
        own = [block.cells(column) for column in range(len(table.names))]
        write(csv_rows([*own, Cells.of_numbers(times)]))

Text is split by our own C, not by a CSV library, because every message must name the line
of the file, and because no counter may pass through a float.
"""

import re
from collections.abc import Collection
from os import PathLike

from unwarp.errors import UnwarpError
from unwarp.tables.binary import BinaryTable, Layout
from unwarp.tables.cells import Cells, csv_rows
from unwarp.tables.delimited import DelimitedTable
from unwarp.tables.json_lines import JsonLinesTable
from unwarp.tables.source import Source, Text
from unwarp.tables.table import Block, Table

__all__ = ["Block", "Cells", "Table", "csv_rows", "open_table"]


def open_table(
    path: str | PathLike[str], layout: str | None = None, expected: Collection[str] = ()
) -> Table:
    """Open a file, or standard input for `-`. Without a `layout` it must be text.

    `expected` holds column names, any of which tells the header from a title above it.
    """
    if layout is not None:
        return BinaryTable(Source(path), Layout.parse(layout))
    text = Text.of(Source(path))
    head = next(text.chunks(), b"")
    if not head.strip():
        raise UnwarpError(text.source.label, "is empty")
    if re.match(rb"[\s\x1e]*(\[\s*)?\{", head):
        return JsonLinesTable(text)
    return DelimitedTable(text, expected)
