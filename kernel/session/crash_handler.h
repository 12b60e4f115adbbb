/* Decides what a worker's death means for the job, and what the next cell is told. */
#pragma once

#include "kernel/session/job.h"

/* How things stood. */
struct crash {
    const struct exit_status *death;
    enum session_state state;
    const struct timeout *timeout;
    bool was_retried;     /* the job has had a second worker */
    bool was_planned;     /* for an undo */
    bool was_recovering;  /* a restore pass was running */
    bool was_catching_up; /* the worker had come from a checkpoint, and had yet to */
    bool step_is_blamed;  /* a step or the checkpoint was the cause, and is now left out */
};

enum crash_action { CRASH_KEEP_JOB, CRASH_RETRY_JOB, CRASH_FAIL_JOB };

enum crash_action crash_handler_decide(const struct crash *self);
/* `is_shown` says that the job's own error tells of it. */
void crash_handler_note(const struct crash *self, bool is_shown, const char *cause,
                        struct buffer *notices);
