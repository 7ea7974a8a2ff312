"""CTF 2's field classes, as drafts."""

from collections.abc import Mapping
from typing import Literal

from unwarp.formats.ctf.metadata.ctf2.properties import Properties, pre_release, ranges_of, wrong
from unwarp.formats.ctf.metadata.ctf2.words import (
    BYTE_ORDERS,
    ENCODINGS,
    ORIGINS,
    ROLES,
    USUAL_BIT_ORDERS,
)
from unwarp.formats.ctf.metadata.draft import (
    UNRESOLVED,
    Draft,
    MetadataError,
    Reference,
    check_depth,
    checked_alignment,
    checked_length,
    compose,
)
from unwarp.schema import (
    Array,
    Blob,
    ByteOrder,
    Float,
    Integer,
    Location,
    Option,
    Optional,
    Ranges,
    Role,
    String,
    Struct,
    Variant,
)

_INTEGER_KINDS: Mapping[str, Literal["integer", "boolean", "bit-array", "bit-map"]] = {
    "fixed-length-unsigned-integer": "integer",
    "fixed-length-signed-integer": "integer",
    "variable-length-unsigned-integer": "integer",
    "variable-length-signed-integer": "integer",
    "fixed-length-boolean": "boolean",
    "fixed-length-bit-array": "bit-array",
    "fixed-length-bit-map": "bit-map",
}


class FieldClasses:
    """Reads field classes, and remembers the aliases declared so far."""

    def __init__(self) -> None:
        self.aliases: dict[str, Draft] = {}

    def read(self, parent: Properties, name: str, depth: int = 1) -> Draft:
        """Return the field class in a property: an object, or the name of an alias."""
        value = parent.required(name)
        if isinstance(value, str):
            if value not in self.aliases:
                raise MetadataError(parent.place(name), f'the alias "{value}" is not declared')
            return self.aliases[value]
        field = parent.child(name)
        check_depth(field.at, depth)
        kind = field.get("type", str)
        if kind in _INTEGER_KINDS:
            return compose(field.at, _integer(field, kind))
        match kind:
            case "fixed-length-floating-point-number":
                return Draft(_float(field))
            case "null-terminated-string":
                return Draft(String(None, field.choice("encoding", ENCODINGS, "utf-8")))
            case "static-length-string" | "dynamic-length-string":
                length, reference = _length(field, kind)
                string = String(length, field.choice("encoding", ENCODINGS, "utf-8"))
                return compose(field.at, string, reference=reference)
            case "static-length-blob" | "dynamic-length-blob":
                length, reference = _length(field, kind)
                media_type = field.get("media-type", str, "application/octet-stream")
                blob = Blob(length, 8, media_type, _roles(field, length == 16, is_blob=True))
                return compose(field.at, blob, reference=reference)
            case "static-length-array" | "dynamic-length-array":
                length, reference = _length(field, kind)
                element = self.read(field, "element-field-class", depth + 1)
                array = Array(element.type, length, _alignment(field, "minimum-alignment"))
                return compose(field.at, array, (element,), reference=reference)
            case "structure":
                return self._structure(field, depth)
            case "variant":
                return self._variant(field, depth)
            case "optional":
                inner = self.read(field, "field-class", depth + 1)
                ranges = _selector_ranges(field) if "selector-field-ranges" in field else None
                reference = _reference(field, "selector-field-location")
                optional = Optional(UNRESOLVED, ranges, inner.type)
                return compose(field.at, optional, (inner,), reference=reference)
        if kind.endswith("-enumeration") or kind == "variable-length-bit-array":
            raise pre_release(field.at, f'the field class "{kind}"')
        raise wrong(field.place("type"), "a field class of CTF 2", kind)

    def _structure(self, field: Properties, depth: int) -> Draft:
        drafts: dict[str, Draft] = {}
        for member in field.children("member-classes"):
            name = member.get("name", str)
            if name in drafts:
                raise MetadataError(member.at, f'two members are named "{name}"')
            drafts[name] = self.read(member, "field-class", depth + 1)
        members = tuple((name, draft.type) for name, draft in drafts.items())
        structure = Struct(members, _alignment(field, "minimum-alignment"))
        return compose(field.at, structure, list(drafts.values()), list(drafts))

    def _variant(self, field: Properties, depth: int) -> Draft:
        drafts, options, names = [], [], set()
        for option in field.children("options"):
            name = option.get("name", str, "")
            if name and name in names:
                raise MetadataError(option.at, f'two options are named "{name}"')
            names.add(name)
            drafts.append(self.read(option, "field-class", depth + 1))
            options.append(Option(name, _selector_ranges(option), drafts[-1].type))
        if not options:
            raise MetadataError(field.at, "a variant needs at least one option")
        reference = _reference(field, "selector-field-location")
        return compose(field.at, Variant(UNRESOLVED, tuple(options)), drafts, reference=reference)


def _alignment(field: Properties, name: str) -> int:
    return checked_alignment(field.place(name), field.number(name, 1))


def _selector_ranges(field: Properties) -> Ranges:
    name = "selector-field-ranges"
    return ranges_of(field.place(name), field.required(name))


def _orders(field: Properties) -> tuple[ByteOrder, bool]:
    """Return the byte order, and whether the bits are in the reverse of their usual order."""
    byte_order = field.choice("byte-order", BYTE_ORDERS)
    usual = USUAL_BIT_ORDERS[byte_order]
    is_reversed = {order: order != usual for order in USUAL_BIT_ORDERS.values()}
    return byte_order, field.choice("bit-order", is_reversed, usual)


def _integer(field: Properties, name: str) -> Integer | Blob:
    size, alignment = 0, 8
    orders: tuple[ByteOrder, bool] = ("little", False)
    if name.startswith("fixed"):
        size, alignment = field.number("length", least=1), _alignment(field, "alignment")
        orders = _orders(field)
    if size > 64:
        return _opaque(field, size, alignment)
    kind = _INTEGER_KINDS[name]
    base = field.number("preferred-display-base", 10)
    if base not in (2, 8, 10, 16):
        raise wrong(field.place("preferred-display-base"), "2, 8, 10 or 16", base)
    key = "flags" if kind == "bit-map" else "mappings"
    labels = tuple(
        (label, ranges_of(f"{field.place(key)}/{label}", ranges))
        for label, ranges in field.get(key, dict, None if kind == "bit-map" else {}).items()
    )
    if kind == "bit-map" and any(low < 0 or high >= size for _, r in labels for low, high in r):
        raise MetadataError(field.place(key), f"a flag lies outside the field's {size} bits")
    roles = _roles(field, "unsigned" in name, is_blob=False)
    return Integer(
        size, "-signed" in name, alignment, orders[0], base, labels, kind, orders[1], roles
    )


def _float(field: Properties) -> Float | Blob:
    size, alignment = field.number("length"), _alignment(field, "alignment")
    if size >= 128 and size % 32 == 0:
        return _opaque(field, size, alignment)
    if size not in (16, 32, 64):
        raise wrong(field.place("length"), "16, 32, 64 or a multiple of 32 from 128", size)
    return Float(size, alignment, *_orders(field))


def _opaque(field: Properties, size: int, alignment: int) -> Blob:
    """Keep the bytes of a number that no machine type holds, so that the rest can be read."""
    if size % 8 or alignment % 8 or field.values.get("roles"):
        raise MetadataError(
            field.at, f"a field of {size} bits is supported only as data in whole, aligned bytes"
        )
    return Blob(checked_length(field.at, size // 8), alignment)


def _roles(field: Properties, allowed: bool, is_blob: bool) -> tuple[Role, ...]:
    roles = []
    for name in field.get("roles", list, []):
        if not isinstance(name, str) or name not in ROLES:
            raise wrong(field.place("roles"), "a role of CTF 2", name)
        if not allowed or (ROLES[name] is Role.TRACE_UUID) != is_blob:
            raise MetadataError(field.place("roles"), f'this field cannot have the role "{name}"')
        roles.append(ROLES[name])
    return tuple(dict.fromkeys(roles))


def _length(field: Properties, kind: str) -> tuple[int | Location, Reference | None]:
    if kind.startswith("static"):
        return checked_length(field.place("length"), field.number("length")), None
    return UNRESOLVED, _reference(field, "length-field-location")


def _reference(field: Properties, name: str) -> Reference:
    if isinstance(field.required(name), list):
        raise pre_release(field.place(name), "a field location that is an array")
    location = field.child(name)
    scope = location.choice("origin", ORIGINS) if "origin" in location else None
    names: list[str] = []
    levels_up = 0
    path = location.get("path", list)
    for item in path:
        if isinstance(item, str):
            names.append(item)
        elif item is not None:
            raise wrong(location.place("path"), "names and nulls", item)
        elif names:
            names.pop()
        else:
            levels_up += 1
    if not path or path[-1] is None or (levels_up and scope is not None):
        raise MetadataError(location.place("path"), "this path does not lead to a field")
    return Reference(location.at, tuple(names), scope, levels_up)
