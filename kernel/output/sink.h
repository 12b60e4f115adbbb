/* The way out for all that a session shows: the code's output, within the policy, and notices. */
#pragma once

#include "kernel/output/comm_filter.h"
#include "kernel/session/session.h"

struct outlet {
    const struct policy *policy;
    const struct session_events *events;
    void *context;
    /* The outlet's own. */
    uint64_t printed;
    bool overflowed;
    struct comm_filter comms;
    struct outcome untold;
};

/* Gives what follows a full allowance of text. */
void outlet_begin_cell(struct outlet *outlet);
void outlet_text(struct outlet *outlet, uint32_t id, bool is_stderr, struct slice text);
void outlet_publish(struct outlet *outlet, uint32_t id, const struct publication *publication);
/* One line of Redoubt's own, unless `text` is empty. */
void outlet_notify(struct outlet *outlet, uint32_t id, const char *text);
/*
 * At a job's end: tells of the outcome, and then adds the output limit to it. For an `id` of 0, the
 * telling waits for the next job that has one.
 */
void outlet_conclude(struct outlet *outlet, uint32_t id, struct outcome *outcome);
void outlet_free(struct outlet *outlet);
