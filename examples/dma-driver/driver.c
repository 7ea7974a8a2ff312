/*
 * A driver whose own events go to LTTng, and whose device's events go to unwarp's recorder.
 *
 * Usage: driver FOLDER. It prints the true time of each device event, to check the result against.
 */
#define _GNU_SOURCE
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include <unwarp_record.h>

#include "device.h"

#define TRACEPOINT_CREATE_PROBES
#define TRACEPOINT_DEFINE
#include "tracepoints.h"

UNWARP_EVENT(dma_start, "dma_start", (u32, id), (u32, bytes));
UNWARP_EVENT(dma_done, "dma_done", (u32, id));

enum { TRANSFERS = 1000, TRANSFERS_PER_SAMPLE = 20 };

static int fail(void)
{
    fprintf(stderr, "driver: %s\n", unwarp_error());
    return 1;
}

int main(int count, char **arguments)
{
    struct unwarp_recorder *recorder = unwarp_open(count > 1 ? arguments[1] : "recording", NULL);
    if (!recorder)
        return fail();
    /* A crystal's limits. Leave them out if a time daemon may steer this machine's clock. */
    struct unwarp_device_options clock = {.name = "dma",
                                          .hz = DEVICE_HZ,
                                          .bits = DEVICE_BITS,
                                          .max_rate_error_ppm = 500,
                                          .max_rate_change_ppb_per_s = 10000};
    struct unwarp_device *device = unwarp_add_device(recorder, &clock);
    if (!device || UNWARP_DECLARE(recorder, dma_start) || UNWARP_DECLARE(recorder, dma_done))
        return fail();

    device_power_on();
    int64_t offset_ns = unwarp_epoch_offset(recorder);
    puts("event,id,true_ns");
    for (uint32_t id = 0; id < TRANSFERS; id++) {
        if (id % TRANSFERS_PER_SAMPLE == 0)
            unwarp_sample_device(device, device_read_counter, NULL);

        tracepoint(app, submit, id);
        struct completion done = device_transfer(id, 64u << id % 7);
        tracepoint(app, complete, id);

        /* These happened a while ago, on another clock. They go in with their raw ticks. */
        UNWARP_EMIT_DEVICE(dma_start, device, done.start_ticks, done.id, done.bytes);
        UNWARP_EMIT_DEVICE(dma_done, device, done.done_ticks, done.id);

        printf("dma_start,%" PRIu32 ",%" PRId64 "\n", id, done.true_start_ns + offset_ns);
        printf("dma_done,%" PRIu32 ",%" PRId64 "\n", id, done.true_done_ns + offset_ns);
        nanosleep(&(struct timespec){0, 1000000}, NULL);
    }
    unwarp_sample_device(device, device_read_counter, NULL);
    return unwarp_close(recorder) ? fail() : 0;
}
