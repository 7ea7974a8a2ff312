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
from unwarp.clock.evidence import as_int64
from unwarp.clock.segment import TICKS, TIME, Epoch
from unwarp.guesses import evidence as guess
from unwarp.model import Floats, Ints, Mask
from unwarp.time import OPEN_LATE


class Choice(NamedTuple):
    """Positions in one epoch that some events of a batch may have."""

    epoch: Epoch
    events: Ints | slice
    ticks: Ints
    laps_before: Ints | int = 0  # how many laps earlier, and later, they may lie instead
    laps_after: Ints | int = 0
    ordered: bool = False  # it follows from the order of the events

    def outside(self) -> Mask:
        """Mark the events that lie before or after the epoch's evidence."""
        return (self.ticks < self.epoch.first) | (self.ticks > self.epoch.last)

    def doubt(self) -> Floats:
        """Rank the choice for each event. The one with the least doubt gives the estimate."""
        nearest = self.ticks.clip(self.epoch.first, self.epoch.last)
        distance: Floats = np.abs((self.ticks - nearest).astype(np.float64))
        return -1 / (1 + distance) if self.ordered else distance


class Unwrapper:
    """Turns readings into a running count, batch after batch."""

    def __init__(self, bits: int) -> None:
        self._bits = bits
        self._last: int | None = None

    def __call__(self, ticks: Ints) -> Ints:
        if self._bits == 64:
            return ticks
        mask = 2**self._bits - 1
        start, late = (
            int(ticks[0]) & mask if self._last is None else self._last,
            mask // guess.DISORDER,
        )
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
    overhangs: bool = False  # some were not recorded while the evidence was, so any may not be

    def choices(self, counts: Ints, done: int) -> Iterator[Choice]:
        """Yield the positions of a batch's events, given how many came before it."""
        for epoch, start, stop, shift in self.legs:
            start, stop = max(start - done, 0), min(stop - done, len(counts))
            if start >= stop:
                continue
            ticks = counts[start:stop] - shift
            whole = stop - start == len(counts) and not self.by_value
            if whole and (epoch is self.legs[0][0] or ticks.min() >= epoch.begin):
                laps = self.laps_before, self.laps_after
                yield Choice(epoch, slice(None), ticks, *laps, ordered=True)
                continue
            fits = np.flatnonzero((ticks >= epoch.begin) | (epoch is self.legs[0][0]))
            if len(fits):
                yield Choice(epoch, start + fits, ticks[fits], ordered=True)
        if self.by_value:
            yield from self._by_value(counts)

    def _by_value(self, counts: Ints) -> Iterator[Choice]:
        homeless = np.ones(len(counts), bool)
        for epoch, low, high in _spans(self.epochs, self.bits):
            if self.overhangs:
                low, high = epoch.begin, epoch.end
            ticks = counts - epoch.origin
            if self.bits < 64:
                ticks = low + ((ticks - low) & (2**self.bits - 1))
            fits = np.flatnonzero((ticks >= low) & (ticks <= high))
            homeless[fits] = False
            if len(fits):
                laps = (high - ticks[fits]) >> self.bits if self.bits < 64 else 0
                yield Choice(epoch, fits, ticks[fits], 0, laps)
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
            yield Choice(epoch, events[fits], ticks[fits])


def _spans(epochs: Sequence[Epoch], bits: int) -> Iterator[tuple[Epoch, int, int]]:
    """Yield each epoch, and the ticks of events that were recorded while its evidence was."""
    margin = sum(epoch.last - epoch.first for epoch in epochs) // guess.OVERHANG
    margin = min(margin, 2**bits // guess.DISORDER)
    for epoch in epochs:
        low = epoch.first - margin if epoch is epochs[0] else epoch.begin
        yield epoch, low, epoch.last + margin if epoch is epochs[-1] else epoch.end


def ticks_near(epoch: Epoch, tick_ns: float, time_ns: Ints) -> Ints:
    """Return roughly what an epoch's counter showed at times of the reference."""
    knots = np.concatenate(
        [
            s.knots[(s.knots[:, TICKS] >= s.first) & (s.knots[:, TICKS] <= s.last)]
            for s in epoch.segments
        ]
    )
    times = np.maximum.accumulate(knots[:, TIME])
    inside = time_ns.clip(times[0], times[-1])
    ticks = np.interp(inside - times[0], times - times[0], knots[:, TICKS])
    rough: Floats = ticks + (time_ns - inside) / tick_ns
    return rough.clip(-(2.0**62), 2.0**62).astype(np.int64)


def choices_near(
    epochs: Sequence[Epoch], bits: int, tick_ns: float, ticks: Ints, near_ns: Ints
) -> Iterator[Choice]:
    """Yield for each event the one position nearest to a rough time that is known for it."""
    positions, misses = [], []
    for epoch in epochs:
        expected = ticks_near(epoch, tick_ns, near_ns)
        position = expected + signed(ticks - epoch.origin - expected, bits)
        possible = position.clip(epoch.begin, epoch.end)
        positions.append(position)
        misses.append(
            np.abs(position - expected) + np.abs(position - possible) * float(guess.OVERHANG)
        )
    best = np.argmin(misses, axis=0)
    for number in np.unique(best).tolist():
        events = np.flatnonzero(best == number)
        yield Choice(epochs[number], events, positions[number][events])


def plan(
    epochs: Sequence[Epoch], bits: int, batches: Iterable[Ints], start: tuple[int, int] | None
) -> Plan:
    """Read the events once, in batches that are not empty, if there is anything to decide.

    `start` is the number of the epoch, and about the ticks, of the first event, if known.
    """
    if bits == 64 and len(epochs) == 1:
        return Plan(epochs, bits, [(epochs[0], 0, OPEN_LATE, epochs[0].origin)])
    if bits == 64:
        return _follow_resets(epochs, batches, start)
    return _follow_wraps(epochs, bits, batches, start)


def _follow_resets(
    epochs: Sequence[Epoch], batches: Iterable[Ints], start: tuple[int, int] | None
) -> Plan:
    """Match the runs between large drops of a full-width counter to the epochs, one to one."""
    ahead = epochs[start[0] :] if start else epochs
    legs: list[tuple[Epoch, int, int, int]] = []
    done, begun, previous, fits, overhangs = 0, 0, None, True, False
    spans = [(epoch.origin + low, high - low) for epoch, low, high in _spans(epochs, 64)]
    for ticks in batches:
        overhangs = overhangs or not _all_within(ticks, spans)
        steps = np.diff(ticks, prepend=ticks[0] if previous is None else previous)
        previous, at = ticks[-1], 0
        while at < len(ticks):
            epoch, stop = ahead[len(legs)], len(ticks)
            drops = np.empty(0, np.int64)
            if len(legs) + 1 < len(ahead):
                following = ahead[len(legs) + 1]
                drop = epoch.origin + epoch.last - following.origin - following.first
                drops = at + np.flatnonzero(steps[at:] < -(drop % 2**64 // guess.DISORDER))
                drops = drops[done + drops > begun]
                stop = int(drops[0]) if len(drops) else stop
            else:  # a drop that no reset accounts for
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
    return Plan(epochs, 64, by_value=True, overhangs=overhangs)


def _all_within(ticks: Ints, spans: list[tuple[int, int]]) -> bool:
    readings, within = ticks.view(np.uint64), np.zeros(len(ticks), bool)
    for first, length in spans:
        within |= readings - np.uint64(first % 2**64) <= length
    return bool(within.all())


def _least_drop(epochs: Sequence[Epoch]) -> int:
    before, after = epochs[-2:]
    return (before.origin + before.last - after.origin - after.first) % 2**64 // guess.DISORDER


def _follow_wraps(
    epochs: Sequence[Epoch], bits: int, batches: Iterable[Ints], start: tuple[int, int] | None
) -> Plan:
    """Unwrap the events from the start, moving to the next epoch when they outrun one."""
    period, unwrap = 2**bits, Unwrapper(bits)
    number, near = start or (0, epochs[0].first)
    legs: list[tuple[Epoch, int, int, int]] = []
    done = odd_steps = first = last = shift = begun = 0
    drops: list[tuple[int, int]] = []  # the two largest steps back in this epoch, and where
    for ticks in batches:
        counts = unwrap(ticks)
        odd_steps += int((signed(np.diff(ticks), bits) < 0).sum())
        if not done:
            first = int(counts[0])
            shift = _shift(epochs[number], first, near - period // 2, period)
        at, falls = 0, -np.diff(counts, prepend=last if done else first)
        while number + 1 < len(epochs):
            over = np.flatnonzero(counts[at:] - shift > epochs[number].end)
            stop = at + int(over[0]) if len(over) else len(counts)
            fell = at + np.flatnonzero(falls[at:stop] > 0)
            fell = fell[np.argsort(falls[fell])[-2:]].tolist()
            drops = sorted([*drops, *((int(falls[i]), done + i) for i in fell)])[-2:]
            if not len(over):
                break
            left, right, at = epochs[number], epochs[number + 1], stop
            onward = _shift(
                right, int(counts[at]), max(right.begin, right.first - period // 2), period
            )
            # A reset that sets the count back a little shows as one step back of that size.
            repeated = (left.last + shift) - (right.first + onward)
            seen = [where for size, where in drops if 0 < repeated < 2 * size]
            legs.append((left, begun, seen[0] if len(seen) == 1 else done + at, shift))
            begun = seen[0] if len(seen) == 1 else begun
            number, shift, drops = number + 1, onward, []
        done, last = done + len(ticks), int(counts[-1])
    if not done:
        return Plan(epochs, bits, by_value=True)
    epoch = epochs[number]
    legs.append((epoch, begun, OPEN_LATE, shift))
    if start:
        return Plan(epochs, bits, legs)
    if len(epochs) == 1:
        fewest, likeliest, most = _laps_that_fit(epoch, first - shift, last - shift, period)
        legs = [(epoch, 0, OPEN_LATE, as_int64(shift - likeliest * period))]
        if fewest == most or odd_steps <= guess.SHUFFLED * done:
            return Plan(epochs, bits, legs, likeliest - fewest, most - likeliest)
    elif epoch is epochs[-1] and abs(last - shift - epoch.last) < period // 2:
        return Plan(epochs, bits, legs)
    return Plan(epochs, bits, legs if odd_steps <= guess.SHUFFLED * done else [], by_value=True)


def _shift(epoch: Epoch, count: int, lowest: int, period: int) -> int:
    """Return what to subtract from a count to put it in the first lap from `lowest` on."""
    return as_int64(count - lowest - (count - epoch.origin - lowest) % period)


def _laps_that_fit(epoch: Epoch, first: int, last: int, period: int) -> tuple[int, int, int]:
    """Return the fewest, the likeliest and the most laps by which to move a span of events.

    A lap fits if it leaves little more of the events outside the evidence than the best one
    does: a quarter of a period, or half for the lap in which both begin together.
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
    fitting = [laps for laps in tried if overhang(laps) < best + period // (4 if laps else 2)]
    return min(fitting), min(fitting, key=abs), max(fitting)
