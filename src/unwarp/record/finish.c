/*
 * Turn a recording into a trace. A clean close and a recovery both come through here.
 *
 * Each CPU's records are replayed twice: for the samples, then for the events. Events stamped by
 * a synchronised counter go straight to their CPU's stream. The others are sorted first: explicit
 * and device events by time, and the fallback's by its clock, whose order their times then keep.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "finish.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#include "device_clock.h"
#include "include/unwarp_record.h"
#include "spill.h"
#include "trace_stream.h"

/* How the sorted events are grouped. A device's group also holds its epoch, in the high half. */
enum {
    GROUP_FALLBACK = DOMAIN_COUNTER,
    GROUP_EXPLICIT = DOMAIN_EXPLICIT,
    LOSS_ID = MAX_EVENT_CLASSES
};

struct cpu {
    struct estimator estimator;
    struct trace_stream stream;
    uint64_t last_order, unplaced;
};

struct job {
    struct recording recording;
    const char *output;
    struct cpu *cpus, *cpu; /* the second is being replayed, or took the fallback's last event */
    struct device_clock *devices;
    uint32_t device_count;
    struct spill spill;
    struct trace_stream sorted;
    uint64_t group;
    int damaged;
};

static int spill_fallback(struct job *job, int64_t time_ns, uint32_t id, const void *payload,
                          uint32_t size)
{
    uint32_t cpu = (uint32_t)(job->cpu - job->cpus);
    struct spilled item = {GROUP_FALLBACK, job->cpu->last_order, 0,   time_ns,
                           (uint16_t)cpu,  (uint16_t)id,         size};
    return unwarp_spill_add(&job->spill, item, payload);
}

static int take_loss(void *context, uint64_t count)
{
    struct job *job = context;
    return job->recording.manifest.fallback ? spill_fallback(job, 0, LOSS_ID, &count, sizeof count)
                                            : unwarp_stream_loss(&job->cpu->stream, count);
}

static int take_event(void *context, const struct recorded_event *event)
{
    struct job *job = context;
    struct cpu *cpu = job->cpu;
    const struct manifest *manifest = &job->recording.manifest;
    uint64_t group = event->domain;
    int64_t time_ns = event->time;
    if (event->domain == DOMAIN_COUNTER) {
        time_ns = cpu->estimator.count ? unwarp_estimate(&cpu->estimator, event->time)
                                       : manifest->opened_ns;
    } else if (event->domain != DOMAIN_EXPLICIT) {
        size_t epoch = 0, index = event->domain - DOMAIN_FIRST_DEVICE;
        time_ns = index < job->device_count
                      ? unwarp_device_clock_place(&job->devices[index], (uint64_t)event->time,
                                                  (int64_t)event->order, &epoch)
                      : -1;
        group |= (uint64_t)epoch << 32;
    }
    if (time_ns < 0 || time_ns > last_time_ns(manifest)) {
        cpu->unplaced++;
        return 0;
    }
    if (event->domain != DOMAIN_COUNTER) {
        struct spilled item = {group, (uint64_t)time_ns, event->order, time_ns,
                               0,     event->id,         event->size};
        return unwarp_spill_add(&job->spill, item, event->payload);
    }
    if (!manifest->fallback)
        return unwarp_stream_event(&cpu->stream, time_ns, 0, event->id, event->payload,
                                   event->size);
    cpu->last_order = event->order;
    return spill_fallback(job, time_ns, event->id, event->payload, event->size);
}

static int replay_cpu(struct job *job, uint32_t number)
{
    const struct manifest *manifest = &job->recording.manifest;
    struct cpu *cpu = job->cpu = &job->cpus[number];
    struct estimator *estimator = &cpu->estimator;
    snprintf(estimator->name, sizeof estimator->name, "cpu_%u", number);
    cpu->stream = (struct trace_stream){manifest,  job->output, estimator->name,
                                        estimator, CPU_STREAM,  .instance = number};
    struct history history;
    int status = unwarp_history_open(&history, &job->recording, number);
    if (!status && (history.count || history.discarded || history.overwritten || !number)) {
        struct listener samples = {estimator, .sample = unwarp_estimator_add};
        struct listener events = {job, .event = take_event, .loss = take_loss};
        if (!(status =
                  unwarp_estimator_open(estimator, job->output, manifest, &manifest->limits)) &&
            !(status = unwarp_replay(&job->recording, &history, &samples)) &&
            !(status = unwarp_estimator_fit(estimator)) &&
            !(status = unwarp_replay(&job->recording, &history, &events)) && cpu->unplaced)
            status = take_loss(job, cpu->unplaced);
    }
    job->damaged |= history.damaged;
    unwarp_history_close(&history);
    /* The first CPU's stream is always written, so that a trace without events still opens. */
    return status || manifest->fallback ? status : unwarp_stream_end(&cpu->stream, !number);
}

static int write_fallback(struct job *job, const struct spilled *item)
{
    struct cpu *cpu = &job->cpus[item->cpu], *previous = job->cpu;
    if (item->id == LOSS_ID) {
        uint64_t count;
        memcpy(&count, item + 1, sizeof count);
        return unwarp_stream_loss(&cpu->stream, count);
    }
    /* Strictly after another CPU's event, because readers break ties between streams at will. */
    int64_t floor_ns = previous && previous != cpu ? previous->stream.last_ns + 1 : 0;
    job->cpu = cpu;
    return unwarp_stream_event(&cpu->stream, item->time_ns, floor_ns, item->id, item + 1,
                               item->size);
}

static int write_sorted(void *context, const struct spilled *item)
{
    struct job *job = context;
    if (item->group == GROUP_FALLBACK)
        return write_fallback(job, item);
    if (item->group != job->group) {
        int status = job->group ? unwarp_stream_end(&job->sorted, 0) : 0;
        if (status)
            return status;
        job->group = item->group;
        job->sorted = (struct trace_stream){&job->recording.manifest,
                                            job->output,
                                            "explicit",
                                            NULL,
                                            SORTED_STREAM,
                                            .instance = job->sorted.instance + 1};
        if (item->group != GROUP_EXPLICIT) {
            struct device_clock *device =
                &job->devices[(uint32_t)item->group - DOMAIN_FIRST_DEVICE];
            job->sorted.name = device->epochs[item->group >> 32].estimator.name;
        }
    }
    return unwarp_stream_event(&job->sorted, item->time_ns, 0, item->id, item + 1, item->size);
}

static int open_devices(struct job *job)
{
    int status = 0;
    while (!status && job->device_count < MAX_DEVICES) {
        uint32_t index = job->device_count++;
        status =
            unwarp_device_clock_open(&job->devices[index], &job->recording, index, job->output);
    }
    if (status != -ENOENT)
        return status;
    unwarp_device_clock_close(&job->devices[--job->device_count]);
    return 0;
}

static int write_streams(struct job *job)
{
    const struct manifest *manifest = &job->recording.manifest;
    job->cpus = calloc(manifest->cpu_count, sizeof *job->cpus);
    job->devices = calloc(MAX_DEVICES, sizeof *job->devices);
    if (!job->cpus || !job->devices)
        return unwarp_fail_at(job->output);
    int status = unwarp_folder_make(job->output, SIDE_FOLDER);
    if (!status)
        status = open_devices(job);
    for (uint32_t cpu = 0; !status && cpu < manifest->cpu_count; cpu++)
        status = replay_cpu(job, cpu);
    job->cpu = NULL;
    if (!status)
        status = unwarp_spill_drain(&job->spill, write_sorted, job);
    if (!status && job->group)
        status = unwarp_stream_end(&job->sorted, 0);
    for (uint32_t cpu = 0; !status && manifest->fallback && cpu < manifest->cpu_count; cpu++)
        status = unwarp_stream_end(&job->cpus[cpu].stream, !cpu);
    return status;
}

static void release(struct job *job)
{
    for (uint32_t cpu = 0; job->cpus && cpu < job->recording.manifest.cpu_count; cpu++) {
        unwarp_stream_close(&job->cpus[cpu].stream);
        unwarp_estimator_close(&job->cpus[cpu].estimator);
    }
    for (uint32_t index = 0; index < job->device_count; index++)
        unwarp_device_clock_close(&job->devices[index]);
    unwarp_stream_close(&job->sorted);
    unwarp_spill_close(&job->spill);
    unwarp_recording_close(&job->recording);
    free(job->cpus);
    free(job->devices);
}

/* Give the space back: the disk is probably full. */
static void remove_partial_trace(const char *output)
{
    static const char *const starts[] = {"cpu_", "device_", "explicit", ".metadata"};
    for (size_t index = 0; index < sizeof starts / sizeof *starts; index++) {
        unwarp_folder_clear(output, ".", starts[index]);
        unwarp_folder_clear(output, SIDE_FOLDER, starts[index]);
    }
}

int unwarp_write_trace(const char *folder, const char *output)
{
    struct job job = {.output = output, .spill = {.folder = output}};
    int status = unwarp_recording_open(&job.recording, folder);
    if (!status)
        status = write_streams(&job);
    if (!status)
        status = unwarp_write_metadata(&job.recording, output, job.damaged);
    release(&job);
    if (status)
        remove_partial_trace(output);
    return status;
}

int unwarp_recover(const char *recording, const char *output)
{
    struct file buffers;
    int status =
        unwarp_file_open(&buffers, O_RDONLY, "%s/%s/buffers", recording, UNFINISHED_FOLDER);
    if (status)
        return status;
    if (flock(buffers.descriptor, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK)
        status = unwarp_fail(EBUSY, "%s: a process is still recording here", recording);
    else if (!(status = unwarp_folder_claim(output)))
        status = unwarp_write_trace(recording, output);
    unwarp_file_close(&buffers);
    return status;
}
