"""Read a file's records once, as columns. Their other members are fetched when they are wanted."""

import mmap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from unwarp.decode.arrays import texts, to_numpy
from unwarp.errors import changed
from unwarp.finding import Diagnosis, Finding, Findings, Place, Remedy, Verdict
from unwarp.formats.base import HEAD_BYTES
from unwarp.jsonscan import Chunk, Hole, Kind, Patterns, Values, scan, scan_bytes
from unwarp.model import Ints, Mask
from unwarp.native import address_of, call
from unwarp.spelling.decimals import Decimals
from unwarp.spelling.spans import Spans, Times

MICROSECONDS, _WHOLE = Decimals(1000), Decimals(1)
_FARTHEST_NS = 2**61  # so that a base, a stamp and a duration add up within 64 bits
(_EMPTY,) = texts([""])
_LONGEST_NUMBER = 64
_WORDS = ("name", "cat", "pid", "tid", "id")
_MEMBERS = (*_WORDS, "ph", "ts", "dur", "id2", "bp", "args.correlation")
_UNREAD = ("systemTraceEvents", "samples")
_HEADER = (
    *("baseTimeNanoseconds", "host_name", *_UNREAD),
    *(f"distributedInfo.{key}" for key in ("rank", "world_size", "pg_config.*.pg_size")),
)

_CUT = Diagnosis(
    "truncated/cut-profile",
    Verdict.FAULT,
    "The profile ends in the middle of its JSON.",
    "It was copied while it was being written or only in part, or the program was killed.",
    "Every whole event was read. `unwarp fix` closes the file. If PyTorch's baseTimeNanoseconds "
    "followed the events, it is lost, and the times are no dates.",
    (Remedy.FIX,),
)
_DAMAGED = Diagnosis(
    "corrupt/profile",
    Verdict.FAULT,
    "Some bytes of the profile are no JSON.",
    "They were overwritten, or a name was written without its escapes.",
    "Events that lay there are lost. Reading went on at the next sound event; `unwarp fix` leaves "
    "the damage out.",
    (Remedy.FIX,),
)
_TIMELESS = Diagnosis(
    "corrupt/timeless-records",
    Verdict.UNEXPLAINED,
    "Some records of the profile have no time that can be read.",
    'Their "ts" is missing, or it or their "dur" is no number of microseconds.',
    "They are not shown as events. A copy keeps them as they are.",
)
_SIDE_PART = Diagnosis(
    "missing-samples/profile-part",
    Verdict.BENIGN,
    "A part of the profile is not read.",
    "It holds a system trace or stack samples, beside the events.",
    "A copy keeps it with its old times, so it no longer lines up if the events are moved.",
)


class Words(NamedTuple):
    """A column of text, with each distinct one stored once. A missing one is empty."""

    codes: Ints
    texts: list[str]

    def at(self, row: int | np.integer) -> str:
        return self.texts[int(self.codes[row])]

    def starting(self, *prefixes: str) -> Mask:
        return np.array([text.startswith(prefixes) for text in self.texts], bool)[self.codes]

    def among(self, *names: str) -> Mask:
        return np.array([text in names for text in self.texts], bool)[self.codes]


@dataclass
class Records:
    """A row for each element of the array of events. Times count from the base."""

    path: Path
    header: dict[str, list[str]]  # by the last key of each of `_HEADER`
    findings: Findings
    holes: list[Hole]
    resolution_ns: int
    start: Ints
    size: Ints
    phase: Ints  # the letter's code. A flow's end that binds to the next slice has "W"
    is_timed: Mask  # and no metadata
    ts_ns: Ints
    ts_offset: Ints  # of its digits
    ts_size: Ints
    dur_ns: Ints  # negative if it has none
    dur_offset: Ints
    dur_size: Ints
    correlation: Ints  # 0 if it has none
    name: Words
    cat: Words
    pid: Words
    tid: Words
    id: Words  # only of the slices that it pairs

    def has_phase(self, letters: str) -> Mask:
        return _is_any(self.phase, letters)

    def members(self, rows: Ints, *keys: str) -> Iterator[tuple[str | None, ...]]:
        """Yield some members of a few records."""
        found = fetched(self.path, self.start[rows], self.size[rows], keys)
        return zip(*(each.text().to_pylist() for each in found), strict=True)


def _is_any(phases: Ints, letters: str) -> Mask:
    is_wanted = np.zeros(256, bool)
    is_wanted[list(letters.encode())] = True
    return is_wanted[phases]


def fetched(path: Path, starts: Ints, sizes: Ints, keys: Sequence[str]) -> list[Values]:
    """Return some members of the records at some places."""
    sizes = sizes.astype(np.int64)
    data = np.empty(int(sizes.sum()), np.uint8)
    if len(data):
        if (starts + sizes).max() > path.stat().st_size:
            raise changed(path)
        with path.open("rb") as file:
            whole = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        places = address_of(whole) + starts, sizes, sizes.cumsum() - sizes
        call("unwarp_gather", *places, len(sizes), data)
    chunk = scan_bytes(data, Patterns(keys, records=[""]))
    records, *members = chunk.members("", keys)
    if len(records) != len(sizes):
        raise changed(path)
    return members


def _chunks(path: Path) -> Iterator[tuple[Chunk, Values, dict[str, Values]]]:
    """Yield each stretch of a file, its records, and their members."""
    with path.open("rb") as file:
        is_bare = file.read(HEAD_BYTES).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    record = "*" if is_bare else "traceEvents.*"
    inner = [f"{record}.{key}" for key in _MEMBERS]
    patterns = Patterns([*inner, *_HEADER], [record])
    for chunk in scan(path, patterns, may_stay_open=True):
        records, *members = chunk.members(record, inner)
        yield chunk, records, dict(zip(_MEMBERS, members, strict=True))


def _microseconds(spans: Spans) -> Times:
    times = MICROSECONDS.read(spans)
    times.resolution_ns[(abs(times.ns) > _FARTHEST_NS) | (spans.sizes > _LONGEST_NUMBER)] = 0
    return times


def _words(parts: list[pa.Array]) -> Words:
    whole = pa.chunked_array(parts).unify_dictionaries().combine_chunks()
    return Words(to_numpy(whole.indices), whole.dictionary.to_pylist())


def _columns(records: Values, member: dict[str, Values]) -> dict[str, Any]:
    """Return the numbers of some records, under the names that `Records` has for them."""
    stamps, lengths = Spans.of_json(member["ts"]), Spans.of_json(member["dur"])
    ts, dur, sizes = _microseconds(stamps), _microseconds(lengths), records.ends - records.starts
    phase = records.data[member["ph"].spans()[0]] * (member["ph"].kinds == Kind.STRING.value)
    phase[(phase == ord("f")) & (member["bp"].kinds == Kind.ABSENT.value)] = ord("W")
    has_dur = (phase == ord("X")) & (member["dur"].kinds > Kind.NULL.value)
    is_event = (phase != ord("M")) & (sizes > len("{ }"))  # some writers end with an empty one
    is_timed = is_event & ~ts.is_bad & ~(has_dur & dur.is_bad)
    return {
        "start": records.starts.copy(),
        "size": sizes.astype(np.int32),
        "phase": phase,
        "is_event": is_event,
        "is_timed": is_timed,
        "unit_ns": np.where(is_timed, ts.resolution_ns, 1000).clip(max=1000).astype(np.int16),
        "ts_ns": ts.ns,
        "ts_offset": stamps.positions,
        "ts_size": stamps.sizes.astype(np.uint8),
        "dur_ns": np.where(has_dur & is_timed, dur.ns, -1),
        "dur_offset": lengths.positions,
        "dur_size": lengths.sizes.astype(np.uint8),
        "correlation": _WHOLE.read(Spans.of_json(member["args.correlation"])).ns,
    }


def _read_header(path: Path, chunk: Chunk, header: dict[str, list[str]]) -> Iterator[Finding]:
    is_seen = np.bincount(chunk.found.rows["state"], minlength=len(chunk.patterns.states))
    for key in (key for key in _HEADER if is_seen[chunk.patterns.matches[key]].any()):
        if key not in _UNREAD:
            header[key.rpartition(".")[2]] += filter(None, chunk[key].text().to_pylist())
        elif (part := chunk[key]).ends[0] > part.starts[0] + len('""'):
            yield _SIDE_PART.at(Place(str(path), int(part.starts[0]), detail=f'It is "{key}".'))


def read_records(path: Path) -> Records:
    header, findings, holes = defaultdict[str, list[str]](list), Findings(), list[Hole]()
    parts = defaultdict[str, list[Any]](list)
    for chunk, records, member in _chunks(path):
        holes += chunk.holes
        findings.extend(_read_header(path, chunk, header))
        for name, column in _columns(records, member).items():
            parts[name].append(column)
        ids, has_second = member["id"].rows, member["id2"].kinds > 0
        ids[has_second] = member["id2"].rows[has_second]
        ids["end"] *= _is_any(parts["phase"][-1], "beSF")
        for key in _WORDS:
            parts[key].append(member[key].text().fill_null(_EMPTY).dictionary_encode())
    whole: dict[str, Any] = {
        name: (_words if name in _WORDS else np.concatenate)(parts.pop(name)) for name in [*parts]
    }
    for hole in holes:
        detail = f"Bytes {hole.start:,} to {hole.end:,} hold no whole event."
        place = Place(str(path), hole.at, detail=detail * (hole.start < hole.end))
        findings.add((_CUT if hole.is_cut else _DAMAGED).at(place))
    if len(lost := whole["start"][whole.pop("is_event") & ~whole["is_timed"]]):
        findings.add(_TIMELESS.at_many((Place(str(path), int(at)) for at in lost), len(lost), None))
    # Beside whole stamps, a duration is often written as 68.0.
    resolution_ns = int(whole.pop("unit_ns").min(initial=1000))
    while (whole["dur_ns"].clip(min=0) % resolution_ns).any():
        resolution_ns //= 10
    return Records(path, header, findings, holes, resolution_ns, **whole)
