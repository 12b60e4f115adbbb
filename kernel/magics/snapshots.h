/* `%redoubt snapshot`, `snapshots` and `rollback`. `words` are those after the verb. */
#pragma once

#include "kernel/magics/undo.h"
#include "kernel/recovery/hold.h"

/* Returns false if it has to be called again, once the launcher or the worker has answered. */
bool snapshots_take(struct undo *undo, struct hold *hold, struct slice words,
                    struct call_result *result);
void snapshots_roll_back(struct undo *undo, struct slice words, struct call_result *result);
/* Once the worker has been replaced. */
void snapshots_conclude_rollback(const struct undo *undo, struct call_result *result);
void snapshots_list(struct checkpoints *checkpoints, struct buffer *out);
