/* The sampler: test each sample against the run, and narrow the run or begin a new one. */
#include "clock.h"

#include <string.h>

#include "guesses.h"

#define FOR_EVER 1e30 /* the length of a tick in which the counter stops */
#define FARTHEST_NS (INT64_C(1) << 62)

/* As `Limits.slopes` in `clock/limits.py`. */
static struct slopes slopes_of(double tick_ns, double ppm, double ppb_s, double slowdown)
{
    double error = ppm * 1e-6 + 1e-14, slowest = (1 - slowdown) * (1 - error);
    struct slopes s = {{-tick_ns / (1 + error), FOR_EVER}, INFINITY};
    if (slowest * 1e18 > tick_ns) {
        s.rise[LATE] = tick_ns / slowest;
        if (ppb_s >= 0 && slowdown == 0)
            s.bend = ppb_s * 1e-18 * tick_ns * tick_ns / (slowest * slowest * slowest);
    }
    return s;
}

int unwarp_live_init(struct unwarp_live *clock, const struct unwarp_live_options *o)
{
    double ppm = o->max_rate_error_ppm, ppb_s = o->max_rate_change_ppb_per_s;
    if (!(o->hz >= 1e-4 && o->hz <= 1e15 && ppm >= 0 && isfinite(ppm) && isfinite(ppb_s) &&
          o->max_slowdown >= 0 && o->max_slowdown <= 1) ||
        o->bits == 1 || o->bits > 64 || o->min_latency_ns < 0 || o->min_latency_ns > 1e18 ||
        (o->max_latency_ns && (o->max_latency_ns < o->min_latency_ns || o->max_latency_ns > 1e18)))
        return -1;
    struct clock *c = memset(clock, 0, sizeof *clock);
    c->spare_bits = o->bits ? 64 - o->bits : 0;
    c->tick_ns = 1e9 / o->hz, c->ticks_per_ns = o->hz / 1e9;
    c->min_latency_ns = o->min_latency_ns, c->max_latency_ns = o->max_latency_ns;
    ppm = ppm == 0 && o->no_daemon ? CRYSTAL_PPM : ppm;
    ppb_s = ppb_s != 0 ? ppb_s : o->no_daemon ? CRYSTAL_PPB_S : -1;
    c->limits[STATED] = slopes_of(c->tick_ns, ppm != 0 ? ppm : SLEWED_PPM, ppb_s, o->max_slowdown);
    c->limits[SLEWED] = slopes_of(c->tick_ns, ppm != 0 ? ppm : KERNEL_PPM, ppb_s, o->max_slowdown);
    c->limits[ANY] = (struct slopes){{0, FOR_EVER}, INFINITY};
    return 0;
}

/* The estimate stays inside the bounds, and never falls as the counter rises. */
static void settle(struct table *t, double tick_ns)
{
    for (struct knot *k = t->knots + t->count - 1, *next = NULL;; next = k--) {
        k->time = smaller(larger(-k->most[EARLY], k->time), k->most[LATE] + tick_ns);
        if (next)
            k->time = smaller(k->time, next->time + apart(next->base_ns, k->base_ns));
        if (k == t->knots)
            return;
    }
}

void unwarp_live_publish(struct clock *c)
{
    typedef uint64_t __attribute__((may_alias)) cell;
    if (!c->is_changed)
        return;
    unwarp_live_trend_draw(&c->trend, &c->draft);
    settle(&c->draft, c->tick_ns);
    uint64_t taken = 0, slots = (UINT64_C(1) << RUNS * SLOT_BITS) - 1;
    for (int age = 0; age < RUNS; age++)
        taken |= UINT64_C(1) << (table_of(c, c->word, age) - c->tables);
    uint64_t slot = (uint64_t)__builtin_ctzll(~taken);
    cell *to = (cell *)(c->tables + slot);
    for (cell *from = (cell *)&c->draft; from < (cell *)(c->draft.knots + c->draft.count); from++)
        __atomic_store_n(to++, *from, __ATOMIC_RELEASE);
    uint64_t formers = (c->is_new ? c->word : c->word >> SLOT_BITS) << SLOT_BITS & slots;
    __atomic_store_n(&c->word, ((c->word | slots) + 1) | formers | slot, __ATOMIC_RELEASE);
    c->is_changed = c->is_new = 0;
}

static void begin_run(struct clock *c, enum level level, int64_t begin, int64_t former_end)
{
    struct table *t = &c->draft;
    unwarp_live_publish(c);
    t->count = 0;
    t->runs += t->runs < RUNS;
    t->begin = begin, t->former_end = former_end;
    t->slopes = c->limits[c->level = level];
    c->is_new = c->is_changed = 1;
}

/* A sample as bounds on when its reading was taken. They allow for the reference's rounding. */
struct row {
    uint64_t ticks;
    int64_t base_ns;
    double most[2];
};

static struct span implied(const struct table *t, int64_t at, double tick, int64_t base_ns)
{
    if (!t->count)
        return (struct span){base_ns, {INFINITY, INFINITY}, 0};
    struct span s = span_at(t, at, tick);
    double shift = apart(s.base_ns, base_ns), slack = rounding(shift);
    return (struct span){
        base_ns, {s.most[EARLY] - shift + slack, s.most[LATE] + shift + slack}, s.time + shift};
}

static int contradicts(struct span s, const struct row *row)
{
    return s.most[LATE] + row->most[EARLY] < 0 || s.most[EARLY] + row->most[LATE] < 0;
}

static void narrow(struct table *t, int64_t at, int64_t base_ns, double early, double late)
{
    struct span s = implied(t, at, 0, base_ns);
    if (early < s.most[EARLY] - 1 || late < s.most[LATE] - 1) {
        double most[] = {smaller(early, s.most[EARLY]), smaller(late, s.most[LATE])};
        unwarp_live_narrow(t, (struct knot){at, base_ns, {most[EARLY], most[LATE]}, s.time});
    }
}

static void take(struct table *t, const struct row *row, int64_t at)
{
    if (t->slopes.rise[LATE] < FOR_EVER) {
        narrow(t, at, row->base_ns, row->most[EARLY] + t->slopes.rise[LATE], row->most[LATE]);
    } else { /* a tick may last for ever, so only the next one has a lower bound */
        narrow(t, at, row->base_ns, INFINITY, row->most[LATE]);
        narrow(t, moved(at, 1), row->base_ns, row->most[EARLY], INFINITY);
    }
}

/* A row from before the last cut was held up on its way, and says nothing of this run. */
static int is_former(const struct clock *c, const struct row *row, int64_t near)
{
    int64_t end = c->draft.former_end;
    for (int64_t age = 1; age < c->draft.runs; age++) {
        const struct table *t = table_of(c, c->word, age - c->is_new);
        int64_t at = unwrapped(c, t, row->ticks, near);
        if (t->begin <= at && at <= end && !contradicts(implied(t, at, 1, row->base_ns), row))
            return 1;
        end = t->former_end;
    }
    return 0;
}

/* One-way rows contradict nothing when they grow slower. Forgetting the past is always safe. */
static enum unwarp_live_status one_way(struct clock *c, struct span s, const struct row *row,
                                       int64_t at)
{
    int side = isinf(row->most[EARLY]) ? LATE : EARLY;
    double miss_ns = row->most[side] - s.most[side];
    if (!isinf(row->most[!side]) || c->has_side[!side] || !(miss_ns > SHIFT_NS)) {
        c->far_rows = 0;
        return UNWARP_LIVE_OK;
    }
    if (!c->far_rows++)
        c->far_since_ns = row->base_ns;
    if (miss_ns > LONGEST_QUEUE_NS && apart(c->last_at, at) * c->tick_ns > SHIFT_NS)
        return UNWARP_LIVE_RESET;
    int has_lasted = c->far_rows >= SHIFTED_ROWS && apart(row->base_ns, c->far_since_ns) > SLEW_NS;
    return has_lasted ? UNWARP_LIVE_SHIFT : UNWARP_LIVE_OK;
}

static void begin_trial(struct clock *c, int64_t at)
{
    c->trial = (struct trial){1, c->usual, at, {{0, 0, INFINITY}, {0, 0, INFINITY}}};
}

/* Begin a run at this row, and return its ticks there. The cut lies after the last knot. */
static int64_t cut(struct clock *c, const struct row *row, int64_t at, int is_reset)
{
    struct table *t = &c->draft;
    unwarp_live_publish(c);
    struct knot last = t->knots[t->count - 1];
    double elapsed_ns = larger(0, apart(row->base_ns, last.base_ns) - last.time);
    double counted_ns = apart(at, last.at) * c->tick_ns;
    double room_ns = elapsed_ns + larger(0, smaller(last.most[EARLY], SLEW_NS));
    c->jump_ns = -implied(t, at, 1, row->base_ns).time;
    uint64_t origin = t->origin;
    if (is_reset) {
        at = moved(last.at, ticks_in(c, elapsed_ns) + 1);
        origin = row->ticks - (uint64_t)at;
        room_ns += SLEW_NS; /* the reference may have stepped too */
    }
    int64_t room = ticks_in(c, larger(room_ns, is_reset ? 0 : counted_ns) * 1.01) + 2;
    enum level level = c->trial.is_on ? ANY : is_reset ? c->usual : SLEWED;
    begin_run(c, level, moved(at, -room), moved(last.at, room));
    t->origin = origin;
    c->trial.is_on = 0;
    if (level == ANY || !is_reset)
        begin_trial(c, at);
    return at;
}

static void test(struct clock *c, const struct row *row, int64_t at)
{
    struct trial *trial = &c->trial;
    for (int side = EARLY; side <= LATE; side++) {
        double ticks = apart(at, trial->first[side].at) + signed_for(side, 1);
        double gain = signed_for(side, apart(row->base_ns, trial->first[side].base_ns)) -
                      row->most[!side] - trial->first[side].most;
        while (trial->needed < ANY && ticks > 0 &&
               gain > ticks * c->limits[trial->needed].rise[side])
            trial->needed++;
        if (isinf(trial->first[side].most)) {
            trial->first[side].at = at, trial->first[side].base_ns = row->base_ns;
            trial->first[side].most = row->most[side];
        }
    }
}

/* End a trial that has lasted, and go on with the narrowest limits that it obeyed. */
static enum unwarp_live_status judge(struct clock *c, const struct row *row, int64_t at)
{
    struct table *t = &c->draft;
    test(c, row, at);
    if (at != t->now || apart(at, c->trial.begin) * c->tick_ns < SLEW_NS / 2)
        return UNWARP_LIVE_OK;
    enum level level = c->trial.needed, usual = c->usual;
    if (level == ANY) {
        begin_trial(c, at);
        test(c, row, at);
        return UNWARP_LIVE_OK;
    }
    c->trial.is_on = 0, c->level = c->usual = level;
    if (memcmp(c->limits + level, &t->slopes, sizeof t->slopes)) {
        struct span s = implied(t, at, 0, row->base_ns);
        begin_run(c, level, at, at);
        narrow(t, at, row->base_ns, s.most[EARLY], s.most[LATE]);
        take(t, row, at);
    }
    return level == usual ? UNWARP_LIVE_OK : UNWARP_LIVE_SLEWED;
}

static int is_near(int64_t ns) { return ns > -FARTHEST_NS && ns < FARTHEST_NS; }

enum unwarp_live_status unwarp_live_add(struct clock *c, uint64_t ticks, int64_t before_ns,
                                        int64_t after_ns)
{
    struct table *t = &c->draft;
    int has_before = before_ns != INT64_MIN, has_after = after_ns != INT64_MAX;
    if (!is_near(has_before ? before_ns : after_ns) || !is_near(has_after ? after_ns : before_ns))
        return UNWARP_LIVE_UNUSABLE;
    int64_t ns[2] = {has_before ? before_ns + c->min_latency_ns : INT64_MIN,
                     has_after ? after_ns - c->min_latency_ns : INT64_MAX};
    if (ns[EARLY] > ns[LATE])
        return UNWARP_LIVE_UNUSABLE;
    double width_ns = has_before && has_after ? apart(ns[LATE], ns[EARLY])
                      : c->max_latency_ns     ? apart(c->max_latency_ns, c->min_latency_ns)
                                              : INFINITY;
    width_ns *= 1 + 1e-15;
    struct row row = {ticks, ns[has_after], {0, 1}};
    row.most[!has_after] += width_ns;

    enum unwarp_live_status status = UNWARP_LIVE_OK;
    int64_t at = 0;
    if (!t->runs) {
        begin_run(c, STATED, -ticks_in(c, PREHISTORY_NS), INT64_MIN);
        t->origin = ticks;
    } else {
        double elapsed_ns = apart(row.base_ns, t->now_ns);
        int64_t near = moved(t->now, ticks_in(c, elapsed_ns));
        at = unwrapped(c, t, ticks, near);
        /* The counter is no faster than this. Were it slower by as much, a lap might be lost. */
        double error = c->tick_ns / -c->limits[c->usual].rise[EARLY] - 1;
        double doubt = (fabs(elapsed_ns) * error + (isinf(width_ns) ? 0 : width_ns)) / c->tick_ns;
        struct span s = implied(t, at, 1, row.base_ns);
        if (c->spare_bits && doubt >= (double)(UINT64_C(1) << (63 - c->spare_bits))) {
            if (!isinf(width_ns) && width_ns > fabs(elapsed_ns) * error)
                return UNWARP_LIVE_OK; /* so slow a read does not tell its lap */
            status = UNWARP_LIVE_LOST_LAPS;
        } else if (contradicts(s, &row)) {
            if (is_former(c, &row, near))
                return UNWARP_LIVE_OK;
            status = at <= t->knots[t->count - 1].at ? UNWARP_LIVE_RESET : UNWARP_LIVE_STEP;
        } else if (!(status = one_way(c, s, &row, at)) && t->runs > 1 && at < t->knots->at) {
            return UNWARP_LIVE_OK;
        }
        if (status)
            at = cut(c, &row, at,
                     status == UNWARP_LIVE_RESET || status == UNWARP_LIVE_LOST_LAPS ||
                         at <= t->knots[t->count - 1].at);
    }
    if (!t->count) {
        unwarp_live_trend_start(&c->trend, c->tick_ns);
        c->far_rows = c->has_side[EARLY] = c->has_side[LATE] = 0;
    }
    for (int side = EARLY; side <= LATE; side++)
        c->has_side[side] |= !isinf(row.most[side]);
    if (!t->count || at > t->now)
        t->now = at, t->now_ns = row.base_ns;
    if (at < t->begin)
        t->begin = at;
    c->last_at = at, c->is_changed = 1;
    take(t, &row, at);
    unwarp_live_trend_add(&c->trend, t, at, ns);
    enum unwarp_live_status verdict = c->trial.is_on ? judge(c, &row, at) : UNWARP_LIVE_OK;
    return status ? status : verdict;
}

enum unwarp_live_status unwarp_live_sample(struct unwarp_live *clock, uint64_t ticks,
                                           int64_t before_ns, int64_t after_ns)
{
    enum unwarp_live_status status =
        unwarp_live_add((struct clock *)clock, ticks, before_ns, after_ns);
    unwarp_live_publish((struct clock *)clock);
    return status;
}
