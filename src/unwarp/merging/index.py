"""Say in the output which clock stamped what, so that latencies can be bounded by that clock."""

import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from unwarp.merging.devices import counter_fields
from unwarp.merging.nodes import Node
from unwarp.model import Trace
from unwarp.rules.stamps import FORMAT, INDEX, VERSION, Stamps


def write_index(
    folder: Path, nodes: Sequence[Node], wholes: Mapping[str, Trace], kept: Collection[Trace]
) -> None:
    """Streams that had bounds before have no readings as their raw ticks."""
    stamps, fields = {}, dict[str, object]()
    for node in (each for each in nodes if each.link):
        ticks_ns = {} if node.is_device else node.ticks_ns()
        for trace in node.traces:
            clock, whole = trace.streams[0].clock, wholes.get(trace.name)
            if node.is_device:
                name = f"{whole.name}/{trace.streams[0].name}" if whole and whole in kept else None
                stamps[name or trace.name] = Stamps(node.name, tick_ns=node.tick)
                fields |= {trace.name: counter_fields(trace)} if node.is_retimed else {}
            elif clock and whole and not any(stream.has_bounds for stream in trace.streams):
                own = node.name, node.origins_ns[trace.name], clock.frequency
                for stream in sorted(trace.streams, key=ticks_ns.__getitem__):
                    name = f"{whole.name}/{stream.name}" if whole in kept else trace.name
                    stamps[name] = Stamps(*own, ticks_ns[stream])
    links = {
        n.name: (n.link.parent.name, n.link.before_ns, n.link.after_ns) for n in nodes if n.link
    }
    if links:
        index = {"format": FORMAT, "version": VERSION, "reference": nodes[0].name}
        text = json.dumps(index | {"links": links, "stamps": stamps, "fields": fields})
        (folder / INDEX).write_text(text + "\n", "utf-8")
