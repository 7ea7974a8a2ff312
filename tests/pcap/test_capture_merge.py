"""Lining captures up. Simulated clocks are the truth, and tcpdump and tshark read the result."""

import gzip
import json
import shutil
import struct
from dataclasses import replace

import pytest

import unwarp
from support.captures import (
    ACK,
    ADDRESSES,
    EPOCH_NS,
    Packet,
    Section,
    Seen,
    conversation,
    save,
    tcpdump,
    tshark,
    warped,
)
from support.command import run
from support.needs import program, shared
from unwarp import UnwarpError
from unwarp.guesses import pairs as guess

CLOCK = warped(-3_600_123_456_789, 80)


def merged(folder, client, server, names=("a.pcap", "b.pcap"), own=(), clock=CLOCK, **styles):
    """Merge two ends, check every true time against its bounds, and return the result."""
    save(folder / names[0], client, **styles)
    truth = save(folder / names[1], server, clock, **styles | dict(own))
    result = unwarp.merge(*(folder / name for name in names), output=folder / "out")
    assert [each for each in result.findings if each.verdict.is_bad] == []
    assert result.rules[0].after.reversed == 0
    assert_inside(folder / "out" / names[1], truth)
    return result


def assert_inside(path, truth):
    events = list(unwarp.open(path))
    sides = [(e.earliest_ns or 0, e.latest_ns or 2**63) for e in events]
    outside = [t for t, (low, high) in zip(truth, sides, strict=True) if not low <= t <= high]
    assert outside == []
    assert all(e.earliest_ns or e.latest_ns for e in events)


def pairs(result):
    return result.rules[0].after.pairs


def changed(seen, **changes):
    return [replace(each, packet=replace(each.packet, **changes)) for each in seen]


def refused(folder, client, server, cause, **styles):
    with pytest.raises(UnwarpError, match=cause):
        merged(folder, client, server, **styles)
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    ("protocol", "version", "styles", "own"),
    [
        ("tcp", 4, {}, {"link": "vlan", "order": ">", "digits": 6}),
        ("tcp", 6, {"link": "cooked", "digits": 6}, {"link": "raw", "digits": 9}),
        ("tcp", 4, {"link": "cooked2"}, {"snap": 64}),
        ("udp", 4, {"digits": 6}, {"link": "qinq", "snap": 60}),
        ("udp", 6, {"link": "null"}, {}),
        ("icmp", 4, {}, {"link": "cooked"}),
        ("icmp", 6, {"order": ">"}, {}),
    ],
)
@pytest.mark.parametrize("names", [("a.pcap", "b.pcap"), ("a.pcap", "b.pcapng")])
def test_two_ends_are_lined_up_with_no_flag(tmp_path, names, protocol, version, styles, own):
    client, server = conversation(1, 100, protocol, version)

    result = merged(tmp_path, client, server, names, own, **styles)

    times = [event.time_ns for event in unwarp.open(tmp_path / "out" / names[1])]
    assert max(abs(t - each.true_ns) for t, each in zip(times, server, strict=True)) < 30_000
    assert (pairs(result), result.rules[0].before.backwards) == (200, 100)
    assert (tmp_path / "out" / "a.pcap").read_bytes() == (tmp_path / "a.pcap").read_bytes()


def test_the_real_captures_differ_only_in_their_times(tmp_path):
    program("tshark"), program("tcpdump")
    client, server = (shared("other") / f"{end}.pcapng" for end in ("client", "server"))
    data, at, truth = bytearray(server.read_bytes()), 0, [row[0] for row in tshark(server)]
    while at < len(data):
        kind, size, _, high, low = struct.unpack_from("<5I", data, at)
        if kind in (5, 6):
            stamp = (high << 32 | low) * 10 ** (3 * (high < 2**24))
            stamp += 12_345_678_900 + (stamp - truth[0]) * 150 // 10**6
            struct.pack_into(
                "<II", data, at + 12, *divmod(stamp // 10 ** (3 * (high < 2**24)), 2**32)
            )
        at += size
    (tmp_path / "server.pcapng").write_bytes(data)

    done = run("merge", client, tmp_path / "server.pcapng", "-o", tmp_path / "out")

    written = tmp_path / "out" / "server.pcapng"
    assert (done.returncode, "match tcp" in done.stdout) == (0, True)
    assert_inside(written, truth)
    assert [rest for _, rest in tcpdump(written)] == [rest for _, rest in tcpdump(server)]
    ours = [event.time_ns for event in unwarp.open(written)]
    assert [row[0] for row in tshark(written)] == [t for t, _ in tcpdump(written)] == ours
    assert written.stat().st_size == len(data)


def test_addresses_and_ports_may_be_translated(tmp_path):
    client, server = [], []
    for seed, protocol in enumerate(("tcp", "udp", "icmp")):
        near, far = conversation(seed, 50, protocol)
        client += [replace(e, packet=replace(e.packet, ttl=64 - (not e.is_sent))) for e in near]
        for each in far:
            outward = {"source": "198.51.100.7", "ports": (61000, 80), "ttl": 63}
            inward = {"destination": "198.51.100.7", "ports": (80, 61000)}
            server += changed([each], **(inward if each.is_sent else outward))

    assert pairs(merged(tmp_path, client, server)) == 300


@pytest.mark.parametrize("port", range(61000, 61004))
def test_a_router_that_translates_sees_each_packet_twice(tmp_path, port):
    client, router = conversation(count=20)
    for each in router[:]:
        outside = {
            "ports": (80, port) if each.is_sent else (port, 80),
            "ttl": 63 + 2 * each.is_sent,
        }
        other_ns = each.true_ns + (-5000 if each.is_sent else 5000)
        router += changed([Seen(other_ns, each.packet, not each.is_sent)], **outside)

    assert pairs(merged(tmp_path, client, router, link="cooked")) == 40


@pytest.mark.parametrize("has_times", [True, False])
def test_new_ip_ids_are_overlooked_only_where_timestamps_vouch(tmp_path, has_times):
    client, server = conversation(tcp_time=7 if has_times else None)

    if has_times:
        assert pairs(merged(tmp_path, client, changed(server, id=60_000))) == 400
    else:
        refused(tmp_path, client, changed(server, id=60_000), "differ in their IP ids")


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("lost", ["none", "first on the way", "first at the sender's tap"])
def test_a_retransmission_is_never_paired_with_its_original(tmp_path, version, lost):
    client, server = conversation(version=version)
    for n in range(20, 380, 40):
        again = [replace(e, true_ns=e.true_ns + 3 * 10**8) for e in (client[n], server[n])]
        again = changed(again, id=30_000 + n)
        client.append(again[0])
        server += again[1:] * (lost != "first at the sender's tap")
    gone = {"first on the way": server, "first at the sender's tap": client}.get(lost, [])
    del gone[20:380:40]

    latencies = merged(tmp_path, client, server).rules[0].after.latencies_ns

    assert len(latencies) > 380
    assert 50_000 < latencies.min() < latencies.max() < 400_000


def test_offload_pairs_first_pieces_and_no_resent_piece(tmp_path):
    client, server, ends = [], [], ADDRESSES[6]
    for n in range(100):
        now, seq = EPOCH_NS + n * 10**7 + n * n * 7, 4000 * n
        whole = Packet(*ends, seq=seq, ack=5, flags=ACK | 8, payload=bytes(4000))
        pieces = [
            replace(whole, seq=seq + at, flags=ACK, payload=bytes(1000))
            for at in range(0, 4000, 1000)
        ]
        answer = Packet(*ends[::-1], ports=(80, 40000), seq=5, ack=seq + 4000)
        client += [Seen(now, whole), Seen(now + 300_000, answer)]
        client += [Seen(now + 5 * 10**6, pieces[2])] * (n % 9 == 4)  # lost on the way
        server += [Seen(now + 100_000 + 1000 * k, piece) for k, piece in enumerate(pieces)]
        server.append(Seen(now + 200_000, answer))

    assert pairs(merged(tmp_path, client, server)) == 200


def laps(first, last, with_times=False, protocol="tcp"):
    """Return two ends of traffic that repeats itself after 100 exchanges."""
    client, server = conversation(2, 300, protocol, 6, gap_ns=5e6)

    def cyclic(seen):
        for row, each in enumerate(seen):
            n, time = row // 2 % 100, row if with_times else None
            numbers = {
                "ack" if row % 2 else "seq": n * 2**32 // 100,
                "seq" if row % 2 else "ack": 7,
            }
            payload = bytes([n] * 8) * (protocol == "udp" or row % 2 == 0)
            yield from changed([each], payload=payload, tcp_time=time, **numbers)

    return list(cyclic(client))[slice(*first)], list(cyclic(server))[slice(*last)]


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
@pytest.mark.parametrize(("first", "last"), [((40, 230), (0, 190)), ((0, 300), (240, 540))])
def test_packets_a_turn_apart_are_not_paired(tmp_path, first, last, protocol):
    refused(tmp_path, *laps(first, last, protocol=protocol), "another turn")


def test_timestamps_tell_the_turns_apart(tmp_path):
    assert pairs(merged(tmp_path, *laps((40, 230), (0, 190), with_times=True))) == 150


def test_two_keep_alives_that_each_end_saw_once_are_not_a_pair(tmp_path):
    client, server = conversation(version=6)
    beat = Packet(*ADDRESSES[6][::-1], "udp", (9, 9), payload=b"alive")
    client.append(Seen(EPOCH_NS - 20 * 10**9, beat))
    server.append(Seen(EPOCH_NS + 40 * 10**9, beat, True))

    assert pairs(merged(tmp_path, client, server, link="cooked")) == 400


def test_a_broadcast_that_both_received_gives_no_order(tmp_path):
    client, server = conversation()
    for n in range(50):
        shout = Packet("192.0.2.9", "239.1.1.1", "udp", payload=bytes([n]), id=n + 1)
        client.append(Seen(EPOCH_NS + n * 10**7 + 5 * 10**6, shout))
        server.append(Seen(EPOCH_NS + n * 10**7, replace(shout, ttl=63)))

    assert pairs(merged(tmp_path, client, server)) == 400


@pytest.mark.parametrize("hint", ["none", "cooked", "hops"])
def test_one_way_traffic_needs_a_known_sender(tmp_path, hint):
    client, server = (seen[::2] for seen in conversation(protocol="udp"))
    server = changed(server, ttl=64 - (hint == "hops"))

    if hint == "none":
        refused(tmp_path, client, server, "no known sender")
    else:
        merged(tmp_path, client, server, link="cooked" if hint == "cooked" else "raw")
        assert {
            e.earliest_ns is None or e.latest_ns is None
            for e in unwarp.open(tmp_path / "out" / "b.pcap")
        } == {True}


@pytest.mark.parametrize("ppm", [0, 400, -400])
def test_the_server_may_be_the_reference_whatever_the_drift(tmp_path, ppm):
    client, server = conversation(gap_ns=10**9, count=30, latency_ns=10_000)

    assert pairs(merged(tmp_path, server, client, clock=warped(5, ppm))) == 60


@pytest.mark.parametrize("digits", [6, 9])
def test_two_captures_of_one_interface_are_lined_up(tmp_path, digits):
    client, _ = conversation()

    result = merged(tmp_path, client, client, digits=digits)

    times = [event.time_ns for event in unwarp.open(tmp_path / "out" / "b.pcap")]
    assert max(abs(t - each.true_ns) for t, each in zip(times, client, strict=True)) < 3000
    assert (result.findings, result.rules[0].after.backwards) == ([], 0)


def test_a_rule_may_name_the_packets_of_one_capture(tmp_path):
    for name, seen in zip("ab", conversation(count=10), strict=True):
        save(tmp_path / name, seen[::2])

    (link,) = unwarp.order(tmp_path / "a", tmp_path / "b", rule="a/tcp < b/tcp by seq").links

    assert (link.pairs, link.unmatched, link.ambiguous) == (10, 0, 0)


def test_captures_that_share_nothing_are_refused(tmp_path):
    client, server = conversation()

    refused(tmp_path, client[:200], server[200:], "may not overlap")


def test_a_long_capture_is_sampled_but_keeps_all_that_a_short_one_has(tmp_path, monkeypatch):
    monkeypatch.setattr(guess, "SAMPLE_PACKETS", 100)
    client, server = conversation(count=1000)

    short = merged(tmp_path, client, server[1000:1040]).rules[0].after
    shutil.rmtree(tmp_path / "out")
    long = merged(tmp_path, client, server).rules[0].after

    assert (short.pairs, long.unmatched, long.unsampled) == (40, 0, 4000 - 2 * long.pairs)
    assert 60 < long.pairs < 140


@pytest.mark.parametrize("reference", [None, "realtime_2"])
def test_one_file_may_hold_both_ends(tmp_path, reference):
    client, server = conversation()
    clocks = (CLOCK, int) if reference else (int, CLOCK)
    sections = [Section(system="one").interface(), Section(">", "other").interface(digits=6)]
    for section, seen, clock in zip(sections, (client, server), clocks, strict=True):
        for each in seen:
            section.packet(clock(each.true_ns), each.packet.framed())
    (tmp_path / "both").write_bytes(b"".join(map(bytes, sections)))

    result = unwarp.merge(tmp_path / "both", output=tmp_path / "out", reference=reference)

    moved = [e for e in unwarp.open(tmp_path / "out") if e.earliest_ns != e.latest_ns]
    truth = [each.true_ns for each in (client if reference else server)]
    assert (result.ok, result.clocks[0].name) == (True, f"both/{reference or 'realtime'}")
    assert all(e.earliest_ns <= t <= e.latest_ns for e, t in zip(moved, truth, strict=True))


def test_statistics_move_with_their_packets(tmp_path):
    client, server = conversation()
    save(tmp_path / "a.pcap", client)
    section = Section().interface()
    for each in server:
        section.packet(CLOCK(each.true_ns), each.packet.framed())
    (tmp_path / "b").write_bytes(bytes(section.statistics(CLOCK(server[-1].true_ns))))

    unwarp.merge(tmp_path / "a.pcap", tmp_path / "b", output=tmp_path / "out")

    block = (tmp_path / "out" / "b").read_bytes()[-len(section.blocks[-1]) :]
    for high, low in (struct.unpack_from("<II", block, at) for at in (12, 24)):
        assert abs((high << 32 | low) - server[-1].true_ns) < 30_000


def test_packed_captures_stay_packed_and_may_become_ctf(tmp_path):
    client, server = conversation()
    save(tmp_path / "a", client)
    truth = save(tmp_path / "b", server, CLOCK)
    (tmp_path / "b.gz").write_bytes(gzip.compress((tmp_path / "b").read_bytes()))

    for to in (None, "ctf", None):
        result = unwarp.merge(
            tmp_path / "a", tmp_path / "b.gz", output=tmp_path / "out", to=to, force=True
        )
        written = tmp_path / "out" / "b.gz"

        assert (result.ok, pairs(result)) == (True, 400)
        assert (written / "metadata").exists() if to else gzip.decompress(written.read_bytes())
        assert_inside(written, truth)


def test_bounds_last_through_dump_fix_and_another_merge(tmp_path):
    client, server = conversation()
    merged(tmp_path, client, server)
    truth = [each.true_ns for each in server]
    lines = run("dump", tmp_path / "out", "--format", "jsonl").stdout.splitlines()

    unwarp.fix(tmp_path / "out", output=tmp_path / "fixed")
    unwarp.merge(tmp_path / "out", output=tmp_path / "again")

    assert sum({"earliest_ns", "latest_ns"} <= json.loads(line).keys() for line in lines) == 400
    assert unwarp.order(tmp_path / "out", rule="tcp").links[0].unrelated == 0
    assert_inside(tmp_path / "fixed" / "b.pcap", truth)
    assert_inside(tmp_path / "again" / "out" / "b.pcap", truth)


@pytest.mark.parametrize("harm", ["other capture", "cut bounds", "no header"])
def test_bounds_that_no_longer_fit_are_not_shown(tmp_path, harm):
    merged(tmp_path, *conversation())
    bounds = tmp_path / "out" / "unwarp" / "b.pcap.0.bounds"
    if harm == "other capture":
        shutil.copy(tmp_path / "b.pcap", tmp_path / "out")
    else:
        bounds.write_bytes(bounds.read_bytes()[: -32 * 400 if harm == "cut bounds" else 5])

    (finding,) = unwarp.check(tmp_path / "out" / "b.pcap").findings

    assert (finding.code, finding.count) == ("missing-samples", 400)
    with pytest.warns(unwarp.TraceWarning, match="no bounds"):
        assert {e.earliest_ns for e in unwarp.open(tmp_path / "out" / "b.pcap")} == {None}


def test_a_time_before_1970_is_refused(tmp_path):
    client, server = conversation()
    save(tmp_path / "a.pcap", client[20:], lambda true_ns: true_ns - client[20].true_ns)
    save(tmp_path / "b.pcap", server)

    with pytest.raises(UnwarpError, match=r"byte 24.*does not fit"):
        unwarp.merge(tmp_path / "a.pcap", tmp_path / "b.pcap", output=tmp_path / "out")
