/* A back end: one way to run init under a spec. All that is above it works with any of them. */
#pragma once

#include "common/loop.h"
#include "sandbox/outcome.h"
#include "sandbox/spec.h"
#include "sandbox/step.h"

/* What a back end reports, from the event loop. */
struct backend_events {
    void (*warning)(void *context, struct slice text);
    void (*failure)(void *context, struct slice text);
    /* Before each of the next two. */
    void (*outcome)(void *context, const struct outcome *outcome);
    void (*step_taken)(void *context, enum sandbox_step step);
    /* The last event: no process of the sandbox is left. */
    void (*ended)(void *context);
};

struct backend {
    /* Starts init with `stream`, which stays the caller's. Returns an instance, or NULL. */
    void *(*start)(struct loop *loop, const struct spec *spec, int stream,
                   const struct backend_events *events, void *context, struct error *error);
    void (*take_step)(void *instance, enum sandbox_step step);
    /* Only the first call counts. Without `publish`, the last writes are held. */
    void (*end)(void *instance, bool publish);
    /* Ends the sandbox if it still runs, and waits for that. It reports nothing more. */
    void (*free)(void *instance);
};

extern const struct backend BACKEND_NATIVE;
