"""The fields that mean something to a reader: their names in CTF 1.8, and our own."""

from collections.abc import Mapping
from dataclasses import replace

from unwarp.formats.ctf.metadata.draft import At, MetadataError
from unwarp.schema import Integer, Role, Scope, Struct

#: CTF 1.8 gives roles by name. Only in an event header do they count below the top level.
ROLE_NAMES: Mapping[Scope, Mapping[str, Role]] = {
    Scope.PACKET_HEADER: {
        "magic": Role.MAGIC,
        "uuid": Role.TRACE_UUID,
        "stream_id": Role.STREAM_CLASS_ID,
        "stream_instance_id": Role.STREAM_ID,
    },
    Scope.PACKET_CONTEXT: {
        "timestamp_begin": Role.TIMESTAMP,
        "timestamp_end": Role.PACKET_END,
        "content_size": Role.CONTENT_SIZE,
        "packet_size": Role.PACKET_SIZE,
        "packet_seq_num": Role.SEQUENCE,
        "events_discarded": Role.DISCARDED,
    },
    Scope.EVENT_HEADER: {"id": Role.EVENT_CLASS_ID, "timestamp": Role.TIMESTAMP},
}

#: A trace with this environment entry keeps each event's bounds in its common context.
FORMAT_KEY = "unwarp_format"
FORMAT_VERSION = 1
BOUND_NAMES = {"earliest_ns": Role.EARLIEST_NS, "latest_ns": Role.LATEST_NS}


def is_usual_magic(packet_header: Struct) -> bool:
    """Whether a packet starts with the 32-bit magic, the only form that other readers take."""
    first = packet_header.members[0][1] if packet_header.members else None
    return isinstance(first, Integer) and first.size == 32 and Role.MAGIC in first.roles


def check_format(at: At, environment: Mapping[str, int | str]) -> None:
    """Refuse a trace whose bounds a later unwarp wrote in a way that this one cannot know."""
    version = environment.get(FORMAT_KEY, FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise MetadataError(
            at,
            f"the trace has {FORMAT_KEY} = {version!r}, "
            f"but this unwarp reads only version {FORMAT_VERSION}",
            "A newer unwarp wrote it. Upgrade unwarp to read it.",
        )


def with_bound_roles(common_context: Struct, environment: Mapping[str, int | str]) -> Struct:
    """Mark the bounds in the common context of a trace that unwarp wrote."""
    if FORMAT_KEY not in environment:
        return common_context
    members = tuple(
        (name, replace(member, roles=(BOUND_NAMES[name],)))
        if name in BOUND_NAMES and isinstance(member, Integer) and member.size == 64
        else (name, member)
        for name, member in common_context.members
    )
    return Struct(members, common_context.alignment)
