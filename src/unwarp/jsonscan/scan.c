/* Walk JSON text and note the values that patterns ask for. See `scanning.py`.
 *
 * Beyond RFC 8259 it takes what real producers write: NaN and Infinity, a comma before a closing
 * bracket, and in strings unknown escapes and any raw byte but a line feed or NUL.
 */
#include <string.h>

#include "decode/unicode.h"

enum stop { MORE, FULL, DAMAGE, TOO_DEEP };
enum kind { ABSENT, NULL_VALUE, FALSE_VALUE, TRUE_VALUE, NUMBER, STRING, ARRAY, OBJECT };
enum { IS_WANTED = 1, IS_RECORD = 2, ROOT = 1, DEEPEST = 256, LONGEST_ESCAPED_KEY = 128 };

#define ONES UINT64_C(0x0101010101010101)

struct state {
    int32_t first_edge, end_edge, other, flags;
};

struct edge {
    int32_t name, size, next;
};

struct value {
    int64_t start, end;         /* in the file; `end` is -1 while a container is open */
    int32_t key_back, key_size; /* its key's text begins so far before it; 0 for no key */
    int32_t state, kind;
};

/* Always between two values, and outside every record. */
struct walk {
    int64_t offset, depth, needs_comma;
    int64_t count, stopped_at;
    struct frame {
        int64_t start, row;
        int32_t state, kind;
    } frames[DEEPEST];
};

static inline const uint8_t *past_space(const uint8_t *at)
{
    while (*at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

/* Return the closing quote, or the line feed or NUL that came first. */
static inline const uint8_t *string_end(const uint8_t *at, bool *has_escape)
{
    for (;;) {
        uint64_t word;
        memcpy(&word, at, 8);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
        word = __builtin_bswap64(word);
#endif
        /* The lowest byte marked is the first quote, backslash or byte up to a line feed. */
        uint64_t marks = ((word ^ ONES * '"') - ONES) | ((word ^ ONES * '\\') - ONES);
        marks = (marks | (word - ONES * ('\n' + 1))) & ~word & ONES * 0x80;
        if (!marks) {
            at += 8;
            continue;
        }
        at += __builtin_ctzll(marks) >> 3;
        if (*at == '"' || *at == '\n' || !*at)
            return at;
        if (*at++ == '\\')
            *has_escape = true, at += *at == '"' || *at == '\\';
    }
}

static inline bool pass_digits(const uint8_t **at)
{
    const uint8_t *first = *at;
    while ((unsigned)(**at - '0') < 10)
        ++*at;
    return *at > first;
}

static inline bool pass_word(const uint8_t **at, const char *word)
{
    while (*word && **at == *word)
        ++*at, word++;
    return !*word;
}

static inline bool pass_number(const uint8_t **at)
{
    *at += **at == '-';
    if (!pass_digits(at))
        return pass_word(at, **at == 'N' ? "NaN" : "Infinity");
    if (**at == '.' && (++*at, !pass_digits(at)))
        return false;
    if ((**at | 0x20) != 'e')
        return true;
    ++*at;
    *at += **at == '-' || **at == '+';
    return pass_digits(at);
}

/* Return the code unit of a \uXXXX, or -1. */
static int32_t escaped_unit(const uint8_t *at, const uint8_t *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        unsigned digit = at[i] - (unsigned)'0', letter = (at[i] | 0x20u) - 'a';
        if (digit > 9 && letter > 5)
            return -1;
        unit = unit << 4 | (int32_t)(digit > 9 ? letter + 10 : digit);
    }
    return unit;
}

/* Whether eight bytes are ASCII, and none is a backslash. */
static inline bool is_plain(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, 8);
    return !((word | ((word ^ ONES * '\\') - ONES)) & ONES * 0x80);
}

/* Write well-formed UTF-8, at most 4 bytes for one. An escape that means nothing stays as it is. */
static uint8_t *unescape(uint8_t *out, const uint8_t *at, const uint8_t *end, bool is_string)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    while (at < end) {
        uint32_t point;
        const char *letter;
        if (end - at >= 8 && is_plain(at)) {
            memcpy(out, at, 8), out += 8, at += 8;
        } else if (*at >= 0x80) {
            unsigned size = next_code_point(at, (uint64_t)(end - at), UTF8, &point);
            out = size ? put_utf8(out, point) : put_escaped_byte(out, *at);
            at += size ? size : 1;
        } else if (*at != '\\' || !is_string || end - at < 2) {
            *out++ = *at++;
        } else if ((letter = memchr(letters, at[1], sizeof letters - 1))) {
            *out++ = (uint8_t)meanings[letter - letters], at += 2;
        } else {
            int32_t unit = escaped_unit(at, end), low;
            if (unit >> 10 == 0x36 && (low = escaped_unit(at + 6, end)) >> 10 == 0x37)
                out = put_utf8(out, 0x10000 + ((unit & 0x3ff) << 10 | (low & 0x3ff))), at += 12;
            else if (unit >= 0 && unit >> 11 != 0x1b)
                out = put_utf8(out, (uint32_t)unit), at += 6;
            else
                *out++ = *at++;
        }
    }
    return out;
}

static inline int32_t follow(const struct state *from, const struct edge *edges,
                             const uint8_t *names, const uint8_t *key, int64_t size)
{
    for (const struct edge *e = edges + from->first_edge; e < edges + from->end_edge; e++) {
        if (e->size != size)
            continue;
        int64_t same = 0;
        while (same < size && names[e->name + same] == key[same])
            same++;
        if (same == size)
            return e->next;
    }
    return from->other;
}

/* Walk on from `w->offset`, adding to `values`. `data` holds the file from byte `base`, and eight
 * NULs follow its `size` bytes: every loop stops at a NUL. */
int64_t unwarp_json_scan(struct walk *w, const uint8_t *data, int64_t base, int64_t size,
                         const struct state *states, const struct edge *edges,
                         const uint8_t *names, struct value *values, int64_t capacity)
{
    const uint8_t *at = data + (w->offset - base);
    int64_t depth = w->depth, count = w->count, record_depth = DEEPEST + 1;
    bool needs_comma = w->needs_comma;
    enum stop stop = DAMAGE;
    for (;;) {
        if (depth < record_depth) {
            w->offset = base + (at - data), w->depth = depth, w->count = count;
            w->needs_comma = needs_comma, record_depth = DEEPEST + 1;
        }
        at = past_space(at);
        int32_t state = ROOT;
        const uint8_t *key = NULL, *key_end = NULL;
        bool has_escape = false;
        if (depth) {
            const struct frame *top = &w->frames[depth - 1];
            if (needs_comma && *at == ',')
                at = past_space(at + 1), needs_comma = false;
            if (*at == (top->kind == OBJECT ? '}' : ']')) {
                at++, depth--, needs_comma = true;
                if (top->row >= 0)
                    values[top->row].end = base + (at - data);
                continue;
            }
            if (needs_comma)
                break;
            const struct state *from = &states[top->state];
            state = from->other;
            if (top->kind == OBJECT) {
                if (*at != '"' || *(at = key_end = string_end(key = at + 1, &has_escape)) != '"')
                    break;
                if (*(at = past_space(at + 1)) != ':')
                    break;
                at = past_space(at + 1);
                if (has_escape && key_end - key <= LONGEST_ESCAPED_KEY) {
                    uint8_t plain[4 * LONGEST_ESCAPED_KEY];
                    int64_t length = unescape(plain, key, key_end, true) - plain;
                    state = follow(from, edges, names, plain, length);
                } else {
                    state = follow(from, edges, names, key, key_end - key);
                }
            }
        } else if (*at != '{' && *at != '[') {
            break;
        }

        const uint8_t *start = at;
        enum kind kind;
        switch (*at) {
        case '{': kind = OBJECT, at++; break;
        case '[': kind = ARRAY, at++; break;
        case '"': kind = *(at = string_end(at + 1, &has_escape)) == '"' ? at++, STRING : ABSENT; break;
        case 't': kind = pass_word(&at, "true") ? TRUE_VALUE : ABSENT; break;
        case 'f': kind = pass_word(&at, "false") ? FALSE_VALUE : ABSENT; break;
        case 'n': kind = pass_word(&at, "null") ? NULL_VALUE : ABSENT; break;
        default: kind = pass_number(&at) && *at ? NUMBER : ABSENT; /* more digits may follow */
        }
        if (kind == ABSENT)
            break;
        int32_t flags = states[state].flags;
        needs_comma = kind < ARRAY;
        if ((flags && count == capacity) || (!needs_comma && depth == DEEPEST)) {
            stop = flags && count == capacity ? FULL : TOO_DEEP;
            break;
        }
        int64_t offset = base + (start - data);
        if (!needs_comma) {
            w->frames[depth++] = (struct frame){offset, flags ? count : -1, state, kind};
            if (flags & IS_RECORD && depth < record_depth)
                record_depth = depth;
        }
        if (flags)
            values[count++] = (struct value){
                offset, needs_comma ? base + (at - data) : -1, key ? (int32_t)(start - key) : 0,
                key ? (int32_t)(key_end - key) : 0, state, kind};
    }
    w->stopped_at = base + (at - data);
    return stop == DAMAGE && at == data + size ? MORE : stop;
}

/* Deal values out to `columns[state]` of a zeroed table, in the row of the last one of column 0. */
int64_t unwarp_json_members(const struct value *values, int64_t count, const int64_t *columns,
                            struct value *table, int64_t rows)
{
    for (int64_t i = 0, row = -1; i < count; i++) {
        int64_t column = columns[values[i].state];
        row += !column;
        if (column >= 0 && row >= 0 && row < rows)
            table[column * rows + row] = values[i];
    }
    return 0;
}

/* Copy spans one after another, as Arrow's text. `out` has room for four times their bytes. */
int64_t unwarp_json_text(const uint8_t *data, const int64_t *starts, const int64_t *ends,
                         const uint8_t *is_string, int64_t count, uint8_t *out, int32_t *edges)
{
    uint8_t *at = out;
    for (int64_t i = 0; i < count; i++) {
        at = unescape(at, data + starts[i], data + ends[i], is_string[i]);
        edges[i + 1] = (int32_t)(at - out);
    }
    return at - out;
}
