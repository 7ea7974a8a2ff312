/* The counter that stamps events, the reference that it is sampled against, and their choice. */
#ifndef UNWARP_RECORD_TIMEBASE_H
#define UNWARP_RECORD_TIMEBASE_H

#include "counter.h"
#include "files.h"
#include "format.h"
#include "include/unwarp_record.h"

struct timebase {
    struct unwarp_options options; /* with the defaults filled in */
    clockid_t clock;
    struct file ptp;
    struct counter_limits limits;
    int64_t step_ns;      /* how long the counter may show one value, if longer than a tick */
    const char *distrust; /* why the fallback is in use, or NULL */
};

/* What passing a token between CPUs showed about their counters. */
struct skew {
    int64_t cpus, unmeasured; /* how many we may run on, and how many of those never answered */
    int64_t rounds;
    int64_t bound_ticks;  /* no two counters were further apart than this */
    int64_t proven_ticks; /* two of them were at least this far apart */
};

int unwarp_timebase_open(struct timebase *timebase, const struct unwarp_options *options);

/* Decide between plain reads and the fallback, measuring the skew unless it was stated. */
void unwarp_timebase_judge(struct timebase *timebase, int64_t rounds, struct skew *skew);

/* Fill in the clock's name, identity and epoch offset, and the counter's limits. */
void unwarp_timebase_describe(const struct timebase *timebase, struct manifest *manifest);

/* Lockless. The reference is negative if it cannot be read. */
int64_t unwarp_timebase_reference(const struct timebase *timebase);
struct sample unwarp_timebase_sample(const struct timebase *timebase, uint32_t cpu);

void unwarp_probe_skew(const struct timebase *timebase, int64_t rounds, struct skew *skew);

/* Returns the counter's rate against the reference, or 0 if either of them stood still. */
double unwarp_probe_rate(const struct timebase *timebase, int64_t duration_ns);

/* Returns the least that the real counter was seen to rise by. Some rise many ticks at a time. */
uint64_t unwarp_probe_step(void);

static inline uint32_t timebase_cpu(const struct timebase *timebase)
{
    const struct unwarp_options *options = &timebase->options;
    uint32_t cpu = options->current_cpu ? options->current_cpu(options->context) : read_cpu();
    return cpu % options->cpu_count;
}

/* Read the counter in program order. */
static inline uint64_t timebase_ticks(const struct timebase *timebase, uint32_t cpu)
{
    const struct unwarp_options *options = &timebase->options;
    settle();
    uint64_t ticks =
        options->read_counter ? options->read_counter(options->context, cpu) : read_cycles();
    settle();
    return ticks;
}

#endif
