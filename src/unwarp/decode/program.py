"""Compile field types to the instructions of `machine.h`.

`Compiler` only passes over fields, as cheaply as it can: it tracks what is known of the
position, so that a run of fixed-size fields and their padding becomes one instruction.
A subclass shows some fields, by adding its sink's instructions around the reads.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unwarp.schema import (
    Array,
    Blob,
    EventClass,
    FieldType,
    Float,
    Integer,
    Location,
    Optional,
    Ranges,
    Role,
    Scope,
    String,
    Struct,
    Variant,
    alignment_of,
)

INSTRUCTION = np.dtype([("code", "i4"), ("a", "i4"), ("b", "u8")])
ENCODINGS = ("utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be")
BIG, SIGNED, REVERSED = 1, 2, 4
_UNIT_BYTES = dict(zip(ENCODINGS, (1, 2, 2, 4, 4), strict=True))
_WORD = 2**64 - 1

Leaf = Integer | Float | String | Blob


class Op(IntEnum):
    END = 0
    FAIL = auto()
    JUMP = auto()
    CASE = auto()
    CASE_BITS = auto()
    LOOP = auto()
    REPEAT = auto()
    ALIGN = auto()
    SKIP = auto()
    SKIP_EACH = auto()
    INTEGER = auto()
    LEB128 = auto()
    STRING = auto()
    BYTES = auto()
    CONSTANT = auto()
    LOAD = auto()
    STORE = auto()
    ROLE = auto()
    ENTER_PACKET = auto()
    ENTER_EVENT = auto()
    SINK = auto()


class Status(IntEnum):
    OK = 0
    FULL = auto()
    OVERRUN = auto()
    NO_OPTION = auto()
    TOO_LONG = auto()


def references(field_type: FieldType) -> Iterator[Location]:
    """Yield the fields whose values are needed to decode a type."""
    if isinstance(field_type, Struct):
        for _, member in field_type.members:
            if not isinstance(member, Integer):
                yield from references(member)
    elif isinstance(field_type, Variant):
        yield field_type.selector
        for option in field_type.options:
            yield from references(option.type)
    elif isinstance(field_type, Optional):
        yield field_type.selector
        yield from references(field_type.type)
    elif isinstance(field_type, String | Blob | Array):
        if isinstance(field_type.length, Location):
            yield field_type.length
        if isinstance(field_type, Array):
            yield from references(field_type.element)


def is_data(field_type: FieldType) -> bool:
    """Whether a field is for people, rather than for the reader."""
    return not (isinstance(field_type, Integer | Blob) and field_type.roles)


def inside(location: Location, name: str) -> Location:
    """Return the location of a struct's member."""
    return Location(location.scope, (*location.path, name))


def flags_of(number: Integer | Float) -> int:
    """Return the flags of the instruction that reads a number."""
    signed = isinstance(number, Integer) and number.signed
    return BIG * (number.byte_order == "big") | SIGNED * signed | REVERSED * number.reversed_bits


class Compiler:
    """Builds one program, which may have several entry points."""

    def __init__(self, roles: bool = False) -> None:
        self.code: list[list[int]] = []
        self._encoded = np.zeros(0, INSTRUCTION)
        self._notes_roles = roles
        self._registers: dict[Location, int] = {}
        self._register_count = len(Role)
        self._modulus, self._residue = 1, 0  # position % modulus == residue
        self._pending_bits = 0  # to be skipped
        self._pending_flags: int | None = None  # their byte order, where a copy depends on it

    def instructions(self) -> NDArray[np.void]:
        """Return the program so far. Call it only between entry points."""
        new = [(code, a, b & _WORD) for code, a, b in self.code[len(self._encoded) :]]
        self._encoded = np.concatenate([self._encoded, np.array(new, INSTRUCTION)])
        return self._encoded

    @property
    def register_count(self) -> int:
        return self._register_count

    def keep(self, locations: Iterable[Location]) -> None:
        """From here on, remember the values of these fields."""
        for location in locations:
            if location not in self._registers:
                self._registers[location] = self._new_register()

    def _new_register(self) -> int:
        self._register_count += 1
        return self._register_count - 1

    # Instructions

    def here(self) -> int:
        """Return the number of the next instruction, as the target of a jump."""
        if self._pending_bits:
            self.code.append([Op.SKIP, self._pending_flags or 0, min(self._pending_bits, _WORD)])
        self._pending_bits, self._pending_flags = 0, None
        return len(self.code)

    def emit(self, code: int, a: int = 0, b: int = 0) -> list[int]:
        """Add an instruction, and return it so that a jump's target can be set later."""
        self.here()
        self.code.append([code, a, b])
        return self.code[-1]

    def begin(self) -> int:
        """Start an entry point, at a position of which nothing is known."""
        self._forget()
        return self.here()

    def _forget(self, modulus: int = 1) -> None:
        self._modulus, self._residue = modulus, 0

    def _advance(self, bits: int) -> None:
        self._residue = (self._residue + bits) % self._modulus

    def align(self, alignment: int) -> None:
        if alignment > self._modulus:
            self.emit(Op.ALIGN, b=alignment - 1)
            self._forget(alignment)
        else:
            padding = -self._residue % alignment
            self._pending_bits += padding
            self._advance(padding)

    def _skip(self, bits: int, flags: int = 0) -> None:
        if bits % 8 or self._modulus < 8 or self._residue % 8:
            if self._pending_flags not in (None, flags & BIG):
                self.here()
            self._pending_flags = flags & BIG
        self._pending_bits += bits
        self._advance(bits)

    def load(self, source: int | Location) -> None:
        """Make a length or a selector the current value."""
        if isinstance(source, int):
            self.emit(Op.CONSTANT, b=source)
        else:
            self.emit(Op.LOAD, self._registers[source])

    def cases(self, ranges: Ranges) -> list[list[int]]:
        """Add a jump for each range, taken if it holds the current value."""
        jumps = []
        for low, high in ranges:
            jumps.append(self.emit(Op.CASE, b=low))
            self.emit(Op.END, b=min(high - low, _WORD))
        return jumps

    def land(self, jumps: Iterable[list[int]]) -> None:
        """Make jumps arrive at the next instruction."""
        for jump in jumps:
            jump[1] = self.here()

    # Fields

    def read(self, leaf: Leaf, location: Location) -> None:
        """Make a field the current value or text."""
        self.align(leaf.alignment)
        if isinstance(leaf, String | Blob):
            unit = _UNIT_BYTES[leaf.encoding] if isinstance(leaf, String) else 0
            if leaf.length is not None:
                self.load(leaf.length)
            self.emit(Op.STRING if leaf.length is None else Op.BYTES, unit)
            if isinstance(leaf.length, int):
                self._advance(8 * leaf.length)
            else:
                self._forget(8)
            return
        self.emit(Op.INTEGER if leaf.size else Op.LEB128, flags_of(leaf), leaf.size)
        if leaf.size:
            self._advance(leaf.size)
        else:
            self._forget(8)
        if location in self._registers:
            self.emit(Op.STORE, self._registers[location])
        if self._notes_roles and isinstance(leaf, Integer):
            for role in leaf.roles:
                self.emit(Op.ROLE, role)

    def loop(self, element: Callable[[], Any], between: Callable[[], Any] | None = None) -> None:
        """Repeat `element` as often as the current value says."""
        counter = self._new_register()
        start = self.emit(Op.LOOP, counter)
        first = [self.emit(Op.JUMP)] if between else []
        again = self.here()
        if between:
            between()
        self.land(first)
        self._forget()
        element()
        self.emit(Op.REPEAT, counter, again)
        start[2] = self.here()
        self._forget()

    def choose(
        self,
        choice: Variant | Optional,
        option: Callable[[int, FieldType], Any],
        absent: Callable[[], Any] | None = None,
    ) -> None:
        """Branch to `option`, given each one's number and type, or to `absent`."""
        self.load(choice.selector)
        if isinstance(choice, Variant):
            branches = [(self.cases(each.ranges), each.type) for each in choice.options]
            self.emit(Op.FAIL, Status.NO_OPTION)
            exits = []
        else:
            ranges = ((1, _WORD),) if choice.ranges is None else choice.ranges
            branches = [(self.cases(ranges), choice.type)]
            if absent:
                absent()
            exits = [self.emit(Op.JUMP)]
        known = self._modulus, self._residue
        for number, (jumps, field_type) in enumerate(branches):
            self.land(jumps)
            self._modulus, self._residue = known
            option(number, field_type)
            exits.append(self.emit(Op.JUMP))
        self.land(exits)
        self._forget()

    def _is_plain(self, field_type: FieldType, location: Location) -> bool:
        """Whether this is a number of fixed size whose value nothing needs."""
        if isinstance(field_type, Float):
            return True
        if not isinstance(field_type, Integer) or not field_type.size:
            return False
        return location not in self._registers and not (self._notes_roles and field_type.roles)

    def skip(self, field_type: FieldType, location: Location) -> None:
        """Pass over a field, reading only what later fields or the reader need."""
        self.align(alignment_of(field_type))
        if isinstance(field_type, Struct):
            for name, member in field_type.members:
                self.skip(member, inside(location, name))
        elif isinstance(field_type, Variant | Optional):
            self.choose(field_type, lambda _, option: self.skip(option, location))
        elif isinstance(field_type, Array):
            self._skip_array(field_type, location)
        elif isinstance(field_type, Integer | Float) and self._is_plain(field_type, location):
            self._skip(field_type.size, flags_of(field_type))
        elif isinstance(field_type, String | Blob) and isinstance(field_type.length, int):
            self._skip(8 * field_type.length)
        else:
            self.read(field_type, location)

    def _skip_array(self, array: Array, location: Location) -> None:
        element = array.element
        if not (
            isinstance(element, Integer | Float)
            and self._is_plain(element, location)
            and element.size % element.alignment == 0
        ):
            self.load(array.length)
            self.loop(lambda: self.skip(element, location))
        elif isinstance(array.length, int):
            self._skip(array.length * element.size, flags_of(element))
        else:
            self.load(array.length)
            self.emit(Op.SKIP_EACH, flags_of(element), element.size)
            self._forget(element.alignment)

    def skip_scope(self, struct: Struct, scope: Scope) -> None:
        self.skip(struct, Location(scope, ()))

    def skip_body(self, event_class: EventClass) -> None:
        """Pass over all that follows an event's header."""
        for scope in (Scope.COMMON_CONTEXT, Scope.EVENT_CONTEXT, Scope.PAYLOAD):
            self.keep(references(event_class.scope(scope)))
        for scope in (Scope.COMMON_CONTEXT, Scope.EVENT_CONTEXT, Scope.PAYLOAD):
            self.skip_scope(event_class.scope(scope), scope)

    def visit_event(
        self,
        event_class: EventClass,
        shown: Sequence[Location],
        show: Callable[[FieldType, Location], Any],
        to_end: bool = False,
    ) -> None:
        """Decode the current event of a batch, handing the `shown` top-level fields to `show`."""
        scopes = {location.scope for location in shown}
        last = Scope.PAYLOAD if to_end else max(scopes, default=-1)
        needed = [r for s in Scope if s <= last for r in references(event_class.scope(s))]
        self.keep(needed)
        scopes |= {
            location.scope
            for scope in Scope
            if Scope.COMMON_CONTEXT <= scope <= last
            for location in references(event_class.scope(scope))
        }
        header = Scope.EVENT_HEADER in scopes
        packet = header or bool(scopes & {Scope.PACKET_HEADER, Scope.PACKET_CONTEXT})
        left = set(shown)
        for scope in list(Scope)[0 if packet else Scope.COMMON_CONTEXT : last + 1]:
            if scope == Scope.EVENT_HEADER and not header:
                continue
            if scope == Scope.PACKET_HEADER:
                self.emit(Op.ENTER_PACKET)
                self._forget(1 << 32)
            elif scope == (Scope.EVENT_HEADER if header else Scope.COMMON_CONTEXT):
                self.emit(Op.ENTER_EVENT, not header)
                self._forget()
            struct = event_class.scope(scope)
            self.align(alignment_of(struct))
            for name, member in struct.members:
                location = Location(scope, (name,))
                if location in left:
                    left.remove(location)
                    show(member, location)
                elif left or to_end:
                    self.skip(member, location)


def context_fields(event_class: EventClass) -> dict[str, Location]:
    """Return the fields shown as an event's context, under names made unique."""
    fields: dict[str, Location] = {}
    for scope in (Scope.PACKET_CONTEXT, Scope.COMMON_CONTEXT, Scope.EVENT_CONTEXT):
        for name, member in event_class.scope(scope).members:
            if is_data(member):
                unique = name
                while unique in fields:
                    unique += "_"
                fields[unique] = Location(scope, (name,))
    return fields


def payload_fields(event_class: EventClass) -> dict[str, Location]:
    """Return the top-level fields of an event's payload."""
    return {name: Location(Scope.PAYLOAD, (name,)) for name, _ in event_class.payload.members}
