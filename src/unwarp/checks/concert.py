"""Join the steps and wraps that several streams of one clock show, so that they stay aligned."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from unwarp.checks.times import Shift
from unwarp.finding import Diagnosis, Finding, Place, Remedy, Verdict
from unwarp.model import Stream
from unwarp.time import format_seconds
from unwarp.values import frozen

UNSEEN_STEP = Diagnosis(
    "clock-step/unseen-step",
    Verdict.UNEXPLAINED,
    "Other streams of this clock were stepped, but this one shows no step",
    "It was silent for longer than the step, or its CPU's clock was not stepped.",
    "Its later times may be early by the step, and `unwarp fix` leaves them. Events that must "
    "be in order across the streams (--match) would decide it.",
    (Remedy.FIX_BY_RULE,),
    outlasts_fix=True,
)
UNSEEN_WRAP = Diagnosis(
    "missed-wrap/unseen-wrap",
    Verdict.UNEXPLAINED,
    "A stream shows fewer wraps than another of its clock",
    "It began after a wrap, was silent for a whole period, or ended before the last wrap.",
    "Its times may be early by whole periods, unless it just ended first. Events that must be in "
    "order across the streams (--match) would decide it.",
    outlasts_fix=True,
)


@frozen
class Member:
    """A stream of a trace, its earliest and latest time, and the shifts that it needs."""

    stream: Stream
    span_ns: Sequence[int]
    shifts: list[Shift]


def _reach(shift: Shift) -> tuple[int, int]:
    """Return the time at which a step lands, and the one from which it starts."""
    landing = shift.place.time_ns or 0
    return landing, landing + (shift.place.magnitude_ns or 0)


def in_concert(members: Sequence[Member]) -> Iterator[Finding]:
    """Make the shifts of a trace's streams agree, and report the streams that lack one."""
    if any(member.shifts for member in members):
        yield from _join_steps(members)
        for clock in dict.fromkeys(member.stream.clock for member in members):
            yield from _join_wraps([m for m in members if m.stream.clock == clock and m.span_ns])


def _join_wraps(members: Sequence[Member]) -> Iterator[Finding]:
    """Give all streams the period of the one whose events lie nearest to its wraps."""
    wraps = [[s for s in m.shifts if s.stop is None and _fall_ns(s)] for m in members]
    if not any(wraps):
        return
    every = [shift for own in wraps for shift in own]
    leader = min(every, key=lambda shift: (shift.place.magnitude_ns or 0) - _fall_ns(shift))
    period_ns, most = leader.place.magnitude_ns or 0, max(map(len, wraps))
    for member, own in zip(members, wraps, strict=True):
        if all(period_ns // 2 < _fall_ns(shift) <= period_ns for shift in own):
            member.shifts[:] = [
                replace(shift, ticks=leader.ticks) if shift.guess and _fall_ns(shift) else shift
                for shift in member.shifts
            ]
        if len(own) < most:
            detail = f"It shows {len(own):,}, and another {most:,}."
            yield UNSEEN_WRAP.at(Place(str(member.stream.files[0]), None, period_ns, None, detail))


def _fall_ns(shift: Shift) -> int:
    """Return how far time falls at an undeclared wrap, or 0 for any other shift."""
    return -shift.place.values.get("apparent_step_ns", 0)


def _join_steps(members: Sequence[Member]) -> Iterator[Finding]:
    """Give each shared step one size, and report the streams that should show it but do not.

    A stream sees the step less its own gap, so the largest fall is the nearest to the truth.
    """
    waiting = [
        {at for at, shift in enumerate(member.shifts) if shift.code == "clock-step"}
        for member in members
    ]
    steps = [(n, at) for n, own in enumerate(waiting) for at in own]
    steps.sort(key=lambda step: -(members[step[0]].shifts[step[1]].place.magnitude_ns or 0))
    for number, at in steps:
        if at not in waiting[number]:
            continue
        leader, clock = members[number].shifts[at], members[number].stream.clock
        (landing, start), joined, unmoved = _reach(leader), 0, []
        for member, own in zip(members, waiting, strict=True):
            if member.stream.clock != clock or not member.span_ns:
                continue
            reaches = {i: _reach(member.shifts[i]) for i in sorted(own)}
            near = [i for i, (low, high) in reaches.items() if low < start and high > landing]
            if near:
                best = min(near, key=lambda i: abs(reaches[i][1] - start))
                member.shifts[best] = replace(member.shifts[best], ticks=leader.ticks)
                own.remove(best)
                joined += 1
            elif member.span_ns[1] > landing:
                unmoved.append(member.stream)
        waiting[number].discard(at)
        for stream in unmoved if joined > 1 else ():
            detail = f"The others fall from {format_seconds(start)} to {format_seconds(landing)}."
            yield UNSEEN_STEP.at(
                Place(str(stream.files[0]), None, start - landing, landing, detail)
            )
