/*
 * Lay events out in packets. `stream.py` drives it, and fills in each packet's context once
 * the whole stream is known.
 *
 * An output packet follows each source packet, empty ones too, since they carry the loss
 * counters. An event from an earlier packet joins the current one, unless the data in its
 * preamble differs.
 */
#include "decode/copy.h"

/* program.py */
enum {
    COPY = OP_SINK, /* from here on if a, else no longer */
    PAD,            /* the output, to b + 1 bits */
    PUT_IDENTITY,   /* magic, UUID, stream class and instance */
    RESERVE,        /* a bytes, for the packet context's own fields */
    PUT_HEADER,
    PUT_BOUNDS, /* and the raw ticks, if a */
};

enum { STOP_UNCOMPILED = STATUS_COUNT, STOP_BACKWARDS, STOP_OUT_OF_RANGE };
enum { IDENTITY_BYTES = 32 };
enum { MOST_PUT_BITS = 8 * 64 }; /* by one instruction, with the word that ends it */

struct plan {
    int64_t entry;
    uint64_t id;
    /* If not 0, a body that moves by a multiple of this many bits can be copied in one piece. */
    uint64_t period_bits;
};

/* One output packet. `stream.py` mirrors this and the next. */
struct frame {
    uint64_t offset, content_bits, context_byte, events, first_ticks, last_ticks;
    uint64_t begin_ticks, end_ticks, has_begin, has_end; /* as the source had them */
    uint64_t discarded, sequence, number, is_new;        /* else it continues the previous one */
};

struct packer {
    uint64_t big, id_bits, stamp_bits, most_ticks, split_bits;
    uint64_t from_ns; /* whether ticks are time_ns - zero_ns, rather than the source's */
    int64_t zero_ns;
    uint8_t identity[IDENTITY_BYTES];
    /* Addresses and sizes in bytes. The buffer is zero past what has been written. */
    uint64_t buffer, capacity, preamble, candidate, preamble_capacity;
    uint64_t buffer_offset; /* in the file */
    /* The byte of the buffer that `position` counts bits from; the packet's bits before it. */
    uint64_t origin, position, flushed_bits;
    uint64_t preamble_bits; /* of the open packet; 0 before the first */
    uint64_t clock, frame_count, frame_capacity, event, row;
};

struct sink {
    struct copy_target target;
    const struct packer *packer;
    bool copying, in_full;
    uint64_t id, ticks, context_byte;
};

INLINE uint8_t *pointer(uint64_t address)
{
    return (uint8_t *)(uintptr_t)address;
}

/* Append `size` bits, a multiple of 8, at a byte. The zeros after them are written again. */
INLINE void put(struct sink *sink, uint64_t value, unsigned size)
{
    bool big = sink->packer->big;
    uint64_t word = big ? value << (64 - size) : value & low_mask(size);
    if (big != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__))
        word = __builtin_bswap64(word);
    memcpy(sink->target.data + sink->target.position / 8, &word, sizeof word);
    sink->target.position += size;
}

INLINE void put_header(struct sink *sink)
{
    const struct packer *p = sink->packer;
    unsigned id_bits = (unsigned)p->id_bits, stamp_bits = (unsigned)p->stamp_bits;
    uint64_t escape = low_mask(id_bits), stamp = sink->ticks & low_mask(stamp_bits);
    if (!stamp_bits) {
        put(sink, sink->id, id_bits);
    } else if (sink->in_full || sink->id >= escape || !stamp) {
        /* A stamp of 0 is written in full, so that no event looks like a run of zeros. */
        unsigned whole = (id_bits + 7) / 8 * 8;
        put(sink, p->big ? escape << (whole - id_bits) : escape, whole);
        put(sink, sink->id, 32);
        put(sink, sink->ticks, 64);
    } else {
        uint64_t both = p->big ? sink->id << stamp_bits | stamp : stamp << id_bits | sink->id;
        put(sink, both, id_bits + stamp_bits);
    }
}

INLINE int emit(void *opaque, struct machine *m, const struct op *op, uint64_t value)
{
    struct sink *sink = opaque;
    struct copy_target *target = &sink->target;
    (void)value;
    if (op->code == COPY) {
        sink->copying = op->a;
        return STATUS_OK;
    }
    uint64_t padding = op->code == PAD ? -target->position & (uint64_t)op->b : 0;
    if (unlikely(target->end - target->position < padding + MOST_PUT_BITS))
        return STATUS_FULL;
    target->position += padding;
    if (op->code == PUT_HEADER) {
        put_header(sink);
    } else if (op->code == PUT_BOUNDS) {
        put(sink, (uint64_t)m->event->earliest_ns, 64);
        put(sink, (uint64_t)m->event->latest_ns, 64);
        if (op->a)
            put(sink, m->event->ticks, 64);
    } else if (op->code == PUT_IDENTITY) {
        memcpy(target->data + target->position / 8, sink->packer->identity, IDENTITY_BYTES);
        target->position += 8 * IDENTITY_BYTES;
    } else if (op->code == RESERVE) {
        sink->context_byte = target->position / 8;
        target->position += 8 * (uint64_t)op->a;
    }
    return STATUS_OK;
}

INLINE int moved(void *opaque, const struct machine *m, const struct op *op, uint64_t from,
                 uint64_t to)
{
    struct sink *sink = opaque;
    return sink->copying ? copy_moved(&sink->target, m, op, from, to) : STATUS_OK;
}

static int transcribe(struct machine *m, int64_t entry, struct sink *sink)
{
    sink->copying = false;
    return run(m, entry, sink, emit, moved);
}

/* The usual case, several times faster than the machine: the body's padding stays as it is. */
INLINE bool copy_whole(const struct machine *m, const struct plan *plan, struct sink *sink)
{
    struct copy_target *target = &sink->target;
    uint64_t from = m->event->start + m->event->header_bits, position = target->position;
    uint64_t bits = (uint64_t)m->event->size_bits - m->event->header_bits, end = m->packet->end_bit;
    if (!plan->period_bits || (from | bits) % 8 || from < m->packet->first_bit || from > end ||
        bits > end - from || target->end - position < bits + MOST_PUT_BITS)
        return false;
    target->position += -position & 7;
    put_header(sink);
    if ((from - target->position) & (plan->period_bits - 1)) {
        target->position = position; /* the machine puts the same header again */
        return false;
    }
    memcpy(target->data + target->position / 8, byte_at(m->packet->data, from), bits / 8);
    target->position += bits;
    return true;
}

/* The preamble that a source packet asks for, in the packer's `candidate`. */
struct candidate {
    const struct packet *packet;
    uint64_t bits, context_byte;
    bool differs; /* from the open packet's */
};

/* Also loads the values in the preamble that the packet's events may refer to. */
static int load_candidate(const struct packer *p, struct machine *m, const struct packet *packet,
                          struct candidate *candidate)
{
    struct sink sink = {.target = {pointer(p->candidate), 0, 8 * p->preamble_capacity}, .packer = p};
    memset(sink.target.data, 0, (candidate->bits + 7) / 8);
    m->packet = packet;
    int status = transcribe(m, 0, &sink);
    *candidate = (struct candidate){status ? NULL : packet, sink.target.position, sink.context_byte,
                                    sink.target.position != p->preamble_bits};
    candidate->differs |= !!memcmp(sink.target.data, pointer(p->preamble), (candidate->bits + 7) / 8);
    return status == STATUS_FULL ? STATUS_TOO_LONG : status;
}

/* Put a time on the output's clock, and say whether that clock can hold it. */
INLINE bool to_ticks(const struct packer *p, uint64_t ticks, int64_t ns, uint64_t *result)
{
    *result = p->from_ns ? (uint64_t)ns - (uint64_t)p->zero_ns : ticks;
    return *result <= p->most_ticks && (!p->from_ns || (ns >= p->zero_ns && ns != NO_TIME));
}

static int open_frame(struct packer *p, struct frame *frames, struct candidate *candidate,
                      bool is_new)
{
    uint64_t origin = p->origin + (p->position + 7) / 8, bytes = (candidate->bits + 7) / 8;
    if (p->frame_count == p->frame_capacity || bytes > p->capacity - origin)
        return STATUS_FULL;
    memcpy(pointer(p->buffer + origin), pointer(p->candidate), bytes);
    memcpy(pointer(p->preamble), pointer(p->candidate), bytes);
    p->origin = origin, p->flushed_bits = 0, p->position = p->preamble_bits = candidate->bits;
    candidate->differs = false;

    const struct packet *packet = candidate->packet;
    struct frame *frame = &frames[p->frame_count++];
    if (is_new) {
        *frame = (struct frame){
            .discarded = packet->discarded, .sequence = packet->sequence, .number = packet->number};
        frame->has_begin = packet->begin_bits &&
                           to_ticks(p, packet->begin_ticks, packet->begin_ns, &frame->begin_ticks);
    } else {
        *frame = frame[-1];
        frame[-1].has_end = frame->has_begin = frame->events = 0;
    }
    frame->is_new = is_new, frame->offset = p->buffer_offset + origin;
    frame->content_bits = candidate->bits, frame->context_byte = candidate->context_byte;
    return STATUS_OK;
}

/* Take note of a source packet, whether or not it has events. */
static int visit(struct packer *p, struct machine *m, struct frame *frames,
                 const struct packet *packet, struct candidate *candidate)
{
    struct frame *frame = p->frame_count ? &frames[p->frame_count - 1] : NULL;
    if (!frame || packet->number > frame->number ||
        (packet->number == frame->number && packet->discarded > frame->discarded)) {
        /* Without a readable preamble it has no events; the next packet carries the counters. */
        if (load_candidate(p, m, packet, candidate))
            return STATUS_OK;
        if (open_frame(p, frames, candidate, true))
            return STATUS_FULL;
        frame = &frames[p->frame_count - 1];
    }
    if (packet->number == frame->number && packet->flags & PACKET_CLOSES && packet->end_bits)
        frame->has_end = to_ticks(p, packet->end_ticks, packet->end_ns, &frame->end_ticks);
    return STATUS_OK;
}

INLINE int pack_event(struct packer *p, struct machine *m, struct frame *frames,
                      const struct plan *plan, struct candidate *candidate)
{
    struct sink sink = {.packer = p, .id = plan->id};
    const struct packet *packet = m->packet;
    int status;
    if (p->stamp_bits && unlikely(!to_ticks(p, m->event->ticks, m->event->time_ns, &sink.ticks)))
        return STOP_OUT_OF_RANGE;
    if (unlikely(sink.ticks < p->clock))
        return STOP_BACKWARDS;
    if (unlikely(candidate->packet != packet) && (status = load_candidate(p, m, packet, candidate)))
        return status;
    if (unlikely(candidate->differs || (p->flushed_bits + p->position >= p->split_bits &&
                                        frames[p->frame_count - 1].events)) &&
        (status = open_frame(p, frames, candidate, !p->frame_count)))
        return status;

    struct frame *frame = &frames[p->frame_count - 1];
    /* The first event cannot lean on the packet's begin, which is settled last. */
    sink.in_full = !frame->events || (sink.ticks - p->clock) >> p->stamp_bits;
    sink.target = (struct copy_target){pointer(p->buffer + p->origin), p->position,
                                       8 * (p->capacity - p->origin)};
    if (!copy_whole(m, plan, &sink) && unlikely(status = transcribe(m, plan->entry, &sink)))
        return status;
    if (!frame->events++)
        frame->first_ticks = sink.ticks;
    frame->last_ticks = p->clock = sink.ticks;
    p->position = sink.target.position;
    frame->content_bits = p->flushed_bits + p->position;
    return STATUS_OK;
}

/*
 * Append events from `p->event` on, visiting the packets from `p->row` on up to each event's
 * own; then visit those up to `visit_count`. After STATUS_FULL, make room and call again.
 */
int64_t unwarp_ctf_pack(struct packer *p, const struct op *ops, uint64_t *registers,
                        const struct plan *plans, uint64_t plan_count, const struct event *events,
                        uint64_t event_count, const struct packet *packets, int64_t packet_count,
                        uint64_t visit_count, struct frame *frames)
{
    struct machine m = {.ops = ops, .registers = registers};
    struct candidate candidate = {.bits = 8 * p->preamble_capacity};
    int status;
    for (; p->event < event_count; p->event++) {
        const struct event *event = &events[p->event];
        if (unlikely(event->packet >= packet_count || event->class_id >= plan_count))
            return STATUS_OVERRUN;
        if (unlikely(plans[event->class_id].entry < 0))
            return STOP_UNCOMPILED;
        for (; unlikely(p->row <= event->packet); p->row++)
            if ((status = visit(p, &m, frames, &packets[p->row], &candidate)))
                return status;
        m.event = event, m.packet = &packets[event->packet];
        if (unlikely(status = pack_event(p, &m, frames, &plans[event->class_id], &candidate)))
            return status;
    }
    for (; p->row < visit_count; p->row++)
        if ((status = visit(p, &m, frames, &packets[p->row], &candidate)))
            return status;
    return STATUS_OK;
}
