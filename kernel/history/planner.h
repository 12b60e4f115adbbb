/*
 * Decides which executions bring back some waiting keys. It does no I/O.
 *
 * Keys that share objects come back together. An input that is still alive and unchanged is
 * borrowed, not made again. A saved value stands in for its execution and all that is upstream.
 */
#pragma once

#include "kernel/history/history.h"
#include "kernel/history/indexes.h"

struct step {
    uint32_t execution;
    bool run;       /* its code; if that cannot be, what it bound is dropped */
    uint32_t units; /* a mask of its saved files, to be loaded after that */
};

/* All zeroes is an empty one. */
struct plan {
    struct step *steps; /* oldest first */
    size_t count;
    struct indexes kept; /* the waiting keys that are whole afterwards */
    usec_t duration;     /* what the code took the first time */
};

/* Waiting modules are always part of it, with all that needs them as they were before. */
void planner_plan(const struct history *history, const struct indexes *keys, struct plan *plan);
/*
 * From a checkpoint that was taken before the execution `since`: all that have run from there on.
 * It keeps the keys that they wrote.
 */
void planner_catch_up(const struct history *history, uint32_t since, struct plan *plan);
/* Adds the executions that those versions come from, as if nothing were alive or saved. */
void planner_trace(const struct history *history, const struct indexes *versions,
                   struct indexes *executions);
/* Whether a step's code can be run, if only up to where it was interrupted. */
bool planner_can_run(const struct execution *execution);
/* Notes in `made`, by key, the versions that a step leaves. */
void planner_note_step(const struct history *history, const struct step *step, uint32_t *made);
void plan_free(struct plan *plan);
