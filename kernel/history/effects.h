/* Writes and reads lists of effects; common/protocol.h has their form and their tags. */
#pragma once

#include "common/buffer.h"
#include "common/protocol.h"

#define EFFECT_MODULE_PREFIX "module "
#define EFFECT_MAX_KEY 1000
/* In place of a fingerprint. */
#define EFFECT_UNKNOWN "?"
#define EFFECT_LITERAL "-" /* a library's setting whose value stands in the code */

struct effect {
    enum effect_tag tag;
    uint32_t number; /* or 0 */
    struct slice key, data;
};

/* Passes over what is malformed. A key is valid UTF-8, without a NUL. */
bool effect_take(struct slice *effects, struct effect *effect);
void effect_append(struct buffer *effects, struct effect effect);
