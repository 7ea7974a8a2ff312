"""Telling the causes of a step back apart."""

import random
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unwarp
from support.ctf import Event, Trace, kinds, numbered, packet, packets_of
from support.memory_traces import memory_trace
from unwarp.checks.diagnose import diagnose
from unwarp.checks.sides import next_at_least
from unwarp.time import OPEN_LATE

START = 50_000_000_000
DATE = 1_700_000_000_000_000_000


def steady(count, gap=1_000, start=START, seed=1):
    rng = random.Random(seed)
    return list(
        accumulate((rng.randint(gap // 2, 3 * gap // 2) for _ in range(count)), initial=start)
    )[1:]


def bursty(count, seed, silence=500_000_000):
    """Like a packet capture: bursts of many sizes, and silences between them."""
    rng, gaps = random.Random(seed), []
    while len(gaps) < count:
        gaps.append(min(int(rng.expovariate(1 / silence)), 7 * silence))
        gaps += [1 + int(rng.expovariate(1 / 50_000)) for _ in range(rng.choice([1, 10, 40, 150]))]
    return list(accumulate(gaps))


def stepped(times, at, size):
    return times[:at] + [time - size for time in times[at:]]


def check(folder, times, header="full", framed=True, **options):
    trace = Trace(folder, header, framed)
    trace.stream(*packets_of(times, 100))
    return unwarp.check(folder, **options), trace.offsets["chan_0"]


def test_a_swapped_pair_is_out_of_order(tmp_path):
    times = steady(300)
    times[150], times[151] = times[151], times[150]

    report, offsets = check(tmp_path, times)

    (finding,) = report.findings
    assert (finding.code, finding.verdict) == ("backward-step", "fault")
    assert (finding.places[0].offset, finding.worst_ns) == (offsets[151], times[150] - times[151])


def test_a_block_that_is_stored_late_is_out_of_order(tmp_path):
    times = steady(2_000, gap=1_000_000)

    report, _ = check(tmp_path, times[:300] + times[500:1_500] + times[300:500] + times[1_500:])

    assert ("backward-step", "fault") in kinds(report)
    assert "clock-step" not in dict(kinds(report))


def test_two_sources_stored_in_turn_are_out_of_order(tmp_path):
    events = [
        Event(time, n, kind) for kind in (0, 1) for n, time in enumerate(steady(200, seed=kind))
    ]

    assert kinds(check(tmp_path, events)[0]) == [("backward-step", "fault")]


def test_a_lasting_step_is_a_clock_step(tmp_path):
    times = stepped(steady(1_000), 550, 2_000_000_000)

    report, offsets = check(tmp_path, times)

    (finding,) = report.findings
    assert (finding.code, finding.verdict) == ("clock-step", "fault")
    assert (finding.places[0].offset, finding.worst_ns) == (offsets[550], times[549] - times[550])


def test_a_step_of_a_few_gaps_is_unexplained(tmp_path):
    report, _ = check(tmp_path, stepped(list(range(START, START + 10**6, 1_000)), 550, 10_500))

    assert kinds(report) == [("backward-step", "unexplained")]
    assert "would decide" in report.findings[0].advice


def test_a_step_at_the_last_event_is_unexplained(tmp_path):
    report, _ = check(tmp_path, stepped(steady(250), 249, 100_000))

    assert kinds(report) == [("backward-step", "unexplained")]


@pytest.mark.parametrize("off", [2**50, 2**20, -(2**20)])  # the stream lasts 2**18 ns
def test_a_wild_stamp_is_unexplained(tmp_path, off):
    times = steady(300)
    times[150] += off

    assert kinds(check(tmp_path, times)[0]) == [("backward-step", "unexplained")]


@pytest.mark.parametrize("header", ["full", "narrow32"])
def test_a_wrap_at_any_period_is_found(tmp_path, header):
    period = 777_777_777
    times = [time % period for time in steady(4_000, gap=1_000_000, start=0)]

    report, _ = check(tmp_path, times, header, framed=False)

    (finding,) = report.findings
    assert (finding.code, finding.verdict, finding.count) == ("missed-wrap", "fault", 5)
    assert abs(finding.worst_ns - period) < 1_000_000


def test_falls_from_different_heights_are_resets(tmp_path):
    times = [time for count in (300, 900, 500) for time in steady(count, 1_000_000, 0)]

    assert kinds(check(tmp_path, times, framed=False)[0]) == [("clock-step", "fault")]


def test_one_fall_to_zero_is_a_reset_or_a_wrap_until_the_counter_is_stated(tmp_path):
    period = 2**24 * 1_000 // 3
    times = [time % period for time in steady(500, gap=20_000_000, start=0)]

    assert kinds(check(tmp_path, times, framed=False)[0]) == [("clock-step", "unexplained")]
    assert kinds(unwarp.check(tmp_path, counter="24@3e6")) == [("missed-wrap", "fault")]
    with pytest.raises(unwarp.UnwarpError, match="does not explain"):
        unwarp.check(tmp_path, counter="24@6e6")


@pytest.mark.parametrize(("header", "framed"), [("compact", True), ("narrow32", False)])
def test_a_small_step_that_reads_as_a_wrap_is_found(tmp_path, header, framed):
    times = steady(300, gap=10_000, start=0)
    times[150] = times[149] - 3_353

    report, offsets = check(tmp_path, times, header, framed)

    (finding,) = report.findings
    assert (finding.code, finding.verdict, finding.worst_ns) == ("backward-step", "fault", 3_353)
    assert finding.places[0].offset == offsets[150]


@pytest.mark.parametrize(
    ("silence", "found"),
    [(2**32 * 3 // 4, []), (2**32 - 20_000_000, [("backward-step", "unexplained")])],
)
def test_a_long_silence_is_no_step_back(tmp_path, silence, found):
    times = stepped(steady(300, start=10**9), 150, -silence)

    assert kinds(check(tmp_path, times, "narrow32", framed=False)[0]) == found


def test_wraps_missed_in_a_silence_are_seen_against_the_packets_end(tmp_path):
    times = stepped(steady(100, start=0), 60, -(2 * 2**32 + 10**9))

    report, offsets = check(tmp_path, times, "narrow32")

    (finding,) = report.findings
    assert (finding.code, finding.verdict, finding.worst_ns) == ("missed-wrap", "fault", 2 * 2**32)
    assert finding.places[0].offset == offsets[60]


def test_missed_wraps_are_unexplained_with_two_silences_to_choose_from(tmp_path):
    times = stepped(stepped(steady(100, start=0), 60, -(2**32 + 10**9)), 30, -(10**9))

    assert kinds(check(tmp_path, times, "narrow32")[0]) == [("missed-wrap", "unexplained")]


def test_a_packet_closed_long_after_its_last_event_is_sound(tmp_path):
    times = steady(100, start=0)
    Trace(tmp_path, "narrow32").stream(packet(times, end=times[-1] + 10 * 10**9))

    assert unwarp.check(tmp_path).findings == []


def test_a_stream_that_slept_through_a_shared_step_is_named(tmp_path):
    trace = Trace(tmp_path)
    for cpu in (0, 1):
        trace.stream(packet(stepped(steady(900, seed=cpu), 500, 200_000)), name=f"chan_{cpu}")
    trace.stream(packet([START, START + 600_000]), name="idle")

    report = unwarp.check(tmp_path)

    assert kinds(report) == [("clock-step", "fault"), ("clock-step", "unexplained")]
    assert report.findings[1].places[0].file.endswith("idle")


@pytest.mark.parametrize(
    ("count", "blocks"),
    [
        (2_000, [(1_500, 2_000), (0, 1_500)]),
        (2_000, [(300, 400), (0, 300), (400, 2_000)]),
        (2_000, [(0, 1_000), (1_900, 2_000), (1_000, 1_900)]),
        (400_000, [(0, 9_000), (200_000, 390_000), (9_000, 200_000), (390_000, 400_000)]),
    ],
    ids=["ring buffer", "at the start", "at the end", "longer than a window"],
)
def test_blocks_that_fit_into_each_other_are_out_of_order(tmp_path, count, blocks):
    times = range(START, START + count * 100_000, 100_000)

    report, _ = check(tmp_path, [t for a, b in blocks for t in times[a:b]], framed=False)

    assert kinds(report) == [("backward-step", "fault")]


@pytest.mark.parametrize("batch", [3_000, 1_500, 600])
@pytest.mark.parametrize("every", [2, 10])
def test_late_batches_of_the_same_events_are_no_clock_step(tmp_path, batch, every):
    times = steady(3_000, gap=100_000)
    order = sorted(range(3_000), key=lambda n: (n // batch, n % every == 0))

    report, _ = check(tmp_path, [times[n] for n in order])

    assert "clock-step" not in dict(kinds(report))
    assert ("backward-step", "unexplained") in kinds(report)


def test_a_step_that_a_usual_silence_makes_up_for_is_unexplained(tmp_path):
    bursts = [START + n // 20 * 30_000_000 + n % 20 * 100_000 for n in range(600)]

    report, _ = check(tmp_path, stepped(bursts, 310, 29_000_000), framed=False)

    assert kinds(report) == [("backward-step", "unexplained")]


def test_a_step_that_the_only_silence_makes_up_for_is_unexplained(tmp_path):
    times = stepped(stepped(steady(120, gap=10**7), 40, 150_000_000), 47, -80_000_000)

    assert kinds(check(tmp_path, times, framed=False)[0]) == [("backward-step", "unexplained")]


def test_stamps_far_beyond_their_packets_end_are_kept_on_a_guess(tmp_path):
    times = steady(50)
    Trace(tmp_path / "in").stream(packet(stepped(times, 30, -(2**27)), end=times[-1]))

    assert unwarp.fix(tmp_path / "in", output=tmp_path / "out").guesses


@pytest.mark.parametrize(("bits", "is_guess"), [(16, False), (17, True)])
def test_a_stated_counter_that_is_too_wide_gives_no_exact_repair(tmp_path, bits, is_guess):
    Trace(tmp_path / "in").stream(packet([at % 2**16 for at in steady(90, gap=3000, start=0)]))

    repair = unwarp.fix(tmp_path / "in", output=tmp_path / "out", counter=f"{bits}@1e9")

    assert bool(repair.guesses) == is_guess


def test_records_stored_newest_first_are_no_clock_steps(tmp_path):
    report, _ = check(tmp_path, steady(1_000)[::-1], framed=False)

    assert kinds(report) == [("backward-step", "unexplained")]


@pytest.mark.parametrize("base", [0, DATE])
@pytest.mark.parametrize("laps", [1, 4])
@pytest.mark.parametrize(
    ("bits", "hz"),
    [(16, 32_768), (24, 32_768), (32, 19_200_000), (24, 14_318_180), (20, 3 * 10**6)],
)
def test_the_period_of_a_scaled_counter_is_recognised(tmp_path, bits, hz, laps, base):
    counts = steady(300 * laps + 90, gap=2**bits // 300, start=2**bits // 3)
    times = [base + count % 2**bits * 10**9 // hz for count in counts]

    (finding,) = check(tmp_path, times, framed=False)[0].findings

    assert (finding.code, finding.count) == ("missed-wrap", laps)
    assert abs(finding.worst_ns - 2**bits * 10**9 // hz) <= 1


def test_wraps_on_a_date_differ_from_sources_that_cover_the_same_time(tmp_path):
    laps = [DATE + time % 300_000_000 for time in steady(900, 10**6, start=150_000_000)]
    sources = [time for seed in range(4) for time in steady(300, 10**6, DATE, seed)]

    assert kinds(check(tmp_path / "a", laps, framed=False)[0]) == [("missed-wrap", "fault")]
    with pytest.raises(unwarp.UnwarpError, match="does not explain"):
        unwarp.check(tmp_path / "a", counter="32@1e9")
    assert set(dict(kinds(check(tmp_path / "b", sources, framed=False)[0]))) == {"backward-step"}


def test_wraps_in_silences_are_no_resets(tmp_path):
    times = [time % 20_000_000_000 for time in bursty(8_000, seed=1)]

    assert kinds(check(tmp_path, times, framed=False)[0]) == [("missed-wrap", "fault")]


@pytest.mark.parametrize(("header", "framed"), [("narrow32", False), ("compact", True)])
def test_silences_between_bursts_are_no_finding(tmp_path, header, framed):
    for seed in range(60):
        assert check(tmp_path, bursty(600, seed), header, framed)[0].findings == []


def test_a_late_batch_before_a_silence_is_no_clock_step(tmp_path):
    burst = steady(60, 50_000, DATE + 10**9)
    times = steady(100, 50_000, DATE) + burst[1::2] + burst[::2] + steady(99, 50_000, DATE + 10**10)

    assert kinds(check(tmp_path, times, framed=False)[0]) == [("backward-step", "unexplained")]


@pytest.mark.parametrize(
    ("times", "framed"),
    [
        (stepped(steady(300), 150, 50_000 - 2**32), True),
        (list(range(0, 99 * 2**32, 2**32 - 50_000)), False),
        (list(accumulate([10**9] * 20 + [2**32 - 20_000_000] + [10**9] * 20)), False),
    ],
    ids=["the packet's end agrees", "a timer", "a sparse stream"],
)
def test_a_gap_of_nearly_a_period_is_sound(tmp_path, times, framed):
    assert check(tmp_path, times, "narrow32", framed)[0].findings == []


@pytest.mark.parametrize(
    ("rest", "tail", "found"),
    [
        (50_000_000, 300, [("missed-wrap", "fault")]),
        (0, 300, [("missed-wrap", "unexplained")]),
        (50_000_000, 70_000_000, []),
    ],
)
def test_a_compact_stamp_after_a_silence_is_seen_against_the_end(tmp_path, rest, tail, found):
    times = stepped(steady(100), 60, -rest)
    Trace(tmp_path, "compact").stream(packet(times, end=times[-1] + 3 * 2**27 + tail))

    assert kinds(unwarp.check(tmp_path)) == found


@pytest.mark.parametrize(
    ("disorder_ns", "step", "found"),
    [(5_000, 0, []), (OPEN_LATE, 10**9, []), (5_000, 10**9, [("clock-step", "fault")])],
)
def test_disorder_that_a_format_allows_is_no_fault(tmp_path, disorder_ns, step, found):
    rng = random.Random(1)
    times = [time + rng.randrange(5_000) for time in stepped(steady(600), 300, step)]
    trace = memory_trace("spans", all=[(time, "span", {}) for time in times])
    trace.streams[0].disorder_ns, trace.streams[0].files = disorder_ns, [tmp_path]

    report, (diagnosis,) = diagnose([trace])

    assert kinds(report) == found
    assert [shift.first for shift in diagnosis.shifts] == [300] * len(found)
    assert not diagnosis.order.needs_sorting


def test_a_wild_first_stamp_is_no_wrap(tmp_path):
    times = [2**45 + START, *steady(300)]

    assert kinds(check(tmp_path, times, framed=False)[0]) == [("backward-step", "unexplained")]


@pytest.mark.parametrize("base", [0, DATE])
@pytest.mark.parametrize("gap", [5_000, 20_000])
def test_a_counter_that_wraps_every_few_events_is_not_sorted(tmp_path, base, gap):
    times = [base + time % 2**16 * 1_000 for time in steady(400, gap, start=0)]

    assert kinds(check(tmp_path, times, framed=False)[0]) == [("missed-wrap", "fault")]


def test_a_reset_shows_through_a_narrow_stamp(tmp_path):
    times = steady(500, 100_000, start=10**9) + steady(500, 100_000, start=0)

    report, offsets = check(tmp_path, times, "narrow32", framed=False)

    assert kinds(report) == [("clock-step", "unexplained")]
    assert report.findings[0].places[0].offset == offsets[500]


def test_a_timer_in_step_with_a_narrow_counter_is_no_wrap(tmp_path):
    times = [second * 2**15 + 3 * n for second in range(20) for n in range(30)]

    assert check(tmp_path, times, "narrow16", framed=False)[0].findings == []


def test_a_step_of_many_periods_is_seen_against_the_packets_end(tmp_path):
    times = stepped(steady(300), 250, 2_000_000_000)

    report, offsets = check(tmp_path, times, "compact")

    (finding,) = report.findings
    assert (finding.code, finding.verdict) == ("clock-step", "fault")
    assert (finding.places[0].offset, finding.worst_ns) == (offsets[250], times[249] - times[250])


def test_a_damaged_narrow_stamp_is_not_taken_for_a_step_at_the_next_full_one(tmp_path):
    events = numbered(steady(600))
    events[100].ticks += 2**27 // 10
    events[200].extended = True
    events[400:] = [Event(event.ticks + 10**9, event.seq) for event in events[400:]]
    trace = Trace(tmp_path, "compact")
    trace.stream(packet(events))

    (finding,) = unwarp.check(tmp_path).findings

    assert (finding.code, finding.places[0].offset) == (
        "backward-step",
        trace.offsets["chan_0"][101],
    )


def test_steps_are_counted_once_across_batches_and_windows(tmp_path):
    times = list(range(START, START + 200_000 * 1_000, 1_000))
    for at in range(5, len(times) - 1, 7):
        times[at], times[at + 1] = times[at + 1], times[at]
    Trace(tmp_path).stream(packet(times))

    (finding,) = unwarp.check(tmp_path).findings

    assert (finding.count, len(finding.places)) == (len(range(5, len(times) - 1, 7)), 100)


@given(st.lists(st.integers(0, 30), min_size=1, max_size=70), st.integers(0, 31))
def test_the_block_search_agrees_with_a_plain_one(values, level):
    starts = np.arange(len(values) + 1)

    found = next_at_least(np.array(values), starts, np.full(len(starts), level))

    plain = [
        next((i for i in range(s, len(values)) if values[i] >= level), len(values)) for s in starts
    ]
    assert found.tolist() == plain
