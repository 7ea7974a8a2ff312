"""A smooth curve through noisy points, with nothing to tune.

The curve is a cubic spline with a penalty on third differences (a P-spline). The penalty's
weight is the one under which the points are most likely. Stray points lose weight, and so does
the penalty at a real kink. The result is a guess: it proves nothing.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unwarp import native
from unwarp.guesses import evidence as guess
from unwarp.model import Floats, Ints, Mask

FEWEST_POINTS = 8  # fewer get a straight line
_LONG_GAP = 200  # in mean gaps; the equations cannot bridge a longer one in doubles
_TRIAL_POINTS = 20_000  # the stiffness of a longer series is chosen on a part of it
_SOFTEST, _STIFFEST = -6.0, 8.0  # powers of ten
_COARSER = 6
_ROUNDS = 8
_MOST_PARTS = 16  # straight pieces for one cell


@dataclass(frozen=True)
class Points:
    """Observations y = curve(x) + noise, by increasing x."""

    x: Floats
    y: Floats
    sigma: Floats  # only the ratios matter

    def __getitem__(self, rows: slice | Ints | Mask) -> "Points":
        return Points(self.x[rows], self.y[rows], self.sigma[rows])


class Curve(NamedTuple):
    """Straight pieces, continued beyond both ends."""

    x: Floats
    y: Floats
    slope_before: float = 0.0
    slope_after: float = 0.0
    resolved: bool = True  # the points were dense enough to average

    def at(self, x: Floats) -> Floats:
        before, after = np.minimum(x - self.x[0], 0), np.maximum(x - self.x[-1], 0)
        inside: Floats = np.interp(x, self.x, self.y)
        inside += before * self.slope_before + after * self.slope_after
        return inside


def smooth(points: Points) -> Curve:
    """Return the likeliest smooth curve."""
    gaps = np.diff(points.x)
    if len(points.x) < FEWEST_POINTS or np.count_nonzero(gaps) < 3:
        return straight(points)
    long_gaps = np.flatnonzero(gaps > _LONG_GAP * gaps.mean()) + 1
    if len(long_gaps):
        edges = pairwise([0, *long_gaps.tolist(), len(points.x)])
        return _bridge([smooth(points[start:stop]) for start, stop in edges])
    line = straight(points)
    level = Points(points.x, points.y - line.at(points.x), points.sigma)
    curve = _fit(level)
    slope = line.slope_after
    y = curve.y + line.at(curve.x)
    return Curve(curve.x, y, curve.slope_before + slope, curve.slope_after + slope, curve.resolved)


def straight(points: Points) -> Curve:
    """Return the weighted least-squares line."""
    weights = points.sigma**-2
    x_mean, y_mean = (np.average(values, weights=weights) for values in (points.x, points.y))
    x = points.x - x_mean
    slope = 0.0
    if points.x[-1] > points.x[0]:
        slope = float((weights * x) @ (points.y - y_mean) / ((weights * x) @ x))
    return Curve(points.x[[0, -1]], y_mean + slope * x[[0, -1]], slope, slope)


def _bridge(curves: list[Curve]) -> Curve:
    """Join curves by cubics that keep the slope of each end long enough to have one."""
    xs, ys = [curves[0].x], [curves[0].y]
    t = np.linspace(0, 1, 4 * _MOST_PARTS + 1)[1:-1]
    for left, right in pairwise(curves):
        gap, rise = right.x[0] - left.x[-1], right.y[0] - left.y[-1]
        leave, enter = (
            slope * gap - rise if np.ptp(curve.x) > gap / 10 else 0.0
            for curve, slope in ((left, left.slope_after), (right, right.slope_before))
        )
        xs += [left.x[-1] + t * gap, right.x]
        ys += [left.y[-1] + t * rise + t * (1 - t) * (leave * (1 - t) - enter * t), right.y]
    slopes = curves[0].slope_before, curves[-1].slope_after
    return Curve(np.concatenate(xs), np.concatenate(ys), *slopes)


class _Solution(NamedTuple):
    cost: float  # minus twice the logarithm of the marginal likelihood, less a constant
    stiffness: float
    variance: float
    coefficients: Floats
    residuals: Floats


class _Problem:
    """The equations for one set of points on cells of about a given width."""

    def __init__(self, points: Points, width: float) -> None:
        span = points.x[-1] - points.x[0]
        self.points, self.cells = points, max(round(span / width), 4)
        self.width = span / self.cells
        self._position = (points.x - points.x[0]) / self.width
        self._weights = self._prior = (np.median(points.sigma) / points.sigma) ** 2
        self._give = np.ones(self.cells)
        self._equations = np.empty((self.cells + 3, 5))
        self._gather()

    def _gather(self) -> None:
        y, shape = np.ascontiguousarray(self.points.y), (len(self._position), self.cells)
        native.call(
            "unwarp_spline_gather", self._position, self._weights, y, *shape, self._equations
        )

    def values(self, coefficients: Floats, position: Floats) -> Floats:
        values, table = np.empty(len(position)), np.ascontiguousarray(coefficients)
        native.call("unwarp_spline_values", table, self.cells, position, len(position), values)
        return values

    def solve(self, stiffness: float) -> _Solution | None:
        solved, penalty = self._equations.copy(), 10**stiffness * self._give
        if not native.call("unwarp_spline_solve", solved, self.cells, penalty):
            return None
        coefficients = solved[:, 4]
        residuals = self.points.y - self.values(coefficients, self._position)
        freedom = len(residuals) - 3
        misfit = self._weights @ residuals**2 + penalty @ np.diff(coefficients, 3) ** 2
        variance = max(float(misfit) / freedom, 1e-6)
        cost = freedom * math.log(variance) + np.log(solved[:, 0]).sum()
        cost -= self.cells * stiffness * math.log(10)
        return _Solution(cost, stiffness, variance, coefficients, residuals)

    def best(self, stiffnesses: Floats) -> _Solution | None:
        tried = map(self.solve, np.unique(stiffnesses.clip(_SOFTEST, _STIFFEST)).tolist())
        return min(filter(None, tried), key=lambda solution: solution.cost, default=None)

    def refine(self, solution: _Solution, rounds: int, steps: tuple[float, ...]) -> _Solution:
        """Give both the noise and the curve's turns heavy tails, by reweighting."""
        for _ in range(rounds):
            strays = (
                self._prior * solution.residuals**2 / (guess.STRAY_SIGMAS**2 * solution.variance)
            )
            turns = 10**solution.stiffness * np.diff(solution.coefficients, 3) ** 2
            self._weights = self._prior / np.maximum(strays, 1)
            self._give = 1 / np.maximum(turns / (guess.KINK_SIGMAS**2 * solution.variance), 1)
            self._gather()
            solution = self.best(solution.stiffness + np.array(steps)) or solution
        return solution


def _fit(points: Points) -> Curve:
    count = len(points.x)
    width, trial_points = (points.x[-1] - points.x[0]) / count, _TRIAL_POINTS
    while True:  # widen the cells while even the stiffest curve on them is too supple
        start = max(count - trial_points, 0) // 2
        trial = points[start : start + trial_points]
        problem = _Problem(trial if trial.x[-1] > trial.x[0] else points, width)
        solution = problem.best(np.arange(_SOFTEST, _STIFFEST + 1))
        if solution is None:
            return straight(points)
        if solution.stiffness < _STIFFEST - 1 or problem.cells < 4 * _COARSER:
            break
        width, trial_points = width * _COARSER, trial_points * 2
    solution = problem.refine(solution, _ROUNDS, (-0.5, 0, 0.5))
    if len(problem.points.x) < count:
        problem = _Problem(points, width)
        if (solution := problem.solve(solution.stiffness)) is None:
            return straight(points)
        solution = problem.refine(solution, _ROUNDS // 2, (0,))
    return _flatten(problem, solution)


def _flatten(problem: _Problem, solution: _Solution) -> Curve:
    """Replace the spline by straight pieces that stay well inside its noise."""
    coefficients, tolerance = solution.coefficients, 0.5 + math.sqrt(solution.variance) / 50
    bend = np.abs(np.diff(coefficients, 2))
    density = np.sqrt(np.maximum(bend[:-1], bend[1:]) / (8 * tolerance))
    pieces = np.append(0, np.cumsum(density.clip(1 / _MOST_PARTS, _MOST_PARTS)))
    marks = np.linspace(0, pieces[-1], math.ceil(pieces[-1]) + 1)
    position = np.interp(marks, pieces, np.arange(problem.cells + 1))
    before, after = (coefficients[[2, -1]] - coefficients[[0, -3]]) / (2 * problem.width)
    x = problem.points.x[0] + position * problem.width
    return Curve(x, problem.values(coefficients, position), before, after, solution.stiffness > 0)
