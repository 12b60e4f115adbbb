/* The names' short values, which a context needs besides the history. */
#pragma once

#include "kernel/history/history.h"
#include "kernel/output/passwords.h"
#include "kernel/worker/process.h"

/* All zeroes is none. */
struct variables {
    enum { VARIABLES_IDLE, VARIABLES_WANTED, VARIABLES_REQUESTED } stage;
    struct buffer values;
    uint32_t since; /* the first execution that they do not reflect */
};

/* Asks the worker for them, if they are wanted. */
void variables_request(struct variables *self, struct process *process);
void variables_keep(struct variables *self, const struct history *history,
                    const struct passwords *passwords, struct slice values);
