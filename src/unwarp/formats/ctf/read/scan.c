/* Find the events in a window of a stream file, with their classes and times. */
#include "formats/ctf/read/event.h"

/* The end stands before the events in the bytes, but counts only once they have been read. */
static void close_packet(const struct scanner *s, struct packet *packet, struct scan *scan)
{
    packet->end_ticks = widen(scan->clock, packet->end_ticks, packet->end_bits);
    packet->end_ns = to_ns(s, packet->end_ticks);
    packet->flags |= PACKET_CLOSES;
    if (packet->end_ticks > scan->clock && packet->begin_bits < 64)
        scan->clock = packet->end_ticks;
}

/* An absurd stamp is no damage if so many events follow it in step. */
enum { FOLLOWERS = 3 };

/* Keep an event with an absurd stamp, at the time before it, unless it is a part of garbage. */
static __attribute__((noinline)) int hold(const struct scanner *s, struct machine *m,
                                          const struct packet *packet, struct scan *scan,
                                          uint64_t clock, struct event *event)
{
    uint64_t start = event->start, position = start;
    for (int seen = 0; seen < FOLLOWERS; seen++) {
        position += event->size_bits;
        position += -position & s->header_alignment_mask;
        if (position + 8 > packet->content_bits)
            break;
        int status = STATUS_OVERRUN;
        if (position < m->end)
            status = next_event(s, m, packet, position, clock, event, &scan->id);
        bool needs_more = status == STATUS_OVERRUN && m->end < packet->content_bits;
        if (status == STOP_UNCOMPILED || needs_more)
            return status;
        if (!is_whole(status))
            return STOP_ABSURD_TIME;
    }
    next_event(s, m, packet, start, clock, event, &scan->id); /* for its registers */
    event->ticks = clock;
    if (!scan->held++)
        scan->held_offset = packet->offset + start / 8;
    return STATUS_OK;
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
            if (status == STOP_ABSURD_TIME)
                status = hold(s, m, packet, scan, clock, event), id = scan->id;
            if (status) {
                position = start;
                break;
            }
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
