/* The true state of a session, for an assistant. docs/context.md has the schema. */
#pragma once

#include "kernel/context/last_error.h"
#include "kernel/history/history.h"

#define CONTEXT_DEFAULT_BUDGET 4000
#define CONTEXT_LEAST_BUDGET 200
#define CONTEXT_MOST_BUDGET 1000000

struct context_sources {
    const struct history *history;
    const struct last_error *last_error;
    /* A JSON object of [type, value] by name, as they were before the execution `values_before`. */
    struct slice values;
    uint32_t values_before;
    const struct event *running; /* or NULL */
};

struct context_options {
    uint64_t budget;   /* in characters */
    struct slice cell; /* the id of the cell to centre on, as in an event; or empty */
};

int context_check_options(const struct context_options *self, struct error *error);
/* Each form is within the budget by itself. */
void context_append(const struct context_sources *sources, const struct context_options *options,
                    struct buffer *text, struct buffer *json);
