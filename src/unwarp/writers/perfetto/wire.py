"""The few messages that Python writes, and their field numbers. `wire.h` has the others."""

from collections.abc import Iterable

VARINT, FIXED64, SIZED = 0, 1, 2

EVENT_ARGUMENT, EVENT_NAME = 4, 23
ARGUMENT_NAME_ID, ARGUMENT_BOOLEAN, ARGUMENT_UNSIGNED, ARGUMENT_SIGNED = 1, 2, 3, 4
ARGUMENT_DOUBLE, ARGUMENT_TEXT, ARGUMENT_POINTER = 5, 6, 7
ARGUMENT_MEMBER, ARGUMENT_ITEM = 11, 12
FTRACE_SWITCH, FTRACE_WAKEUP, FTRACE_WAKING = 4, 17, 20

_PACKET = 1
_SEQUENCE, _INTERNED, _FLAGS, _TRACK, _FIRST_IN_SEQUENCE = 10, 12, 13, 60, 87
_CATEGORIES, _EVENT_NAMES, _ARGUMENT_NAMES = 1, 2, 3
_UUID, _NAME, _PARENT = 1, 2, 5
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


def _packet(*fields: bytes) -> bytes:
    return field(_PACKET, b"".join([field(_SEQUENCE, 1), *fields]))


def first_packet(events: Iterable[str], arguments: Iterable[str]) -> bytes:
    """Return the packet that numbers the names, from 1. An event's name is also a category."""
    names = list(events)
    entries = b"".join(
        field(kind, field(1, number) + field(2, name))
        for kind, own in ((_CATEGORIES, names), (_EVENT_NAMES, names), (_ARGUMENT_NAMES, arguments))
        for number, name in enumerate(own, 1)
    )
    flags = field(_FLAGS, _STATE_CLEARED) + field(_FIRST_IN_SEQUENCE, 1)
    return _packet(flags, field(_INTERNED, entries))


def named_track(uuid: int, name: str, parent: int = 0) -> bytes:
    """Return the packet that declares a track."""
    below = field(_PARENT, parent) if parent else b""
    return _packet(field(_TRACK, field(_UUID, uuid) + field(_NAME, name) + below))
