"""pcap and pcapng: records, headers, salvage, matching against a sound capture, and rewriting."""

from harness import read_fully

from support.captures import LINKS, Section, conversation, pcap
from unwarp.formats.base import Rewrite
from unwarp.formats.copies import write_copy
from unwarp.formats.find import claimant, open_traces
from unwarp.retiming.order import Sorted
from unwarp.rules import match

WORDS = (b"\x0a\x0d\x0d\x0a", b"\x4d\x3c\x2b\x1a", b"\x81\0", b"\x86\xdd", b"\x09\0\x01\0")
CLIENT, SERVER = (
    [each for end in ends for each in end]
    for ends in zip(
        conversation(0, 3, tcp_time=5), conversation(1, 1, "udp", 6), conversation(2, 1, "icmp"),
        strict=True,
    )
)  # fmt: skip


def seeds():
    for number, link in enumerate(LINKS):
        records = [(each.true_ns, each.packet.framed(link, each.is_sent)) for each in SERVER]
        yield pcap(records, link, "<>"[number % 2], (6, 9)[number % 2], snap=70 + 9 * number)
        section = Section("<>"[number % 2], "one").interface(link).interface(link, bits=20)
        for row, record in enumerate(records):
            section.packet(*record, row % 2, is_sent=bool(row % 3), comment="a")
        yield bytes(section.statistics(records[3][0], dropped=2)) * (1 + number % 2)


def run(data, folder):
    path, sound = folder / "capture", folder / "sound"
    path.write_bytes(data)
    if not sound.exists():
        sound.write_bytes(pcap((each.true_ns, each.packet.framed()) for each in CLIENT))
    if claimant(path) != claimant(sound):
        return
    trace, other = open_traces([path, sound])
    read_fully(trace)
    match([trace, other], ["tcp"])
    write_copy(Rewrite(trace.retimed(Sorted(folder)), lambda _: folder / "copy"))
    (copy,) = open_traces([folder / "copy"])
    assert [s.packet_count for s in copy.streams] == [s.packet_count for s in trace.streams]
