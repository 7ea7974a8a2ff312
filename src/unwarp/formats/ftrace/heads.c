/*
 * Parse the columns that start a line, in any of these forms:
 *
 *   [instance:] comm-pid [(tgid)] [cpu] [flags] seconds: ...   the kernel, trace-cmd, systrace
 *   comm-pid cpuFLAGS 12us+: ...                               the latency format
 *   seconds | cpu) ...                                         function_graph with abstime
 *
 * A comm can hold anything, so each dash is tried as the one before the pid.
 */
#include <inttypes.h>
#include <stdio.h>

#include "formats/ftrace/lines.h"

enum { COMM_COLUMNS = 16, LATENCY_COMM_COLUMNS = 8, LONGEST_PREFIX = 300, LONGEST_FLAGS = 12 };

static int take_time(struct text *line, struct head *head)
{
    int64_t whole, fraction = 0, digits = 9, unit = 1;
    head->stamp = line->at;
    if (!take_digits(line, &whole))
        return 0;
    if (accept(line, ".")) {
        digits = take_digits(line, &fraction);
        unit = 1000000000;
    } else if (accept(line, "us")) {
        unit = 1000;
        line->at += peek(line) && strchr(" +!#*@$", peek(line)); /* marks a long delay */
    }
    if (digits < 1 || digits > 9 || whole >= (INT64_C(1) << 62) / unit)
        return 0;
    for (head->tick_ns = unit == 1000 ? unit : 1; digits < 9; digits++)
        fraction *= 10, head->tick_ns *= 10;
    head->ticks = whole * unit + fraction;
    head->is_count = unit == 1;
    return 1;
}

static int take_stamp(struct text *line, struct head *head)
{
    struct text rest = *line;
    skip_blanks(&rest);
    if (!take_time(&rest, head) || !accept(&rest, ":"))
        return 0;
    int64_t difference; /* trace-cmd report --ts-diff */
    skip_blanks(&rest);
    head->rest = rest;
    if (accept(&rest, "(+") && (accept(&rest, "-"), take_digits(&rest, &difference)) &&
        accept(&rest, ")"))
        head->rest = trimmed(rest);
    return 1;
}

static int take_tgid(struct text *line, struct head *head)
{
    head->tgid = -1;
    head->has_tgid = accept(line, "(");
    if (!head->has_tgid)
        return 1;
    skip_blanks(line);
    if (peek(line) != '-' && (!take_digits(line, &head->tgid) || head->tgid > INT32_MAX))
        return 0;
    while (peek(line) == '-')
        line->at++;
    return accept(line, ")") && skip_blanks(line);
}

static int parse_from_pid(struct text line, struct head *head)
{
    if (!take_digits(&line, &head->pid) || head->pid > INT32_MAX || !skip_blanks(&line) ||
        !take_tgid(&line, head))
        return 0;
    int bracketed = accept(&line, "[");
    int first_digit = peek(&line);
    int64_t digits = take_digits(&line, &head->cpu);
    if (!digits || (bracketed && !accept(&line, "]")))
        return 0;
    head->has_plain_cpu = bracketed && (digits == 3 || (digits > 3 && first_digit != '0'));
    head->comm_columns = bracketed ? COMM_COLUMNS : LATENCY_COMM_COLUMNS;
    head->flags = (struct text){line.at, line.at};
    if (bracketed && take_stamp(&line, head))
        return 1;
    if (bracketed && !accept(&line, "-")) /* trace-cmd report -R has [001]-0x1 */
        skip_blanks(&line);
    head->flags.at = line.at;
    while (peek(&line) > ' ' && line.at - head->flags.at < LONGEST_FLAGS)
        line.at++;
    head->flags.end = line.at;
    return length_of(head->flags) && is_blank(peek(&line)) && take_stamp(&line, head);
}

/* What precedes the comm's columns is a log's prefix, or from trace-cmd an instance's name. */
static void split_prefix(struct text prefix, struct head *head)
{
    head->instance = (struct text){prefix.at, prefix.at};
    if (length_of(prefix) > COMM_COLUMNS) {
        struct text before = {prefix.at, prefix.end - head->comm_columns};
        if (is_blank(before.end[-1]) || is_blank(*before.end))
            prefix.at = before.end;
        if (is_blank(before.end[-1]) && (before = trimmed(before), drop_suffix(&before, ":")) &&
            !memchr(before.at, ' ', (size_t)length_of(before)))
            head->instance = before;
    }
    skip_blanks(&prefix);
    head->comm = prefix;
}

static int parse_graph(struct text line, struct head *head)
{
    struct text none = {line.at, line.at};
    *head = (struct head){none, none, none, none, .pid = -1, .tgid = -1};
    skip_blanks(&line);
    if (!take_time(&line, head) || head->is_count || !skip_blanks(&line) || !accept(&line, "|"))
        return 0;
    head->rest = (struct text){line.at - 1, line.end}; /* the bar tells the body what it is */
    skip_blanks(&line);
    return take_digits(&line, &head->cpu) && accept(&line, ")");
}

int ftrace_parse_head(struct text line, struct head *head)
{
    if (peek(&line) == '#')
        return 0;
    const uint8_t *limit = length_of(line) < LONGEST_PREFIX ? line.end : line.at + LONGEST_PREFIX;
    for (const uint8_t *dash = line.at; (dash = memchr(dash, '-', (size_t)(limit - dash))); dash++) {
        if (parse_from_pid((struct text){dash + 1, line.end}, head)) {
            split_prefix((struct text){line.at, dash}, head);
            return 1;
        }
    }
    return parse_graph(line, head);
}

/* The kernel's `CPU:1 [LOST 5 EVENTS]` or trace-cmd's `CPU:1 [5 EVENTS DROPPED]`. */
int ftrace_parse_loss(struct text line, int64_t *cpu, int64_t *lost)
{
    line = trimmed(line);
    if (!drop_suffix(&line, "EVENTS]") && !drop_suffix(&line, "EVENTS DROPPED]"))
        return 0;
    while (line.at < line.end && !accept(&line, "CPU:")) /* an instance's name may come first */
        line.at++;
    if (!take_digits(&line, cpu) || !accept(&line, " ["))
        return 0;
    accept(&line, "LOST ");
    if (!take_digits(&line, lost))
        *lost = -1;
    return 1;
}

/* Where an event lies in the text, and what is to stand before it. */
struct spans {
    int64_t gap, gap_end, start, stamp, end;
};

/* Write events with other times, each in the form of its old one. Returns the bytes written. */
int64_t unwarp_ftrace_restamp(const uint8_t *data, const struct spans *spans, const int64_t *times,
                              int64_t count, uint8_t *out, int64_t capacity)
{
    struct sink sink = {.data = out, .capacity = capacity};
    for (const struct spans *event = spans; event < spans + count; event++, times++) {
        struct text rest = {data + event->stamp, data + event->end};
        char stamp[48];
        int64_t old, size;
        take_digits(&rest, &old);
        if (accept(&rest, ".")) {
            size = snprintf(stamp, sizeof stamp, "%" PRId64 ".%09" PRId64, *times / 1000000000,
                            *times % 1000000000);
            size += take_digits(&rest, &old) - 9;
        } else {
            size = snprintf(stamp, sizeof stamp, "%" PRId64, *times / (peek(&rest) == 'u' ? 1000 : 1));
        }
        put(&sink, data + event->gap, event->gap_end - event->gap);
        put(&sink, data + event->start, event->stamp - event->start);
        put(&sink, stamp, size);
        put(&sink, rest.at, length_of(rest));
    }
    return sink.used;
}
