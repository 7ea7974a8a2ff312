"""Events in time order, as lines of text."""

from collections.abc import Callable, Iterator, Sequence

from unwarp.checks.watch import Watch
from unwarp.finding import Finding
from unwarp.model import Batch, Bytes, Request, Stream, Trace
from unwarp.time import NO_TIME
from unwarp.timeline.merge import merged
from unwarp.timeline.selection import Selection, start_ns
from unwarp.writers.text import text_pages
from unwarp.writers.text_programs import Style


def dump_pages(
    traces: Sequence[Trace],
    selection: Selection,
    style: str,
    time_form: str,
    warn: Callable[[Finding], None],
) -> Iterator[Bytes]:
    """Yield the lines, and pass each kind of fault to `warn` when it is first met."""
    streams = [stream for trace in traces for stream in trace.streams]
    watch = Watch(traces, warn)

    def source(stream: Stream, request: Request) -> Iterator[Batch]:
        return map(selection.apply, watch.read(stream, selection.request(request)))

    origin = start_ns(streams) if time_form == "elapsed" else None
    batches = merged(streams, Request(), source)
    return text_pages(
        batches, Style[style.upper()], time_form, NO_TIME if origin is None else origin
    )
