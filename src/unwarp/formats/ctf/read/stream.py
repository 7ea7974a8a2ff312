"""One logical CTF stream, which may be spread over files and folders."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from unwarp.finding import Finding, Place
from unwarp.formats.ctf.checks.framing import CtfFraming
from unwarp.formats.ctf.checks.quirks import Environment
from unwarp.formats.ctf.read import damage
from unwarp.formats.ctf.read.index import StreamFile
from unwarp.formats.ctf.read.scan import Scan
from unwarp.formats.ctf.read.scanner import stamp_sizes_in
from unwarp.model import PACKET, Batch, Catalog, Records, Request, Stream, concatenated
from unwarp.schema import Clock, StreamClass
from unwarp.time import SECOND

_SAME_PACKET = ["begin_ticks", "end_ticks", "sequence", "content_bits"]
_READ_BYTES = 1 << 20


def _digest(files: Sequence[StreamFile], packet: np.void) -> bytes:
    import hashlib

    digest, size = hashlib.sha256(), int(packet["content_bits"]) // 8
    with files[packet["file"]].path.open("rb") as file:
        file.seek(int(packet["offset"]))
        for done in range(0, size, _READ_BYTES):
            digest.update(file.read(min(_READ_BYTES, size - done)))
    return digest.digest()


def _without_repeats(files: Sequence[StreamFile]) -> tuple[Records, Records]:
    """Return the packets of some files, numbered, and those that repeat an earlier one."""
    packets = concatenated([file.packets for file in files], PACKET)
    packets["file"] = np.repeat(np.arange(len(files)), [len(file.packets) for file in files])
    same = np.column_stack([packets[column] for column in _SAME_PACKET])
    _, firsts, groups = np.unique(same, axis=0, return_index=True, return_inverse=True)
    earlier, own = firsts[groups.ravel()], np.arange(len(packets))
    # Inside one file, only a span of full clock values tells a repeat from a likeness.
    spans = (packets["begin_bits"] == 64) & (packets["end_ticks"] > packets["begin_ticks"])
    original = np.where((packets["file"][earlier] < packets["file"]) | spans, earlier, own)
    # Only a sequence number seen again in another file, as snapshots leave it, needs no proof.
    numbered = (packets["sequence_bits"] > 0) & (packets["file"][original] < packets["file"])
    for row in np.flatnonzero((original != own) & ~numbered).tolist():
        if _digest(files, packets[row]) != _digest(files, packets[original[row]]):
            original[row] = row
    new = original == own
    packets["number"] = (np.cumsum(new) - 1)[original]
    return packets[new], packets[~new]


@dataclass(eq=False)
class CtfStream(CtfFraming):
    """`packets` is the whole stream's table, in reading order, each packet once."""

    name: str
    files: Sequence[Path]
    clock: Clock | None
    catalog: Catalog
    stream_class: StreamClass
    stream_id: int | None
    packets: Records
    repeats: Records  # packets that are stored again, as by snapshots; `number` is the first's
    environment: Environment
    trace_name: str = ""

    spare_column = "offset"

    def __post_init__(self) -> None:
        self.stamp_sizes = stamp_sizes_in(self.stream_class.event_header)

    @classmethod
    def of_files(
        cls, name: str, files: Sequence[StreamFile], catalog: Catalog, environment: Environment
    ) -> CtfStream:
        """Join files in the order of their contents: a ring of files reuses its names."""
        begins = files[0].packets["begin_ticks"]
        if len(files) > 1 or (begins[1:] <= begins[:-1]).any():
            key = "sequence" if files[0].packets[0]["sequence_bits"] >= 32 else "begin_ticks"
            files = sorted(files, key=lambda f: (int(f.packets[0][key]), -len(f.packets)))
            tables = _without_repeats(files)
        else:
            tables = files[0].packets, files[0].packets[:0]
            tables[0]["number"] = np.arange(len(tables[0]))
        stream_class, paths = files[0].stream_class, tuple(file.path for file in files)
        return cls(
            name,
            paths,
            stream_class.clock,
            catalog,
            stream_class,
            files[0].stream_id,
            *tables,
            environment,
        )

    def doubled_packets(self) -> Iterator[Finding]:
        """Yield each packet that one file holds twice. Between files, that is usual."""
        for repeat in self.repeats:
            first = self.packets[repeat["number"]]
            if first["file"] == repeat["file"]:
                file, detail = (
                    self.files[repeat["file"]],
                    f"The first is at byte {first['offset']}.",
                )
                yield damage.DOUBLED.at(Place(str(file), int(repeat["offset"]), detail=detail))

    @property
    def size_bytes(self) -> int:
        return int(self.packets["content_bits"].sum()) // 8

    @property
    def _packets_stand_alone(self) -> bool:
        """Whether a packet's times can be decoded without those before it."""
        return self.clock is None or bool((self.packets["begin_bits"] == 64).all())

    def parts(self, part_bytes: int) -> Sequence[Stream]:
        if self.size_bytes <= part_bytes or not self._packets_stand_alone:
            return (self,)
        parts = (np.cumsum(self.packets["content_bits"]) - 1) // np.uint64(8 * part_bytes)
        cuts = [0, *(np.flatnonzero(np.diff(parts)) + 1).tolist(), len(parts)]
        return [replace(self, packets=self.packets[a:b]) for a, b in pairwise(cuts)]

    def _wanted(self, request: Request) -> Records:
        """Return the packets that may hold events in the requested range.

        Tracers let events stray past a packet's bounds, but not past its neighbours' begins,
        so only begins are relied on, and only while they never decrease.
        """
        packets, clock = self.packets, self.clock
        if clock is None or (request.begin_ns is None and request.end_ns is None):
            return packets
        begins = packets["begin_ticks"]
        if not self._packets_stand_alone or (begins[1:] < begins[:-1]).any():
            return packets

        def count_before(time_ns: int) -> int:
            since_offset = time_ns - clock.offset_seconds * SECOND
            ticks = -(-since_offset * clock.frequency // SECOND) - clock.offset_ticks
            return int(begins.searchsorted(np.uint64(min(max(ticks, 0), 2**64 - 1))))

        first, last = 0, len(packets)
        if request.begin_ns is not None:
            first = max(count_before(request.begin_ns) - 1, 0)
            while first and clock.to_ns(int(packets[first - 1]["end_ticks"])) >= request.begin_ns:
                first -= 1
        if request.end_ns is not None:
            last = count_before(request.end_ns + 1) + 1
        return packets[first:last]

    def read(self, request: Request) -> Iterator[Batch]:
        packets = self._wanted(request)
        scan = Scan(self, self.stream_class, request.window_bytes)
        files = packets["file"]
        cuts = [0, *(np.flatnonzero(files[1:] != files[:-1]) + 1).tolist(), len(packets)]
        for begin, end in pairwise(cuts if len(packets) else ()):
            yield from scan.batches(self.files[files[begin]], packets[begin:end])
