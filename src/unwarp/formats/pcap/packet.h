/* One captured packet. `records.py` mirrors this structure. */
#ifndef UNWARP_PCAP_PACKET_H
#define UNWARP_PCAP_PACKET_H

#include <stdint.h>

enum kind { OTHER, TCP, UDP, ICMP };
enum way { WAY_UNKNOWN, WAY_SENT, WAY_RECEIVED };
enum mark { HAS_ID = 1, HAS_TIME = 2, HAS_DIGEST = 4, TO_MANY = 8, IS_IPV6 = 16 };

struct captured {
    uint64_t offset, stamp; /* of its record; the stamp counts its interface's units */
    uint64_t digest;        /* of a datagram's payload; of a segment's, the first 8 bytes */
    uint8_t source[16], destination[16];
    uint32_t size;             /* of its record */
    uint32_t length, captured; /* of the packet */
    uint32_t interface, device; /* in its section; and in the kernel, if the link header says */
    uint32_t payload_length, seq, ack, tcp_time;
    uint16_t source_port, dest_port, window, id;
    uint8_t kind, way, marks, ttl, flags, type, code, unused[5];
};

_Static_assert(sizeof(struct captured) == 112, "records.CAPTURED must match");

/* Fills in all that the headers say. `digest_bytes` counts from the start of the IP header. */
void unwarp_pcap_dissect(struct captured *p, const uint8_t *data, uint32_t link,
                         uint32_t digest_bytes);

static inline uint16_t big16(const uint8_t *at)
{
    return (uint16_t)(at[0] << 8 | at[1]);
}

static inline uint32_t big32(const uint8_t *at)
{
    return (uint32_t)big16(at) << 16 | big16(at + 2);
}

/* The finaliser of SplitMix64: every bit of the input reaches every bit of the result. */
static inline uint64_t mixed(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

#endif
