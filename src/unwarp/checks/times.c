/* A batch's events as the rows of `times.py`. */
#include "native/records.h"

#define FARTHEST ((INT64_C(1) << 62) - 1)

struct row {
    int64_t ticks, time_ns, ordinal, offset, packet;
    int32_t file, class_id;
    int64_t bits;
};

/* Returns how many events are not excused, or -1 if one has no packet. `shifts` may be null. */
int64_t unwarp_time_rows(const struct event *events, int64_t count, const struct packet *packets,
                         int64_t packet_count, int64_t by_ticks, int64_t first_ordinal,
                         const int64_t *shifts, struct row *rows)
{
    int64_t filled = 0;
    for (int64_t i = 0; i < count; i++) {
        const struct event *e = &events[i];
        if (e->packet >= packet_count)
            return -1;
        int64_t ticks = by_ticks ? (int64_t)e->ticks : e->time_ns;
        ticks = ticks > FARTHEST ? FARTHEST : ticks < -FARTHEST ? -FARTHEST : ticks;
        rows[filled] = (struct row){
            .ticks = (int64_t)((uint64_t)ticks + (uint64_t)(shifts ? shifts[i] : 0)),
            .time_ns = e->time_ns,
            .ordinal = first_ordinal + i,
            .offset = (int64_t)e->offset,
            .packet = (int64_t)packets[e->packet].number,
            .file = (int32_t)packets[e->packet].file,
            .class_id = (int32_t)e->class_id,
            .bits = e->timestamp_bits,
        };
        filled += !(e->flags & EVENT_EXCUSED);
    }
    return filled;
}
