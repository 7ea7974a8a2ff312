/*
 * Frame the events of ring-buffer pages and give them times, or fill new pages with them.
 *
 * A page holds a start time, a length and events whose times are deltas. An event behind
 * damage has lost its time, so reading resumes at the next page.
 */
#include "formats/ftrace/plan.h"

enum { PADDING = 29, TIME_EXTEND = 30, TIME_STAMP = 31, DELTA_BITS = 27, STAMP_BITS = 59 };
#define LENGTH_MASK ((1u << 30) - 1)
#define MISSED_STORED (1u << 30)
#define MISSED_EVENTS (1u << 31)
#define LATEST_TICKS (UINT64_C(1) << 62)

/* What became of one page. `pages.py` mirrors both. */
enum state { SOUND, ZEROED, BAD_HEADER, BAD_RECORD, UNDECLARED, CUT };
struct report {
    int64_t state, position, lost /* -1: some */, first_event;
};

struct walk {
    int64_t big_endian, word_size, page_size;
    const int32_t *class_of_id; /* 65,536 entries; -1 where no format has the id */
    const struct plan *plans;
    const struct step *steps;
    const uint8_t *data;
    struct event *events;
    int64_t count;
};

static int fits(const struct walk *walk, const struct plan *plan, const uint8_t *record,
                int64_t size)
{
    if (size < plan->minimum_size)
        return 0;
    for (int32_t i = 0; plan->has_pointers && i < plan->step_count; i++) {
        struct span span = locate(&walk->steps[plan->first_step + i], record, size,
                                  walk->big_endian);
        if (span.offset + span.size > size)
            return 0;
    }
    return 1;
}

/*
 * Walk from `at` to `end`, of which only the bytes before `have` exist.
 *
 * An undeclared id is either a sound record or garbage that happens to parse. What follows
 * it is kept only if the records fill the page exactly and end by `next_ticks`, the start of
 * the next page, or, when that is unknown (0), if just one id is undeclared.
 */
static void walk_records(struct walk *walk, int64_t at, int64_t end, int64_t have, uint64_t ticks,
                         uint64_t next_ticks, struct report *report)
{
    const uint8_t *data = walk->data;
    int64_t big = walk->big_endian, limit = end < have ? end : have;
    int64_t trusted = -1, strange_id = 0, several_ids = 0, stamps = 0;
    while (at + 4 <= limit) {
        uint32_t header = (uint32_t)load(data + at, 4, big);
        uint32_t type = big ? header >> DELTA_BITS : header & 31;
        uint64_t delta = big ? header & ((1u << DELTA_BITS) - 1) : header >> 5;
        if (type == PADDING && !delta) {
            at = end;
            break;
        }
        stamps = type == TIME_STAMP ? stamps + 1 : 0; /* two in a row are erased bytes */
        if (at + 8 > limit || stamps > 1)
            break;
        uint64_t word = load(data + at + 4, 4, big);
        int64_t body = at + 4, size = 4 * type;
        if (type == TIME_STAMP) {
            delta = (ticks >> STAMP_BITS << STAMP_BITS | word << DELTA_BITS | delta) - ticks;
            size = 4;
        } else if (type == TIME_EXTEND) {
            delta |= word << DELTA_BITS;
            size = 4;
        } else if (type == PADDING) {
            size = (int64_t)word;
        } else if (!type) {
            body += 4;
            size = ((int64_t)word - 1) & ~INT64_C(3);
        }
        ticks += delta;
        if (size < (type < PADDING ? COMMON_BYTES : 4) || body + size > limit ||
            ticks >= LATEST_TICKS)
            break;
        if (type < PADDING) {
            int64_t id = (int64_t)load(data + body, 2, big), class_id = walk->class_of_id[id];
            if (class_id >= 0 ? !fits(walk, &walk->plans[class_id], data + body, size) : !id)
                break;
            if (class_id >= 0) {
                struct event *event = &walk->events[walk->count++];
                *event = event_at(ticks, (uint64_t)at);
                event->start = 8 * (uint64_t)body;
                event->size_bits = (uint32_t)(8 * size);
                event->class_id = (uint32_t)class_id;
            } else if (trusted < 0) {
                trusted = walk->count, strange_id = id, report->position = at;
            } else {
                several_ids |= id != strange_id;
            }
        }
        at = body + size;
    }
    if (trusted < 0) {
        report->state = at == end ? SOUND : have < end ? CUT : BAD_RECORD;
        report->position = at;
    } else if (at == end && (next_ticks ? ticks <= next_ticks : !several_ids)) {
        report->state = UNDECLARED;
    } else {
        report->state = BAD_RECORD;
        walk->count = trusted;
    }
}

static void walk_page(struct walk *walk, int64_t page, int64_t size, struct report *report)
{
    int64_t big = walk->big_endian, first = page + 8 + walk->word_size;
    int64_t next = page + walk->page_size, have = next < size ? next : size;
    *report = (struct report){CUT, page, 0, walk->count};
    if (first > have)
        return;
    uint64_t ticks = load(walk->data + page, 8, big);
    /* The kernel adds the flags as a signed int, so the upper half of a long means nothing. */
    uint32_t commit = (uint32_t)load(walk->data + page + 8, walk->word_size, big);
    int64_t end = first + (commit & LENGTH_MASK);
    report->state = ticks || commit ? BAD_HEADER : ZEROED;
    if (report->state == ZEROED || end > next || ticks >= LATEST_TICKS)
        return;
    if (commit & MISSED_EVENTS) {
        int stored = commit & MISSED_STORED && end + walk->word_size <= have;
        uint64_t lost = stored ? load(walk->data + end, walk->word_size, big) : 0;
        report->lost = lost && lost < UINT64_C(1) << 48 ? (int64_t)lost : -1;
    }
    uint64_t next_ticks = next + 8 <= size ? load(walk->data + next, 8, big) : 0;
    walk_records(walk, first, end, have, ticks, next_ticks, report);
}

/*
 * Return the number of events; `events` has room for one in every 12 bytes. Their offsets
 * count from `data`. There is a report for each page, the last of which may be partial.
 */
int64_t unwarp_ftrace_frame(const uint8_t *data, int64_t size, int64_t big_endian,
                            int64_t word_size, int64_t page_size, const int32_t *class_of_id,
                            const struct plan *plans, const struct step *steps,
                            struct event *events, struct report *reports)
{
    struct walk walk = {big_endian, word_size, page_size, class_of_id, plans, steps, data, events, 0};
    for (int64_t page = 0; page < size; page += page_size)
        walk_page(&walk, page, size, reports++);
    return walk.count;
}

static void store(uint8_t *at, uint64_t value, int64_t size, int64_t big_endian)
{
    value = big_endian ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
    memcpy(at, &value, (size_t)size);
}

/* Write a record's header, and its second word unless that belongs to the event. */
static uint8_t *put_header(uint8_t *at, uint64_t type, uint64_t delta, uint64_t word, int64_t big)
{
    delta &= (1u << DELTA_BITS) - 1;
    store(at, big ? type << DELTA_BITS | delta : delta << 5 | type, 4, big);
    store(at + 4, word, 4, big);
    return at + (type && type < PADDING ? 4 : 8);
}

/*
 * Fill pages with framed events, at their `time_ns`; the first page tells of `lost` events.
 * Returns how many were taken. `state` receives the number of pages, and keeps the last ticks.
 */
int64_t unwarp_ftrace_fill(const struct event *events, int64_t count, const struct packet *packets,
                           int64_t origin_ns, int64_t lost, int64_t big, int64_t word_size,
                           int64_t page_size, uint8_t *page, int64_t page_count, int64_t *state)
{
    const struct event *event = events, *end = events + count;
    for (state[0] = 0; state[0] < page_count && (event < end || lost); state[0]++) {
        uint8_t *first = page + 8 + word_size, *at = first;
        int64_t room = page_size - 8 - word_size * (lost > 0 ? 2 : 1);
        memset(page, 0, (size_t)page_size);
        state[1] = event < end ? event->time_ns - origin_ns : state[1];
        store(page, (uint64_t)state[1], 8, big);
        for (; event < end; event++) {
            uint64_t delta = (uint64_t)(event->time_ns - origin_ns - state[1]);
            int64_t size = event->size_bits / 8, is_long = size >= 4 * PADDING;
            int64_t is_late = delta >> DELTA_BITS != 0;
            if (delta >> STAMP_BITS || at - first + 8 * is_late + 4 + 4 * is_long + size > room)
                break;
            if (is_late)
                at = put_header(at, TIME_EXTEND, delta, delta >> DELTA_BITS, big), delta = 0;
            at = put_header(at, is_long ? 0 : (uint64_t)size / 4, delta, (uint64_t)size + 4, big);
            memcpy(at, (const uint8_t *)packets[event->packet].data + event->start / 8, (size_t)size);
            at += size, state[1] = event->time_ns - origin_ns;
        }
        uint64_t flags = !lost ? 0 : lost < 0 ? MISSED_EVENTS : MISSED_EVENTS | MISSED_STORED;
        store(page + 8, (uint64_t)(at - first) | flags, word_size, big);
        if (lost > 0)
            store(at, (uint64_t)lost, word_size, big);
        page += page_size, lost = 0;
    }
    return event - events;
}
