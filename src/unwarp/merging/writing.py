"""Write the placed traces, and the maps beside them."""

import concurrent.futures
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

from unwarp import formats
from unwarp.clock import saved_links, stored
from unwarp.errors import UnwarpError
from unwarp.finding import Finding
from unwarp.formats.base import Rewrite, universal
from unwarp.formats.copies import write_copy
from unwarp.merging.index import write_index
from unwarp.merging.inputs import Inputs
from unwarp.merging.job import Job
from unwarp.merging.nodes import Node
from unwarp.merging.placing import Placing, Tally
from unwarp.model import TIMELINE_KEY, Batch, Request, Retiming, Stream, Trace
from unwarp.output import SIDE_FOLDER
from unwarp.progress import Task
from unwarp.retiming.order import Sorted
from unwarp.schema import derived_identity
from unwarp.threads import map_in_order, thread_count
from unwarp.values import frozen

_TASKS_PER_WORKER = 2


@frozen
class Counted(Retiming):
    """Changes nothing, and shows how many events have passed."""

    task: Task
    moves = False

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        for batch in stream.batches(request):
            yield batch
            self.task.advance(len(batch))


@frozen
class _Part:
    """What one clock has to write as CTF."""

    way: Sequence[Node]  # from the reference, so that pickling it never recurses far
    placing: Placing
    folder: Path
    traces: Sequence[tuple[Trace, int | None, int, bool]]  # the arguments of `Universal.take`

    @property
    def placings(self) -> Sequence[Placing]:
        return [self.placing]

    def write(self, counted: Counted | None = None) -> None:
        node = self.placing.node
        for trace, zero_ns, first_ns, bounds in self.traces:
            universal().take(
                self.folder / trace.name, trace.retimed(counted), zero_ns, first_ns, bounds
            )
        if node.link:
            path = self.folder / SIDE_FOLDER / f"{node.name}.json"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(stored.dumps(node.link.clock_map), "utf-8")


@frozen
class _Copy:
    """One trace to write in its own format."""

    way: Sequence[Node]
    placings: Sequence[Placing]  # of its clocks
    target: Path
    trace: Trace
    findings: Sequence[Finding]

    def write(self, counted: Counted | None = None) -> None:
        write_copy(Rewrite(self.trace.retimed(counted), lambda _: self.target, self.findings))


def _placed_streams(parts: Sequence[_Part | _Copy]) -> list[tuple[Placing, Stream]]:
    placings = dict.fromkeys(placing for part in parts for placing in part.placings)
    return [(placing, stream) for placing in placings for stream in placing.node.streams]


def _write_all(parts: Sequence[_Part | _Copy]) -> list[Tally | None]:
    for part in parts:
        part.write()
    return [placing.tallies.get(stream) for placing, stream in _placed_streams(parts)]


def _write_away(parts: Sequence[_Part | _Copy], executor: Executor, task: Task) -> None:
    """Each task carries the whole network, so there are few."""
    count = min(_TASKS_PER_WORKER * getattr(executor, "_max_workers", thread_count()), len(parts))
    shares = [parts[at::count] for at in range(count)]
    for share, tallies in zip(
        shares, map_in_order(_write_all, shares, executor, count), strict=True
    ):
        for (placing, stream), tally in zip(_placed_streams(share), tallies, strict=True):
            if tally:
                placing.tallies[stream] = tally
                task.advance(tally.events)


def _way(placings: Sequence[Placing]) -> list[Node]:
    return [link.parent for each in placings for link in list(each.node.chain())[::-1]]


def kept_in_kind(job: Job, inputs: Inputs) -> set[Trace]:
    """Return the traces that are written in their own formats. The others are converted."""
    if job.to not in (None, "ctf", "same"):
        raise UnwarpError("--to", f'"{job.to}" is neither ctf nor same')
    kept, wholes = set(), inputs.hosts.wholes
    sources = {t.path for node in inputs.nodes for t in node.traces if t.name not in wholes}
    for trace in wholes.values():
        own = formats.named(trace.format)
        if own is universal() or job.to == "ctf" or not (job.to or own.merges_in_kind):
            continue
        if trace.is_writable and trace.path not in sources:
            kept.add(trace)
        elif job.to:
            why = "it gives events to --retime" if trace.is_writable else "that is only read"
            raise UnwarpError(trace.path, f"cannot keep its format: {why}", "Leave out --to.")
    return kept


def write(
    folder: Path,
    inputs: Inputs,
    placings: Sequence[Placing],
    kept: set[Trace],
    executor: Executor | None,
) -> None:
    """Write every clock's traces and its map. The executor gets all but the devices."""
    hosts, checked = inputs.hosts, inputs.hosts.checked
    # Rough times may put rising readings in any lap.
    lapped = {node.name for node in inputs.nodes if node.rough_ns and node.limits.bits < 64}
    ordered: set[Stream] = {s for s in inputs.files if s.is_ordered and s.name not in lapped}
    events = sum(s.rows for s in inputs.files) + sum(e.report.events for e in checked.values())
    first, earliest_ns = hosts.inputs[0], inputs.nodes[0].first_ns()
    clock = first.streams[0].clock
    timeline = first.environment.get(TIMELINE_KEY) or (clock and clock.identity)
    timeline = str(timeline or derived_identity(first.name, earliest_ns, events))
    counted = Counted(Task("writing", events))
    placed = defaultdict[Trace, list[tuple[Placing, Stream]]](list)
    if executor and isinstance(executor, concurrent.futures.ProcessPoolExecutor):
        executor = None  # writing is mostly C, so threads do as well and need no copy of the maps
    here, away = list[_Part | _Copy](), list[_Part | _Copy]()
    for placing in placings:
        node, traces = placing.node, []
        for trace in placing.traces(timeline):
            if (whole := hosts.wholes.get(trace.name)) and whole in kept:
                placed[whole] += [(placing, stream) for stream in trace.streams]
                continue
            own = checked.get(trace.name)
            known, sort = own.ordered if own else ordered, Sorted(folder.absolute())
            streams = [s if s.original in known else s.retimed(sort) for s in trace.streams]
            trace = replace(trace, streams=streams)
            zero_ns = None if node.link else node.origins_ns[trace.name]
            own_ns = own.report.first_ns if own and not node.link else None
            first_ns, bounds = earliest_ns if own_ns is None else own_ns, bool(node.link) or not own
            traces.append((trace, zero_ns, first_ns, bounds))
        part = _Part(_way([placing]), placing, folder.absolute(), traces)
        (away if executor and traces and not node.is_device else here).append(part)
    for whole, pairs in placed.items():
        by_name, movers = {s.name: s for _, s in pairs}, list(dict.fromkeys(p for p, _ in pairs))
        trace = whole.retimed(timeline=timeline)
        trace.streams = [by_name[stream.name] for stream in whole.streams]
        reports = (each.report for name, each in checked.items() if hosts.wholes[name] is whole)
        findings = [finding for report in reports for finding in report.findings]
        copy = _Copy(_way(movers), movers, folder.absolute() / whole.name, trace, findings)
        (away if executor and not movers[0].node.is_device else here).append(copy)
    if executor and away:
        _write_away(away, executor, counted.task)
    list(map_in_order(lambda part: part.write(counted), here))
    write_index(folder, inputs.nodes, hosts.wholes, kept)
    links = [
        saved_links.SavedLink(
            node.name, link.parent.name, link.clock_map, link.before_ns, link.after_ns
        )
        for node in inputs.nodes
        for link in node.links
    ]
    saved_links.save(folder, links)
