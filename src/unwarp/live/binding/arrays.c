/* The live clock for Python: whole columns in a call. It is no part of the embedded library. */
#include "live/clock.h"

int64_t unwarp_live_bytes(void) { return sizeof(struct unwarp_live); }

int64_t unwarp_live_start(struct unwarp_live *clock, double hz, double ppm, double ppb_s,
                          double slowdown, int64_t min_latency_ns, int64_t max_latency_ns,
                          int64_t bits)
{
    struct unwarp_live_options options = {
        hz, ppm, ppb_s, slowdown, min_latency_ns, max_latency_ns, (uint32_t)bits, 0};
    return unwarp_live_init(clock, &options);
}

/* Returns the level of limits that is in force. Each row gets a status, and its jump if it cut. */
int64_t unwarp_live_sample_rows(struct clock *clock, const uint64_t *ticks,
                                const int64_t *before_ns, const int64_t *after_ns, int64_t count,
                                uint8_t *statuses, double *jumps_ns)
{
    for (int64_t i = 0; i < count; i++) {
        statuses[i] = (uint8_t)unwarp_live_add(clock, ticks[i], before_ns[i], after_ns[i]);
        if (statuses[i])
            jumps_ns[i] = clock->jump_ns;
    }
    unwarp_live_publish(clock);
    return clock->level;
}

/* `placed` is three columns, one after another. */
int64_t unwarp_live_place_rows(const struct unwarp_live *clock, const uint64_t *ticks,
                               const int64_t *near_ns, int64_t count, int64_t *placed)
{
    for (int64_t i = 0; i < count; i++) {
        struct unwarp_live_time time = near_ns ? unwarp_live_place_near(clock, ticks[i], near_ns[i])
                                               : unwarp_live_place(clock, ticks[i]);
        placed[i] = time.time_ns;
        placed[count + i] = time.earliest_ns;
        placed[2 * count + i] = time.latest_ns;
    }
    return 0;
}
