/* What an undo takes back. The event that does it is a note with EFFECT_UNDONE. */
#pragma once

#include "kernel/history/history.h"
#include "kernel/history/indexes.h"

/* Whether it has changed more than the results and the last error. */
bool undo_plan_has_work(const struct history *history, const struct execution *execution);
/* The same, but what it only may have changed counts as history_last_change has it. */
bool undo_plan_is_change(const struct history *history, const struct execution *execution);
/* 1 + the latest cell that is such a change, or 0. */
uint32_t undo_plan_find_latest(const struct history *history);
/* Whether a fingerprint that is still being taken could make that another. */
bool undo_plan_lacks_fingerprints(const struct history *history);
/* Before the event: adds the keys that will have another version after it. */
void undo_plan_list_keys(const struct history *history, uint32_t execution, struct indexes *keys);
/* After it: makes those keys wait, and all that share objects with them. */
void undo_plan_make_wait(struct history *history, const struct indexes *keys);
