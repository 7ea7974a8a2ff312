"""The packets of one interface, as events and as sightings."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from unwarp.formats.pcap.fields import with_fields
from unwarp.formats.pcap.layout import Interface, Section
from unwarp.formats.pcap.records import Stop, Walk, changed
from unwarp.guesses.pairs import CAPTURE_DISORDER_NS
from unwarp.model import EVENT, PACKET, Batch, Bytes, Catalog, Ints, Records, Request, concatenated
from unwarp.native import call
from unwarp.rules.sightings import SIGHTING, Tapped
from unwarp.schema import Clock
from unwarp.time import SECOND

_LATEST_SECOND = 2**32  # a stamp beyond it is garbled, and must not overflow
_LONGEST_LINK_HEADER = 24  # cooked, with a VLAN tag
_FLOWS = 1 << 18  # whose highest sequence number is remembered
_SIGHTED_ROWS = 1 << 13
_NO_BYTES = np.zeros(0, np.uint8)


def rescaled(values: np.ndarray, old_rate: int, new_rate: int, last: bool = False) -> np.ndarray:
    """Return counts of one unit in another: the one in which each starts, or else the `last`."""
    if old_rate == new_rate:
        return values
    seconds, part = np.divmod(values, np.uint64(old_rate))
    wide = part.astype(object) if old_rate * new_rate >> 63 else part
    fraction = (wide * new_rate + (new_rate - 1) * last) // old_rate
    return seconds * np.uint64(new_rate) + fraction.astype(np.uint64)  # type: ignore[no-any-return]


class PacketStream(Tapped):
    """Its ticks are nanoseconds, whatever its unit, so that all interfaces count one clock."""

    disorder_ns = CAPTURE_DISORDER_NS

    def __init__(
        self, name: str, path: Path, section: Section, own: Interface, catalog: Catalog
    ) -> None:
        self.name, self.trace_name, self.files = name, path.name, (path,)
        self.section, self.interface = section, own
        self.clock = Clock(section.clock, absolute=True, resolution=-(-SECOND // own.rate))
        self.catalog, self.packet_count = catalog, own.packets
        self.kept_bytes = max(own.kept_bytes - _LONGEST_LINK_HEADER, 0)

    @property
    def size_bytes(self) -> int:
        return self.interface.end - self.interface.begin

    def times_ns(self, stamps: np.ndarray) -> Ints:
        own = self.interface
        stamps = np.minimum(stamps, np.uint64(min(_LATEST_SECOND * own.rate, 2**64 - 1)))
        return rescaled(stamps, own.rate, SECOND).view(np.int64) + own.offset_seconds * SECOND

    def tables(self, most: int, digest_bytes: int = 0) -> Iterator[Records | tuple[int, int]]:
        """Yield its packets, and between them the place and value of each stamp of statistics."""
        path, own, links = self.files[0], self.interface, self.section.links
        walk, position = Walk(path, self.section.form, own.number, digest_bytes), own.begin
        most = min(most, own.packets + 1)
        stops = [(*hole, 0) for hole in self.section.holes]
        stops += [(offset, 0, stamp) for offset, stamp in own.stamps]
        for begin, onward, stamp in [*sorted(stops), (own.end, 0, 0)]:
            while position < min(begin, own.end):
                packets, position, stop = walk.read(position, min(begin, own.end), links, most)
                if len(packets):
                    yield packets
                if stop == Stop.CUT and stamp:  # at the block that holds the stamp
                    break
                if stop not in (Stop.END, Stop.FULL):
                    raise changed(path, position)
            position = max(position, onward)
            if stamp:
                yield begin, stamp

    def read(self, request: Request) -> Iterator[Batch]:
        most = max(request.window_bytes // 64, 64)
        for table in self.tables(most):
            if not isinstance(table, tuple):
                events = np.zeros(len(table), EVENT)
                times_ns = self.times_ns(table["stamp"])
                for column in ("time_ns", "earliest_ns", "latest_ns", "ticks"):
                    events[column] = times_ns
                events["offset"], events["class_id"] = table["offset"], table["kind"]
                events["timestamp_bits"] = 64
                if request.fields:
                    yield with_fields(self, events, table)
                else:
                    yield Batch.of_records(self, events, _NO_BYTES)
            elif not request.fields:  # only a copy of the file has a place for these
                packets = np.zeros(1, PACKET)
                packets["offset"], packets["begin_bits"] = table[0], 64
                time_ns = self.times_ns(np.array([table[1]], np.uint64))
                packets["begin_ns"] = packets["begin_ticks"] = time_ns
                yield Batch(np.zeros(0, EVENT), packets, (self,), self.catalog, ())

    def sightings(self, room: Bytes | None, digest_bytes: int) -> tuple[Ints, Records]:
        highest, done = np.zeros(min(1024 * self.packet_count, _FLOWS), np.uint64), 0
        most = min(self.packet_count, _SIGHTED_ROWS)
        tables = (highest, len(highest), *((_NO_BYTES, -1) if room is None else (room, len(room))))
        rows, seen = np.empty(most, np.int64), np.empty(most, SIGHTING)
        positions, sightings = [rows[:0]], []
        for table in self.tables(most, digest_bytes):
            if not isinstance(table, tuple):
                count = call("unwarp_pcap_sight", table, len(table), *tables, rows, seen)
                positions.append(done + rows[:count])
                sightings.append(concatenated([seen[:count]], SIGHTING))
                done += len(table)
        return np.concatenate(positions), concatenated(sightings, SIGHTING)
