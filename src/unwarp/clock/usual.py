"""Improve an estimate by pairs that are only usually in order. The bounds stay as they are.

A server usually ends before its client does, and no rank of a collective usually ends before
another. Pairs that the bounds refute are left out. The rest join the messages of their direction,
and the estimate runs midway between the quick pairs of both. Those are not the very quickest, so a
few that broke the habit do no harm, and events that usually coincide give about their median.
"""

from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unwarp.clock.bounds import distinct
from unwarp.clock.evidence import Evidence, Kind
from unwarp.clock.floors import Direction
from unwarp.clock.map import ClockMap
from unwarp.clock.overview import sample_rows
from unwarp.clock.segment import TICKS, Epoch, Segment
from unwarp.clock.spline import FEWEST_POINTS, Curve, Points, smooth, straight
from unwarp.guesses import usual as guess
from unwarp.guesses.evidence import SLEWED_PPM
from unwarp.model import Floats
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND

_FLAT = Curve(np.zeros(1), np.zeros(1))
_FASTEST = SLEWED_PPM * 1e-6


def guided(epoch: Epoch, hz: Fraction, used: Evidence, usual: Evidence) -> tuple[Epoch, Evidence]:
    """Return the epoch with a new estimate, and all its rows. `used` count from its origin."""
    usual, parts = replace(usual, ticks=usual.ticks - epoch.origin), [used]
    segments, is_message = [], np.isin(used.kind, (Kind.TO_DEVICE, Kind.TO_HOST))
    pieces = [*epoch.segments[:1], *(_handed(*each, hz, used) for each in pairwise(epoch.segments))]
    ends = [segment.handover for segment in pieces[1:]] + [OPEN_LATE]
    for segment, end in zip(pieces, ends, strict=True):
        own = usual[(usual.ticks >= segment.handover) & (usual.ticks < end)]
        _, earliest, latest = segment.place(hz, own.ticks)
        parts.append(own := own[(own.after_ns >= earliest) & (own.before_ns <= latest)])
        messages = used[is_message & (used.ticks >= segment.first) & (used.ticks <= segment.last)]
        rows = Evidence.combined([messages, own])
        is_of_use = len(own) and not rows.is_one_way and is_message.all()
        segments.append(_estimated(segment, hz, _by_ticks(rows)) if is_of_use else segment)
    return replace(epoch, segments=tuple(segments)), _by_ticks(Evidence.combined(parts))


def as_stamped(clock_map: ClockMap, rows: Evidence) -> ClockMap:
    """Return a map that moves nothing, if the rows are few and give no reason to.

    Both clocks tell the date. So few messages show how long they waited, and not an offset, unless
    one is reversed, or most of the usual pairs of one direction are.
    """
    is_usual, is_inward = rows.kind == Kind.USUAL, rows.before_ns == OPEN_EARLY
    holds = (rows.before_ns <= rows.ticks) & (rows.ticks <= rows.after_ns)
    if (~is_usual).sum() >= FEWEST_POINTS or not holds[~is_usual].all() or clock_map.cuts:
        return clock_map
    _, earliest_ns, latest_ns = clock_map.apply(rows.ticks)
    is_used = (rows.after_ns >= earliest_ns) & (rows.before_ns <= latest_ns)
    votes = (2 * holds - 1) * (is_usual & is_used)
    if min(votes[is_inward].sum(), votes[~is_inward].sum()) < 0:
        return clock_map
    (epoch,), hz = clock_map.epochs, clock_map.hz
    ticks = (segment := epoch.segments[0]).knots[:, TICKS]
    epochs = (replace(epoch, segments=(segment.with_estimate(hz, ticks, ticks + epoch.origin),)),)
    used = _by_ticks(replace(rows, ticks=rows.ticks - epoch.origin)[is_used])
    shown = sample_rows(epochs, hz, [used], [rows[:0]])
    return replace(clock_map, epochs=epochs, evidence=shown)


def _handed(left: Segment, right: Segment, hz: Fraction, rows: Evidence) -> Segment:
    """Return the segment after a cut, taking over where the rows in the cut change sides."""
    rows = rows[(rows.ticks >= left.last) & (rows.ticks <= right.first)]
    before, after = (
        abs(each.place(hz, rows.ticks).time_ns - rows.host_ns) for each in (left, right)
    )
    if len(rows) < 3:
        return right
    last = int(np.cumsum(np.sign(before - after))[:-1].argmin())
    return replace(right, handover=min(int(rows.ticks[last : last + 2].mean()) + 1, right.first))


def _by_ticks(rows: Evidence) -> Evidence:
    return rows[np.argsort(rows.ticks, kind="stable")]


def _estimated(segment: Segment, hz: Fraction, rows: Evidence) -> Segment:
    tick_ns, first, origin_ns = float(SECOND / hz), int(rows.ticks[0]), int(rows.host_ns[0])
    x = (rows.ticks - first).astype(np.float64) * tick_ns
    y, is_inward = (rows.host_ns - origin_ns) - x, rows.before_ns == OPEN_EARLY

    def both(part: slice) -> list[Direction]:
        sides = (1, is_inward[part]), (-1, ~is_inward[part])
        return [Direction(sign, x[part][own], y[part][own]) for sign, own in sides]

    edges = [0, *x.searchsorted(_steps(_middles(both(slice(None)), _FLAT, tick_ns))), len(x)]
    pieces = [both(slice(*each)) for each in pairwise(edges)]
    curves = [_curve(each, tick_ns) for each in pieces if all(len(one.x) for one in each)]
    curves = curves or [_curve(both(slice(None)), tick_ns)]
    joined = (
        np.concatenate(columns) for columns in zip(*(each[:2] for each in curves), strict=True)
    )
    curve = Curve(next(joined), next(joined), curves[0].slope_before, curves[-1].slope_after)
    reach = np.ptp(x) + SECOND
    at = np.concatenate([[-reach], curve.x, [x[-1] + reach]]) / tick_ns
    ticks = distinct(segment.knots[:, TICKS], np.rint(at).astype(np.int64) + first)
    x = (ticks - first).astype(np.float64) * tick_ns
    time_ns = origin_ns + np.rint(x + curve.at(x)).astype(np.int64)
    return segment.with_estimate(hz, ticks, time_ns.clip(*segment.place(hz, ticks)[1:]))


def _steps(points: Points) -> Floats:
    """Return where the middles move further than round trips or drift explain, and stay."""
    if len(points.x) < 2:
        return np.zeros(0)
    gaps, half = np.diff(points.x), min(guess.LASTING_POINTS, len(points.x) // 6)
    drift = np.median(np.diff(points.y) / np.maximum(gaps, 1)).clip(-_FASTEST, _FASTEST) * bool(
        half
    )
    level, sigma = (
        np.median(sliding_window_view(np.pad(each, half, "reflect"), 2 * half + 1), axis=1)
        for each in (points.y - drift * points.x, points.sigma)
    )
    allowed = guess.STEP_OVER_TRIP * (sigma[:-1] + sigma[1:]) + guess.USUAL_RATE * gaps
    return np.compress(abs(np.diff(level)) > allowed, points.x[:-1] + gaps / 2)


def _curve(both: list[Direction], tick_ns: float) -> Curve:
    """Return a curve over just the span of the rows. Each round takes out more of the drift."""
    curve = _FLAT
    for most in (1, guess.WINDOW_ROWS // 4, guess.WINDOW_ROWS):
        curve = _through(_middles([_quick(one, curve, most) for one in both], curve, tick_ns))
    first, last = min(one.x[0] for one in both), max(one.x[-1] for one in both)
    x = np.unique(np.append(curve.x, [first, last]))
    return curve._replace(x=x, y=curve.at(x))


def _quick(rows: Direction, pilot: Curve, most: int) -> Direction:
    """Return a quick row of each window."""
    count = len(rows.x)
    size = min(max(count // FEWEST_POINTS, 1), most)
    windows = np.minimum(np.arange(0, count, size), count - size)[:, None] + np.arange(size)
    ranks = rows.delays(pilot)[windows].argsort(axis=1)[:, int(size * guess.BROKEN_SHARE)]
    chosen = np.unique(windows[:, 0] + ranks)
    return Direction(rows.sign, rows.x[chosen], rows.y[chosen])


def _middles(both: list[Direction], pilot: Curve, tick_ns: float) -> Points:
    """Return a point for each row of the sparser direction. A slow round trip counts for less."""
    few, many = sorted(both, key=lambda one: len(one.x))
    own, other = few.delays(pilot), np.interp(few.x, many.x, many.delays(pilot))
    trips = abs(own + other)
    sigma = np.maximum(trips, np.quantile(trips, guess.BROKEN_SHARE)) / 2 + tick_ns
    return Points(few.x, pilot.at(few.x) + few.sign * (own - other) / 2, sigma)


def _through(points: Points) -> Curve:
    """Return a curve that goes on at the rate which the points show beyond doubt."""
    weights = points.sigma**-2
    x, y = (np.average(values, weights=weights) for values in (points.x, points.y))
    shown = guess.USUAL_RATE**2 * float(weights @ (points.x - x) ** 2)
    slope = straight(points).slope_after * shown / (1 + shown)
    if len(points.x) < FEWEST_POINTS or shown < len(points.x):
        return Curve(np.array([x]), np.array([y]), slope, slope)
    return smooth(points)._replace(slope_before=slope, slope_after=slope)
