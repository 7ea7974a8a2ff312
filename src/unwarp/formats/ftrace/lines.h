/* The text forms of ftrace, taken apart. Every `text` points into the caller's buffer. */
#ifndef UNWARP_FTRACE_LINES_H
#define UNWARP_FTRACE_LINES_H

#include "formats/ftrace/bytes.h"

enum { MOST_PAIRS = 64, LONGEST_NAME = 100, LONGEST_EVENT = 1 << 20 };

struct text {
    const uint8_t *at, *end;
};

#define LITERAL(s) ((struct text){(const uint8_t *)(s), (const uint8_t *)(s) + sizeof(s) - 1})

/* The columns before an event's name, and the rest of its line. */
struct head {
    struct text instance, comm, flags, rest;
    const uint8_t *stamp;
    int64_t pid, tgid /* -1 if unknown */, cpu, ticks, tick_ns, comm_columns;
    int has_tgid, is_count, has_plain_cpu /* written as [%03d] */;
};

struct pair {
    struct text key, value;
};

/* `loose` is whatever is not in a pair; `more` holds the lines that continue the event. */
struct body {
    char name[LONGEST_NAME + 16];
    struct text loose, more;
    int64_t count;
    struct pair pairs[MOST_PAIRS];
};

int ftrace_parse_head(struct text line, struct head *head);
int ftrace_parse_loss(struct text line, int64_t *cpu, int64_t *lost);
void ftrace_parse_body(struct text rest, struct body *body);

static inline int64_t length_of(struct text text)
{
    return text.end - text.at;
}

static inline int is_digit(int c)
{
    return c >= '0' && c <= '9';
}

static inline int is_blank(int c)
{
    return c == ' ' || c == '\t';
}

static inline int peek(const struct text *text)
{
    return text->at < text->end ? *text->at : 0;
}

static inline int skip_blanks(struct text *text)
{
    const uint8_t *start = text->at;
    while (is_blank(peek(text)))
        text->at++;
    return text->at > start;
}

static inline struct text trimmed(struct text text)
{
    skip_blanks(&text);
    while (text.end > text.at && is_blank(text.end[-1]))
        text.end--;
    return text;
}

static inline int accept(struct text *text, const char *prefix)
{
    int64_t size = (int64_t)strlen(prefix);
    if (length_of(*text) < size || memcmp(text->at, prefix, (size_t)size))
        return 0;
    text->at += size;
    return 1;
}

static inline int drop_suffix(struct text *text, const char *suffix)
{
    int64_t size = (int64_t)strlen(suffix);
    if (length_of(*text) < size || memcmp(text->end - size, suffix, (size_t)size))
        return 0;
    text->end -= size;
    return 1;
}

/* Read a decimal number below 2^62, and return how many digits it had: 0 if there is none. */
static inline int64_t take_digits(struct text *text, int64_t *value)
{
    const uint8_t *start = text->at;
    for (*value = 0; is_digit(peek(text)); text->at++) {
        if (*value >= (INT64_C(1) << 62) / 10)
            return 0;
        *value = 10 * *value + (*text->at - '0');
    }
    return text->at - start;
}

#endif
