/*
 * Two passes over a text trace. The survey learns its CPUs, its damage and its shapes: an
 * event's name with its list of keys, and the kinds of value that each key has. The second
 * pass writes one CPU's events as records of those shapes.
 *
 * Both take a window of text, and stop before an event that may go on in the next window.
 */
#define _GNU_SOURCE /* memmem */
#include <stdio.h>

#include "formats/ftrace/lines.h"

/* `survey.py` mirrors these. */
enum { NEGATIVE = 1, HUGE = 2, HEX = 4, WORDS = 8 };
enum { HAS_TGID = 1, HAS_FLAGS = 2, HAS_INSTANCE = 4, HAS_COUNTS = 8, HAS_ODD_CPUS = 16 };
enum { LOSS, BAD_LINE, STRAY_LINE, CUT_LINE, OPEN_LINE, PROSE, EVENT };

struct shape {
    uint64_t hash; /* 0 in a free slot */
    int64_t events, signature, signature_size, variants;
    uint8_t kinds[MOST_PAIRS];
};

struct note {
    int64_t kind, position, cpu, value;
    int64_t start, stamp, end; /* an event's end is before its line's */
};

struct survey {
    int64_t events, columns, shape_count, signatures_used, note_count, is_full, tick_ns, notes_events;
};

/* Past this many lists of keys for one name, its events are kept as plain text. */
enum { MOST_VARIANTS = 16 };

struct window {
    struct text left;
    int64_t is_last;
};

/* Returns 0, and takes nothing, unless a whole line is there. */
static int take_line(struct window *window, struct text *line)
{
    struct text *left = &window->left;
    const uint8_t *newline = memchr(left->at, '\n', (size_t)length_of(*left));
    if (!newline && !(window->is_last && length_of(*left)))
        return 0;
    *line = (struct text){left->at, newline ? newline : left->end};
    left->at = line->end + !!newline;
    while (drop_suffix(line, "\r") || accept(line, "\r")) /* also what `sources.py` blanked */
        ;
    if (!drop_suffix(line, "\\n\\")) /* old systrace keeps the text in a JavaScript string */
        drop_suffix(line, "\\n\";");
    return 1;
}

/* Zeros or ones in a line overwrote something, perhaps the start of the next one. */
static int is_overwritten(struct text line)
{
    const uint8_t *ones = memchr(line.at, 0xFF, (size_t)length_of(line));
    return memchr(line.at, 0, (size_t)length_of(line)) ||
           (ones && line.end - ones > 4 && !memcmp(ones, "\xff\xff\xff\xff", 4));
}

static int is_event(struct text line, int64_t cpu_limit, struct head *head)
{
    return length_of(line) < LONGEST_EVENT && ftrace_parse_head(line, head) &&
           head->cpu < cpu_limit && !is_overwritten(line);
}

/* Whether text starts like `-12 [001]`. */
static int is_pid_and_cpu(struct text text)
{
    int64_t number;
    return accept(&text, "-") && take_digits(&text, &number) && skip_blanks(&text) &&
           accept(&text, "[") && take_digits(&text, &number) >= 3 && accept(&text, "]");
}

/* Whether a line that is not an event holds binary data, or what is left of an event's columns. */
static int is_damaged(struct text line)
{
    int64_t decimals = -1;
    for (const uint8_t *at = line.at; at < line.end; at++) {
        if ((*at < ' ' && *at != '\t') || (*at == ':' && (decimals == 6 || decimals == 9)) ||
            is_pid_and_cpu((struct text){at, line.end}))
            return 1;
        decimals = *at == '.' ? 0 : decimals >= 0 && is_digit(*at) ? decimals + 1 : -1;
    }
    return length_of(line) >= LONGEST_EVENT;
}

/*
 * Add the lines that continue an event: any after free text, indented ones after pairs.
 * Returns 0 if the window ends before that is known.
 */
static int take_more(struct window *window, struct text first, struct body *body)
{
    struct window ahead = *window;
    struct text line;
    struct head head;
    int64_t ignored;
    body->more = (struct text){first.end, first.end};
    while (take_line(&ahead, &line)) {
        if (ahead.left.at - first.at > LONGEST_EVENT)
            return 1;
        if (!length_of(trimmed(line)))
            continue;
        /* An open last line after pairs is far more likely the start of the next event. */
        int is_open = ahead.left.at[-1] != '\n';
        if ((body->count && (!is_blank(*line.at) || is_open)) || *line.at == '#' ||
            ftrace_parse_head(line, &head) || is_damaged(line) ||
            ftrace_parse_loss(line, &ignored, &ignored))
            return 1;
        body->more.end = line.end;
        *window = ahead;
    }
    return (int)window->is_last;
}

static int has_text(const struct body *body)
{
    return length_of(body->loose) || length_of(body->more) || !body->count;
}

static uint64_t mix(uint64_t hash, struct text text)
{
    for (; text.at < text.end; text.at++)
        hash = (hash ^ *text.at) * 0x100000001b3;
    return (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9;
}

static struct text name_of(const struct body *body)
{
    const uint8_t *name = (const uint8_t *)body->name;
    return (struct text){name, name + strlen(body->name)};
}

/* A shape of the first `count` pairs; with none, that of the name's plain text. */
static uint64_t hash_of(const struct body *body, int64_t count)
{
    uint64_t hash = mix(0xcbf29ce484222325, name_of(body));
    for (int64_t i = 0; i < count; i++)
        hash = mix(hash, body->pairs[i].key);
    return mix(hash, count && !has_text(body) ? LITERAL("") : LITERAL("text")) | 1;
}

/* Return the kind of a value, and the value itself unless it is WORDS. */
static uint8_t parse_value(struct text text, uint64_t *value)
{
    uint8_t kind = accept(&text, "0x") ? HEX : accept(&text, "-") ? NEGATIVE : 0;
    uint64_t base = kind == HEX ? 16 : 10;
    /* Many leading zeros mean hexadecimal without its prefix, such as a pointer or a mask. */
    if (!length_of(text) || (kind != HEX && *text.at == '0' && length_of(text) > 3))
        return WORDS;
    for (*value = 0; text.at < text.end; text.at++) {
        int letter = *text.at | 32;
        uint64_t digit = is_digit(*text.at)               ? (uint64_t)(*text.at - '0')
                         : letter >= 'a' && letter <= 'f' ? (uint64_t)(letter - 'a' + 10)
                                                          : base;
        if (digit >= base || __builtin_mul_overflow(*value, base, value) ||
            __builtin_add_overflow(*value, digit, value))
            return WORDS;
    }
    if (kind != NEGATIVE)
        return kind | (*value >> 63 ? HUGE : 0);
    *value = -*value;
    return (int64_t)*value > 0 ? WORDS : NEGATIVE;
}

struct shapes {
    struct shape *slots;
    int64_t slot_count; /* a power of two; at most half are used */
    struct sink signatures;
    struct survey *survey;
};

static struct shape *slot_of(const struct shapes *shapes, uint64_t hash)
{
    for (uint64_t at = hash >> 32;; at++) {
        struct shape *slot = &shapes->slots[at & (uint64_t)(shapes->slot_count - 1)];
        if (!slot->hash || slot->hash == hash)
            return slot;
    }
}

/* A signature is the name and the keys, each ended by a space; "=" stands for loose text. */
static struct shape *intern(struct shapes *shapes, const struct body *body, int64_t count)
{
    uint64_t hash = hash_of(body, count);
    struct shape *shape = slot_of(shapes, hash);
    if (shape->hash)
        return shape;
    struct sink *sink = &shapes->signatures;
    int64_t start = sink->used;
    for (int64_t i = -1; i < count; i++) {
        struct text word = i < 0 ? name_of(body) : body->pairs[i].key;
        put(sink, word.at, length_of(word));
        put(sink, " ", 1);
    }
    put(sink, "=", !count || has_text(body));
    if (sink->used > sink->capacity || 2 * shapes->survey->shape_count >= shapes->slot_count)
        return NULL;
    shapes->survey->shape_count++;
    *shape = (struct shape){.hash = hash, .signature = start, .signature_size = sink->used - start};
    return shape;
}

static struct shape *count_event(struct shapes *shapes, const struct body *body)
{
    struct shape *shape = slot_of(shapes, hash_of(body, body->count));
    if (!shape->hash) {
        struct shape *plain = shape = intern(shapes, body, 0);
        if (plain && body->count && plain->variants++ < MOST_VARIANTS)
            shape = intern(shapes, body, body->count);
    }
    uint64_t value;
    for (int64_t i = 0; shape && i < body->count; i++)
        shape->kinds[i] |= parse_value(body->pairs[i].value, &value);
    if (shape)
        shape->events++;
    return shape;
}

/* Whether an open last line lacks keys: it is the first of its shape but not of its name. */
static int looks_cut(struct shapes *shapes, const struct body *body, const struct shape *shape)
{
    const struct shape *plain = slot_of(shapes, hash_of(body, 0));
    int is_unnamed = !strcmp(body->name, "unnamed") || !strcmp(body->name, "function");
    return shape->events == 1 && (plain->variants > !!body->count || is_unnamed);
}

/* Whether a line is one that the kernel, trace-cmd or atrace print around the events. */
static int is_framing(struct text line)
{
    struct head head;
    if (accept(&line, "#"))
        return !ftrace_parse_head(line, &head);
    line = trimmed(line);
    return !length_of(line) || accept(&line, "cpus=") || accept(&line, "version = ") ||
           (accept(&line, "CPU ") && drop_suffix(&line, " is empty")) ||
           accept(&line, "TRACE:") || accept(&line, "capturing trace...") ||
           accept(&line, "\"# tracer: ") || accept(&line, "<script class=\"trace-data\"");
}

/* Return the bytes consumed. It also stops when the notes or the shapes are full. */
int64_t unwarp_ftrace_survey(const uint8_t *data, int64_t size, int64_t is_last,
                             struct survey *survey, struct shape *slots, int64_t slot_count,
                             uint8_t *signatures, int64_t signature_capacity, int64_t *cpu_bytes,
                             int64_t cpu_limit, struct note *notes, int64_t note_capacity)
{
    struct sink known = {
        .data = signatures, .capacity = signature_capacity, .used = survey->signatures_used};
    struct shapes shapes = {slots, slot_count, known, survey};
    struct window window = {{data, data + size}, is_last};
    struct text line;
    struct head head;
    struct body body;
    survey->note_count = 0;
    for (int64_t start = 0; survey->note_count < note_capacity && take_line(&window, &line);
         start = window.left.at - data) {
        struct note note = {-1, line.at - data, .start = start};
        if (is_event(line, cpu_limit, &head)) {
            ftrace_parse_body(head.rest, &body);
            if (!take_more(&window, line, &body))
                return start;
            const struct shape *shape = count_event(&shapes, &body);
            survey->signatures_used = shapes.signatures.used;
            if ((survey->is_full = !shape))
                return start;
            survey->events++;
            survey->tick_ns = head.tick_ns > survey->tick_ns ? head.tick_ns : survey->tick_ns;
            note.kind = survey->notes_events ? EVENT : -1;
            note.stamp = head.stamp - data, note.end = body.more.end - data;
            survey->columns |= head.has_tgid * HAS_TGID | !!length_of(head.flags) * HAS_FLAGS |
                               !!length_of(head.instance) * HAS_INSTANCE |
                               head.is_count * HAS_COUNTS | !head.has_plain_cpu * HAS_ODD_CPUS;
            cpu_bytes[head.cpu] += window.left.at - line.at;
            if (window.left.at[-1] != '\n')
                note.kind = looks_cut(&shapes, &body, shape) ? CUT_LINE : OPEN_LINE;
        } else if (ftrace_parse_loss(line, &note.cpu, &note.value)) {
            note.kind = LOSS;
        } else if (peek(&line) != '#' && is_damaged(line)) {
            note.kind = window.left.at[-1] != '\n' && line.end[-1] ? CUT_LINE : BAD_LINE;
        } else if (!is_framing(line)) {
            int is_open = window.left.at[-1] != '\n';
            int is_prose = !survey->events && !memchr(line.at, '=', (size_t)length_of(line));
            note.kind = is_prose ? PROSE : is_open ? CUT_LINE : STRAY_LINE;
        }
        if (note.kind != EVENT && note.kind != OPEN_LINE)
            note.end = window.left.at - data;
        if (note.kind >= 0)
            notes[survey->note_count++] = note;
    }
    return window.left.at - data;
}

static void put_span(struct sink *sink, struct text text)
{
    put_string(sink, text.at, length_of(text));
}

static void put_record(struct sink *sink, const struct head *head, int64_t columns,
                       const struct body *body, const struct shape *shape)
{
    put_number(sink, (uint64_t)head->pid, 4);
    put_span(sink, head->comm);
    if (columns & HAS_TGID)
        put_number(sink, (uint64_t)head->tgid, 4);
    if (columns & HAS_FLAGS)
        put_span(sink, head->flags);
    if (columns & HAS_INSTANCE)
        put_span(sink, head->instance);
    for (int64_t i = 0; i < body->count; i++) {
        uint64_t value = 0;
        if (shape->kinds[i] & WORDS) {
            put_span(sink, body->pairs[i].value);
        } else {
            parse_value(body->pairs[i].value, &value);
            put_number(sink, value, 8);
        }
    }
    if (!has_text(body))
        return;
    put(sink, body->loose.at, length_of(body->loose));
    struct window more = {body->more, 1};
    struct text line;
    take_line(&more, &line); /* the end of the first line */
    for (int first = !length_of(body->loose); take_line(&more, &line); first = 0) {
        put(sink, "\n", !first);
        put(sink, line.at, length_of(trimmed(line)) ? trimmed(line).end - line.at : 0);
    }
    put_number(sink, 0, 1);
}

static int64_t class_of(const struct shape *classes, int64_t count, uint64_t hash)
{
    int64_t low = 0, high = count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        *(classes[middle].hash <= hash ? &low : &high) = middle;
    }
    return count && classes[low].hash == hash ? low : -1;
}

/* Skip the whole lines that come before the next `mark`. Most lines are other CPUs'. */
static void skip_to(struct window *window, const char *mark)
{
    struct text *left = &window->left;
    const uint8_t *at = memmem(left->at, (size_t)length_of(*left), mark, strlen(mark));
    for (at = at ? at : left->end; at > left->at && at[-1] != '\n';)
        at--;
    left->at = at;
}

/*
 * Write one CPU's events of the `wanted` classes, which are sorted by hash. Without `out`,
 * only times and classes are given. `done` receives the number of events and the bytes of
 * `out` used. Returns the bytes consumed, or -1 if the text is not what was surveyed.
 */
int64_t unwarp_ftrace_extract(const uint8_t *data, int64_t size, int64_t is_last, int64_t cpu,
                              int64_t columns, const struct shape *classes, const uint8_t *wanted,
                              int64_t class_count, struct event *events, int64_t event_capacity,
                              uint8_t *out, int64_t out_capacity, int64_t *done)
{
    struct window window = {{data, data + size}, is_last};
    struct sink sink = {.data = out, .capacity = out_capacity};
    struct text line;
    struct head head;
    struct body body;
    done[0] = done[1] = 0;
    char mark[32];
    snprintf(mark, sizeof mark, "[%03d]", (int)cpu);
    while (done[0] < event_capacity) {
        if (!(columns & HAS_ODD_CPUS))
            skip_to(&window, mark);
        if (!take_line(&window, &line))
            break;
        if (!is_event(line, cpu + 1, &head) || head.cpu != cpu)
            continue;
        ftrace_parse_body(head.rest, &body);
        if (!take_more(&window, line, &body))
            return line.at - data;
        int64_t class_id = class_of(classes, class_count, hash_of(&body, body.count));
        if (class_id < 0) {
            class_id = class_of(classes, class_count, hash_of(&body, 0));
            body.count = 0, body.loose = trimmed(head.rest);
            accept(&body.loose, body.name), accept(&body.loose, ":"), skip_blanks(&body.loose);
        }
        if (class_id < 0)
            return -1;
        if (!wanted[class_id])
            continue;
        struct event *event = &events[done[0]];
        *event = event_at((uint64_t)head.ticks, (uint64_t)(line.at - data));
        event->class_id = (uint32_t)class_id;
        if (out) {
            put_record(&sink, &head, columns, &body, &classes[class_id]);
            if (!close_record(&sink, done[1], event))
                return line.at - data;
        }
        done[0]++, done[1] = sink.used;
    }
    return window.left.at - data;
}
