/* The launcher's part of an undo, a snapshot and the like: its steps, taken one at a time. */
#pragma once

#include "kernel/history/history.h"
#include "kernel/worker/process.h"

/* All zeroes is a new one. */
struct file_undo {
    uint64_t mark; /* the latest; see sandbox/control/step.h */
    struct file_step {
        enum sandbox_step step;
        struct step_options options;
    } * owed;
    size_t count, done;
    bool is_waiting; /* for the launcher's answer; others clear this when the interpreter dies */
    struct buffer failure; /* of a step that tells of one, until the next is owed */
};

/* Whether an undo covers the project's files under this policy. */
bool file_undo_is_on(const struct policy *policy);
/* Returns false if those executions may have written files under an earlier kernel, which stay. */
bool file_undo_take_back(struct file_undo *self, const struct history *history, uint32_t first);
/* Returns the mark that they get. */
uint64_t file_undo_make_again(struct file_undo *self, const struct execution *execution);
/* Takes over `words`, and returns the step's mark. */
uint64_t file_undo_owe(struct file_undo *self, enum sandbox_step step, uint64_t subject,
                       struct strlist words);
/* Takes the next step. Returns false once none is owed. */
bool file_undo_proceed(struct file_undo *self, struct process *process);
void file_undo_on_step_taken(struct file_undo *self, const struct process *process);
void file_undo_free(struct file_undo *self);
