/*
 * One CPU's ring of sub-buffers, in a mapped file. Nothing here takes a lock or waits.
 *
 * One compare-and-swap on the ring's position reserves a record, or moves on to another
 * sub-buffer. A sub-buffer is complete when as many bytes are committed as it holds; whoever
 * closes it commits the unused end. It is then drained or overwritten, cleared, and free again.
 * One that is not free when its turn comes is passed over, so a stalled writer stalls no other.
 *
 * Two chains of release and acquire order the plain memory accesses: payload, `committed`,
 * clearing; and clearing, `state`, `position`, the next payload.
 */
#ifndef UNWARP_RECORD_RING_H
#define UNWARP_RECORD_RING_H

#include "format.h"

struct ring {
    struct ring_head *head;
    struct subbuffer_head *subbuffers;
    unsigned char *data;
    uint32_t index_mask, subbuffer_bytes;
};

static inline struct subbuffer_head *ring_subbuffer(const struct ring *ring, uint64_t sequence)
{
    return &ring->subbuffers[sequence & ring->index_mask];
}

static inline unsigned char *ring_data(const struct ring *ring, uint64_t sequence)
{
    return ring->data + (sequence & ring->index_mask) * ring->subbuffer_bytes;
}

/* A sub-buffer is never filled to its last byte, so only its closing can complete it. */
static inline int ring_has_room(const struct ring *ring, uint64_t position, uint32_t bytes)
{
    return (position & (SEALED | OFFSET_MASK)) + bytes < ring->subbuffer_bytes;
}

void unwarp_ring_start(struct ring *ring, struct manifest *manifest, uint32_t cpu);

/* Leave the sub-buffer at `position`. Returns 1 if this call did, 0 to look again, -1 if full. */
int unwarp_ring_advance(const struct ring *ring, uint64_t position, int overwrite);

/* Whether a sub-buffer, whose state was just read, has been closed and wholly committed. */
int unwarp_ring_is_complete(const struct ring *ring, uint64_t state);

/* Clear a complete sub-buffer and free it, unless another thread is first. */
void unwarp_ring_recycle(const struct ring *ring, uint64_t sequence, int overwrite);

/* Whether every reservation in a sealed ring has been committed. */
int unwarp_ring_is_quiet(const struct ring *ring);

uint64_t unwarp_ring_lost(const struct ring *ring);

/* The ring's latest sample, to repeat where a new one would come too soon. Both may decline. */
void unwarp_ring_keep_sample(const struct ring *ring, const struct sample *sample);
int unwarp_ring_kept_sample(const struct ring *ring, struct sample *sample);

/* Make the next event take a new sample. */
void unwarp_ring_expire_sample(const struct ring *ring);

#endif
