"""Find jumps of the offset where no limit can prove one: in bare pairs and one-way evidence.

A jump must stand far above the noise and last. That is statistics and not proof, but a cut
only ever widens the bounds, whereas a step that is missed makes them false.
"""

import numpy as np

from unwarp.clock.evidence import Evidence, Kind
from unwarp.model import Floats, Ints

_FEWEST_POINTS = 8
_JUMP_OVER_NOISE = 30
_LONGEST_QUEUE_NS = 1e9
_LASTING = 5  # points on each side
_SMALLEST_WINDOW, _LARGEST_WINDOW, _WINDOWS = 10, 120, 24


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
        jumps = _without_congestion(_jumps(x[points], delays[points], tick_ns, _LASTING))
    starts = [0, *(int(points[at]) for at in jumps)]
    return list(zip(starts, [*(int(points[at - 1]) + 1 for at in jumps), len(rows)], strict=True))


def _drift(x: Floats, y: Floats, tick_ns: float) -> float:
    return float(np.median(np.diff(y) / np.maximum(np.diff(x), tick_ns)))


def _quickest(x: Floats, delays: Floats, tick_ns: float) -> Ints:
    """Return the least delayed row of each window."""
    size = min(max(len(x) // _WINDOWS, _SMALLEST_WINDOW), _LARGEST_WINDOW)
    starts = np.arange(len(x) // size) * size
    if len(starts) < _FEWEST_POINTS:
        return starts
    best, drift = starts, 0.0
    for _ in range(2):
        best = starts + (delays - drift * x)[: len(starts) * size].reshape(-1, size).argmin(axis=1)
        drift = _drift(x[best], delays[best], tick_ns)
    return best


def _jumps(x: Floats, y: Floats, tick_ns: float, margin: int) -> dict[int, float]:
    """Return the size of each lasting jump, by the point that follows it."""
    if len(x) < _FEWEST_POINTS:
        return {}
    elapsed = np.diff(x)
    change = np.diff(y) - _drift(x, y, tick_ns) * elapsed
    noise = np.quantile(np.abs(change), 0.9, method="lower") + tick_ns
    stretch = np.maximum(elapsed / max(float(np.median(elapsed)), tick_ns), 1)  # gaps hide drift
    level, jumps = np.append(0, np.cumsum(change)), {}
    for at in (np.flatnonzero(np.abs(change) > _JUMP_OVER_NOISE * noise * stretch) + 1).tolist():
        shift = np.median(level[at : at + _LASTING]) - np.median(level[max(at - _LASTING, 0) : at])
        needed = 2 if abs(shift) > _LONGEST_QUEUE_NS else margin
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
