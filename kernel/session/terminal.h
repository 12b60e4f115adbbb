/* Text that was written for a terminal, for a reader that is none. */
#pragma once

#include "common/buffer.h"

/* Without escape sequences and controls, and of a line that \r has redrawn only the last form. */
void terminal_append_plain(struct buffer *out, struct slice text);
