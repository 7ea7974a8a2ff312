"""Pair reused keys across two unrelated clocks, by the rhythm of the events.

An event's partner may be any of the other side's events with its key, and each choice implies
an offset between the clocks. At the true offset the neighbouring events find partners too,
up to the jitter of the latency; at another lap they miss by the jitter of the traffic. The
offset is then followed outwards, since it drifts.

Strictly periodic traffic fits every lap equally well, and nothing is paired.
"""

import numpy as np

from unwarp.guesses import evidence as guess
from unwarp.model import Floats, Ints

_MAX_LAPS = 4096
_TRACKING_STEPS = 2048


class _Partners:
    """The second side, sorted by key and then by time."""

    def __init__(self, keys: Ints, times: Floats) -> None:
        self.keys, self.times = keys, times
        self._instants = np.sort(times)
        self._ranks = self._rank(keys, times)

    def _rank(self, keys: Ints, times: Floats) -> Ints:
        ranks: Ints = keys * (len(self.keys) + 1) + np.searchsorted(self._instants, times)
        return ranks

    def nearest(self, keys: Ints, times: Floats) -> tuple[Ints, Floats, Floats]:
        """Return the nearest event with each key, how much later it is, and the next's distance."""
        rows = np.searchsorted(self._ranks, self._rank(keys, times))[..., None] + np.arange(-2, 2)
        inside = np.clip(rows, 0, len(self.keys) - 1)
        valid = (rows == inside) & (self.keys[inside] == keys[..., None])
        gaps = np.where(valid, self.times[inside] - times[..., None], np.inf)
        order = np.argsort(abs(gaps))
        gaps, inside = np.take_along_axis(gaps, order, -1), np.take_along_axis(inside, order, -1)
        return inside[..., 0], gaps[..., 0], abs(gaps[..., 1])


def _seed(keys: Ints, times: Floats, partners: _Partners, at: int) -> tuple[float, float] | None:
    """Return how well the best offset fits the events from `at` on, and it, if it stands out."""
    keys, times = keys[at : at + guess.RHYTHM_PROBES], times[at : at + guess.RHYTHM_PROBES]
    offsets = partners.times[partners.keys == keys[0]][:_MAX_LAPS] - times[0]
    shifted = times + offsets[:, None]
    _, gaps, _ = partners.nearest(np.broadcast_to(keys, shifted.shape), shifted)
    misfits = np.median(abs(gaps - np.median(gaps, axis=1, keepdims=True)), axis=1)
    best, *others = np.argsort(misfits)
    rival = misfits[others[0]] if others else np.median(np.diff(times))
    # The best of many wrong laps may stand out by luck, but not from the traffic's own jitter.
    jitter = np.median(abs(np.diff(times) - np.median(np.diff(times))))
    if guess.RHYTHM_MARGIN * (misfits[best] + 1) < min(rival, jitter):
        return misfits[best], offsets[best]
    return None


def pair_by_rhythm(
    keys: Ints, times_ns: Ints, other_keys: Ints, other_times_ns: Ints
) -> tuple[Ints, Ints]:
    """Return the rows of the two sides that pair. Each key occurs on both."""
    order, other_order = np.argsort(times_ns), np.lexsort((other_times_ns, other_keys))
    keys, times = keys[order], (times_ns[order] - times_ns.min()).astype(np.float64)
    other_times = (other_times_ns[other_order] - other_times_ns.min()).astype(np.float64)
    partners = _Partners(other_keys[other_order], other_times)
    starts = np.unique(np.linspace(0, len(keys) - guess.RHYTHM_PROBES // 4, 9).astype(int)).tolist()
    starts = starts if len(keys) >= guess.RHYTHM_PROBES // 4 else []
    seeds = [(seed, at) for at in starts if (seed := _seed(keys, times, partners, at))]
    if not seeds:
        return order[:0], order[:0]
    (_, seed_offset), start = min(seeds)

    # A partner is believed only if it is much nearer than the key's previous or next use.
    reach = _lap_times(keys, times, partners) / (2 * guess.RHYTHM_MARGIN)
    step, offsets = max(guess.RHYTHM_PROBES, len(keys) // _TRACKING_STEPS), np.empty(len(keys))
    for begins in (range(start, len(keys), step), range(start - step, -step, -step)):
        offset = seed_offset
        for begin in begins:
            part = slice(max(begin, 0), begin + step)
            _, gaps, _ = partners.nearest(keys[part], times[part] + offset)
            near = abs(gaps) < reach[part]
            if 2 * near.sum() > len(near):
                offset += float(np.median(gaps[near]))
            offsets[part] = offset
    rows, gaps, next_gaps = partners.nearest(keys, times + offsets)
    clear = (abs(gaps) < reach) & (guess.RHYTHM_MARGIN * abs(gaps) < next_gaps)
    # Where its own partner was lost, a burst may bring the next use within that reach.
    clear &= (
        abs(gaps) <= guess.RHYTHM_SCATTERS * np.quantile(np.append(abs(gaps[clear]), 0), 0.9) + 1
    )
    return order[clear], other_order[rows[clear]]


def _lap_times(keys: Ints, times: Floats, partners: _Partners) -> Floats:
    """Return how soon each event's key is used again, or failing that how soon keys are."""
    order = np.argsort(keys, kind="stable")
    gaps = np.where(np.diff(keys[order]) == 0, np.diff(times[order]), np.inf)
    theirs = np.diff(partners.times)[np.diff(partners.keys) == 0]
    known = np.append(gaps[np.isfinite(gaps)], theirs)
    usual = np.median(known) if len(known) else 0
    laps = np.empty(len(keys))
    laps[order] = np.minimum(np.append(gaps, usual), np.append(usual, gaps)).clip(max=usual)
    return laps
