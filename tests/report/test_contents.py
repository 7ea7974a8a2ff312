"""What goes into a report, and that it stays small."""

import pickle
import re
import time
from collections import defaultdict
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import network
import unwarp
from support import needs
from support.ctf import Event, Trace, packet, packets_of
from support.report import data_of, fields_of, text_of, typed
from unwarp.formats.ctf import recorded_clock
from unwarp.formats.find import open_traces
from unwarp.report.html import page, stretches
from unwarp.report.html.density import Density

MS = 1_000_000


@given(st.lists(st.lists(st.integers(-(2**63) + 1, 2**63 - 1) | st.integers(0, 300))))
def test_each_event_is_counted_in_the_bin_of_its_time(batches):
    density, other = Density(8), Density(4)
    for number, times in enumerate(batches):
        (other if number % 2 else density).add(np.array(times, np.int64))
    density.join(other)

    bins = defaultdict(list)
    for time_ns in sorted(time_ns for times in batches for time_ns in times):
        bins[time_ns >> density.shift].append(time_ns)
    counted = np.column_stack([density.firsts_ns, density.lasts_ns, density.counts]).tolist()
    assert counted == [[own[0], own[-1], len(own)] for own in bins.values()]
    assert len(counted) <= 8


@given(
    st.lists(st.integers(0, 2**63 - 10**10) | st.integers(0, 200), min_size=1, max_size=60),
    st.lists(st.integers(-(2**63) + 1, 2**63 - 1) | st.integers(0, 200), min_size=1, max_size=4),
)
def test_the_events_nearest_to_the_anchors_are_chosen(tmp_path_factory, times, anchors):
    trace = Trace(tmp_path_factory.mktemp("trace"))
    trace.stream(*packets_of(sorted(times), 7))
    (opened,) = open_traces([trace.folder])
    with mock.patch.object(stretches, "MOST_EVENTS", 10):
        chosen = stretches.around(opened.streams, anchors, stretches.ALL)

    distances = [min(abs(time_ns - anchor) for anchor in anchors) for time_ns in times]
    too_far = [*sorted(distances), *[2**64] * 11][10]
    assert stretches.inside(np.array(times), chosen).tolist() == [d < too_far for d in distances]


def recorded(folder, count):
    with unwarp.Recorder(folder) as recorder:
        ids = np.random.default_rng(1).integers(0, 2**63, count)
        recorder.event("tick", id="u64").at(np.arange(count) * 1000, id=ids)
    unwarp.check(folder, html=folder.with_suffix(".html"))
    return folder.with_suffix(".html"), ids


def test_up_to_the_limit_every_event_is_there(tmp_path):
    report, ids = recorded(tmp_path / "trace", 200_000)

    assert [int(line.rpartition("id=")[2]) for line in fields_of(report)] == ids.tolist()
    assert (np.diff(data_of(report)["events"]["time"]) == 1000).all()
    assert "only counted" not in text_of(report)


def test_beyond_the_limit_the_others_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(stretches, "MOST_EVENTS", 1000)
    report, _ = recorded(tmp_path / "trace", 100_000)

    assert data_of(report)["bins"]["count"].sum() == 100_000
    assert "holds 1,000 of the 100,000 events" in text_of(report)


def test_long_fields_are_cut_to_keep_the_size(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "_MOST_BYTES", 200_000)
    trace, rng = Trace(tmp_path / "t", classes=(("e", "string s;"),)), np.random.default_rng(1)
    texts = [rng.bytes(500).hex() for _ in range(500)]
    trace.stream(packet([Event(n, n, payload=f"{s}\0".encode()) for n, s in enumerate(texts)]))

    unwarp.check(trace.folder, html=tmp_path / "report.html")

    assert 150_000 < (tmp_path / "report.html").stat().st_size <= 200_000
    for line, text in zip(fields_of(tmp_path / "report.html"), texts, strict=True):
        assert (text[:100] in line, line[-1]) == (True, "…")


def test_lanes_hold_every_loss_and_packet_however_many(tmp_path):
    trace = Trace(tmp_path / "trace", clock="freq = 1000000000; offset_s = 1800000000;")
    trace.stream(*(packet([n * MS + 1, n * MS + 9], discarded=3 * n) for n in range(2000)))

    unwarp.check(trace.folder, html=tmp_path / "report.html")

    (lane,) = data_of(tmp_path / "report.html")["lanes"]
    packets, losses = (np.array(lane[name]).astype(np.int64) for name in ("packets", "losses"))
    assert len(packets) <= 512
    assert packets[:, 2:].sum(axis=0).tolist() == [2000, 4000]
    assert (losses[[0, -1], [0, 1]] - 1_800_000_000 * 10**9).tolist() == [9, 1999 * MS + 9]
    assert losses[:, 3].sum() == 3 * 1999


def test_damage_is_drawn_at_the_last_event_before_it(tmp_path):
    trace = Trace(tmp_path / "trace")
    trace.stream(packet([0, 200 * MS]), name="a")
    file = trace.stream(*packets_of([n * MS for n in range(100)], 10), name="b")
    file.write_bytes(file.read_bytes()[: trace.offsets["b"][55] + 3])

    unwarp.check(trace.folder, html=tmp_path / "report.html")

    (pin,) = data_of(tmp_path / "report.html")["targets"].values()
    assert (pin["code"], pin["lanes"]) == ("truncated", [1])
    assert 49 * MS <= int(pin["time"]) <= 55 * MS


@pytest.mark.parametrize("stretch", [16_384, 16])
def test_a_recording_shows_its_cpus_and_devices(tmp_path, monkeypatch, stretch):
    monkeypatch.setattr(recorded_clock, "_STRETCH", stretch)
    with unwarp.Recorder(tmp_path / "trace") as recorder:
        recorder.event("tick", id="u32")(id=1)
        fpga, start_ns = recorder.device("fpga", hz=1e9), time.monotonic_ns() - 1000 * MS
        for elapsed_ns in range(0, 1000 * MS + 1, 10 * MS):  # its counter is 50 ppm slow
            read_ns = start_ns + elapsed_ns
            fpga.add_sample(elapsed_ns - elapsed_ns // 20_000, read_ns - 100, read_ns + 100)
        fpga.event("done", id="u32").at(500 * MS, id=1)

    unwarp.check(tmp_path / "trace", html=tmp_path / "report.html")

    assert "<h3><code>cpu_" in (tmp_path / "report.html").read_text()
    ends = [clock["stretches"][-1] for clock in data_of(tmp_path / "report.html")["clocks"]]
    assert pytest.approx(50_000, abs=500) in [end["offset"][-1] for end in ends]


def test_a_moved_hosts_finding_is_drawn_where_its_events_went(tmp_path):
    Trace(tmp_path / "a").stream(packet([0, 1000 * MS]))
    times = [5000 * MS + n * MS for n in range(1001)]
    times.insert(702, times.pop(700))
    Trace(tmp_path / "b").stream(*packets_of(times, 91))
    rows = "".join(f"{(5000 + n) * MS},{n * MS},{n * MS + 100}\n" for n in range(0, 1001, 50))
    (tmp_path / "samples.csv").write_text("ticks,before_ns,after_ns\n" + rows)

    moved = unwarp.Host(tmp_path / "b", samples=tmp_path / "samples.csv")
    unwarp.merge(tmp_path / "a", moved, output=tmp_path / "out", html=tmp_path / "report.html")

    data = data_of(tmp_path / "report.html")
    (pin,) = data["targets"].values()
    assert data["lanes"][pin["lanes"][0]]["label"] == "b/chan_0"
    assert int(pin["time"]) == pytest.approx(700 * MS, abs=3 * MS)
    assert "moved 5 s earlier" in text_of(tmp_path / "report.html")
    assert sorted(data["events"]["stamped"]) == [0, 1000 * MS, *sorted(times)]


def test_a_wrapping_counter_is_shown_at_its_nominal_rate_as_stamped(tmp_path):
    Trace(tmp_path / "host").stream(packet([0, 3000 * MS]))
    counts = np.arange(0, 2_000_000, 10_000)  # of 1 MHz, and 100 ppm slow
    rows = "".join(
        f"{n % 2**18},{MS + n * 10_001 // 10},{MS + n * 10_001 // 10 + 900}\n" for n in counts
    )
    (tmp_path / "samples.csv").write_text("ticks,before_ns,after_ns\n" + rows)
    (tmp_path / "device.csv").write_text("ticks\n" + "".join(f"{n % 2**18}\n" for n in counts))
    flags = "--hz", "1e6", "--bits", "18", "--no-daemon"
    device = "--device", tmp_path / "device.csv", "--samples", tmp_path / "samples.csv"

    typed(
        "merge",
        tmp_path / "host",
        *device,
        *flags,
        "-o",
        tmp_path / "out",
        "--html",
        tmp_path / "a.html",
    )
    applied = "--apply", tmp_path / "device.csv", "--html", tmp_path / "b.html"
    printed = typed("sync", tmp_path / "samples.csv", *flags, *applied).stdout

    merged, synced = (data_of(tmp_path / name)["events"] for name in ("a.html", "b.html"))
    for events in (merged, synced):
        assert np.diff(events["stamped"][:200]).tolist() == [10 * MS] * 199
        assert events["stamp"][:200].tolist() == (counts % 2**18).tolist()
    columns = np.column_stack([synced[name] for name in ("time", "earliest", "latest")])
    assert (columns == np.loadtxt(printed.splitlines()[1:], int, delimiter=",")[:, 1:]).all()


@pytest.mark.parametrize("name", ["irq-race-false-wrap", "scaled-counter-wrap", "cpu-clock-skew"])
def test_a_repair_shows_the_times_of_its_input_and_of_its_copy(tmp_path, name):
    trace, match = needs.ROOT / "examples/faults" / name, "queue_push < queue_pop by item"

    unwarp.fix(
        trace, output=tmp_path / "out", match=[match] * ("skew" in name), html=tmp_path / "r.html"
    )

    events = data_of(tmp_path / "r.html")["events"]
    for column, path in (("stamped", trace), ("time", tmp_path / "out")):
        printed = typed("dump", path).stdout.splitlines()
        assert sorted(events[column]) == sorted(
            int(line.split()[0].replace(".", "")) for line in printed
        )
    assert "mended" in text_of(tmp_path / "r.html")


def test_rows_that_are_no_events_are_still_placed_and_reported(tmp_path, stepped_job):
    (tmp_path / "unnamed.csv").write_text("ticks,event\n5000000000,\n")
    (tmp_path / "signal.csv").write_text("Time [s],ready\n5.0,0\n5.5,0\n6.0,1\n7.0,0\n")

    for name in ("unnamed", "signal"):
        flags = "--hz", "1e9", "--bits", "64", "--html", tmp_path / f"{name}.html"
        done = typed(
            "sync", stepped_job / "samples.csv", *flags, "--apply", tmp_path / f"{name}.csv"
        )

    assert "The events are not shown" in text_of(tmp_path / "unnamed.html")
    printed = [int(line.split(",")[2]) for line in done.stdout.splitlines()[1:]]
    assert data_of(tmp_path / "signal.html")["events"]["time"].tolist() == printed[2:]


def test_messages_show_their_offset_and_how_many_went_backwards(tmp_path):
    sent_ns = np.arange(100) * 10 * MS  # the device is 5 s ahead, and a message takes 1 ms
    rows = [
        f"to_device,{ns},{ns + 5001 * MS}\nto_host,{ns + 5002 * MS},{ns + 3 * MS}\n"
        for ns in sent_ns
    ]
    (tmp_path / "in.csv").write_text("direction,send,receive\n" + "".join(rows))

    unwarp.sync(tmp_path / "in.csv", hz=1e9, html=tmp_path / "report.html")

    text = text_of(tmp_path / "report.html")
    assert "100 → 0 messages backwards" in text
    assert float(re.search(r"(\S+) s offset", text)[1]) == pytest.approx(-5, abs=1e-4)


def test_latencies_are_drawn_against_their_budget(fpga_job, tmp_path):
    result = unwarp.order(
        fpga_job / "merged",
        rule="app:submit < dma_start by id",
        budget="3us",
        html=tmp_path / "r.html",
    )

    text, (link,) = (tmp_path / "r.html").read_text(), result.links
    under, _, over = text.partition("<b>budget 3,000 ns</b>")
    counts = [re.findall(r'<i class="(\w+)" style="flex: (\d+)', side) for side in (under, over)]
    assert sum(int(n) for _, n in counts[0]) == (link.latencies_ns <= 3000).sum()
    assert [{kind for kind, _ in side} - {"undecided"} for side in counts] == [{"within"}, {"over"}]
    assert (
        sum(int(n) for side in counts for kind, n in side if kind == "undecided") == link.undecided
    )
    pairs = data_of(tmp_path / "r.html")["pairs"]
    assert (np.array([pairs["least"], pairs["most"]]) == [link.least_ns, link.most_ns]).all()


@pytest.mark.parametrize(
    ("routes", "wrong_ns", "advice"),
    [
        (network.chain(4), {(1, 2): 2 * MS}, "host002 to host001. Its round trip of 2.0"),
        ([*network.chain(3), (2, 3)], {}, "Messages from host003 to host002 would bound"),
    ],
)
def test_a_network_names_its_weakest_link(tmp_path, routes, wrong_ns, advice):
    paths, _ = network.write(tmp_path, network.Scenario(routes, 2, 100), 1, wrong_ns)

    unwarp.merge(*paths, match=network.RULE, output=tmp_path / "out", html=tmp_path / "r.html")

    assert advice in text_of(tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text().count("<circle") == 4


@pytest.mark.parametrize("name", ["check", "fix", "merge", "order", "sync"])
def test_results_show_in_a_notebook_and_stay_plain_values(tmp_path, stepped_job, name):
    trace, rule = needs.ROOT / "examples/faults/cpu-clock-skew", "queue_push < queue_pop by item"
    options = {"order": {"rule": rule}, "check": {}}.get(name, {"output": tmp_path / "out"})

    result = getattr(unwarp, name)(
        stepped_job / "samples.csv" if name == "sync" else trace, **options
    )

    assert f"&lt;title&gt;unwarp {name} " in result._repr_html_()
    assert vars(pickle.loads(pickle.dumps(result))).keys() == result.__dataclass_fields__.keys()
