/* The grammar of dates. It finds where each part of a stamp stands, so that each can be replaced. */
#ifndef UNWARP_SPELLING_DATE_H
#define UNWARP_SPELLING_DATE_H

#include "spelling/digits.h"

enum { WEEKDAY, YEAR, MONTH, DAY, HOUR, MINUTE, SECOND, FRACTION, HALF, PARTS };
enum { DMY, MDY, YMD, ORDERS };

typedef struct {
    const uint8_t *at; /* NULL if the stamp lacks it */
    int size, value;
} Part;

typedef struct {
    Part parts[PARTS];
    int decimals, offset_s;
    bool has_zone, has_order; /* the second: only the caller knows which number is the day */
    bool is_grouped;          /* Zephyr's 00:00:01.234,567, which counts from the boot */
} Date;

static const char *const MONTHS[] = {"january", "february", "march",     "april",   "may",      "june",
                                     "july",    "august",   "september", "october", "november", "december"};
static const char *const WEEKDAYS[] = {"thursday", "friday",  "saturday", "sunday",
                                       "monday",   "tuesday", "wednesday"}; /* as 1970 began */
static const char *const HALVES[] = {"am", "pm"};
static const char *const UNIVERSAL[] = {"z", "ut", "utc", "gmt"};

static int letters_at(const Cursor *c) {
    int count = 0;
    while ((peek(c, count) | 32) >= 'a' && (peek(c, count) | 32) <= 'z') count++;
    return count;
}

/* Take one of some names, whole or by its first three letters. */
static bool take_name(Cursor *c, const char *const *names, int count, Part *part) {
    int size = letters_at(c);
    for (int n = 0; size && n < count; n++) {
        int same = 0;
        while (same < size && (c->at[same] | 32) == names[n][same]) same++;
        if (same == size && (size == 3 || !names[n][size])) {
            *part = (Part){c->at, size, n};
            c->at += size;
            return true;
        }
    }
    return false;
}

static bool take_month(Cursor *c, Part *part) {
    return take_name(c, MONTHS, 12, part) && ++part->value;
}

static bool take_digits(Cursor *c, int least, int most, Part *part) {
    int size = 0, value = 0;
    while (size < most && is_digit(peek(c, size))) value = value * 10 + (c->at[size++] - '0');
    if (size < least) return false;
    *part = (Part){c->at, size, value};
    c->at += size;
    return true;
}

static bool is_hour(const Cursor *c) { return peek(c, digits_at(c, 0)) == ':'; }

/* "May 22", "May  2" or "May 22, 2024", after the month. */
static bool take_named_day(Cursor *c, Part *p) {
    if (!take_any(c, " -/")) return false;
    bool is_padded = peek(c, 0) == ' ';
    skip_blanks(c);
    if (!take_digits(c, 1, 2, &p[DAY])) return false;
    if (is_padded && p[DAY].size == 1) p[DAY].at--, p[DAY].size++;
    Cursor ahead = *c;
    take(&ahead, ',');
    if (take_any(&ahead, " -/") && take_digits(&ahead, 4, 4, &p[YEAR])) *c = ahead;
    return true;
}

static bool take_day(Cursor *c, int order, Date *d) {
    Part *p = d->parts, first, second, third = {0};
    if (take_month(c, &p[MONTH])) return take_named_day(c, p);
    int count = digits_at(c, 0), mark = peek(c, count);
    if (count == 8 || (count == 4 && mark == ' ')) /* ISO 8601's basic form, and glog's */
        return (count == 4 || take_digits(c, 4, 4, &p[YEAR])) && take_digits(c, 2, 2, &p[MONTH]) &&
               take_digits(c, 2, 2, &p[DAY]);
    if (count == 3 || !take_digits(c, 1, 4, &first) || !take_any(c, "-/. ")) return false;
    bool is_named = take_month(c, &second);
    if (!is_named && (mark == ' ' || !take_digits(c, 1, 2, &second))) return false;
    Cursor ahead = *c;
    if (take(&ahead, mark) && !(mark == ' ' && is_hour(&ahead)) && take_digits(&ahead, 1, 4, &third))
        *c = ahead;
    d->has_order = count < 4 && !is_named;
    if (!d->has_order) order = count == 4 ? YMD : DMY;
    if (order == YMD) p[YEAR] = first, p[MONTH] = second, p[DAY] = third;
    else p[YEAR] = third, p[MONTH] = order == DMY ? second : first, p[DAY] = order == DMY ? first : second;
    return p[DAY].at && p[DAY].size <= 2 && p[YEAR].size % 2 == 0;
}

static void take_fraction(Cursor *c, Date *d) {
    Part *fraction = &d->parts[FRACTION];
    *fraction = (Part){c->at, 0, 0};
    if (!is_digit(peek(c, 1)) || !take_any(c, ".,:")) return;
    d->is_grouped = digits_at(c, 0) == 3 && peek(c, 3) == ',' && digits_at(c, 4) >= 3;
    for (; is_digit(peek(c, 0)) || (d->is_grouped && d->decimals == 3 && take(c, ',')); c->at++)
        if (d->decimals++ < 9) fraction->value = fraction->value * 10 + (*c->at - '0');
    fraction->value *= (int)power_of_ten(9 - d->decimals);
    fraction->size = (int)(c->at - fraction->at);
}

static bool take_time(Cursor *c, Date *d) {
    Part *p = d->parts;
    if (p[DAY].at && digits_at(c, 0) == 6) {
        for (int part = HOUR; part <= SECOND; part++) take_digits(c, 2, 2, &p[part]);
    } else {
        if (!take_digits(c, 1, p[DAY].at ? 2 : 7, &p[HOUR]) || !take(c, ':')) return false;
        if (!take_digits(c, 2, 2, &p[MINUTE])) return false;
        if (take(c, ':') ? !take_digits(c, 2, 2, &p[SECOND]) : !p[DAY].at) return false;
    }
    if (is_digit(peek(c, 0))) return false;
    if (p[SECOND].at) take_fraction(c, d);
    else p[FRACTION] = (Part){c->at, 0, 0};
    Cursor ahead = *c;
    skip_blanks(&ahead);
    if (take_name(&ahead, HALVES, 2, &p[HALF])) *c = ahead;
    return true;
}

/* A name such as CST is passed over: it stands for several offsets. */
static bool take_zone(Cursor *c, Date *d) {
    Part name, hours, minutes = {0};
    skip_blanks(c);
    d->has_zone = take_name(c, UNIVERSAL, 4, &name);
    if (take_any(c, "+-")) {
        int sign = c->at[-1] == '-' ? -1 : 1;
        if (!take_digits(c, 1, 2, &hours)) return false;
        if ((take(c, ':') || is_digit(peek(c, 0))) && !take_digits(c, 2, 2, &minutes)) return false;
        if (hours.value > 23 || minutes.value > 59) return false;
        d->has_zone = true, d->offset_s = sign * (hours.value * 3600 + minutes.value * 60);
    }
    skip_blanks(c);
    int size = 0;
    while (peek(c, size) >= 'A' && peek(c, size) <= 'Z') size++;
    if (size >= 3 && size <= 5) c->at += size;
    return true;
}

static bool take_date(Cursor c, int order, Date *d) {
    *d = (Date){0};
    Part *p = d->parts;
    skip_blanks(&c);
    if (take_name(&c, WEEKDAYS, 7, &p[WEEKDAY])) take(&c, ','), skip_blanks(&c);
    if (p[WEEKDAY].at || !is_hour(&c)) {
        if (!take_day(&c, order, d) || !take_any(&c, "Tt _:-,")) return false;
        skip_blanks(&c);
    }
    if (!take_time(&c, d) || (p[DAY].at && !take_zone(&c, d))) return false;
    skip_blanks(&c);
    if (p[DAY].at && !p[YEAR].at) take_digits(&c, 4, 4, &p[YEAR]); /* as ctime has it */
    skip_blanks(&c);
    return c.at == c.end;
}

#endif
