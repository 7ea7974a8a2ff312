/*
 * The unwarp recorder: events at cycle-counter speed, at a time of the caller's choosing, or on
 * a device's clock, written as CTF 1.8. For Linux, from C11 or C++11, with GCC or Clang.
 *
 *     UNWARP_EVENT(done, "dma:done", (u32, id), (u16, bytes));
 *
 *     struct unwarp_recorder *recorder = unwarp_open("out", NULL);
 *     UNWARP_DECLARE(recorder, done);
 *     UNWARP_EMIT(done, 1, 64);
 *     UNWARP_EMIT_AT(done, monotonic_ns, 2, 64);
 *     unwarp_close(recorder);
 *
 * A function that returns int gives 0 or a negated errno. Those marked "lockless" may be called
 * from any thread and from a signal handler. When any other fails, unwarp_error() says why.
 */
#ifndef UNWARP_RECORD_H
#define UNWARP_RECORD_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct unwarp_recorder;
struct unwarp_device;

/* What happens to a new event when its CPU's buffer is full. Every loss is counted. */
enum unwarp_mode {
    UNWARP_DISCARD,  /* it is dropped; a background thread drains the buffers to disk */
    UNWARP_OVERWRITE /* it replaces the oldest events; nothing is drained until the close */
};

/* The clock that the finished trace counts in. */
enum unwarp_reference {
    UNWARP_MONOTONIC, /* as LTTng does */
    UNWARP_MONOTONIC_RAW,
    UNWARP_BOOTTIME,
    UNWARP_PTP,     /* the device at `ptp_path` */
    UNWARP_CALLBACK /* `read_reference` */
};

/* Whether all CPUs' counters agree. */
enum unwarp_synchrony { UNWARP_FIND_OUT, UNWARP_SYNCHRONISED, UNWARP_UNSYNCHRONISED };

/* Zero in any member selects its default. The callbacks must be as lockless as their callers. */
struct unwarp_options {
    enum unwarp_mode mode;
    enum unwarp_reference reference;
    enum unwarp_synchrony synchrony;
    uint32_t subbuffer_bytes;  /* 256 to 8 MiB, a multiple of 8; 512 KiB */
    uint32_t subbuffer_count;  /* for each CPU; a power of two from 2 to 4,096; 16 */
    uint32_t cpu_count;        /* needed with `current_cpu` */
    int64_t sample_period_ns;  /* how often a busy CPU reads the reference; 1 ms */
    int64_t reference_step_ns; /* the resolution of `read_reference` */
    const char *ptp_path;

    /* The limits that the bounds rest on. */
    double counter_hz;         /* needed with `read_counter`; otherwise measured */
    double max_rate_error_ppm; /* of the counter against the reference; 1,000 */
    double max_slowdown;       /* the share of its speed that it may lose in a halt; 1: it stops */

    void *context; /* passed to every callback */
    int64_t (*read_reference)(void *context); /* nanoseconds, not negative */
    uint64_t (*read_counter)(void *context, uint32_t cpu);
    uint32_t (*current_cpu)(void *context);
    void (*warn)(void *context, const char *message); /* by default, to standard error */
};

/* Start recording into a new or empty folder. `options` may be NULL. Returns NULL on failure. */
struct unwarp_recorder *unwarp_open(const char *folder, const struct unwarp_options *options);

/*
 * Stop recording and write the finished trace. Other threads may still be emitting: their later
 * events are refused. On failure the folder stays an unfinished recording for `unwarp fix`.
 */
int unwarp_finish(struct unwarp_recorder *recorder);

/* Finish, if that is still to do, and free the recorder. No other thread may be inside it. */
int unwarp_close(struct unwarp_recorder *recorder);

/* Finish a recording whose process died, into a new or empty folder. It is only read. */
int unwarp_recover(const char *recording, const char *output);

/* The place and the cause of this thread's latest failure. */
const char *unwarp_error(void);

/* Lockless: the reference clock in nanoseconds, ordered with the code around the call. */
int64_t unwarp_now(const struct unwarp_recorder *recorder);

/* What readers of the trace add to a reference time to get time since 1970. */
int64_t unwarp_epoch_offset(const struct unwarp_recorder *recorder);

/* Lockless: how many events have been dropped or overwritten so far. */
uint64_t unwarp_lost(const struct unwarp_recorder *recorder);

/* Lockless: sample the reference on this CPU now. Around a halt, that keeps the bounds narrow. */
int unwarp_sample(struct unwarp_recorder *recorder);

/* One kind of event. UNWARP_EVENT defines one. It must outlive the recorder it is declared in. */
struct unwarp_event {
    const char *name;
    const char *fields; /* "u32 id, string note"; u8-u64, i8-i64, f32, f64, string, bytes */

    /* The rest is the library's, and starts as zero. */
    struct unwarp_recorder *recorder;
    int enabled;
    uint32_t id, short_bytes;
};

/* Make an event known, and enable it. Until then, and after the close, it is disabled. */
int unwarp_declare(struct unwarp_recorder *recorder, struct unwarp_event *event);

/* Lockless: turn a declared event on or off. */
void unwarp_enable(struct unwarp_event *event, int enabled);

/* A counter outside the CPU. Zero in any member but the first two selects its default. */
struct unwarp_device_options {
    const char *name; /* letters, digits, '_' and '-' */
    double hz;
    uint32_t bits;                    /* 64 */
    double max_rate_error_ppm;        /* as for `unwarp sync` */
    double max_rate_change_ppb_per_s; /* as for `unwarp sync`; negative: the rate may jump */
};

/* The device lives as long as the recorder. Returns NULL on failure. */
struct unwarp_device *unwarp_add_device(struct unwarp_recorder *recorder,
                                        const struct unwarp_device_options *options);

/* Lockless: the device's counter read `ticks` between two results of unwarp_now(). */
int unwarp_add_sample(struct unwarp_device *device, uint64_t ticks, int64_t before_ns,
                      int64_t after_ns);

/* Lockless: call `read` between two reads of the reference, and add that sample. */
int unwarp_sample_device(struct unwarp_device *device, uint64_t (*read)(void *), void *context);

/*
 * Room for one event, for callers that lay out the payload themselves: the fields in order, in
 * native byte order and without padding; a string with its NUL; bytes after a 32-bit length.
 */
struct unwarp_reservation {
    unsigned char *payload;

    /* The rest is the library's. */
    void *record, *subbuffer;
    uint32_t header, bytes;
};

/*
 * Lockless: reserve `size` bytes for an event that happens now. After 0, fill the payload and
 * commit. -ENOBUFS (full), -EMSGSIZE (larger than a sub-buffer) and -ERANGE (a time that a trace
 * cannot hold) are counted as lost; -ESHUTDOWN (disabled or finished) is not.
 */
int unwarp_reserve(struct unwarp_event *event, size_t size, struct unwarp_reservation *room);

/* Lockless: the same at `time`: ticks of `device`, or with NULL, reference nanoseconds. */
int unwarp_reserve_at(struct unwarp_event *event, struct unwarp_device *device, uint64_t time,
                      size_t size, struct unwarp_reservation *room);

/* Lockless: from here on the event survives the death of the process. */
void unwarp_commit(const struct unwarp_reservation *room);

#ifdef __cplusplus
}
#endif

#include "unwarp_record_macros.h"

/*
 * At file scope: UNWARP_EVENT(identifier, "name in the trace", (type, field)...), with up to 16
 * fields. In a header that several files include, it is still one event.
 */
#define UNWARP_EVENT(event, ...) UNWARP_DEFINE_(event, __VA_ARGS__)

/* The `struct unwarp_event *` behind an identifier. */
#define UNWARP_HANDLE(event) (&unwarp_event_##event)
#define UNWARP_DECLARE(recorder, event) unwarp_declare(recorder, &unwarp_event_##event)

/*
 * Lockless: emit with one value for each field; unwarp_bytes_of(data, size) makes one of bytes.
 * A disabled event costs a load and a branch, and its arguments are not evaluated.
 */
#define UNWARP_EMIT(...) UNWARP_EMIT_NOW_(__VA_ARGS__, 0)
#define UNWARP_EMIT_AT(event, /* time_ns, values */...) UNWARP_CALL_(event, 1, NULL, __VA_ARGS__, 0)
#define UNWARP_EMIT_DEVICE(event, device, /* ticks, values */...) \
    UNWARP_CALL_(event, 1, device, __VA_ARGS__, 0)

#endif
