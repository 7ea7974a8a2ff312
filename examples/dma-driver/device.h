/* A simulated DMA engine with a clock of its own: nominally 125 MHz, 32 bits, fast and wandering. */
#ifndef DEVICE_H
#define DEVICE_H

#include <stdint.h>

#define DEVICE_HZ 125e6
#define DEVICE_BITS 32

/* What the device writes back when a transfer is done. */
struct completion {
    uint32_t id, bytes;
    uint32_t start_ticks, done_ticks;
    int64_t true_start_ns, true_done_ns; /* only a simulation knows these */
};

void device_power_on(void);

/* Read the counter register, which takes a round trip over the bus. */
uint64_t device_read_counter(void *unused);

/* Run one transfer, and wait for it. */
struct completion device_transfer(uint32_t id, uint32_t bytes);

#endif
