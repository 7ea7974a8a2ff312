/* Output for readers that repack records. It counts what does not fit, and never overruns. */
#ifndef UNWARP_READERS_SINK_H
#define UNWARP_READERS_SINK_H

#include <stdint.h>
#include <string.h>

/* `used` goes on counting past `capacity`, which is how the writer learns that it is full. */
struct sink {
    uint8_t *data;
    int64_t capacity, used;
};

static inline void put(struct sink *sink, const void *from, int64_t size)
{
    if (size > 0 && size <= sink->capacity - sink->used)
        memcpy(sink->data + sink->used, from, (size_t)size);
    sink->used += size;
}

#endif
