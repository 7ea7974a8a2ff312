"""Steps, slews, resets, wrong rows and wrong limits are reported, and the bounds still hold."""

from functools import partial

import numpy as np
import pytest

import unwarp
from support.drifting import MS, SECOND, TODAY, US, Clocks
from unwarp import Evidence
from unwarp.clock.diagnoses import LATENCY
from unwarp.clock.summary import notes

SEEDS = range(4)
sync = partial(unwarp.sync, no_daemon=True)


def evidence_of(clocks, kind):
    return {"samples": clocks.samples, "messages": lambda: clocks.messages(2000)}[kind]()


def codes(clock_map):
    return [finding.code for finding in clock_map.findings]


@pytest.mark.parametrize("kind", ["samples", "messages"])
@pytest.mark.parametrize("step_ns", [2 * MS, -2 * MS, 3600 * SECOND, -30 * SECOND])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_step_of_the_reference_makes_one_cut(kind, step_ns, shuffled):
    clocks = Clocks(steps={50.04: step_ns})
    evidence = evidence_of(clocks, kind)
    rows = clocks.random.permutation(len(evidence)) if shuffled else slice(None)

    clock_map = sync(evidence[rows], 125e6)

    (cut,) = clock_map.cuts
    assert (cut.kind, codes(clock_map)) == ("step", ["clock-step"])
    assert abs(cut.jump_ns - step_ns) < 30 * US
    outcome = clocks.judge(clock_map, clocks.instants(20_000))
    assert outcome.outside == 0
    assert np.percentile(outcome.widths, 98) < (2 if kind == "samples" else 120) * US


@pytest.mark.parametrize("step_ns", [50 * MS, -50 * MS])
def test_messages_in_flight_across_a_step_do_not_multiply_the_cut(step_ns):
    for seed in SEEDS:
        clocks = Clocks(seed, seconds=2, steps={1: step_ns})

        clock_map = sync(clocks.messages(20_000), 125e6)

        assert len(clock_map.cuts) == 1
        assert clocks.judge(clock_map, clocks.instants(20_000)).outside == 0


def test_a_burst_of_wrong_pairs_in_dense_traffic_is_no_cut():
    clocks = Clocks(seconds=1)
    sent = Clocks(seconds=1).instants(50_000)
    burst = np.flatnonzero((sent > 500 * MS) & (sent < 501 * MS)).tolist()

    clock_map = sync(clocks.messages(50_000, dict.fromkeys(burst, 300 * US)), 125e6)

    assert (len(burst) > 30, codes(clock_map), clock_map.cuts) == (True, ["rejected-evidence"], ())
    assert clocks.judge(clock_map, clocks.instants(3000)).outside == 0


def test_setting_the_date_costs_no_precision():
    clocks = Clocks(first_ns=SECOND, steps={50.04: TODAY})

    outcome = clocks.judge(sync(clocks.samples(), 125e6), clocks.instants(2000))

    assert outcome.outside == 0
    assert np.percentile(outcome.errors, 99) < 100


@pytest.mark.parametrize("kind", ["samples", "messages"])
@pytest.mark.parametrize("bits", [64, 32])
@pytest.mark.parametrize("value", [0, 2**41 + 5 * 10**8])
def test_a_reset_backwards_or_forwards_makes_one_cut(kind, bits, value):
    for seed in SEEDS:
        clocks = Clocks(seed, bits=bits, first_ticks=1000, resets={41.33 + seed: value})

        clock_map = sync(evidence_of(clocks, kind), 125e6, bits=bits)

        outcome = clocks.judge(clock_map, clocks.instants(20_000))
        assert (len(clock_map.cuts), outcome.outside) == (1, 0)
        assert np.percentile(outcome.widths, 95) < (2 if kind == "samples" else 120) * US


def test_a_reset_shows_in_arrivals_alone_but_a_backlog_is_not_one():
    reset, steady = Clocks(resets={40: 0}), Clocks()
    at = steady.instants(3000)
    flushed = np.where(np.arange(3000) % 2, at + 50 * US, (at // (5 * SECOND) + 1) * 5 * SECOND)

    assert codes(sync(reset.arrivals(3000), 125e6)) == ["clock-reset"]
    assert codes(sync(Evidence.arrivals(steady.ticks(at), flushed + TODAY), 125e6)) == []


@pytest.mark.parametrize("step_ns", [2 * MS, -2 * MS, -300 * MS])
@pytest.mark.parametrize("longest_ns", [None, 30 * MS])
def test_a_step_shows_in_the_least_delay_of_arrivals(step_ns, longest_ns):
    clocks = Clocks(steps={50.04: step_ns})

    clock_map = sync(clocks.arrivals(10_000), 125e6, max_latency_ns=longest_ns)

    outcome = clocks.judge(clock_map, clocks.instants(5000))
    assert (len(clock_map.cuts), clock_map.rejected_rows, outcome.outside) == (1, 0, 0)
    assert np.percentile(outcome.errors, 98) < 40 * US


def test_a_queue_that_stands_for_a_while_is_not_a_step():
    evidence = Clocks().arrivals(10_000)
    evidence.after_ns[3000:6000] += 5 * MS

    assert codes(sync(evidence, 125e6)) == []


def test_a_counter_that_steps_back_between_two_samples_leaves_repeated_values_undecided():
    clocks = Clocks(resets={50.3: 2**40 + int(49.7 * 125e6)})

    clock_map = sync(clocks.samples(1), 125e6)

    assert clocks.judge(clock_map, clocks.instants(5000, 48, 53)).outside == 0


def test_a_step_in_bare_pairs_is_found_but_a_stray_pair_is_not_one():
    stepped, evidence = Clocks(steps={50.1: 30 * MS}), Clocks().pairs(200)
    evidence.before_ns[77] += 30 * MS

    assert codes(sync(stepped.pairs(200), 125e6)) == ["clock-step"]
    assert codes(sync(evidence, 125e6)) == []


@pytest.mark.parametrize("rows", [(0, 700, 1999), (500, 501, 502), tuple(range(5, 2000, 97))])
def test_wrongly_matched_messages_are_rejected_without_a_cut(rows):
    for seed in SEEDS:
        clocks = Clocks(seed)
        early_ns = {row: int(10 ** clocks.random.uniform(5.7, 8)) for row in rows}

        clock_map = sync(clocks.messages(2000, early_ns), 125e6)

        (finding,) = clock_map.findings
        assert (finding.code, clock_map.cuts) == ("rejected-evidence", ())
        named = {place.values["row"] - 1 for place in finding.places}
        assert set(rows) <= named
        assert len(named) <= len(rows) + 2  # a conflict at either end may blame both parties
        outcome = clocks.judge(clock_map, clocks.instants(3000))
        assert outcome.outside == 0
        assert outcome.median_width < 70 * US


def test_wrong_messages_do_not_hide_a_step_or_add_to_it():
    clocks = Clocks(steps={50: -15 * MS})

    clock_map = sync(clocks.messages(2000, {300: 9 * MS, 950: 70 * MS, 1500: MS}), 125e6)

    assert (len(clock_map.cuts), clock_map.rejected_rows) == (1, 3)
    assert clocks.judge(clock_map, clocks.instants(5000)).outside == 0


@pytest.mark.parametrize("bits", [64, 32])
def test_failed_reads_are_rejected(bits):
    clocks = Clocks(bits=bits)
    evidence = clocks.samples()
    evidence.ticks[[100, 400]] = [-1, 0]
    evidence.ticks[600] += 10_000
    evidence.after_ns[800] = evidence.before_ns[800] - 1

    clock_map = sync(evidence, 125e6, bits=bits)

    (finding,) = clock_map.findings
    assert {place.values["row"] for place in finding.places} == {101, 401, 601, 801}
    outcome = clocks.judge(clock_map, clocks.instants(3000))
    assert outcome.outside == 0
    assert outcome.widths.max() < 2 * US


def test_two_messages_that_contradict_each_other_make_a_cut_since_neither_is_the_stray():
    clock_map = sync(Evidence.messages([True, False], [5000, 20], [10, 1000]), 1e9)

    assert (len(clock_map.cuts), clock_map.rejected_rows) == (1, 0)


def test_rows_of_garbage_are_rejected_before_they_overflow():
    clocks = Clocks()
    evidence = clocks.arrivals(500)
    evidence.ticks[100], evidence.after_ns[200] = 0x7EADBEEF_DEADBEEF, -(2**63) + 5

    clock_map = sync(evidence, 125e6)

    assert (clock_map.cuts, clock_map.rejected_rows) == ((), 2)
    assert clocks.judge(clock_map, clocks.instants(500)).median_error < 50 * US


def test_a_reference_that_steps_and_steps_back_is_not_taken_for_wrong_rows():
    clocks = Clocks(steps={50.04: 5 * MS, 50.64: -5 * MS})

    clock_map = sync(clocks.samples(), 125e6)

    assert (len(clock_map.cuts), clock_map.rejected_rows) == (2, 0)
    assert clocks.judge(clock_map, clocks.instants(3000, 49, 52)).outside == 0


@pytest.mark.parametrize("kind", ["samples", "messages", "arrivals"])
@pytest.mark.parametrize("hz", [124e6, 100e6, 1e9])
def test_a_wrong_nominal_rate_is_named_once_with_the_measured_one(kind, hz):
    clocks = Clocks()

    clock_map = sync(clocks.arrivals(2000) if kind == "arrivals" else evidence_of(clocks, kind), hz)

    (finding,) = clock_map.findings
    assert (finding.code, finding.verdict, clock_map.cuts) == ("clock-rate", "fault", ())
    assert "125,004," in finding.places[0].detail
    outcome = clocks.judge(clock_map, clocks.instants(2000))
    assert (outcome.outside, outcome.median_error < 40 * US) == (0, True)


def test_a_counter_that_halts_unannounced_gives_no_heap_of_cuts():
    host_ns = np.arange(500) * 10**8
    ticks = np.cumsum(np.random.default_rng(1).integers(10**6, 10**8, 500))

    clock_map = sync(Evidence.samples(ticks, host_ns, host_ns + 900), 1e9)

    assert [(f.code, f.count) for f in clock_map.findings] == [("clock-rate", 1), ("clock-step", 1)]
    assert clock_map.cuts == ()


def test_a_rate_change_limit_that_is_too_tight_cuts_the_map_and_is_widened_openly():
    clocks = Clocks()

    clock_map = sync(clocks.samples(), 125e6, max_rate_change_ppb_s=200)

    assert codes(clock_map) == ["clock-step"]
    assert len(clock_map.cuts) > 10
    assert "6,400 ppb/s" in notes(clock_map)[-1]
    assert clocks.judge(clock_map, clocks.instants(5000)).outside == 0


def test_one_wrap_of_arrivals_is_not_taken_for_a_queue():
    clocks = Clocks(hz=1e9, bits=29, seconds=0.8, first_ticks=0)

    assert sync(clocks.arrivals(200), 1e9).limits.bits == 29


@pytest.mark.parametrize(("bits", "seconds"), [(32, 40), (32, 100), (24, 100)])
def test_a_width_that_is_stated_too_large_is_named_once(bits, seconds):
    clock_map = sync(Clocks(bits=bits, seconds=seconds).samples(), 125e6, bits=64)

    (finding,) = clock_map.findings
    assert (finding.verdict, finding.count) == ("fault", 1)
    assert f"--bits {bits}" in finding.places[0].detail


def test_a_gap_too_long_to_count_laps_is_reported_unless_the_rate_limit_decides():
    clocks = Clocks(hz=1e6, bits=16, seconds=400, ppm=10, wander_ppm=1)
    samples = clocks.samples(20)
    evidence, events = Evidence.combined([samples[:1000], samples[7000:]]), clocks.instants(10**5)

    loose = sync(evidence, 1e6, bits=16)
    tight = sync(evidence, 1e6, bits=16, max_rate_error_ppm=20)

    assert (codes(loose), codes(tight)) == (["undecided-lap"], [])
    assert clocks.judge(loose, events).outside == clocks.judge(tight, events).outside == 0
    assert clocks.judge(tight, events).widths.max() < 10 * MS


@pytest.mark.parametrize(("stated_ns", "is_false"), [(20_000, False), (45_000, True)])
def test_a_false_least_latency_does_not_pass_for_a_slew(stated_ns, is_false):
    rng = np.random.default_rng(2)
    sent = np.sort(rng.integers(0, 40 * 10**9, 300))
    evidence = Evidence.messages(np.arange(300) % 2, sent, sent + rng.integers(25_000, 35_000, 300))

    clock_map = unwarp.sync(evidence, hz=10**9, min_latency_ns=stated_ns)

    assert [f.id for f in clock_map.findings if f.verdict.is_bad] == [LATENCY.id] * is_false
