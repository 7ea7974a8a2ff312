/* Find the packets of a stream file by reading only their headers and contexts. */
#define _POSIX_C_SOURCE 200809L
#define _FILE_OFFSET_BITS 64

#include <errno.h>
#include <unistd.h>

#include "formats/ctf/read/scanner.h"

#define PACKET_MAGIC 0xC1FC1FC1
enum { FIRST_READ_BYTES = 256 };

/* `index.py` mirrors it. The last three members describe the last preamble that was read. */
struct walk {
    uint64_t offset, file_size, count;
    uint64_t role_value[ROLE_COUNT], role_bits[ROLE_COUNT], role_position[ROLE_COUNT];
    uint64_t role_flags[ROLE_COUNT];
};

static int read_preamble(struct machine *m, const struct scanner *s, int fd,
                         const struct walk *walk, uint8_t *buffer, uint64_t capacity)
{
    for (uint64_t size = FIRST_READ_BYTES;; size = capacity) {
        ssize_t got;
        while ((got = pread(fd, buffer, size, (off_t)walk->offset)) < 0)
            if (errno != EINTR)
                return STOP_UNREADABLE;
        memset(m->role_bits, 0, sizeof m->role_bits);
        memset(m->registers, 0, ROLE_COUNT * sizeof *m->registers);
        m->base = (uintptr_t)buffer, m->position = 0, m->end = 8 * (uint64_t)got;
        int status = run(m, (int64_t)s->preamble_entry, NULL, NULL, NULL);
        if (status != STATUS_OVERRUN || (uint64_t)got < size)
            return status;
        if (size == capacity)
            return STATUS_TOO_LONG;
    }
}

/* Fill `packet`, whose size stays in bits until it has been judged. */
static int judge(const struct machine *m, const struct scanner *s, const struct walk *walk,
                 struct packet *packet)
{
    const uint64_t *value = m->registers;
    const uint8_t *bits = m->role_bits;
    uint64_t left = walk->file_size - walk->offset;
    uint64_t content = value[ROLE_CONTENT_SIZE], size = value[ROLE_PACKET_SIZE];
    if (!bits[ROLE_PACKET_SIZE])
        size = bits[ROLE_CONTENT_SIZE] ? content + (-content & 7) : 8 * left;
    if (!bits[ROLE_CONTENT_SIZE])
        content = size;
    *packet = (struct packet){
        .preamble_bits = m->position,
        .offset = walk->offset,
        .size = size / 8,
        .content_bits = content,
        .begin_ticks = value[ROLE_TIMESTAMP],
        .end_ticks = value[ROLE_PACKET_END],
        .discarded = value[ROLE_DISCARDED],
        .sequence = value[ROLE_SEQUENCE],
        .begin_bits = bits[ROLE_TIMESTAMP],
        .end_bits = bits[ROLE_PACKET_END],
        .discarded_bits = bits[ROLE_DISCARDED],
        .sequence_bits = bits[ROLE_SEQUENCE],
    };
    if (bits[ROLE_MAGIC] && value[ROLE_MAGIC] != (PACKET_MAGIC & low_mask(bits[ROLE_MAGIC])))
        return STOP_MAGIC;
    if (bits[ROLE_STREAM_CLASS_ID] && value[ROLE_STREAM_CLASS_ID] != s->stream_class_id)
        return STOP_STREAM_CLASS;
    if (!size || size % 8 || size > s->packet_limit_bits || content > size || content < m->position)
        return STOP_SIZE;
    return size / 8 > left ? STOP_CUT : STATUS_OK;
}

/*
 * Append sound packets until the file ends or `packets` is full. At an unsound one, return
 * why; what could be read of it is in `packets[count]`.
 */
int64_t unwarp_ctf_walk(const struct scanner *s, uint64_t *registers, int64_t fd,
                        struct walk *walk, uint8_t *buffer, uint64_t buffer_size,
                        struct packet *packets, uint64_t capacity)
{
    struct machine m = {.ops = s->ops, .registers = registers};
    int status = STATUS_OK;
    for (walk->count = 0; walk->offset < walk->file_size;) {
        if (walk->count == capacity) {
            status = STATUS_FULL;
            break;
        }
        if ((status = read_preamble(&m, s, (int)fd, walk, buffer, buffer_size)) ||
            (status = judge(&m, s, walk, &packets[walk->count])))
            break;
        walk->offset += packets[walk->count++].size;
    }
    for (int role = 0; role < ROLE_COUNT; role++) {
        walk->role_value[role] = registers[role];
        walk->role_bits[role] = m.role_bits[role];
        walk->role_position[role] = m.role_position[role];
        walk->role_flags[role] = m.role_flags[role];
    }
    return status;
}
