/* Text that was written for a terminal. */
#pragma once

#include "common/buffer.h"

/* Without escape sequences and controls, and of a line that \r has redrawn only the last form. */
void terminal_append_plain(struct buffer *out, struct slice text);
/*
 * For a real terminal: colours and moves of the cursor stay, and any other sequence shows as text.
 * `previous` carries the last byte from one piece to the next.
 */
void terminal_append_harmless(struct buffer *out, struct slice text, unsigned char *previous);
