"""A profile as a trace: a stream for its CPUs, and one for each GPU.

The profiler has put a GPU's stamps on the host's clock. They count as that clock's, unless some
work is stamped before its own launch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from unwarp.decode.arrays import texts, to_arrow
from unwarp.decode.rows import batch_of
from unwarp.errors import changed
from unwarp.formats.chrome.evidence import ASSUMED, COLLECTIVE, LAUNCH, TOGETHER, digest
from unwarp.formats.chrome.index import Part, Profile, Rows, index
from unwarp.formats.chrome.records import fetched
from unwarp.model import EVENT, MACHINE_KEY, Batch, Catalog, Records, Request, Trace
from unwarp.rules.ties import Ends, Tie, Tied
from unwarp.schema import Clock, EventClass, Integer, StreamClass, String, Struct, derived_identity
from unwarp.threads import map_in_order, offered_executor
from unwarp.time import SECOND

_RECORD_BYTES = 256  # about
_NUMBERS = {
    "pid": Integer(64, True),
    "tid": Integer(64, True),
    "lane": Integer(16),
    "slice": Integer(32),
}


def _version(path: Path) -> tuple[int, int]:
    status = Path(str(path)).stat()
    return status.st_size, status.st_mtime_ns


@lru_cache(256)
def _indexed_again(path: Path, version: tuple[int, int]) -> Rows:
    if _version(path) != version:
        raise changed(path)
    return index(path)[1]


class _Source:
    """A file and its rows. Another process reads the file for itself."""

    def __init__(self, path: Path, rows: Rows) -> None:
        self.path, self._version, self.rows = path, _version(path), rows

    @cached_property
    def rows(self) -> Rows:
        return _indexed_again(self.path, self._version)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "rows"}


class ProfileStream(Tied):
    has_local_fields = True

    def __init__(
        self, source: _Source, profile: Profile, part: Part, clock: Clock, catalog: Catalog
    ) -> None:
        self.name, self.trace_name, self.files = part.name, source.path.name, (source.path,)
        self.clock, self.catalog, self._source, self._profile = clock, catalog, source, profile
        self._part, self._file_key = part, digest(Path(str(source.path)).resolve())
        self.keeps_time = not part.is_early
        self.party, self.remarks = profile.rank, profile.remarks
        # Launches that all hold tell nothing of the clocks, and they are many.
        is_split = any(each.is_early for each in profile.parts)
        is_rank = profile.rank is not None or bool(part.ends or profile.remarks)
        self.ties = [*[COLLECTIVE, TOGETHER] * is_rank, *[LAUNCH] * is_split]
        self.has_ties = bool(self.ties)
        self.named_ties = [ASSUMED, LAUNCH] * (is_rank or len(profile.parts) > 1)

    @property
    def size_bytes(self) -> int:
        return len(self._part.rows) * _RECORD_BYTES

    def rows(self) -> Records:
        return self._source.rows.read(self._part.rows.start, self._part.rows.stop)

    def _tables(self, most: int) -> Iterator[Records]:
        own = self._part.rows
        return (self._source.rows.read(at, min(at + most, own.stop)) for at in own[::most])

    def read(self, request: Request) -> Iterator[Batch]:
        assert self.clock
        most = request.window_bytes // (_RECORD_BYTES if request.fields else EVENT.itemsize // 2)
        for rows in self._tables(max(most, 256)):
            events = np.zeros(len(rows), EVENT)
            for column in ("time_ns", "earliest_ns", "latest_ns"):
                events[column] = rows["time_ns"]
            events["ticks"], events["timestamp_bits"] = rows["time_ns"] - self.clock.to_ns(0), 64
            events["offset"], events["class_id"] = rows["offset"], rows["class_id"]
            if request.fields:
                yield self._with_fields(events, rows)
            else:
                yield Batch.of_records(self, events, np.zeros(0, np.uint8))

    def _with_fields(self, events: Records, rows: Records) -> Batch:
        keys = ("name", "cat", "id", "args")
        found = fetched(self.files[0], rows["offset"] - rows["back"], rows["size"], keys)
        found[-1].rows["end"] *= ~rows["is_dur"]  # the slice's begin has them
        columns = {key: values.text() for key, values in zip(keys, found, strict=True)}
        columns["args"] = pc.replace_substring_regex(columns["args"], r"[\r\n]\s*", "")
        columns |= {name: to_arrow(rows[name]) for name in ("lane", "slice")}
        used, numbers = np.unique(rows["track"], return_inverse=True)
        pids, tids, processes, threads = zip(*(self._profile.tracks[n] for n in used), strict=True)
        columns |= {
            "pid": to_arrow(np.array(pids)[numbers]),
            "tid": to_arrow(np.array(tids)[numbers]),
        }
        for name, own in (("process", processes), ("thread", threads)):
            columns[name] = texts(own).take(to_arrow(numbers))
        return batch_of(self, events, columns)

    def ends(self, tie: Tie) -> tuple[Ends, Ends]:
        none = Ends(np.zeros(0, np.int64), np.zeros((0, 2), np.uint64))
        if tie != LAUNCH:
            return self._part.ends.get((tie, 0), none), self._part.ends.get((tie, 1), none)
        numbers = self.rows()["launch"]
        keys = np.full((len(positions := np.flatnonzero(numbers)), 2), self._file_key, np.uint64)
        keys[:, 0] = numbers[positions]
        return (
            (Ends(positions, keys), none) if self.name == "cpu" else (none, Ends(positions, keys))
        )


@dataclass(eq=False, kw_only=True)
class ProfileTrace(Trace):
    profile: Profile


def _catalog(profile: Profile, clock: Clock) -> Catalog:
    def payload(is_slice: bool, has_id: bool) -> Struct:
        names = ["name", "cat", "pid", "tid", "process", "thread"]
        names += ["lane", "slice"] * is_slice + ["id"] * has_id + ["args"]
        return Struct(tuple((name, _NUMBERS.get(name, String())) for name in names))

    shared = StreamClass(clock=clock)
    payloads = {(a, b): payload(a, b) for a in (False, True) for b in (False, True)}
    kinds = enumerate(profile.classes)
    return Catalog([EventClass(name, at, shared, payloads[a, b]) for at, (name, a, b) in kinds])


def _clock(profile: Profile, name: str, host: str | None) -> Clock:
    return Clock(
        name,
        offset_seconds=min(profile.first_ns // SECOND, 0),
        identity=derived_identity("host", host) if host and profile.is_dated else None,
        absolute=profile.is_dated,
        resolution=profile.resolution_ns,
    )


def open_profiles(paths: Sequence[Path]) -> Iterator[Trace]:
    indexed = map_in_order(
        index, paths, executor := offered_executor(), getattr(executor, "_max_workers", None)
    )
    for path, (profile, rows) in zip(paths, indexed, strict=True):
        name = profile.host or (path.stem if profile.rank is None else f"rank{profile.rank}")
        source, host, streams = _Source(path, rows), _clock(profile, name, profile.host), []
        shared = _catalog(profile, host)
        for part in profile.parts:
            clock = _clock(profile, f"{name}-{part.name}", None) if part.is_early else host
            catalog = _catalog(profile, clock) if part.is_early else shared
            streams.append(ProfileStream(source, profile, part, clock, catalog))
        environment = {MACHINE_KEY: profile.host or ""}
        yield ProfileTrace(
            path.name, path, "chrome", streams, environment, profile.findings, profile=profile
        )
