/* scenes SCENE FOLDER [overwrite]: small programs that end badly, or record in awkward places. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <unwarp_record.h>

UNWARP_EVENT(step, "step", (u32, number));

static struct unwarp_recorder *recorder;

static void pause_ms(long count) { nanosleep(&(struct timespec){0, count * 1000000}, NULL); }

static void emit(uint32_t from, uint32_t to)
{
    for (uint32_t number = from; number < to; number++) {
        UNWARP_EMIT(step, number);
        if (number % 500 == 0)
            pause_ms(2);
    }
}

static void stay_on_one_cpu(void)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(sched_getcpu(), &only);
    sched_setaffinity(0, sizeof only, &only);
}

/* One reservation stops after its header, one before it, and 20,000 events are committed. */
static void abandon(void)
{
    struct unwarp_reservation room;
    stay_on_one_cpu();
    emit(0, 10);
    unwarp_reserve(UNWARP_HANDLE(step), 4, &room);
    memset(room.payload, 0xff, 4);
    emit(10, 19990);
    unwarp_reserve_at(UNWARP_HANDLE(step), NULL, 1, 4, &room);
    memset(room.record, 0, room.bytes);
    emit(19990, 20000);
    raise(SIGKILL);
}

/* Until it is killed. Each line that it prints counts events that are committed. */
static void flood(void)
{
    for (uint32_t number = 0;; number += 100) {
        for (uint32_t more = 0; more < 100; more++)
            UNWARP_EMIT(step, number + more);
        dprintf(STDOUT_FILENO, "%u\n", number + 100);
    }
}

static void forked(void)
{
    emit(0, 100);
    pid_t child = fork();
    emit(child ? 100 : 1000, child ? 1000 : 2000);
    if (!child)
        _exit(unwarp_declare(recorder, &(struct unwarp_event){.name = "late", .fields = ""}) == 0 ||
              unwarp_close(recorder));
    int status;
    if (waitpid(child, &status, 0) < 0 || status)
        exit(3);
    emit(2000, 2100);
}

static void limit_files(rlim_t bytes)
{
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, RLIM_INFINITY});
}

static void full_disk(void)
{
    stay_on_one_cpu();
    limit_files(50000);
    emit(0, 50000);
}

static void disk_freed(void)
{
    full_disk();
    limit_files(RLIM_INFINITY);
    pause_ms(200);
    emit(50000, 51000);
}

/* Each CPU's counter is a millisecond ahead of the next one's. */
static uint64_t skewed_counter(void *context, uint32_t cpu)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    (void)context;
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec + 1000000 * (cpu % 2);
}

static void *take_turns(void *unused)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint32_t next;
    for (int count = 0; count < 20000; count++) {
        pthread_mutex_lock(&lock);
        UNWARP_EMIT(step, next++);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

/* The events are numbered in the order in which they truly happen, on every CPU there is. */
static void skewed(void)
{
    cpu_set_t allowed, only;
    pthread_t threads[4];
    int count = 0;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0; count < 4; cpu = (cpu + 1) % CPU_SETSIZE) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        CPU_ZERO(&only);
        CPU_SET(cpu, &only);
        sched_setaffinity(0, sizeof only, &only);
        pthread_create(&threads[count++], NULL, take_turns, NULL);
    }
    while (count--)
        pthread_join(threads[count], NULL);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"abandon", abandon},     {"flood", flood},           {"fork", forked},
                  {"full-disk", full_disk}, {"disk-freed", disk_freed}, {"skewed", skewed}};
    struct unwarp_options options = {.subbuffer_bytes = 4096, .subbuffer_count = 64};
    if (count > 3)
        options = (struct unwarp_options){UNWARP_OVERWRITE, .subbuffer_bytes = 4096,
                                          .subbuffer_count = 4};
    if (!strcmp(arguments[1], "skewed"))
        options = (struct unwarp_options){.read_counter = skewed_counter, .counter_hz = 1e9};
    if (!(recorder = unwarp_open(arguments[2], &options)) || UNWARP_DECLARE(recorder, step))
        return fprintf(stderr, "%s\n", unwarp_error()), 1;
    for (size_t index = 0; index < sizeof scenes / sizeof *scenes; index++)
        if (!strcmp(arguments[1], scenes[index].name))
            scenes[index].play();
    return unwarp_close(recorder) ? fprintf(stderr, "%s\n", unwarp_error()), 1 : 0;
}
