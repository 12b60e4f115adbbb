/* A session that runs one cell and ends. Its history is only in memory. */
#pragma once

#include "sandbox/sandbox.h"

struct snippet;

struct snippet_events {
    /* As mapper.h has them, up to the reply. */
    void (*message)(void *context, struct slice message);
    /* After the reply, or in its place with the `failure` of the start. It may free the snippet. */
    void (*ended)(void *context, const char *failure);
};

/* Takes over the sandbox. `code` is a JSON string, and stays the caller's. */
struct snippet *snippet_new(struct loop *loop, struct sandbox *sandbox, const struct policy *policy,
                            struct slice code, const struct snippet_events *events, void *context);
void snippet_pause(struct snippet *self, bool paused);
/* It accepts NULL. */
void snippet_free(struct snippet *self);
