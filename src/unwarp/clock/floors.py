"""The offset between two clocks, from the quickest messages of both directions.

A direction's least delay, its floor, is the offset plus a latency that queues and routes change
at will. One least-squares problem holds three beliefs, and each gives way where it fails:

- Level: a message as quick as the quickest lies half the least round trip from the offset.
- Drift: a floor that is steady, at whatever height, runs parallel to the offset.
- Clock: the offset follows a rate that wanders as a crystal's does, but for a daemon's slews.

So a move that one direction shows is put down to its path, and one that both show to the clock.
The unknowns are the offset at each knot and the rate after it, in turn.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unwarp import native
from unwarp.clock.hedging import hedged
from unwarp.clock.spline import Curve
from unwarp.guesses import floors as guess
from unwarp.model import Floats, Ints
from unwarp.time import SECOND

_BAND = 32  # one equation's unknowns are less far apart
_STIFFEST = 300  # times the surest message; doubles cannot weigh a stiffer clock against a queue
#: For each choice of messages, rounds of reweighting, and the factors that each tries on wander.
_SAME, _VARIED = (1,), (1 / 3, 1, 3)
_ROUNDS = (_SAME, _SAME, _SAME), (_VARIED, _VARIED, _SAME, _SAME)


class Direction(NamedTuple):
    """Messages by increasing x. Each y is the offset plus `sign` times a latency."""

    sign: int
    x: Floats
    y: Floats

    def delays(self, curve: Curve) -> Floats:
        return self.sign * (self.y - curve.at(self.x))


class _Floor:
    """The least delayed message among each `size`."""

    def __init__(
        self, messages: Direction, curve: Curve, size: int, tick_ns: float, silence_ns: float
    ) -> None:
        is_start = np.append(True, np.diff(messages.x) > silence_ns)
        is_start[::size] = True
        starts, delays = np.flatnonzero(is_start), messages.delays(curve)
        least = np.minimum.reduceat(delays, starts).repeat(np.diff(starts, append=len(delays)))
        best = np.flatnonzero(delays == least)
        best = best[np.searchsorted(best, starts)]
        self.points = Direction(messages.sign, messages.x[best], messages.y[best])
        self.sign, self.x, self.delays = messages.sign, self.points.x, self.points.delays
        self.jitter = _jitter(self.x, self.points.y) + tick_ns
        self.noise = np.minimum(self.jitter, guess.CALM * self.jitter.min())


def between(
    both: list[Direction], curve: Curve, tick_ns: float, most_rate: float
) -> Iterator[Curve]:
    """Improve on the middle of the bounds, twice. `most_rate` is their limit on the rate."""
    span = max(one.x[-1] for one in both) - min(one.x[0] for one in both)
    windows = min(min(len(one.x) for one in both) / guess.WINDOW_ROWS, span / guess.WINDOW_NS)
    windows = max(windows, guess.FEWEST_WINDOWS)
    least, likeliest, most = guess.WANDER
    rates, wander, first = np.empty(0), likeliest, None
    for rounds in _ROUNDS:
        floors = [
            _Floor(one, curve, max(int(len(one.x) / windows), 1), tick_ns, guess.SILENCE_NS)
            for one in both
        ]
        longer = [_Floor(one.points, curve, guess.LONG_WINDOW, tick_ns, math.inf) for one in floors]
        knots = np.unique(np.concatenate([one.x for one in floors]))
        if len(knots) < 3:
            break
        if len(rates):
            rates = np.interp(knots[:-1], curve.x[:-1], rates)
        else:
            rates = np.full(len(knots) - 1, np.median(np.diff(curve.at(knots)) / np.diff(knots)))
        curve = Curve(knots, curve.at(knots))
        first, work = first or curve, np.empty((2 * len(knots) - 1, _BAND))
        stiffest_ns = min(one.noise.max() for one in floors) / _STIFFEST
        for factors in rounds:
            slews = _slews(floors, Curve(knots, np.append(0, np.cumsum(rates * np.diff(knots)))))
            messages = _levels(floors, curve, slews)
            messages += [_drifts(one, curve) for one in floors + longer]
            # Evidence too short to show a rate must not suggest a wild one.
            usual = np.array([most_rate * guess.USUAL_RATE + least])
            messages.append(_equations([(np.array([1]), 1)], -rates[:1], usual))
            # The bounds' middle follows the queues, so the first round keeps none of its jumps.
            jumps = (np.diff(curve.y) - rates * np.diff(knots)) * (curve is not first)
            slack = np.minimum(
                np.hypot(slews / 2, jumps / guess.STRAY), np.diff(knots) * guess.SLEW_RATE
            )
            tried = []
            for each in {min(max(wander * factor, least), most) for factor in factors}:
                cost, change = _solve(
                    messages + _clock(curve, rates, slack + stiffest_ns, each), work
                )
                tried.append((cost + math.log(each / likeliest) ** 2, each, change))
            _, wander, change = min(tried)
            rates = rates + change[1::2]
            curve = Curve(knots, curve.y + change[::2], rates[0], rates[-1])
        is_sparse = sum(len(one.x) for one in both) < guess.SPARSE * len(knots)
        yield _hedged(floors, curve) if is_sparse and rounds is _ROUNDS[-1] else curve


def _hedged(floors: list[_Floor], curve: Curve) -> Curve:
    table = np.hstack([[one.x, np.full(len(one.x), one.sign), one.points.y] for one in floors])
    x, signs, y = table[:, table[0].argsort(kind="stable")]
    return curve._replace(y=np.interp(curve.x, x, hedged(x, signs, y, curve.at(x))))


def _jitter(x: Floats, y: Floats) -> Floats:
    """Return how far the points around each lie from the line through their neighbours."""
    if len(x) < 3:
        return np.full(len(x), np.ptp(y))
    share = (x[1:-1] - x[:-2]) / np.maximum(x[2:] - x[:-2], 1)
    misses = abs(y[1:-1] - y[:-2] - share * (y[2:] - y[:-2]))
    count = min(guess.JITTER_POINTS, len(misses))
    first = (np.arange(len(x)) - 1 - count // 2).clip(0, len(misses) - count)
    return np.sort(misses[first[:, None] + np.arange(count)])[:, count // 2]


def _slews(floors: list[_Floor], crystal: Curve) -> Floats:
    """Return how far both floors move together, against a crystal, around each gap of its knots."""
    afters = [np.searchsorted(one.x, crystal.x[:-1], "right") for one in floors]
    around = [one.x.take([at - 1, at], mode="clip") for one, at in zip(floors, afters, strict=True)]
    ends = np.minimum(around[0][0], around[1][0]), np.maximum(around[0][1], around[1][1])
    moves, noise = [], []
    for one, at in zip(floors, afters, strict=True):
        delays = one.delays(crystal)
        delays[1:-1] = np.minimum(delays[1:-1], np.maximum(delays[:-2], delays[2:]))  # lone waits
        moves.append(one.sign * np.diff(np.interp(ends, one.x, delays), axis=0)[0])
        noise.append(one.jitter.take(at, mode="clip"))
    common = abs(moves[0] + moves[1]) / 2
    clear = common - guess.SLEW_OVER_NOISE * (abs(moves[0] - moves[1]) + noise[0] + noise[1])
    slews: Floats = np.maximum(clear, 0) * (common < (ends[1] - ends[0]) * guess.SLEW_RATE)
    return slews


def _equations(terms: list[tuple[Ints, Floats | int]], target: Floats, sigma: Floats) -> Floats:
    """Return rows for `floors.c`: the sum of factor * unknown is the target, within sigma."""
    rows = np.zeros((len(target), 8))
    rows[:, :3], rows[:, 6], rows[:, 7] = terms[0][0][:, None], target, sigma
    for column, (unknown, factor) in enumerate(terms):
        rows[:, column], rows[:, 3 + column] = unknown, factor
    return rows


def _round_trip(floors: list[_Floor], delays: list[Floats]) -> float:
    """Return the least sum of two neighbours' delays that no slew between them explains."""
    trips = []
    for own, other in ((0, 1), (1, 0)):
        after = np.searchsorted(floors[other].x, floors[own].x)
        around = np.clip([after - 1, after], 0, len(delays[other]) - 1)
        sums, apart = delays[own] + delays[other][around], floors[own].x - floors[other].x[around]
        trips += [sums.max(axis=0).min(), (sums + abs(apart) * guess.SLEW_RATE / 2).min()]
    return max(float(min(trips)), 0)


def _levels(floors: list[_Floor], curve: Curve, slews: Floats) -> list[Floats]:
    delays = [one.delays(curve) for one in floors]
    round_trip = _round_trip(floors, delays)
    equations = []
    calmest = min(one.noise.max() for one in floors)
    for one, delay in zip(floors, delays, strict=True):
        at = np.searchsorted(curve.x, one.x)
        excess = delay - round_trip / 2 - guess.MISS * np.minimum(one.noise, calmest)
        wait, usual = np.maximum(excess, 0), one.jitter + slews.take(at, mode="clip")
        sigma = np.hypot(one.noise, guess.DOUBT * wait)
        sigma *= np.maximum(wait / (guess.OTHER_PATH * usual), 1)
        equations.append(_equations([(2 * at, one.sign)], excess, sigma))
    return equations


def _drifts(floor: _Floor, curve: Curve) -> Floats:
    at, rise = 2 * np.searchsorted(curve.x, floor.x), np.diff(floor.delays(curve))
    sigma = np.hypot((floor.jitter[:-1] + floor.jitter[1:]) / 2 * guess.RISE, rise / guess.STRAY)
    rows = _equations([(at[:-1], -floor.sign), (at[1:], floor.sign)], rise, sigma)
    return rows.compress(np.diff(at) < _BAND, axis=0)


def _clock(curve: Curve, rates: Floats, slack: Floats, wander: float) -> list[Floats]:
    at, gaps = 2 * np.arange(len(rates)), np.diff(curve.x)
    jump, turn = np.diff(curve.y) - rates * gaps, np.diff(rates)
    loose = np.hypot(wander * gaps * np.sqrt(gaps / SECOND / 12), slack)
    bend = np.hypot(
        wander * np.sqrt((gaps[:-1] + gaps[1:]) / (2 * SECOND)), turn / guess.STRAY_TURN
    )
    return [
        _equations([(at, -1), (at + 1, -gaps), (at + 2, 1)], -jump, loose),
        _equations([(at[:-1] + 1, -1), (at[1:] + 1, 1)], -turn, bend),
    ]


def _solve(equations: list[Floats], work: Floats) -> tuple[float, Floats]:
    """Return minus twice the logarithm of the equations' likelihood, and their solution."""
    rows, size = np.concatenate(equations), len(work)
    solution, cost = np.zeros(size), np.zeros(1)
    if native.call("unwarp_least_squares", rows, len(rows), work, _BAND, solution, size, cost):
        return float(cost[0]), solution
    return math.inf, np.zeros(size)
