/* Dates, to and from the nanoseconds that their digits show. Zones and years are Python's. */
#include "spelling/date.h"

#define SECOND_NS INT64_C(1000000000)
#define DAY_S 86400

/* As in `dates.py`. The three lowest bits say in which orders the stamp is a date. */
enum { HAS_ORDER = 8, LACKS_ZONE = 16, LACKS_YEAR = 32, LACKS_DAY = 64, IS_ELAPSED = 128 };
enum { LEAP_YEAR = 1972, FIRST_YEAR = 1679, LAST_YEAR = 2260, MOST_HOURS = 2500000 };

static int64_t days_before(int64_t year, int month) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    int64_t last = year - (month <= 2); /* the last year whose February has passed */
    return (year - 1970) * 365 + last / 4 - last / 100 + last / 400 - 477 + before[month - 1];
}

/* What its digits show, as if in UTC. A stamp without a year is put in a leap year. */
static bool shown_ns(const Date *d, int64_t *ns) {
    const Part *p = d->parts;
    int64_t days = 0, hour = p[HOUR].value, year = p[YEAR].at ? p[YEAR].value : LEAP_YEAR;
    if (p[YEAR].size == 2) year += year < 69 ? 2000 : 1900; /* as POSIX's strptime */
    if (p[DAY].at) {
        int month = p[MONTH].value;
        if (year < FIRST_YEAR || year > LAST_YEAR || month < 1 || month > 12) return false;
        days = days_before(year, month) + p[DAY].value - 1;
        if (!p[DAY].value || days >= days_before(year, month + 1)) return false;
    }
    if (hour > (p[HALF].at ? 12 : p[DAY].at ? 23 : MOST_HOURS)) return false;
    if (p[HALF].at) hour = hour % 12 + 12 * p[HALF].value;
    int64_t seconds = days * DAY_S + hour * 3600 + p[MINUTE].value * 60 + p[SECOND].value;
    *ns = seconds * SECOND_NS + p[FRACTION].value;
    return p[MINUTE].value < 60 && p[SECOND].value <= 60; /* a leap second */
}

static int64_t resolution_of(const Date *d) {
    return d->parts[SECOND].at ? power_of_ten(9 - d->decimals) : 60 * SECOND_NS;
}

static uint8_t flags_of(Cursor text, const Date *d) {
    int flags = d->has_order ? HAS_ORDER : 0;
    for (int order = 0; d->has_order && order < ORDERS; order++) {
        Date other;
        int64_t ns;
        flags |= (take_date(text, order, &other) && shown_ns(&other, &ns)) << order;
    }
    return (uint8_t)flags;
}

/* A resolution of 0 marks a span that is no date. */
int64_t unwarp_read_dates(const uint8_t *data, int64_t size, const int64_t *offsets,
                          const int64_t *sizes, int64_t count, int64_t order, int64_t *ns,
                          int64_t *resolutions, int64_t *zones_ns, uint8_t *flags) {
    for (int64_t row = 0; row < count; row++) {
        ns[row] = resolutions[row] = zones_ns[row] = flags[row] = 0;
        if (!is_span(offsets[row], sizes[row], size)) continue;
        Cursor text = {data + offsets[row], data + offsets[row] + sizes[row]};
        Date d;
        int64_t shown;
        bool is_date = take_date(text, (int)order, &d) && shown_ns(&d, &shown);
        flags[row] = flags_of(text, &d);
        if (!is_date) continue;
        ns[row] = shown, resolutions[row] = resolution_of(&d), zones_ns[row] = d.offset_s * SECOND_NS;
        if (!d.parts[DAY].at) flags[row] |= LACKS_DAY | (d.is_grouped ? IS_ELAPSED : 0);
        else flags[row] |= (d.has_zone ? 0 : LACKS_ZONE) | (d.parts[YEAR].at ? 0 : LACKS_YEAR);
    }
    return 0;
}

/* Write a name as long, and in the same case, as the old one. */
static uint8_t *put_name(uint8_t *out, const char *name, Part old) {
    for (int n = 0; name[n] && (n < 3 || old.size > 3); n++)
        *out++ = (uint8_t)(name[n] ^ (~old.at[n > 0] & 32));
    return out;
}

static uint8_t *put_fraction(uint8_t *out, const Date *d, const int64_t *values, int decimals) {
    Part old = d->parts[FRACTION];
    if (!d->parts[SECOND].at && decimals >= 0) {
        *out++ = ':';
        out = put_number(out, (uint64_t)values[SECOND], 2, '0');
    }
    if (decimals > 0) *out++ = old.size ? *old.at : '.';
    for (int n = 0; n < decimals; n++) {
        if (d->is_grouped && n == 3) *out++ = ',';
        *out++ = (uint8_t)('0' + (n < 9 ? values[FRACTION] / power_of_ten(8 - n) % 10 : 0));
    }
    return out;
}

static uint8_t *put_part(uint8_t *out, const Date *d, int part, int64_t value) {
    Part old = d->parts[part];
    if (part == WEEKDAY) return put_name(out, WEEKDAYS[value], old);
    if (part == HALF) return put_name(out, HALVES[value], old);
    if (part == MONTH && !is_digit(*old.at)) return put_name(out, MONTHS[value - 1], old);
    if (part == YEAR && old.size == 2) value %= 100;
    if (part == HOUR && d->parts[HALF].at) value = (value + 11) % 12 + 1;
    bool follows_name = part == DAY && d->parts[MONTH].at < old.at && old.at[-1] == ' ';
    return put_number(out, (uint64_t)value, old.size, follows_name && *old.at != '0' ? ' ' : '0');
}

/* Return NULL if its form cannot show the time. `decimals` is -1 for whole minutes. */
static uint8_t *put_date(uint8_t *out, Cursor text, const Date *d, int64_t ns, int decimals) {
    int64_t seconds = floor_div(ns, SECOND_NS), values[PARTS];
    int64_t days = d->parts[DAY].at ? floor_div(seconds, DAY_S) : 0, year = 1970 + days / 365 + 1;
    int month = 12;
    while (days_before(year, 1) > days) year--;
    while (days_before(year, month) > days) month--;
    values[FRACTION] = (ns % SECOND_NS + SECOND_NS) % SECOND_NS;
    seconds -= days * DAY_S;
    values[YEAR] = year, values[MONTH] = month, values[DAY] = days - days_before(year, month) + 1;
    values[HOUR] = seconds / 3600, values[MINUTE] = seconds / 60 % 60, values[SECOND] = seconds % 60;
    values[WEEKDAY] = days - 7 * floor_div(days, 7), values[HALF] = values[HOUR] / 12;
    if (seconds < 0 || year < FIRST_YEAR || year > LAST_YEAR || values[HOUR] > MOST_HOURS) return NULL;
    if (d->parts[YEAR].size == 2 && (year < 1969 || year > 2068)) return NULL;
    if (d->parts[HALF].at && values[HALF] > 1) return NULL;
    for (int done = 0;;) {
        int next = -1;
        for (int part = 0; part < PARTS; part++)
            if (d->parts[part].at && !(done >> part & 1) && (next < 0 || d->parts[part].at < d->parts[next].at))
                next = part;
        if (next < 0) return put_bytes(out, text.at, text.end);
        out = put_bytes(out, text.at, d->parts[next].at);
        out = next == FRACTION ? put_fraction(out, d, values, decimals) : put_part(out, d, next, values[next]);
        text.at = d->parts[next].at + d->parts[next].size, done |= 1 << next;
    }
}

/* `ns` is what the digits are to show. Return how many were written. */
int64_t unwarp_write_dates(const uint8_t *data, int64_t size, const int64_t *offsets,
                           const int64_t *sizes, int64_t count, const int64_t *ns, int64_t finest,
                           int64_t widens, int64_t order, uint8_t *out, int64_t *lengths) {
    for (int64_t row = 0; row < count; out += lengths[row++]) {
        if (!is_span(offsets[row], sizes[row], size)) return row;
        Cursor text = {data + offsets[row], data + offsets[row] + sizes[row]};
        Date d;
        int64_t old;
        if (!take_date(text, (int)order, &d) || !shown_ns(&d, &old)) return row;
        int own = d.parts[SECOND].at ? d.decimals : -1, decimals = own;
        if (own < 9 - finest && (widens || ns[row] % resolution_of(&d))) decimals = 9 - (int)finest;
        bool stays = ns[row] == old && decimals == own;
        uint8_t *end = stays ? put_bytes(out, text.at, text.end) : put_date(out, text, &d, ns[row], decimals);
        if (!end) return row;
        lengths[row] = end - out;
    }
    return count;
}
