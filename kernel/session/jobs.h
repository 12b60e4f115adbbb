/* The way of a job from its submission to its `done`. Only this module changes the session's state.
 */
#pragma once

#include "kernel/context/last_error.h"
#include "kernel/magics/prerequisites.h"
#include "kernel/magics/snapshots.h"
#include "kernel/session/beside.h"
#include "kernel/session/changes_magic.h"
#include "kernel/session/crash_handler.h"
#include "kernel/session/pausing.h"
#include "kernel/session/recorder.h"

/* All that lasts as long as one job. */
struct attempt {
    struct prerequisites prerequisites;
    struct prompts prompts;
    struct changes_magic review;
    struct hold hold;
    struct pausing pausing;
    bool retried, interrupted; /* the latter before it could run */
    bool has_moved_files;      /* for a JOB_REWIND, JOB_REUSE or JOB_REVIEW */
    struct strlist denials;    /* see sandbox/mounts/denials.h */
    struct buffer file_name;
    /* The cell has stopped at a CALL_COMMAND, and goes on after that line. */
    uint32_t line;
    struct buffer command;
    bool is_commanded; /* that has yet to be carried out */
    struct call_result command_result;
    /* Once it has run. */
    struct job_result result;
    struct buffer reply;
};

struct jobs {
    /* Set by the owner. */
    const struct policy *policy;
    const struct session_events *events;
    void *context;
    struct process *process;
    struct timeout *timeout;
    struct sink *sink;
    struct recovery *recovery;
    struct undo *undo;
    struct recorder recorder;
    struct timer advance; /* it is started whenever there may be a next step to take */
    bool is_closing;

    enum session_state state;
    struct job *job;
    struct beside beside;
    struct attempt attempt;
    enum { OVERLAY_DOWN, OVERLAY_UP, OVERLAY_LOWERING } overlay; /* that of a healed cell */
    struct last_error last_error;
    struct timer forking;
};

bool jobs_is_running(const struct jobs *self);
void jobs_advance_soon(struct jobs *self);

/* The client's events. */
void jobs_submit(struct jobs *self, struct job *job);
void jobs_interrupt(struct jobs *self);

/* For a job that waits. */
void jobs_run(struct jobs *self);
void jobs_serve_rewind_or_reuse(struct jobs *self);
void jobs_serve_rollback(struct jobs *self);
void jobs_serve_pausing(struct jobs *self);
void jobs_serve_review(struct jobs *self);
void jobs_fail(struct jobs *self, const char *name, const char *text);

/* The sandbox's events. */
void jobs_on_refreshed(struct jobs *self);
void jobs_on_awaiting(struct jobs *self);
/* Returns false unless it is the start or the end of a job beside the session's own. */
bool jobs_take_from_beside(struct jobs *self, const struct worker_message *message);
void jobs_fail_beside(struct jobs *self, const char *cause);
/* A DONE, or a call that suspends. */
void jobs_on_done(struct jobs *self, const struct worker_message *message);
void jobs_on_flushed(struct jobs *self);
/* Gives the reply that waits for the files or for a fork, if one does. */
void jobs_conclude(struct jobs *self);
void jobs_on_crash(struct jobs *self, enum crash_action action, const struct exit_status *death);

void jobs_free(struct jobs *self);
