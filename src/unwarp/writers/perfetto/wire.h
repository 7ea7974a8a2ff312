/* Protocol buffers' wire format, and the numbers of Perfetto's fields. Callers reserve room. */
#ifndef UNWARP_WIRE_H
#define UNWARP_WIRE_H

#include "decode/bits.h"

enum { VARINT = 0, FIXED64 = 1, SIZED = 2 };

/* From protos/perfetto/trace/. `wire.py` has those that Python writes. */
enum {
    TRACE_PACKET = 1,
    PACKET_FTRACE = 1, PACKET_TIME = 8, PACKET_SEQUENCE = 10, PACKET_EVENT = 11,
    PACKET_FLAGS = 13, PACKET_TRACK = 60, PACKET_MACHINE = 98,
    EVENT_CATEGORY_ID = 3, EVENT_ARGUMENT = 4, EVENT_TYPE = 9, EVENT_NAME_ID = 10,
    EVENT_LEGACY = 6, LEGACY_PHASE = 2, LEGACY_ID = 6, LEGACY_ENCLOSING = 12, EVENT_CATEGORY = 22,
    EVENT_TRACK = 11, EVENT_NAME = 23, EVENT_FLOW = 47, EVENT_FLOW_END = 48,
    ARGUMENT_NAME_ID = 1, ARGUMENT_SIGNED = 4, ARGUMENT_TEXT = 6, ARGUMENT_MEMBER = 11,
    TRACK_UUID = 1, TRACK_PROCESS = 3, TRACK_THREAD = 4,
    TASK_PID = 1, TASK_TID = 2, THREAD_NAME = 5, PROCESS_NAME = 6,
    BUNDLE_CPU = 1, BUNDLE_EVENT = 2,
    FTRACE_TIME = 1, FTRACE_TID = 2, FTRACE_SWITCH = 4,
};
enum { SLICE_BEGIN = 1, SLICE_END = 2, INSTANT = 3 };
enum { FLOW_START = 4, FLOW_STEP, FLOW_END, FLOW_NEXT }; /* ours: the rest of meaning.Edge */
enum { FIRST_SEQUENCE = 1, NEEDS_INTERNED_NAMES = 2 };
enum { SHORT_SIZE = 1, LONG_SIZE = 4, MOST_BYTES = (1 << 28) - 1024 };

INLINE uint8_t *put_varint(uint8_t *out, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        *out++ = (uint8_t)value | 0x80;
    *out++ = (uint8_t)value;
    return out;
}

/* A varint of a fixed width, so that it can be filled in or changed later. */
INLINE uint8_t *put_padded(uint8_t *out, uint64_t value, unsigned width)
{
#pragma GCC unroll 9
    for (unsigned i = 0; i < width; i++)
        out[i] = (uint8_t)((value >> 7 * i & 0x7f) | (i + 1 < width) << 7);
    return out + width;
}

INLINE uint8_t *put_tag(uint8_t *out, unsigned field, unsigned type)
{
    return put_varint(out, field << 3 | type);
}

INLINE uint8_t *put_field(uint8_t *out, unsigned field, uint64_t value)
{
    return put_varint(put_tag(out, field, VARINT), value);
}

INLINE uint8_t *put_sized(uint8_t *out, unsigned field, const void *bytes, uint64_t size)
{
    out = put_varint(put_tag(out, field, SIZED), size);
    return (uint8_t *)memcpy(out, bytes, size) + size;
}

/* Return where a message's contents start. `close_message` fills in its size. */
INLINE uint8_t *open_message(uint8_t *out, unsigned field, unsigned width)
{
    return put_tag(out, field, SIZED) + width;
}

INLINE void close_message(uint8_t *start, const uint8_t *end, unsigned width)
{
    put_padded(start - width, (uint64_t)(end - start), width);
}

/* Return where the fields of a track event go. The packet starts at `*packet`. */
INLINE uint8_t *open_event(uint8_t *out, uint8_t **packet, uint64_t time_ns, unsigned width,
                           uint64_t machine)
{
    out = *packet = open_message(out, TRACE_PACKET, width);
    out = put_tag(out, PACKET_TIME, VARINT);
    out = time_ns >> 56 ? put_padded(out, time_ns, 9) : put_varint(out, time_ns);
    out = put_field(out, PACKET_SEQUENCE, FIRST_SEQUENCE + machine);
    if (machine)
        out = put_field(out, PACKET_MACHINE, machine);
    out = put_field(out, PACKET_FLAGS, NEEDS_INTERNED_NAMES);
    return open_message(out, PACKET_EVENT, width);
}

/* An argument that is a time or a duration. The two extremes of int64 stand for an open side. */
static inline uint8_t *put_bound(uint8_t *out, unsigned name_id, int64_t ns)
{
    uint8_t *start = open_message(out, EVENT_ARGUMENT, SHORT_SIZE);
    out = put_field(start, ARGUMENT_NAME_ID, name_id);
    out = ns == INT64_MIN || ns == INT64_MAX ? put_sized(out, ARGUMENT_TEXT, "open", 4)
                                             : put_field(out, ARGUMENT_SIGNED, (uint64_t)ns);
    close_message(start, out, SHORT_SIZE);
    return out;
}

/* The ids of `meaning.OWN_ARGUMENTS`. */
enum {
    NAME_EARLIEST = 1, NAME_LATEST, NAME_EXIT_EARLIEST, NAME_EXIT_LATEST,
    NAME_LEAST_LATENCY, NAME_MOST_LATENCY, NAME_MARKER_END,
};

#endif
