"""Keep events' bounds beside a file whose format has no place for them.

`docs/captures.md` describes the files. Each row repeats its event's time, so that bounds are
never shown for a file that was edited afterwards.
"""

import json
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Place, Verdict
from unwarp.model import PLACED, TIMELINE_KEY, Batch, Ints, Request, Retiming, Stream, Trace
from unwarp.output import SIDE_FOLDER
from unwarp.time import OPEN_EARLY, OPEN_LATE
from unwarp.values import frozen

_FORMAT, _VERSION = "unwarp-bounds", 1
_COLUMNS = ("time_ns", "earliest_ns", "latest_ns", "ticks")
_ROW_BYTES, _LONGEST_HEADER = 8 * len(_COLUMNS), 1 << 16

_STALE = Diagnosis(
    "missing-samples/stale-bounds",
    Verdict.UNEXPLAINED,
    "Some times have no bounds.",
    f"Those in the folder {SIDE_FOLDER}/ beside the file are missing, or are for other events.",
    "The file was changed after the merge, or copied without all of that folder. Merge again.",
)


def _path(file: Path, number: int) -> Path:
    return file.parent / SIDE_FOLDER / f"{file.name}.{number}.bounds"


@frozen
class _Saving(Retiming):
    """Changes nothing, and writes a row for each event that passes."""

    path: Path
    start: int
    moves = False

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        with self.path.open("r+b") as file:
            file.seek(self.start)
            for batch in stream.batches(request):
                rows = np.column_stack([batch.events[name].view(np.int64) for name in _COLUMNS])
                file.write(rows.astype("<i8", copy=False).data)
                yield batch


def saving_bounds(trace: Trace, target: Path) -> Trace:
    """Return the trace, whose streams save their bounds beside `target` as they are read."""
    if TIMELINE_KEY not in trace.environment:
        return trace
    streams = list(trace.streams)
    (target.parent / SIDE_FOLDER).mkdir(exist_ok=True)
    for number, stream in enumerate(streams):
        header = {"format": _FORMAT, "version": _VERSION, "has_rows": stream.has_bounds}
        header |= {"timeline": trace.environment[TIMELINE_KEY], "stream": stream.name}
        if trace.options is not None:
            header |= {"read_as": trace.format, "options": trace.options}
        line = json.dumps(header).encode() + b"\n"
        _path(target, number).write_bytes(line)
        saving = stream.retimed(_Saving(_path(target, number), len(line)))
        if stream.has_bounds and stream.is_moved:
            streams[number] = saving
        elif stream.has_bounds:  # a writer may copy it unread
            deque(saving.batches(Request(fields=False)), 0)
    return replace(trace, streams=streams)


@frozen
class _Saved(Retiming):
    path: Path
    start: int | None  # None if the file is unreadable
    moves, gives_bounds = False, True

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        position, tick_ns = self.start, stream.clock.tick_ns if stream.clock else 1
        for batch in stream.batches(request):
            events, times_ns = batch.events, batch.events["time_ns"]
            rows = np.full((len(batch), len(_COLUMNS)), OPEN_LATE // 2)
            if position is not None:
                found = np.fromfile(self.path, "<i8", rows.size, offset=position)
                rows.ravel()[: len(found)], position = found, position + len(batch) * _ROW_BYTES
            stale = np.flatnonzero(abs(rows[:, 0] - times_ns) > tick_ns)
            rows[stale, 1:3] = OPEN_EARLY, OPEN_LATE
            events["earliest_ns"] = np.minimum(rows[:, 1], times_ns)
            events["latest_ns"] = np.maximum(rows[:, 2], times_ns)
            events["flags"] |= PLACED
            places = (Place(str(stream.files[0]), int(events["offset"][row])) for row in stale)
            more = [_STALE.at_many(places, len(stale), None)] if len(stale) else []
            yield replace(batch, findings=[*batch.findings, *more])

    def raw_ticks(self, positions: Ints) -> NDArray[np.uint64] | None:
        count = (self.path.stat().st_size - self.start) // _ROW_BYTES if self.start else 0
        if not count:
            return None
        rows = np.memmap(self.path, "<u8", "r", self.start or 0, (count, len(_COLUMNS)))
        return np.array(rows[positions.clip(max=count - 1), -1])  # a missing row has open bounds


def _header(path: Path) -> tuple[str | None, bool, int | None]:
    """Return the timeline, whether there should be rows, and where they start."""
    try:
        with path.open("rb") as file:
            header = json.loads(line := file.readline(_LONGEST_HEADER))
        if (version := header["version"]) != _VERSION:
            cause = f"holds bounds of version {version}, and this unwarp reads version {_VERSION}"
            raise UnwarpError(path, cause, "Upgrade unwarp.")
        return str(header["timeline"]), bool(header["has_rows"]), len(line)
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None, True, None


def saved_streams(file: Path) -> list[str]:
    """Return the names that a file's streams had when `merge` wrote it, if it did."""
    names: list[str] = []
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        while True:
            with _path(file, len(names)).open("rb") as side:
                names.append(str(json.loads(side.readline(_LONGEST_HEADER))["stream"]))
    return names


def saved_reading(file: Path) -> tuple[str | None, dict[str, str] | None]:
    """Return the format and the options with which to open a file that `merge` wrote, if stated."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        with _path(Path(str(file)), 0).open("rb") as side:
            header = json.loads(side.readline(_LONGEST_HEADER))
        return str(header["read_as"]), {key: str(text) for key, text in header["options"].items()}
    return None, None


def first_saved_ns(file: Path) -> int | None:
    """Return the time that `merge` gave a file's first event, which its stamp may show in part."""
    start = _header(_path(file, 0))[2]
    first = np.fromfile(_path(file, 0), "<i8", 1, offset=start).tolist() if start else []
    return next(iter(first), None)


def add_saved_bounds(trace: Trace) -> None:
    """Give a file that `merge` wrote its timeline and its bounds."""
    paths = [_path(trace.path, number) for number in range(len(trace.streams))]
    if not any(path.is_file() for path in paths):
        return
    streams = list(trace.streams)
    for number, path in enumerate(paths):
        timeline, has_rows, start = _header(path)
        if timeline is not None:
            trace.environment = {**trace.environment, TIMELINE_KEY: timeline}
        if has_rows:
            streams[number] = streams[number].retimed(_Saved(path, start))
    trace.streams = streams
