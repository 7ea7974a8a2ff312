"""Name what lies between two records, or after the last, and what the kernel says it dropped."""

from pathlib import Path

import numpy as np

from unwarp.finding import MAX_PLACES, Diagnosis, Finding, Place, Remedy, Verdict
from unwarp.formats.ktrace.frames import DROP, read_bytes
from unwarp.formats.ktrace.layout import Layout
from unwarp.model import Records
from unwarp.native import call

_SAMPLE_BYTES = 4096

_TRUNCATED = Diagnosis(
    "truncated/cut-record",
    Verdict.FAULT,
    "The ktrace file ends inside a record.",
    "It was copied while it was being written or only in part, or the disk filled up.",
    "Every whole record was read. Copy the file again if you can; `unwarp fix` leaves the cut "
    "record out.",
    (Remedy.FIX,),
)
_CORRUPT = Diagnosis(
    "corrupt/no-record",
    Verdict.FAULT,
    "Part of the ktrace file holds no sound record.",
    "The bytes were overwritten or never written, as after a crash, or a record's length is wrong.",
    "Records that lay there are lost, and the damage may reach into the payload of the one before. "
    "Reading went on at the next sound record; `unwarp fix` leaves the damage out. If most of the "
    "file is affected, state its layout with --ktrace-layout.",
    (Remedy.FIX,),
)
_DROPPED = Diagnosis(
    "lost-events/dropped",
    Verdict.LOSS,
    "The kernel dropped records before these.",
    "FreeBSD sets DROP on a process's next record when it had no free request for one. It does "
    "not count them, so each flag is counted as one lost record.",
    "Trace fewer types (ktrace -t), or raise the sysctl kern.ktrace.request_pool.",
)


def _claim(path: Path, layout: Layout, begin: int) -> int:
    data = read_bytes(path, begin, _SAMPLE_BYTES)
    return call("unwarp_ktrace_claim", layout.native, data, len(data))


def _hole(path: Path, layout: Layout, begin: int, end: int, time_ns: int | None) -> Place:
    if claim := _claim(path, layout, begin):
        what = f"a header that claims a record of {claim:,} bytes, which what follows belies"
    elif read_bytes(path, begin, min(end - begin, _SAMPLE_BYTES)).any():
        what = "no sound header"
    else:
        what = "zeros"
    detail = f"{end - begin:,} bytes were skipped, up to byte {end:,}. They begin with {what}."
    return Place(str(path), begin, None, time_ns, detail, {"skipped_bytes": end - begin})


def holes(path: Path, layout: Layout, frames: Records, position: int) -> list[Finding]:
    """Report the gaps before these frames. `position` is where the record before them ends."""
    begins = np.concatenate([[position], (frames["offset"] + frames["size"])[:-1]])
    rows = np.flatnonzero(frames["offset"] != begins)
    places = [
        _hole(path, layout, int(begins[row]), *frames[["offset", "time_ns"]][row].item())
        for row in rows[:MAX_PLACES]
    ]
    return [_CORRUPT.at_many(places, len(rows), None)] if places else []


def tail(path: Path, layout: Layout, position: int, size: int, time_ns: int | None) -> Finding:
    """Report the bytes after the last record."""
    left = size - position
    claim = _claim(path, layout, position)
    if left >= max(claim, *(it.header_bytes for it in (layout, *layout.relatives))):
        return _CORRUPT.at(_hole(path, layout, position, size, time_ns))
    whole = f"a record of {claim:,}" if claim else f"a header of {layout.header_bytes}"
    detail = f"{left:,} bytes remain of {whole} bytes."
    return _TRUNCATED.at(Place(str(path), position, None, time_ns, detail, {"skipped_bytes": left}))


def drops(path: Path, frames: Records) -> list[Finding]:
    """Report the frames with FreeBSD's DROP flag."""
    flagged = frames[["offset", "time_ns", "pid"]][frames["flags"] & DROP != 0]
    places = [
        Place(str(path), offset, None, time_ns, f"At least one record of pid {pid} is missing.")
        for offset, time_ns, pid in flagged[:MAX_PLACES].tolist()
    ]
    return [_DROPPED.at_many(places, len(flagged), None, len(flagged))] if places else []
