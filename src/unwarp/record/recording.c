#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "recording.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DECLARATIONS_BYTES = 32 << 20 };

static int check_manifest(const struct recording *recording)
{
    const struct manifest *manifest = &recording->manifest;
    const char *path = recording->buffers.path;
    if (memcmp(manifest->tag.magic, BUFFERS_MAGIC, sizeof manifest->tag.magic))
        return unwarp_fail(EBADMSG, "%s: is not a recorder's buffer file", path);
    if (manifest->tag.byte_order != BYTE_ORDER_MARK)
        return unwarp_fail(ENOTSUP, "%s: can be finished only on a machine of its own byte order",
                           path);
    if (manifest->tag.version != FORMAT_VERSION)
        return unwarp_fail(ENOTSUP, "%s: has format version %u, and this unwarp reads version %d",
                           path, manifest->tag.version, FORMAT_VERSION);
    const char *name = manifest->clock_name;
    if (!geometry_is_valid(manifest) ||
        !(manifest->limits.hz >= 1 && manifest->limits.hz <= 1e12) ||
        !memchr(manifest->hostname, 0, sizeof manifest->hostname) ||
        !memchr(name, 0, sizeof manifest->clock_name) || !*name ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz_")] || manifest->opened_ns < 0 ||
        manifest->opened_ns > last_time_ns(manifest) || manifest->closed_ns < manifest->opened_ns ||
        manifest->epoch_offset_ns < -INT64_MAX / 2)
        return unwarp_fail(EBADMSG, "%s: its manifest is damaged", path);
    uint64_t size = unwarp_file_size(&recording->buffers);
    if (size < ring_offset(manifest, manifest->cpu_count))
        return unwarp_fail(EBADMSG, "%s: is cut short at byte %llu", path,
                           (unsigned long long)size);
    return 0;
}

/* A last line without its end was never declared. */
static int parse_classes(struct recording *recording, char *text, const char *path)
{
    for (char *end; (end = strchr(text, '\n')); text = end + 1) {
        *end = 0;
        void *grown = unwarp_array_grow(recording->classes, recording->class_count,
                                        sizeof *recording->classes);
        if (!grown)
            return -ENOMEM;
        recording->classes = grown;
        const char *name = strsep(&text, "\t");
        if (unwarp_class_parse(&recording->classes[recording->class_count++], name, text) ||
            recording->class_count > MAX_EVENT_CLASSES)
            return unwarp_fail(EBADMSG, "%s: line %u is damaged", path, recording->class_count);
    }
    return 0;
}

static int read_classes(struct recording *recording)
{
    struct file file;
    int status =
        unwarp_file_open(&file, O_RDONLY, "%s/%s/events", recording->folder, UNFINISHED_FOLDER);
    if (status)
        return status;
    uint64_t size = unwarp_file_size(&file);
    char *text = size <= MAX_DECLARATIONS_BYTES ? calloc(size + 1, 1) : NULL;
    if (!text)
        status = unwarp_fail(EFBIG, "%s: is too large", file.path);
    else if (!(status = unwarp_file_read(&file, text, size, 0)))
        status = parse_classes(recording, text, file.path);
    free(text);
    unwarp_file_close(&file);
    return status;
}

int unwarp_recording_open(struct recording *recording, const char *folder)
{
    *recording = (struct recording){.folder = folder};
    int status =
        unwarp_file_open(&recording->buffers, O_RDONLY, "%s/%s/buffers", folder, UNFINISHED_FOLDER);
    if (!status)
        status = unwarp_file_read(&recording->buffers, &recording->manifest,
                                  sizeof recording->manifest, 0);
    if (!status)
        status = check_manifest(recording);
    return status ? status : read_classes(recording);
}

void unwarp_recording_close(struct recording *recording)
{
    for (uint32_t id = 0; id < recording->class_count; id++)
        unwarp_class_free(&recording->classes[id]);
    free(recording->classes);
    unwarp_file_close(&recording->buffers);
}

static int add_extent(struct history *history, struct extent extent)
{
    void *grown = unwarp_array_grow(history->extents, history->count, sizeof extent);
    if (!grown)
        return -ENOMEM;
    history->extents = grown;
    history->extents[history->count++] = extent;
    return 0;
}

static int list_ring(struct history *history, const struct recording *recording, uint32_t cpu)
{
    const struct manifest *manifest = &recording->manifest;
    uint64_t start = ring_offset(manifest, cpu), bytes = manifest->subbuffer_bytes;
    struct ring_head ring;
    int status = unwarp_file_read(&recording->buffers, &ring, sizeof ring, start);
    if (status)
        return status;
    uint64_t current = ring.position >> SEQUENCE_SHIFT;
    history->discarded = ring.discarded;
    for (uint32_t index = 0; !status && index < manifest->subbuffer_count; index++) {
        struct subbuffer_head head;
        status = unwarp_file_read(&recording->buffers, &head, sizeof head,
                                  start + sizeof ring + index * sizeof head);
        if (status)
            break;
        int is_current = index == current % manifest->subbuffer_count;
        uint64_t state = is_current ? current : head.state;
        uint64_t used = is_current ? ring.position & OFFSET_MASK : head.used_bytes;
        history->overwritten +=
            state & CLEARING && manifest->overwrite ? head.committed / ONE_EVENT : head.overwritten;
        if (state & (FREE | CLEARING) || (is_current && !used))
            continue;
        int size_known = used && used < bytes; /* whoever closed it may have died first */
        status =
            add_extent(history, (struct extent){{state, size_known ? used : bytes, head.discarded},
                                                start + ring_heads_bytes(manifest) + index * bytes,
                                                1,
                                                size_known});
    }
    return status;
}

static int list_spool(struct history *history, const struct recording *recording, uint32_t cpu)
{
    int status = unwarp_file_open(&history->spool, O_RDONLY, "%s/%s/cpu-%u", recording->folder,
                                  UNFINISHED_FOLDER, cpu);
    if (status)
        return status == -ENOENT ? 0 : status;
    size_t in_ring = history->count;
    uint64_t size = unwarp_file_size(&history->spool);
    for (uint64_t offset = 0; !status && offset + sizeof(struct drained) <= size;) {
        struct drained head;
        if ((status = unwarp_file_read(&history->spool, &head, sizeof head, offset)))
            break;
        offset += sizeof head;
        /* One that is in the ring as well was being drained, and may be only partly here. */
        int is_copy = 0;
        for (size_t index = 0; index < in_ring; index++)
            is_copy |= history->extents[index].head.sequence == head.sequence;
        if (!head.used_bytes || head.used_bytes >= recording->manifest.subbuffer_bytes) {
            history->damaged = 1;
            break;
        }
        if (!is_copy && head.used_bytes > size - offset) {
            history->damaged = 1;
            head.used_bytes = size - offset;
        }
        if (!is_copy)
            status = add_extent(history, (struct extent){head, offset, 0, 1});
        offset += head.used_bytes;
    }
    return status;
}

static int by_sequence(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return (a->head.sequence > b->head.sequence) - (a->head.sequence < b->head.sequence);
}

int unwarp_history_open(struct history *history, const struct recording *recording, uint32_t cpu)
{
    *history = (struct history){0};
    int status = list_ring(history, recording, cpu);
    if (!status)
        status = list_spool(history, recording, cpu);
    if (history->count)
        qsort(history->extents, history->count, sizeof *history->extents, by_sequence);
    return status;
}

void unwarp_history_close(struct history *history)
{
    free(history->extents);
    unwarp_file_close(&history->spool);
}
