"""Rules without a key. The truth is the simulated pulse that each event came from."""

import runpy

import numpy as np
import pytest

import unwarp
from support.command import dumped
from support.memory_traces import memory_trace
from support.needs import ROOT
from unwarp.rules import match

BENCH = runpy.run_path(str(ROOT / "bench" / "pulses.py"))
SECOND = 10**9


@pytest.mark.parametrize("rhythm", BENCH["RHYTHMS"])
def test_a_shift_is_found_only_where_the_rhythm_has_one(rhythm):
    trial, gaps = BENCH["trial"], BENCH["RHYTHMS"][rhythm]

    counts = trial(gaps, 2)

    assert not counts["shifts"] + counts["harmful"] + trial(gaps, 2, is_related=False)["paired"]
    assert counts["paired"] == (rhythm not in ("periodic", "repeating"))
    assert counts["pairs"] >= 0.8 * counts["possible"]


@pytest.mark.parametrize(
    ("period_ns", "absolute", "remark"),
    [(SECOND, True, "on trust"), (SECOND, False, "--start"), (SECOND // 100, True, "90 ms")],
)
def test_wall_clocks_choose_the_shift_of_slow_periodic_pulses(period_ns, absolute, remark):
    ahead = [(n * period_ns, "a", {"n": n}) for n in range(30)]
    behind = [(n * period_ns - period_ns // 5, "b", {"n": n}) for n in range(7, 40)]
    traces = memory_trace("x", absolute, s=ahead), memory_trace("y", absolute, s=behind)

    (pairs,) = match(traces, ["a < b"])

    assert pairs.first["position"].tolist() == list(range(7, 30)) * (remark == "on trust")
    assert (pairs.first["position"] == pairs.second["position"] + 7).all()
    assert remark in pairs.remarks[0]


@pytest.mark.parametrize(("spread", "start"), [(0.5, None), (0, "+3.2s"), (0, None)])
def test_a_device_is_merged_by_its_pulses(tmp_path, spread, start):
    rng = np.random.default_rng(5)
    true_ns = np.cumsum(rng.uniform(1 - spread, 1 + spread, 60) * SECOND).astype(int)
    with unwarp.Recorder(tmp_path / "t") as recorder:
        heard = np.delete(true_ns + rng.integers(4000, 12_000, 60), [9, 30])
        recorder.event("irq", n="u8").at(recorder.now_ns() + heard, n=0)
    kept = np.delete(np.arange(3, 60), [20, 21])
    rows = (f"{int(ns * 0.125004)},pulse\n" for ns in true_ns[kept])
    (tmp_path / "d.csv").write_text("ticks,event\n" + "".join(rows))
    device = unwarp.Device(tmp_path / "d.csv", hz=125e6, start=start)

    def merge():
        return unwarp.merge(
            tmp_path / "t", devices=[device], match=["pulse < irq"], output=tmp_path / "m"
        )

    if not spread and not start:
        with pytest.raises(unwarp.UnwarpError, match=r"Several shifts fit.*coarse time.*--start"):
            merge()
        return
    result = merge()

    true_ns = true_ns[kept] + dumped(tmp_path / "t")[0]["time_ns"] - heard[0]
    placed = dumped(tmp_path / "m", "--event", "pulse")
    assert result.ok
    assert result.rules[0].before.pairs == result.rules[0].after.pairs == 53
    assert abs([event["time_ns"] for event in placed] - true_ns).max() < 20_000
    assert (true_ns <= [event["latest_ns"] for event in placed]).all()
