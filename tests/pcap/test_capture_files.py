"""Reading and repairing captures. tshark and the builders' own times are the truth."""

import struct

import pytest

import unwarp
from support.captures import EPOCH_NS, LINKS, Packet, Section, conversation, pcap, save, tshark
from support.needs import program
from unwarp import UnwarpError

FRAME = Packet("192.0.2.1", "192.0.2.2", payload=b"hello").framed()
TIMES = [EPOCH_NS + 10**9 * n + 1001 * n * n for n in range(40)]


def saved(tmp_path, data, name="capture"):
    (tmp_path / name).write_bytes(bytes(data))
    return tmp_path / name


def built(kind, times=TIMES):
    frames = [FRAME + bytes([n] * (n % 7)) for n in range(len(times))]
    if kind == "pcap":
        return pcap(zip(times, frames, strict=True))
    section = Section().interface()
    for time_ns, frame in zip(times, frames, strict=True):
        section.packet(time_ns, frame)
    return bytes(section)


def times_of(path):
    return [event.time_ns for event in unwarp.open(path)]


def verdicts(report):
    return [(each.code, each.verdict) for each in report.findings]


def mixed():
    """Return two sections, of two byte orders, with interfaces of every kind of unit."""
    first, second = Section("<"), Section(">")
    first.interface(digits=6, name="eth0").interface("raw", bits=20).interface(digits=3)
    second.interface("cooked", offset_seconds=1_700_000_000, name="eth0").interface(
        digits=10, offset_seconds=1_799_999_000
    )
    links = {first.order: ("ethernet", "raw", "ethernet"), second.order: ("cooked", "ethernet")}
    for n, time_ns in enumerate(TIMES):
        section = (first, second)[n >= 20]
        number = n % len(section.clocks)
        frame = Packet("192.0.2.1", "192.0.2.2", seq=n).framed(links[section.order][number])
        section.packet(time_ns + 123_456_789, frame, number, comment="x" * n)
        section.block(0x80000001, b"a block of someone's own")
    return bytes(first.statistics(TIMES[20], 1)) + bytes(second.statistics(TIMES[-1] + 10**9))


def test_every_link_and_protocol_reads_as_tshark_reads_it(tmp_path):
    program("tshark")
    section, now = Section(), EPOCH_NS
    for number, link in enumerate(LINKS):
        section.interface(link)
        for protocol in ("tcp", "udp", "icmp"):
            for version in (4, 6):
                for each in conversation(number, 1, protocol, version, ttl=9 + number)[0]:
                    section.packet(now := now + 1001, each.packet.framed(link), number)
    path = saved(tmp_path, section)
    names = ("ip.src", "ipv6.src", "ip.ttl", "ipv6.hlim", "tcp.dstport", "udp.dstport")

    rows = tshark(path, *names, "tcp.seq_raw", "frame.len", "_ws.col.Protocol")

    assert len(rows) == 12 * len(LINKS)
    for event, (time_ns, *theirs, seq, length, name) in zip(unwarp.open(path), rows, strict=True):
        ours = [str(event.fields.get(name, "")) for name in ("source", "ttl", "dest_port")]
        assert ours == [a + b for a, b in zip(theirs[::2], theirs[1::2], strict=True)]
        assert (event.time_ns, event.fields["length"]) == (time_ns, int(length))
        assert (event.name == "tcp", event.name == "icmp") == (bool(seq), "ICMP" in name)
        assert not seq or event.fields["seq"] == int(seq)


def test_every_unit_and_offset_of_time_reads_as_tshark_reads_it(tmp_path):
    program("tshark")
    path = saved(tmp_path, mixed())

    assert times_of(path) == [row[0] for row in tshark(path)]
    assert unwarp.check(path).findings == []


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("digits", [6, 9])
@pytest.mark.parametrize("name", ["a.pcap", "a.pcapng"])
def test_both_orders_and_units_give_exact_times(tmp_path, name, order, digits):
    truth = save(tmp_path / name, conversation(count=5)[0], order=order, digits=digits)

    assert times_of(tmp_path / name) == [t - t % 10 ** (9 - digits) for t in truth]


@pytest.mark.parametrize("kind", ["pcap", "pcapng"])
def test_damage_costs_only_the_record_that_it_hits(tmp_path, kind):
    data = bytearray(built(kind))
    start = len(built(kind, TIMES[:17]))
    data[start : start + 16] = b"\xee" * 16
    path = saved(tmp_path, data)

    repair = unwarp.fix(path, output=tmp_path / "out")

    assert verdicts(repair.before) == [("corrupt", "fault")]
    assert repair.before.findings[0].places[0].offset == start
    assert (times_of(tmp_path / "out"), repair.findings) == (TIMES[:17] + TIMES[18:], [])


@pytest.mark.parametrize("kind", ["pcap", "pcapng"])
def test_fix_sorts_whole_records(tmp_path, kind):
    program("tshark")
    times = [*TIMES[:10], TIMES[12], TIMES[10], TIMES[11], *TIMES[13:]]
    data = built(kind, times)
    if kind == "pcapng":  # statistics among the records that move
        at = len(built(kind, times[:11]))
        data = data[:at] + Section().interface().statistics(TIMES[11]).blocks[-1] + data[at:]
    path = saved(tmp_path, data)

    repair = unwarp.fix(path, output=tmp_path / "out")

    assert (verdicts(repair.before), repair.findings) == ([("backward-step", "fault")], [])
    assert tshark(tmp_path / "out", "frame.len") == sorted(tshark(path, "frame.len"))
    assert (tmp_path / "out").stat().st_size == len(data)


def test_a_packet_that_was_stored_a_little_late_is_no_fault(tmp_path):
    times = [*TIMES[:10], TIMES[9] - 20 * 10**6, *TIMES[11:]]
    path = saved(tmp_path, built("pcap", times))

    assert unwarp.check(path).findings == []
    assert times_of(path) == times


def test_drops_and_packets_without_a_time_are_counted(tmp_path):
    section = Section().interface().packet(TIMES[0], FRAME)
    for _ in range(3):
        section.block(3, struct.pack("<I", len(FRAME)) + FRAME)
    path = saved(tmp_path, section.statistics(TIMES[1], dropped=2).statistics(TIMES[2], dropped=7))

    report = unwarp.check(path)

    assert (report.ok, report.events, report.discarded_events) == (True, 1, 7)
    assert [each.count for each in report.findings if each.verdict == "benign"] == [3]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pcap([])[:20], "ends inside its first header"),
        (b"\x34\xcd\xb2\xa1" + pcap([])[4:], "patched tcpdump"),
        (Section().interface(digits=99), "unit or offset of time is absurd"),
    ],
)
def test_a_capture_that_cannot_be_read_is_refused_with_the_cause(tmp_path, data, cause):
    with pytest.raises(UnwarpError, match=cause):
        unwarp.check(saved(tmp_path, data))
