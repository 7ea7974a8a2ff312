"""Streams that pass another's events on with other times, or only some of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from unwarp.model import Batch, Ints, Request, Stream, Trace
from unwarp.rules.clocks import TIMELINE_KEY
from unwarp.schema import Clock
from unwarp.time import OPEN_EARLY, OPEN_LATE

Change = Callable[[Stream, Iterator[Batch]], Iterable[Batch]]


class ChangedStream(Stream):
    """`change` is given the inner stream and its batches, afresh for each reading."""

    def __init__(self, inner: Stream, change: Change, trace_name: str, clock: Clock | None) -> None:
        self.name, self.files, self.catalog = inner.name, inner.files, inner.catalog
        self.trace_name, self.clock, self.inner, self._change = trace_name, clock, inner, change

    def batches(self, request: Request) -> Iterator[Batch]:
        whole = replace(request, begin_ns=None, end_ns=None)  # its times are not ours
        return iter(self._change(self.inner, self.inner.batches(whole)))


def original(stream: Stream) -> Stream:
    """Return the stream as its reader opened it."""
    return original(stream.inner) if isinstance(stream, ChangedStream) else stream


def _unchanged(_: Stream, batches: Iterator[Batch]) -> Iterator[Batch]:
    return batches


def changed(
    trace: Trace,
    change: Change = _unchanged,
    clock: Clock | None = None,
    name: str | None = None,
    timeline: str | None = None,
) -> Trace:
    """Return a trace whose streams go through `change`. What is not given stays."""
    name = name or trace.name
    streams = [ChangedStream(each, change, name, clock or each.clock) for each in trace.streams]
    marks: Mapping[str, int | str] = {TIMELINE_KEY: timeline} if timeline else {}
    return replace(trace, name=name, streams=streams, environment={**trace.environment, **marks})


def shift(times_ns: Ints, by_ns: int) -> Ints:
    """Return later times. An open bound stays open."""
    later: Ints = times_ns + by_ns * ((times_ns != OPEN_EARLY) & (times_ns != OPEN_LATE))
    return later


def shifted(by_ns: int) -> Change:
    def change(_: Stream, batches: Iterator[Batch]) -> Iterator[Batch]:
        for batch in batches:
            for name in ("time_ns", "earliest_ns", "latest_ns"):
                batch.events[name] = shift(batch.events[name], by_ns)
            packets = batch.packets.copy()
            for name in ("begin_ns", "end_ns"):
                packets[name] = shift(packets[name], by_ns)
            yield replace(batch, packets=packets)

    return change if by_ns else _unchanged


def stamp(batch: Batch, times_ns: Ints) -> None:
    """Give the events exact times."""
    for name in ("time_ns", "earliest_ns", "latest_ns"):
        batch.events[name] = times_ns
