"""The clocks of a merge, each with the traces that it stamped, and the links between them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from unwarp.clock.evidence import Evidence
from unwarp.clock.limits import Limits
from unwarp.clock.map import ClockMap
from unwarp.clock.ticks import ticks_ns
from unwarp.model import Batch, Ints, Stream, Trace, first_ns
from unwarp.schema import ClockKind
from unwarp.time import SECOND
from unwarp.values import frozen


@frozen
class Link:
    """The way from a clock to its parent. A saved map may count from other origins than ours."""

    parent: Node
    clock_map: ClockMap
    before_ns: int = 0  # added to a host's times before the map
    after_ns: int = 0  # added to the map's times
    is_stated: bool = True  # by the job, so no other link can take its place
    is_apart: bool = False  # no evidence gave it: it moves nothing, and its bounds are open


@dataclass(eq=False)
class Node:
    """One clock. A host's is read from its events' times, and a device's from their ticks."""

    name: str
    limits: Limits
    traces: list[Trace] = field(default_factory=list)  # each names this node as its timeline
    hz: Fraction = Fraction(SECOND)
    is_device: bool = False
    tick: int = 1  # for how many of a device's ticks each of its stamps stands
    is_retimed: bool = False  # its events still have the times at which a host recorded them
    start_ns: int | None = None
    #: Yields, for each batch of a device's file, times on the parent's clock that tell its laps.
    rough_ns: Callable[[], Iterator[Ints]] | None = None
    #: Where each trace's raw clock starts, by the trace's name.
    origins_ns: dict[str, int] = field(default_factory=dict)
    stated: tuple[Node, Evidence] | None = None  # evidence that the job gave, and its other clock
    link: Link | None = None
    spares: list[Link] = field(default_factory=list)  # its links that close loops
    notes: list[str] = field(default_factory=list)
    _ticks_ns: dict[Stream, int] = field(default_factory=dict, init=False)

    def chain(self) -> Iterator[Link]:
        """Yield the links from here to the reference."""
        link = self.link
        while link:
            yield link
            link = link.parent.link

    @property
    def links(self) -> list[Link]:
        return [self.link, *self.spares] if self.link else []

    @property
    def is_apart(self) -> bool:
        """Whether nothing relates it to the reference."""
        return any(link.is_apart for link in self.chain())

    @property
    def streams(self) -> list[Stream]:
        return [stream for trace in self.traces for stream in trace.streams]

    @property
    def is_steered(self) -> bool:
        """Whether a time daemon may have changed its rate."""
        kinds = {stream.clock.kind for stream in self.streams if stream.clock}
        return ClockKind.STEERED in kinds and not (self.is_device or self.limits.no_daemon)

    def ticks_ns(self) -> dict[Stream, int]:
        """Return for how long each of a host's streams shows one stamp."""
        if list(self._ticks_ns) != self.streams:
            self._ticks_ns = dict(zip(self.streams, ticks_ns(self.streams), strict=True))
        return self._ticks_ns

    def __getstate__(self) -> dict[str, object]:
        """A worker gets what places the events, and not the rest of the network."""
        return vars(self) | {"spares": [], "stated": None}

    def readings(self, batch: Batch) -> Ints:
        column = batch.events["ticks" if self.is_device else "time_ns"]
        return np.ascontiguousarray(column).view(np.int64)

    def first_ns(self) -> int:
        """Return about when a host's traces begin."""
        found = first_ns(self.streams)
        return self.origin_ns if found is None else found

    @property
    def origin_ns(self) -> int:
        return next(iter(self.origins_ns.values()))
