/* SHA-256, for names and checksums. */
#pragma once

#include "common/buffer.h"

struct digest {
    unsigned char bytes[32];
};

struct digest digest_of(struct slice bytes);
/* For the checksums of other programs' files. It fills 20 bytes. */
struct digest digest_sha1_of(struct slice bytes);
/* Appends the first `size` of its bytes, in hexadecimal. */
void digest_append(struct buffer *out, struct slice bytes, size_t size);
