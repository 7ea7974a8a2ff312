"""Compile a layout for `pack.c`: what to copy from the source, and what to put in between.

The machine walks the source while a second position advances in the output. Alignment is
applied to each on its own, so a copied field lands wherever its new packet needs it.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unwarp.decode.program import Compiler, Op, inside, references
from unwarp.formats.ctf.write.layout import Layout, scope_of
from unwarp.model import Catalog, Ints, Records
from unwarp.schema import RAW_TICKS, EventClass, Location, Scope, alignment_of, largest_alignment

_COPY, _PAD, _PUT_IDENTITY, _RESERVE, _PUT_HEADER, _PUT_BOUNDS = range(Op.SINK, Op.SINK + 6)
_PLAN = np.dtype([("entry", "i8"), ("id", "u8"), ("period_bits", "u8")])


class Compiled(NamedTuple):
    """Never changed once made, so a thread may use it while another compiles more."""

    ops: Records  # the packet's preamble starts at instruction 0
    plans: NDArray[np.void]  # by position in the catalog; an entry of -1 is not compiled yet
    register_count: int


def context_field_bytes(layout: Layout) -> dict[str, int]:
    """Return the size of each of our own packet context fields, in their order."""
    fields = layout.own[Scope.PACKET_CONTEXT].items()
    return {name: -(-getattr(field, "size", 0) // 8) for name, field in fields}


class Program:
    """The instructions for one layout. Event classes are compiled when they first occur."""

    def __init__(self, layout: Layout, catalog: Catalog) -> None:
        self._layout, self._catalog = layout, catalog
        self._lock = threading.Lock()
        self._compiler = compiler = Compiler()
        self._copying = False
        structs = [scope_of(layout.source, scope) for scope in layout.kept]
        bodies = [struct for each in layout.classes for struct in (each.context, each.payload)]
        later = {at for s in (layout.source.common_context, *bodies) for at in references(s)}
        compiler.keep(at for struct in structs for at in references(struct))
        compiler.keep(at for at in later if at.scope <= Scope.COMMON_CONTEXT)
        self._reads_header = bool(layout.kept[Scope.EVENT_HEADER])

        compiler.emit(Op.ENTER_PACKET)
        self._scope(Scope.PACKET_HEADER, _PUT_IDENTITY)
        self._scope(Scope.PACKET_CONTEXT, _RESERVE, sum(context_field_bytes(layout).values()))
        compiler.emit(Op.END)
        plans = np.zeros(len(catalog), _PLAN)
        plans["entry"] = -1
        self.compiled = Compiled(compiler.instructions(), plans, compiler.register_count)

    def compile_classes(self, class_ids: Ints) -> None:
        """Add the programs for some positions in the catalog."""
        with self._lock:
            plans, compiler = self.compiled.plans.copy(), self._compiler
            for class_id in class_ids[plans["entry"][class_ids] < 0].tolist():
                event_class = self._catalog[class_id]
                if event_class not in self._layout.classes:
                    raise ValueError(f'"{event_class.name}" is not an event class of this stream')
                new_id = self._layout.classes[event_class].id
                plans[class_id] = compiler.begin(), new_id, self._period_bits(event_class)
                self._event(event_class)
            self.compiled = Compiled(compiler.instructions(), plans, compiler.register_count)

    def _period_bits(self, event_class: EventClass) -> int:
        """Return the body's largest alignment, or 0 if it cannot be copied in one piece.

        Only in CTF does an event end exactly where its payload does.
        """
        layout = self._layout
        if not layout.is_ctf or self._reads_header or layout.own[Scope.COMMON_CONTEXT]:
            return 0
        return largest_alignment(map(event_class.scope, tuple(Scope)[Scope.COMMON_CONTEXT :]))

    def _event(self, event_class: EventClass) -> None:
        compiler, own = self._compiler, self._layout.own[Scope.COMMON_CONTEXT]
        self._copying = False
        compiler.emit(Op.ENTER_EVENT, not self._reads_header)
        self._scope(Scope.EVENT_HEADER, _PUT_HEADER, reads=self._reads_header)
        if own:
            self._scope(Scope.COMMON_CONTEXT, _PUT_BOUNDS, RAW_TICKS in own)
        self._copy_scopes(event_class, tuple(Scope)[Scope.COMMON_CONTEXT + bool(own) :])
        compiler.emit(Op.END)

    def _copy_scopes(self, event_class: EventClass, scopes: Sequence[Scope]) -> None:
        self._set_copying(True)
        for scope in scopes:
            self._compiler.keep(references(event_class.scope(scope)))
        for scope in scopes:
            self._compiler.skip_scope(event_class.scope(scope), scope)

    def _scope(self, scope: Scope, put: int, argument: int = 0, reads: bool = True) -> None:
        """Write our own fields of a scope, then copy those of the source's that are kept."""
        compiler, source = self._compiler, scope_of(self._layout.source, scope)
        self._set_copying(False)
        compiler.emit(_PAD, b=alignment_of(scope_of(self._layout.stream_class, scope)) - 1)
        compiler.emit(put, argument)
        if reads:
            compiler.align(alignment_of(source))
            for name, member in source.members:
                self._set_copying(name in self._layout.kept[scope])
                compiler.skip(member, inside(Location(scope, ()), name))

    def _set_copying(self, copying: bool) -> None:
        if copying != self._copying:
            self._compiler.emit(_COPY, copying)
            self._compiler.begin()  # what is known of one position says nothing of the other
            self._copying = copying
