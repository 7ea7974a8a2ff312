/* Decode one event of a packet, for the scan and for the search that follows damage. */
#ifndef UNWARP_CTF_EVENT_H
#define UNWARP_CTF_EVENT_H

#include "formats/ctf/read/scanner.h"

enum { PACKET_RESEEDED = 1 << 18 }; /* index.RESEEDED */

#define SECOND UINT64_C(1000000000)

/* Where a scan stands. `cursor.py` mirrors it. */
struct scan {
    uint64_t window, window_offset, window_size; /* address; place in the file; bytes */
    uint64_t row, position /* in that packet; 0 before it is opened */, clock;
    uint64_t count, id /* of the event at which it stopped */;
    uint64_t held, held_offset; /* events whose absurd stamps were passed over; the first */
};

/* Exact, rounded down, and held short of the value that means an open bound. */
INLINE int64_t to_ns(const struct scanner *s, uint64_t ticks)
{
    uint64_t frequency = s->frequency;
    if (frequency == SECOND && ticks < s->most_ticks) /* so the sum fits */
        return (int64_t)((uint64_t)s->offset_ns + s->offset_ticks + ticks);
    if (!frequency)
        return NO_TIME;
    __uint128_t scaled = ((__uint128_t)(ticks % frequency) + s->offset_ticks) * SECOND;
    __int128 ns = s->offset_ns + (__int128)(ticks / frequency) * SECOND;
    ns += scaled >> 64 ? (uint64_t)(scaled / frequency) : (uint64_t)scaled / frequency;
    return ns < INT64_MAX ? (int64_t)ns : INT64_MAX - 1;
}

INLINE const struct body *find_body(const struct scanner *s, uint64_t id)
{
    if (id < s->dense_count)
        return s->dense[id] < 0 ? NULL : &s->bodies[s->dense[id]];
    uint64_t low = 0, high = s->body_count;
    while (low < high) {
        uint64_t middle = (low + high) / 2;
        if (s->bodies[middle].id == id)
            return &s->bodies[middle];
        if (s->bodies[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static __attribute__((noinline)) int run_plain(struct machine *m, uint64_t entry)
{
    return run(m, (int64_t)entry, NULL, NULL, NULL);
}

static inline uint64_t zero_bytes(const struct machine *m, uint64_t position, uint64_t enough)
{
    uint64_t count = 0, left = (m->end - position) / 8;
    while (count < left && count < enough && !byte_at(m->base, position)[count])
        count++;
    return count;
}

/*
 * Zeros decode as events of class 0 whose stamp has wrapped to 0. One such event may be real;
 * a run of them is not, nor is one with a wide stamp that leaps or leaves its packet.
 * Without stamps, or while the clock is 0, events may well be all zeros, so only a long
 * run counts.
 */
static bool is_zero_run(const struct machine *m, const struct packet *packet,
                        const struct event *event, uint64_t clock)
{
    uint64_t size = (event->size_bits + 7) / 8, shortest = event->timestamp_bits < 24 ? 32 : 16;
    if (!(event->timestamp_bits && clock))
        shortest = size < 16 ? 1024 : 8 * size;
    uint64_t enough = 2 * size > shortest ? 2 * size : shortest;
    uint64_t zeros = zero_bytes(m, event->start, enough);
    bool vouched = packet->end_bits == 64 && packet->begin_ticks <= event->ticks &&
                   event->ticks <= packet->end_ticks &&
                   (event->ticks == packet->end_ticks ||
                    event->ticks - clock <= low_mask(event->timestamp_bits) >> 8);
    bool leaps = event->timestamp_bits >= 16 && size >= 12 &&
                 event->ticks - clock > low_mask(event->timestamp_bits) >> 4;
    return zeros == enough ||
           (zeros >= size && (event->timestamp_bits >= 24 || leaps) && clock && !vouched);
}

/* Decode the event at `start`. `clock` is the stream's value before it. */
INLINE int next_event(const struct scanner *s, struct machine *m, const struct packet *packet,
                      uint64_t start, uint64_t clock, struct event *event, uint64_t *id)
{
    uint64_t end = m->end, position, stamp, stamp_bits, word = 0;
    int status;
    bool quick = s->quick_bits && end - start >= 64;
    if (quick) {
        word = load_word(byte_at(m->base, start), s->quick_big);
        *id = word >> s->quick_id.shift & s->quick_id.mask;
        quick = *id - s->quick_low <= s->quick_span;
    }
    if (quick) {
        stamp = word >> s->quick_stamp.shift & s->quick_stamp.mask;
        stamp_bits = s->quick_stamp_bits, position = start + s->quick_bits;
        event->ticks = clock + ((stamp - clock) & s->quick_stamp.mask);
    } else {
        m->position = start, m->clock = clock, m->role_bits[ROLE_TIMESTAMP] = 0;
        m->registers[ROLE_EVENT_CLASS_ID] = s->body_count == 1 ? s->bodies->id : 0;
        if ((status = run_plain(m, s->header_entry)))
            return status;
        *id = m->registers[ROLE_EVENT_CLASS_ID], stamp = m->registers[ROLE_TIMESTAMP];
        stamp_bits = m->role_bits[ROLE_TIMESTAMP], position = m->position;
        event->ticks = m->clock;
        if (position - start > UINT16_MAX)
            return STATUS_TOO_LONG;
    }
    event->header_bits = (uint16_t)(position - start);
    const struct body *body = find_body(s, *id);
    if (unlikely(!body))
        return STOP_UNDECLARED;
    if (body->alignment_mask >= 0) {
        position += (-position & (uint64_t)body->alignment_mask) + body->bits;
        if (unlikely(position > end))
            return STATUS_OVERRUN;
    } else if (unlikely(body->entry < 0)) {
        return STOP_UNCOMPILED;
    } else {
        m->position = position;
        if ((status = run_plain(m, (uint64_t)body->entry)))
            return status;
        position = m->position;
    }
    if (unlikely(position - start - 1 >= s->event_limit_bits))
        return position == start ? STOP_EMPTY_EVENT : STATUS_TOO_LONG;
    event->start = start;
    event->size_bits = (uint32_t)(position - start);
    event->class_id = (uint32_t)body->class_id;
    event->timestamp_bits = (uint8_t)stamp_bits;
    if (unlikely(!stamp || !stamp_bits) && (clock || start > packet->preamble_bits) &&
        is_zero_run(m, packet, event, clock))
        return STOP_ZEROS;
    if (unlikely(stamp_bits == 64) && stamp > s->most_ticks)
        return STOP_ABSURD_TIME;
    return STATUS_OK;
}

/* Whether `next_event` found a whole event, whatever its stamp says. */
static inline bool is_whole(int status)
{
    return status == STATUS_OK || status == STOP_ABSURD_TIME;
}

/* Point the packet into the window, and load the values that its events may refer to. */
static inline int enter_packet(const struct scanner *s, struct machine *m, struct packet *packet,
                        struct scan *scan)
{
    uint64_t window_end = 8 * (scan->window_offset + scan->window_size - packet->offset);
    packet->data = scan->window + packet->offset - scan->window_offset;
    packet->end_bit = packet->content_bits < window_end ? packet->content_bits : window_end;
    if (packet->offset >= scan->window_offset)
        packet->preamble = packet->data;
    else
        packet->first_bit = 8 * (scan->window_offset - packet->offset);
    if (packet->end_bit < packet->preamble_bits || packet->end_bit < scan->position)
        return STOP_UNREADABLE;
    m->base = packet->preamble, m->position = 0, m->end = packet->preamble_bits;
    m->clock = scan->clock;
    if (run_plain(m, s->preamble_entry))
        return STOP_UNREADABLE;
    if (!scan->position) {
        scan->position = packet->preamble_bits;
        if (!(packet->flags & PACKET_RESEEDED))
            packet->begin_ticks = m->clock;
        scan->clock = packet->begin_ticks;
        packet->begin_ns = to_ns(s, packet->begin_ticks);
    }
    m->base = packet->data, m->end = packet->end_bit;
    return STATUS_OK;
}

#endif
