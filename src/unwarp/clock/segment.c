/* Look up reference time and its bounds in a map's table. `segment.py` describes the table. */
#include "clock/slopes.h"

struct knot {
    int64_t ticks, earliest_ns, time_ns, latest_ns;
};

/* `segment.py` mirrors it. */
struct segment {
    const struct knot *knots;
    int64_t count; /* two at least */
    int64_t begin, handover, end;
    struct slopes slopes;
};

/* The knot that starts the interval holding `ticks`, or the interval nearest to it. */
static inline const struct knot *locate(const struct segment *s, int64_t ticks, int64_t *hint)
{
    const struct knot *k = s->knots;
    if (*hint + 1 < s->count && k[*hint].ticks <= ticks && ticks < k[*hint + 1].ticks)
        return k + *hint;
    for (int64_t size = s->count - 1; size > 1; size -= size / 2)
        k += k[size / 2].ticks <= ticks ? size / 2 : 0;
    *hint = k - s->knots;
    return k;
}

/*
 * The most that a rising curve can be, `before` ticks after a point where it is at most `left`
 * and `after` ticks before one where it is at most `right`.
 */
static inline int64_t highest(int64_t left, int64_t right, double before, double after,
                              const struct slopes *slopes)
{
    int64_t base = (before < after && left != OPEN_LATE) || right == OPEN_LATE ? left : right;
    if (base == OPEN_LATE)
        return OPEN_LATE;
    double a = left == OPEN_LATE ? INFINITY : minus(left, base);
    double b = right == OPEN_LATE ? INFINITY : minus(right, base);
    double from_left = a + before * (before > 0 ? slopes->most : slopes->least);
    double from_right = b - after * (after < 0 ? slopes->most : slopes->least);
    double most = lesser(from_left, from_right);
    if (before > 0 && after > 0) {
        double chord = (a * after + b * before) / (before + after);
        most = lesser(most, chord + slopes->bend * before * after / 2);
    }
    return plus_ceiling(base, most + 4 * ROUNDING * fabs(most));
}

/* A reading is taken after the counter turns to it: the upper bound with both clocks reversed. */
static inline int64_t earliest_at(const struct segment *s, const struct knot *k, int64_t ticks)
{
    return ~highest(~k[1].earliest_ns, ~k[0].earliest_ns, minus(k[1].ticks, ticks),
                    minus(ticks, k[0].ticks), &s->slopes);
}

/* And it is taken before the counter turns to the next value. */
static inline int64_t latest_at(const struct segment *s, const struct knot *k, int64_t ticks)
{
    return highest(k[0].latest_ns, k[1].latest_ns, minus(ticks, k[0].ticks) + 1,
                   minus(k[1].ticks, ticks) - 1, &s->slopes);
}

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

/*
 * Place readings. Each is known to lie from `low` to `high`, which may be the `ticks` column
 * itself, or open. Bounds cover every segment that may hold any of those values.
 */
int64_t unwarp_place(const struct segment *segments, int64_t segment_count, const int64_t *ticks,
                     const int64_t *low, const int64_t *high, int64_t count, int64_t *time_ns,
                     int64_t *earliest_ns, int64_t *latest_ns)
{
    const struct segment *own = segments, *last = segments + segment_count - 1;
    int64_t hint = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t at = ticks[i];
        if (at < own->handover || (own < last && at >= own[1].handover)) {
            own = segments;
            for (int64_t size = segment_count; size > 1; size -= size / 2)
                own += own[size / 2].handover <= at ? size / 2 : 0;
        }
        const struct knot *k = locate(own, at, &hint);
        double share = minus(at, k[0].ticks) / minus(k[1].ticks, k[0].ticks);
        int64_t time = plus_floor(k[0].time_ns, share * minus(k[1].time_ns, k[0].time_ns) + 0.5);
        int64_t earliest = earliest_at(own, k, at), latest = latest_at(own, k, at);
        time_ns[i] = most(least(most(time, earliest), latest), OPEN_EARLY + 1);

        const struct segment *first = own, *final = own;
        while (first > segments && low[i] <= first[-1].end)
            first--;
        while (final < last && high[i] >= final[1].begin)
            final++;
        if (first != final || low[i] != at || high[i] != at)
            for (const struct segment *s = first; s <= final; s++) {
                int64_t from = most(low[i], s->begin), to = least(high[i], s->end), spare = hint;
                earliest = least(earliest, earliest_at(s, locate(s, from, &spare), from));
                latest = most(latest, latest_at(s, locate(s, to, &spare), to));
            }
        earliest_ns[i] = low[i] == OPEN_EARLY ? OPEN_EARLY : earliest;
        latest_ns[i] = high[i] == OPEN_LATE ? OPEN_LATE : latest;
    }
    return 0;
}

/* One side of a link, in one direction. `paths.py` mirrors it. */
struct arc {
    const struct segment *segments;
    int64_t count, before, after, head, hint;
};

/* Given the latest (or earliest) that one clock can read, return that of the arc's head. */
static inline int64_t across(struct arc *arc, int64_t reading, int64_t is_late)
{
    int64_t open = is_late ? OPEN_LATE : OPEN_EARLY, bound = ~open;
    if (__builtin_add_overflow(reading, arc->before, &reading))
        return open;
    for (const struct segment *s = arc->segments; s < arc->segments + arc->count; s++) {
        int64_t at = is_late ? least(reading, s->end) : most(reading, s->begin), spare = 0;
        if (is_late ? reading < s->begin : reading > s->end)
            continue;
        int64_t *hint = arc->count == 1 ? &arc->hint : &spare;
        for (int n = 0; n < 16 && *hint + 2 < s->count && s->knots[*hint + 1].ticks <= at; n++)
            ++*hint; /* events come in order, so their knot is seldom far on */
        const struct knot *k = locate(s, at, hint);
        bound = is_late ? most(bound, latest_at(s, k, at)) : least(bound, earliest_at(s, k, at));
    }
    if (bound == open || bound == ~open || __builtin_add_overflow(bound, arc->after, &bound))
        return open;
    return bound;
}

/* Carry bounds from one clock to clock 0, each along the path that `via` has at its instant. */
int64_t unwarp_follow(struct arc *arcs, const int32_t *via, int64_t clocks, int64_t start,
                      int64_t is_late, const int64_t *instants, int64_t *bounds, int64_t count)
{
    int64_t open = is_late ? OPEN_LATE : OPEN_EARLY;
    for (int64_t i = 0; i < count; i++) {
        int64_t clock = start, bound = bounds[i];
        for (int64_t hops = 0; clock && bound != open; hops++) {
            int32_t next = via[instants[i] * clocks + clock];
            bound = next < 0 || hops == clocks ? open : across(arcs + next, bound, is_late);
            clock = next < 0 ? 0 : arcs[next].head;
        }
        bounds[i] = bound;
    }
    return 0;
}
