/* Work on a column of text cells. `cells.py` makes sure that each span lies inside its text. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { EMPTY = 1, UNSIGNED = 2, NEGATIVE = 4, HEX = 8, REAL = 16, TEXT = 32, NUL = 64 };
enum { NO_GROUPS, ANY_GROUPS }; /* any other value is the first byte of the one mark allowed */

static int digit_of(uint8_t byte, int base)
{
    int digit = byte <= '9' ? byte - '0' : (byte | 0x20) >= 'a' ? (byte | 0x20) - 'a' + 10 : -1;
    return digit < base ? digit : -1;
}

/* Return the length of the mark that groups the next three digits, or 0. */
static int group_mark(const uint8_t *at, const uint8_t *end)
{
    static const char *const marks[] = {",", ".", " ", "'", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99"};
    for (unsigned index = 0; index < sizeof marks / sizeof *marks; index++) {
        int length = (int)strlen(marks[index]);
        if (end - at >= length + 3 && !memcmp(at, marks[index], (size_t)length))
            return length;
    }
    return 0;
}

static bool read_digits(const uint8_t **at, const uint8_t *end, int base, uint64_t *value)
{
    const uint8_t *start = *at;
    for (; *at < end; ++*at) {
        int digit = digit_of(**at, base);
        if (digit < 0 && (**at != '_' || *at == start || base == 10))
            break;
        if (digit >= 0 && (__builtin_mul_overflow(*value, (uint64_t)base, value) ||
                           __builtin_add_overflow(*value, (uint64_t)digit, value)))
            return false;
    }
    return *at > start;
}

/* Read 1234 or 1,234,567. One comma or point alone might be a decimal mark, unless it is given. */
static bool read_decimal(const uint8_t *at, const uint8_t *end, int groups, uint64_t *value)
{
    const uint8_t *start = at;
    if (!read_digits(&at, end, 10, value))
        return false;
    if (at == end)
        return true;
    /* Below 2^53, a counter that passed through a double, as in pandas, is still exact. */
    if (groups == ANY_GROUPS && end - at == 2 && at[0] == '.' && at[1] == '0')
        return *value < (uint64_t)1 << 53;
    uint8_t mark = *at;
    bool unclear = end - at == 4 && (mark == '.' || mark == ',');
    if (at - start > 3 || (groups == ANY_GROUPS ? unclear : groups != mark))
        return false;
    while (at < end) {
        int length = *at == mark ? group_mark(at, end) : 0;
        const uint8_t *group = at += length;
        if (!length || !read_digits(&at, end, 10, value) || at - group != 3)
            return false;
    }
    return true;
}

static const uint8_t *skip_digits(const uint8_t *at, const uint8_t *end)
{
    while (at < end && digit_of(*at, 10) >= 0)
        at++;
    return at;
}

/* A number with a point or an exponent. A whole number too long for 64 bits stays text. */
static bool is_real(const uint8_t *start, const uint8_t *end)
{
    const uint8_t *whole = skip_digits(start, end), *at = whole;
    if (end - start == 3 && (!memcmp(start, "nan", 3) || !memcmp(start, "NaN", 3) || !memcmp(start, "inf", 3)))
        return true;
    if (at < end && *at == '.')
        at = skip_digits(at + 1, end);
    if (whole == end || end - start > 64 || (whole == start && at - whole < 2))
        return false;
    if (end - at > 1 && (*at | 0x20) == 'e') {
        const uint8_t *exponent = at + 1 + (at[1] == '+' || at[1] == '-');
        return exponent < end && skip_digits(exponent, end) == end;
    }
    return at == end;
}

static uint8_t classify(const uint8_t *start, const uint8_t *end, int groups, uint64_t *value)
{
    *value = 0;
    if (start == end)
        return EMPTY;
    bool negative = *start == '-';
    const uint8_t *at = start + (negative || *start == '+');
    if (end - start > 2 && start[0] == '0' && (start[1] | 0x20) == 'x') {
        at = start + 2;
        if (read_digits(&at, end, 16, value) && at == end)
            return HEX;
    } else if (read_decimal(at, end, groups, value)) {
        if (!negative || !*value)
            return UNSIGNED;
        *value = -*value;
        return *value >> 63 ? NEGATIVE : TEXT;
    } else if (is_real(at, end)) {
        return REAL;
    }
    return memchr(start, 0, (size_t)(end - start)) ? NUL : TEXT;
}

int64_t table_numbers(const uint8_t *text, const int64_t *starts, const int64_t *ends,
                      int64_t count, int64_t groups, uint8_t *kinds, uint64_t *values)
{
    for (int64_t row = 0; row < count; row++)
        kinds[row] = classify(text + starts[row], text + ends[row], (int)groups, values + row);
    return 0;
}

/* Number the distinct cells in order of appearance, and return how many there are.
 * `slots` is zeroed, and its length is a power of two above `count`. */
int64_t table_distinct(const uint8_t *text, const int64_t *starts, const int64_t *ends,
                       int64_t count, int64_t *slots, int64_t slot_count, int64_t *codes,
                       int64_t *firsts)
{
    int64_t distinct = 0;
    for (int64_t row = 0; row < count; row++) {
        int64_t length = ends[row] - starts[row];
        uint64_t hash = 0xcbf29ce484222325; /* FNV-1a */
        for (int64_t at = starts[row]; at < ends[row]; at++)
            hash = (hash ^ text[at]) * 0x100000001b3;
        for (hash ^= hash >> 32;; hash++) {
            int64_t *slot = slots + (hash & (uint64_t)(slot_count - 1));
            if (!*slot) {
                firsts[distinct] = row;
                *slot = ++distinct;
            }
            int64_t first = firsts[*slot - 1];
            if (ends[first] - starts[first] == length &&
                !memcmp(text + starts[first], text + starts[row], (size_t)length)) {
                codes[row] = *slot - 1;
                break;
            }
        }
    }
    return distinct;
}

/* Copy each cell to its row's position in `out`, and move that position past it. */
int64_t table_scatter(const uint8_t *text, const int64_t *starts, const int64_t *ends,
                      int64_t count, uint8_t *out, int64_t size, int64_t *positions)
{
    for (int64_t row = 0; row < count; row++) {
        int64_t length = ends[row] - starts[row];
        if (positions[row] < 0 || length > size - positions[row])
            return -1;
        memcpy(out + positions[row], text + starts[row], (size_t)length);
        positions[row] += length;
    }
    return 0;
}

/* Write the cells as RFC 4180 wants them. `out` has room for twice their bytes and two quotes each. */
int64_t table_quote(const uint8_t *text, const int64_t *starts, const int64_t *ends,
                    int64_t count, uint8_t *out, int64_t *edges)
{
    int64_t size = 0;
    for (int64_t row = 0; row < count; row++) {
        bool quoted = false;
        for (int64_t at = starts[row]; at < ends[row]; at++)
            quoted |= text[at] == '"' || text[at] == ',' || text[at] == '\n' || text[at] == '\r';
        if (quoted)
            out[size++] = '"';
        for (int64_t at = starts[row]; at < ends[row]; at++)
            if ((out[size++] = text[at]) == '"')
                out[size++] = '"';
        if (quoted)
            out[size++] = '"';
        edges[row + 1] = size;
    }
    return size;
}

/* Write each number at the start of its own 20 bytes. */
int64_t table_decimals(const int64_t *values, int64_t count, uint8_t *out, int64_t *lengths)
{
    for (int64_t row = 0; row < count; row++) {
        uint8_t digits[40] = {0}, *first = digits + 20;
        uint64_t rest = values[row] < 0 ? -(uint64_t)values[row] : (uint64_t)values[row];
        do
            *--first = (uint8_t)('0' + rest % 10);
        while (rest /= 10);
        if (values[row] < 0)
            *--first = '-';
        memcpy(out + 20 * row, first, 20);
        lengths[row] = digits + 20 - first;
    }
    return 0;
}
