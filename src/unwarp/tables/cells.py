"""A column of cells, as spans of one buffer of UTF-8, and what can be done to all at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unwarp.model import Bytes, Ints
from unwarp.native import call

Counters = NDArray[np.uint64]
ANY_GROUPS = 1


class Kind(IntFlag):
    """What a cell holds; mirrored in `cells.c`. A column's kinds are joined with `|`."""

    EMPTY = 1
    UNSIGNED = 2
    NEGATIVE = 4  # its value is in two's complement
    HEX = 8
    REAL = 16
    TEXT = 32
    NUL = 64  # text with a zero byte in it


@dataclass(frozen=True)
class Cells:
    """One cell for each row. Every span lies inside `text`."""

    text: Bytes
    starts: Ints
    ends: Ints

    @classmethod
    def of_rows(cls, rows: NDArray[Any], lengths: Ints | int) -> Cells:
        """Return the first `lengths` bytes of each item of an array."""
        starts = np.arange(len(rows)) * rows.itemsize
        return cls(np.ascontiguousarray(rows).view(np.uint8), starts, starts + lengths)

    @classmethod
    def of_numbers(cls, values: NDArray[Any], blank: NDArray[np.bool_] | None = None) -> Cells:
        """Return numbers in decimal, and an empty cell where `blank` is set."""
        if values.dtype == np.int64:  # NumPy takes ten times as long
            text, lengths = np.empty(len(values), "S20"), np.empty(len(values), np.int64)
            call("table_decimals", np.ascontiguousarray(values), len(values), text, lengths)
        else:
            text = values.astype("S")
            lengths = np.strings.str_len(text)
        return cls.of_rows(text, lengths if blank is None else lengths * ~blank)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> str:
        return self.text[self.starts[row] : self.ends[row]].tobytes().decode(errors="replace")

    @property
    def lengths(self) -> Ints:
        return self.ends - self.starts

    def take(self, rows: NDArray[Any]) -> Cells:
        return Cells(self.text, self.starts[rows], self.ends[rows])

    def _call(self, name: str, *arguments: Any) -> int:
        starts, ends = np.ascontiguousarray(self.starts), np.ascontiguousarray(self.ends)
        return call(name, self.text, starts, ends, len(self), *arguments)

    def numbers(self, groups: int = 0) -> tuple[Bytes, Counters]:
        """Return each cell's `Kind`, and its value if that is whole.

        `groups` is the first byte of the mark between thousands, or `ANY_GROUPS` for a column
        known to be whole, which reads `1,234,567` and `12.0` too.
        """
        kinds, values = np.empty(len(self), np.uint8), np.empty(len(self), np.uint64)
        self._call("table_numbers", groups, kinds, values)
        return kinds, values

    def reals(self) -> NDArray[np.float64]:
        """Return the values of cells that are all decimal numbers."""
        width = int(self.lengths.max(initial=1))
        padded = np.zeros(len(self) * width, np.uint8)
        self._call("table_scatter", padded, len(padded), np.arange(len(self)) * width)
        return padded.view(f"S{width}").astype(np.float64)

    def distinct(self) -> tuple[Ints, Cells]:
        """Return each cell's position among the distinct cells, and those."""
        slots = np.zeros(2 << len(self).bit_length(), np.int64)
        codes, firsts = np.empty((2, len(self)), np.int64)
        count = self._call("table_distinct", slots, len(slots), codes, firsts)
        return codes, self.take(firsts[:count])

    def quoted(self) -> Cells:
        """Return the cells as comma-separated text must spell them."""
        text = np.empty(2 * int(self.lengths.sum()) + 2 * len(self), np.uint8)
        edges = np.zeros(len(self) + 1, np.int64)
        self._call("table_quote", text, edges)
        return Cells(text, edges[:-1], edges[1:])


def joined(parts: Sequence[Cells | bytes], count: int) -> Cells:
    """Return `count` cells, each made of its row's parts. Bytes are repeated in every row."""
    zeros = np.zeros(count, np.int64)
    columns = [
        part
        if isinstance(part, Cells)
        else Cells(np.frombuffer(part, np.uint8), zeros, zeros + len(part))
        for part in parts
    ]
    lengths = sum((column.lengths for column in columns), zeros)
    ends = np.cumsum(lengths)
    text, positions = np.empty(int(lengths.sum()), np.uint8), ends - lengths
    for column in columns:
        column._call("table_scatter", text, len(text), positions)
    return Cells(text, ends - lengths, ends)


def csv_rows(columns: Sequence[Cells]) -> bytes:
    """Return the rows as comma-separated lines."""
    parts: list[Cells | bytes] = [part for column in columns for part in (column.quoted(), b",")]
    return joined([*parts[:-1], b"\n"], len(columns[0])).text.tobytes()
