/* Markdown as Jupyter has it: GitHub's, with formulas. */
#pragma once

#include "common/buffer.h"

/* False only if no client's parser can find HTML, a link, an image or a diagram in it. */
bool markdown_may_have_markup(struct slice text);
/* The HTML is not yet sanitized. */
void markdown_append_html(struct slice text, struct buffer *out);
