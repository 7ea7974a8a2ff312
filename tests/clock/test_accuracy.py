"""Estimates and widths on simulated clocks with a known truth, and on real evidence."""

import re
import subprocess

import numpy as np
import pytest

import clocks as benchmark
import make_clocks
import make_queues
import unwarp
from support.drifting import MS, SECOND, US, Clocks, Outcome
from support.needs import FPGA_JOB, program, shared
from unwarp import Evidence
from unwarp.clock.limits import Limits
from unwarp.clock.summary import notes
from unwarp.tables.evidence import read_evidence
from unwarp.time import OPEN_EARLY, OPEN_LATE


def column(path, number):
    return np.loadtxt(path, np.int64, delimiter=",", skiprows=1, usecols=number)


@pytest.mark.parametrize("name", make_clocks.SCENARIOS)
def test_each_scenario_meets_its_targets(name):
    for seed in (701, 702, 703):
        assert benchmark.misses(name, benchmark.score(make_clocks.build(name, seed))) == []


def test_a_message_that_only_a_slew_explains_goes_forwards():
    figures = benchmark.score(make_queues.build("sparse-slewed", 2018), Limits())

    assert (figures["rejected"] > 0, figures["backwards"], figures["outside"]) == (True, 0, 0)


@pytest.mark.parametrize("name", make_queues.SCENARIOS)
def test_queues_and_changes_of_route_invent_no_drift(name):
    for seed in (701, 702, 703):
        figures = benchmark.score(make_queues.build(name, seed), Limits())
        assert benchmark.queue_misses(name, figures) == []


def test_a_counter_that_stops_is_placed_as_well_as_by_interpolation():
    scenario = make_clocks.build("tsc-stop", 701)

    assert benchmark.score(scenario)["p99"] <= 1.01 * benchmark.baselines(scenario)["interpolate"]


def test_the_example_fpga_needs_only_its_nominal_rate():
    text = subprocess.check_output([program("babeltrace2"), FPGA_JOB / "trace"], text=True)
    rows = re.findall(r"ticks = (\d+), before_ns = (\d+), after_ns = (\d+)", text)

    clock_map = unwarp.sync(Evidence.samples(*np.array(rows, np.int64).T), 125e6, no_daemon=True)

    placed = clock_map.apply(column(FPGA_JOB / "fpga.csv", 0))
    outcome = Outcome(placed, column(FPGA_JOB / "truth.csv", 3))
    assert (len(rows), outcome.outside, clock_map.findings) == (199, 0, ())
    assert outcome.errors.max() <= 200
    assert outcome.median_width <= 1500


def test_a_long_run_keeps_following_fast_wander():
    clocks = Clocks(seconds=5000)

    outcome = clocks.judge(unwarp.sync(clocks.samples(), 125e6), clocks.instants(20_000))

    assert outcome.outside == 0
    assert np.percentile(outcome.errors, 99) < 70


def test_repeated_rows_do_not_pass_for_precision():
    clocks = Clocks()
    evidence = clocks.samples()

    clock_map = unwarp.sync(Evidence.combined([evidence] * 3), 125e6)

    assert clocks.judge(clock_map, clocks.instants(1000)).median_error < 25


def test_kinds_of_evidence_combine():
    clocks = Clocks()
    samples, events = clocks.samples(0.1), clocks.instants(1000)
    everything = [samples, clocks.arrivals(2000), clocks.messages(2000), clocks.pairs(20)]

    alone = clocks.judge(unwarp.sync(samples, 125e6), events)
    together = clocks.judge(unwarp.sync(everything, 125e6), events)

    assert alone.outside == together.outside == 0
    assert together.median_width < alone.median_width / 2
    assert together.median_error < 3 * US


def test_a_few_samples_remove_the_latency_floor_of_arrivals():
    clocks = Clocks()
    evidence = [clocks.samples(0.05), clocks.arrivals(30_000)]

    outcome = clocks.judge(unwarp.sync(evidence, 125e6), clocks.instants(1000))

    assert outcome.outside == 0
    assert outcome.median_error < 2 * US  # the floor is 25 us


def test_a_few_messages_between_two_cpus_find_their_skew():
    clocks = Clocks(hz=2e9, ppm=0, wander_ppm=0)
    sent, out = clocks.instants(120, 0, 0.0008), np.arange(120) % 2 == 0
    received = sent + clocks.random.integers(1500, 6000, 120)
    send = np.where(out, clocks.host(sent), clocks.ticks(sent).view(np.int64))
    receive = np.where(out, clocks.ticks(received).view(np.int64), clocks.host(received))

    outcome = clocks.judge(unwarp.sync(Evidence.messages(out, send, receive), 2e9), sent)

    assert outcome.outside == 0
    assert outcome.errors.max() < 400
    assert outcome.widths.max() < 4000


def test_bare_pairs_give_an_estimate_and_claim_no_bound():
    clocks = Clocks(wander_ppm=0.1)

    clock_map = unwarp.sync(clocks.pairs(500), 125e6)

    outcome = clocks.judge(clock_map, clocks.instants(1000))
    assert outcome.errors.max() < 25 * US
    assert set(outcome.placed.earliest_ns) == {OPEN_EARLY}
    assert set(outcome.placed.latest_ns) == {OPEN_LATE}
    assert "no bound" in notes(clock_map)[0]


def test_one_way_evidence_says_that_the_latency_floor_is_unknown():
    assert "latency floor is unknown" in notes(unwarp.sync(Clocks().arrivals(9), 125e6))[0]


def test_real_tcp_segments_all_arrive_after_they_left():
    evidence, _ = read_evidence(shared("two-clocks/scp-two-vms.csv"))

    clock_map = unwarp.sync(evidence, 1e9)

    time_ns, earliest, latest = clock_map.apply(evidence.ticks)
    assert (len(evidence), clock_map.findings) == (46, ())
    assert ((evidence.before_ns <= time_ns) & (time_ns <= evidence.after_ns)).all()
    assert np.ptp(time_ns - evidence.ticks) < 60 * US  # 500 ppm of 0.118 s
    assert (latest - earliest).max() < 0.4 * MS


@pytest.mark.parametrize("stream", ["markers", "eeg"])
def test_the_reset_in_a_real_recording_is_found_and_its_events_are_mapped(stream):
    path = shared(f"two-clocks/lsl-reset-{stream}-offsets.csv")
    device, host = column(path, 0), column(path, 1)
    events = column(shared("two-clocks/lsl-reset-markers-events.csv"), 0)

    clock_map = unwarp.sync(path)

    (cut,) = clock_map.cuts
    assert cut.kind == "reset"
    assert max(abs(cut.begin_ns - host[81]), abs(cut.end_ns - host[82])) < SECOND // 1000
    time_ns = clock_map.apply(events).time_ns
    for rows, own in ((slice(82), slice(91)), (slice(82, None), slice(91, None))):
        offsets = np.interp(events[own], device[rows], host[rows] - device[rows])
        assert np.abs(time_ns[own] - events[own] - offsets).max() < 400 * US
