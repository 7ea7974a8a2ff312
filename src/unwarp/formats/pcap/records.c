/* Walk the records of a pcap file, or the blocks of a pcapng section. See `records.py`. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "formats/pcap/packet.h"

enum stop { END, FULL, DESCRIPTION, CUT, DAMAGE, TOO_SMALL, UNREADABLE };
enum block { INTERFACE = 1, OLD_PACKET = 2, SIMPLE = 3, STATISTICS = 5, PACKET = 6 };
enum { SECTION = 0x0a0d0d0a, BYTE_ORDER_MARK = 0x1a2b3c4d, FLAGS_OPTION = 2 };

struct walk {
    int64_t position, end, count, untimed;
    int64_t wanted;       /* an interface; or -1 for all of them, and a stop at each description */
    int64_t is_big, rate; /* a pcap's fractions in a second; 0 for pcapng */
    int64_t longest, digest_bytes, link_count;
};

struct window {
    int fd;
    uint8_t *data;
    int64_t capacity, begin, size;
};

/* Returns the file's bytes at an offset, or NULL if it has fewer. */
static const uint8_t *bytes_at(struct window *w, int64_t offset, int64_t size)
{
    if (offset < w->begin || offset + size > w->begin + w->size) {
        ssize_t got = 1;
        for (w->begin = offset, w->size = 0; w->size < size && got > 0; w->size += got) {
            do
                got = pread(w->fd, w->data + w->size, (size_t)(w->capacity - w->size),
                            offset + w->size);
            while (got < 0 && errno == EINTR);
            got = got < 0 ? 0 : got;
        }
        if (w->size < size)
            return NULL;
    }
    return w->data + (offset - w->begin);
}

static inline uint32_t word(const uint8_t *at, int64_t is_big)
{
    return is_big ? big32(at) : __builtin_bswap32(big32(at));
}

static inline uint32_t half(const uint8_t *at, int64_t is_big)
{
    return is_big ? big16(at) : __builtin_bswap16(big16(at));
}

static inline int64_t head_size(const struct walk *s)
{
    return s->rate ? 16 : 12;
}

/* A section's header says for itself how to read it. */
static inline int64_t order_of(const struct walk *s, const uint8_t *head)
{
    return !s->rate && big32(head) == SECTION ? big32(head + 8) == BYTE_ORDER_MARK : s->is_big;
}

/* Returns the size that a record's first bytes claim, or 0 if they start no record. */
static int64_t claimed_size(const struct walk *s, const uint8_t *head)
{
    if (s->rate) {
        uint32_t captured = word(head + 8, s->is_big), length = word(head + 12, s->is_big);
        int sound = length && captured <= length && captured <= s->longest;
        return sound && word(head + 4, s->is_big) <= s->rate ? 16 + (int64_t)captured : 0;
    }
    int64_t size = word(head + 4, order_of(s, head));
    return size >= 12 && size % 4 == 0 && size <= s->longest ? size : 0;
}

static void read_flags(struct captured *p, const uint8_t *block, int64_t is_big)
{
    for (int64_t at = 28 + (p->captured + 3) / 4 * 4; at + 12 <= p->size;) {
        uint32_t code = half(block + at, is_big), length = half(block + at + 2, is_big);
        if (code == FLAGS_OPTION && length == 4) {
            uint32_t direction = word(block + at + 4, is_big) & 3;
            p->way = direction == 1 ? WAY_RECEIVED : direction == 2 ? WAY_SENT : WAY_UNKNOWN;
        }
        at += 4 + (length + 3) / 4 * 4;
    }
}

/* Fills in a record's own header. Returns the packet's bytes, or NULL if they do not fit. */
static const uint8_t *frame(const struct walk *s, struct captured *p, const uint8_t *at)
{
    int64_t big = s->is_big;
    if (s->rate) {
        p->stamp = (uint64_t)word(at, big) * (uint64_t)s->rate + word(at + 4, big);
        p->captured = word(at + 8, big), p->length = word(at + 12, big);
        return at + 16;
    }
    if (p->size < 32)
        return NULL;
    p->interface = word(at, big) == PACKET ? word(at + 8, big) : half(at + 8, big);
    p->stamp = (uint64_t)word(at + 12, big) << 32 | word(at + 16, big);
    p->captured = word(at + 20, big), p->length = word(at + 24, big);
    if (p->captured > p->size - 32 || p->interface >= s->link_count)
        return NULL;
    read_flags(p, at, big);
    return at + 28;
}

/* Reads packets from `position` on, and leaves it at the record that stopped the walk. */
int64_t unwarp_pcap_walk(struct walk *s, int64_t fd, uint8_t *buffer, int64_t buffer_size,
                         const uint32_t *links, struct captured *out, int64_t capacity)
{
    struct window w = {(int)fd, buffer, buffer_size, 0, 0};
    for (int64_t size; s->position < s->end; s->position += size) {
        if (s->count == capacity)
            return FULL;
        if (s->end - s->position < head_size(s))
            return CUT;
        const uint8_t *at = bytes_at(&w, s->position, head_size(s));
        if (!at)
            return UNREADABLE;
        if (!(size = claimed_size(s, at)))
            return DAMAGE;
        if (size > s->end - s->position)
            return CUT;
        if (size > buffer_size)
            return TOO_SMALL;
        if (!(at = bytes_at(&w, s->position, size)))
            return UNREADABLE;
        if (!s->rate) {
            uint32_t type = word(at, s->is_big);
            if (word(at + size - 4, order_of(s, at)) != size)
                return DAMAGE;
            if (s->wanted < 0 && (type == SECTION || type == INTERFACE || type == STATISTICS))
                return DESCRIPTION;
            s->untimed += type == SIMPLE;
            if (type != PACKET && type != OLD_PACKET)
                continue;
        }
        struct captured *p = &out[s->count];
        *p = (struct captured){.offset = (uint64_t)s->position, .size = (uint32_t)size};
        const uint8_t *data = frame(s, p, at);
        if (!data)
            return DAMAGE;
        if (s->wanted == p->interface)
            unwarp_pcap_dissect(p, data, links[p->interface], (uint32_t)s->digest_bytes);
        s->count += s->wanted < 0 || s->wanted == p->interface;
    }
    return END;
}

/* Reads beside the window, so that a failed probe costs the search nothing. */
static int probe(int fd, int64_t offset, uint8_t *out, int64_t size)
{
    return pread(fd, out, (size_t)size, offset) == size;
}

/* Whether a pcap's records chain on from here, each within a day of the second given. */
static int chains(const struct walk *s, int fd, const uint8_t *head, int64_t at, int64_t second)
{
    uint8_t next[16];
    for (int links = 0; links < 3; links++, head = next) {
        int64_t size = claimed_size(s, head), own = word(head, s->is_big);
        if (!size || (second >= 0 && (own < second - 86400 || own > second + 86400)))
            return 0;
        at += size, second = own;
        if (at + 16 > s->end)
            return links || at == s->end;
        if (!probe(fd, at, next, 16))
            return 0;
    }
    return 1;
}

static int is_block(const struct walk *s, int fd, const uint8_t *head, int64_t at)
{
    uint8_t tail[4];
    int64_t size = claimed_size(s, head);
    uint32_t type = word(head, s->is_big);
    return size && (type == SECTION || (type >= INTERFACE && type <= PACKET)) &&
           at + size <= s->end && probe(fd, at + size - 4, tail, 4) && !memcmp(tail, head + 4, 4);
}

/* Returns the first sound record from `position` on, or `end`. `second` is the last one's. */
int64_t unwarp_pcap_resume(const struct walk *s, int64_t fd, uint8_t *buffer, int64_t buffer_size,
                           int64_t limit, int64_t second)
{
    struct window w = {(int)fd, buffer, buffer_size, 0, 0};
    for (int64_t at = s->position; at < limit && at + head_size(s) <= s->end; at++) {
        const uint8_t *head = bytes_at(&w, at, head_size(s));
        if (head && (s->rate ? chains(s, w.fd, head, at, second) : is_block(s, w.fd, head, at)))
            return at;
    }
    return limit;
}
