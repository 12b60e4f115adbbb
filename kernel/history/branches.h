/*
 * Undos and rollbacks make a tree of the history. The executions that are not undone are the way
 * from its root to the present state.
 */
#pragma once

#include "kernel/history/history.h"

#define BRANCHES_MAX_SNAPSHOTS 256

/* The numbers are stored. */
enum snapshot_action { SNAPSHOT_TAKE = 1, SNAPSHOT_ROLL_BACK, SNAPSHOT_DELETE };

/* Returns NULL if there is none. */
const struct snapshot *branches_find_snapshot(const struct history *self, struct slice name);
/* Whether it is a note that only moves within the tree. */
bool branches_is_move(const struct execution *execution);

/* For history_builder.c. */
void branches_take_back(struct history *self, uint32_t first);
void branches_apply(struct history *self, enum snapshot_action action, struct slice name);
void branches_delete_snapshots(struct history *self);
