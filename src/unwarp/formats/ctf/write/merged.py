"""Write a trace that `merge` has placed, so that any reader opens it together with the others."""

from dataclasses import replace
from pathlib import Path

from unwarp.formats.ctf.read.trace import CtfTrace
from unwarp.formats.ctf.write.trace import TraceWriter
from unwarp.model import TIMELINE_KEY, Request, Trace
from unwarp.schema import Clock, derived_identity
from unwarp.time import SECOND

#: Placed events may precede the zero of a reference that counts from boot. CTF has no
#: negative ticks, so their clock then starts this long before it.
_HEADROOM_NS = 10**8 * SECOND


def _clock(trace: Trace, own_zero_ns: int | None, first_ns: int) -> Clock:
    """Return a 1 GHz clock that claims the epoch, as readers require of traces opened together.

    It keeps its identity if it still counts the same ticks. Otherwise it gets another, one for
    each host or device, since Trace Compass tells hosts apart by it.
    """
    own = trace.streams[0].clock
    assert own
    if own_zero_ns is None:
        zero_ns = 0 if first_ns > _HEADROOM_NS else first_ns // SECOND * SECOND - _HEADROOM_NS
    else:
        zero_ns = own_zero_ns if own_zero_ns <= first_ns else first_ns // SECOND * SECOND
    same, identity = own.frequency == SECOND and zero_ns == own_zero_ns, own.identity
    if not (same and isinstance(trace, CtfTrace)):
        timeline = trace.environment.get(TIMELINE_KEY)
        identity = derived_identity(identity or trace.name, timeline, zero_ns)
    attributes = own.attributes if same else {}
    if own_zero_ns is not None and own.tick_ns > 1:  # its stamps stay, and so must their tick
        attributes = {**attributes, "precision": own.tick_ns}
    return Clock(own.name, SECOND, *divmod(zero_ns, SECOND), identity, True, attributes)


def write_merged(
    folder: Path, trace: Trace, zero_ns: int | None, first_ns: int, bounds: bool
) -> None:
    """The arguments are those of `Universal.take`."""
    source = replace(trace, streams=[stream.original for stream in trace.streams])
    clock = _clock(trace, zero_ns, first_ns)
    writer = TraceWriter(folder, source, clock=clock, bounds=bounds, purpose="merge")
    for stream in trace.streams:
        writer.write_stream(stream.name, stream.batches(Request()))
    writer.close()
