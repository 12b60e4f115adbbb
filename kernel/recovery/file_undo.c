#include "kernel/recovery/file_undo.h"

#include "kernel/history/io_log.h"

bool file_undo_is_on(const struct policy *policy)
{
    return policy->files == FILES_GUARDED || policy->files == FILES_SCRATCH;
}

static uint64_t owe(struct file_undo *self, enum sandbox_step step, uint64_t subject)
{
    self->owed = alloc_grow(self->owed, self->count, sizeof *self->owed);
    self->owed[self->count++] = (struct file_step){step, subject, ++self->mark};
    return self->mark;
}

bool file_undo_take_back(struct file_undo *self, const struct history *history, uint32_t first)
{
    uint64_t from = 0;
    bool is_whole = true;
    for (uint32_t i = first; i < history->count; i++) {
        const struct execution *execution = &history->executions[i];
        from = from ? from : execution->file_mark;
        is_whole &= execution->file_mark || execution->undone ||
                    !(io_log_has_write(execution) || execution->event.kind == EVENT_FATAL);
    }
    if (from)
        owe(self, STEP_TAKE_BACK, from);
    return is_whole;
}

uint64_t file_undo_make_again(struct file_undo *self, const struct execution *execution)
{
    return execution->changed_files ? owe(self, STEP_MAKE_AGAIN, execution->file_mark)
                                    : ++self->mark;
}

bool file_undo_proceed(struct file_undo *self, struct process *process)
{
    if (self->done == self->count) {
        file_undo_free(self);
        return false;
    }
    const struct file_step *next = &self->owed[self->done];
    if (!self->is_waiting)
        process_take_step(process, next->step,
                          &(struct step_options){next->mark, next->subject, {0}});
    self->is_waiting = true;
    return true;
}

void file_undo_on_step_taken(struct file_undo *self)
{
    self->done += self->is_waiting;
    self->is_waiting = false;
}

void file_undo_free(struct file_undo *self)
{
    alloc_free_at(&self->owed);
    self->count = self->done = 0;
}
