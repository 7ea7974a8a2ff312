/*
 * stress FOLDER discard|overwrite plain|fallback EVENTS: more threads than cores, a storm of
 * signals whose handler emits too, and tiny buffers. Prints how many events were emitted and lost.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <unwarp_record.h>

UNWARP_EVENT(fixed, "fixed", (u32, writer), (u32, number), (u64, check));
UNWARP_EVENT(text, "text", (u32, writer), (u32, number), (string, note), (bytes, data));
UNWARP_EVENT(timed, "timed", (u32, writer), (u32, number), (u64, check));

enum { THREADS = 8 };

static atomic_ulong emitted;
static atomic_uint signals, running = THREADS;
static uint32_t events;

/* Every field follows from the first two, so a reader can tell a torn event. */
static void emit(uint32_t writer, uint32_t number)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz";
    uint64_t check = ((uint64_t)writer << 32 | number) * 0x9e3779b97f4a7c15;
    if (number % 8 == 3)
        UNWARP_EMIT(text, writer, number, letters + number % 27,
                    unwarp_bytes_of(&check, number % 9));
    else if (number % 8 == 5)
        UNWARP_EMIT_AT(timed, check >> 24, writer, number, check);
    else
        UNWARP_EMIT(fixed, writer, number, check);
    atomic_fetch_add_explicit(&emitted, 1, memory_order_relaxed);
}

static void on_signal(int number)
{
    (void)number;
    emit(THREADS, atomic_fetch_add_explicit(&signals, 1, memory_order_relaxed));
}

static void *work(void *writer)
{
    for (uint32_t number = 0; number < events; number++) {
        emit((uint32_t)(uintptr_t)writer, number);
        if (number % 64 == 0) /* so that the consumer gets its turns */
            nanosleep(&(struct timespec){0, 1000}, NULL);
    }
    running--;
    return NULL;
}

int main(int count, char **arguments)
{
    if (count != 5)
        return 2;
    struct unwarp_options options = {
        .mode = strcmp(arguments[2], "overwrite") ? UNWARP_DISCARD : UNWARP_OVERWRITE,
        .synchrony = strcmp(arguments[3], "plain") ? UNWARP_UNSYNCHRONISED : UNWARP_SYNCHRONISED,
        .subbuffer_bytes = 512,
        .subbuffer_count = 4,
    };
    events = (uint32_t)atoi(arguments[4]);
    struct unwarp_recorder *recorder = unwarp_open(arguments[1], &options);
    if (!recorder || UNWARP_DECLARE(recorder, fixed) || UNWARP_DECLARE(recorder, text) ||
        UNWARP_DECLARE(recorder, timed))
        return fprintf(stderr, "%s\n", unwarp_error()), 1;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);

    pthread_t threads[THREADS];
    for (uintptr_t writer = 0; writer < THREADS; writer++)
        pthread_create(&threads[writer], NULL, work, (void *)writer);
    for (unsigned turn = 0; running; turn++) {
        pthread_kill(threads[turn % THREADS], SIGUSR1);
        if (turn % 16 == 0)
            nanosleep(&(struct timespec){0, 1000}, NULL);
    }
    for (int writer = 0; writer < THREADS; writer++)
        pthread_join(threads[writer], NULL);
    printf("%lu %llu %u\n", emitted, (unsigned long long)unwarp_lost(recorder), signals);
    return unwarp_close(recorder) ? fprintf(stderr, "%s\n", unwarp_error()), 1 : 0;
}
