/* The state of an open recorder, shared by the files that write into it. */
#ifndef UNWARP_RECORD_RECORDER_H
#define UNWARP_RECORD_RECORDER_H

#include <pthread.h>
#include <sys/types.h>

#include "ring.h"
#include "timebase.h"

struct unwarp_device {
    struct unwarp_recorder *recorder;
    struct file samples;
    struct device_head head;
    uint16_t domain;
};

/* Where one ring is drained to. */
struct spool {
    struct file file;
    uint64_t size;
};

struct consumer {
    pthread_t thread;
    int running, wakeup; /* the second is an eventfd, or -1 */
    atomic_int stopping, failing;
    struct spool *spools;
};

struct unwarp_recorder {
    struct ring *rings;
    uint32_t plain_cpus; /* 0 unless events are stamped by a plain read of the real counter */
    uint64_t short_span_ticks, sample_period_ticks;
    struct manifest *manifest; /* the start of the mapped file */
    struct timebase timebase;
    struct consumer consumer;
    atomic_int finished;

    pthread_mutex_t lock; /* over the members below */
    pid_t owner;
    char *folder;
    struct file buffers, declarations;
    uint64_t declarations_size;
    struct unwarp_event **events;
    struct unwarp_device *devices[MAX_DEVICES];
    uint32_t event_count, device_count;
    int finish_status;
};

/* When an event happened: now, or at `time` in another domain. */
struct stamp {
    uint16_t domain;
    uint64_t time;
};

/* Lockless. Reserve in any domain, and leave it to the caller to count a refusal as a loss. */
int unwarp_try_reserve(struct unwarp_event *event, struct stamp stamp, size_t size,
                       struct unwarp_reservation *room);

/* Lockless. Count the event as lost if that is what `status` means, and return it. */
int unwarp_count_loss(const struct unwarp_event *event, int status);

int unwarp_consumer_start(struct unwarp_recorder *recorder);
void unwarp_consumer_wake(const struct consumer *consumer); /* lockless */
void unwarp_consumer_stop(struct consumer *consumer);

void unwarp_warn(const struct unwarp_recorder *recorder, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
