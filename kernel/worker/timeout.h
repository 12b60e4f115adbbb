/* Watches over one running request: its clock, interrupts, and the step from asking to killing. */
#pragma once

#include "kernel/worker/process.h"

/* After the time limit's interrupt, code has this long to yield. */
#define TIMEOUT_GRACE (2 * SECOND)

enum pressure {
    PRESSURE_NONE,
    PRESSURE_INTERRUPTED,
    PRESSURE_FORCED, /* interrupted again, and so killed */
    PRESSURE_TIMED_OUT,
};

struct timeout {
    struct process *process;
    /* An interrupt has had no effect for a while. */
    void (*on_unresponsive)(void *context);
    void *context;
    /* Of the current or last request; others only read them. */
    enum pressure pressure;
    usec_t limit;
    usec_t elapsed; /* without pauses; complete once the request has ended */
    bool started;
    /* The timeout's own. */
    usec_t running_since; /* 0 while the clock stands */
    usec_t interrupted_at;
    unsigned nudges_left;
    struct timer expiry, patience, nudge;
};

/* A limit of 0 is none. */
void timeout_begin(struct timeout *self, usec_t limit);
/* The worker has taken the request up. An interrupt that came earlier is delivered now. */
void timeout_note_start(struct timeout *self);
/* While the code waits for input. */
void timeout_pause(struct timeout *self);
void timeout_resume(struct timeout *self);
void timeout_interrupt(struct timeout *self);
void timeout_end(struct timeout *self);
