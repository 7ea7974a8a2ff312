/* The slices and flows of the pairs that a rule matched. See chains.py. */
#include "writers/perfetto/step.h"

/* chains._SPAN */
struct span {
    int64_t begin_ns, end_ns, least_ns, most_ns;
    uint64_t verdict, track;
};

struct label {
    const uint8_t *fields;
    uint64_t size;
};

int64_t unwarp_perfetto_identities(const uint64_t (*places)[4], int64_t count, uint64_t *identities)
{
    for (int64_t i = 0; i < count; i++)
        identities[i] = identity_of(places[i][0], places[i][1], places[i][2], places[i][3]);
    return 0;
}

/*
 * Set each span's track to a lane in which it overlaps no other, and return how many are needed.
 * Spans are in order of their begins; `by_end` has their rows in order of their ends.
 */
int64_t unwarp_perfetto_lanes(struct span *spans, const int64_t *by_end, int64_t count,
                              uint64_t *idle)
{
    uint64_t lanes = 0, idle_count = 0;
    for (int64_t i = 0, ended = 0; i < count; i++) {
        for (; spans[by_end[ended]].end_ns < spans[i].begin_ns; ended++)
            idle[idle_count++] = spans[by_end[ended]].track;
        spans[i].track = idle_count ? idle[--idle_count] : lanes++;
    }
    return (int64_t)lanes;
}

/* `labels` has the name of each verdict's slices. `out` has 128 bytes a span beside its label. */
int64_t unwarp_perfetto_spans(const struct span *spans, int64_t count, const struct label *labels,
                              uint8_t *start)
{
    uint8_t *out = start, *packet, *event;
    for (const struct span *span = spans; span < spans + count; span++) {
        const struct label *label = &labels[span->verdict];
        event = open_event(out, &packet, (uint64_t)span->begin_ns, LONG_SIZE, 0);
        out = put_field(put_field(event, EVENT_TYPE, SLICE_BEGIN), EVENT_TRACK, span->track);
        out = (uint8_t *)memcpy(out, label->fields, label->size) + label->size;
        out = put_bound(out, NAME_LEAST_LATENCY, span->least_ns);
        out = put_bound(out, NAME_MOST_LATENCY, span->most_ns);
        close_message(event, out, LONG_SIZE), close_message(packet, out, LONG_SIZE);
        event = open_event(out, &packet, (uint64_t)span->end_ns, SHORT_SIZE, 0);
        out = put_field(put_field(event, EVENT_TYPE, SLICE_END), EVENT_TRACK, span->track);
        close_message(event, out, SHORT_SIZE), close_message(packet, out, SHORT_SIZE);
    }
    return out - start;
}
