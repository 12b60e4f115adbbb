/* The dependency graph as a picture, and executions in words. */
#pragma once

#include "kernel/history/history.h"

/* "failed", "stale", "deleted" and the like, or "". */
const char *graph_svg_status(const struct history *history, uint32_t execution);
/* The start of its first line that is not blank, with control characters masked. */
void graph_svg_append_title(const struct execution *execution, struct buffer *out);
/* An SVG of the latest executions since the last clean shutdown. */
void graph_svg_draw(const struct history *history, struct buffer *out);
