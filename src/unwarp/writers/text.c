/* The sink that prints events, one a line. See text.py. */
#include "decode/machine.h"
#include "writers/print.h"

enum {
    PRINT_LITERAL = OP_SINK, /* a bytes at address b, which is padded by LITERAL_STEP */
    PRINT_UNSIGNED,          /* after such a literal, which spares most fields an instruction */
    PRINT_SIGNED,            /* likewise */
    PRINT_RADIX,  /* the bits of value in mask b, a bits a digit */
    PRINT_FLOAT,  /* of b bits, in style a */
    PRINT_TEXT,   /* in encoding b and style a */
    PRINT_BYTES,  /* in hexadecimal */
    PRINT_STREAM, /* the label of the event's stream */
};

enum { LITERAL_STEP = 32, STOP_UNCOMPILED = STATUS_COUNT };
enum { TIME_ABSOLUTE, TIME_DELTA, TIME_ELAPSED, TIME_DATE };

struct label {
    const uint8_t *text;
    uint64_t size;
};

struct page {
    uint8_t *next, *end;
    const struct label *labels;
    uint64_t label_count, style, time_form;
    int64_t previous_ns, first_ns;
    uint64_t row;
};

INLINE int put_literal(struct page *page, const uint8_t *text, uint64_t size)
{
    uint8_t *out = page->next;
    if (unlikely(size + NUMBER_ROOM > (uint64_t)(page->end - out)))
        return STATUS_FULL;
    page->next += size;
    memcpy(out, text, LITERAL_STEP);
    if (unlikely(size > LITERAL_STEP))
        memcpy(out, text, size);
    return STATUS_OK;
}

INLINE int print(void *sink, struct machine *m, const struct op *op, uint64_t value)
{
    struct page *page = sink;
    if (op->code <= PRINT_SIGNED) {
        int status = put_literal(page, (const uint8_t *)(uintptr_t)op->b, (uint64_t)op->a);
        if (status || op->code == PRINT_LITERAL)
            return status;
        bool negative = (op->code == PRINT_SIGNED) & ((int64_t)value < 0);
        *page->next = '-';
        page->next = put_unsigned(page->next + negative, negative ? -value : value);
        return STATUS_OK;
    }
    uint8_t *out = page->next;
    uint64_t room = (uint64_t)(page->end - out);
    if (unlikely(room < NUMBER_ROOM))
        return STATUS_FULL;
    switch (op->code) {
    case PRINT_RADIX:
        value &= (uint64_t)op->b;
        out = op->a == 4 ? put_radix(out, value, 4) : put_radix(out, value, (unsigned)op->a);
        break;
    case PRINT_FLOAT:
        out = put_float(out, value, op->b, op->a);
        break;
    case PRINT_STREAM:
        if (m->packet->stream >= page->label_count)
            return STATUS_OVERRUN;
        return put_literal(page, page->labels[m->packet->stream].text,
                           page->labels[m->packet->stream].size);
    default:
        if (unlikely(room - NUMBER_ROOM < MAX_EXPANSION * m->text_size))
            return STATUS_FULL;
        if (op->code == PRINT_TEXT)
            out = put_text(out, m->text, m->text_size, (int)op->b, op->a);
        else
            for (uint64_t i = 0; i < m->text_size; i++)
                out = put_hex_byte(out, m->text[i]);
    }
    page->next = out;
    return STATUS_OK;
}

static uint8_t *put_margin(uint8_t *out, char sign, bool open, int64_t low, int64_t high)
{
    *out++ = (uint8_t)sign;
    return open ? put_string(out, "open") : put_unsigned(out, (uint64_t)high - (uint64_t)low);
}

INLINE uint8_t *put_time_for_people(uint8_t *out, const struct page *page, const struct event *e)
{
    if (e->time_ns == NO_TIME)
        return put_string(out, "-");
    int64_t from = page->time_form == TIME_DELTA     ? page->previous_ns
                   : page->time_form == TIME_ELAPSED ? page->first_ns
                                                     : 0;
    out = page->time_form == TIME_DATE ? put_date(out, e->time_ns)
                                       : put_seconds(out, e->time_ns, from == NO_TIME ? e->time_ns : from);
    if (!(e->flags & EVENT_PLACED))
        return out;
    out = put_string(out, " [");
    out = put_margin(out, '-', e->earliest_ns == INT64_MIN, e->earliest_ns, e->time_ns);
    out = put_string(out, " ");
    out = put_margin(out, '+', e->latest_ns == INT64_MAX, e->time_ns, e->latest_ns);
    return put_string(out, " ns]");
}

INLINE uint8_t *put_ns(uint8_t *out, int64_t ns, const char *open)
{
    return ns == INT64_MIN || ns == INT64_MAX ? put_string(out, open) : put_signed(out, ns);
}

INLINE uint8_t *put_time(uint8_t *out, const struct page *page, const struct event *e)
{
    bool placed = e->flags & EVENT_PLACED;
    if (page->style == STYLE_TEXT)
        return put_time_for_people(out, page, e);
    if (page->style == STYLE_CSV) {
        out = put_string(put_ns(out, e->time_ns, ""), ",");
        out = put_string(placed ? put_ns(out, e->earliest_ns, "") : out, ",");
        return placed ? put_ns(out, e->latest_ns, "") : out;
    }
    out = put_ns(put_string(out, "{\"time_ns\": "), e->time_ns, "null");
    if (!placed)
        return out;
    out = put_ns(put_string(out, ", \"earliest_ns\": "), e->earliest_ns, "null");
    return put_ns(put_string(out, ", \"latest_ns\": "), e->latest_ns, "null");
}

/* Print from `page->row` on. A stop leaves the page at the end of the last whole line. */
int64_t unwarp_print_events(const struct op *const *programs, uint64_t class_count,
                            uint64_t *registers, const struct event *events, uint64_t count,
                            const struct packet *packets, int64_t packet_count, struct page *shared)
{
    struct machine m = {.registers = registers};
    struct page page = *shared;
    int status = STATUS_OK;
    for (; page.row < count; page.row++) {
        const struct event *event = &events[page.row];
        uint8_t *line = page.next;
        if (page.row + AHEAD < count)
            prefetch_fields(event + AHEAD, packets, packet_count);
        if (event->class_id >= class_count || !select_event(&m, event, packets, packet_count))
            status = STATUS_OVERRUN;
        else if (!(m.ops = programs[event->class_id]))
            status = STOP_UNCOMPILED;
        else if (page.end - line < 2 * NUMBER_ROOM)
            status = STATUS_FULL;
        if (status)
            break;
        page.next = put_time(line, &page, event);
        if ((status = run(&m, 0, &page, print, NULL))) {
            page.next = line;
            break;
        }
        page.previous_ns = event->time_ns;
    }
    *shared = page;
    return status;
}
