/* What of a job enters the history, and what the user is told of that. */
#pragma once

#include "kernel/magics/undo.h"
#include "kernel/output/sink.h"
#include "kernel/session/job.h"

struct recorder {
    /* Set by the owner. */
    struct journal *journal;
    struct undo *undo;
    struct sink *sink;
    uint32_t counter; /* the next execution count */

    /* Of the job. */
    uint32_t count;
    uint32_t recorded; /* 1 + the index of its execution */
};

uint32_t recorder_count_for(const struct recorder *self, const struct job *job);
void recorder_note_deleted_cells(struct recorder *self, const struct job *job);
/* The event of what is to run, but for how that ends. `rerun` may be NULL. */
struct event recorder_draft(const struct recorder *self, const struct job *job,
                            const struct execution *rerun);
/* Records an event that has ended, unless it has no place in the history and changes nothing. */
void recorder_add(struct recorder *self, const struct event *event, bool is_cell);
/* For a cell that has no effects, but still has its count and, if `counts`, its place in `In`. */
void recorder_add_unfinished(struct recorder *self, const struct job *job, struct slice answers,
                             bool counts);
/* The rest are for a job that has been recorded. */
void recorder_note_files(struct recorder *self, bool has_begun, bool have_changed);
/* After a NameError: has the name restored, or says which cell would bind it. */
void recorder_follow_up(struct recorder *self);
/* After a request that has written a file, and run no cell. */
void recorder_add_upload(struct recorder *self);
