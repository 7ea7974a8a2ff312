"""Packet captures. A message is one TCP, UDP or ICMP packet; other traffic has an untraced end."""

from collections import defaultdict

from jobs.clocks import SECOND
from jobs.formats.base import TODAY_NS, File, Format, Written, stamps_of
from support import captures

_UNTRACED = 200


class Capture(Format):
    """A packet is the same at both ends, so each file keeps a list of whose it has."""

    most_cpus, disorder_ns = 1, SECOND // 10

    def __init__(self, random):
        super().__init__(random)
        self.name, self.link = (
            random.choice(("pcap", "pcapng")),
            random.choice(list(captures.LINKS)),
        )
        self.order, self.digits = random.choice("<<>"), random.choice((6, 9))
        self.hz, self.number = 10**self.digits, 0
        # Of the network, so the hosts of one job are given the same.
        self.protocol, self.version = (
            random.choice(("tcp", "tcp", "udp", "icmp")),
            random.choice((4, 4, 6)),
        )
        self.hops = random.choice((0, 0, 3))
        self._idents = defaultdict(list)

    def _frame(self, record):
        ends = (self.number, _UNTRACED) if record.ident % 2 else (_UNTRACED, self.number)
        *ends, serial = record.route or (*ends, record.ident)
        key, is_sent = (record.key or record.ident) % 2**16, ends[0] == self.number
        prefix = "192.0.2." if self.version == 4 else "2001:db8::"
        source, destination = (f"{prefix}{end + 1}" for end in ends)
        ports = (key, 53) if self.protocol == "udp" else tuple(4000 + end for end in ends)
        seq = 16 * key if self.protocol == "tcp" else key
        self._idents[source, destination, seq].append(record.ident)
        packet = captures.Packet(
            *(source, destination, self.protocol, ports, seq),
            payload=b"%16d" % key,
            id=serial,
            ttl=64 - self.hops * (not is_sent),
        )
        return packet.framed(self.link, is_sent)

    def write(self, path, streams):
        (records,) = streams
        times_ns = [TODAY_NS + each for each in self.times_ns(records)]
        packets = list(zip(times_ns, map(self._frame, records), strict=True))
        if self.name == "pcap":
            head = captures.pcap([], self.link, self.order, self.digits)
            parts = [captures.pcap([each], self.link, self.order, self.digits) for each in packets]
            parts = [each[len(head) :] for each in parts]
        else:
            section = captures.Section(self.order).interface(self.link, self.digits)
            head = bytes(section)
            parts = [section.packet(*each).blocks[-1] for each in packets]
        file = File.joined(path.with_suffix(f".{self.name}"), head, records, parts)
        return Written(file.path, [file], TODAY_NS, stamps_of(streams))

    def identify(self, event):
        found = event["fields"]
        key = found.get("seq", found.get("source_port"))
        idents = self._idents.get((found.get("source"), found.get("destination"), key))
        return idents.pop(0) if idents else None
