"""How long a clock shows one stamp. A stamp stands for any moment of that tick.

A format may declare the tick. Often it only shows in the values: microseconds written as
nanoseconds, a 32,768 Hz counter scaled to them, or a clock that counts timer interrupts.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from unwarp.guesses import evidence as guess
from unwarp.model import PLACED, Ints, Request, Stream
from unwarp.time import NO_TIME, SECOND


def plain_tick(stamps: Ints, unit_ns: int = 1) -> int:
    """Return the tick that the stamps of one clock show, rounded up, or else their unit."""
    gaps: Ints = np.sort(np.diff(np.sort(stamps[: guess.TICK_STAMPS])))
    gaps = gaps[(gaps >= 0) & (np.diff(gaps, prepend=-1) != 0)]
    unit_ns = max(unit_ns, _step(gaps))
    # Few stamps show a common rate, even once they are rounded to a coarse unit.
    for tick_ns in (SECOND / hz for hz in guess.TICK_HZ):
        ticks, chance = np.rint(gaps / tick_ns), 2 * (unit_ns + 1) / tick_ns
        is_plain = chance < 1 and chance ** np.count_nonzero(np.diff(ticks)) * guess.TICK_ODDS < 1
        # Gaps that all hold many such ticks are a timer's, and say nothing of its clock.
        is_plain &= int(np.gcd.reduce(ticks.astype(int))) ** min(len(gaps), 64) < guess.TICK_ODDS
        if is_plain and (abs(gaps - ticks * tick_ns) <= unit_ns + 1).all():
            return int(tick_ns) + 1 + unit_ns
    return unit_ns


def _step(gaps: Ints) -> int:
    """Return what rising, different gaps are all multiples of."""
    if len(gaps) < 2:
        return 1
    exact = int(np.gcd.reduce(gaps))
    is_irregular = len(gaps) >= guess.TICK_GAPS or np.diff(gaps).min() == exact
    if is_irregular and exact ** min(len(gaps) - 1, 64) >= guess.TICK_ODDS:
        return exact
    # The gaps of a tick that is not whole come in clusters, one tick apart.
    noise = max(guess.TICK_ROUNDING_NS, 0 if gaps[0] else int(gaps[1] * guess.TICK_STEERING))
    apart = np.diff(gaps, prepend=0)
    apart = apart[apart > noise]
    if not len(apart):
        return 1
    least = int(apart.min())
    alike = int(np.count_nonzero(apart <= least + 2 * noise))
    is_plain = (least // (4 * noise)) ** min(alike - 1, 64) >= guess.TICK_ODDS
    return least + 2 * noise if is_plain else 1


def ticks_ns(streams: Sequence[Stream]) -> list[int]:
    """Return each stream's tick. One with few events has that of its trace's others."""
    stamps = [_first_stamps(stream) for stream in streams]
    traces = defaultdict(list)
    for stream, own in zip(streams, stamps, strict=True):
        traces[stream.trace_name, stream.clock].append(own)
    shared = {
        (name, clock): plain_tick(np.unique(np.concatenate(each)), clock.tick_ns if clock else 1)
        for (name, clock), each in traces.items()
    }
    return [
        max(s.clock.tick_ns, plain_tick(own), shared[s.trace_name, s.clock]) if s.clock else 1
        for s, own in zip(streams, stamps, strict=True)
    ]


def _first_stamps(stream: Stream) -> Ints:
    """An event that was placed has an estimate for a time, and bounds that cover its tick."""
    stamps = np.empty(0, np.int64)
    if stream.clock and not any(each.gives_bounds for each in stream.retimings):
        events = 0
        for batch in stream.batches(Request(fields=False, window_bytes=1 << 16)):
            times_ns = batch.events["time_ns"][batch.events["flags"] & PLACED == 0]
            stamps = np.append(stamps, times_ns[times_ns != NO_TIME])
            if (events := events + len(batch)) >= guess.TICK_STAMPS:
                break
    return stamps[: guess.TICK_STAMPS]
