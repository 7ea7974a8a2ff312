"""See in the evidence that a counter's stated rate or width is wrong, and what it should be."""

import numpy as np

from unwarp.clock.epochs import signed
from unwarp.clock.evidence import Evidence
from unwarp.guesses import evidence as guess
from unwarp.time import SECOND


def steady_hz(rows: Evidence, stated_hz: float, error_ppm: float) -> float | None:
    """Return the counter's rate, if all along it is one that the limit forbids.

    The rows are one epoch's. A slew ends and a queue varies, so neither gives such a rate.
    """
    count = min(len(rows), guess.MOST_PROBES)
    if count < guess.FEWEST_PROBES or rows.ticks[0] == rows.ticks[-1]:
        return None
    ticks, host_ns = rows.ticks - rows.ticks[0], rows.host_ns - rows.host_ns[0]
    delays = host_ns - ticks * (host_ns[-1] / ticks[-1])
    parts = np.array_split(np.arange(len(rows)), count)
    probes = [part[np.argsort(delays[part])[len(part) // 2]] for part in parts]
    rates = np.diff(ticks[probes]) / np.maximum(np.diff(host_ns[probes]), 1) * SECOND
    stray = len(rates) // 8
    low, hz, high = np.sort(rates)[[stray, len(rates) // 2, -1 - stray]].tolist()
    is_steady = high - low < guess.RATE_SPREAD * min(abs(hz - stated_hz), hz)
    if not is_steady or abs(hz / stated_hz - 1) * 1e6 <= error_ppm:
        return None
    mean = float(np.ptp(ticks[probes]) / max(np.ptp(host_ns[probes]), 1) * SECOND)
    return mean if low <= mean <= high else hz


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
