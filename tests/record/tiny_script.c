/*
 * tiny_script send|ring BITS PACKET_BYTES RING_BYTES WITNESS_TICKS: the freestanding core on a
 * simulated counter. It obeys lines of "LETTER NUMBER", and writes captures to standard output.
 */
#define _GNU_SOURCE
#include <assert.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <unwarp_tiny.h>

#define EVENTS(EVENT)                                                                             \
    EVENT(count, (u32, number))                                                                   \
    EVENT(note, (u32, number), (string, text))                                                    \
    EVENT(bare)                                                                                   \
    EVENT(whole, (u8, a), (u16, b), (u32, c), (u64, d), (i8, e), (i16, f), (i32, g), (i64, h))    \
    EVENT(event, (f32, integer), (f64, _under), (string, clock))
UNWARP_TINY_EVENTS(EVENTS)

static struct unwarp_tiny tracer;
static struct unwarp_tiny_options options;
static uint64_t now, room, witness_ticks;
static uint32_t number, is_locked;

static uint64_t read_counter(void *context)
{
    (void)context;
    return options.counter_bits < 64 ? now | UINT64_MAX << options.counter_bits : now;
}

static uint32_t read_witness(void *context)
{
    (void)context;
    return (uint32_t)(now / witness_ticks) - 5;
}

static uint32_t lock(void *context)
{
    assert(context == &tracer && !is_locked);
    return is_locked = 77;
}

static void unlock(void *context, uint32_t state)
{
    assert(context == &tracer && state == is_locked);
    is_locked = 0;
}

static size_t send(void *context, const void *bytes, size_t size)
{
    assert(context == &tracer && !is_locked);
    size = fwrite(bytes, 1, size < room ? size : room, stdout);
    room -= size;
    return size ? size : (size_t)-1;
}

/* Record events in a child, one instruction at a time, and dump the ring whenever it changes. */
static void step_through(uint64_t events)
{
    size_t size = options.ring_bytes;
    void *seen = calloc(1, size);
    int status;
    pid_t child = fork();
    if (!child) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) || raise(SIGSTOP))
            _exit(1);
        for (; events--; now += 1000)
            UNWARP_TINY_EMIT(&tracer, count, number++);
        _exit(0);
    }
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        if (memcmp(seen, options.ring, size))
            fwrite(memcpy(seen, options.ring, size), 1, size, stdout);
        ptrace(PTRACE_SINGLESTEP, child, NULL, NULL);
    }
    assert(status == 0);
    free(seen);
}

static int obey(char letter, uint64_t value)
{
    static char text[5000];
    switch (letter) {
    case 'S': number = 0; return unwarp_tiny_start(&tracer, &options);
    case 't': now = value; break;
    case 'p': fprintf(stderr, "%llu\n", (unsigned long long)unwarp_tiny_poll(&tracer)); break;
    case 'c': UNWARP_TINY_EMIT(&tracer, count, number++); break;
    case 'f': unwarp_tiny_flush(&tracer); break;
    case 'r': fwrite(options.ring, 1, options.ring_bytes, stdout); break;
    case 'i': step_through(value); break;
    case 'd':
        room = value;
        while (unwarp_tiny_drain(&tracer) && room)
            ;
        break;
    case 'n':
        memset(text, 'x', value);
        text[value] = 0;
        UNWARP_TINY_EMIT(&tracer, note, number++, text);
        break;
    case 'a':
        UNWARP_TINY_EMIT(&tracer, bare);
        UNWARP_TINY_EMIT(&tracer, whole, UINT8_MAX, UINT16_MAX, UINT32_MAX, UINT64_MAX, INT8_MIN,
                         INT16_MIN, INT32_MIN, INT64_MIN);
        UNWARP_TINY_EMIT(&tracer, event, 1.5f, -2.25, "text");
        UNWARP_TINY_EMIT(&tracer, event, 0, 0, NULL);
    }
    return 0;
}

int main(int count, char **arguments)
{
    if (count != 6)
        return 9;
    options.events = UNWARP_TINY_DESCRIBE(EVENTS);
    options.send = strcmp(arguments[1], "send") ? NULL : send;
    options.counter_bits = (uint32_t)atoi(arguments[2]);
    options.packet_bytes = (uint32_t)atoi(arguments[3]);
    options.ring_bytes = (size_t)atoi(arguments[4]);
    options.read_counter = read_counter;
    options.counter_hz = 1000000;
    options.lock = lock, options.unlock = unlock, options.context = &tracer;
    if ((witness_ticks = strtoull(arguments[5], NULL, 10))) {
        options.read_witness = read_witness;
        options.witness_half_lap = (uint32_t)((1ull << (options.counter_bits - 1)) / witness_ticks);
    }
    /* The ring starts as garbage, and ends where a page that cannot be touched begins. */
    enum { AREA = 1 << 20, ACCESS = PROT_READ | PROT_WRITE };
    char *area = (char *)mmap(NULL, 2 * AREA, ACCESS, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    mprotect(area + AREA, AREA, PROT_NONE);
    options.ring = (uint32_t *)memset(area + AREA - options.ring_bytes, 0xA5, options.ring_bytes);

    char letter;
    int status = 0;
    for (unsigned long long value; !status && scanf(" %c %llu", &letter, &value) == 2;)
        status = obey(letter, value);
    return status;
}
