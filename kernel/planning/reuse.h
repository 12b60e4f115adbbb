/* Whether an execution that has been undone would do the same if it were run now. */
#pragma once

#include "kernel/history/history.h"

/* When unsure, the answer is no. */
bool reuse_is_sound(const struct history *history, uint32_t execution);
/* Appends the effects of an event that takes over its results. */
void reuse_append_effects(const struct history *history, uint32_t execution,
                          struct buffer *effects);
