"""Repair a CTF trace. One that needs no edit is copied; any other is written anew.

Writing anew keeps contexts and payloads byte for byte, and makes headers, bounds, indexes and
metadata afresh. It also gives the trace a new UUID: readers would take a copy that kept the
old one for a chunk of the original.
"""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from unwarp import progress
from unwarp.checks.guessed import guesses_in
from unwarp.errors import UnwarpError
from unwarp.finding import Finding, Place, Verdict
from unwarp.formats.base import Rewrite
from unwarp.formats.copies import copy_files
from unwarp.formats.ctf.checks.loss import in_sequence, steady
from unwarp.formats.ctf.checks.packets import may_have_fallen
from unwarp.formats.ctf.metadata.content import Metadata
from unwarp.formats.ctf.metadata.encode import metadata_bytes
from unwarp.formats.ctf.read import damage
from unwarp.formats.ctf.read.index import index_file
from unwarp.formats.ctf.read.stream import CtfStream
from unwarp.formats.ctf.read.trace import METADATA, CtfTrace
from unwarp.formats.ctf.recording import is_unfinished
from unwarp.formats.ctf.write.index import write_index
from unwarp.formats.ctf.write.trace import TraceWriter
from unwarp.model import GUESSES_KEY, Batch, Catalog, Records, Request, Stream, Trace
from unwarp.native.recorder import recover
from unwarp.retiming.log import Log
from unwarp.retiming.order import sorting_of
from unwarp.schema import Clock
from unwarp.threads import map_in_order

_HARMLESS = (damage.SKIPPED_METADATA.id, damage.FOREIGN_STREAM.id)
_LOGGED = {
    "begin_ticks": ("timestamp_begin", "begin_bits"),
    "end_ticks": ("timestamp_end", "end_bits"),
    "discarded": ("events_discarded", "discarded_bits"),
    "sequence": ("packet_seq_num", "sequence_bits"),
}
_COPY_BYTES = 1 << 20


def _needs_edit(finding: Finding) -> bool:
    return finding.verdict != Verdict.LOSS and finding.id not in _HARMLESS


def _lacks_bounds(stream: Stream) -> bool:
    """babeltrace2 2.1 aborts on events that have times in packets that have none."""
    assert isinstance(stream, CtfStream)
    return stream.clock is not None and not stream.packets["begin_bits"].all()


def repair(rewrite: Rewrite) -> None:
    """Write each of the trace's folders to its target."""
    trace, clocks, log = rewrite.trace, rewrite.clocks, rewrite.log
    if not isinstance(trace, CtfTrace) and not is_unfinished(trace.path):
        raise UnwarpError(trace.path, "has no metadata yet", "Wait until its tracer has ended.")
    if not isinstance(trace, CtfTrace) or trace.path not in trace.folders:  # refused while it runs
        _finish(trace, rewrite.target(trace.path), log)
        return
    targets = {folder: rewrite.target(folder) for folder in trace.folders}
    edits = any(map(_needs_edit, rewrite.findings)) or any(map(_lacks_bounds, trace.streams))
    if not (clocks or trace.is_moved or edits):
        copy_files(trace, rewrite.target)
        return
    for finding in rewrite.findings:
        for place in finding.places if finding.id == damage.WILD_BEGIN.id else ():
            ticks = place.values["stated_ticks"], place.values["assumed_ticks"]
            log.add("packet", place, "timestamp_begin", *ticks, guess=True)
        for place in finding.places if finding.id == damage.ABSURD_STAMP.id else ():
            log.add("retime", place, "time_ns", None, None, True, events=place.values["count"])
    described = str(trace.path / METADATA)
    home = targets[trace.path]
    writer = TraceWriter(home, trace, purpose="fix")
    metadata = _with_clocks(writer.metadata, clocks)
    log.add("metadata", Place(described), "uuid", trace.metadata.identity, metadata.identity)
    for sentence in (*trace.metadata.malformed, *trace.metadata.dialect):
        log.add("metadata", Place(described), "dialect", sentence, None)
    for old, new in clocks.items():
        for name, value in asdict(new).items():
            if value != getattr(old, name):
                log.add("metadata", Place(described), f"clock.{name}", getattr(old, name), value)
    task = progress.Task("writing", sum(stream.size_bytes for stream in trace.streams))
    catalog = Catalog(writer.metadata.event_classes)
    write = partial(_write_stream, writer, catalog, home, targets, task)
    jobs = [(stream, rewrite.logs[stream.name]) for stream in trace.streams]
    deque(map_in_order(lambda job: write(*job), jobs), maxlen=0)
    if guesses := sum(each.guesses for each in (log, *rewrite.logs.values())):
        marks = {GUESSES_KEY: guesses + guesses_in(trace)}
        metadata = replace(metadata, environment={**metadata.environment, **marks})
    text = metadata_bytes(metadata, trace.metadata.version)
    for folder in trace.folders:
        targets[folder].mkdir(parents=True, exist_ok=True)
        (targets[folder] / METADATA).write_bytes(text)


def _finish(recording: Trace, target: Path, log: Log) -> None:
    """Write every committed event, with the C code that closing the recorder would have run."""
    recover(recording.path, target)
    detail = "Reservations that were never committed are counted as lost events."
    place = Place(str(recording.path), detail=detail)
    log.add("finish", place, "recording", "unfinished", "finished")


def _with_clocks(metadata: Metadata, clocks: Mapping[Clock, Clock]) -> Metadata:
    streams = {
        each: replace(each, clock=clocks.get(each.clock, each.clock)) if each.clock else each
        for each in metadata.stream_classes
    }
    return replace(
        metadata,
        stream_classes=tuple(streams.values()),
        event_classes=tuple(
            replace(e, stream_class=streams[e.stream_class]) for e in metadata.event_classes
        ),
        clocks=tuple(clocks.get(clock, clock) for clock in metadata.clocks),
    )


def _mended_counters(packets: Records) -> dict[str, np.ndarray[tuple[int], np.dtype[np.uint64]]]:
    """Return the two running counters of each packet, without their glitches."""
    ordered, counters = in_sequence(packets), {}
    for name in ("discarded", "sequence"):
        if bits := int(packets[f"{name}_bits"][0]):
            counters[name] = (steady(ordered[name], bits)[0] & np.uint64(2**bits - 1)).reshape(-1)
    return counters


def _write_stream(
    writer: TraceWriter,
    catalog: Catalog,
    home: Path,
    targets: Mapping[Path, Path],
    task: progress.Task,
    stream: Stream,
    log: Log,
) -> None:
    assert isinstance(stream, CtfStream)
    packets, counters = stream.packets, _mended_counters(stream.packets)

    def batches() -> Iterator[Batch]:
        for batch in stream.batches(Request()):
            for name, values in counters.items():
                batch.packets[name] = values[batch.packets["number"]]
            task.advance(batch.size_bytes)
            yield batch

    path = writer.write_stream(stream.name, batches())
    written = index_file(path, writer.metadata, catalog)
    for repeat in stream.repeats:
        place = Place(str(stream.files[repeat["file"]]), int(repeat["offset"]))
        log.add("drop", place, "repeated_packet", int(repeat["size"]), 0)
    if len(written.packets) != len(packets):
        log.add("packet", Place(str(stream.files[0])), "count", len(packets), len(written.packets))
        return
    sorting = sorting_of(stream)
    _log_packets(log, stream, written.packets, bool(sorting and sorting.is_guess))
    homes = [targets[file.parent] / file.name for file in stream.files]
    if homes != [path]:
        _deal_out(
            path,
            written.packets,
            packets["file"],
            homes,
            (written.stream_class.id, written.stream_id or 0),
        )


def _log_packets(log: Log, stream: CtfStream, written: Records, guess: bool) -> None:
    begins, ends = stream.packets["begin_ticks"], stream.packets["end_ticks"]
    if len(ends) and (begins < ends).all() and not stream.is_moved:
        # Where events leave sound bounds by more than the stream lasts, a stamp may be to blame.
        guess |= int(written["end_ticks"].max()) > 2 * int(ends.max()) - int(begins.min())
    guess |= not stream.is_moved and bool(may_have_fallen(stream, stream.packets).any())
    for column, (name, width) in _LOGGED.items():
        stated = stream.packets[width] > 0
        added = (written[width] > 0) & ~stated & name.startswith("timestamp")
        for row in np.flatnonzero(added | (stated & (stream.packets[column] != written[column]))):
            packet = stream.packets[row]
            place = Place(str(stream.files[packet["file"]]), int(packet["offset"]))
            old = int(packet[column]) if stated[row] else None
            log.add("packet", place, name, old, int(written[column][row]), guess)


def _deal_out(
    path: Path, packets: Records, files: np.ndarray, homes: Sequence[Path], ids: tuple[int, int]
) -> None:
    """Split a stream that was written as one file into the files that it came from."""
    (path.parent / "index" / f"{path.name}.idx").unlink(missing_ok=True)
    with path.open("rb") as whole:
        path.unlink()
        for number, home in enumerate(homes):
            own = packets[files == number]
            home.parent.mkdir(parents=True, exist_ok=True)
            with home.open("xb") as part:
                size = int(own["size"].sum())
                for done in range(0, size, _COPY_BYTES):
                    part.write(whole.read(min(_COPY_BYTES, size - done)))
            if len(own) and own["begin_bits"].all():
                own["offset"] -= own["offset"][0]
                write_index(home, own, *ids)
