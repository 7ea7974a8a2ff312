/* Numbers, times and text as characters. Callers make room first; each returns the new end. */
#ifndef UNWARP_PRINT_H
#define UNWARP_PRINT_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "decode/unicode.h"

/* Enough for any one number or time, and for the whole words that are stored past its end. */
enum { NUMBER_ROOM = 96 };

/* How text is escaped. CSV holds JSON, so its quotes are doubled as well. */
enum { STYLE_TEXT, STYLE_JSON, STYLE_CSV, STYLE_UNQUOTED };

/* Eight decimal digits as eight bytes, the first digit in the lowest: three parallel splits. */
INLINE uint64_t eight_digits(uint64_t value)
{
    uint64_t fours = value / 10000 | (value % 10000) << 32;
    uint64_t high = (fours * 10486 >> 20) & 0x0000007f0000007f;
    uint64_t twos = high | (fours - 100 * high) << 16;
    uint64_t tens = (twos * 103 >> 10) & 0x000f000f000f000f;
    return tens | (twos - 10 * tens) << 8;
}

/* The same for 32 bits in hexadecimal. A digit over 9 is as far from 0 as its letter from '0'. */
INLINE uint64_t eight_hex_digits(uint64_t value)
{
    value = (value | value << 16) & 0x0000ffff0000ffff;
    value = (value | value << 8) & 0x00ff00ff00ff00ff;
    value = __builtin_bswap64((value | value << 4) & 0x0f0f0f0f0f0f0f0f);
    return value + ((value + 0x0606060606060606) >> 4 & 0x0101010101010101) * ('a' - '0' - 10);
}

INLINE uint8_t *put_digits(uint8_t *out, uint64_t digits, unsigned count)
{
    digits = (digits + 0x3030303030303030) >> 8 * (8 - count);
    if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
        digits = __builtin_bswap64(digits);
    memcpy(out, &digits, 8);
    return out + count;
}

INLINE uint8_t *put_short(uint8_t *out, uint64_t value)
{
    uint64_t digits = eight_digits(value);
    return put_digits(out, digits, 8 - (unsigned)__builtin_ctzll(digits | 1ull << 56) / 8);
}

INLINE uint8_t *put_unsigned(uint8_t *out, uint64_t value)
{
    const uint64_t base = 100000000;
    if (value < 10) {
        *out = (uint8_t)('0' + value);
        return out + 1;
    }
    if (value < base)
        return put_short(out, value);
    if (value < base * base) {
        out = put_short(out, value / base);
    } else {
        out = put_short(out, value / base / base);
        out = put_digits(out, eight_digits(value / base % base), 8);
    }
    return put_digits(out, eight_digits(value % base), 8);
}

INLINE uint8_t *put_signed(uint8_t *out, int64_t value)
{
    *out = '-';
    return put_unsigned(out + (value < 0), value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* In base 2, 8 or 16, given the bits of one digit. */
INLINE uint8_t *put_radix(uint8_t *out, uint64_t value, unsigned digit_bits)
{
    unsigned count = (63 - (unsigned)__builtin_clzll(value | 1)) / digit_bits + 1;
    *out++ = '0', *out++ = digit_bits == 4 ? 'x' : digit_bits == 3 ? 'o' : 'b';
    if (digit_bits == 4) {
        value <<= 64 - 4 * count;
        put_digits(put_digits(out, eight_hex_digits(value >> 32), 8),
                   eight_hex_digits((uint32_t)value), 8);
        return out + count;
    }
    for (unsigned i = count; i--; value >>= digit_bits)
        out[i] = (uint8_t)('0' + (value & low_mask(digit_bits)));
    return out + count;
}

INLINE uint8_t *put_string(uint8_t *out, const char *text)
{
    memcpy(out, text, strlen(text));
    return out + strlen(text);
}

INLINE uint8_t *put_fraction(uint8_t *out, uint64_t ns)
{
    *out++ = '.', *out++ = (uint8_t)('0' + ns / 100000000);
    return put_digits(out, eight_digits(ns % 100000000), 8);
}

/* `to - from` in seconds: the sign, then the magnitude. */
INLINE uint8_t *put_seconds(uint8_t *out, int64_t to, int64_t from)
{
    uint64_t ns = to < from ? (uint64_t)from - (uint64_t)to : (uint64_t)to - (uint64_t)from;
    *out = '-';
    return put_fraction(put_unsigned(out + (to < from), ns / 1000000000), ns % 1000000000);
}

/* ISO 8601, in UTC. Years are counted from 1 March 1600, so that leap days come last. */
static inline uint8_t *put_date(uint8_t *out, int64_t time_ns)
{
    int64_t ns = time_ns % 1000000000, seconds = time_ns / 1000000000 - (ns < 0);
    uint64_t since = (uint64_t)(seconds + INT64_C(135080) * 86400), second = since % 86400;
    uint64_t quarter_days = 4 * (since / 86400) + 3;
    uint64_t in_century = quarter_days % 146097 | 3, day = in_century % 1461 / 4;
    uint64_t year = 1600 + 100 * (quarter_days / 146097) + in_century / 1461;
    uint64_t month = (5 * day + 2) / 153;
    uint64_t parts[] = {(month + 2) % 12 + 1, day - (153 * month + 2) / 5 + 1, second / 3600,
                        second / 60 % 60, second % 60};
    out = put_short(out, year + (month >= 10));
    for (int i = 0; i < 5; i++) {
        *out++ = (uint8_t)"--T::"[i];
        out = put_digits(out, eight_digits(parts[i]), 2);
    }
    out = put_fraction(out, (uint64_t)(ns < 0 ? ns + 1000000000 : ns));
    *out = 'Z';
    return out + 1;
}

/* The fewest digits that read back the same. JSON has no NaN or infinity: they become strings. */
static inline uint8_t *put_float(uint8_t *out, uint64_t bits, int64_t size, int style)
{
    double value = float_of(bits, size);
    if (!isfinite(value)) {
        const char *quote = style == STYLE_JSON ? "\"" : style == STYLE_CSV ? "\"\"" : "";
        out = put_string(out, quote);
        out = put_string(out, isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
        return put_string(out, quote);
    }
    bool single = size < 64 && style == STYLE_TEXT;
    char *text = (char *)out;
    for (int digits = single ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, NUMBER_ROOM, "%.*g", digits, value);
        if (single ? strtof(text, NULL) == (float)value : strtod(text, NULL) == value)
            break;
    }
    char *comma = strchr(text, ','); /* from the caller's locale */
    if (comma)
        *comma = '.';
    return put_string(out + strlen(text), strpbrk(text, ".e") ? "" : ".0");
}

static inline uint8_t *put_escape(uint8_t *out, uint32_t point, int style)
{
    const char *known = point ? strchr("\"\\\n\t\r", (int)point) : NULL;
    *out++ = '\\';
    if (!known)
        return put_hex_byte(put_string(out, style == STYLE_JSON || style == STYLE_CSV ? "u00" : "x"),
                            (uint8_t)point);
    *out++ = point == '\n' ? 'n' : point == '\t' ? 't' : point == '\r' ? 'r' : (uint8_t)point;
    return point == '"' && style == STYLE_CSV ? put_string(out, "\"") : out;
}

/* Whether eight bytes are all printable ASCII, and none is a quote or a backslash. */
INLINE bool is_harmless(uint64_t word)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t quotes = (word ^ '"' * ones) - ones, slashes = (word ^ '\\' * ones) - ones;
    return !((word | (word - ' ' * ones) | (word + ones) | quotes | slashes) & ones << 7);
}

/* No control character survives, so a trace's text cannot drive a terminal or break a line. */
INLINE uint8_t *put_text(uint8_t *out, const uint8_t *text, uint64_t left, int encoding, int style)
{
    for (; encoding == UTF8 && left >= 8 && is_harmless(load_word(text, false)); left -= 8) {
        memcpy(out, text, 8);
        out += 8, text += 8;
    }
    for (unsigned size; left; text += size, left -= size) {
        uint32_t point = *text;
        size = 1;
        if ((encoding != UTF8 || point >= 0x80) &&
            !(size = next_code_point(text, left, encoding, &point))) {
            size = bad_unit_size(left, encoding);
            for (unsigned i = 0; i < size; i++) {
                *out = '\\';
                out = put_escaped_byte(out + (style == STYLE_JSON || style == STYLE_CSV), text[i]);
            }
        } else if (unlikely(point < 0x20 || point - 0x7f <= 0x20 ||
                            ((point == '"' || point == '\\') && style != STYLE_UNQUOTED))) {
            out = put_escape(out, point, style);
        } else if (point < 0x80) {
            *out++ = (uint8_t)point;
        } else {
            out = put_utf8(out, point);
        }
    }
    return out;
}

#endif
