/* The executions of a session, in the order in which they ran. */
#pragma once

#include "common/buffer.h"
#include "common/units.h"

/* Beyond this much code and input, executions are not kept, and cannot be replayed. */
#define HISTORY_MAX_SIZE (256 * MIB)

enum execution_outcome {
    EXECUTION_ENDED,        /* by itself, with or without an exception */
    EXECUTION_INTERRUPTED,  /* from outside, at a point that no replay can find again */
    EXECUTION_UNREPEATABLE, /* it crashed or hung when it was replayed */
};

struct execution {
    uint32_t count;
    bool silent;
    bool store_history;
    bool failed;
    struct buffer code;    /* as a JSON string */
    struct buffer answers; /* parts: what input() was given, as JSON; null for a password */
    usec_t duration;
    enum execution_outcome outcome;
    uint32_t undisturbed; /* if interrupted: the top-level statements that had ended by then */
};

/* All zeroes is an empty one. */
struct history {
    struct execution *executions;
    size_t count;
    size_t capacity;
    size_t size;
};

/* Takes over the execution's buffers, and leaves it empty. */
void history_add(struct history *history, struct execution *execution);
void history_free(struct history *history);
void execution_free(struct execution *execution);
