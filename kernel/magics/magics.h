/* The kernel's side of `%redoubt`, but for `changes`; see changes_magic.h. `words` are those after
 * it. */
#pragma once

#include "kernel/context/context.h"
#include "kernel/magics/prerequisites.h"
#include "kernel/magics/snapshots.h"

/* Answers a CALL_QUERY. */
void magics_answer(struct recovery *recovery, const struct context_sources *sources,
                   struct slice words, struct call_result *result);
/* Carries out a CALL_COMMAND. Returns false if it has to be called again, after a wait. */
bool magics_obey(struct undo *undo, struct prerequisites *prerequisites, struct hold *hold,
                 struct slice words, struct call_result *result);
/* Completes its result, once what it has set off is done. */
void magics_conclude(const struct undo *undo, struct slice words, struct call_result *result);
