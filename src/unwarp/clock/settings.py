"""Measure a counter's rate and width: to find those that are not stated, and to name wrong ones."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from unwarp.clock.epochs import signed, split
from unwarp.clock.evidence import Evidence, Kind
from unwarp.clock.laps import Unwrapper
from unwarp.clock.limits import FoundBits, FoundRate, Limits
from unwarp.errors import UnwarpError
from unwarp.guesses import evidence as guess
from unwarp.model import Floats, Ints
from unwarp.time import SECOND

STATE_HZ = "Give its nominal rate, as in --hz 125e6. For nanoseconds it is 1e9."


def _probed(rows: Evidence, stray_share: int) -> tuple[float, float]:
    """Return the rate between typical rows, and how far it varies but for a share at each end."""
    ticks, host_ns = rows.ticks - rows.ticks[0], rows.host_ns - rows.host_ns[0]
    delays = host_ns - ticks * (host_ns[-1] / ticks[-1])
    parts = np.array_split(np.arange(len(rows)), min(len(rows), guess.MOST_PROBES))
    probes = [part[np.argsort(delays[part])[len(part) // 2]] for part in parts]
    rates = np.diff(ticks[probes]) / np.maximum(np.diff(host_ns[probes]), 1) * SECOND
    stray = len(rates) // stray_share
    low, hz, high = np.sort(rates)[[stray, len(rates) // 2, -1 - stray]].tolist()
    mean = float(np.ptp(ticks[probes]) / max(np.ptp(host_ns[probes]), 1) * SECOND)
    return mean if low <= mean <= high else hz, high - low


def steady_hz(rows: Evidence, stated_hz: float, error_ppm: float) -> float | None:
    """Return the counter's rate, if all along it is one that the limit forbids.

    The rows are one epoch's. A slew ends and a queue varies, so neither gives such a rate.
    """
    if len(rows) < guess.FEWEST_PROBES or rows.ticks[0] == rows.ticks[-1]:
        return None
    hz, spread = _probed(rows, 8)
    is_steady = spread < guess.RATE_SPREAD * min(abs(hz - stated_hz), hz)
    return hz if is_steady and abs(hz / stated_hz - 1) * 1e6 > error_ppm else None


def wrapping_bits(rows: Evidence, bits: int, hz: float) -> int | None:
    """Return the width of a counter that wraps, if it is less than `bits`."""
    width = int(rows.ticks.view(np.uint64).max()).bit_length()
    if not 2 <= width < min(bits, 62) or len(rows) < 3:
        return None
    order = np.argsort(rows.host_ns, kind="stable")
    counted = (np.diff(rows.host_ns[order]) * (hz / SECOND)).clip(0, 2.0**62).astype(np.int64)
    lost = counted - np.diff(rows.ticks[order])
    rest = signed(lost, width)
    drift = counted * guess.SLEWED_PPM * 1e-6  # where that may be a lap, any width would fit
    fits = np.maximum(abs(rest), drift) <= 2**width // guess.LAP_SHARE
    laps = ((lost - rest) >> width)[fits].sum()
    # One drop may be a reset, unless it fits as closely as two would by chance.
    laps += laps == 1 and abs(rest[fits & (lost != rest)]).max() <= 2**width // guess.LAP_SHARE**2
    return width if laps >= 2 and fits.mean() >= guess.WRAP_AGREEMENT else None


def with_found_bits(rows: Evidence, limits: Limits, hz: Fraction) -> Limits:
    """Return the limits, with the width at which the evidence wraps if they state none."""
    bits = None if limits.states_bits else wrapping_bits(rows, limits.bits, float(hz))
    return replace(limits, bits=FoundBits(bits)) if bits else limits


def found_rate(evidence: Evidence, limits: Limits) -> tuple[Fraction, Limits]:
    """Return the counter's mean rate, and limits that allow for how little that says."""
    if limits.halts:
        raise _no_rate(evidence, "one that halts does not show it")
    rows = evidence[np.argsort(evidence.host_ns, kind="stable")]
    width = min(max(int(rows.ticks.view(np.uint64).max(initial=0)).bit_length(), 2), limits.bits)
    counts = Unwrapper(width if width < 62 else 64)(rows.ticks) if len(rows) else rows.ticks
    hz, doubt = _measured(replace(rows, ticks=counts))
    limits = FoundRate(**vars(with_found_bits(evidence, limits, hz)), doubt=doubt)
    runs, _ = split(evidence, limits, hz)
    rows = max((run.rows for run in runs), key=len, default=rows[:0])
    hz, doubt = _measured(rows)
    if limits.bits < 64 and _may_lap(rows, limits.bits, float(hz)):
        raise _no_rate(evidence, "the rows are so regular that it may make more laps between them")
    return hz, replace(limits, doubt=doubt)


def _no_rate(rows: Evidence, why: str) -> UnwarpError:
    cause = f"the counter's rate is not stated, and the evidence does not decide it: {why}"
    return UnwarpError(rows.source, cause, STATE_HZ)


def _measured(rows: Evidence) -> tuple[Fraction, float]:
    """Return the rate of unwrapped rows, and the share by which it may be off."""
    is_sample = rows.kind == Kind.SAMPLE
    if len(rows) < (guess.FEWEST_SAMPLES if is_sample.all() else guess.FEWEST_PROBES):
        raise _no_rate(rows, "there are too few rows")
    if rows.ticks[0] == rows.ticks[-1] or (span_ns := np.ptp(rows.host_ns)) < guess.RATE_SPAN_NS:
        raise _no_rate(rows, "the rows span too short a time")
    hz, spread = _probed(rows, 4)
    if 1 <= hz <= 1e12:
        windows_ns = (rows.after_ns - rows.before_ns)[is_sample]
        blur_ns = SECOND / hz + (abs(np.median(windows_ns)) if len(windows_ns) else 0)
        doubt = spread / hz + blur_ns * min(len(rows), guess.MOST_PROBES) / span_ns
        if doubt <= guess.RATE_DOUBT:
            return Fraction(f"{hz:.9g}"), float(doubt)
    raise _no_rate(rows, f"the rows show none that is steady to {guess.RATE_DOUBT:.1%}")


def _may_lap(rows: Evidence, bits: int, hz: float) -> bool:
    """Whether one more lap between every two rows fits them too, at a rate that is as likely."""
    steps, gaps_ns = np.diff(rows.ticks), np.diff(rows.host_ns)
    rival_hz = hz + 2**bits * SECOND / max(float(np.median(abs(gaps_ns))), 1)
    rounds = float(f"{hz:.2g}"), float(f"{2 * hz:.2g}") / 2, 2.0 ** round(np.log2(hz))
    if rival_hz > guess.FASTEST_HZ or any(abs(hz / n - 1) * 1e6 < guess.ROUND_PPM for n in rounds):
        return False

    def miss_ns(counted_ns: Floats) -> float:
        return float(np.median(abs(counted_ns - gaps_ns)))

    own_ns = miss_ns(steps * (SECOND / hz))
    return miss_ns((steps + 2.0**bits) * (SECOND / rival_hz)) <= guess.RIVAL_MISS * own_ns + 1


class Readings:
    """What a log's readings, in their order, show of the counter's width."""

    def __init__(self, batches: Iterable[Ints] = ()) -> None:
        self._last = np.empty(0, np.int64)
        self._least_step = self._most_step = self.most = 0
        self.least = 2**64 - 1
        for each in batches:
            self.see(each)

    def see(self, readings: Ints) -> None:
        steps, self._last = np.diff(readings, prepend=self._last), readings[-1:]
        self._least_step = int(steps.min(initial=self._least_step))
        self._most_step = int(steps.max(initial=self._most_step))
        self.least = int(readings.view(np.uint64).min(initial=self.least))
        self.most = int(readings.view(np.uint64).max(initial=self.most))

    @property
    def width(self) -> int:
        return self.most.bit_length()

    @property
    def wraps(self) -> bool:
        """Whether its largest drop, as a wrap, is a step like the others."""
        wrapped = (1 << self.width) + self._least_step
        return wrapped <= guess.WRAP_STEPS * self._most_step < (1 << self.width) // 2

    def low_bits(self, first: int, last: int, is_far: bool, file: str) -> int | None:
        """Return how many low bits the log holds, if so it lies among wider readings.

        `is_far` says that something besides speaks against its having all.
        """
        margin, span = (last - first) // guess.OVERHANG, self.most - self.least
        low, high = first - margin - self.least, last + margin - self.most  # what it may lack
        fits = [
            (bits, -(-low >> bits) << bits, high >> bits << bits)
            for bits in range(max(self.width, 2), last.bit_length())
        ]
        fits = [each for each in fits if each[1] <= each[2]]
        if not fits or self.most >= first - margin:
            return None
        is_sure = len({lacked for each in fits for lacked in each[1:]}) == 1
        is_sure &= (high - low) * guess.LOW_BITS_ODDS <= 2 ** fits[0][0]
        if not is_sure or not (is_far or 2 * span >= last - first):
            raise UnwarpError(
                file,
                f"its counter fits in {self.width} bits and the evidence's in {last.bit_length()}, "
                "and nothing decides whether it holds only the low ones, or how many",
                "State the log's width with --bits, as 64 if it holds the whole counter.",
            )
        return FoundBits(min((bits % 8 > 0, bits) for bits, *_ in fits)[1])


def log_bits(
    log: Readings, spans: Sequence[tuple[int, int]], hz: Fraction, file: str, lead_ns: int | None
) -> int | None:
    """Return the width of a log's counter, if it shows that it is less than the evidence's.

    `spans` has the first and last reading of each run of the evidence. `lead_ns` is how long before
    those the host's trace begins, if there is one.
    """
    first, last = spans[0]
    if log.wraps and log.width < 64 and (len(spans) == 1 or max(map(max, spans)) >> log.width):
        return FoundBits(log.width)
    is_far = (first - log.most) * SECOND / hz > (guess.FAR_NS if lead_ns is None else lead_ns)
    if len(spans) > 1 or not (is_far or lead_ns is None):
        return None
    return log.low_bits(first, last, is_far, file)
