"""The pairs of some ties that lead from one clock to another, as plain columns."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from unwarp.guesses import usual as guess
from unwarp.model import Ints, Mask
from unwarp.rules.joining import Joined
from unwarp.rules.spool import grouped
from unwarp.rules.ties import is_usual


class Crossings(NamedTuple):
    """Clocks are numbered as in `Clocks.sources`."""

    senders: Ints
    sent_ns: Ints
    receivers: Ints
    received_ns: Ints  # for a coarse stamp, the end of its tick
    rests_ns: Ints  # how far that is after the stamp
    is_certain: Mask

    @classmethod
    def of(cls, links: Sequence[Joined]) -> "Crossings":
        """Take those whose times compare as they stand. What a merge placed has its bounds."""
        parts = [cls(none := np.zeros(0, np.int64), none, none, none, none, none > 0)]
        for pairs in (part for link in links for part in link.evidence()):
            ends, clocks = (pairs.first["stream"], pairs.second["stream"]), pairs.clocks
            senders, receivers = (clocks.sources[end] for end in ends)
            is_placed = np.array([stream.has_bounds for stream in clocks.streams])
            is_certain = np.full(len(pairs), not is_usual(pairs.rule))
            received_ns = pairs.received_ns()
            second = receivers, received_ns, received_ns - pairs.second["time_ns"]
            own = cls(senders, pairs.first["time_ns"], *second, is_certain)
            is_free = ~(is_placed[ends[0]] | is_placed[ends[1]])
            parts.append(own.take(pairs.comparable() & (senders != receivers) & is_free))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Ints | Mask) -> "Crossings":
        return Crossings(*(column[rows] for column in self))  # type: ignore[arg-type]

    @property
    def latencies_ns(self) -> Ints:
        return self.received_ns - self.sent_ns

    def overdue(self) -> Iterator[Ints]:
        """Yield the usual pairs of each route whose first clock seems to be ahead.

        Nearly all are reversed, and the certain pairs that come back have as much time to spare.
        """
        count, latencies_ns = int(np.max(self[:3:2], initial=0)) + 1, self.latencies_ns
        there, back = self.senders * count + self.receivers, self.receivers * count + self.senders
        routes = dict(grouped(np.where(self.is_certain, ~back, there)))
        for route, rows in routes.items():
            if route >= 0 and ~route in routes and len(rows) >= guess.NEAR_PAIRS:
                own_ns, spare_ns = latencies_ns[rows], np.median(latencies_ns[routes[~route]])
                if (own_ns < 0).mean() >= guess.NEARLY_ALL and np.median(own_ns) + spare_ns >= 0:
                    yield rows
