"""Find out which clock stamped a merged stream, and the maps that lead from it to the reference.

`merge` says so in an index, which `docs/latencies.md` describes. The first release wrote only
the maps. One of those is believed for the events whose stored bounds it gives again.
Without an index or a map that opens, events have only their bounds.
"""

import json
import operator
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from unwarp.clock import saved_links, stored
from unwarp.clock.differences import Hop, Step, between, follow
from unwarp.clock.laps import ticks_near
from unwarp.clock.segment import Placed
from unwarp.clock.ticks import plain_tick
from unwarp.decode.columns import Numbers, by_class, columns
from unwarp.errors import UnwarpError
from unwarp.model import Ints, Mask, Records, Request, Stream, later
from unwarp.output import SIDE_FOLDER
from unwarp.rules.clocks import Clocks
from unwarp.rules.fields import find_field
from unwarp.rules.pairs import Order, Pairs
from unwarp.time import OPEN_EARLY, OPEN_LATE, SECOND
from unwarp.values import frozen

#: No clock may have this name, so no map has.
INDEX = Path(SIDE_FOLDER, f"{SIDE_FOLDER}.json")
FORMAT, VERSION = "unwarp-stamps", 1
_SLACK_NS = 2  # the rounding of an offset that is read off a map
_BLOCK = 1 << 18  # pairs at a time
_DAMAGE = (
    OSError,
    ValueError,
    LookupError,
    TypeError,
    ArithmeticError,
    RecursionError,
    UnwarpError,
)


class Stamps(NamedTuple):
    """How a stream's raw ticks give readings of its clock. A device's are those readings."""

    clock: str
    origin_ns: int = 0
    hz: int = SECOND
    tick_ns: int = 1


@frozen
class Source:
    folder: Path
    stamps: Stamps
    route: tuple[Hop, ...]
    fields: Mapping[str, str] | None = None  # that hold the counter of retimed events, by event
    doubt_ns: int = 0  # above 0 if the route was inferred: what that may add to a difference

    def readings(self, events: Records) -> Ints:
        """Return what their own clock showed at some events."""
        _, origin_ns, hz, _ = self.stamps
        seconds, ticks = np.divmod(events["raw_ticks"], np.uint64(hz))
        values: Ints = (seconds * np.uint64(SECOND) + ticks * np.uint64(SECOND) // hz).view(
            np.int64
        )
        values += origin_ns
        return values

    def followed(self, events: Records) -> tuple[list[Step], Mask]:
        """Return the steps of some events, and where their stored bounds bear those out."""
        values, (_, _, hz, tick_ns) = self.readings(events), self.stamps
        readings = Placed(values, values, values + (tick_ns - (hz == SECOND)))
        steps, (_, early_ns, late_ns) = follow(self.route, readings, events["time_ns"])
        earliest_ns, latest_ns = events["earliest_ns"], events["latest_ns"]
        has_early, has_late = earliest_ns != OPEN_EARLY, latest_ns != OPEN_LATE
        fits = (earliest_ns <= late_ns) & (early_ns <= latest_ns) & (has_early | has_late)
        is_same = _is_near(earliest_ns, early_ns) & _is_near(latest_ns, late_ns)
        fits &= is_same | (has_early & has_late & (not self.doubt_ns))
        for hop in self.route:
            if hop.has_choices:  # an undecided lap or epoch shows as wider bounds, unless open
                fits &= (earliest_ns >= later(early_ns, -_SLACK_NS)) & has_late
                fits &= latest_ns <= later(late_ns, _SLACK_NS)
                fits &= has_early | (not hop.clock_map.cuts)
        return steps, fits


def _is_near(one_ns: Ints, other_ns: Ints) -> Mask:
    return (later(one_ns, -_SLACK_NS) <= other_ns) & (other_ns <= later(one_ns, _SLACK_NS))


class Folders:
    """Reads each file once."""

    def __init__(self) -> None:
        self._map = cache(stored.load)
        self._links = cache(_links)
        self._index = cache(lambda path: json.loads(path.read_bytes()))
        self._counter = lru_cache(2)(_counter)

    def source(self, stream: Stream, events: Records) -> Source | None:
        """`events` are some of the stream's. Their raw ticks become those that the source reads."""
        source = self._source(stream, _with_raw_ticks(stream, events))
        if source and source.fields:
            counter = self._counter(stream, tuple(source.fields.items()))
            events["raw_ticks"] = counter[events["position"]]
        return source

    def _source(self, stream: Stream, events: Records) -> Source | None:
        if not stream.has_bounds or stream.is_moved:
            return None
        file = Path(str(stream.files[0])).resolve()
        with suppress(*_DAMAGE):
            for folder in file.parents:
                name = file.relative_to(folder)
                if (folder / INDEX).is_file():
                    return self._listed(folder, f"{name.as_posix()}/{stream.name}", name.parent)
                for clock in (each.as_posix() for each in name.parents[:-1]):
                    if (path := folder / SIDE_FOLDER / f"{clock}.json").is_file():
                        return _inferred(folder, Hop(clock, self._map(path)), events)
        return None

    def ways(self, one: Source, other: Source) -> Iterator[tuple[Source, Source]]:
        """Yield two sources as they were merged, and then by each link between their clocks."""
        yield one, other
        if one.stamps.clock != other.stamps.clock and not (one.doubt_ns or other.doubt_ns):
            for turn in (1, -1):
                child, parent = (one, other)[::turn]
                hop = self._links(one.folder).get((child.stamps.clock, parent.stamps.clock))
                if hop and child.route[1:2] != parent.route[:1]:
                    # The parent's route may lead through the child, so the hop takes no name.
                    linked = replace(child, route=(hop, *parent.route))
                    yield (linked, parent) if turn == 1 else (parent, linked)

    def _listed(self, folder: Path, stream: str, trace: Path) -> Source | None:
        index = self._index(folder / INDEX)
        if (index["format"], index["version"]) != (FORMAT, VERSION):
            return None
        clock, *numbers = index["stamps"].get(stream) or index["stamps"][trace.as_posix()]
        stamps, links, route = Stamps(clock, *map(_integer, numbers)), dict(index["links"]), []
        while link := links.pop(clock, None):
            clock_map = self._map(folder / SIDE_FOLDER / f"{clock}.json")
            route.append(Hop(clock, clock_map, *map(_integer, link[1:])))
            clock = link[0]
        is_sound = route and clock == index["reference"] and min(stamps[2:]) > 0
        fields = dict(index.get("fields", {}).get(trace.as_posix(), {}))
        return Source(folder, stamps, tuple(route), fields) if is_sound else None


#: The parts of a rule's pairs have the same clocks, and need the same maps.
_FOLDERS = WeakKeyDictionary[Clocks, Folders]()


def _links(folder: Path) -> dict[tuple[str, str], Hop]:
    with suppress(*_DAMAGE):
        return {link[:2]: Hop("", *link[2:]) for link in saved_links.load(folder)}
    return {}


def _integer(value: Any) -> int:
    return int(np.int64(operator.index(value)))


def _inferred(folder: Path, hop: Hop, events: Records) -> Source:
    """A host's raw ticks lack their offset, and a saved map may lack the reference's."""
    ticks, times_ns = events["raw_ticks"].view(np.int64), events["time_ns"]
    clock_map, tick_ns = hop.clock_map, 1
    if not hop.has_choices and clock_map.hz == SECOND:
        epoch, tick_ns = clock_map.epochs[0], plain_tick(ticks)
        offsets_ns = ticks_near(epoch, 1.0, times_ns) + epoch.origin - ticks
        hop = hop._replace(before_ns=int(np.sort(offsets_ns)[len(ticks) // 2]))
    elif not hop.has_choices:
        offsets_ns = times_ns - clock_map.apply(ticks).time_ns
        hop = hop._replace(after_ns=int(np.sort(offsets_ns)[len(ticks) // 2]))
    is_exact = clock_map.hz != SECOND  # ticks of another rate pass for no time
    return Source(
        folder, Stamps(hop.name), (hop,), None, 1 if is_exact else tick_ns + 2 * _SLACK_NS
    )


def _with_raw_ticks(stream: Stream, events: Records) -> Records:
    for retiming in stream.retimings:
        if (raw_ticks := retiming.raw_ticks(events["position"])) is not None:
            events["raw_ticks"] = raw_ticks
    return events


def _counter(stream: Stream, fields: tuple[tuple[str, str], ...]) -> NDArray[np.uint64]:
    """Return what each retimed event holds in its field. Its raw ticks are when it was recorded."""
    names, parts = dict(fields), []
    for batch in stream.batches(Request()):
        parts.append(np.zeros(len(batch), np.uint64))
        for class_id, rows in by_class(batch):
            event_class = batch.catalog[class_id]
            if at := find_field(event_class, [str(names.get(event_class.name))]):
                (column,) = columns(batch, class_id, rows, {"ticks": at}).values()
                parts[-1][rows] = column.values if isinstance(column, Numbers) else 0
    return np.concatenate(parts)


def narrowed(pairs: Pairs) -> tuple[Ints, Ints]:
    """Return the intervals of pairs, as far as what their ends share narrows them."""
    (least_ns, most_ns), streams = pairs.intervals_ns(), pairs.clocks.streams
    folders = _FOLDERS.setdefault(pairs.clocks, Folders())
    is_moved = np.array([stream.has_bounds for stream in streams])
    if not pairs.clocks.sources.any() and not is_moved.all():  # else the bounds cover the ticks
        rests_ns, verdicts = pairs.clocks.ticks_ns - 1, pairs.verdicts()
        least_ns = later(least_ns, -rests_ns[pairs.first["stream"]])
        most_ns = later(most_ns, rests_ns[pairs.second["stream"]])
        least_ns[(verdicts == Order.CERTAIN) & (least_ns < 0)] = 0
        most_ns[(verdicts == Order.REVERSED) & (most_ns > 0)] = 0
    for rows in _blocks(pairs, is_moved):
        ends = [side.take(rows) for side in (pairs.first, pairs.second)]
        one, other = (folders.source(streams[own["stream"][0]], own) for own in ends)
        if not (one and other and one.folder == other.folder):
            continue
        ends[1]["latest_ns"] = later(ends[1]["latest_ns"], -pairs.slack_ns[rows])
        for ahead, behind in folders.ways(one, other):
            if not (shared := len({h.name for h in ahead.route} & {h.name for h in behind.route})):
                continue
            (first, fits), (second, also) = ahead.followed(ends[0]), behind.followed(ends[1])
            low_ns, high_ns = between(first[-shared:], second[-shared:])
            doubt_ns = max(one.doubt_ns, other.doubt_ns)
            low_ns = np.maximum(later(low_ns, -doubt_ns), least_ns[rows])
            high_ns = np.minimum(later(high_ns, doubt_ns + pairs.slack_ns[rows]), most_ns[rows])
            fits &= also & (low_ns <= high_ns)
            least_ns[rows[fits]], most_ns[rows[fits]] = low_ns[fits], high_ns[fits]
    return least_ns, most_ns


def _blocks(pairs: Pairs, is_moved: Mask) -> Iterator[Ints]:
    """Yield the rows of pairs between the same two streams, both of which were moved."""
    firsts, seconds = pairs.first["stream"], pairs.second["stream"]
    rows = np.flatnonzero(is_moved.take(firsts) & is_moved.take(seconds) & pairs.related())
    routes = firsts[rows].astype(np.int64) * len(is_moved) + seconds[rows]
    order = np.argsort(routes, kind="stable")
    for own in np.split(rows[order], np.flatnonzero(np.diff(routes[order])) + 1):
        yield from (own[start : start + _BLOCK] for start in range(0, len(own), _BLOCK))
