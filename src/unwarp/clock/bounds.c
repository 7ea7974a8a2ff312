/* What the limits prove about reference time at given ticks. `bounds.py` explains the method. */
#include "clock/polygon.h"

enum { BLOCK = 256, MAX_SUBSTEPS = 16 };

/* Stands in for an open side, in ns: eleven days, where a double still resolves 0.125 ns. */
#define REMOTE 1e15

/* Lower each upper limit to what its neighbours and the rate limit allow. Ticks increase. */
int64_t unwarp_cap_by_rate(const int64_t *ticks, int64_t *latest, int64_t count,
                           const struct slopes *slopes)
{
    for (int64_t step = 1; step >= -1; step -= 2) {
        double slope = step > 0 ? slopes->most : slopes->least;
        int64_t anchor = -1;
        for (int64_t i = step > 0 ? 0 : count - 1; i >= 0 && i < count; i += step) {
            int64_t implied = OPEN_LATE;
            if (anchor >= 0) {
                double rise = slope * minus(ticks[i], ticks[anchor]);
                implied = plus_ceiling(latest[anchor], rise + fabs(rise) * ROUNDING);
            }
            if (latest[i] < implied)
                anchor = i;
            else
                latest[i] = implied;
        }
    }
    return 0;
}

/* List the upper limits that no two others imply under the limit on bending: a convex hull. */
int64_t unwarp_hull(const int64_t *ticks, const int64_t *latest, int64_t count,
                    const struct slopes *slopes, int64_t *kept)
{
    int64_t size = 0;
    for (int64_t k = 0; k < count; k++) {
        for (; size > 1; size--) {
            int64_t i = kept[size - 2], j = kept[size - 1];
            double before = minus(ticks[j], ticks[i]), after = minus(ticks[k], ticks[j]);
            double chord = minus(latest[k], latest[i]) * before / (before + after);
            if (minus(latest[j], latest[i]) < chord + slopes->bend * before * after / 2)
                break;
        }
        kept[size++] = k;
    }
    return size;
}

/* Rows seen as offsets from the nominal line through one point. */
struct frame {
    const int64_t *ticks, *earliest, *latest;
    int64_t origin_ticks, origin_ns;
    double nominal;
};

struct window {
    double line, slack, low, high;
};

static inline struct window window_at(const struct frame *f, int64_t i)
{
    struct window w = {minus(f->ticks[i], f->origin_ticks) * f->nominal, 0, -INFINITY, INFINITY};
    w.slack = 0.01 + 4 * ROUNDING * fabs(w.line);
    if (f->earliest[i] != OPEN_EARLY)
        w.low = minus(f->earliest[i], f->origin_ns) - w.line - w.slack;
    if (f->latest[i] != OPEN_LATE)
        w.high = minus(f->latest[i], f->origin_ns) - w.line + w.slack;
    return w;
}

/* Whether a window, some ticks on, may exclude any of the polygon's states. */
static int may_cut(const struct polygon *p, double ticks, double bend, struct window w)
{
    double low = INFINITY, high = -INFINITY, sag = bend * ticks * ticks / 2;
    for (int64_t i = 0; i < p->count; i++) {
        double offset = p->at[i].offset + p->at[i].rate * ticks;
        low = lesser(low, offset);
        high = greater(high, offset);
    }
    return w.low > low - sag || w.high < high + sag;
}

/*
 * Walk from row `first` towards `stop`, in either direction, passing over skipped rows. Return
 * the first row that no clock within the limits could add to those before it, or `stop`.
 */
int64_t unwarp_reach(const int64_t *ticks, const int64_t *earliest, const int64_t *latest,
                     const uint8_t *skipped, int64_t first, int64_t stop,
                     const struct slopes *slopes)
{
    int64_t step = stop > first ? 1 : -1, last = -1;
    struct motion motion = motion_of(slopes, step);
    struct frame frame = {ticks, earliest, latest, 0, 0, slopes->nominal};
    struct polygon states;
    double low = -INFINITY, high = INFINITY;
    for (int64_t i = first; i != stop; i += step) {
        if (skipped[i] || (earliest[i] == OPEN_EARLY && latest[i] == OPEN_LATE))
            continue;
        if (last < 0) {
            frame.origin_ticks = ticks[last = i];
            frame.origin_ns = latest[i] == OPEN_LATE ? earliest[i] : latest[i];
            unwarp_polygon_box(&states, -REMOTE, REMOTE, &motion);
        }
        struct window w = window_at(&frame, i);
        double distance = fabs(minus(ticks[i], ticks[last]));
        if (isinf(motion.bend)) {
            /* A counter that may stop can spend any time on one tick. */
            low = greater(w.low, isinf(motion.least) ? -INFINITY : low + motion.least * distance);
            high = lesser(w.high, isinf(motion.most) ? INFINITY : high + motion.most * distance);
            if (low > high)
                return i;
        } else {
            if (!may_cut(&states, distance, motion.bend, w))
                continue;
            /* Short steps are tighter. Split until each lets the clock stray by about 30 ns. */
            int parts = 1 + (int)lesser(distance * sqrt(motion.bend / 256), MAX_SUBSTEPS - 1);
            for (int part = 0; part < parts && distance > 0 && states.count; part++)
                unwarp_polygon_advance(&states, distance / parts, &motion);
            if (!unwarp_polygon_confine(&states, w.low, w.high))
                return i;
        }
        last = i;
    }
    return stop;
}

/* Move the states to knot `i` from its neighbour, or begin there if it has none. */
static int visit(struct polygon *states, const struct frame *frame, int64_t i, int64_t from,
                 const struct motion *motion)
{
    struct window w = window_at(frame, i);
    if (from < 0)
        unwarp_polygon_box(states, w.low, w.high, motion);
    else
        unwarp_polygon_advance(states, fabs(minus(frame->ticks[i], frame->ticks[from])), motion);
    return w.low <= w.high && unwarp_polygon_confine(states, w.low, w.high);
}

/*
 * Narrow every knot's bounds, none of them open, to what all knots together allow. Returns
 * `count`, or a knot at which they contradict the limits.
 *
 * `work` holds BLOCK + count / BLOCK + 1 polygons: the forward pass keeps one for each block,
 * and the backward pass computes the rest again.
 */
int64_t unwarp_tighten(const int64_t *ticks, int64_t *earliest, int64_t *latest, int64_t count,
                       const struct slopes *slopes, struct polygon *work)
{
    struct frame frame = {ticks, earliest, latest, ticks[0], latest[0], slopes->nominal};
    struct motion ahead = motion_of(slopes, 1), back = motion_of(slopes, -1);
    struct polygon *block = work, *saved = work + BLOCK, states = {0};
    for (int64_t i = 0; i < count; i++) {
        if (!visit(&states, &frame, i, i - 1, &ahead))
            return i;
        if (i % BLOCK == 0)
            saved[i / BLOCK] = states;
    }
    for (int64_t i = count - 1; i >= 0; i--) {
        if (i == count - 1 || i % BLOCK == BLOCK - 1) {
            block[0] = saved[i / BLOCK];
            for (int64_t k = 1, first = i - i % BLOCK; first + k <= i; k++) {
                block[k] = block[k - 1];
                visit(&block[k], &frame, first + k, first + k - 1, &ahead);
            }
        }
        struct window w = window_at(&frame, i);
        if (!visit(&states, &frame, i, i + 1 < count ? i + 1 : -1, &back) ||
            !unwarp_polygon_meet(&block[i % BLOCK], &states, &w.low, &w.high))
            return i;
        int64_t low = plus_floor(frame.origin_ns, w.line + w.low - w.slack);
        int64_t high = plus_ceiling(frame.origin_ns, w.line + w.high + w.slack);
        earliest[i] = low > earliest[i] ? low : earliest[i];
        latest[i] = high < latest[i] ? high : latest[i];
    }
    return count;
}
