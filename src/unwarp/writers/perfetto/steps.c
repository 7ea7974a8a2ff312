/* The sink that encodes fields as arguments, and notes those that matter. See steps.py. */
#include "decode/machine.h"
#include "decode/unicode.h"
#include "writers/perfetto/step.h"

/* Most begin with a prefix: the low `a % 8` bytes of b. Its second byte is the argument's size. */
enum {
    PUT_NUMBER = OP_SINK,
    PUT_FLOAT,   /* of a / 8 bits */
    PUT_TEXT,    /* in encoding a / 8 */
    PUT_HEX,
    PUT_OPEN,    /* an argument that holds others; where it starts goes into register a / 8 */
    PUT_CLOSE,   /* the one in register a */
    NOTE_NUMBER, /* as note a */
    NOTE_TEXT,
};

/* meaning.Note */
enum {
    TID, PID, CPU, SUBJECT_TID, SUBJECT_PID,
    PRIORITY, TARGET_CPU, PREVIOUS_TID, PREVIOUS_PRIORITY, PREVIOUS_STATE, NUMBER_COUNT,
    OWN_NAME = NUMBER_COUNT, SUBJECT_NAME, PREVIOUS_NAME, STATE_LETTERS, SLICE_NAME, MARKER,
    CATEGORY, KEY,
};

enum { ROOM = 64, TAIL_ROOM = 2048, STOP_UNCOMPILED = STATUS_COUNT };

struct kind {
    const struct op *ops;
    struct step step;
};

struct text {
    const uint8_t *bytes;
    uint64_t size;
};

struct sink {
    uint8_t *out, *end;
    uint64_t key;
    uint32_t noted; /* a bit for each note */
    bool skips_empty;
    int64_t numbers[NUMBER_COUNT];
    struct text texts[KEY - NUMBER_COUNT];
};

INLINE uint8_t *put_prefix(uint8_t *out, const struct op *op)
{
    uint64_t bytes = load_word((const uint8_t *)&op->b, false);
    memcpy(out, &bytes, 8);
    return out + op->a % 8;
}

/* As `put_prefix`, with a long size. The argument's contents start at `out + 1 + LONG_SIZE`. */
INLINE uint8_t *put_long_prefix(uint8_t *out, const struct op *op)
{
    uint8_t *end = put_prefix(out + LONG_SIZE - 1, op);
    *out = (uint8_t)op->b;
    return end;
}

static uint8_t *put_float(uint8_t *out, uint64_t bits, int size)
{
    double number = float_of(bits, size);
    memcpy(&bits, &number, 8);
    bits = load_word((const uint8_t *)&bits, false);
    return (uint8_t *)memcpy(out, &bits, 8) + 8;
}

static uint8_t *put_long_text(uint8_t *out, const struct machine *m, const struct op *op)
{
    uint8_t *text = put_long_prefix(out, op) + LONG_SIZE, *end = text;
    if (op->code == PUT_TEXT)
        end = transcode(text, m->text, m->text_size, op->a / 8);
    else
        for (uint64_t i = 0; i < m->text_size; i++)
            end = put_hex_byte(end, m->text[i]);
    close_message(text, end, LONG_SIZE);
    close_message(out + 1 + LONG_SIZE, end, LONG_SIZE);
    return end;
}

INLINE uint8_t *put_text(uint8_t *out, const struct machine *m, const struct op *op)
{
    uint64_t size = m->text_size;
    if (op->code != PUT_TEXT || op->a / 8 != UTF8 || size > 100)
        return put_long_text(out, m, op);
    uint8_t *text = put_prefix(out, op) + 1, seen = 0;
    const uint8_t *from = m->text;
    for (uint64_t i = 0; i < size; i++)
        seen |= text[i] = from[i];
    if (unlikely(seen > 0x7f))
        return put_long_text(out, m, op);
    text[-1] = (uint8_t)size;
    close_message(out + 2, text + size, SHORT_SIZE);
    return text + size;
}

INLINE int encode(void *state, struct machine *m, const struct op *op, uint64_t value)
{
    struct sink *sink = state;
    uint8_t *out = sink->out;
    uint64_t room = (uint64_t)(sink->end - out);
    if (unlikely(room < ROOM))
        return STATUS_FULL;
    switch (op->code) {
    case PUT_NUMBER:
    case PUT_FLOAT: {
        uint8_t *end = put_prefix(out, op);
        end = op->code == PUT_NUMBER ? put_varint(end, value) : put_float(end, value, op->a / 8);
        close_message(out + 2, end, SHORT_SIZE);
        sink->out = end;
        break;
    }
    case PUT_OPEN:
        m->registers[op->a / 8] = (uintptr_t)(out + 1 + LONG_SIZE);
        sink->out = put_long_prefix(out, op);
        break;
    case PUT_CLOSE:
        close_message((uint8_t *)(uintptr_t)m->registers[op->a], out, LONG_SIZE);
        break;
    case NOTE_NUMBER:
        sink->noted |= 1u << op->a;
        if (op->a == KEY)
            sink->key += mix((uint64_t)op->b, value);
        else
            sink->numbers[op->a] = (int64_t)value;
        break;
    case NOTE_TEXT:
        sink->noted |= 1u << op->a;
        if (op->a == KEY) {
            uint64_t hash = (uint64_t)op->b;
            for (uint64_t i = 0; i < m->text_size; i++)
                hash = mix(hash, m->text[i]);
            sink->key += hash;
        } else
            sink->texts[op->a - NUMBER_COUNT] = (struct text){m->text, m->text_size};
        break;
    default:
        if (unlikely(room - ROOM < MAX_EXPANSION * m->text_size))
            return STATUS_FULL;
        if (m->text_size || !sink->skips_empty)
            sink->out = put_text(out, m, op);
    }
    return STATUS_OK;
}

INLINE int64_t number_of(const struct sink *sink, int note, int64_t otherwise)
{
    return sink->noted >> note & 1 ? sink->numbers[note] : otherwise;
}

/* Some kernels use a thread's address as its id. */
INLINE int32_t id_of(const struct sink *sink, int note)
{
    int64_t id = number_of(sink, note, UNKNOWN);
    return id == UNKNOWN ? UNKNOWN : (int32_t)(id & INT32_MAX);
}

INLINE struct text text_of(const struct sink *sink, int note, uint64_t most)
{
    struct text text = {(const uint8_t *)"", 0};
    if (sink->noted >> note & 1)
        text = sink->texts[note - NUMBER_COUNT];
    return (struct text){text.bytes, text.size < most ? text.size : most};
}

/* Write a name of at most so many bytes, as well-formed text. */
INLINE uint8_t *put_name(uint8_t *out, const struct sink *sink, int note, int most)
{
    struct text text = text_of(sink, note, (uint64_t)most);
    uint8_t seen = 0;
    for (uint64_t i = 0; i < text.size; i++)
        seen |= out[i] = text.bytes[i];
    uint8_t *end = out + text.size;
    while (seen > 0x7f && (end = transcode(out, text.bytes, text.size, UTF8)) - out > most)
        text.size--;
    return end;
}

INLINE uint8_t *put_name_field(uint8_t *out, unsigned field, const struct sink *sink, int note)
{
    uint8_t *start = open_message(out, field, SHORT_SIZE);
    close_message(start, out = put_name(start, sink, note, NAME_BYTES), SHORT_SIZE);
    return out;
}

/* Perfetto reads a task's state as Linux 4.4 wrote it. The bit for "preempted" has moved often. */
static uint64_t task_state(const struct sink *sink)
{
    enum { IDLE = 0x402, PREEMPTED = 0x800 };
    static const char letters[] = "SDTtXZxKWPNI+";
    static const uint16_t bits[] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, IDLE, PREEMPTED};
    uint64_t state = (uint64_t)number_of(sink, PREVIOUS_STATE, 0);
    if (state == 0x80 || state == 0x100 || state == 0x400 || state == 0x1000)
        return state == 0x80 ? IDLE : PREEMPTED;
    struct text text = text_of(sink, STATE_LETTERS, NAME_BYTES);
    for (uint64_t i = 0; i < text.size; i++) {
        const char *letter = memchr(letters, text.bytes[i], sizeof letters - 1);
        state |= letter ? bits[letter - letters] : 0;
    }
    return state;
}

/* SchedSwitchFtraceEvent, or SchedWakingFtraceEvent and its twin: fields are numbered in order. */
static uint8_t *put_scheduling(uint8_t *out, const struct sink *sink, const struct step *step,
                               const struct origin *origin)
{
    unsigned field = 1;
    int64_t offset = step->scheduling == FTRACE_SWITCH ? origin->priority_offset : 0;
    if (step->scheduling == FTRACE_SWITCH) {
        out = put_name_field(out, field++, sink, PREVIOUS_NAME);
        out = put_field(out, field++, shown_tid(origin, id_of(sink, PREVIOUS_TID)));
        int64_t priority = (int32_t)number_of(sink, PREVIOUS_PRIORITY, 0) + offset;
        out = put_field(out, field++, (uint64_t)priority);
        out = put_field(out, field++, task_state(sink));
    }
    out = put_name_field(out, field++, sink, SUBJECT_NAME);
    out = put_field(out, field++, shown_tid(origin, step->subject_tid));
    out = put_field(out, field++, (uint64_t)((int32_t)number_of(sink, PRIORITY, 0) + offset));
    if (step->scheduling == FTRACE_SWITCH)
        return out;
    int64_t target_cpu = (int64_t)id_of(sink, TARGET_CPU) + origin->first_cpu;
    return put_field(put_field(out, field, 1), field + 1, (uint64_t)target_cpu);
}

/* Put the arguments so far inside one, so that they do not replace those of their slice's begin. */
static uint8_t *nest_arguments(uint8_t *start, uint8_t *end)
{
    enum { HEAD = 1 + LONG_SIZE + 2 };
    for (uint8_t *at = start; at < end;) {
        uint64_t size = 0;
        at = put_tag(at, ARGUMENT_MEMBER, SIZED);
        for (unsigned shift = 0, more = 1; more; shift += 7, more = *at++ >> 7)
            size |= (uint64_t)(*at & 0x7f) << shift;
        at += size;
    }
    memmove(start + HEAD, start, (size_t)(end - start));
    start = open_message(start, EVENT_ARGUMENT, LONG_SIZE);
    put_field(start, ARGUMENT_NAME_ID, NAME_MARKER_END);
    close_message(start, end + HEAD, LONG_SIZE);
    return end + HEAD;
}

/* Android's markers: "B|pid|name" opens a slice on the thread, and "E" closes the last one. */
static void read_marker(struct sink *sink, struct step *step)
{
    struct text text = text_of(sink, MARKER, UINT64_MAX);
    text.size -= text.size && text.bytes[text.size - 1] == '\n';
    if (!text.size || (text.size > 1 && text.bytes[1] != '|'))
        return;
    const uint8_t *bar = text.size > 2 ? memchr(text.bytes + 2, '|', text.size - 2) : NULL;
    if (text.bytes[0] == 'E')
        step->edge = SLICE_END;
    if (text.bytes[0] == 'B' && bar) {
        step->edge = SLICE_BEGIN;
        sink->noted |= 1u << SLICE_NAME;
        uint64_t size = (uint64_t)(text.bytes + text.size - bar - 1);
        sink->texts[SLICE_NAME - NUMBER_COUNT] = (struct text){bar + 1, size};
    }
}

/* Add what follows the arguments, and complete the step. */
INLINE int finish(struct sink *sink, struct step *step, const struct event *event,
                  const struct origin *origin)
{
    if (unlikely(sink->noted >> MARKER & 1))
        read_marker(sink, step);
    uint8_t *out = sink->out, *start = (uint8_t *)(step + 1);
    bool has_own_track = step->flags & STEP_OWN_TRACK;
    struct text name = text_of(sink, SLICE_NAME, has_own_track ? 4000 : 1024);
    if ((uint64_t)(sink->end - out) < TAIL_ROOM + MAX_EXPANSION * name.size)
        return STATUS_FULL;
    if (unlikely(sink->noted >> MARKER & 1) && step->edge == SLICE_END)
        out = nest_arguments(start, out);
    int most = has_own_track ? OWN_NAME_BYTES : NAME_BYTES;
    if (has_own_track) {
        uint8_t *text = open_message(out, EVENT_CATEGORY, SHORT_SIZE);
        uint8_t *end = put_name(text, sink, CATEGORY, most);
        close_message(text, end, SHORT_SIZE);
        out = end > text ? end : out;
        step->flags |= STEP_NAMED;
    }
    if (name.size) {
        uint8_t *text = open_message(out, EVENT_NAME, 2);
        close_message(text, out = transcode(text, name.bytes, name.size, UTF8), 2);
        step->flags |= STEP_NAMED;
    }
    if (out - start > MOST_BYTES)
        return STATUS_TOO_LONG;
    step->fields_size = (uint32_t)(out - start);
    step->time_ns = event->time_ns, step->key = sink->key;
    step->tid = id_of(sink, TID), step->pid = id_of(sink, PID), step->cpu = id_of(sink, CPU);
    step->subject_tid = id_of(sink, SUBJECT_TID), step->subject_pid = id_of(sink, SUBJECT_PID);
    if (step->scheduling) {
        out = put_scheduling(start = out, sink, step, origin);
        step->ftrace_size = (uint16_t)(out - start);
    }
    out = put_name(start = out, sink, OWN_NAME, most);
    step->name_size = (uint8_t)(out - start);
    out = put_name(start = out, sink, SUBJECT_NAME, most);
    step->subject_name_size = (uint8_t)(out - start);
    if (event->flags & EVENT_PLACED) {
        step->flags |= STEP_PLACED;
        memcpy(out, &event->earliest_ns, 8), memcpy(out + 8, &event->latest_ns, 8);
        out += 16;
    }
    step->size = (uint32_t)(out - (uint8_t *)step + 7) & ~7u;
    return STATUS_OK;
}

/* Encode from row `done[0]` on, after `done[1]` bytes of `out`, and bring both up to date. */
int64_t unwarp_perfetto_steps(const struct kind *kinds, uint64_t class_count, uint64_t *registers,
                              const struct origin *origins, uint64_t stream_count,
                              const struct event *events, uint64_t count,
                              const struct packet *packets, int64_t packet_count, uint8_t *out,
                              uint64_t capacity, uint64_t *done)
{
    struct machine m = {.registers = registers};
    struct sink sink = {.end = out + capacity};
    for (; done[0] < count; done[0]++) {
        const struct event *event = &events[done[0]];
        if (event->class_id >= class_count || !select_event(&m, event, packets, packet_count) ||
            m.packet->stream >= stream_count)
            return STATUS_OVERRUN;
        if (!(m.ops = kinds[event->class_id].ops))
            return STOP_UNCOMPILED;
        if (capacity - done[1] < TAIL_ROOM)
            return STATUS_FULL;
        struct step *step = (struct step *)(void *)(out + done[1]);
        *step = kinds[event->class_id].step;
        step->stream = m.packet->stream;
        step->identity = identity_of(step->stream, m.packet->file, event->offset, event->ticks);
        sink.out = (uint8_t *)(step + 1), sink.key = step->key, sink.noted = 0;
        sink.skips_empty = step->flags & STEP_OWN_TRACK;
        int status = run(&m, 0, &sink, encode, NULL);
        if (status || (status = finish(&sink, step, event, &origins[step->stream])))
            return status;
        done[1] += step->size;
    }
    return STATUS_OK;
}
