"""Hold the narrow timestamps of a packet against its end.

A packet that ends whole periods from its last event has lost them in one gap: a silence if it
ends later, a clock that was stepped back if it ends earlier.
"""

from itertools import groupby

import numpy as np

from unwarp.checks.order import FALSE_WRAP
from unwarp.checks.times import FARTHEST, TIME, Shift, Times, usual_gap
from unwarp.finding import Diagnosis, Remedy, Verdict
from unwarp.formats.ctf.checks.narrow import Narrow
from unwarp.guesses import steps as guess
from unwarp.model import DAMAGED, Records, concatenated
from unwarp.time import format_duration

HIDDEN_WRAPS = Diagnosis(
    "missed-wrap/hidden-wraps",
    Verdict.FAULT,
    "A narrow timestamp wrapped unseen during a silence",
    "The packet ends whole periods after its last event, to within the usual gap between "
    "events, and just one gap in it is long enough to have been a silence.",
    "Times from there to the packet's end are early by those periods. `unwarp fix` adds them.",
    (Remedy.FIX,),
)
UNPLACED_WRAPS = Diagnosis(
    "missed-wrap/unplaced-wraps",
    Verdict.UNEXPLAINED,
    "A packet lasts whole periods longer than its narrow timestamps account for",
    "The silence may have come after its last event, or between any two of them.",
    "Times in this packet may be early by up to that much. A wider timestamp, or an event at "
    "least once a period, would decide it.",
    outlasts_fix=True,
)
UNPLACED_STEP = Diagnosis(
    "clock-step/unplaced-step",
    Verdict.UNEXPLAINED,
    "A packet ends whole periods before its narrow timestamps do",
    "The clock was stepped back, which a narrow timestamp shows as a gap forward, and no one "
    "gap stands out. Or the packet's end is damaged.",
    "Times in this packet may be late by that much. A wider timestamp, or the "
    "system's log of clock changes, would decide it.",
    outlasts_fix=True,
)


def _rows(packets: Records, tallies: Records, chosen: np.ndarray) -> list[int]:
    sound = (packets["end_bits"] == 64) & (tallies["count"] > 0) & (packets["flags"] & DAMAGED == 0)
    return list(np.flatnonzero(sound & chosen).tolist())


def short_packets(packets: Records, tallies: Records, sizes: set[int]) -> list[int]:
    """Return the rows of the packets that end a period or more after their last event."""
    ends, lasts = packets["end_ticks"], tallies["last_ticks"]
    period = 1 << min(sizes)
    short = (ends > lasts) & (ends - lasts >= period)
    if 64 in sizes:
        # Such a tracer should write a full stamp after a silence, and may close a packet late.
        # So only a lost begin counts, or an end too near to whole periods for chance.
        near = (ends - lasts) % period < guess.WHOLE_END_CHANCE * period / max(short.sum(), 1)
        short &= near | (packets["begin_ticks"] == 0)
    return _rows(packets, tallies, short) if short.any() else []


def overrun_packets(packets: Records, tallies: Records) -> list[int]:
    """Return the rows of the packets that end before their last event."""
    ends = packets["end_ticks"]
    return _rows(packets, tallies, (ends > 0) & (ends < tallies["last_ticks"]))


def find_hidden_periods(
    times: Times, packets: Records, wanted: list[int], has_full: bool, result: Narrow
) -> None:
    """Look for the gap in each of some packets that hides whole periods.

    `has_full` says that the tracer has a header with the whole clock value.
    """
    chosen = (run[np.isin(run["packet"], wanted)] for run in times.runs(list(result.shifts)))
    pieces = (
        piece
        for run in chosen
        for piece in np.split(run, np.flatnonzero(np.diff(run["packet"])) + 1)
        if len(piece)
    )
    for number, group in groupby(pieces, key=lambda piece: int(piece["packet"][0])):
        _judge_packet(times, concatenated(list(group), TIME), packets[number], has_full, result)


def _judge_packet(
    times: Times, rows: Records, packet: np.void, has_full: bool, result: Narrow
) -> None:
    begin = int(packet["begin_ticks"]) if packet["begin_bits"] else int(rows["ticks"][0])
    short = guess.SILENCE_GAPS * max(usual_gap(np.append(begin, rows["ticks"])), 1)
    is_busy = len(rows) >= guess.BUSY_EVENTS
    if len(full := np.flatnonzero(rows["bits"] == 64)):
        begin, rows = int(rows["ticks"][full[-1]]), rows[full[-1] + 1 :]
    if not len(rows) or not rows["bits"][-1]:
        return
    period = 1 << int(rows["bits"][-1])
    wraps, tail = divmod(int(packet["end_ticks"]) - int(rows["ticks"][-1]), period)
    silences = np.flatnonzero(np.diff(rows["ticks"], prepend=begin) > short)
    dense = is_busy and short < period // 4
    is_whole = tail <= min(short, period // guess.WHOLE_PARTS) and abs(wraps) * period < FARTHEST
    if not wraps or (dense and not len(silences) and tail > short):
        return  # the only long gap is the one before the packet was closed
    if wraps < 0 and not (dense and len(silences) and is_whole):
        return  # only the end is wrong
    placed = dense and len(silences) == 1 and is_whole
    if wraps > 0 and has_full and not (packet["begin_ticks"] or (placed and silences[0] == 0)):
        return  # the clock began at zero, and the packet was closed late
    row = rows[silences[0] if len(silences) else 0]
    amount = f"{abs(wraps)} x {format_duration(times.to_ns(period))}"
    detail = f"{amount} are {'missing' if wraps > 0 else 'too many'} before the packet's end."
    place = times.place(row, wraps * period, detail)
    if wraps > 0:
        result.findings.add((HIDDEN_WRAPS if placed else UNPLACED_WRAPS).at(place))
    elif not placed:
        result.findings.add(UNPLACED_STEP.at(place))
    if placed:
        span = int(row["ordinal"]), int(rows["ordinal"][-1]) + 1
        cause = HIDDEN_WRAPS if wraps > 0 else FALSE_WRAP
        result.shifts.append(Shift(*span, wraps * period, cause.id, True, place))
        result.packets.update([int(row["packet"])] * (wraps < 0))
