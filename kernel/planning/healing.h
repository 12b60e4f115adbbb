/* Which failed cells to run again, so that a name that is missing gets bound. It does no I/O. */
#pragma once

#include "kernel/history/history.h"
#include "kernel/history/indexes.h"

enum blocker {
    BLOCKER_NONE,
    BLOCKER_NO_CELL, /* no failed cell would have bound it */
    BLOCKER_OTHER_ERROR,
    BLOCKER_DELETED,
    BLOCKER_EFFECTS,  /* it had changed something, or would overwrite a newer binding */
    BLOCKER_UPSTREAM, /* what it lacked is still missing, and cannot be healed */
    BLOCKER_ORDER,    /* what it reads is not as it would be had the cells run in order */
    BLOCKER_EARLIER,  /* a failed cell before it might change what it uses, and cannot be healed */
    BLOCKER_OUTSIDE,  /* running it has turned out to reach beyond its own names */
};

/* Adds those executions that are not yet listed, each after the ones that it needs. */
enum blocker healing_plan(const struct history *history, uint32_t key, struct indexes *executions);
/* After the newest execution has re-run `failed`: whether that has to be taken back. */
bool healing_overreached(const struct history *history, uint32_t failed);
/* The same, since it has turned out to use what a failed cell before it might have changed. */
bool healing_came_early(const struct history *history, uint32_t failed);
