"""The few messages that Python writes, and their field numbers. `wire.h` has the others."""

from collections.abc import Iterable

VARINT, FIXED64, SIZED = 0, 1, 2

EVENT_ARGUMENT, EVENT_NAME = 4, 23
ARGUMENT_NAME_ID, ARGUMENT_BOOLEAN, ARGUMENT_UNSIGNED, ARGUMENT_SIGNED = 1, 2, 3, 4
ARGUMENT_DOUBLE, ARGUMENT_TEXT, ARGUMENT_POINTER, ARGUMENT_JSON = 5, 6, 7, 9
ARGUMENT_MEMBER, ARGUMENT_ITEM = 11, 12
FTRACE_SWITCH, FTRACE_WAKEUP, FTRACE_WAKING = 4, 17, 20

_PACKET = 1
_SEQUENCE, _INTERNED, _FLAGS, _TRACK, _FIRST_IN_SEQUENCE = 10, 12, 13, 60, 87
_CATEGORIES, _EVENT_NAMES, _ARGUMENT_NAMES = 1, 2, 3
_UUID, _NAME, _PROCESS, _THREAD, _PARENT = 1, 2, 3, 4, 5
_PID, _TID, _THREAD_NAME, _PROCESS_NAME = 1, 2, 5, 6
_SNAPSHOT, _SYSTEM, _MACHINE, _MACHINE_NAME = 6, 45, 98, 17
_CLOCK, _PRIMARY_CLOCK, _REALTIME, _MONOTONIC, _BOOTTIME = 1, 2, 1, 3, 6
_STATE_CLEARED = 1


def varint(value: int) -> bytes:
    """Seven bits a byte, lowest first."""
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def tag(number: int, wire_type: int) -> bytes:
    return varint(number << 3 | wire_type)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return tag(number, VARINT) + varint(value)
    data = value if isinstance(value, bytes) else value.encode(errors="backslashreplace")
    return tag(number, SIZED) + varint(len(data)) + data


def _packet(machine: int, *fields: bytes) -> bytes:
    origin = field(_SEQUENCE, 1 + machine) + field(_MACHINE, machine) * bool(machine)
    return field(_PACKET, b"".join([origin, *fields]))


def first_packet(events: Iterable[str], arguments: Iterable[str], machine: int = 0) -> bytes:
    """Return the packet that numbers the names, from 1. An event's name is also a category."""
    names = list(events)
    entries = b"".join(
        field(kind, field(1, number) + field(2, name))
        for kind, own in ((_CATEGORIES, names), (_EVENT_NAMES, names), (_ARGUMENT_NAMES, arguments))
        for number, name in enumerate(own, 1)
    )
    flags = field(_FLAGS, _STATE_CLEARED) + field(_FIRST_IN_SEQUENCE, 1)
    return _packet(machine, flags, field(_INTERNED, entries))


def named_track(uuid: int, name: str, parent: int = 0, machine: int = 0) -> bytes:
    """Return the packet that declares a track."""
    below = field(_PARENT, parent) if parent else b""
    return _packet(machine, field(_TRACK, field(_UUID, uuid) + field(_NAME, name) + below))


def task_track(uuid: int, name: str, pid: int, tid: int | None, machine: int) -> bytes:
    """Return the packet that declares a thread, or without a `tid` a process."""
    if tid is None:
        task = field(_PROCESS, field(_PID, pid) + field(_PROCESS_NAME, name))
    else:
        task = field(_THREAD, field(_PID, pid) + field(_TID, tid) + field(_THREAD_NAME, name))
    return _packet(machine, field(_TRACK, field(_UUID, uuid) + task))


def machine_name(name: str, machine: int) -> bytes:
    return _packet(machine, field(_SYSTEM, field(_MACHINE_NAME, name)))


def clock_snapshot(time_ns: int, is_dated: bool, machine: int) -> bytes:
    """Return the packet which says that the clock of the events reads the same as a second one."""
    clocks = (_BOOTTIME, _REALTIME if is_dated else _MONOTONIC)
    readings = b"".join(field(_CLOCK, field(1, each) + field(2, time_ns)) for each in clocks)
    return _packet(machine, field(_SNAPSHOT, readings + field(_PRIMARY_CLOCK, _BOOTTIME)))
