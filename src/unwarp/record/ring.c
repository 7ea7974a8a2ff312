/* These paths run once in a sub-buffer, so every access is sequentially consistent. */
#include "ring.h"

#include <string.h>

void unwarp_ring_start(struct ring *ring, struct manifest *manifest, uint32_t cpu)
{
    unsigned char *start = (unsigned char *)manifest + ring_offset(manifest, cpu);
    *ring = (struct ring){(void *)start, (void *)(start + sizeof *ring->head),
                          start + ring_heads_bytes(manifest), manifest->subbuffer_count - 1,
                          manifest->subbuffer_bytes};
    /* The numbers below the count stand for a first lap, so that no two states are ever equal. */
    for (uint32_t index = 0; index < manifest->subbuffer_count; index++)
        ring->subbuffers[index].state = FREE | index;
    ring->head->sample_stale = 1;
    ring->head->position = (uint64_t)manifest->subbuffer_count << SEQUENCE_SHIFT;
}

int unwarp_ring_is_complete(const struct ring *ring, uint64_t state)
{
    return !(state & (FREE | CLEARING)) &&
           ring_subbuffer(ring, state)->committed % ONE_EVENT == ring->subbuffer_bytes;
}

void unwarp_ring_recycle(const struct ring *ring, uint64_t sequence, int overwrite)
{
    struct subbuffer_head *subbuffer = ring_subbuffer(ring, sequence);
    uint64_t expected = sequence;
    if (!atomic_compare_exchange_strong(&subbuffer->state, &expected, CLEARING | sequence))
        return;
    uint64_t events = subbuffer->committed / ONE_EVENT;
    if (overwrite)
        subbuffer->overwritten = events;
    memset(ring_data(ring, sequence), 0, subbuffer->used_bytes);
    subbuffer->committed = events * ONE_EVENT;
    subbuffer->used_bytes = subbuffer->discarded = subbuffer->sample_due = 0;
    subbuffer->state = FREE | sequence;
}

int unwarp_ring_advance(const struct ring *ring, uint64_t position, int overwrite)
{
    uint64_t sequence = position >> SEQUENCE_SHIFT;
    struct subbuffer_head *current = ring_subbuffer(ring, sequence);

    /* The position alone says that a sub-buffer is in use. Before it moves on, the state must. */
    uint64_t state = current->state;
    if (ring->head->position != position)
        return 0;
    if (state & FREE)
        atomic_compare_exchange_strong(&current->state, &state, sequence);

    for (uint64_t next = sequence + 1; next <= sequence + ring->index_mask; next++) {
        state = ring_subbuffer(ring, next)->state;
        if (overwrite && unwarp_ring_is_complete(ring, state)) {
            if (ring->head->position == position)
                unwarp_ring_recycle(ring, state, overwrite);
            return 0;
        }
        if (!(state & FREE))
            continue;
        uint64_t used_bytes = position & OFFSET_MASK;
        if (!atomic_compare_exchange_strong(&ring->head->position, &position,
                                            next << SEQUENCE_SHIFT))
            return 0;
        current->discarded = ring->head->discarded;
        current->used_bytes = used_bytes;
        current->committed += ring->subbuffer_bytes - used_bytes;
        return 1;
    }
    return ring->head->position == position ? -1 : 0;
}

int unwarp_ring_is_quiet(const struct ring *ring)
{
    uint64_t position = ring->head->position, sequence = position >> SEQUENCE_SHIFT;
    for (uint64_t other = sequence + 1; other <= sequence + ring->index_mask; other++) {
        uint64_t state = ring_subbuffer(ring, other)->state;
        if (!(state & FREE) && !unwarp_ring_is_complete(ring, state))
            return 0;
    }
    return ring_subbuffer(ring, sequence)->committed % ONE_EVENT == (position & OFFSET_MASK);
}

uint64_t unwarp_ring_lost(const struct ring *ring)
{
    uint64_t lost = ring->head->discarded;
    for (uint32_t index = 0; index <= ring->index_mask; index++)
        lost += ring->subbuffers[index].overwritten;
    return lost;
}

void unwarp_ring_keep_sample(const struct ring *ring, const struct sample *sample)
{
    struct ring_head *head = ring->head;
    uint64_t version = head->sample_version;
    if (version % 2 ||
        !atomic_compare_exchange_strong(&head->sample_version, &version, version + 1))
        return;
    head->sample_ticks = sample->ticks;
    head->sample_before_ns = sample->before_ns;
    head->sample_after_ns = sample->after_ns;
    head->sample_stale = 0;
    head->sample_version = version + 2;
}

int unwarp_ring_kept_sample(const struct ring *ring, struct sample *sample)
{
    struct ring_head *head = ring->head;
    uint64_t version = head->sample_version;
    *sample = (struct sample){head->sample_ticks, head->sample_before_ns, head->sample_after_ns, 0};
    return version % 2 == 0 && !head->sample_stale && head->sample_version == version;
}

void unwarp_ring_expire_sample(const struct ring *ring)
{
    ring->head->sample_stale = 1;
    ring_subbuffer(ring, ring->head->position >> SEQUENCE_SHIFT)->sample_due = 0;
}
