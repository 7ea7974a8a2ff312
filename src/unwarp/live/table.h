/*
 * One run of a counter, as knots with bounds, and what those prove between and beyond them.
 *
 * T(x) is the moment at which the counter turns to x; `clock/bounds.py` has the theory. A lower
 * bound on T is kept as an upper bound on -T, so that one piece of code serves both sides.
 */
#ifndef UNWARP_LIVE_TABLE_H
#define UNWARP_LIVE_TABLE_H

#include <math.h>
#include <stdint.h>

enum { EARLY, LATE };
enum { KNOTS = 256 };

struct knot {
    int64_t at, base_ns; /* unwrapped ticks, and the time that the other members count from */
    double most[2];      /* of -T and of T; infinite if open */
    double time;         /* the estimate for a reading */
};

/* The most that each side can rise by in a tick, and by which that can change in one. */
struct slopes {
    double rise[2], bend;
};

struct table {
    int64_t count, runs;       /* of knots; of runs that are kept, with this one */
    uint64_t origin;           /* a reading, less this, is its unwrapped ticks but for laps */
    int64_t begin, former_end; /* the run has no reading before, and the last one none after */
    int64_t now, now_ns;       /* the newest sample */
    struct slopes slopes;
    double outward[2][2]; /* each side's greatest rise away from the first knot, and the last */
    double pace[2], curve, curve_ticks; /* the estimate's slope at both, and its bend at the last */
    struct knot knots[KNOTS];
};

/* Bounds and an estimate, as in a knot. */
struct span {
    int64_t base_ns;
    double most[2], time;
};

/* A reader may meet a table that is being overwritten. It learns that afterwards. */
static inline int64_t whole(const int64_t *shared)
{
    return __atomic_load_n(shared, __ATOMIC_ACQUIRE);
}

static inline double real(const double *shared)
{
    double value;
    __atomic_load(shared, &value, __ATOMIC_ACQUIRE);
    return value;
}

/* A second argument that is not a number, as infinity times nothing, is passed over. */
static inline double smaller(double a, double b) { return b < a ? b : a; }
static inline double larger(double a, double b) { return b > a ? b : a; }
static inline double apart(int64_t a, int64_t b) { return (double)(int64_t)((uint64_t)a - b); }
static inline double signed_for(int side, double ns) { return side == LATE ? ns : -ns; }

/* Covers the rounding of a few operations on times up to this size. */
static inline double rounding(double ns) { return 0.01 + 1e-14 * fabs(ns); }

static inline struct span beyond(const struct table *t, const struct knot *k, int is_last,
                                 double ticks, double tick)
{
    double bend = real(&t->slopes.bend), ahead = is_last ? ticks : -ticks;
    double pace = real(&t->pace[is_last]);
    if (is_last)
        pace += real(&t->curve) * smaller(ticks, real(&t->curve_ticks));
    struct span s = {whole(&k->base_ns), {0, 0}, real(&k->time) + ticks * pace};
#pragma GCC unroll 2
    for (int side = EARLY; side <= LATE; side++) {
        double way = ahead + (side == EARLY ? 0 : is_last ? tick : -tick);
        double rise = way * smaller(real(&t->slopes.rise[is_last ? side : !side]),
                                    real(&t->outward[is_last][side]) + bend * way / 2);
        s.most[side] = real(&k->most[side]) + rise + rounding(rise);
    }
    return s;
}

static inline struct span between(const struct table *t, const struct knot *left,
                                  const struct knot *right, int64_t at, double tick)
{
    int64_t start = whole(&left->at);
    double ticks = apart(at, start), length = apart(whole(&right->at), start), per = 1 / length;
    struct span s = {whole(&left->base_ns), {0, 0}, real(&left->time)};
    double gap_ns = apart(whole(&right->base_ns), s.base_ns), bend = real(&t->slopes.bend);
    s.time += (gap_ns + real(&right->time) - s.time) * ticks * per;
#pragma GCC unroll 2
    for (int side = EARLY; side <= LATE; side++) {
        double done = ticks + (side == LATE ? tick : 0), rest = length - done;
        double a = real(&left->most[side]), b = real(&right->most[side]) + signed_for(side, gap_ns);
        double most = smaller(a + done * real(&t->slopes.rise[side]),
                              b + rest * real(&t->slopes.rise[!side]));
        most = smaller(most, (a * rest + b * done) * per + bend * done * rest / 2);
        s.most[side] = most + rounding(gap_ns);
    }
    return s;
}

/* The last of `count` knots that is not after `at`, or the first. */
static inline const struct knot *knot_before(const struct knot *k, int64_t count, int64_t at)
{
    for (; count > 1; count -= count / 2)
        k += whole(&k[count / 2].at) <= at ? count / 2 : 0;
    return k;
}

/* Bounds on T(at) if `tick` is 0, and on a reading of it if 1. The table has a knot. */
__attribute__((always_inline)) static inline struct span span_at(const struct table *t, int64_t at,
                                                                 double tick)
{
    int64_t count = whole(&t->count);
    const struct knot *k = t->knots + (count > 1 ? count - 1 : 0);
    int64_t last = whole(&k->at), first = whole(&t->knots->at);
    if (at >= last)
        return beyond(t, k, 1, apart(at, last), tick);
    if (at < first)
        return beyond(t, t->knots, 0, apart(at, first), tick);
    k = knot_before(t->knots, count - 1, at);
    return between(t, k, k + 1, at, tick);
}

/* Add what is known of one value of the counter. It must lie within what the table allows. */
void unwarp_live_narrow(struct table *table, struct knot knot);

#endif
