"""Open a job's devices: files of rows, and trace events that carry their own time in a field."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from unwarp.clock.laps import Unwrapper
from unwarp.clock.limits import Limits
from unwarp.decode.columns import by_class
from unwarp.errors import UnwarpError
from unwarp.merging.frames import Frame, middle
from unwarp.merging.hosts import Hosts, folder_name
from unwarp.merging.job import Device
from unwarp.merging.nodes import Node
from unwarp.merging.streams import changed, stamp
from unwarp.merging.trace_events import EventFields
from unwarp.model import Batch, Ints, Stream, Trace
from unwarp.readers.table import open_table
from unwarp.readers.table.device import DeviceStream, parse_names
from unwarp.schema import Clock
from unwarp.time import SECOND, parse_frequency, parse_instant

_RETIME = "Name the event and the field that holds its time: 'fpga:event(ticks)'."


def device_node(device: Device, hosts: Hosts, limits: Limits, taken: Collection[str]) -> Node:
    """Return a device's clock, as yet without traces or evidence."""
    if (device.path is None) != bool(device.retime):
        raise UnwarpError(device.name, "a device needs either a file or events to retime")
    stem = "retimed" if device.path is None else Path(device.path).stem
    name = folder_name(device.name or ("device" if stem == "-" else stem), taken)
    node = Node(name, device.limits or limits, is_device=True, is_retimed=bool(device.retime))
    if device.hz is not None:
        hz = device.hz
        node.hz = hz if isinstance(hz, Fraction) else parse_frequency(str(hz))
    if device.start is not None:
        node.start_ns = parse_instant(device.start, hosts.named(device.host).first_ns())
    return node


def read_file(device: Device, node: Node) -> DeviceStream:
    """Give a node the rows of its file. Until they are placed, they count from 0 at `node.hz`."""
    assert device.path is not None
    table = open_table(device.path, device.layout, [device.time_column])
    names = parse_names(device.names) if isinstance(device.names, str) else device.names
    stream = DeviceStream(table, node.name, device.time_column, device.name_column, names)
    if not stream.rows:
        raise UnwarpError(table.source.label, "holds no events")
    if stream.largest_ticks >> node.limits.bits:
        cause = f"its counter reaches {stream.largest_ticks}, too much for {node.limits.bits} bits"
        raise UnwarpError(table.source.label, cause, "Check --bits and --time-column.")

    def nominal(_: Stream, batches: Iterator[Batch]) -> Iterator[Batch]:
        unwrap, first = Unwrapper(node.limits.bits), None
        for batch in batches:
            counts = unwrap(node.readings(batch))
            first = counts[:1].copy() if first is None else first
            elapsed_ns = (counts - first) * float(SECOND / node.hz)
            stamp(batch, elapsed_ns.clip(-(2**61), 2**61).astype(np.int64))
            yield batch

    trace = Trace(node.name, Path(device.path), "table", [stream])
    node.traces.append(changed(trace, nominal, timeline=node.name))
    return stream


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

    def read(batch: Batch) -> tuple[Ints, Ints]:
        """Return which rows are the device's, and their fields."""
        chosen, values = np.zeros(len(batch), bool), np.zeros(len(batch), np.uint64)
        for class_id, rows in by_class(batch):
            if each := fields.get(batch.catalog[class_id]):
                chosen[rows], values[rows] = True, each.read(batch, class_id, rows)[1][:, 0]
        return np.flatnonzero(chosen), values[chosen].view(np.int64)

    def without(_: Stream, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            moved = np.array([event_class in fields for event_class in batch.catalog], bool)
            yield batch.take(~moved[batch.events["class_id"]])

    def only(stream: Stream, batches: Iterator[Batch]) -> Iterator[Batch]:
        frame = None
        for batch in batches:
            rows, values = read(batch)
            if not len(rows):
                continue
            taken = replace(batch.take(rows), packets=batch.packets.copy(), findings=())
            taken.packets["begin_bits"] = taken.packets["end_bits"] = 0
            # Losses are the host trace's to tell.
            taken.packets["discarded"], taken.packets["sequence"] = 0, taken.packets["number"]
            if on_host_clock:
                assert stream.clock
                raw = host.origins_ns[stream.trace_name], stream.clock.frequency
                frame = frame or Frame.nearest(
                    middle(values), middle(taken.events["time_ns"]), *raw
                )
                stamp(taken, frame.to_ns(values))
            else:
                taken.events["ticks"] = values
            yield taken

    owner = host if on_host_clock else node
    for _, trace in sources:
        name = node.name if len(sources) == 1 else f"{node.name}/{trace.name}"
        clock = None if on_host_clock else Clock(node.name, identity=f"retimed {node.name}")
        host.traces[host.traces.index(trace)] = changed(trace, without)
        owner.traces.append(replace(changed(trace, only, clock, name, owner.name), findings=()))
        owner.origins_ns[name] = host.origins_ns[trace.name]
    return host
