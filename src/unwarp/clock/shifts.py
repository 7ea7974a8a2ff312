"""Find steps and fast slews of the offset where no limit can prove one.

A change must stand above the noise and last. That is statistics and not proof, but what is found
only ever widens the bounds, whereas what is missed makes them false.
"""

from typing import NamedTuple

import numpy as np

from unwarp.clock.evidence import Evidence, Kind
from unwarp.guesses import evidence as guess
from unwarp.model import Floats, Ints
from unwarp.time import OPEN_EARLY, OPEN_LATE


def steady_pieces(rows: Evidence, tick_ns: float) -> list[tuple[int, int]]:
    """Return the ranges of rows between jumps. Rows that may lie on either side are in none."""
    x = (rows.ticks - rows.ticks[0]).astype(np.float64) * tick_ns
    offsets = (rows.host_ns - rows.host_ns[0]) - x
    inward = (rows.kind == Kind.ARRIVAL) | (rows.kind == Kind.TO_HOST)
    points, jumps = np.arange(len(rows)), []
    if (rows.kind == Kind.PAIR).all():
        jumps = list(_jumps(x, offsets, tick_ns, 2))
    elif inward.all() or (rows.kind == Kind.TO_DEVICE).all():
        delays = offsets if inward.all() else -offsets
        points = _quickest(x, delays, tick_ns)
        jumps = _without_congestion(_jumps(x[points], delays[points], tick_ns, guess.LASTING))
    starts = [0, *(int(points[at]) for at in jumps)]
    return list(zip(starts, [*(int(points[at - 1]) + 1 for at in jumps), len(rows)], strict=True))


class Move(NamedTuple):
    """The largest change of the least delay from one second to the next, beyond its drift."""

    row: int = 0
    size_ns: float = 0
    is_clear: bool = False  # of the jitter
    is_lasting: bool = False  # as a slew is, and a queue is not

    @property
    def is_fast(self) -> bool:
        """Whether ordinary slewing may not cover it."""
        return self.size_ns > guess.SLEW_HINT_NS


def largest_move(rows: Evidence, tick_ns: float) -> Move:
    """Return the move that every direction shows. A queue holds up only one.

    One-way evidence contradicts no slew, so there a brief move counts too, by its pace.
    """
    move = _move(rows, tick_ns, guess.SLEW_NS)
    windows = np.ptp(rows.host_ns) / guess.BRIEF_SLEW_NS if rows.is_one_way else np.inf
    if len(rows) >= guess.LASTING * windows and not move.is_fast:  # fewer show no least delay
        brief = _move(rows, tick_ns, guess.BRIEF_SLEW_NS)
        size_ns = brief.size_ns * brief.is_clear * guess.SLEW_NS / guess.BRIEF_SLEW_NS
        return move._replace(size_ns=max(move.size_ns, size_ns))
    return move


def _move(rows: Evidence, tick_ns: float, window_ns: int) -> Move:
    sides = [
        (np.flatnonzero((readings != is_open) & (rows.kind != Kind.PAIR)), readings, sign)
        for readings, is_open, sign in (
            (rows.after_ns, OPEN_LATE, 1),
            (rows.before_ns, OPEN_EARLY, -1),
        )
    ]
    moves, most_drift = [], guess.SLEW_HINT_NS / guess.SLEW_NS
    allowed = (guess.WANDER_PPM if rows.is_one_way else guess.ADJTIME_PPM) * 1e-6
    for at, readings, sign in sides:
        x = (rows.ticks[at] - rows.ticks[0]) * tick_ns
        starts = np.flatnonzero(np.diff(x // window_ns, prepend=-1))
        if len(starts) < 2:
            continue
        levels = np.minimum.reduceat(delays := sign * (readings[at] - readings[at[0]] - x), starts)
        drift = np.clip(_drift(x[starts], levels, tick_ns), -most_drift, most_drift)
        levels = np.minimum.reduceat(delays - drift * x, starts)
        # One late second between two others is a stall.
        levels[1:-1] = np.minimum(levels[1:-1], np.maximum(levels[:-2], levels[2:]))
        steps = abs(np.diff(levels))
        excess = steps - np.diff(x[starts]) * allowed - tick_ns
        is_clear = excess.max() > guess.MOVE_OVER_NOISE * np.quantile(steps, 0.25)
        net = abs(levels[: guess.LASTING].min() - levels[-guess.LASTING :].min())
        row = int(at[starts[excess.argmax() + 1]])
        moves.append(Move(row, excess.max(), is_clear, is_clear and 2 * net > np.ptp(levels)))
    return min(moves, key=lambda move: move.size_ns, default=Move())


def _drift(x: Floats, y: Floats, tick_ns: float) -> float:
    return float(np.median(np.diff(y) / np.maximum(np.diff(x), tick_ns)))


def _quickest(x: Floats, delays: Floats, tick_ns: float) -> Ints:
    """Return the least delayed row of each window."""
    size = min(max(len(x) // guess.WINDOWS, guess.SMALLEST_WINDOW), guess.LARGEST_WINDOW)
    starts = np.arange(len(x) // size) * size
    if len(starts) < guess.FEWEST_FLOORS:
        return starts
    best, drift = starts, 0.0
    for _ in range(2):
        best = starts + (delays - drift * x)[: len(starts) * size].reshape(-1, size).argmin(axis=1)
        drift = _drift(x[best], delays[best], tick_ns)
    return best


def _jumps(x: Floats, y: Floats, tick_ns: float, margin: int) -> dict[int, float]:
    """Return the size of each lasting jump, by the point that follows it."""
    if len(x) < guess.FEWEST_FLOORS:
        return {}
    elapsed = np.diff(x)
    change = np.diff(y) - _drift(x, y, tick_ns) * elapsed
    noise = np.quantile(np.abs(change), 0.9, method="lower") + tick_ns
    stretch = np.maximum(elapsed / max(float(np.median(elapsed)), tick_ns), 1)  # gaps hide drift
    level, jumps = np.append(0, np.cumsum(change)), {}
    for at in (
        np.flatnonzero(np.abs(change) > guess.JUMP_OVER_NOISE * noise * stretch) + 1
    ).tolist():
        shift = np.median(level[at : at + guess.LASTING]) - np.median(
            level[max(at - guess.LASTING, 0) : at]
        )
        needed = 2 if abs(shift) > guess.LONGEST_QUEUE_NS else margin
        if shift / change[at - 1] > 0.5 and needed <= at <= len(x) - needed:
            jumps[at] = float(shift)
    return jumps


def _without_congestion(jumps: dict[int, float]) -> list[int]:
    """Drop a rise of the delay that a like fall undoes: that is a queue, not a clock."""
    kept: list[int] = []
    for at, size in jumps.items():
        if kept and size < 0 < jumps[kept[-1]] and 0.5 < -size / jumps[kept[-1]] < 2:
            kept.pop()
        else:
            kept.append(at)
    return kept
