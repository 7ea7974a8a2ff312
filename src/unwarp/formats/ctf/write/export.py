"""Write traces of any format as CTF 1.8, with the times that they have.

CTF time cannot go back inside a stream, so a stream in which it does is sorted, and that is
said. A stream is the unit of work, because it becomes one file.
"""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from unwarp.checks.diagnose import surveys_of
from unwarp.errors import UnwarpError
from unwarp.finding import Finding
from unwarp.formats.ctf.read.trace import CtfTrace
from unwarp.formats.ctf.write.trace import TraceWriter, nanosecond_clock
from unwarp.model import Batch, Request, Stream, Trace
from unwarp.progress import Task
from unwarp.threads import map_in_order, thread_count
from unwarp.time import NO_TIME
from unwarp.timeline.pieces import Reader, Reading
from unwarp.timeline.selection import Selection
from unwarp.timeline.sorting import dips_in, sorted_batches
from unwarp.values import frozen


@frozen
class _Job:
    writer: TraceWriter
    stream: Stream
    selection: Selection
    read: Reader
    scratch: Path | None  # where to sort, if the stream needs it
    #: Only for threads of this process: how they show progress, and how they are told to stop.
    local: tuple[Task, threading.Event] | None


def _write_stream(job: _Job) -> tuple[int, bool, list[Finding]]:
    """Return the number of events, whether sorting moved any, and the faults met."""
    stream, selection, count = job.stream, job.selection, 0
    last_ns, moved = NO_TIME, False
    findings: list[Finding] = []

    def chosen() -> Iterator[Batch]:
        nonlocal count, last_ns, moved
        for batch in job.read(stream, selection.request(Request()), findings.append):
            kept = selection.apply(batch)
            if job.scratch:
                times = np.append(last_ns, kept.events["time_ns"])
                last_ns, moved = int(times[-1]), moved or bool((times[1:] < times[:-1]).any())
            count += len(kept)
            yield kept
            if job.local:
                job.local[0].advance(batch.size_bytes)

    def watched(batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if job.local and job.local[1].is_set():
                raise InterruptedError
            yield batch

    batches = watched(chosen())
    if job.scratch:
        dips = dips_in(watched(selection.read(stream, Request(fields=False))))
        batches = watched(sorted_batches(batches, job.scratch, dips))
    job.writer.write_stream(stream.name, batches)
    return count, moved, findings


def _writer(folder: Path, trace: Trace, earliest_ns: int, remarks: list[str]) -> TraceWriter:
    clock = next((stream.clock for stream in trace.streams if stream.clock), None)
    # Other formats have one clock, whose offsets and rates their readers have applied.
    new = None if isinstance(trace, CtfTrace) or not clock else nanosecond_clock(clock, earliest_ns)
    computed = any(stream.has_bounds and not stream.catalog.has_bounds for stream in trace.streams)
    writer = partial(TraceWriter, folder, trace, clock=new, bounds=computed, purpose="export")
    try:
        return writer(version=1)
    except UnwarpError as error:
        remarks.append(f"{trace.name} is written as CTF 2: {error.place}: {error.cause}")
        return writer(version=2)


def write_ctf(
    folder: Path, traces: Sequence[Trace], reading: Reading, executor: Executor | None
) -> tuple[int, list[str]]:
    """Write a new folder. Return the number of events, and what its reader should know."""
    surveys = dict(zip(reading.streams, surveys_of(reading.streams, executor), strict=True))
    task = Task("exporting", sum(stream.size_bytes for stream in reading.streams))
    stop, jobs, count = threading.Event(), [], 0
    remarks: list[str] = []
    for trace in traces:
        earliest_ns = min((ns for each in trace.streams for ns in surveys[each].span_ns), default=0)
        own = folder / trace.name if len(traces) > 1 else folder
        writer = _writer(own, trace, earliest_ns, remarks)
        writer.close()
        for stream in trace.streams:
            # A survey passes over the steps back that another format's own rules excuse.
            suspect = surveys[stream].steps_back or not isinstance(trace, CtfTrace)
            places = (folder if suspect else None, None if executor else (task, stop))
            jobs.append(_Job(writer, stream, reading.selection, reading.read, *places))
    reordered = []
    with ExitStack() as stack:
        pool = executor or stack.enter_context(ThreadPoolExecutor(thread_count()))
        stack.callback(stop.set)
        results = map_in_order(_write_stream, jobs, pool, len(jobs))
        for job, (written, moved, findings) in zip(jobs, results, strict=True):
            count += written
            reordered += [job.stream.name] * moved
            task.advance(job.stream.size_bytes if executor else 0)
            for finding in findings:
                reading.report(finding)
    if reordered:
        remarks.append(
            f"time steps back in {', '.join(reordered[:3])}{' and more' * (len(reordered) > 3)}, "
            "which CTF does not allow, so the events were sorted by their times. If `unwarp check` "
            "finds that a clock stepped, run `unwarp fix` first."
        )
    return count, remarks
