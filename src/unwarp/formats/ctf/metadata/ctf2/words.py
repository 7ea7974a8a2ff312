"""CTF 2's words for the things in our schema."""

from collections.abc import Mapping

from unwarp.schema import ByteOrder, Encoding, Role, Scope

ORIGINS: Mapping[str, Scope] = {
    "packet-header": Scope.PACKET_HEADER,
    "packet-context": Scope.PACKET_CONTEXT,
    "event-record-header": Scope.EVENT_HEADER,
    "event-record-common-context": Scope.COMMON_CONTEXT,
    "event-record-specific-context": Scope.EVENT_CONTEXT,
    "event-record-payload": Scope.PAYLOAD,
}
#: The property of its fragment that holds each scope.
SCOPE_PROPERTIES = {scope: f"{origin}-field-class" for origin, scope in ORIGINS.items()} | {
    Scope.EVENT_CONTEXT: "specific-context-field-class",
    Scope.PAYLOAD: "payload-field-class",
}
ROLES: Mapping[str, Role] = {
    "packet-magic-number": Role.MAGIC,
    "metadata-stream-uuid": Role.TRACE_UUID,
    "data-stream-class-id": Role.STREAM_CLASS_ID,
    "data-stream-id": Role.STREAM_ID,
    "packet-total-length": Role.PACKET_SIZE,
    "packet-content-length": Role.CONTENT_SIZE,
    "default-clock-timestamp": Role.TIMESTAMP,
    "packet-end-default-clock-timestamp": Role.PACKET_END,
    "discarded-event-record-counter-snapshot": Role.DISCARDED,
    "packet-sequence-number": Role.SEQUENCE,
    "event-record-class-id": Role.EVENT_CLASS_ID,
}
BYTE_ORDERS: Mapping[str, ByteOrder] = {"little-endian": "little", "big-endian": "big"}
USUAL_BIT_ORDERS: Mapping[ByteOrder, str] = {"little": "first-to-last", "big": "last-to-first"}
ENCODINGS: Mapping[str, Encoding] = {
    name: name for name in ("utf-8", "utf-16le", "utf-16be", "utf-32le", "utf-32be")
}

#: Where babeltrace2 and LTTng keep what CTF 1.8 calls `loglevel` and `model.emf.uri`.
LOG_NAMESPACES = ("babeltrace.org,2020", "lttng.org,2009")
LOG_LEVELS = (
    *("emergency", "alert", "critical", "error", "warning", "notice", "info"),
    *("debug:system", "debug:program", "debug:process", "debug:module", "debug:unit"),
    *("debug:function", "debug:line", "debug"),
)
