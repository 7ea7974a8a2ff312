"""What babeltrace2 refuses or crashes on in a stream class, although its meaning is plain."""

from collections.abc import Iterator

from unwarp.formats.ctf.metadata.content import Metadata
from unwarp.formats.ctf.metadata.roles import ROLE_NAMES, is_usual_magic
from unwarp.schema import (
    Integer,
    Location,
    Optional,
    Role,
    Scope,
    StreamClass,
    Struct,
    Variant,
    roles_in,
    types_in,
)


def objections(metadata: Metadata) -> Iterator[str]:
    """Yield a sentence for each objection. One may recur."""
    header = metadata.packet_header
    yield from _misshapen(Scope.PACKET_HEADER, header)
    if Role.MAGIC in roles_in(header) and not is_usual_magic(header):
        yield "the packet's magic is not a 32-bit field at its start"
    for stream in metadata.stream_classes:
        yield from _misshapen(Scope.PACKET_CONTEXT, stream.packet_context)
        yield from _misshapen(Scope.EVENT_HEADER, stream.event_header)
    if idle_contexts(metadata):
        yield "a stream has a context of varying size but no events; babeltrace2 2.0 aborts"


def idle_contexts(metadata: Metadata) -> set[StreamClass]:
    """Return the stream classes whose common context has a reference, but that have no events."""
    return {
        stream
        for stream in {*metadata.stream_classes} - {e.stream_class for e in metadata.event_classes}
        for t in types_in(stream.common_context)
        if isinstance(t, Variant | Optional) or isinstance(getattr(t, "length", 0), Location)
    }


def _misshapen(scope: Scope, struct: Struct) -> Iterator[str]:
    for name, member in struct.members:
        if name == "uuid" and scope is Scope.PACKET_HEADER:
            if not roles_in(member):
                yield 'the field "uuid" is not 16 bytes'
        elif name in ROLE_NAMES[scope] and not (isinstance(member, Integer) and not member.signed):
            yield f'the field "{name}" is not an unsigned integer'
