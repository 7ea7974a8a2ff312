/*
 * loop lttng|unwarp|fallback|disabled THREADS BURSTS EVENTS FOLDER
 *
 * Each thread emits bursts of one event with two integers, and rests while the buffers drain.
 * Prints the threads' CPU nanoseconds for one event, and the same for the whole process.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <unwarp_record.h>

#define TRACEPOINT_CREATE_PROBES
#define TRACEPOINT_DEFINE
#include "tracepoints.h"

UNWARP_EVENT(pair, "pair", (u32, id), (u64, value));

enum { MAX_THREADS = 64 };

static int use_lttng;
static uint32_t bursts, events;
static pthread_barrier_t together;

static double cpu_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *emit(void *spent_ns)
{
    for (uint32_t burst = 0; burst < bursts; burst++) {
        nanosleep(&(struct timespec){0, 30000000}, NULL);
        pthread_barrier_wait(&together);
        double start_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
        if (use_lttng)
            for (uint32_t id = 0; id < events; id++)
                tracepoint(bench, pair, id, burst);
        else
            for (uint32_t id = 0; id < events; id++)
                UNWARP_EMIT(pair, id, burst);
        *(double *)spent_ns += cpu_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    }
    return NULL;
}

int main(int count, char **arguments)
{
    int threads = count == 6 ? atoi(arguments[2]) : 0;
    if (threads < 1 || threads > MAX_THREADS)
        return 2;
    bursts = (uint32_t)atoi(arguments[3]);
    events = (uint32_t)atoi(arguments[4]);
    use_lttng = !strcmp(arguments[1], "lttng");
    struct unwarp_options options = {0};
    if (!strcmp(arguments[1], "fallback"))
        options.synchrony = UNWARP_UNSYNCHRONISED;
    struct unwarp_recorder *recorder = NULL;
    if (!use_lttng &&
        (!(recorder = unwarp_open(arguments[5], &options)) || UNWARP_DECLARE(recorder, pair)))
        return fprintf(stderr, "%s\n", unwarp_error()), 1;
    unwarp_enable(UNWARP_HANDLE(pair), strcmp(arguments[1], "disabled"));

    pthread_t running[MAX_THREADS];
    double spent_ns[MAX_THREADS] = {0}, total_ns = 0, start_ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
    pthread_barrier_init(&together, NULL, (unsigned)threads);
    for (int index = 0; index < threads; index++)
        pthread_create(&running[index], NULL, emit, &spent_ns[index]);
    for (int index = 0; index < threads; index++) {
        pthread_join(running[index], NULL);
        total_ns += spent_ns[index];
    }
    if (unwarp_close(recorder))
        return fprintf(stderr, "%s\n", unwarp_error()), 1;
    double all = (double)threads * bursts * events;
    printf("%f %f\n", total_ns / all, (cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - start_ns) / all);
    return 0;
}
