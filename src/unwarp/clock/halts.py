"""Guess where a counter that slows in halt lost its time.

Between two samples, the evidence says how much time was lost but not where. A halted CPU logs
nothing, so the loss is put into the gaps between events that are unusually long. This moves
only the estimate. A counter that stops altogether leaves no such gap.
"""

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from unwarp.clock.bounds import distinct
from unwarp.clock.segment import TICKS, TIME, Epoch, Segment
from unwarp.guesses import evidence as guess
from unwarp.model import Floats, Ints

_MOST_GAPS = 200_000  # the longest are kept


def long_gaps(batches: Iterable[Ints]) -> tuple[Ints, Ints, Floats]:
    """Return where each long gap between events begins and ends, and its claim on lost time."""
    begins, ends, weights = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    previous, usual = begins, 0.0
    for batch in batches:
        ticks = np.append(previous, batch)
        previous, gaps = ticks[-1:], np.diff(ticks)
        if (gaps < 0).any():
            ticks = np.sort(ticks)
            gaps = np.diff(ticks)
        if not usual and gaps.any():
            usual = float(np.median(gaps[gaps > 0]) / np.log(2))  # the mean, were there no halts
        long = np.flatnonzero(gaps > guess.SUSPECT_GAP * usual)
        weight = (gaps[long] - usual) / (1 + np.exp(guess.HALT_GAP - gaps[long] / (usual or 1)))
        begins, ends = np.append(begins, ticks[long]), np.append(ends, ticks[long + 1])
        weights = np.append(weights, weight)
        if len(weights) > _MOST_GAPS:
            kept = np.sort(np.argpartition(weights, -_MOST_GAPS // 2)[-_MOST_GAPS // 2 :])
            begins, ends, weights = begins[kept], ends[kept], weights[kept]
    if (begins[1:] < ends[:-1]).any():  # batches overlap, so their gaps are not gaps
        return begins[:0], ends[:0], weights[:0]
    return begins, ends, weights


def with_halts(epoch: Epoch, hz: Fraction, begins: Ints, ends: Ints, weights: Floats) -> Epoch:
    """Return the epoch with its estimate bent to lose time in the given gaps."""
    if not len(weights):
        return epoch
    edges = np.column_stack([begins, ends]).ravel() - epoch.origin
    claims = np.append(0, np.repeat(np.cumsum(weights), 2)[:-1])
    return replace(epoch, segments=tuple(_bent(s, hz, edges, claims) for s in epoch.segments))


def _bent(segment: Segment, hz: Fraction, edges: Ints, claims: Floats) -> Segment:
    anchors, anchor_ns = segment.knots[:, TICKS], segment.knots[:, TIME]
    ticks = distinct(anchors, edges[(edges > segment.first) & (edges < segment.last)])
    tick_ns = segment.limits.slopes(hz).nominal

    def claimed(at: Ints) -> Floats:
        return np.asarray(np.interp(at, edges, claims) + guess.BUSY_SHARE * at)

    lost = (anchor_ns - anchor_ns[0]) - (anchors - anchors[0]) * tick_ns
    elapsed = (ticks - anchors[0]) * tick_ns + np.interp(claimed(ticks), claimed(anchors), lost)
    bounds = segment.place(hz, ticks)
    time_ns = anchor_ns[0] + np.rint(elapsed).astype(np.int64)
    return segment.with_estimate(hz, ticks, time_ns.clip(bounds.earliest_ns, bounds.latest_ns))
