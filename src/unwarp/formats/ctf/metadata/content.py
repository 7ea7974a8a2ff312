"""Everything that a CTF metadata file says, in either version."""

import re
from collections.abc import Mapping
from dataclasses import field
from typing import Any, Literal

from unwarp.schema import ByteOrder, Clock, EventClass, Scope, StreamClass, Struct
from unwarp.values import frozen

#: An attribute of a stream or event class: the scopes that it declares, but without members.
#: babeltrace2 prints those as `{ }` and absent ones not at all, so a rewrite keeps them.
EMPTY_SCOPES = "empty-scopes"


@frozen(eq=False)
class Metadata:
    """A trace's types, clocks and environment, with all references resolved."""

    version: Literal[1, 2]
    stream_classes: tuple[StreamClass, ...]
    event_classes: tuple[EventClass, ...]
    packet_header: Struct = field(default_factory=Struct)  # also in each stream class
    clocks: tuple[Clock, ...] = ()
    environment: Mapping[str, int | str] = field(default_factory=dict)
    byte_order: ByteOrder = "little"
    uuid: bytes | None = None  # what a packet's TRACE_UUID field must hold
    identity: str | None = None  # folders that share it are chunks of one trace
    #: Sentences on what current readers refuse in this text (`major = 0`, say).
    dialect: tuple[str, ...] = ()
    #: Sentences on damage to the file itself, in spite of which it could be read.
    malformed: tuple[str, ...] = ()
    #: Located sentences on what was skipped or assumed (an unknown attribute, say).
    warnings: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)  # kept on rewrite


def declared_scopes(owner: Metadata | StreamClass | EventClass) -> dict[Scope, Struct]:
    """Return the scopes that the declaration of a trace, stream or event has to mention."""
    if isinstance(owner, Metadata):
        structs = {Scope.PACKET_HEADER: owner.packet_header}
    elif isinstance(owner, StreamClass):
        structs = {
            Scope.PACKET_CONTEXT: owner.packet_context,
            Scope.EVENT_HEADER: owner.event_header,
            Scope.COMMON_CONTEXT: owner.common_context,
        }
    else:
        structs = {Scope.EVENT_CONTEXT: owner.context, Scope.PAYLOAD: owner.payload}
    empty = owner.attributes.get(EMPTY_SCOPES, ())
    return {scope: s for scope, s in structs.items() if s != Struct() or scope in empty}


def uuid_text(uuid: bytes) -> str:
    """Return 16 bytes in the usual five groups."""
    digits = uuid.hex()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))


def is_uuid(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", text))


def derived_uuid(*parts: object) -> bytes:
    """Return a UUID that depends on nothing but the parts (RFC 9562, version 8)."""
    import hashlib

    digest = bytearray(hashlib.sha256(repr(parts).encode()).digest()[:16])
    digest[6], digest[8] = digest[6] & 0x0F | 0x80, digest[8] & 0x3F | 0x80
    return bytes(digest)
