#define _POSIX_C_SOURCE 200809L
#include "device.h"

#include <math.h>
#include <time.h>

static int64_t powered_on_ns;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static int64_t wait_ns(int64_t duration_ns)
{
    int64_t start_ns = now_ns(), time_ns;
    while ((time_ns = now_ns()) - start_ns < duration_ns)
        continue;
    return time_ns;
}

/* 37 ppm fast, with a wander of 2 ppm over 13 s. It wraps half a second after power-on. */
static uint32_t counter_at(int64_t time_ns)
{
    double seconds = (double)(time_ns - powered_on_ns) / 1e9, turn = 6.283185307179586 / 13;
    double counted = seconds * (1 + 37e-6) + 2e-6 / turn * sin(turn * seconds);
    return (uint32_t)((uint64_t)(counted * DEVICE_HZ) - (uint64_t)(DEVICE_HZ / 2));
}

void device_power_on(void) { powered_on_ns = now_ns(); }

uint64_t device_read_counter(void *unused)
{
    (void)unused;
    uint32_t ticks = counter_at(wait_ns(300));
    wait_ns(300);
    return ticks;
}

struct completion device_transfer(uint32_t id, uint32_t bytes)
{
    int64_t start_ns = wait_ns(3000), done_ns = wait_ns(2000 + bytes);
    wait_ns(3000);
    return (struct completion){id,       bytes,  counter_at(start_ns), counter_at(done_ns),
                               start_ns, done_ns};
}
