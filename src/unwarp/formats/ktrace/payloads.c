/* Decode the payloads of framed records: into the fields that `classes.py` describes, and into
 * kdump's text. One function for each kind does both, so that the two cannot disagree. */
#include "render.h"

enum { LINE_COLUMNS = 78 };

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

void unwarp_ktrace_decode(const struct job *job)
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
