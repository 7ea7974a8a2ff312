"""Write ftrace text with new stamps, each rounded down to the digits that the old one had.

The CPUs' lines are merged by their new times. What stands before an event, such as a note of
lost ones, goes with it. Colours and damaged lines are left out.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO

import numpy as np

from unwarp.errors import changed
from unwarp.formats.ftrace.clocks import require_fit
from unwarp.formats.ftrace.compression import Extent
from unwarp.formats.ftrace.sources import Source, Windows
from unwarp.formats.ftrace.survey import spans_of_lines
from unwarp.formats.pasting import ESCAPE
from unwarp.model import Ints, Request, Stream
from unwarp.native import call

_BLOCK_BYTES = 1 << 20
_BLOCK_EVENTS = 1 << 12
_STAMP_BYTES = 32


def _new_order(streams: Sequence[Stream]) -> tuple[Ints, Ints]:
    """Return the events' old positions among all, and their times, in the order to write."""
    tables = [np.zeros((4, 0), np.int64)]
    for stream in streams:
        parts = [np.zeros((2, 0), np.int64)]
        for batch in stream.batches(Request(fields=False)):
            require_fit(stream, batch.events)
            parts.append(np.array([batch.events["offset"], batch.events["time_ns"]], np.int64))
        offsets, times_ns = np.hstack(parts)
        # Each CPU keeps its stream's order, and ties keep the file's.
        keys = np.sort(offsets), np.maximum.accumulate(times_ns)
        tables.append(np.array([offsets, times_ns, *keys]))
    table = np.hstack(tables)
    order = np.lexsort(table[2:])
    return table[0].argsort().argsort()[order], table[1, order]


def restamped(source: Source, streams: Sequence[Stream], folder: Path) -> Iterator[bytes]:
    """Yield the new text as UTF-8. The old one waits in a file in `folder`."""
    with NamedTemporaryFile(dir=folder) as scratch:
        windows = Windows(source, _BLOCK_BYTES, lambda lines: ESCAPE.sub(b"", lines))
        while windows.advance(len(windows.text), False):
            scratch.write(windows.text)
        if not (size := scratch.tell()):
            return
        scratch.flush()
        plain = Source(Extent(Path(scratch.name), 0, size), is_logged=source.is_logged)
        text, (spans, damaged) = np.memmap(scratch.name, mode="r+"), spans_of_lines(plain)
    for start, end in damaged.tolist():
        text[start:end] = 0
    rows, times_ns = _new_order(streams)
    if len(rows) - len(spans) not in (0, 1):  # the last may be cut
        raise changed(source.extent.path)
    rows, times_ns = rows[rows < len(spans)], times_ns[rows < len(spans)]
    ends = np.append(0, spans[:, 2])
    gaps = np.where(rows == 0, rows[:1], rows)  # the header stays in front
    gaps[:1] = 0
    for first in range(0, len(rows), _BLOCK_EVENTS):
        own, gap = rows[first : first + _BLOCK_EVENTS], gaps[first : first + _BLOCK_EVENTS]
        table = np.column_stack([ends[gap], spans[gap, 0], spans[own]])
        most = table[:, 1] - table[:, 0] + table[:, 4] - table[:, 2] + _STAMP_BYTES
        out = np.empty(int(most.sum()), np.uint8)
        used = call(
            "unwarp_ftrace_restamp", text, table, times_ns[first:], len(table), out, len(out)
        )
        yield out[:used].tobytes().replace(b"\0", b"")
    yield text[ends[-1] :].tobytes().replace(b"\0", b"")


def write_text(source: Source, text: Iterable[bytes], file: BinaryIO) -> None:
    """Store the text as its source is stored, with whatever surrounds that."""
    path, start, size = source.extent.path, source.extent.offset, source.extent.size
    file.writelines(Extent(path, 0, start).blocks(_BLOCK_BYTES))
    deflater = zlib.compressobj()
    for block in text:
        block = block.replace(b"\n", source.line_end)
        block = block if source.encoding == "utf-8" else block.decode().encode(source.encoding)
        file.write(deflater.compress(block) if source.deflated else block)
    file.write(deflater.flush() if source.deflated else b"")
    file.writelines(Extent(path, start + size, path.stat().st_size).blocks(_BLOCK_BYTES))
