"""Read each stream once more, for what its lane shows: events, packets and losses over time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unwarp.checks.framing import Framed
from unwarp.checks.survey import Survey
from unwarp.checks.times import TIMES_ONLY
from unwarp.finding import Place
from unwarp.model import Batch, Ints, Records, Stream, Trace
from unwarp.progress import Task
from unwarp.report.html.density import Density
from unwarp.threads import map_in_order
from unwarp.time import NO_TIME

MOST_LANES = 512
_BINS_IN_ALL, _MOST_BINS = 80_000, 4_096
_BINS_PER_SPAN = 16  # a lane keeps fewer packets and losses than bins

#: A file and a byte offset in it.
Spot = tuple[str, int]


class Span(NamedTuple):
    """Neighbouring packets, or losses, drawn as one."""

    begin_ns: int
    end_ns: int
    packets: int
    events: int


@dataclass
class Lane:
    """One stream, or all those for which there is no room."""

    label: str
    density: Density
    events: int = 0
    packet_count: int = 0
    packets: list[Span] = field(default_factory=list)
    losses: list[Span] = field(default_factory=list)


@dataclass
class Lanes:
    """All that the streams tell."""

    lanes: list[Lane] = field(default_factory=list)
    of_stream: dict[Stream, int] = field(default_factory=dict)
    names: Counter[str] = field(default_factory=Counter)  # how many events have each
    by_file: dict[str, int | None] = field(default_factory=dict)  # None if lanes share the file
    #: The distance in bytes to the nearest event, its time and its lane.
    nearest: dict[Spot, tuple[int, int, int]] = field(default_factory=dict)

    def locate(self, place: Place) -> tuple[int | None, int | None]:
        """Return a place's lane and time, as far as they are known."""
        if place.offset is None or (place.file, place.offset) not in self.nearest:
            return self.by_file.get(place.file), place.time_ns
        _, time_ns, lane = self.nearest[place.file, place.offset]
        return lane, time_ns if place.time_ns is None else place.time_ns

    def near(self, file: str) -> list[int]:
        """Return the lanes that read a file, or else those of the nearest folder around it."""
        path = Path(file)
        for folder in (path, *path.parents) if file else ():
            own = (n for s, n in self.of_stream.items() if s.files[0].is_relative_to(folder))
            if lanes := sorted(set(own)):
                return lanes
        return []


class _Work(NamedTuple):
    stream: Stream
    most_bins: int
    offsets: Mapping[int, Ints]  # that are asked about, by position in the stream's files


_Nearest = dict[Spot, tuple[int, int]]


def _spans(begins_ns: Ints, ends_ns: Ints, packets: Ints, events: Ints, most: int) -> list[Span]:
    """Join neighbours, those with the least time between them first, until `most` are left."""
    if not len(begins_ns):
        return []
    gaps = np.abs((begins_ns[1:] >> 1) - (ends_ns[:-1] >> 1))
    even = np.linspace(0, len(begins_ns), most // 2, endpoint=False).astype(np.int64)
    starts = np.union1d(even, np.argsort(-gaps, kind="stable")[: most // 2] + 1)
    columns = (
        np.minimum.reduceat(np.minimum(begins_ns, ends_ns), starts),
        np.maximum.reduceat(np.maximum(begins_ns, ends_ns), starts),
        *(np.add.reduceat(counts, starts) for counts in (packets, events)),
    )
    return list(map(Span, *(column.tolist() for column in columns)))


def _add_packets(lane: Lane, stream: Framed, packets: Records, events: Ints, most: int) -> None:
    lane.packet_count = len(packets)
    if not len(packets) or not packets["begin_bits"].all():
        return

    def sides(rows: Records) -> tuple[Ints, Ints]:
        closed = (rows["end_bits"] > 0) & (rows["end_ticks"] > 0)
        return rows["begin_ns"], np.where(closed, rows["end_ns"], rows["begin_ns"])

    lane.packets = _spans(*sides(packets), np.ones_like(events), events, most)
    ordered, dropped, skipped = stream.losses(packets)
    begins_ns, ends_ns = sides(ordered)
    rows = np.flatnonzero(dropped | skipped)
    # Events were dropped some time between two packets' ends, and packets between two packets.
    until_ns = np.where(dropped, ends_ns, begins_ns)[rows]
    lane.losses = _spans(ends_ns[rows - 1], until_ns, skipped[rows], dropped[rows], most)


def _note_nearest(nearest: _Nearest, work: _Work, batch: Batch) -> None:
    for file, wanted in work.offsets.items():
        if file not in batch.packets["file"]:
            continue
        events = batch.events
        own = (batch.packets["file"][events["packet"]] == file) & (events["time_ns"] != NO_TIME)
        offsets, times_ns = events["offset"][own].astype(np.int64), events["time_ns"][own]
        if not len(offsets):
            continue
        order = np.argsort(offsets, kind="stable")
        offsets, times_ns = offsets[order], times_ns[order]
        rows = (np.searchsorted(offsets, wanted, "right") - 1).clip(0)
        found = zip(np.abs(offsets[rows] - wanted).tolist(), times_ns[rows].tolist(), strict=True)
        name = str(work.stream.files[file])
        for offset, near in zip(wanted.tolist(), found, strict=True):
            nearest[name, offset] = min(near, nearest.get((name, offset), near))


def _read(work: _Work) -> tuple[Lane, Counter[str], _Nearest]:
    stream = work.stream
    lane, survey = Lane(stream.name, Density(work.most_bins)), Survey(stream)
    names: Counter[str] = Counter()
    nearest: _Nearest = {}
    for batch in stream.batches(TIMES_ONLY):
        survey.add(batch)
        times_ns, counts = batch.events["time_ns"], np.bincount(batch.events["class_id"])
        lane.density.add(times_ns[times_ns != NO_TIME])
        for class_id in np.flatnonzero(counts).tolist():
            names[batch.catalog[class_id].name] += int(counts[class_id])
        _note_nearest(nearest, work, batch)
    lane.events, (packets, tallies) = survey.events, survey.tables()
    if stream.clock and isinstance(stream, Framed):
        counts = tallies["count"].astype(np.int64)
        _add_packets(lane, stream, packets, counts, work.most_bins // _BINS_PER_SPAN)
    return lane, names, nearest


def read_lanes(
    traces: Sequence[Trace], places: Iterable[Place], executor: Executor | None = None
) -> Lanes:
    """Return the lanes. If there are too many, the streams that `places` name keep their own."""
    asked: defaultdict[str, set[int]] = defaultdict(set)
    for place in places:
        asked[place.file].update([] if place.offset is None else [place.offset])
    streams = [stream for trace in traces for stream in trace.streams]
    if len(streams) > MOST_LANES:
        streams.sort(key=lambda stream: not any(str(file) in asked for file in stream.files))
    most_bins = min(_BINS_IN_ALL // min(len(streams) or 1, MOST_LANES), _MOST_BINS)

    def work(stream: Stream) -> _Work:
        offsets = {at: asked.get(str(file)) for at, file in enumerate(stream.files)}
        wanted = {at: np.array(sorted(each), np.int64) for at, each in offsets.items() if each}
        return _Work(stream, most_bins, wanted)

    found, task = Lanes(), Task("drawing", len(streams))
    results = map_in_order(_read, map(work, streams), executor)
    for stream, (lane, names, nearest) in zip(streams, results, strict=True):
        if len(found.lanes) < MOST_LANES:
            if len(traces) > 1 and stream.trace_name != stream.name:
                lane.label = f"{stream.trace_name}/{stream.name}"
            found.lanes.append(lane)
        else:
            _fold(found.lanes[-1], lane, f"{len(streams) - MOST_LANES + 1:,} other streams")
        found.of_stream[stream] = number = len(found.lanes) - 1
        found.names.update(names)
        for file in map(str, stream.files):
            found.by_file[file] = number if found.by_file.get(file, number) == number else None
        for spot, near in nearest.items():
            found.nearest[spot] = min((*near, number), found.nearest.get(spot, (*near, number)))
        task.advance(1)
    return found


def _fold(into: Lane, lane: Lane, label: str) -> None:
    into.density.join(lane.density)
    into.label, into.packets = label, []
    into.events += lane.events
    into.packet_count += lane.packet_count
    if lost := sorted(into.losses + lane.losses):
        begins_ns, ends_ns, packets, events = np.array(lost).T
        most = into.density.most_bins // _BINS_PER_SPAN
        into.losses = _spans(begins_ns, ends_ns, packets, events, most)
