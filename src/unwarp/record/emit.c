/*
 * Reserve and commit: all that runs in the caller's thread or signal handler.
 *
 * The counter is read between loading the ring's position and swapping it, so the order of the
 * records is the order of their times. The CPU is read on both sides of the counter, so that a
 * ring holds only its own CPU's ticks.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>

#include "recorder.h"

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* A new sub-buffer gets a new sample, unless the last is younger than this share of the period. */
enum { SWITCH_SAMPLES_PER_PERIOD = 10 };

static inline uint64_t load_position(const struct ring *ring)
{
    return atomic_load_explicit(&ring->head->position, memory_order_acquire);
}

static inline uint64_t load_sample_due(const struct ring *ring, uint64_t position)
{
    struct subbuffer_head *subbuffer = ring_subbuffer(ring, position >> SEQUENCE_SHIFT);
    return atomic_load_explicit(&subbuffer->sample_due, memory_order_acquire);
}

/* Also true when the counter has gone back past the last sample. */
static inline int sample_is_due(const struct unwarp_recorder *recorder, uint64_t due,
                                uint64_t ticks)
{
    return !due || due - ticks - 1 >= recorder->short_span_ticks;
}

static inline int claim(const struct ring *ring, uint64_t position, uint32_t bytes,
                        uint32_t pending_tag, struct unwarp_reservation *room)
{
    if (UNLIKELY(!atomic_compare_exchange_strong_explicit(&ring->head->position, &position,
                                                          position + bytes, memory_order_acq_rel,
                                                          memory_order_relaxed)))
        return 0;
    uint64_t sequence = position >> SEQUENCE_SHIFT;
    unsigned char *record = ring_data(ring, sequence) + (position & OFFSET_MASK);
    atomic_store_explicit((_Atomic uint32_t *)record, bytes << TAG_BITS | pending_tag,
                          memory_order_relaxed);
    /* Death strikes between two instructions, as a signal does: the size must precede the rest. */
    atomic_signal_fence(memory_order_seq_cst);
    room->payload = record + SHORT_HEADER_BYTES;
    room->record = record;
    room->subbuffer = ring_subbuffer(ring, sequence);
    room->bytes = bytes;
    return 1;
}

static inline uint32_t short_header(const struct unwarp_event *event, uint64_t ticks)
{
    return (uint32_t)ticks << TAG_BITS | (TAG_FIRST_SHORT + event->id);
}

void unwarp_commit(const struct unwarp_reservation *room)
{
    struct subbuffer_head *subbuffer = room->subbuffer;
    uint64_t amount = ONE_EVENT + room->bytes;
    atomic_store_explicit((_Atomic uint32_t *)room->record, room->header, memory_order_release);
    atomic_fetch_add_explicit(&subbuffer->committed, amount, memory_order_release);
}

/* Returns 0 if the position or the CPU changed meanwhile. A sample younger than that is repeated.
 */
static int write_sample(struct unwarp_recorder *recorder, uint32_t cpu, uint64_t position,
                        uint64_t young_ticks)
{
    const struct ring *ring = &recorder->rings[cpu];
    struct sample sample;
    int repeat = unwarp_ring_kept_sample(ring, &sample);
    uint64_t ticks = timebase_ticks(&recorder->timebase, cpu);
    repeat = repeat && ticks - (uint64_t)sample.ticks < young_ticks;
    if (!repeat) {
        sample = unwarp_timebase_sample(&recorder->timebase, cpu);
        ticks = (uint64_t)sample.ticks;
    }
    struct unwarp_reservation room;
    if (timebase_cpu(&recorder->timebase) != cpu ||
        !claim(ring, position, SAMPLE_RECORD_BYTES, TAG_PENDING_SAMPLE, &room))
        return 0;
    struct sample_record record = {ticks, sample.ticks, sample.before_ns, sample.after_ns};
    memcpy(room.payload, &record, sizeof record);
    atomic_store((_Atomic uint32_t *)room.record, SAMPLE_RECORD_BYTES << TAG_BITS | TAG_SAMPLE);
    if (!repeat)
        unwarp_ring_keep_sample(ring, &sample);
    /* Short records rely on this one from here on; until it is counted, it cannot be cleared. */
    struct subbuffer_head *subbuffer = room.subbuffer;
    subbuffer->sample_due = ticks + recorder->short_span_ticks;
    subbuffer->committed += SAMPLE_RECORD_BYTES;
    return 1;
}

/* Returns 0 once the position has moved, by our doing or another's. */
static int make_room(struct unwarp_recorder *recorder, const struct ring *ring, uint64_t position)
{
    if (position & SEALED)
        return -ESHUTDOWN;
    int overwrite = (int)recorder->manifest->overwrite;
    int outcome = unwarp_ring_advance(ring, position, overwrite);
    if (outcome > 0 && !overwrite)
        unwarp_consumer_wake(&recorder->consumer);
    return outcome < 0 ? -ENOBUFS : 0;
}

int unwarp_sample(struct unwarp_recorder *recorder)
{
    for (;;) {
        uint32_t cpu = timebase_cpu(&recorder->timebase);
        const struct ring *ring = &recorder->rings[cpu];
        uint64_t position = load_position(ring);
        if (!ring_has_room(ring, position, SAMPLE_RECORD_BYTES)) {
            int status = make_room(recorder, ring, position);
            if (status)
                return status;
        } else if (write_sample(recorder, cpu, position, 0)) {
            return 0;
        }
    }
}

/*
 * The fallback: one clock for all CPUs, which follows the counter that is furthest ahead and
 * rises with every read. It does not follow one into the upper half, where it could wrap.
 */
static uint64_t force_forwards(struct manifest *manifest, uint64_t ticks)
{
    uint64_t latest = manifest->latest_ticks, next;
    do
        next = ticks > latest && ticks <= INT64_MAX ? ticks : latest + 1;
    while (!atomic_compare_exchange_weak(&manifest->latest_ticks, &latest, next));
    return next;
}

int unwarp_count_loss(const struct unwarp_event *event, int status)
{
    if (status && status != -ESHUTDOWN)
        event->recorder->rings[timebase_cpu(&event->recorder->timebase)].head->discarded++;
    return status;
}

int unwarp_try_reserve(struct unwarp_event *event, struct stamp stamp, size_t size,
                       struct unwarp_reservation *room)
{
    if (!__atomic_load_n(&event->enabled, __ATOMIC_ACQUIRE))
        return -ESHUTDOWN;
    struct unwarp_recorder *recorder = event->recorder;
    struct manifest *manifest = recorder->manifest;
    struct long_record record = {(uint16_t)event->id, stamp.domain, stamp.time, 0};
    int now = stamp.domain == DOMAIN_COUNTER, sampled = 0;
    if (size > max_payload_bytes(manifest))
        return -EMSGSIZE;
    if (stamp.domain == DOMAIN_EXPLICIT && stamp.time > (uint64_t)last_time_ns(manifest))
        return -ERANGE;
    if (!now)
        record.order = stamp.domain == DOMAIN_EXPLICIT ? manifest->explicit_count++
                                                       : (uint64_t)unwarp_now(recorder);
    uint32_t long_bytes = padded(LONG_HEADER_BYTES + (uint32_t)size);
    int may_be_short =
        now && !manifest->fallback && SHORT_HEADER_BYTES + size == event->short_bytes;

    for (;;) {
        uint32_t cpu = timebase_cpu(&recorder->timebase);
        const struct ring *ring = &recorder->rings[cpu];
        uint64_t position = load_position(ring);
        if (!ring_has_room(ring, position, long_bytes + (now && !sampled) * SAMPLE_RECORD_BYTES)) {
            int status = make_room(recorder, ring, position);
            if (status)
                return status;
            sampled = 0;
            continue;
        }
        int is_short = 0;
        if (now) {
            record.time =
                recorder->plain_cpus ? read_cycles() : timebase_ticks(&recorder->timebase, cpu);
            uint64_t due = load_sample_due(ring, position), period = recorder->sample_period_ticks;
            int is_due = sample_is_due(recorder, due, record.time);
            if (is_due && !sampled) {
                sampled = write_sample(recorder, cpu, position,
                                       due ? period : period / SWITCH_SAMPLES_PER_PERIOD);
                continue;
            }
            if (timebase_cpu(&recorder->timebase) != cpu)
                continue;
            if (manifest->fallback)
                record.order = force_forwards(manifest, record.time);
            is_short = may_be_short && !is_due;
        }
        if (!claim(ring, position, is_short ? padded(event->short_bytes) : long_bytes, TAG_PENDING,
                   room))
            continue;
        if (is_short) {
            room->header = short_header(event, record.time);
        } else {
            room->header = (LONG_HEADER_BYTES + (uint32_t)size) << TAG_BITS | TAG_LONG;
            memcpy(room->payload, &record, sizeof record);
            room->payload += sizeof record;
        }
        return 0;
    }
}

/* The common case, tried once. Anything unusual starts again on the general path. */
int unwarp_reserve(struct unwarp_event *event, size_t size, struct unwarp_reservation *room)
{
    if (UNLIKELY(!__atomic_load_n(&event->enabled, __ATOMIC_ACQUIRE)))
        return -ESHUTDOWN;
    struct unwarp_recorder *recorder = event->recorder;
    uint32_t cpu = read_cpu(), bytes = padded(event->short_bytes);
    if (cpu < recorder->plain_cpus && SHORT_HEADER_BYTES + size == event->short_bytes) {
        const struct ring *ring = &recorder->rings[cpu];
        uint64_t position = load_position(ring), ticks = read_cycles();
        if (ring_has_room(ring, position, bytes) &&
            !sample_is_due(recorder, load_sample_due(ring, position), ticks) && read_cpu() == cpu &&
            claim(ring, position, bytes, TAG_PENDING, room)) {
            room->header = short_header(event, ticks);
            return 0;
        }
    }
    return unwarp_count_loss(
        event, unwarp_try_reserve(event, (struct stamp){DOMAIN_COUNTER, 0}, size, room));
}

int unwarp_reserve_at(struct unwarp_event *event, struct unwarp_device *device, uint64_t time,
                      size_t size, struct unwarp_reservation *room)
{
    struct stamp stamp = {device ? device->domain : DOMAIN_EXPLICIT, time};
    return unwarp_count_loss(event, unwarp_try_reserve(event, stamp, size, room));
}
