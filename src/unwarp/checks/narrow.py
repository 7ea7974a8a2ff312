"""What narrow timestamps hide.

A narrow stamp keeps only the low bits of the clock, and one that is smaller than the last is
taken to have wrapped once. So a step back reads as a jump forward of almost a period, and a
silence of a period or more reads as a short one. Neither can be seen in the stamps alone:
the evidence is the next full clock value, or else how unlikely the step is by chance.
"""

from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from unwarp.checks.times import TIME, Shift, Times, usual_gap
from unwarp.finding import Diagnosis, Findings, Verdict
from unwarp.model import DAMAGED, Records, concatenated
from unwarp.time import format_duration

# The chance that a true silence ends as near to a whole period, below which a step is:
_SURELY_BACK = 4e-3
_PERHAPS_BACK = 2e-2
_PERHAPS_BACK_IN_BOUNDS = 2.5e-4  # the same, though the packet's bounds have room for it
_MOST_SUSPECTS = 200_000
_STANDS_OUT = 16  # times the usual gap

NEAR_WRAP = Diagnosis(
    "backward-step",
    Verdict.UNEXPLAINED,
    "A narrow timestamp either steps back a little or jumps almost a whole period",
    "Both leave the same bits. The step is suspiciously near a period, but no full clock value "
    "rules out a silence that long.",
    "If it is a step back, the times after it are late by a period. A wider timestamp, or the "
    "length of the recording from another source, would decide it.",
)
HIDDEN_WRAPS = Diagnosis(
    "missed-wrap",
    Verdict.FAULT,
    "A narrow timestamp wrapped unseen during a silence",
    "The packet ends whole periods after its last event, to within the usual gap between "
    "events, and just one gap in it is long enough to have been a silence.",
    "Times from there to the packet's end are early by those periods. `unwarp fix` adds them.",
)
UNPLACED_WRAPS = Diagnosis(
    "missed-wrap",
    Verdict.UNEXPLAINED,
    "A packet lasts whole periods longer than its narrow timestamps account for",
    "The silence may have come after its last event, or between any two of them.",
    "Times in this packet may be early by up to that much. A wider timestamp, or an event at "
    "least once a period, would decide it.",
)


@dataclass
class Narrow:
    """What the narrow stamps of a stream turned out to hide."""

    shifts: list[Shift] = field(default_factory=list)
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


def _suspects(times: Times, packets: Records) -> list[_Suspect]:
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
        back = period - (rows["ticks"][1:] - before)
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
    return found


def undo_false_wraps(times: Times, packets: Records, result: Narrow) -> None:
    """Find the jumps that are really steps back, and shift them into view."""
    suspects = _suspects(times, packets)
    # Long gaps that are clearly silences show how often one lands near a period by chance.
    silences = 1 + sum(s.back > 1 << int(s.row["bits"]) >> 5 for s in suspects)
    for _, members in groupby(suspects, key=lambda suspect: suspect.stop):
        group = sorted(members, key=lambda suspect: suspect.back)
        excesses = group[0].excesses
        for suspect in group:
            period = 1 << int(suspect.row["bits"])
            chance = silences * 2 * suspect.back / period
            if excesses:
                # One value may itself be wrong, so a likely silence yields only to all of them.
                proven = min(excesses) > period // 4
                false = proven or (max(excesses) > 0 and chance < _PERHAPS_BACK)
                doubtful = chance < _PERHAPS_BACK_IN_BOUNDS
                excesses = tuple(excess - period * false for excess in excesses)
            else:
                false, doubtful = chance < _SURELY_BACK, chance < _PERHAPS_BACK
            back, whole = (format_duration(times.to_ns(t)) for t in (suspect.back, period))
            detail = f"Read as a wrap, a step of -{back} makes what follows {whole} late."
            place = times.place(suspect.row, suspect.back, detail)
            if false:
                first = int(suspect.row["ordinal"])
                result.shifts.append(
                    Shift(first, suspect.stop, -period, "backward-step", False, place)
                )
                result.packets.add(int(suspect.row["packet"]))
            elif doubtful:
                result.findings.add(NEAR_WRAP.at(place))


def short_packets(packets: Records, tallies: Records, bits: int) -> list[int]:
    """Return the rows of the packets that end a period or more after their last event."""
    ends, lasts = packets["end_ticks"], tallies["last_ticks"]
    sound = (packets["end_bits"] == 64) & (tallies["count"] > 0) & (packets["flags"] & DAMAGED == 0)
    return list(np.flatnonzero(sound & (ends > lasts) & (ends - lasts >= 1 << bits)).tolist())


def find_hidden_wraps(times: Times, packets: Records, wanted: list[int], result: Narrow) -> None:
    """Look for the silence in each packet that outlasts its events by a period or more."""
    chosen = (run[np.isin(run["packet"], wanted)] for run in times.runs(list(result.shifts)))
    pieces = (
        piece
        for run in chosen
        for piece in np.split(run, np.flatnonzero(np.diff(run["packet"])) + 1)
        if len(piece)
    )
    for number, group in groupby(pieces, key=lambda piece: int(piece["packet"][0])):
        _judge_packet(times, concatenated(list(group), TIME), packets[number], result)


def _judge_packet(times: Times, rows: Records, packet: np.void, result: Narrow) -> None:
    period = 1 << int(rows["bits"][-1])
    wraps, tail = divmod(int(packet["end_ticks"]) - int(rows["ticks"][-1]), period)
    begin = int(packet["begin_ticks"]) if packet["begin_bits"] else int(rows["ticks"][0])
    ticks = np.append(begin, rows["ticks"])
    short = _STANDS_OUT * max(usual_gap(ticks), 1)
    silences = np.flatnonzero(np.diff(ticks) > short)
    dense = len(rows) >= 8 and short < period // 4
    if wraps < 1 or (dense and not len(silences) and tail > short):
        return  # the only long gap is the one before the packet was closed
    placed = dense and len(silences) == 1 and tail <= short
    row = rows[silences[0] if len(silences) else 0]
    each = format_duration(times.to_ns(period))
    place = times.place(
        row, wraps * period, f"{wraps} x {each} are missing before the packet's end."
    )
    result.findings.add((HIDDEN_WRAPS if placed else UNPLACED_WRAPS).at(place))
    if placed:
        span = int(row["ordinal"]), int(rows["ordinal"][-1]) + 1
        stop = span[1] if packet["begin_bits"] == 64 or packet["end_bits"] == 64 else None
        result.shifts.append(Shift(span[0], stop, wraps * period, "missed-wrap", True, place))


def undo_early_wraps(times: Times, bits: int, stated_period: float | None, result: Narrow) -> None:
    """Bring into view a counter that wraps before its field does.

    Such a wrap reads as a long silence that happens to end just after zero, every time.
    """
    period, last, gap = 1 << bits, np.zeros(0, TIME), 0
    wraps: list[tuple[np.void, int, int]] = []
    for run in times.runs(list(result.shifts)):
        rows = concatenated([last, run], TIME)
        ticks = rows["ticks"]
        gap, last = max(gap, usual_gap(ticks)), rows[-1:].copy()
        crossings = np.flatnonzero(ticks[1:] >> bits > ticks[:-1] >> bits)[:_MOST_SUSPECTS]
        wraps += [(rows[i + 1].copy(), *(ticks[i : i + 2] % period).tolist()) for i in crossings]
        if len(wraps) > _MOST_SUSPECTS:
            return
    short = _STANDS_OUT * max(gap, 1)
    peaks = [peak for _, peak, _ in wraps]
    if stated_period is not None:
        early = stated_period < period and all(peak < stated_period for peak in peaks)
    else:
        regular = len(wraps) >= 2 and max(peaks) - min(peaks) <= short
        early = regular and period - max(peaks) > 4 * gap and all(at <= short for _, _, at in wraps)
    for row, _, _ in wraps if early else ():
        place = times.place(row, period, "The counter wrapped, but not at the width of its field.")
        result.shifts.append(Shift(int(row["ordinal"]), None, -period, "missed-wrap", False, place))
