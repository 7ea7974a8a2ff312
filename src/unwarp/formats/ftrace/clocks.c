/* Apply a trace.dat's time options, with the rounding that trace-cmd uses. */
#include "native/records.h"

__extension__ typedef __int128 wide;
__extension__ typedef unsigned __int128 unsigned_wide;

/* One comparison of a guest's clock with its host's. Sorted, with distinct times. */
struct sample {
    int64_t ticks, offset;
    uint64_t scaling, fraction_bits;
};

static uint64_t to_host(uint64_t ticks, const struct sample *samples, int64_t count,
                        int64_t interpolate)
{
    if (count == 1)
        return ticks + (uint64_t)samples->offset;
    int64_t low = 0, high = count - 1;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(samples[middle].ticks <= (int64_t)ticks ? &low : &high) = middle;
    }
    const struct sample *before = &samples[low], *after = before + 1;
    uint64_t correction = (uint64_t)before->offset;
    if (interpolate) {
        wide length = (wide)after->ticks - before->ticks;
        int64_t rise = (int64_t)((uint64_t)after->offset - correction);
        correction += (uint64_t)((((wide)ticks - before->ticks) * rise + length / 2) / length);
    }
    return (uint64_t)((unsigned_wide)ticks * before->scaling >> (before->fraction_bits & 63)) +
           correction;
}

int64_t unwarp_ftrace_correct(struct event *events, int64_t count, const struct sample *samples,
                              int64_t sample_count, int64_t interpolate, uint64_t multiplier,
                              int64_t shift, int64_t offset_ns)
{
    for (struct event *event = events; event < events + count; event++) {
        if (sample_count)
            event->ticks = to_host(event->ticks, samples, sample_count, interpolate);
        if (multiplier)
            event->ticks = (uint64_t)((unsigned_wide)event->ticks * multiplier >> (shift & 63));
        event->time_ns = (int64_t)(event->ticks + (uint64_t)offset_ns);
        event->earliest_ns = event->latest_ns = event->time_ns;
    }
    return 0;
}
