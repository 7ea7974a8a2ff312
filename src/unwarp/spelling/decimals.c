/* Decimal numbers of a unit, to and from nanoseconds. A "place" is a power of ten of 1 ns. */
#include "spelling/digits.h"

enum { LARGEST_EXPONENT = 30, HIGHEST_PLACE = 18 };

typedef struct {
    const uint8_t *sign, *end; /* of the mantissa */
    int whole, decimals;       /* how many digits stand before and after the mark */
    int units_place;           /* of the last digit before the mark */
    uint8_t mark;
    bool has_plus, has_zeros;
    int64_t ns;
} Decimal;

static bool read_exponent(Cursor *c, int *exponent) {
    *exponent = 0;
    if (!take_any(c, "eE")) return true;
    bool is_negative = take(c, '-');
    if (!is_negative) take(c, '+');
    int count = digits_at(c, 0);
    if (!count || count > 3) return false;
    while (count--) *exponent = *exponent * 10 + (*c->at++ - '0');
    if (*exponent > LARGEST_EXPONENT) return false;
    if (is_negative) *exponent = -*exponent;
    return true;
}

static bool read_decimal(Cursor c, int unit_place, Decimal *d) {
    skip_blanks(&c);
    d->sign = c.at;
    bool is_negative = take(&c, '-'), is_inexact = false;
    d->has_plus = !is_negative && take(&c, '+');
    const uint8_t *digit = c.at;
    c.at += d->whole = digits_at(&c, 0);
    d->has_zeros = d->whole > 1 && *digit == '0';
    d->mark = take_any(&c, ".,") ? c.at[-1] : 0;
    c.at += d->decimals = digits_at(&c, 0);
    d->end = c.at;
    if (!(d->whole + d->decimals) || !read_exponent(&c, &d->units_place)) return false;
    skip_blanks(&c);
    if (c.at != c.end) return false;
    d->units_place += unit_place;
    int64_t ns = 0;
    int place = d->units_place + d->whole;
    for (; digit < d->end; digit++) {
        if (!is_digit(*digit)) continue;
        if (--place < 0) is_inexact |= *digit != '0';
        else if (__builtin_mul_overflow(ns, 10, &ns) || __builtin_add_overflow(ns, *digit - '0', &ns))
            return false;
    }
    for (; place > 0; place--)
        if (__builtin_mul_overflow(ns, 10, &ns)) return false;
    d->ns = is_negative ? -ns - is_inexact : ns;
    return ns < INT64_MAX; /* which is an open bound */
}

/* A resolution of 0 marks a span that is no number. */
int64_t unwarp_read_decimals(const uint8_t *data, int64_t size, const int64_t *offsets,
                             const int64_t *sizes, int64_t count, int64_t unit_place, int64_t *ns,
                             int64_t *resolutions) {
    for (int64_t row = 0; row < count; row++) {
        Decimal d;
        ns[row] = resolutions[row] = 0;
        if (!is_span(offsets[row], sizes[row], size)) continue;
        const uint8_t *text = data + offsets[row];
        if (!read_decimal((Cursor){text, text + sizes[row]}, (int)unit_place, &d)) continue;
        int place = d.units_place - d.decimals;
        ns[row] = d.ns;
        resolutions[row] = power_of_ten(place < HIGHEST_PLACE ? place : HIGHEST_PLACE);
    }
    return 0;
}

/* Write a mantissa whose last digit has the place `lowest`. */
static uint8_t *put_mantissa(uint8_t *out, const Decimal *d, int64_t ns, int lowest, uint8_t mark) {
    uint8_t digits[20];
    int count = (int)(put_number(digits, ns < 0 ? -(uint64_t)ns : (uint64_t)ns, 0, 0) - digits);
    int highest = d->units_place + (d->has_zeros ? d->whole - 1 : 0);
    if (ns && count - 1 > highest) highest = count - 1;
    if (ns < 0 || d->has_plus) *out++ = ns < 0 ? '-' : '+';
    for (int place = highest; place >= lowest; place--) {
        if (place == d->units_place - 1) *out++ = d->mark ? d->mark : mark;
        *out++ = place >= 0 && place < count ? digits[count - 1 - place] : '0';
    }
    return out;
}

/* The times are multiples of 10^finest. `out` has room for each span and MOST_GROWTH. */
int64_t unwarp_write_decimals(const uint8_t *data, int64_t size, const int64_t *offsets,
                              const int64_t *sizes, int64_t count, const int64_t *ns,
                              int64_t finest, int64_t widens, int64_t unit_place, int64_t mark,
                              uint8_t *out, int64_t *lengths) {
    for (int64_t row = 0; row < count; out += lengths[row++]) {
        if (!is_span(offsets[row], sizes[row], size)) return row;
        const uint8_t *text = data + offsets[row], *end = text + sizes[row];
        Decimal d;
        if (!read_decimal((Cursor){text, end}, (int)unit_place, &d)) return row;
        int own = d.units_place - d.decimals, lowest = own;
        bool fits = own <= HIGHEST_PLACE && ns[row] % power_of_ten(own) == 0;
        if (own > finest && (widens || !fits)) lowest = (int)finest;
        if (ns[row] == d.ns && lowest == own) {
            lengths[row] = put_bytes(out, text, end) - out;
            continue;
        }
        uint8_t mantissa[LONGEST_STAMP + MOST_GROWTH];
        uint8_t *last = put_mantissa(mantissa, &d, ns[row], lowest, (uint8_t)mark), *at = out;
        if (d.sign > text) { /* blanks on the left keep the mark in its column */
            int64_t blanks = (d.end - text) + (own - lowest) - (last - mantissa);
            for (int64_t n = 0; n < blanks; n++) *at++ = n < d.sign - text ? text[n] : ' ';
        }
        lengths[row] = put_bytes(put_bytes(at, mantissa, last), d.end, end) - out;
    }
    return count;
}
