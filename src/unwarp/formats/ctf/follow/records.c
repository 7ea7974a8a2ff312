/* What a follower needs from a recorder that still runs. `rings.py` mirrors the structures. */
#include <string.h>

#include "record/trace_stream.h"

struct row {
    int64_t time, order; /* a sample has its ticks and its time before the read */
    int64_t after_ns;
    uint32_t start, size; /* of the payload */
    int32_t id, domain;   /* the id of a sample is -1 */
};

struct cursor {
    uint64_t ticks; /* the latest full reading of the counter */
    int64_t is_damaged;
};

/* Write the metadata that the finished trace would have now. */
int64_t unwarp_follow_describe(const char *folder, const char *output)
{
    struct recording recording;
    int status = unwarp_recording_open(&recording, folder);
    if (!status)
        status = unwarp_write_metadata(&recording, output, 0);
    unwarp_recording_close(&recording);
    return status;
}

/*
 * List whole records, and return how many. `rows` has room for one in every four bytes.
 * `sizes` has the bytes of each class's payload, or -1 if they vary.
 */
int64_t unwarp_follow_records(const unsigned char *data, int64_t end, const int64_t *sizes,
                              int64_t classes, struct cursor *cursor, struct row *rows)
{
    struct row *row = rows;
    for (int64_t at = 0, size; at + SHORT_HEADER_BYTES <= end; at += padded((uint32_t)size)) {
        uint32_t header;
        memcpy(&header, data + at, sizeof header);
        int32_t tag = header & TAG_MASK, id = tag - TAG_FIRST_SHORT;
        int is_short = tag >= TAG_FIRST_SHORT && tag < TAG_PENDING_SAMPLE;
        size = !header ? SHORT_HEADER_BYTES : header >> TAG_BITS;
        if (is_short)
            size = id < classes && sizes[id] >= 0 ? SHORT_HEADER_BYTES + sizes[id] : 0;
        int64_t least = tag == TAG_SAMPLE ? SAMPLE_RECORD_BYTES
                        : tag == TAG_LONG ? LONG_HEADER_BYTES
                                          : SHORT_HEADER_BYTES;
        if ((cursor->is_damaged = size < least || size > end - at))
            break;
        uint32_t start = (uint32_t)(at + least), payload = (uint32_t)(size - least);
        if (is_short) {
            uint32_t step = (header & ~(uint32_t)TAG_MASK) - ((uint32_t)cursor->ticks << TAG_BITS);
            cursor->ticks += (uint64_t)(int64_t)((int32_t)step / (1 << TAG_BITS));
            *row++ = (struct row){(int64_t)cursor->ticks, 0, 0, start, payload, id, DOMAIN_COUNTER};
        } else if (tag == TAG_SAMPLE) {
            struct sample_record own;
            memcpy(&own, data + at + sizeof header, sizeof own);
            cursor->ticks = own.ticks;
            *row++ = (struct row){own.sample_ticks, own.before_ns, own.after_ns, 0, 0, -1, 0};
        } else if (tag == TAG_LONG) {
            struct long_record own;
            memcpy(&own, data + at + sizeof header, sizeof own);
            if ((cursor->is_damaged = own.id >= classes))
                break;
            cursor->ticks = own.domain == DOMAIN_COUNTER ? own.time : cursor->ticks;
            *row++ = (struct row){
                (int64_t)own.time, (int64_t)own.order, 0, start, payload, own.id, own.domain};
        }
    }
    return row - rows;
}
