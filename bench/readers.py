"""The Python programs that `run.py` times, each as a process of its own.

    python readers.py NAME ARGUMENT

Each prints the number of events that it handled. `bt2` runs under Debian's /usr/bin/python3.
"""

import sys


def bt2(path):
    """Read the time and every field of every event, through Babeltrace's bindings."""
    import bt2

    count = 0
    for message in bt2.TraceCollectionMessageIterator(path):
        if type(message) is bt2._EventMessageConst:
            event = message.event
            _ = message.default_clock_snapshot.ns_from_origin, event.name
            for _ in event.payload_field.values():
                pass
            count += 1
    return count


def iterate(path):
    """Do the same through unwarp."""
    import unwarp

    count = 0
    for event in unwarp.open(path):
        _ = event.time_ns, event.name
        for _ in event.fields.values():
            pass
        count += 1
    return count


def tables(path):
    import unwarp

    return sum(table.num_rows for table in unwarp.open(path).tables().values())


def messages(count):
    """Encode events of four fields with Perfetto's message classes. No trace is read."""
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent

    for first in range(0, int(count), 10_000):
        trace = Trace()
        for number in range(first, min(first + 10_000, int(count))):
            packet = trace.packet.add(timestamp=1_700_000_000 * 10**9 + number)
            packet.trusted_packet_sequence_id = 1
            event = packet.track_event
            event.type, event.track_uuid, event.name_iid = TrackEvent.TYPE_INSTANT, 1, 1
            for name in range(1, 5):
                event.debug_annotations.add(name_iid=name, int_value=number)
        trace.SerializeToString()
    return int(count)


if __name__ == "__main__":
    programs = {each.__name__: each for each in (bt2, iterate, tables, messages)}
    print(programs[sys.argv[1]](sys.argv[2]))
