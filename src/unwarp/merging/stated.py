"""The evidence that a job names for a clock: trace events, a file, a column, or a saved map."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from unwarp import formats
from unwarp.clock import stored
from unwarp.clock.evidence import Evidence
from unwarp.clock.laps import Unwrapper
from unwarp.clock.segment import TIME
from unwarp.clock.ticks import plain_tick
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.guesses import evidence as guess
from unwarp.merging.frames import Frame, middle
from unwarp.merging.nodes import Link, Node
from unwarp.merging.trace_events import EventFields
from unwarp.model import Ints, Request
from unwarp.rules.clocks import Clocks
from unwarp.rules.occurrences import collect
from unwarp.time import SECOND, format_duration

if TYPE_CHECKING:
    from unwarp.tables.device import DeviceStream

SAMPLES_FORM = (
    "Name the counter and the host's times before and after the read, as in "
    "'app:clock_sample(ticks,before_ns,after_ns)', or the counter alone for an arrival."
)
_MOST_ARRIVALS = 200_000  # of a longer file, the quickest of each run of rows is kept

OTHER_CLOCK = Diagnosis(
    "clock-mismatch/other-clock",
    Verdict.UNEXPLAINED,
    "The host times in the evidence may not be on the trace's clock.",
    "Whether they are read as its raw clock or as the times that readers print, they lie far "
    "from the events that they should be near.",
    "Placed events are off by as much as the two clocks differ. Log the tracer's own clock: for "
    "LTTng, CLOCK_MONOTONIC.",
)


def from_events(text: str, node: Node, hosts: Sequence[Node]) -> list[Finding]:
    """Give a device the samples, or the arrivals, that one host's events hold."""
    owners = {trace.name: host for host in hosts for trace in host.traces}
    clocks = Clocks.of([trace for host in hosts for trace in host.traces])
    fields = EventFields.find(text, clocks.streams, [1, 3], SAMPLES_FORM)
    (found,) = collect(clocks, [fields.selection()])
    if not len(found):
        raise UnwarpError(f"'{text}'", "the event is declared, but was never recorded")
    stream, last = (clocks.streams[at] for at in found.events["stream"][[0, -1]])
    host, times_ns = owners[stream.trace_name], found.events["time_ns"]
    if len({owners[clocks.streams[at].trace_name] for at in np.unique(found.events["stream"])}) > 1:
        raise UnwarpError(
            f"'{text}'",
            f"more than one host recorded this event: {stream.trace_name}, {last.trace_name}",
            f"Name one host's, as in '{stream.trace_name}/{text}'.",
        )
    ticks, *window = found.keys.view(np.int64).T
    if not window:
        node.stated = (
            host,
            Evidence.arrivals(ticks, times_ns).over_ticks(_tick_ns(host)).named(text),
        )
        return []
    assert stream.clock
    raw = host.origins_ns[stream.trace_name], stream.clock.frequency
    frame = Frame.nearest(middle(window[1]), middle(times_ns), *raw)
    samples = Evidence.samples(ticks, *map(frame.to_ns, window))
    node.stated = host, samples.over_ticks(_declared_tick_ns(host)).named(text)
    lag_ns = middle(times_ns - frame.to_ns(window[1]))
    if -guess.SAMPLING_NS - _tick_ns(host) < lag_ns <= guess.FAR_FROM_EVENT_NS:
        return []
    side = "before" if lag_ns > 0 else "after"
    detail = f"A read typically ends {format_duration(abs(lag_ns))} {side} its own event."
    return [OTHER_CLOCK.at(Place(text, magnitude_ns=abs(lag_ns), detail=detail))]


def from_own_times(node: Node, host: Node) -> None:
    """Give retimed events the times at which their host recorded them, as arrivals."""
    parts = [
        Evidence.arrivals(node.readings(batch), batch.events["time_ns"])
        for trace in node.traces
        for stream in trace.streams
        for batch in stream.batches(Request())
    ]
    if not parts:
        raise UnwarpError(node.name, "the events to retime are declared, but were never recorded")
    whole = Evidence.combined(parts).over_ticks(_tick_ns(host))
    node.stated = host, replace(whole, row=np.arange(1, len(whole) + 1), source=node.name)


def from_column(
    stream: "DeviceStream", name: str, node: Node, host: Node, has_rate: bool
) -> list[Finding]:
    """Give a device the arrival times in a column of its own file, besides any samples."""
    other = node.link.parent if node.link else node.stated[0] if node.stated else host
    if other is not host:
        cause = f"its samples are on the clock of {other.name}, and its arrivals on {host.name}'s"
        raise UnwarpError(node.name, cause, f'In a job file, give it host = "{other.name}".')
    from unwarp.tables.timing import TimeColumn

    column, run = (
        TimeColumn(stream.table, name, formats.stated()),
        stream.rows // _MOST_ARRIVALS + 1,
    )
    parts, done, unwrap = [], 0, Unwrapper(node.limits.bits)
    for block, ticks in stream.stamped():
        part = Evidence.arrivals(ticks, column.ns(block))
        counts = unwrap(part.ticks)
        elapsed_ns, counts = part.after_ns - part.after_ns[0], counts - counts[0]
        tick_ns = float(SECOND / node.hz) if has_rate else elapsed_ns[-1] / max(counts[-1], 1)
        delays = elapsed_ns - counts * tick_ns
        runs = np.append(delays, np.full(-len(delays) % run, np.inf)).reshape(-1, run)
        quickest = np.arange(0, len(delays), run) + runs.argmin(axis=1)
        parts.append(replace(part, row=part.row + done)[quickest])
        done += len(block)
    arrivals = Evidence.combined(parts).named(stream.table.source.label)
    arrivals = arrivals.over_ticks(column.resolution_ns) if column.resolution_ns > 1 else arrivals
    frame, findings = _frame(arrivals.host_ns, host, arrivals.source)
    node.rough_ns = lambda: (frame.to_ns(column.ns(block)) for block, _ in stream.stamped())
    samples = node.stated
    _adopt(arrivals, node, host)
    if samples and node.stated:
        node.stated = host, Evidence.combined([samples[1], node.stated[1]])
    return findings


def is_saved_map(path: str | PathLike[str]) -> bool:
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return stored.FORMAT.encode() in file.read(256)


def from_file(path: str | PathLike[str], node: Node, host: Node) -> list[Finding]:
    """Give a clock the evidence or the map in a file."""
    if not is_saved_map(path):
        from unwarp.tables.evidence import read_evidence  # brings in pyarrow

        evidence, faults = read_evidence(path, formats.stated())
        return [*faults, *_adopt(evidence, node, host)]
    clock_map = stored.load(Path(path))
    epoch = clock_map.epochs[0]
    frame, findings = _frame(epoch.segments[0].knots[:, TIME], host, str(path))
    own = Frame(0)
    if not node.is_device:
        own, _ = _frame(np.array([epoch.origin + epoch.first]), node, str(path))
    node.hz, node.limits = clock_map.hz, clock_map.limits
    node.link = Link(host, clock_map, -own.origin_ns, frame.origin_ns)
    return findings


def _frame(values: Ints, host: Node, source: str) -> tuple[Frame, list[Finding]]:
    first_ns, value = host.first_ns(), int(values[0])
    frame = Frame.nearest(middle(values), first_ns, host.origin_ns)
    distance_ns = min(abs(frame.origin_ns + v - first_ns) for v in (value, middle(values)))
    if distance_ns <= guess.FAR_FROM_TRACE_NS:
        return frame, []
    detail = f"They are {format_duration(distance_ns)} from the start of {host.name}."
    return frame, [OTHER_CLOCK.at(Place(source, magnitude_ns=distance_ns, detail=detail))]


def _adopt(evidence: Evidence, node: Node, host: Node) -> list[Finding]:
    frame, findings = _frame(evidence.host_ns, host, evidence.source)
    ticks, tick_ns = evidence.ticks, 1
    if not node.is_device:
        own, more = _frame(ticks, node, evidence.source)
        ticks, findings = own.to_ns(ticks), findings + more
        tick_ns = plain_tick(ticks, _declared_tick_ns(node))
    before_ns, after_ns = frame.to_ns(evidence.before_ns), frame.to_ns(evidence.after_ns)
    rows = replace(evidence, ticks=ticks, before_ns=before_ns, after_ns=after_ns)
    node.stated = host, rows.over_ticks(_declared_tick_ns(host), tick_ns)
    return findings


def _tick_ns(host: Node) -> int:
    return max(host.ticks_ns().values(), default=1)


def _declared_tick_ns(host: Node) -> int:
    """A program may log finer times than the tracer writes, but none finer than the clock's."""
    return max((-(-SECOND // s.clock.frequency) for s in host.streams if s.clock), default=1)
