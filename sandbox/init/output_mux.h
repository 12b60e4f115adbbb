/*
 * Gathers the worker's records and the bytes on fds 1 and 2 into frames, in the order written.
 *
 * The order rests on two rules. The worker writes no record while bytes wait on those pipes: it
 * asks for a drain first. And a round here measures the pipes, then reads the records, then reads
 * only the measured bytes, so every record written before those bytes goes out before them.
 */
#pragma once

#include "sandbox/init/child.h"
#include "sandbox/init/record.h"

struct output_mux {
    struct record_listener listener; /* the owner's */
    struct record_runs runs;
    struct buffer records;
    struct buffer text[CHILD_STDERR + 1]; /* by descriptor: a character that a read cut in two */
};

/* One round. Returns -EBADMSG if the records are corrupt. */
int output_mux_gather(struct output_mux *mux, const struct child *child, struct buffer *out);
/* Forgets what an interpreter has left unfinished, but for the text in the shared buffer. */
void output_mux_reset(struct output_mux *mux, const struct child *child, struct buffer *out);
