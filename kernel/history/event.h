/* One event of a session, and the bytes in which it is kept. The numbers here are stored. */
#pragma once

#include "common/buffer.h"
#include "common/units.h"

enum event_kind {
    EVENT_CELL,
    EVENT_RERUN,    /* a cell that was healed or refreshed; it keeps its count */
    EVENT_FATAL,    /* a cell that killed the interpreter, and so has no effects */
    EVENT_CALLBACK, /* what a comm message changed; it cannot be run again */
    EVENT_NOTE,     /* the kernel's own: what a restoring found, or a client said */
    EVENT_CLEAN,    /* a shutdown, after which no key exists */
    EVENT_KIND_END,
};

enum event_flag {
    EVENT_SILENT = 1,
    EVENT_IN_HISTORY = 2,
    EVENT_FAILED = 4,
    EVENT_INTERRUPTED = 8, /* from outside, at a point that no replay can find again */
};

struct event {
    uint32_t kind, flags;
    uint32_t count, next_count;
    uint32_t undisturbed; /* if interrupted: the top-level statements that had ended by then */
    usec_t duration;
    struct slice code;    /* as a JSON string */
    struct slice cell;    /* its id as it stands between the quotes in JSON, or empty */
    struct slice answers; /* parts: what input() was given, as JSON; null for a password */
    struct slice effects;
};

void event_encode(const struct event *event, struct buffer *bytes);
/* The event borrows from the bytes. */
bool event_decode(struct event *event, struct slice bytes);
