"""Write the placed traces as CTF that any reader opens together, and the maps beside them."""

import uuid
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from unwarp.clock import stored
from unwarp.merging.nodes import Node
from unwarp.merging.streams import original
from unwarp.model import Batch, Request, Stream, Trace
from unwarp.output import SIDE_FOLDER
from unwarp.progress import Task
from unwarp.rules.clocks import TIMELINE_KEY
from unwarp.schema import Clock
from unwarp.time import SECOND
from unwarp.writers.ctf.sorting import sorted_batches
from unwarp.writers.ctf.trace import TraceWriter

#: Placed events may precede the zero of a reference that counts from boot. CTF has no
#: negative ticks, so their clock then starts this long before it.
_HEADROOM_NS = 10**8 * SECOND
_NAMESPACE = uuid.UUID("8f0c6c1e-5a53-4b0e-9d0b-6f1d7a3e2c41")


def derived_identity(*parts: object) -> str:
    return str(uuid.uuid5(_NAMESPACE, ascii(parts)))


def output_clock(node: Node, trace: Trace, earliest_ns: int) -> Clock:
    """Return a 1 GHz clock that claims the epoch, as readers require of traces opened together.

    It keeps its identity if it still counts the same ticks. Otherwise it gets another, one for
    each host or device, since Trace Compass tells hosts apart by it.
    """
    own = trace.streams[0].clock
    assert own
    if node.link:
        zero_ns = 0 if earliest_ns > _HEADROOM_NS else earliest_ns // SECOND * SECOND - _HEADROOM_NS
    else:
        zero_ns = node.origins_ns[trace.name]
        zero_ns = zero_ns if zero_ns <= earliest_ns else earliest_ns // SECOND * SECOND
    same = not node.link and own.frequency == SECOND and zero_ns == node.origins_ns[trace.name]
    identity = own.identity
    if not (same and trace.format == "ctf"):
        identity = derived_identity(
            identity or trace.name, trace.environment[TIMELINE_KEY], zero_ns
        )
    attributes = own.attributes if same else {}
    return Clock(own.name, SECOND, *divmod(zero_ns, SECOND), identity, True, attributes)


def write_trace(
    folder: Path, trace: Trace, clock: Clock, bounds: bool, ordered: Container[Stream], task: Task
) -> None:
    """Write a trace. `ordered` holds the original streams that are known to need no sorting."""
    originals = [original(stream) for stream in trace.streams]
    source = replace(trace, streams=originals)
    writer = TraceWriter(folder / trace.name, source, clock=clock, bounds=bounds, purpose="merge")
    for stream, first in zip(trace.streams, originals, strict=True):
        batches = stream.batches(Request())
        if first not in ordered:
            batches = sorted_batches(batches, folder, stream.batches(Request()))
        writer.write_stream(stream.name, _counted(batches, task))
    writer.close()


def _counted(batches: Iterator[Batch], task: Task) -> Iterator[Batch]:
    for batch in batches:
        yield batch
        task.advance(len(batch))


def write_maps(folder: Path, nodes: Sequence[Node]) -> None:
    """Save each clock's map onto its parent."""
    for node in nodes:
        if node.link:
            path = folder / SIDE_FOLDER / f"{node.name}.json"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(stored.dumps(node.link.clock_map), "utf-8")
