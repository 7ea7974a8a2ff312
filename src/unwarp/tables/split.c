/* Split delimited text and JSON Lines into cells, keeping each row's line and offset.
 *
 * Both functions read `text` from `state[AT]` and stop before a row that is not whole, so
 * that the caller can add text and go on. Cells are written to `out`, which is as long as
 * `text`, without their quotes and escapes.
 */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { AT, LINE };
enum { SOUND, UNFINISHED, AFTER_QUOTE, NOT_JSON };

struct row {
    int64_t offset, line;
    int64_t cells;  /* for JSON, the members of this row and all before it */
    int64_t filled; /* the cells up to the last that is not empty */
    int64_t problem;
};

struct cursor {
    const uint8_t *text;
    int64_t size, at, line;
    uint8_t *out;
    int64_t written;
};

static int peek(const struct cursor *c) { return c->at < c->size ? c->text[c->at] : -1; }

static bool ends_line(int byte) { return byte == '\n' || byte == '\r'; }

/* Step over one byte. A line ends at LF, or at a CR that no LF follows. */
static uint8_t step(struct cursor *c)
{
    uint8_t byte = c->text[c->at++];
    c->line += byte == '\n' || (byte == '\r' && peek(c) != '\n');
    return byte;
}

static void copy(struct cursor *c) { c->out[c->written++] = step(c); }

/* Spaces, tabs, no-break spaces, and the end-of-file mark of DOS. */
static int blank_bytes(const uint8_t *text, int64_t size, int separator)
{
    if (size > 0 && (text[0] == ' ' || text[0] == 0x1a || (text[0] == '\t' && separator != '\t')))
        return 1;
    return size > 1 && text[0] == 0xc2 && text[1] == 0xa0 ? 2 : 0;
}

static void skip_blanks(struct cursor *c, int separator)
{
    for (int bytes; (bytes = blank_bytes(c->text + c->at, c->size - c->at, separator));)
        c->at += bytes;
}

static bool ends_cell(int byte, int separator)
{
    return byte < 0 || byte == separator || ends_line(byte) || (separator == ' ' && byte == '\t');
}

static int read_cell(struct cursor *c, int separator)
{
    int problem = SOUND;
    skip_blanks(c, separator);
    if (peek(c) == '"') {
        for (c->at++;; copy(c)) {
            if (peek(c) < 0)
                return UNFINISHED;
            if (peek(c) == '"' && (c->at++, peek(c) != '"'))
                break;
        }
        if (ends_cell(peek(c), separator))
            return SOUND;
        skip_blanks(c, separator);
        problem = ends_cell(peek(c), separator) ? SOUND : AFTER_QUOTE;
    }
    int64_t kept = c->written;
    while (!ends_cell(peek(c), separator)) {
        int blanks = blank_bytes(c->text + c->at, c->size - c->at, separator);
        for (int left = blanks ? blanks : 1; left; left--)
            c->out[c->written++] = c->text[c->at++];
        if (!blanks)
            kept = c->written;
    }
    c->written = kept;
    return problem;
}

/* Return the number of rows. A separator of ' ' means any run of blanks. Blank rows are skipped.
 * `starts` and `ends` are tables of `columns` by `capacity`, zeroed by the caller. */
int64_t table_split_delimited(const uint8_t *text, int64_t size, int64_t is_last, int64_t *state,
                              uint8_t *out, struct row *rows, int64_t capacity, int64_t *starts,
                              int64_t *ends, int64_t columns, int64_t separator)
{
    struct cursor c = {text, size, state[AT], state[LINE], out, 0};
    int64_t count = 0;
    while (count < capacity && c.at < size) {
        struct row row = {c.at, c.line, 0, 0, SOUND};
        for (;; c.at++) {
            int64_t start = c.written;
            int problem = read_cell(&c, (int)separator);
            if (row.cells < columns) {
                starts[row.cells * capacity + count] = start;
                ends[row.cells * capacity + count] = c.written;
            }
            row.cells++;
            if (c.written > start)
                row.filled = row.cells;
            if (problem && !row.problem)
                row.problem = problem;
            if (peek(&c) < 0 || ends_line(peek(&c)))
                break;
        }
        if (!is_last && c.at + 1 >= size)
            break;
        if (peek(&c) >= 0 && step(&c) == '\r' && peek(&c) == '\n')
            step(&c);
        state[AT] = c.at;
        state[LINE] = c.line;
        if (row.filled || row.problem)
            rows[count++] = row;
    }
    return count;
}

static void skip_any(struct cursor *c, const char *bytes)
{
    while (peek(c) > 0 && strchr(bytes, peek(c)))
        step(c);
}

static bool take(struct cursor *c, int byte)
{
    skip_any(c, " \t\r\n");
    return peek(c) == byte && ++c->at;
}

static int32_t read_code_unit(struct cursor *c)
{
    int32_t unit = 0;
    for (int left = 4; left; left--, c->at++) {
        int byte = peek(c), letter = (byte | 0x20) - 'a';
        if (byte >= '0' && byte <= '9')
            unit = unit * 16 + byte - '0';
        else if (letter >= 0 && letter < 6)
            unit = unit * 16 + letter + 10;
        else
            return -1;
    }
    return unit;
}

static bool read_code_point(struct cursor *c)
{
    int32_t point = read_code_unit(c);
    if (point >= 0xd800 && point < 0xdc00) {
        int32_t low = take(c, '\\') && take(c, 'u') ? read_code_unit(c) : -1;
        point = low >> 10 == 0x37 ? 0x10000 + ((point & 0x3ff) << 10) + (low & 0x3ff) : -1;
    }
    if (point < 0)
        return false;
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int tails = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    c->out[c->written++] = (uint8_t)(leads[tails] | point >> 6 * tails);
    while (tails--)
        c->out[c->written++] = 0x80 | (point >> 6 * tails & 0x3f);
    return true;
}

/* The opening quote has been read. */
static bool read_string(struct cursor *c)
{
    static const char escapes[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    for (int byte; (byte = peek(c)) >= 0 && !ends_line(byte);) {
        c->at++;
        if (byte == '"')
            return true;
        const char *escape = byte == '\\' && peek(c) > 0 ? strchr(escapes, peek(c)) : NULL;
        if (byte != '\\')
            c->out[c->written++] = (uint8_t)byte;
        else if (escape)
            c->out[c->written++] = (uint8_t)meanings[escape - escapes], c->at++;
        else if (!take(c, 'u') || !read_code_point(c))
            return false;
    }
    return false;
}

/* A list or an object stays as its JSON text, and null becomes an empty cell. */
static bool read_value(struct cursor *c)
{
    if (take(c, '"'))
        return read_string(c);
    int64_t start = c->written, depth = 0;
    bool quoted = false;
    for (int byte; (byte = peek(c)) >= 0; copy(c)) {
        if (quoted && byte == '\\' && c->at + 1 < c->size)
            copy(c);
        else if (byte == '"')
            quoted = !quoted;
        else if (!quoted && !depth && (byte == ',' || byte == '}' || byte <= ' '))
            break;
        else if (!quoted)
            depth += (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
    }
    int64_t length = c->written - start;
    if (length == 4 && !memcmp(c->out + start, "null", 4))
        c->written = start;
    return length > 0;
}

/* Return the number of objects. `marks` gets, for each member, where its name starts, where
 * its value starts and where that ends; it has room for `size / 4` members. */
int64_t table_split_json(const uint8_t *text, int64_t size, int64_t is_last, int64_t *state,
                         uint8_t *out, struct row *rows, int64_t capacity, int64_t (*marks)[3])
{
    struct cursor c = {text, size, state[AT], state[LINE], out, 0};
    int64_t count = 0, members = 0;
    while (count < capacity) {
        skip_any(&c, " \t\r\n[],\x1e"); /* so one list of objects is read too */
        if (c.at == size)
            break;
        struct row row = {c.at, c.line, 0, 0, SOUND};
        bool sound = take(&c, '{');
        for (bool more = sound && !take(&c, '}'); more;) {
            int64_t name = c.written;
            sound = take(&c, '"') && read_string(&c) && take(&c, ':');
            int64_t value = c.written;
            sound = sound && read_value(&c) && members < size / 4;
            if (sound)
                memcpy(marks[members++], (int64_t[]){name, value, c.written}, sizeof *marks);
            more = sound && take(&c, ',');
            sound = sound && (more || take(&c, '}'));
        }
        if (!sound && c.at == size && !is_last)
            break;
        row.cells = members;
        row.problem = sound ? SOUND : NOT_JSON;
        rows[count++] = row;
        state[AT] = c.at;
        state[LINE] = c.line;
        if (!sound)
            break;
    }
    return count;
}
