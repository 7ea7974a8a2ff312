"""The first pass over a stream: counts, a table of its packets, and grounds for suspicion.

A healthy stream is read only this once. Parts of a stream can be surveyed apart and joined.
"""

from collections.abc import Sequence

import numpy as np

from unwarp import native
from unwarp.checks.framing import Framed
from unwarp.checks.times import TIMES_ONLY, Excuser
from unwarp.finding import Findings
from unwarp.guesses import steps as guess
from unwarp.model import CLOSES, PACKET, Batch, Records, Stream
from unwarp.time import NO_TIME, OPEN_LATE

TALLY = np.dtype(
    [(name, "u8") for name in ("count", "last_ticks", "lowest_ticks", "highest_ticks")]
    + [(name, "u8") for name in ("early", "early_offset", "late", "late_offset", "backward")]
)
_COUNTS = ("count", "excused", "backward", "near_wraps", "long_steps")
_STATE = np.dtype(
    [(name, "u8") for name in ("near_wrap_ticks", *_COUNTS)]
    + [(name, "i8") for name in ("earliest_ns", "latest_ns", "first_ns", "previous_ns")]
    + [(name, "u8") for name in ("first_ticks", "previous_ticks")]
    + [(name, "i8") for name in ("backward_row", "backward_from_ns")]
    + [("open", TALLY)]
)


class Survey:
    """Give it each batch of one stream, in order."""

    def __init__(self, stream: Stream) -> None:
        self.state = np.zeros((), _STATE)
        self.findings = Findings()  # the reader's
        self._dips: list[tuple[int, int]] = []
        self._packets: list[bytes] = []
        self._tallies: list[bytes] = []
        self._excuse = Excuser(stream)
        period = 1 << (stream.stamp_bits if isinstance(stream, Framed) else 64)
        self.state["near_wrap_ticks"] = period - max(period // guess.SUSPECT_PARTS, 1)
        self.state["earliest_ns"] = OPEN_LATE
        self.state["latest_ns"] = self.state["first_ns"] = self.state["previous_ns"] = NO_TIME

    def tally(self, batch: Batch) -> tuple[Records, Records]:
        """Count a batch in, and return the packets that it closes with their tallies."""
        events = np.ascontiguousarray(self._excuse(batch).events)
        closed = np.empty(len(batch.packets), TALLY)
        count = native.call(
            "unwarp_survey", self.state, events, len(events), batch.packets, len(closed), closed
        )
        whole = count == len(closed)
        return batch.packets if whole else batch.packets[
            batch.packets["flags"] & CLOSES > 0
        ], closed[:count]

    def add(self, batch: Batch) -> None:
        packets, tallies = self.tally(batch)
        self.findings.extend(batch.findings)
        if self.state["backward_row"] >= 0:
            self._dips.append((self.events, int(batch.events["time_ns"].min())))
        if len(packets):
            self._packets.append(packets.tobytes())
            self._tallies.append(tallies.tobytes())

    def join(self, later: "Survey") -> None:
        """Take in the survey of the part that follows."""
        own, other = self.state, later.state
        falls = NO_TIME < int(other["first_ns"]) < int(own["previous_ns"])
        own["backward"] += falls
        self._dips += [(self.events + 1, int(other["first_ns"]))] * falls
        self._dips += [(self.events + end, time_ns) for end, time_ns in later._dips]
        for name in _COUNTS:
            own[name] += other[name]
        own["earliest_ns"] = min(own["earliest_ns"], other["earliest_ns"])
        own["latest_ns"] = max(own["latest_ns"], other["latest_ns"])
        if own["first_ns"] == NO_TIME:
            own["first_ns"], own["first_ticks"] = other["first_ns"], other["first_ticks"]
        if other["previous_ns"] != NO_TIME:
            own["previous_ns"], own["previous_ticks"] = (
                other["previous_ns"],
                other["previous_ticks"],
            )
        self.findings.extend(later.findings.worst_first())
        self._packets += later._packets
        self._tallies += later._tallies

    @property
    def events(self) -> int:
        return int(self.state["count"])

    @property
    def span_ns(self) -> Sequence[int]:
        """The earliest and the latest time; empty if there is none."""
        earliest, latest = int(self.state["earliest_ns"]), int(self.state["latest_ns"])
        return () if latest == NO_TIME else (earliest, latest)

    @property
    def steps_back(self) -> bool:
        return bool(self.state["backward"])

    @property
    def is_sorted(self) -> bool:
        """Whether time never steps back, not even as the stream's format allows."""
        return not (self.steps_back or self.state["excused"])

    @property
    def dips(self) -> Sequence[tuple[int, int]] | None:
        """Its `sorting.Dips`, unless steps were excused, or damage may be salvaged otherwise."""
        return None if self.state["excused"] or self.findings.worst_first() else self._dips

    def tables(self) -> tuple[Records, Records]:
        """Return the stream's packets, and a tally for each."""
        self._packets, self._tallies = [b"".join(self._packets)], [b"".join(self._tallies)]
        return np.frombuffer(self._packets[0], PACKET), np.frombuffer(self._tallies[0], TALLY)


def survey(stream: Stream) -> Survey:
    """Survey a stream, or a part of one. This is the unit of work that an executor gets."""
    result = Survey(stream)
    for batch in stream.batches(TIMES_ONLY):
        result.add(batch)
    return result
