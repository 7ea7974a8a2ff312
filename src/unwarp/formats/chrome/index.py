"""All that one reading of a profile finds: its streams, and a row for each event in time order.

Later passes read the rows and not the JSON. Those of a large file wait in a temporary one.
"""

import re
import shutil
import tempfile
import threading
import weakref
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unwarp import limits, model
from unwarp.errors import UnwarpError
from unwarp.finding import Finding
from unwarp.formats.chrome import evidence
from unwarp.formats.chrome.records import Records, read_records
from unwarp.formats.chrome.slices import ASYNC, OPENING, Events, events_of, numbered
from unwarp.jsonscan import Hole
from unwarp.model import Ints
from unwarp.output import UNFINISHED
from unwarp.rules.ties import Ends, Tie
from unwarp.values import frozen

ROW = np.dtype(
    [(name, "i8") for name in ("time_ns", "offset", "launch")]  # `offset` is its number's
    + [(name, "u4") for name in ("back", "size", "slice", "track")]  # its record begins so far back
    + [("class_id", "u2"), ("lane", "u2"), ("is_dur", "?"), ("digits", "u1"), ("unused", "V2")]
)
_SUFFIXES = ("", ".begin", ".end", ".flow_start", ".flow_step", ".flow_end", ".flow_next")
#: A file that is being read or written takes up to four times its size in memory.
AT_ONCE = threading.Semaphore(3)
_HELD_BYTES = 1 << 20
_LONGEST_UPTIME_NS = 10**18  # 31 years; as a date, 2001
_BASE, _FARTHEST_BASE_NS = re.compile(r"-?\d{1,19}(\.\d{1,19})?([eE]\+?\d\d?)?"), 2**62 - 2**32
_NUMBER = re.compile(r"-?\d{1,18}", re.ASCII)


class Rows:
    """A table that is on disk if it is large."""

    def __init__(self, rows: model.Records) -> None:
        self._held, self._path = rows, None
        if rows.nbytes > _HELD_BYTES:
            UNFINISHED.add(folder := Path(tempfile.mkdtemp(prefix="unwarp-")))
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self._held, self._path = rows[:0].copy(), folder / "rows"
            try:
                self._path.write_bytes(rows.data)
            except OSError as error:
                cause = f"cannot hold the index of a profile: {error.strerror}"
                raise UnwarpError(
                    folder.parent, cause, "Set TMPDIR to a folder with more room."
                ) from None

    def read(self, begin: int = 0, end: int | None = None) -> model.Records:
        if not self._path:
            return self._held[begin:end]
        count = -1 if end is None else end - begin
        return np.fromfile(self._path, ROW, count, offset=begin * ROW.itemsize)

    def __reduce__(self) -> tuple[object, ...]:
        return Rows, (self.read(),)


class Track(NamedTuple):
    pid: int  # 0 if it is text, which the name then has
    tid: int
    process: str
    thread: str


class Part(NamedTuple):
    """The events of the CPUs, or of one GPU."""

    name: str
    rows: range
    is_early: bool  # some of its work is stamped before its launch
    ends: dict[tuple[Tie, int], Ends]


@frozen
class Profile:
    base_ns: int
    resolution_ns: int
    first_ns: int
    is_dated: bool  # its times count from 1970
    host: str | None
    rank: int | None
    tracks: list[Track]
    classes: list[tuple[str, bool, bool]]  # a name; whether it is a slice's, and has an id
    parts: list[Part]
    remarks: list[str]
    findings: list[Finding]
    holes: list[Hole]
    metadata: Ints  # the offsets, sizes and values of the stamps that PyTorch gives it


def _base_ns(records: Records) -> int:
    text = (records.header["baseTimeNanoseconds"] or ["0"])[-1]
    if not _BASE.fullmatch(text) or abs(base_ns := Decimal(text)) >= _FARTHEST_BASE_NS:
        cause = f"baseTimeNanoseconds must be nanoseconds since 1970, but is {text[:40]}"
        raise UnwarpError(records.path, cause)
    return int(base_ns)


def _tracks(records: Records, examples: Ints, rank: int | None) -> list[Track]:
    """Name each track by the metadata of a record that lies on it."""
    kinds = ("process_name", "process_labels", "thread_name")
    rows = np.flatnonzero(records.has_phase("M") & records.name.among(*kinds))
    names = {}
    for row, texts in zip(rows, records.members(rows, "args.name", "args.labels"), strict=True):
        kind = records.name.at(row)
        names[kind, records.pid.at(row), records.tid.at(row) * (kind == kinds[2])] = (
            texts[0] or texts[1]
        )
    tracks = []
    for row, is_async in zip(examples, records.has_phase(ASYNC)[examples], strict=True):
        pid, tid = records.pid.at(row), "async" if is_async else records.tid.at(row)
        name, label = (names.get((kind, pid, "")) for kind in kinds[:2])
        process = (
            f"rank {rank}: " * (rank is not None) + (name or pid) + f" ({label})" * bool(label)
        )
        wholes = (each.removesuffix(".0") for each in (pid, tid))
        numbers = (int(each) if _NUMBER.fullmatch(each) else 0 for each in wholes)
        tracks.append(
            Track(next(numbers), next(numbers), process, names.get((kinds[2], pid, tid)) or tid)
        )
    return tracks


def _classes(records: Records, events: Events) -> tuple[Ints, list[tuple[str, bool, bool]]]:
    """An event is named by its record, or by its category if such names are long or many."""
    labels = np.zeros(len(records.start), np.int64)
    texts = {"event": 0}
    for words in (records.cat, records.name):
        uses = np.bincount(words.codes[records.is_timed], minlength=len(words.texts))
        uses *= np.array(
            [0 < len(text) <= limits.PROFILE_NAME_LENGTH for text in words.texts], bool
        )
        codes = np.zeros(len(uses), np.int64)
        for code in (-uses).argsort(kind="stable")[
            : min(limits.PROFILE_NAMES, np.count_nonzero(uses))
        ]:
            codes[code] = texts.setdefault(words.texts[code], len(texts))
        labels = np.where(codes[words.codes], codes[words.codes], labels)
    suffix_of = np.zeros(256, np.int64)
    suffix_of[list(OPENING.encode())], suffix_of[list(b"stfW")] = 1, range(3, 7)
    suffixes = np.where(events.is_end, 2, suffix_of[records.phase[events.record]])
    has_id, labels = records.has_phase(ASYNC + "nstfW")[events.record], labels[events.opener]
    class_ids, examples = numbered(labels, suffixes, has_id)
    names = list(texts)
    return class_ids, [
        (names[labels[at]] + _SUFFIXES[suffixes[at]], suffixes[at] in (1, 2), bool(has_id[at]))
        for at in examples
    ]


def _ends(found: list[evidence.End], events: Events, count: int) -> dict[tuple[Tie, int], Ends]:
    """Return the ends of ties by their positions among all the events."""
    positions = np.zeros((2, count), np.int64)
    positions[events.is_end.astype(np.int64), events.record] = np.arange(len(events.record))
    rows = defaultdict(list)
    for end in found:
        rows[end.tie, end.side].append((positions[int(end.is_end), end.record], *end.key))
    tables = {key: np.array(sorted(own), np.int64) for key, own in rows.items()}
    return {key: Ends(own[:, 0], own[:, 1:].astype(np.uint64)) for key, own in tables.items()}


def _streams(records: Records, tracks: Ints, is_rank: bool) -> tuple[Ints, list[str]]:
    """Return each record's stream, and the streams' names. The first is that of the CPUs."""
    is_gpu = records.cat.among(*evidence.GPU_WORK, "gpu_user_annotation", "cuda_sync")
    is_gpu &= records.is_timed & (is_rank or records.correlation.any())  # so it is PyTorch's
    if len(gpus := np.unique(records.pid.codes[is_gpu])) > limits.PROFILE_GPUS:
        raise UnwarpError(records.path, f"holds the work of more than {limits.PROFILE_GPUS:,} GPUs")
    # A GPU's number may also be a process's, so whole tracks are told apart.
    of_track = np.zeros(tracks.max(initial=0) + 1, np.int16)
    of_track[tracks[is_gpu]] = 1 + gpus.searchsorted(records.pid.codes[is_gpu])
    return of_track[tracks], ["cpu", *(f"gpu{records.pid.texts[code]}" for code in gpus)]


def _rows(records: Records, events: Events, tracks: Ints, launch_of: Ints) -> model.Records:
    rows, record = np.zeros(len(events.record), ROW), events.record
    rows["is_dur"] = is_dur = events.is_end & (records.dur_ns[record] >= 0)
    offsets = np.where(is_dur, records.dur_offset[record], records.ts_offset[record])
    rows["offset"], rows["back"] = offsets, offsets - records.start[record]
    rows["digits"] = np.where(is_dur, records.dur_size[record], records.ts_size[record])
    rows["time_ns"], rows["size"] = events.time_ns, records.size[record]
    rows["slice"], rows["track"], rows["lane"] = events.opener, tracks[events.opener], events.lane
    work, numbers = np.flatnonzero(launch_of >= 0), np.zeros_like(launch_of)
    numbers[work] = numbers[launch_of[work]] = records.correlation[work]
    rows["launch"] = numbers[record] * ~events.is_end
    return rows


def _within(ends: Ends, rows: range) -> Ends:
    own = slice(*ends.positions.searchsorted([rows.start, rows.stop]))
    return Ends(ends.positions[own] - rows.start, ends.keys[own])


def index(path: Path) -> tuple[Profile, Rows]:
    with AT_ONCE:
        return _index(path)


def _index(path: Path) -> tuple[Profile, Rows]:
    records, parts = read_records(path), []
    base_ns, launch_of = _base_ns(records), evidence.launches(records)
    collectives = evidence.Collectives(records, launch_of)
    threads = (records.tid.codes + 1) * ~records.has_phase(ASYNC)
    tracks, examples = numbered(records.pid.codes, threads)
    streams, names = _streams(records, tracks, collectives.rank is not None)
    events = events_of(records, tracks, streams)
    rows = _rows(records, events, tracks, launch_of)
    rows["class_id"], classes = _classes(records, events)
    rows["time_ns"] += base_ns

    early = set(streams[(launch_of >= 0) & (records.ts_ns < records.ts_ns[launch_of])].tolist())
    ends = _ends(list(collectives.ends()), events, len(tracks))
    edges = streams[events.opener].searchsorted(np.arange(len(names) + 1)).tolist()
    for number, name in enumerate(names):
        if own := range(edges[number], edges[number + 1]):
            here = {key: _within(each, own) for key, each in ends.items()}
            parts.append(Part(name, own, number in early - {0}, here))
    stamped = np.flatnonzero(records.has_phase("M") & (records.ts_ns != 0))
    times_ns = rows["time_ns"] if len(rows) else np.array([base_ns])
    return Profile(
        base_ns,
        records.resolution_ns,
        int(times_ns.min()),
        int(times_ns[len(times_ns) // 2]) > _LONGEST_UPTIME_NS,
        next(iter(records.header["host_name"]), None),
        collectives.rank,
        _tracks(records, examples, collectives.rank),
        classes,
        parts,
        [f"The profiles hold {reason}." for reason in collectives.passed],
        records.findings.worst_first(),
        records.holes,
        np.array([own[stamped] for own in (records.ts_offset, records.ts_size, records.ts_ns)]),
    ), Rows(rows)
