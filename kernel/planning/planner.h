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
    bool run;       /* its code */
    bool skips;     /* but that cannot be, so what it bound is dropped */
    uint32_t units; /* a mask of its saved files, to be loaded after that */
};

/* All zeroes is an empty one. */
struct plan {
    struct step *steps; /* oldest first */
    size_t count;
    struct indexes kept; /* the waiting keys that are whole afterwards */
    usec_t duration;     /* what the code took the first time */
};

/*
 * A module comes with all that needs it as it was before. Those that have been configured are
 * always part of the plan. With `insists`, it also runs what would change a live library, or be in
 * vain.
 */
void planner_plan(const struct history *history, const struct indexes *keys, bool insists,
                  struct plan *plan);
/* The key of a library that running this execution would change a second time, or 0. */
uint32_t planner_find_live_library(const struct history *history,
                                   const struct execution *execution);
/*
 * From a checkpoint that was taken before the execution `since`: all that have run from there on.
 * It keeps the keys that they wrote.
 */
void planner_catch_up(const struct history *history, uint32_t since, struct plan *plan);
/* Adds the executions that those versions come from, as if nothing were alive or saved. */
void planner_trace(const struct history *history, const struct indexes *versions,
                   struct indexes *executions);
/* Whether its code can be run, if only up to where it was interrupted. */
bool planner_can_run(const struct execution *execution);
/* Whether a step takes that from its files. */
bool planner_loads(const struct history *history, const struct step *step,
                   const struct member *member);
/* Notes in `made`, by key, the versions that a step leaves. */
void planner_note_step(const struct history *history, const struct step *step, uint32_t *made);
void plan_free(struct plan *plan);
