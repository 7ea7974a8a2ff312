"""Where embedded events come from: their stamps, and their steps on the way to the reference.

With these, `script/differences.js` bounds the time between any two as `rules.stamps` does.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any

import numpy as np

from unwarp.checks.times import TIMES_ONLY
from unwarp.clock.differences import Hop, follow
from unwarp.clock.segment import Placed
from unwarp.clock.ticks import ticks_ns
from unwarp.model import Ints, Records, Stream, later
from unwarp.report.html.events import Events
from unwarp.report.html.packing import small, wide
from unwarp.rules.clocks import Clocks
from unwarp.rules.stamps import Folders, Source
from unwarp.time import SECOND
from unwarp.values import frozen

#: Past this, further ways are left out, and the page says that `order` may prove more.
_MOST_STEPS = 500_000


@frozen
class Stamping:
    """What a command knows of the times before it changed them, and its output does not say."""

    twins: Mapping[Stream, Stream] = field(default_factory=dict)  # the same events, as stamped
    devices: frozenset[str] = frozenset()  # traces whose stamps are a bare counter
    recorded_ns: Mapping[str, int] = field(default_factory=dict)  # retimed traces' own origins


class _Ways:
    """A way is a list of hops, each with the row at which its stream's steps begin."""

    def __init__(self) -> None:
        self.slopes: list[list[float | None]] = []  # of each segment: the least and most ns a tick
        self.columns = [np.zeros((3, 0), np.int64)]
        self._hops: dict[tuple[object, str], int] = {}  # the number of each one's first segment
        self._rows = 0

    def _number(self, source: Source, hop: Hop) -> int:
        if (key := (source.folder, hop.name)) not in self._hops:
            self._hops[key] = len(self.slopes)
            for segment in (each for epoch in hop.clock_map.epochs for each in epoch.segments):
                _, least, most, _ = segment.limits.slopes(hop.clock_map.hz)
                self.slopes.append([least, most if np.isfinite(most) else None])
        return self._hops[key]

    def add(self, source: Source, events: Records) -> list[tuple[int, int]] | None:
        if self._rows + len(events) * len(source.route) > _MOST_STEPS:
            return None
        (steps, fits), way = source.followed(events), []
        for hop, ticks, segment in (step for step in steps if step.hop.name):
            way.append((number := self._number(source, hop), self._rows))
            known = np.where(fits & (segment >= 0), number + segment, -1)
            self.columns.append(np.array([ticks.earliest_ns, ticks.latest_ns, known]))
            self._rows += len(events)
        return way


def _routes(
    folders: Folders, sources: Mapping[int, Source], tables: Mapping[int, Records]
) -> tuple[dict[int, dict[str, Any]], dict[str, Any]]:
    """Return each moved stream's ways, and the steps and slopes to which they refer."""
    ways, clocks = _Ways(), {(each.folder, each.stamps.clock): each for each in sources.values()}
    numbers = {key: number for number, key in enumerate(clocks)}
    found: dict[int, dict[str, Any]] = {
        stream: {
            "clock": numbers[source.folder, source.stamps.clock],
            "route": None if source.doubt_ns else ways.add(source, tables[stream]),
        }
        for stream, source in sources.items()
    }
    for stream, source in sources.items():
        found[stream]["links"] = {
            numbers[key]: ways.add(own, tables[stream])
            for key, other in clocks.items()
            if other.folder == source.folder
            for own, _ in folders.ways(source, other)
            if own is not source
        }
    low, high, segment = np.hstack(ways.columns)
    steps = {"low": wide(low), "high": wide(high, low=low), "segment": small(segment)}
    return found, {"steps": steps, "slopes": ways.slopes}


def _from_twin(twin: Stream, events: Records) -> Ints:
    """Return the times of the same events, and give them their ticks."""
    times_ns, done = events["time_ns"].copy(), 0
    for batch in twin.batches(TIMES_ONLY):
        rows = slice(*events["position"].searchsorted([done, done + len(batch)]))
        own = batch.events.take(events["position"][rows] - done)
        times_ns[rows], events["ticks"][rows] = own["time_ns"], own["ticks"]
        done += len(batch)
    return times_ns


def _counted(source: Source, events: Records) -> Ints:
    """Return a counter's readings, without its wraps."""
    values = source.readings(events)
    if source.route[0].clock_map.limits.bits == 64:
        return values
    return follow(source.route, Placed(values, values, values), events["time_ns"])[0][0].ticks[0]


def _nominal(parts: Sequence[tuple[Source, Records]]) -> list[Ints]:
    """Time the streams of one counter at its nominal rate, from the first of their events."""
    counts = [_counted(*part) for part in parts]
    firsts = ((own["time_ns"][0], each[0]) for (_, own), each in zip(parts, counts, strict=True))
    (start_ns, start), tick_ns = min(firsts), float(SECOND / parts[0][0].route[0].clock_map.hz)
    elapsed_ns = (((each - start) * tick_ns).clip(-(2**61), 2**61) for each in counts)
    return [start_ns + each.astype(np.int64) for each in elapsed_ns]


def origins(events: Events, clocks: Clocks, stamping: Stamping) -> dict[str, Any]:
    """Return what the script knows of each stream that has events, and those events' stamps."""
    streams, folders, rows = clocks.streams, Folders(), dict(events.by_stream())
    tables = {number: events.table[own].copy() for number, own in rows.items()}
    sources = {n: s for n, own in tables.items() if (s := folders.source(streams[n], own))}
    stamped_ns, counters = events.table["time_ns"].copy(), defaultdict(list)
    for number, own in tables.items():
        stream, source = streams[number], sources.get(number)
        if twin := stamping.twins.get(stream):
            stamped_ns[rows[number]] = _from_twin(twin, own)
        elif (origin_ns := stamping.recorded_ns.get(stream.trace_name)) is not None:
            stamped_ns[rows[number]] = later(
                events.table["raw_ticks"][rows[number]].view("i8"), origin_ns
            )
        elif source:
            is_counter = source.fields or source.route[0].clock_map.hz != SECOND
            if is_counter or stream.trace_name in stamping.devices:
                counters[source.folder, source.stamps.clock].append(number)
            elif not source.doubt_ns:  # else nothing says from when its raw ticks count
                stamped_ns[rows[number]] = source.readings(own)
        own["ticks"] = own["raw_ticks"] if source else own["ticks"]
    for numbers in counters.values():
        times = _nominal([(sources[number], tables[number]) for number in numbers])
        for number, times_ns in zip(numbers, times, strict=True):
            stamped_ns[rows[number]] = times_ns
    routes, steps = _routes(folders, sources, tables)
    ticks = ticks_ns(streams)
    facts = {
        number: {
            "start": own.start,
            "label": "/".join(dict.fromkeys((streams[number].trace_name, streams[number].name))),
            "files": list(map(str, streams[number].files)),
            "source": int(clocks.sources[number]),
            "timeline": int(clocks.timelines[number]),
            "shift": str(clocks.shifts_ns[number]),
            "rest": str(clocks.rests_ns[number]),
            "tick": str(ticks[number]),
            "hasBounds": streams[number].has_bounds,
            "isEstimated": bool(clocks.estimated[number]),
            **routes.get(number, {}),
        }
        for number, own in rows.items()
    }
    stamps = np.concatenate([np.zeros(0, np.uint64), *(own["ticks"] for own in tables.values())])
    columns = {"stamp": wide(stamps, time=events.table["time_ns"], raw=events.table["raw_ticks"])}
    if (stamped_ns != events.table["time_ns"]).any():
        columns["stamped"] = wide(stamped_ns, time=events.table["time_ns"])
    is_one_clock = not clocks.sources.any() and not all(each.has_bounds for each in streams)
    return {"streams": facts, "columns": columns, "addsTicks": is_one_clock, **steps}
