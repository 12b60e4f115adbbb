/* The jobs that hand a session's state to another kernel, or take it from one. */
#pragma once

#include "kernel/magics/undo.h"
#include "kernel/recovery/hold.h"
#include "kernel/session/job.h"

/* All zeroes is one that has not begun. */
struct pausing {
    bool has_begun;
    bool dumps;             /* the forks are to get the worker's memory */
    struct strlist folders; /* those of forks, which go unless the job hands them over */
};

/*
 * For JOB_PAUSE, JOB_FORK and JOB_ADOPT. Returns 1 once it has added to `reply`, a negative errno,
 * or 0 if it has to be called again, once the launcher or the worker has answered.
 */
int pausing_serve(struct pausing *self, struct undo *undo, struct hold *hold, const struct job *job,
                  json_t *reply, struct error *error);
void pausing_free(struct pausing *self, const struct journal *journal);
