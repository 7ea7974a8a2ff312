/*
 * The background thread: it appends complete sub-buffers to each CPU's spool file.
 *
 * A sub-buffer is freed only after it is written. So while the disk is full the rings fill up,
 * and new events are discarded and counted; draining goes on when there is room again.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "recorder.h"
#include "thread.h"

enum { POLL_MS = 10 };

static int spool_subbuffer(struct unwarp_recorder *recorder, uint32_t cpu, uint64_t sequence)
{
    const struct ring *ring = &recorder->rings[cpu];
    struct subbuffer_head *subbuffer = ring_subbuffer(ring, sequence);
    struct spool *spool = &recorder->consumer.spools[cpu];
    struct drained head = {sequence, subbuffer->used_bytes, subbuffer->discarded};
    int status = 0;
    if (!spool->file.path)
        status = unwarp_file_open(&spool->file, O_WRONLY | O_CREAT, "%s/%s/cpu-%u",
                                  recorder->folder, UNFINISHED_FOLDER, cpu);
    /* What a failed attempt left must go: under another head it would pass for whole. */
    if (!status && recorder->consumer.failing &&
        ftruncate(spool->file.descriptor, (off_t)spool->size))
        status = unwarp_fail_at(spool->file.path);
    if (!status)
        status = unwarp_file_write(&spool->file, &head, sizeof head, spool->size);
    if (!status)
        status = unwarp_file_write(&spool->file, ring_data(ring, sequence), head.used_bytes,
                                   spool->size + sizeof head);
    if (status)
        return status;
    spool->size += sizeof head + head.used_bytes;
    unwarp_ring_recycle(ring, sequence, 0);
    return 0;
}

static int drain(struct unwarp_recorder *recorder, uint32_t cpu)
{
    const struct ring *ring = &recorder->rings[cpu];
    uint64_t oldest = (ring->head->position >> SEQUENCE_SHIFT) + 1;
    int status = 0;
    for (uint64_t index = oldest; !status && index <= oldest + ring->index_mask; index++) {
        uint64_t state = ring_subbuffer(ring, index)->state;
        if (unwarp_ring_is_complete(ring, state))
            status = spool_subbuffer(recorder, cpu, state);
    }
    return status;
}

static void *consume(void *argument)
{
    struct unwarp_recorder *recorder = argument;
    struct consumer *consumer = &recorder->consumer;
    const struct unwarp_options *options = &recorder->timebase.options;
    int64_t expiry_ns = options->sample_period_ns > POLL_MS * 1000000 ? options->sample_period_ns
                                                                      : POLL_MS * 1000000;
    int64_t expired_ns = read_clock(CLOCK_MONOTONIC);
    for (int warned = 0; !consumer->stopping;) {
        eventfd_t count;
        if (poll(&(struct pollfd){consumer->wakeup, POLLIN, 0}, 1, POLL_MS) > 0)
            eventfd_read(consumer->wakeup, &count);

        /* A counter that stops in a halt cannot show a silence, so real time ends a sample too. */
        int64_t now_ns = read_clock(CLOCK_MONOTONIC);
        if (now_ns - expired_ns >= expiry_ns) {
            expired_ns = now_ns;
            for (uint32_t cpu = 0; cpu < options->cpu_count; cpu++)
                unwarp_ring_expire_sample(&recorder->rings[cpu]);
        }

        int failing = 0;
        for (uint32_t cpu = 0; options->mode == UNWARP_DISCARD && cpu < options->cpu_count; cpu++)
            failing |= drain(recorder, cpu) != 0;
        consumer->failing = failing;
        if (failing && !warned)
            unwarp_warn(recorder, "%s; until there is room, new events are dropped and counted",
                        unwarp_error());
        warned |= failing;
    }
    return NULL;
}

int unwarp_consumer_start(struct unwarp_recorder *recorder)
{
    struct consumer *consumer = &recorder->consumer;
    /* A follower opens these at once, since the close may remove them at any time. */
    const struct unwarp_options *options = &recorder->timebase.options;
    for (uint32_t cpu = 0; options->mode == UNWARP_DISCARD && cpu < options->cpu_count; cpu++) {
        struct file spool;
        unwarp_file_open(&spool, O_WRONLY | O_CREAT, "%s/%s/cpu-%u", recorder->folder,
                         UNFINISHED_FOLDER, cpu);
        unwarp_file_close(&spool);
    }
    consumer->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (consumer->wakeup < 0 ||
        (errno = start_thread(&consumer->thread, ANY_CPU, consume, recorder)))
        return unwarp_fail_at("the recorder's background thread");
    consumer->running = 1;
    return 0;
}

void unwarp_consumer_wake(const struct consumer *consumer)
{
    int saved = errno;
    eventfd_write(consumer->wakeup, 1);
    errno = saved;
}

void unwarp_consumer_stop(struct consumer *consumer)
{
    if (!consumer->running)
        return;
    consumer->stopping = 1;
    unwarp_consumer_wake(consumer);
    pthread_join(consumer->thread, NULL);
    consumer->running = 0;
}
