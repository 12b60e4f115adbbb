/* What goes into a session, and what comes out. */
#pragma once

#include "kernel/output/kernel_error.h"
#include "sandbox/control/step.h"

#define JOB_MAX_FORKS 64

enum job_kind {
    JOB_EXECUTE,
    JOB_LOOKUP, /* it reads the namespace, like completion */
    JOB_OTHER,
    /* The session serves these itself. */
    JOB_REWIND, /* undo all from an execution on */
    JOB_REUSE,  /* take over the results of one that has been rewound, if that is sound */
    JOB_PAUSE,  /* keep the state for a later kernel, and end */
    JOB_FORK,   /* prepare it for other kernels to start from */
    JOB_ADOPT,  /* make that of a fork this session's */
    JOB_REVIEW, /* list, show, apply or discard held changes */
};

enum job_place {
    PLACE_ALONE,
    /* Beside a running cell. */
    PLACE_LOOP, /* while that is in an await */
    PLACE_THREAD,
};

/* A request for the interpreter. It and what it points to live until its `done`. */
struct job {
    uint32_t id; /* neither 0 nor one of the two highest, which are the kernel's own */
    enum job_kind kind;
    const char *type;
    struct slice message; /* parts, which the session passes on unread */
    enum job_place place;
    bool has_started;   /* beside another; the session sets it */
    uint32_t execution; /* for JOB_REWIND and JOB_REUSE: its count */
    uint32_t count;     /* for JOB_FORK: how many */
    bool is_transient;  /* and whether those that have not started go at this kernel's end */
    bool with_memory;   /* and whether they are to start from a dump */
    struct slice fork;  /* for JOB_ADOPT: its id */
    struct step_options review; /* for JOB_REVIEW */
    /* For JOB_EXECUTE. */
    struct slice code;          /* as a JSON string */
    struct slice cell;          /* its id, from between the quotes; or empty */
    struct slice deleted_cells; /* a JSON array of ids; or empty */
    struct slice rollback;      /* a snapshot's name, if the session is to go to it by itself */
    bool silent, store_history, allow_stdin;
    bool has_tools; /* its client answers their calls */
    bool quiet;     /* its output is to have no notices of what is restored */
    bool
        is_introspection; /* an editor's question, for which nothing else is restored or recorded */
    bool hides_passwords; /* in all its output, which a program reads; else only in errors */
    usec_t timeout;       /* if it wants less than the policy's; else 0 */
    bool has_subshells;   /* so others may come to run beside it */
    bool is_last;         /* no other will follow, so nothing is kept for one */
    bool shows_reruns;    /* its client puts their output into their own cells */
};

struct job_result {
    bool failed;
    bool exit;                        /* the code asked for the kernel to end */
    struct slice reply;               /* the interpreter's; empty if it gave none */
    const struct kernel_error *fault; /* NULL, or what stands in place of that reply */
    json_t *metadata;
};

/*
 * A session is in the state of its job. The usual way is from top to bottom, and besides:
 *
 *   a call to restore or to carry out a command, or the end of a re-run    RUNNING -> WAITING
 *   a death before the worker has taken the job up, once                   RUNNING -> WAITING
 *   any other death that costs the job                                     -> IDLE
 *   an interrupt while there is something to wait for                      WAITING -> CANCELLED
 *   the end of a job that has another beside it                            -> RUNNING
 */
enum session_state {
    SESSION_IDLE,       /* there is no job */
    SESSION_WAITING,    /* for a worker, an undo, or a restore pass */
    SESSION_CANCELLED,  /* until that has been wound up */
    SESSION_REFRESHING, /* the worker reads the job while its files are brought up to date */
    SESSION_RUNNING,
    SESSION_AWAITING, /* the cell is in an await */
    SESSION_FLUSHING, /* it has run, and its files are being published */
    SESSION_FORKING,  /* the reply of a slow cell waits for the checkpoint after it */
};

/* `done` and `finished` come from the clock or the sandbox, never from within a call into the
 * session. */
struct execution;

struct session_events {
    /* The first interpreter is up. `info` is its share of kernel_info. */
    void (*ready)(void *context, struct slice info);
    /* As a sink has them. */
    void (*text)(void *context, uint32_t id, bool is_stderr, struct slice bytes);
    void (*publish)(void *context, uint32_t id, const struct publication *publication);
    void (*news)(void *context, uint32_t id, struct slice headline, struct slice lines);
    /* The running job wants a line of input. `content` is that of an input_request. */
    void (*prompt)(void *context, struct slice content);
    void (*done)(void *context, struct job *job, const struct job_result *result);
    /* An interpreter has died, and its comms with it, but for the ids in a JSON array. */
    void (*comms_lost)(void *context, struct slice kept);
    /* After session_list_variables. */
    void (*variables_listed)(void *context);
    /* The last event: after session_finish, or with the `failure` of the first start. */
    void (*finished)(void *context, const char *failure);
    /* Any interpreter has become ready, or has died. */
    void (*life)(void *context, bool is_up);
    /* Code of the running job begins: its own, or that of an execution that is run again. */
    void (*started)(void *context, const struct execution *rerun);
    /* The payload of a FRAME_DEBUGGED. */
    void (*debugged)(void *context, struct slice message);
    /* For a job beside another. One that has not started is given back, and gets no `done`. */
    void (*beside)(void *context, struct job *job);
};

static inline bool job_shows_notices(const struct job *job)
{
    return job && job->kind == JOB_EXECUTE && !job->silent && !job->is_introspection;
}
