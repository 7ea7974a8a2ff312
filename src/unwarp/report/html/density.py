"""Count events over time in one pass and bounded memory, without knowing their span.

Only occupied bins are kept, and their width doubles whenever there are too many. So a wild
timestamp costs one bin and no resolution. Each bin keeps the times of its first and last event:
counts alone would beat against the bins' edges, and show a steady stream as bursts.
"""

from collections.abc import Sequence

import numpy as np

from unwarp.model import Ints
from unwarp.time import SECOND

_MOST_ISLANDS = 8
_LEAST_SEA_NS, _SEA_TO_LAND = 60 * SECOND, 100


def runs(values: Ints) -> Ints:
    """Return the rows at which a new value starts."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]])[: len(values)])


class Density:
    """The times in one bin are equal but for their lowest `shift` bits."""

    def __init__(self, most_bins: int) -> None:
        self.most_bins, self.shift = most_bins, 0
        self.firsts_ns, self.lasts_ns, self.counts = np.empty((3, 0), np.int64)

    def add(self, times_ns: Ints) -> None:
        self._take(*self._binned(times_ns, times_ns, np.ones_like(times_ns)))

    def join(self, other: "Density") -> None:
        self.shift = max(self.shift, other.shift)
        self._take(other.firsts_ns, other.lasts_ns, other.counts)

    def _binned(self, firsts_ns: Ints, lasts_ns: Ints, counts: Ints) -> tuple[Ints, Ints, Ints]:
        starts = runs(firsts_ns >> self.shift)
        return (
            np.minimum.reduceat(firsts_ns, starts),
            np.maximum.reduceat(lasts_ns, starts),
            np.add.reduceat(counts, starts),
        )

    def _take(self, *more: Ints) -> None:
        table = np.hstack([(self.firsts_ns, self.lasts_ns, self.counts), more])
        columns = self._binned(*table[:, np.argsort(table[0], kind="stable")])
        while len(columns[0]) > self.most_bins:
            self.shift += 1
            columns = self._binned(*columns)
        self.firsts_ns, self.lasts_ns, self.counts = columns


def islands(densities: Sequence[Density]) -> list[tuple[int, int]]:
    """Return the first and last time of each stretch that is too far from the rest to share an
    axis with them, as are wild timestamps and clocks with another origin."""
    spans = sorted(
        span
        for each in densities
        for span in zip(each.firsts_ns.tolist(), each.lasts_ns.tolist(), strict=True)
    )
    if not spans:
        return []
    first_ns, last_ns = spans[0]
    gaps = []
    for begin_ns, end_ns in spans:
        if begin_ns - last_ns > _LEAST_SEA_NS:
            gaps.append((last_ns, begin_ns))
        last_ns = max(last_ns, end_ns)
    gaps.sort(key=lambda gap: gap[0] - gap[1])
    land_ns, seas = last_ns - first_ns, 0
    for number, (begin_ns, end_ns) in enumerate(gaps[: _MOST_ISLANDS - 1], 1):
        land_ns -= end_ns - begin_ns
        if end_ns - begin_ns > _SEA_TO_LAND * land_ns:
            seas = number
    shores = [first_ns, *(shore for gap in sorted(gaps[:seas]) for shore in gap), last_ns]
    return list(zip(shores[::2], shores[1::2], strict=True))
