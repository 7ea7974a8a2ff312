/*
 * A driver that traces its device's events into a running LTTng session, with host times.
 *
 * One thread samples the counter, and the other places readings without waiting for it.
 * It prints the true time of each device event, to check the result against.
 */
#define _GNU_SOURCE
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include <unwarp_live.h>

#include "device.h"

#define TRACEPOINT_CREATE_PROBES
#define TRACEPOINT_DEFINE
#include "tracepoints.h"

enum { TRANSFERS = 1000, SAMPLE_PERIOD_NS = 20000000 };

static struct unwarp_live device_clock;
static atomic_bool is_done;

/* The clock that LTTng stamps its events with. */
static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void sample(void)
{
    int64_t before_ns = now_ns();
    uint64_t ticks = device_read_counter(NULL);
    if (unwarp_live_sample(&device_clock, ticks, before_ns, now_ns()) >= UNWARP_LIVE_STEP)
        fputs("driver: a clock jumped, so the latest times may be wrong\n", stderr);
}

static void *keep_sampling(void *unused)
{
    while (!is_done) {
        nanosleep(&(struct timespec){0, SAMPLE_PERIOD_NS}, NULL);
        sample();
    }
    return unused;
}

int main(void)
{
    /* Leave no_daemon out if a time daemon may steer this machine's clock. */
    struct unwarp_live_options options = {.hz = DEVICE_HZ, .bits = DEVICE_BITS, .no_daemon = 1};
    if (unwarp_live_init(&device_clock, &options))
        return 1;
    device_power_on();
    sample();
    pthread_t sampler;
    if (pthread_create(&sampler, NULL, keep_sampling, NULL))
        return 1;

    puts("event,id,true_ns");
    for (uint32_t id = 0; id < TRANSFERS; id++) {
        tracepoint(app, submit, id);
        struct completion done = device_transfer(id, 64u << id % 7);
        tracepoint(app, complete, id);
        tracepoint(app, dma_start, id, unwarp_live_place(&device_clock, done.start_ticks));
        tracepoint(app, dma_done, id, unwarp_live_place(&device_clock, done.done_ticks));

        printf("app:dma_start,%" PRIu32 ",%" PRId64 "\n", id, done.true_start_ns);
        printf("app:dma_done,%" PRIu32 ",%" PRId64 "\n", id, done.true_done_ns);
        nanosleep(&(struct timespec){0, 1000000}, NULL);
    }
    is_done = 1;
    return pthread_join(sampler, NULL);
}
