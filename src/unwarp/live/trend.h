/*
 * The estimate. It proves nothing, and is kept inside the bounds when it is read.
 *
 * Rows are gathered into points: a sample, or the quickest of many messages. Lines and parabolas
 * go through the last few points and the last many, and are blended by how well each has foretold
 * the next point. So the smoothing suits the noise and the wander, and nobody states them.
 */
#ifndef UNWARP_LIVE_TREND_H
#define UNWARP_LIVE_TREND_H

#include "table.h"

enum { POINTS = 64, CURVES = 11 };

/* The quickest row of each side. */
struct point {
    int64_t at[2], ns[2];
    int has[2];
    double width_ns;
};

/* Time at some ticks after `at`. It bends for `reach` ticks, and is straight from there. */
struct curve {
    int64_t at, base_ns;
    double time, pace, bend, reach;
};

struct trend {
    double tick_ns;
    struct point points[POINTS];      /* newest first; that one is still gathering rows */
    int64_t finished, count;          /* points in all, and those of them that are kept */
    int64_t rows, opened, has_sample; /* of the gathering point; `opened` is its first ticks */
    double usual_width_ns, usual_miss_ns, misses[CURVES];
    struct curve foretold[CURVES], blend; /* through the finished points */
};

void unwarp_live_trend_start(struct trend *trend, double tick_ns);

/* `ns` has the row's early and late side, of which one may be open. */
void unwarp_live_trend_add(struct trend *trend, struct table *table, int64_t at,
                           const int64_t ns[2]);

/* Bring the table's estimate up to date. */
void unwarp_live_trend_draw(const struct trend *trend, struct table *table);

#endif
