"""A device's live clock, fed in step with the output.

The clock keeps only its recent past in detail, so a backlog of evidence waits here.
"""

from collections import deque
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from unwarp.clock.evidence import Evidence
from unwarp.clock.limits import Limits
from unwarp.finding import Finding
from unwarp.guesses import live as guess
from unwarp.live.clock import LiveClock
from unwarp.time import OPEN_EARLY, OPEN_LATE

_CUTS = ("clock-reset", "clock-step", "undecided-lap")


class Anchor(NamedTuple):
    """About when the counter showed a reading."""

    ticks: int
    time_ns: int


class PacedClock:
    def __init__(self, name: str, limits: Limits, delay_ns: int) -> None:
        self.name, self.limits, self._delay_ns = name, limits, delay_ns
        self.live: LiveClock | None = None  # from its first sample on
        self._queue: deque[Evidence] = deque()
        self._new: list[Evidence] = []
        self._recent_ns = np.zeros(0, np.int64)
        self.first: Anchor | None = None
        self.resets: deque[Anchor] = deque(maxlen=guess.RESETS)
        self.fed_ns = self.known_ns = OPEN_EARLY  # its newest sample, and the newest that waits

    def add(self, evidence: Evidence) -> None:
        if len(evidence):
            self._new.append(evidence)
            self.known_ns = max(self.known_ns, int(evidence.host_ns.max()))

    @property
    def ready_ns(self) -> int:
        """Up to when events can be placed as well as all the evidence so far would place them."""
        if not (self._queue or self._new):
            return OPEN_LATE
        if len(self._recent_ns) < guess.SAMPLES_AHEAD:
            return OPEN_EARLY
        return min(int(self._recent_ns[0]), self.fed_ns - self._delay_ns)

    def feed(self, hz: Fraction) -> list[Finding]:
        """Give the clock the next rows, and return what they show."""
        if self._new:
            rows = Evidence.combined(self._new)
            while self._queue and self._queue[-1].host_ns[-1] > rows.host_ns.min():
                rows = Evidence.combined([self._queue.pop(), rows])
            rows, self._new = rows[np.argsort(rows.host_ns, kind="stable")], []
            self._queue.extend(rows[at : at + 2**16] for at in range(0, len(rows), 2**16))
        rows = self._queue.popleft()
        times = rows.host_ns
        count = max(int(times.searchsorted(times[0] + guess.FEED_NS)), guess.FEED_ROWS)
        if count < len(rows):
            self._queue.appendleft(rows[count:])
        rows, times = rows[:count], times[:count]
        self.live = live = self.live or LiveClock(hz, self.limits, name=self.name)
        self.first = self.first or Anchor(int(rows.ticks[0]), int(times[0]))
        self._recent_ns = np.append(self._recent_ns, times)[-guess.SAMPLES_AHEAD :]
        self.fed_ns, done = max(self.fed_ns, int(times[-1])), live.samples + 1
        findings = live.sample(rows.ticks, rows.before_ns, rows.after_ns)
        cuts = (p.values["row"] - done for f in findings if f.code in _CUTS for p in f.places)
        self.resets.extend(Anchor(int(rows.ticks[at]), int(times[at])) for at in sorted(cuts))
        return findings
