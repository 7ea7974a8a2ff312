"""Build small CTF 1.8 traces byte by byte, with nothing from the code under test.

Unless other classes are given, every event is `tick { uint32 seq; uint32 mark; }` or `tock` with
the same fields. `mark` has no zero byte, so that a test can tell a whole event from a wiped one.
"""

import struct
from dataclasses import dataclass, field

MARK = 0xA1B2C3D4
PREAMBLE_BYTES = 4 + 8 + 6 * 8 + 4

_HEADERS = {
    "full": "uint8_t id; clock64_t timestamp;",
    "narrow32": "clock32_t timestamp; uint8_t id;",
    "narrow16": "clock16_t timestamp; uint8_t id;",
    "compact": """
        enum : integer { size = 5; align = 1; } { compact = 0 ... 30, extended = 31 } id;
        variant <id> {
            struct { integer { size = 27; align = 1; map = clock.c.value; } timestamp; } compact;
            struct { uint32_t id; clock64_t timestamp; } extended;
        } v;""",
}
_FIELDS = "uint32_t seq; uint32_t mark;"
_PACKET_HEADER = "packet.header := struct { uint32_t magic; uint64_t stream_instance_id; };"
_PACKET_CONTEXT = """packet.context := struct {
        clock64_t timestamp_begin; clock64_t timestamp_end; uint64_t content_size;
        uint64_t packet_size; uint64_t packet_seq_num; uint%d_t events_discarded; uint32_t cpu_id;
    };"""


@dataclass
class Event:
    ticks: int
    seq: int
    kind: int = 0
    extended: bool = False
    payload: bytes | None = None  # in place of `seq` and `mark`


@dataclass
class Packet:
    events: list
    begin: int
    end: int
    discarded: int = 0
    sequence: int | None = None


def packet(events, begin=None, end=None, **counters):
    """A packet of `Event`s or plain times. Its bounds default to its first and last event."""
    times = [getattr(event, "ticks", event) for event in events]
    return Packet(
        list(events),
        times[0] if begin is None else begin,
        times[-1] if end is None else end,
        **counters,
    )


def packets_of(events, size):
    return [packet(events[i : i + size]) for i in range(0, len(events), size)]


def numbered(times):
    return [Event(ticks, seq) for seq, ticks in enumerate(times)]


@dataclass
class Trace:
    """A trace in `folder`. Without `framed`, a stream is bare events, as Zephyr writes them."""

    folder: object
    header: str = "full"
    framed: bool = True
    clock: str = "freq = 1000000000;"
    env: str = ""
    discarded_bits: int = 64
    classes: tuple = (("tick", _FIELDS), ("tock", _FIELDS))  # names, and their fields in TSDL
    offsets: dict = field(default_factory=dict)  # stream name -> each event's byte offset
    packet_offsets: dict = field(default_factory=dict)

    def __post_init__(self):
        types = "".join(
            f"typealias integer {{ size = {n}; align = 8; }} := uint{n}_t;\n"
            f"typealias integer {{ size = {n}; align = 8; map = clock.c.value; }} := clock{n}_t;\n"
            for n in (8, 16, 32, 64)
        )
        events = "".join(
            f'event {{ name = "{name}"; id = {number};\n    fields := struct {{ {fields} }}; }};\n'
            for number, (name, fields) in enumerate(self.classes)
        )
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "metadata").write_text(
            f"/* CTF 1.8 */\nclock {{ name = c; {self.clock} }};\n{types}"
            f"trace {{ major = 1; minor = 8; byte_order = le; {_PACKET_HEADER * self.framed} }};\n"
            f"env {{ {self.env} }};\n"
            f"stream {{ {_PACKET_CONTEXT % self.discarded_bits * self.framed}\n"
            f"    event.header := struct {{ {_HEADERS[self.header]} }} align(8); }};\n{events}"
        )

    def _event(self, event, previous):
        ticks, kind = event.ticks, event.kind
        if self.header == "full":
            header = struct.pack("<BQ", kind, ticks)
        elif self.header == "narrow32":
            header = struct.pack("<IB", ticks % 2**32, kind)
        elif self.header == "narrow16":
            header = struct.pack("<HB", ticks % 2**16, kind)
        elif event.extended or ticks - previous >= 2**27:
            header = struct.pack("<BIQ", 31, kind, ticks)
        else:
            header = struct.pack("<I", ticks % 2**27 << 5 | kind)
        return header + (event.payload or struct.pack("<II", event.seq, MARK))

    def stream(self, *packets, name="chan_0", cpu=None):
        """Write a stream file, and return its path."""
        cpu = len(self.offsets) if cpu is None else cpu
        data, offsets, starts = bytearray(), [], []
        for number, each in enumerate(packets):
            starts.append(len(data))
            preamble = (PREAMBLE_BYTES - 8 + self.discarded_bits // 8) * self.framed
            body, previous = bytearray(), each.begin
            for given in each.events:
                event = given if isinstance(given, Event) else Event(given, len(offsets))
                offsets.append(len(data) + preamble + len(body))
                body += self._event(event, previous)
                previous = event.ticks
            if self.framed:
                bits = 8 * (preamble + len(body))
                sequence = number if each.sequence is None else each.sequence
                data += struct.pack(
                    "<IQ5Q", 0xC1FC1FC1, cpu, each.begin, each.end, bits, bits, sequence
                )
                data += each.discarded.to_bytes(self.discarded_bits // 8, "little")
                data += struct.pack("<I", cpu)
            data += body
        self.offsets[name], self.packet_offsets[name] = offsets, starts
        (self.folder / name).write_bytes(data)
        return self.folder / name


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def kinds(report):
    """Return what a report found, as sorted (code, verdict) pairs."""
    return sorted((finding.code, finding.verdict.value) for finding in report.findings)
