"""Which streams count the same clock, and whose times may be compared.

A *source* is the counter that stamped a stream: one for each host or device. A *timeline* is
what its times now count from. They are the same until `merge` moves a trace onto another's
clock, which it records in the trace's environment.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from unwarp.clock.ticks import ticks_ns
from unwarp.model import TIMELINE_KEY, Ints, Stream, Trace
from unwarp.values import frozen


@frozen(eq=False)
class Clocks:
    """Each array has an item for each stream."""

    streams: Sequence[Stream]
    sources: Ints
    timelines: Ints
    origins: Ints  # equal where clocks claim one origin, such as the Unix epoch; 0 if none
    #: What brings its times to the offset of the first stream with the same counter.
    shifts_ns: Ints
    estimated: NDArray[np.bool_]  # the recorder made its ticks: no counter read them
    #: A timeline that its times are roughly on once `starts_ns` is added; by default its own.
    rough_timelines: Ints
    starts_ns: Ints

    @classmethod
    def of(cls, traces: Sequence[Trace]) -> "Clocks":
        sources: dict[object, int] = {}
        timelines: dict[object, int] = {}
        zeros: dict[object, int] = {}
        origins: dict[object, int] = {None: 0}
        rows, roughs = [], list[tuple[str | None, int]]()
        for trace in traces:
            merged = trace.environment.get(TIMELINE_KEY)
            for stream in trace.streams:
                clock = stream.clock
                own = clock and (clock.identity or (trace.name, clock.name))
                source = sources.setdefault(own or (trace.name, None), len(sources))
                timeline = timelines.setdefault(merged or own or trace.name, len(timelines))
                zero = clock.to_ns(0) if clock and not merged else 0
                shift = zeros.setdefault((merged, source), zero) - zero
                origin = origins.setdefault(clock and clock.origin, len(origins))
                starts = [each.rough_start for each in stream.retimings if each.rough_start]
                rows.append((source, timeline, origin, shift))
                roughs.append(starts[0] if starts and merged == trace.name else (None, 0))
        columns = np.array(rows, object).reshape(-1, 4).T
        columns[3, abs(columns[3]) >= 2**62] = 0  # such an offset is reported by `check`
        source_ids, timeline_ids, origin_ids, shifts = columns.astype(np.int64)
        streams = [stream for trace in traces for stream in trace.streams]
        estimated = np.array([t.is_estimated for t in traces for _ in t.streams], bool)
        named = np.array([timelines.get(name, -1) if name else -1 for name, _ in roughs], np.int64)
        rough = np.where(named < 0, timeline_ids, named), np.array([ns for _, ns in roughs], "i8")
        return cls(streams, source_ids, timeline_ids, origin_ids, shifts, estimated, *rough)

    @cached_property
    def ticks_ns(self) -> Ints:
        """For how long each clock shows one stamp."""
        return np.array(ticks_ns(self.streams))

    @cached_property
    def rests_ns(self) -> Ints:
        """How long after its stamp an event can have happened, where no bounds say so.

        That matters only against another clock: the stamps of one compare as they are. Tied
        streams are the exception, since two programs may round one clock differently.
        """
        if not self.sources.any() and not any(stream.has_ties for stream in self.streams):
            return np.zeros_like(self.sources)
        has_bounds = [stream.has_bounds for stream in self.streams]
        return np.where(has_bounds, 0, self.ticks_ns - 1)

    def label(self, stream: int) -> str:
        return f"{self.streams[stream].trace_name}/{self.streams[stream].name}"
