"""Tell records that were written out of order from a clock that fell.

After displaced records the times come back to where they were: within a few events, or by a
jump that mirrors the step. After a clock has fallen they carry on from the new level at
their usual pace. The falls are left to `falls.py`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from unwarp.checks.sides import SIDES, follow, pace_from, sides_of
from unwarp.checks.times import FARTHEST, Shift, Times, usual_gap
from unwarp.finding import Diagnosis, Findings, Place, Remedy, Verdict
from unwarp.guesses import steps as guess
from unwarp.model import Ints, Mask, Records, concatenated
from unwarp.time import format_seconds
from unwarp.values import frozen

_MARGIN = 1 << 15  # events looked at on each side of a step
_SAMPLE = 64  # gaps kept with each fall
_MOST_FALLS = 20_000
_MOST_FOLLOWED = 64  # falls whose runs are followed past the margin

DISPLACED = Diagnosis(
    "backward-step/displaced",
    Verdict.FAULT,
    "Records were written out of order",
    "Time steps back and then returns to where it was, so the clock did not fall: a record was "
    "stamped before another but stored after it, as when an interrupt cuts in or a time is "
    "supplied by the caller. (A clock step smaller than the gaps between events looks the same.)",
    "`unwarp fix` sorts the records and changes no stamp.",
    (Remedy.FIX,),
)
FALSE_WRAP = Diagnosis(
    "backward-step/false-wrap",
    Verdict.FAULT,
    "Records were written out of order, and a narrow timestamp hides it",
    "A small step back reads as a wrap. Checked: a later full clock value leaves no room for "
    "the jump, or it is too near a whole period to be a silence.",
    "Readers show the events after it a period late, without a warning. `unwarp fix` takes "
    "the period out and sorts the records.",
    (Remedy.FIX,),
)
STRAY = Diagnosis(
    "backward-step/stray",
    Verdict.UNEXPLAINED,
    "A few timestamps lie far from all the others",
    "Time returns to where it was, but the step is longer than the recording around it. The "
    "stamps may be damaged, or taken from another clock.",
    "Do not trust those events' times; their fields may tell where they belong. `unwarp fix` "
    "sorts them by their stamps, as a guess.",
    (Remedy.FIX,),
)
UNDECIDED = Diagnosis(
    "backward-step/undecided",
    Verdict.UNEXPLAINED,
    "Time steps back, and the events around it do not show why",
    "Either records were stored out of order and their times are right, or the clock was "
    "stepped and the order is right.",
    "A sequence number in the events, the system's log of clock changes, or a longer recording "
    "would decide it. `unwarp fix` sorts the records, as a guess that changes no stamp, "
    "unless that would reorder most of them.",
    (Remedy.FIX,),
)


@frozen
class Fall:
    """A step back that nothing makes up for."""

    before: np.void
    after: np.void
    median_gap: int
    long_gap: int  # that nine in ten stay within
    longest_gap: int  # anywhere near
    gap_above: int  # the median gap in the run before the step
    gap_below: int
    same_kinds: bool  # of events on both sides
    sides: np.void  # of SIDES
    is_shared: bool  # another stream of the clock is stepped here
    overtakers: range  # the ordinals of records from after the fall that were stored before it
    gaps: Ints  # a few of those before it

    @property
    def ordinal(self) -> int:
        return int(self.after["ordinal"])

    @property
    def size(self) -> int:
        return int(self.before["ticks"]) - int(self.after["ticks"])

    @property
    def shorter_run(self) -> int:
        """How many events the side with fewer has."""
        return int(min(self.sides["above"], self.sides["below"]))


@dataclass
class Disorder:
    """The steps back of one stream."""

    findings: Findings = field(default_factory=Findings)
    falls: list[Fall] = field(default_factory=list)
    steps: list[range] = field(default_factory=list)  # the ticks that each sure clock step undoes
    needs_sorting: bool = False
    guessed: int = 0  # about how many events a sort would reorder on a guess
    packets: set[int] = field(default_factory=set)  # in which a step lands or starts
    # The stream's ticks.
    first: int = 0
    last: int = 0
    lowest: int = FARTHEST
    highest: int = -FARTHEST

    def sort(
        self,
        diagnosis: Diagnosis,
        places: Iterator[Place],
        count: int,
        worst_ns: int,
        late: int = 0,
    ) -> None:
        """Note steps that call for a sort. It would put `late` events among as many others."""
        self.findings.add(diagnosis.at_many(places, count, worst_ns))
        self.needs_sorting = True
        self.guessed += 2 * late * (diagnosis.verdict == Verdict.UNEXPLAINED)


def step_place(times: Times, before: np.void, after: np.void) -> Place:
    """Return the place of a step back: the event that is earlier than its predecessor."""
    size = int(before["ticks"]) - int(after["ticks"])
    step = format_seconds(-times.to_ns(size))
    return times.place(after, size, f"{step} s from the record at byte {before['offset']}.")


def judge_order(
    times: Times, shifts: Sequence[Shift], shuffled_packets: Ints, shared: Sequence[range] = ()
) -> Disorder:
    """Judge every step back.

    `shuffled_packets` are out of order by their sequence numbers. `shared` gives the ticks that
    each clock step of another stream falls through.
    """
    order, windows, unseen = Disorder(), 0, list(shared)
    has_laps = False
    unwrapped = np.array([s.first for s in shifts if s.cause == FALSE_WRAP.id], np.int64)
    for window in times.windows(shifts, _MARGIN):
        ticks, first, stop, windows = window.ticks, max(window.first, 1), window.stop, windows + 1
        order.first, order.last = order.first if windows > 1 else int(ticks[0]), int(ticks[-1])
        order.lowest = int(ticks.min(initial=order.lowest))
        order.highest = int(ticks.max(initial=order.highest))
        every = np.flatnonzero(ticks[1:] < ticks[:-1]) + 1
        steps = every[(every >= first) & (every < stop)]
        if not len(steps):
            continue
        rows = window.rows()
        order.packets.update(np.unique(rows["packet"][np.append(steps, steps - 1)]).tolist())
        sides, gap = sides_of(ticks, steps), usual_gap(ticks)
        sizes = sides["start"] - sides["end"]
        displaced = _is_displaced(times, sides, gap) | _is_jumbled(sides, steps, every)
        low, high = np.quantile(ticks, [0.25, 0.75], method="nearest").tolist()
        overtaken = _is_overtaken(sides, steps)
        laps = _is_lap(sizes, int(np.ptp(ticks)), high - low) & ~np.roll(overtaken, -1)
        displaced, has_laps = displaced & ~laps, has_laps or bool(laps.any())
        doubtful = displaced & (len(every) < guess.FEW_EVENTS)
        if doubtful.any():
            doubtful &= _may_be_silence(times, sides, ticks)
        for side in (steps - 1, steps):
            shuffled = np.isin(rows["packet"][side], shuffled_packets)
            displaced, doubtful = displaced | shuffled, doubtful & ~shuffled
        stepped = _take_shared(sides, gap, unseen)
        displaced &= ~stepped & ~overtaken
        doubtful &= displaced
        far = max(guess.STRAY_SPREADS * (high - low), times.to_ticks(guess.STRAY_NS))
        stray = displaced & (sizes > far)
        if first == 1 and stop >= len(ticks) >= guess.FEWEST_FOR_PACE:  # all of the stream
            low, high = np.sort(ticks)[[guess.FEW_EVENTS, -1 - guess.FEW_EVENTS]].tolist()
            beyond = np.maximum(sides["start"] - high, low - sides["end"])
            stray |= displaced & (beyond > max(high - low, 1))
        hidden = np.isin(rows["ordinal"][steps], unwrapped)
        falls = np.flatnonzero(~displaced)
        room, longest = _MOST_FALLS - len(order.falls), int(np.diff(ticks).max())
        for i in falls[:room]:
            early = int(sides["below"][i - 1]) if overtaken[i] else 0
            order.falls.append(_fall(rows, ticks, steps[i], sides[i], stepped[i], early, longest))
        sure = displaced & ~doubtful
        late = np.min([sides["above"], sides["below"], np.diff(steps, append=len(ticks))], axis=0)
        for diagnosis, chosen in (
            (FALSE_WRAP, np.flatnonzero(sure & hidden & ~stray)),
            (DISPLACED, np.flatnonzero(sure & ~hidden & ~stray)),
            (STRAY, np.flatnonzero(sure & stray)),
            (UNDECIDED, np.append(np.flatnonzero(doubtful), falls[room:])),
        ):
            if len(chosen):
                places = (step_place(times, rows[i - 1], rows[i]) for i in steps[chosen])
                worst_ns = times.to_ns(int(sizes[chosen].max()))
                order.sort(diagnosis, places, len(chosen), worst_ns, int(late[chosen].sum()))
    if windows > 1 and not has_laps:
        _follow_long_runs(times, shifts, order)
    return order


def _follow_long_runs(times: Times, shifts: Sequence[Shift], order: Disorder) -> None:
    """Judge again the falls whose runs left their window: a block may be longer than that."""
    ends = [f.sides["has_under"] and f.sides["has_over"] for f in order.falls]
    chosen = [i for i, fall in enumerate(order.falls) if not (ends[i] or fall.is_shared)]
    if not chosen:
        return
    falls = {i: order.falls[i] for i in chosen[:_MOST_FOLLOWED]}
    sides = concatenated([np.array([fall.sides]) for fall in falls.values()], SIDES)
    follow(sides, np.array([f.ordinal for f in falls.values()]), times.runs(shifts))
    displaced = _is_displaced(times, sides, max(fall.long_gap for fall in falls.values()))
    for (i, fall), side, is_displaced in zip(falls.items(), sides, displaced, strict=True):
        order.falls[i] = replace(fall, sides=side)
        if is_displaced:
            place = step_place(times, fall.before, fall.after)
            order.sort(DISPLACED, iter([place]), 1, place.magnitude_ns or 0)
    settled = {i for i, is_displaced in zip(falls, displaced, strict=True) if is_displaced}
    order.falls = [fall for i, fall in enumerate(order.falls) if i not in settled]


def _is_displaced(times: Times, sides: Records, gap: int) -> Mask:
    """Return which steps are made up for."""
    start, end = sides["start"], sides["end"]
    sizes, hole = start - end, sides["first_above"] - sides["last_below"]
    slack = np.maximum(sizes // 4, guess.SILENCE_GAPS * gap)
    small = sizes <= times.to_ticks(guess.RACE_NS)
    # Few events in each lap of a counter also come back soon, but by no jump.
    laps = (end < sizes) & (np.minimum(sides["above"], sides["below"]) > 2)
    displaced: Mask = np.zeros(len(sides), bool)
    for exists, count, distance, jump in (
        ("has_over", "below", sides["over"] - start, sides["over"] - sides["last_below"]),
        ("has_under", "above", end - sides["under"], sides["first_above"] - sides["under"]),
    ):
        near, few = distance <= slack, (sides[count] <= guess.FEW_EVENTS) & ~laps
        mirrors = (jump >= sizes // 2) | ((hole >= 0) & (jump > guess.FEW_EVENTS * gap) & ~laps)
        displaced |= sides[exists] & ((few & (near | small)) | (near & mirrors))
    # The lower run ends where the upper began, as in a ring buffer saved from its first byte.
    fits = (
        (hole >= 0)
        & (hole <= guess.SILENCE_GAPS * gap)
        & (sizes // guess.RING_PARTS >= np.maximum(hole, gap))
    )
    fits &= np.sort(sizes).searchsorted(sizes // 2) >= len(sizes) - 1  # laps fall again
    displaced |= (
        fits
        & (end > sizes // guess.NEAR_PARTS)
        & (np.minimum(sides["above"], sides["below"]) > guess.FEW_EVENTS)
    )
    return displaced


def _is_lap(sizes: Ints, extent: int, middle_half: int) -> Mask:
    """Return which steps make a sawtooth. In short laps, each alone looks made up for."""
    deep: Mask = (sizes > extent // guess.LAP_PARTS) & (extent <= guess.LAP_PARTS * middle_half)
    return deep & bool(deep.sum() >= max(guess.FEW_EVENTS, guess.LAP_SHARE * len(sizes)))


def _is_jumbled(sides: Records, steps: Ints, every: Ints) -> Mask:
    """Return which steps lie among so many others that no clock could be their cause."""
    rises, returns = steps - sides["above"], steps + sides["below"]
    crowd = every.searchsorted(returns) - every.searchsorted(rises)
    crowded = (
        (crowd >= guess.FEW_EVENTS)
        & (guess.JUMBLE_EVENTS * crowd >= returns - rises)
        & sides["has_over"]
    )
    jumbled: Mask = crowded & (sides["end"] > sides["start"] - sides["end"])
    return jumbled


def _is_overtaken(sides: Records, steps: Ints) -> Mask:
    """Return which steps are a fall to near zero that a few records from after it precede."""
    lands_low = sides["end"] < (sides["start"] - sides["end"]) // guess.NEAR_PARTS
    above, below = sides["above"][1:], sides["below"][:-1]
    adjoin = (np.diff(steps) == below + above) & (np.maximum(above, below) <= guess.FEW_EVENTS)
    return np.append(
        False, adjoin & lands_low[:-1] & lands_low[1:] & (sides["below"][1:] > guess.FEW_EVENTS)
    )


def _may_be_silence(times: Times, sides: Records, ticks: Ints) -> Mask:
    """Return which steps a stepped clock and one of the stream's usual silences would also give."""
    gaps = np.sort(np.diff(np.sort(ticks)))
    jumps = np.maximum(
        (sides["over"] - sides["last_below"]) * sides["has_over"],
        (sides["first_above"] - sides["under"]) * sides["has_under"],
    )
    share = 1 - gaps.searchsorted(jumps) / len(gaps)
    fewer, more = np.sort([sides["above"], sides["below"]], axis=0)
    # Runs that cover the same time have only the jump to speak for them, and it may be a silence.
    share += ((fewer > guess.FEW_EVENTS) & (sides["first_above"] < sides["last_below"])) / len(gaps)
    large = sides["start"] - sides["end"] > times.to_ticks(guess.RACE_NS)
    likely: Mask = (
        large & (more > guess.FEW_EVENTS) & (jumps > 0) & (share * fewer > guess.MIRROR_CHANCE)
    )
    return likely


def _take_shared(sides: Records, gap: int, shared: list[range]) -> Mask:
    """Return which steps are this stream's view of a shared one, and strike those off the list.

    A stream sees the step less its own gap there.
    """
    sizes, taken = sides["start"] - sides["end"], np.zeros(len(sides), bool)
    for step in list(shared):
        size = step.stop - step.start
        fits = (sides["end"] < step.stop) & (sides["start"] > step.start)
        fits &= (sizes >= min(size // 2, size - guess.SILENCE_GAPS * gap)) & (
            sizes <= size + size // 4
        )
        if fits.any():
            taken[np.argmax(sizes * fits)] = True
            shared.remove(step)
    return taken


def _fall(
    rows: Records,
    ticks: Ints,
    step: int,
    sides: np.void,
    is_shared: bool,
    overtakers: int,
    longest: int,
) -> Fall:
    around = ticks[max(step - guess.PACE_EVENTS, 0) : step + guess.PACE_EVENTS]
    upper = slice(step - min(sides["above"], guess.PACE_EVENTS), step)
    lower = slice(step, step + min(sides["below"], guess.PACE_EVENTS))
    common = np.intersect1d(rows["class_id"][upper], rows["class_id"][lower])
    sides = sides.copy()
    sides["gap_beyond"] = pace_from(ticks[step + sides["below"] :])
    gaps = usual_gap(around, 0.5), usual_gap(around), longest
    paces = usual_gap(ticks[upper], 0.5), usual_gap(ticks[lower], 0.5)
    ends = rows[step - 1].copy(), rows[step].copy()
    rise = int(rows["ordinal"][step] - sides["above"])
    early = range(rise - overtakers, rise)
    sample = np.diff(ticks[upper][-_SAMPLE:])
    return Fall(*ends, *gaps, *paces, bool(len(common)), sides, bool(is_shared), early, sample)
