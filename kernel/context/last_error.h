/* The latest cell that has failed, as a context tells of it. */
#pragma once

#include "kernel/history/history.h"

struct fault;

/* All zeroes is none. */
struct mishap {
    uint32_t execution; /* 1 + its index */
    struct buffer name, text;
    struct indexes read; /* versions */
};

/*
 * Takes the failure of the execution with that index, unless it is one without a count. The error
 * is `fault` or, if that is NULL, the one in the interpreter's `reply`.
 */
void mishap_note(struct mishap *mishap, const struct history *history, uint32_t index,
                 const struct fault *fault, struct slice reply);
void mishap_free(struct mishap *mishap);
