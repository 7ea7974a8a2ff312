"""How wide the bounds of some events are, in memory that does not grow with their number."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from unwarp.clock.segment import Placed
from unwarp.model import Floats
from unwarp.time import OPEN_EARLY, OPEN_LATE

_MOST_KEPT = 1 << 16


class Widths(NamedTuple):
    """A width is None if a side is open. Its names are JSON keys."""

    median_width_ns: int | None
    max_width_ns: int | None


class Gauge:
    """Keeps the widest of the widths that it is shown, and evenly spaced ones for the median."""

    def __init__(self) -> None:
        self._kept: list[Floats] = []
        self._seen, self._stride, self._widest = 0, 1, 0.0

    def add(self, placed: Placed) -> None:
        _, earliest_ns, latest_ns = placed
        is_open = (earliest_ns == OPEN_EARLY) | (latest_ns == OPEN_LATE)
        widths = np.where(is_open, np.inf, (latest_ns - earliest_ns).view(np.uint64))
        if len(chosen := widths[-self._seen % self._stride :: self._stride]):
            self._kept.append(chosen.copy())
        self._seen, self._widest = self._seen + len(widths), widths.max(initial=self._widest)
        while self._seen > _MOST_KEPT * self._stride:
            self._kept, self._stride = [np.concatenate(self._kept)[::2].copy()], 2 * self._stride

    @staticmethod
    def read(gauges: Iterable["Gauge"]) -> Widths | None:
        """Return the widths of all that some gauges were shown, if that was anything."""
        if not (used := [each for each in gauges if each._seen]):
            return None
        stride = max(each._stride for each in used)
        kept = np.concatenate([np.concatenate(g._kept)[:: stride // g._stride] for g in used])
        widths = np.sort(kept)[len(kept) // 2], max(each._widest for each in used)
        return Widths(*(int(width) if np.isfinite(width) else None for width in widths))
