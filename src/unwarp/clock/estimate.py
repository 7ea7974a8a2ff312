"""The best guess inside the bounds.

Each kind of evidence becomes points for the smoother: the middles of bracketed reads, the
least delayed arrival of each window, or bare pairs. Messages in both directions go to `floors.py`.
Too few points leave the middle of the bounds. A constant difference between the delays of the two
directions cannot be seen, nor can the least delay of one-way evidence; either shifts the estimate.
"""

import math
from contextlib import suppress
from fractions import Fraction

import numpy as np

from unwarp.clock.bounds import Contradiction, Windows, distinct, envelope
from unwarp.clock.evidence import Evidence, Kind
from unwarp.clock.floors import Direction, between
from unwarp.clock.segment import EARLIEST, LATEST, TICKS, Segment
from unwarp.clock.spline import FEWEST_POINTS, Curve, Points, smooth, straight
from unwarp.guesses import evidence as guess
from unwarp.model import Floats, Ints, Mask
from unwarp.time import OPEN_EARLY, OPEN_LATE

_SPARSE_ROWS = 2000


class Estimate:
    """The likeliest clock, from the rows of a segment whose knots have bounds."""

    def __init__(self, segment: Segment, rows: Evidence, hz: Fraction) -> None:
        self._frame, self._hz = _Frame(segment, rows, hz), hz
        self._curve = self._frame.curve()
        self.follows_slews = self._frame.follows_slews  # even those that a crystal's bounds hide

    def within(self, segment: Segment) -> Segment:
        """Return that segment, or its like with other bounds, with the estimate."""
        frame, curve, hz = self._frame, self._curve, self._hz
        at = np.rint(curve.x / frame.tick_ns).astype(np.int64) + segment.first
        ticks = distinct(segment.knots[:, TICKS], at)
        x = frame.x(ticks)
        since_ns = np.rint(x + curve.at(x)).clip(-(2.0**62), 2.0**62).astype(np.int64)
        _, earliest, latest = segment.place(hz, ticks)
        return segment.with_estimate(hz, ticks, (frame.origin_ns + since_ns).clip(earliest, latest))


def causal(segment: Segment, rows: Evidence, hz: Fraction) -> Segment:
    """Bend the estimate so that it puts every row between its own readings of the reference.

    The bounds alone miss that by up to a tick. Two rows on one tick may leave no way.
    """
    rows = rows[rows.kind != Kind.PAIR]
    if not len(rows):
        return segment
    floor = np.append(OPEN_EARLY, np.maximum.accumulate(rows.before_ns))
    ceiling = np.append(np.minimum.accumulate(rows.after_ns[::-1])[::-1], OPEN_LATE)
    pinned: Ints = np.empty(0, np.int64)
    while True:
        time_ns = segment.place(hz, rows.ticks).time_ns
        outside = rows.ticks[(time_ns < rows.before_ns) | (time_ns > rows.after_ns)]
        if len(more := distinct(pinned, outside)) == len(pinned):
            return segment
        pinned = more
        ticks = distinct(segment.knots[:, TICKS], pinned)
        time_ns = segment.place(hz, ticks).time_ns.clip(
            floor[np.searchsorted(rows.ticks, ticks, "right")],
            ceiling[np.searchsorted(rows.ticks, ticks, "left")],
        )
        segment = segment.with_estimate(hz, ticks, time_ns)


def too_quick(segment: Segment, rows: Evidence, hz: Fraction) -> Mask:
    """Mark the messages that arrive well before they left, by the smooth curve through all."""
    frame = _Frame(segment, rows, hz)
    delays = frame.offsets(rows.ticks, rows.host_ns) - frame.curve().at(frame.x(rows.ticks))
    bounds = segment.place(hz, rows.ticks)
    width = np.median(bounds.latest_ns.astype(np.float64) - bounds.earliest_ns)
    margin = width * guess.PLAUSIBLE_SHARE
    quick: Mask = (rows.kind == Kind.TO_HOST) & (delays < -margin - frame.tick_ns)
    quick |= (rows.kind == Kind.TO_DEVICE) & (delays > margin + frame.tick_ns)
    return quick if quick.mean() < guess.PLAUSIBLE_SHARE else np.zeros_like(quick)


class _Frame:
    """A segment's evidence as floats: x is the counter's own time, y the offset from it."""

    def __init__(self, segment: Segment, rows: Evidence, hz: Fraction) -> None:
        self._segment, self._rows, self._hz = segment, rows, hz
        self._slopes = segment.limits.slopes(hz)
        self.tick_ns, self.origin_ns = self._slopes.nominal, int(rows[:1].host_ns[0])
        self.follows_slews = False

    def x(self, ticks: Ints) -> Floats:
        return (ticks - self._segment.first).astype(np.float64) * self.tick_ns

    def offsets(self, ticks: Ints, time_ns: Ints) -> Floats:
        return (time_ns - self.origin_ns) - self.x(ticks)

    def _of_kind(self, *kinds: Kind) -> Evidence:
        chosen: Mask = np.isin(self._rows.kind, kinds)
        return self._rows if chosen.all() else self._rows[chosen]

    def curve(self) -> Curve:
        samples, pairs = self._of_kind(Kind.SAMPLE), self._of_kind(Kind.PAIR)
        inward = self._of_kind(Kind.ARRIVAL, Kind.TO_HOST)
        outward = self._of_kind(Kind.TO_DEVICE)
        halts = self._segment.limits.halts
        if len(samples) and (halts or self._samples_decide(samples, len(inward) + len(outward))):
            return self._through(self._middles(samples))
        two_way = bool(len(samples) or (len(inward) and len(outward)))
        if len(pairs) and not two_way:
            x = self.x(pairs.ticks)
            y = self.offsets(pairs.ticks, pairs.host_ns)
            fresh = np.append(True, np.diff(y) != 0)  # a repeated offset was not measured again
            fresh[-1] = True
            return self._through(Points(x, y, np.ones_like(x))[fresh])
        self.follows_slews = not halts and min(len(inward), len(outward)) >= FEWEST_POINTS
        curve = self._from_bounds(two_way, bool(len(inward)))
        if halts or not (len(inward) or len(outward)):
            return curve
        least = self._segment.limits.min_latency_ns
        series = [
            Direction(
                sign, self.x(rows.ticks), self.offsets(rows.ticks, rows.host_ns - sign * least)
            )
            for sign, rows in ((1, inward), (-1, outward))
            if len(rows)
        ]
        if len(series) == 1:
            floors = _along_floor(series[0], curve)
        elif not self.follows_slews:
            return curve
        else:
            most_rate = 1 - self._slopes.least / self.tick_ns
            floors = self._plausible(_two_way(series, curve, self.tick_ns, most_rate))
        if floors is curve or not len(samples):
            return floors
        # The other rows give the shape, and even one sample shows the delay that they cannot.
        middles = self._middles(samples)
        delay = np.average(floors.at(middles.x) - middles.y, weights=middles.sigma**-2)
        return floors._replace(y=floors.y - delay)

    def _samples_decide(self, samples: Evidence, other_rows: int) -> bool:
        """Whether the samples are many, and alone bound the clock about as well as all rows do."""
        if len(samples) < FEWEST_POINTS or not other_rows:
            return len(samples) >= FEWEST_POINTS
        bounds = self._segment.place(self._hz, self._rows.ticks)
        together = np.median(bounds.latest_ns.astype(np.float64) - bounds.earliest_ns)
        gap = (self._segment.last - self._segment.first) / len(samples)
        least, most, bend = self._slopes[1:]
        wander = min(bend * gap**2 / 4, (most - least) * gap / 2)
        return bool(np.median(samples.after_ns - samples.before_ns) + wander <= 3 * together)

    def _middles(self, samples: Evidence) -> Points:
        """A read that took longer than the quickest may have spent the excess on either leg."""
        widths = (samples.after_ns - samples.before_ns).astype(np.float64)
        excess = widths - widths.min()
        sigma = np.hypot(excess, np.median(excess) / 4 + self.tick_ns)
        y = self.offsets(samples.ticks, samples.before_ns) + widths / 2
        fresh = np.append(True, (np.diff(samples.ticks) != 0) | (np.diff(y) != 0))
        return Points(self.x(samples.ticks), y, sigma)[fresh]

    def _through(self, points: Points) -> Curve:
        if not self._segment.limits.halts:
            return self._plausible(smooth(points))
        x, firsts, counts = np.unique(points.x, return_index=True, return_counts=True)
        slope = straight(points).slope_after
        return Curve(x, np.add.reduceat(points.y, firsts) / counts, slope, slope)

    def _plausible(self, curve: Curve) -> Curve:
        low, high = (slope / self.tick_ns - 1 for slope in (self._slopes.least, self._slopes.most))
        before, after = np.clip([curve.slope_before, curve.slope_after], low, high)
        return curve._replace(slope_before=before, slope_after=after)

    def _steadiest(self) -> Windows | None:
        """Bound a clock as steady as sparse evidence allows: likelier than the worst allowed."""
        if len(self._rows) > _SPARSE_ROWS or math.isinf(self._slopes.bend):
            return None
        segment, rows = self._segment, self._rows
        readings = Windows(rows.ticks, *rows.window(segment.limits))
        for share in guess.STEADIER:
            try:
                slopes = self._slopes._replace(bend=share * self._slopes.bend)
                envelope(readings, slopes, segment.first, segment.last)
            except Contradiction:
                continue
            # A clock that only just fits is pressed against the rows that it touches.
            slopes = slopes._replace(bend=3 * slopes.bend)
            with suppress(Contradiction):
                turns = envelope(readings, slopes, segment.first, segment.last)
                half = round(self.tick_ns / 2)
                return Windows(turns.ticks, turns.earliest_ns + half, turns.latest_ns + half)
        return None

    def _from_bounds(self, two_way: bool, inward: bool) -> Curve:
        """Follow the middle of the bounds, or with one-way evidence the side that it gives."""
        segment = self._segment
        closed = (segment.knots[0, EARLIEST] != OPEN_EARLY) and (
            segment.knots[0, LATEST] != OPEN_LATE
        )
        bounds = self._steadiest() if two_way and closed and not self.follows_slews else None
        if bounds is None:
            ticks = segment.knots[:, TICKS]
            bounds = Windows(ticks, *segment.place(self._hz, ticks)[1:])
        bounds = bounds[(bounds.ticks >= segment.first) & (bounds.ticks <= segment.last)]
        ticks, earliest, latest = bounds.ticks, bounds.earliest_ns, bounds.latest_ns
        low, high = self.offsets(ticks, earliest), self.offsets(ticks, latest)
        use_low = (earliest != OPEN_EARLY) & (two_way or not inward)
        use_high = (latest != OPEN_LATE) & (two_way or inward)
        known = use_low & use_high if (use_low & use_high).any() else use_low | use_high
        if not known.any():
            return Curve(np.zeros(1), np.zeros(1))
        y = np.where(use_low & use_high, (low + high) / 2, np.where(use_low, low, high))[known]
        x = self.x(ticks[known])
        sigma = np.where(use_low & use_high, high - low, 0)[known] + self.tick_ns
        slope = straight(Points(x, y, sigma)).slope_after
        # Evidence too short to show a rate must not suggest a wild one.
        allowed = (1 - self._slopes.least / self.tick_ns) * (x[-1] - x[0]) / 10
        slope *= allowed**2 / (allowed**2 + sigma.min() ** 2)
        return self._plausible(Curve(x, y, slope, slope))


def _two_way(both: list[Direction], curve: Curve, tick_ns: float, most_rate: float) -> Curve:
    """Follow both floors with a spline where neither moves, and else by what each can show."""
    curves = between(both, curve, tick_ns, most_rate)
    curve = next(curves, curve)
    windows = min(len(one.x) for one in both) // guess.TWO_WAY_WINDOW
    if windows >= FEWEST_POINTS:
        parts = [(one.sign, _floor(one, curve, len(one.x) // windows)) for one in both]
        latency = np.mean(
            [sign * np.average(p.y - curve.at(p.x), weights=p.sigma**-2) for sign, p in parts]
        )
        x, y, sigma = np.hstack([[p.x, p.y - sign * latency, p.sigma] for sign, p in parts])
        spline = smooth(Points(x, y, sigma)[np.argsort(x, kind="stable")])
        if spline.resolved and np.abs(spline.at(curve.x) - curve.y).max() < guess.POLISH_NS:
            return spline
    return next(curves, curve)


def _along_floor(rows: Direction, pilot: Curve) -> Curve:
    """Smooth the least delayed rows of one direction."""
    curve = pilot
    for size in guess.ONE_WAY_WINDOWS:
        if len(rows.x) >= FEWEST_POINTS * size:
            curve = smooth(_floor(rows, smooth(_floor(rows, pilot, size)), size))
            if curve.resolved:
                break
    return curve


def _floor(rows: Direction, pilot: Curve, size: int) -> Points:
    """Return the least delayed row among each `size` rows."""
    (sign, x, y), delays = rows, rows.delays(pilot)
    # The last window overlaps the one before it, so that the end is covered too.
    starts = np.minimum(np.arange(0, len(x), size), len(x) - size)
    windows = delays[starts[:, None] + np.arange(size)]
    best = starts + windows.argmin(axis=1)
    fifth = np.partition(windows, guess.LOWEST - 1, axis=1)[:, guess.LOWEST - 1]
    spread = (fifth - delays[best]) / (guess.LOWEST - 1)
    usual = float(np.median(spread))
    sigma = np.where(spread > guess.CONGESTED * usual, spread, usual)
    return Points(x[best], y[best] - sign * usual, sigma + 1)[np.argsort(best, kind="stable")]
