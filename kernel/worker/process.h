/* The life of the Python process in a sandbox, and the only socket through which its frames come.
 */
#pragma once

#include "kernel/history/indexes.h"
#include "kernel/worker/decode.h"
#include "kernel/worker/exit_status.h"
#include "sandbox/sandbox.h"

/* The ids of the kernel's own requests. No client's request has them. */
#define PROCESS_OWN_REQUEST UINT32_MAX
#define PROCESS_VARIABLES_REQUEST (UINT32_MAX - 1)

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
    /* It is down and may be started again, or its restored worker is starting. */
    void (*died)(void *context, const struct exit_status *death);
    /*
     * Before that, if it has left copies: returns the pid of the checkpoint that is to take over,
     * or 0. Without one, the sandbox lasts until the copies that have not been dropped have ended.
     */
    uint32_t (*choose_checkpoint)(void *context);
};

struct process;

/* The sandbox stays the caller's. */
struct process *process_new(struct loop *loop, struct sandbox *sandbox,
                            const struct process_events *events, void *context);
void process_free(struct process *process);
enum process_state process_state(const struct process *process);

void process_start(struct process *process);
/* `order` is a JSON object and `arguments` are parts. At most four requests are open at a time. */
void process_request(struct process *process, uint32_t request, struct slice order,
                     struct slice arguments);
/* A JSON string for input(), or null for the end of input. */
void process_answer(struct process *process, struct slice value);
/* For a request that `waits`. No other may come between them. */
void process_let_run(struct process *process);
void process_interrupt(struct process *process);
/*
 * Python only notes a signal, and acts on it between two instructions or when a system call fails.
 * One that comes just before a call blocks, or to another thread, thus waits for this.
 */
void process_nudge(struct process *process);
/* See sandbox_exempt. */
void process_exempt(struct process *process, struct slice pids);
void process_take_step(struct process *process, enum sandbox_step step,
                       const struct step_options *options);
/* Asks it to exit, so that atexit handlers run and files are flushed. */
void process_finish(struct process *process);
/* Kills the process, and leaves its copies. */
void process_stop(struct process *process);
/* Ends the whole sandbox. */
void process_kill(struct process *process);

/* The pids of its copies that are alive. */
const struct indexes *process_forks(const struct process *process);
void process_drop_fork(struct process *process, uint32_t pid);
