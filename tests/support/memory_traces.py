"""Traces held in memory, whose events have whole-number fields."""

from pathlib import Path

import numpy as np

from unwarp.model import EVENT, Batch, Catalog, Stream, Trace
from unwarp.schema import Clock, EventClass, Integer, StreamClass, Struct


class MemoryStream(Stream):
    """Events are (time, name, fields), or ((earliest, time, latest), name, fields)."""

    def __init__(self, trace_name, name, clock, events):
        self.trace_name, self.name, self.clock, self.files = trace_name, name, clock, [Path(name)]
        self.events, shared = events, StreamClass(clock=clock)
        fields = {name: list(values) for _, name, values in events}
        self.names = list(fields)
        self.catalog = Catalog(
            [
                EventClass(name, at, shared, Struct(tuple((key, Integer(64)) for key in keys)))
                for at, (name, keys) in enumerate(fields.items())
            ]
        )

    def read(self, request):
        records = np.zeros(len(self.events), EVENT)
        times = [time if isinstance(time, tuple) else (time,) * 3 for time, _, _ in self.events]
        records["earliest_ns"], records["time_ns"], records["latest_ns"] = np.array(times).T
        records["class_id"] = [self.names.index(name) for _, name, _ in self.events]
        records["size_bits"] = [64 * len(fields) for _, _, fields in self.events]
        records["start"] = np.cumsum(records["size_bits"]) - records["size_bits"]
        records["offset"] = records["start"] // 8
        data = np.array([v for _, _, fields in self.events for v in fields.values()], "<u8")
        yield Batch.of_records(self, records, data.view(np.uint8))


def memory_trace(name, absolute=False, **streams):
    """Return a trace with a clock of its own, and a stream for each keyword."""
    clock = Clock("clock", identity=name, absolute=absolute)
    made = [MemoryStream(name, key, clock, events) for key, events in streams.items() if events]
    return Trace(name, Path(name), "ctf", made)
