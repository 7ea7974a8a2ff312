"""Put evidence in the order in which it happened, unwrap the counter, and split it at resets.

Laps between two rows are counted from the reference time between them, so a gap may last many
periods. A reset is a drop of the counter that the following rows confirm. Jumps that keep the
counter rising are left to `cuts.py`.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from unwarp.clock.evidence import Evidence, Kind
from unwarp.clock.limits import Limits, steered
from unwarp.guesses import evidence as guess
from unwarp.model import Floats, Ints, Mask
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND
from unwarp.values import frozen

_LATEST_NS = 2.0**62  # the year 2116


@frozen
class Run:
    """The evidence of one epoch, sorted by unwrapped ticks that count from `origin`."""

    origin: int
    rows: Evidence
    lost_laps: bool  # it begins after a gap whose laps the limits do not decide


def signed(ticks: Ints, bits: int) -> Ints:
    """Return differences of readings as the nearest step, forwards or backwards."""
    return ticks << (64 - bits) >> (64 - bits)


def thinned(rows: Evidence, bits: int, hz: Fraction) -> Evidence:
    """Return the quickest row of each kind in each short while, so that rows measure time.

    Leaving the others out can only widen the bounds, and by little.
    """
    whiles = rows.host_ns // guess.ROW_NS * len(Kind) + rows.kind
    _, firsts, groups = np.unique(whiles, return_index=True, return_inverse=True)
    counted_ns = signed(rows.ticks - rows.ticks[firsts][groups], bits) * float(SECOND / hz)
    delays = (rows.host_ns % guess.ROW_NS - counted_ns) * np.where(
        rows.after_ns == OPEN_LATE, -1, 1
    )
    delays = np.where(rows.kind == Kind.SAMPLE, rows.after_ns - rows.before_ns, delays)
    order = np.lexsort((delays, groups))
    return rows[np.sort(order[np.diff(groups[order], prepend=-1) > 0])]


def split(evidence: Evidence, limits: Limits, hz: Fraction) -> tuple[list[Run], Evidence]:
    """Return the epochs in order, and the rows that no epoch can use."""
    earliest, latest = evidence.window(limits)
    usable = earliest <= latest
    for readings, is_open in ((evidence.before_ns, OPEN_EARLY), (evidence.after_ns, OPEN_LATE)):
        usable &= (np.abs(readings.astype(np.float64)) < _LATEST_NS) | (readings == is_open)
    usable &= evidence.host_ns != OPEN_LATE
    unusable = evidence[~usable]
    rows = evidence[usable] if len(unusable) else evidence
    if not len(rows):
        return [], unusable
    line = _in_order(rows, limits, hz)
    if (spikes := line.spikes()).any():
        unusable = Evidence.combined([unusable, line.rows[spikes]])
        line = _Line(line.rows[~spikes], limits, hz)
    lost = set(line.undecided.tolist())
    starts = [0, *sorted(lost | set(line.resets()))]
    runs = []
    for start, stop in zip(starts, [*starts[1:], len(line.rows)], strict=True):
        # A row that is decades from the middle one of its epoch is garbage, and would overflow.
        middle = start + int(np.argsort(line.ticks[start:stop], kind="stable")[(stop - start) // 2])
        distance = np.abs((line.ticks[start:stop] - line.ticks[middle]).astype(np.float64))
        near = distance * max(float(SECOND / hz), 1) < _LATEST_NS / 4
        part, origin = line.rows[start:stop], start + int(near.argmax())
        part = replace(part, ticks=line.ticks[start:stop] - line.ticks[origin])
        if not near.all():
            unusable, part = Evidence.combined([unusable, part[~near]]), part[near]
        if (part.ticks[1:] <= part.ticks[:-1]).any():
            part = part[np.lexsort((part.host_ns, part.ticks))]
        runs.append(Run(int(line.rows.ticks[origin]), part, start in lost))
    return runs, unusable


def _in_order(rows: Evidence, limits: Limits, hz: Fraction) -> "_Line":
    """Sort by reference time, unless that clock stepped back and another order is far smoother."""
    by_host = _Line(rows[np.argsort(rows.host_ns, kind="stable")], limits, hz)
    if len(rows) < 3 or (np.diff(by_host.ticks) >= 0).all():
        return by_host
    as_given = _Line(rows, limits, hz)
    others = [as_given] if as_given.travel() <= 2 * by_host.travel() else [by_host]
    if limits.bits == 64:
        by_ticks = np.argsort(rows.ticks - by_host.rows.ticks[0], kind="stable")
        others.append(_Line(rows[by_ticks], limits, hz))
    jitter = min(line.jitter() for line in (by_host, *others))
    best = min(others, key=lambda line: line.roughness(jitter))
    return best if 2 * best.roughness(jitter) < by_host.roughness(jitter) else by_host


class _Line:
    """Rows in one order, with the counter unwrapped along it."""

    def __init__(self, rows: Evidence, limits: Limits, hz: Fraction) -> None:
        slopes, slewed = limits.slopes(hz), steered(limits).slopes(hz)
        self.rows, self._limits, self._slopes = rows, limits, slopes
        self._host = rows.host_ns
        elapsed = np.diff(self._host).astype(np.float64)
        steps = signed(np.diff(rows.ticks), limits.bits)
        self.undecided: Ints = np.empty(0, np.int64)
        if limits.bits < 64:
            period = 2.0**limits.bits
            fewest, most = elapsed / slewed.most, elapsed / slewed.least
            laps = ((fewest + most) / 2 - steps) / period
            rival = (1 - np.abs(laps - np.rint(laps))) * period
            undecided = rival <= np.abs(most - fewest) / 2
            self.undecided = np.flatnonzero(undecided) + 1
            laps = np.where(undecided, 0, np.rint(laps))
            steps = steps + (laps.astype(np.int64) << limits.bits)
        self.ticks: Ints = np.append(0, np.cumsum(steps))
        self._offset: Floats = (self._host - self._host[0]) - self.ticks * slopes.nominal
        earliest, latest = rows.window(limits)
        pair = rows.kind == Kind.PAIR
        self._exact = pair | (rows.kind == Kind.SAMPLE)  # no latency can reorder these
        self._low = np.where(earliest == OPEN_EARLY, -np.inf, earliest - self._host)
        self._high = np.where(latest == OPEN_LATE, np.inf, latest - self._host)
        self._low = np.where(pair, 0, self._low) + self._offset - slopes.nominal
        self._high = np.where(pair, 0, self._high) + self._offset

    def travel(self) -> float:
        """How far the counter moves in a usual step: far more if the rows are shuffled."""
        return float(np.median(np.abs(np.diff(self.ticks))))

    def _unexplained(self) -> Floats:
        """How far each step between rows is from any that the rate limit allows, in ns."""
        elapsed, counted = np.diff(self._host), np.diff(self.ticks) * self._slopes.nominal
        ends = [
            elapsed * (self._slopes.nominal / s) for s in (self._slopes.least, self._slopes.most)
        ]
        excess: Floats = counted - counted.clip(np.minimum(*ends), np.maximum(*ends))
        return excess

    def jitter(self) -> float:
        return float(np.median(np.abs(np.diff(self._offset))))

    def roughness(self, jitter: float) -> float:
        """Measure the jumps that drift does not explain. An order that interleaves has many."""
        steps = self._unexplained()
        if self._exact.all():
            floor = 0 if self._limits.halts else guess.JUMP_OVER_JITTER * jitter
            return float((np.abs(steps) > floor + self._slopes.nominal).sum())
        # Slow messages make many small jumps, and wrong ones large jumps that come straight back.
        lasting = np.minimum(np.abs(steps[1:-1] + steps[2:]), np.abs(steps[1:-1] + steps[:-2]))
        return float((np.minimum(np.abs(steps[1:-1]), lasting) ** 2).sum())

    def spikes(self) -> Mask:
        """Mark samples far from both neighbours, which agree: torn or failed reads."""

        steering = guess.KERNEL_PPM * 1e-6

        def conflict(distance: int) -> Mask:
            elapsed = np.abs(self._host[distance:] - self._host[:-distance])
            fell = self._low[:-distance] - self._high[distance:]
            rose = self._low[distance:] - self._high[:-distance]
            drift = max(steering, 1 - self._slopes.nominal / self._slopes.most)
            fall = max(steering, self._slopes.nominal / self._slopes.least - 1)
            far: Mask = (fell > fall * elapsed) | (rose > drift * elapsed)
            return far

        spikes = np.zeros(len(self.rows), bool)
        if len(spikes) > 2:
            adjacent = conflict(1)
            spikes[1:-1] = adjacent[:-1] & adjacent[1:] & ~conflict(2)
        spikes[self.rows.kind != Kind.SAMPLE] = False
        return spikes

    def resets(self) -> list[int]:
        """Return the rows at which the counter has begun again."""
        steps, jumps = np.diff(self.ticks), np.diff(self._offset)
        suspect = steps < 0
        if self._limits.bits < 64 and len(steps):
            period_ns = 2.0**self._limits.bits * self._slopes.nominal
            suspect |= np.abs(self._unexplained()) > period_ns / guess.LAP_SHARE
        at = np.flatnonzero(suspect) + 1
        lows, highs = np.flatnonzero(self._low > -np.inf), np.flatnonzero(self._high < np.inf)
        if not len(at):
            return []
        if not len(lows) or not len(highs):
            return self._one_way_resets(at, jumps[at - 1])
        rose = _medians(self._low, lows, at, 1) - _medians(self._high, highs, at, -1)
        fell = _medians(self._low, lows, at, -1) - _medians(self._high, highs, at, 1)
        size = np.abs(jumps[at - 1])
        trusted = self._exact[at] & self._exact[at - 1]
        if self._limits.bits == 64:
            # Latency reorders messages too, but does not set several of them back in a row.
            everywhere, ticks = np.arange(len(self.ticks)), self.ticks.astype(np.float64)
            dropped = _medians(ticks, everywhere, at, 1) < _medians(ticks, everywhere, at, -1)
        else:
            dropped = np.ones(len(at), bool)
        inside = (at >= guess.LASTING) & (at <= len(self.ticks) - guess.LASTING)
        shift = np.where(jumps[at - 1] > 0, rose, fell)
        # Messages do not fix the offset more closely than the clocks drift between them.
        around = self._host[(at + np.array([[-1], [1]]) * guess.LASTING).clip(0, len(steps))]
        drift = np.abs(around[1] - around[0]) * (1 - self._slopes.least / self._slopes.nominal)
        confirmed = (shift > size / 2) & (trusted | (dropped & inside & (shift > 4 * drift)))
        return self._without_echoes(at[confirmed].tolist())

    def _one_way_resets(self, at: Ints, jumps: Floats) -> list[int]:
        """Without an opposite limit, a reset is a lasting shift of the least delay."""
        sign = 1 if (self._high < np.inf).any() else -1
        delays, least = sign * self._offset, guess.LONGEST_QUEUE_NS
        if self._limits.bits < 64:
            least = min(
                least, int(2.0**self._limits.bits * self._slopes.nominal) // guess.LAP_SHARE
            )
        found: list[int] = []
        for row, jump in zip(at.tolist(), jumps.tolist(), strict=True):
            if abs(jump) < least or not 2 <= row <= len(delays) - 2:
                continue
            # Look far on the side that seems late, since it may be only a backlog.
            back, ahead = (guess.LASTING, guess.BACKLOG_ROWS)[:: 1 if sign * jump > 0 else -1]
            before = delays[max(row - back, found[-1] if found else 0) : row].min()
            if sign * (delays[row : row + ahead].min() - before) / jump > 0.5:
                found.append(row)
        return self._without_echoes(found)

    def _without_echoes(self, rows: list[int]) -> list[int]:
        """Messages in flight across one reset repeat its jump; keep the first."""
        kept: list[int] = []
        for row in rows:
            if kept and row - kept[-1] <= 2 * guess.LASTING:
                jump = self._offset[row] - self._offset[row - 1]
                if abs(self._offset[row] - self._offset[kept[-1]]) < abs(jump) / 2:
                    continue
            kept.append(row)
        return kept


def _medians(values: Floats, usable: Ints, at: Ints, direction: int) -> Floats:
    """Return the median of the usable values that follow, or precede, each position."""
    steps = np.arange(guess.LASTING) if direction > 0 else -1 - np.arange(guess.LASTING)
    picks = np.searchsorted(usable, at)[:, None] + steps
    medians: Floats = np.median(values[usable[picks.clip(0, len(usable) - 1)]], axis=1)
    return medians
