/* Copy an event's contexts and payload to a new position, where their padding may differ. */
#ifndef UNWARP_COPY_H
#define UNWARP_COPY_H

#include "decode/machine.h"

/* `data` is bit 0 of the new packet, and is zero from `position` on. Counts are in bits. */
struct copy_target {
    uint8_t *data;
    uint64_t position, end;
};

INLINE int copy_moved(void *sink, const struct machine *m, const struct op *op, uint64_t from,
                      uint64_t to)
{
    struct copy_target *target = sink;
    uint64_t at = target->position;
    uint64_t bits = op->code == OP_ALIGN ? -at & (uint64_t)op->b : to - from;
    if (bits > target->end - at)
        return STATUS_FULL;
    target->position += bits;
    if (op->code == OP_ALIGN || !bits)
        return STATUS_OK;
    if (at % 8 == 0 && from % 8 == 0) {
        memcpy(target->data + at / 8, byte_at(m->base, from), bits / 8);
        at += bits / 8 * 8, from += bits / 8 * 8;
    }
    bool big = op->a & FLAG_BIG;
    for (unsigned size; from < to; at += size, from += size) {
        size = to - from < 64 ? (unsigned)(to - from) : 64;
        write_bits(target->data, at, size, big, read_bits(m->base, from, m->end, size, big));
    }
    return STATUS_OK;
}

/* Run a program that reads no sink instruction, and copy all that it passes over. */
INLINE int run_copying(struct machine *m, int64_t entry, struct copy_target *target)
{
    return run(m, entry, target, NULL, copy_moved);
}

#endif
