"""What a format knows about a stream beyond its events' times, and how the checks ask for it."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from unwarp.checks.times import Shift, Times
from unwarp.finding import Finding
from unwarp.model import Batch, Ints, Mask, Records, Stream


@dataclass
class Hidden:
    """What a stream's framing shows, and its decoded times do not."""

    findings: list[Finding] = field(default_factory=list)
    shifts: list[Shift] = field(default_factory=list)
    packets: set[int] = field(default_factory=set)  # whose decoded times were wrong
    #: The packets that are not where their tracer put them.
    shuffled: Ints = field(default_factory=lambda: np.zeros(0, np.int64))


class Framed(Stream):
    """A stream whose packets promise something, or whose events hold only a stamp's low bits.

    `state` and `tallies` are those of `checks.survey`.
    """

    @property
    @abstractmethod
    def stamp_bits(self) -> int:
        """The width of its narrowest stamp."""

    @abstractmethod
    def uncover(
        self, times: Times, state: Records, packets: Records, tallies: Records, period: float | None
    ) -> Hidden:
        """Look at a whole stream. `period` is its counter's, in ticks, if that was stated."""

    @abstractmethod
    def may_hide(self, state: Records, batch: Batch, packets: Records, tallies: Records) -> bool:
        """Whether `uncover` is worth its reading, given the packets that a batch closes."""

    @abstractmethod
    def judge_packets(
        self, packets: Records, tallies: Records, disordered: Mask, shifted: Mask
    ) -> Iterator[Finding]:
        """Yield the broken promises. Steps, already reported, touch the two sets of packets."""

    @abstractmethod
    def losses(self, packets: Records) -> tuple[Records, Ints, Ints]:
        """Return packets in the tracer's order, and the events and packets lost before each."""
