/* Copy fields at constant places into columns, a block of rows at a time. See fixed.py. */
#include "decode/bits.h"
#include "native/records.h"

enum { NUMBER, BIG_NUMBER, TEXT };
enum { BLOCK = 128, AHEAD = 16 };

struct field {
    uint64_t in_body, offset, size, form; /* in bytes, from the body or else from the packet */
    uint32_t *ends;                       /* of each text, after a first 0 */
    uint8_t *out;
};

INLINE void copy_numbers(uint8_t *out, const uint8_t *const *bases, unsigned count, uint64_t offset,
                         unsigned size)
{
    for (unsigned i = 0; i < count; i++)
        memcpy(out + i * size, bases[i] + offset, size);
}

static void swap_bytes(uint8_t *out, unsigned count, uint64_t size)
{
    for (unsigned i = 0; i < count; i++, out += size)
        for (uint64_t low = 0, high = size - 1; low < high; low++, high--) {
            uint8_t byte = out[low];
            out[low] = out[high], out[high] = byte;
        }
}

/* Returns false for anything but ASCII. `out` has room for the full size of every text. */
INLINE bool copy_texts(uint8_t *out, uint32_t *ends, const uint8_t *const *bases, unsigned count,
                       uint64_t offset, uint64_t size)
{
    const uint64_t ones = UINT64_C(0x0101010101010101), tops = ones << 7;
    uint64_t seen = 0, used = ends[0];
    for (unsigned i = 0; i < count; i++) {
        const uint8_t *text = bases[i] + offset;
        uint64_t length = 0, nuls = 0;
        memcpy(out + used, text, size);
        while (!nuls && length + 8 <= size) {
            uint64_t word = load_word(text + length, false);
            nuls = (word - ones) & ~word & tops;
            seen |= word & (nuls ^ (nuls - 1));
            length += nuls ? (unsigned)__builtin_ctzll(nuls) / 8 : 8;
        }
        for (; !nuls && length < size && text[length]; length++)
            seen |= text[length];
        ends[i + 1] = (uint32_t)(used += length);
    }
    return !(seen & tops) && used <= INT32_MAX;
}

static bool copy_field(const struct field *field, const uint8_t *const *bases, uint64_t first,
                       unsigned count)
{
    uint64_t offset = field->offset, size = field->size;
    if (field->form == TEXT) /* 16 is the size of Linux's task names */
        return size == 16 ? copy_texts(field->out, field->ends + first, bases, count, offset, 16)
                          : copy_texts(field->out, field->ends + first, bases, count, offset, size);
    uint8_t *out = field->out + first * size;
    if (size == 8)
        copy_numbers(out, bases, count, offset, 8);
    else if (size == 4)
        copy_numbers(out, bases, count, offset, 4);
    else
        copy_numbers(out, bases, count, offset, (unsigned)size);
    if ((field->form == BIG_NUMBER) != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__))
        swap_bytes(out, count, size);
    return true;
}

/* Returns 1, having copied only part, if a row is out of bounds or a text needs a closer look. */
int64_t unwarp_fixed(const struct field *fields, uint64_t field_count, const struct event *events,
                     uint64_t event_count, const struct packet *packets, uint64_t packet_count,
                     const uint64_t *rows, uint64_t row_count)
{
    uint64_t needed_bits[2] = {0, 0};
    for (const struct field *field = fields; field < fields + field_count; field++) {
        needed_bits[field->in_body] = 8 * (field->offset + field->size); /* they are in order */
        if (field->form == TEXT)
            field->ends[0] = 0;
    }
    for (uint64_t first = 0; first < row_count; first += BLOCK) {
        const uint8_t *bases[2][BLOCK];
        unsigned count = row_count - first < BLOCK ? (unsigned)(row_count - first) : BLOCK;
        for (unsigned i = 0; i < count; i++) {
            if (first + i + AHEAD < row_count && rows[first + i + AHEAD] < event_count)
                __builtin_prefetch(&events[rows[first + i + AHEAD]].start);
            if (rows[first + i] >= event_count || events[rows[first + i]].packet >= packet_count)
                return 1;
            const struct event *event = &events[rows[first + i]];
            const struct packet *packet = &packets[event->packet];
            uint64_t body = (event->start + event->header_bits + 7) & ~UINT64_C(7);
            if (needed_bits[0] > packet->preamble_bits || body < packet->first_bit ||
                body > packet->end_bit || needed_bits[1] > packet->end_bit - body)
                return 1;
            bases[0][i] = byte_at(packet->preamble, 0), bases[1][i] = byte_at(packet->data, body);
            __builtin_prefetch(bases[1][i]);
        }
        for (const struct field *field = fields; field < fields + field_count; field++)
            if (!copy_field(field, bases[field->in_body], first, count))
                return 1;
    }
    return 0;
}
