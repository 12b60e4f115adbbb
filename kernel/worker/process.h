/* The life of the Python process in a sandbox. All its frames pass through here. */
#pragma once

#include "kernel/history/indexes.h"
#include "kernel/worker/decode.h"
#include "kernel/worker/exit_status.h"
#include "kernel/worker/request.h"
#include "sandbox/sandbox.h"

/* The ids of the kernel's own requests. No client's request has them. */
#define PROCESS_OWN_REQUEST UINT32_MAX
#define PROCESS_VARIABLES_REQUEST (UINT32_MAX - 1)
#define PROCESS_MAX_BESIDE 16

enum process_state {
    PROCESS_DOWN,
    PROCESS_STARTING,
    PROCESS_READY,
    PROCESS_DYING, /* only its last output still counts */
};

struct process_events {
    void (*message)(void *context, const struct worker_message *message);
    /* It tried to publish something that no client could read. */
    void (*unfit_output)(void *context, uint32_t request, const char *reason);
    void (*step_taken)(void *context, enum sandbox_step step);
    /* It is down and may be started again, or a checkpoint is taking over. */
    void (*died)(void *context, const struct exit_status *death);
    /*
     * Before that, if it has left forks: returns the pid of the checkpoint that is to take over,
     * or 0. Without one, the sandbox lasts until the forks that have not been dropped have ended.
     */
    uint32_t (*choose_checkpoint)(void *context);
    /* While no code runs, before that one takes over. Returns true if it has asked for a step. */
    bool (*take_owed_step)(void *context);
};

struct process {
    /* Set by the owner. */
    struct clock *clock;
    const struct sandbox_ops *ops;
    struct sandbox *sandbox;
    const struct process_events *events;
    void *context;

    /* Others only read these. */
    enum process_state state;
    struct buffer ports;  /* what the user is yet to be told of them; the owner clears it */
    struct indexes forks; /* the pids of those that are alive */
    bool is_woken;        /* it is starting from a checkpoint, and can be stopped already */

    /* Its own. */
    uint32_t open_requests[PROCESS_MAX_BESIDE + 3]; /* 0 where there is none */
    uint32_t suspended; /* the request that waits for the return of a call, or 0 */
    bool finishing;
    bool killed; /* the sandbox has been told to end */
    struct timer patience;
    bool is_held;    /* the launcher has dealt with the files that the dead one has left */
    uint32_t chosen; /* the checkpoint that is to take over, until it has answered */
    /* Gathered for the report of its death. */
    struct exit_status death;
    struct buffer detail;
};

/* With its sandbox. */
void process_free(struct process *self);
void process_start(struct process *self);
/* If that request is suspended, this is the return of its call. */
void process_request(struct process *self, uint32_t id, const struct worker_request *request);
/* For one that the worker has passed over. */
void process_withdraw(struct process *self, uint32_t id);
/* Ends a call that blocks. */
void process_return(struct process *self, const struct call_result *result);
/* The same, with a JSON string or null as its text. */
void process_return_text(struct process *self, struct slice value);
/* A frame that has no payload. */
void process_send(struct process *self, enum frame_type type, uint32_t request);
void process_take_step(struct process *self, enum sandbox_step step,
                       const struct step_options *options);
/* Asks it to exit, so that atexit handlers run and files are flushed. */
void process_finish(struct process *self);
/* Kills the process, and leaves its forks. */
void process_stop(struct process *self);
/* Ends the whole sandbox. */
void process_kill(struct process *self);
