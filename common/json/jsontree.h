/* Between bytes and jansson's trees, for JSON that is small. jsontext.h is for the rest. */
#pragma once

#include "common/buffer.h"

#include <jansson.h>

/* `flags` are jansson's own. The caller owns the trees that these return. */

/* Returns NULL if the text is not valid, or is larger than `limit`. */
json_t *jsontree_load(struct slice text, size_t limit, size_t flags);
/* A string of any bytes, with U+FFFD for those that are not UTF-8. */
json_t *jsontree_string(struct slice bytes);
/* Appends an object or an array, without spaces. */
void jsontree_append(struct buffer *out, const json_t *tree, size_t flags);
/* The same, and it frees the tree. */
void jsontree_append_new(struct buffer *out, json_t *tree);
