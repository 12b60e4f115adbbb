/* Structs of strings, lists and numbers as the payload of a frame, described by a table. */
#pragma once

#include "common/buffer.h"

/* A strlist, a char * that is never NULL when it is sent, or a uint64_t. */
struct field {
    enum { FIELD_END, FIELD_LIST, FIELD_STRING, FIELD_NUMBER } kind;
    size_t offset;
};

/* Each table ends in FIELD_END. */
void fields_encode(const struct field *fields, const void *value, struct buffer *payload);
/* `value` starts as all zeroes. Returns false, and leaves it so, if the payload does not fit. */
bool fields_decode(const struct field *fields, void *value, struct slice payload);
void fields_free(const struct field *fields, void *value);
