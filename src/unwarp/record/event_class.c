#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "event_class.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "files.h"

#define DIGITS "0123456789"
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

enum { MAX_NAME_BYTES = 255, MAX_DEVICE_NAME_BYTES = 64, MAX_FIELDS = 256 };

static const struct field types[] = {
    {"u8", FIELD_UNSIGNED, 1},  {"u16", FIELD_UNSIGNED, 2},  {"u32", FIELD_UNSIGNED, 4},
    {"u64", FIELD_UNSIGNED, 8}, {"i8", FIELD_SIGNED, 1},     {"i16", FIELD_SIGNED, 2},
    {"i32", FIELD_SIGNED, 4},   {"i64", FIELD_SIGNED, 8},    {"f32", FIELD_FLOAT, 4},
    {"f64", FIELD_FLOAT, 8},    {"string", FIELD_STRING, 0}, {"bytes", FIELD_BYTES, 0},
};

/* In the trace, bytes named `data` follow a field named `_data_length`. */
static int is_length_of(const struct field *field, const char *name)
{
    size_t length = strlen(field->name);
    return field->kind == FIELD_BYTES && name[0] == '_' &&
           !strncmp(name + 1, field->name, length) && !strcmp(name + 1 + length, "_length");
}

static int add_field(struct event_class *class, char *text)
{
    char *rest;
    const char *type = strtok_r(text, " ", &rest), *name = strtok_r(NULL, " ", &rest);
    if (!type)
        return 0;
    if (!name || strtok_r(NULL, " ", &rest) || name[strspn(name, WORD)] ||
        strchr(DIGITS, name[0]) || strlen(name) > MAX_NAME_BYTES)
        return unwarp_fail(EINVAL, "%s: field %u needs a type and a name that is a C identifier",
                           class->name, class->field_count + 1);
    size_t index = 0, type_count = sizeof types / sizeof *types;
    while (index < type_count && strcmp(types[index].name, type))
        index++;
    if (index == type_count)
        return unwarp_fail(EINVAL, "%s: field \"%s\" has the unknown type \"%s\"", class->name,
                           name, type);
    struct field field = {name, types[index].kind, types[index].bytes};
    for (const struct field *old = class->fields; old != class->fields + class->field_count; old++)
        if (!strcmp(old->name, name) || is_length_of(old, name) || is_length_of(&field, old->name))
            return unwarp_fail(EINVAL, "%s: field \"%s\" clashes with \"%s\"", class->name, name,
                               old->name);
    if (class->field_count == MAX_FIELDS)
        return unwarp_fail(E2BIG, "%s: has more than %d fields", class->name, MAX_FIELDS);
    class->fields[class->field_count++] = field;
    class->fixed_bytes += field.bytes;
    class->is_variable |= !field.bytes;
    return 0;
}

int unwarp_class_parse(struct event_class *class, const char *name, const char *fields)
{
    *class = (struct event_class){0};
    if (!name || !fields || !*name || strlen(name) > MAX_NAME_BYTES)
        return unwarp_fail(EINVAL, "event: needs a name of 1 to %d bytes", MAX_NAME_BYTES);
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            return unwarp_fail(EINVAL, "event: its name may not hold control characters");
    size_t commas = 0;
    for (const char *at = fields; *at; at++)
        commas += *at == ',';
    class->name = strdup(name);
    class->text = strdup(fields);
    class->fields = calloc(commas + 1, sizeof *class->fields);
    if (!class->name || !class->text || !class->fields)
        return unwarp_fail_at(name);
    int status = 0;
    for (char *rest = class->text; rest && !status;)
        status = add_field(class, strsep(&rest, ","));
    return status;
}

void unwarp_class_free(struct event_class *class)
{
    free(class->name);
    free(class->text);
    free(class->fields);
}

int unwarp_class_fits(const struct event_class *class, const unsigned char *payload, size_t size)
{
    if (!class->is_variable)
        return size == class->fixed_bytes;
    for (uint32_t index = 0; index < class->field_count; index++) {
        uint64_t bytes = class->fields[index].bytes;
        if (class->fields[index].kind == FIELD_STRING) {
            bytes = strnlen((const char *)payload, size) + 1;
        } else if (class->fields[index].kind == FIELD_BYTES) {
            uint32_t length;
            if (size < sizeof length)
                return 0;
            memcpy(&length, payload, sizeof length);
            bytes = sizeof length + (uint64_t)length;
        }
        if (bytes > size)
            return 0;
        payload += bytes;
        size -= bytes;
    }
    return size == 0;
}

int unwarp_device_check(const struct device_head *head)
{
    const char *name = head->name;
    const struct counter_limits *limits = &head->limits;
    size_t length = strnlen(name, sizeof head->name);
    if (!length || length > MAX_DEVICE_NAME_BYTES || name[strspn(name, WORD "-")])
        return unwarp_fail(EINVAL, "device: its name must be 1 to %d letters, digits, '_' or '-'",
                           MAX_DEVICE_NAME_BYTES);
    if (!(limits->hz >= 1 && limits->hz <= 1e12))
        return unwarp_fail(EINVAL, "%s: hz must be from 1 to 1e12", name);
    if (head->bits < 8 || head->bits > 64)
        return unwarp_fail(EINVAL, "%s: bits must be from 8 to 64", name);
    if (!(limits->max_rate_error_ppm >= 0 && limits->max_rate_error_ppm < 1e6) ||
        !(limits->max_rate_change_ppb_per_s < 1e12))
        return unwarp_fail(EINVAL,
                           "%s: the rate error must be from 0 to under 1e6 ppm, and the "
                           "rate change finite",
                           name);
    return 0;
}
