"""The cuts of a clock on the page's timeline, and the events that they leave in doubt.

Those are the events that the map allows on either side of a cut. Where the clock
stepped, their bounds span the step, which tells them from neighbours that merely touch the cut.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from unwarp.checks.times import TIMES_ONLY
from unwarp.clock.map import ClockMap, Cut
from unwarp.model import Ints, Records, Stream
from unwarp.time import NO_TIME, OPEN_EARLY, OPEN_LATE


def zones(clock_map: ClockMap) -> list[Cut]:
    """Return the cuts, each as wide as the segments on its two sides overlap."""
    hz, found = clock_map.hz, list(clock_map.cuts)
    rows = [row for row, cut in enumerate(found) if cut.kind in ("step", "slew")]
    seams = [seam for epoch in clock_map.epochs for seam in pairwise(epoch.segments)]
    for row, (left, right) in zip(rows, seams if len(seams) == len(rows) else (), strict=False):
        sides = (left, max(right.begin, left.first)), (right, min(left.end, right.last))
        begin_ns, end_ns = (int(own.place(hz, np.array([at])).time_ns[0]) for own, at in sides)
        found[row] = found[row]._replace(begin_ns=begin_ns, end_ns=end_ns)
    return found


class Doubts:
    """The cuts are on the timeline of `streams`, whose events the clock placed."""

    def __init__(self, cuts: Sequence[Cut], streams: Sequence[Stream]) -> None:
        self.cuts, self.streams = sorted(cuts, key=lambda cut: cut.begin_ns), streams
        sides = [(c.begin_ns, c.end_ns, abs(c.jump_ns) * (c.kind == "step")) for c in self.cuts]
        self._begins_ns, self._ends_ns, self._steps_ns = np.array(sides, np.int64).reshape(-1, 3).T
        self.counts = np.zeros(len(cuts), np.int64)
        for stream in streams if cuts else ():
            for batch in stream.batches(TIMES_ONLY):
                self.counts += np.bincount(self.of(batch.events) + 1, minlength=len(cuts) + 1)[1:]

    def of(self, events: Records) -> Ints:
        """Return the position of the cut that leaves each event in doubt, or -1."""
        times_ns, early_ns, late_ns = (events[f"{n}_ns"] for n in ("time", "earliest", "latest"))
        is_open = (early_ns == OPEN_EARLY) | (late_ns == OPEN_LATE)
        low_ns = np.where(early_ns == OPEN_EARLY, times_ns, early_ns)
        high_ns = np.where(late_ns == OPEN_LATE, times_ns, late_ns)
        cuts = self._begins_ns.searchsorted(high_ns, "right") - 1
        is_wide = is_open | (high_ns - low_ns >= self._steps_ns[cuts] // 2)
        return np.where((low_ns <= self._ends_ns[cuts]) & is_wide & (times_ns != NO_TIME), cuts, -1)
