#include "clock/polygon.h"

#include <string.h>

_Static_assert(sizeof(struct polygon) == 768, "bounds.py must match");

static inline int64_t next(const struct polygon *p, int64_t i)
{
    return i + 1 < p->count ? i + 1 : 0;
}

static inline void append(struct polygon *p, double offset, double rate)
{
    /* Only rounding could make a polygon so ragged that it fills the spare corners. */
    if (p->count < MAX_CORNERS)
        p->at[p->count++] = (struct corner){offset, rate};
}

static inline void copy(struct polygon *to, const struct polygon *from)
{
    to->count = from->count;
    memcpy(to->at, from->at, (size_t)from->count * sizeof *from->at);
}

void unwarp_polygon_box(struct polygon *p, double low, double high, const struct motion *motion)
{
    p->count = 0;
    append(p, low, motion->least);
    append(p, high, motion->least);
    append(p, high, motion->most);
    append(p, low, motion->most);
}

/* Where the chain of lowest rates, and that of highest rates, begin and end. */
struct ends {
    int64_t bottom_left, bottom_right, top_right, top_left;
};

static struct ends ends_of(const struct polygon *p)
{
    struct ends e = {0, 0, 0, 0};
    double left = p->at[0].offset, right = left;
    for (int64_t i = 1; i < p->count; i++) {
        struct corner c = p->at[i];
        if (c.offset < left) {
            left = c.offset;
            e.bottom_left = e.top_left = i;
        } else if (c.offset == left) {
            e.bottom_left = c.rate < p->at[e.bottom_left].rate ? i : e.bottom_left;
            e.top_left = c.rate > p->at[e.top_left].rate ? i : e.top_left;
        }
        if (c.offset > right) {
            right = c.offset;
            e.bottom_right = e.top_right = i;
        } else if (c.offset == right) {
            e.bottom_right = c.rate < p->at[e.bottom_right].rate ? i : e.bottom_right;
            e.top_right = c.rate > p->at[e.top_right].rate ? i : e.top_right;
        }
    }
    return e;
}

static void append_chain(struct polygon *out, const struct polygon *p, int64_t first, int64_t last,
                         double shift)
{
    for (int64_t i = first;; i = next(p, i)) {
        append(out, p->at[i].offset, p->at[i].rate + shift);
        if (i == last)
            return;
    }
}

/* Let the rate change at once by up to `amount`. */
static void kick(struct polygon *out, const struct polygon *p, double amount)
{
    struct ends e = ends_of(p);
    out->count = 0;
    append_chain(out, p, e.bottom_left, e.bottom_right, -amount);
    append_chain(out, p, e.top_right, e.top_left, amount);
}

/* Keep the part where sign * (rate or offset) <= sign * limit. */
static inline void clip(struct polygon *p, int by_rate, double sign, double limit)
{
    double excess[MAX_CORNERS], worst = 0;
    for (int64_t i = 0; i < p->count; i++) {
        excess[i] = sign * ((by_rate ? p->at[i].rate : p->at[i].offset) - limit);
        worst = greater(worst, excess[i]);
    }
    if (worst <= 0)
        return;
    struct polygon out;
    out.count = 0;
    for (int64_t i = 0; i < p->count; i++) {
        int64_t j = next(p, i);
        if (excess[i] <= 0)
            append(&out, p->at[i].offset, p->at[i].rate);
        if ((excess[i] < 0 && excess[j] > 0) || (excess[i] > 0 && excess[j] < 0)) {
            /* Measuring from the nearer end keeps a remote corner's rounding out. */
            int64_t near = fabs(excess[i]) < fabs(excess[j]) ? i : j, far = i + j - near;
            struct corner a = p->at[near], b = p->at[far];
            double share = excess[near] / (excess[near] - excess[far]);
            append(&out, by_rate ? a.offset + share * (b.offset - a.offset) : limit,
                   by_rate ? limit : a.rate + share * (b.rate - a.rate));
        }
    }
    copy(p, &out);
}

static inline struct corner edge(const struct polygon *p, int64_t i)
{
    struct corner a = p->at[i], b = p->at[next(p, i)];
    return (struct corner){b.offset - a.offset, b.rate - a.rate};
}

static inline double cross(struct corner a, struct corner b)
{
    return a.offset * b.rate - a.rate * b.offset;
}

static void remove_corner(struct polygon *p, int64_t i)
{
    memmove(p->at + i, p->at + i + 1, (size_t)(--p->count - i) * sizeof *p->at);
}

/* Remove the edge whose neighbours, extended until they meet, add the least area. */
static int remove_an_edge(struct polygon *p)
{
    int64_t best = -1;
    double least = INFINITY;
    struct corner apex = {0, 0}, before = edge(p, p->count - 1), here = edge(p, 0);
    for (int64_t i = 0; i < p->count; i++) {
        struct corner after = edge(p, next(p, i));
        double turn = cross(before, here), whole_turn = cross(before, after);
        if (turn <= 0 && before.offset * here.offset >= 0 && before.rate * here.rate >= 0) {
            remove_corner(p, i); /* it lies on or inside the line between its neighbours */
            return 1;
        }
        double next_turn = cross(here, after);
        if (whole_turn > 0 && turn > 0 && next_turn > 0 && turn * next_turn < least * whole_turn) {
            double reach = next_turn / whole_turn;
            least = turn * reach;
            best = i;
            apex = (struct corner){p->at[i].offset + reach * before.offset,
                                   p->at[i].rate + reach * before.rate};
        }
        before = here;
        here = after;
    }
    if (best < 0)
        return 0;
    p->at[best] = apex;
    remove_corner(p, next(p, best));
    return 1;
}

static void simplify(struct polygon *p, const struct motion *motion)
{
    while (p->count > KEPT_CORNERS)
        if (!remove_an_edge(p)) {
            struct ends e = ends_of(p);
            unwarp_polygon_box(p, p->at[e.top_left].offset, p->at[e.top_right].offset, motion);
        }
}

/*
 * The mean rate over a step differs from the rate at either end by at most bend * ticks / 2,
 * and obeys the rate limit. So: change the rate, move in a straight line, change it again.
 */
void unwarp_polygon_advance(struct polygon *p, double ticks, const struct motion *motion)
{
    struct polygon moving;
    simplify(p, motion);
    kick(&moving, p, motion->bend * ticks / 2);
    clip(&moving, 1, 1, motion->most);
    clip(&moving, 1, -1, motion->least);
    for (int64_t i = 0; i < moving.count; i++)
        moving.at[i].offset += moving.at[i].rate * ticks;
    if (moving.count)
        kick(p, &moving, motion->bend * ticks / 2);
    else
        p->count = 0;
}

int unwarp_polygon_confine(struct polygon *p, double low, double high)
{
    clip(p, 0, 1, high);
    clip(p, 0, -1, low);
    return p->count > 0;
}

/* One chain from left to right. The bottom one is negated, so that both are concave. */
static void chain_of(struct polygon *out, const struct polygon *p, struct ends e, int top)
{
    int64_t i = top ? e.top_left : e.bottom_left, last = top ? e.top_right : e.bottom_right;
    for (out->count = 0;; i = top ? (i ? i : p->count) - 1 : next(p, i)) {
        append(out, p->at[i].offset, top ? p->at[i].rate : -p->at[i].rate);
        if (i == last)
            return;
    }
}

/* The chain's height at `offset`. `*i` moves to the first corner beyond it. */
static inline double height(const struct polygon *chain, int64_t *i, double offset)
{
    while (*i < chain->count && chain->at[*i].offset <= offset)
        ++*i;
    struct corner a = chain->at[*i - 1];
    if (*i == chain->count || a.offset == offset)
        return a.rate;
    struct corner b = chain->at[*i];
    return a.rate + (b.rate - a.rate) * (offset - a.offset) / (b.offset - a.offset);
}

/* Narrow low and high to where the sum of two concave chains is not negative. */
static int narrow(const struct polygon *a, const struct polygon *b, double *low, double *high)
{
    double offset = greater(*low, greater(a->at[0].offset, b->at[0].offset));
    double end = lesser(*high, lesser(a->at[a->count - 1].offset, b->at[b->count - 1].offset));
    if (!(offset <= end))
        return 0;
    int64_t i = 1, j = 1;
    double sum = height(a, &i, offset) + height(b, &j, offset);
    int found = sum >= 0;
    *low = *high = offset;
    while (offset < end) {
        double onward = lesser(end, lesser(a->at[i].offset, b->at[j].offset));
        double then = height(a, &i, onward) + height(b, &j, onward);
        if ((sum >= 0) != (then >= 0)) {
            *high = offset + (onward - offset) * sum / (sum - then);
            *low = found ? *low : *high;
            found = 1;
        }
        *high = then >= 0 ? onward : *high;
        offset = onward;
        sum = then;
    }
    return found;
}

/* The backward polygon's rates are negated, so two ranges of rates overlap if both sums allow. */
int unwarp_polygon_meet(const struct polygon *forward, const struct polygon *backward, double *low,
                        double *high)
{
    struct ends forward_ends = ends_of(forward), backward_ends = ends_of(backward);
    for (int top = 0; top < 2; top++) {
        struct polygon a, b;
        chain_of(&a, forward, forward_ends, top);
        chain_of(&b, backward, backward_ends, top);
        if (!narrow(&a, &b, low, high))
            return 0;
    }
    return 1;
}
