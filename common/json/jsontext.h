/*
 * JSON handled as text: checked, picked apart and quoted without building a tree.
 *
 * Payloads can be large or hostile, and clients send what jansson refuses (huge integers, NUL in
 * keys, invalid bytes). The scanner allocates nothing and takes time in proportion to its input.
 */
#pragma once

#include "common/buffer.h"

/* Python's own parser, at the client, gives up not far beyond this. */
#define JSONTEXT_MAX_DEPTH 900

enum jsontext_leniency {
    JSONTEXT_STRICT = 0,
    JSONTEXT_ANY_BYTES = 1,  /* strings need not be UTF-8 */
    JSONTEXT_NON_FINITE = 2, /* NaN, Infinity and -Infinity, as Python writes them */
    JSONTEXT_LENIENT = JSONTEXT_ANY_BYTES | JSONTEXT_NON_FINITE,
};

bool jsontext_is_object(struct slice text, enum jsontext_leniency leniency);
struct jsontext_fault {
    bool has_value; /* a whole one, though more may follow */
    bool is_too_deep;
    size_t offset; /* at which it stops being JSON */
};

struct jsontext_fault jsontext_find_fault(struct slice text, enum jsontext_leniency leniency);

/* The text of the object's member `key` (the last, if it repeats), or an empty slice. */
struct slice jsontext_member(struct slice object, const char *key);

/* What stands between the brackets of an array or object. Empty for any other value. */
struct slice jsontext_inside(struct slice value);
/* Move the next item or member off that. `key` has its quotes. They return false at the end. */
bool jsontext_take_item(struct slice *inside, struct slice *value);
bool jsontext_take_member(struct slice *inside, struct slice *key, struct slice *value);

/* These take a value as jsontext_member returns it. */
bool jsontext_opens_object(struct slice value);
bool jsontext_opens_array(struct slice value);
bool jsontext_is_string(struct slice value);
bool jsontext_is_blank_string(struct slice value);
bool jsontext_bool(struct slice value, bool otherwise);
/* What stands between a string's quotes, escapes and all. Empty for any other value. */
struct slice jsontext_unquoted(struct slice value);
/* Appends a string's text, with U+FFFD for half a surrogate pair. Nothing for any other value. */
void jsontext_append_decoded(struct buffer *out, struct slice value);
struct buffer jsontext_decode(struct slice value);
/* A whole number without a sign, or `otherwise`. */
uint64_t jsontext_count(struct slice value, uint64_t otherwise);

/* Appends valid JSON with each of its strings, keys too, as `change` appends that one's text. */
void jsontext_append_changed(struct buffer *out, struct slice json,
                             void (*change)(const void *context, struct slice text,
                                            struct buffer *out),
                             const void *context);
/* Appends a comma, unless `out` is empty or ends in an opening bracket. */
void jsontext_append_separator(struct buffer *out);
/* The same, and then a member's key, which is given as it stands between its quotes. */
void jsontext_append_key(struct buffer *out, struct slice key);
/* Appends any bytes as a valid JSON string, with U+FFFD for those that are not UTF-8. */
void jsontext_append_string(struct buffer *out, struct slice bytes);
