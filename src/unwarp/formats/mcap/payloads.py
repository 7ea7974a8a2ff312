"""Decode a message by its definition: CDR for ROS 2, and the packed form of ROS 1."""

import json
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from unwarp.formats.mcap.definitions import (
    ANY,
    NUMBERS,
    SERVICE_INFO,
    TEXT,
    TIME,
    TRANSFORM,
    WIDE_TEXT,
    Definition,
    Member,
)
from unwarp.schema import FieldType, Float, Integer, String
from unwarp.time import SECOND

#: By a channel's message encoding: the encodings of the schemas that are read.
SCHEMAS = {"cdr": ("ros2msg", "ros2idl"), "ros1": ("ros1msg",)}
CLIENT, SERVER = "client", "server"
_SHOWN_ITEMS, _HEADER = 16, struct.Struct("<iII")
_LAYOUTS = {o: {k: struct.Struct(o + c) for k, c in (NUMBERS | {TIME: "iI"}).items()} for o in "<>"}
#: The text that tells a topic's publishers apart, by the type that holds it and a stamp.
_LABELS = {
    "std_msgs/Header": "frame_id",
    TRANSFORM: "child_frame_id",
    "rcl_interfaces/Log": "name",
    "rcl_interfaces/ParameterEvent": "node",
}


class Stamp(NamedTuple):
    at: int  # in the payload
    time_ns: int
    label: str = ""
    call: tuple[int, str, int] | None = None  # a service event's type, client and number


class Reader:
    """Reads one payload. Raises ValueError or struct.error if that does not fit its type."""

    def __init__(self, payload: memoryview, encoding: str) -> None:
        self._data, self._is_cdr = payload, encoding == "cdr"
        if self._is_cdr and bytes(payload[:2]) not in (b"\0\0", b"\0\1"):
            raise ValueError("it is not plain CDR")
        self._at, self._layouts = 4 * self._is_cdr, _LAYOUTS[order_of(payload, encoding)]
        self.stamps: list[Stamp] = []

    def struct(self, definition: Definition, is_brief: bool = False) -> dict[str, Any]:
        """A brief reading ends once every stamp is found."""
        members, label, count = definition.members, _LABELS.get(definition.name), len(self.stamps)
        self._at += self._is_cdr and not members  # ROS 2 gives an empty type one byte
        values = {}
        for member in members[: definition.stamped] if is_brief and not label else members:
            values[member.name] = self._member(member)
            if member.is_stamp:
                self.stamps.append(Stamp(self._at - 8, values[member.name]))
        if len(self.stamps) > count and label in values:
            self.stamps[count] = Stamp(*self.stamps[count][:2], str(values[label]))
        elif len(self.stamps) > count and definition.name == SERVICE_INFO:
            kind, client = values.get("event_type"), str(values.get("client_gid"))
            side = SERVER if kind in (1, 2) else f"{CLIENT}-{client}"
            call = int(kind or 0), client, int(values.get("sequence_number", 0))
            self.stamps[count] = Stamp(*self.stamps[count][:2], side, call)
        return values

    def _member(self, member: Member) -> Any:
        _, kind, count, _ = member
        if count is None:
            return self._value(kind)
        count = self._value("uint32") if count == ANY else count
        if isinstance(kind, str) and kind in NUMBERS and count:
            size = self._layouts[kind].size
            self._align(size)
            if count > _SHOWN_ITEMS or NUMBERS[kind] == "B":
                data = self._take(count * size)
                return data.hex() if count <= _SHOWN_ITEMS else f"{count} items"
        if count > len(self._data) - self._at or (count and getattr(kind, "size", 1) == 0):
            self._take(count)
            return f"{count} items"
        items = [self._value(kind) for _ in range(count)]
        return items if count <= _SHOWN_ITEMS else f"{count} items"

    def _value(self, kind: str | Definition) -> Any:
        if isinstance(kind, Definition):
            return self.struct(kind)
        if kind == TEXT:
            return str(self._take(self._value("uint32")), "utf-8", "replace").removesuffix("\0")
        if kind == WIDE_TEXT:
            raise ValueError("middlewares disagree on the width of a wstring's letters")
        layout = self._layouts[kind]
        self._align(4 if kind == TIME else layout.size)
        parts = layout.unpack_from(self._data, self._at)
        self._at += layout.size
        return parts[0] * SECOND + parts[1] if kind == TIME else parts[0]

    def _align(self, size: int) -> None:
        if self._is_cdr:
            self._at += (4 - self._at) % size

    def _take(self, size: int) -> memoryview:
        self._at += size
        if self._at > len(self._data):
            raise ValueError("it is shorter than its type")
        return self._data[self._at - size : self._at]


def stamps_in(payload: memoryview, encoding: str, definition: Definition) -> list[Stamp]:
    """The commonest layout is read at once, which is several times as fast."""
    if definition.has_plain_header and encoding == "cdr" and bytes(payload[:2]) == b"\0\1":
        seconds, nanoseconds, size = _HEADER.unpack_from(payload, 4)
        frame = str(payload[16 : 16 + size], "utf-8", "replace").removesuffix("\0")
        return [Stamp(4, seconds * SECOND + nanoseconds, frame)]
    (reader := Reader(payload, encoding)).struct(definition, is_brief=True)
    return reader.stamps


def order_of(payload: memoryview, encoding: str) -> str:
    return ">" if encoding == "cdr" and not payload[1] else "<"


def fields_of(definition: Definition, prefix: str = "") -> Iterator[tuple[str, FieldType]]:
    """Yield the flat fields that `flattened` fills. A time is in ns, and an array is text."""
    for name, kind, length, _ in definition.members:
        if length is not None or kind in (TEXT, WIDE_TEXT):
            yield prefix + name, String()
        elif isinstance(kind, Definition):
            yield from fields_of(kind, f"{prefix}{name}.")
        else:
            letter = NUMBERS.get(kind, "q")
            size = 8 * struct.calcsize(letter)
            yield prefix + name, Float(size) if letter in "fd" else Integer(size, letter.islower())


def flattened(values: dict[str, Any]) -> list[Any]:
    flat: list[Any] = []
    for value in values.values():
        if isinstance(value, dict):
            flat += flattened(value)
        else:
            flat.append(json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value)
    return flat
