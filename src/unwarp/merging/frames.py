"""Tell from their size how a host's times were written, and bring them onto its timeline.

Programs log the raw clock, such as CLOCK_MONOTONIC, while readers print it with the trace's
offset added. The two are decades apart, so whichever reading lands nearer the trace is meant.
"""

import numpy as np

from unwarp.model import Ints
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND
from unwarp.values import frozen


@frozen
class Frame:
    """Values that count `hz` from `origin_ns`."""

    origin_ns: int
    hz: int = SECOND

    @classmethod
    def nearest(cls, value: int, near_ns: int, origin_ns: int, hz: int = SECOND) -> "Frame":
        """Return the frame, of those that a clock has, that puts a value nearest to a time."""
        frames = cls(origin_ns, hz), cls(origin_ns), cls(0)
        return min(frames, key=lambda f: abs(f.origin_ns + value * SECOND // f.hz - near_ns))

    def to_ns(self, values: Ints) -> Ints:
        """Return times; an open side stays open."""
        seconds, ticks = np.divmod(values, self.hz)
        times = self.origin_ns + seconds * SECOND + ticks * SECOND // self.hz
        return np.where((values == OPEN_EARLY) | (values == OPEN_LATE), values, times)


def middle(values: Ints) -> int:
    """Return the median without passing through a float."""
    return int(np.partition(values, len(values) // 2)[len(values) // 2])
