"""Describe the two runs of records that meet at a step back.

The upper run comes before the step, and is later than where the step lands. The lower run
comes after it, and is earlier than where it started. How they end tells the causes apart.
"""

from collections.abc import Iterable

import numpy as np

from unwarp.checks.times import usual_gap
from unwarp.guesses import steps as guess
from unwarp.model import Ints, Records

SIDES = np.dtype(
    [
        *(("start", "i8"), ("end", "i8")),  # the ticks on each side of the step
        *(("above", "i8"), ("below", "i8")),  # how many events each run has
        *(("first_above", "i8"), ("last_below", "i8")),
        *(("under", "i8"), ("has_under", "?")),  # the record before the upper run
        *(("over", "i8"), ("has_over", "?")),  # the record after the lower run
        ("gap_beyond", "i8"),  # the pace from `over` on; measured for falls only
    ]
)


def pace_from(ticks: Ints) -> int:
    """Return the median gap at the start of some times, or 0 if they are too few to have one."""
    return usual_gap(ticks[: guess.PACE_EVENTS], 0.5) if len(ticks) >= guess.FEWEST_FOR_PACE else 0


def sides_of(ticks: Ints, steps: Ints) -> Records:
    """Return the sides of the steps that land on some rows, as far as `ticks` shows them."""
    sides, count = np.zeros(len(steps), SIDES), len(ticks)
    sides["start"], sides["end"] = ticks[steps - 1], ticks[steps]
    rises = count - next_at_least(-ticks[::-1], count - steps, -ticks[steps])
    returns = next_at_least(ticks, steps, ticks[steps - 1])
    sides["above"], sides["below"] = steps - rises, returns - steps
    sides["first_above"], sides["last_below"] = ticks[rises], ticks[returns - 1]
    sides["under"], sides["has_under"] = ticks[np.maximum(rises - 1, 0)], rises > 0
    sides["over"], sides["has_over"] = ticks[np.minimum(returns, count - 1)], returns < count
    return sides


def follow(sides: Records, ordinals: Ints, runs: Iterable[Records]) -> None:
    """Complete the sides of a few steps from the whole stream, however long their runs are."""
    sides["has_under"] = sides["has_over"] = False
    sides["above"] = sides["below"] = 0
    for rows in runs:
        ticks = rows["ticks"].copy()
        for side, at in zip(sides, rows["ordinal"].searchsorted(ordinals).tolist(), strict=True):
            upper, lower = ticks[:at], ticks[at : at if side["has_over"] else None]
            if len(lows := np.flatnonzero(upper <= side["end"])):
                side["under"], side["has_under"], side["above"] = upper[lows[-1]], True, 0
                upper = upper[lows[-1] + 1 :]
            if len(upper) and not side["above"]:
                side["first_above"] = upper[0]
            if len(highs := np.flatnonzero(lower >= side["start"])):
                lower, beyond = np.split(lower, highs[:1])
                side["over"], side["has_over"] = beyond[0], True
                side["gap_beyond"] = pace_from(beyond)
            if len(lower):
                side["last_below"] = lower[-1]
            side["above"] += len(upper)
            side["below"] += len(lower)


def next_at_least(values: Ints, starts: Ints, levels: Ints) -> Ints:
    """Return for each start the first index from there with at least its level, or the length."""
    maxima = [values]
    while len(maxima[-1]) > 1:
        above = maxima[-1]
        maxima.append(np.maximum.reduceat(above, np.arange(0, len(above), 2)))
    at = starts.copy()
    # Leave each block that is too low: first ever larger ones, then ever smaller ones.
    for rising, level in [(True, k) for k in range(len(maxima))] + [
        (False, k) for k in reversed(range(len(maxima)))
    ]:
        block = at >> level
        aligned = (at & ((1 << level) - 1) == 0) & ((block & 1 == 1) | (not rising))
        low = maxima[level][np.minimum(block, len(maxima[level]) - 1)] < levels
        at += (aligned & low & (at < len(values))) << level
    return np.minimum(at, len(values))
