"""Say why a clock fell: it wrapped, it was reset, or it was stepped.

In each case the file's order is true, so what follows is shifted and never sorted. Only a
stated or recognised period makes the shift exact; otherwise the gap across the fall is taken
to be a usual one, and the shift is a guess.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import median_low

from unwarp.checks.order import DISPLACED, UNDECIDED, Fall, Order, step_place
from unwarp.checks.times import Shift, Times
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Remedy, Verdict
from unwarp.time import format_duration, format_seconds, parse_frequency

_ENOUGH = 16  # events on each side of a step, to show that it lasts
_WIDTHS = (16, 24, 32)  # of the hardware counters whose periods are recognised

STATED_WRAP = Diagnosis(
    "missed-wrap/stated-wrap",
    Verdict.FAULT,
    "The counter wraps, and the metadata does not say so",
    "Time falls by the period of the counter that was stated.",
    "Times after each wrap are early by a period. `unwarp fix --counter BITS@HZ` adds it.",
    (Remedy.FIX, Remedy.STATE_COUNTER),
)
WRAP = Diagnosis(
    "missed-wrap/wrap",
    Verdict.FAULT,
    "The counter wraps, and the metadata does not say so",
    "Time falls to near zero from the same height each time, or by the period of a common "
    "hardware counter, and carries on at its usual pace.",
    "Times after each wrap are early by a period, which is estimated here. `unwarp fix "
    "--counter BITS@HZ` is exact; without it, the repair is labelled a guess.",
    (Remedy.FIX, Remedy.STATE_COUNTER),
)
RESET = Diagnosis(
    "clock-step/reset",
    Verdict.FAULT,
    "The counter was reset",
    "Time falls to near zero from different heights, so it is no wrap. The file's order is true.",
    "How long each reset took is not in the trace. `unwarp fix` shifts what follows as if it "
    "took no time, and labels that a guess.",
    (Remedy.FIX,),
)
RESET_OR_WRAP = Diagnosis(
    "clock-step/reset-or-wrap",
    Verdict.UNEXPLAINED,
    "The counter started again from near zero, once",
    "It was reset or it wrapped; one fall does not tell which. The file's order is true.",
    "The counter's width and rate (--counter BITS@HZ), or a recording with a second fall, would "
    "decide it. `unwarp fix` shifts what follows by a usual gap past the fall, as a guess.",
    (Remedy.FIX, Remedy.STATE_COUNTER),
)
STEP = Diagnosis(
    "clock-step/stepped-back",
    Verdict.FAULT,
    "The clock was stepped back",
    "The same kinds of events carry on from the new time at their usual pace, and nothing jumps "
    "back to the old one. The file's order is true.",
    "Durations across the step are short by at least its size; do not sort. `unwarp fix` shifts "
    "what follows by that size and a usual gap, and labels it a guess.",
    (Remedy.FIX,),
)
SHARED_STEP = replace(
    STEP,
    id="clock-step/shared-step",
    cause="This stream has too few events to show why it steps back, but another stream of its "
    "clock is stepped at the same time. The file's order is true.",
)


@dataclass(frozen=True)
class Counter:
    """A hardware counter's width and rate."""

    bits: int
    hz: Fraction

    @classmethod
    def parse(cls, text: str) -> "Counter":
        match = re.fullmatch(r"\s*(\d{1,2})\s*@(.+)", text)
        if not match or not 1 <= int(match[1]) <= 63:
            advice = "Give its width and its rate: 32@48e6."
            raise UnwarpError(None, f'"{text}" does not describe a counter', advice)
        return cls(int(match[1]), parse_frequency(match[2]))

    def period(self, times: Times) -> Fraction:
        """Return the period in the stream's ticks."""
        return (times.clock.frequency << self.bits) / self.hz


def _restarts(fall: Fall) -> bool:
    """Whether a fall lands near zero."""
    landing = int(fall.after["ticks"])
    return 0 <= landing <= min(max(16 * fall.long_gap, fall.size // 8), fall.size)


def _lasts(fall: Fall) -> bool:
    sides = fall.shorter_run
    return sides >= _ENOUGH or (sides >= 3 and fall.size >= 1000 * max(fall.long_gap, 1))


def _recognise(times: Times, low: int, high: int) -> Counter | None:
    """Return the one common counter whose period is in a range too narrow for chance."""
    frequency = times.clock.frequency
    bits = high.bit_length() - 1
    if low <= 1 << bits and 32 * (high - low) < high:
        return Counter(bits, Fraction(frequency))
    for bits in reversed(_WIDTHS):
        slowest, fastest = (Fraction(2**bits * frequency, t * 10**6) for t in (high, max(low, 1)))
        if slowest <= int(fastest) <= 1000 and fastest - slowest < Fraction(1, 50):
            return Counter(bits, Fraction(int(fastest) * 10**6))
    return None


def _wrap_period(times: Times, falls: Sequence[Fall]) -> tuple[Fraction, str] | None:
    """Return the period that explains some restarts, and how it was found."""
    sizes = [fall.size for fall in falls]
    low = max(max(sizes), max(int(fall.before["ticks"]) for fall in falls) + 1)
    usual, long = median_low(f.median_gap for f in falls), max(f.long_gap for f in falls)
    estimate = max(low, median_low(sizes) + usual)
    if len(falls) > 1 and low - min(sizes) > 16 * max(long, 1):
        return None
    # Evenly spaced events pin the period far better than their gap does.
    spread = 8 * max(long - usual, 1)
    counter = _recognise(times, max(low, estimate - spread), estimate + spread)
    if counter:
        rate = f"{counter.hz // 10**6}e6" if counter.hz % 10**6 == 0 else counter.hz
        return counter.period(times), f"That fits --counter {counter.bits}@{rate}."
    return (Fraction(estimate), "The period is an estimate.") if len(falls) > 1 else None


def _wraps(
    times: Times, falls: Sequence[Fall], period: Fraction, note: str, order: Order, stated: bool
) -> list[Shift]:
    shifts = []
    for lap, fall in enumerate(falls):
        step_ns = -times.to_ns(fall.size)
        detail = (
            f"{format_seconds(step_ns)} s, for a period of {format_seconds(times.to_ns(period))} s."
        )
        place = times.place(
            fall.after, period, f"{detail} {note}".strip(), apparent_step_ns=step_ns
        )
        diagnosis = STATED_WRAP if stated else WRAP
        order.findings.add(diagnosis.at(place))
        # A long silence at the fall may as well be a reset, or hold further laps.
        guess = not stated or period - fall.size > 64 * max(fall.long_gap, 1)
        ticks = round((lap + 1) * period) - round(lap * period)
        shifts.append(Shift(int(fall.after["ordinal"]), None, ticks, diagnosis.id, guess, place))
        if early := fall.overtakers:
            shifts.append(Shift(early.start, early.stop, ticks, diagnosis.id, guess, place))
    return shifts


def judge_falls(times: Times, order: Order, counter: Counter | None) -> list[Shift]:
    """Add a finding for each of a stream's falls to `order`, and return the shifts they need."""
    shifts: list[Shift] = []
    falls = order.falls
    if counter:
        period = counter.period(times)
        wrapped = [f for f in falls if _restarts(f) or period / 2 < f.size < period]
        _require_fit(times, wrapped, period)
        shifts += _wraps(times, wrapped, period, "", order, stated=True)
    else:
        wrapped = [fall for fall in falls if _restarts(fall)]
        if len(wrapped) == 1 and wrapped[0].sides["above"] < 2:  # a wild first stamp
            wrapped = []
        found = _wrap_period(times, wrapped) if wrapped else None
        shifts += _wraps(times, wrapped, *found, order, stated=False) if found else []
        wrapped = wrapped if found else []
    explained = set(map(id, wrapped))
    falls = [fall for fall in falls if id(fall) not in explained]
    restarts = sum(map(_restarts, falls))
    for number, fall in enumerate(falls):
        place = step_place(times, fall.before, fall.after)
        diagnosis = _cause(fall, restarts, falls[max(number - 1, 0) : number + 2])
        if diagnosis.code == "backward-step":
            order.sort(diagnosis, iter([place]), 1, place.magnitude_ns or 0)
            continue
        order.findings.add(diagnosis.at(place))
        if diagnosis is STEP:
            order.steps.append(range(int(fall.after["ticks"]), int(fall.before["ticks"])))
        gap = max(fall.median_gap, int(fall.after["ticks"]) if _restarts(fall) else 0)
        first = int(fall.after["ordinal"])
        shifts.append(Shift(first, None, fall.size + gap, diagnosis.id, True, place))
    return shifts


def _cause(fall: Fall, restarts: int, neighbours: Sequence[Fall]) -> Diagnosis:
    if _restarts(fall) and fall.shorter_run >= 2:
        return RESET if restarts > 1 else RESET_OR_WRAP
    if fall.is_shared:
        return SHARED_STEP
    at = int(fall.after["ordinal"])
    if not _lasts(fall) or any(0 < abs(f.after["ordinal"] - at) < _ENOUGH for f in neighbours):
        return UNDECIDED
    if not fall.same_kinds and fall.shorter_run >= _ENOUGH:
        return DISPLACED  # two sources that cover the same time, stored one after the other
    # Two sources of the same events, stored in turns, fall back to back; steps rarely do.
    crowded = fall.after["ticks"] > fall.size // 2 and any(
        other is not fall
        and abs(int(other.before["ticks"]) - int(fall.before["ticks"])) < 3 * fall.size // 2
        and fall.size // 2 < other.size < 2 * fall.size
        for other in neighbours
    )
    return UNDECIDED if crowded or _may_be_late_batch(fall) else STEP


def _may_be_late_batch(fall: Fall) -> bool:
    """Whether the run after a fall looks like a source of its own: it ends where it catches up.

    Either the stream ends there, or a pace that differs from the stream's does.
    """
    sides, near = fall.sides, fall.size // 8
    others = [fall.gap_above, int(sides["gap_beyond"]) or fall.gap_above]
    own_pace = fall.gap_below > 3 * max(others) or 3 * fall.gap_below < min(others)
    if sides["gap_beyond"]:
        return own_pace and fall.gap_below > 0 < min(others)
    began_together = (
        8 * (fall.after["ordinal"] - sides["above"]) <= sides["above"]
        and sides["first_above"] - sides["end"] <= near
    )
    ended_together = sides["start"] - sides["last_below"] <= near
    fills_start = not sides["has_under"] and 0 <= sides["first_above"] - sides["last_below"] <= near
    return bool(fills_start or (ended_together and (own_pace or began_together)))


def _require_fit(times: Times, falls: Sequence[Fall], period: Fraction) -> None:
    """Refuse a stated counter that the stream's own values contradict."""
    for fall in falls:
        peak, gap = int(fall.before["ticks"]), period - fall.size
        if (
            gap < 0
            or (_restarts(fall) and peak > period + 1)
            or (gap > period / 2 and gap > 64 * fall.long_gap)
        ):
            place = step_place(times, fall.before, fall.after)
            size, stated = (format_duration(times.to_ns(t)) for t in (fall.size, period))
            raise UnwarpError(
                place.file,
                f"time falls by {size} at byte {place.offset}, which a counter with the stated "
                f"period of {stated} does not explain",
                "Check the width and the rate, or leave --counter out for an estimate.",
            )
