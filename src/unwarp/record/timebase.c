#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "timebase.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#define CLOCKSOURCES "/sys/devices/system/clocksource/clocksource0/"

enum {
    CALIBRATION_NS = 5000000,
    /* The kernel lets a time daemon change the rate by 500 ppm, and slew by as much again. */
    DEFAULT_RATE_ERROR_PPM = 1000,
    /* An unfenced read may overtake an earlier load that is waiting for another CPU's cache. */
    READ_AHEAD_NS = 500,
    /* An injected counter has no kernel to vouch for it: the probe must bound its skew by this. */
    TRUSTED_SKEW_NS = 2000,
};

int64_t unwarp_timebase_reference(const struct timebase *timebase)
{
    const struct unwarp_options *options = &timebase->options;
    int saved = errno;
    settle();
    int64_t now_ns = options->reference == UNWARP_CALLBACK
                         ? options->read_reference(options->context)
                         : read_clock(timebase->clock);
    settle();
    errno = saved;
    return now_ns;
}

/* Of two brackets, keep the narrower: the first is often cold, and either may be interrupted. */
struct sample unwarp_timebase_sample(const struct timebase *timebase, uint32_t cpu)
{
    struct sample first = {0}, second = {0};
    first.before_ns = unwarp_timebase_reference(timebase);
    first.ticks = (int64_t)timebase_ticks(timebase, cpu);
    first.after_ns = second.before_ns = unwarp_timebase_reference(timebase);
    second.ticks = (int64_t)timebase_ticks(timebase, cpu);
    second.after_ns = unwarp_timebase_reference(timebase);
    struct sample best =
        first.after_ns - first.before_ns < second.after_ns - second.before_ns ? first : second;
    best.before_ns -= best.before_ns >= timebase->step_ns ? timebase->step_ns : 0;
    best.after_ns += timebase->options.reference_step_ns;
    return best;
}

static int open_reference(struct timebase *timebase)
{
    struct unwarp_options *options = &timebase->options;
    static const clockid_t clocks[] = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_BOOTTIME};
    if ((options->reference == UNWARP_CALLBACK) != !!options->read_reference ||
        (options->reference == UNWARP_PTP) != !!options->ptp_path)
        return unwarp_fail(EINVAL, "options: read_reference goes with UNWARP_CALLBACK, and "
                                   "ptp_path with UNWARP_PTP");
    if (options->reference == UNWARP_CALLBACK)
        return unwarp_timebase_reference(timebase) < 0
                   ? unwarp_fail(EINVAL, "options: the reference clock gave a negative time")
                   : 0;
    if (options->reference == UNWARP_PTP) {
        int status = unwarp_file_open(&timebase->ptp, O_RDONLY, "%s", options->ptp_path);
        if (status)
            return status;
        /* FD_TO_CLOCKID of clock_gettime(2). */
        timebase->clock = (clockid_t)(~(unsigned)timebase->ptp.descriptor << 3 | 3);
        if (read_clock(timebase->clock) < 0)
            return unwarp_fail(EINVAL, "%s: is not a PTP clock", options->ptp_path);
    } else if ((unsigned)options->reference < sizeof clocks / sizeof *clocks) {
        timebase->clock = clocks[options->reference];
    } else {
        return unwarp_fail(EINVAL, "options: there is no such reference");
    }
    struct timespec step;
    if (!options->reference_step_ns && !clock_getres(timebase->clock, &step))
        options->reference_step_ns = step.tv_nsec;
    return 0;
}

/* Returns 1 or 0 for whether the first line that starts so has the word; -1 without such a line. */
static int has_word(const char *path, const char *start, const char *word)
{
    FILE *file = fopen(path, "re");
    char *line = NULL, *rest;
    size_t capacity = 0;
    int found = -1;
    while (file && found < 0 && getline(&line, &capacity, file) > 0) {
        if (strncmp(line, start, strlen(start)))
            continue;
        found = 0;
        for (char *at = strtok_r(line, " \t\n", &rest); at; at = strtok_r(NULL, " \t\n", &rest))
            found |= !strcmp(at, word);
    }
    free(line);
    if (file)
        fclose(file);
    return found;
}

static int uses_tsc(const struct timebase *timebase)
{
    return !timebase->options.read_counter && !strcmp(COUNTER_NAME, "tsc");
}

/* A kernel that keeps its own time by the TSC has checked it, whatever flags a guest is shown. */
static int tsc_lacks(const struct timebase *timebase, const char *flag)
{
    return uses_tsc(timebase) && has_word(CLOCKSOURCES "current_clocksource", "", "tsc") != 1 &&
           has_word("/proc/cpuinfo", "flags", flag) != 1;
}

static int state_limits(struct timebase *timebase)
{
    const struct unwarp_options *options = &timebase->options;
    struct counter_limits *limits = &timebase->limits;
    if (!(options->counter_hz >= 0 && options->counter_hz <= 1e12) ||
        (options->read_counter && options->counter_hz < 1))
        return unwarp_fail(EINVAL, "options: an injected counter needs counter_hz, from 1 to 1e12");
    if (!(options->max_rate_error_ppm >= 0 && options->max_rate_error_ppm < 1e6))
        return unwarp_fail(EINVAL, "options: max_rate_error_ppm must be from 0 to under 1e6");
    if (!(options->max_slowdown >= 0 && options->max_slowdown <= 1))
        return unwarp_fail(EINVAL, "options: max_slowdown must be from 0 to 1");
    *limits = (struct counter_limits){options->counter_hz, options->max_rate_error_ppm, -1,
                                      1 - options->max_slowdown, 0};
    if (tsc_lacks(timebase, "nonstop_tsc"))
        limits->min_speed = 0;
    if (!limits->max_rate_error_ppm)
        limits->max_rate_error_ppm =
            tsc_lacks(timebase, "constant_tsc") ? 900000 : DEFAULT_RATE_ERROR_PPM;
    if (!limits->hz)
        limits->hz = unwarp_probe_rate(timebase, CALIBRATION_NS);
    if (!(limits->hz >= 1 && limits->hz <= 1e12))
        return unwarp_fail(EINVAL, "options: the counter's rate cannot be measured against this "
                                   "reference; give counter_hz");
    if (!options->read_counter)
        timebase->step_ns = (int64_t)((double)unwarp_probe_step() * SECOND_NS / limits->hz) + 1;
    limits->read_ahead_ns = timebase->step_ns;
    return 0;
}

int unwarp_timebase_open(struct timebase *timebase, const struct unwarp_options *given)
{
    struct unwarp_options *options = &timebase->options;
    *timebase = (struct timebase){0};
    if (given)
        *options = *given;
    if (options->current_cpu && !(options->cpu_count && options->read_counter))
        return unwarp_fail(EINVAL, "options: current_cpu needs cpu_count and read_counter");
    if (!options->current_cpu) {
        long configured = sysconf(_SC_NPROCESSORS_CONF);
        options->cpu_count = configured > 0 ? (uint32_t)configured : 1;
    }
    if (options->sample_period_ns < 0 || options->sample_period_ns > 3600LL * SECOND_NS ||
        options->reference_step_ns < 0 || options->reference_step_ns > SECOND_NS)
        return unwarp_fail(EINVAL, "options: sample_period_ns must be from 0 to an hour, and "
                                   "reference_step_ns from 0 to a second");
    if (!options->sample_period_ns)
        options->sample_period_ns = 1000000;
    int status = open_reference(timebase);
    return status ? status : state_limits(timebase);
}

static const char *find_distrust(const struct timebase *timebase, int64_t rounds, struct skew *skew)
{
    const struct unwarp_options *options = &timebase->options;
    if (options->synchrony != UNWARP_FIND_OUT)
        return options->synchrony == UNWARP_SYNCHRONISED ? NULL : "the options say so";
    if (options->current_cpu)
        return options->cpu_count > 1 ? "injected CPUs cannot be probed" : NULL;
    unwarp_probe_skew(timebase, rounds, skew);
    if (skew->proven_ticks)
        return "it was seen to go back from one CPU to another";
    if (timebase->limits.min_speed < 1 && options->cpu_count > 1)
        return "it may slow or stop while a CPU is halted";
    if (tsc_lacks(timebase, "constant_tsc"))
        return "its rate follows each CPU's frequency";
    if (uses_tsc(timebase) && !has_word(CLOCKSOURCES "available_clocksource", "", "tsc"))
        return "the kernel has marked it unstable";
    double bound_ns = (double)skew->bound_ticks * SECOND_NS / timebase->limits.hz;
    if (options->read_counter && options->cpu_count > 1 &&
        (skew->cpus < 2 || skew->unmeasured || bound_ns > TRUSTED_SKEW_NS))
        return "its skew could not be bounded";
    return NULL;
}

void unwarp_timebase_judge(struct timebase *timebase, int64_t rounds, struct skew *skew)
{
    *skew = (struct skew){0};
    timebase->distrust = find_distrust(timebase, rounds, skew);
    if (!timebase->distrust && !timebase->options.read_counter)
        timebase->limits.read_ahead_ns += READ_AHEAD_NS;
}

/* LTTng measures the same offset for its traces; the narrowest of many brackets agrees with it. */
static int64_t measure_epoch_offset(const struct timebase *timebase)
{
    enum unwarp_reference reference = timebase->options.reference;
    int64_t offset_ns = 0, narrowest_ns = INT64_MAX;
    for (int tries = reference < UNWARP_PTP ? 500 : 10; tries; tries--) {
        int64_t before_ns = unwarp_timebase_reference(timebase);
        int64_t wall_ns = read_clock(CLOCK_REALTIME);
        int64_t width_ns = unwarp_timebase_reference(timebase) - before_ns;
        if (width_ns >= 0 && width_ns < narrowest_ns) {
            narrowest_ns = width_ns;
            offset_ns = wall_ns - (before_ns + width_ns / 2);
        }
    }
    /* A wall clock that follows PTP differs by leap seconds only, and alike on every host. */
    int64_t whole_ns =
        (offset_ns + (offset_ns < 0 ? -1 : 1) * (SECOND_NS / 2)) / SECOND_NS * SECOND_NS;
    return reference == UNWARP_PTP && llabs(offset_ns - whole_ns) < 1000000 ? whole_ns : offset_ns;
}

static void make_uuid(uint8_t uuid[16])
{
    if (getrandom(uuid, 16, GRND_NONBLOCK) != 16) { /* early in the boot */
        int64_t unique[2] = {read_clock(CLOCK_REALTIME), read_clock(CLOCK_BOOTTIME) ^ getpid()};
        memcpy(uuid, unique, 16);
    }
    uuid[6] = (uuid[6] & 0x0f) | 0x40;
    uuid[8] = (uuid[8] & 0x3f) | 0x80;
}

static int read_boot_id(uint8_t uuid[16])
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    int count = 0;
    while (file && count < 16 && fscanf(file, "%2hhx-", &uuid[count]) == 1)
        count++;
    if (file)
        fclose(file);
    return count == 16;
}

void unwarp_timebase_describe(const struct timebase *timebase, struct manifest *manifest)
{
    static const char *const names[] = {"monotonic", "monotonic_raw", "boottime", "ptp", "custom"};
    enum unwarp_reference reference = timebase->options.reference;
    strcpy(manifest->clock_name, names[reference]);
    make_uuid(manifest->trace_uuid);
    /* LTTng names the monotonic clock by the boot id. The kernel's others get names of their own.
     */
    if (reference < UNWARP_PTP && read_boot_id(manifest->clock_uuid))
        manifest->clock_uuid[15] ^= (uint8_t)reference;
    else
        make_uuid(manifest->clock_uuid);
    gethostname(manifest->hostname, sizeof manifest->hostname - 1);
    manifest->epoch_offset_ns = measure_epoch_offset(timebase);
    manifest->opened_ns = unwarp_timebase_reference(timebase);
    manifest->closed_ns = NOT_CLOSED;
    manifest->limits = timebase->limits;
    manifest->cpu_count = timebase->options.cpu_count;
    manifest->fallback = timebase->distrust != NULL;
}
