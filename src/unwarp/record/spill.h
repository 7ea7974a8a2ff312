/* A stable sort of events in bounded memory: sorted runs spill to a file, and are then merged. */
#ifndef UNWARP_RECORD_SPILL_H
#define UNWARP_RECORD_SPILL_H

#include "files.h"

/* Sorted by its first three members. The payload follows it. */
struct spilled {
    uint64_t group, key, tie;
    int64_t time_ns;
    uint16_t cpu, id;
    uint32_t size;
};

struct spill_run {
    uint64_t offset, end; /* what is still in the file */
    unsigned char *buffer;
    size_t at, filled, capacity;
};

/* Starts as zero, but for the folder. */
struct spill {
    const char *folder;
    unsigned char *arena;
    size_t used, count;
    struct file file;
    uint64_t file_size;
    struct spill_run *runs;
    size_t run_count;
};

int unwarp_spill_add(struct spill *spill, struct spilled item, const void *payload);
int unwarp_spill_drain(struct spill *spill, int (*take)(void *, const struct spilled *),
                       void *context);
void unwarp_spill_close(struct spill *spill);

#endif
