/*
 * Decides when the interpreter is forked, which forks are kept, and which one takes over.
 *
 * A checkpoint is a parked fork. It is never used up: to take over, it forks a restored worker,
 * which then catches up by running the executions since. So it is of use only while those are quick
 * and can be repeated. A background saver is a fork that takes fingerprints, writes saved values
 * and ends.
 */
#pragma once

#include "kernel/recovery/snapshot_forks.h"
#include "kernel/worker/process.h"

#define CHECKPOINTS_KEPT 4
#define CHECKPOINTS_MAX_SAVERS 4
#define CHECKPOINTS_FOR_REDO 2

/* Oldest first. */
struct fork_list {
    struct fork items[CHECKPOINTS_KEPT + 1];
    size_t count;
};

enum urgency {
    URGENCY_NONE,
    URGENCY_WHEN_IDLE,
    URGENCY_BEFORE_CELL,
    URGENCY_NOW,
};

struct checkpoints {
    const struct policy *policy;
    struct history *history;
    struct process *process;
    uint64_t traffic; /* others count comm messages here */
    bool called_back; /* and set this for those of a client */
    /* Others only read these. */
    enum urgency urgency;
    struct fork chosen; /* the latest that was chosen */
    enum { FORK_NONE, FORK_REQUESTED, FORK_VOID, FORK_DUMPING } request;
    bool unsaved;          /* the worker has values that wait for a request to fork */
    struct buffer blocker; /* why the latest could not be taken */
    /* Its own. */
    struct fork_list kept, savers;
    struct fork_list for_redo;       /* of states that have been undone */
    struct snapshot_forks snapshots; /* one of these may be in another list too */
    struct fork requested;
    bool holds;        /* the request to fork is for a snapshot */
    uint32_t held_pid; /* of the checkpoint that the latest such request has made, or 0 */
    usec_t requested_at;
    bool requested_when_idle;
    uint64_t memory; /* the interpreter's */
    bool unhashed;
    bool has_background; /* threads or tasks change the state between cells */
    uint64_t covered_traffic;
    usec_t uncovered, fork_time, system_time;
    usec_t debt; /* what forks have cost beyond their share of the cells' time */
};

bool checkpoints_can_fork(const struct checkpoints *self);
/* Whether a background saver is at work, or a request to fork is open. */
bool checkpoints_are_busy(struct checkpoints *self);
/* Whether there is a fork to request once the session is idle. */
bool checkpoints_await_idle(const struct checkpoints *self);
/* After each request. `execution` is what has been recorded of it, or NULL. */
void checkpoints_note(struct checkpoints *self, const struct completion *completion,
                      struct execution *execution);
/* After a restore pass, which no restored worker could repeat. */
void checkpoints_note_restored(struct checkpoints *self);
/* Requests the forks that are at least that urgent, if any. The next request may follow at once. */
bool checkpoints_fork(struct checkpoints *self, enum urgency least);
/* Returns false if that is not the answer to such a request. */
bool checkpoints_take_answer(struct checkpoints *self, const struct worker_message *message);

/* The one that leads to the state which the history has now, or NULL. */
const struct fork *checkpoints_find(struct checkpoints *self);
/* For a death: returns its pid, or 0. It drops those that are of no use from then on. */
uint32_t checkpoints_choose(struct checkpoints *self);
/* Drops those whose `since` is at least that. */
void checkpoints_drop_from(struct checkpoints *self, uint32_t since);
/* Before an undo of that execution: keeps one of the present state. Returns its pid, or 0. */
uint32_t checkpoints_set_aside(struct checkpoints *self, uint32_t execution);
/* That one, if it is still there. Else NULL. */
const struct fork *checkpoints_find_aside(struct checkpoints *self, uint32_t pid);
/* After a redo: makes it the newest. `since` counts the executions that have been recorded anew. */
void checkpoints_bring_back(struct checkpoints *self, const struct fork *fork, uint32_t since);
void checkpoints_drop_aside(struct checkpoints *self);
/* While no request to fork is open: requests one that leads to a CALL_HOLD, if checkpoints are on.
 */
void checkpoints_fork_for_snapshot(struct checkpoints *self);
/* Gives that one, if it has been made, to the snapshot that has just been recorded. */
void checkpoints_keep_for_snapshot(struct checkpoints *self, uint32_t note);
bool checkpoints_hold_snapshot(struct checkpoints *self, uint32_t note);
void checkpoints_drop_snapshot(struct checkpoints *self, uint32_t note);
void checkpoints_drop_snapshots(struct checkpoints *self);
/* After a rollback: makes that snapshot's the newest. `was_behind`: it lay on the way to the state.
 */
void checkpoints_roll_back(struct checkpoints *self, uint32_t note, bool was_behind);
/* While no request to fork is open: requests a dump, with its CALL_HOLD, if there can be one. */
void checkpoints_request_dump(struct checkpoints *self);
/* The first worker has come from one, which counts as the checkpoint that was chosen. */
void checkpoints_note_dump_loaded(struct checkpoints *self);
/* For every death. */
void checkpoints_on_death(struct checkpoints *self, const struct exit_status *death);
/* Appends a clause for `%redoubt status`. */
void checkpoints_describe(struct checkpoints *self, struct buffer *out);
void checkpoints_free(struct checkpoints *self);
