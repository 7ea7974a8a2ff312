/* How UNWARP_EVENT turns a list of fields into a typed function. Include unwarp_record.h. */
#ifndef UNWARP_RECORD_MACROS_H
#define UNWARP_RECORD_MACROS_H

#include <string.h>

struct unwarp_bytes {
    const void *data;
    size_t size;
};

static inline struct unwarp_bytes unwarp_bytes_of(const void *data, size_t size)
{
    struct unwarp_bytes bytes = {data, size};
    return bytes;
}

/* For each field type: its C type, the size of a value, and how to store one of that size. */
#define UNWARP_NUMBER_(name, type)                                                    \
    typedef type unwarp_type_##name;                                                  \
    static inline size_t unwarp_size_##name(type value) { return sizeof value; }      \
    static inline void unwarp_put_##name(unsigned char *to, type value, size_t size)  \
    {                                                                                 \
        memcpy(to, &value, size);                                                     \
    }
UNWARP_NUMBER_(u8, uint8_t)
UNWARP_NUMBER_(u16, uint16_t)
UNWARP_NUMBER_(u32, uint32_t)
UNWARP_NUMBER_(u64, uint64_t)
UNWARP_NUMBER_(i8, int8_t)
UNWARP_NUMBER_(i16, int16_t)
UNWARP_NUMBER_(i32, int32_t)
UNWARP_NUMBER_(i64, int64_t)
UNWARP_NUMBER_(f32, float)
UNWARP_NUMBER_(f64, double)

typedef const char *unwarp_type_string; /* NULL is recorded as "" */

static inline size_t unwarp_size_string(const char *text) { return text ? strlen(text) + 1 : 1; }

static inline void unwarp_put_string(unsigned char *to, const char *text, size_t size)
{
    if (text)
        memcpy(to, text, size - 1);
    to[size - 1] = 0;
}

typedef struct unwarp_bytes unwarp_type_bytes;

/* An absurd size is capped, so that the sum cannot wrap; it is still too large to reserve. */
static inline size_t unwarp_size_bytes(struct unwarp_bytes bytes)
{
    return sizeof(uint32_t) + (bytes.size < (1u << 24) ? bytes.size : (1u << 24));
}

static inline void unwarp_put_bytes(unsigned char *to, struct unwarp_bytes bytes, size_t size)
{
    uint32_t length = (size - sizeof length) & UINT32_MAX;
    memcpy(to, &length, sizeof length);
    if (length)
        memcpy(to + sizeof length, bytes.data, length);
}

/* UNWARP_EACH_(m, name, (a, b), (c, d)) is m(a, b) m(c, d). */
#define UNWARP_EACH_0_(m, name)
#define UNWARP_EACH_1_(m, name, f) m f
#define UNWARP_EACH_2_(m, name, f, ...) m f UNWARP_EACH_1_(m, name, __VA_ARGS__)
#define UNWARP_EACH_3_(m, name, f, ...) m f UNWARP_EACH_2_(m, name, __VA_ARGS__)
#define UNWARP_EACH_4_(m, name, f, ...) m f UNWARP_EACH_3_(m, name, __VA_ARGS__)
#define UNWARP_EACH_5_(m, name, f, ...) m f UNWARP_EACH_4_(m, name, __VA_ARGS__)
#define UNWARP_EACH_6_(m, name, f, ...) m f UNWARP_EACH_5_(m, name, __VA_ARGS__)
#define UNWARP_EACH_7_(m, name, f, ...) m f UNWARP_EACH_6_(m, name, __VA_ARGS__)
#define UNWARP_EACH_8_(m, name, f, ...) m f UNWARP_EACH_7_(m, name, __VA_ARGS__)
#define UNWARP_EACH_9_(m, name, f, ...) m f UNWARP_EACH_8_(m, name, __VA_ARGS__)
#define UNWARP_EACH_10_(m, name, f, ...) m f UNWARP_EACH_9_(m, name, __VA_ARGS__)
#define UNWARP_EACH_11_(m, name, f, ...) m f UNWARP_EACH_10_(m, name, __VA_ARGS__)
#define UNWARP_EACH_12_(m, name, f, ...) m f UNWARP_EACH_11_(m, name, __VA_ARGS__)
#define UNWARP_EACH_13_(m, name, f, ...) m f UNWARP_EACH_12_(m, name, __VA_ARGS__)
#define UNWARP_EACH_14_(m, name, f, ...) m f UNWARP_EACH_13_(m, name, __VA_ARGS__)
#define UNWARP_EACH_15_(m, name, f, ...) m f UNWARP_EACH_14_(m, name, __VA_ARGS__)
#define UNWARP_EACH_16_(m, name, f, ...) m f UNWARP_EACH_15_(m, name, __VA_ARGS__)
#define UNWARP_PICK_(name, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, count, ...) \
    UNWARP_EACH_##count##_
#define UNWARP_EACH_(m, ...)                                                                \
    UNWARP_PICK_(__VA_ARGS__, 16, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)  \
    (m, __VA_ARGS__)
#define UNWARP_FIRST_(first, ...) first

#define UNWARP_DESCRIBE_(type, field) #type " " #field ","
#define UNWARP_PARAMETER_(type, field) unwarp_type_##type unwarp_value_##field,
#define UNWARP_MEASURE_(type, field)                                               \
    const size_t unwarp_length_##field = unwarp_size_##type(unwarp_value_##field); \
    unwarp_total += unwarp_length_##field;
#define UNWARP_STORE_(type, field)                                                       \
    unwarp_put_##type(unwarp_room.payload, unwarp_value_##field, unwarp_length_##field); \
    unwarp_room.payload += unwarp_length_##field;

/* The function's last parameter is a dummy, so that an event may have no fields in strict C11. */
#define UNWARP_DEFINE_(event, ...)                                                                \
    extern struct unwarp_event unwarp_event_##event;                                              \
    __attribute__((unused)) static inline void unwarp_emit_##event(                               \
        int unwarp_timed, struct unwarp_device *unwarp_clock, uint64_t unwarp_time,               \
        UNWARP_EACH_(UNWARP_PARAMETER_, __VA_ARGS__) int unwarp_end)                              \
    {                                                                                             \
        struct unwarp_reservation unwarp_room;                                                    \
        size_t unwarp_total = 0;                                                                  \
        (void)unwarp_end;                                                                         \
        UNWARP_EACH_(UNWARP_MEASURE_, __VA_ARGS__)                                                \
        if (unwarp_timed ? unwarp_reserve_at(&unwarp_event_##event, unwarp_clock, unwarp_time,    \
                                             unwarp_total, &unwarp_room)                          \
                         : unwarp_reserve(&unwarp_event_##event, unwarp_total, &unwarp_room))     \
            return;                                                                               \
        UNWARP_EACH_(UNWARP_STORE_, __VA_ARGS__)                                                  \
        unwarp_commit(&unwarp_room);                                                              \
    }                                                                                             \
    __attribute__((weak)) struct unwarp_event unwarp_event_##event = {                            \
        UNWARP_FIRST_(__VA_ARGS__, ~), "" UNWARP_EACH_(UNWARP_DESCRIBE_, __VA_ARGS__), NULL, 0, 0, 0}

#define UNWARP_CALL_(event, ...)                                                                  \
    do {                                                                                          \
        if (__builtin_expect(__atomic_load_n(&unwarp_event_##event.enabled, __ATOMIC_RELAXED), 0)) \
            unwarp_emit_##event(__VA_ARGS__);                                                     \
    } while (0)
#define UNWARP_EMIT_NOW_(event, ...) UNWARP_CALL_(event, 0, NULL, 0, __VA_ARGS__)

#endif
