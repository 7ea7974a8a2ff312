/*
 * A clock is a few runs of its counter. A new run begins where samples contradict the limits.
 *
 * The sampler works on a draft, copies it into a table that no reader is sent to, and then names
 * that table in one word. A reader that finds the word changed afterwards reads again. So a sampler
 * that is interrupted holds nobody up.
 */
#ifndef UNWARP_LIVE_CLOCK_H
#define UNWARP_LIVE_CLOCK_H

#include "include/unwarp_live.h"
#include "trend.h"

enum { RUNS = 6, SLOT_BITS = 4 };

/* The limits as stated; with a daemon's fastest slew; and only that time never runs backwards. */
enum level { STATED, SLEWED, ANY, LEVELS };

/* One sample cannot tell a step from a slew or a wrong rate. The rows after a cut decide. */
struct trial {
    int is_on;
    enum level needed;
    int64_t begin;
    struct {
        int64_t at, base_ns;
        double most;
    } first[2]; /* each side's first bound */
};

struct __attribute__((may_alias)) clock {
    uint64_t word; /* the tables of the runs, newest first from the low bits, and a serial number */
    int64_t spare_bits;
    double tick_ns, ticks_per_ns;
    struct table tables[RUNS + 1];

    struct table draft;
    struct trend trend;
    struct slopes limits[LEVELS];
    int64_t min_latency_ns, max_latency_ns;
    enum level level, usual; /* in force, and what earlier trials have shown to be needed */
    struct trial trial;
    int has_side[2];
    int64_t last_at, far_rows, far_since_ns; /* of one-way rows that are far from the bounds */
    int is_changed, is_new;                  /* the draft, since it was last published */
    double jump_ns; /* by how much the last new run began later than was foretold */
};

_Static_assert(sizeof(struct clock) <= sizeof(struct unwarp_live), "the header must make room");

static inline const struct table *table_of(const struct clock *c, uint64_t word, int64_t age)
{
    return c->tables + (word >> age * SLOT_BITS & ((1 << SLOT_BITS) - 1));
}

static inline int64_t ticks_in(const struct clock *c, double ns)
{
    return (int64_t)larger(-0x1p60, smaller(0x1p60, ns * c->ticks_per_ns));
}

static inline int64_t moved(int64_t at, int64_t ticks) { return (int64_t)((uint64_t)at + ticks); }

/* The unwrapped ticks of a reading, in the lap nearest to `near`. */
static inline int64_t unwrapped(const struct clock *c, const struct table *t, uint64_t ticks,
                                int64_t near)
{
    uint64_t ahead = ticks - __atomic_load_n(&t->origin, __ATOMIC_ACQUIRE) - (uint64_t)near;
    return moved(near, (int64_t)(ahead << c->spare_bits) >> c->spare_bits);
}

/* `unwarp_live_sample` in two halves, so that many samples can be published at once. */
enum unwarp_live_status unwarp_live_add(struct clock *clock, uint64_t ticks, int64_t before_ns,
                                        int64_t after_ns);
void unwarp_live_publish(struct clock *clock);

#endif
