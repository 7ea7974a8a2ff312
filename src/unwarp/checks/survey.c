/* One quick pass over a stream's events, to learn whether anything needs a closer look. */
#include "native/records.h"

/* What is known of the events of one packet. `survey.py` mirrors these structures. */
struct tally {
    uint64_t count, last_ticks, lowest_ticks, highest_ticks;
    uint64_t early, early_offset; /* events before the packet's begin; the first of them */
    uint64_t late, late_offset;   /* the same, after its end */
    uint64_t backward;            /* events earlier than their predecessor */
};

struct survey {
    uint64_t near_wrap_ticks; /* a narrow stamp's step of this much or more is suspect */
    uint64_t count, excused, backward, near_wraps, long_steps /* narrow, of half a period or more */;
    int64_t earliest_ns, latest_ns, first_ns, previous_ns;
    uint64_t first_ticks, previous_ticks;
    int64_t backward_row, backward_from_ns; /* the first in this batch, or -1 */
    struct tally open;
};

static inline void note(struct survey *s, struct tally *t, const struct event *e, int64_t row,
                        uint64_t begin, uint64_t end)
{
    s->earliest_ns = e->time_ns < s->earliest_ns ? e->time_ns : s->earliest_ns;
    s->latest_ns = e->time_ns > s->latest_ns ? e->time_ns : s->latest_ns;
    if (e->flags & EVENT_EXCUSED) {
        s->excused++;
        return;
    }
    if (s->previous_ns == NO_TIME) {
        s->first_ns = e->time_ns, s->first_ticks = e->ticks;
    } else if (e->time_ns < s->previous_ns) {
        if (s->backward_row < 0)
            s->backward_row = row, s->backward_from_ns = s->previous_ns;
        s->backward++, t->backward++;
    } else if (e->ticks - s->previous_ticks >= s->near_wrap_ticks && t->count &&
               e->timestamp_bits && e->timestamp_bits < 64) {
        s->near_wraps++;
    }
    uint64_t step = e->ticks - (t->count || !begin ? s->previous_ticks : begin);
    if (step >= s->near_wrap_ticks / 2 && e->timestamp_bits < 64)
        s->long_steps++;
    if (e->ticks < begin && !t->early++)
        t->early_offset = e->offset;
    if (e->ticks > end && !t->late++)
        t->late_offset = e->offset;
    t->lowest_ticks = !t->count++ || e->ticks < t->lowest_ticks ? e->ticks : t->lowest_ticks;
    t->highest_ticks = e->ticks > t->highest_ticks ? e->ticks : t->highest_ticks;
    s->previous_ns = e->time_ns, s->previous_ticks = t->last_ticks = e->ticks;
}

/* Returns how many packets closed; `closed` receives their tallies. */
int64_t unwarp_survey(struct survey *shared, const struct event *events, int64_t count,
                      const struct packet *packets, int64_t packet_count, struct tally *closed)
{
    struct survey s = *shared;
    struct tally t = s.open;
    int64_t row = 0, closed_count = 0;
    s.backward_row = -1;
    s.count += (uint64_t)count;
    for (int64_t i = 0; i < packet_count; i++) {
        const struct packet *p = &packets[i];
        uint64_t begin = p->begin_bits ? p->begin_ticks : 0;
        uint64_t end = p->end_bits == 64 && p->end_ticks >= begin && p->end_ticks ? p->end_ticks
                                                                                : UINT64_MAX;
        for (; row < count && events[row].packet == i; row++)
            note(&s, &t, &events[row], row, begin, end);
        if (p->flags & PACKET_CLOSES)
            closed[closed_count++] = t, t = (struct tally){0};
    }
    s.open = t;
    *shared = s;
    return closed_count;
}

/* Excuses each event that lies at most `disorder_ns` before the last one that was not excused. */
int64_t unwarp_excuse(struct event *events, int64_t count, uint64_t disorder_ns, int64_t *level_ns)
{
    for (struct event *e = events; e < events + count; e++) {
        if (e->time_ns < *level_ns && (uint64_t)*level_ns - (uint64_t)e->time_ns <= disorder_ns)
            e->flags |= EVENT_EXCUSED;
        else
            *level_ns = e->time_ns;
    }
    return 0;
}
