/* The head and the tail of a text of any length, in bounded memory and without terminal codes. */
#pragma once

#include "common/buffer.h"

/* Of the head, and of the tail. */
#define EXCERPT_PART_SIZE ((size_t)4000)

/* All zeroes is an empty one. */
struct excerpt {
    struct buffer head, tail;
    uint64_t dropped;
    bool in_line; /* the text so far does not end in a newline */
};

void excerpt_add(struct excerpt *excerpt, struct slice text);
/* The same, on lines of its own. */
void excerpt_add_lines(struct excerpt *excerpt, struct slice text);
/* Appends it as whole lines, and leaves it empty. */
void excerpt_move(struct excerpt *excerpt, struct buffer *out);
void excerpt_free(struct excerpt *excerpt);
