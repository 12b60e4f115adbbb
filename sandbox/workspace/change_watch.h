/*
 * Tells that nothing has happened in a sandbox's layers or the real folders behind them, so that
 * most requests need no scan. For a few entries it compares stamps, and for more it has events.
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
    struct folder_events *events; /* or NULL; for scans to lay */
    /* Its own. */
    enum { WATCH_OFF, WATCH_STAMPS, WATCH_EVENTS } way;
    struct strlist paths;
    uint64_t stamp, began;
    bool has_events;
};

bool change_watch_is_quiet(struct change_watch *self);
/* Before the scans, and after them. `held` may be NULL. */
void change_watch_begin(struct change_watch *self);
void change_watch_arm(struct change_watch *self, const struct scan *own, const struct scan *held);
void change_watch_free(struct change_watch *self);
