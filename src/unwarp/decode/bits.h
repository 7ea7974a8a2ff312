/* Fields of 1 to 64 bits at any bit position. Callers check the bounds first. */
#ifndef UNWARP_BITS_H
#define UNWARP_BITS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define unlikely(condition) __builtin_expect(!!(condition), 0)

INLINE uint64_t low_mask(unsigned size)
{
    return size >= 64 ? UINT64_MAX : (UINT64_C(1) << size) - 1;
}

/* `base` is the address of bit 0, which need not itself be in memory. */
INLINE const uint8_t *byte_at(uint64_t base, uint64_t position)
{
    return (const uint8_t *)(uintptr_t)(base + position / 8);
}

INLINE uint64_t load_word(const uint8_t *bytes, bool big)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return big == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) ? word : __builtin_bswap64(word);
}

/* Needs nine readable bytes. Little-endian fills a byte from its low bit, big from its high. */
INLINE uint64_t peek_bits(const uint8_t *bytes, unsigned shift, unsigned size, bool big)
{
    uint64_t word = load_word(bytes, big);
    bool spills = shift + size > 64;
    if (big)
        return (word << shift | (spills ? bytes[8] >> (8 - shift) : 0)) >> (64 - size);
    word = word >> shift | (spills ? (uint64_t)bytes[8] << (64 - shift) : 0);
    return word & (UINT64_MAX >> (64 - size));
}

INLINE uint64_t read_bits(uint64_t base, uint64_t position, uint64_t end, unsigned size, bool big)
{
    const uint8_t *bytes = byte_at(base, position);
    if (unlikely(end - position < 72)) {
        uint8_t padded[9] = {0};
        memcpy(padded, bytes, (position % 8 + size + 7) / 8);
        return peek_bits(padded, position % 8, size, big);
    }
    return peek_bits(bytes, position % 8, size, big);
}

/* Leaves the neighbouring bits as they are. */
static inline void write_bits(uint8_t *data, uint64_t position, unsigned size, bool big,
                              uint64_t value)
{
    for (unsigned done = 0; done < size;) {
        unsigned used = (position + done) % 8;
        unsigned count = 8 - used < size - done ? 8 - used : size - done;
        unsigned shift = big ? 8 - used - count : used;
        uint64_t piece = value >> (big ? size - done - count : done) & low_mask(count);
        uint8_t *byte = &data[(position + done) / 8];
        *byte = (uint8_t)((*byte & ~(low_mask(count) << shift)) | piece << shift);
        done += count;
    }
}

static inline uint64_t reverse_bits(uint64_t value, unsigned size)
{
    uint64_t reversed = 0;
    for (unsigned bit = 0; bit < size; bit++)
        reversed = reversed << 1 | (value >> bit & 1);
    return reversed;
}

/* The value of an IEEE 754 number of 16, 32 or 64 bits. */
static inline double float_of(uint64_t bits, int64_t size)
{
    if (size == 16) {
        int exponent = bits >> 10 & 31, fraction = bits & 1023;
        double special = fraction ? NAN : INFINITY;
        double finite = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
        return (bits >> 15 ? -1 : 1) * (exponent == 31 ? special : finite);
    }
    union { uint32_t bits; float value; } single = {(uint32_t)bits};
    union { uint64_t bits; double value; } full = {bits};
    return size == 32 ? single.value : full.value;
}

#endif
