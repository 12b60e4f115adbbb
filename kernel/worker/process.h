/* The life of the Python process in a sandbox, and the only door through which its frames come. */
#pragma once

#include "kernel/history/indexes.h"
#include "kernel/worker/decode.h"
#include "kernel/worker/exit_status.h"
#include "sandbox/sandbox.h"

/* The ids of the kernel's own requests. No client's request has them. */
#define INTERPRETER_OWN_REQUEST UINT32_MAX
#define INTERPRETER_GLIMPSE_REQUEST (UINT32_MAX - 1)

enum interpreter_state {
    INTERPRETER_DOWN,
    INTERPRETER_STARTING,
    INTERPRETER_READY,
    INTERPRETER_DYING, /* only its last output still counts */
};

struct interpreter_events {
    void (*report)(void *context, const struct report *report);
    /* It tried to publish something that no client could read. */
    void (*unfit_output)(void *context, uint32_t request, const char *reason);
    void (*step_taken)(void *context, enum sandbox_step step);
    /* It is down and may be started again, or its heir is starting. */
    void (*died)(void *context, const struct death *death);
    /*
     * Before that, if it has left copies: returns the pid of the checkpoint that is to take over,
     * or 0. Without one, the sandbox lasts until the copies that have not been dropped have ended.
     */
    uint32_t (*choose_heir)(void *context);
};

struct interpreter;

/* The sandbox stays the caller's. */
struct interpreter *interpreter_new(struct loop *loop, struct sandbox *sandbox,
                                    const struct interpreter_events *events, void *context);
void interpreter_free(struct interpreter *interpreter);
enum interpreter_state interpreter_state(const struct interpreter *interpreter);

void interpreter_start(struct interpreter *interpreter);
/* `order` is a JSON object and `arguments` are parts. At most four requests are open at a time. */
void interpreter_request(struct interpreter *interpreter, uint32_t request, struct slice order,
                         struct slice arguments);
/* A JSON string for input(), or null for the end of input. */
void interpreter_answer(struct interpreter *interpreter, struct slice value);
/* For an order that `waits`. No other may come between them. */
void interpreter_let_run(struct interpreter *interpreter);
void interpreter_interrupt(struct interpreter *interpreter);
/*
 * Python only notes a signal, and acts on it between two instructions or when a system call fails.
 * One that comes just before a call blocks, or to another thread, thus waits for this.
 */
void interpreter_nudge(struct interpreter *interpreter);
/* See sandbox_exempt. */
void interpreter_exempt(struct interpreter *interpreter, struct slice pids);
void interpreter_take_step(struct interpreter *interpreter, enum sandbox_step step,
                           const struct step_options *options);
/* Asks it to exit, so that atexit handlers run and files are flushed. */
void interpreter_finish(struct interpreter *interpreter);
/* Kills the process, and leaves its copies. */
void interpreter_stop(struct interpreter *interpreter);
/* Ends the whole sandbox. */
void interpreter_kill(struct interpreter *interpreter);

/* The pids of its copies that are alive. */
const struct indexes *interpreter_copies(const struct interpreter *interpreter);
void interpreter_drop_copy(struct interpreter *interpreter, uint32_t pid);
