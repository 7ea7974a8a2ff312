/*
 * A device's counter, unwrapped and split at its resets. Each epoch becomes one stream.
 *
 * The time at which an event was handed in decides its lap and its epoch: the latest in which it
 * does not lie in the future. So it must be handed in within a period of the counter.
 */
#ifndef UNWARP_RECORD_DEVICE_CLOCK_H
#define UNWARP_RECORD_DEVICE_CLOCK_H

#include "estimate.h"
#include "recording.h"

struct epoch {
    struct estimator estimator;
    uint64_t origin; /* the raw value of its first sample */
};

struct device_clock {
    struct device_head head;
    struct epoch *epochs; /* a device that was never sampled has one, without samples */
    size_t epoch_count;
};

/* Returns -ENOENT past the last device. Close the clock whether or not this succeeds. */
int unwarp_device_clock_open(struct device_clock *clock, const struct recording *recording,
                             uint32_t index, const char *output);

/* Returns the event's reference time, and sets its epoch. */
int64_t unwarp_device_clock_place(struct device_clock *clock, uint64_t raw_ticks, int64_t seen_ns,
                                  size_t *epoch);

void unwarp_device_clock_close(struct device_clock *clock);

#endif
