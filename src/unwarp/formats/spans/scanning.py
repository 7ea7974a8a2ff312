"""Read a file once, into a table of its spans and one of the events inside them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unwarp.decode.arrays import texts, to_arrow, to_numpy
from unwarp.formats.spans.dialects import MARK, Dialect, joined
from unwarp.formats.spans.machines import KEYS
from unwarp.jsonscan import Chunk, Hole, Kind, Patterns, Values, scan
from unwarp.model import Ints, Records, concatenated
from unwarp.spelling.decimals import Decimals
from unwarp.spelling.spans import Spans

#: A time or a duration, and where its digits are. With no size, it is not there.
STAMP = [("ns", "i8"), ("at", "i8"), ("size", "i4")]
SPAN = np.dtype(
    [
        *(("start", "i8"), ("stop", "i8")),  # its bytes
        *(("begin", STAMP), ("end", STAMP), ("mark", STAMP)),
        *(("tags_start", "i8"), ("tags_stop", "i8"), ("tag_count", "i4")),  # -1: it is null
        *(("kind", "u1"), ("is_shared", "?"), ("is_adjusted", "?")),
    ]
)
NOTE = np.dtype([("span", "i8"), ("time", STAMP)])
#: Between the attributes that describe a machine.
SEPARATOR = "\x1f"

_LONGEST_NS = 2**62
_ADJUSTED = "timestamps were adjusted by"  # a warning of Jaeger's clock skew adjuster
_NOTHING, _BLANK, _EQUALS, _APART, _CHILD = texts(["", " ", "=", SEPARATOR, "CHILD_OF"])
_ENDPOINT = ("serviceName", "ipv4", "ipv6")
_REFERENCE = ("refType", "traceID", "spanID")


class SpanKind(IntEnum):
    """As OTLP numbers them."""

    SPAN = 0
    INTERNAL = 1
    SERVER = 2
    CLIENT = 3
    PRODUCER = 4
    CONSUMER = 5


_KIND_FORMS = ("{0.value}", "{0.value}.0", "{0.name}", "SPAN_KIND_{0.name}")
_KINDS = texts([form.format(kind) for kind in SpanKind for form in _KIND_FORMS])


@dataclass
class Contents:
    """`words` has a row for each span, and `titles` for each note: an event, log or annotation."""

    spans: Records
    words: dict[str, pa.Array]
    notes: Records
    titles: pa.Array
    holes: Sequence[Hole]
    unreadable: Ints  # the offsets of what should be times


class _Tags:
    """The attributes of some owners in one chunk."""

    @staticmethod
    def patterns(path: str, dialect: Dialect) -> list[str]:
        inner = ["*", *(["*.key", f"*.{dialect.tag_value}"] if dialect.tag_value else [])]
        return [joined(path, dialect.tags, each) for each in ("", *inner)]

    def __init__(self, chunk: Chunk, path: str, dialect: Dialect) -> None:
        owners = chunk[path]
        whole, tags, *inner = (chunk[each] for each in self.patterns(path, dialect))
        self.whole, self.owners, self.count = whole.per(owners), tags.owners(owners), len(owners)
        self.keys = inner[0].per(tags).text() if inner else tags.keys()
        self.values = inner[1].per(tags) if inner else tags
        self._texts = self.values.text()

    def rows(self, keys: Sequence[str]) -> Ints:
        """Return, by key and owner, the row of the tag or else -1."""
        found = pc.index_in(self.keys, texts(keys))
        rows, own = np.full((len(keys), self.count), -1), np.flatnonzero(to_numpy(found.is_valid()))
        rows[to_numpy(found)[own], self.owners[own]] = own
        return rows

    def named(self, keys: Sequence[str]) -> dict[str, pa.Array]:
        pairs = zip(keys, self.rows(keys), strict=True)
        return {key: self._texts.take(to_arrow(rows, rows >= 0)) for key, rows in pairs}

    def spelled(self) -> pa.Array:
        """Return each owner's as `key=value key=value`."""
        edges = to_arrow(self.owners.searchsorted(np.arange(self.count + 1)).astype(np.int32))
        tags = _side_by_side([self.keys, self._texts], _EQUALS)
        return pc.binary_join(pa.ListArray.from_arrays(edges, tags), _BLANK)


def _side_by_side(columns: Sequence[pa.Array], between: pa.Scalar = _APART) -> pa.Array:
    return pc.binary_join_element_wise(*columns, between, null_handling="replace")


def _numbers_as_text(numbers: Ints) -> pa.Array:
    return to_arrow(numbers).cast(pa.string())


@dataclass
class _Reader:
    dialect: Dialect
    spans: list[Records] = field(default_factory=list)
    notes: list[Records] = field(default_factory=list)
    words: dict[str, list[pa.Array]] = field(default_factory=dict)
    unreadable: list[Ints] = field(default_factory=list)
    count: int = 0

    def patterns(self) -> Patterns:
        own, machines = self.dialect, joined(self.dialect.group, self.dialect.machines)
        inner = [own.trace_id, own.span_id, own.parent_id, own.title, own.begin, own.end]
        inner += [joined(own.events, "*", key) for key in ("", own.event_time, own.event_title)]
        inner += ["kind", "shared", "processID", own.warnings]
        inner += [joined("references.*", key) for key in ("", *_REFERENCE)]
        inner += [f"localEndpoint.{key}" for key in _ENDPOINT]
        wanted = [*(joined(own.spans, each) for each in inner), *_Tags.patterns(own.spans, own)]
        if not own.machines:
            return Patterns(wanted, [own.spans])
        wanted += [own.group, joined(machines, "serviceName"), *_Tags.patterns(machines, own)]
        return Patterns(wanted, [own.spans, machines])

    def keep(self, **columns: pa.Array) -> None:
        for name, column in columns.items():
            self.words.setdefault(name, []).append(column.cast(pa.large_string()))

    def _stamp(self, into: Records, values: Values, unit_ns: int, may_be_zero: bool) -> None:
        """A writer leaves a time out, or gives 0, where it has none."""
        spans = Spans.of_json(values)
        times = Decimals(unit_ns).read(spans)
        is_sound = ~times.is_bad & (abs(times.ns) < _LONGEST_NS)
        is_sound &= may_be_zero | (times.ns >= 0)
        self.unreadable.append(values.starts[~is_sound & (values.kinds > Kind.NULL)])
        into["ns"], into["at"] = times.ns * is_sound, spans.positions
        into["size"] = spans.sizes * (is_sound & (may_be_zero | (times.ns > 0)))

    def add(self, chunk: Chunk) -> None:
        own = self.dialect
        spans, tags = chunk[own.spans], _Tags(chunk, own.spans, own)

        def member(path: str) -> Values:
            return chunk[joined(own.spans, path)].per(spans)

        rows = np.zeros(len(spans), SPAN)
        rows["start"], rows["stop"] = spans.starts, spans.ends
        self._stamp(rows["begin"], member(own.begin), own.unit_ns, False)
        self._stamp(rows["end"], member(own.end), own.unit_ns, own.has_durations)
        (marks,) = tags.rows([MARK])
        self._stamp(rows["mark"], tags.values[marks[marks >= 0]].per(spans), 1, True)
        rows["tags_start"], rows["tags_stop"] = tags.whole.starts, tags.whole.ends
        counts = np.bincount(tags.owners, minlength=len(spans))
        rows["tag_count"] = np.where(tags.whole.kinds >= Kind.ARRAY, counts, -1)
        kinds = pc.coalesce(member("kind").text(), tags.named(["span.kind"])["span.kind"])
        rows["kind"] = to_numpy(pc.index_in(pc.ascii_upper(kinds), _KINDS)) // len(_KIND_FORMS)
        rows["is_shared"] = member("shared").kinds == Kind.TRUE
        if own.warnings:
            warnings = chunk[joined(own.spans, own.warnings)]
            says_so = to_numpy(pc.match_substring(warnings.text(), _ADJUSTED))
            rows["is_adjusted"][warnings.owners(spans)[says_so]] = True
        trace_ids, parents = member(own.trace_id).text(), member(own.parent_id).text()
        self.keep(trace_id=trace_ids, span_id=member(own.span_id).text())
        self.keep(parent_id=pc.coalesce(self._referred(chunk, trace_ids), parents))
        self.keep(name=member(own.title).text(), attributes=tags.spelled())
        self._add_notes(chunk)
        if own.machines:
            self._add_machines(chunk, member("processID").text())
        else:
            endpoint = {key: member(f"localEndpoint.{key}").text() for key in _ENDPOINT}
            # OpenTelemetry adds its resource to the tags. A plain "ip" there may be a peer's.
            named = tags.named([key if "." in key else SEPARATOR + key for key in KEYS])
            known = dict(zip(KEYS, named.values(), strict=True)) | endpoint
            self.keep(machine=_side_by_side([*known.values()]))
        self.spans.append(rows)
        self.count += len(rows)

    def _referred(self, chunk: Chunk, trace_ids: pa.Array) -> pa.Array:
        """Return Jaeger's first parent of each span. FOLLOWS_FROM also stands for a mere link."""
        spans, path = chunk[self.dialect.spans], joined(self.dialect.spans, "references.*")
        owners = chunk[path].owners(spans)
        kinds, traces, ids = (chunk[f"{path}.{key}"].per(chunk[path]).text() for key in _REFERENCE)
        is_parent = pc.and_(
            pc.equal(kinds, _CHILD), pc.equal(traces, trace_ids.take(to_arrow(owners)))
        )
        rows, chosen = np.full(len(spans), -1), np.flatnonzero(to_numpy(is_parent))[::-1]
        rows[owners[chosen]] = chosen
        return ids.take(to_arrow(rows, rows >= 0))

    def _add_notes(self, chunk: Chunk) -> None:
        own = self.dialect
        notes = chunk[path := joined(own.spans, own.events, "*")]
        rows = np.zeros(len(notes), NOTE)
        rows["span"] = self.count + notes.owners(chunk[own.spans])
        self._stamp(rows["time"], chunk[f"{path}.{own.event_time}"].per(notes), own.unit_ns, False)
        self.keep(title=chunk[f"{path}.{own.event_title}"].per(notes).text())
        self.notes.append(rows)

    def _add_machines(self, chunk: Chunk, processes: pa.Array) -> None:
        """A machine may be described after its spans, so both get the same address."""
        own, groups = self.dialect, chunk[self.dialect.group]
        machines = chunk[path := joined(own.group, own.machines)]

        def address(values: Values, names: pa.Array) -> pa.Array:
            return _side_by_side([_numbers_as_text(groups.starts[values.owners(groups)]), names])

        names = machines.keys() if path.endswith("*") else pa.nulls(len(machines), pa.string())
        service = {"serviceName": chunk[f"{path}.serviceName"].per(machines).text()}
        self.keep(known=_side_by_side([*(_Tags(chunk, path, own).named(KEYS) | service).values()]))
        self.keep(address=address(machines, names), home=address(chunk[own.spans], processes))


def read_contents(path: Path, dialect: Dialect) -> Contents:
    reader, holes = _Reader(dialect), list[Hole]()
    for chunk in scan(path, reader.patterns(), window_bytes=4 << 20):
        reader.add(chunk)
        holes += chunk.holes
    words = {name: pa.concat_arrays(reader.words.pop(name)) for name in list(reader.words)}
    if dialect.machines:
        homes, known = words.pop("home"), words.pop("known").dictionary_encode()
        found = known.take(pc.index_in(homes, words.pop("address"))).dictionary_decode()
        # Where damage took the description, the address stands in for the last of the keys.
        lost = pc.replace_substring(homes, SEPARATOR, "/")
        lost = pc.utf8_replace_slice(lost, 0, 0, SEPARATOR * (len(KEYS) - 1))
        words["machine"] = pc.coalesce(found, lost)
    spans, notes = concatenated(reader.spans, SPAN), concatenated(reader.notes, NOTE)
    unreadable = np.sort(np.concatenate(reader.unreadable))
    return Contents(spans, words, notes, words.pop("title"), holes, unreadable)
