"""Tables of 64-bit words that move to a nameless temporary file once they are large.

A file is mapped one window at a time, since mapped pages count as the process's memory.
"""

import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.model import Ints

MEMORY_BYTES = 1 << 20  # of one table
_WINDOW_BYTES = 8 << 20


def grouped(groups: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each value, and the rows that have it."""
    order = np.argsort(groups, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(order) else ():
        yield int(groups[rows[0]]), rows


class Spool:
    """Rows are added at the end, and read by their numbers."""

    def __init__(self, width: int) -> None:
        self.width, self._count = width, 0
        self._held = [np.zeros((0, width), np.int64)]
        self._file: IO[bytes] | None = None

    def __len__(self) -> int:
        return self._count

    def add(self, rows: Ints) -> None:
        self._held.append(np.ascontiguousarray(rows))
        self._count += len(rows)
        if self._count * self.width * 8 > MEMORY_BYTES:
            try:
                if not self._file:
                    self._file = tempfile.TemporaryFile(prefix="unwarp-")  # noqa: SIM115
                    weakref.finalize(self, self._file.close)
                self._file.seek(0, 2)
                self._file.writelines(each.data for each in self._held if len(each))
                self._file.flush()
            except OSError as error:
                cause = f"cannot hold the events of a rule: {error.strerror}"
                advice = "Set TMPDIR to a folder with about 150 bytes free for each event."
                raise UnwarpError(tempfile.gettempdir(), cause, advice) from None
            self._held.clear()

    def view(self, begin: int = 0, end: int | None = None) -> Ints:
        """Return consecutive rows, without reading them yet."""
        end = self._count if end is None else min(end, self._count)
        if not self._file:
            self._held = [np.concatenate(self._held)] if len(self._held) > 1 else self._held
            return self._held[0][begin:end]
        shape = end - begin, self.width
        return np.memmap(self._file, np.int64, "r+", begin * self.width * 8, shape)

    def read(self, begin: int, into: Ints) -> None:
        """Copy consecutive rows. For a few, that costs less than mapping them."""
        if self._file:
            os.preadv(self._file.fileno(), [into.data], begin * self.width * 8)
        else:
            into[:] = self.view(begin, begin + len(into))

    def take(self, rows: Ints) -> Ints:
        if not self._file:
            return self.view().take(rows, 0)
        step, found = _WINDOW_BYTES // 8 // self.width, np.empty((len(rows), self.width), np.int64)
        if len(rows) and (end := int(rows.max()) + 1) - (begin := int(rows.min())) <= step:
            if end - begin == len(rows) and (rows[1:] > rows[:-1]).all():
                self.read(begin, found)
                return found
            return self.view(begin, end).take(rows - begin, 0)
        for window, own in grouped(rows // step):
            is_run = own[-1] - own[0] < len(own)
            taken = self.view(window * step, (window + 1) * step).take(rows[own] % step, 0)
            found[slice(own[0], own[-1] + 1) if is_run else own] = taken
        return found


class Bins:
    """Rows are added with the number of a bin, and read bin by bin in the order of their coming."""

    def __init__(self, width: int, count: int) -> None:
        self.count, self._spool, self._edges = count, Spool(width), list[Ints]()

    def __len__(self) -> int:
        return len(self._spool)

    def add(self, rows: Ints, bins: Ints) -> None:
        self._edges.append(np.append(len(self), np.bincount(bins, None, self.count)).cumsum())
        order = np.argsort(bins.astype(np.min_scalar_type(self.count)), kind="stable")
        self._spool.add(rows.take(order, 0))

    def __getitem__(self, number: int) -> Ints:
        spans = [edges[number : number + 2].tolist() for edges in self._edges]
        found, done = np.empty((sum(b - a for a, b in spans), self._spool.width), np.int64), 0
        for begin, end in spans:
            if begin < end:
                self._spool.read(begin, found[done : (done := done + end - begin)])
        return found


def copied(values: Ints) -> Ints:
    """Return a copy of a spool's whole view, and leave none of its pages in memory."""
    mapping = getattr(values, "_mmap", None)
    copy, step = np.empty(len(values), np.int64), _WINDOW_BYTES // 8
    for at in range(0, len(values), step):
        copy[at : at + step] = values[at : at + step]
        if mapping is not None:
            mapping.madvise(mmap.MADV_DONTNEED)
    return copy
