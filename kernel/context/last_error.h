/* The latest cell that has failed, as a context tells of it. */
#pragma once

#include "kernel/history/history.h"

struct kernel_error;

/* All zeroes is none. */
struct last_error {
    uint32_t execution; /* 1 + its index */
    struct buffer name, text;
    struct indexes read; /* versions */
};

/*
 * Takes the failure of the execution with that index, unless it is one without a count. The error
 * is `fault` or, if that is NULL, the one in the interpreter's `reply`.
 */
void last_error_note(struct last_error *self, const struct history *history, uint32_t index,
                     const struct kernel_error *fault, struct slice reply);
void last_error_free(struct last_error *self);
