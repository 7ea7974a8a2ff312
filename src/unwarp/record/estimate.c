#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "estimate.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

/* A sample is slow if its bracket is over twice as wide as one of this many on either side. */
enum { NEIGHBOURS = 4 };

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

static int is_slow(const struct estimator *estimator, size_t index)
{
    for (size_t other = index > NEIGHBOURS ? index - NEIGHBOURS : 0;
         other <= index + NEIGHBOURS && other < estimator->count; other++)
        if (width_ns(&estimator->samples[index]) / 2 > width_ns(&estimator->samples[other]))
            return 1;
    return 0;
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

/* A quick sample stands at its middle. A slow one only keeps its neighbours' line in its bracket.
 */
static void place_samples(struct estimator *estimator)
{
    struct sample *samples = estimator->samples, *quick = NULL;
    for (size_t index = 0, placed = 0; index <= estimator->count; index++) {
        if (index < estimator->count && is_slow(estimator, index))
            continue;
        struct sample *next = index < estimator->count ? &samples[index] : NULL;
        if (next)
            next->estimate_ns = next->before_ns + width_ns(next) / 2;
        for (; placed < index; placed++) {
            struct sample *slow = &samples[placed];
            int64_t line_ns =
                follow(estimator, quick ? quick : next, quick ? next : NULL, slow->ticks);
            slow->estimate_ns = line_ns < slow->before_ns  ? slow->before_ns
                                : line_ns > slow->after_ns ? slow->after_ns
                                                           : line_ns;
        }
        quick = next;
        placed = index + 1;
    }
    for (size_t index = 1; index < estimator->count; index++)
        if (samples[index].estimate_ns < samples[index - 1].estimate_ns)
            samples[index].estimate_ns = samples[index - 1].estimate_ns;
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
    place_samples(estimator);
    return 0;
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
