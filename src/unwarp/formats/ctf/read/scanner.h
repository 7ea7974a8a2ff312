/* What the C side knows of a stream class. `scanner.py` builds it. */
#ifndef UNWARP_SCANNER_H
#define UNWARP_SCANNER_H

#include "decode/machine.h"

/* scanner.Stop: why a walk or a scan stopped, past the machine's own statuses. */
enum {
    STOP_WINDOW = STATUS_COUNT,
    STOP_UNCOMPILED,
    STOP_UNDECLARED,
    STOP_EMPTY_EVENT,
    STOP_ZEROS,
    STOP_ABSURD_TIME,
    STOP_MAGIC,
    STOP_STREAM_CLASS,
    STOP_SIZE,
    STOP_CUT,
    STOP_UNREADABLE,
};

/* An event class. With `alignment_mask` not negative, its size is fixed at `bits`. */
struct body {
    uint64_t id;
    int64_t class_id, entry /* negative until compiled */, alignment_mask;
    uint64_t bits;
};

/* A field of the usual form of the event header, in its first 64 bits. */
struct quick_field {
    uint64_t shift, mask;
};

struct scanner {
    const struct op *ops;
    const struct body *bodies; /* sorted by id */
    const int32_t *dense;      /* from a small id to its body, or -1 */
    uint64_t body_count, dense_count;
    uint64_t stream_class_id, preamble_entry, header_entry;
    uint64_t header_alignment_mask;
    uint64_t frequency /* 0 without a clock */, offset_ticks /* under a second */;
    int64_t offset_ns;
    uint64_t most_ticks; /* that 64 bits of nanoseconds can hold */
    uint64_t has_bounds, event_limit_bits, packet_limit_bits;
    /* The usual header applies when id - quick_low <= quick_span. `quick_bits` is 0 if none. */
    uint64_t quick_bits, quick_big, quick_low, quick_span, quick_stamp_bits;
    struct quick_field quick_id, quick_stamp;
};

#endif
