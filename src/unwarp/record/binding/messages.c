/* How Python emits. A call through ctypes costs by the argument, so an event is one message. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>

#include "record/recorder.h"
#include "record/thread.h"

/* The payload follows. `record/encoding.py` mirrors it. */
struct __attribute__((packed)) message {
    uint64_t event, device;
    uint32_t timed, size;
    uint64_t time;
};

static int deliver(const struct message *message)
{
    const struct unwarp_device *device = (void *)(uintptr_t)message->device;
    struct stamp stamp = {device           ? device->domain
                          : message->timed ? DOMAIN_EXPLICIT
                                           : DOMAIN_COUNTER,
                          message->time};
    struct unwarp_reservation room;
    int status = unwarp_try_reserve((void *)(uintptr_t)message->event, stamp, message->size, &room);
    if (status)
        return status;
    memcpy(room.payload, message + 1, message->size);
    unwarp_commit(&room);
    return 0;
}

/* Only a full buffer is a loss. Python raises an error for any other refusal. */
int unwarp_python_emit(const struct message *message)
{
    int status = deliver(message);
    if (status != -ENOBUFS)
        return status;
    unwarp_count_loss((void *)(uintptr_t)message->event, status);
    return 0;
}

/* An array outruns any disk, so this waits for room, for as long as the buffers are drained. */
int64_t unwarp_python_emit_all(const unsigned char *messages, int64_t size)
{
    int64_t patience_ns = 5LL * SECOND_NS;
    for (int64_t at = 0; at < size;) {
        const struct message *message = (const void *)(messages + at);
        const struct unwarp_event *event = (void *)(uintptr_t)message->event;
        int status = deliver(message);
        for (int64_t since_ns = status ? read_clock(CLOCK_MONOTONIC) : 0;
             status == -ENOBUFS && patience_ns && !event->recorder->consumer.failing;
             status = deliver(message)) {
            if (read_clock(CLOCK_MONOTONIC) - since_ns > patience_ns)
                patience_ns = 0;
            pause_briefly();
        }
        if (status && status != -ENOBUFS)
            return status;
        unwarp_count_loss(event, status);
        at += (int64_t)sizeof *message + message->size;
    }
    return 0;
}

/* The largest payload, and the latest explicit time. */
int64_t unwarp_python_limits(const struct unwarp_recorder *recorder, int64_t limits[2])
{
    limits[0] = max_payload_bytes(recorder->manifest);
    limits[1] = last_time_ns(recorder->manifest);
    return 0;
}
