"""What a scan finds in one stretch of a file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unwarp.jsonscan.patterns import Pattern, Patterns
from unwarp.model import Bytes, Ints, Mask, Records
from unwarp.native import call
from unwarp.values import frozen

if TYPE_CHECKING:
    import pyarrow as pa

VALUE = np.dtype(
    [("start", "i8"), ("end", "i8")]
    + [(name, "i4") for name in ("key_back", "key_size", "state", "kind")]
)


class Kind(IntEnum):
    ABSENT = 0
    NULL = 1
    FALSE = 2
    TRUE = 3
    NUMBER = 4
    STRING = 5
    ARRAY = 6
    OBJECT = 7


class Hole(NamedTuple):
    """Bytes that hold no whole record. With `filler` in their place, the file is sound JSON."""

    start: int
    end: int
    filler: bytes
    at: int  # the first byte that makes no sense, or the file's size
    is_cut: bool  # the file just ends


class Position(NamedTuple):
    """A place between records, from which a scan can go on."""

    offset: int = 0
    needs_comma: bool = False
    frames: bytes = b""  # the containers that are open there


@frozen(eq=False)
class Values:
    """Some values of a chunk. Their offsets count from the start of the file."""

    data: Bytes  # the file's bytes from `offset` on
    offset: int
    rows: Records

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Values:
        return replace(self, rows=self.rows[rows])

    @property
    def starts(self) -> Ints:
        """Where each begins, with its quote or bracket. This identifies it in every chunk."""
        return self.rows["start"]

    @property
    def ends(self) -> Ints:
        """Just past each; -1 for a container that does not close in this chunk."""
        return self.rows["end"]

    @property
    def kinds(self) -> NDArray[np.int32]:
        return self.rows["kind"]

    def spans(self) -> tuple[Ints, Ints]:
        """Return where in `data` each starts and ends, without quotes. Empty if it is not there."""
        quote, is_here = self.kinds == Kind.STRING.value, self._is_here()
        starts, ends = self.starts + quote - self.offset, self.ends - quote - self.offset
        return starts * is_here, ends * is_here

    def text(self) -> pa.Array:
        """Return strings without their escapes, and other values as written. Null stays null."""
        is_valid = self._is_here() & (self.kinds != Kind.NULL.value)
        return _text(self.data, *self.spans(), self.kinds == Kind.STRING.value, is_valid)

    def keys(self) -> pa.Array:
        """Return the key of each that is a member of an object, and begins in this chunk."""
        has_key = self.rows["key_back"] > 0
        starts = (self.starts - self.rows["key_back"] - self.offset) * has_key
        return _text(self.data, starts, starts + self.rows["key_size"], has_key, has_key)

    def owners(self, outer: Values) -> Ints:
        """Return the row of `outer` that each lies in. Its pattern is a prefix of theirs."""
        return outer.starts.searchsorted(self.starts, "right") - 1

    def per(self, outer: Values) -> Values:
        """Return the last one within each of `outer`, which is ABSENT where there is none."""
        chosen = np.full(len(outer), len(self))
        chosen[self.owners(outer)] = np.arange(len(self))
        padded = np.zeros(len(self) + 1, VALUE)
        padded.view(np.int64)[: -VALUE.itemsize // 8] = np.ascontiguousarray(self.rows).view("i8")
        return replace(self, rows=padded.take(chosen))

    def _is_here(self) -> Mask:
        return (self.starts >= self.offset) & (self.ends > 0)


@frozen(eq=False)
class Chunk:
    """Whole records, and all else that begins among them.

    A container around records recurs in each chunk that it reaches into.
    """

    patterns: Patterns
    found: Values
    holes: Sequence[Hole]
    begin: Position
    end: Position

    def __getitem__(self, pattern: Pattern) -> Values:
        """Return a pattern's matches, in the file's order."""
        order, edges = self._by_state
        parts = [order[edges[each] : edges[each + 1]] for each in self.patterns.matches[pattern]]
        rows = parts[0] if len(parts) == 1 else np.sort(np.concatenate(parts))
        return replace(self.found, rows=self.found.rows.take(rows))

    def members(self, outer: Pattern, inner: Sequence[Pattern]) -> list[Values]:
        """Return `self[outer]`, and `per` it each inner pattern, faster. No two may overlap."""
        columns, rows = np.full(len(self.patterns.states), -1), self.found.rows
        for column, pattern in enumerate([outer, *inner]):
            columns[self.patterns.matches[pattern]] = column
        count = sum(np.count_nonzero(rows["state"] == n) for n in self.patterns.matches[outer])
        table = np.zeros((1 + len(inner), count), VALUE)
        call("unwarp_json_members", rows, len(rows), columns, table, int(count))
        return [replace(self.found, rows=each) for each in table]

    @cached_property
    def _by_state(self) -> tuple[Ints, list[int]]:
        count = len(self.patterns.states)
        states = self.found.rows["state"].astype(np.min_scalar_type(count))
        edges = np.bincount(states, minlength=count).cumsum().tolist()
        return states.argsort(kind="stable"), [0, *edges]


def _text(data: Bytes, starts: Ints, ends: Ints, is_string: Mask, is_valid: Mask) -> pa.Array:
    import pyarrow as pa

    out = np.empty(4 * int((ends - starts).sum()), np.uint8)
    edges = np.zeros(len(starts) + 1, np.int32)
    size = call("unwarp_json_text", data, starts, ends, is_string, len(starts), out, edges)
    buffers = (np.packbits(is_valid, bitorder="little"), edges, out[:size].copy())
    return pa.Array.from_buffers(pa.string(), len(starts), [*map(pa.py_buffer, buffers)])
