/* Find where sound events resume after damage inside a packet. */
#include "formats/ctf/read/event.h"

/* This many events in a row, evenly spaced in time, do not come out of garbage by chance. */
enum { CHAIN = 12, SHORTEST_CHAIN = 3 };
/* Read from the wrong byte, regular payloads can pass for a chain too. The true one is near. */
enum { RIVAL_BITS = 8 * 512 };
/* It also goes on decoding, where a misread one ends as soon as some byte of the payload moves. */
enum { REACH_BITS = 8 * 16384 };

/* A silence hidden in the damage would end this near a whole period once in 2^12 times. */
enum { CHANCE_BITS = 12 };
/* Chains that are followed in vain over one stretch of a packet, before the rest are skipped. */
enum { MOST_FOLLOWED = 64 };

/* What the events before the damage lead one to expect. `recovery.py` mirrors it. */
struct yardstick {
    uint64_t usual_step, longest_step;
    uint64_t stride_bits; /* between the places at which an event may start */
    uint64_t first_chain; /* where the search met one; 0 until then */
    uint64_t gap;         /* the ticks up to the chain that was chosen */
};

/*
 * Whether the next full clock value leaves no room for a period lost before `*position`.
 * Moves `*position` on to that value.
 */
static int is_pinned(const struct scanner *s, struct machine *m, const struct packet *packet,
                     struct scan *scan, uint64_t *position, uint64_t mask, bool *pinned)
{
    uint64_t clock = scan->clock, anchor = packet->end_ticks;
    while ((*position += -*position & s->header_alignment_mask) < m->end) {
        struct event event;
        int status = next_event(s, m, packet, *position, clock, &event, &scan->id);
        if (status == STOP_UNCOMPILED)
            return status;
        if (status)
            break;
        if (event.timestamp_bits == 64) {
            anchor = event.ticks;
            break;
        }
        *position += event.size_bits, clock = event.ticks;
    }
    *pinned = clock <= anchor && anchor - clock <= mask;
    return STATUS_OK;
}

/* Move `*position` on to the next event, if it is at one. */
static int pass_event(const struct scanner *s, struct machine *m, const struct packet *packet,
                      struct scan *scan, uint64_t *position)
{
    struct event event;
    int status = next_event(s, m, packet, *position, scan->clock, &event, &scan->id);
    if (!status) {
        *position += event.size_bits;
        *position += -*position & s->header_alignment_mask;
    }
    return status == STOP_UNCOMPILED ? status : STATUS_OK;
}

struct chain {
    uint64_t position, gap; /* the ticks from the last sound event to its first */
    uint64_t mask;          /* of the first one's stamp */
    uint64_t reach;         /* the bit up to which it decodes, within REACH_BITS */
    bool at_usual_pace;
};

static int find_reach(const struct scanner *s, struct machine *m, const struct packet *packet,
                      struct scan *scan, struct chain *chain, uint64_t limit)
{
    int status = STATUS_OK;
    for (uint64_t was = 0; !status && chain->reach != was && chain->reach < limit;)
        was = chain->reach, status = pass_event(s, m, packet, scan, &chain->reach);
    return status;
}

static bool is_likelier(struct chain a, struct chain b, uint64_t end)
{
    if (a.at_usual_pace != b.at_usual_pace)
        return a.at_usual_pace;
    if (a.reach > b.reach + RIVAL_BITS || b.reach > a.reach + RIVAL_BITS)
        return a.reach > b.reach;
    if ((a.reach == end) != (b.reach == end)) /* a misread one leaves some bytes over */
        return a.reach == end;
    return a.gap < b.gap;
}

static int try_chain(const struct scanner *s, struct machine *m, const struct packet *packet,
                     struct scan *scan, const struct yardstick *expected, struct chain *chain)
{
    uint64_t clock = scan->clock, position = chain->position;
    for (int length = 0, pauses = 0; length < CHAIN + pauses; length++) {
        struct event event;
        position += -position & s->header_alignment_mask;
        int status = STATUS_OVERRUN;
        if (position < m->end)
            status = next_event(s, m, packet, position, clock, &event, &scan->id);
        if (status && status != STOP_UNCOMPILED && length >= SHORTEST_CHAIN &&
            (position >= m->end || zero_bytes(m, position, 16) == 16))
            break;
        if (status)
            return status;
        bool inside = event.ticks >= clock && event.ticks <= packet->end_ticks;
        /* A full stamp inside its packet is no accident, however long the silence before it. */
        bool vouched = packet->end_bits == 64 && inside && event.timestamp_bits == 64;
        if (!length && packet->end_bits == 64 && !inside)
            return STATUS_OVERRUN;
        if (length && event.ticks - clock > expected->longest_step && !vouched) {
            /* At a stream's start no pace is known, but a short one can be followed to its end. */
            if (!scan->clock && packet->content_bits - chain->position <= REACH_BITS) {
                if ((status = find_reach(s, m, packet, scan, chain, m->end)))
                    return status;
                if (chain->reach == packet->content_bits)
                    return chain->at_usual_pace = true, STATUS_OK;
            }
            /* A pause between bursts is still far shorter than a random step. It does not count. */
            uint64_t random = low_mask(event.timestamp_bits < 48 ? event.timestamp_bits : 48);
            if (length < 2 || event.ticks - clock > random >> 8 || ++pauses > CHAIN / 2)
                return STATUS_OVERRUN;
        }
        if (!length)
            chain->gap = event.ticks - clock, chain->mask = low_mask(event.timestamp_bits);
        else if (event.ticks - clock >= expected->usual_step / 32)
            chain->at_usual_pace = true;
        position += event.size_bits, clock = event.ticks;
    }
    return STATUS_OK;
}

/*
 * After damage, move `scan->position` on by bytes to where a chain of plausible events starts.
 * Returns STATUS_OK there, or STOP_WINDOW if more of the packet is needed or none is left.
 *
 * No event is taken to start inside a run of zeros: its own first bytes may have been wiped.
 */
int64_t unwarp_ctf_resync(const struct scanner *s, uint64_t *registers, struct packet *packet,
                          struct scan *scan, struct yardstick *expected)
{
    struct machine m = {.ops = s->ops, .registers = registers};
    int status = enter_packet(s, &m, packet, scan);
    if (status)
        return status;
    uint64_t last = m.end < packet->content_bits ? m.end - (m.end - scan->position) / 4 : m.end;
    uint64_t at = scan->position, unpinned_until = 0, followed = 0;
    uint64_t second = 0, member = 0; /* the best chain's second event, and its next */
    struct chain best = {0};
    for (; at + 8 <= last; at += expected->stride_bits) {
        if (best.position && at == member) {
            if ((status = pass_event(s, &m, packet, scan, &member)))
                return status;
            /* A chain is no rival of itself. Only its first stamp may be a damaged one. */
            if (best.at_usual_pace && (at != second || !scan->clock))
                continue;
        }
        bool in_zeros = at >= scan->position + 56 && zero_bytes(&m, at - 56, 8) == 8;
        if (in_zeros || at & s->header_alignment_mask)
            continue;
        struct chain chain = {.position = at, .reach = at};
        status = try_chain(s, &m, packet, scan, expected, &chain);
        if (status == STOP_UNCOMPILED)
            return status;
        if (status)
            continue;
        if (best.position) {
            uint64_t limit = best.position + REACH_BITS < m.end ? best.position + REACH_BITS : m.end;
            if ((status = find_reach(s, &m, packet, scan, &best, limit)) ||
                (status = find_reach(s, &m, packet, scan, &chain, limit)))
                return status;
            if (!is_likelier(chain, best, packet->content_bits))
                continue;
        }
        if (!expected->first_chain)
            expected->first_chain = at;
        bool goes_on =
            chain.gap <= chain.mask >> CHANCE_BITS && at < expected->first_chain + RIVAL_BITS;
        if (packet->end_bits == 64 && !goes_on &&
            packet->end_ticks - scan->clock - chain.gap > chain.mask) {
            bool pinned = false;
            followed = at < unpinned_until ? followed + 1 : 0;
            if (followed >= MOST_FOLLOWED)
                continue;
            uint64_t anchor_position = at;
            if ((status = is_pinned(s, &m, packet, scan, &anchor_position, chain.mask, &pinned)))
                return status;
            if (!pinned) {
                unpinned_until = followed ? unpinned_until : anchor_position;
                continue;
            }
        }
        if (!best.position)
            last = at + RIVAL_BITS < m.end ? at + RIVAL_BITS : m.end;
        best = chain, member = at;
        if ((status = pass_event(s, &m, packet, scan, &member)))
            return status;
        second = member;
    }
    expected->gap = best.gap;
    scan->position = best.position ? best.position : at;
    return best.position ? STATUS_OK : STOP_WINDOW;
}
