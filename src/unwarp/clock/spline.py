"""A smooth curve through noisy points, as stiff as they make likely.

The curve is the spline of `record/spline.h`, as straight pieces. It is a guess: it proves nothing.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unwarp import native
from unwarp.model import Floats, Ints, Mask
from unwarp.values import frozen

FEWEST_POINTS, _LONG_GAP, _SPLINE_DOUBLES = 8, 200, 16  # as in spline.h
_MOST_PARTS = 16  # straight pieces for one cell


@frozen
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


def _fit(points: Points) -> Curve:
    """Fit the spline, and replace it by straight pieces that stay well inside its noise."""
    x, y = map(np.ascontiguousarray, (points.x, points.y))
    weights = (np.median(points.sigma) / points.sigma) ** 2
    spline = np.empty(_SPLINE_DOUBLES * (len(x) + 8))
    if not (cells := native.call("unwarp_spline_fit", x, y, weights, len(x), spline)):
        return straight(points)
    (stiffness, variance), coefficients = spline[:2].tolist(), spline[2 : cells + 5]
    width, tolerance = (x[-1] - x[0]) / cells, 0.5 + math.sqrt(variance) / 50
    bend = np.abs(np.diff(coefficients, 2))
    density = np.sqrt(np.maximum(bend[:-1], bend[1:]) / (8 * tolerance))
    pieces = np.append(0, np.cumsum(density.clip(1 / _MOST_PARTS, _MOST_PARTS)))
    marks = np.linspace(0, pieces[-1], math.ceil(pieces[-1]) + 1)
    position, values = np.interp(marks, pieces, np.arange(cells + 1)), np.empty(len(marks))
    native.call("unwarp_spline_values", coefficients, cells, position, len(position), values)
    before, after = (coefficients[[2, -1]] - coefficients[[0, -3]]) / (2 * width)
    return Curve(x[0] + position * width, values, before, after, stiffness > 0)
