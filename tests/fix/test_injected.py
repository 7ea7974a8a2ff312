"""Generate a trace, inject a known fault, repair it, and compare with the truth."""

import json
import random
import re
import shutil
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

import unwarp
from support.babeltrace import babeltrace_events
from support.ctf import Event, Trace, kinds, numbered, overwrite, packet, packets_of

SEEDS = st.integers(0, 2**32)
FORMS = st.sampled_from([("full", True), ("full", False), ("compact", True), ("narrow32", False)])


def true_times(rng, count, gap, start=10**9):
    return list(
        accumulate((rng.randint(gap // 2, 3 * gap // 2) for _ in range(count)), initial=start)
    )[1:]


def repaired(folder, **options):
    """Return the result, and (time, seq) of each event as babeltrace2 reads the output."""
    repair = unwarp.fix(folder / "in", output=folder / "out", **options)
    events = babeltrace_events(folder / "out")
    return repair, [(time, int(re.search(r"seq = (\d+)", rest)[1])) for time, rest in events]


def edits(repair, action):
    return [
        e for e in map(json.loads, repair.log.read_text().splitlines()) if e.get("action") == action
    ]


@given(SEEDS, FORMS, st.integers(1, 10))
def test_swapped_records_get_their_places_back(tmp_path_factory, seed, form, swaps):
    folder, rng = tmp_path_factory.mktemp("swap"), random.Random(seed)
    times = true_times(rng, 600, 20_000)
    events = numbered(times)
    for at in rng.sample(range(13, 590, 10), swaps):
        events[at], events[at + 1] = events[at + 1], events[at]
    Trace(folder / "in", *form).stream(*packets_of(events, 100))

    repair, found = repaired(folder)

    assert kinds(repair.before) == [("backward-step", "fault")]
    assert (repair.findings, repair.guesses, len(edits(repair, "move"))) == ([], 0, 2 * swaps)
    assert found == list(zip(times, range(600), strict=True))


@given(SEEDS, st.booleans(), st.integers(1, 5) | st.integers(20, 10**4))
def test_a_stepped_clock_is_shifted_and_never_sorted(tmp_path_factory, seed, framed, step_ms):
    step = step_ms * 10**6  # one of about 12 ms, the trace's length, would be a ring buffer's
    folder, rng = tmp_path_factory.mktemp("step"), random.Random(seed)
    times, at = true_times(rng, 600, 20_000, start=10**12), rng.randrange(50, 550)
    stamps = [time - step * (n >= at) for n, time in enumerate(times)]
    Trace(folder / "in", "full", framed).stream(*packets_of(stamps, 100))

    repair, found = repaired(folder)

    assert kinds(repair.before) == [("clock-step", "fault")]
    assert [seq for _, seq in found] == list(range(600))
    assert max(abs(time - times[seq]) for time, seq in found) <= 12_000
    (edit,) = edits(repair, "shift")
    assert (edit["old"], edit["new"], edit["guess"]) == (stamps[at], found[at][0], True)


@given(SEEDS, st.sampled_from(["full", "narrow32"]), st.integers(5, 200), st.booleans())
def test_an_undeclared_wrap_is_exact_with_its_counter(tmp_path_factory, seed, header, mhz, stated):
    folder, rng = tmp_path_factory.mktemp("wrap"), random.Random(seed)
    cycles = true_times(rng, 1_000, 2**24 // 250, start=0)
    stamps = [(count % 2**24) * 1_000 // mhz for count in cycles]
    Trace(folder / "in", header, framed=False).stream(packet(stamps))

    repair, found = repaired(folder, counter=f"24@{mhz}MHz" if stated else None)

    assert kinds(repair.before) == [("missed-wrap", "fault")]
    assert bool(repair.guesses) != stated
    worst = max(abs(time - cycles[seq] * 1_000 // mhz) for time, seq in found)
    assert worst <= (2 if stated else 4 * (2**24 // 250) * 1_000 // mhz)


@given(SEEDS, st.integers(1, 5))
def test_wraps_missed_in_a_silence_are_put_back(tmp_path_factory, seed, wraps):
    folder, rng = tmp_path_factory.mktemp("silence"), random.Random(seed)
    silence, at = wraps * 2**32 + rng.randrange(10**7, 4 * 10**9), rng.randrange(110, 190)
    times = [time + silence * (n >= at) for n, time in enumerate(true_times(rng, 300, 20_000))]
    Trace(folder / "in", "narrow32").stream(*packets_of(times, 100))

    assert [time for time, _ in repaired(folder)[1]] == times


@given(SEEDS)
def test_shuffled_packets_are_put_back_in_order(tmp_path_factory, seed):
    folder, rng = tmp_path_factory.mktemp("packets"), random.Random(seed)
    times = true_times(rng, 600, 20_000)
    packets = packets_of(numbered(times), 100)
    for number, each in enumerate(packets):
        each.sequence = number
    rng.shuffle(packets)
    Trace(folder / "in", "compact").stream(*packets)

    repair, found = repaired(folder)

    assert found == list(zip(times, range(600), strict=True))
    assert (repair.before.discarded_packets, repair.findings) == (0, [])


@given(SEEDS, st.integers(0, 3), st.sampled_from([-41_000, 300_000]))
def test_one_skewed_cpu_of_four_is_the_one_that_moves(tmp_path_factory, seed, skewed, skew):
    folder, rng = tmp_path_factory.mktemp("skew"), random.Random(seed)
    streams, truth = [[], [], [], []], []
    for item, time in enumerate(true_times(rng, 300, 20_000)):
        for kind, cpu in enumerate(rng.sample(range(4), 2)):
            truth.append(time + kind * rng.randint(1_000, 3_000))
            streams[cpu].append(Event(truth[-1] + skew * (cpu == skewed), item, kind))
    trace = Trace(folder / "in")
    for cpu, events in enumerate(streams):
        trace.stream(packet(events), name=f"cpu{cpu}")

    repair, found = repaired(folder, match=["tick < tock by seq"])

    (edit,) = edits(repair, "shift")
    assert edit["file"].endswith(f"cpu{skewed}")
    assert edit["min_shift_ns"] <= -skew <= edit["max_shift_ns"]
    assert max(abs(time - true) for (time, _), true in zip(found, truth, strict=True)) < 1_000
    assert repair.findings == []


def test_a_step_in_several_streams_gets_one_size(tmp_path):
    trace, step = Trace(tmp_path / "in"), 5_000_000
    for cpu, gap in enumerate((1_000, 40_000)):
        times = true_times(random.Random(cpu), 10**7 // gap, gap, start=10**12)
        trace.stream(packet([t - step * (t > 10**12 + 6_000_000) for t in times]), name=f"cpu{cpu}")

    first, second = edits(repaired(tmp_path)[0], "shift")

    assert first["shift_ticks"] == second["shift_ticks"]
    assert abs(first["shift_ticks"] - step) < 1_000


def test_a_sparse_stream_follows_the_step_that_a_busy_one_shows(tmp_path):
    trace, step, truth = Trace(tmp_path / "in"), 5_000_000, []
    for cpu, gap in enumerate((1_000, 1_500_000)):
        times = true_times(random.Random(cpu), 2 * 10**7 // gap, gap, start=10**12)
        stamps = [t - step * (t > 10**12 + 12_000_000) for t in times]
        trace.stream(
            packet([Event(t, len(truth) + n) for n, t in enumerate(stamps)]), name=f"c{cpu}"
        )
        truth += times

    repair, found = repaired(tmp_path)

    assert set(kinds(repair.before)) == {("clock-step", "fault")}
    assert max(abs(time - truth[seq]) for time, seq in found) < 1_000


@pytest.mark.parametrize("begin", [0, 2**64 - 1, 2**50])
def test_a_wild_begin_does_not_mistime_its_packet(tmp_path, begin):
    times = true_times(random.Random(1), 600, 20_000, start=10**12)
    trace = Trace(tmp_path / "in", "compact")
    path = trace.stream(*packets_of(numbered(times), 100))
    overwrite(path, trace.packet_offsets["chan_0"][3] + 12, begin.to_bytes(8, "little"))

    repair, found = repaired(tmp_path)

    assert kinds(repair.before) == [("bad-packet-bounds", "fault")]
    assert found == list(zip(times, range(600), strict=True))
    assert [edit["old"] for edit in edits(repair, "packet") if edit["guess"]] == [begin]


@pytest.mark.parametrize("framed", [True, False])
@pytest.mark.parametrize("absurd", [[0], [150], range(120, 170), range(5, 290, 2)])
def test_a_time_that_no_reader_can_hold_costs_no_event(tmp_path, framed, absurd):
    times = true_times(random.Random(1), 300, 20_000)
    stamps = [2**64 - 1 - n if n in absurd else time for n, time in enumerate(times)]
    Trace(tmp_path / "in", framed=framed).stream(packet(stamps, times[0], times[-1]))

    repair, found = repaired(tmp_path)

    (finding,) = repair.before.findings
    assert (finding.id, finding.count) == ("backward-step/absurd-stamp", len(absurd))
    assert [seq for _, seq in found] == list(range(300))
    assert all(time == times[seq] for time, seq in found if seq not in absurd)
    assert (repair.ok, [edit["events"] for edit in edits(repair, "retime")]) == (
        False,
        [len(absurd)],
    )


def test_a_zero_begin_of_the_first_packet_is_seen_against_its_end(tmp_path):
    times = true_times(random.Random(1), 300, 2_000, start=10**12)
    path = Trace(tmp_path / "in", "compact").stream(*packets_of(times, 100))
    overwrite(path, 12, bytes(8))

    assert [time for time, _ in repaired(tmp_path)[1]] == times


def test_records_swapped_across_a_wrap_get_their_places_back(tmp_path):
    times = true_times(random.Random(1), 1_000, 2**24 // 250, start=0)
    events = numbered([time % 2**24 for time in times])
    at = next(n for n, time in enumerate(times) if time >= 2**24)
    events[at - 1], events[at] = events[at], events[at - 1]
    Trace(tmp_path / "in", framed=False).stream(packet(events))

    assert repaired(tmp_path, counter="24@1e9")[1] == list(zip(times, range(1_000), strict=True))


def test_streams_share_one_estimated_period_and_a_sleeper_is_named(tmp_path):
    trace, period = Trace(tmp_path / "in", framed=False), 777_777_777
    for cpu, gap in enumerate((1_000_000, 30_000_000)):
        times = true_times(random.Random(cpu), 3 * 10**9 // gap, gap, start=0)
        trace.stream(packet([time % period for time in times]), name=f"cpu{cpu}")
    trace.stream(packet([5, 6, 7]), name="idle")

    repair, _ = repaired(tmp_path)

    (size,) = {edit["shift_ticks"] for edit in edits(repair, "shift")}
    assert abs(size - period) < 1_000_000
    (doubt,) = repair.findings
    assert (doubt.verdict, doubt.places[0].file[-4:]) == ("unexplained", "idle")


def test_a_doubt_that_no_repair_settles_still_stands(tmp_path):
    times = true_times(random.Random(1), 300, 1_000)
    Trace(tmp_path / "in", "narrow32", framed=False).stream(
        packet([time + (2**32 - 20_000_000) * (n > 150) for n, time in enumerate(times)])
    )

    repair, _ = repaired(tmp_path)

    assert (repair.ok, kinds(repair)) == (False, [("backward-step", "unexplained")])


def test_falls_that_add_up_to_centuries_are_no_clock_steps(tmp_path):
    times = true_times(random.Random(1), 300, 1_000)
    Trace(tmp_path / "in", framed=False).stream(packet([2**63 - 9, 2**63 - 8, 2**63 - 7, *times]))

    repair = unwarp.fix(tmp_path / "in", output=tmp_path / "out")

    assert (repair.after.events, set(repair.edits) & {"shift"}) == (303, set())
    assert kinds(repair.before) == [("backward-step", "unexplained")]


@pytest.mark.parametrize("counter", [None, "24@1e9"])
def test_a_guessed_repair_is_marked_in_the_trace_itself(tmp_path, counter):
    times = true_times(random.Random(1), 600, 2**24 // 250, start=0)
    Trace(tmp_path / "in", framed=False).stream(packet([time % 2**24 for time in times]))
    shutil.rmtree(repaired(tmp_path, counter=counter)[0].log.parent)

    report = unwarp.check(tmp_path / "out")

    assert kinds(report) == [("guessed-repair", "benign")] * (counter is None)


@pytest.mark.parametrize(("every", "is_made"), [(2, False), (10, True)])
def test_a_guess_does_not_reorder_most_of_a_trace(tmp_path, every, is_made):
    times = true_times(random.Random(1), 1_000, 100_000, start=10**12)
    order = sorted(range(1_000), key=lambda n: n % every == 0)
    path = Trace(tmp_path / "in", framed=False).stream(packet([times[n] for n in order]))

    repair = unwarp.fix(tmp_path / "in", output=tmp_path / "out")

    assert (repair.ok, bool(repair.edits)) == (is_made, is_made)
    assert ((tmp_path / "out" / path.name).read_bytes() == path.read_bytes()) != is_made


@pytest.mark.parametrize("seed", range(5))
def test_random_stamps_are_never_called_sound(tmp_path, seed):
    rng = random.Random(seed)
    Trace(tmp_path / "in", framed=False).stream(packet([rng.getrandbits(62) for _ in range(17)]))

    repair = unwarp.fix(tmp_path / "in", output=tmp_path / "out")

    assert (repair.before.ok, repair.after.events) == (False, 17)
