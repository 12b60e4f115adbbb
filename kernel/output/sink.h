/* The way out for all that a session shows: the code's output, within its limit, and notices. */
#pragma once

#include "kernel/worker/decode.h"
#include "sandbox/control/status_report.h"

struct sink {
    const struct policy *policy;
    /* Output belongs to the job with that id, which may be long over. 0 stands for the newest. */
    void (*text)(void *context, uint32_t id, bool is_stderr, struct slice bytes);
    void (*publish)(void *context, uint32_t id, const struct publication *publication);
    /* A client that can shows the headline, and folds the lines away. With none, they warn. */
    void (*news)(void *context, uint32_t id, struct slice headline, struct slice lines);
    void *context;
    uint32_t listener; /* the job that sink_tell speaks to, or 0; the owner sets it */
    /* The sink's own. */
    uint64_t printed;
    bool overflowed;
    struct status_report untold;
};

/* Gives what follows a full allowance of text. */
void sink_begin_cell(struct sink *sink);
void sink_text(struct sink *sink, uint32_t id, bool is_stderr, struct slice text);
void sink_publish(struct sink *sink, uint32_t id, const struct publication *publication);
/* One line of Redoubt's own, unless `text` is empty. */
void sink_notify(struct sink *sink, uint32_t id, const char *text);
/* The same for the listener, if there is one. */
void sink_tell(struct sink *sink, const struct buffer *text);
/* The same, as news. */
void sink_tell_news(struct sink *sink, struct slice headline, const struct buffer *text);
/*
 * At a job's end: tells of the status report, and then adds the output limit to it. For an `id` of
 * 0, the telling waits for the next job that has one.
 */
void sink_conclude(struct sink *sink, uint32_t id, struct status_report *status);
void sink_free(struct sink *sink);
