/* Time the live clock's calls, in nanoseconds of processor time. `live_clock.py --cost` runs it. */
#include <stdio.h>
#include <time.h>
#include <unwarp_live.h>

static struct unwarp_live live;
static uint64_t seed = 1;
static volatile int64_t sink;

static uint64_t below(uint64_t limit)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (seed >> 32) * limit >> 32;
}

static double used_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void time_places(const char *what, uint64_t first, uint64_t step)
{
    enum { CALLS = 1000000 };
    double best = 1e18;
    for (int round = 0; round < 10; round++) {
        double began = used_ns();
        for (uint64_t i = 0; i < CALLS; i++)
            sink = unwarp_live_place(&live, first + i * step).time_ns;
        double took = (used_ns() - began) / CALLS;
        best = took < best ? took : best;
    }
    printf("  place, %s: %.1f ns\n", what, best);
}

int main(void)
{
    enum { SAMPLES = 20000, HZ = 125000000 };
    for (uint32_t no_daemon = 0; no_daemon < 2; no_daemon++) {
        unwarp_live_init(&live, &(struct unwarp_live_options){.hz = HZ, .no_daemon = no_daemon});
        puts(no_daemon ? "a crystal's limits" : "the default limits");
        double began = used_ns();
        for (int64_t i = 1; i <= SAMPLES; i++)
            unwarp_live_sample(&live, (uint64_t)i * HZ, i * 1000037000 - 350 - (int64_t)below(400),
                               i * 1000037000 + 350 + (int64_t)below(400));
        printf("  sample: %.0f ns\n", (used_ns() - began) / SAMPLES);
        time_places("after the newest sample", (uint64_t)SAMPLES * HZ, 125);
        time_places("in the minute before it", (uint64_t)(SAMPLES - 60) * HZ, 7500);
    }
    return 0;
}
