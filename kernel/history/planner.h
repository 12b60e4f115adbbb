/* Decides which executions bring back a lost interpreter's state. It does no I/O. */
#pragma once

#include "kernel/history/history.h"

/* Indexes into the history, oldest first. */
struct plan_list {
    size_t *items;
    size_t count;
};

struct plan {
    struct plan_list steps;
    struct plan_list skipped; /* needed as well, but they cannot be run again, or only in part */
    usec_t duration;          /* what the steps took the first time */
};

/* Knowing nothing of what each execution read and wrote, it takes all that can be repeated. */
void planner_plan(const struct history *history, struct plan *plan);
void plan_free(struct plan *plan);
