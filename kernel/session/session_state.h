/* What a session is made of, for the files that carry out kernel/session/session.h. */
#pragma once

#include "kernel/session/jobs.h"
#include "kernel/session/session.h"

struct session {
    struct clock *clock;
    struct journal *journal;
    struct jobs jobs;
    struct process process;
    struct timeout timeout;
    struct sink sink;
    struct recovery recovery;
    struct checkpoints checkpoints;
    struct undo undo;
    struct variables variables;
    struct passwords passwords;
    bool was_ready;     /* the first worker has come up */
    bool may_load_dump; /* that one is a fork's, in its first sandbox */
    bool unproven;      /* the worker comes from a checkpoint, and has not yet taken up a request */
    bool lost_callbacks; /* with the death that is about to be reported */
    bool had_company;    /* code of the user's has run beside the job */
    bool is_wanted;      /* for the debugger, though there may be no job */
    bool is_stopped;     /* in the debugger */
    struct timer idle, deadline, listing;
    /* What the next cell has to be told. */
    struct buffer notices;
    struct restore_report report;
};

static inline bool session_is_open(const struct session *self)
{
    return self->was_ready && !self->jobs.is_closing;
}

static inline struct context_sources session_list_sources(const struct session *self,
                                                          const struct event *running)
{
    return (struct context_sources){&self->journal->history, &self->jobs.last_error,
                                    buffer_slice(&self->variables.values), self->variables.since,
                                    running};
}
