/* The life of the Python process in a sandbox, and the only door through which its frames come. */
#pragma once

#include "kernel/session/death.h"
#include "kernel/session/report.h"
#include "sandbox/sandbox.h"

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
    /* It is down, and may be started again. */
    void (*died)(void *context, const struct death *death);
};

struct interpreter;

/* The sandbox stays the caller's. */
struct interpreter *interpreter_new(struct loop *loop, struct sandbox *sandbox,
                                    const struct interpreter_events *events, void *context);
void interpreter_free(struct interpreter *interpreter);
enum interpreter_state interpreter_state(const struct interpreter *interpreter);

void interpreter_start(struct interpreter *interpreter);
/* `order` is a JSON object and `arguments` are parts. At most two requests are open at a time. */
void interpreter_request(struct interpreter *interpreter, uint32_t request, struct slice order,
                         struct slice arguments);
/* A JSON string for input(), or null for the end of input. */
void interpreter_answer(struct interpreter *interpreter, struct slice value);
void interpreter_interrupt(struct interpreter *interpreter);
void interpreter_take_step(struct interpreter *interpreter, enum sandbox_step step);
/* Asks it to exit, so that atexit handlers run and files are flushed. */
void interpreter_finish(struct interpreter *interpreter);
void interpreter_kill(struct interpreter *interpreter);
