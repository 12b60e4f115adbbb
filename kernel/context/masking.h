/* Takes what looks like a secret out of code, values and messages. */
#pragma once

#include "common/buffer.h"

/* Appends at most `size` bytes and "...", as valid UTF-8 without controls but for line breaks. */
void masking_append(struct buffer *out, struct slice text, size_t size);
