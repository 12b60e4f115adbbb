/* A session's history, as it is kept. journal_file.h opens one that is on disk. */
#pragma once

#include "common/error.h"
#include "common/strlist.h"
#include "kernel/history/history.h"

#include <sys/types.h>

/* What is known of a paused session, or of a fork that has not started, besides its history. */
struct pause {
    uint64_t files, apart, forked; /* as in struct spec */
    uint64_t mark;                 /* the latest; see sandbox/control/step.h */
    struct strlist waiting;        /* the keys that a fork's dump lacks */
};

struct journal {
    struct history history;
    char *saved; /* the folder of saved values, or NULL */
    uint32_t seed;
    bool resumed;          /* the last kernel was killed, and this one goes on from there */
    bool is_shared;        /* another machine may have to go on from it at any moment */
    bool transient;        /* it is deleted when it is closed; others set this */
    struct buffer notices; /* for the user; whoever tells it clears it */
    struct pause pause;
    bool was_paused; /* this kernel goes on from a pause or a fork */
    bool is_paused;  /* it is closed as that: after a pause, and until a worker has gone on from one
                      */
    char *exported;  /* where the files are, if they do not stay in the sandbox's own folder */
    struct strlist transient_forks; /* folders that are removed when it is closed */
    /* See paused_session.h. */
    int (*note_pause)(const struct journal *journal, struct error *error);
    char *(*make_fork)(const struct journal *journal, const struct strlist *waiting,
                       struct error *error);
    char *(*read_fork)(const struct journal *journal, const char *id, struct history *history,
                       struct error *error);
    void (*remove)(const char *folder);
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

/* The --files of its forks, which publish nothing. */
uint64_t journal_files_of_fork(const struct journal *self);
/* When this returns, no kill can lose it. */
void journal_record(struct journal *self, const struct event *event);
/* Starts the history anew if it has grown too large. Indexes into it do not outlast that. */
void journal_keep_within_bounds(struct journal *self);
