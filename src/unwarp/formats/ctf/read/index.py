"""List the packets of a stream file from the file itself, stepping over damage.

The tracer's own index files are only compared with the result: they may be stale.
"""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from unwarp import limits, native
from unwarp.decode.program import Status
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Findings, Place
from unwarp.formats.ctf.metadata.content import Metadata
from unwarp.formats.ctf.read import damage
from unwarp.formats.ctf.read.cursor import Cursor, pieces
from unwarp.formats.ctf.read.remains import OPEN_SPAN, count_remains, skipped
from unwarp.formats.ctf.read.scanner import Scanner, Stop, declares_size, stamp_sizes_in
from unwarp.model import DAMAGED, PACKET, Catalog, Records, concatenated
from unwarp.schema import Role, StreamClass, roles_in

#: A flag of this reader's packets: the declared content is not all there, and that was reported.
CUT = 1 << 16
#: Another: the declared content size is absurd, so the events end wherever they stop decoding.
UNSIZED = 1 << 17
#: Another: the declared begin is absurd, so `begin_ticks` holds the previous packet's end.
RESEEDED = 1 << 18

_WALK = np.dtype(
    [(name, "u8") for name in ("offset", "file_size", "count")]
    + [(name, "u8", len(Role)) for name in ("value", "bits", "position", "flags")]
)
_MAGIC = re.compile(rb"\xc1\x1f\xfc\xc1|\xc1\xfc\x1f\xc1")
INDEX_MAGIC = 0xC1F1DCC1
_INDEX_COLUMNS = ("offset", "size", "content_bits", "begin_ticks", "end_ticks")


@dataclass
class StreamFile:
    """One file's packets, in file order."""

    path: Path
    stream_class: StreamClass
    stream_id: int | None  # the instance, if the packets name it
    packets: Records
    findings: list[Finding] = field(default_factory=list)


class Walker:
    """Reads preambles from an open file, as one stream class describes them."""

    def __init__(self, path: Path, fd: int, stream_class: StreamClass, catalog: Catalog) -> None:
        self.path, self.fd, self.stream_class = path, fd, stream_class
        self.file_size = os.fstat(fd).st_size
        #: `value`, `bits`, `position` and `flags`, by role, of the last preamble read.
        self.state = np.zeros((), _WALK)
        self.state["file_size"] = self.file_size
        self.scanner = Scanner.of(stream_class, catalog)
        self._compiled = self.scanner.compiled
        self._registers = np.zeros(self._compiled.register_count, np.uint64)
        self._buffer = np.empty(limits.PREAMBLE_BYTES, np.uint8)

    def walk(self, offset: int, capacity: int) -> tuple[int, Records, np.void]:
        """Return a status, the sound packets from `offset` on, and the unsound one after them."""
        self.state["offset"] = offset
        rows = np.zeros(capacity + 1, PACKET)
        status = native.call(
            "unwarp_ctf_walk",
            *(self._compiled.struct, self._registers, self.fd, self.state),
            *(self._buffer, len(self._buffer), rows, capacity),
        )
        if status == Stop.UNREADABLE:
            raise UnwarpError(self.path, f"cannot be read at byte {int(self.state['offset'])}")
        count = int(self.state["count"])
        return status, rows[:count], rows[count]

    def starts_packet(self, offset: int) -> bool:
        status, rows, _ = self.walk(offset, 1)
        return len(rows) == 1 or status == Stop.CUT


def _marks(fd: int, begin: int, end: int, pattern: re.Pattern[bytes]) -> Iterator[int]:
    """Yield the offsets at which a short pattern occurs."""
    for piece in pieces(begin, end):
        for match in pattern.finditer(os.pread(fd, len(piece) + 64, piece.start)):
            if match.start() < len(piece):
                yield piece.start + match.start()


class Indexer:
    """Walks one file. After an unsound packet it looks for the next sound one."""

    def __init__(self, walker: Walker, is_growing: bool = False) -> None:
        self._walker, self._size, self._is_growing = walker, walker.file_size, is_growing
        self._runs: list[Records] = []
        self._searched = range(0)  # no sound packet starts before its last offset
        self._cursor = Cursor(walker.scanner)
        self._cursor.path = walker.path
        self.findings = Findings()

    def packets(self, offset: int = 0, end: int | None = None) -> Records:
        """Return all the packets, or what is left of one from `offset` to the next at `end`."""
        capacity = 16
        while offset < (end or self._size):
            status, rows, unsound = self._walker.walk(offset, capacity)
            offset, capacity = int(self._walker.state["offset"]), min(4 * capacity, 1 << 16)
            if len(rows):
                self._runs.append(rows)
            may_be_unfinished = self._is_growing and status in (Status.OVERRUN, Stop.CUT)
            if may_be_unfinished and self.next_sound(offset + 1) == self._size:
                break
            if status not in (Status.OK, Status.FULL):
                offset, capacity = self._recover(offset, status, unsound), 16
        return concatenated(self._runs, PACKET)

    def _report(self, diagnosis: Diagnosis, offset: int, detail: str) -> None:
        values = {"file_size": self._size} if diagnosis is damage.TRUNCATED else {}
        place = Place(str(self._walker.path), offset, detail=detail, values=values)
        self.findings.add(diagnosis.at(place))

    def next_sound(self, begin: int) -> int:
        """Return the offset of the next packet that starts like the others, or the file's end."""
        walker, sound = self._walker, self._runs[0][0] if self._runs else None
        layout = walker.stream_class
        if not declares_size(layout):
            return self._size
        if begin in self._searched:
            return self._searched[-1]
        candidates: Iterator[int] | range = range(0)
        if Role.MAGIC in roles_in(layout.packet_header):
            pattern = _MAGIC
            if sound is not None and Role.TRACE_UUID in roles_in(layout.packet_header):
                # With its UUID, a packet cannot be confused with one quoted in a payload.
                pattern = re.compile(re.escape(os.pread(walker.fd, 8, int(sound["offset"]))))
            candidates = _marks(walker.fd, begin, self._size, pattern)
        elif sound is not None:  # with no magic number, rely on packets being of one size
            step = int(sound["size"])
            candidates = range(begin + -begin % step, self._size, step)
        found = next(filter(walker.starts_packet, candidates), self._size)
        self._searched = range(begin, found + 1)
        return found

    def _recover(self, offset: int, status: int, packet: np.void) -> int:
        """Keep what can be kept at an unsound packet, and return where to go on."""
        previous = self._runs[-1][-1] if self._runs else None
        if previous is not None and previous["offset"] + previous["size"] != offset:
            previous = None
        suspect = previous is not None and status not in (Stop.CUT, Stop.SIZE)
        resume = self.next_sound(
            int(previous["offset"]) + 1 if previous and suspect else offset + 1
        )
        if previous is not None and resume < offset:
            self._shorten(previous, resume, Stop.CUT)
        elif status in (Stop.CUT, Stop.SIZE):
            self._shorten(packet, resume, status)
            if packet["content_bits"] >= packet["preamble_bits"]:
                self._runs.append(np.array([packet]))
        elif status in (Stop.MAGIC, Stop.STREAM_CLASS) and self._fits(packet, resume):
            wrong = "magic number" if status == Stop.MAGIC else "stream id"
            self._report(damage.BAD_PREAMBLE, offset, f"The packet's {wrong} is wrong.")
            packet["flags"] |= DAMAGED
            self._runs.append(np.array([packet]))
            return offset + int(packet["size"])
        elif (
            offset
            and status != Status.OVERRUN
            and self._cursor.past_zeros(offset, resume) == self._size
        ):
            self._report(damage.ZERO_TAIL, offset, f"{self._size - offset:,} bytes.")
        else:
            head = os.pread(self._walker.fd, min(resume - offset, 4096), offset)
            if status == Status.OVERRUN and any(head):
                detail = f"The file ends {len(head)} bytes into a packet's header."
                self._report(damage.TRUNCATED, offset, detail)
            else:
                start = f"starting {head[:8].hex(' ')}" if any(head) else "starting with zeros"
                detail = f"{resume - offset:,} bytes, {start}."
                place = Place(str(self._walker.path), offset, detail=detail)
                self.findings.add(skipped(damage.NO_PACKET, place, self._remains(offset, resume)))
        return resume

    def _remains(self, offset: int, end: int) -> int | None:
        """Count the events between two packets, as if they had a neighbour's header."""
        previous = self._runs[-1][-1:] if self._runs else np.zeros(0, PACKET)
        following = self._walker.walk(end, 1)[1]
        probe = concatenated([previous, following], PACKET)[:1]
        if not len(probe):
            return 0 if self._cursor.past_zeros(offset, end) == end else None
        if 8 * (end - offset) <= probe[0]["preamble_bits"]:
            return 0
        clock = int(previous["end_ticks"].sum())
        span = OPEN_SPAN if clock else 2**64
        if len(following) and following[0]["begin_bits"] == 64:
            span = (int(following[0]["begin_ticks"]) - clock) % 2**64
        preamble = self._cursor.preamble(probe[0])
        probe["offset"], probe["end_bits"] = offset, 0
        bits = range(8, 8 * (end - offset), 8)
        return count_remains(self._cursor, probe, preamble, bits, clock, span)

    def _fits(self, packet: np.void, resume: int) -> bool:
        """Whether a packet's sizes are sound, and something besides them says it is one."""
        size, content = int(packet["size"]), int(packet["content_bits"])
        end = int(packet["offset"]) + size
        if not (packet["preamble_bits"] <= content <= 8 * size and size and end <= resume):
            return False
        if Role.PACKET_SIZE in roles_in(self._walker.stream_class.packet_context):
            return end == resume or (bool(self._runs) and size == self._runs[-1][-1]["size"])
        return False

    def _shorten(self, packet: np.void, end: int, status: int) -> None:
        """End a packet at `end`, where the next one or the end of the file was found."""
        offset, declared, content = (int(packet[k]) for k in ("offset", "size", "content_bits"))
        room, sane = end - offset, int(packet["preamble_bits"]) <= content
        if status == Stop.CUT and (end == self._size or content > 8 * room):
            missing = max(0, -(-content // 8) - room)
            detail = f"{room:,} of the packet's {declared:,} bytes are there; "
            detail += f"{missing:,} bytes of events are missing."
            self._report(damage.TRUNCATED, offset, detail)
            packet["flags"] |= CUT if missing else 0
        else:
            detail = f"It declares {declared:,} bytes with {content:,} bits of content, "
            self._report(damage.BAD_PREAMBLE, offset, detail + f"and has {room:,} bytes.")
            if status == Stop.SIZE and not (sane and content <= 8 * room):
                packet["flags"] |= UNSIZED
                content = 8 * room
        packet["flags"] |= DAMAGED
        packet["size"], packet["content_bits"] = room, min(content, 8 * room)


def identify(path: Path, fd: int, metadata: Metadata, catalog: Catalog) -> tuple[Walker, int]:
    """Return a walker for the file's stream class, and the offset of its first sound packet."""
    classes = {each.id: each for each in metadata.stream_classes}
    first = walker = Walker(path, fd, metadata.stream_classes[0], catalog)
    marks = _marks(fd, 1, walker.file_size, _MAGIC)
    offset: int | None = 0
    while offset is not None:
        sound = walker.starts_packet(offset)
        named = classes.get(int(walker.state["value"][Role.STREAM_CLASS_ID]), walker.stream_class)
        if named is not walker.stream_class:
            walker = Walker(path, fd, named, catalog)
            first, sound = first if offset else walker, walker.starts_packet(offset)
        if sound:
            return walker, offset
        offset = next(marks, None) if Role.MAGIC in roles_in(metadata.packet_header) else None
    first.walk(0, 1)
    return first, 0


def _compare_index(path: Path, packets: Records) -> Iterator[Finding]:
    index = path.parent / "index" / f"{path.name}.idx"
    data = index.read_bytes() if index.is_file() else b""
    if not data:
        return
    magic, _, _, entry_size = struct.unpack(">4I", data[:16].ljust(16, b"\0"))
    if magic != INDEX_MAGIC or entry_size < 56 or entry_size % 8:
        yield damage.FOREIGN_INDEX.at(Place(str(index), 0))
        return
    count = (len(data) - 16) // entry_size
    entries = np.frombuffer(data, ">u8", count * entry_size // 8, 16).reshape(-1, entry_size // 8)
    common = min(count, len(packets))
    found = np.column_stack([packets[name][:common] for name in _INDEX_COLUMNS])
    found[:, 1] *= np.uint64(8)
    differs = entries[:common, :5] != found
    differs[:, 3] &= packets["begin_bits"][:common] == 64
    differs[:, 4] &= packets["end_bits"][:common] == 64
    wrong = np.flatnonzero(differs.any(axis=1))
    row = int(wrong[0]) if len(wrong) else common
    detail = f"It lists {count:,} packets; the stream has {len(packets):,}."
    if len(wrong):
        detail += f" Entry {row} is the first that differs."
    place = Place(str(index), 16 + row * entry_size, detail=detail)
    if len(wrong) or count > common:
        yield damage.STALE_INDEX.at(place)
    elif count < len(packets):
        yield damage.SHORT_INDEX.at(place)


def _reseed(path: Path, packets: Records) -> Iterator[Finding]:
    """Replace each begin that is zero or far from the ends around it, which agree.

    Narrow timestamps count on from the begin, so all of the packet's times would be as wrong.
    """
    if len(packets) < 2 or min(packets["begin_bits"].min(), packets["end_bits"].min()) < 64:
        return
    begin, end = packets["begin_ticks"], packets["end_ticks"]
    odd = (begin[1:] < begin[:-1]) | (begin[1:] > end[1:])
    agree = (begin[:-1] <= end[:-1]) & (end[:-1] <= end[1:]) & (end[:-1] > 0)
    for row in (np.flatnonzero(odd & agree) + 1).tolist():
        stated, earliest, seed, latest = map(
            int, (begin[row], begin[row - 1], end[row - 1], end[row])
        )
        if not stated or max(earliest - stated, stated - latest) > 16 * (latest - earliest):
            detail = f"It reads {stated:#x}; the previous packet ends at {seed:#x}."
            values = {"stated_ticks": stated, "assumed_ticks": seed}
            offset = int(packets["offset"][row])
            yield damage.WILD_BEGIN.at(Place(str(path), offset, detail=detail, values=values))
            begin[row] = seed
            packets["flags"][row] |= RESEEDED


def _foreign(walker: Walker, offset: int, packets: Sequence[np.void], uuid: bytes | None) -> bool:
    if not (
        uuid and len(packets) and Role.TRACE_UUID in roles_in(walker.stream_class.packet_header)
    ):
        return False
    return uuid not in os.pread(walker.fd, int(packets[0]["preamble_bits"]) // 8, offset)


def index_file(
    path: Path, metadata: Metadata, catalog: Catalog, is_growing: bool = False
) -> StreamFile:
    """Return the packets of one non-empty stream file. A growing one's last may be unfinished."""
    with path.open("rb", buffering=0) as file:
        walker, first = identify(path, file.fileno(), metadata, catalog)
        named = walker.state["bits"][Role.STREAM_ID]
        stream_id = int(walker.state["value"][Role.STREAM_ID]) if named else None
        indexer = Indexer(walker, is_growing)
        packets = indexer.packets()
        if _foreign(walker, first, list(packets[:1]), metadata.uuid):
            indexer.findings.add(damage.FOREIGN_STREAM.at(Place(str(path), first)))
    if not (is_growing or any(each.verdict.is_bad for each in indexer.findings.worst_first())):
        indexer.findings.extend(_compare_index(path, packets))
    if min(stamp_sizes_in(walker.stream_class.event_header), default=64) < 64:
        indexer.findings.extend(_reseed(path, packets))
    return StreamFile(path, walker.stream_class, stream_id, packets, indexer.findings.worst_first())
