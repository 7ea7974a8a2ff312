"""Read a Perfetto trace back with its makers' message classes, by its importer's rules."""

from collections import defaultdict
from dataclasses import dataclass, field

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent


@dataclass
class Item:
    """A slice, or an instant if it has no end."""

    track: str
    name: str
    begin: int
    arguments: dict
    end: int | None = None
    category: str = ""
    flows: list = field(default_factory=list)


def _value(argument, names):
    if argument.dict_entries:
        return _arguments(argument.dict_entries, names)
    kind = argument.WhichOneof("value")
    return getattr(argument, kind) if kind else [_value(a, names) for a in argument.array_values]


def _arguments(arguments, names):
    found = {names[each.name_iid]: _value(each, names) for each in arguments}
    assert len(found) == len(arguments)
    return found


class Parsed:
    """`items` are in time order. `records` counts track events and ftrace events."""

    def __init__(self, path):
        trace = Trace.FromString(path.read_bytes())
        size = trace.ByteSize()
        trace.DiscardUnknownFields()
        assert trace.ByteSize() == size, "a field number is not Perfetto's"
        first = trace.packet[0]
        assert first.sequence_flags == first.SEQ_INCREMENTAL_STATE_CLEARED
        self._names, self._categories, self._argument_names = (
            {entry.iid: entry.name for entry in getattr(first.interned_data, kind)}
            for kind in ("event_names", "event_categories", "debug_annotation_names")
        )
        self.descriptors, self.scheduling, self.items, packets = {}, [], [], []
        for packet in trace.packet:
            assert packet.trusted_packet_sequence_id == first.trusted_packet_sequence_id != 0
            if packet.HasField("track_descriptor"):
                self._declare(packet.track_descriptor)
            elif packet.HasField("ftrace_events"):
                bundle = packet.ftrace_events
                assert bundle.HasField("cpu")
                assert bundle.cpu < 1024
                self.scheduling += [(bundle.cpu, event) for event in bundle.event]
            elif packet.HasField("track_event"):
                assert packet.sequence_flags == packet.SEQ_NEEDS_INCREMENTAL_STATE
                assert packet.track_event.track_uuid in self.descriptors
                assert packet.HasField("timestamp")
                assert packet.timestamp < 2**63
                packets.append(packet)
        self.records = len(packets) + len(self.scheduling)
        self._stacks = defaultdict(list)
        for packet in sorted(packets, key=lambda each: each.timestamp):
            self._add(packet.timestamp, packet.track_event)
        assert not any(self._stacks.values()), "a slice never ends"

    def _declare(self, new):
        old = self.descriptors.get(new.uuid, new)
        assert (old.thread.pid, old.thread.tid) == (new.thread.pid, new.thread.tid)
        assert not new.parent_uuid or new.parent_uuid in self.descriptors
        self.descriptors[new.uuid] = new

    def track(self, uuid):
        """Return `pid/tid name` for a thread, `pid name` for a process, or `group/name`."""
        it = self.descriptors[uuid]
        if it.HasField("thread"):
            return f"{it.thread.pid}/{it.thread.tid} {it.thread.thread_name}".strip()
        if it.HasField("process"):
            return f"{it.process.pid} {it.process.process_name}".strip()
        return f"{self.track(it.parent_uuid)}/{it.name}" if it.parent_uuid else it.name

    def _add(self, time_ns, event):
        stack = self._stacks[event.track_uuid]
        arguments = _arguments(event.debug_annotations, self._argument_names)
        if event.type == TrackEvent.TYPE_SLICE_END:
            item = stack.pop()
            for name in arguments.keys() & item.arguments.keys():
                assert arguments[name] == item.arguments[name], f"the exit overwrites {name}"
            item.end, item.arguments = time_ns, item.arguments | arguments
        else:
            name = event.name or self._names[event.name_iid]
            item = Item(self.track(event.track_uuid), name, time_ns, arguments)
            item.category = "".join(self._categories[i] for i in event.category_iids)
            self.items.append(item)
            stack += [item] * (event.type == TrackEvent.TYPE_SLICE_BEGIN)
            assert len(stack) < 512
        item.flows += [*event.flow_ids, *event.terminating_flow_ids]

    def outline(self):
        return [(item.track, item.name, item.begin, item.end) for item in self.items]
