/* Reading an unfinished recording back. It may be damaged, so nothing in it is trusted. */
#ifndef UNWARP_RECORD_RECORDING_H
#define UNWARP_RECORD_RECORDING_H

#include "event_class.h"
#include "files.h"

struct recording {
    struct manifest manifest;
    const char *folder;
    struct file buffers;
    struct event_class *classes;
    uint32_t class_count;
};

/* Close the recording whether or not this succeeds. */
int unwarp_recording_open(struct recording *recording, const char *folder);
void unwarp_recording_close(struct recording *recording);

/* Where the bytes of one sub-buffer lie. */
struct extent {
    struct drained head;
    uint64_t offset;
    int in_ring, size_known;
};

/* All that is left of one CPU's ring, oldest first. */
struct history {
    struct file spool;
    struct extent *extents;
    size_t count;
    uint64_t overwritten, discarded;
    int damaged;
};

/* Close the history whether or not this succeeds. */
int unwarp_history_open(struct history *history, const struct recording *recording, uint32_t cpu);
void unwarp_history_close(struct history *history);

struct recorded_event {
    uint16_t id, domain;
    uint32_t size;
    int64_t time; /* the counter's ticks count from the CPU's first sample record */
    uint64_t order;
    const unsigned char *payload;
};

/* Any member but the context may be NULL. A result other than 0 ends the replay. */
struct listener {
    void *context;
    int (*sample)(void *context, const struct sample *sample);
    int (*event)(void *context, const struct recorded_event *event);
    int (*loss)(void *context, uint64_t count);
};

/* Tell a listener what one CPU recorded, in order. Marks the history if any of it is unreadable. */
int unwarp_replay(const struct recording *recording, struct history *history,
                  const struct listener *listener);

#endif
