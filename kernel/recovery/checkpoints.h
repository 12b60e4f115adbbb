/*
 * Decides when the interpreter is forked, which forks are kept, and which one takes over.
 *
 * A checkpoint is a parked fork. It is never used up: to take over, it forks an heir, which then
 * catches up by running the executions since. So it is of use only while those are quick and can be
 * repeated. A scribe is a fork that takes fingerprints, writes saved values and ends.
 */
#pragma once

#include "kernel/history/history.h"
#include "kernel/worker/process.h"

#define CHECKPOINTS_KEPT 4
#define CHECKPOINTS_MAX_SCRIBES 4
#define CHECKPOINTS_FOR_REDO 2

struct copy {
    uint32_t pid;
    uint32_t since;   /* the first execution that it does not hold */
    uint32_t sources; /* the first whose source it does not have */
    uint64_t size;    /* what it comes to hold alone, at worst */
    uint64_t traffic; /* the comm messages until then */
};

/* Oldest first. */
struct copy_list {
    struct copy items[CHECKPOINTS_KEPT + 1];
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
    struct interpreter *interpreter;
    uint64_t traffic; /* others count comm messages here */
    bool called_back; /* and set this for those of a client */
    /* Others only read these. */
    enum urgency urgency;
    struct copy heir; /* the latest that was chosen */
    /* Its own. */
    struct copy_list kept, scribes;
    struct copy_list for_redo; /* of states that have been undone */
    struct copy ordered;
    enum { ORDER_NONE, ORDER_OPEN, ORDER_VOID } order;
    usec_t ordered_at;
    bool ordered_when_idle;
    uint64_t memory; /* the interpreter's */
    bool unsaved, unprinted;
    bool has_background; /* threads or tasks change the state between cells */
    uint64_t covered_traffic;
    usec_t uncovered, fork_time, system_time;
    usec_t debt; /* what forks have cost beyond their share of the cells' time */
    struct buffer hindrance;
};

bool checkpoints_can_fork(const struct checkpoints *checkpoints);
bool checkpoints_are_on(const struct checkpoints *checkpoints);
/* Whether a scribe is at work, or an order to fork is open. */
bool checkpoints_are_busy(struct checkpoints *checkpoints);
/* Whether there is a fork to order once the session is idle. */
bool checkpoints_await_idle(const struct checkpoints *checkpoints);
/* After each request. `execution` is what has been recorded of it, or NULL. */
void checkpoints_note(struct checkpoints *checkpoints, const struct completion *completion,
                      struct execution *execution);
/* After a round of restoring, which no heir could repeat. */
void checkpoints_note_restored(struct checkpoints *checkpoints);
/* Orders the forks that are at least that urgent, if any. The next request may follow at once. */
bool checkpoints_fork(struct checkpoints *checkpoints, enum urgency least);
/* Returns false if that is not the answer to such an order. */
bool checkpoints_take_answer(struct checkpoints *checkpoints, const struct report *report);

/* The one that leads to the state which the history has now, or NULL. */
const struct copy *checkpoints_find(struct checkpoints *checkpoints);
/* For a death: returns its pid, or 0. It drops those that are of no use from then on. */
uint32_t checkpoints_choose_heir(struct checkpoints *checkpoints);
/* Drops those whose `since` is at least that. */
void checkpoints_drop_from(struct checkpoints *checkpoints, uint32_t since);
/* Before an undo of that execution: keeps one of the present state. Returns its pid, or 0. */
uint32_t checkpoints_set_aside(struct checkpoints *checkpoints, uint32_t execution);
/* That one, if it is still there. Else NULL. */
const struct copy *checkpoints_find_aside(struct checkpoints *checkpoints, uint32_t pid);
/* After a redo: makes it the newest. `since` counts the executions that have been recorded anew. */
void checkpoints_bring_back(struct checkpoints *checkpoints, const struct copy *copy,
                            uint32_t since);
void checkpoints_drop_aside(struct checkpoints *checkpoints);
/* For every death. */
void checkpoints_on_death(struct checkpoints *checkpoints, const struct death *death);
/* Appends a clause for `%redoubt status`. */
void checkpoints_describe(struct checkpoints *checkpoints, struct buffer *out);
void checkpoints_free(struct checkpoints *checkpoints);
