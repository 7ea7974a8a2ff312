"""Say why a clock fell: it wrapped, it was reset, or it was stepped.

In each case the file's order is true, so what follows is shifted and never sorted. Only a
stated or recognised period makes the shift exact; otherwise the gap across the fall is taken
to be a usual one, and the shift is a guess.
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from unwarp.checks.counters import Counter, rate_of, recognise
from unwarp.checks.order import DISPLACED, STRAY, UNDECIDED, Disorder, Fall, step_place
from unwarp.checks.times import FARTHEST, Shift, Times
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Remedy, Verdict
from unwarp.guesses import steps as guess
from unwarp.time import SECOND, format_duration, format_seconds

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
    "Time falls from the same height to the same floor each time, or by the period of a common "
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


def _restarts(fall: Fall) -> bool:
    """Whether a fall lands near zero."""
    near = max(guess.SILENCE_GAPS * fall.long_gap, fall.size // guess.NEAR_PARTS)
    return 0 <= int(fall.after["ticks"]) <= min(near, fall.size)


def _lasts(fall: Fall) -> bool:
    leaps = fall.size >= guess.LEAP_GAPS * max(fall.long_gap, 1)
    return fall.shorter_run >= (guess.LEAP_EVENTS if leaps else guess.LASTING_EVENTS)


def _wrap_period(
    times: Times, falls: Sequence[Fall], order: Disorder, from_zero: bool
) -> tuple[Fraction, str] | None:
    """Return the period that explains some falls, and how it was found.

    A counter that does not start from zero was added to a date. Its laps must hold the whole
    stream, and differ from several sources that cover the same time.
    """
    from statistics import median_low

    sizes, is_lone = [fall.size for fall in falls], len(falls) == 1
    usual, long = median_low(f.median_gap for f in falls), max(f.long_gap for f in falls)
    floor = 0 if from_zero else order.lowest
    top = max(int(fall.before["ticks"]) for fall in falls) if from_zero else order.highest
    low = max(*sizes, top - floor + 1)
    # A wrap may come in a silence, and a fall is then shorter than the period by that much.
    silence = min(2 * max(fall.longest_gap for fall in falls), low // 2)
    slack = max(guess.SILENCE_GAPS * max(long, 1), silence)
    if (low - min(sizes) > slack and not (is_lone and from_zero)) or low * len(falls) > FARTHEST:
        return None
    estimate, frequency = max(low, median_low(sizes) + usual), times.clock.frequency
    # Evenly spaced events pin the period far better than their gap does.
    spread = guess.SCATTERS * max(long - usual, 1)
    hz = rate_of(np.concatenate([fall.gaps for fall in falls[: guess.FEW_EVENTS]]), frequency)
    may_be_step = is_lone and not from_zero and SECOND % hz == 0  # no bare crystal shows
    chance = guess.LONE_PERIOD_CHANCE if may_be_step else guess.PERIOD_CHANCE
    ranges = [(max(low, estimate - spread), estimate + spread), (low, low + silence)]
    ranges += [(low, low + guess.SCATTERS * long // len(falls))]  # some lap comes near each end
    for least, most in ranges:
        counter = recognise(frequency, hz, least, estimate, most, chance)
        # People and leap seconds step a clock by whole seconds.
        if counter and not (may_be_step and counter.period(frequency) % frequency == 0):
            return counter.period(frequency), f"That fits --counter {counter}."
    # The first and the last lap are partial. With many whole ones between them, one will do.
    rests = sorted([order.first - floor, top - order.last])
    is_partial = rests[len(falls) >= guess.FEW_EVENTS] > slack
    if is_lone or not (from_zero or is_partial):
        return None
    return Fraction(estimate), "The period is an estimate."


def _find_wraps(
    times: Times, order: Disorder, counter: Counter | None
) -> tuple[list[Fall], Fraction, str]:
    """Return the falls that are wraps, their period, and how that was found."""
    falls = order.falls
    if counter:
        period = counter.period(times.clock.frequency)
        wrapped = [f for f in falls if _restarts(f) or period / 2 < f.size < period]
        wrapped = wrapped or _find_wraps(times, order, None)[0]
        _require_fit(times, wrapped, period)
        return wrapped if period * len(wrapped) < FARTHEST else [], period, ""
    restarts = [fall for fall in falls if _restarts(fall)]
    extent = order.highest - order.lowest
    deep = [f for f in falls if _restarts(f) or (2 * f.size > extent and f.same_kinds)]
    for wrapped in filter(None, (deep, restarts)):
        is_wild = len(wrapped) == 1 and wrapped[0].sides["above"] < 2  # a wild first stamp
        if not is_wild and (found := _wrap_period(times, wrapped, order, bool(restarts))):
            return wrapped, *found
    return [], Fraction(), ""


def judge_falls(times: Times, order: Disorder, counter: Counter | None) -> list[Shift]:
    """Add a finding for each of a stream's falls to `order`, and return the shifts they need."""
    wrapped, period, note = _find_wraps(times, order, counter)
    diagnosis, shifts = STATED_WRAP if counter else WRAP, []
    # A stated period that is too long leaves the stream's longest silences at all of its wraps.
    margin = 1 + Fraction(len(wrapped) == 1, 2)
    is_stated = counter and any(period - f.size <= margin * f.longest_gap + 1 for f in wrapped)
    for lap, fall in enumerate(wrapped):
        step_ns, period_ns = -times.to_ns(fall.size), times.to_ns(period)
        detail = (
            f"{format_seconds(step_ns)} s, for a period of {format_seconds(period_ns)} s. {note}"
        )
        place = times.place(fall.after, period, detail.strip(), apparent_step_ns=step_ns)
        order.findings.add(diagnosis.at(place))
        is_guess = not is_stated or _is_silent(fall, period)
        ticks = round((lap + 1) * period) - round(lap * period)
        shifts.append(Shift(fall.ordinal, None, ticks, diagnosis.id, is_guess, place))
        if early := fall.overtakers:
            shifts.append(Shift(early.start, early.stop, ticks, diagnosis.id, is_guess, place))
    explained, room = set(map(id, wrapped)), FARTHEST - round(period * len(wrapped))
    falls = [fall for fall in order.falls if id(fall) not in explained]
    restarts = sum(map(_restarts, falls))
    for number, fall in enumerate(falls):
        place = step_place(times, fall.before, fall.after)
        neighbours = falls[max(number - 1, 0) : number + 2]
        gap = max(fall.median_gap, int(fall.after["ticks"]) if _restarts(fall) else 0)
        diagnosis = _cause(fall, restarts, neighbours) if fall.size + gap < room else STRAY
        if diagnosis.code == "backward-step":
            run = neighbours[-1].ordinal - fall.ordinal or fall.shorter_run
            late = min(fall.shorter_run, run)
            order.sort(diagnosis, iter([place]), 1, place.magnitude_ns or 0, late)
            continue
        order.findings.add(diagnosis.at(place))
        if diagnosis is STEP:
            order.steps.append(range(int(fall.after["ticks"]), int(fall.before["ticks"])))
        shifts.append(Shift(fall.ordinal, None, fall.size + gap, diagnosis.id, True, place))
        room -= fall.size + gap
    return shifts


def _is_silent(fall: Fall, period: Fraction) -> bool:
    """Whether a wrap with this period would lie in a long silence."""
    return period - fall.size > guess.WRAP_SILENCE_GAPS * max(fall.long_gap, 1)


def _cause(fall: Fall, restarts: int, neighbours: Sequence[Fall]) -> Diagnosis:
    if _restarts(fall) and fall.shorter_run >= 2:
        return RESET if restarts > 1 else RESET_OR_WRAP
    if fall.is_shared:
        return SHARED_STEP
    others = [other for other in neighbours if other is not fall]
    if not _lasts(fall) or any(
        abs(f.ordinal - fall.ordinal) < guess.LASTING_EVENTS for f in others
    ):
        return UNDECIDED
    if not fall.same_kinds and fall.shorter_run >= guess.LASTING_EVENTS:
        return DISPLACED  # two sources that cover the same time, stored one after the other
    # Two sources of the same events, stored in turns, fall back to back; steps rarely do.
    crowded = fall.after["ticks"] > fall.size // 2 and any(
        abs(int(other.before["ticks"]) - int(fall.before["ticks"])) < guess.TURNS_APART * fall.size
        and fall.size // 2 < other.size < 2 * fall.size
        for other in others
    )
    return UNDECIDED if crowded or _may_be_late_batch(fall) else STEP


def _may_be_late_batch(fall: Fall) -> bool:
    """Whether the run after a fall looks like a source of its own: it ends where it catches up.

    Either the stream ends there, or a pace that differs from the stream's does. Or a silence
    follows it, in which the jump that would mirror the fall cannot be seen.
    """
    sides, near = fall.sides, fall.size // guess.NEAR_PARTS
    jump = int(sides["over"] - sides["last_below"]) * sides["has_over"]
    if jump > max(fall.size // 2, guess.SILENCE_GAPS * fall.long_gap):
        return True
    others = [fall.gap_above, int(sides["gap_beyond"]) or fall.gap_above]
    own_pace = (
        not min(others) <= guess.OTHER_PACE * fall.gap_below <= guess.OTHER_PACE**2 * max(others)
    )
    if sides["gap_beyond"]:
        return own_pace and fall.gap_below > 0 < min(others)
    began_together = (
        guess.NEAR_PARTS * (fall.ordinal - sides["above"]) <= sides["above"]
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
            or (gap > period / 2 and _is_silent(fall, period))
        ):
            place = step_place(times, fall.before, fall.after)
            size, stated = (format_duration(times.to_ns(t)) for t in (fall.size, period))
            raise UnwarpError(
                place.file,
                f"time falls by {size} at byte {place.offset}, which a counter with the stated "
                f"period of {stated} does not explain",
                "Check the width and the rate, or leave --counter out for an estimate.",
            )
