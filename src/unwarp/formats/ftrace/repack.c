/*
 * Rewrite ring-buffer records as records that an event class can describe: no gaps, no
 * pointers, a count before each variable array, and names in place of addresses.
 */
#include <ctype.h>
#include <stdio.h>

#include "formats/ftrace/plan.h"

/* Texts by number, sorted. `names.py` builds them. */
struct names {
    int64_t count;
    const uint64_t *keys;
    const int64_t *starts;
    const uint8_t *texts; /* each ends with a NUL */
};

struct context {
    int64_t big_endian, word_size;
    const struct names *comms, *constants, *symbols;
    struct sink sink;
};

/* Return the text of the greatest key up to `key`, or NULL. */
static const char *look_up(const struct names *names, uint64_t key, int exactly)
{
    int64_t low = -1, high = names->count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        if (names->keys[middle] <= key)
            low = middle;
        else
            high = middle;
    }
    if (low < 0 || (exactly && names->keys[low] != key))
        return NULL;
    return (const char *)names->texts + names->starts[low];
}

static void put_text(struct sink *sink, const char *text)
{
    if (text)
        put(sink, text, (int64_t)strlen(text));
}

/* The arguments of a trace_printk(), as the kernel's vbin_printf() packs them. */
struct arguments {
    const uint8_t *bytes;
    int64_t at, size;
};

static int take_number(struct arguments *from, int64_t size, int64_t big_endian, uint64_t *value)
{
    int64_t alignment = size < 4 ? size : 4;
    from->at = (from->at + alignment - 1) / alignment * alignment + size;
    if (from->at > from->size)
        return 0;
    *value = load(from->bytes + from->at - size, size, big_endian);
    return 1;
}

static int64_t extend_sign(uint64_t value, int64_t size)
{
    return (int64_t)(value << (64 - 8 * size)) >> (64 - 8 * size);
}

struct conversion {
    char flags[8];
    int width, precision; /* a negative width pads on the right; a negative precision is none */
    int64_t size;
};

static int parse_amount(const char **format, struct arguments *from, int64_t big_endian)
{
    enum { WIDEST = 200 };
    int64_t amount = 0;
    uint64_t given = 0;
    if (**format == '*') {
        ++*format;
        take_number(from, 4, big_endian, &given);
        amount = extend_sign(given, 4);
    }
    for (; isdigit((unsigned char)**format); ++*format)
        amount = amount > WIDEST || amount < 0 ? amount : 10 * amount + **format - '0';
    return amount > WIDEST ? WIDEST : amount < -WIDEST ? -WIDEST : (int)amount;
}

static struct conversion parse_conversion(const struct context *context, const char **format,
                                          struct arguments *from)
{
    struct conversion parsed = {.precision = -1, .size = 4};
    for (size_t count = 0; **format && strchr("-+ #0", **format); ++*format)
        if (count < sizeof parsed.flags - 1)
            parsed.flags[count++] = **format;
    parsed.width = parse_amount(format, from, context->big_endian);
    if (strchr(parsed.flags, '-') && parsed.width > 0)
        parsed.width = -parsed.width;
    if (**format == '.') {
        ++*format;
        parsed.precision = parse_amount(format, from, context->big_endian);
    }
    for (char last = 0; **format && strchr("hlLzZt", **format); last = *(*format)++) {
        if (**format == 'h')
            parsed.size = last == 'h' ? 1 : 2;
        else
            parsed.size = **format == 'L' || last == 'l' ? 8 : context->word_size;
    }
    return parsed;
}

static void put_padded(struct sink *sink, const struct conversion *how, const uint8_t *text,
                       int64_t length)
{
    if (how->precision >= 0 && how->precision < length)
        length = how->precision;
    for (int64_t i = length; i < how->width; i++)
        put(sink, " ", 1);
    put(sink, text, length);
    for (int64_t i = length; i < -how->width; i++)
        put(sink, " ", 1);
}

/* Print one argument and return the rest of the format, or NULL if it cannot be followed. */
static const char *put_argument(struct context *context, const char *format,
                                struct arguments *from)
{
    struct conversion how = parse_conversion(context, &format, from);
    char letter = *format++, extension = 0, text[256], specification[24];
    if (!letter || !strchr("diuxXocsp", letter) || from->at >= from->size)
        return NULL;
    if (letter == 'p') {
        how.size = context->word_size;
        for (extension = isalnum((unsigned char)*format) ? *format : 0;
             isalnum((unsigned char)*format);)
            format++;
    }
    /* The kernel prints what a pointer points to at once; old ones stored the pointer. */
    if (letter == 's' ||
        (extension && !strchr("sSfFxKe", extension) && isprint(from->bytes[from->at]))) {
        int64_t length = text_length(from->bytes + from->at, from->size - from->at);
        put_padded(&context->sink, &how, from->bytes + from->at, length);
        from->at += length + 1;
        return format;
    }
    uint64_t value;
    if (!take_number(from, letter == 'c' ? 1 : how.size, context->big_endian, &value))
        return NULL;
    int is_symbol = extension && strchr("sSfF", extension);
    const char *symbol = is_symbol ? look_up(context->symbols, value, 0) : NULL;
    if (letter == 'c') {
        put_padded(&context->sink, &how, &(uint8_t){(uint8_t)value}, value != 0);
    } else if (symbol) {
        put_text(&context->sink, symbol);
    } else {
        if (letter == 'd' || letter == 'i')
            value = (uint64_t)extend_sign(value, how.size);
        snprintf(specification, sizeof specification, "%%%s*.*ll%c",
                 letter == 'p' ? "#" : how.flags, letter == 'p' ? 'x' : letter);
        snprintf(text, sizeof text, specification, how.width, how.precision,
                 (unsigned long long)value);
        put_text(&context->sink, text);
    }
    return format;
}

/* What cannot be followed is left as the format has it. */
static void put_printed(struct context *context, const char *format, struct arguments from)
{
    for (const char *mark; format && (mark = strchr(format, '%'));) {
        put(&context->sink, format, mark - format + (mark[1] == '%'));
        format = mark[1] == '%' ? mark + 2 : put_argument(context, mark + 1, &from);
        if (!format)
            put_text(&context->sink, mark);
    }
    put_text(&context->sink, format);
}

static void put_field(struct context *context, const struct step *step, const uint8_t *record,
                      int64_t size)
{
    struct sink *sink = &context->sink;
    struct span span = locate(step, record, size, context->big_endian);
    const uint8_t *field = record + span.offset;
    if (step->form == RAW) {
        put(sink, field, span.size);
    } else if (step->form == TEXT) {
        put_string(sink, field, span.size);
    } else if (step->form == COUNTED) {
        int64_t count = span.size / step->element_size;
        put_number(sink, (uint64_t)count, 4);
        put(sink, field, count * step->element_size);
    } else {
        uint64_t address = load(field, span.size, context->big_endian);
        const char *text = step->form == SYMBOL ? look_up(context->symbols, address, 0)
                                                : look_up(context->constants, address, 1);
        if (step->form == PRINTED) /* the arguments follow the format's address */
            put_printed(context, text,
                        (struct arguments){field + span.size, 0, size - span.offset - span.size});
        else
            put_text(sink, text);
        put_number(sink, 0, 1);
    }
}

/* Point framed events at new records in `out`. Returns how many had room. */
int64_t unwarp_ftrace_repack(struct event *events, int64_t count, const uint8_t *data,
                             int64_t big_endian, int64_t word_size, const struct plan *plans,
                             const struct step *steps, const struct names *tables, uint8_t *out,
                             int64_t capacity)
{
    struct context context = {big_endian, word_size,  &tables[0],
                              &tables[1], &tables[2], {.data = out, .capacity = capacity}};
    struct sink *sink = &context.sink;
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *record = data + events[i].start / 8;
        const struct plan *plan = &plans[events[i].class_id];
        int64_t begin = sink->used;
        uint64_t pid = load(record + 4, 4, big_endian);
        const char *comm = pid ? look_up(context.comms, pid, 1) : "<idle>";
        put_number(sink, pid, 4);
        put_text(sink, comm ? comm : "<...>");
        put_number(sink, 0, 1);
        put(sink, record + 2, 2);
        for (int32_t step = 0; step < plan->step_count; step++)
            put_field(&context, &steps[plan->first_step + step], record, events[i].size_bits / 8);
        if (!close_record(sink, begin, &events[i]))
            return i;
    }
    return count;
}
