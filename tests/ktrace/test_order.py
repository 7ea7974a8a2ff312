"""Each benign rule, and twins in which one of its conditions fails."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.ktrace import Kernel, offsets_of, read, saved
from unwarp.formats.ktrace.order import HORIZON

NET, FREE, OPEN = Kernel(), Kernel("freebsd-v1-64"), Kernel("openbsd-64-24")
US, MS, SECOND = 10**3, 10**6, 10**9


def judge(tmp_path, records, **request):
    """Return the excused rows, and (row, size, cause) of each benign step."""
    result = read(saved(tmp_path, records), **request)
    assert {(it.code, it.verdict) for it in result.findings} <= {("backward-step", "benign")}
    rows = {offset: row for row, offset in enumerate(offsets_of(records))}
    steps = [
        (rows[place.offset], place.magnitude_ns, finding.summary)
        for finding in result.findings
        for place in finding.places
    ]
    return result.excused, sorted(steps)


def tick(kernel, at, **header):
    return kernel.call(20, [], at, **header)


def test_the_emul_of_an_attach_is_benign(tmp_path):
    records = [NET.emul(5000), NET.call(30, [3], 1647), NET.ret(30, 4, 9000)]

    excused, ((row, size, cause),) = judge(tmp_path, records)

    assert (excused, row, size) == ([0], 1, 3353)
    assert "EMUL" in cause
    assert "-0.000003353" in read(tmp_path / "ktrace.out").findings[0].places[0].detail


@pytest.mark.parametrize("between", [[], [21 * US], [30 * US], [21 * US, 30 * US]])
def test_a_forked_childs_emul_is_benign_with_other_records_between(tmp_path, between):
    others = [tick(NET, at) for at in between]
    child = NET.emul(22 * US, pid=721), NET.ret(2, 0, 20 * US, pid=721)
    records = [NET.call(2, [], 10 * US), child[0], *others, child[1], tick(NET, 40 * US, pid=721)]

    excused, steps = judge(tmp_path, records)

    times = [at for row, at in enumerate(read(tmp_path / "ktrace.out").times) if row not in excused]
    assert 1 in excused
    assert times == sorted(times)
    assert steps
    assert all("EMUL" in cause for _, _, cause in steps)


@pytest.mark.parametrize("before", [4 * HORIZON - 2, 4 * HORIZON - 1, 6 * HORIZON - 1])
def test_a_deferred_emul_is_benign_wherever_batches_end(tmp_path, before):
    records = [tick(NET, at) for at in range(before)]
    records += [NET.emul(MS + 9, pid=7), tick(NET, MS + 10), NET.ret(2, 0, MS, pid=7)]
    records += [tick(NET, 2 * MS + at) for at in range(3 * HORIZON)]

    excused, steps = judge(tmp_path, records, window_bytes=52 * 512, fields=False)

    assert (excused, [step[:2] for step in steps]) == ([before, before + 2], [(before + 2, 10)])


def test_an_emul_right_after_a_clock_step_leaves_the_step_in_view(tmp_path):
    child = NET.emul(22 * US, pid=721), NET.ret(2, 0, 20 * US, pid=721)

    excused, steps = judge(tmp_path, [tick(NET, SECOND), *child, tick(NET, 40 * US)])

    assert (excused, [step[:2] for step in steps]) == ([2], [(2, 2 * US)])


@pytest.mark.parametrize("kernel", [NET, FREE, OPEN])
def test_a_small_race_between_threads_is_benign(tmp_path, kernel):
    stamps = [(10, 1), (11, 2), (30, 1), (25, 2), (40, 2), (41, 1)]

    excused, ((row, size, cause),) = judge(
        tmp_path, [tick(kernel, at * US, tid=tid) for at, tid in stamps]
    )

    assert (excused, row, size) == ([3], 3, 5 * US)
    assert "another thread" in cause


def sleep(kernel, out=True, woke=3 * SECOND):
    return [
        tick(kernel, US),
        tick(kernel, 2 * SECOND, pid=700),
        kernel.switch(out, 2 * US),
        kernel.switch(False, woke),
        kernel.ret(20, 0, woke + US),
    ]


@pytest.mark.parametrize("kernel", [NET, FREE])
def test_a_switch_may_be_a_whole_sleep_late(tmp_path, kernel):
    excused, ((row, size, _),) = judge(tmp_path, sleep(kernel))

    assert (excused, row, size) == ([2], 2, 2 * SECOND - 2 * US)


def test_freebsd_may_queue_several_records_of_a_thread(tmp_path):
    records = [*sleep(FREE)[:3], FREE.switch(False, SECOND), FREE.ret(20, 0, 3 * SECOND)]

    assert judge(tmp_path, records)[0] == [2, 3]


def stamped(kernel, *stamps):
    return [tick(kernel, at, tid=tid) for at, tid in stamps]


NOT_BENIGN = {
    "an execve's EMUL": [NET.call(59, [1], 0), NET.namei(b"/a", 1), NET.emul(9), NET.ret(59, 0, 5)],
    "an EMUL before an execve's return": [NET.emul(9), NET.ret(59, 0, 5), tick(NET, 20)],
    "calls untraced": [NET.emul(1), NET.namei(b"/a", 2), NET.emul(9), NET.namei(b"/b", 5)],
    "an EMUL far ahead": [NET.emul(2 * MS), tick(NET, 5), tick(NET, 3 * MS)],
    "another type ahead": [NET.namei(b"/a", 9), tick(NET, 5), tick(NET, 20)],
    "FreeBSD's type 7": [FREE.emul(9), tick(FREE, 5), tick(FREE, 20)],
    "one thread": stamped(NET, (10, 1), (30, 1), (25, 1), (40, 1)),
    "its own thread too": stamped(NET, (26, 2), (30, 1), (25, 2), (40, 1)),
    "a long race": stamped(NET, (10, 2), (30 * MS, 1), (15 * MS, 2), (40 * MS, 1)),
    "a small clock step": stamped(NET, (10, 2), (3000, 1), (25, 2), (35, 1), (4000, 1)),
    "twice late": stamped(NET, (10, 2), (3000, 1), (25, 2), (35, 2), (4000, 1)),
    "DragonFly": stamped(Kernel("dragonfly-64"), (US, 2), (9 * US, 1), (5 * US, 2), (MS, 1)),
    "a late switch to the thread": sleep(NET, out=False),
    "a clock step at a switch": sleep(NET, woke=SECOND),
    "a clock step at a queued record": sleep(FREE, woke=SECOND),
    "OpenBSD queues nothing": sleep(OPEN),
}  # fmt: skip


@pytest.mark.parametrize("case", NOT_BENIGN)
def test_a_step_that_fits_no_rule_is_not_excused(tmp_path, case):
    assert judge(tmp_path, NOT_BENIGN[case]) == ([], [])


@given(seed=st.integers(0, 2**32), step_ns=st.sampled_from([0, 200 * US, 5 * MS, SECOND]))
def test_a_simulated_kernels_races_are_excused_and_its_clock_steps_are_not(tmp_path, seed, step_ns):
    chance, now, waiting, records = random.Random(seed), 2 * SECOND, {}, []
    while len(records) < 400:
        now += chance.randrange(1, 900)
        tid = chance.randrange(1, 5)
        if tid not in waiting:
            waiting[tid] = now
            continue
        records.append(tick(NET, waiting.pop(tid), tid=tid))
        now -= step_ns * (len(records) == 200)

    result = read(saved(tmp_path, records))

    in_line = [at for row, at in enumerate(result.times) if row not in result.excused]
    assert (in_line == sorted(in_line)) == (step_ns == 0)
    if not step_ns:
        back = sum(b < a for a, b in zip(result.times, result.times[1:], strict=False))
        assert result.findings[0].count == back
