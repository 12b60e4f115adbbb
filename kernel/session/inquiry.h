/* The kernel's side of `%redoubt`. */
#pragma once

#include "kernel/history/indexes.h"
#include "kernel/session/archive.h"

/*
 * Appends the answer to the words after `%redoubt`: text, an SVG, or "!" and what is wrong with
 * them. `obeyed` says that this cell's `restore` and `refresh` have been carried out before it.
 */
void inquiry_answer(const struct archive *archive, struct slice question, bool obeyed,
                    struct buffer *out);
/* Takes up the offer of those names, or of all if there are none, and adds the keys that wait. */
void inquiry_restore(struct archive *archive, struct slice names, struct indexes *wanted);
