"""Weigh every account of a few messages between clocks that a daemon slews.

A lone message that looks late has either waited, or shows a slew. Least squares picks one account,
and may be wrong by the whole slew. Here the offset from a crystal is a hidden state on a grid, and
jumps now and then. How often and how far, and how long messages wait, is learnt from the link
itself. The mean over all accounts lies between those that the messages leave open.
"""

import numpy as np

from unwarp.guesses import floors as guess
from unwarp.model import Floats

_CELLS = 2048  # the levels take up the middle half, so that no jump wraps round
_ROUNDING = 1e-13  # of a Fourier transform
_STRETCH = 200  # messages that are weighed at once, besides some to either side
_REWEIGHTINGS = 4


def hedged(x: Floats, signs: Floats, y: Floats, best: Floats) -> Floats:
    """Return the offsets at rising `x`. `best` has those of the likeliest account.

    Each y is the offset plus its sign times a latency.
    """
    offsets = best.copy()
    for rows in np.array_split(np.arange(len(x)), len(x) // _STRETCH + 1):
        first = max(rows[0] - guess.RATE_POINTS, 0)
        own = slice(first, rows[-1] + 1 + guess.RATE_POINTS)
        if min((signs[own] == sign).sum() for sign in (1, -1)) >= guess.RATE_POINTS:
            offsets[rows] += _changes(x[own], signs[own], y[own], best[own])[rows - first]
    return offsets


def _changes(x: Floats, signs: Floats, y: Floats, best: Floats) -> Floats:
    crystal, noise = _crystal(x, signs, y)
    trips = (np.diff(y - crystal) * signs[1:])[np.diff(signs) != 0]
    levels = y - crystal - signs * np.quantile(trips, guess.QUIET_SHARE) / 2
    best, cell = best - crystal, 2 * np.ptp(levels) / _CELLS + 1
    noise = max(noise, cell)
    jumps, waits = abs(np.diff(best)), signs * (levels - best)
    jumps = jumps[jumps < np.diff(x) * guess.SLEW_RATE]
    jumps, waits = (each[each > guess.PLAIN * noise] for each in (jumps, waits))
    if not len(jumps):
        return np.zeros_like(best)
    size = np.sqrt(np.mean(jumps**2))
    wait, share = np.append(waits, size).mean(), (len(waits) + 1) / (len(x) + 2)

    grid = levels.min() + (np.arange(_CELLS) - _CELLS // 4) * cell
    delays = signs[:, None] * (levels[:, None] - grid)
    fits = (1 - share) * np.exp(-abs(delays) / noise) / (2 * noise)
    fits += share * np.exp(-abs(delays) / np.where(delays > 0, wait, noise)) / (wait + noise)
    # The Fourier transform of each gap's move: some jumps, and a little creep.
    squares = (2 * np.pi * np.fft.rfftfreq(_CELLS, cell)) ** 2 / 2
    whole = (
        len(jumps) * np.expm1(-squares * size**2) - len(x) * squares * (guess.CREEP * noise) ** 2
    )
    moves = np.exp(np.diff(x)[:, None] / (x[-1] - x[0]) * whole)

    odds = fits * _told(fits, moves) * _told(fits[::-1], moves[::-1])[::-1]
    changes: Floats = odds @ grid / odds.sum(axis=1) - best
    # The grid is coarser than least squares, which stands wherever the two agree.
    return changes * (abs(changes) > guess.PLAIN * noise)


def _crystal(x: Floats, signs: Floats, y: Floats) -> tuple[Floats, float]:
    """Return a clock with the rate of quiet neighbours, and how far those differ from it."""
    rows = [np.flatnonzero(signs == sign) for sign in (1, -1)]
    early, late = np.hstack([[own[:-1], own[1:]] for own in rows])
    gaps, rises = np.maximum(x[late] - x[early], 1), y[late] - y[early]
    apart = np.arange(len(x) - 1) - (early + late)[:, None] / 2
    near, crystal = np.exp(-((apart / guess.RATE_POINTS) ** 2)), x * np.median(rises / gaps)
    for _ in range(_REWEIGHTINGS):
        misses = rises - crystal[late] + crystal[early]
        noise = float(np.quantile(abs(misses), guess.QUIET_SHARE)) + 1
        weights = gaps / (1 + (2 * misses / (guess.PLAIN * noise)) ** 2) ** 2
        rates = weights * rises @ near / (weights * gaps @ near)
        crystal = np.append(0, np.cumsum(rates * np.diff(x)))
    return crystal, noise


def _told(fits: Floats, moves: Floats) -> Floats:
    """Return what the earlier messages say of the offset at each one."""
    odds = np.ones_like(fits)
    for at, move in enumerate(moves):
        known = odds[at] * fits[at]
        odds[at + 1] = np.fft.irfft(np.fft.rfft(known / known.sum()) * move).clip(min=_ROUNDING)
    return odds
