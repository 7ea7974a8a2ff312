#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "device_clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_EPOCHS = 1000,         /* the last of so many has no samples, and takes all later events */
    FUTURE_SHARE = 16,         /* an event may seem to be 1/16 of a period later than it was seen */
    EPOCH_MARGIN_NS = 1000000, /* and this far outside its epoch */
};

static uint64_t mask_of(const struct device_clock *clock)
{
    return UINT64_MAX >> (64 - clock->head.bits);
}

static int64_t ticks_in(const struct device_clock *clock, int64_t duration_ns)
{
    double ticks = (double)duration_ns * clock->head.limits.hz / SECOND_NS;
    return ticks > 4e18 ? (int64_t)4e18 : ticks < -4e18 ? (int64_t)-4e18 : (int64_t)ticks;
}

/* The largest value that has these low bits and does not pass the limit. */
static int64_t unwrap(const struct device_clock *clock, uint64_t low_bits, uint64_t limit)
{
    return (int64_t)(limit - ((limit - low_bits) & mask_of(clock)));
}

static int start_epoch(struct device_clock *clock, const struct recording *recording,
                       const char *output)
{
    size_t resets = clock->epoch_count;
    void *grown = unwarp_array_grow(clock->epochs, resets, sizeof *clock->epochs);
    if (!grown)
        return -ENOMEM;
    clock->epochs = grown;
    clock->epochs[clock->epoch_count++] = (struct epoch){0};
    struct estimator *estimator = &clock->epochs[resets].estimator;
    snprintf(estimator->name, sizeof estimator->name, resets ? "device_%.64s.%zu" : "device_%.64s",
             clock->head.name, resets);
    int status =
        unwarp_estimator_open(estimator, output, &recording->manifest, &clock->head.limits);
    /* A device may have been running before the recorder, and may stamp what is yet to come. */
    estimator->head.earliest_ns = INT64_MIN;
    estimator->head.latest_ns = INT64_MAX;
    estimator->head.resets = (int64_t)resets;
    return status;
}

static int read_samples(struct device_clock *clock, const struct recording *recording,
                        const struct file *file, const char *output)
{
    struct sample last = {0}, sample;
    int status = start_epoch(clock, recording, output);
    for (uint64_t offset = sizeof clock->head, size = unwarp_file_size(file);
         !status && offset + sizeof sample <= size; offset += sizeof sample) {
        struct epoch *epoch = &clock->epochs[clock->epoch_count - 1];
        if ((status = unwarp_file_read(file, &sample, sizeof sample, offset)))
            break;
        if (!sample_is_valid(&sample, &recording->manifest))
            continue;
        uint64_t raw = (uint64_t)sample.ticks;
        if (!epoch->estimator.count)
            epoch->origin = raw;
        sample.ticks = (int64_t)(raw - epoch->origin);
        int jumped = 0;
        if (epoch->estimator.count && clock->head.bits < 64) {
            /* A reset can look like a leap ahead, after which the laps would be miscounted. */
            uint64_t soonest =
                (uint64_t)last.ticks + (uint64_t)ticks_in(clock, sample.before_ns - last.after_ns);
            uint64_t latest =
                (uint64_t)last.ticks + (uint64_t)ticks_in(clock, sample.after_ns - last.before_ns);
            int64_t margin = (int64_t)(mask_of(clock) / FUTURE_SHARE);
            if (latest - soonest > mask_of(clock) / 2)
                continue; /* so slow a read does not tell its lap */
            sample.ticks = unwrap(clock, raw - epoch->origin, latest + (uint64_t)margin);
            jumped = (int64_t)((uint64_t)sample.ticks - soonest) < -margin;
        }
        if (jumped || sample.ticks < last.ticks) {
            if (sample.before_ns <= last.after_ns)
                continue; /* two threads' samples, written in the other order */
            if ((status = unwarp_estimator_fit(&epoch->estimator)) ||
                (status = start_epoch(clock, recording, output)) ||
                clock->epoch_count == MAX_EPOCHS)
                break;
            epoch = &clock->epochs[clock->epoch_count - 1];
            epoch->origin = raw;
            sample.ticks = 0;
        }
        status = unwarp_estimator_add(&epoch->estimator, &sample);
        last = sample;
    }
    return status ? status : unwarp_estimator_fit(&clock->epochs[clock->epoch_count - 1].estimator);
}

int unwarp_device_clock_open(struct device_clock *clock, const struct recording *recording,
                             uint32_t index, const char *output)
{
    struct file file;
    *clock = (struct device_clock){0};
    int status = unwarp_file_open(&file, O_RDONLY, "%s/%s/device-%u", recording->folder,
                                  UNFINISHED_FOLDER, index);
    if (status)
        return status;
    if (unwarp_file_size(&file) < sizeof clock->head)
        status = -ENOENT; /* its declaration never ended */
    else if (!(status = unwarp_file_read(&file, &clock->head, sizeof clock->head, 0)))
        status = unwarp_device_check(&clock->head)
                     ? unwarp_fail(EBADMSG, "%s: its head is damaged", file.path)
                     : read_samples(clock, recording, &file, output);
    unwarp_file_close(&file);
    return status;
}

static int64_t place_in(const struct device_clock *clock, struct epoch *epoch, uint64_t raw_ticks,
                        int64_t seen_ns)
{
    struct estimator *estimator = &epoch->estimator;
    uint64_t ticks = raw_ticks - epoch->origin;
    if (clock->head.bits == 64)
        return unwarp_estimate(estimator, (int64_t)ticks);
    size_t low = 0;
    for (size_t high = estimator->count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        *(estimator->samples[middle].estimate_ns <= seen_ns ? &low : &high) = middle;
    }
    const struct sample *near = &estimator->samples[low];
    uint64_t seen_ticks =
        (uint64_t)near->ticks + (uint64_t)ticks_in(clock, seen_ns - near->estimate_ns);
    return unwarp_estimate(estimator,
                           unwrap(clock, ticks, seen_ticks + mask_of(clock) / FUTURE_SHARE));
}

int64_t unwarp_device_clock_place(struct device_clock *clock, uint64_t raw_ticks, int64_t seen_ns,
                                  size_t *epoch)
{
    *epoch = 0;
    if (seen_ns < 0 || !clock->epochs[0].estimator.count)
        return seen_ns;
    for (*epoch = clock->epoch_count - 1; *epoch; --*epoch) {
        const struct estimator *earlier = &clock->epochs[*epoch - 1].estimator;
        int64_t begin_ns = earlier->samples[earlier->count - 1].before_ns;
        if (seen_ns < begin_ns)
            continue;
        if (!clock->epochs[*epoch].estimator.count)
            return seen_ns;
        int64_t time_ns = place_in(clock, &clock->epochs[*epoch], raw_ticks, seen_ns);
        if (time_ns >= begin_ns - EPOCH_MARGIN_NS && time_ns - EPOCH_MARGIN_NS <= seen_ns)
            return time_ns;
    }
    return place_in(clock, &clock->epochs[0], raw_ticks, seen_ns);
}

void unwarp_device_clock_close(struct device_clock *clock)
{
    for (size_t index = 0; index < clock->epoch_count; index++)
        unwarp_estimator_close(&clock->epochs[index].estimator);
    free(clock->epochs);
}
