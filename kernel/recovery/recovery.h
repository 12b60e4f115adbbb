/*
 * Brings waiting keys back, a pass at a time: it runs the planner's steps beneath the replay
 * overlay, then checks each key against its fingerprint. A new interpreter's first pass also gives
 * it the session's hidden state, and tells it which keys wait. That of a restored worker catches
 * up instead: it runs the executions since, on the namespace as it is.
 *
 * A value that is lost is dropped beneath the replay overlay, since its finalizer may write or
 * delete files.
 */
#pragma once

#include "kernel/recovery/checkpoints.h"
#include "kernel/recovery/restore_report.h"
#include "kernel/recovery/step_encoder.h"
#include "kernel/worker/timeout.h"

enum recovery_state {
    RECOVERY_IDLE,
    RECOVERY_RAISING_OVERLAY,
    RECOVERY_OPENING,
    RECOVERY_RUNNING,
    RECOVERY_LOADING,
    RECOVERY_DETACHING,
    RECOVERY_LOWERING_OVERLAY,
    RECOVERY_CLOSING,
    RECOVERY_KILLING, /* its interpreter has half a state */
};

struct recovery {
    struct process *process;
    struct timeout *timeout;
    struct journal *journal;
    struct restore_report *report;
    struct checkpoints *checkpoints;
    usec_t limit; /* the time limit of a cell */
    /* Others add to this. A pass empties it, unless it has to be tried again. */
    struct indexes wanted;
    struct indexes accepted;  /* those of them that the user wants whatever a replay gives */
    struct indexes retracted; /* keys that the interpreter holds as an undone cell left them */
    uint32_t untold;          /* 1 + the first execution whose source the interpreter lacks, or 0 */
    bool owed;                /* a pass is due even if nothing is wanted */
    /* Others only read these. */
    enum recovery_state state;
    bool is_first;        /* the interpreter has had no pass yet, and needs one */
    bool from_checkpoint; /* it comes from a checkpoint, and has yet to catch up */
    bool forgets;         /* the pass only unbinds the keys that the one before has lost */
    struct plan plan;
    size_t step;
    /* The recovery's own. */
    struct step_encoder encoder;
    struct verifier verifier;
    bool starts_over; /* it has ended the interpreter, to try again in a new one */
    bool abandoned;   /* the pass is only being wound up */
    uint32_t counter, background;
    size_t suspect; /* 1 + the last step that started something in the background, or 0 */
    struct slice answers;
};

/* For a new interpreter: every key waits. */
void recovery_start_over(struct recovery *self);
/* Returns false if the interpreter differs from the history by more than those. */
bool recovery_list_waiting(const struct recovery *self, struct strlist *keys);
/* For a first one that has come from its parent's memory, where those keys were waiting. */
void recovery_start_from_dump(struct recovery *self, const struct strlist *waiting);
bool recovery_is_running(const struct recovery *self);
/* `counter` is the next execution count. */
void recovery_begin(struct recovery *self, uint32_t counter);
/* While it runs, these events are the recovery's. */
void recovery_on_overlay_moved(struct recovery *self);
void recovery_on_prompt(struct recovery *self);
void recovery_on_done(struct recovery *self, const struct completion *completion);
/* Winds up a pass that is running. What was alive before it stays so, if its step yields. */
void recovery_cancel(struct recovery *self);
/* Before its worker is stopped, so that its death is not held against the checkpoints. */
void recovery_give_up_take_over(struct recovery *self);
/* For every death. Returns true if a step or the checkpoint was to blame, and is now left out. */
bool recovery_on_death(struct recovery *self, const struct exit_status *death);
/* Gives up on the keys that are wanted. */
void recovery_want_none(struct recovery *self);
void recovery_free(struct recovery *self);
