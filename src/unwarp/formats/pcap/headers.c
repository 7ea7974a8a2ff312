/* Read a packet's link, IP and transport headers. A packet that is cut or odd stays OTHER. */
#include <string.h>

#include "formats/pcap/packet.h"

enum link { /* as tcpdump.org numbers them; 12 and 14 are RAW as two systems once wrote it */
    NULL_LINK = 0, ETHERNET = 1, OLD_RAW = 12, OPENBSD_RAW = 14, RAW = 101, LOOP = 108,
    COOKED = 113, RAW_IPV4 = 228, RAW_IPV6 = 229, COOKED_2 = 276,
};
enum { PACKET_HOST = 0, PACKET_OUTGOING = 4, PACKET_OTHERHOST = 3 };

static uint64_t digest_of(const uint8_t *data, int64_t size, uint64_t digest)
{
    for (int64_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        memcpy(&word, data + at, size - at < 8 ? (size_t)(size - at) : 8);
        digest = mixed(digest ^ word) + 1;
    }
    return digest;
}

static void note_cooked(struct captured *p, unsigned type)
{
    if (type != PACKET_OTHERHOST && type <= PACKET_OUTGOING)
        p->way = type == PACKET_OUTGOING ? WAY_SENT : WAY_RECEIVED;
    if (type != PACKET_HOST && type < PACKET_OTHERHOST)
        p->marks |= TO_MANY;
}

/* Returns where the IP header starts, or -1. */
static int64_t link_header(struct captured *p, const uint8_t *data, int64_t size, uint32_t link)
{
    int64_t at, type_at;
    switch (link) {
    case RAW: case OLD_RAW: case OPENBSD_RAW: case RAW_IPV4: case RAW_IPV6:
        return 0;
    case NULL_LINK: case LOOP:
        return 4;
    case ETHERNET: at = 14, type_at = 12; break;
    case COOKED: at = 16, type_at = 14; break;
    case COOKED_2: at = 20, type_at = 0; break;
    default:
        return -1;
    }
    if (size < at)
        return -1;
    if (link == ETHERNET && data[0] & 1)
        p->marks |= TO_MANY;
    if (link != ETHERNET)
        note_cooked(p, link == COOKED ? big16(data) : data[10]);
    if (link == COOKED_2)
        p->device = big32(data + 4);
    uint16_t type = big16(data + type_at);
    for (; (type == 0x8100 || type == 0x88a8 || type == 0x9100) && at + 4 <= size; at += 4)
        type = big16(data + at + 2);
    return type == 0x0800 || type == 0x86dd ? at : -1;
}

/* What follows the IP header: where, by which protocol, and how long it was on the wire. */
struct upper {
    int64_t at, length;
    int protocol;
};

static struct upper ipv4(struct captured *p, const uint8_t *ip, int64_t wire)
{
    int64_t header = 4 * (ip[0] & 15), total = big16(ip + 2);
    memcpy(p->source, ip + 12, 4), memcpy(p->destination, ip + 16, 4);
    p->id = big16(ip + 4), p->ttl = ip[8];
    p->marks |= HAS_ID | (ip[16] >= 224 ? TO_MANY : 0);
    if (header < 20 || big16(ip + 6) & 0x1fff) /* a later fragment has no header of its own */
        return (struct upper){0};
    /* Offload may leave the length to the card. */
    return (struct upper){header, (total ? total : wire) - header, ip[9]};
}

static struct upper ipv6(struct captured *p, const uint8_t *ip, int64_t size, int64_t wire)
{
    int64_t at = 40, total = big16(ip + 4) ? 40 + big16(ip + 4) : wire;
    int next = ip[6];
    memcpy(p->source, ip + 8, 16), memcpy(p->destination, ip + 24, 16);
    p->ttl = ip[7];
    p->marks |= IS_IPV6 | (ip[24] == 0xff ? TO_MANY : 0);
    while (next == 0 || next == 43 || next == 44 || next == 60) { /* extension headers */
        if (at + 8 > size || (next == 44 && big16(ip + at + 2) >> 3))
            return (struct upper){0};
        int64_t length = next == 44 ? 8 : 8 + 8 * ip[at + 1];
        next = ip[at], at += length;
    }
    return (struct upper){at, total - at, next};
}

static void tcp(struct captured *p, const uint8_t *data, int64_t size, int64_t length)
{
    int64_t header = 4 * (data[12] >> 4), seen = header < size ? header : size;
    if (header < 20 || header > length)
        return;
    p->kind = TCP, p->payload_length = (uint32_t)(length - header);
    p->seq = big32(data + 4), p->ack = big32(data + 8);
    p->flags = data[13], p->window = big16(data + 14);
    for (int64_t at = 20; at + 10 <= seen && data[at]; at += data[at] == 1 ? 1 : data[at + 1]) {
        if (data[at] == 8 && data[at + 1] == 10)
            p->tcp_time = big32(data + at + 2), p->marks |= HAS_TIME;
        if (data[at] != 1 && data[at + 1] < 2)
            break;
    }
    if (p->payload_length >= 8 && header + 8 <= size)
        p->digest = digest_of(data + header, 8, 0), p->marks |= HAS_DIGEST;
}

void unwarp_pcap_dissect(struct captured *p, const uint8_t *data, uint32_t link,
                         uint32_t digest_bytes)
{
    int64_t at = link_header(p, data, p->captured, link);
    int64_t size = p->captured - at, wire = p->length - at;
    if (at < 0 || size < 20)
        return;
    const uint8_t *ip = data + at;
    struct upper upper = {0};
    if (ip[0] >> 4 == 4)
        upper = ipv4(p, ip, wire);
    else if (ip[0] >> 4 == 6 && size >= 40)
        upper = ipv6(p, ip, size, wire);
    size = size < upper.at + upper.length ? size : upper.at + upper.length; /* less any padding */
    if (!upper.at || size - upper.at < (upper.protocol == 6 ? 20 : 8))
        return;
    const uint8_t *head = ip + upper.at;
    int64_t digested = (size < digest_bytes ? size : digest_bytes) - upper.at - 8;
    if (upper.protocol == 6 || upper.protocol == 17)
        p->source_port = big16(head), p->dest_port = big16(head + 2);
    if (upper.protocol == 6) {
        tcp(p, head, size - upper.at, upper.length);
    } else if (upper.protocol == 17) {
        p->kind = UDP;
        p->payload_length = big16(head + 4) >= 8 ? big16(head + 4) - 8u : 0;
        p->digest = digest_of(head + 8, digested, 0);
    } else if (upper.protocol == 1 || upper.protocol == 58) {
        p->kind = ICMP, p->payload_length = (uint32_t)(upper.length - 8);
        p->type = head[0], p->code = head[1], p->seq = big16(head + 6);
        /* Address translation rewrites the checksum and an echo's identifier. */
        p->digest = digest_of(head + 8, digested, (uint64_t)big16(head) << 16 | p->seq);
    }
}
