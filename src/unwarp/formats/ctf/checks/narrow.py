"""What narrow timestamps hide.

A narrow stamp keeps only the low bits of the clock, and one that is smaller than the last is
taken to have wrapped once. So a step back reads as a jump forward of almost a period, and a
silence of a period or more reads as a short one. Neither can be seen in the stamps alone:
the evidence is the next full clock value, or else how unlikely the step is by chance.
"""

from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from unwarp.checks.falls import WRAP
from unwarp.checks.order import FALSE_WRAP
from unwarp.checks.times import TIME, Shift, Times, usual_gap
from unwarp.finding import Diagnosis, Finding, Findings, Verdict
from unwarp.guesses import steps as guess
from unwarp.model import Records, concatenated
from unwarp.time import format_duration

_MOST_SUSPECTS = 200_000

NEAR_WRAP = Diagnosis(
    "backward-step/near-wrap",
    Verdict.UNEXPLAINED,
    "A narrow timestamp either steps back a little or jumps almost a whole period",
    "Both leave the same bits. The step is suspiciously near a period, but no full clock value "
    "rules out a silence that long.",
    "If it is a step back, the times after it are late by a period. A wider timestamp, or the "
    "length of the recording from another source, would decide it.",
    outlasts_fix=True,
)

_Wrap = tuple[np.void, int, int]  # the event after it; the stamps before and after it


@dataclass
class Narrow:
    """What the narrow stamps of a stream turned out to hide."""

    shifts: list[Shift] = field(default_factory=list)
    doubts: dict[int, Finding] = field(default_factory=dict)  # by the ordinal of their event
    findings: Findings = field(default_factory=Findings)
    packets: set[int] = field(default_factory=set)  # whose decoded times were wrong


@dataclass
class _Suspect:
    """A step of over half a period, and the next full clock value."""

    row: np.void
    back: int  # its size if it is a step back
    stop: int | None = None  # the ordinal at which a full value takes over
    #: By how much the last event before that value passes it, and the end of its packet.
    excesses: tuple[int, ...] = ()


def _anchor(
    suspects: list[_Suspect], last: np.void, after: np.void | None, packets: Records
) -> None:
    """Compare the event `last` with the full value that follows it."""
    packet = packets[last["packet"]] if last["packet"] < len(packets) else None
    ticks, excesses = int(last["ticks"]), []
    if after is not None and after["packet"] == last["packet"]:
        excesses.append(ticks - int(after["ticks"]))
    elif after is not None:
        excesses.append(ticks - int(packets[after["packet"]]["begin_ticks"]))
    if packet is not None and packet["end_bits"] == 64 and packet["end_ticks"]:
        excesses.append(ticks - int(packet["end_ticks"]))
    for suspect in suspects:
        suspect.stop, suspect.excesses = int(last["ordinal"]) + 1, tuple(excesses)


def _suspects(times: Times, packets: Records) -> tuple[list[_Suspect], int, int, int]:
    """Return them, the usual gap, the number of long gaps, and the ticks that all gaps take."""
    gap = sparse = span = 0
    found: list[_Suspect] = []
    waiting: list[_Suspect] = []
    seeded = bool(len(packets)) and bool((packets["begin_bits"] == 64).all())
    last = np.zeros(0, TIME)
    for run in times.runs():
        rows = concatenated([last, run], TIME)
        bits, before = rows["bits"][1:], rows["ticks"][:-1].copy()
        opens = (rows["packet"][1:] != rows["packet"][:-1]) & seeded
        if seeded:
            before[opens] = packets["begin_ticks"][rows["packet"][1:][opens]]
        period = 1 << np.minimum(bits, 62)
        gaps = rows["ticks"][1:] - before
        back, gap = period - gaps, max(gap, usual_gap(rows["ticks"], 0.5))
        sparse += int((gaps > period // guess.SPARSE_PARTS).sum())
        span += int(gaps.sum())
        anchors = np.flatnonzero(opens | (bits == 64)) + 1
        long = np.flatnonzero((bits > 0) & (bits < 63) & (back <= period // 2) & (back > 0)) + 1
        segments = anchors.searchsorted(long[: max(0, _MOST_SUSPECTS - len(found))], "right")
        groups = {0: waiting}
        for at, segment in zip(long.tolist(), segments.tolist(), strict=False):
            found.append(_Suspect(rows[at].copy(), int(back[at - 1])))
            groups.setdefault(segment, []).append(found[-1])
        waiting = groups.pop(len(anchors), [])
        for segment, group in groups.items():
            _anchor(group, rows[anchors[segment] - 1], rows[anchors[segment]], packets)
        last = rows[-1:].copy()
    if waiting:
        _anchor(waiting, last[0], None, packets)
    return found, gap, sparse, span


def undo_false_wraps(times: Times, packets: Records, result: Narrow) -> None:
    """Find the jumps that are really steps back, and shift them into view."""
    suspects, gap, long_gaps, span = _suspects(times, packets)
    near = [p for s in suspects if s.back * guess.WHOLE_PARTS <= (p := 1 << int(s.row["bits"]))]
    # Long gaps that are clearly silences show how often one lands near a period by chance.
    silences = 1 + len(suspects) - len(near)
    surely, perhaps = guess.SURELY_BACK, guess.PERHAPS_BACK
    if len(near) >= guess.FEW_EVENTS and sum(near) > span:
        surely = perhaps = 0  # a timer of almost a period: with steps back, no time would pass
    elif long_gaps > len(near):
        surely = perhaps = guess.BACK_IF_SPARSE
    race = max(times.to_ticks(guess.RACE_NS), guess.SILENCE_GAPS * gap)
    for _, members in groupby(suspects, key=lambda suspect: suspect.stop):
        group = sorted(members, key=lambda suspect: suspect.back)
        excesses = group[0].excesses
        for suspect in group:
            period = 1 << int(suspect.row["bits"])
            chance = silences * 2 * suspect.back / period
            if excesses:
                # One value may itself be wrong, so a likely silence yields only to all of them.
                # It yields to one if it is passed by just whole periods, which is no accident.
                proven = min(excesses) > period // 4 or any(
                    0 < excess <= len(group) * period
                    and -excess % period < period // guess.WHOLE_PARTS
                    for excess in excesses
                )
                false = proven or (max(excesses) > 0 and chance < guess.PERHAPS_BACK)
                # After a step back, a value that follows closely would take a second such silence.
                tail = min(-min(excesses), period)
                doubtful = chance * period < guess.PERHAPS_BACK_IN_BOUNDS * tail
                excesses = tuple(excess - period * false for excess in excesses)
            else:
                limit = surely if suspect.back <= race else min(surely, guess.BEYOND_CHANCE)
                proven, false, doubtful = False, chance < limit, chance < perhaps
            back, whole = (format_duration(times.to_ns(t)) for t in (suspect.back, period))
            detail = f"Read as a wrap, a step of -{back} makes what follows {whole} late."
            place = times.place(suspect.row, suspect.back, detail)
            if false:
                run = int(suspect.row["ordinal"]), suspect.stop
                is_guess = not proven and chance >= guess.BEYOND_CHANCE
                result.shifts.append(Shift(*run, -period, FALSE_WRAP.id, is_guess, place))
                result.packets.add(int(suspect.row["packet"]))
            elif doubtful:
                result.doubts[int(suspect.row["ordinal"])] = NEAR_WRAP.at(place)


def wraps_unchecked(state: Records, sizes: set[int], packets: Records) -> bool:
    """Whether the stamps surveyed so far wrap, with no full clock value to hold them against."""
    bits = min(sizes)
    anchored = 64 in sizes or bool((packets["end_bits"] == 64).any())
    return (
        not anchored and int(state["first_ticks"]) >> bits != int(state["previous_ticks"]) >> bits
    )


def show_restarts(times: Times, bits: int, stated_period: float | None, result: Narrow) -> None:
    """Bring into view a counter that wraps before its field does, or that is reset.

    Either reads as a long silence that happens to end just after zero. Only the field's
    period is taken out here: `checks.falls` then says what the fall is, and mends it.
    """
    period, last, gap, longest = 1 << bits, np.zeros(0, TIME), 0, 0
    wraps: list[_Wrap] = []
    for run in times.runs(list(result.shifts)):
        rows = concatenated([last, run], TIME)
        ticks = rows["ticks"]
        crosses = ticks[1:] >> bits > ticks[:-1] >> bits
        gap, last = max(gap, usual_gap(ticks)), rows[-1:].copy()
        longest = int(np.diff(ticks)[~crosses].max(initial=longest))
        crossings = np.flatnonzero(crosses)[:_MOST_SUSPECTS]
        wraps += [(rows[i + 1].copy(), *(ticks[i : i + 2] % period).tolist()) for i in crossings]
        if len(wraps) > _MOST_SUSPECTS:
            return
    if stated_period is not None:
        fits = stated_period < period and all(peak < stated_period for _, peak, _ in wraps)
        early = wraps if fits else []
    else:
        early = _restarts(wraps, period, gap, longest)
    for row, _, _ in early:
        place = times.place(row, period, "The counter wrapped, but not at the width of its field.")
        result.shifts.append(Shift(int(row["ordinal"]), None, -period, WRAP.id, True, place))
        result.doubts.pop(int(row["ordinal"]), None)


def _restarts(wraps: list[_Wrap], period: int, gap: int, longest: int) -> list[_Wrap]:
    """Return the wraps that no silence explains. `longest` is the longest gap elsewhere."""
    short = guess.SILENCE_GAPS * max(gap, 1)
    # A timer in step with the counter is silent up to zero, but as long at other times too.
    wraps_alone = [
        w
        for w in wraps
        if abs(period - w[1] + w[2] - longest) > min(short, longest // guess.NEAR_PARTS)
    ]
    peaks, reach = [peak for _, peak, _ in wraps], max(short, 2 * longest)
    if len(wraps) >= 2 and wraps_alone and period - max(peaks) > guess.FEW_EVENTS * gap:
        spread = max(max(peaks) - min(peaks), *(landing for _, _, landing in wraps))
        # Silences like the stream's others would start and end anywhere within their own length.
        shortest = min(period - peak + landing for _, peak, landing in wraps)
        share = min((spread + gap) / (period if shortest > reach else shortest), 1)
        if spread <= reach and share ** (2 * len(wraps) - 1) < guess.RESTART_CHANCE:
            return wraps
    silent = [w for w in wraps if period - w[1] > short]
    return [
        w
        for w in wraps_alone
        if period - w[1] > reach
        and w[2] <= short
        and len(silent) * (w[2] + 1) < guess.RESTART_CHANCE * period
    ]
