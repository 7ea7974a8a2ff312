"""Which lap and which epoch an event lies in, and what is said when that is not known."""

import numpy as np
import pytest

import unwarp
from support.drifting import MS, SECOND, US, Clocks, Outcome
from unwarp.time import OPEN_EARLY, OPEN_LATE

LAP_NS = 2**32 * 8


def fitted(clocks):
    return unwarp.sync(clocks.samples(), clocks.hz, bits=clocks.bits, no_daemon=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bits": 30},
        {"first_ticks": 0, "resets": {40: 0, 75: 0}},
        {"bits": 30, "resets": {40: 0}},
    ],
)
def test_batches_give_what_one_call_gives(options):
    clocks = Clocks(**options)
    clock_map, events = fitted(clocks), clocks.instants(70_000)
    ticks = clocks.ticks(events)
    after_reset = int(np.searchsorted(events, 40 * SECOND))
    batches = np.split(ticks, [0, 1, 1, 5000, after_reset, after_reset + 1])

    placer = clock_map.placer(iter(batches))
    placed = np.concatenate([placer.place(batch) for batch in batches], axis=1)

    assert np.array_equal(placed, clock_map.apply(ticks))
    outcome = Outcome(placed, clocks.host(events))
    assert outcome.outside == 0
    assert np.percentile(outcome.widths, 99) < 2 * US


def test_the_order_of_events_does_not_matter_to_a_full_width_counter():
    clocks = Clocks()
    clock_map, ticks = fitted(clocks), clocks.ticks(clocks.instants(5000, -10, 110))
    order = clocks.random.permutation(len(ticks))

    assert np.array_equal(clock_map.apply(ticks[order]), np.array(clock_map.apply(ticks))[:, order])


def test_late_events_of_a_wrapping_counter_do_not_add_laps():
    clocks = Clocks(bits=32)
    events = clocks.instants(5000) - clocks.random.integers(0, 500 * MS, 5000)

    outcome = clocks.judge(fitted(clocks), events)

    assert outcome.outside == 0
    assert outcome.errors.max() < 2 * US


def test_shuffled_events_within_one_lap_are_decided():
    clocks = Clocks(bits=32, seconds=20, first_ticks=2**32 - 10**9)

    outcome = clocks.judge(fitted(clocks), clocks.random.permutation(clocks.instants(2000)))

    assert outcome.outside == 0
    assert outcome.widths.max() < 2 * US


@pytest.mark.parametrize("case", ["a part", "a long silence", "shuffled"])
def test_events_whose_lap_is_not_decided_get_bounds_that_cover_every_lap(case):
    clocks = Clocks(bits=32, seconds=200)
    clock_map = fitted(clocks)
    events = {
        "a part": clocks.instants(500, 80, 120),
        "a long silence": np.append(clocks.instants(500, 0, 50), clocks.instants(500, 130, 200)),
        "shuffled": clocks.random.permutation(clocks.instants(500)),
    }[case]
    ticks = clocks.ticks(events)

    placer = clock_map.placer([ticks])
    outcome = Outcome(placer.place(ticks), clocks.host(events))

    assert outcome.outside == 0
    assert outcome.widths.min() > 0.99 * LAP_NS
    (finding,) = placer.findings("events.csv")
    assert (finding.code, finding.count) == ("undecided-lap", len(events))
    arrived = clocks.judge(clock_map, events, near_ns=clocks.host(events) + 40 * MS)
    assert arrived.outside == 0
    assert arrived.widths.max() < 2 * US


@pytest.mark.parametrize("options", [{"bits": 32}, {"first_ticks": 0, "resets": {50: 0}}])
def test_a_rough_start_decides_what_the_events_alone_do_not(options):
    clocks = Clocks(**options)
    clock_map, events = fitted(clocks), clocks.instants(500, 60, 80)

    unstated = clocks.judge(clock_map, events)
    stated = clocks.judge(clock_map, events, start_ns=clocks.first_ns + 65 * SECOND)

    assert unstated.outside == stated.outside == 0
    assert unstated.widths.min() > 30 * SECOND
    assert stated.widths.max() < 2 * US


def test_shuffled_events_across_a_reset_are_decided_only_where_one_epoch_has_their_value():
    clocks = Clocks(first_ticks=0, resets={70: 0})
    events = clocks.random.permutation(clocks.instants(3000))

    outcome = clocks.judge(fitted(clocks), events)

    assert outcome.outside == 0
    assert outcome.widths[(events > 41 * SECOND) & (events < 69 * SECOND)].max() < 2 * US
    assert outcome.widths[events < 30 * SECOND].min() > 69 * SECOND


def test_events_from_before_the_evidence_are_not_given_to_a_later_epoch():
    clocks = Clocks(first_ticks=500 * 125_000_000, resets={50: 0})
    events = clocks.random.permutation(clocks.instants(3000, -499, 100))

    assert clocks.judge(fitted(clocks), events).outside == 0


def test_bounds_widen_with_distance_from_the_evidence_and_never_overflow():
    clocks = Clocks(wander_ppm=0)
    clock_map = fitted(clocks)
    events = (100 + 10 ** np.arange(0, 8)) * SECOND

    outcome = clocks.judge(clock_map, events)
    _, earliest, latest = clock_map.apply([2**40 - 2**62, 2**40 + 2**62])

    assert outcome.outside == 0
    assert (np.diff(outcome.widths) > 0).all()
    assert outcome.widths[0] < 25 * US  # 10 us of it from a second of 10 ppm/s
    assert outcome.widths[-1] < 1.001e-3 * events[-1]
    assert (earliest[0], latest[1]) == (OPEN_EARLY, OPEN_LATE)


def test_the_overview_shows_the_true_rate_in_a_size_that_does_not_grow():
    clocks = Clocks(seconds=2000, wander_s=400, steps={700.04: MS})
    evidence = clocks.samples()
    evidence.ticks[5000] += 10_000

    clock_map = unwarp.sync(evidence, 125e6, no_daemon=True)

    stretches = clock_map.overview(400)
    assert [len(stretch.time_ns) for stretch in stretches] == pytest.approx([140, 260], abs=1)
    rates = np.concatenate([stretch.rate_ppm for stretch in stretches])
    assert [rates.min(), rates.max()] == pytest.approx([33, 41], abs=0.1)
    assert stretches[1].offset_ns[0] - stretches[0].offset_ns[-1] == pytest.approx(MS, abs=US)
    assert np.median(stretches[0].above_ns - stretches[0].below_ns) < 1500
    assert len(clock_map.evidence) <= 1001
    assert [row.kind for row in clock_map.evidence if not row.used] == ["sample"]
