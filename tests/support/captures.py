"""Packets and capture files, built from the specifications, and the traffic of two ends."""

import struct
import subprocess
from dataclasses import dataclass, field, replace
from ipaddress import ip_address

import numpy as np

EPOCH_NS = 1_800_000_000 * 10**9
LINKS = {"ethernet": 1, "vlan": 1, "qinq": 1, "null": 0, "raw": 101, "cooked": 113, "cooked2": 276}
ADDRESSES = {4: ("192.0.2.1", "192.0.2.2"), 6: ("2001:db8::1", "2001:db8::2")}
FIN, SYN, PUSH, ACK = 1, 2, 8, 16


@dataclass(frozen=True)
class Packet:
    source: str
    destination: str
    protocol: str = "tcp"
    ports: tuple = (40000, 80)
    seq: int = 0
    ack: int = 0
    flags: int = ACK
    tcp_time: int | None = None
    payload: bytes = b""
    id: int = 0
    ttl: int = 64

    def _transport(self, is_six):
        if self.protocol == "udp":
            return 17, struct.pack(">4H", *self.ports, 8 + len(self.payload), 0)
        if self.protocol == "icmp":
            kind = (128 if is_six else 8) if self.ports[0] > self.ports[1] else 129 * is_six
            head = struct.pack(">BBHHH", kind, 0, 0, max(self.ports), self.seq % 2**16)
            return 58 if is_six else 1, head
        option = (
            b"" if self.tcp_time is None else struct.pack(">4BII", 1, 1, 8, 10, self.tcp_time, 0)
        )
        numbers = (self.seq % 2**32, self.ack % 2**32, 4 * (20 + len(option)), self.flags)
        return 6, struct.pack(">HHIIBBHHH", *self.ports, *numbers, 512, 0, 0) + option

    def framed(self, link="ethernet", is_sent=False):
        ends = ip_address(self.source).packed + ip_address(self.destination).packed
        is_six = len(ends) == 32
        protocol, head = self._transport(is_six)
        size = len(head) + len(self.payload)
        if is_six:
            ip = struct.pack(">IHBB", 6 << 28, size, protocol, self.ttl)
        else:
            ip = struct.pack(
                ">HHHHBBH", 0x4500, 20 + size, self.id % 2**16, 0x4000, self.ttl, protocol, 0
            )
        kind, way, macs = b"\x86\xdd" if is_six else b"\x08\0", 4 * is_sent, bytes([2] * 12)
        heads = {
            "ethernet": macs + kind,
            "vlan": macs + b"\x81\0\0\7" + kind,
            "qinq": macs + b"\x88\xa8\0\3\x81\0\0\7" + kind,
            "null": struct.pack("<I", 24 if is_six else 2),
            "raw": b"",
            "cooked": struct.pack(">HHH8x", way, 1, 6) + kind,
            "cooked2": kind + struct.pack(">HIHBB8x", 0, 2, 1, way, 6),
        }
        return heads[link] + ip + ends + head + self.payload


@dataclass(frozen=True)
class Seen:
    """A packet as one host saw it."""

    true_ns: int
    packet: Packet
    is_sent: bool = False


def pcap(records, link="ethernet", order="<", digits=9, snap=262144):
    """Return a pcap file of (time_ns, frame) records."""
    magic = {6: 0xA1B2C3D4, 9: 0xA1B23C4D}[digits]
    parts = [struct.pack(f"{order}IHHiIII", magic, 2, 4, 0, 0, snap, LINKS[link])]
    for time_ns, frame in records:
        stamp = divmod(time_ns // 10 ** (9 - digits), 10**digits)
        parts += [struct.pack(f"{order}4I", *stamp, len(frame[:snap]), len(frame)), frame[:snap]]
    return b"".join(parts)


def _padded(data):
    return data + bytes(-len(data) % 4)


@dataclass
class Section:
    """One section of a pcapng file. `bytes()` gives it."""

    order: str = "<"
    system: str = ""
    blocks: list = field(default_factory=list)
    clocks: list = field(default_factory=list)

    def block(self, kind, body, options=()):
        listed = (self._pack("HH", code, len(value)) + _padded(value) for code, value in options)
        body = _padded(body) + b"".join(listed) + bytes(4 * bool(options))
        size = self._pack("I", len(body) + 12)
        self.blocks.append(self._pack("I", kind) + size + body + size)
        return self

    def _pack(self, form, *values):
        return struct.pack(self.order + form, *values)

    def _stamp(self, interface, time_ns):
        rate, offset_seconds = self.clocks[interface]
        return self._pack("II", *divmod((time_ns - offset_seconds * 10**9) * rate // 10**9, 2**32))

    def interface(self, link="ethernet", digits=9, bits=None, offset_seconds=0, name=""):
        self.clocks.append((2**bits if bits else 10**digits, offset_seconds))
        options = [(2, name.encode())] * bool(name)
        options += [(9, bytes([128 + bits if bits else digits]))] * (bool(bits) or digits != 6)
        options += [(14, self._pack("q", offset_seconds))] * bool(offset_seconds)
        return self.block(1, self._pack("HHI", LINKS[link], 0, 262144), options)

    def packet(self, time_ns, frame, interface=0, is_sent=None, comment=""):
        head = self._pack("I", interface) + self._stamp(interface, time_ns)
        options = [(1, comment.encode())] * bool(comment)
        options += [] if is_sent is None else [(2, self._pack("I", 1 + is_sent))]
        return self.block(6, head + self._pack("II", len(frame), len(frame)) + frame, options)

    def statistics(self, time_ns, interface=0, dropped=0):
        stamp = self._stamp(interface, time_ns)
        options = [(3, stamp), (5, self._pack("Q", dropped))]
        return self.block(5, self._pack("I", interface) + stamp, options)

    def __bytes__(self):
        options = [(3, self.system.encode())] * bool(self.system)
        head = Section(self.order).block(
            0x0A0D0D0A, self._pack("IHHq", 0x1A2B3C4D, 1, 0, -1), options
        )
        return b"".join(head.blocks + self.blocks)


def conversation(
    seed=0, count=200, protocol="tcp", version=4, gap_ns=20e6, latency_ns=100_000, **changes
):
    """Return what a client and a server see of requests and their replies."""
    rng, client, server, now = np.random.default_rng(seed), [], [], EPOCH_NS
    ends = ADDRESSES[version]
    for n in range(count):
        now += 3 * latency_ns + int(rng.exponential(gap_ns))
        there, back = (latency_ns + int(rng.exponential(latency_ns / 5)) for _ in range(2))
        common = {"protocol": protocol, "flags": ACK | PUSH, "payload": rng.bytes(16), "id": n + 1}
        ask = Packet(*ends, seq=1000 + 16 * n, ack=9000 + 16 * n, **common | changes)
        reply = replace(ask, source=ends[1], destination=ends[0], ports=ask.ports[::-1])
        reply = replace(reply, seq=ask.ack, ack=ask.seq + 16, id=ask.id + 20_000)
        client += [Seen(now, ask, True), Seen(now + there + 20_000 + back, reply)]
        server += [Seen(now + there, ask), Seen(now + there + 20_000, reply, True)]
    return client, server


def warped(offset_ns=0, ppm=0):
    """Return a clock: what it shows at a true time."""
    return lambda true_ns: true_ns + offset_ns + int((true_ns - EPOCH_NS) * ppm / 1e6)


def save(path, seen, clock=int, link="ethernet", order="<", digits=9, snap=262144):
    """Write what a host saw, in the format that the suffix names. Return the true times."""
    seen = sorted(seen, key=lambda each: each.true_ns)
    records = [(clock(each.true_ns), each.packet.framed(link, each.is_sent)) for each in seen]
    section = Section(order).interface(link, digits)
    if path.suffix == ".pcap":
        path.write_bytes(pcap(records, link, order, digits, snap))
    else:
        for record in records:
            section.packet(*record)
        path.write_bytes(bytes(section))
    return [each.true_ns for each in seen]


def tshark(path, *fields):
    """Return each packet's time in nanoseconds, followed by some of its fields."""
    chosen = [word for name in ("frame.time_epoch", *fields) for word in ("-e", name)]
    command = ["tshark", "-n", "-r", path, "-T", "fields", "-E", "occurrence=f", *chosen]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    rows = [line.split("\t") for line in lines]
    return [(int(time.replace(".", "")), *rest) for time, *rest in rows if time]


def tcpdump(path):
    """Return each packet's time in nanoseconds, and all else that tcpdump prints of it."""
    command = ["tcpdump", "-nn", "-tt", "--nano", "-xx", "-r", "-"]
    done = subprocess.run(command, input=path.read_bytes(), capture_output=True, check=True)
    lines = done.stdout.decode().replace("\n\t", " ").splitlines()
    return [(int(time.replace(".", "")), rest) for time, rest in (n.split(" ", 1) for n in lines)]
