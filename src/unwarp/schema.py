"""How the bytes of an event are laid out: one model for every format.

The types follow CTF 2, of which CTF 1.8 is nearly a subset. A format whose records cannot
be described this way is repacked by its reader into records that can. Sizes and alignments
are in bits; alignment counts from the start of the packet.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field
from enum import Enum, IntEnum, auto
from typing import Any, Literal

from unwarp.time import OPEN_LATE, SECOND
from unwarp.values import frozen

ByteOrder = Literal["little", "big"]
Encoding = Literal["utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be"]
Ranges = tuple[tuple[int, int], ...]  # inclusive at both ends

RAW_TICKS = "raw_ticks"  # a field beside an event's stored bounds: what its own clock read


class Scope(IntEnum):
    """The top-level structures, in decoding order."""

    PACKET_HEADER = 0
    PACKET_CONTEXT = 1
    EVENT_HEADER = 2
    COMMON_CONTEXT = 3
    EVENT_CONTEXT = 4
    PAYLOAD = 5


class Role(IntEnum):
    """What a field means to the reader. Fields with a role are not shown as data."""

    MAGIC = 0
    STREAM_CLASS_ID = 1
    STREAM_ID = 2
    PACKET_SIZE = 3
    CONTENT_SIZE = 4
    TIMESTAMP = 5  # the packet's begin in a packet context, the event's time in its header
    PACKET_END = 6
    DISCARDED = 7
    SEQUENCE = 8
    EVENT_CLASS_ID = 9  # the last one decoded wins
    EARLIEST_NS = 10  # these two are signed 64-bit, in the common context of traces we write
    LATEST_NS = 11
    TRACE_UUID = 12  # on a Blob of 16 bytes


@frozen
class Location:
    """An earlier integer field, by member names from the root of a scope.

    Arrays, variants and optionals add nothing to the path: it passes through the current
    element or the selected option.
    """

    scope: Scope
    path: tuple[str, ...]


@frozen
class Integer:
    """An integer of 1 to 64 bits; a `size` of 0 means LEB128."""

    size: int
    signed: bool = False
    alignment: int = 8
    byte_order: ByteOrder = "little"
    base: int = 10  # for display
    labels: tuple[tuple[str, Ranges], ...] = ()  # of a bit map, the ranges are bit numbers
    kind: Literal["integer", "boolean", "bit-array", "bit-map"] = "integer"
    reversed_bits: bool = False  # the bit order is not the byte order's usual one
    roles: tuple[Role, ...] = ()


@frozen
class Float:
    """An IEEE 754 number of 16, 32 or 64 bits."""

    size: int
    alignment: int = 8
    byte_order: ByteOrder = "little"
    reversed_bits: bool = False


@frozen
class String:
    """Text that ends at a NUL. With a `length` in bytes, that many are consumed regardless."""

    length: int | Location | None = None
    encoding: Encoding = "utf-8"
    alignment: int = 8


@frozen
class Blob:
    """Raw bytes."""

    length: int | Location
    alignment: int = 8
    media_type: str = "application/octet-stream"
    roles: tuple[Role, ...] = ()


@frozen
class Array:
    """`alignment` is a minimum: see `alignment_of`."""

    element: FieldType
    length: int | Location
    alignment: int = 1


@frozen
class Struct:
    """Members in order, under unique display names. `alignment` is a minimum."""

    members: tuple[tuple[str, FieldType], ...] = ()
    alignment: int = 1


@frozen
class Option:
    """One case of a variant. Names are unique within it; an unnamed one has ""."""

    name: str
    ranges: Ranges
    type: FieldType


@frozen
class Variant:
    """The first option whose ranges hold the selector's value."""

    selector: Location
    options: tuple[Option, ...]


@frozen
class Optional:
    """Present if the selector's value is in `ranges`, or, with None, is not zero."""

    selector: Location
    ranges: Ranges | None
    type: FieldType


FieldType = Integer | Float | String | Blob | Array | Struct | Variant | Optional


def alignment_of(field_type: FieldType) -> int:
    """Return the alignment in force. A variant or optional aligns only what it selects."""
    if isinstance(field_type, Struct):
        return max([field_type.alignment, *(alignment_of(t) for _, t in field_type.members)])
    if isinstance(field_type, Array):
        return max(field_type.alignment, alignment_of(field_type.element))
    return 1 if isinstance(field_type, Variant | Optional) else field_type.alignment


def children_of(field_type: FieldType) -> list[FieldType]:
    """Return the types directly inside one."""
    if isinstance(field_type, Struct):
        return [member for _, member in field_type.members]
    if isinstance(field_type, Variant):
        return [option.type for option in field_type.options]
    if isinstance(field_type, Array):
        return [field_type.element]
    return [field_type.type] if isinstance(field_type, Optional) else []


def types_in(field_type: FieldType) -> Iterator[FieldType]:
    """Yield a type and all those inside it, in decoding order."""
    pending = [field_type]
    while pending:
        yield (current := pending.pop())
        pending += reversed(children_of(current))


def roles_in(field_type: FieldType) -> set[Role]:
    """Return the roles of a type and of all those inside it."""
    return {r for t in types_in(field_type) if isinstance(t, Integer | Blob) for r in t.roles}


def largest_alignment(structs: Iterable[Struct]) -> int:
    """Return the largest alignment of any field in some structures, and at least a byte."""
    return max([8, *(getattr(t, "alignment", 1) for struct in structs for t in types_in(struct))])


class ClockKind(Enum):
    """What may change a clock's rate."""

    CRYSTAL = auto()  # only temperature and age
    STEERED = auto()  # a time daemon too; so is every clock that is not known to be a crystal


@frozen
class Clock:
    """A counter, and where its zero lies. Two clocks are unrelated until a map joins them."""

    name: str
    frequency: int = 10**9
    offset_seconds: int = 0
    offset_ticks: int = 0
    identity: str | None = None  # CTF's UUID: equal identities count the same ticks
    absolute: bool = False  # its origin is the Unix epoch, declared or implied by the tracer
    attributes: Mapping[str, Any] = field(default_factory=dict, compare=False)  # kept on rewrite
    #: Stamps are rounded down to a multiple of so many ticks. Streams of one clock may differ.
    resolution: int = field(default=1, compare=False, repr=False)
    kind: ClockKind = field(default=ClockKind.STEERED, compare=False, repr=False)

    @property
    def tick_ns(self) -> int:
        """How long the clock shows one stamp, rounded up. CTF says so in `precision`."""
        ticks: int = max(self.resolution, min(self.attributes.get("precision", 1), self.frequency))
        return -(-ticks * SECOND // self.frequency)

    @property
    def origin(self) -> str | None:
        """A key for what its times count from, if it names that. Equal origins compare."""
        named = self.attributes.get("origin")
        own = named and ascii([named.get(key) for key in ("namespace", "name", "uid")])
        return "unix-epoch" if self.absolute else own or None

    @property
    def whole_offset(self) -> tuple[int, int]:
        """Its offset as whole seconds, and the ticks that follow them."""
        seconds, ticks = divmod(self.offset_ticks, self.frequency)
        return self.offset_seconds + seconds, ticks

    def to_ns(self, ticks: int) -> int:
        """Return the time from the origin, rounded down."""
        return self.offset_seconds * 10**9 + (self.offset_ticks + ticks) * 10**9 // self.frequency

    @property
    def most_ticks(self) -> int:
        """The last value that readers can turn into 64 bits of nanoseconds."""
        span_ns = min(OPEN_LATE - self.to_ns(0), OPEN_LATE) - SECOND
        return max(0, min(span_ns * self.frequency // SECOND, 2**64 - 2))


def derived_identity(*parts: object) -> str:
    """Return an identity for a clock that depends on nothing but the parts."""
    import uuid

    return str(uuid.uuid5(uuid.UUID("8f0c6c1e-5a53-4b0e-9d0b-6f1d7a3e2c41"), ascii(parts)))


@frozen(eq=False)
class StreamClass:
    """What the events of a stream have in common."""

    id: int = 0
    clock: Clock | None = None
    packet_header: Struct = Struct()
    packet_context: Struct = Struct()
    event_header: Struct = Struct()
    common_context: Struct = Struct()
    attributes: Mapping[str, Any] = field(default_factory=dict)  # kept on rewrite


@frozen(eq=False)
class EventClass:
    """One kind of event."""

    name: str
    id: int
    stream_class: StreamClass
    payload: Struct = Struct()
    context: Struct = Struct()
    #: A NUL-ended line follows the payload: the event as the format's own tool prints it.
    #: `dump` shows it after the time, in place of the name and the fields.
    rendered: bool = False
    attributes: Mapping[str, Any] = field(default_factory=dict)  # kept on rewrite

    def scope(self, scope: Scope) -> Struct:
        """Return the structure of one scope."""
        shared = self.stream_class
        return (
            shared.packet_header,
            shared.packet_context,
            shared.event_header,
            shared.common_context,
            self.context,
            self.payload,
        )[scope]

    def member(self, location: Location) -> FieldType:
        """Return the type of a top-level field."""
        return next(t for name, t in self.scope(location.scope).members if name == location.path[0])


def column_key(name: str) -> str:
    """Return what is left of a name when letter case and word separators are ignored."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())
