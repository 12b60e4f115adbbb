/* UTF-8 as RFC 3629 has it: no overlong forms, no surrogates, nothing past U+10FFFF. */
#pragma once

#include "common/buffer.h"

#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The size of the character that `bytes` starts with, 0 if it is cut short, -1 if invalid. */
int utf8_character_size(struct slice bytes);
/* The size of `bytes` without a last character that is still incomplete. */
size_t utf8_whole_size(struct slice bytes);
/* At most the first `size` bytes, likewise. */
struct slice utf8_head(struct slice bytes, size_t size);
/* Appends `bytes` with U+FFFD in place of each byte that belongs to no character. */
void utf8_append_repaired(struct buffer *out, struct slice bytes);
void utf8_append_code_point(struct buffer *out, uint32_t code);
