/*
 * Brings a dead interpreter's state back in a new one: runs the planner's steps beneath the shield,
 * then checks each name against its fingerprint.
 */
#pragma once

#include "kernel/history/names.h"
#include "kernel/history/planner.h"
#include "kernel/session/supervisor.h"

enum recovery_state {
    RECOVERY_NOT_NEEDED,
    RECOVERY_NEEDED,
    RECOVERY_RAISING_SHIELD,
    RECOVERY_REPLAYING,
    RECOVERY_DETACHING,
    RECOVERY_LOWERING_SHIELD,
    RECOVERY_VERIFYING,
    RECOVERY_CANCELLED, /* its interpreter, with half a state, is being killed */
};

struct recovery {
    struct interpreter *interpreter;
    struct supervisor *supervisor;
    struct history *history;
    /* Others only read these. The plan and the difference last until the next recovery. */
    enum recovery_state state;
    struct names *names; /* what the namespace holds, or should hold */
    struct plan plan;
    struct names_difference difference;
    struct plan_list diverged; /* steps that failed only on replay, or only the first time */
    bool left_running;         /* threads or processes of the replay outlast the shield */
    /* The recovery's own. */
    uint32_t background;
    size_t suspect; /* 1 + the last step that started something in the background, or 0 */
    usec_t limit;
    size_t step;
    struct slice answers;
};

bool recovery_is_running(const struct recovery *recovery);
/* `limit` is the time limit of a cell. With `keep_doubts`, the last difference is added to. */
void recovery_begin(struct recovery *recovery, usec_t limit, bool keep_doubts);
/* While it runs, these events are the recovery's. It is over when its state is NOT_NEEDED. */
void recovery_on_shield_moved(struct recovery *recovery);
void recovery_on_prompt(struct recovery *recovery);
void recovery_on_done(struct recovery *recovery, const struct completion *completion);
/* Gives up a recovery that is running, if there is one. */
void recovery_cancel(struct recovery *recovery);
/* For every death. Returns true if a step of the replay was to blame, and is now left out. */
bool recovery_on_death(struct recovery *recovery);
/* Follows the namespace as requests change it. */
void recovery_track(struct recovery *recovery, struct slice changes);
void recovery_free(struct recovery *recovery);
