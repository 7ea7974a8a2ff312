/*
 * Threads and a signal handler place readings while the sampler runs, and check them against the
 * true time. The counter is 32 bits wide and 37 ppm slow. It prints how many were placed by the
 * threads and by the handler, how many of those were wrong, and how many had narrow bounds.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#include <unwarp_live.h>

enum { READERS = 3, GAP = 1000000, SAMPLES_PER_STEP = 700, STEP_NS = 1000000 };

static struct unwarp_live live;
static atomic_long sampled, placed, handled, wrong, narrow;
static atomic_int is_done;

/* The host steps forward again and again, so that runs begin and are forgotten all the time. */
static int64_t true_ns(int64_t ticks)
{
    return ticks * 8 + ticks * 8 * 37 / 1000000 + ticks / GAP / SAMPLES_PER_STEP * STEP_NS;
}

static void place(uint64_t random)
{
    int64_t ticks = (sampled - 1) * GAP - (int64_t)(random % (200 * GAP));
    if (ticks < 0)
        return;
    struct unwarp_live_time time = unwarp_live_place_near(&live, (uint32_t)ticks, true_ns(ticks));
    wrong += time.earliest_ns > true_ns(ticks) || time.latest_ns < true_ns(ticks) ||
             time.earliest_ns > time.time_ns || time.latest_ns < time.time_ns;
    narrow += (uint64_t)time.latest_ns - (uint64_t)time.earliest_ns < STEP_NS;
}

/* It interrupts the sampler, so a reader that waited for that would never return. */
static void on_signal(int number) { place((uint64_t)(++handled * number) * 2654435761u); }

static void *read_on(void *seed)
{
    for (uint64_t random = (uintptr_t)seed; !is_done; placed++)
        place((random = random * 6364136223846793005u + 1442695040888963407u) >> 20);
    return NULL;
}

int main(int count, char **arguments)
{
    struct unwarp_live_options options = {.hz = 125e6, .bits = 32, .no_daemon = 1};
    if (count != 2 || unwarp_live_init(&live, &options))
        return 2;
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal}, NULL);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    pthread_t readers[READERS];
    for (uintptr_t i = 0; i < READERS; i++)
        pthread_create(readers + i, NULL, read_on, (void *)i);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);

    long steps = 0, samples = atol(arguments[1]);
    for (; sampled < samples || placed < samples || !handled; sampled++) {
        int64_t ticks = sampled * GAP, ns = true_ns(ticks);
        steps += unwarp_live_sample(&live, (uint32_t)ticks, ns - 300 - ticks % 97,
                                    ns + 300 + ticks % 89) == UNWARP_LIVE_STEP;
    }
    is_done = 1;
    for (int i = 0; i < READERS; i++)
        pthread_join(readers[i], NULL);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    printf("%ld %ld %ld %ld\n", placed, handled, wrong, narrow);
    return steps != (sampled - 1) / SAMPLES_PER_STEP;
}
