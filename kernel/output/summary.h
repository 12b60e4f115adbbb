/* What the user is told about the session's state: in words for the cell, and as metadata. */
#pragma once

#include "kernel/planning/planner.h"
#include "kernel/recovery/restore_report.h"
#include "sandbox/control/status_report.h"

/* As "executions 1-3, 5". Those outside the history, a client's hidden helpers, are left out. */
void summary_append_counts(const struct history *history, const struct indexes *executions,
                           struct buffer *out);
json_t *summary_list_counts(const struct history *history, const struct indexes *executions);
/* As "a, b and 3 more". */
void summary_append_names(const struct strlist *names, struct buffer *out);

/* Each of these appends whole sentences, or nothing. */

/* After a death: what will become of the state. */
void summary_outlook(const struct history *history, bool has_checkpoint, struct buffer *out);
/* Before a replay that will take a while, and before each of its slow steps. */
void summary_forecast(const struct history *history, const struct plan *plan, struct buffer *out);
void summary_progress(const struct history *history, const struct plan *plan, size_t step,
                      struct buffer *out);
/* What was re-run or loaded, and which names cannot be relied on. */
void summary_result(const struct history *history, const struct restore_report *report,
                    struct buffer *out);
/* The gist of that, or nothing where it takes a warning. */
void summary_headline(const struct restore_report *report, struct buffer *out);
/* For a name that a cell has lacked: the failed cell that would have bound it. */
void summary_suggestion(const struct history *history, uint32_t key, struct buffer *out);

struct reply_metadata {
    const struct history *history;     /* each may be NULL */
    const struct execution *execution; /* the request's own */
    const struct restore_report *report;
    const struct status_report *status;
    usec_t wall_time;
};

/* metadata.redoubt */
json_t *summary_metadata(const struct reply_metadata *parts);
