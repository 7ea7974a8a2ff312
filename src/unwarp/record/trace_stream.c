#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "trace_stream.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum { PACKET_BYTES = 128 << 10, EXTENDED_ID = 31, EXTENDED_HEADER_BYTES = 13 };

struct __attribute__((packed)) preamble {
    uint32_t magic;
    uint8_t uuid[16];
    uint32_t stream_class;
    uint64_t instance, begin_ns, end_ns, content_bits, packet_bits, sequence, discarded;
    uint32_t cpu;
};

static size_t preamble_bytes(const struct trace_stream *stream)
{
    return stream->stream_class == CPU_STREAM ? sizeof(struct preamble)
                                              : offsetof(struct preamble, cpu);
}

static int write_packet(struct trace_stream *stream, void *packet, size_t size, int64_t begin_ns,
                        int64_t end_ns, uint64_t discarded)
{
    int status = 0;
    if (!stream->file.path)
        status = unwarp_file_open(&stream->file, O_WRONLY | O_CREAT | O_TRUNC, "%s/%s",
                                  stream->folder, stream->name);
    struct preamble preamble = {0xc1fc1fc1,
                                {0},
                                stream->stream_class,
                                stream->instance,
                                (uint64_t)begin_ns,
                                (uint64_t)end_ns,
                                8 * size,
                                8 * size,
                                stream->sequence++,
                                discarded,
                                stream->instance};
    memcpy(preamble.uuid, stream->manifest->trace_uuid, sizeof preamble.uuid);
    memcpy(packet, &preamble, preamble_bytes(stream));
    stream->discarded_written = discarded;
    stream->file_size += size;
    return status ? status
                  : unwarp_file_write(&stream->file, packet, size, stream->file_size - size);
}

static int write_empty(struct trace_stream *stream, int64_t time_ns, uint64_t discarded)
{
    struct preamble room;
    return write_packet(stream, &room, preamble_bytes(stream), time_ns, time_ns, discarded);
}

static int flush(struct trace_stream *stream)
{
    size_t size = stream->filled;
    if (!size)
        return 0;
    /* Readers count a loss from the previous packet's total, so the first packet's must be 0. */
    int64_t opened_ns = stream->manifest->opened_ns;
    int status =
        stream->discarded && !stream->sequence
            ? write_empty(stream, opened_ns < stream->begin_ns ? opened_ns : stream->begin_ns, 0)
            : 0;
    stream->filled = 0;
    return status ? status
                  : write_packet(stream, stream->packet, size, stream->begin_ns, stream->last_ns,
                                 stream->discarded);
}

static int start_packet(struct trace_stream *stream, int64_t time_ns, size_t event_bytes)
{
    int status = flush(stream);
    size_t capacity = sizeof(struct preamble) + event_bytes;
    capacity = capacity > PACKET_BYTES ? capacity : PACKET_BYTES;
    if (!status && capacity != stream->capacity) {
        free(stream->packet);
        if (!(stream->packet = malloc(stream->capacity = capacity)))
            return unwarp_fail_at(stream->folder);
    }
    stream->filled = preamble_bytes(stream);
    stream->begin_ns = stream->last_ns = time_ns;
    return status;
}

/* A 5-bit id and 27 bits of time, unless a reader could miss an overflow of those bits. */
static size_t put_header(unsigned char *to, uint32_t id, int64_t time_ns, int64_t previous_ns)
{
    int is_big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    if (id < EXTENDED_ID && time_ns - previous_ns < 1 << TIME_BITS) {
        uint32_t low = (uint32_t)time_ns % (1u << TIME_BITS);
        uint32_t header = is_big_endian ? id << TIME_BITS | low : low << TAG_BITS | id;
        memcpy(to, &header, sizeof header);
        return sizeof header;
    }
    to[0] = is_big_endian ? EXTENDED_ID << 3 : EXTENDED_ID;
    memcpy(to + 1, &id, sizeof id);
    memcpy(to + 1 + sizeof id, &time_ns, sizeof time_ns);
    return EXTENDED_HEADER_BYTES;
}

int unwarp_stream_event(struct trace_stream *stream, int64_t time_ns, int64_t floor_ns, uint32_t id,
                        const void *payload, uint32_t size)
{
    floor_ns = floor_ns > stream->last_ns ? floor_ns : stream->last_ns;
    if (time_ns < floor_ns) {
        if (stream->estimator && floor_ns - time_ns > stream->estimator->stored->slack_ns)
            stream->estimator->stored->slack_ns = floor_ns - time_ns;
        time_ns = floor_ns;
    }
    if (!stream->filled || stream->filled + EXTENDED_HEADER_BYTES + size > stream->capacity) {
        int status = start_packet(stream, time_ns, EXTENDED_HEADER_BYTES + size);
        if (status)
            return status;
    }
    stream->filled += put_header(stream->packet + stream->filled, id, time_ns, stream->last_ns);
    memcpy(stream->packet + stream->filled, payload, size);
    stream->filled += size;
    stream->last_ns = time_ns;
    return 0;
}

int unwarp_stream_loss(struct trace_stream *stream, uint64_t count)
{
    int status = flush(stream);
    stream->discarded += count;
    return status;
}

int unwarp_stream_end(struct trace_stream *stream, int always)
{
    const struct manifest *manifest = stream->manifest;
    int status = flush(stream), has_loss = stream->discarded != stream->discarded_written;
    if (!status && !stream->sequence && (has_loss || always))
        status = write_empty(stream, stream->last_ns = manifest->opened_ns, 0);
    int64_t closed_ns = manifest->closed_ns <= last_time_ns(manifest) ? manifest->closed_ns : 0;
    if (!status && has_loss)
        status = write_empty(stream, closed_ns > stream->last_ns ? closed_ns : stream->last_ns,
                             stream->discarded);
    unwarp_stream_close(stream);
    return status;
}

void unwarp_stream_close(struct trace_stream *stream)
{
    unwarp_file_close(&stream->file);
    free(stream->packet);
    stream->packet = NULL;
    stream->capacity = 0;
}
