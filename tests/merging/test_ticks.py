import numpy as np
import pytest

import unwarp
from support.calls import RULE, SECOND, calls, judged
from support.command import dumped
from unwarp import Evidence, Host
from unwarp.clock.ticks import plain_tick
from unwarp.formats.find import open_traces

US, MS = 10**3, 10**6
TIMES = np.sort(np.random.default_rng(0).integers(0, 20 * SECOND, 3000))


def exact(true_ns):
    return true_ns


def drifting(true_ns):
    return true_ns - 49 * SECOND + true_ns // 50_000


def counted(clock, hz):
    return lambda true_ns: clock(true_ns) * hz // SECOND


def scaled(clock, hz):
    return lambda true_ns: counted(clock, hz)(true_ns) * SECOND // hz


@pytest.mark.parametrize("coarse", [0, 1], ids=["reference", "host"])
@pytest.mark.parametrize(("hz", "declared"), [(32_768, True), (32_768, False), (1000, False)])
def test_a_stamp_stands_for_its_whole_tick(tmp_path, coarse, hz, declared):
    clocks, rates, tick_ns = [exact, drifting], [SECOND, SECOND], SECOND / hz
    clocks[coarse] = (counted if declared else scaled)(clocks[coarse], hz)
    rates[coarse] = hz if declared else SECOND
    a, b = calls(tmp_path, clocks, rates, count=2000, gap_ns=4 * MS)

    result = unwarp.merge(a, b, match=RULE, output=tmp_path / "out")

    outside, errors, widths = judged(tmp_path / "out/b")
    assert (result.ok, outside) == (True, 0)
    assert abs(errors.mean()) < tick_ns / 10
    assert np.median(widths) < 2 * tick_ns + 100 * US
    assert [e["time_ns"] for e in dumped(tmp_path / "out/a")] == [e["time_ns"] for e in dumped(a)]


def test_a_reference_that_is_written_in_nanoseconds_keeps_its_tick(tmp_path):
    a, b = calls(tmp_path, [counted(exact, 19_200_000), drifting], [19_200_000, SECOND], count=50)

    unwarp.merge(a, b, match=RULE, output=tmp_path / "out")

    (written,) = open_traces([tmp_path / "out/a"])
    assert written.streams[0].clock.tick_ns == 53  # 52.08, rounded up


def test_a_coarse_host_in_a_chain_bounds_the_next(tmp_path):
    clocks = exact, scaled(drifting, 10_000), lambda true_ns: true_ns + true_ns // 70_000

    result = unwarp.merge(*calls(tmp_path, clocks), match=RULE, output=tmp_path / "out")

    outside, errors, widths = judged(tmp_path / "out/c")
    assert (result.ok, outside) == (True, 0)
    assert (abs(errors.mean()) < 10 * US, np.median(widths) < 400 * US) == (True, True)


def test_samples_by_a_coarse_reference():
    before, after = (scaled(exact, 10**4)(TIMES + leg) for leg in (-400, 400))

    clock_map = unwarp.sync(Evidence.samples(drifting(TIMES) + 50 * SECOND, before, after), 1e9)

    time_ns, earliest, latest = clock_map.apply(drifting(TIMES) + 50 * SECOND)
    assert not clock_map.findings
    assert ((earliest <= TIMES) & (latest >= TIMES)).all()
    assert abs((time_ns - TIMES).mean()) < 5 * US
    assert np.median(latest - earliest) < 100 * US


def test_microseconds_show_through_the_rounding_of_a_declared_clock():
    stamps = scaled(scaled(exact, 10**6), 19_200_000)(TIMES[::50])

    assert 1000 <= plain_tick(stamps, 53) <= 1060


def test_a_coarse_hosts_evidence_file(tmp_path):
    clock, at = scaled(drifting, 10**4), 100 * SECOND + TIMES
    a, b = calls(tmp_path, [exact, clock])
    rows = (f"{ticks},{t - 400},{t + 400}\n" for ticks, t in zip(clock(at), at, strict=True))
    (tmp_path / "reads.csv").write_text("ticks,before_ns,after_ns\n" + "".join(rows))

    result = unwarp.merge(a, Host(b, samples=tmp_path / "reads.csv"), output=tmp_path / "out")

    outside, errors, widths = judged(tmp_path / "out/b")
    assert (result.ok, outside) == (True, 0)
    assert (abs(errors.mean()) < 5 * US, np.median(widths) < 200 * US) == (True, True)


@pytest.mark.parametrize(
    ("stamps", "least", "most"),
    [
        (TIMES, 1, 1),
        (TIMES[:5], 1, 1),
        (np.arange(100) * MS, 1, 1),
        (np.append(np.arange(100) * MS, np.arange(100) * MS + 20 * US), 1, 1),
        (TIMES[:8] // US * US + 17, US, US),
        (TIMES // SECOND * SECOND, SECOND, SECOND),
        (scaled(exact, 32_768)(TIMES), 30_518, 30_600),
        (scaled(exact, 32_768)(TIMES[::100]) // US * US, 31_500, 31_600),
        (TIMES // (4 * MS) * (4 * MS + 37) + (TIMES // (4 * MS)) ** 2 // 90, 4 * MS, 4.02 * MS),
    ],
    ids=[
        "fine",
        "few",
        "timer",
        "two timers",
        "us",
        "seconds",
        "scaled",
        "scaled twice",
        "interrupts",
    ],
)
def test_the_tick_that_stamps_show(stamps, least, most):
    assert least <= plain_tick(stamps) <= most
