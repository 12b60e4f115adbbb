/* What --active-output isolate makes of comm messages: only standard widgets, with safe values. */
#pragma once

#include "kernel/worker/decode.h"
#include "sandbox/policy/policy.h"

#include <jansson.h>

/* Those beyond are not opened. */
#define COMM_FILTER_MAX_WIDGETS 1000000

/* All zeroes but for the policy is an empty one. */
struct comm_filter {
    const struct policy *policy;
    json_t *kinds;      /* by comm id, for good: a page may still have one that was closed */
    const char *notice; /* what the user has to be told of the last message, or NULL */
};

/* Appends the content that the message may have. Returns false if it is to be dropped. */
bool comm_filter_apply(struct comm_filter *self, const struct publication *message,
                       struct buffer *out);
void comm_filter_free(struct comm_filter *self);
