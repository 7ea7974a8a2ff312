"""Order, waiting and bounds of a live merge, against a simulated clock and in simulated time."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest

from support import ctf
from support.growing import HZ, OFFSET_NS, RULE, SAMPLES, SECOND, Bench, append
from unwarp import Device, Host, Limits, UnwarpError

EVIDENCE = {
    "samples": {"samples": SAMPLES},
    "arrivals": {"arrival_column": "seen_ns"},
    "both": {"samples": SAMPLES, "arrival_column": "seen_ns"},
    "match": {},
}


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def start(following):
    def start(bench, evidence="samples", device=None, **more):
        fpga = Device(bench.log, hz=HZ, **EVIDENCE[evidence], **(device or {}))
        limits = Limits(no_daemon=True, bits=bench.bits)
        match = [RULE] * (evidence == "match")
        return following(bench.trace, devices=[fpga], limits=limits, match=match, **more)

    return start


def in_order(lines):
    times = [line["time_ns"] for line in lines]
    return times == sorted(times) and not any("late" in line for line in lines)


@pytest.mark.parametrize(
    ("evidence", "error_ns", "width_ns"),
    [
        ("samples", 100, 1_200),
        ("both", 100, 1_200),
        ("match", 1_000, 6_200),
        ("arrivals", 2_500, None),
    ],
)
def test_events_come_in_order_with_true_and_narrow_bounds(
    bench, start, evidence, error_ns, width_ns
):
    live = start(bench, evidence, rules=[RULE] * (evidence != "arrivals"))
    bench.run(live, 30, requests=200)
    assert len(live.lines) == 20 * 601  # all but the last second
    errors, widths = bench.score(live.stop())
    assert in_order(live.lines)
    assert np.median(errors) < error_ns
    assert not width_ns or np.median(widths) < width_ns
    assert live.codes == []


def test_a_backlog_is_placed_as_well_as_what_comes_live(bench, start):
    bench.write(*bench.next(600, requests=3000, samples=3000))
    errors, widths = bench.score((live := start(bench)).stop())
    assert in_order(live.lines)
    assert (errors.max() < 150, np.median(widths) < 1_200) == (True, True)


def test_a_silent_device_holds_the_host_back_only_for_the_delay(bench, start):
    live = start(bench)
    bench.run(live, 20)
    for _ in range(30):
        bench.run(live, 1, requests=0)
        assert bench.now_ns + OFFSET_NS - live.lines[-1]["time_ns"] < 1.2 * SECOND


def test_a_silent_host_holds_the_device_back_only_for_the_delay_and_is_marked_late(bench, start):
    live, withheld = start(bench), b""
    bench.run(live, 20)
    for _ in range(30):
        packet, rows = bench.next()
        withheld += packet
        bench.write(rows=rows)
        live.step(0.1)
        assert bench.now_ns + OFFSET_NS - live.lines[-1]["time_ns"] < 1.2 * SECOND
    bench.write(withheld)
    bench.run(live, 20)
    bench.score(live.stop())
    assert len(live.lines) == 70 * 16
    newest_ns = 0
    for line in live.lines:
        assert line.get("late", False) == (line["time_ns"] < newest_ns)
        newest_ns = max(newest_ns, line["time_ns"])
    (late,) = [finding.count for finding in live.follower.findings if finding.code == "late-event"]
    assert late == sum("late" in line for line in live.lines) > 200


def test_a_source_that_lags_but_keeps_speaking_is_waited_for(bench, start):
    pieces = [bench.next() for _ in range(50)]
    bench.write(b"".join(packet for packet, _ in pieces))
    live = start(bench, delay=0.25)
    for _, rows in pieces:
        bench.write(rows=rows)
        live.step(0.1)
    bench.score(live.stop())
    assert in_order(live.lines)


def test_rows_that_are_out_of_order_by_less_than_the_delay_are_sorted(bench, start):
    live = start(bench)
    for _ in range(15):
        (first, early), (second, late) = bench.next(), bench.next()
        for packet, rows in ((first, late), (second, early)):
            bench.write(packet, rows)
            live.step(0.1)
    bench.score(live.stop())
    assert in_order(live.lines)
    assert live.codes == []


def test_a_row_that_is_long_overdue_is_marked_and_those_after_it_keep_their_bounds(bench, start):
    live, (packet, overdue) = start(bench), bench.next(requests=1)
    bench.write(packet)
    bench.run(live, 30)
    bench.write(rows=overdue)
    bench.run(live, 30)
    _, widths = bench.score(live.stop())
    assert [line["fields"]["id"] for line in live.lines if "late" in line] == [0]
    assert widths[1:].max() < 20_000


@pytest.mark.parametrize("is_backlog", [False, True])
@pytest.mark.parametrize("evidence", EVIDENCE)
def test_resets_are_reported_and_survived(bench, start, evidence, is_backlog):
    live = start(bench, evidence)
    for downtime_s in (0.01, 20, 0.01):
        for _ in range(40):
            bench.write(*bench.next())
            is_backlog or live.step(0.1)
        bench.write(*bench.next(downtime_s, requests=0, samples=0))
        is_backlog or live.step(downtime_s)
        bench.reset()
    errors, _ = bench.score(live.stop())
    assert in_order(live.lines)
    assert errors.max() < 100_000
    assert sum(f.count for f in live.follower.findings if f.code == "clock-reset") == 2


def test_rows_after_a_reset_that_no_sample_has_shown_claim_no_upper_bound(bench, start):
    live = start(bench, delay=0.2)
    bench.zero_ns = bench.now_ns
    bench.run(live, 40)
    bench.reset()
    bench.run(live, 20, samples=0)
    bench.run(live, 20)
    _, widths = bench.score(live.stop())
    assert (widths[200:280] > 1e18).all()
    assert widths[300:].max() < 100_000
    assert {"clock-reset/live", "clock-reset/unconfirmed"} <= set(live.codes)


def test_one_wild_row_does_not_cost_the_others_their_bounds(bench, start):
    live = start(bench)
    bench.run(live, 20)
    bench.write(rows=f"{2**50},noise,0,0\n")
    bench.run(live, 20)
    assert bench.score(live.stop())[1].max() < 100_000
    assert in_order(live.lines)


@pytest.mark.parametrize("evidence", EVIDENCE)
def test_a_counter_that_wraps_is_followed_over_many_laps(tmp_path, start, evidence):
    bench = Bench(tmp_path, bits=28)  # a lap is 2.1 s
    live = start(bench, evidence, delay=0.3)
    bench.run(live, 100)
    assert bench.score(live.stop())[0].max() < 100_000
    assert in_order(live.lines)


@pytest.mark.parametrize("is_stated", [False, True])
def test_a_first_row_that_fits_several_laps_has_bounds_only_if_its_start_is_stated(
    tmp_path, start, is_stated
):
    bench = Bench(tmp_path, bits=28)
    bench.write(*bench.next(10, requests=0, samples=100))
    live = start(bench, device={"start": "+10s"} if is_stated else None)
    bench.run(live, 30)
    _, widths = bench.score(live.stop())
    assert ((widths < 100_000) == is_stated).all()
    assert ("undecided-lap/live-rows" in live.codes) != is_stated


def test_samples_may_come_in_a_growing_file(tmp_path, bench, following):
    (samples := tmp_path / "samples.csv").write_text("ticks,before_ns,after_ns\n")
    live = following(bench.trace, devices=[Device(bench.log, hz=HZ, samples=samples)])
    for _ in range(30):
        append(samples, f"{bench.ticks(bench.now_ns)},{bench.now_ns - 300},{bench.now_ns + 301}\n")
        bench.run(live, 1, samples=0)
    assert np.median(bench.score(live.stop())[0]) < 100


def test_arrivals_place_a_device_although_the_host_has_written_no_packet(bench, start):
    live = start(bench, "arrivals")
    for _ in range(20):
        bench.write(rows=bench.next()[1])
        live.step(0.1)
    assert len(live.lines) == 50
    bench.score(live.stop())


def test_rows_wait_for_their_first_evidence_and_without_any_get_no_time(bench, start):
    live = start(bench)
    bench.run(live, 40, samples=0)
    assert {line["name"] for line in live.lines} == {"submit", "complete"}
    assert live.codes == ["missing-samples/live"]
    starts = [line for line in live.stop() if line["name"] == "start"]
    assert [(x["time_ns"], x["earliest_ns"], x["latest_ns"]) for x in starts] == [(None,) * 3] * 200


def test_a_broken_rule_is_reported_while_it_runs_with_its_key(bench, start):
    live = start(bench, rules=[RULE])
    bench.run(live, 10)
    packet, _ = bench.next(requests=1)
    bench.write(packet, f"{bench.ticks(bench.truth[-1] - OFFSET_NS - 10_000)},start,50,0\n")
    bench.run(live, 15)
    (finding,) = live.follower.findings
    assert (finding.id, finding.count) == ("causality/reversed", 1)
    assert "id = 50, start at" in finding.places[0].detail
    assert abs(finding.worst_ns - 7_000) < 100


def test_keys_that_are_used_again_break_no_rule_and_are_no_evidence(bench, following):
    devices = [Device(bench.log, hz=HZ, samples=SAMPLES)]
    live = following(bench.trace, devices=devices, match=[RULE], limits=Limits(no_daemon=True))
    bench.write(rows=bench.next(requests=1)[1])  # the trace begins after this one's submit
    for _ in range(30):
        bench.requests = 0
        bench.run(live, 1, requests=1)
    starts = [line["time_ns"] for line in live.stop() if line["name"] == "start"]
    assert np.abs(np.array(starts) - bench.truth).max() < 10_000
    assert "rejected-evidence/live-keys" in live.codes
    assert "causality/reversed" not in live.codes


def test_a_rule_that_never_pairs_is_reported_at_the_end(bench, start):
    live = start(bench, rules=["submit < strat by id"])
    bench.run(live, 3)
    live.stop()
    assert live.codes == ["causality/no-pairs"]
    assert [error.advice for error in live.follower.unknown_names()] == ["Did you mean start?"]


def test_a_stream_that_steps_back_is_reported(tmp_path, following):
    ctf.Trace(tmp_path).stream(ctf.packet([100, 300]), ctf.packet([200, 400]))
    live = following(tmp_path)
    assert [line["time_ns"] for line in live.stop()] == [100, 200, 300, 400]
    assert [(f.code, f.worst_ns) for f in live.follower.findings] == [("backward-step", 100)]


def test_a_second_trace_needs_the_same_clock(tmp_path, following):
    for name, offset_s in (("a", 10), ("b", 20)):
        ctf.Trace(tmp_path / name, clock=f"offset_s = {offset_s};").stream(ctf.packet([offset_s]))
    with pytest.raises(UnwarpError, match="b: does not count the clock of a"):
        following(tmp_path / "a", tmp_path / "b").step()
    lines = following(tmp_path / "a", Host(tmp_path / "b", same_clock=True)).stop()
    assert [line["time_ns"] - 10 * SECOND for line in lines] == [10, 20]


def test_memory_is_flat_over_a_day(bench, start, monkeypatch):
    monkeypatch.setattr("unwarp.following.keys.KEY_WINDOW", 100)
    live, sizes = start(bench, rules=[RULE]), []
    # Python keeps up to 4,096 names that C code has looked up.
    forget_names = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache
    for hour in range(24):
        if hour == 11:  # what is held at 16 was then all traced
            tracemalloc.start()
        bench.run(live, 1, 3600, requests=300, samples=60)
        for taken in (bench.truth, live.lines, live.follower.findings):
            taken.clear()
        forget_names()
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[16] < 20_000  # 6,700 events lie between
