"""Small CTF 1.8 traces, written with `struct` and so without any of unwarp."""

import struct
import uuid

from make_trace import write_trace

_HEAD = """/* CTF 1.8 */
typealias integer { size = 8; align = 8; } := u8;
typealias integer { size = 32; align = 8; } := u32;
typealias integer { size = 64; align = 8; } := u64;
typealias integer { size = 32; align = 8; signed = true; } := i32;
typealias integer { size = 64; align = 8; signed = true; } := i64;
trace { major = 1; minor = 8; byte_order = le; };
clock { name = c; freq = 1000000000; offset_s = %d; uuid = "%s"; absolute = true; };
typealias integer { size = 64; align = 8; map = clock.c.value; } := stamp;
stream {
    packet.context := struct {
        stamp timestamp_begin, timestamp_end; u64 content_size, packet_size; %s
    };
    event.header := struct { u32 id; stamp timestamp; };
    %s
};
"""


def body(*values):
    """Return fields: an int is 32 bits, a str is NUL-ended, and bytes are as they are."""
    return b"".join(
        struct.pack("<I", v % 2**32) if isinstance(v, int)
        else v.encode() + b"\0" if isinstance(v, str)
        else v
        for v in values
    )  # fmt: skip


def plain_trace(folder, classes, *streams, context="", cpus=False, offset_s=0, per_packet=1000):
    """Write a trace. `classes` are (name, TSDL fields); an event is (ticks, class, *values).

    An event's class is a name or a position. `context` is the TSDL of what precedes each payload.
    """
    folder.mkdir(parents=True)
    common = f"event.context := struct {{ {context} }};" if context else ""
    clock = uuid.uuid5(uuid.NAMESPACE_OID, folder.name)
    text = _HEAD % (offset_s, clock, "u32 cpu_id;" * cpus, common)
    for number, (name, fields) in enumerate(classes):
        text += f'event {{ name = "{name}"; id = {number}; fields := struct {{ {fields} }}; }};\n'
    (folder / "metadata").write_text(text, "utf-8")
    ids = {name: number for number, (name, _) in enumerate(classes)}
    for cpu, events in enumerate(streams):
        with (folder / f"s{cpu}").open("wb") as file:
            for first in range(0, len(events), per_packet):
                own = events[first : first + per_packet]
                data = body(*[cpu] * cpus) + b"".join(
                    struct.pack("<IQ", ids.get(name, name), ticks) + body(*values)
                    for ticks, name, *values in own
                )
                times, bits = [ticks for ticks, *_ in own], 8 * (32 + len(data))
                file.write(struct.pack("<4Q", min(times), max(times), bits, bits) + data)
    return folder


def kernel_like(folder, events, streams=4):
    """Write one of the benchmark's traces, and return its generator's figures."""
    folder.mkdir()
    return write_trace(folder, events, streams, seed=1, overlap=False)
