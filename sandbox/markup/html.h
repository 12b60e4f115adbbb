/* HTML and SVG by an allowlist, on the tree that a browser would build. See markup.h for its use.
 */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"

/* The element that keeps all that an output draws within it. No static markup can close it. */
#define HTML_CONTAINER "redoubt-output"

/* Appends it written anew. If it is not static, this returns false and appends nothing. */
bool html_sanitize(struct slice text, bool is_svg, const struct strlist *hosts, struct buffer *out);
bool html_is_static_file(struct slice text, bool is_svg, const struct strlist *hosts);
