/* Write one stream of the finished trace as CTF packets. `trace_metadata.c` describes them. */
#ifndef UNWARP_RECORD_TRACE_STREAM_H
#define UNWARP_RECORD_TRACE_STREAM_H

#include "estimate.h"
#include "recording.h"

/* Only the first has a `cpu_id`. */
enum stream_class { CPU_STREAM, SORTED_STREAM };

/* Its file appears with its first packet. The members after `instance` start as zero. */
struct trace_stream {
    const struct manifest *manifest;
    const char *folder, *name;
    struct estimator *estimator; /* NULL if the times are exact */
    enum stream_class stream_class;
    uint32_t instance; /* also its CPU */

    struct file file;
    unsigned char *packet;
    size_t filled, capacity; /* nothing is filled between packets */
    uint64_t file_size, sequence, discarded, discarded_written;
    int64_t begin_ns, last_ns;
};

/* Write an event at `time_ns`. To keep the order it goes no earlier than `floor_ns` or the last. */
int unwarp_stream_event(struct trace_stream *stream, int64_t time_ns, int64_t floor_ns, uint32_t id,
                        const void *payload, uint32_t size);

/* Count events as lost after those written so far. */
int unwarp_stream_loss(struct trace_stream *stream, uint64_t count);

/* Write what is left. With `always`, a stream without events gets one empty packet. */
int unwarp_stream_end(struct trace_stream *stream, int always);
void unwarp_stream_close(struct trace_stream *stream);

/* Write the file that makes a folder a trace, whole or not at all. */
int unwarp_write_metadata(const struct recording *recording, const char *folder, int damaged);

#endif
