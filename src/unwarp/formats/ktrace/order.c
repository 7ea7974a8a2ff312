/* Decide which backward steps a kernel's way of writing explains. See `order.py`. */
#include <string.h>

#include "ktrace.h"

enum step { STEP_NONE, STEP_EMUL, STEP_RACE, STEP_SLEEP, STEP_QUEUED };

/* What a thread was doing after one of its records. */
enum phase { PHASE_UNKNOWN, PHASE_EXEC, PHASE_OTHER };

struct rules {
    int64_t system, horizon, longest_emul_ns, longest_race_ns;
    int64_t high_ns; /* carried between calls: the time of the last record that was in line */
};

static bool is_exec(const struct frame *frame)
{
    /* Also NetBSD's fexecve, and the execve of 32-bit Linux. */
    return frame->code == EXECVE || frame->code == 465 || frame->code == 11;
}

/* FreeBSD's PSIG, CSW, PROCCTOR, CAPFAIL, FAULT and FAULTEND. */
static bool is_queued(const struct rules *rules, const struct frame *frame)
{
    const uint32_t types = 1 << 5 | 1 << 6 | 1 << 10 | 1 << 12 | 1 << 13 | 1 << 14;
    return rules->system == FREEBSD && frame->type < TYPES && types >> frame->type & 1;
}

/* Set `previous` to each record's predecessor in its thread, or -1. `slots` is scratch. */
static void link_threads(const struct frame *frames, int64_t count, int64_t horizon,
                         int32_t *previous, int32_t *slots, int64_t slot_count)
{
    memset(slots, -1, (size_t)slot_count * sizeof *slots);
    for (int32_t i = 0; i < count; i++) {
        const struct frame *frame = &frames[i];
        uint64_t key = (uint64_t)frame->pid << 32 | (uint32_t)frame->thread;
        int64_t slot = (int64_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> 40) & (slot_count - 1);
        while (slots[slot] >= 0 && (frames[slots[slot]].pid != frame->pid ||
                                    frames[slots[slot]].thread != frame->thread))
            slot = (slot + 1) & (slot_count - 1);
        previous[i] = i - slots[slot] <= horizon ? slots[slot] : -1;
        slots[slot] = i;
    }
}

static enum phase phase_after(const struct frame *frame, const struct frame *before)
{
    if (frame->kind == KIND_CALL || frame->kind == KIND_RETURN)
        return frame->kind == KIND_CALL && is_exec(frame) ? PHASE_EXEC : PHASE_OTHER;
    if (!before)
        return frame->kind == KIND_ABI_NAME ? PHASE_OTHER : PHASE_UNKNOWN;
    /* Calls may not be traced at all, and then an exec would go unseen. */
    return before->kind == KIND_ABI_NAME ? PHASE_UNKNOWN : before->phase;
}

/* Flag each EMUL that attaching or forking left owed, and that was stamped after its successor. */
static void find_deferred(const struct rules *rules, struct frame *frames, int64_t first,
                          int64_t count, const int32_t *previous)
{
    for (int64_t i = first; i < count; i++) {
        struct frame *frame = &frames[i], *before = previous[i] < 0 ? NULL : &frames[previous[i]];
        frame->phase = (uint8_t)phase_after(frame, before);
        if (!before || before->kind != KIND_ABI_NAME || before->phase != PHASE_OTHER)
            continue;
        int64_t ahead_ns = before->time_ns - frame->time_ns;
        bool ends_exec = frame->kind == KIND_RETURN && is_exec(frame);
        if (ahead_ns >= 0 && ahead_ns <= rules->longest_emul_ns && !ends_exec) {
            before->flags |= FRAME_DEFERRED;
            before->deferred_ns = (int32_t)ahead_ns;
        }
    }
}

static int64_t floor_of(const struct frame *frames, const int32_t *previous, int64_t i)
{
    return previous[i] < 0 ? INT64_MIN : frames[previous[i]].floor_ns;
}

/* Set the earliest time that the thread's next record can have, if the clock never went back. */
static void set_floor(const struct rules *rules, struct frame *frames, const int32_t *previous,
                      int64_t i)
{
    struct frame *frame = &frames[i];
    if (frame->flags & FRAME_DEFERRED)
        frame->floor_ns = floor_of(frames, previous, i);
    else if (is_queued(rules, frame)) /* the next may have been stamped before this was written */
        frame->floor_ns = frame->time_ns;
    else
        frame->floor_ns = rules->high_ns;
}

/* Why record `i` may be earlier than records that were written before it. */
static enum step reason_for(const struct rules *rules, const struct frame *frames,
                            const int32_t *previous, int64_t i)
{
    const struct frame *frame = &frames[i];
    if (rules->system == DRAGONFLY || rules->system == DARWIN ||
        frame->time_ns < floor_of(frames, previous, i))
        return STEP_NONE;
    if (rules->system == NETBSD && frame->kind == KIND_SWITCH && frame->code)
        return STEP_SLEEP;
    if (is_queued(rules, frame))
        return STEP_QUEUED;
    if (rules->high_ns - frame->time_ns > rules->longest_race_ns)
        return STEP_NONE;
    return previous[i] >= 0 && frames[previous[i]].deferred_ns ? STEP_EMUL : STEP_RACE;
}

/* Excuse the run of late records at `first` if each has a reason. Returns its end, or `first`. */
static int64_t excuse_run(const struct rules *rules, struct frame *frames, int64_t first,
                          int64_t count, const int32_t *previous)
{
    int64_t end = first;
    for (; end < count && frames[end].time_ns < rules->high_ns; end++) {
        if (end - first == rules->horizon || !reason_for(rules, frames, previous, end))
            return first;
        set_floor(rules, frames, previous, end);
    }
    for (int64_t i = first; i < end; i++) {
        frames[i].flags |= FRAME_EXCUSED;
        if (frames[i].time_ns < frames[i - 1].time_ns)
            frames[i].step = (uint8_t)reason_for(rules, frames, previous, i);
    }
    return end;
}

/* Judge from `first` to `until`, or a little past it. Returns the first record not yet judged.
 * Records before `first` were judged by an earlier call. `slot_count` is a power of two. */
int64_t unwarp_ktrace_judge(struct rules *rules, struct frame *frames, int64_t count, int64_t first,
                            int64_t until, int32_t *previous, int32_t *slots, int64_t slot_count)
{
    link_threads(frames, count, rules->horizon, previous, slots, slot_count);
    if (rules->system == NETBSD)
        find_deferred(rules, frames, first, count, previous);
    int64_t i = first;
    while (i < until) {
        struct frame *frame = &frames[i];
        const struct frame *before = previous[i] < 0 ? NULL : &frames[previous[i]];
        bool late = i && frame->time_ns < rules->high_ns;
        int64_t end = late ? excuse_run(rules, frames, i, count, previous) : i;
        if (end > i) {
            i = end;
            continue;
        }
        bool step = i && frame->time_ns < frames[i - 1].time_ns;
        if (!late && frame->deferred_ns) {
            frame->flags |= FRAME_EXCUSED;
        } else if (before && before->deferred_ns && before->time_ns == rules->high_ns &&
                   !(before->flags & FRAME_EXCUSED)) {
            /* The clock stepped just before that EMUL, which stays in line to show it. */
            frame->flags |= FRAME_EXCUSED;
            late = false;
        } else {
            rules->high_ns = frame->time_ns;
        }
        if (step && !late)
            frame->step = STEP_EMUL; /* nothing else can be later than the last record in line */
        set_floor(rules, frames, previous, i++);
    }
    return i;
}
