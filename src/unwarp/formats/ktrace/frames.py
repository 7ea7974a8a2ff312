"""Find the records of a ktrace file, also past damage.

Records lie back to back, with no marker and no checksum. One is trusted when its header is
sound, its payload suits its type, and another sound header follows. Otherwise its own bytes are
searched for a record, whose presence would show its length to be wrong. After damage, the walk
goes on byte by byte until it meets a sound record that is followed by another, or that lies
within an hour of the last one kept. Whatever lies between two frames is damage.

Damage that stays inside one payload, or that leaves a possible time, cannot be seen here.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from unwarp import limits
from unwarp.formats.ktrace.layout import Layout
from unwarp.model import Bytes, Records
from unwarp.native import call

FRAME = np.dtype(
    [
        ("offset", "i8"),
        ("time_ns", "i8"),
        ("floor_ns", "i8"),  # the earliest time that its thread's next record can have
        ("pid", "i4"),
        ("thread", "i4"),
        ("cpu", "i4"),
        ("size", "i4"),  # with the header
        ("code", "i4"),  # a call's or return's number; 1 for a switch away from the thread
        ("name", "i4"),  # of that number, as a position in the text of the names
        ("deferred_ns", "i4"),  # how much later a deferred EMUL is than its successor
        ("type", "u2"),
        ("header", "u1"),  # 0 for the layout's own version, else 1 + a position in its relatives
        ("kind", "u1"),
        ("flags", "u1"),
        ("step", "u1"),  # why it may be earlier than the record before it; 0 for no known reason
        ("phase", "u1"),
        ("evidence", "i1"),  # how much it speaks for this layout
        ("unused", "V4"),
    ]
)
DROP, EXCUSED = 1, 2
LONGEST_HEADER = 64

#: Returns up to so many bytes from an offset.
Read = Callable[[int, int], Bytes]


def read_bytes(path: Path, offset: int, size: int) -> Bytes:
    """Return up to `size` bytes of a file."""
    data = np.empty(size, np.uint8)
    with path.open("rb") as file:
        file.seek(offset)
        return data[: file.readinto(data.data)]


def walk(read: Read, size: int, layout: Layout, window_bytes: int) -> Iterator[Records]:
    """Yield the frames in the first `size` bytes of a source, a window at a time."""
    state = np.array([0, 0, 0, LONGEST_HEADER], np.int64)  # `struct walk`
    window_bytes = min(window_bytes, limits.KTRACE_PAYLOAD_BYTES)
    while wanted := int(state[3]):
        base = int(state[0])
        # Twice what is wanted, so that a run of absurd lengths is not read again for each.
        asked = min(max(window_bytes, 2 * wanted), size - base)
        data = read(base, asked)
        final = len(data) < asked or base + asked == size
        frames = np.empty(len(data) // 44 + 2, FRAME)
        arguments = (data, len(data), base, int(final), state, frames, len(frames))
        if count := call("unwarp_ktrace_frame", layout.native, *arguments):
            yield frames[:count]


def by_bytes(frames: Records, most_bytes: int) -> Iterator[Records]:
    """Cut frames into runs that span about so many bytes of the file, or one record."""
    ends = frames["offset"] + frames["size"]
    first = 0
    while first < len(frames):
        last = int(np.searchsorted(ends, frames["offset"][first] + most_bytes, "right"))
        yield frames[first : (first := max(last, first + 1))]


def span_of(frames: Records) -> tuple[int, int]:
    """Return the offset and size of the bytes that hold some frames."""
    begin = int(frames["offset"][0])
    return begin, int(frames["offset"][-1]) + int(frames["size"][-1]) - begin
