/* Judge which event of each pair came first. `pairs.py` says what the results mean. */
#include <stdbool.h>

#include "clock/slopes.h"
#include "native/records.h"

/* `occurrences.py` mirrors it. */
struct occurrence {
    int64_t time_ns, earliest_ns, latest_ns;
    uint64_t ticks, offset, raw_ticks;
    int64_t position;
    uint32_t stream, file;
};

/* What `Clocks` knows of one stream. */
struct clock {
    int64_t source, timeline, origin, is_estimated;
};

enum { CERTAIN, REVERSED, UNKNOWN };

static inline int64_t difference(uint64_t a, uint64_t b) { return (int64_t)(a - b); }
static inline int sign(int64_t value) { return (value > 0) - (value < 0); }

/*
 * 1 or -1 where an order needs no bounds, or else 0. That is where the sign of the latency agrees
 * with the places of two events in one stream, or with the readings of the one counter that
 * stamped both.
 */
static inline int by_own_clock(const struct occurrence *first, const struct occurrence *second,
                               const struct clock *clocks, int times)
{
    int places = first->stream == second->stream ? sign(second->position - first->position) : 0;
    if (places && places * times >= 0)
        return places;
    const struct clock *one = clocks + first->stream, *other = clocks + second->stream;
    if (one->source != other->source || one->is_estimated || other->is_estimated)
        return 0;
    return sign(difference(second->raw_ticks, first->raw_ticks)) == times ? times : 0;
}

/* Returns 1 if an event's stream is not among the clocks. */
int64_t unwarp_judge_pairs(const struct occurrence *first, const struct occurrence *second,
                           int64_t count, const struct clock *clocks, int64_t streams,
                           int64_t *latencies_ns, int64_t *least_ns, int64_t *most_ns,
                           int64_t *verdicts, bool *related, bool *comparable)
{
    for (int64_t i = 0; i < count; i++, first++, second++) {
        if (first->stream >= streams || second->stream >= streams)
            return 1;
        const struct clock *one = clocks + first->stream, *other = clocks + second->stream;
        bool is_timed = first->time_ns != NO_TIME && second->time_ns != NO_TIME;
        bool is_related = is_timed && one->timeline == other->timeline;
        int64_t latency = is_timed ? difference(second->time_ns, first->time_ns) : 0;
        int64_t least = OPEN_EARLY, most = OPEN_LATE;
        if (is_related && second->earliest_ns != OPEN_EARLY && first->latest_ns != OPEN_LATE)
            least = difference(second->earliest_ns, first->latest_ns);
        if (is_related && first->earliest_ns != OPEN_EARLY && second->latest_ns != OPEN_LATE)
            most = difference(second->latest_ns, first->earliest_ns);
        int order = by_own_clock(first, second, clocks, sign(latency));
        latencies_ns[i] = latency;
        least_ns[i] = order > 0 && least < 0 ? 0 : least;
        most_ns[i] = order < 0 && most > 0 ? 0 : most;
        verdicts[i] = least > 0 || order > 0 ? CERTAIN : most < 0 || order < 0 ? REVERSED : UNKNOWN;
        related[i] = is_related;
        comparable[i] = is_related || (is_timed && one->origin && one->origin == other->origin);
    }
    return 0;
}
