"""Copy a capture with new stamps. A stamp is its time rounded down to its interface's unit."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from unwarp.checks.times import TIMES_ONLY
from unwarp.errors import UnwarpError
from unwarp.formats.pcap.layout import Section
from unwarp.formats.pcap.stream import PacketStream, rescaled
from unwarp.formats.splice import Edits, Queue, removals, splice
from unwarp.model import Bytes, Ints
from unwarp.retiming.order import sorting_of
from unwarp.time import OPEN_LATE, SECOND, format_seconds

_SECTION_LENGTH_AT = 16


def write_capture(
    source: Path, target: Path, sections: list[Section], streams: list[PacketStream]
) -> None:
    edits = [_removals(section) for section in sections if section.holes]
    edits += [_edits(s) for s in streams if s.is_moved]
    splice(source, target, edits)


def _removals(section: Section) -> Iterator[Edits]:
    """Leave the damage out. A section's length, if it has one, then becomes "unknown"."""
    if not section.form.pcap_rate and section.holes[0][0] > section.offset:
        yield _overwriting(np.array([section.offset + _SECTION_LENGTH_AT]), np.full(8, 255, "u1"))
    yield from removals(section.holes)


def _overwriting(offsets: Ints, data: Bytes) -> Edits:
    sizes = np.full(len(offsets), 8)
    return Edits(offsets, sizes, data, 8 * np.arange(len(offsets)), sizes)


def _stamps(stream: PacketStream, offsets: Ints, times_ns: Ints) -> Bytes:
    """Return eight bytes for each time."""
    own, form = stream.interface, stream.section.form
    since_ns = times_ns - own.offset_seconds * SECOND
    misfits = (since_ns < 0) | (
        since_ns // SECOND >= (2**32 if form.pcap_rate else 2**64 // own.rate)
    )
    if misfits.any():
        row = misfits.argmax()
        raise UnwarpError(
            f"{stream.files[0]}, byte {offsets[row]}",
            f"the time {format_seconds(int(times_ns[row]))} does not fit this capture's stamps",
            "Name the capture first, so that it gives the reference clock, or give --to ctf.",
        )
    stamps = rescaled(since_ns.view(np.uint64), SECOND, own.rate, last=own.rate < SECOND)
    words = np.divmod(stamps, np.uint64(form.pcap_rate or 2**32))
    return np.column_stack(words).astype(f"{form.order}u4").view(np.uint8).ravel()


def _edits(stream: PacketStream) -> Iterator[Edits]:
    places = _Places(stream) if sorting_of(stream) else None
    for batch in stream.batches(TIMES_ONLY):
        offsets = batch.events["offset"].astype(np.int64)
        stamps = _stamps(stream, offsets, batch.events["time_ns"])
        plain = [_overwriting(offsets + _stamp_at(stream), stamps)]
        queue = Queue(places.filled(offsets, stamps) if places else plain)
        for mark in batch.packets[batch.packets["begin_bits"] > 0]:  # of the statistics
            at = np.array([mark["offset"]], np.int64)
            yield from queue.before(int(at[0]))
            yield _overwriting(at, _stamps(stream, at, np.array([mark["begin_ns"]])))
        yield from queue.before(OPEN_LATE)


def _stamp_at(stream: PacketStream) -> int:
    return 0 if stream.section.form.pcap_rate else 12


class _Places:
    """The places of an interface's records, which its sorted records take one after another."""

    def __init__(self, stream: PacketStream) -> None:
        self._stream, self._waiting = stream, np.zeros((2, 0), np.int64)
        self._tables = (each for each in stream.tables(1 << 15) if not isinstance(each, tuple))

    def filled(self, offsets: Ints, stamps: Bytes) -> Iterator[Edits]:
        while self._waiting.shape[1] < len(offsets):
            table = next(self._tables)
            more = np.array([table["offset"], table["size"]], np.int64)
            self._waiting = np.hstack([self._waiting, more])
        (places, sizes), self._waiting = np.hsplit(self._waiting, [len(offsets)])
        stamp_at, moved = _stamp_at(self._stream), np.flatnonzero(places != offsets)
        staying = Queue([_overwriting(places + stamp_at, stamps).rows(places == offsets)])
        with self._stream.files[0].open("rb") as file:
            for row in moved.tolist():
                yield from staying.before(int(places[row]))
                record = self._record(file, int(offsets[row]))
                record[stamp_at : stamp_at + 8] = stamps[8 * row : 8 * row + 8]
                old = places[row : row + 1], sizes[row : row + 1]
                yield Edits(*old, record, np.zeros(1, np.int64), np.array([len(record)]))
        yield from staying.before(OPEN_LATE)

    def _record(self, file: BinaryIO, offset: int) -> Bytes:
        form = self._stream.section.form
        file.seek(offset)
        _, block_size, captured = struct.unpack(f"{form.order}3I", head := file.read(12))
        rest = file.read((16 + captured if form.pcap_rate else block_size) - len(head))
        return np.frombuffer(bytearray(head + rest), np.uint8)
