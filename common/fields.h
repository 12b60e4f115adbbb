/* Structs of strings, lists and numbers as the payload of a frame, described by a table. */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"

/* A strlist, a char * that is never NULL when it is sent, or a uint64_t. */
struct field {
    enum { FIELD_END, FIELD_LIST, FIELD_STRING, FIELD_NUMBER } kind;
    size_t offset;
};

/* clang-format off */
#define FIELD_OF(type, name) \
    {_Generic(((struct type *)0)->name, struct strlist: FIELD_LIST, \
              char *: FIELD_STRING, uint64_t: FIELD_NUMBER), offsetof(struct type, name)}
/* clang-format on */

/* Each table ends in FIELD_END. */
void fields_encode(const struct field *fields, const void *value, struct buffer *payload);
/* `value` starts as all zeroes. Returns false, and leaves it so, if the payload does not fit. */
bool fields_decode(const struct field *fields, void *value, struct slice payload);
void fields_free(const struct field *fields, void *value);
