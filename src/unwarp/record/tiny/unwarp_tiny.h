/*
 * The recorder's freestanding core, for microcontrollers: no libc, no allocation, and your own
 * counter and lock. This header and unwarp_tiny.c are all of it. From C11 or C++11.
 *
 *     #define EVENTS(EVENT) EVENT(boot) EVENT(sample, (u8, channel), (i16, value))
 *     UNWARP_TINY_EVENTS(EVENTS)
 *
 *     static uint32_t ring[1024];
 *     static struct unwarp_tiny tracer;
 *     static const struct unwarp_tiny_options options = {
 *         .events = UNWARP_TINY_DESCRIBE(EVENTS), .ring = ring, .ring_bytes = sizeof ring,
 *         .read_counter = read_timer, .counter_hz = 48000000, .counter_bits = 32,
 *         .lock = mask_interrupts, .unlock = restore_interrupts, .send = write_uart};
 *
 *     unwarp_tiny_start(&tracer, &options);
 *     UNWARP_TINY_EMIT(&tracer, sample, 3, -120);
 *     unwarp_tiny_drain(&tracer);
 */
#ifndef UNWARP_TINY_H
#define UNWARP_TINY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Members marked "optional" may be zero. */
struct unwarp_tiny_options {
    const char *events; /* UNWARP_TINY_DESCRIBE of your list */
    uint32_t *ring;     /* holds that description, and at least two packets */
    size_t ring_bytes;

    /* It counts up through all values of its width. Higher bits are ignored. */
    uint64_t (*read_counter)(void *context);
    uint32_t counter_hz;
    uint32_t counter_bits; /* 8 to 64 */

    /* Keep out everything else that calls this tracer. `unlock` gets what `lock` returned. */
    uint32_t (*lock)(void *context);
    void (*unlock)(void *context, uint32_t state);

    /*
     * Optional: take up to `size` bytes, and return how many were taken. It is called without the
     * lock, and may not keep the pointer. With it, a full ring drops new events. Without it, they
     * overwrite the oldest, and a debugger reads the ring.
     */
    size_t (*send)(void *context, const void *bytes, size_t size);

    void *context;         /* optional: passed to every callback */
    uint32_t packet_bytes; /* optional: a multiple of 4 from 128 to 4,096; 512 */

    /*
     * Optional: a slower 32-bit counter that runs by itself, such as an RTC's, and how many of its
     * ticks make half a lap of `read_counter` (2 or more). With it, no missed lap goes unreported.
     */
    uint32_t (*read_witness)(void *context);
    uint32_t witness_half_lap;
};

/* It must start as zero, as a static one does. Its members are the library's. */
struct unwarp_tiny {
    const struct unwarp_tiny_options *options;
    uint32_t *first_slot, *slots_end, *open, *unsent;
    uint64_t mask, ticks, stamp, events;
    uint32_t slot_bytes, digest, description_bytes, undescribed_bytes, sent_bytes;
    uint32_t sequence, used_bytes, crc, count, lost, late_reads, witness;
    uint8_t has_news, wants_flush;
};

enum unwarp_tiny_status {
    UNWARP_TINY_OK,
    UNWARP_TINY_BAD_OPTION,  /* one is missing, or out of its range */
    UNWARP_TINY_SMALL_RING,  /* it lacks room for the description and two packets */
    UNWARP_TINY_LONG_EVENTS, /* their description is over 65,000 bytes */
};

/*
 * Clear the ring and start recording. Nothing else may call the tracer meanwhile, and `options`
 * must outlive it. Until this succeeds, the other calls do nothing.
 */
enum unwarp_tiny_status unwarp_tiny_start(struct unwarp_tiny *tracer,
                                          const struct unwarp_tiny_options *options);

/*
 * Read the counter, and return it widened to 64 bits, as the trace has it. A narrow counter must
 * be read three times a lap, by this or by an event. A gap of over half a lap is reported.
 */
uint64_t unwarp_tiny_poll(struct unwarp_tiny *tracer);

/*
 * Give finished packets to `send`, until it takes less than it is offered. Returns 1 if any
 * bytes still wait. Call it from one place at a time, such as the main loop.
 */
int unwarp_tiny_drain(struct unwarp_tiny *tracer);

/* Have the next drain send the unfinished packet too. */
void unwarp_tiny_flush(struct unwarp_tiny *tracer);

/* What UNWARP_TINY_EMIT calls: record one event whose fields are these pieces. */
struct unwarp_tiny_piece {
    const void *bytes;
    size_t size;
};
void unwarp_tiny_write(struct unwarp_tiny *tracer, uint8_t id,
                       const struct unwarp_tiny_piece *pieces, size_t count);

#ifdef __cplusplus
}
#endif

/*
 * At file scope, best in a header: declare a list of up to 255 events. Each is EVENT(name), or
 * EVENT(name, (type, field)...) with up to 8 fields of u8 to u64, i8 to i64, f32, f64 or string.
 */
#define UNWARP_TINY_EVENTS(LIST)                                                        \
    enum { LIST(UNWARP_TINY_ID_) unwarp_tiny_kinds_of_##LIST };                         \
    typedef char unwarp_tiny_at_most_255_##LIST[unwarp_tiny_kinds_of_##LIST < 256 ? 1 : -1]; \
    LIST(UNWARP_TINY_FUNCTION_)

/* The same list as text, from which unwarp makes the CTF metadata. */
#define UNWARP_TINY_DESCRIBE(LIST) LIST(UNWARP_TINY_TEXT_)

/* Record an event, with one value for each field. It takes the lock. */
#define UNWARP_TINY_EMIT(tracer, /* event, values */...) UNWARP_TINY_CALL_(tracer, __VA_ARGS__, 0)

/* The rest is how those three work. */

#define UNWARP_TINY_NUMBER_(name, type)                                                \
    typedef type unwarp_tiny_type_##name;                                              \
    static inline struct unwarp_tiny_piece unwarp_tiny_piece_##name(const type *value) \
    {                                                                                  \
        struct unwarp_tiny_piece piece = {value, sizeof *value};                       \
        return piece;                                                                  \
    }
UNWARP_TINY_NUMBER_(u8, uint8_t)
UNWARP_TINY_NUMBER_(u16, uint16_t)
UNWARP_TINY_NUMBER_(u32, uint32_t)
UNWARP_TINY_NUMBER_(u64, uint64_t)
UNWARP_TINY_NUMBER_(i8, int8_t)
UNWARP_TINY_NUMBER_(i16, int16_t)
UNWARP_TINY_NUMBER_(i32, int32_t)
UNWARP_TINY_NUMBER_(i64, int64_t)
UNWARP_TINY_NUMBER_(f32, float)
UNWARP_TINY_NUMBER_(f64, double)

typedef const char *unwarp_tiny_type_string; /* NULL is recorded as "" */

static inline struct unwarp_tiny_piece unwarp_tiny_piece_string(const char *const *value)
{
    const volatile char *text = *value ? *value : ""; /* or the loop becomes a call of strlen */
    struct unwarp_tiny_piece piece = {*value ? *value : "", 0};
    while (text[piece.size++])
        ;
    return piece;
}

#define UNWARP_TINY_0_(m, name)
#define UNWARP_TINY_1_(m, name, f) m f
#define UNWARP_TINY_2_(m, name, f, g) m f m g
#define UNWARP_TINY_3_(m, name, f, g, h) m f m g m h
#define UNWARP_TINY_4_(m, name, f, g, h, i) m f m g m h m i
#define UNWARP_TINY_5_(m, name, f, g, h, i, j) m f m g m h m i m j
#define UNWARP_TINY_6_(m, name, f, g, h, i, j, k) m f m g m h m i m j m k
#define UNWARP_TINY_7_(m, name, f, g, h, i, j, k, l) m f m g m h m i m j m k m l
#define UNWARP_TINY_8_(m, name, f, g, h, i, j, k, l, n) m f m g m h m i m j m k m l m n
#define UNWARP_TINY_PICK_(name, a, b, c, d, e, f, g, h, count, ...) UNWARP_TINY_##count##_
#define UNWARP_TINY_EACH_(m, ...) \
    UNWARP_TINY_PICK_(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0, ~)(m, __VA_ARGS__)

#define UNWARP_TINY_JOIN_(prefix, name, ...) prefix##name
#define UNWARP_TINY_QUOTE_(name, ...) #name
#define UNWARP_TINY_ID_(...) UNWARP_TINY_JOIN_(unwarp_tiny_id_, __VA_ARGS__, ~),
#define UNWARP_TINY_FIELD_(type, field) "," #type " " #field
#define UNWARP_TINY_TEXT_(...) \
    UNWARP_TINY_QUOTE_(__VA_ARGS__, ~) UNWARP_TINY_EACH_(UNWARP_TINY_FIELD_, __VA_ARGS__) ";"
#define UNWARP_TINY_PARAMETER_(type, field) unwarp_tiny_type_##type unwarp_value_##field,
#define UNWARP_TINY_STORE_(type, field) \
    unwarp_pieces[unwarp_count++] = unwarp_tiny_piece_##type(&unwarp_value_##field);
#define UNWARP_TINY_ONE_(type, field) +1

/* The last parameter is always 0, so that an event may have no fields in strict C11. */
#define UNWARP_TINY_FUNCTION_(...)                                                                \
    static inline void UNWARP_TINY_JOIN_(unwarp_tiny_emit_, __VA_ARGS__, ~)(                      \
        struct unwarp_tiny * unwarp_tracer,                                                       \
        UNWARP_TINY_EACH_(UNWARP_TINY_PARAMETER_, __VA_ARGS__) size_t unwarp_count)               \
    {                                                                                             \
        struct unwarp_tiny_piece unwarp_pieces[1 UNWARP_TINY_EACH_(UNWARP_TINY_ONE_, __VA_ARGS__)]; \
        UNWARP_TINY_EACH_(UNWARP_TINY_STORE_, __VA_ARGS__)                                        \
        unwarp_tiny_write(unwarp_tracer, UNWARP_TINY_JOIN_(unwarp_tiny_id_, __VA_ARGS__, ~),      \
                          unwarp_count ? unwarp_pieces : NULL, unwarp_count);                     \
    }
#define UNWARP_TINY_CALL_(tracer, event, ...) unwarp_tiny_emit_##event(tracer, __VA_ARGS__)

#endif
