/*
 * Take a new bound into a table.
 *
 * Each step follows from the rate limit between two knots, or from the limit on bending among
 * three. Leaving one out, or a knot, only widens the bounds, which is how memory stays fixed.
 */
#include "table.h"

#include <string.h>

#include "guesses.h"

enum { THINNED = KNOTS / 8 };

/* Make room by dropping the knots that add least, counting the recent past for more. */
static void thin(struct table *t)
{
    struct knot *k = t->knots;
    double worth[KNOTS];
    for (int i = 1; i < KNOTS - 1; i++) {
        struct span without = between(t, k + i - 1, k + i + 1, k[i].at, 0);
        double shift = apart(without.base_ns, k[i].base_ns);
        double loss = 1 + fabs(without.time + shift - k[i].time);
        for (int side = EARLY; side <= LATE; side++)
            loss += larger(0, without.most[side] + signed_for(side, shift) - k[i].most[side]);
        double age = fabs(apart(k[KNOTS - 1].base_ns, k[i].base_ns)) + SLEW_NS;
        worth[i] = smaller(1e100, loss * apart(k[i + 1].at, k[i - 1].at) / (age * age * age));
    }
    char is_dropped[KNOTS] = {0};
    for (int round = 0; round < THINNED; round++) {
        int least = 1;
        for (int i = 2; i < KNOTS - 1; i++)
            least = worth[i] < worth[least] ? i : least;
        is_dropped[least] = 1;
        worth[least - 1] = worth[least] = worth[least + 1] = INFINITY;
    }
    t->count = 0;
    for (int i = 0; i < KNOTS; i++)
        if (!is_dropped[i])
            k[t->count++] = k[i];
}

/* Narrow one side of the knots from `end` up to `new`, which lies `step` further on. */
static void spread(struct table *t, const struct knot *new, struct knot *end, int step, int side)
{
    double rise = t->slopes.rise[step > 0 ? !side : side], bend = t->slopes.bend, chord = INFINITY;
    int is_local = isinf(bend); /* then a knot that stays shields those behind it */
    for (int64_t n = (new - end) * step, i = 0; i < n; i++) {
        struct knot *k = end + step * (is_local ? n - 1 - i : i);
        double ticks = fabs(apart(new->at, k->at));
        double shift = signed_for(side, apart(new->base_ns, k->base_ns));
        double from = new->most[side] + shift + rounding(shift);
        double most = from + ticks * smaller(rise, chord - bend * ticks / 2);
        if (most < k->most[side])
            k->most[side] = most;
        else if (is_local)
            return;
        else
            chord = smaller(chord, (k->most[side] - from + 2 * rounding(shift)) / ticks +
                                       bend * ticks / 2);
    }
}

/* A side leaves an end no faster than it can have come there from any knot's other side. */
static double outward(const struct table *t, const struct knot *end, int side)
{
    double rise = INFINITY;
    for (const struct knot *k = t->knots; k < t->knots + t->count; k++) {
        double ticks = fabs(apart(end->at, k->at));
        double shift = signed_for(side, apart(end->base_ns, k->base_ns));
        double gain = end->most[side] + k->most[!side] + shift + rounding(shift);
        if (k != end)
            rise = smaller(rise, gain / ticks + t->slopes.bend * ticks / 2);
    }
    return rise;
}

void unwarp_live_narrow(struct table *t, struct knot knot)
{
    if (t->count == KNOTS)
        thin(t);
    struct knot *k = t->knots + (knot_before(t->knots, t->count, knot.at) - t->knots);
    k += t->count && k->at < knot.at;
    if (k == t->knots + t->count || k->at != knot.at)
        memmove(k + 1, k, (size_t)(t->knots + t->count++ - k) * sizeof *k);
    *k = knot;
    struct knot *last = t->knots + t->count - 1;
    for (int side = EARLY; side <= LATE; side++) {
        spread(t, k, t->knots, 1, side);
        spread(t, k, last, -1, side);
    }
    for (int side = EARLY; side <= LATE; side++) {
        int bends = !isinf(t->slopes.bend);
        t->outward[0][side] = bends ? outward(t, t->knots, side) : INFINITY;
        t->outward[1][side] = bends ? outward(t, last, side) : INFINITY;
    }
}
