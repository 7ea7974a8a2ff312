/* Output that counts what does not fit: `put` writes fields, `say` writes text. */
#ifndef UNWARP_KTRACE_SINK_H
#define UNWARP_KTRACE_SINK_H

#include <string.h>

#include "ktrace.h"
#include "formats/sink.h"

static inline void put_byte(struct sink *sink, int byte)
{
    if (sink->used < sink->capacity)
        sink->data[sink->used] = (uint8_t)byte;
    sink->used++;
}

/* Little-endian. */
static inline void put_integer(struct sink *sink, int64_t value, int size)
{
    uint8_t bytes[8];
    for (int i = 0; i < 8; i++)
        bytes[i] = (uint8_t)((uint64_t)value >> 8 * i);
    put(sink, bytes, size);
}

static inline void put_string(struct sink *sink, struct bytes text)
{
    put(sink, text.data, text.size);
    put_byte(sink, 0);
}

static inline void put_name(struct sink *sink, const char *name)
{
    put(sink, name, (int64_t)strlen(name) + 1);
}

static inline void say(struct sink *sink, const char *text)
{
    while (*text)
        put_byte(sink, *text++);
}

static inline void pad(struct sink *sink, int64_t spaces)
{
    while (spaces-- > 0)
        put_byte(sink, ' ');
}

static inline void say_padded(struct sink *sink, int64_t value, int width, char filler)
{
    char digits[24], *end = digits + sizeof digits, *at = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--at = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--at = '-';
    while (end - at < width)
        *--at = filler;
    put(sink, at, end - at);
}

static inline void say_number(struct sink *sink, const char *before, int64_t value,
                              const char *then)
{
    say(sink, before);
    say_padded(sink, value, 0, ' ');
    say(sink, then);
}

static inline void say_hex(struct sink *sink, const char *before, uint64_t value)
{
    say(sink, before);
    say(sink, "0x");
    for (int shift = (63 - __builtin_clzll(value | 1)) & ~3; shift >= 0; shift -= 4)
        put_byte(sink, "0123456789abcdef"[value >> shift & 15]);
}

/* Spell byte `at` in printable ASCII, in the C style of BSD's vis(3). Returns the length. */
static inline int spell(struct bytes text, int64_t at, char out[4])
{
    int byte = text.data[at], low = byte & 0x7f, size = 0;
    if (byte < ' ' || byte > '~' || byte == '\\' || byte == '"')
        out[size++] = '\\';
    if (byte >= '\a' && byte <= '\r') {
        out[size++] = "abtnvfr"[byte - '\a'];
    } else if (!byte) {
        for (int zeros = unsigned_at(text, at + 1, 1) - '0' < 8 ? 3 : 1; zeros; zeros--)
            out[size++] = '0';
    } else {
        bool control = low < ' ' || low == 0x7f;
        if (byte & 0x80)
            out[size++] = 'M';
        if (control || byte & 0x80)
            out[size++] = control ? '^' : '-';
        out[size++] = (char)(control ? low ^ 0x40 : low);
    }
    return size;
}

static inline void say_visible(struct sink *sink, struct bytes text)
{
    for (int64_t at = 0; at < text.size; at++) {
        char spelling[4];
        for (int i = 0, size = spell(text, at, spelling); i < size; i++)
            put_byte(sink, spelling[i]);
    }
}

static inline void say_quoted(struct sink *sink, struct bytes text)
{
    put_byte(sink, '"');
    say_visible(sink, text);
    put_byte(sink, '"');
}

/* Quote data as kdump does, from column 7: its own lines indented, and long ones folded. */
static inline void say_folded(struct sink *sink, struct bytes text, int columns)
{
    int column = 8;
    put_byte(sink, '"');
    for (int64_t at = 0; at < text.size; at++) {
        if (!column) {
            put_byte(sink, '\t');
            column = 8;
        }
        if (text.data[at] == '\n') {
            put_byte(sink, '\n');
            column = 0;
            continue;
        }
        char spelling[4] = {'\t'};
        bool tab = text.data[at] == '\t';
        int size = tab ? 1 : spell(text, at, spelling);
        if (column + (tab ? 8 - column % 8 : size) > columns) {
            say(sink, "\\\n\t");
            column = 8;
        }
        column += tab ? 8 - column % 8 : size;
        for (int i = 0; i < size; i++)
            put_byte(sink, spelling[i]);
    }
    say(sink, column ? "\"" : "       \"");
}

#endif
