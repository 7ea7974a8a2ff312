"""The types of a trace that we write, derived from those of its source.

Each of the four scopes that a stream class owns starts with fields of our own. The source's
fields with a role are dropped in their favour, unless a length or a selector refers to one.
All other fields follow, unchanged. An event's own context and payload are never touched.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from unwarp.decode.program import references
from unwarp.formats.ctf.metadata.draft import with_children
from unwarp.formats.ctf.metadata.roles import BOUND_NAMES
from unwarp.schema import (
    RAW_TICKS,
    Array,
    Blob,
    ByteOrder,
    Clock,
    EventClass,
    FieldType,
    Integer,
    Location,
    Option,
    Optional,
    Role,
    Scope,
    StreamClass,
    String,
    Struct,
    Variant,
    children_of,
    roles_in,
    types_in,
)
from unwarp.values import frozen

_SHARED_SCOPES = tuple(Scope)[: Scope.EVENT_CONTEXT]

Members = list[tuple[str, FieldType]]


@frozen
class HeaderForm:
    """LTTng's event header: a short id and the clock's low bits, or both in full.

    The highest short id selects the full form. Without a clock there is only an id.
    """

    id_bits: int
    stamp_bits: int = 0

    @classmethod
    def of(cls, highest_id: int, timed: bool) -> "HeaderForm":
        if not timed:
            return cls(next(bits for bits in (8, 16, 32) if highest_id < 2**bits))
        return cls(5, 27) if highest_id < 31 else cls(16, 32)

    def members(self, order: ByteOrder) -> Members:
        def number(size: int, role: Role) -> Integer:
            return Integer(size, False, 1 if size % 8 else 8, order, roles=(role,))

        short_id = number(self.id_bits, Role.EVENT_CLASS_ID)
        if not self.stamp_bits:
            return [("id", short_id)]
        escape = 2**self.id_bits - 1
        compact = Struct((("timestamp", number(self.stamp_bits, Role.TIMESTAMP)),))
        full_id = number(32, Role.EVENT_CLASS_ID)
        extended = Struct((("id", full_id), ("timestamp", number(64, Role.TIMESTAMP))))
        options = (
            Option("compact", ((0, escape - 1),), compact),
            Option("extended", ((escape, escape),), extended),
        )
        labels = tuple((option.name, option.ranges) for option in options)
        selector = Location(Scope.EVENT_HEADER, ("id",))
        return [("id", replace(short_id, labels=labels)), ("v", Variant(selector, options))]


@frozen(eq=False)
class Layout:
    """One stream class before and after."""

    source: StreamClass
    is_ctf: bool  # the source
    stream_class: StreamClass
    classes: Mapping[EventClass, EventClass]
    byte_order: ByteOrder
    form: HeaderForm
    own: Mapping[Scope, Mapping[str, FieldType]]  # our fields, which come first
    kept: Mapping[Scope, frozenset[str]]  # the source's top-level fields that follow them


def scope_of(stream_class: StreamClass, scope: Scope) -> Struct:
    """Return one of the structures that a stream's events share."""
    return EventClass("", 0, stream_class).scope(scope)


def needed_members(
    stream_classes: Sequence[StreamClass], classes: Sequence[EventClass]
) -> set[tuple[Scope, str]]:
    """Return the top-level fields that some classes' lengths and selectors refer to."""
    structs = [struct for each in classes for struct in (each.context, each.payload)]
    for stream_class in stream_classes:
        for scope in _SHARED_SCOPES:
            members = scope_of(stream_class, scope).members
            structs += [Struct((member,)) for member in members if not _is_framing(member[1])]
    return {(at.scope, at.path[0]) for struct in structs for at in references(struct)}


def _is_framing(field_type: FieldType) -> bool:
    """Whether a field holds nothing but what a reader consumes, like LTTng's header variant."""
    parts = [t for t in types_in(field_type) if not isinstance(t, Struct | Variant | Optional)]
    return bool(parts) and all(getattr(part, "roles", ()) for part in parts)


def plan_layout(
    source: StreamClass,
    is_ctf: bool,
    event_classes: Sequence[EventClass],
    needed: set[tuple[Scope, str]],
    stream_class_id: int,
    clock: Clock | None,
    byte_order: ByteOrder,
    bounds: bool,
) -> Layout:
    """Return the layout for a stream class and its event classes.

    A CTF trace keeps its event ids if they fit in 32 bits. Other formats may repeat an id.
    """
    keeps_ids = is_ctf and all(each.id < 2**32 for each in event_classes)
    ids = {each: each.id if keeps_ids else position for position, each in enumerate(event_classes)}
    form = HeaderForm.of(max(ids.values(), default=0), clock is not None)
    own = _own_members(source, form, byte_order, bounds)
    had_bounds = Role.EARLIEST_NS in roles_in(source.common_context)
    kept: dict[Scope, Members] = {}
    needed = set(needed)
    for scope in reversed(_SHARED_SCOPES):  # backwards, since what is kept may need more
        kept[scope] = []
        for name, member in reversed(scope_of(source, scope).members):
            replaced = had_bounds and name == RAW_TICKS and name in own[scope]
            if (scope, name) in needed or not (replaced or _is_framing(member)):
                kept[scope].insert(0, (name, member))
                needed |= {(at.scope, at.path[0]) for at in references(member)}
    renamed = {
        (scope, name): _unused_name(name, [*own[scope], *dict(members)])
        for scope, members in kept.items()
        for name, _ in members
        if name in own[scope]
    }

    def struct(scope: Scope) -> Struct:
        members = [(renamed.get((scope, n), n), _as_data(t, renamed)) for n, t in kept[scope]]
        alignment = 8 if own[scope] else scope_of(source, scope).alignment
        return Struct((*own[scope].items(), *members), alignment)

    header, context, event_header, common = map(struct, _SHARED_SCOPES)
    stream_class = StreamClass(
        stream_class_id, clock, header, context, event_header, common, source.attributes
    )
    classes = {}
    for each, new_id in ids.items():
        changed = replace(each, id=new_id, stream_class=stream_class, rendered=False)
        if renamed:
            context, payload = (_data_struct(s, renamed) for s in (each.context, each.payload))
            changed = replace(changed, context=context, payload=payload)
        classes[each] = changed
    names = {scope: frozenset(dict(members)) for scope, members in kept.items()}
    return Layout(source, is_ctf, stream_class, classes, byte_order, form, own, names)


def _own_members(
    source: StreamClass, form: HeaderForm, order: ByteOrder, bounds: bool
) -> dict[Scope, dict[str, FieldType]]:
    def number(role: Role, size: int = 64) -> Integer:
        return Integer(size, byte_order=order, roles=(role,))

    def counter(role: Role) -> Integer:
        """Keep a counter's width, so that it wraps where it did."""
        fields = (t for t in types_in(source.packet_context) if isinstance(t, Integer))
        return number(role, next((t.size for t in fields if role in t.roles), 0) or 64)

    context: dict[str, FieldType] = {}
    if form.stamp_bits:
        context = {
            "timestamp_begin": number(Role.TIMESTAMP),
            "timestamp_end": number(Role.PACKET_END),
        }
    context |= {
        "packet_seq_num": counter(Role.SEQUENCE),
        "events_discarded": counter(Role.DISCARDED),
        "content_size": number(Role.CONTENT_SIZE),
        "packet_size": number(Role.PACKET_SIZE),
    }
    common: dict[str, FieldType] = {}
    if bounds or Role.EARLIEST_NS in roles_in(source.common_context):
        common = {name: replace(number(role), signed=True) for name, role in BOUND_NAMES.items()}
    if bounds:
        common[RAW_TICKS] = Integer(64, byte_order=order)
    return {
        Scope.PACKET_HEADER: {
            "magic": replace(number(Role.MAGIC, 32), base=16),
            "uuid": Blob(16, roles=(Role.TRACE_UUID,)),
            "stream_id": number(Role.STREAM_CLASS_ID, 32),
            "stream_instance_id": number(Role.STREAM_ID),
        },
        Scope.PACKET_CONTEXT: context,
        Scope.EVENT_HEADER: dict(form.members(order)),
        Scope.COMMON_CONTEXT: common,
    }


def _unused_name(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name = f"original_{name}"
    return name


def _data_struct(struct: Struct, renamed: Mapping[tuple[Scope, str], str]) -> Struct:
    return Struct(tuple((n, _as_data(t, renamed)) for n, t in struct.members), struct.alignment)


def _as_data(field_type: FieldType, renamed: Mapping[tuple[Scope, str], str]) -> FieldType:
    """Return a type without roles, whose references follow the fields that were renamed."""

    def moved(at: Location) -> Location:
        return Location(at.scope, (renamed.get((at.scope, at.path[0]), at.path[0]), *at.path[1:]))

    field_type = with_children(field_type, [_as_data(t, renamed) for t in children_of(field_type)])
    if isinstance(field_type, Integer | Blob):
        field_type = replace(field_type, roles=())
    if isinstance(field_type, Variant | Optional):
        return replace(field_type, selector=moved(field_type.selector))
    if isinstance(field_type, Array | String | Blob) and isinstance(field_type.length, Location):
        return replace(field_type, length=moved(field_type.length))
    return field_type
