"""A latency is bounded by what its two ends share. The truth is that of simulated clocks."""

import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import unwarp
from support.captures import EPOCH_NS, Seen, conversation, save, warped
from support.drifting import MS, SECOND, Clocks
from support.network import simulate_hosts, write_host
from unwarp import Device, Limits

RULE = "start < done by id"
WIDE = 10**9
INDEX = "unwarp/unwarp.json"


def table(path, **columns):
    rows = zip(*(np.asarray(each).tolist() for each in columns.values()), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in [columns, *rows]) + "\n")
    return path


def merged_device(folder, clocks, starts, took_ns, evidence=None, limits=None):
    """Return the rule as `merge` judged it, and the true latencies."""
    rows = clocks.samples() if evidence is None else evidence
    sides = {"before_ns": rows.before_ns, "after_ns": rows.after_ns}
    sides = {"arrival_ns": rows.after_ns} if rows.is_one_way else sides
    samples = table(folder / "samples.csv", ticks=rows.ticks, **sides)
    at, ids = np.append(starts, starts + took_ns), np.tile(np.arange(len(starts)), 2)
    order, names = np.argsort(at), np.repeat(["start", "done"], len(starts))
    log = table(
        folder / "log.csv", ticks=clocks.ticks(at[order]), event=names[order], id=ids[order]
    )
    host = write_host(folder / "host", [(n * SECOND, 0, 0, 0) for n in range(int(clocks.seconds))])
    device = Device(log, hz=clocks.hz, samples=samples, limits=limits or Limits(bits=clocks.bits))
    result = unwarp.merge(host, devices=[device], rules=[RULE], output=folder / "out")
    return result.rules[0].after, clocks.host(starts + took_ns) - clocks.host(starts)


def widths(link, true_ns):
    assert ((link.least_ns <= true_ns) & (true_ns <= link.most_ns)).all()
    assert ((link.least_ns <= link.latencies_ns) & (link.latencies_ns <= link.most_ns)).all()
    return link.most_ns.astype(float) - link.least_ns


@pytest.mark.parametrize("has_index", [True, False], ids=["indexed", "as first released"])
@pytest.mark.parametrize(
    ("changes", "one_way"),
    [({}, False), ({}, True), ({"bits": 28}, False), ({"hz": 1e9}, False), ({"hz": 1e6}, False)],
)
def test_one_counter_leaves_only_its_ticks_and_its_rate_open(tmp_path, changes, one_way, has_index):
    clocks = Clocks(seconds=10, **changes)
    evidence = clocks.arrivals(500) if one_way else None
    summary, true_ns = merged_device(tmp_path, clocks, clocks.instants(200), 400, evidence)
    if not has_index:
        (tmp_path / "out" / INDEX).unlink()

    (link,) = unwarp.order(tmp_path / "out/log", rule=RULE).links

    for each in (summary, link):
        assert widths(each, true_ns).max() <= 2.01 * SECOND / clocks.hz + 4 + 10 * (not has_index)


@pytest.mark.parametrize(
    "changes",
    [
        {"steps": {5.03: 30 * MS}},
        {"steps": {5.03: -30 * MS}},
        {"steps": {5.03: 30 * MS}, "bits": 30},
        {"resets": {5.03: 0}},
        {"resets": {5.03: 0}, "bits": 30},
        {"slews": {(4, 5): 50_000}},
    ],
    ids=str,
)
def test_a_latency_across_a_break_holds_the_truth_and_others_stay_narrow(tmp_path, changes):
    clocks = Clocks(seconds=10, **changes)
    starts = np.arange(1, 1400) * 7 * MS
    _, true_ns = merged_device(tmp_path, clocks, starts, 6 * MS + 13)

    result = unwarp.order(tmp_path / "out", rule=RULE, pairs=tmp_path / "pairs.csv")

    ids = np.loadtxt(tmp_path / "pairs.csv", int, delimiter=",", skiprows=1, usecols=0)
    true_ns[true_ns < 0] = 6 * MS + 13  # a step back takes no time away
    rate = 0.21 if "slews" in changes else 0.0041
    assert np.median(widths(result.links[0], true_ns[ids])) <= 6 * MS * rate


def test_laps_that_are_undecided_narrow_nothing(tmp_path):
    clocks = Clocks(seconds=20, bits=27)
    link, true_ns = merged_device(tmp_path, clocks, clocks.instants(50, 8, 10), 400)

    assert widths(link, true_ns).min() > WIDE


def test_a_counter_that_may_stop_bounds_only_the_least(tmp_path):
    clocks = Clocks(seconds=10)
    starts, limits = clocks.instants(50), Limits(min_speed=0)
    link, true_ns = merged_device(tmp_path, clocks, starts, 400, limits=limits)

    assert widths(link, true_ns).min() > 400
    assert link.least_ns.min() > 380


def test_a_folder_merged_again_or_with_damaged_maps_keeps_true_intervals(tmp_path):
    clocks = Clocks(seconds=10, hz=1e6)
    _, true_ns = merged_device(tmp_path, clocks, clocks.instants(100), 400)
    rows = np.arange(11) * SECOND + EPOCH_NS
    samples = table(tmp_path / "again.csv", ticks=rows, before_ns=rows - 1, after_ns=rows + 1)
    first = write_host(tmp_path / "first", [(0, 0, 0, 0), (SECOND, 0, 0, 0)])
    unwarp.merge(first, unwarp.Host(tmp_path / "out", samples=samples), output=tmp_path / "again")
    shutil.copytree(tmp_path / "again", tmp_path / "released")
    (tmp_path / "released" / INDEX).unlink()
    (tmp_path / "out/unwarp/log.json").write_text("{")

    for name in ("again", "released", "out"):
        assert np.median(widths(*unwarp.order(tmp_path / name, rule=RULE).links, true_ns)) > 3000


@pytest.mark.parametrize(("digits", "to"), [(9, None), (6, None), (6, "ctf")])
def test_a_moved_capture_bounds_its_own_service_times(tmp_path, digits, to):
    client, server = conversation()
    asks = server[::2]
    true_ns = np.random.default_rng(0).integers(2000, 9000, len(asks))
    for ask, took_ns in zip(asks, true_ns.tolist(), strict=True):
        server.append(Seen(ask.true_ns + took_ns, replace(ask.packet, protocol="udp"), True))
    save(tmp_path / "a.pcap", client)
    save(tmp_path / "b.pcap", server, warped(3 * SECOND + 17, 40), digits=digits)
    paths = tmp_path / "a.pcap", tmp_path / "b.pcap"
    unwarp.merge(*paths, output=tmp_path / "out", to=to)

    (link,) = unwarp.order(tmp_path / "out/b.pcap", rule="tcp < udp by id").links

    assert widths(link, true_ns).max() <= 2.01 * 10 ** (9 - digits) + 42


def test_the_tick_of_an_unmoved_clock_leaves_a_budget_undecided(tmp_path):
    sent = np.cumsum(np.random.default_rng(0).integers(10**4, 10**6, 300))
    ends = [(at + 700 * kind, kind, n + 1) for n, at in enumerate(sent.tolist()) for kind in (0, 1)]
    host = write_host(tmp_path / "host", [(at // 1000 * 1000, n, kind, n) for at, kind, n in ends])

    rule = "net_dev_queue < net_if_receive_skb by skbaddr"
    result = unwarp.order(host, rule=rule, budget=500)

    assert widths(result.links[0], 700).max() < 2000
    assert (result.within, result.over) == (0, 0)


def messages(folder, *names):
    """Return how the segments between two merged hosts are judged, and their true latencies."""
    paths, file = [folder / "out" / name for name in names], folder / "pairs.csv"
    (link,) = unwarp.order(*paths, rule="tcp", pairs=file, force=True).links
    true_ns = Counter()
    for event in unwarp.open(*paths):
        if seq := re.search(r"'seq': (\d+)", str(event.fields)):
            true_ns[int(seq[1])] += event.fields["skbaddr"] * (1 if "receive" in event.name else -1)
    seqs = np.loadtxt(file, int, delimiter=",", skiprows=1, usecols=0)
    return link, np.array([true_ns[seq] for seq in seqs])


def test_two_hosts_behind_a_slow_link_are_compared_by_their_own(tmp_path):
    floors_ns = {("a", "b"): 5 * MS, ("b", "a"): 5 * MS, ("b", "c"): 20_000, ("c", "b"): 20_000}
    hosts = simulate_hosts(tmp_path, floors_ns, seconds=4, messages=300)
    unwarp.merge(*hosts, output=tmp_path / "out", limits=Limits(no_daemon=True))

    link, true_ns = messages(tmp_path, "b", "c")

    assert np.median(widths(link, true_ns)) < 50_000


@pytest.mark.parametrize("has_index", [True, False])
def test_retimed_events_are_compared_by_their_counter_and_not_their_records(tmp_path, has_index):
    clocks = Clocks(seconds=4, hz=1e9, first_ticks=0, first_ns=0)
    starts = np.arange(1, 300) * 13 * MS
    ends = [(starts, 0), (starts + 400, 1)]
    rows = [
        (recorded_ns, ticks, kind, 2 * n + 2)
        for at, kind in ends
        for n, (recorded_ns, ticks) in enumerate(
            zip(at + 9000 * kind + clocks.delays(1)[0] + at % 977, clocks.ticks(at), strict=True)
        )
    ]
    with unwarp.Recorder(tmp_path / "host") as recorder:
        events = [recorder.event(name, id="u32", ticks="u64") for name in ("start", "done")]
        now_ns = recorder.now_ns()
        for recorded_ns, ticks, kind, number in sorted(rows):
            events[kind].at(now_ns + int(recorded_ns), id=number, ticks=int(ticks))
    device = Device(retime="*(ticks)", hz=1e9, limits=Limits(max_latency_ns=30 * MS))
    unwarp.merge(tmp_path / "host", devices=device, output=tmp_path / "out")
    if not has_index:
        (tmp_path / "out" / INDEX).unlink()

    (link,) = unwarp.order(tmp_path / "out", rule=RULE).links

    assert (widths(link, 400).max() <= 6) == has_index


def test_an_index_of_version_1_still_opens(tmp_path):
    clocks = Clocks(seconds=3, hz=1e9)
    _, true_ns = merged_device(tmp_path, clocks, clocks.instants(20), 400)
    shutil.copy(Path(__file__).with_name("stamps-version-1.json"), tmp_path / "out" / INDEX)

    assert widths(*unwarp.order(tmp_path / "out", rule=RULE).links, true_ns).max() <= 6


def test_two_hosts_that_hang_on_the_reference_are_compared_by_their_own_link(tmp_path):
    floors_ns = {("a", "b"): MS, ("b", "a"): MS, ("a", "c"): MS, ("c", "a"): MS}
    floors_ns |= {("b", "c"): 20_000, ("c", "b"): 20_000}
    hosts = simulate_hosts(tmp_path, floors_ns, seconds=4, messages=300)
    unwarp.merge(*hosts, output=tmp_path / "out", limits=Limits(no_daemon=True))

    near = widths(*messages(tmp_path, "b", "c"))
    (tmp_path / "out/unwarp/links.jsonl").unlink()
    far = widths(*messages(tmp_path, "b", "c"))

    assert np.median(near) < 50_000
    assert np.median(far) > MS
