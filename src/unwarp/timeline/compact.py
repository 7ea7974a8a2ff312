"""Batches that own their bytes, and so can outlive their windows or go to a file and back."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unwarp import native
from unwarp.model import EVENT, PACKET, Batch, Bytes, Catalog, Records, concatenated
from unwarp.schema import Scope, largest_alignment


class Compact(NamedTuple):
    """Events and the packets that they name, whose addresses count from the start of `data`."""

    events: Records
    packets: Records
    data: Bytes

    @classmethod
    def of(cls, batch: Batch, all_packets: bool = False) -> Compact:
        """Copy a batch's events, and its packets' preambles."""
        events, packets = batch.events.copy(), batch.packets
        rows, first = events["packet"].astype(np.int64), events["start"]
        last = first + events["size_bits"]
        if (first < packets["first_bit"][rows]).any() or (last > packets["end_bit"][rows]).any():
            raise ValueError("an event lies outside the part of its packet that is in memory")
        addresses, sizes = packets["data"][rows] + first // 8, (last + 7) // 8 - first // 8
        used = np.full(len(packets), all_packets)
        used[rows] = True
        events["packet"], packets = (np.cumsum(used) - 1)[rows], packets[used]

        # Padding inside an event depends on where it starts, so that must not change.
        unit = np.uint64(_alignment_bytes(batch.catalog))
        lead = np.concatenate([first // 8 % unit, np.zeros(len(packets), np.uint64)])
        addresses = np.concatenate([addresses, packets["preamble"]])
        sizes = np.concatenate([sizes, (packets["preamble_bits"] + 7) // 8])
        slots = (lead + sizes + unit - 1) // unit * unit
        targets, data = np.cumsum(slots) - slots + lead, np.zeros(int(slots.sum()), np.uint8)
        native.call("unwarp_gather", addresses, sizes, targets, len(sizes), data)
        events["start"] = 8 * targets[: len(events)] + first % 8
        packets["preamble"] = targets[len(events) :]
        packets["data"], packets["first_bit"], packets["end_bit"] = 0, 0, 8 * len(data)
        return cls(events, packets, data)

    def batch(self, like: Batch) -> Batch:
        """Return it as a batch of the same streams as another."""
        packets, address = self.packets.copy(), np.uint64(native.address_of(self.data))
        packets["data"] += address
        packets["preamble"] += address
        return Batch(self.events, packets, like.streams, like.catalog, (self.data,))


def through_file(batches: Iterator[Batch], folder: Path | None) -> Iterator[Batch]:
    """Write all of one stream's batches to a nameless file, then yield them again one by one."""
    with tempfile.TemporaryFile(dir=folder) as file:
        sizes = []
        for batch in batches:
            sizes.append([file.write(array.view(np.uint8).data) for array in Compact.of(batch)])
        like = Batch(np.zeros(0, EVENT), np.zeros(0, PACKET), batch.streams, batch.catalog, ())
        del batch  # or its memory would be held for as long as the file
        file.seek(0)
        for batch_sizes in sizes:
            events, packets, data = (np.empty(size, np.uint8) for size in batch_sizes)
            for array in (events, packets, data):
                file.readinto(array.data)
            yield Compact(events.view(EVENT), packets.view(PACKET), data).batch(like)


def _alignment_bytes(catalog: Catalog) -> int:
    """Return the largest alignment of any field of any event."""
    if "alignment" not in catalog.compiled:
        scopes = tuple(Scope)[Scope.EVENT_HEADER :]
        structs = {id(s): s for each in catalog for s in map(each.scope, scopes)}
        catalog.compiled["alignment"] = largest_alignment(structs.values()) // 8
    return int(catalog.compiled["alignment"])


def joined(batches: Sequence[Batch]) -> Batch:
    """Return the events of some batches of one stream, one batch after another."""
    if len(batches) == 1:
        return batches[0]
    events = concatenated([batch.events for batch in batches], EVENT)
    bases = np.cumsum([0, *(len(batch.packets) for batch in batches[:-1])], dtype=np.uint32)
    events["packet"] += np.repeat(bases, [len(batch) for batch in batches])
    packets = concatenated([batch.packets for batch in batches], PACKET)
    return replace(batches[0], events=events, packets=packets, buffers=[b.buffers for b in batches])
