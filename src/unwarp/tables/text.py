"""What delimited text and JSON Lines share: feeding `split.c`, and blocks of text cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.model import Bytes, Ints, Records
from unwarp.native import call
from unwarp.tables.cells import Cells
from unwarp.tables.source import Text
from unwarp.tables.table import Block

ROW = np.dtype([(name, "i8") for name in ("offset", "line", "cells", "filled", "problem")])

Room = TypeVar("Room", bound=tuple[object, ...])


@dataclass
class TextBlock(Block):
    """`starts` and `ends` have a line for each column."""

    label: str
    names: Sequence[str]
    rows: Records  # of ROW
    text: Bytes
    starts: Ints
    ends: Ints

    def __post_init__(self) -> None:
        self.offsets = self.rows["offset"]

    def place(self, row: int) -> str:
        return f"{self.label}:{self.rows['line'][row]}"

    def cells(self, column: int) -> Cells:
        return Cells(self.text, self.starts[column], self.ends[column])


def split(
    text: Text, function: str, capacity: int, room: Callable[[int], Room]
) -> Iterator[tuple[Records, Bytes, Room]]:
    """Yield rows, the text of their cells, and the last arguments of the C function.

    `room` makes those arguments, given the size of the text.
    """
    pending, offset, state = b"", text.start, np.array([0, 1], np.int64)
    chunks = text.chunks()
    ahead = next(chunks, None)
    while ahead is not None:
        pending, ahead = pending + ahead, next(chunks, None)
        count, state[0] = capacity, 0
        while count == capacity:
            rows, cells = np.empty(capacity, ROW), np.empty(len(pending), np.uint8)
            rest = room(len(pending))
            is_last = int(ahead is None)
            count = call(
                function, pending, len(pending), is_last, state, cells, rows, capacity, *rest
            )
            rows = rows[:count]
            rows["offset"] = offset + text.file_bytes(pending, rows["offset"])
            if count:
                yield rows, cells, rest
        offset += int(text.file_bytes(pending, state[:1])[0])
        pending = pending[state[0] :]
        if len(pending) > limits.ROW_BYTES:
            raise UnwarpError(
                f"{text.source.label}:{state[1]}",
                f"this row is longer than {limits.ROW_BYTES >> 20} MiB",
                "Look for a quote that is never closed.",
            )
