/* Code points out of text that may be ill-formed, and back into UTF-8. */
#ifndef UNWARP_UNICODE_H
#define UNWARP_UNICODE_H

#include "decode/bits.h"

/* The order of schema.Encoding. */
enum { UTF8, UTF16_LITTLE, UTF16_BIG, UTF32_LITTLE, UTF32_BIG };

/* No input byte becomes more output than this, in any style. */
enum { MAX_EXPANSION = 6 };

static inline uint32_t code_unit(const uint8_t *text, unsigned size, bool big)
{
    uint32_t unit = 0;
    for (unsigned i = 0; i < size; i++)
        unit = unit << 8 | text[big ? i : size - 1 - i];
    return unit;
}

/* Return how many bytes the next code point takes, or 0 if they are ill-formed. */
static inline unsigned next_code_point(const uint8_t *text, uint64_t left, int encoding,
                                       uint32_t *point)
{
    unsigned size;
    if (encoding == UTF8) {
        static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
        size = text[0] < 0x80 ? 1 : text[0] < 0xc0 ? 0 : text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
        if (!size || size > left || text[0] > 0xf4)
            return 0;
        *point = size == 1 ? text[0] : text[0] & 0x7f >> size;
        for (unsigned i = 1; i < size; i++) {
            if ((text[i] & 0xc0) != 0x80)
                return 0;
            *point = *point << 6 | (text[i] & 0x3f);
        }
        if (*point < smallest[size])
            return 0;
    } else {
        bool big = encoding == UTF16_BIG || encoding == UTF32_BIG;
        size = encoding < UTF32_LITTLE ? 2 : 4;
        if (size > left)
            return 0;
        *point = code_unit(text, size, big);
        if (size == 2 && *point >> 10 == 0x36 && left >= 4) {
            uint32_t low = code_unit(text + 2, 2, big);
            if (low >> 10 == 0x37)
                *point = 0x10000 + ((*point & 0x3ff) << 10 | (low & 0x3ff)), size = 4;
        }
    }
    return *point > 0x10ffff || *point >> 11 == 0x1b ? 0 : size;
}

/* How many ill-formed bytes to pass over, so that the following code units stay in step. */
static inline unsigned bad_unit_size(uint64_t left, int encoding)
{
    unsigned size = encoding == UTF8 ? 1 : encoding < UTF32_LITTLE ? 2 : 4;
    return size < left ? size : (unsigned)left;
}

static inline uint8_t *put_utf8(uint8_t *out, uint32_t point)
{
    unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (uint8_t)(more ? 0xff80 >> more | point >> 6 * more : point);
    while (more--)
        *out++ = 0x80 | (point >> 6 * more & 0x3f);
    return out;
}

static inline uint8_t *put_hex_byte(uint8_t *out, uint8_t byte)
{
    *out++ = (uint8_t)"0123456789abcdef"[byte >> 4];
    *out++ = (uint8_t)"0123456789abcdef"[byte & 15];
    return out;
}

/* An ill-formed byte is spelled \xNN everywhere, so that it is not lost. */
static inline uint8_t *put_escaped_byte(uint8_t *out, uint8_t byte)
{
    *out++ = '\\', *out++ = 'x';
    return put_hex_byte(out, byte);
}

/* Write text as well-formed UTF-8. */
static inline uint8_t *transcode(uint8_t *out, const uint8_t *text, uint64_t left, int encoding)
{
    for (unsigned size; left; text += size, left -= size) {
        uint32_t point;
        if ((size = next_code_point(text, left, encoding, &point))) {
            out = put_utf8(out, point);
            continue;
        }
        size = bad_unit_size(left, encoding);
        for (unsigned i = 0; i < size; i++)
            out = put_escaped_byte(out, text[i]);
    }
    return out;
}

#endif
