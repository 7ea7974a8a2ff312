/* Declare events and devices. Each is on disk before it can be used, so that recovery knows it. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "event_class.h"
#include "recorder.h"

static int lock_for_declaring(struct unwarp_recorder *recorder, const char *name)
{
    if (recorder->owner != getpid())
        return unwarp_fail(EPERM, "%s: must be declared before the fork, not in the child", name);
    pthread_mutex_lock(&recorder->lock);
    if (!recorder->finished)
        return 0;
    pthread_mutex_unlock(&recorder->lock);
    return unwarp_fail(ESHUTDOWN, "%s: the recorder is closed", name);
}

static int add_event(struct unwarp_recorder *recorder, struct unwarp_event *event,
                     const struct event_class *class)
{
    if (event->recorder)
        return event->recorder == recorder
                   ? 0
                   : unwarp_fail(EBUSY, "%s: is declared in another open recorder", event->name);
    if (recorder->event_count == MAX_EVENT_CLASSES)
        return unwarp_fail(E2BIG, "%s: a recorder takes %d events", event->name, MAX_EVENT_CLASSES);
    void *events = unwarp_array_grow(recorder->events, recorder->event_count, sizeof event);
    if (!events)
        return -ENOMEM;
    recorder->events = events;
    char *line;
    int length = asprintf(&line, "%s\t%s\n", event->name, event->fields);
    if (length < 0)
        return unwarp_fail_at(event->name);
    int status = unwarp_file_write(&recorder->declarations, line, (size_t)length,
                                   recorder->declarations_size);
    free(line);
    if (status)
        return status;
    recorder->declarations_size += (uint64_t)length;
    event->recorder = recorder;
    event->id = recorder->event_count;
    event->short_bytes = event->id < SHORT_CLASSES && !class->is_variable
                             ? SHORT_HEADER_BYTES + class->fixed_bytes
                             : 0;
    recorder->events[recorder->event_count++] = event;
    unwarp_enable(event, 1);
    return 0;
}

int unwarp_declare(struct unwarp_recorder *recorder, struct unwarp_event *event)
{
    struct event_class class;
    int status = unwarp_class_parse(&class, event->name, event->fields);
    if (!status && !(status = lock_for_declaring(recorder, event->name))) {
        status = add_event(recorder, event, &class);
        pthread_mutex_unlock(&recorder->lock);
    }
    unwarp_class_free(&class);
    return status;
}

void unwarp_enable(struct unwarp_event *event, int enabled)
{
    enabled = enabled && event->recorder && !event->recorder->finished;
    __atomic_store_n(&event->enabled, enabled, __ATOMIC_RELEASE);
}

static int add_device(struct unwarp_recorder *recorder, struct unwarp_device *device)
{
    const char *name = device->head.name;
    uint32_t index = recorder->device_count;
    if (index == MAX_DEVICES)
        return unwarp_fail(E2BIG, "%s: a recorder takes %d devices", name, MAX_DEVICES);
    for (uint32_t other = 0; other < index; other++)
        if (!strcmp(recorder->devices[other]->head.name, name))
            return unwarp_fail(EEXIST, "%s: there is already a device of that name", name);
    int status = unwarp_file_open(&device->samples, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND,
                                  "%s/%s/device-%u", recorder->folder, UNFINISHED_FOLDER, index);
    if (status ||
        (status = unwarp_file_write(&device->samples, &device->head, sizeof device->head, 0)))
        return status;
    device->recorder = recorder;
    device->domain = (uint16_t)(DOMAIN_FIRST_DEVICE + index);
    recorder->devices[recorder->device_count++] = device;
    return 0;
}

struct unwarp_device *unwarp_add_device(struct unwarp_recorder *recorder,
                                        const struct unwarp_device_options *options)
{
    struct unwarp_device *device = calloc(1, sizeof *device);
    if (!device) {
        unwarp_fail_at("the recorder");
        return NULL;
    }
    struct device_head *head = &device->head;
    snprintf(head->name, sizeof head->name, "%s", options->name ? options->name : "");
    head->limits = (struct counter_limits){options->hz, options->max_rate_error_ppm,
                                           options->max_rate_change_ppb_per_s, 1, 0};
    head->bits = options->bits ? options->bits : 64;
    int status = unwarp_device_check(head);
    if (!status && !(status = lock_for_declaring(recorder, head->name))) {
        status = add_device(recorder, device);
        pthread_mutex_unlock(&recorder->lock);
    }
    if (!status)
        return device;
    unwarp_file_close(&device->samples);
    free(device);
    errno = -status;
    return NULL;
}

/* Samples go straight to a file: in the ring they could be lost, and the events' times with them.
 */
int unwarp_add_sample(struct unwarp_device *device, uint64_t ticks, int64_t before_ns,
                      int64_t after_ns)
{
    const struct unwarp_recorder *recorder = device->recorder;
    if (recorder->finished)
        return -ESHUTDOWN;
    struct sample sample = {(int64_t)ticks, before_ns, after_ns, 0};
    if (!sample_is_valid(&sample, recorder->manifest))
        return -ERANGE;
    sample.after_ns += recorder->timebase.options.reference_step_ns;
    int saved = errno;
    ssize_t written = write(device->samples.descriptor, &sample, sizeof sample);
    int status = written == sizeof sample ? 0 : written < 0 ? -errno : -ENOSPC;
    errno = saved;
    return status;
}

int unwarp_sample_device(struct unwarp_device *device, uint64_t (*read)(void *), void *context)
{
    int64_t before_ns = unwarp_now(device->recorder);
    uint64_t ticks = read(context);
    return unwarp_add_sample(device, ticks, before_ns, unwarp_now(device->recorder));
}
