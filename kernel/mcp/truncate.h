/* The head and the tail of a text of any length, in bounded memory and without terminal codes. */
#pragma once

#include "common/buffer.h"

/* Of the head, and of the tail. */
#define TRUNCATED_PART_SIZE ((size_t)4000)

/* All zeroes is an empty one. */
struct truncated {
    struct buffer head, tail;
    uint64_t dropped;
    bool in_line; /* the text so far does not end in a newline */
};

void truncated_add(struct truncated *self, struct slice text);
/* The same, on lines of its own. */
void truncated_add_lines(struct truncated *self, struct slice text);
/* Appends it as whole lines, and leaves it empty. */
void truncated_move(struct truncated *self, struct buffer *out);
void truncated_free(struct truncated *self);
