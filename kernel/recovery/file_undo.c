#include "kernel/recovery/file_undo.h"

#include "kernel/history/io_log.h"

bool file_undo_is_on(const struct policy *policy)
{
    return policy->files == FILES_GUARDED || policy->files == FILES_SCRATCH;
}

uint64_t file_undo_owe(struct file_undo *self, enum sandbox_step step, uint64_t subject,
                       struct strlist words)
{
    buffer_clear(&self->failure);
    self->owed = alloc_grow(self->owed, self->count, sizeof *self->owed);
    self->owed[self->count++] = (struct file_step){step, {++self->mark, subject, words}};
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
        file_undo_owe(self, STEP_TAKE_BACK, from, (struct strlist){0});
    return is_whole;
}

uint64_t file_undo_make_again(struct file_undo *self, const struct execution *execution)
{
    return execution->changed_files
               ? file_undo_owe(self, STEP_MAKE_AGAIN, execution->file_mark, (struct strlist){0})
               : ++self->mark;
}

static void forget_steps(struct file_undo *self)
{
    while (self->count)
        strlist_free(&self->owed[--self->count].options.words);
    alloc_free_at(&self->owed);
    self->done = 0;
}

bool file_undo_proceed(struct file_undo *self, struct process *process)
{
    if (self->done == self->count) {
        forget_steps(self);
        return false;
    }
    if (!self->is_waiting)
        process_take_step(process, self->owed[self->done].step, &self->owed[self->done].options);
    self->is_waiting = true;
    return true;
}

void file_undo_on_step_taken(struct file_undo *self, const struct process *process)
{
    if (!self->is_waiting)
        return;
    self->is_waiting = false;
    if (self->owed[self->done++].step < STEP_SNAPSHOT)
        return;
    const struct strlist *failures = &process->ops->answer(process->sandbox)->failures;
    if (failures->count)
        buffer_append_masked(&self->failure, slice_of(failures->items[0]));
}

void file_undo_free(struct file_undo *self)
{
    forget_steps(self);
    buffer_free(&self->failure);
}
