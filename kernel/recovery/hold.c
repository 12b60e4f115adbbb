#include "kernel/recovery/hold.h"

/* Where cells have no time limit. */
#define FORK_PATIENCE (120 * SECOND)

enum hold_stage hold_advance(struct hold *self, struct recovery *recovery,
                             void (*request)(struct checkpoints *))
{
    struct checkpoints *checkpoints = recovery->checkpoints;
    if (!self->has_begun && checkpoints->request != FORK_NONE)
        return HOLD_WAITING;
    /* A worker that has just been replaced lacks the state. */
    if (!self->has_begun && !recovery->owed && request) {
        timeout_begin(recovery->timeout, recovery->limit ? recovery->limit : FORK_PATIENCE);
        request(checkpoints);
    }
    self->has_begun = true;
    bool is_forking = checkpoints->request != FORK_NONE;
    if (!self->mark && (self->is_held || !is_forking)) {
        timeout_pause(recovery->timeout);
        return HOLD_WANTS_FILES;
    }
    if (self->is_held && is_forking) {
        timeout_resume(recovery->timeout);
        process_return_text(recovery->process, SLICE("null"));
    }
    if (!is_forking)
        timeout_end(recovery->timeout);
    self->is_held = false;
    return is_forking ? HOLD_WAITING : HOLD_OVER;
}

void hold_take_step(struct hold *self, struct file_undo *files, struct process *process,
                    enum sandbox_step step, uint64_t subject, struct strlist words)
{
    self->mark = file_undo_owe(files, step, subject, words);
    file_undo_proceed(files, process);
}
