"""Open a job's devices: files of rows, and trace events that carry their own time in a field."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from unwarp.clock.laps import Unwrapper
from unwarp.clock.limits import Limits
from unwarp.decode.columns import by_class
from unwarp.errors import UnwarpError
from unwarp.guesses.evidence import FAR_NS
from unwarp.merging.frames import Frame, middle
from unwarp.merging.hosts import Hosts, folder_name
from unwarp.merging.job import Device, TableDevice
from unwarp.merging.nodes import Node
from unwarp.merging.trace_events import EventFields
from unwarp.model import Batch, Ints, Request, Retiming, Stream, Trace
from unwarp.schema import Clock, EventClass
from unwarp.time import SECOND, format_duration, parse_frequency, parse_instant
from unwarp.values import frozen

if TYPE_CHECKING:
    from unwarp.tables.device import DeviceStream

_RETIME = "Name the event and the field that holds its time: 'fpga:event(ticks)'."


def _stamp(batch: Batch, times_ns: Ints) -> None:
    """Give the events exact times."""
    for name in ("time_ns", "earliest_ns", "latest_ns"):
        batch.events[name] = times_ns


@frozen
class Nominal(Retiming):
    """Times a counter's events at its nominal rate, from 0 at the first."""

    bits: int
    hz: Fraction
    rough_start: tuple[str, int] | None = None

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        unwrap, first = Unwrapper(self.bits), None
        for batch in stream.batches(request):
            counts = unwrap(np.ascontiguousarray(batch.events["ticks"]).view(np.int64))
            first = counts[:1].copy() if first is None else first
            elapsed_ns = (counts - first) * float(SECOND / self.hz)
            _stamp(batch, elapsed_ns.clip(-(2**61), 2**61).astype(np.int64))
            yield batch


@frozen
class _Without(Retiming):
    """Leaves out some classes of event."""

    classes: Collection[EventClass]

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        for batch in stream.batches(request):
            gone = np.array([event_class in self.classes for event_class in batch.catalog], bool)
            yield batch.take(~gone[batch.events["class_id"]])


@frozen
class _Only(Retiming):
    """Keeps some classes of event, and stamps each with one of its own fields."""

    fields: Mapping[EventClass, EventFields]
    origin_ns: int | None  # of the host's clock, if the field is a time on that; else it is ticks

    def apply(self, stream: Stream, request: Request) -> Iterator[Batch]:
        frame = None
        for batch in stream.batches(replace(request, fields=True)):
            rows, values = self._read(batch)
            if not len(rows):
                continue
            taken = replace(batch.take(rows), packets=batch.packets.copy(), findings=())
            taken.packets["begin_bits"] = taken.packets["end_bits"] = 0
            # Losses are the host trace's to tell.
            taken.packets["discarded"], taken.packets["sequence"] = 0, taken.packets["number"]
            if self.origin_ns is None:
                taken.events["ticks"] = values
            else:
                assert stream.clock
                near_ns, raw = (
                    middle(taken.events["time_ns"]),
                    (self.origin_ns, stream.clock.frequency),
                )
                frame = frame or Frame.nearest(middle(values), near_ns, *raw)
                _stamp(taken, frame.to_ns(values))
                if (far_ns := abs(middle(taken.events["time_ns"]) - near_ns)) > FAR_NS:
                    cause = f"the field to retime by is {format_duration(far_ns)} from its record"
                    raise UnwarpError(stream.trace_name, cause, "If it is a counter, give --hz.")
            yield taken

    def _read(self, batch: Batch) -> tuple[Ints, Ints]:
        chosen, values = np.zeros(len(batch), bool), np.zeros(len(batch), np.uint64)
        for class_id, rows in by_class(batch):
            if each := self.fields.get(batch.catalog[class_id]):
                chosen[rows], values[rows] = True, each.read(batch, class_id, rows)[1][:, 0]
        return np.flatnonzero(chosen), values[chosen].view(np.int64)


def counter_fields(trace: Trace) -> dict[str, str]:
    """Return the field that holds the counter of each retimed event, by their names."""
    (only,) = (each for each in trace.streams[0].retimings if isinstance(each, _Only))
    return {kind.name: each.locations[kind][0].path[0] for kind, each in only.fields.items()}


def rate_of(hz: Fraction | float | str) -> Fraction:
    return hz if isinstance(hz, Fraction) else parse_frequency(str(hz))


def device_node(device: Device, hosts: Hosts, limits: Limits, taken: Collection[str]) -> Node:
    """Return a device's clock, as yet without traces or evidence."""
    if (device.path is None) != bool(device.retime):
        raise UnwarpError(device.name, "a device needs either a file or events to retime")
    stem = "retimed" if device.path is None else Path(str(device.path).removesuffix(".gz")).stem
    if isinstance(device, TableDevice) and device.is_path:
        stem = Path(str(device.path)).name
    name = folder_name(device.name or ("device" if stem == "-" else stem), taken)
    node = Node(name, device.limits or limits, is_device=True, is_retimed=bool(device.retime))
    if device.hz is not None:
        node.hz = rate_of(device.hz)
    if device.start is not None:
        node.start_ns = parse_instant(device.start, hosts.named(device.host).first_ns())
    return node


def read_file(device: Device, node: Node, hosts: Hosts) -> "DeviceStream":
    """Give a node the rows of its file. Until they are placed, they count from 0 at `node.hz`."""
    from unwarp.merging.opening import with_timings  # brings in pyarrow
    from unwarp.tables.device import DeviceStream, name_column_of, parse_names, stem_of

    device = device if isinstance(device, TableDevice) else with_timings([device])[0]  # type: ignore[assignment]
    assert isinstance(device, TableDevice)
    timing, path = device.timing, Path(str(device.path))
    label, hz = timing.table.source.label, node.hz if device.hz is not None or node.link else None
    names = parse_names(device.names) if isinstance(device.names, str) else device.names
    event = stem_of(path) if device.is_path else node.name
    column = name_column_of(timing) if device.is_path else timing.options.get("name_column")
    stream = DeviceStream(timing, event, column, names, hz)
    if not stream.rows:
        raise UnwarpError(label, "holds no events")
    if timing.is_spelled or stream.scale != 1:  # times do not wrap
        node.limits = replace(node.limits, bits=64)
    if stream.largest_ticks >= 2**node.limits.bits:
        cause = f"its counter reaches {stream.largest_ticks}, too much for {node.limits.bits} bits"
        raise UnwarpError(label, cause, "Check --bits and --time-column.")
    node.hz, node.tick = stream.hz or node.hz, stream.tick

    trace = Trace(node.name, path, "table", [stream])
    if device.keeps_format:
        taken = {*hosts.by_folder, *(each.name for each in hosts.wholes.values())}
        name = node.name if device.is_path else folder_name(path.name, taken)
        trace = hosts.wholes[node.name] = _in_kind(stream, name, names)
    start = None if node.start_ns is None else (hosts.named(device.host).name, node.start_ns)
    nominal = Nominal(node.limits.bits, node.hz, start)
    node.traces.append(trace.retimed(nominal, name=node.name, timeline=node.name))
    return stream


def _in_kind(stream: "DeviceStream", name: str, names: Mapping[int, str] | None) -> Trace:
    """Return the trace to write in the file's own format. Ticks become nanoseconds there."""
    from unwarp.formats.tabular import TableTrace
    from unwarp.tables.device import ROWS

    timing, trace = stream.timing, TableTrace.of(stream, name)
    stream.name, options = ROWS, dict(timing.options)
    if not timing.is_spelled and (
        timing.counts or stream.hz != SECOND / stream.written_ns * stream.scale
    ):
        stream.written_ns, options["time_unit"] = Fraction(1), "ns"
    if names:
        options["names"] = ",".join(f"{number}={text}" for number, text in names.items())
    trace.options = options
    return trace


def count_nominally(node: Node) -> None:
    """Time a file's rows by the node's rate and width as they are now."""
    (stream,) = node.streams
    (nominal,) = (each for each in stream.retimings if isinstance(each, Nominal))
    trace = replace(node.traces[0], streams=[stream.original])
    node.traces[0] = trace.retimed(replace(nominal, bits=node.limits.bits, hz=node.hz))


def take_events(device: Device, node: Node, hosts: Hosts, on_host_clock: bool) -> Node:
    """Move the events to retime from their host's traces to the device's, and return the host.

    Their field becomes their ticks, or if it is `on_host_clock`, their time.
    """
    streams = [s for host in hosts.nodes for trace in host.traces for s in trace.streams]
    texts = [device.retime] if isinstance(device.retime, str) else device.retime
    found = [EventFields.find(text, streams, [1], _RETIME) for text in texts]
    fields = {event_class: each for each in found for event_class in each.locations}
    sources = [
        (host, trace)
        for host in hosts.nodes
        for trace in host.traces
        if not fields.keys().isdisjoint(trace.streams[0].catalog)
    ]
    host = sources[0][0]
    if sources[-1][0] is not host:
        raise UnwarpError(
            node.name,
            f"both {host.name} and {sources[-1][0].name} have the events to retime",
            f"Name one host's, as in '{sources[0][1].name}/{texts[0]}'.",
        )

    owner = host if on_host_clock else node
    for _, trace in sources:
        name = node.name if len(sources) == 1 else f"{node.name}/{trace.name}"
        clock = None if on_host_clock else Clock(node.name, identity=f"retimed {node.name}")
        host.traces[host.traces.index(trace)] = trace.retimed(_Without(fields))
        only = _Only(fields, host.origins_ns[trace.name] if on_host_clock else None)
        owner.traces.append(replace(trace.retimed(only, clock, name, owner.name), findings=()))
        owner.origins_ns[name] = host.origins_ns[trace.name]
    return host
