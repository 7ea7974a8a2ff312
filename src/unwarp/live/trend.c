#include "trend.h"

#include <string.h>

#include "guesses.h"

/* By rising number of points. A parabola through fewer than six is left a line. */
static const struct {
    int points, bends;
} SHAPES[CURVES] = {{2, 0},  {4, 0},  {10, 1}, {13, 1}, {16, 1}, {20, 1},
                    {24, 1}, {30, 1}, {40, 1}, {64, 0}, {64, 1}};
enum { FEWEST_TO_BEND = 6 };

void unwarp_live_trend_start(struct trend *trend, double tick_ns)
{
    *trend = (struct trend){.tick_ns = tick_ns, .blend.pace = tick_ns};
}

static int is_two_sided(const struct point *p) { return p->has[EARLY] && p->has[LATE]; }

static int is_alike(const struct point *a, const struct point *b)
{
    return a->has[EARLY] == b->has[EARLY] && a->has[LATE] == b->has[LATE];
}

static double time_on(const struct curve *c, double ticks)
{
    return c->time + ticks * (c->pace + c->bend * smaller(ticks, c->reach));
}

/* By how much a point's middle lies after a curve, and how many ticks after its start. */
static double miss_of(const struct point *p, const struct curve *c, double *ticks)
{
    int a = !p->has[EARLY], b = p->has[LATE];
    *ticks = (apart(p->at[a], c->at) + apart(p->at[b], c->at)) / 2;
    return (apart(p->ns[a], c->base_ns) + apart(p->ns[b], c->base_ns)) / 2 - time_on(c, *ticks);
}

/* A point of one side has no width. One that is slower than foretold counts as that much wider. */
static double width_of(const struct trend *trend, const struct point *p)
{
    double ticks, miss = trend->count > 1 ? miss_of(p, &trend->blend, &ticks) : 0;
    if (!is_two_sided(p))
        return larger(0, signed_for(p->has[LATE], miss));
    double lean_ns = apart(p->at[LATE], p->at[EARLY]) * trend->blend.pace;
    double unknown_ns = trend->count > 1 ? 0 : fabs(lean_ns) * CRYSTAL_PPM * 1e-6;
    return fabs(apart(p->ns[LATE], p->ns[EARLY]) - lean_ns) + unknown_ns;
}

/* Whether the gathering point is as good as the others. */
static int is_ripe(const struct trend *trend)
{
    const struct point *p = trend->points;
    if (!is_two_sided(p))
        return trend->rows >= ONE_WAY_ROWS && (!trend->count || is_alike(p, p + 1));
    return (trend->has_sample || trend->rows >= TWO_WAY_ROWS) &&
           (!trend->count || !is_two_sided(p + 1) ||
            p->width_ns <= SLOW_POINT * trend->usual_width_ns + trend->tick_ns);
}

/* How many points, from the gathering one back, lie on one smooth curve. */
static int64_t smooth_points(const struct trend *trend)
{
    const struct point *p = trend->points;
    if (!trend->count || !is_alike(p, p + 1))
        return 1;
    double ticks, miss = miss_of(p, &trend->blend, &ticks);
    double excess = is_two_sided(p) ? fabs(miss) - p->width_ns : -signed_for(p->has[LATE], miss);
    int is_kink = excess > KINK_MISSES * trend->usual_miss_ns + trend->tick_ns;
    return is_kink && (is_two_sided(p) || trend->count >= FEWEST_TO_BEND) ? 2 : trend->count + 1;
}

/* The sums of w x^n and of w y x^n. */
struct sums {
    double x[5], y[3];
};

/* Adding the sums so far at each point tapers the weights, from the newest point to the oldest. */
static void add(struct sums *plain, struct sums *tapered, double x, double y, double weight)
{
    for (int n = 0; n < 5; n++, weight *= x) {
        tapered->x[n] += plain->x[n] += weight;
        if (n < 3)
            tapered->y[n] += plain->y[n] += weight * y;
    }
}

/* Weighted least squares. `firmness` holds the curve to the pace that it has. */
static void solve(struct curve *c, const struct sums *sums, double firmness, int bends)
{
    const double *x = sums->x, *y = sums->y;
    double mean = x[1] / x[0], square = x[2] / x[0], level = y[0] / x[0];
    double xx = x[2] - x[1] * mean + firmness, xq = x[3] - x[1] * square;
    double xy = y[1] - x[1] * level, qq = x[4] - x[2] * square - xq * xq / xx;
    c->bend = bends && qq > 1e-9 * x[4] ? (y[2] - x[2] * level - xq * xy / xx) / qq : 0;
    double pace = xx > 0 ? (xy - xq * c->bend) / xx : 0;
    c->time = level - pace * mean - c->bend * square;
    c->pace += pace;
}

/* Fit every shape through `count` points, and return their blend and how many points it spans. */
static struct curve fit(const struct trend *trend, const struct table *table, const struct point *p,
                        int64_t count, struct curve *curves, double *spanned)
{
    int side = p->has[LATE];
    struct curve line = {p->at[side], p->ns[side], 0, trend->blend.pace, 0, 0}, blend = line;
    struct sums plain = {0}, tapered = {0};
    double least = INFINITY, best = INFINITY, total = 0;
    double range = smaller(table->slopes.rise[LATE] + table->slopes.rise[EARLY], trend->tick_ns);
    double ticks = 0;
    for (int i = 0; i < CURVES; i++)
        best = smaller(best, trend->misses[i]);
    for (int i = 0; i < count; i++)
        least = smaller(least, p[i].width_ns);
    double doubt = (trend->usual_width_ns - least) * SPREAD_SHARE + least * WIDTH_SHARE;
    doubt = larger(trend->usual_miss_ns, doubt) + trend->tick_ns;
    blend.pace = *spanned = 0;
    for (int i = 0, used = 0; i < CURVES; i++) {
        for (; used < SHAPES[i].points && used < count; used++) {
            /* What a point took longer than the quickest, it may have spent on either leg. */
            double excess = p[used].width_ns - least, miss = miss_of(p + used, &line, &ticks);
            add(&plain, &tapered, ticks, miss, 1 / (excess * excess + doubt * doubt));
        }
        curves[i] = line;
        curves[i].reach = fabs(ticks) / 2;
        solve(curves + i, &tapered, 1 / (range * range), SHAPES[i].bends && used >= FEWEST_TO_BEND);
        double share = (best + 1e-9) / (trend->misses[i] + 1e-9);
        share = share * share * share * share;
        total += share;
        blend.time += share * curves[i].time;
        blend.pace += share * curves[i].pace;
        blend.bend += share * curves[i].bend;
        blend.reach += share * curves[i].reach;
        *spanned += share * used;
    }
    blend.time /= total, blend.bend /= total, blend.reach /= total, *spanned /= total;
    blend.pace =
        smaller(larger(-table->slopes.rise[EARLY], blend.pace / total), table->slopes.rise[LATE]);
    if (!(fabs(blend.bend) * blend.reach * 8 < blend.pace))
        blend.bend = 0; /* it might run backwards */
    return blend;
}

/* Knots take the curve from its middle on: no later curve is centred on those before that. */
static struct curve draw(const struct trend *trend, struct table *table, int is_newest_used,
                         struct curve *curves)
{
    const struct point *p = trend->points + !is_newest_used;
    int64_t count = is_newest_used ? smooth_points(trend) : trend->count;
    double spanned;
    struct curve c = fit(trend, table, p, count, curves, &spanned);
    int is_whole = spanned > count - 0.5;
    int is_first = is_whole && count == trend->finished + is_newest_used;
    const struct point *from = p + (is_whole ? count - 1 : (int64_t)(spanned / 3 + 0.5));
    struct knot *last = table->knots + table->count - 1;
    for (struct knot *k = last; k == last || is_first || k->at >= from->at[from->has[LATE]]; k--) {
        k->time = time_on(&c, apart(k->at, c.at)) + apart(c.base_ns, k->base_ns);
        if (k == table->knots) {
            table->pace[0] = c.pace;
            break;
        }
    }
    double ticks = apart(last->at, c.at);
    table->curve = ticks < c.reach ? c.bend : 0;
    table->curve_ticks = c.reach - ticks;
    table->pace[1] = larger(0, c.pace + c.bend * (ticks < c.reach ? 2 * ticks : c.reach));
    return c;
}

void unwarp_live_trend_draw(const struct trend *trend, struct table *table)
{
    struct curve curves[CURVES];
    const struct point *p = trend->points;
    int is_wanted = !trend->count || (is_two_sided(p) && !is_two_sided(p + 1));
    draw(trend, table, is_wanted || is_ripe(trend), curves);
}

static void finish_point(struct trend *trend, struct table *table)
{
    struct point *p = trend->points;
    int64_t count = smooth_points(trend);
    double ticks, doubt = p->width_ns + trend->usual_miss_ns + trend->tick_ns;
    if (count > 2) {
        for (int i = 0; i < CURVES; i++) {
            double miss = miss_of(p, trend->foretold + i, &ticks) / doubt;
            trend->misses[i] += (smaller(4, miss * miss) - trend->misses[i]) / JUDGED_POINTS;
        }
        double miss = fabs(miss_of(p, &trend->blend, &ticks)), usual = trend->usual_miss_ns;
        trend->usual_miss_ns += (smaller(4 * doubt, miss) - usual) / (usual > 0 ? 8 : 1);
    }
    if (count == 1 || !is_two_sided(p))
        trend->usual_width_ns = is_two_sided(p) ? p->width_ns : 0;
    else if (trend->has_sample && SLOW_POINT * p->width_ns < trend->usual_width_ns)
        trend->usual_width_ns = p->width_ns; /* samples have joined slower messages */
    else
        trend->usual_width_ns += (p->width_ns - trend->usual_width_ns) / 8;
    trend->blend = draw(trend, table, 1, trend->foretold);
    trend->count = count < POINTS ? count : POINTS - 1;
    trend->finished++;
    memmove(p + 1, p, (size_t)trend->count * sizeof *p);
    *p = (struct point){0};
    trend->rows = trend->has_sample = 0;
}

void unwarp_live_trend_add(struct trend *trend, struct table *table, int64_t at,
                           const int64_t ns[2])
{
    struct point *p = trend->points;
    if (trend->count && at < p[1].at[p[1].has[LATE]])
        return;
    double age_ns = trend->rows ? apart(at, trend->opened) * trend->tick_ns : 0;
    if (age_ns > PATIENCE_NS || (age_ns >= POINT_NS && is_ripe(trend)))
        finish_point(trend, table);
    if (!trend->rows++)
        trend->opened = at;
    trend->has_sample |= ns[EARLY] != INT64_MIN && ns[LATE] != INT64_MAX;
    for (int side = EARLY; side <= LATE; side++) {
        double later = apart(ns[side], p->ns[side]) - apart(at, p->at[side]) * trend->blend.pace;
        int is_open = ns[side] == (side == LATE ? INT64_MAX : INT64_MIN);
        if (!is_open && (!p->has[side] || signed_for(side, later) < 0)) {
            p->at[side] = at, p->ns[side] = ns[side], p->has[side] = 1;
            p->width_ns = width_of(trend, p);
        }
    }
}
