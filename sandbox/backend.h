/* A back end: one way to run init under a spec. All that is above it works with any of them. */
#pragma once

#include "common/loop.h"
#include "sandbox/spec.h"

/* What a back end reports, from the event loop. */
struct backend_events {
    void (*warning)(void *context, struct slice text);
    void (*failure)(void *context, struct slice text);
    void (*out_of_memory)(void *context);
    void (*shield_moved)(void *context);
    /* The last event: no process of the sandbox is left. */
    void (*ended)(void *context);
};

struct backend {
    /* Starts init with `stream`, which stays the caller's. Returns an instance, or NULL. */
    void *(*start)(struct loop *loop, const struct spec *spec, int stream,
                   const struct backend_events *events, void *context, struct error *error);
    void (*move_shield)(void *instance, bool raise);
    void (*kill)(void *instance);
    /* Ends the sandbox if it still runs, and waits for that. It reports nothing more. */
    void (*free)(void *instance);
};

extern const struct backend BACKEND_NATIVE;
