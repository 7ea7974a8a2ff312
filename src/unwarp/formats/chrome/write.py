"""Copy a profile with new numbers for `ts` and `dur`, in its own resolution and from its own base.

Both ends of a slice are rounded down and then subtracted, so slices nest and flows bind as before.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from unwarp.checks.times import TIMES_ONLY
from unwarp.formats.chrome.index import AT_ONCE, Profile
from unwarp.formats.chrome.records import MICROSECONDS
from unwarp.formats.chrome.stream import ProfileStream, ProfileTrace
from unwarp.formats.splice import Edits, replacing, splice
from unwarp.model import Ints, Trace
from unwarp.spelling.spans import Spans
from unwarp.unpack import unpacked

_WINDOW_BYTES = 1 << 20


def write_profile(trace: Trace, target: Path) -> None:
    assert isinstance(trace, ProfileTrace)
    for stream in trace.streams:  # a worker reads the file first, which takes a turn of its own
        next(stream.original.batches(TIMES_ONLY))
    with AT_ONCE:
        _write(trace, target)


def _write(trace: ProfileTrace, target: Path) -> None:
    source, profile, tables = unpacked(trace.path)[0], trace.profile, list[Ints]()
    for stream in trace.streams:
        if isinstance(stream, ProfileStream) and stream.is_moved:
            tables += _numbers(stream, profile, has_metadata=stream is trace.streams[0])
    fillers = [replacing(hole.start, hole.end, hole.filler) for hole in profile.holes]
    edits = [_edits(source, np.hstack(tables), profile.resolution_ns)] if tables else []
    splice(source, target, [*edits, *[iter(fillers)] * bool(fillers)])


def _numbers(stream: ProfileStream, profile: Profile, has_metadata: bool) -> Iterator[Ints]:
    """Yield the offsets, the sizes and the new values of a stream's numbers."""
    rows, events = stream.rows(), (batch.events for batch in stream.batches(TIMES_ONLY))
    offsets, new_ns = np.hstack(
        [[each["offset"].view(np.int64), each["time_ns"]] for each in events]
    )
    if (offsets != rows["offset"]).any():  # a retiming has sorted them
        new_ns[rows["offset"].argsort()] = new_ns[offsets.argsort()]
    new_ns = (new_ns - profile.base_ns) // profile.resolution_ns * profile.resolution_ns
    if has_metadata:  # it is no event, and moves as the next one does
        places, sizes, old_ns = profile.metadata
        near = rows["time_ns"].searchsorted(old_ns + profile.base_ns).clip(max=len(rows) - 1)
        shifts_ns = new_ns[near] + profile.base_ns - rows["time_ns"][near]
        yield np.array([places, sizes, old_ns + shifts_ns])
    begins_ns, is_dur = np.zeros(rows["slice"].max() + 1, np.int64), rows["is_dur"]
    begins_ns[rows["slice"][~is_dur]] = new_ns[~is_dur]
    new_ns[is_dur] = (new_ns[is_dur] - begins_ns[rows["slice"][is_dur]]).clip(min=0)
    yield np.array([rows["offset"], rows["digits"], new_ns])


def _edits(source: Path, table: Ints, resolution_ns: int) -> Iterator[Edits]:
    table = table.take(table[0].argsort(), axis=1)
    windows = np.flatnonzero(np.diff(table[0] // _WINDOW_BYTES)) + 1
    for offsets, sizes, values_ns in np.hsplit(table, windows):
        first, end = int(offsets[0]), int(offsets[-1] + sizes[-1])
        data = np.fromfile(source, np.uint8, end - first, offset=first)
        yield Edits(
            *MICROSECONDS.write(
                Spans(data, offsets - first, sizes, first), values_ns, resolution_ns
            )
        )
