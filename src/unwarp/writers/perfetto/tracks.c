/* Put steps on their tracks, pair entries with exits, and write the packets. See tracks.py. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <unistd.h>

#include "writers/perfetto/step.h"

enum { DONE, OUT_FULL, TABLES_FULL, UNNAMED_TRACK, NEGATIVE_TIME, WRITE_FAILED }; /* tracks._Stop */
enum { STREAM = 1, CPU, THREAD, PROCESS, LANE };
/* Perfetto keeps 512 levels. A step adds at most a CPU, a stream, two threads, two processes. */
enum { DEEPEST = 500, STEP_TRACKS = 6, STEP_ROOM = 1024, NAME_ID_WIDTH = 3, PID_WIDTH = 5 };
enum { UNTIMED_STEP_NS = 1000, AHEAD_BYTES = 2048 };

/* Tracks and frames count from 1, so that 0 is none. */
struct track {
    uint64_t id; /* which stream, CPU, thread or process of its host */
    uint32_t kind, stream;
    uint64_t uuid;         /* 0 until it is declared */
    uint64_t pid_position; /* in the file */
    int64_t last_edge_ns;
    int32_t host, pid;     /* 0 if unknown */
    uint32_t top, depth;   /* its open slices */
    uint32_t running;      /* the thread that a CPU runs */
    uint8_t renamed, name_size, unused[2];
    uint8_t name[NAME_BYTES + 1];
};

/* An open slice. If no exit comes, its packet is changed to an instant. */
struct frame {
    uint64_t key, position;
    uint32_t below;
    uint32_t name_id; /* 0 if its packet spells the name out */
    uint64_t family;
};

/* One end of a flow, in a table sorted by identity. */
struct mark {
    uint64_t identity, flow, ends;
};

/* A full buffer that is not yet in the file. A change costs far less while it is in memory. */
struct held {
    uint8_t *bytes;
    uint64_t position;
};

struct writer {
    struct track *tracks;
    uint32_t *index; /* a hash table, with twice `track_capacity` slots */
    struct frame *frames;
    const struct origin *origins;
    const struct mark *marks;
    const struct held *held; /* newest first */
    uint8_t *out;
    uint64_t held_count, track_capacity, frame_capacity, mark_count, out_capacity;
    int64_t fd, shift_ns;
    uint64_t flushed, used; /* bytes before `out`, and in it */
    uint64_t cursor;        /* a byte of the steps; in `finish`, a track */
    uint64_t track_count, indexed, frame_count, free_frame, last_uuid;
    uint64_t events, untimed, unnamed;
    int64_t error;
};

INLINE uint32_t *probe(const struct writer *w, uint32_t kind, int32_t host, uint64_t id, uint64_t n)
{
    uint64_t hash = mix((uint64_t)host << 40 ^ (uint64_t)kind << 36, id);
    return &w->index[(hash + n) & (2 * w->track_capacity - 1)];
}

INLINE uint32_t *slot_of(struct writer *w, uint32_t kind, int32_t host, uint64_t id)
{
    for (uint64_t n = 0;; n++) {
        uint32_t *slot = probe(w, kind, host, id, n);
        const struct track *track = &w->tracks[*slot];
        if (!*slot || (track->id == id && track->kind == kind && track->host == host))
            return slot;
    }
}

static struct track *find(struct writer *w, uint32_t kind, uint32_t stream, uint64_t id)
{
    int32_t host = w->origins[stream].host;
    uint32_t *slot = slot_of(w, kind, host, id);
    if (!*slot) {
        *slot = (uint32_t)(w->indexed = ++w->track_count);
        w->tracks[*slot] = (struct track){.id = id, .kind = kind, .stream = stream, .host = host};
    }
    return &w->tracks[*slot];
}

/* Change bytes that were written before. No packet is ever half flushed. */
static void patch(struct writer *w, uint64_t position, const uint8_t *bytes, const uint8_t *end)
{
    size_t size = (size_t)(end - bytes);
    struct held buffer = {w->out, w->flushed};
    for (uint64_t i = 0; i < w->held_count && position < buffer.position; i++)
        buffer = w->held[i];
    if (position >= buffer.position)
        memcpy(buffer.bytes + (position - buffer.position), bytes, size);
    else if (pwrite((int)w->fd, bytes, size, (off_t)position) != (ssize_t)size)
        w->error = errno ? errno : EIO;
}

INLINE uint64_t position_of(const struct writer *w, const uint8_t *out)
{
    return w->flushed + (uint64_t)(out - w->out);
}

INLINE uint8_t *put_name_id(uint8_t *out, uint32_t name_id)
{
    return put_padded(put_tag(out, EVENT_NAME_ID, VARINT), name_id, NAME_ID_WIDTH);
}

INLINE void pop(struct writer *w, struct track *track)
{
    uint32_t top = track->top;
    track->top = w->frames[top].below, track->depth--;
    w->frames[top].below = (uint32_t)w->free_frame, w->free_frame = top;
}

/* Turn the top slice into an instant: its end is not known, and none is made up. */
static void abandon(struct writer *w, struct track *track)
{
    const struct frame *frame = &w->frames[track->top];
    uint8_t bytes[8] = {INSTANT}, *end = bytes + 1;
    if (frame->name_id)
        end = put_name_id(end, frame->name_id);
    patch(w, frame->position, bytes, end);
    pop(w, track);
}

static void abandon_oldest(struct writer *w, struct track *track)
{
    struct frame *kept = &w->frames[track->top];
    for (unsigned i = 1; i < DEEPEST / 2; i++)
        kept = &w->frames[kept->below];
    struct track rest = {.top = kept->below};
    kept->below = 0, track->depth = DEEPEST / 2;
    while (rest.top)
        abandon(w, &rest);
}

/* Declare a thread or a process. A thread whose process is unknown stands for its own. */
static void declare(struct writer *w, struct track *track)
{
    const struct origin *origin = &w->origins[track->stream];
    int64_t id = (int64_t)(track->id & INT32_MAX);
    bool thread = track->kind == THREAD;
    track->uuid = track->uuid ? track->uuid : ++w->last_uuid;
    uint8_t *packet = open_message(w->out + w->used, TRACE_PACKET, SHORT_SIZE);
    uint8_t *out = put_field(packet, PACKET_SEQUENCE, FIRST_SEQUENCE);
    uint8_t *descriptor = open_message(out, PACKET_TRACK, SHORT_SIZE);
    out = put_field(descriptor, TRACK_UUID, track->uuid);
    uint8_t *task = open_message(out, thread ? TRACK_THREAD : TRACK_PROCESS, SHORT_SIZE);
    out = put_tag(task, TASK_PID, VARINT);
    track->pid_position = position_of(w, out);
    out = put_padded(out, shown_tid(origin, track->pid ? track->pid : id), PID_WIDTH);
    if (thread)
        out = put_field(out, TASK_TID, shown_tid(origin, id));
    if (track->name_size)
        out = put_sized(out, thread ? THREAD_NAME : PROCESS_NAME, track->name, track->name_size);
    close_message(task, out, SHORT_SIZE), close_message(descriptor, out, SHORT_SIZE);
    close_message(packet, out, SHORT_SIZE);
    w->used = (uint64_t)(out - w->out), track->renamed = false;
}

static bool rename_track(struct track *track, const uint8_t *name, uint8_t size)
{
    if (!size || (size == track->name_size && !memcmp(name, track->name, size)))
        return false;
    memcpy(track->name, name, track->name_size = size);
    track->renamed = true;
    return true;
}

/* Return a thread, having learnt what an event says about it. */
static struct track *thread_of(struct writer *w, const struct step *step, int32_t tid, int32_t pid,
                               const uint8_t *name, uint8_t name_size)
{
    uint64_t scope = step->flags & STEP_LOCAL_TID ? (uint64_t)pid << 32 : 0;
    struct track *thread = find(w, THREAD, step->stream, scope | (uint64_t)tid);
    bool moved = pid > 0 && pid != thread->pid;
    if (moved && thread->uuid && thread->pid) { /* a new thread with an old number */
        while (thread->top)
            abandon(w, thread);
        thread->uuid = 0;
    } else if (moved && thread->uuid) {
        uint8_t bytes[PID_WIDTH];
        uint64_t shown = shown_tid(&w->origins[step->stream], pid);
        patch(w, thread->pid_position, bytes, put_padded(bytes, shown, PID_WIDTH));
    }
    thread->pid = moved ? pid : thread->pid;
    if ((rename_track(thread, name, name_size) | moved) && thread->pid) {
        struct track *process = find(w, PROCESS, step->stream, (uint64_t)thread->pid);
        if (tid == thread->pid || !process->name_size || scope)
            rename_track(process, thread->name, thread->name_size);
    }
    return thread;
}

/* Return the thread that an event happened in, or its process, or NULL. */
static struct track *task_of(struct writer *w, const struct step *step, const struct track *cpu,
                             const uint8_t *name)
{
    int32_t tid = step->tid <= 0 && step->flags & STEP_LOCAL_TID ? step->pid : step->tid;
    if (tid > 0)
        return thread_of(w, step, tid, step->pid, name, step->name_size);
    if (tid == UNKNOWN && step->pid > 0) {
        struct track *process = find(w, PROCESS, step->stream, (uint64_t)step->pid);
        if (!process->name_size)
            rename_track(process, name, step->name_size);
        return process;
    }
    return tid == UNKNOWN && cpu && cpu->running ? &w->tracks[cpu->running] : NULL;
}

static uint32_t open_frame(const struct writer *w, const struct track *track, uint64_t key)
{
    uint32_t frame = track->top;
    while (frame && w->frames[frame].key != key)
        frame = w->frames[frame].below;
    return frame;
}

/* Return what a step becomes on its track. For SLICE_BEGIN, the caller pushes a frame. */
static int edge_of(struct writer *w, struct track *track, const struct step *step, int64_t time_ns)
{
    if (step->edge == INSTANT || step->time_ns == INT64_MIN)
        return INSTANT;
    /* Perfetto sorts by time, so an edge that steps back would pair with the wrong one. */
    bool in_order = time_ns >= track->last_edge_ns;
    /* Two threads that share a track could each be inside the same pair. */
    bool shared = (track->kind == CPU || track->kind == PROCESS) && !step->family;
    uint32_t match = step->edge == SLICE_END || shared ? open_frame(w, track, step->key) : 0;
    while (match && track->top != match)
        abandon(w, track);
    if (step->edge == SLICE_BEGIN && step->family && track->top &&
        w->frames[track->top].family == step->family)
        abandon(w, track);
    if (match && !(in_order && step->edge == SLICE_END)) {
        abandon(w, track);
        return INSTANT;
    }
    if (!in_order || (step->edge == SLICE_END && !match))
        return INSTANT;
    if (match)
        pop(w, track);
    else if (track->depth >= DEEPEST)
        abandon_oldest(w, track);
    track->last_edge_ns = time_ns;
    return step->edge;
}

static void push(struct writer *w, struct track *track, const struct step *step, uint64_t position)
{
    uint32_t frame = (uint32_t)(w->free_frame ? w->free_frame : ++w->frame_count);
    w->free_frame = w->free_frame ? w->frames[frame].below : 0;
    uint32_t name_id = step->flags & STEP_NAMED ? 0 : step->name_id;
    w->frames[frame] = (struct frame){step->key, position, track->top, name_id, step->family};
    track->top = frame, track->depth++;
}

INLINE int64_t shifted(const struct writer *w, const uint8_t *bound)
{
    int64_t ns, moved;
    memcpy(&ns, bound, 8);
    return ns == INT64_MIN || __builtin_add_overflow(ns, w->shift_ns, &moved) ? ns : moved;
}

INLINE void write_event(struct writer *w, struct track *track, const struct step *step,
                        int64_t time_ns, const struct mark *mark, const struct mark *marks_end,
                        unsigned width)
{
    const uint8_t *fields = (const uint8_t *)(step + 1);
    int edge = edge_of(w, track, step, time_ns);
    uint64_t machine = track->kind == LANE ? (uint64_t)w->origins[step->stream].machine : 0;
    uint8_t *packet;
    uint8_t *event = open_event(w->out + w->used, &packet, (uint64_t)time_ns, width, machine);
    uint8_t *out = put_field(event, EVENT_TYPE, (uint64_t)edge);
    if (edge == SLICE_BEGIN) {
        push(w, track, step, position_of(w, out - 1));
        if (!(step->flags & STEP_NAMED))
            out = put_name_id(out, step->slice_name_id);
    } else if (edge == INSTANT && !(step->flags & STEP_NAMED))
        out = put_field(out, EVENT_NAME_ID, step->name_id);
    if (!machine && (edge == SLICE_BEGIN || step->flags & STEP_NAMED))
        out = put_field(out, EVENT_CATEGORY_ID, step->name_id);
    if (machine && edge == INSTANT && step->edge == SLICE_END)
        out = put_sized(out, EVENT_NAME, "end", 3);
    out = put_field(out, EVENT_TRACK, track->uuid);
    out = (uint8_t *)memcpy(out, fields, step->fields_size) + step->fields_size;
    if (step->flags & STEP_PLACED) {
        const uint8_t *bounds = fields + step->fields_size + step->ftrace_size + step->name_size +
                                step->subject_name_size;
        unsigned name_id = edge == SLICE_END ? NAME_EXIT_EARLIEST : NAME_EARLIEST;
        out = put_bound(out, name_id, shifted(w, bounds));
        out = put_bound(out, name_id + 1, shifted(w, bounds + 8));
    }
    for (; mark != marks_end; mark++) {
        uint64_t flow = load_word((const uint8_t *)&mark->flow, false);
        out = put_tag(out, mark->ends ? EVENT_FLOW_END : EVENT_FLOW, FIXED64);
        out = (uint8_t *)memcpy(out, &flow, 8) + 8;
    }
    close_message(event, out, width), close_message(packet, out, width);
    w->used = (uint64_t)(out - w->out);
}

/* As in Chrome's JSON, Perfetto binds it to the slice around it, or to the next. */
static void write_flow(struct writer *w, const struct track *track, const struct step *step,
                       int64_t time_ns)
{
    const struct origin *origin = &w->origins[step->stream];
    uint8_t *packet, *event = open_event(w->out + w->used, &packet, (uint64_t)time_ns, LONG_SIZE,
                                         (uint64_t)origin->machine);
    uint8_t *out = put_field(event, EVENT_TRACK, track->uuid);
    out = (uint8_t *)memcpy(out, step + 1, step->fields_size) + step->fields_size;
    uint8_t *legacy = open_message(out, EVENT_LEGACY, SHORT_SIZE);
    out = put_field(legacy, LEGACY_PHASE, (uint64_t)"stff"[step->edge - FLOW_START]);
    out = put_field(out, LEGACY_ID, mix(step->key, (uint64_t)origin->trace));
    out = put_field(out, LEGACY_ENCLOSING, step->edge != FLOW_NEXT);
    close_message(legacy, out, SHORT_SIZE);
    close_message(event, out, LONG_SIZE), close_message(packet, out, LONG_SIZE);
    w->used = (uint64_t)(out - w->out);
}

static struct track *lane_of(struct writer *w, const struct step *step, const uint8_t *names)
{
    uint64_t id = mix(mix(1, step->stream), (uint64_t)step->pid << 32 | (uint32_t)step->tid);
    id = mix(id, step->subject_tid > 0 ? (uint64_t)step->subject_tid : 0);
    for (int i = 0; i < step->name_size + step->subject_name_size; i++)
        id = mix(id, names[i]);
    return find(w, LANE, step->stream, id);
}

static void write_scheduling(struct writer *w, const struct step *step, int64_t time_ns,
                             uint64_t cpu, uint64_t tid)
{
    const uint8_t *body = (const uint8_t *)(step + 1) + step->fields_size;
    uint8_t *packet = open_message(w->out + w->used, TRACE_PACKET, 2);
    uint8_t *out = put_field(packet, PACKET_SEQUENCE, FIRST_SEQUENCE);
    uint8_t *bundle = open_message(out, PACKET_FTRACE, 2);
    uint8_t *event = open_message(put_field(bundle, BUNDLE_CPU, cpu), BUNDLE_EVENT, 2);
    out = put_field(put_field(event, FTRACE_TIME, (uint64_t)time_ns), FTRACE_TID, tid);
    out = put_sized(out, step->scheduling, body, step->ftrace_size);
    close_message(event, out, 2), close_message(bundle, out, 2), close_message(packet, out, 2);
    w->used = (uint64_t)(out - w->out);
}

static const struct mark *first_mark(const struct writer *w, uint64_t identity)
{
    const struct mark *low = w->marks;
    for (uint64_t left = w->mark_count; left;) {
        bool beyond = low[left / 2].identity < identity;
        low += beyond ? left / 2 + 1 : 0;
        left = beyond ? (left - 1) / 2 : left / 2;
    }
    return low;
}

/* A stop leaves the step undone, but for changes that doing it again would repeat. */
INLINE int take_step(struct writer *w, const struct step *step)
{
    const struct mark *mark = first_mark(w, step->identity), *marks_end = mark;
    while (marks_end != w->marks + w->mark_count && marks_end->identity == step->identity)
        marks_end++;
    if (w->out_capacity - w->used < step->size + STEP_ROOM + 10 * (uint64_t)(marks_end - mark))
        return OUT_FULL;
    if (w->track_count + STEP_TRACKS >= w->track_capacity ||
        w->frame_count + 1 >= w->frame_capacity)
        return TABLES_FULL;
    bool timed = step->time_ns != INT64_MIN;
    int64_t time_ns = (int64_t)w->untimed * UNTIMED_STEP_NS;
    if (timed && __builtin_add_overflow(step->time_ns, w->shift_ns, &time_ns))
        return NEGATIVE_TIME;
    if (time_ns < 0)
        return NEGATIVE_TIME;

    const struct origin *origin = &w->origins[step->stream];
    const uint8_t *name = (const uint8_t *)(step + 1) + step->fields_size + step->ftrace_size;
    if (step->flags & STEP_OWN_TRACK) {
        struct track *lane = lane_of(w, step, name);
        if (!lane->uuid) {
            w->unnamed = (uint64_t)(lane - w->tracks);
            return UNNAMED_TRACK;
        }
        if (step->edge >= FLOW_START)
            write_flow(w, lane, step, time_ns);
        else
            write_event(w, lane, step, time_ns, mark, marks_end, LONG_SIZE);
        w->events++, w->untimed += !timed;
        return DONE;
    }
    bool on_cpu = step->cpu >= 0 && timed;
    struct track *cpu = on_cpu ? find(w, CPU, step->stream, (uint64_t)step->cpu) : NULL;
    struct track *task = timed ? task_of(w, step, cpu, name) : NULL;
    uint64_t shown_cpu = (uint64_t)step->cpu + (uint64_t)origin->first_cpu;
    bool scheduling = step->scheduling && cpu && shown_cpu < MOST_CPUS;
    if (!scheduling || step->flags & (STEP_ALSO_INSTANT | STEP_PLACED) || mark != marks_end) {
        struct track *track = task && !(cpu && step->flags & STEP_ON_CPU) ? task : cpu;
        track = track ? track : find(w, STREAM, step->stream, step->stream);
        if (!track->uuid && track->kind <= CPU) {
            w->unnamed = (uint64_t)(track - w->tracks);
            return UNNAMED_TRACK;
        }
        if (!track->uuid)
            declare(w, track);
        if (step->fields_size < 64 && !(step->flags & STEP_PLACED) && mark == marks_end)
            write_event(w, track, step, time_ns, mark, mark, SHORT_SIZE);
        else
            write_event(w, track, step, time_ns, mark, marks_end, LONG_SIZE);
    }
    if (scheduling) {
        uint64_t tid = task && task->kind == THREAD ? task->id & INT32_MAX : 0;
        write_scheduling(w, step, time_ns, shown_cpu, shown_tid(origin, (int64_t)tid));
    }
    struct track *subject = w->tracks;
    if (step->subject_tid > 0 && (!step->scheduling || step->scheduling == FTRACE_SWITCH))
        subject = thread_of(w, step, step->subject_tid, step->subject_pid, name + step->name_size,
                            step->subject_name_size);
    if (cpu && step->scheduling == FTRACE_SWITCH)
        cpu->running = (uint32_t)(subject - w->tracks);
    w->events++, w->untimed += !timed;
    return DONE;
}

/* Fetch the thread that a later step will switch to, and the steps beyond. Returns its size. */
INLINE uint32_t prefetch(const struct writer *w, const struct step *step)
{
    __builtin_prefetch((const void *)((uintptr_t)step + AHEAD_BYTES));
    __builtin_prefetch((const void *)((uintptr_t)step + AHEAD_BYTES + 64));
    if (step->scheduling == FTRACE_SWITCH) {
        int32_t host = w->origins[step->stream].host;
        uint32_t likely = *probe(w, THREAD, host, (uint64_t)step->subject_tid, 0);
        const struct track *track = &w->tracks[likely];
        __builtin_prefetch(track), __builtin_prefetch(track->name);
    }
    return step->size;
}

/* `steps` were made by steps.c, and are trusted. */
int64_t unwarp_perfetto_tracks(struct writer *w, const uint8_t *steps, uint64_t size)
{
    while (w->indexed < w->track_count) {
        const struct track *track = &w->tracks[++w->indexed];
        *slot_of(w, track->kind, track->host, track->id) = (uint32_t)w->indexed;
    }
    for (uint64_t ahead = w->cursor; w->cursor < size && !w->error;) {
        while (ahead < size && ahead < w->cursor + AHEAD_BYTES)
            ahead += prefetch(w, (const struct step *)(const void *)(steps + ahead));
        const struct step *step = (const struct step *)(const void *)(steps + w->cursor);
        int stop = take_step(w, step);
        if (stop)
            return stop;
        w->cursor += step->size;
    }
    return w->error ? WRITE_FAILED : DONE;
}

/* Abandon what is still open, and give threads and processes their last names. */
int64_t unwarp_perfetto_finish(struct writer *w)
{
    for (; w->cursor < w->track_count && !w->error; w->cursor++) {
        struct track *track = &w->tracks[w->cursor + 1];
        if (w->out_capacity - w->used < STEP_ROOM)
            return OUT_FULL;
        while (track->top)
            abandon(w, track);
        if (track->kind == PROCESS ? track->renamed || !track->uuid : track->renamed && track->uuid)
            declare(w, track);
    }
    return w->error ? WRITE_FAILED : DONE;
}
