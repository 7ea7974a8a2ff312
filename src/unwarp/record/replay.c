/* Walk the records of one CPU's sub-buffers, past whatever a dead writer left unfinished. */
#include <stdlib.h>
#include <string.h>

#include "recording.h"

enum { UNREADABLE = 1 };

struct replay {
    const struct recording *recording;
    const struct listener *listener;
    uint64_t ticks, origin; /* the latest raw reading, and the raw value that counts as 0 */
    int started, anchored;  /* whether a sample record has been met: at all, in this sub-buffer */
    struct sample sample;   /* the last that was passed on */
    uint64_t unfinished;
};

static int tell_loss(const struct listener *listener, uint64_t count)
{
    return count && listener->loss ? listener->loss(listener->context, count) : 0;
}

static int replay_sample(struct replay *replay, const struct sample_record *record)
{
    /* A counter that went back goes on from where it was: to the clock engine, that is a halt. */
    if (!replay->started)
        replay->origin = record->ticks;
    else if ((int64_t)(record->ticks - replay->ticks) < 0)
        replay->origin += record->ticks - replay->ticks - 1;
    replay->ticks = record->ticks;
    replay->started = replay->anchored = 1;

    struct sample sample = {(int64_t)((uint64_t)record->sample_ticks - replay->origin),
                            record->before_ns, record->after_ns, 0};
    int is_repeat =
        sample.ticks < replay->sample.ticks ||
        (sample.ticks == replay->sample.ticks && sample.after_ns == replay->sample.after_ns);
    if (is_repeat || !sample_is_valid(&sample, &replay->recording->manifest))
        return 0;
    replay->sample = sample;
    const struct listener *listener = replay->listener;
    return listener->sample ? listener->sample(listener->context, &sample) : 0;
}

/* Sets `size` to the record's, and returns UNREADABLE if it cannot be one. */
static int replay_event(struct replay *replay, const unsigned char *record, uint32_t header,
                        uint64_t room, uint32_t *size)
{
    const struct recording *recording = replay->recording;
    struct recorded_event event = {.id = (uint16_t)((header & TAG_MASK) - TAG_FIRST_SHORT)};
    if ((header & TAG_MASK) == TAG_LONG) {
        struct long_record full;
        if (*size < LONG_HEADER_BYTES || *size > room)
            return UNREADABLE;
        memcpy(&full, record + sizeof header, sizeof full);
        event = (struct recorded_event){full.id,
                                        full.domain,
                                        *size - LONG_HEADER_BYTES,
                                        (int64_t)full.time,
                                        full.order,
                                        record + LONG_HEADER_BYTES};
        if (event.id >= recording->class_count)
            return UNREADABLE;
        if (!unwarp_class_fits(&recording->classes[event.id], event.payload, event.size)) {
            replay->unfinished++; /* a string, say, changed while it was being copied */
            return 0;
        }
    } else {
        if (event.id >= recording->class_count || !replay->anchored ||
            recording->classes[event.id].is_variable)
            return UNREADABLE;
        event.size = recording->classes[event.id].fixed_bytes;
        event.payload = record + SHORT_HEADER_BYTES;
        if ((*size = SHORT_HEADER_BYTES + event.size) > room)
            return UNREADABLE;
        /* The nearest value with these low bits. Equal bits are the same tick, never a wrap. */
        int32_t step =
            (int32_t)((header & ~(uint32_t)TAG_MASK) - ((uint32_t)replay->ticks << TAG_BITS));
        event.time = (int64_t)(replay->ticks + (uint64_t)(int64_t)(step / (1 << TAG_BITS)));
    }
    if (event.domain == DOMAIN_COUNTER) {
        replay->ticks = (uint64_t)event.time;
        if (!replay->started)
            replay->origin = replay->ticks;
        replay->started = 1;
        event.time = (int64_t)(replay->ticks - replay->origin);
    }
    const struct listener *listener = replay->listener;
    return listener->event ? listener->event(listener->context, &event) : 0;
}

static int replay_subbuffer(struct replay *replay, const unsigned char *data,
                            const struct extent *extent)
{
    uint64_t end = extent->head.used_bytes;
    int status = 0, in_hole = 0;
    replay->anchored = 0;
    for (uint64_t at = 0; !status && at + SHORT_HEADER_BYTES <= end;) {
        uint32_t header;
        memcpy(&header, data + at, sizeof header);
        uint32_t tag = header & TAG_MASK, size = header ? header >> TAG_BITS : SHORT_HEADER_BYTES;
        replay->unfinished += in_hole && header;
        in_hole = !header;
        if (tag == TAG_PENDING || tag == TAG_PENDING_SAMPLE) {
            status = !size || size > end - at ? UNREADABLE : 0;
            replay->unfinished += header && tag == TAG_PENDING;
        } else if (tag == TAG_SAMPLE) {
            struct sample_record record;
            if (size != SAMPLE_RECORD_BYTES || size > end - at)
                return UNREADABLE;
            memcpy(&record, data + at + sizeof header, sizeof record);
            status = replay_sample(replay, &record);
        } else {
            status = replay_event(replay, data + at, header, end - at, &size);
        }
        at += padded(size);
    }
    replay->unfinished += in_hole && extent->size_known;
    return status;
}

int unwarp_replay(const struct recording *recording, struct history *history,
                  const struct listener *listener)
{
    unsigned char *data = malloc(recording->manifest.subbuffer_bytes);
    if (!data)
        return unwarp_fail_at(recording->folder);
    struct replay replay = {recording, listener, .sample = {.ticks = INT64_MIN}};
    uint64_t discarded = 0;
    int status = tell_loss(listener, history->overwritten);
    for (size_t index = 0; !status && index < history->count; index++) {
        const struct extent *extent = &history->extents[index];
        status = unwarp_file_read(extent->in_ring ? &recording->buffers : &history->spool, data,
                                  extent->head.used_bytes, extent->offset);
        if (!status)
            status = replay_subbuffer(&replay, data, extent);
        if (status == UNREADABLE) {
            history->damaged = 1;
            status = 0;
        }
        uint64_t so_far = extent->head.discarded;
        uint64_t more = so_far > discarded && so_far <= history->discarded ? so_far - discarded : 0;
        if (!status)
            status = tell_loss(listener, more + replay.unfinished);
        discarded += more;
        replay.unfinished = 0;
    }
    free(data);
    return status ? status : tell_loss(listener, history->discarded - discarded);
}
