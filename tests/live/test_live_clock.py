"""The live clock against simulated clocks, and against the engine that fits a whole map."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import live_clock
import make_clocks
import unwarp
from clocks import limits_of
from support.drifting import MS, SECOND, TODAY, US, Clocks, Outcome
from unwarp import Evidence
from unwarp.time import OPEN_EARLY, OPEN_LATE


def fed(rows, hz=125e6, **limits):
    clock = unwarp.LiveClock(hz, **limits)
    clock.sample(rows.ticks, rows.before_ns, rows.after_ns)
    return clock


def until(rows, second, per_second=10):
    return rows[: int(second * per_second) + 1]


def judged(clock, clocks, instants, near_ns=None):
    return Outcome(clock.place(clocks.ticks(instants), near_ns), clocks.host(instants))


def codes(clock):
    return {finding.code: finding.count for finding in clock.findings}


def test_one_sample_gives_cones_of_the_rate_limit():
    clock = unwarp.LiveClock(1e6, max_rate_error_ppm=100)
    assert clock.place(5) == (OPEN_EARLY, OPEN_EARLY, OPEN_LATE)
    assert clock.sample(1000, TODAY, TODAY + 900) == []

    time_ns, earliest, latest = (each - TODAY for each in clock.place(1_001_000))

    assert type(time_ns) is int
    assert 0 <= 999_999 * 1000 / 1.0001 - earliest < 3
    assert 0 <= latest - (900 + 1_000_001 * 1000 / 0.9999) < 3
    assert abs(time_ns - (SECOND + 450)) <= 1


@pytest.mark.parametrize("stated", [True, False])
def test_an_fpga_is_placed_to_250_ns_from_past_samples_alone(stated):
    scenario = make_clocks.build("fpga-samples", 7)
    limits = limits_of(scenario) if stated else unwarp.Limits()

    figures = live_clock.score(scenario, limits)

    assert figures["p99"] < 250
    assert figures["outside"] == figures["findings"] == 0
    assert figures["width"] < (2 * US if stated else 2.2 * MS)


@pytest.mark.parametrize(
    ("name", "most_ns"),
    [("wrap-gap", 100), ("device-reset", 100), ("fpga-arrivals", 15 * US), ("tsc-stop", 40 * MS)],
)
def test_no_true_time_is_outside_in_the_other_scenarios(name, most_ns):
    scenario = make_clocks.build(name, 7)

    figures = live_clock.score(scenario, limits_of(scenario))

    assert figures["outside"] == 0
    assert figures["p50"] < most_ns
    assert figures["findings"] == (name == "device-reset")


@pytest.mark.parametrize("kind", ["samples", "messages", "arrivals"])
@pytest.mark.parametrize(
    "limits",
    [{}, {"no_daemon": True}, {"min_speed": 0.5}, {"min_speed": 0}, {"max_latency_ns": 21 * MS}],
    ids=str,
)
def test_bounds_hold_the_fitted_maps_and_little_more(kind, limits):
    clocks = Clocks(seconds=20)
    rows = clocks.samples(5) if kind == "samples" else getattr(clocks, kind)(200)
    rows = rows[clocks.random.permutation(len(rows))]
    ticks = np.append(clocks.ticks(clocks.instants(2000, -3, 23)), rows.ticks.view(np.uint64))

    _, earliest, latest = fed(rows, min_latency_ns=100, **limits).place(ticks)

    # Those are tested against a linear program, whose range they exceed by at most 8%.
    _, least, most = unwarp.sync(rows, 125e6, min_latency_ns=100, **limits).apply(ticks)
    assert ((earliest == OPEN_EARLY) == (least == OPEN_EARLY)).all()
    assert ((latest == OPEN_LATE) == (most == OPEN_LATE)).all()
    early, late = least != OPEN_EARLY, most != OPEN_LATE
    excess = np.append((least - earliest)[early], (latest - most)[late])
    if limits.get("no_daemon") and kind != "arrivals":
        assert (excess >= -0.02 * np.tile(most - least, 2) - 2).all()
        assert np.median((latest - earliest) / (most - least)) < 1.1
    elif limits.get("no_daemon"):
        assert excess.min() >= -2
    else:
        assert np.abs(excess).max() <= 4


@given(
    seed=st.integers(0, 10**6),
    hz=st.sampled_from([1000, 32768, 19.2e6, 1e9, 3.3e9]),
    ppm=st.floats(-400, 400),
    first_ticks=st.sampled_from([0, TODAY, 2**63 - 10**5, 2**64 - 10**5]),
    count=st.sampled_from([1, 2, 5, 46, 3000]),
    kind=st.sampled_from(["samples", "messages", "arrivals"]),
    no_daemon=st.booleans(),
)
def test_true_times_lie_within_the_bounds(seed, hz, ppm, first_ticks, count, kind, no_daemon):
    clocks = Clocks(seed, hz, seconds=30, ppm=ppm, first_ticks=first_ticks)
    rows = clocks.samples(count / 30) if kind == "samples" else getattr(clocks, kind)(count)
    clock, events = unwarp.LiveClock(hz, no_daemon=no_daemon), clocks.instants(300, -2, 32)

    for part in np.array_split(np.arange(len(rows)), 4):
        assert not clock.sample(rows.ticks[part], rows.before_ns[part], rows.after_ns[part])
        outcome = judged(clock, clocks, events)
        assert outcome.outside == 0
        assert (np.diff(outcome.placed.time_ns) >= 0).all()


def test_old_readings_keep_bounds_in_fixed_memory_and_recent_ones_keep_narrow_ones():
    clocks = Clocks(seconds=1000)
    clock = fed(clocks.samples(), no_daemon=True)

    old, recent = (judged(clock, clocks, clocks.instants(500, *s)) for s in ((0, 900), (997, 1000)))

    assert old.outside == recent.outside == 0
    assert old.widths.max() < 20 * MS
    assert recent.median_width < 1100
    assert recent.median_error < 80


def test_samples_keep_the_estimate_from_the_latency_of_arrivals():
    clocks = Clocks(seconds=40, wander_ppm=0.3)
    rows = Evidence.combined([clocks.samples(1), clocks.arrivals(20_000)])
    clock = fed(rows[np.argsort(rows.after_ns)])

    assert judged(clock, clocks, clocks.instants(500, 36, 40)).median_error < 500


@pytest.mark.parametrize("bits", [16, 24, 32])
def test_a_narrow_counter_is_placed_in_the_lap_nearest_the_newest_sample_or_a_rough_time(bits):
    clocks = Clocks(hz=2**bits / 2, seconds=30, bits=bits)
    clock = fed(clocks.samples(), clocks.hz, bits=bits)
    recent, old = clocks.instants(200, 29.1, 30.9), clocks.instants(200)

    for outcome in (
        judged(clock, clocks, recent),
        judged(clock, clocks, old, TODAY + old + 900 * MS),
    ):
        assert outcome.outside == 0
        assert outcome.widths.max() < 4 * MS
    assert not clock.findings


def test_a_gap_that_may_hide_a_lap_starts_afresh():
    clocks = Clocks(hz=1e6, seconds=60, bits=16)
    rows = clocks.samples(100)
    clock = fed(Evidence.combined([rows[:100], rows[-100:]]), 1e6, bits=16)

    assert codes(clock) == {"undecided-lap": 1}
    assert judged(clock, clocks, clocks.instants(50, 59.99, 60.02)).outside == 0


@pytest.mark.parametrize("step_ns", [-3600 * SECOND, -5 * MS, 5 * MS, 3600 * SECOND])
def test_a_step_starts_afresh_and_says_so_and_readings_on_both_sides_stay_bounded(step_ns):
    clocks = Clocks(seconds=20, steps={10.05: step_ns})
    rows = clocks.samples()
    clock = fed(until(rows, 10))

    (finding,) = clock.sample(rows.ticks[101], rows.before_ns[101], rows.after_ns[101])

    assert (finding.code, finding.places[0].values["row"]) == ("clock-step", 102)
    assert abs(finding.worst_ns - abs(step_ns)) < 100 * US
    assert judged(clock, clocks, clocks.instants(2000, 0, 10.2)).outside == 0
    assert not clock.sample(rows.ticks[102:], rows.before_ns[102:], rows.after_ns[102:])
    assert judged(clock, clocks, clocks.instants(2000)).outside == 0
    assert judged(clock, clocks, clocks.instants(200, 19, 20)).widths.max() < 500 * US
    assert clock.limits.max_rate_error_ppm == 2000


@pytest.mark.parametrize("kind", ["samples", "messages", "arrivals"])
def test_after_a_reset_each_reading_finds_its_run(kind):
    clocks = Clocks(seconds=20, resets={10.05: 0})
    clock = fed(clocks.samples() if kind == "samples" else getattr(clocks, kind)(4000))

    assert codes(clock) == {"clock-reset": 1}
    assert judged(clock, clocks, clocks.instants(2000)).outside == 0
    for span in (8, 10), (18, 20):
        assert judged(clock, clocks, clocks.instants(200, *span)).median_error < 50 * US


def test_a_reading_that_two_runs_hold_is_bounded_for_both_unless_one_is_far_nearer():
    clocks = Clocks(seconds=20, first_ticks=0, resets={10.05: 0})
    clock, events = fed(clocks.samples()), clocks.instants(200, 1, 2)

    assert judged(clock, clocks, events).outside == 0
    decided = judged(clock, clocks, events, clocks.host(events) + 100 * MS)
    assert decided.outside == 0
    assert decided.widths.max() < MS


def test_a_fast_slew_widens_the_limit_for_good():
    clocks = Clocks(seconds=20, slews={(10.05, 13): 80_000, (16, 17): -80_000})
    rows = clocks.samples()
    assert judged(fed(until(rows, 10.2)), clocks, clocks.instants(99, 10, 10.3)).outside == 0

    clock = fed(rows)

    assert codes(clock) == {"clock-step": 1, "clock-rate": 1}
    assert clock.limits.max_rate_error_ppm == 100_000
    assert judged(clock, clocks, clocks.instants(2000)).outside == 0
    assert judged(clock, clocks, clocks.instants(200, 18, 20)).median_error < 200


def test_a_wrong_rate_leaves_bounds_that_rest_on_order_alone():
    clocks = Clocks(seconds=20)

    clock = fed(clocks.samples(), 62.5e6)

    assert codes(clock) == {"clock-step": 2}
    outcome = judged(clock, clocks, clocks.instants(200, 1, 21))
    assert outcome.outside == 0
    assert outcome.median_error < 20 * US


def test_one_wrong_sample_is_outlived():
    clocks = Clocks(seconds=20)
    rows = clocks.samples()
    rows.before_ns[100] += 50 * MS
    rows.after_ns[100] += 50 * MS

    clock = fed(rows)

    assert set(codes(clock)) == {"clock-step"}
    assert clock.limits.max_rate_error_ppm == 2000
    outcome = judged(clock, clocks, clocks.instants(200, 12, 21))
    assert outcome.outside == 0
    assert outcome.median_width < 500 * US


def test_arrivals_that_stay_late_are_no_longer_bounded_by_the_earlier_ones():
    clocks = Clocks(seconds=20, steps={10: SECOND // 2})

    clock = fed(clocks.arrivals(4000))

    assert codes(clock) == {"clock-step": 1}
    assert judged(clock, clocks, clocks.instants(2000)).outside == 0


def test_unusable_samples_are_counted_and_change_nothing():
    clock = unwarp.LiveClock(1e9)
    clock.sample(0, 0, 100)
    before = clock.place(500)

    (finding,) = clock.sample([1, 2, 3], [9, OPEN_EARLY, 2**62], [8, OPEN_LATE, 2**62])

    assert (finding.code, finding.count) == ("rejected-evidence", 3)
    assert clock.place(500) == before


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: unwarp.LiveClock(0), "the counter's rate must be"),
        (lambda: unwarp.LiveClock(1e6, bits=65), "the counter's width"),
        (lambda: unwarp.LiveClock(1e6).sample(1, 1.5, 2), "before_ns must be one column of whole"),
        (lambda: unwarp.LiveClock(1e6).place([1, 2], [1]), "near_ns has 1 rows, but ticks has 2"),
    ],
)
def test_wrong_arguments_are_refused(call, words):
    with pytest.raises(unwarp.UnwarpError, match=words):
        call()


@given(
    seed=st.integers(0, 10**6),
    bits=st.sampled_from([2, 32, 64]),
    hz=st.sampled_from([1e-4, 1e6, 1e15]),
    no_daemon=st.booleans(),
)
def test_nonsense_still_gives_a_time_within_its_bounds(seed, bits, hz, no_daemon):
    random = np.random.default_rng(seed)
    ticks, before, width = random.integers(-(2**63), 2**63 - 1, (3, 600)) >> random.integers(
        0, 64, (3, 600)
    )
    before, after = np.where(width % 3, before, OPEN_EARLY), before + np.abs(width)
    clock = unwarp.LiveClock(hz, bits=bits, no_daemon=no_daemon)

    for part in np.array_split(np.arange(600), 6):
        clock.sample(ticks[part], before[part], after[part])
        time_ns, earliest, latest = clock.place(ticks)
        assert ((earliest <= time_ns) & (time_ns <= latest)).all()
