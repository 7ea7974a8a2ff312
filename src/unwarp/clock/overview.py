"""A map in a size fit for a chart, however much evidence it was made from."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from unwarp.clock.evidence import Evidence, Kind
from unwarp.clock.segment import Epoch, Placed, place
from unwarp.model import Floats, Ints
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND

_USED_ROWS, _REJECTED_ROWS = 1000, 200
_PROBES = 8  # for each point of a chart; the widest bounds among them are shown


class EvidenceRow(NamedTuple):
    """One row of evidence beside the map."""

    time_ns: int  # the map's estimate for the row's reading of the counter
    before_ns: int | None  # the row's readings of the reference, less that estimate
    after_ns: int | None
    kind: str  # sample, arrival, to_device, to_host, pair or usual
    used: bool


class Stretch(NamedTuple):
    """Points along one segment of a map."""

    time_ns: Ints
    offset_ns: Floats  # reference time less nominal counter time; 0 where the epoch begins
    rate_ppm: Floats  # positive if the counter runs fast
    below_ns: Floats  # the bounds less the estimate; infinite where a side is open
    above_ns: Floats


def sample_rows(
    epochs: Sequence[Epoch], hz: Fraction, used: Sequence[Evidence], rejected: Sequence[Evidence]
) -> tuple[EvidenceRow, ...]:
    """Return evenly spread rows, given those of each epoch."""
    sample = []
    for parts, most in ((used, _USED_ROWS), (rejected, _REJECTED_ROWS)):
        # An odd stride shows both directions of messages that alternate.
        stride, skip = -(-sum(map(len, parts)) // most) | 1, 0
        for epoch, part in zip(epochs, parts, strict=True):
            rows, skip = part[skip::stride], (skip - len(part)) % stride
            times = place(epoch.segments, hz, rows.ticks).time_ns
            columns = (c.tolist() for c in (times, rows.before_ns, rows.after_ns, rows.kind))
            sample += [
                EvidenceRow(
                    time_ns,
                    None if before == OPEN_EARLY else before - time_ns,
                    None if after == OPEN_LATE else after - time_ns,
                    Kind(kind).name.lower(),
                    parts is used,
                )
                for time_ns, before, after, kind in zip(*columns, strict=True)
            ]
    return tuple(sample)


def quick_trip_ns(rows: Sequence[EvidenceRow]) -> float:
    """Return the sum of a quick delay in each direction, which is infinite if one has no rows."""
    out = sorted(-row.before_ns for row in rows if row.before_ns is not None)
    back = sorted(row.after_ns for row in rows if row.after_ns is not None)
    return out[len(out) // 4] + back[len(back) // 4] if out and back else np.inf


def margins(placed: Placed) -> tuple[Floats, Floats]:
    """Return how far the bounds lie from the estimate, as negative and positive floats."""
    time_ns, earliest, latest = placed
    below = np.where(earliest == OPEN_EARLY, -np.inf, earliest - time_ns)
    return below, np.where(latest == OPEN_LATE, np.inf, latest - time_ns)


def spaced(first: int, last: int, count: int) -> Ints:
    """Return ticks evenly spread from `first` to `last`."""
    return first + np.linspace(0, last - first, count).astype(np.int64)


def stretches(epochs: Sequence[Epoch], hz: Fraction, points: int) -> list[Stretch]:
    """Return about `points` points over the evidence's span, and at least two for a segment."""
    tick_ns, found = float(SECOND / hz), []
    whole = sum(epoch.last - epoch.first for epoch in epochs) or 1
    for epoch in epochs:
        origin_ns = place(epoch.segments, hz, np.array([epoch.first])).time_ns[0]
        edges = [epoch.first, *(s.handover for s in epoch.segments[1:]), epoch.last + 1]
        for number, (first, stop) in enumerate(pairwise(edges)):
            segment, around = (
                epoch.segments[number],
                epoch.segments[max(number - 2, 0) : number + 3],
            )
            last = max(stop - 1, first)
            count = max(points * (last - first) // whole, 2)
            probes = spaced(first, last, count * _PROBES)
            below, above = margins(place(around, hz, probes))
            ticks = spaced(first, last, count)
            time_ns = segment.place(hz, ticks).time_ns
            # Over a millisecond at least, or the estimate's whole nanoseconds would show.
            # A tenth of a second hides them well, but would also blur a counter's halts.
            steady = 0 if segment.limits.halts else min(int(hz / 20), (last - first) // 16)
            half = max((last - first) // (2 * count), int(hz / 1000), steady, 1)
            elapsed = segment.place(hz, ticks + half).time_ns
            elapsed -= segment.place(hz, ticks - half).time_ns
            found.append(
                Stretch(
                    time_ns,
                    (time_ns - origin_ns) - (ticks - epoch.first) * tick_ns,
                    (2 * half * tick_ns / np.maximum(elapsed, 1) - 1) * 1e6,
                    below.reshape(count, -1).min(axis=1),
                    above.reshape(count, -1).max(axis=1),
                )
            )
    return found
