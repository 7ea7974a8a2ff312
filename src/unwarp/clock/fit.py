"""From evidence to a map: split it into epochs and segments, then bound and estimate each."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from unwarp.clock import diagnoses
from unwarp.clock.epoch_fit import EpochFit, cut_place, obeys, rate_words, row_place
from unwarp.clock.epochs import split, thinned
from unwarp.clock.evidence import Evidence, Kind
from unwarp.clock.limits import FoundBits, FoundRate, Limits, steered
from unwarp.clock.map import ClockMap, Cut
from unwarp.clock.overview import sample_rows
from unwarp.clock.segment import Epoch, place
from unwarp.clock.settings import steady_hz, wrapping_bits
from unwarp.clock.usual import guided
from unwarp.errors import UnwarpError
from unwarp.finding import MAX_PLACES, Finding, Findings, Place
from unwarp.guesses import evidence as guess
from unwarp.time import OPEN_LATE, SECOND

_MOST_ROOM = 2**61  # in ticks
_SLOWEST_HZ, _FASTEST_HZ = Fraction(1, 10**4), 10**15


def fit(
    evidence: Evidence, limits: Limits, hz: Fraction | float, may_measure: bool = True
) -> ClockMap:
    """Return the map from a counter of nominal rate `hz` onto the reference clock.

    For a clock that counts nanoseconds, `hz` is 10**9. Contradictions do not raise: they are
    the map's `findings` and `cuts`.
    """
    if not _SLOWEST_HZ <= hz <= _FASTEST_HZ:
        raise UnwarpError(None, f"the counter's rate must be from 1e-4 to 1e15 Hz, not {hz}")
    given, usual = evidence, evidence[evidence.kind == Kind.USUAL]
    evidence = evidence[evidence.kind != Kind.USUAL] if len(usual) else evidence
    if not len(evidence):
        raise UnwarpError(evidence.source, "there are no rows of evidence", "One is enough.")
    hz, stated = Fraction(hz), limits
    runs, unusable = split(evidence, limits, hz)
    if not runs:
        raise UnwarpError(
            evidence.source,
            "every row ends before it begins, is quicker than twice the least latency, or is "
            "more than 146 years from the reference's origin",
            "Check the order of the columns, their unit, and --min-latency.",
        )
    if bits := wrapping_bits(evidence, limits.bits, float(hz)):
        if not limits.states_bits:
            return fit(evidence, replace(limits, bits=FoundBits(bits)), hz)
        detail = f"Its readings wrap as those of {bits} bits do: try --bits {bits}."
        fault = diagnoses.WRONG_BITS.at(row_place(evidence, 0, None, detail))
        return _with(fault, fit(evidence, replace(limits, bits=bits), hz))
    rows = max((run.rows for run in runs), key=len)
    if may_measure and not limits.halts and (measured := _other_rate(rows, limits, hz)):
        detail = f"{rate_words(measured, hz)} The map rests on that: try --hz {measured:.4g}."
        fault = diagnoses.WRONG_RATE.at(row_place(rows, 0, None, detail))
        return _with(fault, fit(evidence, limits, measured, may_measure=False))
    fits = [EpochFit(run, limits, hz) for run in runs]
    limits = max((one.bounding for one in fits), key=lambda each: each.max_rate_error_ppm)
    epochs, findings, cuts = [one.finish(limits) for one in fits], Findings(), []
    for index, one in enumerate(fits):
        if index:
            cuts.append(_join(epochs, index, fits[index - 1], one, findings))
        cuts += one.cuts
        findings.extend(one.findings)
    rejected = [one.rejected for one in fits]
    if count := len(unusable) + sum(map(len, rejected)):
        places = _unusable_places(unusable) + [p for one in fits for p in one.rejected_places()]
        worst = max((p.magnitude_ns for p in places if p.magnitude_ns is not None), default=None)
        is_slew = not len(unusable) and all(one.rejects_a_slew for one in fits if len(one.rejected))
        diagnosis = diagnoses.SLEWED if is_slew else diagnoses.REJECTED
        findings.add(diagnosis.at_many(places, count, worst))
    if not any(each.verdict.is_bad for each in findings.worst_first()):
        doubted = (run.rows for run in runs if _refutes_latencies(run.rows, stated, hz))
        findings.extend(diagnoses.LATENCY.at(row_place(own, 0, None, "")) for own in doubted)
    kinds = np.bincount(given.kind, minlength=len(Kind))
    counts = {kind.name.lower(): int(kinds[kind]) for kind in Kind if kinds[kind]}
    if (cuts or count) and 2 * len(few := thinned(evidence, stated.bits, hz)) < len(evidence):
        few = Evidence.combined([few, usual])
        return replace(fit(few, stated, hz, may_measure=False), rows=counts)
    used = [one.used for one in fits]
    if len(usual):
        starts_ns = [int(rows.host_ns.min()) for rows in used[1:]]
        homes = np.searchsorted(starts_ns, usual.host_ns, "right")
        for at, epoch in enumerate(epochs):
            epochs[at], used[at] = guided(epoch, hz, used[at], usual[homes == at])
    return ClockMap(
        hz=hz,
        limits=limits.plain(),
        epochs=tuple(map(_plain, epochs)),
        cuts=tuple(cuts),
        findings=tuple(findings.worst_first()),
        rows=counts,
        rejected_rows=count,
        evidence=sample_rows(epochs, hz, used, rejected),
        found=("hz",) * isinstance(limits, FoundRate)
        + ("bits",) * (type(limits.bits) is FoundBits),
    )


def _refutes_latencies(rows: Evidence, limits: Limits, hz: Fraction) -> bool:
    ordinary = steered(limits)
    loose = replace(ordinary, min_latency_ns=0, max_latency_ns=None)
    return loose != ordinary and not obeys(rows, ordinary, hz) and obeys(rows, loose, hz)


def _plain(epoch: Epoch) -> Epoch:
    segments = (replace(each, limits=each.limits.plain()) for each in epoch.segments)
    return replace(epoch, segments=tuple(segments))


def _other_rate(rows: Evidence, limits: Limits, hz: Fraction) -> float | None:
    """Return the counter's rate, if it is not the stated one."""
    ordinary = steered(limits)
    measured = steady_hz(rows, float(hz), ordinary.max_rate_error_ppm)
    if not measured or not _SLOWEST_HZ <= measured <= _FASTEST_HZ:
        return None
    can_disprove = not rows.is_one_way and (rows.kind != Kind.PAIR).any()
    return None if can_disprove and obeys(rows, ordinary, hz) else measured


def _with(fault: Finding, clock_map: ClockMap) -> ClockMap:
    return replace(clock_map, findings=(fault, *clock_map.findings))


def _unusable_places(rows: Evidence) -> list[Place]:
    detail = "Its window is empty, or its counter is far from those of its neighbours."
    return [row_place(rows, index, None, detail) for index in range(min(len(rows), MAX_PLACES))]


def _join(
    epochs: list[Epoch], index: int, left: EpochFit, right: EpochFit, findings: Findings
) -> Cut:
    """Report the break before an epoch, and note which readings can lie in it on either side."""
    before, after, hz, bits = epochs[index - 1], epochs[index], left.hz, left.limits.bits
    ends = place(before.segments, hz, np.array([before.last]))
    begins = place(after.segments, hz, np.array([after.first]))
    end_ns, begin_ns = int(ends.time_ns[0]), int(begins.time_ns[0])

    usual = (before.last - before.first) // len(left.used)
    longest_ns = max(int(right.used[:1].host_ns[0]), begin_ns) - min(
        int(left.used[-1:].host_ns[0]), end_ns
    )
    # If the reference stepped back, its readings understate the time between the two rows.
    least = usual * (2 if begin_ns > end_ns else guess.LONGEST_GAP)
    room = max(math.ceil(1.01 * longest_ns / left.bounding.slopes(hz).least), least) + 1
    epochs[index - 1] = replace(before, end=before.last + min(room, _MOST_ROOM))
    epochs[index] = replace(after, begin=after.first - min(room, _MOST_ROOM))
    last, first = (
        (e.origin + t) % 2**bits for e, t in ((before, before.last), (after, after.first))
    )
    what = f"the counter goes from {last} to {first}"
    if right.run.lost_laps:
        cut = Cut("gap", end_ns, begin_ns, 0)
        findings.add(diagnoses.LOST_LAPS.at(cut_place(cut, right.used, what)))
        return cut
    jump_ns = begin_ns - end_ns - round((first - last) * SECOND / hz)
    cut = Cut("reset", end_ns, begin_ns, min(max(jump_ns, -OPEN_LATE), OPEN_LATE))
    lost = cut.jump_ns * hz / SECOND
    width = round(math.log2(lost)) if lost > 1 else 0
    if last < 2**width and abs(lost / 2**width - 1) < 0.001 and width < bits:
        what += f", as one of {width} bits does when it wraps: try --bits {width}"
    findings.add(diagnoses.RESET.at(cut_place(cut, right.used, what)))
    return cut
