/* Find the events in a window of a stream file, with their classes and times. */
#include "readers/ctf/scanner.h"

#define SECOND UINT64_C(1000000000)

/* Where a scan stands. `stream.py` mirrors it. */
struct scan {
    uint64_t window, window_offset, window_size; /* address; place in the file; bytes */
    uint64_t row, position /* in that packet; 0 before it is opened */, clock;
    uint64_t count, id /* of the event at which it stopped */;
};

/* Exact, rounded down, and held short of the value that means an open bound. */
INLINE int64_t to_ns(const struct scanner *s, uint64_t ticks)
{
    uint64_t frequency = s->frequency;
    __int128 ns = s->offset_ns;
    if (frequency == SECOND) {
        ns += (__int128)ticks + s->offset_ticks;
    } else if (!frequency) {
        return NO_TIME;
    } else {
        __uint128_t scaled = ((__uint128_t)(ticks % frequency) + s->offset_ticks) * SECOND;
        ns += (__int128)(ticks / frequency) * SECOND;
        ns += scaled >> 64 ? (uint64_t)(scaled / frequency) : (uint64_t)scaled / frequency;
    }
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

static uint64_t zero_bytes(const struct machine *m, uint64_t position, uint64_t enough)
{
    uint64_t count = 0, left = (m->end - position) / 8;
    while (count < left && count < enough && !byte_at(m->base, position)[count])
        count++;
    return count;
}

/*
 * Zeros decode as events of class 0 whose stamp has wrapped to 0. One such event may be real;
 * a run of them is not, nor is one with a wide stamp at a time its packet does not vouch for.
 */
static bool is_zero_run(const struct machine *m, const struct packet *packet,
                        const struct event *event)
{
    uint64_t size = (event->size_bits + 7) / 8, shortest = event->timestamp_bits < 24 ? 32 : 16;
    uint64_t enough = 2 * size > shortest ? 2 * size : shortest;
    uint64_t zeros = zero_bytes(m, event->start, enough);
    bool vouched = packet->end_bits == 64 && packet->begin_ticks <= event->ticks &&
                   event->ticks <= packet->end_ticks;
    return zeros == enough || (zeros >= size && event->timestamp_bits >= 24 && !vouched);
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
    if (unlikely(!stamp) && stamp_bits && clock && is_zero_run(m, packet, event))
        return STOP_ZEROS;
    return STATUS_OK;
}

/* Point the packet into the window, and load the values that its events may refer to. */
static int enter_packet(const struct scanner *s, struct machine *m, struct packet *packet,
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
        packet->begin_ticks = scan->clock = m->clock;
        packet->begin_ns = to_ns(s, packet->begin_ticks);
    }
    m->base = packet->data, m->end = packet->end_bit;
    return STATUS_OK;
}

/* The end stands before the events in the bytes, but counts only once they have been read. */
static void close_packet(const struct scanner *s, struct packet *packet, struct scan *scan)
{
    packet->end_ticks = widen(scan->clock, packet->end_ticks, packet->end_bits);
    packet->end_ns = to_ns(s, packet->end_ticks);
    packet->flags |= PACKET_CLOSES;
    if (packet->end_ticks > scan->clock && packet->begin_bits < 64)
        scan->clock = packet->end_ticks;
}

static int scan_events(const struct scanner *restrict s, struct machine *m,
                       const struct packet *packet, struct scan *scan,
                       struct event *restrict events, uint64_t capacity)
{
    uint64_t position = scan->position, clock = scan->clock, count = scan->count, id = 0;
    uint64_t content = packet->content_bits, end = m->end, offset = packet->offset;
    uint32_t row = (uint32_t)scan->row;
    int status = STATUS_OK;
    for (;;) {
        uint64_t start = position + (-position & s->header_alignment_mask);
        if (unlikely(start >= end)) {
            status = start >= content ? STATUS_OK : STATUS_OVERRUN;
            break;
        }
        if (unlikely(count == capacity)) {
            status = STATUS_FULL;
            break;
        }
        struct event *event = &events[count];
        if (unlikely(status = next_event(s, m, packet, start, clock, event, &id))) {
            position = start;
            break;
        }
        clock = event->ticks, position = start + event->size_bits, count++;
        event->time_ns = event->earliest_ns = event->latest_ns = to_ns(s, clock);
        event->offset = offset + start / 8, event->packet = row, event->flags = 0;
        if (s->has_bounds) {
            event->earliest_ns = (int64_t)m->registers[ROLE_EARLIEST_NS];
            event->latest_ns = (int64_t)m->registers[ROLE_LATEST_NS];
            event->flags = EVENT_PLACED;
        }
    }
    scan->position = position, scan->clock = clock, scan->count = count, scan->id = id;
    return status == STATUS_OVERRUN && end < content ? STOP_WINDOW : status;
}

/* Append the events of `packets` from where `scan` stands. A stop leaves it at that event. */
int64_t unwarp_ctf_scan(const struct scanner *s, uint64_t *registers, struct packet *packets,
                        uint64_t packet_count, struct scan *scan, struct event *events,
                        uint64_t capacity)
{
    struct machine m = {.ops = s->ops, .registers = registers};
    for (int status; scan->row < packet_count; scan->row++, scan->position = 0) {
        struct packet *packet = &packets[scan->row];
        if ((status = enter_packet(s, &m, packet, scan)) ||
            (status = scan_events(s, &m, packet, scan, events, capacity)))
            return status;
        close_packet(s, packet, scan);
    }
    return STATUS_OK;
}

/* This many events in a row, evenly spaced in time, do not come out of garbage by chance. */
enum { CHAIN = 12, SHORTEST_CHAIN = 3 };
/* Read from the wrong byte, regular payloads can pass for a chain too. The true one is near. */
enum { RIVAL_BITS = 8 * 512 };

/* Whether the packet's bounds leave one place only for an event's time. */
static bool is_placed_by_packet(const struct packet *packet, const struct event *event,
                                uint64_t clock)
{
    return event->ticks >= clock && event->ticks <= packet->end_ticks &&
           packet->end_ticks - event->ticks <= low_mask(event->timestamp_bits);
}

struct chain {
    uint64_t position, gap; /* the ticks from the last sound event to its first */
    bool at_usual_pace;
};

static bool is_likelier(struct chain a, struct chain b)
{
    return a.at_usual_pace == b.at_usual_pace ? a.gap < b.gap : a.at_usual_pace;
}

static int try_chain(const struct scanner *s, struct machine *m, const struct packet *packet,
                     struct scan *scan, uint64_t usual_step, uint64_t longest_step,
                     struct chain *chain)
{
    uint64_t clock = scan->clock, position = chain->position;
    for (int length = 0; length < CHAIN; length++) {
        struct event event;
        position += -position & s->header_alignment_mask;
        int status = STATUS_OVERRUN;
        if (position < m->end)
            status = next_event(s, m, packet, position, clock, &event, &scan->id);
        if (status && status != STOP_UNCOMPILED && length >= SHORTEST_CHAIN &&
            (position >= m->end || zero_bytes(m, position, 16) == 16))
            break;
        if (status)
            return status;
        if (length ? event.ticks - clock > longest_step
                   : packet->end_bits == 64 && !is_placed_by_packet(packet, &event, clock))
            return STATUS_OVERRUN;
        if (!length)
            chain->gap = event.ticks - clock;
        else if (event.ticks - clock >= usual_step / 32)
            chain->at_usual_pace = true;
        position += event.size_bits, clock = event.ticks;
    }
    return STATUS_OK;
}

/*
 * After damage, move `scan->position` on by bytes to where a chain of plausible events starts.
 * Returns STATUS_OK there, or STOP_WINDOW if more of the packet is needed or none is left.
 *
 * No event is taken to start inside a run of zeros: its own first bytes may have been wiped.
 */
int64_t unwarp_ctf_resync(const struct scanner *s, uint64_t *registers, struct packet *packet,
                          struct scan *scan, uint64_t usual_step, uint64_t longest_step)
{
    struct machine m = {.ops = s->ops, .registers = registers};
    int status = enter_packet(s, &m, packet, scan);
    if (status)
        return status;
    uint64_t last = m.end < packet->content_bits ? m.end - (m.end - scan->position) / 4 : m.end;
    uint64_t at = scan->position;
    struct chain best = {0};
    for (uint64_t zeros = 0; at + 8 <= last; at += 8) {
        zeros = *byte_at(m.base, at) ? 0 : zeros + 1;
        if (zeros >= 8 || at & s->header_alignment_mask)
            continue;
        struct chain chain = {.position = at};
        status = try_chain(s, &m, packet, scan, usual_step, longest_step, &chain);
        if (status == STOP_UNCOMPILED)
            return status;
        if (status || (best.position && !is_likelier(chain, best)))
            continue;
        if (!best.position)
            last = at + RIVAL_BITS < m.end ? at + RIVAL_BITS : m.end;
        best = chain;
    }
    scan->position = best.position ? best.position : at;
    return best.position ? STATUS_OK : STOP_WINDOW;
}
