"""Compile a stream class for `walk.c`, `scan.c` and `resync.c`.

Event classes are compiled when they first occur: a kernel trace declares over a thousand
and uses a fraction.
"""

import threading
from collections.abc import Iterator
from enum import IntEnum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unwarp import limits
from unwarp.decode.program import Compiler, Op, Status, references
from unwarp.model import Catalog
from unwarp.native import address_of
from unwarp.schema import (
    FieldType,
    Integer,
    Role,
    Scope,
    StreamClass,
    Struct,
    Variant,
    alignment_of,
    roles_in,
    types_in,
)
from unwarp.time import SECOND
from unwarp.values import frozen

_BODY = np.dtype(
    [("id", "u8"), ("class_id", "i8"), ("entry", "i8"), ("alignment_mask", "i8"), ("bits", "u8")]
)
_DENSE_IDS = 1 << 16
_WORD = 2**64 - 1


class Stop(IntEnum):
    """Why a walk or a scan stopped, past the machine's own statuses."""

    WINDOW = len(Status)
    UNCOMPILED = auto()
    UNDECLARED = auto()
    EMPTY_EVENT = auto()
    ZEROS = auto()
    ABSURD_TIME = auto()
    MAGIC = auto()
    STREAM_CLASS = auto()
    SIZE = auto()
    CUT = auto()
    UNREADABLE = auto()


@frozen
class Compiled:
    """A `struct scanner` and the arrays that it points to. Never changed once made."""

    struct: NDArray[np.uint64]
    register_count: int
    arrays: tuple[NDArray[Any], ...]


class Scanner:
    """The programs for one stream class. Threads may share it."""

    def __init__(self, stream_class: StreamClass, catalog: Catalog) -> None:
        self._stream_class, self._catalog = stream_class, catalog
        self._lock = threading.Lock()
        own = {c.id: i for i, c in enumerate(catalog) if c.stream_class is stream_class}
        self._bodies = np.array([(id_, own[id_], -1, -1, 0) for id_ in sorted(own)], _BODY)
        small = self._bodies["id"][self._bodies["id"] < _DENSE_IDS]
        self._dense = np.full(int(small.max(initial=0)) + 1, -1, np.int32)
        self._dense[small] = np.arange(len(small))

        shared = [stream_class.packet_header, stream_class.packet_context]
        bodies = [stream_class.common_context]
        bodies += [
            struct for i in own.values() for struct in (catalog[i].context, catalog[i].payload)
        ]
        outer = {r for s in bodies for r in references(s) if r.scope < Scope.COMMON_CONTEXT}
        self._compiler = compiler = Compiler(roles=True)
        compiler.keep(outer)
        compiler.keep(
            r for struct in (*shared, stream_class.event_header) for r in references(struct)
        )
        preamble = compiler.begin()
        compiler.skip_scope(stream_class.packet_header, Scope.PACKET_HEADER)
        compiler.skip_scope(stream_class.packet_context, Scope.PACKET_CONTEXT)
        compiler.emit(Op.END)
        header = compiler.begin()
        compiler.skip_scope(stream_class.event_header, Scope.EVENT_HEADER)
        compiler.emit(Op.END)

        needs_header = any(location.scope == Scope.EVENT_HEADER for location in outer)
        quick = None if needs_header else _usual_header(stream_class.event_header)
        self._constants = [
            *(len(self._bodies), len(self._dense), stream_class.id, preamble, header),
            alignment_of(stream_class.event_header) - 1,
            *_conversion(stream_class),
            Role.EARLIEST_NS in roles_in(stream_class.common_context),
            *(8 * limits.EVENT_BYTES, 8 * limits.PACKET_BYTES),
            *(quick or [0] * 9),
        ]
        self._publish()

    @classmethod
    def of(cls, stream_class: StreamClass, catalog: Catalog) -> "Scanner":
        """Return the catalog's scanner for a stream class."""
        key = ("scanner", stream_class.id)
        if key not in catalog.compiled:
            catalog.compiled[key] = cls(stream_class, catalog)
        scanner: Scanner = catalog.compiled[key]
        return scanner

    def _publish(self) -> None:
        arrays = (self._compiler.instructions(), self._bodies.copy(), self._dense)
        words = [*map(address_of, arrays), *(value & _WORD for value in self._constants)]
        self.compiled = Compiled(np.array(words, np.uint64), self._compiler.register_count, arrays)

    def compile_class(self, event_id: int) -> None:
        """Add the program that passes over the contexts and the payload of one class."""
        with self._lock:
            body = self._bodies[np.searchsorted(self._bodies["id"], np.uint64(event_id))]
            if body["entry"] >= 0:
                return
            event_class, compiler = self._catalog[body["class_id"]], self._compiler
            body["entry"] = entry = compiler.begin()
            compiler.skip_body(event_class)
            compiler.emit(Op.END)
            steps = {code: b for code, _, b in compiler.code[entry:-1]}
            shape = [code for code, _, _ in compiler.code[entry:-1]]
            fixed = shape in ([], [Op.SKIP], [Op.ALIGN], [Op.ALIGN, Op.SKIP])
            if fixed and steps.get(Op.SKIP, 0) <= 8 * limits.EVENT_BYTES:
                body["alignment_mask"], body["bits"] = steps.get(Op.ALIGN, 0), steps.get(Op.SKIP, 0)
            self._publish()


def declares_size(stream_class: StreamClass) -> bool:
    """Whether packets say where they end. Otherwise each file is one packet."""
    return not {Role.PACKET_SIZE, Role.CONTENT_SIZE}.isdisjoint(
        roles_in(stream_class.packet_context)
    )


def stamp_sizes_in(header: Struct) -> set[int]:
    """Return the width of each timestamp that an event header may hold."""
    fields = (each for each in types_in(header) if isinstance(each, Integer))
    return {each.size or 64 for each in fields if Role.TIMESTAMP in each.roles}


def _conversion(stream_class: StreamClass) -> tuple[int, int, int, int]:
    """Return the frequency, the offset as ticks under a second and whole ns, and the last tick."""
    clock = stream_class.clock
    if clock is None:
        return 0, 0, 0, _WORD
    seconds, ticks = clock.whole_offset
    return clock.frequency, ticks, seconds * SECOND, clock.most_ticks


def _usual_fields(field: FieldType) -> Iterator[FieldType]:
    """Yield a header's types in order, taking the first option of each variant."""
    yield field
    if isinstance(field, Struct):
        for _, member in field.members:
            yield from _usual_fields(member)
    elif isinstance(field, Variant) and field.options:
        yield from _usual_fields(field.options[0].type)


def _usual_header(header: Struct) -> list[int] | None:
    """Describe the header's usual form, if it is an id and a stamp within one aligned word.

    That covers LTTng's two compact headers, Zephyr's and DPDK's; the machine does the others.
    """
    found: dict[Role, tuple[int, Integer]] = {}
    position, ids = 0, (0, _WORD)
    for field in _usual_fields(header):
        if alignment_of(field) > alignment_of(header):
            return None
        position += -position % alignment_of(field)
        if isinstance(field, Integer):
            if len(field.roles) != 1 or field.roles[0] in found or not field.size:
                return None
            found[field.roles[0]] = position, field
            position += field.size
        elif isinstance(field, Variant):
            selector = dict(header.members).get(field.selector.path[0])
            by_id = isinstance(selector, Integer) and selector.roles == (Role.EVENT_CLASS_ID,)
            ranges = field.options[0].ranges if field.options else ()
            if (
                not by_id
                or field.selector.scope != Scope.EVENT_HEADER
                or ids[1] < _WORD
                or not ranges
            ):
                return None
            ids = ranges[0]
        elif not isinstance(field, Struct):
            return None
    orders = {field.byte_order for _, field in found.values()}
    if (
        set(found) != {Role.EVENT_CLASS_ID, Role.TIMESTAMP}
        or any(field.signed or field.reversed_bits for _, field in found.values())
        or len(orders) > 1
        or position > 64
        or alignment_of(header) < 8
    ):
        return None
    big = orders == {"big"}
    words = [position, big, ids[0], ids[1] - ids[0], found[Role.TIMESTAMP][1].size]
    for at, field in (found[Role.EVENT_CLASS_ID], found[Role.TIMESTAMP]):
        words += [64 - at - field.size if big else at, 2**field.size - 1]
    return words
