"""Write a ktrace file in the layout of the one that its events came from.

Each record is copied from the input byte for byte, by its offset, and only its time is written
anew. A header that counts microseconds takes the time rounded down.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from unwarp.errors import UnwarpError
from unwarp.finding import Place
from unwarp.formats.ktrace.frames import read_bytes
from unwarp.formats.ktrace.stream import KtraceStream, events_of
from unwarp.model import Batch, Request, Retiming, Stream
from unwarp.native import call
from unwarp.time import format_seconds

if TYPE_CHECKING:
    from unwarp.retiming.log import Log

_WINDOW_BYTES, _STRAY_BYTES = 1 << 20, 8 << 10
_UNSOUND, _TIME_DOES_NOT_FIT = 2, 3  # why the C core stopped


class _Undeferred(Retiming):
    """Gives each deferred EMUL its successor's time, so that a stable sort leaves it in front."""

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        assert isinstance(stream, KtraceStream)
        for frames, _ in stream.framed(request.window_bytes):
            events = events_of(frames, frames["time_ns"] - frames["deferred_ns"])
            yield Batch.of_records(stream, events, np.zeros(0, np.uint8))


def without_deferrals(stream: KtraceStream, log: "Log") -> Stream:
    """Log the deferred EMUL records, and return the times and offsets for `write_ktrace`."""
    for frames, _ in stream.framed(_WINDOW_BYTES):
        for frame in frames[frames["deferred_ns"] != 0]:
            offset, old_ns = int(frame["offset"]), int(frame["time_ns"])
            place = Place(str(stream.files[0]), offset, detail="A deferred EMUL record.")
            log.add("retime", place, "time_ns", old_ns, old_ns - int(frame["deferred_ns"]))
    return stream.retimed(_Undeferred()) if log.actions else stream


def write_ktrace(stream: KtraceStream, batches: Iterable[Batch], target: Path) -> None:
    """Write the events of `batches`, in their order and with their `time_ns`.

    Only those two columns are used, so the batches may have been read without fields.
    """
    source, result = stream.files[0], np.zeros(2, np.int64)
    with target.open("wb") as file:
        for batch in batches:
            offsets = batch.events["offset"].astype(np.int64)
            times_ns = np.ascontiguousarray(batch.events["time_ns"])
            done, least_bytes = 0, _STRAY_BYTES
            while done < len(offsets):
                # Read what the next records span, unless they are scattered over the file.
                nearby = offsets[done : done + _WINDOW_BYTES // 256]
                close = np.logical_and.accumulate(np.abs(nearby - nearby[0]) < _WINDOW_BYTES)
                base = int(nearby[close].min())
                size = int(nearby[close].max()) - base + least_bytes
                data = read_bytes(source, base, size)
                out = np.empty_like(data)
                count = call(
                    "unwarp_ktrace_copy",
                    *(stream.layout.native, data, len(data), base),
                    *(offsets[done:], times_ns[done:], len(offsets) - done),
                    *(out, len(out), result),
                )
                file.write(out[: result[0]].data)
                done += count
                least_bytes = _STRAY_BYTES if count else 4 * least_bytes
                if result[1] == _TIME_DOES_NOT_FIT:
                    raise UnwarpError(
                        f"{source}, byte {offsets[done]}",
                        f"the time {format_seconds(int(times_ns[done]))} does not fit its header",
                    )
                if not count and (result[1] == _UNSOUND or len(data) < size):
                    raise UnwarpError(
                        f"{source}, byte {offsets[done]}",
                        "the record that was read here is gone",
                        "The file changed meanwhile. Stop the tracing, or work on a copy.",
                    )
