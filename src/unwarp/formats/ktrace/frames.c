/* Find the records of a ktrace file, and stamp them anew. `frames.py` explains the method. */
#include <string.h>

#include "ktrace.h"

enum { DROP = 0x8000, VERSIONED = 0x4000, LARGEST_ID = 1 << 24, LARGEST_ERRNO = 4095 };
enum { MISFIT = -1, POSSIBLE = 0, FITS = 1, NAMES_THE_SYSTEM = 16 };
#define LAST_SECOND (INT64_C(1) << 33)  /* the year 2242 */
#define FIRST_USUAL_NS (100000000 * SECOND) /* 1973; a machine without a calendar starts earlier */
#define NEARBY_NS (3600 * SECOND)
#define WRITING_NS (SECOND / 100)

struct walk {
    int64_t position; /* in the file */
    int64_t lost;     /* whether the bytes just before it were damage */
    int64_t last_ns;  /* of the last record kept */
    int64_t wanted;   /* bytes from `position` on that the next call needs; 0 for no more */
};

static int64_t field(struct bytes record, struct span span)
{
    return signed_at(record, span.at, span.size);
}

static int64_t least_payload(const struct layout *layout, int kind)
{
    switch (kind) {
    case KIND_CALL: return counts_arguments(layout) ? layout->word : 8;
    case KIND_RETURN: case KIND_IO: case KIND_SWITCH: case KIND_DESCRIPTOR: return 8;
    case KIND_SIGNAL: return 2 * layout->word + 8;
    case KIND_ABI_FLAGS: case KIND_FAULT_END: return 4;
    case KIND_USER: return 20;
    case KIND_STRUCT_ARRAY: return layout->word;
    case KIND_FAULT: return layout->word + 4;
    case KIND_PLEDGE: return 16;
    case KIND_PIN: return 8 + layout->word;
    default: return 0;
    }
}

static bool read_version(const struct layout *layout, int which, struct bytes record,
                         struct frame *frame)
{
    const struct header *header = &layout->headers[which];
    if (record.size < header->size)
        return false;
    uint64_t type = unsigned_at(record, header->type.at, header->type.size);
    bool start = layout->system == OPENBSD && !memcmp(record.data, "KTR", 4);
    bool drop = layout->system == FREEBSD && type & DROP;
    if (layout->system == FREEBSD) {
        if (!(type & VERSIONED) != !header->version)
            return false;
        type &= VERSIONED - 1;
    }
    if (!start && (!type || type >= VERSIONED))
        return false;
    if (field(record, header->stated_version) != header->version)
        return false;
    int64_t length = field(record, header->length), pid = field(record, header->pid);
    if (length < 0 || length > layout->longest_payload || pid < -1 || pid >= LARGEST_ID)
        return false;
    int64_t seconds = field(record, header->seconds), fraction = field(record, header->fraction);
    if (seconds < 0 || seconds >= LAST_SECOND || fraction < 0 || fraction >= SECOND ||
        fraction * header->tick_ns >= SECOND || !(seconds | fraction))
        return false;

    int64_t thread = field(record, header->thread);
    if (layout->system == FREEBSD && !header->version && (thread < 0 || thread >= LARGEST_ID))
        thread = 0; /* early kernels left a pointer there */
    type = start ? TYPE_START : type;
    int kind = type < TYPES ? layout->kinds[type] : KIND_UNKNOWN;
    *frame = (struct frame){
        .time_ns = seconds * SECOND + fraction * header->tick_ns,
        .pid = (int32_t)pid,
        .thread = (int32_t)thread,
        .cpu = header->cpu.size ? (int32_t)field(record, header->cpu) : -1,
        .size = header->size + (int32_t)length,
        .type = (uint16_t)type,
        .header = (uint8_t)which,
        .kind = (uint8_t)(length < least_payload(layout, kind) ? KIND_UNKNOWN : kind),
        .flags = drop ? FRAME_DROP : 0,
    };
    return true;
}

/* Whether a sound header starts `record`. Its payload need not be there. */
static bool read_header(const struct layout *layout, struct bytes record, struct frame *frame)
{
    for (int which = 0; which < layout->header_count; which++)
        if (read_version(layout, which, record, frame))
            return true;
    return false;
}

static int fit_of_call(const struct layout *layout, struct bytes call)
{
    int word;
    int64_t size = arguments_of(layout, call, &word).size;
    if (counts_arguments(layout))
        return size == signed_at(call, 2, 2) * word && call.size == layout->word + size ? FITS
                                                                                        : MISFIT;
    if (size != signed_at(call, 4, 4) || size % word)
        return MISFIT;
    bool sysctl = layout->system != NETBSD && signed_at(call, 0, 4) == 202; /* appends its name */
    return call.size == 8 + size || sysctl ? FITS : MISFIT;
}

static int fit_of_return(const struct layout *layout, struct bytes result)
{
    int64_t error = signed_at(result, 4, 4), values = result.size - 8, word = layout->word;
    if (error > LARGEST_ERRNO || error < -LARGEST_ERRNO)
        return MISFIT;
    switch (layout->system) {
    case NETBSD: return values == 2 * word ? FITS : values == word ? POSSIBLE : MISFIT;
    case EARLY_OPENBSD: return values == 4 ? FITS : values == word ? POSSIBLE : MISFIT;
    case OPENBSD:
        return values == (error ? 0 : word) ? FITS
               : values == 0 || values == word || values == 8 ? POSSIBLE : MISFIT;
    default: return values == word ? FITS : values == 4 ? POSSIBLE : MISFIT;
    }
}

/* How well a payload suits its type in this layout. */
static int fit_of(const struct layout *layout, const struct frame *frame, struct bytes payload)
{
    switch (frame->kind) {
    case KIND_CALL: return fit_of_call(layout, payload);
    case KIND_RETURN: return fit_of_return(layout, payload);
    case KIND_ABI_NAME:
        if (starts_with(payload, layout->system == NETBSD ? "netbsd" : "native"))
            return NAMES_THE_SYSTEM;
        /* fall through */
    case KIND_PATH:
        return before_nul(payload).size + 1 < payload.size ? MISFIT
               : payload.size && frame->kind == KIND_PATH ? FITS : POSSIBLE;
    case KIND_IO: return unsigned_at(payload, 4, 4) <= 1 ? FITS : MISFIT;
    case KIND_SWITCH: return payload.size == 8 || payload.size == 16 ? FITS : MISFIT;
    case KIND_SIGNAL: return unsigned_at(payload, 0, 4) - 1 < 128 ? FITS : MISFIT;
    case KIND_ABI_FLAGS: return payload.size == 4 ? FITS : MISFIT;
    case KIND_EMPTY: return payload.size ? MISFIT : FITS;
    case KIND_UNKNOWN:
        return frame->type >= TYPES || layout->kinds[frame->type] ? MISFIT : POSSIBLE;
    default: return POSSIBLE;
    }
}

/* What speaks for this layout rather than another that frames the record too. */
static int8_t evidence_of(const struct layout *layout, const struct frame *frame,
                          struct bytes record, int fit)
{
    const struct header *header = &layout->headers[frame->header];
    bool pointer = !header->thread.size && layout->word == 4 &&
                   unsigned_at(record, 40, 4) >= LARGEST_ID;
    bool thread = layout->system == FREEBSD && frame->thread > 0 && frame->thread < LARGEST_ID;
    bool versioned = header->version > 0;
    return (int8_t)(4 * fit + 2 * (frame->kind != KIND_UNKNOWN) + pointer + thread + 2 * versioned +
                    2 * (frame->time_ns >= FIRST_USUAL_NS) + 2 * (frame->time_ns % SECOND != 0));
}

/* The number of a call or return, or whether a switch is away from the thread. */
static int32_t code_of(const struct layout *layout, int kind, struct bytes payload)
{
    if (kind == KIND_SWITCH || (kind == KIND_CALL && !counts_arguments(layout)))
        return (int32_t)signed_at(payload, 0, 4);
    if (kind == KIND_RETURN && layout->system == OPENBSD && unsigned_at(payload, 0, 4) <= 0xffff)
        return (int32_t)signed_at(payload, 0, 4); /* the first kernels with START kept a short */
    return kind == KIND_CALL || kind == KIND_RETURN ? (int32_t)signed_at(payload, 0, 2) : 0;
}

/* Whether damage that destroyed the next header seems to have begun by this one's time. */
static bool time_is_doubtful(const struct header *header, const struct frame *frame,
                             struct bytes record)
{
    if (frame->type == TYPE_START)
        return false;
    if (frame->thread < 0 || frame->thread >= LARGEST_ID)
        return true;
    for (int64_t at = header->fraction.at + header->fraction.size; at < record.size; at++)
        if (record.data[at])
            return false;
    return true;
}

struct candidate {
    struct frame frame;
    bool whole, followed; /* by a sound header, or by the end of the file */
    bool intact;          /* its payload fits its type, and nothing casts doubt on its time */
    bool named;           /* by a process, as the kernel's records are */
};

enum { NOTHING, FOUND, NEEDS_MORE };

/* Look for a record at the start of `rest`. `final`: the file ends where `rest` does. */
static int examine(const struct layout *layout, struct bytes rest, bool final, struct candidate *it)
{
    struct frame *frame = &it->frame, next;
    frame->size = 0;
    if (!final && rest.size < LONGEST_HEADER)
        return NEEDS_MORE;
    if (!read_header(layout, rest, frame))
        return NOTHING;
    if (!final && rest.size < frame->size + LONGEST_HEADER)
        return NEEDS_MORE;
    const struct header *header = &layout->headers[frame->header];
    struct bytes record = slice(rest, 0, frame->size), payload = after(record, header->size);
    it->whole = record.size == frame->size;
    int fit = it->whole ? fit_of(layout, frame, payload) : MISFIT;
    it->followed = rest.size == frame->size || read_header(layout, after(rest, frame->size), &next);
    it->intact = fit != MISFIT && (it->followed || !time_is_doubtful(header, frame, record));
    it->named = frame->type == TYPE_START ||
                (frame->pid > 0 && record.data[header->comm.at] >= ' ');
    frame->code = code_of(layout, frame->kind, payload);
    frame->evidence = evidence_of(layout, frame, record, fit);
    return FOUND;
}

/* Whether a record found by searching, and not by its predecessor's length, is believed. */
static bool resumes(const struct candidate *it, int64_t last_ns)
{
    int64_t apart_ns = it->frame.time_ns - last_ns;
    bool nearby = last_ns && apart_ns < NEARBY_NS && apart_ns > -NEARBY_NS;
    return it->intact && it->named && (it->followed || nearby);
}

/* The first place from `at` on that may start a record of a type in use, or is too near the end
 * of `rest` to tell. Detection searches with every layout, so this loop has to be tight. */
static int64_t next_chance(const struct layout *layout, struct bytes rest, int64_t at, int64_t end)
{
    struct span type = layout->headers[0].type;
    const int low = type.at + (rest.big_endian ? type.size - 1 : 0);
    const int high = low + (rest.big_endian ? -1 : 1);
    const bool starts = layout->system == OPENBSD;
    end = end < rest.size - LONGEST_HEADER ? end : rest.size - LONGEST_HEADER;
    for (; at < end; at++) {
        const uint8_t *p = rest.data + at;
        if (((p[low] - 1u < TYPES - 1) & !(p[high] & 0x3f)) | (starts & (p[0] == 'K')))
            break;
    }
    return at;
}

/* Search a suspect record for the start of another, which would show its length to be wrong.
 * Leaves in `at` where that is, or else how many bytes are needed. */
static int search_inside(const struct layout *layout, struct bytes rest, bool final,
                         const struct frame *host, int64_t *at)
{
    for (*at = 1; *at < host->size && *at < rest.size;
         *at = next_chance(layout, rest, *at + 1, host->size)) {
        struct candidate it;
        int outcome = examine(layout, after(rest, *at), final, &it);
        if (outcome == NEEDS_MORE)
            *at += it.frame.size + LONGEST_HEADER;
        if (outcome == NEEDS_MORE)
            return outcome;
        /* A process may read or write a trace. Those records are older than the I/O. */
        if (outcome == FOUND && resumes(&it, host->time_ns) &&
            (host->kind != KIND_IO || it.frame.time_ns >= host->time_ns - WRITING_NS))
            return FOUND;
    }
    return NOTHING;
}

/* Frame records from `walk->position` on. `data` holds the file from `base`. Returns a count. */
int64_t unwarp_ktrace_frame(const struct layout *layout, const uint8_t *data, int64_t size,
                            int64_t base, int64_t final, struct walk *walk, struct frame *frames,
                            int64_t capacity)
{
    const struct bytes window = {data, size, layout->big_endian};
    int64_t count = 0;
    walk->wanted = LONGEST_HEADER;
    while (count < capacity) {
        struct bytes rest = after(window, walk->position - base);
        if (final && !rest.size) {
            walk->wanted = 0;
            break;
        }
        struct candidate it;
        int outcome = examine(layout, rest, final, &it);
        if (outcome == NEEDS_MORE) {
            walk->wanted = it.frame.size + LONGEST_HEADER;
            break;
        }
        int64_t advance = it.frame.size;
        bool keep = outcome == FOUND && (!walk->lost || resumes(&it, walk->last_ns));
        if (!keep) {
            advance = next_chance(layout, rest, 1, rest.size);
        } else if (!it.followed || !it.intact) {
            outcome = search_inside(layout, rest, final, &it.frame, &advance);
            if (outcome == NEEDS_MORE) {
                walk->wanted = advance;
                break;
            }
            keep = outcome == NOTHING && (it.followed || it.intact);
        }
        if (keep) {
            it.frame.offset = walk->position;
            walk->last_ns = it.frame.time_ns;
            frames[count++] = it.frame;
        }
        walk->position += advance;
        walk->lost = !keep;
    }
    return count;
}

/* The size that the header at the start of `data` claims for its record; 0 if it is unsound. */
int64_t unwarp_ktrace_claim(const struct layout *layout, const uint8_t *data, int64_t size)
{
    struct frame frame;
    return read_header(layout, (struct bytes){data, size, layout->big_endian}, &frame) ? frame.size
                                                                                       : 0;
}

static void store(uint8_t *record, struct span span, bool big_endian, uint64_t value)
{
    for (int i = 0; i < span.size; i++)
        record[span.at + (big_endian ? span.size - 1 - i : i)] = (uint8_t)(value >> 8 * i);
}

enum { COPIED, OUTSIDE, UNSOUND, TIME_DOES_NOT_FIT };

/* Copy the records at `offsets` to `out`, each with its new time. `data` holds the file from
 * `base`. Returns how many were copied; `result` gets their bytes, and why the next was not. */
int64_t unwarp_ktrace_copy(const struct layout *layout, const uint8_t *data, int64_t size,
                           int64_t base, const int64_t *offsets, const int64_t *times_ns,
                           int64_t count, uint8_t *out, int64_t capacity, int64_t result[2])
{
    const struct bytes window = {data, size, layout->big_endian};
    int64_t done = 0, used = 0;
    for (result[1] = COPIED; done < count; done++) {
        struct frame frame;
        struct bytes rest = after(window, offsets[done] - base);
        if (!read_header(layout, rest, &frame)) {
            result[1] = rest.size < LONGEST_HEADER ? OUTSIDE : UNSOUND;
            break;
        }
        const struct header *header = &layout->headers[frame.header];
        int64_t seconds = times_ns[done] / SECOND;
        if (times_ns[done] < header->tick_ns ||
            seconds >= (header->seconds.size == 4 ? INT64_C(1) << 31 : LAST_SECOND))
            result[1] = TIME_DOES_NOT_FIT;
        if (frame.size > rest.size)
            result[1] = OUTSIDE;
        if (result[1] != COPIED || frame.size > capacity - used)
            break;
        memcpy(out + used, rest.data, (size_t)frame.size);
        store(out + used, header->seconds, layout->big_endian, (uint64_t)seconds);
        store(out + used, header->fraction, layout->big_endian,
              (uint64_t)(times_ns[done] % SECOND / header->tick_ns));
        used += frame.size;
    }
    result[0] = used;
    return done;
}
