#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "estimate.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "spline.h"

enum { STRETCH = 4096 }; /* samples that are smoothed together, which bounds the memory */

/* A crystal's rate changes by at most 10,000 ppb/s. In a nanosecond, that is this share. */
#define CRYSTAL_BEND 1e-14
#define CRYSTAL_ERROR 500e-6 /* of the rate itself */

struct smoother {
    double x[STRETCH], y[STRETCH], weight[STRETCH], values[STRETCH];
    double firmness; /* the weight of the stated rate against the points */
    double spline[SPLINE_DOUBLES * (STRETCH + 8)];
};

static size_t stored_bytes(size_t count)
{
    return sizeof(struct samples_head) + count * sizeof(struct sample);
}

int unwarp_estimator_open(struct estimator *estimator, const char *folder,
                          const struct manifest *manifest, const struct counter_limits *limits)
{
    estimator->head = (struct samples_head){{SAMPLES_MAGIC, FORMAT_VERSION, BYTE_ORDER_MARK},
                                            *limits,
                                            manifest->opened_ns,
                                            manifest->closed_ns,
                                            0,
                                            0};
    if (!(estimator->pending = malloc(PENDING_SAMPLES * sizeof *estimator->pending)))
        return unwarp_fail_at(folder);
    return unwarp_file_open(&estimator->file, O_RDWR | O_CREAT | O_TRUNC, "%s/%s/%s.samples",
                            folder, SIDE_FOLDER, estimator->name);
}

static int write_pending(struct estimator *estimator, size_t count)
{
    return unwarp_file_write(&estimator->file, estimator->pending, count * sizeof(struct sample),
                             stored_bytes(estimator->count - count));
}

int unwarp_estimator_add(void *context, const struct sample *sample)
{
    struct estimator *estimator = context;
    estimator->pending[estimator->count++ % PENDING_SAMPLES] = *sample;
    return estimator->count % PENDING_SAMPLES ? 0 : write_pending(estimator, PENDING_SAMPLES);
}

static int64_t width_ns(const struct sample *sample)
{
    return sample->after_ns - sample->before_ns;
}

static double ticks_between(int64_t from, int64_t to)
{
    return to >= from ? (double)((uint64_t)to - (uint64_t)from)
                      : -(double)((uint64_t)from - (uint64_t)to);
}

/* Along the line from one sample to the next, or at the stated rate if there is no next. */
static int64_t follow(const struct estimator *estimator, const struct sample *from,
                      const struct sample *to, int64_t ticks)
{
    double slope = to && to->ticks > from->ticks ? (double)(to->estimate_ns - from->estimate_ns) /
                                                       ticks_between(from->ticks, to->ticks)
                                                 : SECOND_NS / estimator->head.limits.hz;
    double step_ns = ticks_between(from->ticks, ticks) * slope;
    int64_t time_ns;
    if (step_ns < -9e18)
        return INT64_MIN;
    if (step_ns > 9e18 || __builtin_add_overflow(from->estimate_ns, (int64_t)step_ns, &time_ns))
        return INT64_MAX;
    return time_ns;
}

/* Whether no crystal fits the sample before this one between its two neighbours. */
static int is_kinked(const struct sample *last, double tick_ns)
{
    const struct sample *first = last - 2, *middle = last - 1;
    double before = ticks_between(first->ticks, middle->ticks) * tick_ns;
    double after = ticks_between(middle->ticks, last->ticks) * tick_ns;
    double share = before > 0 ? before / (before + after) : 0;
    double slack = CRYSTAL_BEND * before * after / 2 + tick_ns + 1;
    double low = (double)(first->before_ns - middle->after_ns) * (1 - share) +
                 (double)(last->before_ns - middle->after_ns) * share;
    double high = (double)(first->after_ns - middle->before_ns) * (1 - share) +
                  (double)(last->after_ns - middle->before_ns) * share;
    return low > slack || high < -slack;
}

/* How many samples, from the first, have no step, slew or halt among them, and no long gap. */
static size_t smooth_count(const struct sample *samples, size_t most, double tick_ns)
{
    size_t count = most < 2 ? most : 2;
    for (most = most > STRETCH && most < 2 * STRETCH ? most / 2 : most;
         count < most && count < STRETCH; count++)
        if (is_kinked(samples + count, tick_ns))
            break;
    double span = ticks_between(samples->ticks, samples[count - 1].ticks);
    for (size_t index = 1; index < count; index++)
        if (ticks_between(samples[index - 1].ticks, samples[index].ticks) * (double)count >
            LONG_GAP * span)
            return index;
    return count;
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The samples' middles and their weights, as `_middles` has them in `clock/estimate.py`. */
static void weigh(struct smoother *s, const struct sample *samples, size_t count, double tick_ns)
{
    for (size_t i = 0; i < count; i++)
        s->values[i] = (double)width_ns(samples + i);
    qsort(s->values, count, sizeof *s->values, by_size);
    double usual = s->values[(count - 1) / 2] - s->values[0], least = usual / 4 + tick_ns;
    double variance = usual * usual + least * least;
    s->firmness = variance / (CRYSTAL_ERROR * CRYSTAL_ERROR);
    for (size_t i = 0; i < count; i++) {
        double width = (double)width_ns(samples + i), excess = width - s->values[0];
        s->x[i] = ticks_between(samples->ticks, samples[i].ticks) * tick_ns;
        s->y[i] = (double)(samples[i].before_ns - samples->before_ns) + width / 2 - s->x[i];
        s->weight[i] = variance / (excess * excess + least * least);
    }
}

/* Take the weighted line from the points. */
static void level(struct smoother *s, size_t count)
{
    double total = 0, x = 0, y = 0, xx = s->firmness, xy = 0;
    for (size_t i = 0; i < count; i++)
        total += s->weight[i], x += s->weight[i] * s->x[i], y += s->weight[i] * s->y[i];
    x /= total, y /= total;
    for (size_t i = 0; i < count; i++) {
        xx += s->weight[i] * (s->x[i] - x) * (s->x[i] - x);
        xy += s->weight[i] * (s->x[i] - x) * (s->y[i] - y);
    }
    for (size_t i = 0; i < count; i++)
        s->y[i] -= y + (s->x[i] - x) * xy / xx;
}

/* Move each sample from its middle to the smooth curve, as far as its own bracket allows. */
static void smooth(struct smoother *s, struct sample *samples, size_t count, double tick_ns)
{
    struct spline *spline = (struct spline *)s->spline;
    weigh(s, samples, count, tick_ns);
    level(s, count);
    double span = s->x[count - 1];
    int64_t cells = count >= FEWEST_POINTS && span > 0
                        ? unwarp_spline_fit(s->x, s->y, s->weight, (int64_t)count, spline)
                        : 0;
    for (size_t i = 0; i < count; i++) {
        double width = (double)width_ns(samples + i), curve = 0;
        if (cells) {
            double position = s->x[i] / span * (double)cells;
            unwarp_spline_values(spline->coefficients, cells, &position, 1, &curve);
        }
        double into = width / 2 + curve - s->y[i] + 0.5;
        samples[i].estimate_ns = into >= width ? samples[i].after_ns
                                 : into > 0    ? samples[i].before_ns + (int64_t)into
                                               : samples[i].before_ns;
    }
}

static int place_samples(struct estimator *estimator)
{
    struct sample *samples = estimator->samples;
    struct smoother *smoother = malloc(sizeof *smoother);
    if (!smoother)
        return unwarp_fail_at(estimator->name);
    double tick_ns = SECOND_NS / estimator->head.limits.hz;
    for (size_t index = 0, count; index < estimator->count; index += count) {
        count = smooth_count(samples + index, estimator->count - index, tick_ns);
        smooth(smoother, samples + index, count, tick_ns);
    }
    free(smoother);
    for (size_t index = 1; index < estimator->count; index++)
        if (samples[index].estimate_ns < samples[index - 1].estimate_ns)
            samples[index].estimate_ns = samples[index - 1].estimate_ns;
    return 0;
}

int unwarp_estimator_fit(struct estimator *estimator)
{
    int status = unwarp_file_write(&estimator->file, &estimator->head, sizeof estimator->head, 0);
    if (status || (status = write_pending(estimator, estimator->count % PENDING_SAMPLES)))
        return status;
    void *start = mmap(NULL, stored_bytes(estimator->count), PROT_READ | PROT_WRITE, MAP_SHARED,
                       estimator->file.descriptor, 0);
    if (start == MAP_FAILED)
        return unwarp_fail_at(estimator->file.path);
    unwarp_file_close(&estimator->file);
    free(estimator->pending);
    estimator->pending = NULL;
    estimator->stored = start;
    estimator->samples = (struct sample *)(estimator->stored + 1);
    return place_samples(estimator);
}

int64_t unwarp_estimate(struct estimator *estimator, int64_t ticks)
{
    const struct sample *samples = estimator->samples;
    size_t last = estimator->count - 1, low = estimator->cursor;
    if (ticks < samples[0].ticks)
        return follow(estimator, &samples[0], NULL, ticks);
    if (ticks >= samples[last].ticks)
        return follow(estimator, &samples[last], NULL, ticks);
    if (ticks < samples[low].ticks || ticks >= samples[low + 1].ticks) {
        low = 0;
        for (size_t high = last; high - low > 1;) {
            size_t middle = low + (high - low) / 2;
            *(samples[middle].ticks <= ticks ? &low : &high) = middle;
        }
        estimator->cursor = low;
    }
    return follow(estimator, &samples[low], &samples[low + 1], ticks);
}

void unwarp_estimator_close(struct estimator *estimator)
{
    if (estimator->stored)
        munmap(estimator->stored, stored_bytes(estimator->count));
    unwarp_file_close(&estimator->file);
    free(estimator->pending);
}
