/*
 * A live clock: samples of a counter go in, and its readings come out as times with bounds.
 *
 * If the clocks obey the limits and the samples are true, a reading's real time lies within its
 * bounds. The library allocates nothing, takes no lock and makes no system call.
 */
#ifndef UNWARP_LIVE_H
#define UNWARP_LIVE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A time that was not observed, and a side that nothing bounds. */
#define UNWARP_OPEN_EARLY INT64_MIN
#define UNWARP_OPEN_LATE INT64_MAX

/* The whole clock. It holds no pointer, so it may lie in memory that processes share. */
struct unwarp_live {
    uint64_t opaque[12288];
};

/* A member that is 0 takes its default. Only `hz` has none. */
struct unwarp_live_options {
    double hz;                        /* the counter's nominal rate */
    double max_rate_error_ppm;        /* 2,000, and 100,000 after a fast slew; or see no_daemon */
    double max_rate_change_ppb_per_s; /* negative, as by default: the rate may jump */
    double max_slowdown;              /* the share of its rate that it may lose in a halt */
    int64_t min_latency_ns;           /* of a message, and of each leg of a sample */
    int64_t max_latency_ns;           /* of a message; by default there is no limit */
    uint32_t bits;                    /* the counter's width; 64 */
    uint32_t no_daemon; /* nothing steers the host, so the defaults are 500 ppm and 10,000 ppb/s */
};

struct unwarp_live_time {
    int64_t time_ns, earliest_ns, latest_ns;
};

/* What a sample showed. From UNWARP_LIVE_STEP on, the clock has started afresh with it. */
enum unwarp_live_status {
    UNWARP_LIVE_OK,
    UNWARP_LIVE_UNUSABLE, /* its window is empty, open on both sides, or beyond 2^62 ns */
    UNWARP_LIVE_SLEWED,   /* a daemon slews the host fast, so the wider limit now stays */
    UNWARP_LIVE_STEP,     /* no clock within the limits fits both it and the earlier samples */
    UNWARP_LIVE_RESET,    /* that, and the counter went back */
    UNWARP_LIVE_SHIFT,    /* samples of one side have long been far later or earlier than before */
    UNWARP_LIVE_LOST_LAPS /* more than one number of laps fits the time since the last sample */
};

/* Returns 0, or -1 if an option is out of range. No other call may be under way. */
int unwarp_live_init(struct unwarp_live *clock, const struct unwarp_live_options *options);

/*
 * The counter read `ticks` no earlier than `before_ns` and no later than `after_ns`. For an
 * arrival or a message, one of the two is open. Samples may come out of order.
 *
 * One thread at a time may call this.
 */
enum unwarp_live_status unwarp_live_sample(struct unwarp_live *clock, uint64_t ticks,
                                           int64_t before_ns, int64_t after_ns);

/*
 * When the counter read `ticks`, from the samples so far. Before the first, all is open.
 *
 * If the counter wraps or was reset, the moment nearest to the newest sample is meant. Any number
 * of threads and signal handlers may call this at any time. It never waits for the sampler.
 */
struct unwarp_live_time unwarp_live_place(const struct unwarp_live *clock, uint64_t ticks);

/* The same, for the moment nearest to a rough time, such as when the reading arrived. */
struct unwarp_live_time unwarp_live_place_near(const struct unwarp_live *clock, uint64_t ticks,
                                               int64_t near_ns);

#ifdef __cplusplus
}
#endif

#endif
