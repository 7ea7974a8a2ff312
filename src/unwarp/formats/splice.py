"""Copy a file with some spans replaced, so that all that a reader does not know survives."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unwarp import native
from unwarp.model import Bytes, Ints, Mask

_WINDOW_BYTES = 1 << 20


class Edits(NamedTuple):
    """Spans of the file, by rising offsets, and the spans of `data` that take their places."""

    offsets: Ints
    sizes: Ints
    data: Bytes
    starts: Ints
    lengths: Ints

    def rows(self, rows: slice | Mask) -> "Edits":
        old, new = (self.offsets[rows], self.sizes[rows]), (self.starts[rows], self.lengths[rows])
        return Edits(*old, self.data, *new)


def replacing(start: int, end: int, data: bytes) -> Edits:
    """Return one edit. An empty span at the end of the file adds to it."""
    offsets, sizes, starts, lengths = np.array([[start], [end - start], [0], [len(data)]])
    return Edits(offsets, sizes, np.frombuffer(data, np.uint8), starts, lengths)


def removals(holes: Sequence[tuple[int, int]]) -> Iterator[Edits]:
    """Yield the edits that leave some spans out."""
    begins, ends = np.array(holes, np.int64).reshape(-1, 2).T
    yield Edits(begins, ends - begins, np.zeros(0, np.uint8), 0 * begins, 0 * begins)


class Queue:
    def __init__(self, edits: Iterable[Edits]) -> None:
        self._rest = (each for each in edits if len(each.offsets))
        self._head = next(self._rest, None)

    def before(self, offset: int) -> Iterator[Edits]:
        """Remove and yield the edits that begin before an offset."""
        while self._head and (count := int(self._head.offsets.searchsorted(offset))):
            yield self._head.rows(slice(count))
            left = self._head.rows(slice(count, None))
            self._head = left if len(left.offsets) else next(self._rest, None)


def splice(source: Path, target: Path, edits: Sequence[Iterable[Edits]]) -> None:
    """Write the copy in one pass. Each sequence of edits rises, and no two spans overlap."""
    if not edits:
        shutil.copyfile(source, target)
        return
    queues, position = [Queue(each) for each in edits], 0
    window = np.empty(_WINDOW_BYTES, np.uint8)
    with source.open("rb", buffering=0) as old, target.open("wb", buffering=0) as new:
        while size := old.readinto(window.data):
            taken = [each for queue in queues for each in queue.before(position + size)]
            page, consumed = _applied(window[:size], position, taken)
            while len(page):
                page = page[new.write(page.data) :]
            position = old.seek(position + consumed)
        added = [each for queue in queues for each in queue.before(position + 1)]
        new.write(_applied(window[:0], position, added)[0].data)


def _applied(window: Bytes, position: int, taken: Sequence[Edits]) -> tuple[Bytes, int]:
    """Return a window with its edits made, and how much of the file that stands for."""
    if not taken:
        return window, len(window)
    columns = [
        (e.offsets - position, e.sizes, native.address_of(e.data) + e.starts, e.lengths)
        for e in taken
    ]
    table = np.hstack([np.array(each, np.int64) for each in columns])
    offsets, sizes, addresses, lengths = table[:, table[0].argsort(kind="stable")].copy(order="C")
    if (sizes == lengths).all() and offsets[-1] + sizes[-1] <= len(window):
        native.call("unwarp_gather", addresses, lengths, offsets, len(lengths), window)
        return window, len(window)
    kept = np.append(0, offsets + sizes)
    sources, counts = np.empty((2, 2 * len(offsets) + 1), np.int64)
    sources[::2], sources[1::2] = native.address_of(window) + kept, addresses
    counts[::2], counts[1::2] = (np.append(offsets, len(window)) - kept).clip(min=0), lengths
    page = np.empty(int(counts.sum()), np.uint8)
    native.call("unwarp_gather", sources, counts, np.cumsum(counts) - counts, len(counts), page)
    return page, max(len(window), int(kept[-1]))
