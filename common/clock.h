/* Time and timers as a table of functions, for code that does no I/O. An event loop has one. */
#pragma once

#include "common/units.h"

#include <stdbool.h>

struct timer {
    void (*callback)(void *context);
    void *context;
    /* The clock's own. */
    bool running;
    usec_t started, deadline;
    struct timer *next;
};

struct clock {
    usec_t (*now)(struct clock *clock);
    /* As loop_start_timer and loop_stop_timer. */
    void (*start)(struct clock *clock, struct timer *timer, usec_t delay);
    void (*stop)(struct clock *clock, struct timer *timer);
};
