"""One numbering of all the streams and classes that have been seen, so that batches can be joined.

Sources make new streams and catalogs as they go. Equal ones get one number here.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from unwarp.formats.growing import Named
from unwarp.model import EVENT, PACKET, Batch, Catalog, Stream, concatenated
from unwarp.schema import EventClass, Scope


class Pool:
    """`streams` and `catalog` are replaced when they grow, and old numbers stay valid."""

    def __init__(self) -> None:
        self.streams: Sequence[Stream] = ()
        self.catalog = Catalog(())
        self._streams: dict[tuple[str, str], int] = {}
        self._classes: dict[Hashable, int] = {}

    def adopted(self, batch: Batch, classes: Sequence[EventClass] | None = None) -> Batch:
        """Renumber a batch of one stream. `classes` stand in for those of its catalog."""
        (stream,) = batch.streams
        if (key := (stream.trace_name, stream.name)) not in self._streams:
            self._streams[key] = len(self.streams)
            self.streams = (*self.streams, Named(*key, stream.clock, Catalog(())))
        if self not in batch.catalog.compiled:
            batch.catalog.compiled[self] = np.array(self._numbers(classes or batch.catalog), "u4")
        packets = batch.packets.copy()
        packets["stream"] = self._streams[key]
        batch.events["class_id"] = batch.catalog.compiled[self][batch.events["class_id"]]
        return Batch(batch.events, packets, self.streams, self.catalog, batch.buffers)

    def _numbers(self, classes: Sequence[EventClass]) -> list[int]:
        known, numbers = list(self.catalog), []
        for each in classes:
            key = each.name, each.rendered, *map(each.scope, Scope)
            numbers.append(self._classes.setdefault(key, len(known)))
            known += [each] * (numbers[-1] == len(known))
        if len(known) > len(self.catalog):
            self.catalog = Catalog(known)
        return numbers

    def in_order(self, batches: Sequence[Batch]) -> Batch:
        """Return the events of some adopted batches by time. Equal times keep their order."""
        events = concatenated([batch.events for batch in batches], EVENT)
        sizes = np.array([len(batch.packets) for batch in batches], np.uint32)
        events["packet"] += np.repeat(sizes.cumsum(dtype="u4") - sizes, list(map(len, batches)))
        packets = concatenated([batch.packets for batch in batches], PACKET)
        whole = Batch(events, packets, self.streams, self.catalog, [b.buffers for b in batches])
        return replace(whole, events=events.take(np.argsort(events["time_ns"], kind="stable")))
