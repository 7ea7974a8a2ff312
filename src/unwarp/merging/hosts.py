"""Open a job's traces, and group them by clock.

Traces go together if their clocks have one identity, as the kernel and user traces of one boot
do, if an earlier merge put them on one timeline, or if the job says so. Clones of a running
virtual machine, and boards with one firmware, have one identity too; their messages give them away.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from unwarp.checks.counters import Counter
from unwarp.checks.diagnose import diagnose
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.formats import MARKERS, named, root_of
from unwarp.formats.find import open_traces
from unwarp.guesses import evidence as guess
from unwarp.merging.checking import Checked, checked
from unwarp.merging.job import Host, Job, TableHost
from unwarp.merging.nodes import Node
from unwarp.merging.same_clock import joined
from unwarp.model import TIMELINE_KEY, Stream, Trace
from unwarp.output import SIDE_FOLDER
from unwarp.retiming.shifts import Offset
from unwarp.rules import Joined, Order
from unwarp.rules.clocks import Clocks
from unwarp.rules.fields import suggestion
from unwarp.schema import derived_identity
from unwarp.threads import map_in_context
from unwarp.time import format_duration

_CLONED = Diagnosis(
    "clock-mismatch/cloned",
    Verdict.BENIGN,
    "Some hosts have one clock UUID, but not one clock.",
    "Clones of a running machine share a UUID, as do boards with one firmware. Checked: their "
    "traces are of one kind, and on one clock their messages would arrive before they left.",
    "Each was mapped as a host of its own. If they do count one clock, say --same-clock PATH.",
)


@dataclass
class Hosts:
    """`nodes` starts with the reference. `by_folder` has the first clock of each `Host`."""

    #: Each clock of each trace, by its name in the output. The reference comes first.
    checked: dict[str, Checked] = field(default_factory=dict)
    wholes: dict[str, Trace] = field(default_factory=dict)  # the traces that those are parts of
    nodes: list[Node] = field(default_factory=list)
    by_folder: dict[str, Node] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    idle: list[Path] = field(default_factory=list)  # the traces without a stream

    @property
    def inputs(self) -> list[Trace]:
        return [each.trace for each in self.checked.values()]

    def named(self, name: str | None) -> Node:
        """Return a host's clock, or without a name the reference."""
        known = self.by_folder | {node.name: node for node in self.nodes}
        if name is not None and name not in known:
            raise UnwarpError(None, f'no host is called "{name}"', suggestion(name, known, "hosts"))
        return known[name] if name else self.nodes[0]


def folder_name(wanted: str, taken: Collection[str]) -> str:
    """Return a name for a folder of the output that readers will look into."""
    stem = wanted.replace("/", "_").replace("\0", "_").lstrip(".") or "trace"
    name, number = stem, 1
    while name in taken or name in (SIDE_FOLDER, *MARKERS):
        number += 1
        name = f"{stem}-{number}"
    return name


def _traces_of(host: Host) -> list[Trace]:
    if isinstance(host, TableHost):
        from unwarp.formats.tabular import timed_trace

        return [timed_trace(host.timing)]
    return open_traces([host.path])


def _named(host: Host, traces: list[Trace], taken: Collection[str]) -> tuple[str, list[Trace]]:
    root = root_of(Path(host.path))
    folder = folder_name(host.name or root.absolute().resolve().name, taken)
    for trace in traces:
        trace.name = "/".join((folder, *(trace.path / trace.part).relative_to(root).parts))
        for stream in trace.streams:
            stream.trace_name = trace.name
            if not stream.clock:
                raise UnwarpError(trace.path, "its events have no time, so it cannot be merged")
    if not any(trace.streams for trace in traces) and (not taken or host.samples is not None):
        faults = (each.summary for each in diagnose(traces)[0].findings if each.verdict.is_bad)
        raise UnwarpError(root, "holds no events", next(faults, ""))
    return folder, traces


def clones(hosts: Sequence[Host], found: Hosts, links: Sequence[Joined]) -> set[str]:
    """Return the folders whose matched events refute the clock that an earlier one claims too."""
    folders = list(found.by_folder)
    suspects = {folder for folder, host in zip(folders, hosts, strict=True) if not host.same_clock}
    kinds = {
        trace.name: (trace.format, trace.environment.get("domain"))
        for trace in found.inputs
        if TIMELINE_KEY not in trace.environment
    }
    refuted = set()
    for pairs in (part for link in links if len(suspects) > 1 for part in link.evidence()):
        ends = np.column_stack([pairs.first["stream"], pairs.second["stream"]])
        for route in np.unique(ends[pairs.verdicts() == Order.REVERSED], axis=0):
            names = [pairs.clocks.streams[at].trace_name for at in route]
            own = {name.partition("/")[0] for name in names}
            if names[0] in kinds and kinds[names[0]] == kinds.get(names[1]) and len(own) > 1:
                refuted |= own if own <= suspects else set()
    firsts = {node: folder for folder, node in reversed(found.by_folder.items())}
    return refuted - set(firsts.values())


def _set_apart(folder: str, traces: Sequence[Trace]) -> None:
    for stream in (stream for trace in traces for stream in trace.streams):
        assert stream.clock
        identity = derived_identity(stream.clock.identity, folder)
        stream.clock = replace(stream.clock, identity=identity)


def _by_clock(trace: Trace) -> Iterator[Trace]:
    """Yield a trace for each clock of a trace, named after both if there are several."""
    groups: dict[int, list[Stream]] = defaultdict(list)
    for timeline, stream in zip(Clocks.of([trace]).timelines.tolist(), trace.streams, strict=True):
        groups[timeline].append(stream)
    names: list[str] = []
    for streams in groups.values():
        assert streams[0].clock
        names.append(folder_name(streams[0].clock.name, names))
        part = replace(trace, streams=streams, findings=trace.findings if len(names) == 1 else ())
        yield part.retimed(name=f"{trace.name}/{names[-1]}") if len(groups) > 1 else trace


def _parts(job: Job, cloned: Collection[str], found: Hosts) -> dict[str, tuple[Host, list[Trace]]]:
    """Open all the traces, and return each host with their parts, by its folder."""
    opened: dict[str, tuple[Host, list[Trace]]] = {}
    paths: set[Path] = set()
    wholes: dict[str, list[Trace]] = {}
    for host, traces in zip(job.hosts, map_in_context(_traces_of, job.hosts), strict=True):
        folder, traces = _named(host, traces, wholes)
        wholes[folder] = [trace for trace in traces if trace.streams]
        for trace in (trace for trace in traces if not trace.streams):
            found.findings += diagnose([trace])[0].findings  # damage may be why it has none
            found.idle.append(trace.path / trace.part)
    every = [trace for traces in wholes.values() for trace in traces]
    for name in dict.fromkeys(trace.format for trace in every):
        named(name).relate([trace for trace in every if trace.format == name])
    for host, (folder, traces) in zip(job.hosts, wholes.items(), strict=True):
        if twice := paths & (own := {trace.path.resolve() for trace in traces}):
            raise UnwarpError(min(twice), "is given twice")
        paths |= own
        if folder in cloned:
            _set_apart(folder, traces)
            found.findings.append(_CLONED.at(Place(str(host.path))))
        parts = [(part, trace) for trace in traces for part in _by_clock(trace)]
        found.wholes |= {part.name: trace for part, trace in parts}
        opened[folder] = host, [part for part, _ in parts]
    return opened


def _reference_first(opened: dict[str, tuple[Host, list[Trace]]], name: str | None) -> list[str]:
    """Return the folders, and put the reference's own traces in order too."""
    if name is None:
        return list(opened)
    known = {t.name: (folder, t) for folder, (_, traces) in opened.items() for t in traces}
    known |= {folder: (folder, traces[0]) for folder, (_, traces) in opened.items() if traces}
    fits = [name] if name in known else [each for each in known if each.endswith(f"/{name}")]
    # A machine may be in several files, or be all that one holds.
    clocks = {each: known[each][1].streams[0].clock for each in known}
    alike = {each: clock for each, clock in clocks.items() if clock and clock.name == name}
    if name not in known and len({clock.identity or each for each, clock in alike.items()}) == 1:
        fits = [next(iter(alike))]
    if len(fits) != 1:
        cause = f'{"several clocks are" if fits else "no clock is"} called "{name}"'
        raise UnwarpError("--reference", cause, suggestion(name, known, "clocks"))
    folder, trace = known[fits[0]]
    opened[folder][1].sort(key=lambda each: each is not trace)
    return sorted(opened, key=lambda each: each != folder)


def open_hosts(job: Job, cloned: Collection[str]) -> Hosts:
    """Return the hosts' clocks. A trace that is off its clock's first offset is moved to it."""
    found, limits = Hosts(), job.limits
    counter = Counter.parse(job.counter) if job.counter else None
    if counter and job.quotes_times:
        cause = "would move the hosts' events, but not the times that samples or fields quote"
        raise UnwarpError("--counter", cause, "A device's counter is stated by --hz and --bits.")
    opened = _parts(job, cloned, found)
    folders = _reference_first(opened, job.reference)
    for trace in (trace for folder in folders for trace in opened[folder][1]):
        found.checked[trace.name] = checked(trace, counter)
        found.findings += found.checked[trace.name].report.findings
    clocks, nodes, at = Clocks.of(found.inputs), dict[int, Node](), 0
    # A file may hold times on another's clock, which is still called after that other.
    leads = {traces[0].name for _, traces in opened.values() if traces}
    owners = [trace.name for trace in found.inputs for _ in trace.streams]
    pairs = zip(clocks.timelines.tolist(), owners, strict=True)
    homes = dict(reversed([(timeline, name) for timeline, name in pairs if name in leads]))
    for folder in folders:
        host, traces = opened[folder][0], [found.checked[t.name].trace for t in opened[folder][1]]
        if not traces:
            found.by_folder[folder] = next(iter(nodes.values()))
        alone = len(set(clocks.timelines[at : at + sum(len(t.streams) for t in traces)])) == 1
        for trace in traces:
            timeline, shift_ns = int(clocks.timelines[at]), int(clocks.shifts_ns[at])
            at += len(trace.streams)
            clock = trace.streams[0].clock
            assert clock
            if host.same_clock and nodes and timeline not in nodes:
                nodes[timeline] = nodes[0]
            if timeline not in nodes:
                own = host.limits or replace(limits, bits=64)
                name = homes.get(timeline, trace.name) if trace.streams[0].has_ties else trace.name
                nodes[timeline] = Node(folder if alone else name, own)
            node = nodes[timeline]
            node.notes += host.notes if isinstance(host, TableHost) else ()
            if host.same_clock and node.traces:
                first = found.checked[node.traces[0].name].trace
                stated_ns, doubts = joined(trace, first, node)
                shift_ns = shift_ns if stated_ns is None else stated_ns
                found.findings += doubts
            if abs(shift_ns) < guess.SAME_OFFSET_NS:
                shift_ns = 0
            else:
                node.notes.append(
                    f"{trace.name} counts the same clock from another offset, and was moved by "
                    f"{format_duration(shift_ns)}."
                )
            node.origins_ns[trace.name] = clock.to_ns(0) + shift_ns
            node.traces.append(
                trace.retimed(Offset(shift_ns) if shift_ns else None, timeline=node.name)
            )
            found.by_folder.setdefault(folder, node)
    found.by_folder = {folder: found.by_folder[folder] for folder in opened}
    found.nodes = list(dict.fromkeys(nodes.values()))
    found.nodes[0].notes += [f"{path} holds no events, and was left out." for path in found.idle]
    return found
