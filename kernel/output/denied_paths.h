/* Gathers the paths that code may have been denied, in the form of sandbox/mounts/denials.h. */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"

/* From the messages of Python and of programs like cat and sh. */
void denied_paths_find_in_text(struct strlist *denials, struct slice text);
/* From what the worker has observed of a cell. `error` is the text of its failure, or empty. */
void denied_paths_find_in_effects(struct strlist *denials, struct slice effects,
                                  struct slice error);
