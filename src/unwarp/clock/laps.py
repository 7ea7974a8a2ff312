"""Decide in which epoch, and which lap of the counter, each event lies.

Evidence has reference times to tell laps apart; events have only their order. They are taken
to be less than a lap apart, and to have been recorded while the evidence was. Then the first
event lies near the first row and the last near the last. Where those two do not give one
answer, an event keeps every position that it could have.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from unwarp.clock.epochs import signed
from unwarp.clock.evidence import Floats, Ints
from unwarp.clock.segment import Epoch
from unwarp.time import OPEN_LATE

_DISORDER = 8  # a step back of up to a period, or a reset's drop, over this is a late event
_SHUFFLED = 0.1  # of steps that are long or backwards, above which order says nothing
_MARGIN = 10  # events may overhang the evidence by its span over this, and still be its own


class Choice(NamedTuple):
    """Positions in one epoch that some events of a batch may have."""

    epoch: Epoch
    events: Ints | slice
    ticks: Ints
    laps_before: Ints | int  # how many laps earlier, and later, they may lie instead
    laps_after: Ints | int
    distance: Floats | float  # the choice with the least gives an event's estimate


class Unwrapper:
    """Turns readings into a running count, batch after batch."""

    def __init__(self, bits: int) -> None:
        self._bits = bits
        self._last: int | None = None

    def __call__(self, ticks: Ints) -> Ints:
        if self._bits == 64 or not len(ticks):
            return ticks
        mask = 2**self._bits - 1
        start, late = int(ticks[0]) & mask if self._last is None else self._last, mask // _DISORDER
        steps = np.diff(ticks, prepend=start)
        steps += late
        steps &= mask
        steps -= late
        steps[0] += start
        counts = np.cumsum(steps, out=steps)
        self._last = int(counts[-1])
        return counts


@dataclass
class Plan:
    """Where a sequence of events lies."""

    epochs: Sequence[Epoch]
    bits: int
    #: For each epoch that they follow: the range of event numbers, and what the count exceeds
    #: the epoch's ticks by.
    legs: list[tuple[Epoch, int, int, int]] = field(default_factory=list)
    laps_before: int = 0
    laps_after: int = 0
    by_value: bool = False  # order does not decide, so each event may lie wherever its value fits

    def choices(self, counts: Ints, done: int) -> Iterator[Choice]:
        """Yield the positions of a batch's events, given how many came before it."""
        for epoch, start, stop, shift in self.legs:
            start, stop = max(start - done, 0), min(stop - done, len(counts))
            if start >= stop:
                continue
            ticks = counts[start:stop] - shift
            if len(self.legs) == 1 and not self.by_value:
                yield Choice(epoch, slice(None), ticks, self.laps_before, self.laps_after, 0.0)
                continue
            fits = np.flatnonzero((ticks >= epoch.begin) | (epoch is self.legs[0][0]))
            if len(fits):
                nearness = -1 / (1 + _outside(epoch, ticks[fits]))
                yield Choice(epoch, start + fits, ticks[fits], 0, 0, nearness)
        if self.by_value:
            yield from self._by_value(counts)

    def _by_value(self, counts: Ints) -> Iterator[Choice]:
        margin = sum(epoch.last - epoch.first for epoch in self.epochs) // _MARGIN
        if self.bits < 64:
            margin = min(margin, 2**self.bits // _DISORDER)
        homeless = np.ones(len(counts), bool)
        for epoch in self.epochs:
            low = epoch.first - margin if epoch is self.epochs[0] else epoch.begin
            high = epoch.last + margin if epoch is self.epochs[-1] else epoch.end
            ticks = counts - epoch.origin
            if self.bits < 64:
                ticks = low + ((ticks - low) & (2**self.bits - 1))
            fits = np.flatnonzero((ticks >= low) & (ticks <= high))
            homeless[fits] = False
            if len(fits):
                laps = (high - ticks[fits]) >> self.bits if self.bits < 64 else 0
                yield Choice(epoch, fits, ticks[fits], 0, laps, _outside(epoch, ticks[fits]))
        if len(rest := np.flatnonzero(homeless)):
            yield from self._beyond_the_evidence(rest, counts[rest])

    def _beyond_the_evidence(self, events: Ints, counts: Ints) -> Iterator[Choice]:
        """Such events came before the first epoch's evidence, or after the last one's."""
        first, last = self.epochs[0], self.epochs[-1]
        early, late = counts - first.origin, counts - last.origin
        if self.bits < 64:
            mask = 2**self.bits - 1
            early = first.first - ((first.first - early) & mask)
            late = last.last + ((late - last.last) & mask)
        is_early, is_late = early <= first.first, late >= last.last
        neither = ~is_early & ~is_late
        for epoch, ticks, fits in ((first, early, is_early), (last, late, is_late)):
            fits = fits | neither
            yield Choice(epoch, events[fits], ticks[fits], 0, 0, _outside(epoch, ticks[fits]))


def _outside(epoch: Epoch, ticks: Ints) -> Floats:
    distance: Floats = np.abs((ticks - ticks.clip(epoch.first, epoch.last)).astype(np.float64))
    return distance


def plan(
    epochs: Sequence[Epoch], bits: int, batches: Iterable[Ints], start: tuple[int, int] | None
) -> Plan:
    """Read the events once, if there is anything to decide.

    `start` is the number of the epoch, and about the ticks, of the first event, if known.
    """
    if bits == 64 and len(epochs) == 1:
        return Plan(epochs, bits, [(epochs[0], 0, OPEN_LATE, epochs[0].origin)])
    filled = (batch for batch in batches if len(batch))
    if bits == 64:
        return _follow_resets(epochs, filled, start)
    return _follow_wraps(epochs, bits, filled, start)


def _follow_resets(
    epochs: Sequence[Epoch], batches: Iterable[Ints], start: tuple[int, int] | None
) -> Plan:
    """Match the runs between large drops of a full-width counter to the epochs, one to one."""
    ahead = epochs[start[0] :] if start else epochs
    legs: list[tuple[Epoch, int, int, int]] = []
    done, begun, previous, fits = 0, 0, None, True
    for ticks in batches:
        steps = np.diff(ticks, prepend=ticks[0] if previous is None else previous)
        previous, at = ticks[-1], 0
        while at < len(ticks):
            epoch, stop = ahead[len(legs)], len(ticks)
            drops = np.empty(0, np.int64)
            if len(legs) + 1 < len(ahead):
                following = ahead[len(legs) + 1]
                drop = epoch.origin + epoch.last - following.origin - following.first
                drops = at + np.flatnonzero(steps[at:] < -(drop % 2**64 // _DISORDER))
                drops = drops[done + drops > begun]
                stop = int(drops[0]) if len(drops) else stop
            elif len(epochs) > 1:  # a drop that no reset accounts for
                fits &= bool((steps[at + (done + at == begun) :] >= -_least_drop(epochs)).all())
            run = ticks[at:stop] - epoch.origin
            fits &= bool(((run >= epoch.begin) & (run <= epoch.end)).all())
            if len(drops):
                legs.append((epoch, begun, done + stop, epoch.origin))
                begun = done + stop
            at = stop
        done += len(ticks)
    legs.append((ahead[len(legs)], begun, OPEN_LATE, ahead[len(legs)].origin))
    if done and fits and (start or len(legs) == len(epochs)):
        return Plan(epochs, 64, legs)
    return Plan(epochs, 64, by_value=True)


def _least_drop(epochs: Sequence[Epoch]) -> int:
    before, after = epochs[-2:]
    return (before.origin + before.last - after.origin - after.first) % 2**64 // _DISORDER


def _follow_wraps(
    epochs: Sequence[Epoch], bits: int, batches: Iterable[Ints], start: tuple[int, int] | None
) -> Plan:
    """Unwrap the events from the start, moving to the next epoch when they outrun one."""
    period, unwrap = 2**bits, Unwrapper(bits)
    number, near = start or (0, epochs[0].first)
    legs: list[tuple[Epoch, int, int, int]] = []
    done = odd_steps = first = last = shift = 0
    for ticks in batches:
        counts = unwrap(ticks)
        odd_steps += int((signed(np.diff(ticks), bits) < 0).sum())
        if not done:
            first = int(counts[0])
            shift = _shift(epochs[number], first, near - period // 2, period)
        at = 0
        while len(over := np.flatnonzero(counts[at:] - shift > epochs[number].end)):
            at += int(over[0])
            legs.append((epochs[number], 0, done + at, shift))
            number += 1
            lowest = max(epochs[number].begin, epochs[number].first - period // 2)
            shift = _shift(epochs[number], int(counts[at]), lowest, period)
        done, last = done + len(ticks), int(counts[-1])
    if not done:
        return Plan(epochs, bits, by_value=True)
    epoch = epochs[number]
    legs.append((epoch, 0, OPEN_LATE, shift))
    if start:
        return Plan(epochs, bits, legs)
    if len(epochs) == 1:
        fewest, likeliest, most = _laps_that_fit(epoch, first - shift, last - shift, period)
        legs = [(epoch, 0, OPEN_LATE, shift - likeliest * period)]
        if fewest == most or odd_steps <= _SHUFFLED * done:
            return Plan(epochs, bits, legs, likeliest - fewest, most - likeliest)
    elif epoch is epochs[-1] and abs(last - shift - epoch.last) < period // 2:
        return Plan(epochs, bits, legs)
    return Plan(epochs, bits, legs if odd_steps <= _SHUFFLED * done else [], by_value=True)


def _shift(epoch: Epoch, count: int, lowest: int, period: int) -> int:
    """Return what to subtract from a count to put it in the first lap from `lowest` on."""
    return count - lowest - (count - epoch.origin - lowest) % period


def _laps_that_fit(epoch: Epoch, first: int, last: int, period: int) -> tuple[int, int, int]:
    """Return the fewest, the likeliest and the most laps by which to move a span of events.

    A lap fits if it leaves under half a period more of the events outside the evidence than
    the best one does.
    """

    def overhang(laps: int) -> int:
        moved = laps * period
        return max(epoch.first - first - moved, 0) + max(last + moved - epoch.last, 0)

    def touches(laps: int) -> bool:
        return first + laps * period <= epoch.last and last + laps * period >= epoch.first

    ends = (epoch.first - first) // period, (epoch.last - last) // period
    tried = {end + step for end in ends for step in (-1, 0, 1, 2)}
    tried = set(filter(touches, tried)) or tried
    best = min(map(overhang, tried))
    fitting = [laps for laps in tried if overhang(laps) < best + period // 2]
    return min(fitting), min(fitting, key=abs), max(fitting)
