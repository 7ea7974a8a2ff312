/* The measurements behind `unwarp clocks`. A clock is a POSIX clock id, or one of the two below. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>

#include "record/timebase.h"

enum { PLAIN_COUNTER = -1, FENCED_COUNTER = -2 };
enum { BATCHES = 50, READS = 1000, BRACKETS = 200, STEP_PATIENCE_NS = 30000000 };

static inline int64_t read_any(int64_t clock)
{
    if (clock >= 0)
        return read_clock((clockid_t)clock);
    if (clock == FENCED_COUNTER)
        settle();
    return (int64_t)read_cycles();
}

/* Returns the picoseconds that one read takes, in the quickest of some batches. */
int64_t unwarp_survey_cost(int64_t clock)
{
    int64_t least_ns = INT64_MAX;
    for (int batch = 0; batch < BATCHES; batch++) {
        int64_t start_ns = read_clock(CLOCK_MONOTONIC);
        for (int count = 0; count < READS; count++)
            read_any(clock);
        int64_t taken_ns = read_clock(CLOCK_MONOTONIC) - start_ns;
        least_ns = taken_ns < least_ns ? taken_ns : least_ns;
    }
    return least_ns * 1000 / READS;
}

/* Fills `steps` with the differences between reads taken ever further apart. Returns how many. */
int64_t unwarp_survey_steps(int64_t clock, int64_t *steps, int64_t capacity)
{
    int64_t count = 0, deadline_ns = read_clock(CLOCK_MONOTONIC) + STEP_PATIENCE_NS;
    while (count < capacity && read_clock(CLOCK_MONOTONIC) < deadline_ns) {
        int64_t first = read_any(clock);
        for (volatile int64_t delay = count % 256; delay; delay--)
            continue;
        steps[count] = read_any(clock) - first;
        count += steps[count] > 0;
    }
    return count;
}

/* The narrowest of many reads of a clock between two of CLOCK_MONOTONIC: value, before, after. */
int64_t unwarp_survey_bracket(int64_t clock, int64_t best[3])
{
    for (int count = 0; count < BRACKETS; count++) {
        int64_t before_ns = read_clock(CLOCK_MONOTONIC), value = read_any(clock);
        settle();
        int64_t after_ns = read_clock(CLOCK_MONOTONIC);
        if (!count || after_ns - before_ns < best[2] - best[1])
            best[0] = value, best[1] = before_ns, best[2] = after_ns;
    }
    return 0;
}

/*
 * Decide as a recorder with default options would, from more rounds. Fills in a struct skew, and
 * two lines of text: the counter's name, and why it is distrusted.
 */
int64_t unwarp_survey_choice(int64_t rounds, struct skew *skew, char *text, int64_t capacity)
{
    struct timebase timebase;
    int status = unwarp_timebase_open(&timebase, NULL);
    if (status)
        return status;
    unwarp_timebase_judge(&timebase, rounds, skew);
    return snprintf(text, (size_t)capacity, "%s\n%s", COUNTER_NAME,
                    timebase.distrust ? timebase.distrust : "");
}
