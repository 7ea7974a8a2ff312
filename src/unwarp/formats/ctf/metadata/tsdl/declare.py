"""Declare field types in TSDL, lowering what only CTF 2 has to types with the same bytes.

Booleans and bit arrays become integers, blobs arrays of bytes, and optionals variants. TSDL
selects an option by label, so a selector gains labels as its variants are met: the text is
therefore a list of pieces in which integers are put into words last.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from unwarp.errors import UnwarpError
from unwarp.formats.ctf.metadata.ranges import reachable, values_of, within, without
from unwarp.formats.ctf.metadata.roles import ROLE_NAMES, is_usual_magic
from unwarp.formats.ctf.metadata.tsdl.names import SCOPE_PATHS
from unwarp.formats.ctf.metadata.tsdl.scalars import FLOAT_DIGITS
from unwarp.formats.ctf.metadata.tsdl.spelling import (
    field_spelling,
    is_identifier,
    quoted,
    true_name_comment,
)
from unwarp.schema import (
    Array,
    Blob,
    ByteOrder,
    FieldType,
    Float,
    Integer,
    Location,
    Option,
    Optional,
    Ranges,
    Role,
    Scope,
    String,
    Struct,
    Variant,
    alignment_of,
)

BYTE_ORDER_WORDS = {"little": "le", "big": "be"}
_CHARACTER = "integer { size = 8; align = 8; signed = false; encoding = UTF8; }"


class _Step(NamedTuple):
    """A member or an option on the way to a field."""

    spelling: str
    is_option: bool
    positions: Mapping[str, int]  # of it and its siblings, by spelling

    def hides(self, spelling: str) -> bool:
        """Whether a relative path from inside this would find a sibling first."""
        return self.positions.get(spelling, len(self.positions)) <= self.positions[self.spelling]


@dataclass
class Number:
    """An integer whose labels and sign may still change."""

    integer: Integer
    attributes: str
    steps: tuple[_Step, ...]
    signed: bool
    labels: dict[str, Ranges]
    selecting: set[str] = field(default_factory=set)  # the labels that name options

    def __str__(self) -> str:
        integer = self.integer
        text = f"integer {{ size = {integer.size}; align = {integer.alignment}; "
        text += f"signed = {str(self.signed).lower()};{self.attributes} }}"
        entries = [
            f"{quoted(label)} = {low}" + f" ... {high}" * (high > low)
            for label, ranges in self.labels.items()
            for low, high in ranges
        ]
        return f"enum : {text} {{ {', '.join(entries)} }}" if entries else text


Piece = str | Number


@dataclass
class Declarer:
    """Declares the scopes of one block. `numbers` also holds those of the blocks around it."""

    owner: str  # for messages
    byte_order: ByteOrder
    clock: str | None
    numbers: ChainMap[Location, Number]
    was_tsdl: bool  # then what is legal but that babeltrace2 refuses is written all the same

    def scopes(self, structs: Mapping[Scope, Struct]) -> list[Piece]:
        """Return the statements that declare some scopes."""
        pieces: list[Piece] = []
        for scope, struct in structs.items():
            name = SCOPE_PATHS[scope].partition(".")[2]
            pieces += [f"\t{name} := ", *self._structure(struct, Location(scope, ()), ()), ";\n"]
        return pieces

    def _refusal(self, at: Location, cause: str) -> UnwarpError:
        name = ".".join((SCOPE_PATHS[at.scope], *at.path))
        return UnwarpError(
            f"{self.owner}, field {name}",
            f"CTF 1.8 cannot express {cause}",
            "Keep the trace as CTF 2, which babeltrace2 reads from 2.1, or export it to Parquet.",
        )

    def _structure(self, struct: Struct, at: Location, steps: tuple[_Step, ...]) -> list[Piece]:
        places = [Location(at.scope, (*at.path, name)) for name, _ in struct.members]
        shown = set(self._reserved(at, steps))
        if at.scope is Scope.PACKET_HEADER and not is_usual_magic(struct):
            struct = Struct(
                tuple((n, _without_magic(t)) for n, t in struct.members), struct.alignment
            )
        role_names: list[str | None] = []
        for place, (_, member) in zip(places, struct.members, strict=True):
            role_names.append(self._role_name(member, place, steps, role_names))
        spellings = dict(enumerate(role_names))
        shown.update(filter(None, role_names))
        # A name that TSDL can spell has the first claim on its spelling.
        for position in sorted(
            spellings, key=lambda i: not is_identifier("_" + places[i].path[-1])
        ):
            if spellings[position] is None:
                spelling = field_spelling(places[position].path[-1], shown)
                if (
                    at.scope <= Scope.EVENT_HEADER
                    and spelling[1:2].isalpha()
                    and is_identifier(spelling[1:])
                ):
                    spelling = spelling.removeprefix(
                        "_"
                    )  # as LTTng has `v` and `cpu_id`, which tools seek
                spellings[position] = spelling
                shown.add(spelling.removeprefix("_"))
        members = [
            (str(spellings[i]), role_names[i] or name, member, places[i])
            for i, (name, member) in enumerate(struct.members)
        ]
        suffix = f" align({struct.alignment})" * (struct.alignment > 1)
        return ["struct ", *self._body(members, False, steps), suffix]

    @staticmethod
    def _reserved(at: Location, steps: tuple[_Step, ...]) -> Iterable[str]:
        """Return the names that would give a role to a member here."""
        return ROLE_NAMES.get(at.scope, ()) if at.scope is Scope.EVENT_HEADER or not steps else ()

    def _role_name(
        self, member: FieldType, at: Location, steps: tuple[_Step, ...], used: Sequence[str | None]
    ) -> str | None:
        """Return the name by which CTF 1.8 gives a field its role."""
        roles = set(getattr(member, "roles", ()))
        if Role.PACKET_SIZE in roles:
            roles.discard(Role.CONTENT_SIZE)  # it is the same, unless another field gives it
        names = [name for name, role in ROLE_NAMES.get(at.scope, {}).items() if role in roles]
        if not names:
            return None
        if len(names) > 1:
            raise self._refusal(at, f"one field that is both {names[0]} and {names[1]}")
        if names[0] not in self._reserved(at, steps):
            raise self._refusal(at, f"a {names[0]} inside another field")
        if names[0] in used and names[0] != "timestamp":  # a timestamp's map is enough
            raise self._refusal(at, f"a second {names[0]} in one structure")
        return None if names[0] in used else names[0]

    def _body(
        self,
        members: Sequence[tuple[str, str, FieldType, Location]],
        are_options: bool,
        steps: tuple[_Step, ...],
    ) -> list[Piece]:
        indent = "\t" * (len(steps) + 1)
        positions = {spelling: position for position, (spelling, *_) in enumerate(members)}
        pieces: list[Piece] = ["{\n"]
        for spelling, name, member, at in members:
            inner = (*steps, _Step(spelling, are_options, positions))
            specifier, dimensions = self._type(member, at, inner)
            comment = true_name_comment(name) * (spelling.removeprefix("_") != name)
            pieces += [indent, "\t", *specifier, f" {spelling}{comment}{dimensions};\n"]
        return [*pieces, indent, "}"]

    def _type(
        self, field_type: FieldType, at: Location, steps: tuple[_Step, ...]
    ) -> tuple[list[Piece], str]:
        """Return what stands before a field's name, and the dimensions after it."""
        if isinstance(field_type, Integer | Float):
            return [self._number(field_type, at, steps)], ""
        if isinstance(field_type, Struct):
            return self._structure(field_type, at, steps), ""
        if isinstance(field_type, Variant | Optional):
            return self._variant(field_type, at, steps), ""
        natural = alignment_of(field_type.element) if isinstance(field_type, Array) else 8
        if field_type.alignment > natural:  # only a structure can ask for more
            inner = (*steps, _Step("_value", False, {"_value": 0}))
            specifier, dimensions = self._sequence(field_type, at, inner)
            closing = f" _value{dimensions}; }} align({field_type.alignment})"
            return ["struct { ", *specifier, closing], ""
        return self._sequence(field_type, at, steps)

    def _sequence(
        self, field_type: Array | String | Blob, at: Location, steps: tuple[_Step, ...]
    ) -> tuple[list[Piece], str]:
        length = field_type.length
        is_utf8 = isinstance(field_type, String) and field_type.encoding == "utf-8"
        if length is None:
            if not is_utf8:
                raise self._refusal(at, "a string in UTF-16 or UTF-32 that ends at a NUL")
            return ["string"], ""
        if isinstance(length, Location):
            target = self._target(length, at, steps)
            target.signed = False  # other readers insist, and a negative length never decodes
            dimension = f"[{self._reference(length, target, at, steps)}]"
        else:
            dimension = f"[{length}]"
        if isinstance(field_type, Array):
            if getattr(field_type.element, "roles", ()):
                raise self._refusal(at, "an array of fields that have a role")
            specifier, dimensions = self._type(field_type.element, at, steps)
            return specifier, dimension + dimensions
        byte = "integer { size = 8; align = 8; signed = false; base = 16; }"
        return [_CHARACTER if is_utf8 else byte], dimension

    def _number(self, number: Integer | Float, at: Location, steps: tuple[_Step, ...]) -> Piece:
        if not number.size:
            raise self._refusal(at, "a variable-length integer")
        if number.reversed_bits and number.size > 1:
            raise self._refusal(at, "a number whose bit order differs from its byte order")
        attributes = ""
        if number.byte_order != self.byte_order:
            attributes = f" byte_order = {BYTE_ORDER_WORDS[number.byte_order]};"
        if isinstance(number, Float):
            if number.size == 16 and not self.was_tsdl:
                raise self._refusal(at, "a 16-bit floating-point number that others can read")
            exponent, mantissa = FLOAT_DIGITS[number.size]
            digits = f"exp_dig = {exponent}; mant_dig = {mantissa};"
            return f"floating_point {{ {digits} align = {number.alignment};{attributes} }}"
        base = 16 if number.kind in ("bit-array", "bit-map") else number.base
        attributes += f" base = {base};" * (base != 10)
        if self.clock and {Role.TIMESTAMP, Role.PACKET_END}.intersection(number.roles):
            attributes += f" map = clock.{self.clock}.value;"
        labels = number.labels if number.kind == "integer" else ()
        declared = {label: within(ranges, number) for label, ranges in labels}
        signed = number.signed and not set(number.roles) - {Role.EARLIEST_NS, Role.LATEST_NS}
        self.numbers[at] = Number(number, attributes, steps, signed, declared)
        return self.numbers[at]

    def _target(self, location: Location, at: Location, steps: tuple[_Step, ...]) -> Number:
        target = self.numbers[location]
        shared = _shared_steps(target.steps, steps) if location.scope == at.scope else 0
        if any(step.is_option for step in target.steps[shared:]):
            raise self._refusal(at, "a length or a selector that lies inside an earlier variant")
        return target

    @staticmethod
    def _reference(
        location: Location, target: Number, at: Location, steps: tuple[_Step, ...]
    ) -> str:
        """Return a relative path where that is unambiguous, as more readers follow those."""
        spellings = [step.spelling for step in target.steps]
        if location.scope == at.scope:
            shared = _shared_steps(target.steps, steps)
            if not any(step.hides(spellings[shared]) for step in steps[shared + 1 :]):
                return ".".join(spellings[shared:])
        return ".".join((SCOPE_PATHS[location.scope], *spellings))

    def _variant(
        self, choice: Variant | Optional, at: Location, steps: tuple[_Step, ...]
    ) -> list[Piece]:
        tag = self._target(choice.selector, at, steps)
        if isinstance(choice, Variant):
            options = choice.options
        else:
            present = choice.ranges or without(values_of(tag.integer), [(0, 0)])
            absent = Option("absent", without(values_of(tag.integer), present), Struct())
            options = (absent, Option("present", present, choice.type))
        possible = (Option(o.name, within(o.ranges, tag.integer), o.type) for o in options)
        shown = set(self._reserved(at, steps))
        members: list[tuple[str, str, FieldType, Location]] = []
        for position, option in enumerate(reachable(possible)):
            name = option.name or f"option_{position}"
            role_name = self._role_name(option.type, at, steps, [m[0] for m in members])
            spelling = role_name or _label_for(name, option.ranges, tag, shown)
            if tag.labels.setdefault(spelling, option.ranges) != option.ranges:
                raise self._refusal(at, f'an option that must be named "{spelling}"')
            tag.selecting.add(spelling)
            shown.add(spelling.removeprefix("_"))
            members.append((spelling, role_name or name, option.type, at))
        if not members:
            raise self._refusal(at, "a variant none of whose options can be selected")
        reference = self._reference(choice.selector, tag, at, steps)
        if "." in reference and not self.was_tsdl:
            raise self._refusal(at, f"the selector {reference} so that babeltrace2 can follow it")
        return [f"variant <{reference}> ", *self._body(members, True, steps)]


def _without_magic(member: FieldType) -> FieldType:
    if isinstance(member, Integer) and member.roles == (Role.MAGIC,):
        return replace(member, roles=())
    return member


def _shared_steps(first: Sequence[_Step], second: Sequence[_Step]) -> int:
    """Return how many steps two different fields of a scope have in common."""
    pairs = enumerate(zip(first, second, strict=False))
    return next(position for position, (a, b) in pairs if a.spelling != b.spelling)


def _label_for(name: str, ranges: Ranges, tag: Number, shown: set[str]) -> str:
    """Return the spelling of an option: a label with exactly its values, or a new one."""
    if name not in tag.labels and "_" + name not in tag.labels and not name.startswith("_"):
        candidates = {name: ranges}
    else:
        candidates = tag.labels
    for label in ("_" + name, name):
        is_free = is_identifier(label) and label.removeprefix("_") not in shown
        if is_free and candidates.get(label) == ranges:
            return label
    if tag.labels.get(name) == ranges and name not in tag.selecting:
        del tag.labels[name]  # it is about to be spelt anew
    spelling = field_spelling(name, shown)
    while tag.labels.get(spelling, ranges) != ranges or spelling.removeprefix("_") in shown:
        spelling += "_"
    return spelling
