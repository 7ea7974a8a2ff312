"""Read a text trace once, to learn its CPUs, its event classes and what is wrong with it.

Text declares nothing, so a class is an event's name with one list of keys, and a key is an
integer if all its values under that name are.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Findings, Place
from unwarp.formats.base import HEAD_BYTES
from unwarp.formats.ftrace import damage
from unwarp.formats.ftrace.cpus import PACKET_CONTEXT, unique_members
from unwarp.formats.ftrace.sources import Source, Windows
from unwarp.formats.pasting import PROSE, place_of_line
from unwarp.model import Catalog, Ints, Records, concatenated
from unwarp.native import call
from unwarp.progress import Task
from unwarp.schema import Clock, EventClass, FieldType, Integer, StreamClass, String, Struct
from unwarp.values import frozen

# These mirror text.c.
_NEGATIVE, _HUGE, _HEX, _WORDS = 1, 2, 4, 8
_COLUMNS: dict[int, tuple[str, FieldType]] = {
    1: ("tgid", Integer(32, signed=True)),
    2: ("flags", String()),
    4: ("instance", String()),
}
HAS_COUNTS = 8
_LOSS, _DAMAGED, _WHOLE_EVENTS = 0, (1, 2, 3), (4, 6)
_SKIPPED = (damage.BAD_LINE, damage.STRAY_LINE, damage.CUT_LINE, damage.OPEN_LINE, PROSE)
_SHAPE = np.dtype(
    [("hash", "u8")]
    + [(name, "i8") for name in ("events", "signature", "signature_size", "variants")]
    + [("kinds", "u1", 64)]
)
_NOTE = np.dtype(
    [(name, "i8") for name in ("kind", "position", "cpu", "value", "start", "stamp", "end")]
)
_, _COLUMN_BITS, _, _SIGNATURES_USED, _NOTE_COUNT, _IS_FULL, _TICK_NS = range(7)

_WINDOW_BYTES = 1 << 20
_SIGNATURE_BYTES = 4 << 20
_CLOCK = Clock("ftrace")


@frozen(eq=False)
class Survey:
    """What one pass over the text found."""

    clock: Clock
    catalog: Catalog
    shapes: Records  # one for each class, for text.c
    columns: int  # which optional columns the common context has, for text.c
    cpu_bytes: dict[int, int]
    losses: Records  # of _NOTE. One that names no CPU with events goes to the first.
    findings: list[Finding]
    header: str  # the start of the text


class _Pass:
    """One reading of all the text, and the tables that text.c fills."""

    def __init__(self, source: Source, notes_events: bool = False) -> None:
        self.source, self.windows = source, Windows(source, _WINDOW_BYTES)
        self.state = np.array([0] * 6 + [1, notes_events], np.int64)
        self.slots = np.zeros(2 * limits.FTRACE_TEXT_KINDS, _SHAPE)
        self.signatures = np.zeros(_SIGNATURE_BYTES, np.uint8)
        self.cpu_bytes = np.zeros(limits.FTRACE_CPUS, np.int64)

    def __iter__(self) -> Iterator[Records]:
        """Yield the notes on each window, whose start their positions count from."""
        source, windows, state, notes = self.source, self.windows, self.state, np.empty(4096, _NOTE)
        tables = (self.slots, self.signatures, self.cpu_bytes, notes)
        room = [part for table in tables for part in (table, len(table))]
        task, consumed = Task(f"reading {source.extent.path.name}", source.extent.size), 0
        while windows.advance(consumed, state[_NOTE_COUNT] == len(notes)):
            text = windows.text
            consumed = call("unwarp_ftrace_survey", text, len(text), windows.is_last, state, *room)
            if state[_IS_FULL]:
                raise UnwarpError(
                    f"{source.extent.path}, byte {source.offset_of(windows.position + consumed)}",
                    f"the text has too many kinds of event; the limit is {len(self.slots) // 2:,}",
                    "Each name, and each list of keys under it, counts as one. Filter the text.",
                )
            yield notes[: state[_NOTE_COUNT]]
            task.advance(consumed)


def spans_of_lines(source: Source) -> tuple[Ints, Ints]:
    """Return the start, stamp and end of each whole event, and the start and end of damage."""
    reading, events, damaged = _Pass(source, notes_events=True), [], []
    for notes in reading:
        spans = np.column_stack([notes[name] for name in ("start", "stamp", "end")])
        spans += reading.windows.position
        events.append(spans[np.isin(notes["kind"], _WHOLE_EVENTS)])
        damaged.append(spans[np.isin(notes["kind"], _DAMAGED), ::2])
    return np.vstack(events), np.vstack(damaged)


def survey(source: Source) -> Survey:
    """Read all of the text."""
    path, reading, findings, header = source.extent.path, _Pass(source), Findings(), b""
    windows, state, slots, cpu_bytes = (
        reading.windows,
        reading.state,
        reading.slots,
        reading.cpu_bytes,
    )
    marks: list[Records] = []
    for notes in reading:
        header = header or windows.text[:HEAD_BYTES]
        findings.extend(_explain(notes, windows, source))
        marks.append(notes[notes["kind"] == _LOSS])
        marks[-1]["position"] += windows.position
    findings.extend(windows.findings)
    columns, start = int(state[_COLUMN_BITS]), header.decode(errors="replace")
    # The kernel's own count. Fewer lines than it claims mean nothing: people cut excerpts.
    counts = re.search(r"entries-in-buffer/entries-written: (\d{1,19})/(\d{1,19})", start)
    if counts and (lost := int(counts[2]) - int(counts[1])) > 0:
        detail = f"The header says that {counts[1]} of {counts[2]} events were still in the buffer."
        offset = source.offset_of(counts.start())
        findings.add(damage.OVERRUN.at(Place(str(path), offset, detail=detail), lost))
        marks.insert(0, np.array([(_LOSS, 0, -1, min(lost, 1 << 62), 0, 0, 0)], _NOTE))
    shapes = np.sort(slots[np.flatnonzero(slots["events"])], order="hash")
    catalog = _classify(shapes, reading.signatures[: state[_SIGNATURES_USED]].tobytes(), columns)
    cpus = {int(cpu): int(cpu_bytes[cpu]) for cpu in np.flatnonzero(cpu_bytes)}
    losses = concatenated(marks, _NOTE)
    losses["cpu"][~np.isin(losses["cpu"], list(cpus))] = min(cpus, default=0)
    clock = replace(_CLOCK, resolution=int(state[_TICK_NS]))
    return Survey(clock, catalog, shapes, columns, cpus, losses, findings.worst_first(), start)


def _explain(notes: Records, windows: Windows, source: Source) -> Iterator[Finding]:
    def place(position: int) -> Place:
        offset = source.offset_of(windows.position + position)
        return place_of_line(source.extent.path, offset, windows.text[position : position + 200])

    for _, position, cpu, lost, *_ in notes[notes["kind"] == _LOSS].tolist():
        detail = damage.describe_loss(f"cpu{cpu}", lost)
        yield damage.OVERRUN.at(replace(place(position), detail=detail), max(lost, 0))
    for kind, diagnosis in enumerate(_SKIPPED, 1):
        if positions := notes["position"][notes["kind"] == kind].tolist():
            yield diagnosis.at_many(map(place, positions), len(positions), None)


def _type_of(kinds: int) -> FieldType:
    if kinds & _WORDS or (kinds & _NEGATIVE and kinds & _HUGE):
        return String()
    is_hex = bool(kinds & _HEX) and not kinds & _NEGATIVE
    return Integer(64, signed=not (is_hex or kinds & _HUGE), base=16 if is_hex else 10)


def _classify(shapes: Records, signatures: bytes, columns: int) -> Catalog:
    """Return a class for each shape, and mark in `shapes` the keys that stay text."""
    optional = [member for bit, member in _COLUMNS.items() if columns & bit]
    context = Struct((("pid", Integer(32, signed=True)), ("comm", String()), *optional))
    shared = StreamClass(clock=_CLOCK, packet_context=PACKET_CONTEXT, common_context=context)
    spans = shapes[["signature", "signature_size"]].tolist()
    words = [signatures[start : start + size].decode().split(" ") for start, size in spans]
    kinds: defaultdict[tuple[str, str], int] = defaultdict(int)
    for (name, *keys, _), own in zip(words, shapes["kinds"].tolist(), strict=True):
        for key, kind in zip(keys, own, strict=False):
            kinds[name, key] |= kind
    classes = []
    for position, (name, *keys, has_text) in enumerate(words):
        members = [(key, _type_of(kinds[name, key])) for key in keys]
        shapes["kinds"][position, : len(keys)] = [_WORDS * (t == String()) for _, t in members]
        payload = Struct(unique_members(members + [("text", String())] * bool(has_text)))
        classes.append(EventClass(name, position, shared, payload))
    return Catalog(classes)
