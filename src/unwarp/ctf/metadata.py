"""Everything that a CTF metadata file says, in either version."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from unwarp.schema import ByteOrder, Clock, EventClass, StreamClass, Struct


@dataclass(frozen=True, eq=False)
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
    #: Located sentences on what was skipped or assumed (an unknown attribute, say).
    warnings: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)  # kept on rewrite


def uuid_text(uuid: bytes) -> str:
    """Return 16 bytes in the usual five groups."""
    digits = uuid.hex()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
