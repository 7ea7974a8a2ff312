"""Choose which clocks to move, where a format's own pairs are reversed.

A reversed pair is mended by moving its second clock forwards, or its first back. Either takes
along the clocks that agree with it now and would then cease to. The smaller party moves. Links are
compared at the time of the reversal, so that a drift or a step is put down to the right clock too.
"""

import numpy as np

from unwarp.guesses import usual as guess
from unwarp.model import Ints, Mask
from unwarp.rules.crossings import Crossings
from unwarp.time import OPEN_EARLY

_ENDLESS = 2**61
_MIDDLE, _SLOW = guess.NEAR_PAIRS // 2, guess.NEAR_PAIRS * 3 // 4


class _Routes:
    """The latencies of each direction of each link, over time. `route ^ 1` is the way back."""

    def __init__(self, pairs: Crossings) -> None:
        is_back, count = pairs.senders > pairs.receivers, int(np.max(pairs[:3:2], initial=0)) + 1
        low, high = np.sort(pairs[:3:2], axis=0)
        links, numbers = np.unique(low * count + high, return_inverse=True)
        ends = np.column_stack(np.divmod(links, count))
        self.senders, self.receivers = ends.ravel(), ends[:, ::-1].ravel()
        self.of_pair = 2 * numbers + is_back
        self.times_ns = np.where(is_back, pairs.received_ns, pairs.sent_ns)
        self._instants = np.unique(self.times_ns)
        keys = self._keys(2 * self.of_pair + pairs.is_certain, self.times_ns)
        order = np.argsort(keys, kind="stable")
        self._sorted, self._latencies_ns = keys[order], pairs.latencies_ns[order]

    def _keys(self, series: Ints, times_ns: Ints | int) -> Ints:
        return series * (len(self._instants) + 1) + self._instants.searchsorted(times_ns)

    def near(self, routes: Ints, is_certain: bool, times_ns: Ints | int) -> Ints:
        """Return the rising latencies of each route's pairs around a time."""
        series, count = 2 * routes + is_certain, guess.NEAR_PAIRS
        first, stop = (
            self._sorted.searchsorted(self._keys(series + n, OPEN_EARLY)) for n in (0, 1)
        )
        sizes = np.minimum(stop - first, count)
        starts = self._sorted.searchsorted(self._keys(series, times_ns)) - _MIDDLE
        rows = (
            starts.clip(first, stop - sizes)[:, None] + np.arange(count) * sizes[:, None] // count
        )
        found = np.sort(self._latencies_ns.take(rows, mode="clip"), axis=1)
        return np.where(sizes[:, None], found, _ENDLESS)


def lone(pairs: Crossings) -> Mask:
    """Mark the reversed pairs that those around them refute, in both directions.

    Such a pair has a wrong stamp or a wrong partner. Moving its clock would break the others.
    """
    rows = np.flatnonzero(pairs.is_certain & (pairs.latencies_ns < 0))
    routes = _Routes(pairs)
    own, times_ns = routes.of_pair[rows], routes.times_ns[rows]
    back_ns = np.minimum(*(routes.near(own ^ 1, is_, times_ns)[:, _SLOW] for is_ in (True, False)))
    is_lone = (back_ns >= 0) & (back_ns < -pairs.latencies_ns[rows])
    is_lone &= routes.near(own, True, times_ns)[:, _MIDDLE] >= 0
    return np.isin(np.arange(len(pairs.senders)), rows[is_lone])


def culprits(pairs: Crossings, keeps_time: Mask) -> Mask:
    """Return which clocks should move. Of two equal parties, that of the second event does."""
    routes, is_moved = _Routes(pairs), np.zeros(len(keeps_time), bool)
    senders, receivers, offsets_ns = routes.senders, routes.receivers, np.zeros(len(is_moved), int)
    every, least_ns = np.arange(len(senders)), np.full(len(senders), _ENDLESS)
    np.minimum.at(least_ns, routes.of_pair[pairs.is_certain], pairs.latencies_ns[pairs.is_certain])
    while (least_ns + (gains_ns := offsets_ns[receivers] - offsets_ns[senders])).min(initial=0) < 0:
        worst = int((least_ns + gains_ns).argmin())
        rows = np.flatnonzero((routes.of_pair == worst) & pairs.is_certain)
        rows = rows[pairs.latencies_ns[rows] + gains_ns[worst] < 0]
        time_ns = int(np.sort(routes.times_ns[rows])[len(rows) // 2])
        certain_ns = routes.near(every, True, time_ns)[:, 0] + gains_ns
        short_ns, least_ns[worst] = max(-certain_ns[worst], 1), _ENDLESS
        # A usual pair counts as kept unless it is reversed by a good part of this move.
        usual_ns = routes.near(every, False, time_ns)[:, _MIDDLE] + gains_ns
        usual_ns += int(guess.SLIGHT * short_ns)
        slack_ns = np.minimum(certain_ns, usual_ns)
        drags, options = (slack_ns >= 0) & (slack_ns[every ^ 1] >= 0) & (slack_ns < short_ns), []
        for sign, tails, heads in ((1, senders, receivers), (-1, receivers, senders)):
            party = _reached(heads[worst], tails[worst], tails[drags], heads[drags], len(is_moved))
            new, by_ns = party & ~is_moved, sign * short_ns * party
            broken = slack_ns + by_ns[receivers] - by_ns[senders] < 0
            options.append(
                (((new & keeps_time).sum(), new.sum(), broken.sum(), -sign), sign, party)
            )
        _, sign, party = min(options)
        offsets_ns[party] += sign * short_ns
        is_moved |= party
    return is_moved


def _reached(start: int, barred: int, tails: Ints, heads: Ints, count: int) -> Mask:
    party: Mask = np.arange(count) == start
    while len(more := heads[party[tails] & ~party[heads] & (heads != barred)]):
        party[more] = True
    return party
