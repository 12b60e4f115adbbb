/* What libFuzzer calls, and how a target states what must hold. */
#pragma once

#include "common/buffer.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool condition)
{
    if (!condition)
        abort();
}
