"""Give TSDL's blocks their meaning: clocks, roles, stream classes and event classes.

Old tracers wrote dialects that babeltrace2 refuses. Where their meaning is plain they are
read, and `Metadata.dialect` says what another reader would object to.
"""

from collections.abc import Mapping
from dataclasses import replace

from unwarp.errors import UnwarpError
from unwarp.formats.ctf.metadata.assemble import Assembly
from unwarp.formats.ctf.metadata.content import Metadata, uuid_text
from unwarp.formats.ctf.metadata.draft import EMPTY, At, Draft, MetadataError, with_children
from unwarp.formats.ctf.metadata.roles import ROLE_NAMES, check_format
from unwarp.formats.ctf.metadata.tsdl.names import SCOPE_PATHS
from unwarp.formats.ctf.metadata.tsdl.objections import objections
from unwarp.formats.ctf.metadata.tsdl.scalars import BYTE_ORDERS
from unwarp.formats.ctf.metadata.tsdl.syntax import Parser
from unwarp.formats.ctf.metadata.tsdl.tokens import END, Tokens
from unwarp.formats.ctf.metadata.tsdl.values import BOOLEANS, Block, Notes
from unwarp.schema import (
    Array,
    Blob,
    ByteOrder,
    Clock,
    Integer,
    Role,
    Scope,
    String,
    Struct,
    Variant,
)

_IMPLICIT_CLOCK = "default"


def read_tsdl(text: str, place: str, packet_order: ByteOrder | None = None) -> Metadata:
    """Parse TSDL. `packet_order` is the byte order of its packets, if it came in packets."""
    tokens, notes = None, Notes()

    def located(at: At) -> str:
        return f"{place}:{tokens.line_of(int(at)) if tokens else 1}"

    try:
        tokens = Tokens(text)
        byte_order = _declared_byte_order(tokens.items) or packet_order or "little"
        blocks = Parser(tokens, byte_order, notes).blocks()
        metadata = _Reader(blocks, notes).metadata(byte_order, packet_order is not None)
    except MetadataError as error:
        raise UnwarpError(located(error.at), error.cause, error.advice) from None
    return replace(
        metadata,
        dialect=tuple(dict.fromkeys([*notes.dialect, *metadata.dialect, *objections(metadata)])),
        warnings=tuple(f"{located(at)}: {sentence}" for sentence, at in notes.warnings.items()),
    )


def _declared_byte_order(tokens: list[str]) -> ByteOrder | None:
    """Look ahead for the trace's byte order, which types use before it is declared."""
    depth, in_trace = 0, False
    for position, token in enumerate(tokens):
        depth += (token == "{") - (token == "}")
        if depth == 0:
            in_trace = token == "trace"
        elif in_trace and depth == 1 and token == "byte_order" and tokens[position + 1] != END:
            return BYTE_ORDERS.get(tokens[position + 2].strip("\"'()").lower())
    return None


class _Reader:
    def __init__(self, blocks: list[Block], notes: Notes) -> None:
        self._notes = notes
        self._blocks: dict[str, list[Block]] = {}
        for block in blocks:
            self._blocks.setdefault(block.kind, []).append(block)
        self._assembly = Assembly(tsdl=True)
        self._clocks: dict[str, Clock] = {}
        self._declared_clocks: list[str] = []
        self._stream_clocks: set[str | None] = set()  # None for a time field without a map

    def metadata(self, byte_order: ByteOrder, packetized: bool) -> Metadata:
        assembly = self._assembly
        if "trace" not in self._blocks:
            raise MetadataError(0, "the metadata has no trace block")
        trace, *others = self._blocks["trace"]
        if others:
            raise MetadataError(others[0].at, "this is a second trace block")
        for block in self._blocks.get("env", ()):
            assembly.environment |= block.values
            check_format(block.at, block.values)
        uuid = self._trace(trace, packetized)
        for block in self._blocks.get("clock", ()):
            self._clock(block)
        self._declared_clocks = list(self._clocks)
        for block in self._blocks.get("stream") or [self._implicit_stream(trace.at)]:
            self._stream(block)
        for block in self._blocks.get("event", ()):
            self._event(block)
        return Metadata(
            1,
            tuple(assembly.streams.values()),
            tuple(assembly.events.values()),
            assembly.packet_header,
            tuple(self._clocks.values()),
            assembly.environment,
            byte_order,
            uuid,
            uuid_text(uuid) if uuid else None,
            tuple(assembly.resolver.dialect),
        )

    def _trace(self, trace: Block, packetized: bool) -> bytes | None:
        if not {"major", "minor"} <= trace.values.keys():
            self._notes.refused_elsewhere("the trace block gives no major or no minor")
        major, minor = trace.number("major", 1), trace.number("minor", 8)
        if major > 2:
            raise trace.refusal("major", "1 in CTF 1.8", major)
        if (major, minor) != (1, 8):
            self._notes.refused_elsewhere(
                f"the trace block has major = {major}, minor = {minor}, not 1 and 8"
            )
        if packetized and "byte_order" not in trace.values:
            self._notes.refused_elsewhere("the trace block gives no byte_order")
        else:
            trace.choice("byte_order", BYTE_ORDERS, None)
        uuid = trace.uuid()
        scope = Scope.PACKET_HEADER
        self._assembly.set_packet_header(trace.at, self._scopes(trace, scope).get(scope, EMPTY))
        trace.finish(self._notes)
        return uuid

    def _clock(self, block: Block) -> None:
        name, uuid = block.text("name"), block.uuid()
        if "freq" not in block.values:
            self._notes.refused_elsewhere(
                f'clock "{name}" has no freq, so 1 GHz is assumed; babeltrace2 2.0 crashes',
            )
        tracer = str(self._assembly.environment.get("tracer_name"))
        clock = Clock(
            name,
            block.number("freq", 10**9, least=1),
            block.number("offset_s", 0, least=-(2**63)),
            block.number("offset", 0, least=-(2**63)),
            uuid_text(uuid) if uuid else None,
            block.choice("absolute", BOOLEANS, "false")
            or (name == "monotonic" and tracer.startswith("lttng")),
            block.kept(self._notes, {"description": str, "precision": int}),
        )
        if clock.offset_ticks < 0:
            self._notes.refused_elsewhere(f'clock "{name}" has a negative offset')
        if self._clocks.setdefault(name, clock) != clock:
            raise MetadataError(block.at, f'clock "{name}" is declared twice, differently')
        block.finish(self._notes)

    def _implicit_stream(self, at: int) -> Block:
        block = Block("stream", at)
        events = self._blocks.get("event")
        block.values["id"] = events[0].values.get("stream_id", 0) if events else 0
        if block.values["id"]:
            self._notes.refused_elsewhere("events name a stream that has no stream block")
        return block

    def _stream(self, block: Block) -> None:
        self._stream_clocks = set()
        drafts = self._scopes(block, Scope.PACKET_CONTEXT, Scope.EVENT_HEADER, Scope.COMMON_CONTEXT)
        clock = self._stream_clock(block.at)
        self._assembly.add_stream(block.at, block.number("id", 0), clock, drafts, {})
        block.finish(self._notes)

    def _stream_clock(self, at: int) -> Clock | None:
        if not self._stream_clocks:
            return None
        mapped = sorted(name for name in self._stream_clocks if name is not None)
        names = mapped or self._declared_clocks or [_IMPLICIT_CLOCK]
        if len(names) > 1:
            raise MetadataError(
                at,
                f'the timestamps of this stream could be on clock "{names[0]}" or "{names[1]}"',
                'Give each of them the same "map = clock.NAME.value;".',
            )
        if mapped and mapped[0] not in self._declared_clocks:
            self._notes.refused_elsewhere(
                f'clock "{names[0]}" is used but not declared, so 1 GHz is assumed'
            )
        return self._clocks.setdefault(names[0], Clock(names[0]))

    def _event(self, block: Block) -> None:
        streams = self._assembly.streams
        self._assembly.add_event(
            block.at,
            block.text("name"),
            block.number("id", 0),
            block.number("stream_id", next(iter(streams)) if len(streams) == 1 else None),
            self._scopes(block, Scope.EVENT_CONTEXT, Scope.PAYLOAD),
            block.kept(self._notes, {"loglevel": int, "model.emf.uri": str}),
        )
        block.finish(self._notes)

    def _scopes(self, block: Block, *scopes: Scope) -> Mapping[Scope, Draft]:
        drafts = {}
        for scope in scopes:
            if draft := block.types.pop(SCOPE_PATHS[scope].partition(".")[2], None):
                drafts[scope] = self._with_roles(scope, draft) if scope in ROLE_NAMES else draft
        return drafts

    def _with_roles(self, scope: Scope, draft: Draft) -> Draft:
        """Return a structure or variant whose members have the roles that their names give."""
        if not isinstance(draft.type, Struct | Variant):
            return draft
        children = tuple(
            self._with_role(scope, spelling.removeprefix("_"), child)
            for spelling, child in zip(draft.spellings, draft.children, strict=True)
        )
        field_type = with_children(draft.type, [child.type for child in children])
        return draft._replace(type=field_type, children=children)

    def _with_role(self, scope: Scope, name: str, draft: Draft) -> Draft:
        role, field_type = ROLE_NAMES[scope].get(name), draft.type
        if role is Role.TRACE_UUID:
            return _as_uuid(draft)
        if not isinstance(field_type, Integer):
            return self._with_roles(scope, draft) if scope is Scope.EVENT_HEADER else draft
        if role is None and draft.clock and scope is Scope.EVENT_HEADER:
            role = Role.TIMESTAMP
        if role in (Role.TIMESTAMP, Role.PACKET_END):
            self._stream_clocks.add(draft.clock)
        return draft if role is None else draft._replace(type=replace(field_type, roles=(role,)))


def _as_uuid(draft: Draft) -> Draft:
    match draft.type:
        case String(length=16):
            return Draft(Blob(16, roles=(Role.TRACE_UUID,)))
        case Array(element=Integer(size=8, alignment=8), length=16):
            return Draft(Blob(16, roles=(Role.TRACE_UUID,)))
    return draft
