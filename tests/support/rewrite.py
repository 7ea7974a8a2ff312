"""Rewrite traces with the CTF writer, and see what they hold."""

from unwarp.decode.columns import by_class, columns
from unwarp.decode.program import context_fields, payload_fields
from unwarp.formats.ctf.write.trace import TraceWriter
from unwarp.formats.find import open_traces
from unwarp.model import Request


def rewrite(trace, folder, change=lambda batches: batches, window_bytes=1 << 20, **options):
    """Write a trace with each stream's batches passed through `change`, and open the result."""
    writer = TraceWriter(folder, trace, **options)
    for stream in trace.streams:
        writer.write_stream(stream.name, change(stream.batches(Request(window_bytes=window_bytes))))
    writer.close()
    (written,) = open_traces([folder])
    return written


def decoded(batches):
    """Return (time_ns, name, context, payload) for each event."""
    events = []
    for batch in batches:
        part = [None] * len(batch)
        for class_id, rows in by_class(batch):
            event_class = batch.catalog[class_id]
            context, payload = (
                {k: c.to_list() for k, c in columns(batch, class_id, rows, fields).items()}
                for fields in (context_fields(event_class), payload_fields(event_class))
            )
            for i, (row, time_ns) in enumerate(
                zip(rows, batch.events["time_ns"][rows].tolist(), strict=True)
            ):
                values = ({k: column[i] for k, column in s.items()} for s in (context, payload))
                part[row] = (time_ns, event_class.name, *values)
        events += part
    return events


def events_of(trace):
    """Return each stream's decoded events."""
    return [decoded(stream.batches(Request())) for stream in trace.streams]
