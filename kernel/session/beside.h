/*
 * The jobs that have been sent to run beside the session's own. The worker either starts one or
 * passes over it in silence, and starts none once all that it was running have ended.
 */
#pragma once

#include "kernel/session/job.h"

/* All zeroes is none. */
struct beside {
    struct job *jobs[PROCESS_MAX_BESIDE]; /* the oldest first */
    size_t count;
};

void beside_add(struct beside *self, struct job *job);
/* These give NULL if there is none. */
struct job *beside_find(const struct beside *self, uint32_t id);
struct job *beside_first(const struct beside *self, bool has_started);
/* Returns `job`, which may be NULL. */
struct job *beside_remove(struct beside *self, struct job *job);
