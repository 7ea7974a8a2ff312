/* The sink that stores fields in buffers laid out as Arrow's. See columns.py. */
#include "decode/machine.h"
#include "decode/unicode.h"

enum {
    PUT_NUMBER = OP_SINK, /* value, as b bytes, in buffer a */
    PUT_CONSTANT,         /* b, as four bytes */
    PUT_COUNT,            /* the last offset plus value */
    PUT_TEXT,             /* text in encoding b, as UTF-8 in buffer a + 1; its end in buffer a */
    PUT_BYTES,            /* the same, unchanged */
};

struct buffer {
    uint8_t *data;
    uint64_t used, capacity, wanted;
};

INLINE bool reserve(struct buffer *buffer, uint64_t size)
{
    if (unlikely(size > buffer->capacity - buffer->used)) {
        buffer->wanted = buffer->used + size;
        return false;
    }
    return true;
}

INLINE int put_number(struct buffer *buffer, uint64_t value, int64_t size)
{
    if (!reserve(buffer, 8))
        return STATUS_FULL;
    if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
        value <<= 64 - 8 * size;
    memcpy(buffer->data + buffer->used, &value, 8);
    buffer->used += (uint64_t)size;
    return STATUS_OK;
}

INLINE int put_offset(struct buffer *buffer, uint64_t count)
{
    uint32_t last;
    memcpy(&last, buffer->data + buffer->used - 4, 4);
    return count > INT32_MAX - last ? STATUS_TOO_LONG : put_number(buffer, last + count, 4);
}

INLINE int put_text(struct buffer *offsets, const struct machine *m, const struct op *op)
{
    struct buffer *bytes = offsets + 1;
    uint64_t size = m->text_size;
    uint8_t seen = 0;
    for (uint64_t i = 0; op->code == PUT_TEXT && i < size; i++)
        seen |= m->text[i];
    bool plain = op->b == UTF8 && seen < 0x80;
    if (!reserve(bytes, plain ? size : MAX_EXPANSION * size))
        return STATUS_FULL;
    uint8_t *out = bytes->data + bytes->used;
    if (!plain)
        size = (uint64_t)(transcode(out, m->text, size, (int)op->b) - out);
    else if (size)
        memcpy(out, m->text, size);
    bytes->used += size;
    return put_offset(offsets, size);
}

INLINE int store(void *sink, struct machine *m, const struct op *op, uint64_t value)
{
    struct buffer *buffer = (struct buffer *)sink + op->a;
    if (op->code == PUT_NUMBER)
        return put_number(buffer, value, op->b);
    if (op->code == PUT_CONSTANT)
        return put_number(buffer, (uint64_t)op->b, 4);
    return op->code == PUT_COUNT ? put_offset(buffer, value) : put_text(buffer, m, op);
}

/* Decode the given rows, all of one class. `done` receives how many were finished. */
int64_t unwarp_columns(const struct op *ops, uint64_t *registers, const struct event *events,
                       int64_t event_count, const struct packet *packets, int64_t packet_count,
                       const int64_t *rows, int64_t row_count, struct buffer *buffers,
                       int64_t *done)
{
    struct machine m = {.ops = ops, .registers = registers};
    for (int64_t i = 0; i < row_count; i++) {
        int status = STATUS_OVERRUN;
        if (i + 2 * AHEAD < row_count && (uint64_t)rows[i + 2 * AHEAD] < (uint64_t)event_count)
            __builtin_prefetch(&events[rows[i + 2 * AHEAD]].start);
        if (i + AHEAD < row_count && (uint64_t)rows[i + AHEAD] < (uint64_t)event_count)
            prefetch_fields(&events[rows[i + AHEAD]], packets, packet_count);
        if ((uint64_t)rows[i] < (uint64_t)event_count &&
            select_event(&m, &events[rows[i]], packets, packet_count))
            status = run(&m, 0, buffers, store, NULL);
        if (status) {
            *done = i;
            return status;
        }
    }
    *done = row_count;
    return STATUS_OK;
}

/* Counting sort of row numbers by class. Class i's are rows[ends[i - 1]] to rows[ends[i] - 1]. */
int64_t unwarp_group_by_class(const struct event *events, int64_t count, int64_t *ends,
                              int64_t class_count, int64_t *rows)
{
    for (int64_t i = 0; i < count; i++) {
        if (events[i].class_id >= class_count)
            return STATUS_OVERRUN;
        ends[events[i].class_id]++;
    }
    for (int64_t i = 0, total = 0; i < class_count; i++)
        total += ends[i], ends[i] = total - ends[i];
    for (int64_t i = 0; i < count; i++)
        rows[ends[events[i].class_id]++] = i;
    return STATUS_OK;
}

int64_t unwarp_stamps(const struct event *events, uint64_t event_count,
                      const struct packet *packets, uint64_t packet_count, const uint64_t *rows,
                      int64_t row_count, int64_t *times, uint32_t *streams)
{
    for (int64_t i = 0; i < row_count; i++) {
        if (rows[i] >= event_count || events[rows[i]].packet >= packet_count)
            return STATUS_OVERRUN;
        times[i] = events[rows[i]].time_ns;
        streams[i] = packets[events[rows[i]].packet].stream;
    }
    return STATUS_OK;
}
