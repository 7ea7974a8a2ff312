"""A merge as its HTML report shows it: the output's lanes, with the inputs' findings on them."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

from unwarp.finding import Finding, Place
from unwarp.formats.find import open_traces
from unwarp.merging.inputs import Inputs
from unwarp.merging.job import Device, Host, Job, TableDevice
from unwarp.merging.nodes import Node
from unwarp.merging.result import MergedClock, MergeResult
from unwarp.merging.trace_events import EventFields
from unwarp.model import Stream, Trace
from unwarp.output import AnyPath
from unwarp.report.html.clocks import Clock, width_figure
from unwarp.report.html.commands import Invocation, Word, flagged, flagged_paths
from unwarp.report.html.links import Link, links_of
from unwarp.report.html.network import Edge
from unwarp.report.html.origins import Stamping
from unwarp.report.html.page import Page
from unwarp.report.text import counted, tally
from unwarp.time import format_duration

#: What only a job file or Python can state.
_WITHOUT_FLAG = ("name", "host", "limits", "time_unit", "signal")


def _device_words(devices: Sequence[Device]) -> list[Word]:
    words: list[Word] = []
    for device in devices:
        words += flagged_paths("--device", [device.path])[_is_path(device) :]
    words += flagged("--retime", (spec for each in devices for spec in each.retime))
    for setting in fields(Device)[2:]:
        values = [getattr(_with_path(each), setting.name) for each in devices]
        if any(value != setting.default for value in values):
            words += flagged(f"--{setting.name.replace('_', '-')}", map(_spelled, values))
    return words


def _is_path(device: Device) -> bool:
    return isinstance(device, TableDevice) and device.is_path


def _with_path(device: Device) -> Device:
    """Make its samples a `Path`, if they are a file."""
    samples = device.samples
    if samples is None or (isinstance(samples, str) and EventFields.spelled(samples)):
        return device
    return replace(device, samples=Path(samples))


def _spelled(value: object) -> object:
    if isinstance(value, dict):
        return ",".join(f"{number}={name}" for number, name in value.items())
    return "" if value is None else value


def invocation(asked: Job, inputs: Inputs, output: Path) -> Invocation:
    parties: list[Host | Device] = [*asked.hosts, *asked.devices]
    paths = [host.path for host in asked.hosts]
    words = [*_device_words(asked.devices), *flagged("--match", asked.match)]
    words += flagged_paths("--same-clock", (host.path for host in asked.hosts if host.same_clock))
    words += flagged("--to", [asked.to]) + flagged("--reference", [asked.reference])
    words += flagged("--counter", [asked.counter])
    beyond_flags = (
        any(getattr(party, name) for party in parties for name in _WITHOUT_FLAG)
        or any(host.samples or host.time_column for host in asked.hosts)
        or any(device.retime for device in asked.devices[:-1])
    )
    stated = None if beyond_flags else words
    traces = inputs.hosts.inputs
    return Invocation("merge", paths, stated, asked.limits, asked.rules, None, traces, output)


def _on_reference(node: Node, time_ns: int) -> int:
    for link in node.chain():
        time_ns = int(link.clock_map.apply([time_ns + link.before_ns]).time_ns[0]) + link.after_ns
    return time_ns


def _outputs(nodes: Sequence[Node], written: Sequence[Trace]) -> dict[Stream, Stream]:
    """Return the output's stream for each input's. A file of many clocks is one trace there."""
    named = {(s.trace_name, s.name): s for trace in written for s in trace.streams}
    return {
        stream: named[name, stream.name]
        for node in nodes
        for trace in node.traces
        for stream in trace.streams
        for name in (trace.name.rpartition("/")[0], trace.name)
        if (name, stream.name) in named
    }


class _Mover:
    """Finds the output's stream and time for a place in an input, or in a clock's evidence."""

    def __init__(self, nodes: Sequence[Node], outputs: Mapping[Stream, Stream]) -> None:
        #: The file in the output, and the clock that the place's time counts, if only one may.
        self._homes: dict[str, tuple[str, Node | None]] = {}
        self._evidence: dict[tuple[str, int | None], tuple[str, Node]] = {}
        hosts: dict[str, Node] = {}
        for node in reversed(nodes):  # a host comes before a device that was taken out of it
            home = ""
            for stream in node.streams:
                home = str(outputs[stream].files[0]) if stream in outputs else ""
                for file in map(str, stream.files):
                    is_own = node.is_device or hosts.setdefault(file, node) is node
                    is_own &= self._homes.get(file, (home, node))[1] is not None
                    counts = nodes[0] if node.is_device else node
                    self._homes[file] = home, counts if is_own else None
            for finding in node.link.clock_map.findings if node.link else ():
                there = home if node.is_device else "", next(node.chain()).parent
                self._evidence |= {(place.file, place.time_ns): there for place in finding.places}

    def __call__(self, finding: Finding, place: Place) -> Place:
        found = self._evidence.get((place.file, place.time_ns)) or self._homes.get(place.file)
        if not found:
            return place
        (file, node), time_ns = found, place.time_ns
        if time_ns is not None and finding.code != "moved-events":  # those are already placed
            time_ns = _on_reference(node, time_ns) if node else None
        return replace(place, file=file, offset=None, time_ns=time_ns)


def _verdict(result: MergeResult) -> str:
    where = f"{counted(result.events, 'event')} onto the clock of “{result.clocks[0].name}”"
    if apart := sum(not clock.is_related for clock in result.clocks):
        where += f" (but for {counted(apart, 'clock')} that nothing relates to it)"
    if not result.ok:
        return f"Merged {where}, but read the findings before relying on it{tally(result)}."
    return f"Merged {where}, and no fault was found{tally(result)}."


def _notes(clock: MergedClock, node: Node) -> list[str]:
    notes = [f"It placed {counted(clock.placed_events, 'event')}.", *clock.notes]
    if clock.extrapolated_events:
        notes[0] += f" For {clock.extrapolated_events:,} outside the evidence, the bounds widen."
    if not node.is_device:
        first_ns = node.first_ns()
        moved_ns = _on_reference(node, first_ns) - first_ns
        side = "earlier" if moved_ns < 0 else "later"
        notes.append(f"Its first event moved {format_duration(abs(moved_ns))} {side}.")
    return notes


def _clocks(
    nodes: Sequence[Node], result: MergeResult, outputs: Mapping[Stream, Stream]
) -> list[Clock]:
    placed = {node: list[Stream]() for node in nodes}
    for node in nodes:
        for each in (node, *(link.parent for link in node.chain())):
            placed[each] += [outputs[stream] for stream in node.streams if stream in outputs]
    return [
        Clock(
            *(each.name, node.link.parent.name, [each.map]),
            notes=_notes(each, node),
            widths=each.widths,
            streams=placed[node],
            onto=partial(_beyond, node.link.parent, node.link.after_ns),
        )
        for each, node in zip(result.clocks, nodes, strict=True)
        if each.map and node.link and not node.link.is_apart
    ]


def _beyond(parent: Node, after_ns: int, time_ns: int) -> int:
    return _on_reference(parent, time_ns + after_ns)


def _links(job: Job, result: MergeResult, written: Sequence[Trace]) -> list[Link]:
    """The pairs are matched again, on the files that the page shows, and bounded as by `order`."""
    rules = [*job.match, *job.rules, *(each.after.rule for each in result.rules)]
    found = {link.last.rule: link for link in links_of(written, rules, "after")}
    links = []
    for each in result.rules:
        link = found.pop(each.after.rule, None) or Link({"after": each.after})
        stages = {"before": each.before, **link.stages}
        links.append(replace(link, stages=stages, is_evidence=each.is_evidence))
    return [*links, *found.values()]


def _stamping(nodes: Sequence[Node]) -> Stamping:
    devices = frozenset(trace.name for node in nodes if node.is_device for trace in node.traces)
    origins = (each for node in nodes if node.is_retimed for each in node.origins_ns.items())
    return Stamping(devices=devices, recorded_ns=dict(origins))


def merge_page(
    asked: Job, job: Job, inputs: Inputs, result: MergeResult, html: AnyPath | None
) -> Page:
    """`asked` is the job as it was given, before any job file was read."""
    written, nodes = open_traces([result.output]), inputs.nodes
    command = replace(invocation(asked, inputs, result.output), html=html)
    outputs = _outputs(nodes, written)
    clocks = _clocks(nodes, result, outputs)
    edges = [
        Edge(node.name, link.parent.name, link.clock_map, link is node.link)
        for node in nodes
        for link in node.links
        if not node.is_apart
    ]
    return Page(
        *(command, _verdict(result), result, written, clocks, _links(job, result, written)),
        figures=width_figure(clocks),
        moved=_Mover(nodes, outputs),
        stamping=_stamping(nodes),
        edges=edges,
    )
