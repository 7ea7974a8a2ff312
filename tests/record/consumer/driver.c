/* Records one event, at the time that the live clock gives for a reading of a 1 MHz counter. */
#include <unwarp_live.h>
#include <unwarp_record.h>

UNWARP_EVENT(placed, "placed", (i64, earliest_ns), (i64, latest_ns));

int drive(const char *folder)
{
    static struct unwarp_live clock;
    struct unwarp_recorder *recorder = unwarp_open(folder, NULL);
    if (!recorder || UNWARP_DECLARE(recorder, placed) ||
        unwarp_live_init(&clock, &(struct unwarp_live_options){.hz = 1e6}))
        return 1;
    for (int64_t ticks = 1000; ticks <= 9000; ticks += 1000)
        unwarp_live_sample(&clock, (uint64_t)ticks, 1000 * ticks - 2000, 1000 * ticks + 2000);
    struct unwarp_live_time time = unwarp_live_place(&clock, 8500);
    UNWARP_EMIT_AT(placed, time.time_ns, time.earliest_ns, time.latest_ns);
    return unwarp_close(recorder);
}
