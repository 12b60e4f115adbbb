/* Changes to valid JSON as text, so that all else in it stays as it was written. */
#pragma once

#include "common/buffer.h"

/* Sets a member of an object, for which an empty buffer stands too. Sorted keys stay sorted. */
void json_edit_set(struct buffer *object, const char *key, struct slice value);
/* Sets each member of the object `changes`. */
void json_edit_merge(struct buffer *object, struct slice changes);
void json_edit_remove(struct buffer *object, const char *key);
/* Appends text as an array of its lines, as notebooks have it. */
void json_edit_append_lines(struct buffer *out, struct slice text);
/* Appends the decoded text of a string or an array of strings. Returns false for all else. */
bool json_edit_append_joined(struct buffer *out, struct slice value);
/* Appends JSON in Jupyter's layout: an item a line, and one space a level. */
void json_edit_append_indented(struct buffer *out, struct slice json);

/* `value` if it is an object, else an empty one. */
struct slice json_edit_as_object(struct slice value);
