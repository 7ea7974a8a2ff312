"""A time daemon may slew either clock. The bounds cover that unless they are told otherwise."""

import json

import numpy as np
import pytest

import unwarp
from support.command import run
from support.drifting import MS, US, Clocks
from support.network import simulate_hosts
from unwarp.clock.summary import notes

#: The kernel's PLL takes 50 ms out, an eighth of what is left each second.
PLL = {(20 + second, 21 + second): 6250 * (7 / 8) ** second for second in range(60)}
CHRONY = {(40.03, 43.03): -83_333}


def evidence_of(clocks, kind):
    return clocks.samples() if kind == "samples" else getattr(clocks, kind)(500)


def verdicts(clock_map):
    return [(finding.code, finding.verdict) for finding in clock_map.findings]


@pytest.mark.parametrize("kind", ["samples", "messages", "arrivals"])
def test_a_steered_clock_has_wider_bounds_and_the_same_estimate(kind):
    clocks = Clocks()
    evidence, events = evidence_of(clocks, kind), clocks.instants(2000, 1, 99)

    steered = unwarp.sync(evidence, 125e6)
    wide = clocks.judge(steered, events)
    narrow = clocks.judge(unwarp.sync(evidence, 125e6, no_daemon=True), events)

    assert (verdicts(steered), wide.outside, narrow.outside) == ([], 0, 0)
    assert "rate within 2,000 ppm, may jump" in str(steered.limits)
    assert np.median(abs(wide.errors - narrow.errors)) <= 2
    if kind == "samples":  # 2,000 ppm each way of the 25 ms to the nearest sample
        assert (narrow.median_width < 2 * US, 90 * US < wide.median_width < 110 * US) == (
            True,
            True,
        )


def test_slews_that_cancel_between_two_samples_are_covered():
    clocks = Clocks(slews={(50.1, 50.5): 500, (50.5, 50.9): -500})
    evidence, events = clocks.samples(1), clocks.instants(500, 50, 51)

    assert clocks.judge(unwarp.sync(evidence, 125e6), events).outside == 0
    assert clocks.judge(unwarp.sync(evidence, 125e6, no_daemon=True), events).outside > 300


@pytest.mark.parametrize("kind", ["samples", "messages", "arrivals"])
@pytest.mark.parametrize(
    ("slews", "ppm"),
    [({(30, 35): 500}, 2000), (PLL, 100_000), (CHRONY, 100_000)],
    ids=["adjtime", "PLL", "chrony"],
)
def test_a_slew_is_covered_by_the_limit_that_the_map_prints(kind, slews, ppm):
    for seed in range(3):
        clocks = Clocks(seed, slews=slews)

        clock_map = unwarp.sync(evidence_of(clocks, kind), 125e6)

        outcome = clocks.judge(clock_map, clocks.instants(5000))
        assert (outcome.outside, clock_map.limits.max_rate_error_ppm) == (0, ppm)
        assert ("the kernel's" in " ".join(notes(clock_map))) == (ppm > 2000)
        assert outcome.median_error < {"samples": 1, "messages": 30, "arrivals": 100}[kind] * US
        assert kind == "arrivals" or verdicts(clock_map) == [("clock-rate", "benign")]


@pytest.mark.parametrize("kind", ["samples", "messages"])
def test_a_lone_jump_stays_a_step_and_widens_nothing_else(kind):
    clocks = Clocks(steps={50.04: 5 * MS})

    clock_map = unwarp.sync(evidence_of(clocks, kind), 125e6)

    assert verdicts(clock_map) == [("clock-step", "fault")]
    assert clock_map.limits.max_rate_error_ppm == 2000
    assert clocks.judge(clock_map, clocks.instants(20_000)).outside == 0


def test_a_step_that_may_be_a_slew_is_benign_and_still_covered():
    clocks = Clocks(steps={50.06: 900 * US})

    clock_map = unwarp.sync(clocks.samples(1), 125e6)

    assert verdicts(clock_map) == [("clock-rate", "benign")]
    assert clocks.judge(clock_map, clocks.instants(2000, 49, 52)).outside == 0


def test_samples_that_contradict_each_other_on_one_tick_are_cut():
    evidence = unwarp.Evidence.samples(
        [5, 5, 5], [0, 10**9, 2 * 10**9], [9, 10**9 + 9, 2 * 10**9 + 9]
    )

    assert ("clock-step", "fault") in verdicts(unwarp.sync(evidence, 1e6))


def test_a_queue_in_one_direction_is_no_slew():
    evidence = Clocks().messages(2000)
    evidence.after_ns[800:1200][evidence.after_ns[800:1200] < 2**63 - 1] += 30 * MS

    assert unwarp.sync(evidence, 125e6).limits.max_rate_error_ppm == 2000


@pytest.mark.parametrize(
    "stated", [{"no_daemon": True}, {"max_rate_error_ppm": 500}, {"max_rate_change_ppb_s": 10_000}]
)
def test_a_limit_that_is_stated_at_its_default_is_not_widened(stated):
    clock_map = unwarp.sync(Clocks(slews={(30, 35): -900}).samples(), 125e6, **stated)

    assert ("clock-step", "fault") in verdicts(clock_map)
    assert all(getattr(clock_map.limits, name) == value for name, value in stated.items())


@pytest.mark.parametrize(
    ("raw", "more", "ppm"),
    [
        ("", "", 2000),
        ("a", "", 2000),
        ("b", "", 2000),
        ("ab", "", 500),
        ("", "no_daemon = true", 500),
    ],
)
def test_a_link_is_steered_if_either_clock_is(tmp_path, raw, more, ppm):
    simulate_hosts(tmp_path, {("a", "b"): 1000, ("b", "a"): 1000}, messages=20)
    for metadata in (tmp_path / name / "metadata" for name in raw):
        metadata.write_text(metadata.read_text().replace("monotonic", "monotonic_raw"))
    job = tmp_path / "job.toml"
    job.write_text(f'match = "tcp"\nhost = [{{ path = "a" }}, {{ path = "b" }}]\n[limits]\n{more}')

    report = json.loads(run("merge", job, "-o", tmp_path / "out", "--json").stdout)

    assert report["clocks"][1]["map"]["limits"]["max_rate_error_ppm"] == ppm


def test_one_way_evidence_covers_a_fast_slew_that_is_soon_over():
    clocks = Clocks(seconds=2.3, slews={(1.4, 1.6): 5000})

    clock_map = unwarp.sync(clocks.arrivals(250), 125e6)

    assert clocks.judge(clock_map, clocks.instants(2000)).outside == 0
