"""Tell records that were written out of order from a clock that fell.

After displaced records the times come back to where they were: within a few events, or by a
jump that mirrors the step. After a clock has fallen they carry on from the new level at
their usual pace. The falls are left to `falls.py`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from unwarp.checks.times import Shift, Times, usual_gap
from unwarp.finding import Diagnosis, Findings, Place, Verdict
from unwarp.model import Ints, Records
from unwarp.time import SECOND, format_seconds

_MARGIN = 1 << 15  # events looked at on each side of a step
_FEW = 4  # events
_RACE_NS = 1_000_000  # no time daemon steps a clock by less
_MOST_FALLS = 20_000

DISPLACED = Diagnosis(
    "backward-step",
    Verdict.FAULT,
    "Records were written out of order",
    "Time steps back and then returns to where it was, so the clock did not fall: a record was "
    "stamped before another but stored after it, as when an interrupt cuts in or a time is "
    "supplied by the caller. (A clock step smaller than the gaps between events looks the same.)",
    "`unwarp fix` sorts the records and changes no stamp.",
)
FALSE_WRAP = Diagnosis(
    "backward-step",
    Verdict.FAULT,
    "Records were written out of order, and a narrow timestamp hides it",
    "A small step back reads as a wrap. Checked: a later full clock value leaves no room for "
    "the jump, or it is too near a whole period to be a silence.",
    "Readers show the events after it a period late, without a warning. `unwarp fix` takes "
    "the period out and sorts the records.",
)
STRAY = Diagnosis(
    "backward-step",
    Verdict.UNEXPLAINED,
    "A few timestamps lie far from all the others",
    "Time returns to where it was, but the step is longer than the recording around it. The "
    "stamps may be damaged, or taken from another clock.",
    "Do not trust those events' times; their fields may tell where they belong. `unwarp fix` "
    "sorts them by their stamps, as a guess.",
)
UNDECIDED = Diagnosis(
    "backward-step",
    Verdict.UNEXPLAINED,
    "Time steps back, and the events around it do not show why",
    "Either records were stored out of order and their times are right, or the clock was "
    "stepped and the order is right.",
    "A sequence number in the events, the system's log of clock changes, or a longer recording "
    "would decide it. `unwarp fix` sorts the records, as a guess that changes no stamp.",
)


@dataclass(frozen=True)
class Fall:
    """A step back that nothing makes up for."""

    before: np.void
    after: np.void
    median_gap: int
    long_gap: int  # that nine in ten stay within
    events_above: int  # before the step, later than where it lands
    events_below: int  # after the step, earlier than where it started
    same_kinds: bool  # of events on both sides

    @property
    def size(self) -> int:
        return int(self.before["ticks"]) - int(self.after["ticks"])


@dataclass
class Order:
    """The steps back of one stream."""

    findings: Findings = field(default_factory=Findings)
    falls: list[Fall] = field(default_factory=list)
    needs_sorting: bool = False
    sorting_is_guess: bool = False
    packets: set[int] = field(default_factory=set)  # in which a step lands or starts

    def sort(
        self, diagnosis: Diagnosis, places: Iterator[Place], count: int, worst_ns: int
    ) -> None:
        self.findings.add(diagnosis.at_many(places, count, worst_ns))
        self.needs_sorting = True
        self.sorting_is_guess |= diagnosis.verdict == Verdict.UNEXPLAINED


def step_place(times: Times, before: np.void, after: np.void) -> Place:
    """Return the place of a step back: the event that is earlier than its predecessor."""
    size = int(before["ticks"]) - int(after["ticks"])
    step = format_seconds(-times.to_ns(size))
    return times.place(after, size, f"{step} s from the record at byte {before['offset']}.")


def judge_order(times: Times, shifts: Sequence[Shift], shuffled_packets: Ints) -> Order:
    """Judge every step back. `shuffled_packets` are out of order by their sequence numbers."""
    order = Order()
    unwrapped = np.array([s.first for s in shifts if s.code == "backward-step"], np.int64)
    for rows, first, stop in times.windows(shifts, _MARGIN):
        ticks, first = rows["ticks"].copy(), max(first, 1)
        every = np.flatnonzero(ticks[1:] < ticks[:-1]) + 1
        steps = every[(every >= first) & (every < stop)]
        if not len(steps):
            continue
        order.packets.update(np.unique(rows["packet"][np.append(steps, steps - 1)]).tolist())
        sizes = ticks[steps - 1] - ticks[steps]
        displaced, rises, returns = _is_displaced(times, ticks, steps, every)
        for side in (steps - 1, steps):
            displaced |= np.isin(rows["packet"][side], shuffled_packets)
        low, high = np.quantile(ticks, [0.25, 0.75], method="nearest").tolist()
        stray = displaced & (sizes > max(8 * (high - low), times.to_ticks(10 * SECOND)))
        hidden = np.isin(rows["ordinal"][steps], unwrapped)
        falls = np.flatnonzero(~displaced)
        room = _MOST_FALLS - len(order.falls)
        order.falls += [_fall(rows, ticks, rises[i], steps[i], returns[i]) for i in falls[:room]]
        for diagnosis, chosen in (
            (FALSE_WRAP, np.flatnonzero(displaced & hidden)),
            (DISPLACED, np.flatnonzero(displaced & ~hidden & ~stray)),
            (STRAY, np.flatnonzero(stray & ~hidden)),
            (UNDECIDED, falls[room:]),
        ):
            if len(chosen):
                places = (step_place(times, rows[i - 1], rows[i]) for i in steps[chosen])
                order.sort(diagnosis, places, len(chosen), times.to_ns(int(sizes[chosen].max())))
    return order


def _is_displaced(
    times: Times, ticks: Ints, steps: Ints, every: Ints
) -> tuple[NDArray[np.bool_], Ints, Ints]:
    """Return which steps are made up for, and for each the rows at which time crosses its ends.

    `rises` starts the run of rows that are later than where the step lands; `returns` is the
    first row after the step that is no earlier than where it started.
    """
    count, start, end = len(ticks), ticks[steps - 1], ticks[steps]
    sizes = start - end
    rises = count - _next_at_least(-ticks[::-1], count - steps, -end)
    returns = _next_at_least(ticks, steps, start)
    slack = np.maximum(sizes // 4, 16 * usual_gap(ticks))
    small = sizes <= times.to_ticks(_RACE_NS)

    back = np.minimum(returns, count - 1)
    jump, near = ticks[back] - ticks[back - 1], ticks[back] - start <= slack
    few = returns - steps <= _FEW
    late = (returns < count) & ((few & (near | small)) | (near & (jump >= sizes // 2)))

    under = ticks[np.maximum(rises - 1, 0)]
    jump, near = ticks[rises] - under, end - under <= slack
    few = steps - rises <= _FEW
    early = (rises > 0) & ((few & (near | small)) | (near & (jump >= sizes // 2)))

    crowd = every.searchsorted(returns) - every.searchsorted(rises)
    jumbled = (crowd >= 4) & (16 * crowd >= returns - rises) & (returns < count) & (end > sizes)
    return late | early | jumbled, rises, returns


def _next_at_least(values: Ints, starts: Ints, levels: Ints) -> Ints:
    """Return for each start the first index from there with at least its level, or the length."""
    maxima = [values]
    while len(maxima[-1]) > 1:
        above = maxima[-1]
        maxima.append(np.maximum.reduceat(above, np.arange(0, len(above), 2)))
    at = starts.copy()
    # Leave each block that is too low: first ever larger ones, then ever smaller ones.
    for rising, level in [(True, k) for k in range(len(maxima))] + [
        (False, k) for k in reversed(range(len(maxima)))
    ]:
        block = at >> level
        aligned = (at & ((1 << level) - 1) == 0) & ((block & 1 == 1) | (not rising))
        low = maxima[level][np.minimum(block, len(maxima[level]) - 1)] < levels
        at += (aligned & low & (at < len(values))) << level
    return np.minimum(at, len(values))


def _fall(rows: Records, ticks: Ints, rise: int, step: int, back: int) -> Fall:
    around = ticks[max(step - 256, 0) : step + 256]
    kinds = rows["class_id"]
    shared = np.intersect1d(
        kinds[max(rise, step - 256) : step], kinds[step : min(back, step + 256)]
    )
    gaps = usual_gap(around, 0.5), usual_gap(around)
    sides = int(step - rise), int(back - step)
    return Fall(rows[step - 1].copy(), rows[step].copy(), *gaps, *sides, bool(len(shared)))
