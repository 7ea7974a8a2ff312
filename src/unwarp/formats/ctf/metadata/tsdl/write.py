"""Write metadata as TSDL text that babeltrace2 2.0, 2.1 and Trace Compass accept.

Every type is written where it is used, without aliases, so no name can collide with one.
"""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from unwarp.formats.ctf.metadata.content import (
    Metadata,
    declared_scopes,
    derived_uuid,
    is_uuid,
    uuid_text,
)
from unwarp.formats.ctf.metadata.tsdl.declare import BYTE_ORDER_WORDS, Declarer, Piece
from unwarp.formats.ctf.metadata.tsdl.objections import idle_contexts
from unwarp.formats.ctf.metadata.tsdl.spelling import (
    identifier,
    is_identifier,
    literal,
    quoted,
    true_name_comment,
)
from unwarp.schema import Clock, Role, Scope, roles_in


def write_tsdl(metadata: Metadata) -> str:
    """Return the text. Raises `UnwarpError` for a field that TSDL cannot describe."""
    trace = Declarer("the trace", metadata.byte_order, None, ChainMap(), metadata.version == 1)
    pieces: list[Piece] = ["/* CTF 1.8 */\n"]
    settings = {"major": "1", "minor": "8", "byte_order": BYTE_ORDER_WORDS[metadata.byte_order]}
    if metadata.uuid:
        settings["uuid"] = quoted(uuid_text(metadata.uuid))
    pieces += _block("trace", settings, trace.scopes(declared_scopes(metadata)))
    if metadata.environment:
        pieces += _block("env", _environment(metadata.environment), [])
    clock_names: dict[Clock | None, str] = {}
    for clock in metadata.clocks:
        clock_names[clock] = identifier(clock.name, clock_names.values())
        pieces += _block("clock", _clock(clock, clock_names[clock]), [])

    # babeltrace2 refuses stream ids unless packets hold one.
    numbered = Role.STREAM_CLASS_ID in roles_in(metadata.packet_header)
    streams, idle = {}, idle_contexts(metadata)
    for stream in metadata.stream_classes:
        declarer = streams[stream.id] = replace(
            trace,
            owner=f"stream class {stream.id}",
            clock=clock_names.get(stream.clock),
            numbers=trace.numbers.new_child(),
        )
        structs = declared_scopes(stream)
        if stream in idle:
            del structs[Scope.COMMON_CONTEXT]  # nothing has it, and babeltrace2 2.0 would abort
        scopes = declarer.scopes(structs)
        if numbered or scopes:
            pieces += _block("stream", {"id": str(stream.id)} if numbered else {}, scopes)
    for event in metadata.event_classes:
        outer = streams[event.stream_class.id]
        declarer = replace(outer, owner=f'event "{event.name}"', numbers=outer.numbers.new_child())
        settings = {"name": quoted(event.name), "id": str(event.id)}
        if numbered:
            settings["stream_id"] = str(event.stream_class.id)
        settings |= _kept(event.attributes, "loglevel", "model.emf.uri")
        pieces += _block("event", settings, declarer.scopes(declared_scopes(event)))
    return "".join(map(str, pieces))


def _block(kind: str, settings: Mapping[str, str], scopes: list[Piece]) -> list[Piece]:
    lines = [f"\t{name} = {value};\n" for name, value in settings.items()]
    return [f"\n{kind} {{\n", *lines, *scopes, "};\n"]


def _kept(attributes: Mapping[str, Any], *names: str) -> dict[str, str]:
    return {name: literal(attributes[name]) for name in names if name in attributes}


def _environment(environment: Mapping[str, int | str]) -> dict[str, str]:
    settings, taken = {}, set(environment)
    for name, value in environment.items():
        key = name
        if not all(map(is_identifier, name.split("."))):
            taken.add(key := identifier(name, taken))
            key += true_name_comment(name)
        settings[key] = literal(value)
    return settings


def _clock(clock: Clock, name: str) -> dict[str, str]:
    settings = {"name": quoted(name)}
    if identity := clock.identity:
        uuid = identity if is_uuid(identity) else uuid_text(derived_uuid(identity))
        settings["uuid"] = quoted(uuid)
    seconds, ticks = clock.whole_offset
    settings |= _kept(clock.attributes, "description", "precision")
    settings |= {"freq": str(clock.frequency), "offset_s": str(seconds), "offset": str(ticks)}
    return settings | {"absolute": str(clock.absolute).lower()}
