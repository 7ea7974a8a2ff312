"""Field types as metadata declares them, before their references are resolved.

An alias is declared once and used anywhere, so a length or a selector can be looked up only
at the place of use. A draft without any reference already holds its final type. Each draft
knows its expanded size and depth, so an alias bomb is refused before anything expands it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from unwarp import limits
from unwarp.schema import (
    Array,
    FieldType,
    Integer,
    Location,
    Optional,
    Ranges,
    Scope,
    Struct,
    Variant,
)

#: A position that only its parser can put into words: a token's number, or a property path.
At = int | str

#: Stands in a draft's type wherever a reference will go.
UNRESOLVED = Location(Scope.PAYLOAD, ())
_RANGE_CHARACTERS = 16


class MetadataError(Exception):
    """What is wrong and where. Each parser turns it into an `UnwarpError`."""

    def __init__(self, at: At, cause: str, advice: str = "") -> None:
        super().__init__(at, cause, advice)
        self.at, self.cause, self.advice = at, cause, advice


class Reference(NamedTuple):
    """How metadata names a length or a selector."""

    at: At
    path: tuple[str, ...]
    scope: Scope | None = None  # None if it is relative
    levels_up: int | None = None  # of a relative one; None searches outwards, as TSDL does


class Draft(NamedTuple):
    """A type, with the drafts of its members, options or element."""

    type: FieldType
    children: tuple[Draft, ...] = ()
    spellings: tuple[str, ...] = ()  # the children's names as the metadata writes them
    reference: Reference | None = None
    unresolved: bool = False  # it, or something inside it, has a reference
    weight: int = 1  # its fields, with every alias expanded
    depth: int = 1
    characters: int = 0  # of its names, labels and ranges, likewise
    clock: str | None = None  # TSDL's `map`
    character: bool = False  # TSDL: an array of it is text


EMPTY = Draft(Struct())


def compose(
    at: At,
    field_type: FieldType,
    children: Sequence[Draft] = (),
    spellings: Sequence[str] = (),
    reference: Reference | None = None,
) -> Draft:
    """Return the draft of a type that holds others or has a reference."""
    weight, depth, unresolved = 1, 0, reference is not None
    characters = _characters(field_type) + (sum(map(len, reference.path)) if reference else 0)
    for child in children:
        weight += child.weight
        characters += child.characters
        depth = max(depth, child.depth)
        unresolved |= child.unresolved
    check_depth(at, depth + 1)
    if weight > limits.FIELDS_PER_CLASS:
        raise over_limit(at, f"this type expands to more than {limits.FIELDS_PER_CLASS:,} fields")
    parts = tuple(children), tuple(spellings), reference, unresolved
    return Draft(field_type, *parts, weight, depth + 1, characters)


def _characters(field_type: FieldType) -> int:
    """Return about how much text a type needs for itself, which a rewrite repeats at each use."""
    if isinstance(field_type, Struct):
        return sum([len(name) for name, _ in field_type.members])
    named: Sequence[tuple[str, Ranges]] = ()
    if isinstance(field_type, Integer):
        named = field_type.labels
    elif isinstance(field_type, Variant):
        named = [(option.name, option.ranges) for option in field_type.options]
    elif isinstance(field_type, Optional):
        named = [("", field_type.ranges or ())]
    return sum((len(name) + _RANGE_CHARACTERS) * max(len(ranges), 1) for name, ranges in named)


def over_limit(at: At, cause: str) -> MetadataError:
    return MetadataError(at, cause, "That is past unwarp's limit, and far past any real trace.")


def check_depth(at: At, depth: int) -> None:
    if depth > limits.NESTING_DEPTH:
        raise over_limit(at, f"types nest more than {limits.NESTING_DEPTH} deep")


def checked_alignment(at: At, bits: object) -> int:
    if not isinstance(bits, int) or bits < 1 or bits & (bits - 1):
        raise MetadataError(at, f"an alignment must be a power of two, not {bits!r}")
    if bits > limits.ALIGNMENT_BITS:
        raise over_limit(at, f"the alignment is more than {limits.ALIGNMENT_BITS:,} bits")
    return bits


def checked_length(at: At, length: int) -> int:
    if length < 0:
        raise MetadataError(at, f"a length cannot be negative, but this is {length}")
    if length > limits.EVENT_BYTES:
        raise over_limit(at, f"the length {length:,} is more than {limits.EVENT_BYTES:,}")
    return length


def with_children(field_type: FieldType, children: Sequence[FieldType]) -> FieldType:
    """Return the type with other members, options or element under the same names."""
    if isinstance(field_type, Struct):
        names = [name for name, _ in field_type.members]
        return Struct(tuple(zip(names, children, strict=True)), field_type.alignment)
    if isinstance(field_type, Variant):
        pairs = zip(field_type.options, children, strict=True)
        return Variant(field_type.selector, tuple(replace(o, type=t) for o, t in pairs))
    if isinstance(field_type, Array):
        return Array(children[0], field_type.length, field_type.alignment)
    if isinstance(field_type, Optional):
        return replace(field_type, type=children[0])
    return field_type
