/* What has to happen before a job can run: keys to restore, and cells to run again. */
#pragma once

#include "kernel/output/sink.h"
#include "kernel/recovery/recovery.h"

struct prerequisites {
    /* Set by the owner. */
    struct history *history;
    struct recovery *recovery;
    struct sink *sink;

    struct indexes reruns; /* executions */
    size_t rerun;          /* how many of those have run */
    bool is_healing;       /* that is what they are for */
    bool healed, hashed;   /* each is tried at most once */
    unsigned calls;        /* to restore, since the start or the last command */
};

/* The execution that is being re-run before the job, or NULL. */
const struct execution *prerequisites_rerun(const struct prerequisites *self);
/* Whether that is to heal it. */
bool prerequisites_is_healing(const struct prerequisites *self);
/* Takes the effects of a CALL_RESTORE of that cell. Returns false if it has made too many. */
bool prerequisites_take(struct prerequisites *self, struct slice cell, bool may_heal,
                        struct slice effects);
/* For `%redoubt refresh`. */
void prerequisites_refresh(struct prerequisites *self);
/* Returns true if it has been recorded and `stands`, but has to be taken back. */
bool prerequisites_end_rerun(struct prerequisites *self, const struct completion *completion,
                             bool stands);
