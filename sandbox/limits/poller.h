/* A thread that repeats a check, so that it goes on while the launcher copies or waits. */
#pragma once

#include "common/units.h"

#include <stdbool.h>

struct patrol;

/* `round` returns the time until the next. Returns NULL, with errno set, if there is no thread. */
struct patrol *patrol_start(usec_t (*round)(void *context), void *context);
/* The rest accept NULL. While it is held no round runs, so its state may be used, or a fork made.
 */
void patrol_hold(struct patrol *patrol, bool held);
/* A resting one makes at most one more round. */
void patrol_rest(struct patrol *patrol, bool resting);
void patrol_stop(struct patrol *patrol);
