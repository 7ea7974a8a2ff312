"""Put a trace's classes together, with the checks that both versions of CTF share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from unwarp.formats.ctf.metadata.content import EMPTY_SCOPES
from unwarp.formats.ctf.metadata.draft import EMPTY, At, Draft, MetadataError
from unwarp.formats.ctf.metadata.resolve import Resolver
from unwarp.formats.ctf.metadata.roles import with_bound_roles
from unwarp.model import TIMELINE_KEY
from unwarp.schema import Clock, ClockKind, EventClass, Role, Scope, StreamClass, Struct, roles_in

_RAW_CLOCKS = ("monotonic_raw", "mono_raw")  # CLOCK_MONOTONIC_RAW, which no daemon steers
_STREAM_SCOPES = (Scope.PACKET_CONTEXT, Scope.EVENT_HEADER, Scope.COMMON_CONTEXT)
_EVENT_SCOPES = (Scope.EVENT_CONTEXT, Scope.PAYLOAD)


class Assembly:
    """The stream and event classes declared so far."""

    def __init__(self, tsdl: bool) -> None:
        self.resolver = Resolver(tsdl)
        self.environment: dict[str, int | str] = {}
        self.packet_header = Struct()
        self.streams: dict[int, StreamClass] = {}
        self.events: dict[tuple[int, int], EventClass] = {}
        self._header_draft = EMPTY
        self._header_has_id = False
        self._stream_roots: dict[int, dict[Scope, Draft]] = {}
        self._room_for_events: dict[int, int | None] = {}

    def set_packet_header(self, at: At, draft: Draft) -> None:
        self._header_draft = draft
        scope = Scope.PACKET_HEADER
        self.packet_header = self.resolver.resolve(at, scope, {scope: draft})
        self._header_has_id = Role.STREAM_CLASS_ID in roles_in(self.packet_header)

    def add_stream(
        self,
        at: At,
        stream_id: int,
        clock: Clock | None,
        drafts: Mapping[Scope, Draft],
        attributes: Mapping[str, Any],
    ) -> None:
        if stream_id in self.streams:
            raise MetadataError(at, f"stream class {stream_id} is declared twice")
        if self.streams and not self._header_has_id:
            raise MetadataError(
                at, "this is a second stream class, but the packet header has no stream class id"
            )
        self.resolver.spend(at, self._header_draft.weight)
        roots = {Scope.PACKET_HEADER: self._header_draft, **drafts}
        context, header, common = self._structures(at, _STREAM_SCOPES, roots)
        common = with_bound_roles(common, self.environment)
        if clock and clock.name in _RAW_CLOCKS and TIMELINE_KEY not in self.environment:
            clock = replace(clock, kind=ClockKind.CRYSTAL)
        self._stream_roots[stream_id] = roots
        self._room_for_events[stream_id] = None if Role.EVENT_CLASS_ID in roles_in(header) else 1
        self.streams[stream_id] = StreamClass(
            stream_id,
            clock,
            self.packet_header,
            context,
            header,
            common,
            _noting_empty(attributes, drafts),
        )

    def add_event(
        self,
        at: At,
        name: str,
        event_id: int,
        stream_id: int,
        drafts: Mapping[Scope, Draft],
        attributes: Mapping[str, Any],
    ) -> None:
        if stream_id not in self.streams:
            raise MetadataError(
                at, f'event "{name}" belongs to stream class {stream_id}, which is not declared'
            )
        if other := self.events.get((stream_id, event_id)):
            raise MetadataError(at, f'events "{other.name}" and "{name}" both have id {event_id}')
        if self._room_for_events[stream_id] == 0:
            raise MetadataError(
                at, f'event "{name}" is the second of its stream, whose event header has no id'
            )
        if self._room_for_events[stream_id]:
            self._room_for_events[stream_id] = 0
        roots = {**self._stream_roots[stream_id], **drafts}
        # Each class is compiled together with its stream's scopes, so they count again.
        self.resolver.spend(at, sum(root.weight for root in roots.values()) // 16)
        context, payload = self._structures(at, _EVENT_SCOPES, roots)
        self.events[stream_id, event_id] = EventClass(
            name,
            event_id,
            self.streams[stream_id],
            payload,
            context,
            attributes=_noting_empty(attributes, drafts),
        )

    def _structures(
        self, at: At, scopes: tuple[Scope, ...], roots: Mapping[Scope, Draft]
    ) -> list[Struct]:
        return [self.resolver.resolve(at, s, roots) if s in roots else Struct() for s in scopes]


def _noting_empty(
    attributes: Mapping[str, Any], drafts: Mapping[Scope, Draft]
) -> Mapping[str, Any]:
    empty = tuple(scope for scope, draft in drafts.items() if not draft.children)
    return {**attributes, EMPTY_SCOPES: empty} if empty else attributes
