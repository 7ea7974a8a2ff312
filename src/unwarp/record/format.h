/*
 * What the recorder stores, in the machine's byte order. Any change here needs a new version.
 *
 * While it runs, FOLDER/unwarp/unfinished/ holds
 *   buffers    the manifest, then a ring for each CPU: its head, its sub-buffers' heads, their data
 *   events     a line for each declared event: its name, a tab and its fields
 *   cpu-N      the sub-buffers drained from ring N, each after a struct drained
 *   device-N   a struct device_head, then its samples
 * The finished trace keeps FOLDER/unwarp/STREAM.samples: a struct samples_head, then its samples.
 */
#ifndef UNWARP_RECORD_FORMAT_H
#define UNWARP_RECORD_FORMAT_H

#include <stdatomic.h>
#include <stdint.h>

#define FORMAT_VERSION 1
#define BUFFERS_MAGIC "unwarpRB"
#define SAMPLES_MAGIC "unwarpCS"
#define BYTE_ORDER_MARK 0x01020304u
#define SIDE_FOLDER "unwarp"
#define UNFINISHED_FOLDER SIDE_FOLDER "/unfinished"

#define SECOND_NS 1000000000
#define NOT_CLOSED INT64_MAX

enum {
    MIN_SUBBUFFER_BYTES = 256,
    MAX_SUBBUFFER_BYTES = 8 << 20,
    MAX_SUBBUFFERS = 4096,
    MAX_CPUS = 8192,
    MAX_EVENT_CLASSES = 0xff00,
    MAX_DEVICES = 256,
    MANIFEST_BYTES = 4096,
};

struct format_tag {
    char magic[8];
    uint32_t version, byte_order;
};

/* What is stated about a counter. A rate limit of 0 leaves it to the clock engine's default. */
struct counter_limits {
    double hz, max_rate_error_ppm, max_rate_change_ppb_per_s, min_speed;
    int64_t read_ahead_ns; /* how old a reading may be at its place in the program */
};

struct manifest {
    struct format_tag tag;
    uint8_t trace_uuid[16], clock_uuid[16];
    char clock_name[16], hostname[72];
    int64_t epoch_offset_ns, opened_ns, closed_ns;
    struct counter_limits limits;
    uint32_t cpu_count, subbuffer_count, subbuffer_bytes, overwrite, fallback;

    /* These are here, and not in the process, so that a forked child shares them. */
    _Alignas(128) _Atomic uint64_t latest_ticks; /* the fallback's clock */
    _Alignas(128) _Atomic uint64_t explicit_count;
};

/* The counter read `ticks` between two reference times. */
struct sample {
    int64_t ticks, before_ns, after_ns;
    int64_t estimate_ns; /* in a finished trace: the time that it gives to `ticks` */
};

/* A ring's position is a sub-buffer's sequence number, a flag, and an offset in that sub-buffer. */
#define SEQUENCE_SHIFT 25
#define SEALED (UINT64_C(1) << 24)
#define OFFSET_MASK (SEALED - 1)

struct ring_head {
    _Alignas(128) _Atomic uint64_t position;
    _Alignas(128) _Atomic uint64_t discarded;
    _Atomic uint64_t sample_version; /* of the latest sample; odd while it is being replaced */
    _Atomic int64_t sample_ticks, sample_before_ns, sample_after_ns;
    _Atomic uint64_t sample_stale; /* real time has passed, whatever the counter says */
};

/* A sub-buffer's state is the sequence number that it holds, or last held with one of these. */
#define FREE (UINT64_C(1) << 63)
#define CLEARING (UINT64_C(1) << 62)

/* `committed` counts the bytes of this use in its low bits, and the events of all uses above. */
#define ONE_EVENT (UINT64_C(1) << 24)

struct subbuffer_head {
    _Alignas(64) _Atomic uint64_t state;
    _Atomic uint64_t committed;
    _Atomic uint64_t sample_due;  /* in ticks; 0 until a sample record is committed here */
    _Atomic uint64_t used_bytes;  /* 0 until it is closed */
    _Atomic uint64_t discarded;   /* the ring's count when it was closed */
    _Atomic uint64_t overwritten; /* the events of its earlier uses, in overwrite mode */
};

struct drained {
    uint64_t sequence, used_bytes, discarded;
};

/*
 * A record starts at a multiple of 4 with a 32-bit header: a 5-bit tag under a 27-bit value.
 * Free space is zero. A writer first stores a pending header, then the rest, then the final
 * header. So a dead writer leaves either zeros or a known size, and later records can be found.
 */
enum {
    TAG_BITS = 5,
    TAG_MASK = 31,
    TIME_BITS = 27,
    TAG_PENDING = 0,         /* value: the record's size */
    TAG_FIRST_SHORT = 1,     /* plus the id of a fixed-size event; value: the counter's low bits */
    TAG_PENDING_SAMPLE = 29, /* value: the record's size */
    TAG_SAMPLE = 30,         /* value: the record's size; a struct sample_record follows */
    TAG_LONG = 31,           /* value: the record's size; a struct long_record follows */
    SHORT_CLASSES = TAG_PENDING_SAMPLE - TAG_FIRST_SHORT,
};

/* A short record lies less than this many ticks after a sample record of its sub-buffer. */
#define MAX_SHORT_SPAN (UINT64_C(1) << (TIME_BITS - 2))

enum { DOMAIN_COUNTER, DOMAIN_EXPLICIT, DOMAIN_FIRST_DEVICE };

struct __attribute__((packed)) long_record {
    uint16_t id, domain;
    uint64_t time;
    /* The fallback's clock, a count of explicit events, or when a device's event was handed in. */
    uint64_t order;
};

struct __attribute__((packed)) sample_record {
    uint64_t ticks;
    int64_t sample_ticks, before_ns, after_ns; /* the previous sample again, if that is recent */
};

enum {
    SHORT_HEADER_BYTES = sizeof(uint32_t),
    LONG_HEADER_BYTES = sizeof(uint32_t) + sizeof(struct long_record),
    SAMPLE_RECORD_BYTES = sizeof(uint32_t) + sizeof(struct sample_record),
};

/* Its size is a multiple of a sample's, so that a full disk never cuts a sample in two. */
struct device_head {
    char name[80];
    struct counter_limits limits;
    uint64_t bits;
};

/* Ticks in this file count from its first sample. `formats/ctf/recording.py` mirrors it. */
struct samples_head {
    struct format_tag tag;
    struct counter_limits limits;
    int64_t earliest_ns, latest_ns; /* every event of the stream happened between these */
    int64_t slack_ns;               /* the most that a time was raised to keep the order */
    int64_t resets;                 /* of a device's counter, before this stream */
};

_Static_assert(sizeof(struct manifest) == 512, "the stored layout must not change");
_Static_assert(sizeof(struct device_head) == 4 * sizeof(struct sample), "see above");
_Static_assert(sizeof(struct samples_head) == 88, "the stored layout must not change");
_Static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "signal handlers need lock-free 64-bit atomics");

static inline uint32_t padded(uint32_t bytes) { return (bytes + 3) & ~3u; }

static inline int geometry_is_valid(const struct manifest *manifest)
{
    uint32_t count = manifest->subbuffer_count, bytes = manifest->subbuffer_bytes;
    return count >= 2 && count <= MAX_SUBBUFFERS && !(count & (count - 1)) &&
           bytes >= MIN_SUBBUFFER_BYTES && bytes <= MAX_SUBBUFFER_BYTES && bytes % 8 == 0 &&
           manifest->cpu_count >= 1 && manifest->cpu_count <= MAX_CPUS;
}

/* The largest event that fits in a new sub-buffer after its sample. */
static inline uint32_t max_payload_bytes(const struct manifest *manifest)
{
    return manifest->subbuffer_bytes - SAMPLE_RECORD_BYTES - LONG_HEADER_BYTES - 4;
}

static inline uint64_t ring_heads_bytes(const struct manifest *manifest)
{
    return sizeof(struct ring_head) + manifest->subbuffer_count * sizeof(struct subbuffer_head);
}

/* Where a CPU's ring starts in `buffers`. The ring after the last would start at the file's end. */
static inline uint64_t ring_offset(const struct manifest *manifest, uint32_t cpu)
{
    uint64_t data_bytes = (uint64_t)manifest->subbuffer_count * manifest->subbuffer_bytes;
    return MANIFEST_BYTES + cpu * ((ring_heads_bytes(manifest) + data_bytes + 4095) / 4096 * 4096);
}

/* The last reference time that readers can still add the epoch offset to. */
static inline int64_t last_time_ns(const struct manifest *manifest)
{
    int64_t offset_ns = manifest->epoch_offset_ns;
    return INT64_MAX - SECOND_NS - (offset_ns > 0 ? offset_ns : 0);
}

static inline int sample_is_valid(const struct sample *sample, const struct manifest *manifest)
{
    return sample->before_ns >= 0 && sample->after_ns >= sample->before_ns &&
           sample->after_ns <= last_time_ns(manifest);
}

#endif
