"""Find a constant offset for each CPU from events that must be in order.

Each pair limits the difference of two offsets from one side. Shortest paths through those
limits give the tightest interval for every difference. As many CPUs as possible stay where
they are; each other one moves to the middle of its interval.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unwarp.decode.columns import Numbers, columns
from unwarp.decode.program import context_fields
from unwarp.model import Request, Stream, Trace
from unwarp.rules import Pairs, match

_OPEN = np.inf
Limits = NDArray[np.float64]  # [a, b]: the most that a's offset may exceed b's, in ns


@dataclass(frozen=True)
class Offset:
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


def _limits(links: Sequence[Pairs], cpus: NDArray[np.int64]) -> Limits:
    limits = np.full((cpus.max() + 1,) * 2, _OPEN)
    np.fill_diagonal(limits, 0)
    for pairs in links:
        usable = pairs.related()
        ends = cpus[pairs.first["stream"][usable]], cpus[pairs.second["stream"][usable]]
        apart = ends[0] != ends[1]
        np.minimum.at(limits, (ends[0][apart], ends[1][apart]), pairs.latencies_ns()[usable][apart])
    for via in range(len(limits)):
        limits = _through(limits, via)
    return limits


def _through(limits: Limits, via: int) -> Limits:
    return np.minimum(limits, limits[:, via, None] + limits[None, via, :])


def find_offsets(traces: Sequence[Trace], rules: Sequence[str]) -> dict[int, Offset]:
    """Return an offset for each stream that needs one, by its position among all streams.

    If no constant offsets satisfy every pair, there are none.
    """
    links = match(traces, rules)
    clocks = links[0].clocks
    numbers: dict[object, int] = {}
    keys = [
        (source, _cpu(s), i)
        for i, (s, source) in enumerate(zip(clocks.streams, clocks.sources, strict=True))
    ]
    cpus = np.array(
        [numbers.setdefault(key if key[1] is None else key[:2], len(numbers)) for key in keys]
    )
    limits = known = _limits(links, cpus)
    if (limits >= 0).all() or (np.diag(limits) < 0).any():
        return {}
    agrees = (limits >= 0) & (limits.T >= 0)
    involved = np.isfinite(np.minimum(limits, limits.T)).sum(axis=1) > 1
    anchor = int(np.argmax(agrees.sum(axis=1) * involved))
    chosen: dict[int, int] = {}
    for cpu in np.argsort(~agrees[anchor], kind="stable").tolist():
        least, most = -limits[anchor, cpu], limits[cpu, anchor]
        middle = (least + most) // 2 if max(-least, most) < _OPEN else np.clip(0, least, most)
        chosen[cpu] = 0 if least <= 0 <= most else int(middle)
        limits = limits.copy()
        limits[cpu, anchor], limits[anchor, cpu] = chosen[cpu], -chosen[cpu]
        limits = _through(_through(limits, cpu), anchor)

    def offset(cpu: int) -> Offset:
        sides = -known[anchor, cpu], known[cpu, anchor]
        return Offset(chosen[cpu], *(int(side) if np.isfinite(side) else None for side in sides))

    return {stream: offset(cpu) for stream, cpu in enumerate(cpus.tolist()) if chosen[cpu]}
