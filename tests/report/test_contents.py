"""What goes into a report, and that it stays small."""

import time
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unwarp
from support import needs
from support.command import run
from support.ctf import Trace, packet, packets_of
from support.report import commands_of, data_of
from unwarp.formats.ctf import recorded_clock
from unwarp.report.html.density import Density

MS = 1_000_000


@given(st.lists(st.lists(st.integers(-(2**63) + 1, 2**63 - 1) | st.integers(0, 300))))
def test_each_event_is_counted_in_the_bin_of_its_time(batches):
    density, other = Density(8), Density(4)
    for number, times in enumerate(batches):
        (other if number % 2 else density).add(np.array(times, np.int64))
    density.join(other)

    counted = dict(zip(density.bins.tolist(), density.counts.tolist(), strict=True))
    assert counted == Counter(time >> density.shift for times in batches for time in times)
    assert len(counted) <= 8


def test_size_does_not_grow_with_the_trace(tmp_path):
    sizes = []
    for count in (20_000, 1_000_000):
        with unwarp.Recorder(tmp_path / f"{count}") as recorder:
            recorder.event("tick", id="u32").at(np.arange(count) * 1000, id=7)
        unwarp.check(tmp_path / f"{count}", html=tmp_path / f"{count}.html")
        sizes.append((tmp_path / f"{count}.html").stat().st_size)
        (view,) = data_of(tmp_path / f"{count}.html")["views"]
        assert view["events"] == count

    assert sizes[1] - sizes[0] < 20_000


def test_lanes_hold_every_loss_and_packet_however_many(tmp_path):
    trace = Trace(tmp_path / "trace", clock="freq = 1000000000; offset_s = 1800000000;")
    trace.stream(*(packet([n * MS + 1, n * MS + 9], discarded=3 * n) for n in range(2000)))

    unwarp.check(trace.folder, html=tmp_path / "report.html")

    (view,) = data_of(tmp_path / "report.html")["views"]
    packets, losses = (np.array(view["lanes"][0][name]) for name in ("packets", "losses"))
    assert view["origin"] == "1800000000.000000001"
    assert len(packets) <= 512
    assert packets[:, 2:].sum(axis=0).tolist() == [2000, 4000]
    assert (losses[0, 0], losses[-1, 1], losses[:, 3].sum()) == (8, 1999 * MS + 8, 3 * 1999)


def test_damage_is_drawn_at_the_last_event_before_it(tmp_path):
    trace = Trace(tmp_path / "trace")
    trace.stream(packet([0, 200 * MS]), name="a")
    file = trace.stream(*packets_of([n * MS for n in range(100)], 10), name="b")
    file.write_bytes(file.read_bytes()[: trace.offsets["b"][55] + 3])

    unwarp.check(trace.folder, html=tmp_path / "report.html")

    (pin,) = data_of(tmp_path / "report.html")["pins"].values()
    assert (pin["code"], pin["lane"]) == ("truncated", 1)
    assert 49 * MS <= pin["time"] <= 55 * MS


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
    (pin,) = data["pins"].values()
    assert data["lanes"][pin["lane"]]["label"] == "b/chan_0"
    assert pin["time"] == pytest.approx(700 * MS, abs=3 * MS)
    assert "moved 5 s earlier" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("inside", [False, True])
def test_the_offered_command_repairs_the_trace(tmp_path, inside):
    trace = Trace(tmp_path / "-it's my $trace")
    trace.stream(packet([1000 * n for n in (*range(50), 51, 52, 50, *range(53, 99))]))
    folder, path = (trace.folder, ".") if inside else (tmp_path, f"./{trace.folder.name}")
    run("check", path, "--html", tmp_path / "report.html", cwd=folder, status=1)

    (command,) = commands_of(tmp_path / "report.html")
    run(*command, cwd=folder)

    assert unwarp.check(folder / command[-1]).ok


def test_the_command_for_a_skewed_cpu_carries_the_rule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rule, trace = "queue_push < queue_pop by item", needs.shared("cases/cpu-clock-skew")
    assert not unwarp.check(trace, rules=[rule], html="report.html").ok

    run(*commands_of(tmp_path / "report.html")[0])

    assert unwarp.check("cpu-clock-skew-fixed", rules=[rule]).ok


def test_a_halting_counter_is_offered_limits_that_fit_it(tmp_path):
    host_ns = np.arange(100) * 100 * MS
    ticks = np.cumsum(np.random.default_rng(1).integers(30, 100, 100)) * MS
    rows = "".join(f"{t},{ns},{ns + 500}\n" for t, ns in zip(ticks, host_ns, strict=True))
    (tmp_path / "in.csv").write_text("ticks,before_ns,after_ns\n" + rows)
    (tmp_path / "events.csv").write_text(f"ticks\n{ticks[5]}\n")
    flags = "--hz", "1e9", "--bits", "48", "--apply", "events.csv", "--html", "report.html"
    assert "fault" in run("sync", "in.csv", *flags, cwd=tmp_path).stderr

    command = commands_of(tmp_path / "report.html")[0]
    summary = run(*command, cwd=tmp_path).stderr

    assert "48-bit" in summary
    assert "fault" not in summary


def test_a_merge_is_offered_again_with_its_rule_as_evidence(tmp_path):
    rule = "app:submit < dma_start < dma_done < app:complete by id"
    device = "--device", needs.FPGA_JOB / "fpga.bin", "--hz", "125e6", "--name-column", "kind"
    device += "--layout", "<ticks:u64,id:u32,kind:u16,_:u16", "--names", "1=dma_start,2=dma_done"
    device += "--samples", "app:clock_sample(ticks)", "--rule", rule
    outputs = "-o", "out", "--html", "report.html"
    run("merge", needs.FPGA_JOB / "trace", *device, *outputs, cwd=tmp_path, status=1)

    run(*commands_of(tmp_path / "report.html")[0], cwd=tmp_path)

    assert unwarp.check(tmp_path / "out", rules=[rule]).ok
