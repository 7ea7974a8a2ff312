"""One pass over a capture, to learn its sections, its interfaces and its damage."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import numpy as np

from unwarp import limits
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Findings, Place, Remedy, Verdict
from unwarp.formats.pcap.records import EVERY_INTERFACE, Form, Stop, Walk
from unwarp.model import Records
from unwarp.values import frozen

#: A pcap file's first word gives its byte order, and the fractions in a second.
PCAP_MAGICS = {
    struct.pack(f"{order}I", magic): (order, rate)
    for order in "<>"
    for magic, rate in ((0xA1B2C3D4, 10**6), (0xA1B23C4D, 10**9))
}
SECTION = b"\x0a\x0d\x0d\x0a"
ORDER_MARKS = {struct.pack(f"{order}I", 0x1A2B3C4D): order for order in "<>"}
_PCAP_HEADER_BYTES = 24
_LONGEST_USUAL_PACKET = 262_144  # libpcap takes a longer one for damage, unless it is declared
_INTERFACE = 1
_HARDWARE, _SYSTEM = 2, 3  # options of a section
_NAME, _RESOLUTION, _OFFSET = 2, 9, 14  # of an interface
_START, _END, _INTERFACE_DROPS, _SYSTEM_DROPS = 2, 3, 5, 7  # of its statistics
_FIRST_BATCH, _LARGEST_BATCH = 64, 1 << 15

_CUT = Diagnosis(
    "truncated/cut-capture",
    Verdict.FAULT,
    "The capture ends in the middle of a record.",
    "It was copied while it was being written or only in part, or the disk filled up.",
    "Every whole packet was read. `unwarp fix` leaves the cut record out.",
    (Remedy.FIX,),
)
_DAMAGED = Diagnosis(
    "corrupt/capture",
    Verdict.FAULT,
    "Some bytes of the capture are no record.",
    "A record's lengths contradict each other, or it names an interface that is not described.",
    "Packets that lay there are lost. Reading went on at the next sound record; `unwarp fix` "
    "leaves the damage out.",
    (Remedy.FIX,),
)
_DROPPED = Diagnosis(
    "lost-events/capture",
    Verdict.LOSS,
    "Packets were dropped during the capture.",
    "The interface's statistics say so: its buffer was full.",
    "The times that remain are not affected. Capture with a larger buffer (-B) or a filter.",
)
_UNTIMED = Diagnosis(
    "missing-samples/simple-packets",
    Verdict.BENIGN,
    "Some packets have no time.",
    "They are stored as simple packet blocks, which hold none.",
    "They are not shown as events. A copy keeps them as they are.",
)


@dataclass(eq=False)
class Interface:
    """Its packets' records lie from `begin` up to `end`."""

    number: int
    link: int
    name: str = ""
    rate: int = 10**6  # its stamps' units in a second
    offset_seconds: int = 0
    packets: int = 0
    begin: int = 0
    end: int = 0
    kept_bytes: int = limits.CAPTURE_RECORD_BYTES  # the least of a packet that was cut short
    stamps: list[tuple[int, int]] = field(default_factory=list)  # in its statistics: where, what
    drops: tuple[int, int] = (0, 0)  # where they were last counted, and how many


@dataclass(eq=False)
class Section:
    """A pcap file is one, with one interface."""

    offset: int
    form: Form
    machine: str = ""  # that captured, as far as the file says
    clock: str = "realtime"
    seconds: tuple[Fraction, Fraction] | None = None  # of its first packet and its last
    interfaces: list[Interface] = field(default_factory=list)
    holes: list[tuple[int, int]] = field(default_factory=list)  # from, up to

    @property
    def links(self) -> list[int]:
        return [each.link for each in self.interfaces]


class Layout:
    """A file that still grows gives the same packets each time."""

    def __init__(self, path: Path) -> None:
        self._path, self._size = path, path.stat().st_size
        self.sections: list[Section] = []
        self.findings = Findings()
        position = self._begin()
        while position < self._size:
            position = self._read_section(self.sections[-1], position)
        self._name_clocks()
        for section in self.sections:
            for offset, count in (each.drops for each in section.interfaces if each.drops[1]):
                place = Place(str(path), offset, detail=f"{count:,} packets.")
                self.findings.add(_DROPPED.at(place, count))

    def _name_clocks(self) -> None:
        """A section goes on with the clock of one that its machine ended before it began."""
        ends: dict[str, tuple[str, Fraction]] = {}
        for section in self.sections:
            if section.seconds:
                first, last = section.seconds
                own = (
                    k for k, (who, end) in ends.items() if who == section.machine and end <= first
                )
                section.clock = next(own, f"realtime_{len(ends) + 1}" if ends else section.clock)
                ends[section.clock] = section.machine, last

    def _bytes(self, offset: int, size: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def _begin(self) -> int:
        head = self._bytes(0, _PCAP_HEADER_BYTES)
        if len(head) < _PCAP_HEADER_BYTES:
            raise UnwarpError(self._path, "is a capture that ends inside its first header")
        if head[:4] not in PCAP_MAGICS:
            self.sections.append(Section(0, Form(ORDER_MARKS[head[8:12]])))
            return 0
        order, rate = PCAP_MAGICS[head[:4]]
        snap_bytes, link = struct.unpack_from(f"{order}II", head, 16)
        longest = min(max(snap_bytes, _LONGEST_USUAL_PACKET), limits.CAPTURE_RECORD_BYTES)
        interface = Interface(0, link & 0xFFFF, rate=rate)
        self.sections.append(Section(0, Form(order, rate, longest), interfaces=[interface]))
        return _PCAP_HEADER_BYTES

    def _read_section(self, section: Section, position: int) -> int:
        """Read up to the file's end or past the next section's header, and return where."""
        walk, second = Walk(self._path, section.form, EVERY_INTERFACE), -1
        begin, most = position, _FIRST_BATCH
        while position < self._size and section is self.sections[-1]:
            packets, position, stop = walk.read(position, self._size, section.links, most)
            most = min(8 * most, _LARGEST_BATCH) if stop == Stop.FULL else _FIRST_BATCH
            self._count(section, packets)
            if len(packets) and section.form.pcap_rate:
                second = int(packets["stamp"][-1]) // section.form.pcap_rate
            if stop == Stop.DESCRIPTION and (size := self._describe(section, position)):
                position += size
            elif stop not in (Stop.END, Stop.FULL):
                onward = walk.resume(position + 1, self._size, second)
                is_cut = stop == Stop.CUT and onward == self._size
                self._leave_out(section, position, onward, _CUT if is_cut else _DAMAGED)
                position = onward
        if walk.untimed:
            place = Place(str(self._path), begin, detail=f"{walk.untimed:,} in this section.")
            self.findings.add(_UNTIMED.at_many([place], walk.untimed, None))
        return position

    def _leave_out(self, section: Section, begin: int, end: int, diagnosis: Diagnosis) -> None:
        section.holes.append((begin, end))
        if len(section.holes) > limits.CAPTURE_HOLES:
            cause = f"is damaged in more than {limits.CAPTURE_HOLES:,} places"
            raise UnwarpError(self._path, cause, "Was it copied as text? Copy it again.")
        detail = f"{end - begin:,} bytes from here were not read."
        self.findings.add(diagnosis.at(Place(str(self._path), begin, detail=detail)))

    def _count(self, section: Section, packets: Records) -> None:
        numbers = packets["interface"]
        for number, stamp in packets[["interface", "stamp"]][
            [0, -1] if len(packets) else []
        ].tolist():
            interface = section.interfaces[number]
            second = Fraction(stamp, interface.rate) + interface.offset_seconds
            section.seconds = section.seconds[0] if section.seconds else second, second
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            interface = section.interfaces[number]
            own = packets if len(section.interfaces) == 1 else packets[numbers == number]
            interface.begin = interface.begin or int(own["offset"][0])
            interface.end = int(own["offset"][-1] + own["size"][-1])
            interface.packets += len(own)
            short = own["captured"][own["captured"] < own["length"]]
            interface.kept_bytes = int(short.min(initial=interface.kept_bytes))

    def _describe(self, section: Section, offset: int) -> int:
        """Take in a block whose two lengths agree. Return its size, or 0 if it is unsound."""
        head, order = self._bytes(offset, 12), section.form.order
        if head[:4] == SECTION:
            order = ORDER_MARKS.get(head[8:], "")
        kind, size = struct.unpack_from(f"{order or '<'}II", head)
        block = _Block(self._bytes(offset, size), order) if order else None
        if block is None or size < (
            28 if head[:4] == SECTION else 20 if kind == _INTERFACE else 24
        ):
            return 0
        if head[:4] == SECTION:
            texts = (block.text(24, code) for code in (_HARDWARE, _SYSTEM))
            new = Section(offset, Form(order), ", ".join(filter(None, texts)))
            self.sections[len(self.sections) - (offset == 0) :] = [new]
        elif kind == _INTERFACE:
            section.interfaces.append(self._interface(section, block, offset))
        elif (number := block.number("I", 8)) < len(section.interfaces):
            _note_statistics(section.interfaces[number], block, offset)
        return int(size)

    def _interface(self, section: Section, block: "_Block", offset: int) -> Interface:
        place = f"{self._path}, byte {offset}"
        if len(section.interfaces) == limits.CAPTURE_INTERFACES:
            cause = f"a section has more than {limits.CAPTURE_INTERFACES} interfaces"
            raise UnwarpError(place, cause, "Choose some with tshark -Y 'frame.interface_id < N'.")
        interface = Interface(len(section.interfaces), block.number("H", 8), block.text(16, _NAME))
        for code, at, size in block.options(16):
            if (code, size) == (_RESOLUTION, 1):
                is_binary, exponent = divmod(block.number("B", at), 128)
                interface.rate = (2 if is_binary else 10) ** exponent
            elif (code, size) == (_OFFSET, 8):
                interface.offset_seconds = block.number("q", at)
        if interface.rate >= 2**64 or abs(interface.offset_seconds) >= 2**32:
            cause = "this interface's unit or offset of time is absurd, so its stamps mean nothing"
            raise UnwarpError(place, cause, "The block is damaged. Copy the file again.")
        return interface


@frozen
class _Block:
    data: bytes
    order: str

    def number(self, form: str, at: int) -> int:
        return int(struct.unpack_from(self.order + form, self.data, at)[0])

    def options(self, at: int) -> Iterator[tuple[int, int, int]]:
        """Yield each option's code, and its value's place and size."""
        while at + 8 <= len(self.data) and (code := self.number("H", at)):
            size = self.number("H", at + 2)
            if at + 8 + size <= len(self.data):
                yield code, at + 4, size
            at += 4 + size + -size % 4

    def text(self, first: int, wanted: int) -> str:
        found = (self.data[at : at + n] for code, at, n in self.options(first) if code == wanted)
        return next(found, b"").partition(b"\0")[0].decode(errors="replace")


def _note_statistics(interface: Interface, block: _Block, offset: int) -> None:
    values = [(code, at) for code, at, size in block.options(20) if size == 8]
    for at in [12, *(at for code, at in values if code in (_START, _END))]:
        if stamp := block.number("I", at) << 32 | block.number("I", at + 4):
            interface.stamps.append((offset + at, stamp))
    drops = (
        block.number("Q", at) for code, at in values if code in (_INTERFACE_DROPS, _SYSTEM_DROPS)
    )
    interface.drops = offset, sum(drops)
