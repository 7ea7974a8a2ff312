"""A stream for each service of each machine, in time order. A span is two events."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from unwarp.decode.arrays import texts, to_arrow, to_numpy
from unwarp.decode.rows import batch_of
from unwarp.errors import UnwarpError
from unwarp.finding import Findings
from unwarp.formats.base import HEAD_BYTES
from unwarp.formats.spans.calls import CALL, RETURN, Calls, calls_in
from unwarp.formats.spans.dialects import Dialect, dialect_of
from unwarp.formats.spans.findings import findings_in
from unwarp.formats.spans.machines import KEYS, Machine, described
from unwarp.formats.spans.scanning import SEPARATOR, Contents, SpanKind, read_contents
from unwarp.jsonscan import Hole
from unwarp.model import EVENT, Batch, Catalog, Ints, Records, Request, Trace
from unwarp.rules.spool import grouped
from unwarp.rules.ties import Ends, Tie, Tied
from unwarp.schema import Clock, EventClass, Integer, StreamClass, String, Struct
from unwarp.timeline.lanes import lanes_of
from unwarp.unpack import head_of

BEGIN, NOTE, END = range(3)
#: An event. `row` is that of its note, or else of its span.
ROW = np.dtype([("time_ns", "i8"), ("offset", "i8"), ("span", "i8"), ("row", "i8"), ("role", "u1")])

_MILLISECOND, _SPAN_BYTES = 10**6, 512
_IDS = ("trace_id", "span_id", "parent_id")
_PLACE: dict[str, String | Integer] = {
    "process": String(),
    "thread": String(),
    "pid": Integer(32),
    "tid": Integer(32),
}
_KINDS = texts([*(kind.name.lower() for kind in SpanKind), ""])
_SLICE = {"lane": Integer(16), "slice": Integer(32)}


def _catalog(clock: Clock) -> Catalog:
    def payload(*names: str, more: Mapping[str, Integer] = _SLICE) -> Struct:
        return Struct((*((name, String()) for name in names), *_PLACE.items(), *more.items()))

    sides = {
        "begin": payload("name", *_IDS, "cat", "attributes"),
        "end": payload("name", *_IDS, "cat"),
    }
    own = [(f"{k.name.lower()}.{side}", each) for k in SpanKind for side, each in sides.items()]
    own.append(("event", payload("name", *_IDS[:2], more={})))
    shared = StreamClass(clock=clock)
    return Catalog([EventClass(name, at, shared, each) for at, (name, each) in enumerate(own)])


class SpanStream(Tied):
    """It holds its events in memory, since its spans lie all over the file."""

    ties, may_stand_apart = (CALL, RETURN), True

    def __init__(
        self,
        path: Path,
        clock: Clock,
        service: str,
        rows: Records,
        contents: Contents,
        calls: Calls,
    ) -> None:
        self.trace_name, self.files, self.clock, self.rows = path.name, (path,), clock, rows
        self.service, self.number = service, 0
        spans, self._slices = np.unique(rows["span"], return_inverse=True)
        is_note, roles = rows["role"] == NOTE, rows["role"]
        self._words = {name: own.take(to_arrow(spans)) for name, own in contents.words.items()}
        notes = contents.titles.take(to_arrow(rows["row"][is_note]))
        self._names = pa.concat_arrays([self._words.pop("name"), notes])
        self._name_rows = np.where(is_note, len(spans) + is_note.cumsum() - 1, self._slices)
        kinds = contents.spans["kind"][rows["span"]]
        self._classes = np.where(is_note, 2 * len(SpanKind), 2 * kinds + (roles == END))
        edges_ns = np.zeros((2, len(spans)), np.int64)
        for role, sides in ((BEGIN, slice(None)), (END, 1)):
            edges_ns[sides, self._slices[roles == role]] = rows["time_ns"][roles == role]
        self._lanes = lanes_of(0 * spans, *edges_ns)
        self._ends = {}
        for tie, role, keys in ((CALL, BEGIN, calls[:2]), (RETURN, END, calls[1::-1])):
            found = (
                np.flatnonzero(own[rows["span"]] & (roles == role)) for own in calls.sides[tie]
            )
            first, second = (
                Ends(at, own[rows["span"][at]]) for at, own in zip(found, keys, strict=True)
            )
            self._ends[tie] = first, second

    @property
    def size_bytes(self) -> int:
        return len(self._lanes) * _SPAN_BYTES

    def ends(self, tie: Tie) -> tuple[Ends, Ends]:
        return self._ends[tie]

    def read(self, request: Request) -> Iterator[Batch]:
        most = max(request.window_bytes // (_SPAN_BYTES // 2 if request.fields else 64), 64)
        for part in (slice(at, at + most) for at in range(0, len(self.rows), most)):
            events = np.zeros(len(rows := self.rows[part]), EVENT)
            for column in ("time_ns", "earliest_ns", "latest_ns", "ticks"):
                events[column] = rows["time_ns"]
            events["offset"], events["class_id"] = rows["offset"], self._classes[part]
            events["timestamp_bits"] = 64
            if request.fields:
                yield batch_of(self, events, self._fields(part))
            else:
                yield Batch.of_records(self, events, np.zeros(0, np.uint8))

    def _fields(self, part: slice) -> dict[str, pa.Array]:
        assert self.clock
        slices = self._slices[part]
        columns = {name: own.take(to_arrow(slices)) for name, own in self._words.items()}
        columns["name"] = self._names.take(to_arrow(self._name_rows[part]))
        columns["process"] = texts([self.clock.name]).take(to_arrow(0 * slices))
        columns["thread"] = texts([self.service]).take(to_arrow(0 * slices))
        columns["cat"] = _KINDS.take(to_arrow(self._classes[part] // 2))
        columns["pid"] = columns["tid"] = to_arrow(0 * slices + self.number)
        return columns | {"lane": to_arrow(self._lanes[slices]), "slice": to_arrow(slices)}


@dataclass(eq=False, kw_only=True)
class SpanTrace(Trace):
    dialect: Dialect
    spans: Records
    notes: Records
    holes: Sequence[Hole]


def ends_ns(spans: Records, dialect: Dialect) -> Ints:
    """Return when each span ends, if it does."""
    found: Ints = spans["end"]["ns"] + spans["begin"]["ns"] * dialect.has_durations
    return found


def _events(contents: Contents, dialect: Dialect) -> Records:
    """Return them in time order. Of those at one time, an earlier span's end comes first."""
    spans, notes, parts = contents.spans, contents.notes, []
    every, has_begin = np.arange(len(spans)), spans["begin"]["size"] > 0
    for role, stamps, times_ns, owners in (
        (BEGIN, spans["begin"], spans["begin"]["ns"], every),
        (NOTE, notes["time"], notes["time"]["ns"], notes["span"]),
        (END, spans["end"], ends_ns(spans, dialect), every),
    ):
        own = np.flatnonzero((stamps["size"] > 0) & (times_ns > 0) & (role != END or has_begin))
        parts.append(rows := np.zeros(len(own), ROW))
        rows["time_ns"], rows["offset"], rows["role"] = times_ns[own], stamps["at"][own], role
        rows["span"], rows["row"] = owners[own], own
    rows = np.concatenate(parts)
    # By their begins, so that a parent is opened before its child and closed after it.
    begins_ns, is_end = spans["begin"]["ns"][rows["span"]], rows["role"] == END
    closes = is_end & (begins_ns < rows["time_ns"])
    nesting = -np.where(is_end, begins_ns, ends_ns(spans, dialect)[rows["span"]])
    return rows[np.lexsort((nesting, np.where(closes, 0, 1 + rows["role"]), rows["time_ns"]))]


def _homes(descriptions: pa.Array) -> tuple[list[tuple[Machine, str]], Ints]:
    """Return the services of all machines as they first occur, and each span's position there."""
    encoded, homes = descriptions.dictionary_encode(), dict[tuple[Machine, str], int]()
    each = (
        dict(zip(KEYS, text.split(SEPARATOR), strict=False))
        for text in encoded.dictionary.to_pylist()
    )
    numbers = [homes.setdefault(described(attributes), len(homes)) for attributes in each]
    return list(homes), np.array(numbers, np.int64)[to_numpy(encoded.indices)]


def _unique(name: str, taken: Counter[str]) -> str:
    name = name.replace("/", "_")
    taken[name] += 1
    return name if taken[name] == 1 else _unique(f"{name}-{taken[name]}", taken)


def _dialect(path: Path) -> Dialect:
    head = head_of(path, HEAD_BYTES)
    if not (dialect := dialect_of(head)):
        advice = "Convert it first: iconv -f UTF-16 -t UTF-8 FILE > NEW"
        raise UnwarpError(path, "is UTF-16, but JSON must be UTF-8", advice)
    if b'"binaryAnnotations"' in head and dialect.name == "Zipkin":
        advice = "Fetch the same traces from Zipkin's /api/v2/trace/ID."
        raise UnwarpError(path, "holds spans of Zipkin's version 1, which is not read", advice)
    return dialect


def open_spans(path: Path) -> SpanTrace:
    dialect = _dialect(path)
    contents = read_contents(path, dialect)
    spans, (homes, home_of) = contents.spans, _homes(contents.words.pop("machine"))
    machines = {machine: at for at, (machine, _) in enumerate(homes)}
    calls = calls_in(contents, np.array([machines[each] for each, _ in homes], int)[home_of])
    is_inverted = (spans["end"]["size"] > 0) & (ends_ns(spans, dialect) < spans["begin"]["ns"])
    for side in calls.sides[RETURN]:
        side &= ~is_inverted
    taken, stream_names, streams = Counter[str](), Counter[str](), []
    names, catalogs = {each: _unique(each.name, taken) for each in machines}, dict[Clock, Catalog]()
    rows = _events(contents, dialect)
    for home, own in grouped(home_of[rows["span"]]):
        (machine, service), events = homes[home], rows[own]
        # JavaScript's SDK starts each span on a whole millisecond, and adds the time that it took.
        begun = spans[events["span"][events["role"] == BEGIN]]
        is_coarse = (
            len(begun) and not ((begun["begin"]["ns"] - begun["mark"]["ns"]) % _MILLISECOND).any()
        )
        tick_ns = _MILLISECOND if is_coarse else dialect.unit_ns
        clock = Clock(names[machine], identity=machine.identity, absolute=True, resolution=tick_ns)
        streams.append(stream := SpanStream(path, clock, service, events, contents, calls))
        is_plain = service in ("", machine.name)
        stream.name = _unique(clock.name if is_plain else f"{clock.name}:{service}", stream_names)
        stream.number = home + 1
        stream.catalog = catalogs.get(clock) or catalogs.setdefault(clock, _catalog(clock))
    findings = Findings(findings_in(path, contents, is_inverted)).worst_first()
    known = {"dialect": dialect, "spans": spans, "notes": contents.notes, "holes": contents.holes}
    return SpanTrace(path.name, path, "spans", streams, {}, findings, **known)  # type: ignore[arg-type]
