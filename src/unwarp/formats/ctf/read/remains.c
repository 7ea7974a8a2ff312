/* Count the events that may be intact in bytes that salvage passes over. */
#include "formats/ctf/read/event.h"

/* A run counts if garbage would give one as regular in fewer than one stretch of so many. */
enum { ODDS = 256 };
/* A step is taken as this much likelier than it is, since any short one would have done. */
enum { STEP_ALLOWANCE = 16 };
enum { LONGEST_IN_VAIN = 64, BLANK_BYTES = 64 };

/* `remains.py` mirrors it. */
struct stretch {
    uint64_t first, stop; /* the bits at which sound events end, and resume */
    uint64_t stride_bits, span_ticks /* that it can have lasted */, count;
};

static bool may_start(const struct scanner *s, const struct machine *m, uint64_t at)
{
    return !(at & s->header_alignment_mask) && zero_bytes(m, at, BLANK_BYTES) < BLANK_BYTES;
}

/* The chance that a random stamp lies as near as `ticks`. */
static double nearness(const struct event *event, uint64_t ticks)
{
    double share = STEP_ALLOWANCE * (ticks + 1.0) / (low_mask(event->timestamp_bits) + 1.0);
    return share < 1 ? share : 1;
}

/*
 * Add the events of the window to `count`. An event counts if it touches a sound one and its
 * time fits there, or if it is in a run that decodes too well, or too evenly, for garbage.
 */
int64_t unwarp_ctf_remains(const struct scanner *s, uint64_t *registers, struct packet *packet,
                           struct scan *scan, struct stretch *stretch)
{
    struct machine m = {.ops = s->ops, .registers = registers};
    struct event event;
    int status = enter_packet(s, &m, packet, scan);
    if (status)
        return status;
    uint64_t tried = 1, decoded = 1, stride = stretch->stride_bits, count = 0;
    for (uint64_t at = scan->position; at < m.end; at += stride) {
        if (!may_start(s, &m, at))
            continue;
        if ((status = next_event(s, &m, packet, at, scan->clock, &event, &scan->id)) ==
            STOP_UNCOMPILED)
            return status;
        tried++, decoded += is_whole(status);
    }
    for (uint64_t at = scan->position, counted_until = 0; at < m.end; at += stride) {
        if (at < counted_until || !may_start(s, &m, at))
            continue;
        uint64_t position = at, clock = scan->clock, length = 0;
        double chance = (double)ODDS * (double)tried;
        while (position < m.end && (length < LONGEST_IN_VAIN || chance < 1)) {
            status = next_event(s, &m, packet, position, clock, &event, &scan->id);
            if (status == STOP_UNCOMPILED)
                return status;
            /* A byte that fills the stretch gives one stamp again and again. */
            if (!is_whole(status) || (length && event.timestamp_bits && event.ticks == clock))
                break;
            position += event.size_bits;
            position += -position & s->header_alignment_mask;
            bool touches = event.start == stretch->first || position + 8 > stretch->stop;
            bool fits = event.ticks - scan->clock <= stretch->span_ticks;
            uint64_t within = length ? event.ticks - clock : stretch->span_ticks;
            chance *= (double)decoded / (double)tried;
            chance *= length || fits ? nearness(&event, within) : 1;
            chance *= !(touches && fits);
            clock = event.ticks, length++;
        }
        if (chance < 1)
            count += length, counted_until = position;
    }
    stretch->count += count;
    return STATUS_OK;
}
