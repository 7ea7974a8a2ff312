/*
 * The set of states (offset, rate) that a clock may be in, as a convex polygon.
 *
 * Every operation gives a superset of the exact result, so a state outside is impossible.
 */
#ifndef UNWARP_POLYGON_H
#define UNWARP_POLYGON_H

#include "clock/slopes.h"

/* A polygon is simplified to KEPT corners once in a step, which adds at most eight. */
enum { KEPT_CORNERS = 28, MAX_CORNERS = 47 };

struct corner {
    double offset, rate;
};

/* Anticlockwise, with the offset as the horizontal axis. */
struct polygon {
    int64_t count, unused;
    struct corner at[MAX_CORNERS];
};

/* Limits on the offset from the nominal line, in the direction of travel. */
struct motion {
    double least, most, bend;
};

static inline struct motion motion_of(const struct slopes *slopes, int64_t direction)
{
    double least = slopes->least - slopes->nominal, most = slopes->most - slopes->nominal;
    /* A rate that is known exactly would leave a polygon with no area. */
    double margin = slopes->nominal * ROUNDING;
    return direction > 0 ? (struct motion){least - margin, most + margin, slopes->bend}
                         : (struct motion){-most - margin, -least + margin, slopes->bend};
}

void unwarp_polygon_box(struct polygon *, double low, double high, const struct motion *);
void unwarp_polygon_advance(struct polygon *, double ticks, const struct motion *);
/* Keep the offsets from low to high. Returns whether any state is left. */
int unwarp_polygon_confine(struct polygon *, double low, double high);
/* Narrow low and high to the offsets that both directions allow. Returns whether any is left. */
int unwarp_polygon_meet(const struct polygon *forward, const struct polygon *backward, double *low,
                        double *high);

#endif
