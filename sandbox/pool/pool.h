/* A pool: it keeps warm sandboxes of some kinds, and hands each to one client. */
#pragma once

#include "common/os/loop.h"
#include "sandbox/policy/policy.h"

#define POOL_MAX_SIZE 64
#define POOL_MAX_KINDS 4

struct pool_kind {
    struct policy policy;
    bool once, apart; /* as in a spec */
};

struct pool_events {
    /* Once, when it is first full. */
    void (*full)(void *context);
    /* Before that only. Later failures are logged, and tried again. */
    void (*failed)(void *context, const char *cause);
};

struct pool;

/* For the current folder, with `size` of each kind. The kinds stay the caller's. */
struct pool *pool_new(struct loop *loop, const struct pool_kind *kinds, size_t kind_count,
                      size_t size, const struct pool_events *events, void *context,
                      struct error *error);
/* Ends the sandboxes that it still has. It accepts NULL. */
void pool_free(struct pool *pool);
