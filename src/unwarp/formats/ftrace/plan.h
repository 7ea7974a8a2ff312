/* Where the fields of each event format lie. `formats.py` builds these tables. */
#ifndef UNWARP_FTRACE_PLAN_H
#define UNWARP_FTRACE_PLAN_H

#include "formats/ftrace/bytes.h"

enum { COMMON_BYTES = 8 }; /* every record starts with its type, flags, preempt count and pid */

enum place { FIXED, DATA_LOC, REL_LOC, TAIL, STACK };
enum form { RAW, TEXT, COUNTED, SYMBOL, CONSTANT, PRINTED };

struct step {
    int32_t place, form, offset, size, element_size;
};

struct plan {
    int32_t first_step, step_count, minimum_size, has_pointers;
};

struct span {
    int64_t offset, size;
};

/* Find a field in a record that has its plan's minimum size. The span may lie outside it. */
static inline struct span locate(const struct step *step, const uint8_t *record, int64_t size,
                                 int64_t big_endian)
{
    if (step->place == FIXED)
        return (struct span){step->offset, step->size};
    if (step->place == TAIL)
        return (struct span){step->offset, size - step->offset};
    if (step->place == STACK) { /* the first field says how many entries are in use */
        int64_t used = (int64_t)load(record + COMMON_BYTES, 4, big_endian) * step->element_size;
        return (struct span){step->offset, used < size - step->offset ? used : size - step->offset};
    }
    int64_t word = (int64_t)load(record + step->offset, 4, big_endian);
    int64_t base = step->place == REL_LOC ? step->offset + 4 : 0;
    return word >> 16 ? (struct span){base + (word & 0xffff), word >> 16} : (struct span){0, 0};
}

#endif
