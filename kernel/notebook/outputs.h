/* The outputs of a cell or an Output widget, as a front end builds them from messages. */
#pragma once

#include "common/buffer.h"

/* Beyond this, a note takes the place of further outputs. */
#define OUTPUTS_MAX_SIZE (256 * MIB)

/* All zeroes is an empty list. */
struct outputs {
    struct output *items;
    size_t count, size;
    bool clear_next;
};

/* Takes a message of any type. What it keeps is valid nbformat, whatever the content. */
void outputs_take(struct outputs *self, const char *type, struct slice content);
/* The display id of a message as a JSON string, or an empty slice. */
struct slice outputs_display_id(struct slice content);
/* Gives those with the message's display id its data. Returns whether there were any. */
bool outputs_update(struct outputs *self, struct slice content);
/* Replaces them by those of a JSON array. */
void outputs_load(struct outputs *self, struct slice array);
/*
 * Appends them as a JSON array, with `count` as the number of each result. A notebook has the text
 * of a stream `in_lines`, and a widget does not.
 */
void outputs_append(const struct outputs *self, uint32_t count, bool in_lines, struct buffer *out);
void outputs_free(struct outputs *self);
