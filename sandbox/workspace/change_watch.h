/*
 * Tells that nothing has happened in a sandbox's layers or the real folders behind them, so that
 * most requests need no survey. For a few entries it compares stamps, and for more it has events.
 */
#pragma once

#include "sandbox/layers/scan.h"

/* The entries up to which it needs no events. */
#define CHANGE_WATCH_FEW 48

struct change_watch {
    /* The caller's: the sandbox's layer, the held changes or -1, and the real folder. */
    int roots[3];
    /* Others add the files that are open for writing, since those can change without an event. */
    struct strlist mapped;
    struct tripwire *tripwire; /* or NULL; for surveys to lay */
    /* Its own. */
    enum { WATCH_OFF, WATCH_STAMPS, WATCH_EVENTS } way;
    struct strlist paths;
    uint64_t stamp, began;
    bool is_laid;
};

bool change_watch_is_quiet(struct change_watch *watch);
/* Before the surveys, and after them. `held` may be NULL. */
void change_watch_begin(struct change_watch *watch);
void change_watch_arm(struct change_watch *watch, const struct survey *own,
                      const struct survey *held);
void change_watch_free(struct change_watch *watch);
