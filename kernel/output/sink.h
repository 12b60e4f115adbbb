/* The way out for all that a session shows: the code's output, within the policy, and notices. */
#pragma once

#include "kernel/output/comm_filter.h"
#include "kernel/session/session.h"

struct sink {
    const struct policy *policy;
    const struct session_events *events;
    void *context;
    /* The sink's own. */
    uint64_t printed;
    bool overflowed;
    struct comm_filter comms;
    struct status_report untold;
};

/* Gives what follows a full allowance of text. */
void sink_begin_cell(struct sink *sink);
void sink_text(struct sink *sink, uint32_t id, bool is_stderr, struct slice text);
void sink_publish(struct sink *sink, uint32_t id, const struct publication *publication);
/* One line of Redoubt's own, unless `text` is empty. */
void sink_notify(struct sink *sink, uint32_t id, const char *text);
/*
 * At a job's end: tells of the status report, and then adds the output limit to it. For an `id` of
 * 0, the telling waits for the next job that has one.
 */
void sink_conclude(struct sink *sink, uint32_t id, struct status_report *status);
void sink_free(struct sink *sink);
