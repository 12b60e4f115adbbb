/* A session's history, as it is kept. journal_file.h opens one that is on disk. */
#pragma once

#include "kernel/history/history.h"

#include <sys/types.h>

struct journal {
    struct history history;
    char *saved; /* the folder of saved values, or NULL */
    uint32_t seed;
    bool resumed;          /* the last kernel was killed, and this one goes on from there */
    bool is_shared;        /* another machine may have to go on from it at any moment */
    bool transient;        /* it is deleted when it is closed; others set this */
    struct buffer notices; /* for the user; whoever tells it clears it */
    /* How it is kept. `clear` leaves an empty history, and `flush` writes the events that are new.
     */
    void (*clear)(struct journal *journal);
    void (*flush)(struct journal *journal);
    /* The file's own. */
    char *path;
    int lock, file;
    off_t size;
    uint32_t written; /* events */
    bool behind;
};

/* When this returns, no kill can lose it. */
void journal_record(struct journal *self, const struct event *event);
/* Starts the history anew if it has grown too large. Indexes into it do not outlast that. */
void journal_keep_within_bounds(struct journal *self);
