/*
 * Records: how the worker's frames reach init.
 *
 * Threads, signal handlers, finalizers and forked children all write to one pipe, with no lock.
 * A record fits in PIPE_BUF, so it arrives whole or not at all. A larger frame is a run of records
 * from one sender, which init joins; a run that is abandoned half way is never passed on.
 *
 * A record is six little-endian words (RECORD_MAGIC, kind, frame type, request id, sender, size)
 * and that many bytes. worker/protocol/channel.py has the same numbers.
 */
#pragma once

#include "common/frame.h"
#include "sandbox/init/stdout_shm.h"

#define RECORD_MAGIC 0x54424452u
#define RECORD_MAX_SIZE (4096 - 24)
#define RECORD_MAX_RUNS 1024

enum record_kind {
    RECORD_WHOLE,
    RECORD_FIRST,
    RECORD_MIDDLE,
    RECORD_LAST,
    RECORD_ABANDON,
    RECORD_DRAIN, /* the sender waits until what is on the stdout and stderr pipes has been sent */
    RECORD_FORK,  /* the "sender" is the pid of a new fork */
    RECORD_RESTORED, /* it is the pid of the interpreter that a checkpoint has started */
    RECORD_OPEN_SHM,
    RECORD_CLOSE_SHM,
    RECORD_KIND_END,
};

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
