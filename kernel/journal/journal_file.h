/*
 * A session's history, and the folder that keeps it: the journal, and the saved values beside it.
 * A lock marks the folder as in use. A journal that cannot be written never stops the session.
 *
 * `shared` is a state folder that other machines use too, or NULL for the user's own.
 */
#pragma once

#include "common/error.h"
#include "kernel/history/history.h"
#include "sandbox/policy/spec.h"

struct journal_file {
    struct history history;
    char *saved; /* the folder of saved values, or NULL */
    uint32_t seed;
    bool resumed;          /* the last kernel was killed, and this one goes on from there */
    bool is_shared;        /* another machine may have to go on from it at any moment */
    bool transient;        /* it is deleted when it is closed; others set this */
    struct buffer notices; /* for the user; whoever tells it clears it */
    /* Its own. */
    char *path;
    int lock, file;
    off_t size;
    uint32_t written; /* events */
    bool behind;
};

/*
 * It fails if the session is in use, its journal is of a newer format, or `shared` cannot be used.
 * Close it even then.
 */
int journal_file_open(struct journal_file *journal, const char *shared, const char *folder,
                      const struct layer_owner *owner, struct error *error);
/*
 * For a client that tells of the notebook only later. Returns true if no cell has run yet, and
 * opening anew with that notebook would find an earlier journal.
 */
bool journal_file_note_notebook(struct journal_file *journal, const char *path);
/* When this returns, no kill can lose it. */
void journal_file_record(struct journal_file *journal, const struct event *event);
/* Starts the history anew if it has grown too large. Indexes into it do not outlast that. */
void journal_file_keep_within_bounds(struct journal_file *journal);
void journal_file_close(struct journal_file *journal);
