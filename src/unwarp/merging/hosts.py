"""Open a job's traces, and group them by clock.

Traces go together if their clocks have one identity, as the kernel and user traces of one boot
do, if an earlier merge put them on one timeline, or if the job says so. Clones of a running
virtual machine, and boards with one firmware, have one identity too; their messages give them away.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from unwarp.clock.limits import Limits
from unwarp.errors import UnwarpError
from unwarp.finding import Diagnosis, Finding, Place, Verdict
from unwarp.formats import MARKERS, root_of
from unwarp.formats.find import open_traces
from unwarp.merging.job import Host
from unwarp.merging.nodes import Node
from unwarp.merging.same_clock import joined
from unwarp.model import TIMELINE_KEY, Trace
from unwarp.output import SIDE_FOLDER
from unwarp.retiming.shifts import Offset
from unwarp.rules import Order, Pairs
from unwarp.rules.clocks import Clocks
from unwarp.rules.fields import suggestion
from unwarp.schema import derived_identity
from unwarp.time import format_duration

#: One session's traces sample the wall clock separately. Below this, each keeps its own sample.
_SAME_OFFSET_NS = 1000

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

    inputs: list[Trace] = field(default_factory=list)  # as opened, named as in the output
    nodes: list[Node] = field(default_factory=list)
    by_folder: dict[str, Node] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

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


def _open(host: Host, taken: Collection[str]) -> tuple[str, list[Trace]]:
    traces, root = open_traces([host.path]), root_of(Path(host.path))
    folder = folder_name(host.name or root.absolute().resolve().name, taken)
    for trace in traces:
        trace.name = "/".join((folder, *trace.path.relative_to(root).parts))
        for stream in trace.streams:
            stream.trace_name = trace.name
            if not stream.clock:
                raise UnwarpError(trace.path, "its events have no time, so it cannot be merged")
    if not any(trace.streams for trace in traces) and (not taken or host.samples is not None):
        raise UnwarpError(root, "holds no events")
    return folder, [trace for trace in traces if trace.streams]


def clones(hosts: Sequence[Host], found: Hosts, links: Sequence[Pairs]) -> set[str]:
    """Return the folders whose matched events refute the clock that an earlier one claims too."""
    folders = list(found.by_folder)
    suspects = {folder for folder, host in zip(folders, hosts, strict=True) if not host.same_clock}
    kinds = {
        trace.name: (trace.format, trace.environment.get("domain"))
        for trace in found.inputs
        if TIMELINE_KEY not in trace.environment
    }
    refuted = set()
    for pairs in links:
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


def open_hosts(hosts: Sequence[Host], limits: Limits, cloned: Collection[str]) -> Hosts:
    """Return the hosts' clocks. A trace that is off its clock's first offset is moved to it."""
    found, opened = Hosts(), dict[str, tuple[Host, list[Trace]]]()
    for host in hosts:
        folder, traces = _open(host, opened)
        if twice := {t.path.resolve() for t in traces} & {t.path.resolve() for t in found.inputs}:
            raise UnwarpError(min(twice), "is given twice")
        if folder in cloned:
            _set_apart(folder, traces)
            found.findings.append(_CLONED.at(Place(str(host.path))))
        opened[folder] = host, traces
        found.inputs += traces
    clocks, nodes, at = Clocks.of(found.inputs), dict[int, Node](), 0
    for folder, (host, traces) in opened.items():
        if not traces:
            found.by_folder[folder] = reference = next(iter(nodes.values()))
            reference.notes.append(f"{host.path} holds no events, and was left out.")
        alone = len(set(clocks.timelines[at : at + sum(len(t.streams) for t in traces)])) == 1
        for trace in traces:
            timeline, *others = set(clocks.timelines[at : at + len(trace.streams)].tolist())
            shift_ns, at = int(clocks.shifts_ns[at]), at + len(trace.streams)
            if others:
                raise UnwarpError(trace.path, "its streams count different clocks")
            clock = trace.streams[0].clock
            assert clock
            if host.same_clock and nodes and timeline not in nodes:
                nodes[timeline] = nodes[0]
            if timeline not in nodes:
                own = host.limits or replace(limits, bits=64)
                nodes[timeline] = Node(folder if alone else trace.name, own)
            node = nodes[timeline]
            if host.same_clock and node.traces:
                first = next(each for each in found.inputs if each.name == node.traces[0].name)
                stated_ns, doubts = joined(trace, first, node)
                shift_ns = shift_ns if stated_ns is None else stated_ns
                found.findings += doubts
            if abs(shift_ns) < _SAME_OFFSET_NS:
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
    found.nodes = list(dict.fromkeys(nodes.values()))
    return found
