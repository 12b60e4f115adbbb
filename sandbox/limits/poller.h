/* A thread that repeats a check, so that it goes on while the launcher copies or waits. */
#pragma once

#include "common/units.h"

#include <stdbool.h>

struct poller;

/* `check` returns the time until the next. Returns NULL, with errno set, if there is no thread. */
struct poller *poller_start(usec_t (*check)(void *context), void *context);
/* The rest accept NULL. While it is held no check runs, so its state may be used, or a fork made.
 */
void poller_hold(struct poller *self, bool held);
void poller_stop(struct poller *self);
