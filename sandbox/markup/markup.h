/*
 * Tells static markup from that which can run, fetch or restyle its page.
 *
 * The parsers get hostile text, so each call runs them in a child that can only compute, for a few
 * seconds. Text that they fail on counts as active.
 */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"

/* Anything larger counts as active. */
#define MARKUP_MAX_SIZE (16 * MIB)

enum markup_type { MARKUP_HTML, MARKUP_SVG, MARKUP_MARKDOWN };

/*
 * Returns true, and appends it written anew, if it is static. Else it appends HTML that needs a
 * frame. Markdown becomes HTML either way. Links stay only if they lead to the allowed `hosts`.
 */
bool markup_sanitize(enum markup_type type, struct slice text, const struct strlist *hosts,
                     struct buffer *out);
/* Whether a file of HTML or SVG is static just as it is. */
bool markup_is_static_file(enum markup_type type, struct slice text, const struct strlist *hosts);
