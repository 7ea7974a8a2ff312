#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "spill.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The arena holds items from its start, and pointers to them from its end. */
enum { ARENA_BYTES = 16 << 20, WRITE_BYTES = 64 << 10, MIN_READ_BYTES = 1024 };

static size_t bytes_of(const struct spilled *item)
{
    return sizeof *item + (item->size + 7u) / 8 * 8;
}

static int compare(const struct spilled *a, const struct spilled *b)
{
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return (a->tie > b->tie) - (a->tie < b->tie);
}

static int compare_in_arena(const void *left, const void *right)
{
    const struct spilled *a = *(const struct spilled *const *)left,
                         *b = *(const struct spilled *const *)right;
    int order = compare(a, b);
    return order ? order : (a > b) - (a < b);
}

static const struct spilled **index_of(const struct spill *spill)
{
    return (const struct spilled **)(spill->arena + ARENA_BYTES) - spill->count;
}

static const struct spilled **sort_arena(const struct spill *spill)
{
    qsort(index_of(spill), spill->count, sizeof(void *), compare_in_arena);
    return index_of(spill);
}

static int append(struct spill *spill, const void *data, size_t size)
{
    spill->file_size += size;
    return unwarp_file_write(&spill->file, data, size, spill->file_size - size);
}

static int write_run(struct spill *spill)
{
    int status = 0;
    if (!spill->file.path) {
        if ((status = unwarp_file_open(&spill->file, O_RDWR | O_CREAT | O_TRUNC, "%s/.sorting",
                                       spill->folder)))
            return status;
        unlink(spill->file.path);
    }
    void *grown = unwarp_array_grow(spill->runs, spill->run_count, sizeof *spill->runs);
    if (!grown)
        return -ENOMEM;
    spill->runs = grown;
    spill->runs[spill->run_count++] =
        (struct spill_run){.offset = spill->file_size, .end = spill->file_size + spill->used};
    unsigned char *chunk = malloc(WRITE_BYTES);
    if (!chunk)
        return unwarp_fail_at(spill->folder);
    const struct spilled **items = sort_arena(spill);
    size_t filled = 0;
    for (size_t index = 0; !status && index < spill->count; index++) {
        size_t bytes = bytes_of(items[index]);
        if (filled + bytes > WRITE_BYTES) {
            status = append(spill, chunk, filled);
            filled = 0;
        }
        if (bytes <= WRITE_BYTES) {
            memcpy(chunk + filled, items[index], bytes);
            filled += bytes;
        } else if (!status) {
            status = append(spill, items[index], bytes);
        }
    }
    if (!status)
        status = append(spill, chunk, filled);
    free(chunk);
    spill->used = spill->count = 0;
    return status;
}

int unwarp_spill_add(struct spill *spill, struct spilled item, const void *payload)
{
    if (!spill->arena && !(spill->arena = calloc(1, ARENA_BYTES)))
        return unwarp_fail_at(spill->folder);
    if (spill->used + bytes_of(&item) + (spill->count + 1) * sizeof(void *) > ARENA_BYTES) {
        int status = write_run(spill);
        if (status)
            return status;
    }
    struct spilled *stored = memcpy(spill->arena + spill->used, &item, sizeof item);
    memcpy(stored + 1, payload, item.size);
    spill->used += bytes_of(&item);
    spill->count++;
    *index_of(spill) = stored;
    return 0;
}

static const struct spilled *head_of(const struct spill_run *run)
{
    return (const struct spilled *)(run->buffer + run->at);
}

/* Have at least `bytes` of a run in its buffer, or all that is left. */
static int refill(const struct spill *spill, struct spill_run *run, size_t bytes)
{
    size_t held = run->filled - run->at, share = ARENA_BYTES / 2 / spill->run_count;
    if (held >= bytes || run->offset == run->end)
        return 0;
    size_t capacity = share > MIN_READ_BYTES ? share : MIN_READ_BYTES;
    capacity = capacity > bytes ? capacity : bytes;
    if (held)
        memmove(run->buffer, run->buffer + run->at, held);
    if (capacity != run->capacity) {
        void *buffer = realloc(run->buffer, capacity);
        if (!buffer)
            return unwarp_fail_at(spill->folder);
        run->buffer = buffer;
        run->capacity = capacity;
    }
    size_t more =
        capacity - held < run->end - run->offset ? capacity - held : run->end - run->offset;
    run->at = 0;
    run->filled = held + more;
    run->offset += more;
    return unwarp_file_read(&spill->file, run->buffer + held, more, run->offset - more);
}

static int precedes(const struct spill_run *a, const struct spill_run *b)
{
    int order = compare(head_of(a), head_of(b));
    return order ? order < 0 : a->end < b->end;
}

/* The runs form a heap, in place. */
static void sift(struct spill_run *runs, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && precedes(&runs[child + 1], &runs[child]);
        if (!precedes(&runs[child], &runs[at]))
            return;
        struct spill_run parent = runs[at];
        runs[at] = runs[child];
        runs[child] = parent;
    }
}

static int merge_runs(struct spill *spill, int (*take)(void *, const struct spilled *),
                      void *context)
{
    struct spill_run *runs = spill->runs;
    size_t live = spill->run_count;
    int status = 0;
    for (size_t index = live; !status && index--;)
        if (!(status = refill(spill, &runs[index], sizeof(struct spilled))))
            sift(runs, live, index);
    while (!status && live) {
        size_t bytes = bytes_of(head_of(runs));
        if ((status = refill(spill, runs, bytes)) || (status = take(context, head_of(runs))))
            break;
        runs->at += bytes;
        if ((status = refill(spill, runs, sizeof(struct spilled))))
            break;
        if (runs->at == runs->filled) {
            struct spill_run ended = runs[0];
            runs[0] = runs[--live];
            runs[live] = ended;
        }
        sift(runs, live, 0);
    }
    return status;
}

int unwarp_spill_drain(struct spill *spill, int (*take)(void *, const struct spilled *),
                       void *context)
{
    int status = 0;
    if (spill->run_count) {
        status = write_run(spill);
        free(spill->arena);
        spill->arena = NULL;
        return status ? status : merge_runs(spill, take, context);
    }
    const struct spilled **items = spill->count ? sort_arena(spill) : NULL;
    for (size_t index = 0; !status && index < spill->count; index++)
        status = take(context, items[index]);
    return status;
}

void unwarp_spill_close(struct spill *spill)
{
    for (size_t index = 0; index < spill->run_count; index++)
        free(spill->runs[index].buffer);
    free(spill->runs);
    free(spill->arena);
    unwarp_file_close(&spill->file);
}
