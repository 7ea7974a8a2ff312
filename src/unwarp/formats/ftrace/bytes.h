/* Read numbers in a trace's byte order, and write records without overrunning the buffer. */
#ifndef UNWARP_FTRACE_BYTES_H
#define UNWARP_FTRACE_BYTES_H

#include <stdint.h>
#include <string.h>

#include "native/records.h"
#include "formats/sink.h"

/* The caller has checked that `size` bytes, 8 at most, are there. */
static inline uint64_t load(const uint8_t *at, int64_t size, int64_t big_endian)
{
    uint64_t value = 0;
    memcpy(&value, at, (size_t)size);
    return big_endian ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
}

static inline void put_number(struct sink *sink, uint64_t value, int64_t size)
{
    put(sink, &value, size);
}

static inline int64_t text_length(const uint8_t *text, int64_t limit)
{
    const uint8_t *end = limit ? memchr(text, 0, (size_t)limit) : text;
    return end ? end - text : limit;
}

static inline void put_string(struct sink *sink, const uint8_t *text, int64_t limit)
{
    put(sink, text, text_length(text, limit));
    put_number(sink, 0, 1);
}

/* Point an event at what was written since `begin`. Returns 0 if that did not fit. */
static inline int close_record(const struct sink *sink, int64_t begin, struct event *event)
{
    if (sink->used > sink->capacity)
        return 0;
    event->start = 8 * (uint64_t)begin;
    event->size_bits = (uint32_t)(8 * (sink->used - begin));
    return 1;
}

static inline struct event event_at(uint64_t ticks, uint64_t offset)
{
    int64_t time_ns = (int64_t)ticks;
    return (struct event){time_ns, time_ns, time_ns, ticks, offset, .timestamp_bits = 64};
}

#endif
