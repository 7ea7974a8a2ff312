/* A cursor over one stamp's text, and what decimals and dates share. */
#ifndef UNWARP_SPELLING_DIGITS_H
#define UNWARP_SPELLING_DIGITS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* No stamp is longer, and none grows by more when it is written. `spans.py` has the second. */
enum { LONGEST_STAMP = 96, MOST_GROWTH = 64 };

typedef struct {
    const uint8_t *at, *end;
} Cursor;

static inline int peek(const Cursor *c, int ahead) {
    return c->end - c->at > ahead ? c->at[ahead] : 0;
}

static inline bool is_digit(int byte) { return byte >= '0' && byte <= '9'; }

static inline bool take(Cursor *c, int byte) { return peek(c, 0) == byte ? (c->at++, true) : false; }

static inline bool take_any(Cursor *c, const char *bytes) {
    while (*bytes)
        if (take(c, *bytes++)) return true;
    return false;
}

static inline void skip_blanks(Cursor *c) {
    while (take(c, ' ') || take(c, '\t')) {}
}

static inline int digits_at(const Cursor *c, int ahead) {
    int count = 0;
    while (is_digit(peek(c, ahead + count))) count++;
    return count;
}

static inline int64_t power_of_ten(int exponent) {
    int64_t power = 1;
    while (exponent-- > 0) power *= 10;
    return power;
}

static inline int64_t floor_div(int64_t value, int64_t by) { return value / by - (value % by < 0); }

static inline uint8_t *put_bytes(uint8_t *out, const uint8_t *from, const uint8_t *to) {
    memcpy(out, from, (size_t)(to - from));
    return out + (to - from);
}

/* Write a number, padded on the left to a width. */
static inline uint8_t *put_number(uint8_t *out, uint64_t value, int width, uint8_t padding) {
    uint8_t digits[20];
    int count = 0;
    do digits[count++] = (uint8_t)('0' + value % 10);
    while (value /= 10);
    for (; width > count; width--) *out++ = padding;
    while (count) *out++ = digits[--count];
    return out;
}

/* Whether a span lies in the data, and is short enough to be a stamp. */
static inline bool is_span(int64_t offset, int64_t size, int64_t data_size) {
    return offset >= 0 && size > 0 && size <= LONGEST_STAMP && offset <= data_size - size;
}

#endif
