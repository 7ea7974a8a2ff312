/* What the parts of the ktrace reader share. `layout.py` and `frames.py` mirror the structs. */
#ifndef UNWARP_KTRACE_H
#define UNWARP_KTRACE_H

#include <stdbool.h>
#include <stdint.h>

enum system { NETBSD, FREEBSD, OPENBSD, EARLY_OPENBSD, DRAGONFLY, DARWIN };

/* How a payload is laid out. Systems give the same kind different type numbers. */
enum kind {
    KIND_UNKNOWN, KIND_BYTES, KIND_EMPTY, KIND_CALL, KIND_RETURN, KIND_PATH, KIND_IO,
    KIND_SIGNAL, KIND_SWITCH, KIND_ABI_NAME, KIND_ABI_FLAGS, KIND_TEXT, KIND_TEXTS, KIND_USER,
    KIND_STRUCT, KIND_STRUCT_ARRAY, KIND_MIB, KIND_DESCRIPTOR, KIND_FAULT, KIND_FAULT_END,
    KIND_PLEDGE, KIND_PIN
};

enum { TYPES = 32, TYPE_START = 0, LONGEST_HEADER = 64, EXECVE = 59 };
#define SECOND INT64_C(1000000000)

struct span {
    int32_t at, size; /* in bytes; a size of 0 for a field that the header lacks */
};

struct header {
    int32_t version, size, tick_ns;
    struct span length, type, stated_version, pid, comm, seconds, fraction, thread, cpu;
};

struct layout {
    int32_t system, word, big_endian, longest_payload, header_count;
    struct header headers[3]; /* the usual one first: a kernel may write several versions */
    uint8_t kinds[TYPES];
    char labels[TYPES][8];
};

enum { FRAME_DROP = 1, FRAME_EXCUSED = 2, FRAME_FOREIGN = 4, FRAME_DEFERRED = 8 };

struct frame {
    int64_t offset, time_ns, floor_ns;
    int32_t pid, thread, cpu, size, code, name, deferred_ns;
    uint16_t type;
    uint8_t header, kind, flags, step, phase;
    int8_t evidence;
    uint8_t unused[4];
};

_Static_assert(sizeof(struct layout) == 560, "layout._LAYOUT must match");
_Static_assert(sizeof(struct frame) == 64, "frames.FRAME must match");

/* Bytes that may be read, and their byte order. */
struct bytes {
    const uint8_t *data;
    int64_t size;
    bool big_endian;
};

/* An integer of 1, 2, 4 or 8 bytes; 0 if it is not all there. */
static inline uint64_t unsigned_at(struct bytes from, int64_t at, int size)
{
    if (at < 0 || size <= 0 || size > from.size - at)
        return 0;
    const uint8_t *p = from.data + at;
    if (size == 1)
        return p[0];
    if (size == 2)
        return from.big_endian ? p[0] << 8 | p[1] : p[1] << 8 | p[0];
    uint64_t value = p[0] | p[1] << 8 | p[2] << 16 | (uint64_t)p[3] << 24;
    if (size == 8)
        value |= (p[4] | p[5] << 8 | p[6] << 16 | (uint64_t)p[7] << 24) << 32;
    return from.big_endian ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
}

static inline int64_t signed_at(struct bytes from, int64_t at, int size)
{
    uint64_t value = unsigned_at(from, at, size);
    return size == 2 ? (int16_t)value : size == 4 ? (int32_t)value : (int64_t)value;
}

/* At most `size` bytes from `at` on. */
static inline struct bytes slice(struct bytes from, int64_t at, int64_t size)
{
    at = at < 0 || at > from.size ? from.size : at;
    size = size < 0 ? 0 : size > from.size - at ? from.size - at : size;
    return (struct bytes){from.data + at, size, from.big_endian};
}

static inline struct bytes after(struct bytes from, int64_t at)
{
    return slice(from, at, from.size);
}

static inline struct bytes before_nul(struct bytes text)
{
    int64_t size = 0;
    while (size < text.size && text.data[size])
        size++;
    return slice(text, 0, size);
}

static inline bool starts_with(struct bytes text, const char *prefix)
{
    for (int64_t i = 0; prefix[i]; i++)
        if (i >= text.size || text.data[i] != (uint8_t)prefix[i])
            return false;
    return true;
}

/* FreeBSD's relatives count a call's arguments; NetBSD's state their size. */
static inline bool counts_arguments(const struct layout *layout)
{
    return layout->system == FREEBSD || layout->system == DRAGONFLY || layout->system == DARWIN;
}

/* The arguments in a call's payload, and the size of each. */
static inline struct bytes arguments_of(const struct layout *layout, struct bytes call, int *word)
{
    *word = layout->word;
    if (!counts_arguments(layout))
        return slice(call, 8, signed_at(call, 4, 4));
    int64_t count = signed_at(call, 2, 2);
    if (layout->system == DARWIN && call.size == 4 + 8 * count)
        *word = 8; /* since Mac OS X 10.4 */
    return slice(call, layout->word, count * *word);
}

#endif
