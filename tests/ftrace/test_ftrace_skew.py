"""Skew between CPUs, on a simulated scheduler whose true times are known."""

import json
import random
import re

import pytest

import unwarp
from make_trace_dat import WAKEUP, WAKING, Instance, Machine, TraceDat
from support.ftrace import read, reported, verdicts
from support.needs import shared

M = Machine()
CPUS = 3


def schedule(seed, rounds=400, wake=WAKING, missing=0.0, migrate=False):
    """Return (cpu, true ns, body). A task runs 5 to 20 us after some CPU wakes it."""
    chance, events, now, last_cpus = random.Random(seed), [], 10**9, {}
    for _ in range(rounds):
        pid, waker = chance.randint(1, 6), chance.randrange(CPUS)
        cpu = chance.randrange(CPUS) if migrate else pid % CPUS
        if chance.random() >= missing:
            target = last_cpus.get(pid, cpu) if wake == WAKING else cpu
            events.append((waker, now, M.wake(0, pid, target, wake)))
        last_cpus[pid] = cpu
        now += chance.randint(5_000, 20_000)
        events.append((cpu, now, M.switch(0, 0, pid)))
        now += chance.randint(20_000, 300_000)
        if chance.random() < 0.05 and missing < 1:  # woken again before it has gone to sleep
            events.append((waker, now - 1000, M.wake(0, pid, cpu, wake)))
        events.append((cpu, now, M.switch(pid, 1, 0)))
        now += chance.randint(1_000, 100_000)
    return events


def findings_of(events, tmp_path, skew_ns=0):
    """CPU 1's clock is `skew_ns` ahead."""
    cpus = [
        M.pages((time + skew_ns * (cpu == 1), body) for own, time, body in events if own == cpu)
        for cpu in range(CPUS)
    ]
    return read(TraceDat([Instance(cpus)]).write(tmp_path / "trace.dat"))[1]


@pytest.mark.parametrize("wake", [WAKING, WAKEUP])
@pytest.mark.parametrize("skew_ns", [-100_000, -30_000, 15_000, 100_000])
def test_skew_is_found_with_its_direction_and_a_lower_bound(skew_ns, wake, tmp_path):
    (finding,) = findings_of(schedule(1, wake=wake), tmp_path, skew_ns)

    assert (finding.code, finding.verdict) == ("causality", "fault")
    assert abs(skew_ns) - 20_000 <= finding.worst_ns <= abs(skew_ns) - 5_000
    role = "cpu_ahead" if skew_ns > 0 else "cpu_behind"
    assert {place.values[role] for place in finding.places} == {1}


@pytest.mark.parametrize("missing", [0, 0.01, 0.2, 0.8])
@pytest.mark.parametrize("seed", range(5))
def test_missing_and_needless_wakeups_are_no_alarm(seed, missing, tmp_path):
    assert findings_of(schedule(seed, missing=missing, migrate=True), tmp_path) == []


@pytest.mark.parametrize("wake", [WAKING, WAKEUP])
@pytest.mark.parametrize("skew_ns", [-20_000_000, -2_000_000, 400_000, 2_000_000, 20_000_000])
def test_skew_longer_than_a_cycle_is_found_and_never_misstated(skew_ns, wake, tmp_path):
    (finding,) = findings_of(schedule(1, wake=wake), tmp_path, skew_ns)

    assert (finding.code, finding.verdict) == ("causality", "fault")
    assert (finding.worst_ns or 0) < abs(skew_ns)
    role = "cpu_ahead" if skew_ns > 0 else "cpu_behind"
    assert {place.values.get(role, 1) for place in finding.places} == {1}


@pytest.mark.parametrize("wake", [WAKING, WAKEUP])
@pytest.mark.parametrize("seed", range(4))
def test_a_cpu_that_is_not_traced_throughout_is_no_alarm(seed, wake, tmp_path):
    events = schedule(seed, rounds=200, wake=wake, migrate=True)
    half_ns = events[len(events) // 2][1]

    for traced in (range(0), range(half_ns), range(half_ns, 2**62)):
        kept = [event for event in events if event[0] != 2 or event[1] in traced]
        assert findings_of(kept, tmp_path) == []


def test_one_reversal_does_not_decide(tmp_path):
    sleep, run = M.switch(7, 1, 0), M.switch(0, 0, 7)
    events = [(0, 1000, sleep), (1, 5000, M.wake(0, 7, 0)), (0, 6000, run), (0, 90_000, sleep)]

    assert findings_of(events, tmp_path) == []
    (finding,) = findings_of(events, tmp_path, 3000)
    assert (finding.code, finding.verdict, finding.worst_ns) == ("causality", "unexplained", 2000)


def test_a_task_on_two_cpus_at_once_shows_skew_unless_switches_are_missing(tmp_path):
    events = schedule(2, rounds=1000, missing=1, migrate=True)

    assert findings_of(events, tmp_path) == []
    (finding,) = findings_of(events, tmp_path, 150_000)
    assert finding.verdict == "fault"
    assert "before it leaves" in finding.places[0].detail
    assert findings_of(events[:500] + events[501:], tmp_path, 150_000) == []


def test_skew_put_into_a_real_trace_is_found(tmp_path):
    def later(match):
        return "{}{}.{:06d}:".format(match[1], *divmod(int(match[2] + match[3]) + 500, 10**6))

    text = shared("ftrace/android-systrace-1.txt").read_text()
    path = tmp_path / "skewed.txt"
    path.write_text(re.sub(r"(\[001\] \S+ +)(\d+)\.(\d{6}):", later, text))

    _, findings = read(path)

    assert verdicts(findings) == [("causality", "fault")]
    assert 400_000 < findings[0].worst_ns < 500_000
    assert unwarp.fix(path, output=tmp_path / "out").ok
    pairs = zip(
        read(tmp_path / "out")[0], read(shared("ftrace/android-systrace-1.txt"))[0], strict=True
    )
    assert max(abs(fixed.time_ns - true.time_ns) for fixed, true in pairs) < 20_000


def lives(ahead_us, left_out=(), pids=range(2000, 2040), apart_us=30_000):
    """Return text in which CPU 0 creates and frees tasks that run on CPU 1."""
    rows = []
    for number, pid in enumerate(pids):
        for delay_us, cpu, text in (
            (0, 0, f"sched_process_fork: pid=9 child_pid={pid}"),
            (20, 0, f"sched_wakeup_new: pid={pid}"),
            (60, 1, f"sched_switch: prev_pid=0 prev_state=R ==> next_pid={pid}"),
            (950, 1, f"sched_switch: prev_pid={pid} prev_state=X ==> next_pid=0"),
            (2000, 0, f"sched_process_free: pid={pid}"),
        ):
            time_us = 10**8 + number * apart_us + delay_us + cpu * ahead_us
            if not any(word in text for word in left_out):
                rows.append((time_us, f"sh-9 [00{cpu}] {time_us / 10**6:.6f}: {text}\n"))
    return "".join(line for _, line in sorted(rows))


@pytest.mark.parametrize(
    ("ahead_us", "left_out", "worst_us"),
    [
        (3000, (), 1950),
        (3000, ("fork", "new"), 1950),
        (5_000_000, (), 4_998_950),
        (-3000, ("fork",), 2960),
        (-3000, ("new", "free"), 2940),
    ],
)
def test_a_task_that_runs_outside_its_life_shows_skew(ahead_us, left_out, worst_us, tmp_path):
    (tmp_path / "trace").write_text(lives(ahead_us, left_out))

    (finding,) = unwarp.check(tmp_path / "trace").findings

    assert (finding.code, finding.verdict, finding.count) == ("causality", "fault", 40)
    assert finding.worst_ns == 1000 * worst_us
    assert finding.places[0].values["cpu_ahead"] == (ahead_us > 0)
    assert unwarp.fix(tmp_path / "trace", output=tmp_path / "out").ok


@pytest.mark.parametrize("left_out", [(), ("fork", "new"), ("free",)])
def test_a_pid_that_is_used_again_is_no_alarm(left_out, tmp_path):
    (tmp_path / "trace").write_text(lives(0, left_out, [7, 8, 9] * 9, apart_us=500_000))

    assert unwarp.check(tmp_path / "trace").findings == []


@pytest.mark.parametrize("wake", [WAKING, WAKEUP])
@pytest.mark.parametrize("skew_ns", [-100_000, 15_000, 400_000])
def test_fix_shifts_the_skewed_cpu_to_within_the_latency(skew_ns, wake, tmp_path):
    events = schedule(1, wake=wake)
    findings_of(events, tmp_path, skew_ns)

    repair = unwarp.fix(tmp_path / "trace.dat", output=tmp_path / "out")

    (edit,) = map(json.loads, repair.log.read_text().splitlines()[1:])
    assert edit["min_shift_ns"] <= -skew_ns <= edit["max_shift_ns"] < edit["min_shift_ns"] + 12_000
    true = sorted((cpu, time_ns) for cpu, time_ns, _ in events)
    errors = {row[1] - ns for row, (_, ns) in zip(reported(tmp_path / "out"), true, strict=True)}
    assert (errors, edit["guess"]) == ({0, skew_ns + edit["shift_ticks"]}, True)
    assert "causality" not in {finding.code for finding in repair.findings}
