/* What the naming of calls, the decoding of payloads and the two outputs share. */
#ifndef UNWARP_KTRACE_RENDER_H
#define UNWARP_KTRACE_RENDER_H

#include "ktrace.h"
#include "sink.h"

enum { CALLS = 1024, ERRORS = 128, SIGNALS = 128 };

/* Positions in `text`; 0 is the empty name. `names.py` builds it. */
struct names {
    int32_t calls[CALLS], errors[ERRORS], messages[ERRORS], signals[SIGNALS];
    int32_t restart, meaning_count;
    struct meaning {
        int32_t number, fewest, most, address, name;
    } meanings[64]; /* of numbers that were given to another call in a later release */
    char text[];
};

/* One record being decoded. */
struct job {
    const struct layout *layout;
    const struct names *names;
    const struct frame *frame;
    struct bytes payload;
    struct sink *fields, *text;
    bool one_line;
    int64_t data_limit; /* bytes of I/O to show */
};

static inline struct bytes record_of(const struct layout *layout, struct bytes window, int64_t base,
                                     const struct frame *frame, struct bytes *payload)
{
    struct bytes record = slice(window, frame->offset - base, frame->size);
    *payload = after(record, layout->headers[frame->header].size);
    return record;
}

/* Write a record's payload to the job's fields, and its label and payload to the job's text. */
void unwarp_ktrace_decode(const struct job *job);

#endif
