/* What `steps.c` makes of an event, and `tracks.c` reads. `steps.py` mirrors it. */
#ifndef UNWARP_STEP_H
#define UNWARP_STEP_H

#include "writers/perfetto/wire.h"

/* The first are as in meaning.py. A step with its own track has its lane and its process's name in
 * the place of a subject's. */
enum { STEP_ON_CPU = 1, STEP_LOCAL_TID = 2, STEP_ALSO_INSTANT = 4, STEP_OWN_TRACK = 32 };
enum { STEP_PLACED = 8, STEP_NAMED = 16 };
enum { UNKNOWN = -1, NAME_BYTES = 31, OWN_NAME_BYTES = 120, MOST_CPUS = 1024 };

/*
 * Four runs of bytes follow: fields of its track event, its form as an ftrace event, its
 * thread's name and its subject's. Then, if it is placed, its two bounds; then padding.
 */
struct step {
    int64_t time_ns;
    uint64_t identity; /* tells the events that rules matched */
    uint64_t key;      /* equal for an entry and its exit */
    int32_t tid, pid, cpu, subject_tid, subject_pid;
    uint32_t stream, name_id, slice_name_id, fields_size;
    uint16_t ftrace_size;
    uint8_t name_size, subject_name_size, edge, family, flags, scheduling;
    uint32_t size; /* with all that follows */
};

/* Where a stream was recorded. Threads and CPUs of further hosts are moved out of the way. */
struct origin {
    int32_t host, first_tid, first_cpu, priority_offset;
    int32_t machine, trace; /* for steps with their own tracks */
};

_Static_assert(sizeof(struct step) == 72, "steps.STEP must match");

INLINE uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

INLINE uint64_t identity_of(uint64_t stream, uint64_t file, uint64_t offset, uint64_t ticks)
{
    return mix(mix(mix(1, stream << 32 | file), offset), ticks);
}

/* Thread 0 is the idle task on every host. */
INLINE uint64_t shown_tid(const struct origin *origin, int64_t tid)
{
    return tid > 0 ? (uint64_t)(tid + origin->first_tid) & INT32_MAX : 0;
}

#endif
