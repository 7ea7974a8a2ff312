/*
 * Measure the counter: its rate, and its skew between CPUs.
 *
 * Two pinned threads pass their readings back and forth. A reading is taken after the one that
 * was received, so their difference is the skew plus a delay that is not negative. The least
 * difference in each direction bounds the skew from both sides, and a negative one proves it.
 * A busy machine makes the bound wider, never wrong.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "thread.h"
#include "timebase.h"

enum { SPINS_BEFORE_YIELD = 20000, PATIENCE_NS_PER_ROUND = 100000 };

struct exchange {
    _Alignas(128) _Atomic int64_t turn;
    _Atomic uint64_t ticks;
};

struct player {
    const struct timebase *timebase;
    struct exchange *exchange;
    int64_t first_turn, turns, deadline_ns;
    uint32_t cpu;
    int64_t least_ticks, received;
};

static void *play(void *argument)
{
    struct player *player = argument;
    struct exchange *exchange = player->exchange;
    for (int64_t turn = player->first_turn; turn <= player->turns; turn += 2) {
        for (int spins = 1; atomic_load_explicit(&exchange->turn, memory_order_acquire) != turn;
             spins++) {
            if (spins % SPINS_BEFORE_YIELD)
                continue;
            if (read_clock(CLOCK_MONOTONIC) > player->deadline_ns)
                return NULL;
            sched_yield();
        }
        uint64_t theirs = atomic_load_explicit(&exchange->ticks, memory_order_relaxed);
        uint64_t ours = timebase_ticks(player->timebase, player->cpu);
        atomic_store_explicit(&exchange->ticks, ours, memory_order_relaxed);
        atomic_store_explicit(&exchange->turn, turn + 1, memory_order_release);
        if (turn && (!player->received++ || (int64_t)(ours - theirs) < player->least_ticks))
            player->least_ticks = (int64_t)(ours - theirs);
    }
    return NULL;
}

static int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

void unwarp_probe_skew(const struct timebase *timebase, int64_t rounds, struct skew *skew)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        return;
    skew->cpus = CPU_COUNT(&allowed);
    int home = -1;
    int64_t ahead = 0, behind = 0; /* the most that another CPU may be, against the first */
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        if (home < 0) {
            home = cpu;
            continue;
        }
        struct exchange exchange = {0};
        int64_t deadline_ns = read_clock(CLOCK_MONOTONIC) + rounds * PATIENCE_NS_PER_ROUND;
        struct player here = {timebase,    &exchange,      0, 2 * rounds,
                              deadline_ns, (uint32_t)home, 0, 0};
        struct player there = {timebase,    &exchange,     1, 2 * rounds,
                               deadline_ns, (uint32_t)cpu, 0, 0};
        pthread_t first, second;
        if (!start_thread(&first, home, play, &here)) {
            if (!start_thread(&second, cpu, play, &there))
                pthread_join(second, NULL);
            pthread_join(first, NULL);
        }
        skew->rounds += here.received;
        skew->unmeasured += !here.received;
        skew->proven_ticks =
            larger(skew->proven_ticks, larger(-here.least_ticks, -there.least_ticks));
        /* This CPU against the first, and against each of those before it. */
        skew->bound_ticks =
            larger(skew->bound_ticks, larger(there.least_ticks + behind, here.least_ticks + ahead));
        ahead = larger(ahead, there.least_ticks);
        behind = larger(behind, here.least_ticks);
    }
}

struct calibration {
    const struct timebase *timebase;
    int64_t duration_ns;
    double hz;
};

static struct sample narrowest_sample(const struct timebase *timebase)
{
    struct sample best = unwarp_timebase_sample(timebase, read_cpu());
    for (int tries = 10; tries; tries--) {
        struct sample next = unwarp_timebase_sample(timebase, read_cpu());
        if (next.after_ns - next.before_ns < best.after_ns - best.before_ns)
            best = next;
    }
    return best;
}

static void *calibrate(void *argument)
{
    struct calibration *job = argument;
    struct sample first = narrowest_sample(job->timebase);
    /* Spin rather than sleep: the counter may stop in a halt. */
    for (int64_t end_ns = read_clock(CLOCK_MONOTONIC) + job->duration_ns;
         read_clock(CLOCK_MONOTONIC) < end_ns;)
        continue;
    struct sample last = narrowest_sample(job->timebase);
    double elapsed_ns =
        ((double)(last.before_ns - first.before_ns) + (double)(last.after_ns - first.after_ns)) / 2;
    job->hz = elapsed_ns > 0 ? (double)(last.ticks - first.ticks) * SECOND_NS / elapsed_ns : 0;
    return NULL;
}

double unwarp_probe_rate(const struct timebase *timebase, int64_t duration_ns)
{
    struct calibration job = {timebase, duration_ns, 0};
    pthread_t thread;
    if (start_thread(&thread, (int)read_cpu(), calibrate, &job))
        calibrate(&job);
    else
        pthread_join(thread, NULL);
    return job.hz;
}

uint64_t unwarp_probe_step(void)
{
    uint64_t least = UINT32_MAX;
    for (int tries = 200; tries; tries--) {
        uint64_t first = read_cycles(), next = first;
        for (int reads = 10000; reads && next == first; reads--)
            next = read_cycles();
        least = next != first && next - first < least ? next - first : least;
    }
    return least;
}
