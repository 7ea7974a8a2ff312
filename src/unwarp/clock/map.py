"""A map from a counter onto the reference clock, with bounds, and what it was made from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from numpy.typing import ArrayLike

from unwarp.clock.evidence import integers
from unwarp.clock.limits import Limits
from unwarp.clock.overview import EvidenceRow, Stretch, stretches
from unwarp.clock.placer import Placer
from unwarp.clock.segment import Epoch, Placed
from unwarp.finding import Finding
from unwarp.showing import Shown


class Cut(NamedTuple):
    """A place where one clock within the limits cannot explain the evidence."""

    kind: str  # step, slew, reset, or gap (one whose laps are not decided)
    begin_ns: int  # it lies between these two times of the reference
    end_ns: int
    jump_ns: int  # by how much the reference gains on the counter there


@dataclass(frozen=True, eq=False)
class ClockMap(Shown):
    """Turns readings of a counter into reference times with bounds. `fit` makes one."""

    hz: Fraction  # the counter's nominal rate, or its mean one if that was found
    limits: Limits  # as stated, or as widened for a time daemon
    epochs: tuple[Epoch, ...] = field(repr=False)
    cuts: tuple[Cut, ...]
    findings: tuple[Finding, ...] = field(repr=False)
    rows: Mapping[str, int]  # of evidence, by kind
    rejected_rows: int
    evidence: tuple[EvidenceRow, ...] = field(repr=False)  # a sample of about 1,000 rows
    found: tuple[str, ...] = ()  # of "hz" and "bits", those that were not stated but measured

    def apply(
        self, ticks: ArrayLike, start_ns: int | None = None, near_ns: ArrayLike | None = None
    ) -> Placed:
        """Return `time_ns`, `earliest_ns` and `latest_ns` for all events of one sequence.

        Order matters only if the counter wraps or was reset. Then `start_ns`, the time of the
        first event to within half a lap, settles where the sequence begins. `near_ns`, such a
        time for every event, settles everything.
        """
        readings = integers(ticks, "ticks")
        return self.placer([readings], start_ns).place(readings, near_ns)

    def apply_bounded(self, placed: Placed) -> Placed:
        """Carry times with bounds along a chain: `b_to_c.apply_bounded(a_to_b.apply(ticks))`."""
        return self.placer([placed.time_ns]).place_bounded(placed)

    def placer(self, preview: Iterable[ArrayLike] = (), start_ns: int | None = None) -> Placer:
        """Return an object that places one sequence of events, batch after batch.

        `preview` yields the same ticks that will be placed, in batches of any size. It is read
        now, and only if the counter wraps, was reset or slows in halt, so pass a generator.
        Without it, each event's bounds cover every lap and epoch that its value fits.
        """
        return Placer(self.epochs, self.hz, self.limits, preview, start_ns)

    def overview(self, points: int = 1000) -> list[Stretch]:
        """Return offset, rate and bounds over time for a chart: one stretch for each segment."""
        return stretches(self.epochs, self.hz, points)
