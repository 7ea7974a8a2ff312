"""Count events over time in one pass and bounded memory, without knowing their span.

Only occupied bins are kept, and their width doubles whenever there are too many. So a sparse
stream keeps its exact times, and a wild timestamp costs one bin and no resolution.
"""

from collections.abc import Sequence

import numpy as np

from unwarp.model import Ints
from unwarp.time import OPEN_LATE, SECOND

_MOST_ISLANDS = 8
_LEAST_SEA_NS, _SEA_TO_LAND = 60 * SECOND, 100


def runs(values: Ints) -> Ints:
    """Return the rows at which a new value starts."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]])[: len(values)])


class Density:
    """Bin `n` starts at `n << shift` nanoseconds."""

    def __init__(self, most_bins: int) -> None:
        self.most_bins, self.shift = most_bins, 0
        self.bins: Ints = np.empty(0, np.int64)
        self.counts: Ints = np.empty(0, np.int64)

    def add(self, times_ns: Ints) -> None:
        bins = times_ns >> self.shift
        starts = runs(bins)
        self._take(bins[starts], np.diff(starts, append=len(bins)))

    def join(self, other: "Density") -> None:
        shift = max(self.shift, other.shift)
        self.bins, self.shift = self.bins >> (shift - self.shift), shift
        self._take(other.bins >> (shift - other.shift), other.counts)

    def _take(self, bins: Ints, counts: Ints) -> None:
        bins, counts = np.concatenate([self.bins, bins]), np.concatenate([self.counts, counts])
        order = np.argsort(bins, kind="stable")
        bins, counts = bins[order], counts[order]
        while len(starts := runs(bins)) > self.most_bins:
            bins, counts = bins[starts] >> 1, np.add.reduceat(counts, starts)
            self.shift += 1
        self.bins, self.counts = bins[starts], np.add.reduceat(counts, starts)

    @property
    def begins_ns(self) -> Ints:
        return self.bins << self.shift


def islands(densities: Sequence[Density]) -> list[tuple[int, int]]:
    """Return the first and last time of each stretch that is too far from the rest to share an
    axis with them, as are wild timestamps and clocks with another origin."""
    spans = sorted(
        (begin_ns, min(begin_ns + (1 << each.shift) - 1, OPEN_LATE))
        for each in densities
        for begin_ns in each.begins_ns.tolist()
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
