"""Copy a table with new times. Only the cells that change are touched."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from unwarp.errors import UnwarpError, changed
from unwarp.formats.restamping import new_cells, new_times, stamps_at
from unwarp.formats.splice import Edits, removals, splice
from unwarp.formats.tabular import opened
from unwarp.model import Ints, Stream
from unwarp.retiming.order import sorting_of
from unwarp.tables.device import DeviceStream
from unwarp.tables.table import Change, Container, TextBlock, TextTable
from unwarp.tables.timing import Timing


def write_table(stream: Stream, target: Path) -> None:
    assert isinstance(stream, DeviceStream)
    timing, table, order = stream.timing, stream.timing.table, None
    offsets, times_ns = new_times(stream) if stream.is_moved else np.zeros((2, 0), np.int64)
    if sorting_of(stream) and (np.diff(times_ns) < 0).any():
        order = times_ns.argsort(kind="stable")
        if not table.sorts:
            advice = "Sort it by time, or convert it: unwarp export PATH --to ctf -o OUT"
            raise UnwarpError(table.source.label, "its rows cannot be sorted in place", advice)
    changes = _changes(timing, offsets, stamps_at(times_ns, stream.written_ns, table.source.label))
    if isinstance(table, Container):
        if (found := list(changes)) or order is not None:
            table.rewrite(target, found, None if order is None else offsets[order])
        else:
            shutil.copyfile(table.source.path, target)
        return
    assert isinstance(table, TextTable)
    splice(table.source.path, target, [removals(timing.holes), _edits(table, changes)])
    if order is not None:
        _sort(target, timing, order)


def _changes(timing: Timing, offsets: Ints, stamps: Ints) -> Iterator[Change]:
    done = 0
    for block, old in timing.blocks() if len(offsets) else ():
        rows = slice(done, done := done + len(block))
        if not np.array_equal(offsets[rows], block.offsets):
            raise changed(timing.table.source.label)
        if (moved := stamps[rows] != old).any():
            block = block.only(moved)
            yield block, timing.cells(block, stamps[rows][moved])


def _edits(table: TextTable, changes: Iterator[Change]) -> Iterator[Edits]:
    for block, columns in changes:
        parts = [(*table.spans(block, at), cells) for at, cells in columns.items()]
        yield new_cells(parts, table.text)


def _sort(path: Path, timing: Timing, order: Ints) -> None:
    """Let the rows of a file change places. What stands between them stays."""
    table, parts = opened(path, timing.options.get("time_column")), []
    assert isinstance(table, TextTable)
    for block, _ in Timing(table, timing.options).blocks():
        assert isinstance(block, TextBlock)
        data, stops = np.frombuffer(block.window.data, np.uint8), block.stops.copy()
        for ending in b"\n\r":  # the last row may have none
            stops -= data[stops - 1] == ending
        parts.append([block.offsets, block.window.offsets(stops)])
    starts, ends = np.hstack(parts)
    with TemporaryDirectory(dir=path.parent) as folder:
        old, sizes = path.rename(Path(folder, "unsorted")), ends - starts
        edits = Edits(starts, sizes, np.memmap(old, mode="r"), starts[order], sizes[order])
        splice(old, path, [[edits]])
