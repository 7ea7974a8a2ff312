"""The bounds against a linear program, and against figures worked by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

import unwarp
from support.drifting import MS, SECOND, TODAY, US, Clocks
from unwarp import Evidence, Limits
from unwarp.time import OPEN_EARLY, OPEN_LATE


def extremes_by_linear_program(evidence, limits, probes):
    """Return the least and greatest offset at each probe, for a counter of nanoseconds.

    The unknowns are the offsets, in ns, on a grid that has a point every 0.1 s.
    """
    grid = np.unique([*evidence.ticks, *probes, *range(probes[0], probes[-1], 100 * MS)])
    lows, highs = np.full(len(grid), -np.inf), np.full(len(grid), np.inf)
    for ticks, before, after in zip(
        evidence.ticks, evidence.before_ns, evidence.after_ns, strict=True
    ):
        at = np.searchsorted(grid, ticks)
        if before != OPEN_EARLY:
            lows[at] = before - TODAY - ticks + limits.min_latency_ns
        if after != OPEN_LATE:
            highs[at] = after - TODAY - ticks - limits.min_latency_ns
    steps = np.diff(grid) / SECOND
    rate = sparse.diags([-1 / steps, 1 / steps], [0, 1], (len(steps), len(grid))).tocsr()
    rows, most = [rate], [np.full(len(steps), limits.max_rate_error_ppm * 1000)]
    if limits.max_rate_change_ppb_s is not None:
        rows.append(rate[1:] - rate[:-1])
        most.append(limits.max_rate_change_ppb_s * (steps[1:] + steps[:-1]) / 2)
    matrix = sparse.vstack(rows + [-row for row in rows])

    def extreme(probe, sign):
        goal = sign * (grid == probe)
        solved = linprog(goal, matrix, np.concatenate(most * 2), bounds=np.c_[lows, highs])
        assert solved.success
        return sign * solved.fun

    return np.array([[extreme(probe, sign) for probe in probes] for sign in (1, -1)])


@pytest.mark.parametrize("kind", ["samples", "messages"])
@pytest.mark.parametrize("change", [200, 10_000, None])
def test_bounds_hold_the_linear_programs_range_and_little_more(kind, change):
    clocks = Clocks(hz=1e9, seconds=40, wander_ppm=1, wander_s=60, first_ticks=0)
    evidence = clocks.samples(2) if kind == "samples" else clocks.messages(150)
    evidence = evidence[(evidence.ticks < 15 * SECOND) | (evidence.ticks > 27 * SECOND)]
    limits = Limits(max_rate_error_ppm=100, max_rate_change_ppb_s=change, min_latency_ns=100)
    probes = (np.array([-4, 0.7, 7.3, 14.2, 17, 21, 33.1, 41, 46]) * SECOND).astype(np.int64)

    _, earliest, latest = unwarp.sync(evidence, 1e9, limits).apply(probes)

    least, greatest = extremes_by_linear_program(evidence, limits, probes)
    # The program's grid is itself a relaxation, by as much as the clock can bend in one step.
    slack = 2 + (change or 0) * 0.1**2 + 2e-4 * (greatest - least)
    assert (earliest - TODAY - probes <= least + slack).all()
    assert (latest - TODAY - probes >= greatest - slack).all()
    assert (latest - earliest <= 1.08 * (greatest - least) + 15).all()


def test_one_sample_gives_cones_of_the_rate_limit():
    evidence = Evidence.samples([1000], [TODAY], [TODAY + 900])
    clock_map = unwarp.sync(evidence, 1e6, max_rate_error_ppm=100)

    time_ns, earliest, latest = (int(c[0]) - TODAY for c in clock_map.apply([1_001_000]))

    # A million ticks of 1 us, and part of one more or less, at 1 +- 0.0001 times the rate.
    assert 0 <= 999_999 * 1000 / 1.0001 - earliest < 30
    assert 0 <= latest - (900 + 1_000_001 * 1000 / 0.9999) < 30
    assert abs(time_ns - (SECOND + 450)) <= 2


def test_arrivals_leave_the_early_side_open_until_a_greatest_latency_closes_it():
    clocks = Clocks()
    evidence, events = clocks.arrivals(3000), clocks.instants(500, 1, 99)

    unlimited = clocks.judge(unwarp.sync(evidence, 125e6, no_daemon=True), events)
    limited = clocks.judge(unwarp.sync(evidence, 125e6, max_latency_ns=21 * MS), events)

    assert (unlimited.placed.earliest_ns == OPEN_EARLY).all()
    assert np.median(unlimited.placed.latest_ns - clocks.host(events)) < 40 * US
    assert unlimited.outside == limited.outside == 0
    assert limited.widths.max() < 21.1 * MS


def test_a_counter_that_may_stop_bounds_a_reading_by_the_samples_on_either_side():
    evidence = Evidence.samples([100, 200, 300], [1000, 5000, 9000], [1010, 5010, 9010])
    clock_map = unwarp.sync(evidence, 1e9, min_speed=0, max_rate_error_ppm=0)

    _, earliest, latest = clock_map.apply([150, 200, 300])

    assert np.abs(earliest[:2] - [1049, 1099]).max() <= 2
    assert np.abs(latest[:2] - [4961, 8911]).max() <= 4
    assert latest[2] == OPEN_LATE


@given(
    seed=st.integers(0, 10**6),
    hz=st.sampled_from([1000, 32768, 19.2e6, 1e9, 3.3e9]),
    ppm=st.floats(-400, 400),
    first_ticks=st.sampled_from([10**12, TODAY, 2**63 - 10**5, 2**64 - 10**5]),
    rows=st.sampled_from([1, 2, 5, 46, 700]),
    kind=st.sampled_from(["samples", "messages", "arrivals"]),
    no_daemon=st.booleans(),
)
def test_true_time_lies_within_the_bounds_and_the_estimate_never_falls(
    seed, hz, ppm, first_ticks, rows, kind, no_daemon
):
    clocks = Clocks(seed, hz, seconds=30, ppm=ppm, first_ticks=first_ticks)
    evidence = (
        clocks.samples(rows / 30)[:rows] if kind == "samples" else getattr(clocks, kind)(rows)
    )

    clock_map = unwarp.sync(evidence[clocks.random.permutation(rows)], hz, no_daemon=no_daemon)

    outcome = clocks.judge(clock_map, clocks.instants(2000, -30, 60))
    assert (outcome.outside, clock_map.findings) == (0, ())
    assert (np.diff(outcome.placed.time_ns) >= 0).all()
    if (kind, rows, no_daemon) == ("samples", 700, True):
        assert clocks.judge(clock_map, clocks.instants(99, 0, 29)).median_width < 1200 + 2e9 / hz


@pytest.mark.parametrize("hz", [32768, 1e9])
def test_no_message_arrives_before_it_left(hz):
    clocks = Clocks(hz=hz)
    sent = clocks.instants(2000) // (10 * MS) * 10 * MS
    sent = np.unique(sent)
    sent += clocks.random.integers(0, MS, len(sent))  # or the reference would show a tick
    out = clocks.random.random(len(sent)) < 0.5
    ticks, host = clocks.ticks(sent).view(np.int64), clocks.host(sent)  # no latency at all
    evidence = Evidence.messages(out, np.where(out, host, ticks), np.where(out, ticks, host))

    clock_map = unwarp.sync(evidence, hz)

    time_ns = clock_map.apply(ticks).time_ns
    assert clock_map.findings == ()
    assert (np.where(out, time_ns - host, host - time_ns) >= 0).all()


def test_a_chain_of_maps_composes_the_bounds():
    second, third = Clocks(1, hz=1e9, first_ticks=TODAY), Clocks(2, hz=125e6, ppm=-60)
    reads = third.instants(2000)
    on_second = (second.ticks(reads + leg).view(np.int64) for leg in (-500, 500))
    inner = unwarp.sync(Evidence.samples(third.ticks(reads), *on_second), 125e6, no_daemon=True)
    outer = unwarp.sync(second.messages(3000), 1e9, no_daemon=True)
    events = third.instants(1000, 1, 99)

    first_hop = inner.apply(third.ticks(events))
    time_ns, earliest, latest = outer.apply_bounded(first_hop)

    assert ((earliest <= second.host(events)) & (second.host(events) <= latest)).all()
    assert np.abs(time_ns - second.host(events)).max() < 8 * US
    alone = outer.apply(first_hop.time_ns)
    summed = first_hop.latest_ns - first_hop.earliest_ns + alone.latest_ns - alone.earliest_ns
    assert np.abs(latest - earliest - summed).max() <= 6


def test_an_open_side_stays_open_along_a_chain():
    inner = unwarp.sync(Evidence.arrivals([5], [7 * SECOND]), 1e9)
    outer = unwarp.sync(Evidence.samples([7 * SECOND], [TODAY], [TODAY + 100]), 1e9)

    _, earliest, latest = outer.apply_bounded(inner.apply([5]))

    assert earliest[0] == OPEN_EARLY
    assert TODAY + 100 <= latest[0] <= TODAY + 110
