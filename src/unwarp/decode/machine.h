/*
 * The machine that decodes fields. `program.py` compiles field types to its instructions.
 *
 * Reading instructions leave a number in `value` or some bytes in `text`. What becomes of
 * them is up to a sink, which gets every instruction from OP_SINK on: columns.c stores them,
 * text.c prints them. `run` is inlined into each user, so a sink costs no call.
 *
 * Programs are trusted; data is not. No read passes `end`.
 */
#ifndef UNWARP_MACHINE_H
#define UNWARP_MACHINE_H

#include "decode/bits.h"
#include "native/records.h"

struct op {
    int32_t code, a;
    int64_t b;
};

enum {
    OP_END,
    OP_FAIL,         /* with status a */
    OP_JUMP,         /* to a */
    OP_CASE,         /* to a, if value - b is at most the next instruction's b */
    OP_CASE_BITS,    /* to a, if value has none of the bits in b */
    OP_LOOP,         /* count value rounds in register a; to b if there are none */
    OP_REPEAT,       /* to b, while register a has rounds left */
    OP_ALIGN,        /* to b + 1 bits */
    OP_SKIP,         /* b bits; a holds flags */
    OP_SKIP_EACH,    /* value times b bits; a holds flags */
    OP_INTEGER,      /* of b bits; a holds flags */
    OP_LEB128,       /* a holds flags */
    OP_STRING,       /* up to a NUL of a bytes */
    OP_BYTES,        /* value bytes, cut at a NUL of a bytes unless a is 0 */
    OP_CONSTANT,     /* b */
    OP_LOAD,         /* register a */
    OP_STORE,        /* register a */
    OP_ROLE,         /* the integer just read has role a */
    OP_ENTER_PACKET, /* go to the current event's packet */
    OP_ENTER_EVENT,  /* go to the current event; past its header if a */
    OP_SINK,
};

enum { FLAG_BIG = 1, FLAG_SIGNED = 2, FLAG_REVERSED = 4 };

/* schema.Role. The first registers hold the last value of each. */
enum {
    ROLE_MAGIC,
    ROLE_STREAM_CLASS_ID,
    ROLE_STREAM_ID,
    ROLE_PACKET_SIZE,
    ROLE_CONTENT_SIZE,
    ROLE_TIMESTAMP,
    ROLE_PACKET_END,
    ROLE_DISCARDED,
    ROLE_SEQUENCE,
    ROLE_EVENT_CLASS_ID,
    ROLE_EARLIEST_NS,
    ROLE_LATEST_NS,
    ROLE_TRACE_UUID,
    ROLE_COUNT,
};

/* program.Status */
enum { STATUS_OK, STATUS_FULL, STATUS_OVERRUN, STATUS_NO_OPTION, STATUS_TOO_LONG, STATUS_COUNT };

struct machine {
    const struct op *ops;
    uint64_t *registers;
    uint64_t base, position, end; /* the address of bit 0; then two counts of bits */
    uint64_t clock;
    const struct event *event;
    const struct packet *packet;
    const uint8_t *text;
    uint64_t text_size;
    uint64_t role_position[ROLE_COUNT];
    uint8_t role_bits[ROLE_COUNT], role_flags[ROLE_COUNT];
};

typedef int (*sink_function)(void *sink, struct machine *, const struct op *, uint64_t value);
/* Told of each instruction that moved from bit `from` to bit `to`. */
typedef int (*move_function)(void *sink, const struct machine *, const struct op *, uint64_t from,
                             uint64_t to);

/* A narrow stamp below the clock's low bits means one wrap; an equal one means none. */
INLINE uint64_t widen(uint64_t clock, uint64_t stamp, unsigned bits)
{
    return clock + ((stamp - clock) & low_mask(bits));
}

/* The bytes before the first NUL of `unit` bytes, or `size` if there is none. */
INLINE uint64_t text_length(const uint8_t *text, uint64_t size, unsigned unit)
{
    if (unit == 1) {
        const uint8_t *nul = size ? memchr(text, 0, size) : NULL;
        return nul ? (uint64_t)(nul - text) : size;
    }
    for (uint64_t at = 0; unit && at + unit <= size; at += unit)
        if (!memcmp(text + at, "\0\0\0", unit))
            return at;
    return size;
}

static inline int read_leb128(const struct machine *m, uint64_t position, bool is_signed,
                              uint64_t *value, unsigned *bytes)
{
    *value = 0;
    for (unsigned count = 0; count < 10; count++) {
        if (m->end - position < 8 * (count + 1))
            return STATUS_OVERRUN;
        uint8_t byte = byte_at(m->base, position)[count];
        if (count == 9 && byte && byte != (is_signed ? 0x7f : 1))
            break;
        *value |= (uint64_t)(byte & 0x7f) << 7 * count;
        if (byte < 0x80) {
            if (is_signed && byte & 0x40)
                *value |= ~low_mask(7 * count + 7);
            *bytes = count + 1;
            return STATUS_OK;
        }
    }
    return STATUS_TOO_LONG;
}

/* Elements of no bits could loop for ever, so rounds are rationed by the bits consumed. */
enum { FREE_ROUNDS = 4096, ROUNDS_PER_BIT = 8 };

INLINE int run(struct machine *m, int64_t entry, void *sink, sink_function emit, move_function move)
{
    const struct op *next = m->ops + entry;
    uint64_t position = m->position, origin = position, field = position, value = 0, rounds = 0;
    unsigned width = 0, flags = 0;
    int status;
    for (;;) {
        const struct op *op = next++;
        uint64_t from = position, left = m->end - position, bits;
        switch (op->code) {
        case OP_END:
            m->position = position;
            return STATUS_OK;
        case OP_FAIL:
            return op->a;
        case OP_JUMP:
            next = m->ops + op->a;
            continue;
        case OP_CASE:
            next = value - (uint64_t)op->b <= (uint64_t)next->b ? m->ops + op->a : next + 1;
            continue;
        case OP_CASE_BITS:
            if (!(value & (uint64_t)op->b))
                next = m->ops + op->a;
            continue;
        case OP_LOOP:
            m->registers[op->a] = value;
            if (!value)
                next = m->ops + op->b;
            continue;
        case OP_REPEAT:
            if (unlikely(++rounds > FREE_ROUNDS + ROUNDS_PER_BIT * (position - origin)))
                return STATUS_TOO_LONG;
            if (--m->registers[op->a])
                next = m->ops + op->b;
            continue;
        case OP_ALIGN:
            bits = -position & (uint64_t)op->b;
            break;
        case OP_SKIP:
            bits = (uint64_t)op->b;
            break;
        case OP_SKIP_EACH:
            if (unlikely(__builtin_mul_overflow(value, (uint64_t)op->b, &bits)))
                return STATUS_TOO_LONG;
            break;
        case OP_INTEGER:
            bits = width = (unsigned)op->b, flags = (unsigned)op->a, field = position;
            if (unlikely(bits > left))
                return STATUS_OVERRUN;
            value = read_bits(m->base, position, m->end, width, flags & FLAG_BIG);
            if (unlikely(flags & FLAG_REVERSED))
                value = reverse_bits(value, width);
            if (flags & FLAG_SIGNED)
                value = (uint64_t)((int64_t)(value << (64 - width)) >> (64 - width));
            break;
        case OP_LEB128: {
            uint64_t decoded;
            unsigned bytes;
            if ((status = read_leb128(m, position, op->a & FLAG_SIGNED, &decoded, &bytes)))
                return status;
            value = decoded, bits = 8 * bytes, width = bytes < 10 ? 7 * bytes : 64;
            field = position;
            break;
        }
        case OP_STRING:
            m->text = byte_at(m->base, position);
            m->text_size = text_length(m->text, left / 8, (unsigned)op->a);
            bits = 8 * (m->text_size + (uint64_t)op->a);
            break;
        case OP_BYTES:
            if (unlikely(value > left / 8))
                return STATUS_OVERRUN;
            m->text = byte_at(m->base, position);
            m->text_size = text_length(m->text, value, (unsigned)op->a);
            bits = 8 * value;
            break;
        case OP_CONSTANT:
            value = (uint64_t)op->b;
            continue;
        case OP_LOAD:
            value = m->registers[op->a];
            continue;
        case OP_STORE:
            m->registers[op->a] = value;
            continue;
        case OP_ROLE:
            m->registers[op->a] = value & low_mask(width);
            m->role_position[op->a] = field;
            m->role_bits[op->a] = (uint8_t)width;
            m->role_flags[op->a] = (uint8_t)flags;
            if (op->a == ROLE_TIMESTAMP)
                m->clock = widen(m->clock, value, width);
            continue;
        case OP_ENTER_PACKET:
            m->base = m->packet->preamble, m->end = m->packet->preamble_bits;
            origin = position = 0;
            continue;
        case OP_ENTER_EVENT:
            m->base = m->packet->data, m->end = m->packet->end_bit;
            origin = position = m->event->start + (op->a ? m->event->header_bits : 0);
            if (unlikely(position < m->packet->first_bit || position > m->end))
                return STATUS_OVERRUN;
            continue;
        default:
            if (emit && (status = emit(sink, m, op, value)))
                return status;
            continue;
        }
        if (unlikely(bits > left))
            return STATUS_OVERRUN;
        position += bits;
        if (move && (status = move(sink, m, op, from, position)))
            return status;
    }
}

/* The next events may lie far apart in the data: they are of one class, or of many streams. */
enum { AHEAD = 8 };

INLINE void prefetch_fields(const struct event *event, const struct packet *packets, int64_t count)
{
    if (event->packet < count) {
        __builtin_prefetch(byte_at(packets[event->packet].data, event->start));
        __builtin_prefetch(byte_at(packets[event->packet].data, event->start + event->size_bits));
    }
}

/* Make `event` the current one, for programs that begin with OP_ENTER_*. */
INLINE bool select_event(struct machine *m, const struct event *event,
                         const struct packet *packets, int64_t packet_count)
{
    if (unlikely(event->packet >= packet_count))
        return false;
    m->event = event;
    m->packet = &packets[event->packet];
    return true;
}

#endif
