"""Pair the ends of collectives, in time that is linear in the ranks.

Every end follows every start, but of one clock only the last start and the first end tell
anything. Among many clocks, each is paired with a hub alone. That costs the bounds little, since
a path through a third rank adds the same two waits.
"""

import numpy as np

from unwarp.guesses.networks import MOST_MESHED
from unwarp.model import Ints, Mask
from unwarp.rules.clocks import Clocks
from unwarp.rules.pairing import Pairing, Side
from unwarp.rules.routes import spans

_TWO_RUNS = "Two files are of the same rank, so they are from two runs, whose collectives differ."


def _sharing(keys: Ints, rising: Ints) -> tuple[Ints, Ints]:
    """Return the rows of every two equal keys."""
    starts = rising.searchsorted(keys)
    counts = rising.searchsorted(keys, "right") - starts
    return np.arange(len(keys)).repeat(counts), spans(starts, counts)


def _chosen(groups: Ints, times: Ints, share: float) -> Ints:
    """Return, for each group in rising order, the row that so large a share of it precedes."""
    order = np.lexsort((times, groups))
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    rows: Ints = order[starts + ((np.diff(starts, append=len(order)) - 1) * share).astype(np.int64)]
    return rows


def _without_doubles(first: Side, second: Side, parties: Ints, into: Pairing) -> tuple[Side, Side]:
    doubled = []
    for side in (first, second):
        known = side.take(np.flatnonzero(parties[side.streams] >= 0))
        table = np.array([known.streams, parties[known.streams], known.keys])
        is_same = np.diff(table := table[:, np.lexsort(table)]) == 0
        doubled.append(table[2, 1:][~is_same[0] & is_same[1] & is_same[2]])
    if not len(keys := np.concatenate(doubled)):
        return first, second
    ahead, behind = np.isin(first.keys, keys), np.isin(second.keys, keys)
    into.contest(first.rows[ahead], second.rows[behind])
    into.remark(_TWO_RUNS)
    return first.take(np.flatnonzero(~ahead)), second.take(np.flatnonzero(~behind))


def pair_collectives(
    first: Side, second: Side, clocks: Clocks, parties: Ints, is_certain: bool, into: Pairing
) -> None:
    """`parties` has each stream's rank, or -1. Usual pairs take each clock's middle event."""
    first, second = _without_doubles(first, second, parties, into)
    if not (len(first) and len(second)):
        return

    def add(ahead: Side, behind: Side, is_kept: Mask) -> None:
        into.add(ahead.rows[is_kept], behind.rows[is_kept])

    def visits(side: Side) -> Ints:
        codes: Ints = side.keys * len(clocks.sources) + clocks.sources[side.streams]
        return codes

    shares = (1, 0) if is_certain else (0.5, 0.5)
    lasts, soonest = (
        side.take(_chosen(visits(side), side.times, share))
        for side, share in zip((first, second), shares, strict=True)
    )
    if is_certain:  # the ranks of one clock, if it has several
        is_spare = ~np.isin(first.rows, lasts.rows)
        crowded = np.append(
            visits(first)[is_spare], visits(second)[~np.isin(second.rows, soonest.rows)]
        )
        rows, others = _sharing(visits(second), visits(lasts))
        starts, ends = lasts.take(others), second.take(rows)
        add(starts, ends, np.isin(visits(ends), crowded) | (starts.streams != ends.streams))
        rows, others = _sharing(visits(first), visits(soonest))
        add(first.take(rows), soonest.take(others), is_spare[rows])

    # The very last start and the very first end test all the others.
    is_one_timeline = not np.ptp(clocks.timelines[np.append(first.streams, second.streams)])
    hubs, extremes = [], []
    for side, share in zip((lasts, soonest), shares, strict=True):
        is_hub = np.bincount(side.keys)[side.keys] <= MOST_MESHED
        is_hub |= np.diff(side.keys, prepend=-1) != 0
        extremes.append(_chosen(side.keys, side.times, share))
        is_hub[extremes[-1]] |= is_one_timeline and is_certain
        hubs.append(is_hub)
    ahead, behind = extremes
    rows, others = _sharing(lasts.keys[ahead], soonest.keys[behind])
    ahead, behind = ahead[rows], behind[others]
    is_missed = (lasts.times[ahead] > soonest.times[behind]) & ~hubs[0][ahead] & ~hubs[1][behind]
    links = [(ahead[is_missed], behind[is_missed])] * is_certain
    for chosen in ((hubs[0], np.ones_like(hubs[1])), (~hubs[0], hubs[1])):
        ahead, behind = map(np.flatnonzero, chosen)
        rows, others = _sharing(lasts.keys[ahead], soonest.keys[behind])
        links.append((ahead[rows], behind[others]))
    for ahead, behind in links:
        starts, ends = lasts.take(ahead), soonest.take(behind)
        add(starts, ends, visits(starts) != visits(ends))
