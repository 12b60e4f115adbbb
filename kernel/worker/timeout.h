/* Watches over one running request: its clock, interrupts, and the step from asking to killing. */
#pragma once

#include "kernel/worker/process.h"

/* After the time limit's interrupt, code has this long to yield. */
#define SUPERVISOR_GRACE (2 * SECOND)

enum pressure {
    PRESSURE_NONE,
    PRESSURE_INTERRUPTED,
    PRESSURE_FORCED, /* interrupted again, and so killed */
    PRESSURE_TIMED_OUT,
};

struct supervisor {
    struct loop *loop;
    struct interpreter *interpreter;
    /* An interrupt has had no effect for a while. */
    void (*on_unresponsive)(void *context);
    void *context;
    /* Of the current or last request; others only read them. */
    enum pressure pressure;
    usec_t limit;
    usec_t elapsed; /* without pauses; complete once the request has ended */
    bool started;
    /* The supervisor's own. */
    usec_t running_since; /* 0 while the clock stands */
    usec_t interrupted_at;
    unsigned nudges_left;
    struct timer clock, patience, nudge;
};

/* A limit of 0 is none. */
void supervisor_begin(struct supervisor *supervisor, usec_t limit);
/* The worker has taken the request up. An interrupt that came earlier is delivered now. */
void supervisor_note_start(struct supervisor *supervisor);
/* While the code waits for input. */
void supervisor_pause(struct supervisor *supervisor);
void supervisor_resume(struct supervisor *supervisor);
void supervisor_interrupt(struct supervisor *supervisor);
void supervisor_end(struct supervisor *supervisor);
