"""Write metadata as CTF 2. Every type is written where it is used, and every location in full."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from unwarp.formats.ctf.metadata.content import Metadata, declared_scopes, uuid_text
from unwarp.formats.ctf.metadata.ctf2.words import (
    LOG_LEVELS,
    LOG_NAMESPACES,
    ORIGINS,
    ROLES,
    SCOPE_PROPERTIES,
    USUAL_BIT_ORDERS,
)
from unwarp.formats.ctf.metadata.ranges import reachable, within
from unwarp.schema import (
    Array,
    Blob,
    Clock,
    EventClass,
    FieldType,
    Float,
    Integer,
    Location,
    Optional,
    Scope,
    StreamClass,
    String,
    Struct,
    Variant,
)

Json = dict[str, Any]

_ORIGIN_NAMES = {scope: name for name, scope in ORIGINS.items()}
_ROLE_NAMES = {role: name for name, role in ROLES.items()}
_KEPT = ("namespace", "name", "uid", "attributes")


def write_ctf2(metadata: Metadata) -> str:
    """Return the fragments, each after its record separator."""
    fragments = (json.dumps(f, ensure_ascii=False) for f in _fragments(metadata))
    return "".join(f"\x1e{fragment}\n" for fragment in fragments)


def _fragments(metadata: Metadata) -> Iterator[Json]:
    uuid = metadata.uuid
    yield {"type": "preamble", "version": 2} | ({"uuid": list(uuid)} if uuid else {})
    trace: Json = {"type": "trace-class"} | ({"uid": uuid_text(uuid)} if uuid else {})
    trace |= _kept(metadata.attributes, *_KEPT) | {"environment": dict(metadata.environment)}
    trace |= _scopes(metadata)
    if not uuid:  # TSDL may have the field and no value to compare it with; CTF 2 may not
        for member in trace.get(SCOPE_PROPERTIES[Scope.PACKET_HEADER], {}).get(
            "member-classes", ()
        ):
            if member["field-class"]["type"] == "static-length-blob":
                member["field-class"].pop("roles", None)
    yield trace
    yield from map(_clock, metadata.clocks)
    for stream in metadata.stream_classes:
        fragment = {"type": "data-stream-class", "id": stream.id} | _kept(stream.attributes, *_KEPT)
        if stream.clock:
            fragment["default-clock-class-id"] = stream.clock.name
        yield fragment | _scopes(stream)
    yield from map(_event, metadata.event_classes)


def _kept(attributes: Mapping[str, Any], *names: str) -> Json:
    return {name: attributes[name] for name in names if name in attributes}


def _clock(clock: Clock) -> Json:
    seconds, cycles = clock.whole_offset
    fragment: Json = {"type": "clock-class", "id": clock.name, "name": clock.name}
    fragment |= _kept(clock.attributes, *_KEPT, "description", "precision", "accuracy", "origin")
    uid = fragment.pop("uid", "")
    if clock.identity:  # the identity rules: a caller may have changed it
        is_source = uid.lower() == clock.identity or clock.identity.endswith("/" + uid)
        fragment["uid"] = uid if is_source else clock.identity
    if clock.absolute:
        fragment["origin"] = "unix-epoch"
    offset = {"seconds": seconds, "cycles": cycles}
    return fragment | {"frequency": clock.frequency, "offset-from-origin": offset}


def _event(event: EventClass) -> Json:
    fragment: Json = {"type": "event-record-class", "id": event.id}
    fragment |= {"name": event.name} if event.name else {}
    fragment["data-stream-class-id"] = event.stream_class.id
    fragment |= _kept(event.attributes, "namespace", "uid", "attributes")
    known = {}
    if (level := event.attributes.get("loglevel", -1)) in range(len(LOG_LEVELS)):
        known["log-level"] = LOG_LEVELS[level]
    if "model.emf.uri" in event.attributes:
        known["emf-uri"] = event.attributes["model.emf.uri"]
    if known:
        fragment.setdefault("attributes", {LOG_NAMESPACES[0]: known})
    return fragment | _scopes(event)


def _scopes(owner: Metadata | StreamClass | EventClass) -> Json:
    return {SCOPE_PROPERTIES[scope]: _field(s) for scope, s in declared_scopes(owner).items()}


def _location(location: Location) -> Json:
    return {"origin": _ORIGIN_NAMES[location.scope], "path": location.path}


def _field(field: FieldType) -> Json:
    if isinstance(field, Integer | Float):
        return _number(field)
    if isinstance(field, Struct):
        members = [{"name": name, "field-class": _field(member)} for name, member in field.members]
        return {"type": "structure", "member-classes": members} | _minimum_alignment(field)
    if isinstance(field, Variant | Optional):
        return {"selector-field-location": _location(field.selector)} | _choice(field)
    if isinstance(field, Array):
        element = {"element-field-class": _field(field.element)}
        return _sized("array", field.length) | element | _minimum_alignment(field)
    if field.alignment > 8:  # strings and blobs are aligned to bytes; a structure can ask for more
        return _field(Struct((("value", replace(field, alignment=8)),), field.alignment))
    if isinstance(field, Blob):
        return _sized("blob", field.length) | {"media-type": field.media_type} | _roles(field)
    return _string(field)


def _minimum_alignment(field: Struct | Array) -> Json:
    return {"minimum-alignment": field.alignment} if field.alignment > 1 else {}


def _choice(field: Variant | Optional) -> Json:
    if isinstance(field, Optional):
        ranges = {} if field.ranges is None else {"selector-field-ranges": field.ranges}
        return {"type": "optional", "field-class": _field(field.type)} | ranges
    options = [
        ({"name": option.name} if option.name else {})
        | {"selector-field-ranges": option.ranges, "field-class": _field(option.type)}
        for option in reachable(field.options)
    ]
    return {"type": "variant", "options": options}


def _sized(kind: str, length: int | Location) -> Json:
    if isinstance(length, int):
        return {"type": f"static-length-{kind}", "length": length}
    return {"type": f"dynamic-length-{kind}", "length-field-location": _location(length)}


def _string(field: String) -> Json:
    encoding = {} if field.encoding == "utf-8" else {"encoding": field.encoding}
    if field.length is None:
        return {"type": "null-terminated-string"} | encoding
    return _sized("string", field.length) | encoding


def _roles(field: Integer | Blob) -> Json:
    names = [_ROLE_NAMES[role] for role in field.roles if role in _ROLE_NAMES]
    return {"roles": names} if names else {}


def _number(field: Integer | Float) -> Json:
    layout: Json = {}
    if field.size:
        layout = {"length": field.size, "alignment": field.alignment}
        layout["byte-order"] = f"{field.byte_order}-endian"
        if field.reversed_bits:
            layout["bit-order"] = USUAL_BIT_ORDERS["little" if field.byte_order == "big" else "big"]
    if isinstance(field, Float):
        return {"type": "fixed-length-floating-point-number"} | layout
    if field.kind != "integer":
        flags = {"flags": dict(field.labels)} if field.kind == "bit-map" else {}
        return {"type": f"fixed-length-{field.kind}"} | layout | flags
    roles = _roles(field)
    sign = "signed" if field.signed and not roles else "unsigned"
    if field.base != 10:
        layout["preferred-display-base"] = field.base
    clipped = ((label, within(ranges, field)) for label, ranges in field.labels)
    if mappings := {label: ranges for label, ranges in clipped if ranges}:
        layout["mappings"] = mappings
    return (
        {"type": f"{'fixed' if field.size else 'variable'}-length-{sign}-integer"} | layout | roles
    )
