/*
 * Open, finish and close a recorder.
 *
 * The buffers are shared memory, so a forked child goes on recording into the same trace. Only
 * the process that opened the recorder drains it, declares in it and finishes it.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "recorder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "finish.h"
#include "thread.h"

enum { PROBE_ROUNDS = 200, MAX_PREFAULT_BYTES = 128 << 20 };

void unwarp_warn(const struct unwarp_recorder *recorder, const char *format, ...)
{
    const struct unwarp_options *options = &recorder->timebase.options;
    char message[1200];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (options->warn)
        options->warn(options->context, message);
    else
        fprintf(stderr, "unwarp: warning: %s\n", message);
}

static int create_files(struct unwarp_recorder *recorder, const char *folder)
{
    int status = unwarp_folder_claim(folder);
    if (status)
        return status;
    /* Absolute, because the program may change its working folder. */
    if (!(recorder->folder = realpath(folder, NULL)))
        return unwarp_fail_at(folder);
    status = unwarp_folder_make(recorder->folder, UNFINISHED_FOLDER);
    if (!status)
        status = unwarp_file_open(&recorder->buffers, O_RDWR | O_CREAT | O_EXCL, "%s/%s/buffers",
                                  recorder->folder, UNFINISHED_FOLDER);
    if (status)
        return status;
    flock(recorder->buffers.descriptor, LOCK_EX); /* tells a live recording from a dead one */
    return unwarp_file_open(&recorder->declarations, O_WRONLY | O_CREAT, "%s/%s/events",
                            recorder->folder, UNFINISHED_FOLDER);
}

static int map_buffers(struct unwarp_recorder *recorder, const struct manifest *manifest)
{
    uint32_t cpus = manifest->cpu_count;
    size_t size = ring_offset(manifest, cpus);
    /* With the blocks allocated now, a disk that fills up later cannot fault a writer. */
    if ((errno = posix_fallocate(recorder->buffers.descriptor, 0, (off_t)size)))
        return unwarp_fail_at(recorder->buffers.path);
    recorder->rings = calloc(cpus, sizeof *recorder->rings);
    recorder->consumer.spools = calloc(cpus, sizeof *recorder->consumer.spools);
    if (!recorder->rings || !recorder->consumer.spools)
        return unwarp_fail_at(recorder->buffers.path);
    void *start =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, recorder->buffers.descriptor, 0);
    if (start == MAP_FAILED)
        return unwarp_fail_at(recorder->buffers.path);
    if (size <= MAX_PREFAULT_BYTES)
        memset(start, 0, size); /* so that the first events pay for no page faults */
    recorder->manifest = memcpy(start, manifest, sizeof *manifest);
    for (uint32_t cpu = 0; cpu < cpus; cpu++)
        unwarp_ring_start(&recorder->rings[cpu], recorder->manifest, cpu);
    return 0;
}

static int start(struct unwarp_recorder *recorder, const char *folder,
                 const struct unwarp_options *given)
{
    struct timebase *timebase = &recorder->timebase;
    const struct unwarp_options *options = &timebase->options;
    int status = unwarp_timebase_open(timebase, given);
    if (status)
        return status;
    struct manifest manifest = {
        .tag = {BUFFERS_MAGIC, FORMAT_VERSION, BYTE_ORDER_MARK},
        .cpu_count = options->cpu_count,
        .overwrite = options->mode == UNWARP_OVERWRITE,
        .subbuffer_count = options->subbuffer_count ? options->subbuffer_count : 16,
        .subbuffer_bytes = options->subbuffer_bytes ? options->subbuffer_bytes : 512 << 10,
    };
    if (!geometry_is_valid(&manifest))
        return unwarp_fail(EINVAL, "options: subbuffer_bytes must be a multiple of 8 from 256 to "
                                   "8 MiB, subbuffer_count a power of two from 2 to 4,096, and "
                                   "cpu_count at most 8,192");
    if ((unsigned)options->mode > UNWARP_OVERWRITE ||
        (unsigned)options->synchrony > UNWARP_UNSYNCHRONISED)
        return unwarp_fail(EINVAL, "options: there is no such mode or synchrony");
    if (!folder || !*folder)
        return unwarp_fail(EINVAL, "folder: a recording needs one");
    if ((status = create_files(recorder, folder)))
        return status;

    struct skew skew;
    unwarp_timebase_judge(timebase, PROBE_ROUNDS, &skew);
    unwarp_timebase_describe(timebase, &manifest);
    uint64_t period =
        (uint64_t)((double)options->sample_period_ns * timebase->limits.hz / SECOND_NS) + 1;
    recorder->sample_period_ticks = period;
    recorder->short_span_ticks = period < MAX_SHORT_SPAN ? period : MAX_SHORT_SPAN;
    recorder->plain_cpus = timebase->distrust || options->read_counter ? 0 : options->cpu_count;
    if ((status = map_buffers(recorder, &manifest)) || (status = unwarp_consumer_start(recorder)))
        return status;
    if (timebase->distrust)
        unwarp_warn(recorder,
                    "the counter is not taken as synchronised across CPUs (%s), so events use the "
                    "slower compare-and-swap clock; see \"Unsynchronised counters\" in unwarp's "
                    "docs/record.md",
                    timebase->distrust);
    return 0;
}

static void release(struct unwarp_recorder *recorder)
{
    for (uint32_t id = 0; id < recorder->event_count; id++) {
        unwarp_enable(recorder->events[id], 0);
        recorder->events[id]->recorder = NULL;
    }
    for (uint32_t index = 0; index < recorder->device_count; index++) {
        unwarp_file_close(&recorder->devices[index]->samples);
        free(recorder->devices[index]);
    }
    struct manifest *manifest = recorder->manifest;
    if (manifest) {
        for (uint32_t cpu = 0; cpu < manifest->cpu_count; cpu++)
            unwarp_file_close(&recorder->consumer.spools[cpu].file);
        munmap(manifest, ring_offset(manifest, manifest->cpu_count));
    }
    if (recorder->consumer.wakeup >= 0)
        close(recorder->consumer.wakeup);
    unwarp_file_close(&recorder->buffers);
    unwarp_file_close(&recorder->declarations);
    unwarp_file_close(&recorder->timebase.ptp);
    free(recorder->consumer.spools);
    free(recorder->rings);
    free(recorder->events);
    free(recorder->folder);
    free(recorder);
}

struct unwarp_recorder *unwarp_open(const char *folder, const struct unwarp_options *options)
{
    struct unwarp_recorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder) {
        unwarp_fail_at("the recorder");
        return NULL;
    }
    pthread_mutex_init(&recorder->lock, NULL);
    recorder->owner = getpid();
    recorder->consumer.wakeup = -1;
    int status = start(recorder, folder, options);
    if (!status)
        return recorder;
    if (recorder->buffers.path) {
        unwarp_folder_clear(recorder->folder, UNFINISHED_FOLDER, "");
        unwarp_folder_clear(recorder->folder, SIDE_FOLDER, "");
    }
    release(recorder);
    errno = -status;
    return NULL;
}

/* Refuse new reservations, and give those under way two seconds to be committed. */
static void seal(struct unwarp_recorder *recorder)
{
    struct manifest *manifest = recorder->manifest;
    for (uint32_t id = 0; id < recorder->event_count; id++)
        unwarp_enable(recorder->events[id], 0);
    for (uint32_t cpu = 0; cpu < manifest->cpu_count; cpu++)
        recorder->rings[cpu].head->position |= SEALED;
    unwarp_consumer_stop(&recorder->consumer);
    int64_t deadline_ns = read_clock(CLOCK_MONOTONIC) + 2LL * SECOND_NS;
    for (uint32_t cpu = 0; cpu < manifest->cpu_count; cpu++) {
        while (!unwarp_ring_is_quiet(&recorder->rings[cpu]) &&
               read_clock(CLOCK_MONOTONIC) < deadline_ns)
            pause_briefly();
        unwarp_file_close(&recorder->consumer.spools[cpu].file);
    }
    int64_t now_ns = unwarp_now(recorder);
    if (now_ns >= manifest->opened_ns)
        manifest->closed_ns = now_ns + recorder->timebase.options.reference_step_ns;
}

int unwarp_finish(struct unwarp_recorder *recorder)
{
    if (recorder->owner != getpid()) {
        recorder->finished = 1;
        for (uint32_t id = 0; id < recorder->event_count; id++)
            unwarp_enable(recorder->events[id], 0);
        return 0;
    }
    pthread_mutex_lock(&recorder->lock);
    if (!atomic_exchange(&recorder->finished, 1)) {
        seal(recorder);
        recorder->finish_status = unwarp_write_trace(recorder->folder, recorder->folder);
        if (!recorder->finish_status)
            unwarp_folder_clear(recorder->folder, UNFINISHED_FOLDER, "");
        flock(recorder->buffers.descriptor, LOCK_UN);
    }
    int status = recorder->finish_status;
    pthread_mutex_unlock(&recorder->lock);
    return status;
}

int unwarp_close(struct unwarp_recorder *recorder)
{
    if (!recorder)
        return 0;
    int status = unwarp_finish(recorder);
    release(recorder);
    return status;
}

int64_t unwarp_now(const struct unwarp_recorder *recorder)
{
    return unwarp_timebase_reference(&recorder->timebase);
}

int64_t unwarp_epoch_offset(const struct unwarp_recorder *recorder)
{
    return recorder->manifest->epoch_offset_ns;
}

uint64_t unwarp_lost(const struct unwarp_recorder *recorder)
{
    uint64_t lost = 0;
    for (uint32_t cpu = 0; cpu < recorder->manifest->cpu_count; cpu++)
        lost += unwarp_ring_lost(&recorder->rings[cpu]);
    return lost;
}
