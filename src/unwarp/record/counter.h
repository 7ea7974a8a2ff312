/* Reading the CPU's cycle counter, and which CPU this is. */
#ifndef UNWARP_RECORD_COUNTER_H
#define UNWARP_RECORD_COUNTER_H

#include <sched.h>
#include <stdint.h>
#include <time.h>

#if __has_include(<sys/rseq.h>) && (defined(__x86_64__) || defined(__aarch64__))
#include <sys/rseq.h>
#define HAS_RSEQ 1
#endif

/* Returns -1 if the clock cannot be read. */
static inline int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) ? -1 : (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* After `settle`, every earlier instruction has run, and no later one has started. */
#if defined(__x86_64__)
#define COUNTER_NAME "tsc"
static inline void settle(void) { __asm__ volatile("lfence" ::: "memory"); }

static inline uint64_t read_cycles(void)
{
    uint32_t low, high;
    __asm__ volatile("rdtsc" : "=a"(low), "=d"(high)::"memory");
    return (uint64_t)high << 32 | low;
}
#elif defined(__aarch64__)
#define COUNTER_NAME "cntvct"
static inline void settle(void) { __asm__ volatile("dsb ld\n\tisb" ::: "memory"); }

static inline uint64_t read_cycles(void)
{
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks)::"memory");
    return ticks;
}
#else
#define COUNTER_NAME "clock_gettime"
static inline void settle(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
static inline uint64_t read_cycles(void) { return (uint64_t)read_clock(CLOCK_MONOTONIC); }
#endif

static inline uint32_t read_cpu(void)
{
    int cpu;
#ifdef HAS_RSEQ
    /* The kernel keeps it in the thread's own memory; it is negative where that is turned off. */
    const struct rseq *area = (const void *)((char *)__builtin_thread_pointer() + __rseq_offset);
    cpu = (int)*(const volatile uint32_t *)&area->cpu_id;
    if (__builtin_expect(cpu >= 0, 1))
        return (uint32_t)cpu;
#endif
    cpu = sched_getcpu();
    return cpu < 0 ? 0 : (uint32_t)cpu;
}

#endif
