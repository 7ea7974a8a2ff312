"""Write a timeline as one Perfetto trace.

Perfetto drops events with a negative time, and needs a time for every event. It also knows
one set of threads and CPUs. What has to change for that is returned as remarks.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unwarp.errors import UnwarpError
from unwarp.model import Batch, Stream, Trace
from unwarp.rules import Pairs
from unwarp.rules.clocks import Clocks
from unwarp.time import NO_TIME, format_seconds
from unwarp.timeline.merge import joint_catalog
from unwarp.timeline.pieces import PieceMapper, Worker
from unwarp.timeline.selection import Selection
from unwarp.writers.perfetto import wire
from unwarp.writers.perfetto.chains import Link, marks_of
from unwarp.writers.perfetto.machines import Machines
from unwarp.writers.perfetto.meaning import Vocabulary, names_threads
from unwarp.writers.perfetto.steps import Steps
from unwarp.writers.perfetto.tracks import NegativeTimeError, Tracks

_TID_STEP, _CPU_STEP = 10_000_000, 100  # Linux has at most 4,194,304 threads
_MOST_AHEAD = 6  # pieces; steps are large, and one process writes them all
_MOST_HOSTS = 200  # whose thread ids then fit 31 bits
_LTTNG_PRIORITY_OFFSET = 100  # which its sched_switch subtracts


def _origins(traces: Sequence[Trace]) -> tuple[NDArray[np.int32], list[str]]:
    """Return a `struct origin` for each stream, and a remark for each host that is renumbered."""
    hosts = zip(Clocks.of(traces).sources.tolist(), Machines(traces).ids, strict=True)
    places: dict[int, int] = {}
    origins, remarks = [], []
    for number, trace in enumerate(traces):
        catalogs = {id(stream.catalog): stream.catalog for stream in trace.streams}.values()
        has_threads = any(names_threads(each) for catalog in catalogs for each in catalog)
        lttng = trace.environment.get("tracer_name") == "lttng-modules"
        for _, (host, machine) in zip(trace.streams, hosts, strict=False):
            if has_threads and host not in places:
                places[host] = place = len(places) % _MOST_HOSTS
                if place:
                    remarks.append(
                        f"{trace.name} is from another host: its thread and process ids are shown "
                        f"plus {place * _TID_STEP:,}, its scheduled CPUs plus {place * _CPU_STEP}"
                    )
            place = places.get(host, 0)
            moves = place * _TID_STEP, place * _CPU_STEP, _LTTNG_PRIORITY_OFFSET * lttng
            origins.append((host, *moves, machine, number))
    return np.array(origins, np.int32).reshape(-1, 6), remarks


def _least_time(_: Sequence[Stream]) -> Worker[int]:
    def least(batches: Iterable[Batch]) -> int:
        times = (batch.events["time_ns"] for batch in batches)
        return min((int(own.min(initial=0, where=own != NO_TIME)) for own in times), default=0)

    return least


def write_perfetto(
    path: Path,
    traces: Sequence[Trace],
    selection: Selection,
    map_pieces: PieceMapper,
    matched: Sequence[Pairs],
) -> tuple[int, list[str]]:
    """Write the file. Return the number of events, and what its reader should know."""
    streams = [stream for trace in traces for stream in trace.streams]
    vocabulary = Vocabulary(joint_catalog(streams)[0])
    links = [Link.of(pairs, selection) for pairs in matched]
    origins, remarks = _origins(traces)

    def write(shift_ns: int) -> Tracks:
        with path.open("wb", buffering=0) as file:
            machines = Machines(traces)
            tracks = Tracks(file, streams, origins, marks_of(links), shift_ns, machines)
            tracks.write(wire.first_packet(vocabulary.event_ids, vocabulary.argument_ids))
            tracks.write(b"".join(machines.first_packets(vocabulary.argument_ids, shift_ns)))
            if shift_ns:
                shift = f"every time is shifted by +{format_seconds(shift_ns)} s"
                tracks.new_track(f"unwarp: {shift}")
            for pages in map_pieces(partial(Steps, origins), _MOST_AHEAD):
                for page in pages:
                    tracks.add(page)
            for link in links:
                link.write(tracks, shift_ns)
            tracks.finish()
        if shift_ns:
            remarks.append(f"Perfetto drops negative times, so {shift}")
        return tracks

    least_ns = min((link.least_ns for link in links), default=0)
    try:
        tracks = write(-least_ns)
    except NegativeTimeError:
        try:
            tracks = write(-min(least_ns, *map_pieces(_least_time)))
        except NegativeTimeError:
            cause = "the times span more than the 292 years that Perfetto can hold"
            raise UnwarpError(None, cause, "`unwarp check` shows which are wrong.") from None
    if tracks.untimed:
        remarks.append(
            f"{tracks.untimed:,} events have no time; they are shown in order, 1 us apart from 0"
        )
    return tracks.events, remarks
