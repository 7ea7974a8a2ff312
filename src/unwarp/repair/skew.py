"""Find a constant offset for each CPU from events that must be in order.

Each pair limits the difference of two offsets from one side. Shortest paths through those
limits give the tightest interval for every difference. As many CPUs as possible stay where
they are; each other one moves to the middle of its interval.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from unwarp.decode.columns import Numbers, columns
from unwarp.decode.program import context_fields
from unwarp.guesses.kernels import SKEW_ROUNDS
from unwarp.model import Ints, Request, Stream, Trace
from unwarp.retiming.shifts import Offset
from unwarp.rules import Pairs, match
from unwarp.rules.clocks import Clocks
from unwarp.values import frozen

_OPEN = np.inf
Limits = NDArray[np.float64]  # [a, b]: the most that a's offset may exceed b's, in ns


@frozen
class Correction:
    """What to add to a stream's times. An open side is None."""

    ns: int
    least_ns: int | None
    most_ns: int | None


def _cpu(stream: Stream) -> int | None:
    batch = next(filter(len, stream.batches(Request(window_bytes=4096))), None)
    if batch is None:
        return None
    class_id = int(batch.events["class_id"][0])
    location = context_fields(batch.catalog[class_id]).get("cpu_id")
    found = columns(batch, class_id, np.zeros(1, np.int64), {"": location} if location else {})
    return next((int(c.values[0]) for c in found.values() if isinstance(c, Numbers)), None)


def _limits(links: Sequence[Pairs], cpus: Ints) -> Limits:
    limits = np.full((cpus.max() + 1,) * 2, _OPEN)
    np.fill_diagonal(limits, 0)
    for pairs in links:
        usable = pairs.related()
        ends = cpus[pairs.first["stream"][usable]], cpus[pairs.second["stream"][usable]]
        apart = ends[0] != ends[1]
        np.minimum.at(limits, (ends[0][apart], ends[1][apart]), pairs.latencies_ns()[usable][apart])
    return limits


def _moved(traces: Sequence[Trace], shifts_ns: Iterable[float]) -> list[Trace]:
    each = iter(shifts_ns)
    return [
        replace(trace, streams=[s.retimed(Offset(int(next(each)))) for s in trace.streams])
        for trace in traces
    ]


def _own_limits(traces: Sequence[Trace], cpus: Ints, moves_causes: bool) -> Limits | None:
    """Return those that the formats know, which are sure only once no effect precedes its cause.

    Until then either the causes are moved earlier, or the effects later.
    """
    shifts, unknown = np.zeros(cpus.max() + 1), _limits((), cpus)
    for _ in range(SKEW_ROUNDS):
        limits, moved = unknown.copy(), _moved(traces, shifts[cpus])
        numbers = dict(zip((s for t in moved for s in t.streams), cpus.tolist(), strict=True))
        for first, second, least_ns in (each for trace in moved for each in trace.latencies()):
            pair = numbers[first], numbers[second]
            limits[pair] = min(limits[pair], least_ns)
        if (limits >= 0).all():
            return limits + shifts[:, None] - shifts if (limits != unknown).any() else None
        limits = _closed(np.where(limits < 0, limits - 1, unknown))  # a tie would show no order
        if (np.diag(limits) < 0).any():
            break
        shifts += limits.min(axis=1) if moves_causes else -limits.min(axis=0)
    return None


def _closed(limits: Limits) -> Limits:
    return reduce(_through, range(len(limits)), limits)


def _through(limits: Limits, via: int) -> Limits:
    return np.minimum(limits, limits[:, via, None] + limits[None, via, :])


def find_offsets(traces: Sequence[Trace], rules: Sequence[str]) -> dict[int, Correction]:
    """Return an offset for each stream that needs one, by its position among all streams.

    If no constant offsets satisfy every pair, there are none.
    """
    links, clocks = match(traces, rules) if rules else (), Clocks.of(traces)
    numbers: dict[object, int] = {}
    keys = [
        (source, _cpu(s), i)
        for i, (s, source) in enumerate(zip(clocks.streams, clocks.sources, strict=True))
    ]
    cpus = np.array(
        [numbers.setdefault(key if key[1] is None else key[:2], len(numbers)) for key in keys]
    )
    ruled, sound = _limits(links, cpus), []
    for moves_causes in (True, False):
        if (own := _own_limits(traces, cpus, moves_causes)) is not None:
            found = _solved(np.minimum(ruled, own), cpus)
            moved = _moved(traces, (found[n].ns if n in found else 0 for n in range(len(cpus))))
            if not any(each.code == "causality" for trace in moved for each in trace.inspect()):
                sound.append(found)
    return min(filter(None, sound), key=len, default=None) or _solved(ruled, cpus)


def _solved(limits: Limits, cpus: Ints) -> dict[int, Correction]:
    limits = known = _closed(limits)
    if (limits >= 0).all() or (np.diag(limits) < 0).any():
        return {}
    agrees = (limits >= 0) & (limits.T >= 0)
    involved = np.isfinite(np.minimum(limits, limits.T)).sum(axis=1) > 1
    anchor = int(np.argmax(agrees.sum(axis=1) * involved))
    chosen: dict[int, int] = {}
    for cpu in np.lexsort((-agrees.sum(axis=1), ~agrees[anchor])).tolist():
        least, most = -limits[anchor, cpu], limits[cpu, anchor]
        middle = (least + most) // 2 if max(-least, most) < _OPEN else np.clip(0, least, most)
        chosen[cpu] = 0 if least <= 0 <= most else int(middle)
        limits = limits.copy()
        limits[cpu, anchor], limits[anchor, cpu] = chosen[cpu], -chosen[cpu]
        limits = _through(_through(limits, cpu), anchor)

    def offset(cpu: int) -> Correction:
        sides = -known[anchor, cpu], known[cpu, anchor]
        return Correction(
            chosen[cpu], *(int(side) if np.isfinite(side) else None for side in sides)
        )

    return {stream: offset(cpu) for stream, cpu in enumerate(cpus.tolist()) if chosen[cpu]}
