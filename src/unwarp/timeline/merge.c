/* Merge the batches of many streams by time, keeping each stream's own order. */
#include "native/records.h"

/* What is left of one stream's current batch. `timeline/merge.py` mirrors it. */
struct cursor {
    const struct event *next, *end;
    uint32_t packet_base, class_base; /* turn the batch's numbers into the output's */
};

struct entry {
    int64_t time_ns, stream;
};

static inline int precedes(struct entry a, struct entry b)
{
    return (a.time_ns < b.time_ns) | ((a.time_ns == b.time_ns) & (a.stream < b.stream));
}

static inline void replace_top(struct entry *heap, int64_t size, struct entry moving)
{
    int64_t at = 0;
    for (int64_t child = 1; child < size; child = 2 * at + 1) {
        child += child + 1 < size && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], moving))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = moving;
}

/*
 * Fill `out` from `filled` on, and return the new count. Stops when it is full, or when the
 * stream on top of the heap needs its next batch. The top entry's time is refreshed on entry.
 */
int64_t unwarp_merge(struct cursor *cursors, struct entry *heap, int64_t size, struct event *out,
                     int64_t filled, int64_t capacity)
{
    for (;;) {
        int64_t stream = heap[0].stream;
        if (cursors[stream].next == cursors[stream].end || filled == capacity)
            return filled;
        replace_top(heap, size, (struct entry){cursors[stream].next->time_ns, stream});
        struct cursor *top = &cursors[heap[0].stream];
        __builtin_prefetch((const void *)((uintptr_t)top->next + 3 * sizeof *out));
        out[filled] = *top->next++;
        out[filled].packet += top->packet_base;
        out[filled++].class_id += top->class_base;
    }
}
