/* The errors that the kernel itself ends a request with: what happened, and what it cost. */
#pragma once

#include "kernel/history/history.h"
#include "kernel/worker/timeout.h"

/* All zeroes is no fault. */
struct fault {
    const char *name;
    unsigned limit; /* the bit of the one that it tells of, or 0 */
    struct buffer text;
};

#define AUTO_FAULT CLEANUP(fault_free)

void fault_set(struct fault *fault, const char *name, const char *text);
/* The code yielded to the time limit's interrupt. */
void fault_of_timeout(struct fault *fault, const struct supervisor *supervisor, bool undone);
/* The interpreter died. `supervisor` is NULL if it was not running the request by then. */
void fault_of_death(struct fault *fault, const struct death *death, const struct death_scene *scene,
                    const struct supervisor *supervisor, const struct history *history);
void fault_free(struct fault *fault);
