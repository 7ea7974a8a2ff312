"""Check what a packet's bounds promise.

LTTng guarantees that events lie inside their packet, and that packet begins and event times
never decrease. It does not guarantee that a packet ends before the next one begins.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from unwarp.checks.framing import Framed
from unwarp.finding import Diagnosis, Finding, Place, Remedy, Verdict
from unwarp.formats.ctf.checks.quirks import Environment, known_cause
from unwarp.guesses import steps as guess
from unwarp.model import Mask, Records
from unwarp.time import SECOND

_MEND = "`unwarp fix` mends the bounds and changes no event's time."

OVERLAP = Diagnosis(
    "packet-overlap/overlap",
    Verdict.FAULT,
    "A packet begins before the previous one ends",
    "This is not the harmless overlap of a ring buffer: events here step back or leave their "
    "packets, or the overlap lasts over a second.",
    "See the other findings for the events' own times. `unwarp fix` mends the bounds.",
    (Remedy.FIX,),
)
ZERO_END = Diagnosis(
    "bad-packet-bounds/zero-end",
    Verdict.FAULT,
    "A packet's end time is zero",
    "The packet was never closed, and its tracer is not known to leave it so.",
    f"Readers may refuse the trace. {_MEND}",
    (Remedy.FIX,),
)
REVERSED = Diagnosis(
    "bad-packet-bounds/reversed",
    Verdict.FAULT,
    "A packet ends before it begins",
    "One of its two bounds is wrong, and no step in its events accounts for that.",
    f"Readers may refuse the trace. {_MEND}",
    (Remedy.FIX,),
)
MAYBE_FELL = replace(
    REVERSED,
    id="bad-packet-bounds/maybe-fell",
    cause="One of its two bounds is wrong, or the clock fell inside it, which its narrow stamps "
    "would not show. No later packet says which.",
    advice="If the clock fell, times after that are wrong. `unwarp fix` mends the bounds as a "
    "guess, and changes no event's time.",
)
BEGIN_FALLS = Diagnosis(
    "bad-packet-bounds/begin-falls",
    Verdict.FAULT,
    "A packet begins before the previous one began",
    "Packet begins never decrease in a sound stream, and no step in the events accounts for it.",
    f"Readers may refuse the trace, and seek to the wrong place. {_MEND}",
    (Remedy.FIX,),
)
BEFORE_BEGIN = Diagnosis(
    "event-outside-packet/before-begin",
    Verdict.FAULT,
    "Events are earlier than their packet's begin",
    "The events are in order among themselves, and their tracer is not known to do this.",
    f"Readers may refuse the trace, or miss the events when they seek. {_MEND}",
    (Remedy.FIX,),
)
AFTER_END = replace(
    BEFORE_BEGIN,
    id="event-outside-packet/after-end",
    summary="Events are later than their packet's end",
    cause=f"{BEFORE_BEGIN.cause} The end was taken too early, or damaged.",
)


def _excuse(fault: Diagnosis, cause: str | None, checked: str) -> Diagnosis:
    """Return the benign twin of a fault, if a known defect is its cause."""
    if cause is None:
        return fault
    advice = f"No effect on order or durations, but some readers refuse the trace. {_MEND}"
    cause = f"{cause} Checked: {checked}."
    return replace(fault, verdict=Verdict.BENIGN, cause=cause, advice=advice)


def plainly_sound(packets: Records, tallies: Records) -> bool:
    """Whether bounds and events simply rise, as in most streams. Far quicker than the check."""
    begin, end = packets["begin_ticks"], packets["end_ticks"]
    rising = (begin <= end).all() and (end[:-1] <= begin[1:]).all() and end[0] > 0
    return bool(rising and not (tallies["early"] | tallies["late"]).any())


def may_have_fallen(stream: Framed, packets: Records) -> Mask:
    """Return which packets end before they begin, with nothing to show that the end is wrong."""
    begin, end = packets["begin_ticks"], packets["end_ticks"]
    goes_on = np.append(begin[1:] > begin[:-1], False)[: len(packets)]
    is_full = (packets["begin_bits"] == 64) & (packets["end_bits"] == 64)
    fallen: Mask = is_full & (end > 0) & (end < begin) & ~goes_on & (stream.stamp_bits < 64)
    return fallen


class PacketCheck:
    """The bounds of one stream's packets, against each other and against their events."""

    def __init__(self, stream: Framed, packets: Records, tallies: Records) -> None:
        self._stream, self._packets, self._tallies = stream, packets, tallies
        self._begin, self._end = packets["begin_ticks"], packets["end_ticks"]
        self._frequency = stream.clock.frequency if stream.clock else SECOND

    def _found(
        self,
        diagnosis: Diagnosis,
        chosen: Mask,
        sizes: NDArray[np.uint64] | None,
        detail: Callable[[int], str],
        offsets: NDArray[np.uint64] | None = None,
    ) -> Iterator[Finding]:
        def to_ns(ticks: int) -> int:
            return int(ticks) * SECOND // self._frequency

        def place(row: int) -> Place:
            packet = self._packets[row]
            offset = int(packet["offset"] if offsets is None else offsets[row])
            size = None if sizes is None else to_ns(sizes[row])
            time_ns = int(packet["begin_ns" if packet["begin_bits"] else "end_ns"])
            return Place(
                str(self._stream.files[packet["file"]]), offset, size, time_ns, detail(row)
            )

        rows = np.flatnonzero(chosen)
        if len(rows):
            worst = None if sizes is None else to_ns(sizes[rows].max())
            yield diagnosis.at_many(map(place, rows.tolist()), len(rows), worst)

    def _against_previous(self, what: str, bounds: NDArray[np.uint64]) -> Callable[[int], str]:
        return lambda row: (
            f"Packet {self._packets['number'][row]} begins at {self._begin[row]:#x}, "
            f"{int(self._begin[row]) - int(bounds[row - 1]):+,} ticks from the {what} of the "
            f"packet at byte {self._packets['offset'][row - 1]}, {bounds[row - 1]:#x}."
        )

    def findings(
        self, environment: Environment, disordered: Mask, shifted: Mask
    ) -> Iterator[Finding]:
        """Yield what is wrong. Steps, already reported, touch the two given sets of packets."""
        packets, tallies, begin, end = self._packets, self._tallies, self._begin, self._end
        has_begin, has_end = packets["begin_bits"] > 0, packets["end_bits"] > 0
        calm = ~disordered & ~shifted
        zero = has_end & (end == 0) & ((has_begin & (begin > 0)) | (tallies["highest_ticks"] > 0))
        backwards = has_begin & has_end & (end < begin) & ~zero
        follows = has_begin & (np.arange(len(packets)) > 0)
        begin_before, end_before = np.roll(begin, 1), np.roll(end, 1)
        falls = follows & (begin < begin_before)

        def known(defect: str, seen: Mask) -> str | None:
            return known_cause(defect, environment) if seen.any() else None

        def bounds(row: int) -> str:
            return f"Its bounds are {begin[row]:#x} and {end[row]:#x}."

        open_end = _excuse(ZERO_END, known("zero-end", zero), "only the end is missing")
        yield from self._found(open_end, zero, None, bounds)
        fallen = may_have_fallen(self._stream, packets)
        yield from self._found(REVERSED, backwards & calm & ~fallen, begin - end, bounds)
        yield from self._found(MAYBE_FELL, backwards & calm & fallen, begin - end, bounds)
        previous = self._against_previous("begin", begin)
        yield from self._found(
            BEGIN_FALLS, falls & calm & np.roll(calm, 1), begin_before - begin, previous
        )

        early, late = (tallies["early"] > 0) & calm, (tallies["late"] > 0) & calm
        excess = tallies["highest_ticks"] - end
        # A defect of the bounds leaves the events between the neighbouring packets' begins.
        has_next = np.roll(follows, -1)
        contained = ~has_next | (tallies["highest_ticks"] <= np.roll(begin, -1))
        contained &= ~follows | (tallies["lowest_ticks"] >= begin_before)
        checked = "the events are in order, and within the begins of the packets on each side"
        for fault, defect, side, seen, sizes in (
            (BEFORE_BEGIN, "before-begin", "early", early, begin - tallies["lowest_ticks"]),
            (AFTER_END, "after-end", "late", late, excess),
        ):

            def outside(row: int, side: str = side) -> str:
                return f"{tallies[side][row]:,} events from here on. {bounds(row)}"

            excused = _excuse(fault, known(defect, seen), checked)
            offsets = tallies[f"{side}_offset"]
            yield from self._found(excused, seen & contained, sizes, outside, offsets)
            yield from self._found(fault, seen & ~contained, sizes, outside, offsets)

        overlap = end_before - begin
        overlaps = follows & has_end & (begin < end_before) & ~falls & ~shifted
        overlaps &= ~np.roll(shifted | zero, 1)
        sound = (tallies["early"] == 0) & (tallies["late"] == 0)
        in_order = tallies["lowest_ticks"] >= np.roll(tallies["highest_ticks"], 1)
        harmless = sound & np.roll(sound, 1) & (in_order | (tallies["count"] == 0))
        harmless &= overlap <= guess.OVERLAP_NS * self._frequency // SECOND
        checked = "each event lies inside its packet, and begins and event times do not decrease"
        benign = _excuse(OVERLAP, known("overlap", overlaps), checked)
        previous = self._against_previous("end", end)
        yield from self._found(benign, overlaps & harmless, overlap, previous)
        yield from self._found(OVERLAP, overlaps & ~harmless, overlap, previous)
