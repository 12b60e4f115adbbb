/* A notice as a notebook shows it: one calm line, with the rest folded away. */
#pragma once

#include "common/buffer.h"

/* Appends the content of a display_data, whose plain text is the lines. */
void news_append_display(struct slice headline, struct slice lines, struct buffer *out);
