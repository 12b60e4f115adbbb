/* Joins the worker's records into frames; common/protocol.h has their form. */
#pragma once

#include "common/frame.h"
#include "sandbox/init/stdout_shm.h"

#define RECORD_MAX_SIZE (4096 - 24)
#define RECORD_MAX_RUNS 1024

/* The runs that are not yet whole, oldest first. All zeroes is none. */
struct record_runs {
    struct record_run {
        uint32_t sender;
        struct buffer bytes;
    } items[RECORD_MAX_RUNS];
    size_t count;
    struct stdout_shm shm; /* the longest kind of run */
};

/* Takes a RECORD_FORK or a RECORD_RESTORED. */
struct record_listener {
    void (*on_process)(void *context, enum record_kind kind, uint32_t pid);
    void *context;
};

/*
 * Consumes the whole records in `in` and appends the frames that they complete to `out`.
 * Returns the number of those whose sender waits, or -EBADMSG.
 */
int record_join(struct record_runs *runs, const struct record_listener *listener, struct buffer *in,
                struct buffer *out);
void record_runs_free(struct record_runs *runs);
