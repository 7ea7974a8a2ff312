"""Read CTF 2 metadata: a series of JSON objects, each after a record separator (RFC 7464).

Field names mean nothing here; roles do. Attributes of traces, clocks, streams and events are
kept for a rewrite. Those of single fields are not.
"""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.formats.ctf.metadata.assemble import Assembly
from unwarp.formats.ctf.metadata.content import Metadata, is_uuid, uuid_text
from unwarp.formats.ctf.metadata.ctf2.fields import FieldClasses
from unwarp.formats.ctf.metadata.ctf2.properties import Properties, pre_release, wrong
from unwarp.formats.ctf.metadata.ctf2.words import (
    LOG_LEVELS,
    LOG_NAMESPACES,
    ROLES,
    SCOPE_PROPERTIES,
)
from unwarp.formats.ctf.metadata.draft import EMPTY, Draft, MetadataError, over_limit
from unwarp.formats.ctf.metadata.roles import ROLE_NAMES, check_format
from unwarp.schema import Clock, Integer, Role, Scope, roles_in, types_in

_IDENTITY = ("namespace", "name", "uid")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
#: A nested field class is three levels of JSON; attributes get a few more.
_JSON_DEPTH = 3 * limits.NESTING_DEPTH + 16


def read_ctf2(text: str, place: str) -> Metadata:
    """Parse the metadata of a CTF 2 trace."""
    reader = _Reader()
    try:
        for fragment in _fragments(text, reader.dialect):
            reader.add(fragment)
        return reader.metadata()
    except MetadataError as error:
        raise UnwarpError(f"{place}:{error.at}", error.cause, error.advice) from None


def _fragments(text: str, dialect: list[str]) -> Iterator[Properties]:
    before, separator, _ = text.partition("\x1e")
    if before.lstrip().startswith("["):
        raise pre_release("1", "its fragments in one JSON array")
    if before.strip() or not separator:
        raise MetadataError("1", "each CTF 2 fragment must follow a record separator, byte 0x1e")
    if sum(map(text.count, ",[{\x1e")) > limits.METADATA_TOKENS:
        raise over_limit("1", f"the metadata has more than {limits.METADATA_TOKENS:,} values")
    parts = text.split("\x1e")
    line, number = 1, 0
    for position, part in enumerate(parts):
        if part.strip():
            number += 1
            at = f"{line}: fragment {number}"
            try:
                value = _json(at, part)
            except json.JSONDecodeError as error:
                ended = "}" not in part[error.pos :] or error.msg.startswith("Unterminated")
                if ended and position == len(parts) - 1 and '"event-record-class"' in parts[-2]:
                    # A tracer appends event classes as it runs, so a crash cuts only the last.
                    dialect.append(
                        "the metadata is cut short in its last fragment, which is left out"
                    )
                    return
                at = f"{line + error.lineno - 1}: fragment {number}"
                raise MetadataError(at, f"this is not JSON: {error.msg.lower()}") from None
            yield Properties(at, value)
        line += part.count("\n")


def _json(at: str, text: str) -> Any:
    too_deep = over_limit(at, f"the JSON nests more than {_JSON_DEPTH} deep")
    try:
        value = json.loads(text)
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise MetadataError(at, "a number has thousands of digits") from None
    if text.count("{") + text.count("[") > _JSON_DEPTH:
        level = [value]
        for _ in range(_JSON_DEPTH):
            lists = [item.values() if isinstance(item, dict) else item for item in level]
            level = [
                i
                for items in lists
                if not isinstance(items, str | int | float | None)
                for i in items
            ]
        if level:
            raise too_deep
    if _SURROGATE.search(text):  # half of a pair could not be printed
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


class _Reader:
    def __init__(self) -> None:
        self.dialect: list[str] = []
        self._assembly = Assembly(tsdl=False)
        self._fields = FieldClasses()
        self._clocks: dict[str, Clock] = {}
        self._seen: set[str] = set()
        self._uuid: bytes | None = None
        self._attributes: dict[str, Any] = {}
        self._last_at = "1"

    def add(self, fragment: Properties) -> None:
        readers = {
            "preamble": self._preamble,
            "field-class-alias": self._alias,
            "trace-class": self._trace,
            "clock-class": self._clock,
            "data-stream-class": self._stream,
            "event-record-class": self._event,
        }
        read, kind = fragment.choice("type", readers), fragment.get("type", str)
        if (kind == "preamble") == bool(self._seen):
            raise MetadataError(fragment.at, "the first fragment, and no other, is the preamble")
        if kind == "trace-class" and self._seen & {kind, "data-stream-class"}:
            raise MetadataError(
                fragment.at, "there can be one trace class, and it precedes the stream classes"
            )
        self._seen.add(kind)
        self._last_at = fragment.at
        read(fragment)

    def metadata(self) -> Metadata:
        assembly = self._assembly
        if not assembly.streams:
            raise MetadataError(self._last_at, "the metadata ends without a data stream class")
        streams = tuple(assembly.streams.values())
        numbers = (
            t for s in (assembly.packet_header, streams[0].event_header) for t in types_in(s)
        )
        return Metadata(
            2,
            streams,
            tuple(assembly.events.values()),
            assembly.packet_header,
            tuple(self._clocks.values()),
            assembly.environment,
            next((t.byte_order for t in numbers if isinstance(t, Integer) and t.size), "little"),
            self._uuid,
            _identity(self._attributes) or (uuid_text(self._uuid) if self._uuid else None),
            tuple(self.dialect),
            attributes=self._attributes,
        )

    def _preamble(self, fragment: Properties) -> None:
        if (version := fragment.number("version")) != 2:
            raise wrong(fragment.place("version"), "version 2", version)
        if "uuid" in fragment:
            uuid = fragment.required("uuid")
            if isinstance(uuid, str):
                raise pre_release(fragment.place("uuid"), "a UUID written as a string")
            octets = fragment.get("uuid", list)
            if len(octets) != 16 or any(type(n) is not int or not 0 <= n < 256 for n in octets):
                raise wrong(fragment.place("uuid"), "16 numbers from 0 to 255", uuid)
            self._uuid = bytes(octets)

    def _alias(self, fragment: Properties) -> None:
        name = fragment.get("name", str)
        if name in self._fields.aliases:
            raise MetadataError(fragment.at, f'the alias "{name}" is declared twice')
        self._fields.aliases[name] = self._fields.read(fragment, "field-class")

    def _trace(self, fragment: Properties) -> None:
        at = fragment.place("environment")
        for name, value in fragment.get("environment", dict, {}).items():
            if type(value) is not str and not (type(value) is int and -(2**63) <= value < 2**64):
                raise wrong(f"{at}/{name}", "a string or a 64-bit number", value)
            self._assembly.environment[name] = value
        check_format(at, self._assembly.environment)
        self._attributes = _kept(fragment, *_IDENTITY)
        scope = Scope.PACKET_HEADER
        header = self._scopes(fragment, scope).get(scope, EMPTY)
        if Role.TRACE_UUID in roles_in(header.type) and self._uuid is None:
            raise MetadataError(fragment.at, "packets hold a UUID, but the preamble gives none")
        self._assembly.set_packet_header(fragment.at, header)

    def _clock(self, fragment: Properties) -> None:
        if (
            "offset" in fragment
            or "uuid" in fragment
            or ("id" not in fragment and "name" in fragment)
        ):
            raise pre_release(fragment.at, 'a clock class with "offset" or "uuid", or without "id"')
        name = fragment.get("id", str)
        if name in self._clocks:
            raise MetadataError(fragment.at, f'the clock class "{name}" is declared twice')
        key = "offset-from-origin"
        offset = Properties(fragment.place(key), fragment.get(key, dict, {}))
        attributes = _kept(fragment, *_IDENTITY, "description")
        attributes |= {
            key: fragment.number(key) for key in ("precision", "accuracy") if key in fragment
        }
        origin = fragment.values.get("origin")
        if isinstance(origin, dict):
            attributes["origin"] = _kept(fragment.child("origin"), *_IDENTITY)
        elif origin not in (None, "unix-epoch"):
            raise wrong(fragment.place("origin"), '"unix-epoch" or an object', origin)
        self._clocks[name] = Clock(
            name,
            fragment.number("frequency", least=1),
            offset.number("seconds", 0, least=-(2**63)),
            offset.number("cycles", 0),
            _identity(attributes),
            origin == "unix-epoch",
            attributes,
        )

    def _stream(self, fragment: Properties) -> None:
        drafts = self._scopes(
            fragment, Scope.PACKET_CONTEXT, Scope.EVENT_HEADER, Scope.COMMON_CONTEXT
        )
        key, clock = "default-clock-class-id", None
        if key in fragment:
            clock = self._clocks.get(name := fragment.get(key, str))
            if clock is None:
                raise MetadataError(fragment.place(key), f'no earlier clock class has id "{name}"')
        timed = any(roles_in(d.type) & {Role.TIMESTAMP, Role.PACKET_END} for d in drafts.values())
        if timed and clock is None:
            raise MetadataError(fragment.at, f'this stream class has timestamps but no "{key}"')
        self._assembly.add_stream(
            fragment.at,
            fragment.number("id", 0),
            clock if timed else None,
            drafts,
            _kept(fragment, *_IDENTITY),
        )

    def _event(self, fragment: Properties) -> None:
        attributes = _kept(fragment, "namespace", "uid")
        for known in map(attributes.get("attributes", {}).get, LOG_NAMESPACES):
            if not isinstance(known, dict):
                continue
            if known.get("log-level") in LOG_LEVELS:
                attributes["loglevel"] = LOG_LEVELS.index(known["log-level"])
            if isinstance(known.get("emf-uri"), str):
                attributes["model.emf.uri"] = known["emf-uri"]
        self._assembly.add_event(
            fragment.at,
            fragment.get("name", str, ""),
            fragment.number("id", 0),
            fragment.number("data-stream-class-id", 0),
            self._scopes(fragment, Scope.EVENT_CONTEXT, Scope.PAYLOAD),
            attributes,
        )

    def _scopes(self, fragment: Properties, *scopes: Scope) -> Mapping[Scope, Draft]:
        drafts = {}
        for scope in scopes:
            if (key := SCOPE_PROPERTIES[scope]) in fragment:
                drafts[scope] = self._fields.read(fragment, key)
                misplaced = roles_in(drafts[scope].type) - {*ROLE_NAMES.get(scope, {}).values()}
                if misplaced:
                    name = next(name for name, role in ROLES.items() if role in misplaced)
                    raise MetadataError(fragment.place(key), f'the role "{name}" cannot be here')
        return drafts


def _kept(fragment: Properties, *names: str) -> dict[str, Any]:
    """Return some optional strings and the user's attributes, to be written out again."""
    kept: dict[str, Any] = {name: fragment.get(name, str) for name in names if name in fragment}
    if "attributes" in fragment:
        kept["attributes"] = fragment.get("attributes", dict)
    return kept


def _identity(attributes: Mapping[str, Any]) -> str | None:
    """Return a key for a trace or clock. A UUID stands alone, so it compares with CTF 1.8's."""
    uid: str | None = attributes.get("uid")
    if not uid:
        return None
    if is_uuid(uid):
        return uid.lower()
    return "/".join(attributes.get(name, "") for name in _IDENTITY)
