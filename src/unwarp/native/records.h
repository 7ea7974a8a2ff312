/* The two tables of a batch. `model.py` mirrors them and documents each member. */
#ifndef UNWARP_RECORDS_H
#define UNWARP_RECORDS_H

#include <stdint.h>

#define NO_TIME INT64_MIN

enum { EVENT_PLACED = 1, EVENT_EXCUSED = 2 };

struct event {
    int64_t time_ns, earliest_ns, latest_ns;
    uint64_t ticks, offset, start;
    uint32_t packet, class_id, size_bits;
    uint16_t header_bits;
    uint8_t timestamp_bits, flags;
};

enum { PACKET_CLOSES = 1, PACKET_DAMAGED = 2 };

struct packet {
    uint64_t data, first_bit, end_bit, preamble, preamble_bits;
    uint64_t offset, size, content_bits, begin_ticks, end_ticks;
    int64_t begin_ns, end_ns;
    uint64_t discarded, sequence, number;
    uint32_t file, stream, flags;
    uint8_t begin_bits, end_bits, discarded_bits, sequence_bits;
};

_Static_assert(sizeof(struct event) == 64, "model.EVENT must match");
_Static_assert(sizeof(struct packet) == 136, "model.PACKET must match");

#endif
