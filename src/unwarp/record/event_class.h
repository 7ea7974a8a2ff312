/* What may be declared. The same checks guard a declaration, and its reading back from disk. */
#ifndef UNWARP_RECORD_EVENT_CLASS_H
#define UNWARP_RECORD_EVENT_CLASS_H

#include <stddef.h>

#include "format.h"

enum field_kind { FIELD_UNSIGNED, FIELD_SIGNED, FIELD_FLOAT, FIELD_STRING, FIELD_BYTES };

struct field {
    const char *name;
    enum field_kind kind;
    uint32_t bytes; /* of a number */
};

struct event_class {
    char *name, *text; /* the fields' names point into the text */
    struct field *fields;
    uint32_t field_count, fixed_bytes;
    int is_variable;
};

/* Free the class whether or not this succeeds. */
int unwarp_class_parse(struct event_class *class, const char *name, const char *fields);
void unwarp_class_free(struct event_class *class);

/* Whether a payload is exactly one value for each field. */
int unwarp_class_fits(const struct event_class *class, const unsigned char *payload, size_t size);

int unwarp_device_check(const struct device_head *head);

#endif
