"""Choose the stretches of time whose events a page embeds, where there are too many for all.

They are those nearest to some anchors, so that every anchor gets the same time on either side.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from unwarp.checks.times import TIMES_ONLY
from unwarp.model import Ints, Mask, Stream
from unwarp.progress import Task
from unwarp.time import NO_TIME, OPEN_LATE

MOST_EVENTS = 200_000

#: Its first and its last time.
Stretch = tuple[int, int]
ALL: Stretch = NO_TIME + 1, OPEN_LATE


def inside(times_ns: Ints, stretches: Sequence[Stretch] | Ints) -> Mask:
    """The stretches are in order, and apart."""
    begins_ns, ends_ns = np.asarray(stretches, np.int64).reshape(-1, 2).T
    is_in: Mask = begins_ns.searchsorted(times_ns, "right") > ends_ns.searchsorted(times_ns)
    return is_in


def _distances(times_ns: Ints, anchors_ns: Ints) -> NDArray[np.uint64]:
    after = anchors_ns.searchsorted(times_ns)
    sides = (anchors_ns[rows.clip(0, len(anchors_ns) - 1)] for rows in (after - 1, after))
    one, other = (np.maximum(ns, times_ns) - np.minimum(ns, times_ns) for ns in sides)
    least: NDArray[np.uint64] = np.minimum(one.view(np.uint64), other.view(np.uint64))
    return least


def around(streams: Sequence[Stream], anchors_ns: Iterable[int], within: Stretch) -> list[Stretch]:
    """Return the widest stretches around the anchors that hold at most `MOST_EVENTS`."""
    anchors = np.array(sorted(set(anchors_ns)), np.int64)
    nearest, too_far = [np.zeros(0, np.uint64)], 2**64 - 1
    task = Task("choosing", len(streams))

    def thinned() -> int:
        if len(held := np.concatenate(nearest)) <= MOST_EVENTS:
            return too_far
        held.partition(MOST_EVENTS)
        nearest[:] = [held[:MOST_EVENTS].copy()]
        return int(held[MOST_EVENTS])

    for stream in streams:
        for batch in stream.batches(TIMES_ONLY):
            times_ns = batch.events["time_ns"]
            own = _distances(times_ns[(within[0] <= times_ns) & (times_ns <= within[1])], anchors)
            nearest.append(own[own < too_far])
            too_far = thinned() if sum(map(len, nearest)) > 2 * MOST_EVENTS else too_far
        task.advance(1)
    reach_ns, found = thinned() - 1, list[Stretch]()
    for anchor_ns in anchors.tolist() if reach_ns >= 0 else ():
        begin_ns, end_ns = (
            max(anchor_ns - reach_ns, within[0]),
            min(anchor_ns + reach_ns, within[1]),
        )
        if found and begin_ns <= found[-1][1] + 1:
            begin_ns = found.pop()[0]
        found.append((begin_ns, end_ns))
    return found
