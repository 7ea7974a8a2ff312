"""What a class of events is to Perfetto, judged by the names that tracers use.

An entry and an exit are a pair if their names differ in one word, such as `irq_handler_entry`
and `irq_handler_exit`. They must also agree in the fields that say which instance is meant.

A class with the fields `process`, `thread` and `cat` names its own track. Its name's last word
says what it is, as in `load.begin`, and the two ends of a slice agree in the field `slice`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto

from unwarp.decode.columns import option_names
from unwarp.decode.program import context_fields, payload_fields
from unwarp.schema import (
    Array,
    EventClass,
    FieldType,
    Integer,
    Location,
    Optional,
    String,
    Struct,
    Variant,
)
from unwarp.writers.perfetto import wire

OWN_ARGUMENTS = (
    *("earliest_ns", "latest_ns", "exit_earliest_ns", "exit_latest_ns"),
    *("least_latency_ns", "most_latency_ns", "marker_end"),
)


class Note(IntEnum):
    """A field that matters beyond being an argument. The subject is the thread spoken of."""

    TID, PID, CPU, SUBJECT_TID, SUBJECT_PID = range(5)
    PRIORITY, TARGET_CPU, PREVIOUS_TID, PREVIOUS_PRIORITY, PREVIOUS_STATE = range(5, 10)
    THREAD_NAME, SUBJECT_NAME, PREVIOUS_NAME, STATE_LETTERS, SLICE_NAME, MARKER = range(10, 16)
    CATEGORY, KEY = 16, 17


class Edge(IntEnum):
    ENTRY = 1
    EXIT = 2
    NONE = 3
    FLOW_START, FLOW_STEP, FLOW_END, FLOW_NEXT = range(4, 8)


class Family(IntEnum):
    """Slices that cannot hold another of their family: a second entry means a lost exit."""

    NONE = 0
    SYSCALL = auto()
    IRQ = auto()
    SOFTIRQ = auto()


ON_CPU, LOCAL_TID, ALSO_INSTANT, OWN_TRACK = 1, 2, 4, 32  # the flags of `struct step`

_ENTRY_WORDS = ("entry", "enter", "begin", "start")
_EXIT_WORDS = ("exit", "end", "leave", "stop", "done", "finish")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_IDENTIFIER = re.compile(
    r"(?!perf_)(.*_)?(id|irq|vec|vector|addr|callback|callee|func|\w*timer|work)"
)
_NO_KEY = re.compile(r"(perf|common)_.*|.*(time|now|_ns|cpu|depth|ret).*")
_INTERRUPT = re.compile(r"irq_handler|softirq|timer_expire|ipi_e|irq_vectors|tasklet|local_timer")
_SCHEDULING = {
    "sched_switch": wire.FTRACE_SWITCH,
    "sched_waking": wire.FTRACE_WAKING,
    "sched_wakeup": wire.FTRACE_WAKEUP,
}
_WHO = {
    Note.TID: ("tid", "vtid", "thread_id"),
    Note.PID: ("tgid", "pid", "vpid"),
    Note.CPU: ("cpu_id", "cpu"),
    Note.THREAD_NAME: ("procname", "comm", "thread_name"),
}
_WHO_IN_PAYLOAD = {  # perf's converter and Zephyr
    Note.TID: ("perf_tid",),
    Note.PID: ("perf_pid",),
    Note.CPU: ("perf_cpu",),
}
_WAKE = {
    Note.SUBJECT_TID: ("tid", "pid"),
    Note.SUBJECT_NAME: ("comm",),
    Note.PRIORITY: ("prio",),
    Note.TARGET_CPU: ("target_cpu",),
}
_PLACE = {
    Note.PID: ("pid",),
    Note.TID: ("tid",),
    Note.SUBJECT_TID: ("lane",),
    Note.SUBJECT_NAME: ("process",),
    Note.THREAD_NAME: ("thread",),
}
_LABEL = {Note.SLICE_NAME: ("name",), Note.CATEGORY: ("cat",)}
_EDGES = {"begin": Edge.ENTRY, "end": Edge.EXIT} | {
    e.name.lower(): e for e in Edge if e > Edge.NONE
}
_MARKER = {Note.MARKER: ("text", "buf")}
_BY_NAME: Mapping[str, Mapping[Note, tuple[str, ...]]] = {
    "sched_switch": {
        Note.SUBJECT_TID: ("next_tid", "next_pid"),
        Note.SUBJECT_NAME: ("next_comm",),
        Note.PRIORITY: ("next_prio",),
        Note.PREVIOUS_TID: ("prev_tid", "prev_pid"),
        Note.PREVIOUS_NAME: ("prev_comm",),
        Note.PREVIOUS_PRIORITY: ("prev_prio",),
        Note.PREVIOUS_STATE: ("prev_state",),
        Note.STATE_LETTERS: ("prev_state",),
    },
    "sched_waking": _WAKE,
    "sched_wakeup": _WAKE,
    "lttng_statedump_process_state": {
        Note.SUBJECT_TID: ("tid",),
        Note.SUBJECT_PID: ("pid",),
        Note.SUBJECT_NAME: ("name",),
    },
    "sched_process_fork": {
        Note.SUBJECT_TID: ("child_tid",),
        Note.SUBJECT_PID: ("child_pid",),
        Note.SUBJECT_NAME: ("child_comm",),
    },
    "SYSCALL": {Note.SLICE_NAME: ("name",)},
    "irq_handler_entry": {Note.SLICE_NAME: ("name",)},
    "funcgraph_entry": {Note.SLICE_NAME: ("func_symbol",)},
    "func_entry_with_context": {Note.TID: ("thread_id",), Note.THREAD_NAME: ("thread_name",)},
    "func_exit_with_context": {Note.TID: ("thread_id",), Note.THREAD_NAME: ("thread_name",)},
    "tracing_mark_write": _MARKER,
    "print": _MARKER,
}


@dataclass
class Meaning:
    edge: Edge = Edge.NONE
    slice_name: str = ""
    pair: str = ""  # equal for an entry and its exit
    family: Family = Family.NONE
    flags: int = 0
    scheduling: int = 0  # the field of Perfetto's own form of this event
    notes: dict[Location, list[Note]] = field(default_factory=dict)
    #: An exit's arguments join its entry's, so those that could differ are renamed.
    arguments: dict[Location, str] = field(default_factory=dict)
    hidden: set[Location] = field(default_factory=set)  # only noted, since the track shows them


def _partners(name: str, words: Sequence[str], others: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each name that the other half of a pair could have, with the name of their slice."""
    for match in _WORD.finditer(name):
        if match[0].lower() in words:
            before, after = name[: match.start()], name[match.end() :]
            stem = (before + after[1:] if after[:1] in "_.:-" else before + after).rstrip("_.:-")
            for other in others:
                for spelling in (other, other.title(), other.upper()):
                    yield before + spelling + after, stem or name


def _pairs(names: Mapping[str, EventClass]) -> dict[str, tuple[Edge, str, str]]:
    """Return the edge, the slice's name and the other half of each name that has one."""
    found: dict[str, tuple[Edge, str, str]] = {}
    if "exit_syscall" in names:  # LTTng before 2.6 has one exit for all calls
        calls = (name for name in names if name.startswith(("sys_", "compat_sys_")))
        found |= {name: (Edge.ENTRY, name, "exit_syscall") for name in calls}
        found["exit_syscall"] = Edge.EXIT, "", "exit_syscall"
    if "SYSCALL" in names:
        found |= {
            "SYSCALL": (Edge.ENTRY, "SYSCALL", "SYSRET"),
            "SYSRET": (Edge.EXIT, "", "SYSCALL"),
        }
    for name in names:
        for other, stem in _partners(name, _ENTRY_WORDS, _EXIT_WORDS):
            if other in names and other not in found and name not in found:
                found[name], found[other] = (Edge.ENTRY, stem, other), (Edge.EXIT, "", name)
    return found


def _member_names(field_type: FieldType) -> Iterator[str]:
    if isinstance(field_type, Struct):
        for name, member in field_type.members:
            yield name
            if not isinstance(member, Integer):
                yield from _member_names(member)
    elif isinstance(field_type, Variant):
        yield from option_names(field_type)
        for option in field_type.options:
            yield from _member_names(option.type)
    elif isinstance(field_type, Array | Optional):
        inner = field_type.element if isinstance(field_type, Array) else field_type.type
        yield from _member_names(inner)


def _arguments(event_class: EventClass) -> dict[Location, str]:
    """Return a distinct name for each field."""
    names: dict[Location, str] = {}
    taken = set(OWN_ARGUMENTS)
    for prefix, fields_of in (("field_", payload_fields), ("context_", context_fields)):
        for name, location in fields_of(event_class).items():
            while name in taken:
                name = prefix + name
            taken.add(name)
            names[location] = name
    return names


def _family(name: str) -> Family:
    if re.match(r"(\w+:)?(compat_)?(syscall_|sys_)|exit_syscall$|SYS(CALL|RET)$", name):
        return Family.SYSCALL
    return (
        Family.IRQ
        if "irq_handler" in name
        else Family.SOFTIRQ
        if "softirq" in name
        else Family.NONE
    )


class Vocabulary:
    """The meanings of some classes. Names are numbered alike wherever this is built."""

    def __init__(self, classes: Sequence[EventClass]) -> None:
        self._by_name = {each.name: each for each in classes}
        self._pairs = _pairs(self._by_name)
        self.event_ids = _numbered([*self._by_name, *(s for _, s, _ in self._pairs.values() if s)])
        names = list(OWN_ARGUMENTS)
        for each in classes:
            names += self._renamed(each).values()
            for struct in (each.payload, each.context):
                names += _member_names(struct)
        for shared in dict.fromkeys(each.stream_class for each in classes):
            names += [*_member_names(shared.packet_context), *_member_names(shared.common_context)]
        self.argument_ids = _numbered(names)

    def _keys(self, name: str) -> list[str]:
        """Return the fields in which the two halves of a pair must agree."""
        halves = [self._by_name[half] for half in (name, self._pairs[name][2])]
        if _family(name) == Family.SYSCALL:
            return [key for key in ("number",) if all(key in payload_fields(h) for h in halves)]
        own, other = (
            {n for n, t in half.payload.members if isinstance(t, Integer | String)}
            for half in halves
        )
        shared = [key for key in own & other if not _NO_KEY.fullmatch(key) or "timer" in key]
        return [key for key in shared if _IDENTIFIER.fullmatch(key)] or shared

    def _renamed(self, event_class: EventClass) -> dict[Location, str]:
        arguments = _arguments(event_class)
        edge, _, other = self._pairs.get(event_class.name, (Edge.NONE, "", ""))
        if edge != Edge.EXIT:
            return arguments
        same = {*self._keys(event_class.name), *_WHO[Note.TID], *_WHO[Note.PID]}
        shared = set(_arguments(self._by_name[other]).values()) - same
        taken = {*arguments.values(), *OWN_ARGUMENTS}
        for location, name in arguments.items():
            if name in shared:
                while name in taken:
                    name = f"exit_{name}"
                taken.add(name)
                arguments[location] = name
        return arguments

    def meaning(self, event_class: EventClass) -> Meaning:
        name, meaning = event_class.name, Meaning(arguments=self._renamed(event_class))
        if names_its_track(event_class):
            return _on_own_track(event_class, meaning.arguments)
        payload, context = payload_fields(event_class), context_fields(event_class)
        short = name.rpartition(":")[2]
        noted = _find(event_class, context, _WHO)
        if "comm" in context and "pid" in context:
            if "flags" in context:  # ftrace, whose pid is a thread's
                noted[Note.TID] = context["pid"]
                if "tgid" not in context:
                    del noted[Note.PID]
            else:  # ktrace: some systems number the threads of each process from 1
                meaning.flags |= LOCAL_TID
        noted |= _find(event_class, payload, _WHO_IN_PAYLOAD)
        special = _find(event_class, payload, _BY_NAME.get(short, {}))
        if Note.SUBJECT_TID not in special:
            special.pop(Note.SUBJECT_PID, None)
        elif Note.CPU in noted and short in _SCHEDULING:
            meaning.scheduling = _SCHEDULING[short]
            extra = set(context) - {"flags", "preempt_count"}.union(*_WHO.values())
            meaning.flags |= ALSO_INSTANT * bool(extra)
        meaning.flags |= ON_CPU * bool(_INTERRUPT.search(name))
        for note, location in (noted | special).items():
            meaning.notes.setdefault(location, []).append(note)
        if name in self._pairs:
            meaning.edge, meaning.slice_name, other = self._pairs[name]
            meaning.pair, meaning.family = (
                name if meaning.edge == Edge.EXIT else other,
                _family(name),
            )
            for key in self._keys(name):
                if key in payload:
                    meaning.notes.setdefault(payload[key], []).append(Note.KEY)
        return meaning


def names_its_track(event_class: EventClass) -> bool:
    members = dict(event_class.payload.members)
    is_placed = all(isinstance(members.get(name), String) for name in ("process", "thread"))
    return is_placed and "cat" in members


def _on_own_track(event_class: EventClass, arguments: dict[Location, str]) -> Meaning:
    fields, edge = (
        payload_fields(event_class),
        _EDGES.get(event_class.name.rpartition(".")[2], Edge.NONE),
    )
    keys = ("slice",) if edge < Edge.NONE else ("id", "name", "cat") if edge > Edge.NONE else ()
    if not fields.keys() >= set(keys):
        edge, keys = Edge.NONE, ()
    meaning = Meaning(edge, flags=OWN_TRACK, arguments=arguments)
    for note, location in _find(event_class, fields, _PLACE | _LABEL).items():
        meaning.notes[location] = [note] * (edge != Edge.EXIT or note in _PLACE)
    for key in keys:
        meaning.notes.setdefault(fields[key], []).append(Note.KEY)
    meaning.hidden = set(meaning.notes)
    return meaning


def _find(
    event_class: EventClass, fields: Mapping[str, Location], wanted: Mapping[Note, Sequence[str]]
) -> dict[Note, Location]:
    """Return, for each note, the first of its names that is a field of the right type."""
    found = {}
    for note, names in wanted.items():
        kind = String if note >= Note.THREAD_NAME else Integer
        for location in (fields[name] for name in reversed(names) if name in fields):
            member = event_class.member(location)
            if isinstance(member, kind) and getattr(member, "encoding", "utf-8") == "utf-8":
                found[note] = location
    return found


def _numbered(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names), 1)}


def names_threads(event_class: EventClass) -> bool:
    """Whether events of a class say which thread or process runs."""
    ids = {*_WHO[Note.TID], *_WHO[Note.PID]}
    return event_class.name.endswith("sched_switch") or not ids.isdisjoint(
        context_fields(event_class)
    )
