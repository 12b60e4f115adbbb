/* The errors that the kernel itself ends a request with: what happened, and what it cost. */
#pragma once

#include "kernel/history/history.h"
#include "kernel/worker/timeout.h"

/* All zeroes is no fault. */
struct kernel_error {
    const char *name;
    unsigned limit; /* the bit of the one that it tells of, or 0 */
    struct buffer text;
};

#define AUTO_KERNEL_ERROR CLEANUP(kernel_error_free) struct kernel_error

void kernel_error_set(struct kernel_error *self, const char *name, const char *text);
/* The code yielded to the time limit's interrupt. */
void kernel_error_of_timeout(struct kernel_error *self, const struct timeout *timeout, bool undone);
/* The interpreter died. `timeout` is NULL if it was not running the request by then. */
void kernel_error_of_death(struct kernel_error *self, const struct exit_status *death,
                           const struct crash_site *site, const struct timeout *timeout,
                           const struct history *history);
void kernel_error_free(struct kernel_error *self);
