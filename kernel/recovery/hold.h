/*
 * Has the launcher copy files while the worker's threads stand still, so that the files agree with
 * the checkpoint or the dump that is being made.
 */
#pragma once

#include "kernel/recovery/file_undo.h"
#include "kernel/recovery/recovery.h"

/* All zeroes is one that has not begun. */
struct hold {
    bool has_begun;
    bool is_held;  /* the worker waits in a CALL_HOLD; others set this */
    uint64_t mark; /* once the files have been asked for */
};

enum hold_stage { HOLD_WAITING, HOLD_WANTS_FILES, HOLD_OVER };

/*
 * To be called again whenever the worker or the launcher has answered. `request` asks the worker,
 * and may be NULL. On HOLD_WANTS_FILES, the caller goes on with hold_take_step.
 */
enum hold_stage hold_advance(struct hold *self, struct recovery *recovery,
                             void (*request)(struct checkpoints *));
/* Takes over `words`. */
void hold_take_step(struct hold *self, struct file_undo *files, struct process *process,
                    enum sandbox_step step, uint64_t subject, struct strlist words);
