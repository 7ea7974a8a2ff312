"""Judge where a device's events landed. A wrong rate or width need not contradict the evidence."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from unwarp.clock.settings import Readings
from unwarp.clock.summary import figures
from unwarp.finding import Diagnosis, Finding, Place, Remedy, Verdict
from unwarp.guesses import evidence as guess
from unwarp.merging.nodes import Link
from unwarp.model import Ints, Request
from unwarp.time import SECOND, format_duration

FAR = Diagnosis(
    "far-from-evidence/far",
    Verdict.UNEXPLAINED,
    "Some of a device's events lie far from all evidence about its clock.",
    "They are more than ten minutes, and ten times the evidence's span, before or after it. "
    "Their counter may be damaged or reset, or they may be from another run.",
    "They are placed as if the counter had run on unbroken. Check those rows.",
)
_MISPLACED = Diagnosis(
    "far-from-evidence/misplaced",
    Verdict.FAULT,
    "A device's events do not land where its evidence and the trace are.",
    "The counter's stated rate or width is wrong, or the log is from another run.",
    "Neither their times nor their bounds can be relied on.",
    (Remedy.STATE_BITS,),
)


def _far_ns(times_ns: Ints, first_ns: int, last_ns: int) -> Ints:
    """Return how far times are from the evidence, where that is suspiciously far."""
    distances_ns = abs(times_ns - times_ns.clip(first_ns, last_ns))
    least_ns = max(guess.FAR_SPANS * (last_ns - first_ns), guess.FAR_NS)
    return np.where(distances_ns > least_ns, distances_ns, 0)


def far_rows(file: str, offsets: Ints, times_ns: Ints, span_ns: Sequence[int]) -> Iterator[Finding]:
    """Report the rows of a table that land far from the span of the evidence."""
    distances_ns = _far_ns(times_ns, *span_ns)
    if len(rows := np.flatnonzero(distances_ns)):
        found = np.column_stack([offsets, distances_ns, times_ns])
        places = (Place(file, *found[row].tolist()) for row in rows)
        yield FAR.at_many(places, len(rows), int(distances_ns.max()))


class Landing:
    """Watches one stream's readings, and the times that its first map gives them."""

    def __init__(self, link: Link) -> None:
        self._link, self._readings = link, Readings()
        self._times_ns: list[Ints] = []  # a few of each batch

    def see(self, readings: Ints, times_ns: Ints) -> None:
        self._readings.see(readings)
        self._times_ns.append(times_ns[:: len(times_ns) // 64 + 1].copy())

    @cached_property
    def _evidence_ns(self) -> tuple[int, int]:
        facts = figures(self._link.clock_map)
        return facts["first_ns"], facts["last_ns"]

    @cached_property
    def longest_lead_ns(self) -> float:
        """How long after its own record an event may land, if lap and rate are right."""
        clock_map, (first_ns, last_ns) = self._link.clock_map, self._evidence_ns
        lap_ns = float(2**clock_map.limits.bits * SECOND / clock_map.hz)
        has_rate = last_ns - first_ns >= guess.RATE_SPAN_NS
        return min(guess.AHEAD_NS if has_rate else guess.SAMPLING_NS, lap_ns / guess.LAP_SHARE)

    def far_ns(self, times_ns: Ints) -> Ints:
        return _far_ns(times_ns, *self._evidence_ns)

    def fault(self, file: str) -> Finding | None:
        """Return what is wrong with the stream as a whole."""
        clock_map, width = self._link.clock_map, self._readings.width
        bits, epoch = clock_map.limits.bits, clock_map.epochs[0]
        if width < bits and len(clock_map.epochs) == 1 and self._readings.wraps:
            detail = f"It drops as one of {width} bits does when it wraps: try --bits {width}."
            return _MISPLACED.at(Place(file, detail=detail))
        if not (distance_ns := self._distance_ns(np.concatenate(self._times_ns))):
            return None
        theirs = ((epoch.origin + epoch.last) % 2**bits).bit_length()
        cause = "Check --hz."
        if width != theirs:
            cause = (
                f"The log's counter fits in {width} bits, and the evidence's in {theirs}. If one "
                f"holds only the low bits, say --bits {min(width, theirs)}; else check --hz."
            )
        detail = f"They are typically {format_duration(distance_ns)} away. {cause}"
        return _MISPLACED.at(Place(file, magnitude_ns=distance_ns, detail=detail))

    def _distance_ns(self, times_ns: Ints) -> int:
        """Return how far most events are from the evidence and the trace, if that is too far."""
        if far_ns := int(np.median(self.far_ns(times_ns))):
            return far_ns
        first_ns, last_ns = self._evidence_ns
        has_rate = last_ns - first_ns >= guess.RATE_SPAN_NS
        if has_rate and times_ns.min() <= last_ns and times_ns.max() >= first_ns:
            return 0
        for stream in self._link.parent.streams:
            for batch in filter(len, stream.batches(Request(fields=False))):
                theirs_ns = batch.events["time_ns"] - self._link.after_ns
                first_ns, last_ns = theirs_ns.min(initial=first_ns), theirs_ns.max(initial=last_ns)
        distances_ns, span_ns = abs(times_ns - times_ns.clip(first_ns, last_ns)), last_ns - first_ns
        typical_ns = int(np.median(distances_ns))
        is_far = distances_ns.min() > np.ptp(times_ns) or (not has_rate and typical_ns > span_ns)
        return typical_ns if is_far and span_ns >= guess.TRACE_SPAN_NS else 0
