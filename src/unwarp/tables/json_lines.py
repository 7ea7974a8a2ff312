"""JSON Lines: an object for each row. Every key that any row has is a column.

Numbers stay text until they are asked for, so that none passes through a float.
"""

from collections.abc import Iterator

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.model import Ints, Records
from unwarp.tables.cells import Cells
from unwarp.tables.source import Text
from unwarp.tables.table import MAX_COLUMNS, Block, Table
from unwarp.tables.text import TextBlock, split

_BLOCK_ROWS = 8192


class JsonLinesTable(Table):
    """Opening it reads the file once, to learn its keys."""

    def __init__(self, text: Text) -> None:
        self.source, self._text = text.source, text
        self._columns: dict[str, int] = {}
        for _ in self._members():
            if len(self._columns) > MAX_COLUMNS:
                raise UnwarpError(self.source.label, f"has more than {MAX_COLUMNS} different keys")
        self.names = list(self._columns)

    def _members(self) -> Iterator[tuple[Records, Ints, Cells]]:
        """Yield rows, and the column and the value of each of their members."""

        def room(size: int) -> tuple[Ints]:
            return (np.empty((size // 4, 3), np.int64),)

        for rows, text, (marks,) in split(self._text, "table_split_json", _BLOCK_ROWS, room):
            if rows["problem"][-1]:
                raise UnwarpError(
                    f"{self.source.label}:{rows['line'][-1]}",
                    "this row is not a whole JSON object",
                    'Each line must look like {"ticks": 1250, "event": "dma_start"}.',
                )
            name_starts, value_starts, ends = marks[: rows["cells"][-1]].T
            codes, keys = Cells(text, name_starts, value_starts).distinct()
            known = self._columns
            columns = [known.setdefault(keys[at].strip(), len(known)) for at in range(len(keys))]
            yield rows, np.array(columns, np.int64)[codes], Cells(text, value_starts, ends)

    def blocks(self) -> Iterator[Block]:
        for rows, columns, values in self._members():
            owners = np.repeat(np.arange(len(rows)), np.diff(rows["cells"], prepend=0))
            starts, ends = np.zeros((2, len(self.names), len(rows)), np.int64)
            starts[columns, owners], ends[columns, owners] = values.starts, values.ends
            block = TextBlock(self.source.label, self.names, rows, values.text, starts, ends)
            if len(lost := np.flatnonzero(starts[columns, owners] != values.starts)):
                cause = f'the key "{self.names[columns[lost[0]]]}" appears twice'
                raise UnwarpError(block.place(owners[lost[0]]), cause, "Rename one of them.")
            yield block
