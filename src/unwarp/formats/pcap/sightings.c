/* Turn dissected packets into the sightings of `rules/sightings.py`, and keep the wanted ones. */
#include <string.h>

#include "formats/pcap/packet.h"

enum { FIN = 1, SYN = 2, PUSH = 8, DATAGRAM = 0x100, SLOT_BITS = 24 };
enum { KNOWS_ID = 1, KNOWS_TIME = 2, KNOWS_DIGEST = 4, FOR_MANY = 8, IS_REPEAT = 16 };

struct sighting {
    uint64_t digest, interface;
    uint32_t seq, ack, flags, window, flow, route, tcp_time, slot;
    uint16_t id;
    uint8_t ttl, way, marks, unused[3];
};

_Static_assert(sizeof(struct sighting) == 56, "sightings.SIGHTING must match");

static uint64_t address_hash(const uint8_t *address)
{
    uint64_t halves[2];
    memcpy(halves, address, 16);
    return mixed(mixed(halves[0]) ^ halves[1]);
}

/* Whether a segment's first byte has been passed before. `highest` holds, for each of the latest
 * flows, half of its hash and the end of what it has sent. */
static int is_repeat(const struct captured *p, uint64_t flow, uint64_t *highest, int64_t flows)
{
    uint64_t *own = &highest[flow % (uint64_t)flows], tag = flow >> 32 | 1;
    uint32_t behind = (uint32_t)*own - p->seq, end = p->seq + p->payload_length;
    /* No window is wider than 2^30, so what lies further back is a new connection. */
    int repeats = *own >> 32 == tag && behind && behind <= 1u << 30 && !(p->flags & SYN);
    if (!repeats || (int32_t)(end - (uint32_t)*own) > 0)
        *own = tag << 32 | end;
    return repeats && p->payload_length;
}

/* Returns how many were kept. `room` has a count for so many slots; with -1, all are kept. */
int64_t unwarp_pcap_sight(const struct captured *packets, int64_t count, uint64_t *highest,
                          int64_t flows, uint8_t *room, int64_t slots, int64_t *rows,
                          struct sighting *out)
{
    int64_t kept = 0;
    for (int64_t row = 0; row < count; row++) {
        const struct captured *p = &packets[row];
        if (p->kind == OTHER)
            continue;
        uint64_t from = address_hash(p->source), to = address_hash(p->destination);
        uint64_t ports = (uint64_t)p->source_port << 16 | p->dest_port;
        uint64_t flow = mixed(from + 3 * to + ports);
        if (from == to) /* on one host, only the ports tell the two ends apart */
            from = mixed(p->source_port), to = mixed(p->dest_port);
        struct sighting s = {
            .digest = p->digest, .interface = (uint64_t)p->interface << 32 | p->device,
            .tcp_time = p->tcp_time, .id = p->id,
            .flow = (uint32_t)flow, .route = ((uint32_t)mixed(from + to) & ~1u) | 2 | (from < to),
            .ttl = p->ttl, .way = p->way,
            .marks = (p->marks & HAS_ID ? KNOWS_ID : 0) | (p->marks & HAS_TIME ? KNOWS_TIME : 0) |
                     (p->marks & HAS_DIGEST ? KNOWS_DIGEST : 0) | (p->marks & TO_MANY ? FOR_MANY : 0),
        };
        if (p->kind == TCP) {
            /* Offload gives PSH and FIN to the last piece only, and it is the first that pairs. */
            s.flags = p->payload_length ? (p->flags | PUSH) & ~FIN : p->flags;
            s.seq = p->seq, s.ack = p->ack, s.window = p->window;
            s.marks |= is_repeat(p, flow, highest, flows) ? IS_REPEAT : 0;
        } else {
            s.seq = (uint32_t)p->digest, s.ack = (uint32_t)(p->digest >> 32);
            s.flags = DATAGRAM * p->kind, s.window = p->payload_length;
        }
        uint64_t hash = mixed((uint64_t)s.seq << 32 | s.ack) + (p->kind == TCP ? 0 : p->id);
        s.slot = (uint32_t)(mixed(hash) >> (64 - SLOT_BITS));
        if (slots < 0 || (s.slot < slots && room[s.slot] && room[s.slot]--))
            rows[kept] = row, out[kept++] = s;
    }
    return kept;
}
