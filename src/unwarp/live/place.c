/* The readers. They write nothing that is shared. */
#include "clock.h"
#include "guesses.h"

/* Times in the tables are below 2^62 + 1e18, so one this near to them cannot overflow. */
#define FARTHEST_NS 3e18

/* The least whole number from base + offset up. A side that is too far is open. */
static inline int64_t above(int64_t base, double offset)
{
    offset = larger(-FARTHEST_NS, smaller(FARTHEST_NS, offset));
    return offset < FARTHEST_NS ? base + (int64_t)offset + (offset > 0) : INT64_MAX;
}

__attribute__((always_inline)) static inline struct unwarp_live_time in_run(const struct table *t,
                                                                            int64_t at)
{
    struct span s = span_at(t, at, 1);
    int64_t time = s.base_ns + (int64_t)larger(-FARTHEST_NS, smaller(FARTHEST_NS, s.time));
    int64_t earliest = ~above(~s.base_ns, s.most[EARLY]), latest = above(s.base_ns, s.most[LATE]);
    if (earliest > latest) /* the limits are broken, in a way that no one sample showed */
        return (struct unwarp_live_time){time, INT64_MIN, INT64_MAX};
    time = time < earliest ? earliest : time;
    return (struct unwarp_live_time){time > latest ? latest : time, earliest, latest};
}

/* The nearest run that may hold a reading gives its time, and bounds cover those nearly as near. */
__attribute__((noinline)) static struct unwarp_live_time
among_runs(const struct clock *c, uint64_t word, uint64_t ticks, int64_t near)
{
    struct unwarp_live_time found[RUNS];
    double distance[RUNS];
    int64_t runs = whole(&table_of(c, word, 0)->runs), end = INT64_MAX, best = 0;
    for (int64_t age = 0; age == 0 || age < runs; age++) {
        const struct table *t = table_of(c, word, age);
        int64_t at = unwrapped(c, t, ticks, near);
        found[age] = in_run(t, at);
        distance[age] = whole(&t->begin) <= at && at <= end ? fabs(apart(at, near)) : INFINITY;
        best = distance[age] < distance[best] ? age : best;
        end = whole(&t->former_end);
    }
    struct unwarp_live_time time = found[best];
    if (isinf(distance[best]))
        return (struct unwarp_live_time){time.time_ns, INT64_MIN, INT64_MAX};
    for (int64_t age = 0; age < runs; age++)
        if (distance[age] <= RIVAL_FACTOR * distance[best] + RIVAL_NS * c->ticks_per_ns) {
            if (found[age].earliest_ns < time.earliest_ns)
                time.earliest_ns = found[age].earliest_ns;
            if (found[age].latest_ns > time.latest_ns)
                time.latest_ns = found[age].latest_ns;
        }
    return time;
}

__attribute__((always_inline)) static inline struct unwarp_live_time
place(const struct clock *c, uint64_t ticks, int64_t near_ns)
{
    for (;;) {
        uint64_t word = __atomic_load_n(&c->word, __ATOMIC_ACQUIRE);
        if (!word)
            return (struct unwarp_live_time){near_ns, INT64_MIN, INT64_MAX};
        const struct table *t = table_of(c, word, 0);
        int64_t near = whole(&t->now);
        if (near_ns != INT64_MIN)
            near = moved(near, ticks_in(c, apart(near_ns, whole(&t->now_ns))));
        int64_t at = unwrapped(c, t, ticks, near);
        double rivals = RIVAL_FACTOR * fabs(apart(at, near)) + RIVAL_NS * c->ticks_per_ns;
        int is_alone = at >= whole(&t->begin) &&
                       (whole(&t->runs) == 1 || apart(near, whole(&t->former_end)) > rivals);
        struct unwarp_live_time time = is_alone ? in_run(t, at) : among_runs(c, word, ticks, near);
        if (__atomic_load_n(&c->word, __ATOMIC_RELAXED) == word)
            return time;
    }
}

struct unwarp_live_time unwarp_live_place(const struct unwarp_live *clock, uint64_t ticks)
{
    return place((const struct clock *)clock, ticks, INT64_MIN);
}

struct unwarp_live_time unwarp_live_place_near(const struct unwarp_live *clock, uint64_t ticks,
                                               int64_t near_ns)
{
    return place((const struct clock *)clock, ticks, near_ns);
}
