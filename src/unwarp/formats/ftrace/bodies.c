/*
 * Split what follows a line's timestamp into a name, key=value pairs and loose text.
 *
 * A value runs up to the next key, so it may hold spaces. trace-cmd's plugins print the
 * scheduler's events without keys; they get the keys that the kernel would have printed.
 */
#include "formats/ftrace/lines.h"

/* Events whose text is a program's own, however much it looks like pairs. */
static const char *const MESSAGES[] = {"tracing_mark_write", "print", "bprint", "bputs", "0"};

static int is_word(int c)
{
    return is_digit(c) || c == '_' || ((c | 32) >= 'a' && (c | 32) <= 'z');
}

static void set_name(struct body *body, const char *prefix, struct text name)
{
    size_t size = strlen(prefix);
    memcpy(body->name, prefix, size);
    memcpy(body->name + size, name.at, (size_t)length_of(name));
    body->name[size + (size_t)length_of(name)] = 0;
}

static void add(struct body *body, struct text key, struct text value)
{
    body->pairs[body->count++] = (struct pair){key, value};
}

/* Cut the punctuation between pairs off the last value, which ends at `end`. */
static void end_value(struct body *body, const uint8_t *end, int is_last)
{
    struct text *value = body->count ? &body->pairs[body->count - 1].value : &body->loose;
    value->end = end;
    *value = trimmed(*value);
    if (!body->count)
        return;
    if (body->pairs[body->count - 1].key.at[-1] == '[')
        drop_suffix(value, "]");
    if (!drop_suffix(value, " [ns]") && !is_last && !drop_suffix(value, " ==>"))
        drop_suffix(value, ",");
}

/* The byte before `rest` is part of the line, and is neither a word's nor a bracket. */
static void split_pairs(struct text rest, struct body *body)
{
    const uint8_t *floor = rest.at;
    for (const uint8_t *sign = rest.at;
         body->count < MOST_PAIRS && (sign = memchr(sign, '=', (size_t)(rest.end - sign))); sign++) {
        const uint8_t *key = sign;
        while (key > floor && is_word(key[-1]))
            key--;
        const uint8_t *start = key - (key > floor && key[-1] == '[');
        if (key == sign || is_digit(*key) || sign - key > LONGEST_NAME ||
            (start > rest.at && (start == floor || !is_blank(start[-1]))))
            continue;
        end_value(body, start, 0);
        floor = sign + 1;
        add(body, (struct text){key, sign}, (struct text){floor, floor});
    }
    end_value(body, rest.end, 1);
}

static struct text take_last_number(struct text *text)
{
    struct text number = {text->end, text->end};
    while (number.at > text->at && (is_digit(number.at[-1]) || number.at[-1] == '-'))
        number.at--;
    text->end = number.at;
    return number;
}

/* Parse `comm:pid [prio]` from its end, and add it under three keys. */
static int add_task(struct body *body, struct text task, const struct text keys[3])
{
    if (!drop_suffix(&task, "]"))
        return 0;
    struct text prio = take_last_number(&task);
    if (!drop_suffix(&task, " ["))
        return 0;
    struct text pid = take_last_number(&task);
    if (!length_of(pid) || !drop_suffix(&task, ":"))
        return 0;
    add(body, keys[0], task);
    add(body, keys[1], pid);
    add(body, keys[2], prio);
    return 1;
}

static const uint8_t *find(struct text text, const char *wanted)
{
    for (; text.at < text.end; text.at++)
        if (accept(&(struct text){text.at, text.end}, wanted))
            return text.at;
    return NULL;
}

/* sh:4734 [120] R ==> migration/2:18 [0] */
static int split_plugin_switch(struct text rest, struct body *body)
{
    const struct text prev[] = {LITERAL("prev_comm"), LITERAL("prev_pid"), LITERAL("prev_prio")};
    const struct text next[] = {LITERAL("next_comm"), LITERAL("next_pid"), LITERAL("next_prio")};
    const uint8_t *arrow = rest.end[-1] == ']' ? find(rest, " ==> ") : NULL, *state = arrow;
    while (state && state > rest.at && state[-1] != ' ')
        state--;
    if (!state || state == rest.at || !add_task(body, (struct text){rest.at, state - 1}, prev))
        return 0;
    add(body, LITERAL("prev_state"), (struct text){state, arrow});
    return add_task(body, (struct text){arrow + strlen(" ==> "), rest.end}, next);
}

/* sh:4734 [120] success=1 CPU:002 */
static int split_plugin_wakeup(struct text rest, struct body *body)
{
    const struct text keys[] = {LITERAL("comm"), LITERAL("pid"), LITERAL("prio")};
    struct text cpu = take_last_number(&rest);
    if (!drop_suffix(&rest, " CPU:"))
        return 0;
    drop_suffix(&rest, "<CANT FIND FIELD success>"); /* an old plugin on a new kernel */
    struct text success = take_last_number(&rest);
    if ((length_of(success) && !drop_suffix(&rest, " success=")) || !add_task(body, rest, keys))
        return 0;
    if (length_of(success))
        add(body, LITERAL("success"), success);
    add(body, LITERAL("target_cpu"), cpu);
    return 1;
}

static void parse_named(struct text rest, struct body *body)
{
    body->loose = rest;
    for (size_t i = 0; i < sizeof MESSAGES / sizeof *MESSAGES; i++)
        if (*body->name == *MESSAGES[i] && !strcmp(body->name, MESSAGES[i]))
            return;
    if (!length_of(rest))
        return;
    if ((!strcmp(body->name, "sched_switch") && split_plugin_switch(rest, body)) ||
        (!strncmp(body->name, "sched_wak", strlen("sched_wak")) &&
         split_plugin_wakeup(rest, body))) {
        body->loose.end = body->loose.at;
        return;
    }
    body->count = 0;
    split_pairs(rest, body);
}

/* The kernel prints some events without their name; they get the one they have in trace.dat. */
void ftrace_parse_body(struct text rest, struct body *body)
{
    struct text whole = rest = trimmed(rest), word = {rest.at, rest.at}, none = word;
    while ((is_word(peek(&rest)) || peek(&rest) == '.') && rest.at - word.at < LONGEST_NAME)
        word.end = ++rest.at;
    struct text call = word;
    int is_call = accept(&call, "sys_");
    body->count = 0;
    body->more = body->loose = none;
    if (length_of(word) && accept(&rest, ":")) {
        set_name(body, "", word);
        parse_named(trimmed(rest), body);
    } else if (is_call && peek(&rest) == '(') {
        set_name(body, "sys_enter_", call);
        body->loose = rest;
    } else if (is_call && accept(&rest, " -> ")) {
        set_name(body, "sys_exit_", call);
        add(body, LITERAL("ret"), rest);
    } else if (length_of(word) && (!length_of(rest) || find(rest, " <-"))) {
        const uint8_t *arrow = find(rest, " <-");
        set_name(body, "function", none);
        add(body, LITERAL("ip_symbol"), (struct text){word.at, arrow ? arrow : rest.end});
        if (arrow)
            add(body, LITERAL("parent_ip_symbol"), (struct text){arrow + strlen(" <-"), rest.end});
    } else {
        rest = whole;
        const char *name = accept(&rest, "<stack trace>")        ? "kernel_stack"
                           : accept(&rest, "<user stack trace>") ? "user_stack"
                           : accept(&rest, "|")                  ? "funcgraph"
                                                                 : "unnamed";
        set_name(body, name, none);
        body->loose = trimmed(rest);
    }
}
