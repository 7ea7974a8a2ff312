"""TSDL texts for the tests and the fuzzer."""

import struct

PRELUDE = """/* CTF 1.8 */
typealias integer { size = 8; } := u8;
typealias integer { size = 32; align = 8; } := u32;
typealias integer { size = 64; align = 8; } := u64;
trace { major = 1; minor = 8; byte_order = le; };
"""

#: Most of the language in one trace.
EVERYTHING = r"""/* CTF 1.8 */
typealias integer { size = 8; align = 8; signed = false; } := uint8_t;
typealias integer { size = 32; align = 32; signed = true; } := int;
typealias integer { size = 64; align = 8; base = x; } := unsigned long;
typealias integer { size = 32; align = 8; base = 16; } := void *;
typedef integer { size = 8; encoding = UTF8; } letter, word[4];
trace {
    major = 1; minor = 8; byte_order = le;
    uuid = "00010203-0405-0607-0809-0a0b0c0d0e0f";
    packet.header := struct {
        integer { size = 32; } magic; uint8_t uuid[16]; uint8_t stream_id, stream_instance_id;
    };
};
env { tracer_name = "lttng-ust"; tracer_major = 2; note = "a \"b\"\t\x41\101"; low = -3; };
clock { name = monotonic; freq = 1000000; offset_s = 10; offset = 0x10; description = "up"; };
typealias integer { size = 27; align = 1; map = clock.monotonic.value; } := stamp27;
typealias integer { size = 64; map = clock.monotonic.value; } := stamp64;
struct header {
    enum : integer { size = 5; } { compact = 0 ... 30, extended } id;
    variant <id> {
        struct { stamp27 timestamp; } compact;
        struct { uint8_t id; stamp64 timestamp; } extended;
    } v;
} align(8);
enum kind : uint8_t { none, "number" = 1 ... 3, text, number = 9, };
variant value { struct { } none; int number; string text; };
stream {
    id = 0;
    packet.context := struct {
        stamp64 timestamp_begin, timestamp_end;
        unsigned long content_size, packet_size, events_discarded, packet_seq_num;
        uint8_t cpu_id;
    };
    event.header := struct header;
    event.context := struct { uint8_t _depth; };
};
callsite { name = "calls"; func = "main"; file = "a.c"; line = 1; ip = 0x40; };
event {
    name = "calls"; id = 0; loglevel = 13;
    fields := struct { void *_stack[stream.event.context._depth]; word _tag; }; // a comment
};
event {
    name = values; id = 40; model.emf.uri = "urn:values";
    context := struct { uint8_t rows; };
    fields := struct {
        typedef floating_point { exp_dig = 8; mant_dig = 24; byte_order = be; } real;
        struct { enum kind kind; variant value <kind> value; } cells[event.context.rows][2];
        integer { size = 3; signed = 1; } small;
        integer { size = 13; } wide;
        uint8_t _length;
        letter _name[_length];
        real ratio;
    };
};
"""


def event_with(fields, before=""):
    """Return a trace of one event class that has these fields."""
    return f"{PRELUDE}{before}\nevent {{ name = e; fields := struct {{ {fields} }}; }};\n"


def packetized(text, order="<", version=b"\1\x08", piece_bytes=100):
    """Return a text in metadata packets, which end in padding and cut its tokens."""
    if version == b"\2\0":
        version += struct.pack(f"{order}3xI", 8 * 44)
    data, packets = text.encode(), b""
    for start in range(0, len(data), piece_bytes):
        piece = data[start : start + piece_bytes]
        content_bits = 8 * (35 + len(version) + len(piece))
        sizes = content_bits, content_bits + 24
        packets += struct.pack(f"{order}I16s4xII3x", 0x75D11D57, bytes(range(16)), *sizes)
        packets += version + piece + bytes(3)
    return packets


def everything_stream(times=(100, 200, 2**28), sequence=0):
    """Return a packet of `EVERYTHING`, whose events alternate between its two classes."""
    data = bytearray(struct.pack("<I16sBB", 0xC1FC1FC1, bytes(range(16)), 0, 0) + bytes(48) + b"\3")
    for number, time in enumerate(times):
        if number % 2:
            data += struct.pack("<BBQ", 31, 40, time) + b"\0\1" + b"\0" + b"\4hi\0"
            data += struct.pack("<HB2s", 0x1234, 2, b"ab") + struct.pack(">f", 1.5)
        else:
            compact = struct.pack("<I", time << 5 & 0xFFFFFFFF)
            data += compact if time < 2**27 else struct.pack("<BBQ", 31, 0, time)
            data += struct.pack("<B2I4s", 2, 0x1000, 0x2000, b"tag")
    sizes = 8 * len(data), 8 * len(data) + 32
    struct.pack_into("<6Q", data, 22, times[0], times[-1], *sizes, 0, sequence)
    return bytes(data) + bytes(4)
