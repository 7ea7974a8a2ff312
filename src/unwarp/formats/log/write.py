"""Copy a log with new times, each rounded down to the log's last digit."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from unwarp.checks.times import TIMES_ONLY
from unwarp.formats.log.lines import WINDOW_BYTES
from unwarp.formats.log.stream import LogStream
from unwarp.formats.log.wide import codec_of, recode
from unwarp.formats.splice import Edits, removals, splice
from unwarp.model import Ints
from unwarp.retiming.order import sorting_of
from unwarp.unpack import head_of, unpacked

_EMPTY = np.zeros(0, np.int64)


def write_log(
    path: Path, target: Path, streams: Sequence[LogStream], holes: Sequence[tuple[int, int]]
) -> None:
    moved = [each for each in streams if each.is_moved]
    if not moved and not holes:
        shutil.copyfile(unpacked(path)[0], target)
        return
    source, codec = streams[0].source.path, codec_of(head_of(path, 40))
    edits = [_sorted(each) if sorting_of(each) else _in_place(each) for each in moved]
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        narrow = Path(folder, "narrow") if codec else target
        splice(source, narrow, [removals(holes), *edits])
        if codec:
            recode(narrow, target, "utf-8", codec)


def _in_place(stream: LogStream, known_ns: Ints | None = None) -> Iterator[Edits]:
    """Yield the edits of its stamps. `known_ns` has their new times, in the file's order."""
    batches = stream.batches(TIMES_ONLY) if known_ns is None else iter(())
    waiting, spelling = _EMPTY if known_ns is None else known_ns, stream.spelling
    for lines, rows in stream.own_lines():
        while len(waiting) < len(rows):
            waiting = np.append(waiting, next(batches).events["time_ns"])
        new_ns, waiting, stamps = (
            waiting[: len(rows)],
            waiting[len(rows) :],
            lines.stamps.rows(rows),
        )
        if lines.twins:
            twins = lines.twins.rows(rows)
            old = spelling.read(twins)
            new_ns = np.append(new_ns, old.ns + new_ns - spelling.read(stamps).ns)
            offsets, sizes = np.hstack([stamps[1:3], twins[1:3]])
            order = offsets.argsort()
            order = order[np.append(np.ones(len(rows), bool), ~old.is_bad)[order]]
            stamps, new_ns = (
                stamps._replace(offsets=offsets, sizes=sizes).rows(order),
                new_ns[order],
            )
        yield Edits(*spelling.write(stamps, new_ns, stream.resolution_ns))
    for _ in batches:  # a retiming may have work to do at the end
        pass


def _sorted(stream: LogStream) -> Iterator[Edits]:
    """Yield edits that put its records, with their new times, in each other's places."""
    batches = stream.batches(TIMES_ONLY)
    offsets, times_ns = np.hstack(
        [np.array([b.events["offset"].view(np.int64), b.events["time_ns"]]) for b in batches]
    )
    starts, ends = np.hstack([[it.starts[rows], it.ends[rows]] for it, rows in stream.own_lines()])
    growth = [np.zeros((2, 1), np.int64)]

    def noted(edits: Edits) -> Edits:
        growth.append(np.array([edits.offsets, edits.lengths - edits.sizes]))
        return edits

    with tempfile.NamedTemporaryFile() as file:
        stamps = map(noted, _in_place(stream, times_ns[offsets.argsort()]))
        splice(stream.source.path, Path(file.name), [stamps])
        data = np.memmap(file.name, np.uint8, "r")
    places, sums = np.hstack(growth)
    new_starts, new_ends = (e + sums.cumsum()[places[1:].searchsorted(e)] for e in (starts, ends))
    rows = starts.searchsorted(offsets)
    edits = Edits(starts, ends - starts, data, new_starts[rows], (new_ends - new_starts)[rows])
    for first in range(0, len(rows), step := WINDOW_BYTES // 64):
        yield edits.rows(slice(first, first + step))
