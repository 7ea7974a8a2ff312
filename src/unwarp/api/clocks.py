"""`unwarp.clocks`: what this machine's clocks can be trusted for. It only reads them."""

import math
import os
import platform
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unwarp import native
from unwarp.native.recorder import failure
from unwarp.time import SECOND

REFERENCE = "CLOCK_MONOTONIC"
_COUNTER, _FENCED_COUNTER = -1, -2  # as in record/binding/survey.c
_POSIX_CLOCKS = {
    REFERENCE: time.CLOCK_MONOTONIC,
    "CLOCK_MONOTONIC_RAW": time.CLOCK_MONOTONIC_RAW,
    "CLOCK_BOOTTIME": time.CLOCK_BOOTTIME,
    "CLOCK_REALTIME": time.CLOCK_REALTIME,
    "CLOCK_MONOTONIC_COARSE": 6,
}
_SOURCES = Path("/sys/devices/system/clocksource/clocksource0")
_FLAGS = ("constant_tsc", "nonstop_tsc", "tsc_known_freq", "tsc_reliable", "tsc_adjust", "rdtscp")
_DRIFT_SECONDS, _ROUNDS = 0.25, 40_000


@dataclass(frozen=True)
class ClockFacts:
    """One clock, as measured. The drift is against `REFERENCE`, to within `drift_error_ppm`."""

    name: str
    cost_ns: float
    resolution_ns: float | None  # the step that its readings take; None if it never moved
    drift_ppm: float
    drift_error_ppm: float


@dataclass(frozen=True)
class Skew:
    """The counter between CPUs. No skew above `bound_ns` was seen; `proven_ns` certainly was."""

    cpus: int
    rounds: int
    bound_ns: int | None  # None with one CPU, or if some CPU never answered
    proven_ns: int


@dataclass(frozen=True)
class ClocksResult:
    """`recorder` is "plain" or "fallback", and `reason` says why."""

    clock_source: str | None
    available_sources: tuple[str, ...]
    counter: str
    counter_hz: int  # against CLOCK_MONOTONIC_RAW, so by the kernel's own calibration
    counter_flags: dict[str, bool]
    ptp_devices: tuple[str, ...]
    reference: str
    clocks: tuple[ClockFacts, ...]
    skew: Skew
    recorder: str
    reason: str


def _words(path: Path, start: str = "") -> tuple[str, ...]:
    try:
        with path.open() as lines:
            return tuple(next((line for line in lines if line.startswith(start)), "").split())
    except OSError:
        return ()


def _bracket(clock: int) -> list[int]:
    best = np.zeros(3, np.int64)
    native.call("unwarp_survey_bracket", clock, best)
    return [int(value) for value in best]


def _resolution(clock: int) -> float | None:
    """Return the step of a clock's readings, in its own unit.

    Reads are slower than a step, so the least difference says little. But differences over
    varied delays gather at the multiples of the step, give or take one for rounding.
    """
    if clock >= 0 and (stated_ns := round(time.clock_getres(clock) * SECOND)) > 1:
        return float(stated_ns)
    steps = np.zeros(20_000, np.int64)
    steps = steps[: native.call("unwarp_survey_steps", clock, steps, len(steps))]
    if not len(steps):
        return None
    values = np.unique(steps[steps <= np.quantile(steps, 0.9)])
    groups = np.split(values, np.flatnonzero(np.diff(values) > 1) + 1)
    if max(map(len, groups)) > 4:
        return 1.0
    return float(np.median(np.diff([0, *(group.mean() for group in groups)])))


def _measure(counter: str) -> tuple[float, list[ClockFacts]]:
    """Return the counter's rate, and each clock's facts. It pins the calling thread."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    ids = {counter: _COUNTER, f"{counter}, fenced": _FENCED_COUNTER, **_POSIX_CLOCKS}
    first = {clock: _bracket(clock) for clock in ids.values()}
    deadline = time.monotonic() + _DRIFT_SECONDS
    costs = {clock: native.call("unwarp_survey_cost", clock) / 1000 for clock in ids.values()}
    steps = {clock: _resolution(clock) for clock in ids.values()}
    while time.monotonic() < deadline:  # not asleep: the counter may stop in a halt
        pass
    rates, errors, elapsed = {}, {}, {}
    for clock, (start, before, after) in first.items():
        end, last_before, last_after = _bracket(clock)
        elapsed[clock] = (last_before + last_after - before - after) / 2
        rates[clock] = (end - start) / elapsed[clock]
        errors[clock] = (after - before + last_after - last_before) / 2
    ticks_per_ns = rates[_FENCED_COUNTER] / rates[time.CLOCK_MONOTONIC_RAW]
    facts = []
    for name, clock in ids.items():
        unit = ticks_per_ns if clock < 0 else 1
        step = steps[clock]
        step_ns = None if step is None else round(step / unit, 1)
        timed = _FENCED_COUNTER if clock < 0 else clock
        drift = (rates[timed] / unit - 1) * 1e6
        error = (errors[timed] + (step_ns or 0)) / elapsed[timed] * 1e6
        drift, error = (0.0, 0.0) if name == REFERENCE else (round(drift, 2) + 0.0, round(error, 2))
        facts.append(ClockFacts(name, round(costs[clock], 1), step_ns, drift, error))
    return ticks_per_ns * SECOND, facts


def clocks() -> ClocksResult:
    """Measure this machine's clocks, in about half a second, and say what the recorder will use."""
    counts, text = np.zeros(5, np.int64), np.zeros(256, np.uint8)
    rounds = max(_ROUNDS // len(os.sched_getaffinity(0)), 1000)
    length = native.call("unwarp_survey_choice", rounds, counts, text, len(text))
    if length < 0:
        raise failure()
    counter, distrust = text[:length].tobytes().decode().split("\n")
    cpus, unmeasured, rounds, bound_ticks, proven_ticks = counts.tolist()
    with ThreadPoolExecutor(1) as pinned:
        hz, facts = pinned.submit(_measure, counter).result()
    # Each of two readings may be rounded down by up to a step.
    bound_ns = math.ceil(bound_ticks * SECOND / hz + (facts[0].resolution_ns or 0))
    bounded = cpus > 1 and not unmeasured
    flags = _words(Path("/proc/cpuinfo"), "flags")
    return ClocksResult(
        clock_source=next(iter(_words(_SOURCES / "current_clocksource")), None),
        available_sources=_words(_SOURCES / "available_clocksource"),
        counter=counter,
        counter_hz=round(hz),
        counter_flags={flag: flag in flags for flag in _FLAGS if platform.machine() == "x86_64"},
        ptp_devices=tuple(sorted(map(str, Path("/dev").glob("ptp[0-9]*")))),
        reference=REFERENCE,
        clocks=tuple(facts),
        skew=Skew(cpus, rounds, bound_ns if bounded else None, int(proven_ticks * SECOND / hz)),
        recorder="fallback" if distrust else "plain",
        reason=distrust or "nothing says that the counter differs between CPUs",
    )
