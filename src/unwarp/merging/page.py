"""A merge as its HTML report shows it: the output's lanes, with the inputs' findings on them."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from unwarp.finding import Finding, Place
from unwarp.formats.find import open_traces
from unwarp.merging.inputs import Inputs
from unwarp.merging.job import Device, Host, Job, TableDevice
from unwarp.merging.nodes import Node
from unwarp.merging.result import MergedClock, MergeResult
from unwarp.model import Trace
from unwarp.report.html.clocks import Clock, width_figure
from unwarp.report.html.page import Page, RuleStages
from unwarp.report.html.remedies import Invocation, flagged, path_word
from unwarp.report.text import counted, tally
from unwarp.time import format_duration

#: What only a job file or Python can state.
_WITHOUT_FLAG = ("name", "host", "limits", "time_unit", "signal")


def _device_words(devices: Sequence[Device]) -> list[str]:
    words = [
        word
        for each in devices
        if each.path is not None
        for word in ([path_word(each.path)] if _is_path(each) else ["--device", str(each.path)])
    ]
    words += flagged("--retime", (spec for each in devices for spec in each.retime))
    for setting in fields(Device)[2:]:
        values = [getattr(each, setting.name) for each in devices]
        if any(value != setting.default for value in values):
            words += flagged(f"--{setting.name.replace('_', '-')}", map(_spelled, values))
    return words


def _is_path(device: Device) -> bool:
    return isinstance(device, TableDevice) and device.is_path


def _spelled(value: object) -> str:
    if isinstance(value, dict):
        return ",".join(f"{number}={name}" for number, name in value.items())
    return "" if value is None else str(value)


def invocation(asked: Job, inputs: Inputs, output: Path) -> Invocation:
    parties: list[Host | Device] = [*asked.hosts, *asked.devices]
    paths = [path_word(host.path) for host in asked.hosts]
    words = [*_device_words(asked.devices), *flagged("--match", asked.match)]
    words += flagged("--same-clock", (host.path for host in asked.hosts if host.same_clock))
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


class _Mover:
    """Finds the output's stream and time for a place in an input, or in a clock's evidence."""

    def __init__(self, nodes: Sequence[Node], written: Sequence[Trace]) -> None:
        files = {(s.trace_name, s.name): s.files[0] for trace in written for s in trace.streams}
        #: The file in the output, and the clock that the place's time counts.
        self._homes: dict[str, tuple[str, Node]] = {}
        self._evidence: dict[tuple[str, int | None], tuple[str, Node]] = {}
        for node in reversed(nodes):  # a host comes before a device that was taken out of it
            home = ""
            for trace in node.traces:
                for stream in trace.streams:
                    home = str(files.get((trace.name, stream.name), ""))
                    counts = nodes[0] if node.is_device else node
                    self._homes |= {str(file): (home, counts) for file in stream.files}
            for finding in node.link.clock_map.findings if node.link else ():
                there = home if node.is_device else "", next(node.chain()).parent
                self._evidence |= {(place.file, place.time_ns): there for place in finding.places}

    def __call__(self, finding: Finding, place: Place) -> Place:
        found = self._evidence.get((place.file, place.time_ns)) or self._homes.get(place.file)
        if not found:
            return place
        file, node = found
        time_ns = place.time_ns
        if time_ns is not None and finding.code != "moved-events":  # those are already placed
            time_ns = _on_reference(node, time_ns)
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


def merge_page(asked: Job, inputs: Inputs, result: MergeResult) -> Page:
    """`asked` is the job as it was given, before any job file was read."""
    written, command = open_traces([result.output]), invocation(asked, inputs, result.output)
    clocks = [
        Clock(each.name, each.path[0], [each.map], notes=_notes(each, node), widths=each.widths)
        for each, node in zip(result.clocks, inputs.nodes, strict=True)
        if each.map
    ]
    rules = [
        RuleStages({"before": each.before, "after": each.after}, each.is_evidence)
        for each in result.rules
    ]
    widths, moved = width_figure(clocks), _Mover(inputs.nodes, written)
    return Page(command, _verdict(result), result, written, clocks, rules, widths, moved)
