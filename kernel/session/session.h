/*
 * A session: one persistent namespace. It runs jobs under the clock, records them, and after the
 * interpreter's death restores each part of the state before the first job that needs it.
 */
#pragma once

#include "kernel/context/context.h"
#include "kernel/journal/journal_file.h"
#include "kernel/output/kernel_error.h"

#include <jansson.h>

enum job_kind {
    JOB_EXECUTE,
    JOB_LOOKUP, /* it reads the namespace, like completion */
    JOB_OTHER,
    /* The session serves these itself. */
    JOB_REWIND, /* undo all from an execution on */
    JOB_REUSE,  /* take over the results of one that has been rewound, if that is sound */
};

/* A request for the interpreter. It and what it points to live until its `done`. */
struct job {
    uint32_t id; /* neither 0 nor one of the two highest, which are the kernel's own */
    enum job_kind kind;
    const char *type;
    struct slice message; /* parts, which the session passes on unread */
    uint32_t execution;   /* for JOB_REWIND and JOB_REUSE: its count */
    /* For JOB_EXECUTE. */
    struct slice code;          /* as a JSON string */
    struct slice cell;          /* its id, from between the quotes; or empty */
    struct slice deleted_cells; /* a JSON array of ids; or empty */
    bool silent, store_history, allow_stdin;
    bool quiet; /* its output is to have no notices of what is restored */
    bool
        is_introspection; /* an editor's question, for which nothing else is restored or recorded */
    bool hides_passwords; /* in all its output, which a program reads; else only in errors */
    usec_t timeout;       /* if it wants less than the policy's; else 0 */
};

struct job_result {
    bool failed;
    bool exit;                        /* the code asked for the kernel to end */
    struct slice reply;               /* the interpreter's; empty if it gave none */
    const struct kernel_error *fault; /* NULL, or what stands in place of that reply */
    json_t *metadata;
};

/* `done` and `finished` come from the event loop, never from within a call into the session. */
struct session_events {
    /* The first interpreter is up. `info` is its share of kernel_info. */
    void (*ready)(void *context, struct slice info);
    /* Output belongs to the job with that id, which may be long over. 0 stands for the newest. */
    void (*text)(void *context, uint32_t id, bool is_stderr, struct slice bytes);
    void (*publish)(void *context, uint32_t id, const struct publication *publication);
    /* The running job wants a line of input. `content` is that of an input_request. */
    void (*prompt)(void *context, struct slice content);
    void (*done)(void *context, struct job *job, const struct job_result *result);
    /* An interpreter has died, and its comms with it, but for the ids in a JSON array. */
    void (*comms_lost)(void *context, struct slice kept);
    /* After session_list_variables. */
    void (*variables_listed)(void *context);
    /* The last event: after session_finish, or with the `failure` of the first start. */
    void (*finished)(void *context, const char *failure);
};

struct session;

/* Takes over the sandbox, and starts it. The journal stays the caller's. */
struct session *session_new(struct loop *loop, struct sandbox *sandbox,
                            struct journal_file *journal, const struct policy *policy,
                            const struct session_events *events, void *context);
void session_free(struct session *session);

/* The execution count that a JOB_EXECUTE gets if it is submitted next. */
uint32_t session_count_for(const struct session *session, const struct job *job);
/* One job runs at a time. While a cell is suspended in an await, a JOB_OTHER may run beside it. */
bool session_has_room_beside(const struct session *session);
void session_submit(struct session *session, struct job *job);
/* Has the interpreter show its values. Returns false if it cannot now; else `variables_listed`
 * follows. */
bool session_list_variables(struct session *session);
/* With the values of the last glimpse that still hold. */
void session_append_context(const struct session *session, const struct context_options *options,
                            struct buffer *text, struct buffer *json);
/* The reply to a prompt, as a JSON string. */
void session_answer(struct session *session, struct slice value);
void session_interrupt(struct session *session);
/* Stops taking output, so that code which prints has to wait. */
void session_pause(struct session *session, bool paused);
/* Gives Python a moment to exit in good order. Jobs that were submitted still get their `done`. */
void session_finish(struct session *session);
