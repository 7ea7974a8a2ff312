/* Decode the payloads of framed records: into the fields that `classes.py` describes, and into
 * kdump's text. One function for each kind does both, so that the two cannot disagree. */
#include <stddef.h>
#include <string.h>

#include "ktrace.h"
#include "native/records.h"
#include "sink.h"

enum { CALLS = 1024, ERRORS = 128, SIGNALS = 128, PIDS = 1 << 20 };
enum { PREVIEW_BYTES = 64, LINE_COLUMNS = 78, LARGEST_PID = 1 << 20 };

/* Positions in `text`; 0 is the empty name. `names.py` builds it. */
struct names {
    int32_t calls[CALLS], errors[ERRORS], messages[ERRORS], signals[SIGNALS];
    int32_t restart, meaning_count;
    struct meaning {
        int32_t number, fewest, most, address, name;
    } meanings[64]; /* of numbers that were given to another call in a later release */
    char text[];
};

/* One record being decoded. */
struct job {
    const struct layout *layout;
    const struct names *names;
    const struct frame *frame;
    struct bytes payload;
    struct sink *fields, *text;
    bool one_line;
    int64_t data_limit; /* bytes of I/O to show */
};

static struct bytes record_of(const struct layout *layout, struct bytes window, int64_t base,
                              const struct frame *frame, struct bytes *payload)
{
    struct bytes record = slice(window, frame->offset - base, frame->size);
    *payload = after(record, layout->headers[frame->header].size);
    return record;
}

static void settle_meaning(const struct layout *layout, struct names *names, int32_t number,
                           struct bytes call)
{
    int word;
    struct bytes arguments = arguments_of(layout, call, &word);
    int64_t count = arguments.size / word, first = signed_at(arguments, 0, word);
    bool address = first >= LARGEST_PID || first <= -LARGEST_PID, seen = false;
    for (int i = 0; i < names->meaning_count; i++) {
        const struct meaning *meaning = &names->meanings[i];
        if (meaning->number != number)
            continue;
        if (!seen)
            names->calls[number] = 0;
        seen = true;
        if (count >= meaning->fewest && count <= meaning->most &&
            (meaning->address < 0 || meaning->address == address))
            names->calls[number] = meaning->name;
    }
}

/* Name the calls and returns of processes that use the system's own table. `processes` holds
 * PIDS bytes, and with `names` carries what was learnt from one call to the next. */
int64_t unwarp_ktrace_name(const struct layout *layout, struct names *names, uint8_t *processes,
                           const uint8_t *data, int64_t size, int64_t base, struct frame *frames,
                           int64_t count)
{
    enum { FOREIGN_NOW = 1, FOREIGN_AT_CALL = 2 };
    const struct bytes window = {data, size, layout->big_endian};
    for (struct frame *frame = frames; frame < frames + count; frame++) {
        struct bytes payload;
        record_of(layout, window, base, frame, &payload);
        uint8_t *process = &processes[frame->pid & (PIDS - 1)];
        if (frame->kind == KIND_ABI_NAME || frame->kind == KIND_ABI_FLAGS) {
            bool native = frame->kind == KIND_ABI_FLAGS ? (unsigned_at(payload, 0, 4) & 0xff) == 9
                          : starts_with(payload, layout->system == NETBSD ? "netbsd" : "native");
            *process = (*process & FOREIGN_AT_CALL) | (native ? 0 : FOREIGN_NOW);
        } else if (frame->kind == KIND_CALL) {
            *process = *process & FOREIGN_NOW ? FOREIGN_NOW | FOREIGN_AT_CALL : 0;
        }
        /* The return of an execve belongs to the table that the call was made in. */
        if (*process & (frame->code == EXECVE ? FOREIGN_AT_CALL : FOREIGN_NOW | FOREIGN_AT_CALL)) {
            frame->flags |= FRAME_FOREIGN;
        } else if (frame->code >= 0 && frame->code < CALLS) {
            if (frame->kind == KIND_CALL)
                settle_meaning(layout, names, frame->code, payload);
            frame->name = names->calls[frame->code];
        }
    }
    return count;
}

static const char *look_up(const struct job *job, const int32_t *table, int size, int64_t number)
{
    return job->names->text + (number >= 0 && number < size ? table[number] : 0);
}

static void call_name(const struct job *job, int64_t number, const char *name)
{
    put_integer(job->fields, number, 4);
    put_name(job->fields, name);
    if (*name)
        say(job->text, name);
    else
        say_number(job->text, "[", number, "]");
}

static void say_word(struct sink *text, uint64_t value)
{
    if (value < 10)
        say_number(text, "", (int64_t)value, "");
    else
        say_hex(text, "", value);
}

static void call(const struct job *job)
{
    int word;
    struct bytes arguments = arguments_of(job->layout, job->payload, &word);
    int64_t count = arguments.size / word;
    call_name(job, job->frame->code, job->names->text + job->frame->name);
    put_integer(job->fields, count, 4);
    for (int64_t i = 0; i < count; i++) {
        uint64_t value = unsigned_at(arguments, i * word, word);
        put_integer(job->fields, (int64_t)value, 8);
        say(job->text, i ? "," : "(");
        say_word(job->text, value);
    }
    say(job->text, count ? ")" : "");
}

static void error_number(const struct job *job, int64_t error)
{
    bool foreign = job->frame->flags & FRAME_FOREIGN;
    const char *name = look_up(job, job->names->errors, ERRORS, error);
    name = error == job->names->restart ? "ERESTART" : error == -2 ? "EJUSTRETURN" : name;
    name = foreign ? "" : name;
    put_integer(job->fields, error, 4);
    put_name(job->fields, name);
    if (error < 0 && *name) {
        say(job->text, name + 1);
    } else if (error) {
        say_number(job->text, "-1 errno ", error, *name ? " " : "");
        if (*name) {
            say(job->text, look_up(job, job->names->messages, ERRORS, error));
            say(job->text, " (");
            say(job->text, name);
            say(job->text, ")");
        }
    }
}

static void say_value(struct sink *text, const char *before, struct bytes from, int at, int size)
{
    say_number(text, before, signed_at(from, at, size), "");
    if (unsigned_at(from, at, size) >= 10)
        say_hex(text, "/", unsigned_at(from, at, size));
}

static void result(const struct job *job)
{
    bool pair = job->layout->system == NETBSD;
    int64_t error = signed_at(job->payload, 4, 4);
    int size = pair ? job->layout->word : job->payload.size >= 16 ? 8 : 4;
    int64_t second = signed_at(job->payload, 8 + size, size);
    call_name(job, job->frame->code, job->names->text + job->frame->name);
    say(job->text, " ");
    error_number(job, error);
    put_integer(job->fields, signed_at(job->payload, 8, size), 8);
    if (pair)
        put_integer(job->fields, second, 8);
    if (!error)
        say_value(job->text, "", job->payload, 8, size);
    if (!error && pair && second)
        say_value(job->text, ", ", job->payload, 8 + size, size);
}

/* The bytes as a field, and as text: on lines of their own, or their start on the same line. */
static void blob(const struct job *job, struct bytes data, bool shown)
{
    put_integer(job->fields, data.size, 4);
    put(job->fields, data.data, data.size);
    say_number(job->text, "", data.size, data.size == 1 ? " byte" : " bytes");
    if (!shown || !job->data_limit)
        return;
    struct bytes part = slice(data, 0, job->data_limit);
    say(job->text, job->one_line ? " " : "\n       ");
    if (job->one_line)
        say_quoted(job->text, part);
    else
        say_folded(job->text, part, LINE_COLUMNS);
    say(job->text, job->one_line && part.size < data.size ? "..." : "");
}

static void input_output(const struct job *job)
{
    int64_t descriptor = signed_at(job->payload, 0, 4), wrote = signed_at(job->payload, 4, 4);
    put_integer(job->fields, descriptor, 4);
    put_integer(job->fields, wrote, 4);
    say_number(job->text, "fd ", descriptor, wrote ? " wrote " : " read ");
    blob(job, after(job->payload, 8), true);
}

static void signal_delivery(const struct job *job)
{
    const struct bytes from = job->payload;
    int word = job->layout->word, rest = 2 * word;
    /* A mask is four words, or one on OpenBSD and Darwin and in the oldest kernels. */
    bool wide = from.size >= rest + 20 && job->layout->system != OPENBSD &&
                job->layout->system != EARLY_OPENBSD;
    bool code_first = wide && counts_arguments(job->layout);
    int mask_at = rest + (code_first ? 4 : 0);
    uint64_t mask = unsigned_at(from, mask_at, 4);
    mask |= wide ? unsigned_at(from, mask_at + 4, 4) << 32 : 0;
    int64_t code = signed_at(from, code_first ? rest : rest + (wide ? 16 : 4), 4);
    int64_t number = signed_at(from, 0, 4);
    uint64_t handler = unsigned_at(from, word, word);
    const char *name = look_up(job, job->names->signals, SIGNALS, number);
    put_integer(job->fields, number, 4);
    put_name(job->fields, name);
    put_integer(job->fields, (int64_t)handler, 8);
    put_integer(job->fields, (int64_t)mask, 8);
    put_integer(job->fields, code, 4);
    if (*name)
        say(job->text, name);
    else
        say_number(job->text, "SIG ", number, "");
    if (handler) {
        say_hex(job->text, " caught handler=", handler);
        say_hex(job->text, " mask=", mask);
    } else {
        say(job->text, " SIG_DFL");
    }
    if (handler || code)
        say_hex(job->text, " code=", (uint32_t)code);
}

static void context_switch(const struct job *job)
{
    bool out = signed_at(job->payload, 0, 4), user = signed_at(job->payload, 4, 4);
    struct bytes message = before_nul(slice(job->payload, 8, 8));
    put_integer(job->fields, out, 1);
    put_integer(job->fields, user, 1);
    put_string(job->fields, message);
    say(job->text, out ? "stop " : "resume ");
    say(job->text, user ? "user" : "kernel");
    if (message.size) {
        say(job->text, " ");
        say_quoted(job->text, message);
    }
}

static void string(const struct job *job, struct bytes text)
{
    put_string(job->fields, text);
    say_quoted(job->text, text);
}

static void strings(const struct job *job)
{
    int64_t count = 0;
    for (struct bytes rest = job->payload; rest.size; rest = after(rest, before_nul(rest).size + 1))
        count++;
    put_integer(job->fields, count, 4);
    struct bytes rest = job->payload;
    for (int64_t i = 0; i < count; i++, rest = after(rest, before_nul(rest).size + 1)) {
        say_number(job->text, !job->one_line ? "\n\t[" : i ? " [" : "[", i, "] = ");
        string(job, before_nul(rest));
    }
}

static void say_socket_address(struct sink *text, struct bytes address)
{
    enum { LOCAL = 1, INET = 2 }; /* the same on every system, unlike IPv6's number */
    address.big_endian = true;
    if (unsigned_at(address, 1, 1) == LOCAL) {
        say(text, " { AF_LOCAL, ");
        say_quoted(text, before_nul(after(address, 2)));
        say(text, " }");
    } else if (unsigned_at(address, 1, 1) == INET && address.size >= 8) {
        for (int i = 0; i < 4; i++)
            say_number(text, i ? "." : " { AF_INET, ", address.data[4 + i], "");
        say_number(text, ":", (int64_t)unsigned_at(address, 2, 2), " }");
    }
}

static void structure(const struct job *job, struct bytes from, bool array)
{
    struct bytes name = before_nul(from), data = after(from, name.size + 1);
    put_string(job->fields, name);
    say(job->text, "struct ");
    say_visible(job->text, name);
    if (array)
        put_integer(job->fields, signed_at(job->payload, 0, job->layout->word), 8);
    else if (name.size == 8 && starts_with(name, "sockaddr"))
        say_socket_address(job->text, data);
    say(job->text, array ? "[], " : ", ");
    blob(job, data, false);
}

static void sysctl_numbers(const struct job *job)
{
    put_integer(job->fields, job->payload.size / 4, 4);
    for (int64_t at = 0; at + 4 <= job->payload.size; at += 4) {
        put_integer(job->fields, signed_at(job->payload, at, 4), 4);
        say_number(job->text, at ? "." : "", signed_at(job->payload, at, 4), "");
    }
}

/* An integer of the payload: a field of 8 bytes, and text in hexadecimal or decimal. */
static void integer(const struct job *job, const char *before, int at, int size, bool hex)
{
    uint64_t bits = unsigned_at(job->payload, at, size);
    int64_t value = hex ? (int64_t)bits : signed_at(job->payload, at, size);
    put_integer(job->fields, value, 8);
    if (hex)
        say_hex(job->text, before, bits);
    else
        say_number(job->text, before, value, "");
}

static void refusal(const struct job *job, const char *what, int size)
{
    int64_t number = signed_at(job->payload, 4, 4);
    call_name(job, number, look_up(job, job->names->calls, CALLS, number));
    integer(job, what, 8, size, true);
    say(job->text, ", ");
    error_number(job, signed_at(job->payload, 0, 4));
}

static void decode(const struct job *job)
{
    const struct bytes payload = job->payload;
    const int word = job->layout->word;
    if (job->frame->kind == KIND_UNKNOWN) {
        put_integer(job->fields, job->frame->type, 2);
        say_number(job->text, "UNKNOWN(", job->frame->type, ")  ");
    } else {
        int64_t begin = job->text->used;
        say(job->text, job->layout->labels[job->frame->type]);
        if (job->frame->kind != KIND_EMPTY && (job->frame->kind != KIND_TEXTS || job->one_line))
            pad(job->text, begin + 6 - job->text->used);
    }
    switch (job->frame->kind) {
    case KIND_EMPTY: break;
    case KIND_CALL: call(job); break;
    case KIND_RETURN: result(job); break;
    case KIND_IO: input_output(job); break;
    case KIND_SIGNAL: signal_delivery(job); break;
    case KIND_SWITCH: context_switch(job); break;
    case KIND_PATH: case KIND_ABI_NAME: case KIND_TEXT: string(job, before_nul(payload)); break;
    case KIND_TEXTS: strings(job); break;
    case KIND_STRUCT: structure(job, payload, false); break;
    case KIND_STRUCT_ARRAY: structure(job, after(payload, word), true); break;
    case KIND_MIB: sysctl_numbers(job); break;
    case KIND_ABI_FLAGS: integer(job, "", 0, 4, true); break;
    case KIND_FAULT_END: integer(job, "", 0, 4, false); break;
    case KIND_PLEDGE: refusal(job, ", promise ", 8); break;
    case KIND_PIN: refusal(job, ", addr ", word); break;
    case KIND_FAULT:
        integer(job, "", 0, word, true);
        integer(job, " ", word, 4, true);
        break;
    case KIND_DESCRIPTOR:
        integer(job, "", 0, 4, false);
        integer(job, " type ", 4, 4, false);
        break;
    case KIND_USER:
        string(job, before_nul(slice(payload, 0, 20)));
        say(job->text, " ");
        blob(job, after(payload, 20), true);
        break;
    default: blob(job, payload, true);
    }
}

/* Begin a line with the pid, the thread and the command. Returns the command. */
static struct bytes say_process(const struct job *job, struct bytes record, bool thread)
{
    struct span span = job->layout->headers[job->frame->header].comm;
    struct bytes comm = before_nul(slice(record, span.at, span.size));
    say_padded(job->text, job->frame->pid, 6, ' ');
    say(job->text, " ");
    if (thread) {
        say_padded(job->text, job->frame->thread, 6, ' ');
        say(job->text, " ");
    }
    int64_t begin = job->text->used;
    say_visible(job->text, comm);
    pad(job->text, begin + 8 - job->text->used);
    say(job->text, " ");
    return comm;
}

/* Write each record's context, payload and line to `out`, and point its event there. `line` is
 * scratch as large as `out`. Returns the bytes needed: past `capacity`, call again with more. */
int64_t unwarp_ktrace_repack(const struct layout *layout, const struct names *names,
                             const uint8_t *data, int64_t size, int64_t base,
                             const struct frame *frames, int64_t count, struct event *events,
                             uint8_t *line, uint8_t *out, int64_t capacity)
{
    const struct bytes window = {data, size, layout->big_endian};
    const struct header *usual = &layout->headers[0];
    struct sink fields = {out, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        struct sink text = {line, capacity, 0};
        struct job job = {layout, names, &frames[i], {0}, &fields, &text, true, PREVIEW_BYTES};
        int64_t begin = fields.used;
        struct bytes record = record_of(layout, window, base, &frames[i], &job.payload);
        put_integer(&fields, frames[i].pid, 4);
        if (usual->thread.size)
            put_integer(&fields, frames[i].thread, 4);
        put_string(&fields, say_process(&job, record, usual->thread.size));
        if (usual->cpu.size)
            put_integer(&fields, frames[i].cpu, 4);
        decode(&job);
        put_string(&fields, (struct bytes){line, text.used, false});
        events[i].start = 8 * (uint64_t)begin;
        events[i].size_bits = 8 * (uint32_t)(fields.used - begin);
    }
    return fields.used;
}

struct style {
    int64_t absolute, elapsed, relative, thread, data_limit;
    int64_t first_ns, previous_ns; /* of the lines printed so far */
};

static void say_time(struct sink *text, int64_t ns, int tick_ns)
{
    int64_t magnitude = ns < 0 ? -ns : ns;
    say_number(text, ns < 0 ? "-" : "", magnitude / SECOND, ".");
    say_padded(text, magnitude % SECOND / tick_ns, tick_ns == 1 ? 9 : 6, '0');
    say(text, " ");
}

/* Write kdump's lines to `out`. Returns the bytes needed, as above. */
int64_t unwarp_ktrace_list(const struct layout *layout, const struct names *names,
                           const uint8_t *data, int64_t size, int64_t base,
                           const struct frame *frames, int64_t count, const struct style *style,
                           uint8_t *out, int64_t capacity)
{
    const struct bytes window = {data, size, layout->big_endian};
    struct sink fields = {NULL, 0, 0}, text = {out, capacity, 0};
    for (int64_t i = 0; i < count; i++) {
        struct job job = {layout, names, &frames[i], {0}, &fields, &text, false, style->data_limit};
        struct bytes record = record_of(layout, window, base, &frames[i], &job.payload);
        int tick_ns = layout->headers[frames[i].header].tick_ns;
        int64_t time_ns = frames[i].time_ns;
        say_process(&job, record, style->thread);
        if (style->absolute)
            say_time(&text, time_ns, tick_ns);
        if (style->elapsed)
            say_time(&text, time_ns - style->first_ns, tick_ns);
        if (style->relative)
            say_time(&text, time_ns - (i ? frames[i - 1].time_ns : style->previous_ns), tick_ns);
        decode(&job);
        say(&text, "\n");
    }
    return text.used;
}
