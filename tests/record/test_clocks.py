import json
import os
import time
from pathlib import Path

import pytest

import unwarp
from support.command import run


def test_the_report_agrees_with_the_kernel_and_with_the_recorder(out, recwarn):
    result = json.loads(run("clocks", "--json").stdout)
    unwarp.Recorder(out).close()

    source = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")
    assert result["clock_source"] == (source.read_text().strip() if source.exists() else None)
    assert result["recorder"] == ("fallback" if recwarn else "plain")
    assert result["skew"]["cpus"] == len(os.sched_getaffinity(0))
    clocks = {clock["name"]: clock for clock in result["clocks"]}
    assert all(clock["cost_ns"] > 0 for clock in clocks.values())
    coarse_ns = time.clock_getres(6) * 1e9
    assert clocks["CLOCK_MONOTONIC_COARSE"]["resolution_ns"] == pytest.approx(coarse_ns, rel=0.1)
    boot = clocks["CLOCK_BOOTTIME"]  # the kernel runs it at the reference's rate
    assert abs(boot["drift_ppm"]) <= boot["drift_error_ppm"] + 0.01 < 100


def test_skew_is_bounded_between_cpus_and_not_claimed_for_one():
    one = {min(os.sched_getaffinity(0))}

    assert "not measured" in run("clocks", preexec_fn=lambda: os.sched_setaffinity(0, one)).stdout
    if len(os.sched_getaffinity(0)) > 1:
        skew = unwarp.clocks().skew
        assert skew.rounds > 0
        assert skew.bound_ns > skew.proven_ns
