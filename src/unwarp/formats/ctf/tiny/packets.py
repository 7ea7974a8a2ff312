"""Find the packets in a capture or a dump of memory, and sort them into the firmware's runs.

A packet is believed only if its checksum holds, so no time is ever read from damaged bytes.
The one exception is the packet that was open when a debugger read the ring.
"""

import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from mmap import mmap
from typing import NamedTuple

from unwarp.finding import Diagnosis, Findings, Place
from unwarp.formats.ctf.read.damage import DOUBLED
from unwarp.formats.ctf.tiny import diagnoses
from unwarp.formats.ctf.tiny.description import TAG, Description, description_at

_HEADER = struct.Struct("<8sIIQIIQQIIII")
HEADER_BYTES = _HEADER.size
_START = b"\xc1\x1f\xfc\xc1uwp\1"
_CHECKED_FROM = 12
_LARGEST_BYTES = 4096
_HAS_LATE_READ = 1 << 14
_RING = re.compile(rb"uwr\x01(.{4})(.{4})(?=uwd\x01)", re.DOTALL)


class Packet(NamedTuple):
    """Where it lies, and its header's fields in order."""

    offset: int
    start: bytes
    check: int
    digest: int
    events_before: int
    count_and_flag: int
    late_reads: int
    begin_ticks: int
    end_ticks: int
    sequence: int
    discarded: int
    content_bits: int
    packet_bits: int  # 0 while it is open

    @property
    def events(self) -> int:
        return self.count_and_flag % _HAS_LATE_READ

    @property
    def has_late_read(self) -> bool:
        return bool(self.count_and_flag & _HAS_LATE_READ)

    @property
    def end(self) -> int:
        """The offset after its last event."""
        return self.offset + self.content_bits // 8

    def closed(self, data: mmap) -> bytes:
        """Return its header and events, with the size and the checksum of a closed packet."""
        fields = self._replace(packet_bits=self.packet_bits or self.content_bits)
        events = data[self.offset + HEADER_BYTES : self.end]
        check = zlib.crc32(_HEADER.pack(*fields[1:])[_CHECKED_FROM:], zlib.crc32(events))
        return _HEADER.pack(*fields._replace(check=check)[1:]) + events

    def follows(self, other: "Packet") -> bool:
        """Whether the firmware can have written it after the other, without starting again."""
        missing = self.events_before - other.events_before - other.events
        return (
            self.digest == other.digest
            and self.sequence > other.sequence
            and self.begin_ticks >= other.end_ticks
            and (missing == 0 if self.sequence == other.sequence + 1 else missing >= 0)
        )


def _header_at(data: mmap, offset: int) -> Packet | None:
    """Return a packet that lies within the file, whatever its checksum says."""
    if offset + HEADER_BYTES > len(data):
        return None
    packet = Packet(offset, *_HEADER.unpack_from(data, offset))
    size, spare_bits = divmod(packet.content_bits, 8)
    is_sized = HEADER_BYTES <= size <= _LARGEST_BYTES and not spare_bits
    return packet if packet.start == _START and is_sized and packet.end <= len(data) else None


def _is_whole(data: mmap, packet: Packet) -> bool:
    events = zlib.crc32(data[packet.offset + HEADER_BYTES : packet.end])
    header = data[packet.offset + _CHECKED_FROM : packet.offset + HEADER_BYTES]
    return zlib.crc32(header, events) == packet.check and packet.packet_bits >= packet.content_bits


def _offsets(data: mmap, mark: bytes) -> Iterator[int]:
    return (match.start() for match in re.finditer(re.escape(mark), data))


@dataclass
class Contents:
    """All that one file holds."""

    file: str
    runs: list[list[Packet]] = field(default_factory=list)
    descriptions: dict[int, Description] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)

    def read(self, data: mmap) -> None:
        for offset in _offsets(data, TAG):
            if description := description_at(data, offset):
                self.descriptions[description.digest] = description
        rings = [ring for head in _RING.finditer(data) if (ring := self._read_ring(data, head))]
        if not rings:
            self._read_stream(data)
            return
        for offset in _offsets(data, _START):
            if not any(offset in ring for ring in rings):
                packet = _header_at(data, offset)
                if packet and _is_whole(data, packet):
                    self._report(diagnoses.OUTSIDE_RING, offset, f"{packet.events:,} events.")

    def _report(self, diagnosis: Diagnosis, offset: int, detail: str) -> None:
        self.findings.add(diagnosis.at(Place(self.file, offset, detail=detail)))

    def _read_ring(self, data: mmap, head: re.Match[bytes]) -> range | None:
        """Return the offsets of its slots, if it is a ring."""
        slot_bytes, slots = (int.from_bytes(head[group], "little") for group in (1, 2))
        description = description_at(data, head.end())
        if not description or not HEADER_BYTES < slot_bytes <= _LARGEST_BYTES:
            return None
        first = head.end() + (len(description.stored) + 3) // 4 * 4
        end, whole, doubtful = first + slots * slot_bytes, [], []
        if end > len(data):
            self._report(diagnoses.CUT_RING, len(data), f"{end - len(data):,} bytes are missing.")
        for offset in range(first, min(end, len(data)), slot_bytes):
            packet = _header_at(data, offset)
            if packet and packet.digest == description.digest and _is_whole(data, packet):
                whole.append(packet)
            elif any(data[offset : offset + 4]) and (packet or offset + slot_bytes <= len(data)):
                doubtful.append((offset, packet))
        whole.sort(key=lambda each: each.sequence)
        for offset, packet in doubtful:
            is_open = packet and not packet.packet_bits and packet.end <= offset + slot_bytes
            if packet and is_open and (not whole or packet.follows(whole[-1])):
                whole.append(packet)
            else:
                self._report(diagnoses.BAD_CHECK, offset, f"A slot of {slot_bytes:,} bytes.")
        self.runs += _runs(whole)
        return range(first, end)

    def _read_stream(self, data: mmap) -> None:
        packets, is_damaged = list[Packet](), False
        for offset in _offsets(data, _START):
            last = packets[-1] if packets else None
            if (last and offset < last.end) or not (packet := _header_at(data, offset)):
                continue
            if not _is_whole(data, packet):
                is_damaged = True
            elif last and packet.sequence and packet[1:] == last[1:]:
                self._report(DOUBLED, offset, f"The first is at byte {last.offset}.")
                packets[-1] = packet
            else:
                # A reset cuts the packet that is being sent, and that is no fault.
                goes_on = last and packet.follows(last)
                is_gap = last and goes_on and packet.sequence > last.sequence + 1
                self._skip(last, offset, bool(is_gap or (is_damaged and packet.sequence)))
                packets.append(packet)
                is_damaged = False
        if packets:
            self._skip(packets[-1], len(data), is_damaged)
        self.runs += _runs(packets)

    def _skip(self, last: Packet | None, end: int, is_damaged: bool) -> None:
        """Report the bytes, if any, between a packet and the next thing that was read."""
        if (begin := last.offset + last.packet_bits // 8 if last else 0) < end:
            diagnosis = diagnoses.BAD_CHECK if is_damaged else diagnoses.NO_PACKET
            self._report(diagnosis, begin, f"{end - begin:,} bytes.")


def _runs(packets: list[Packet]) -> list[list[Packet]]:
    runs: list[list[Packet]] = []
    for packet in packets:
        if not (runs and packet.follows(runs[-1][-1])):
            runs.append([])
        runs[-1].append(packet)
    return runs
