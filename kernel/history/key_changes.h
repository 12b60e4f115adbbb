/* Changes to keys while the newest event is being added. */
#pragma once

#include "kernel/history/history.h"

/* Gives the index of a new item, all zeroes, at the end of one of the history's arrays. */
#define HISTORY_APPEND(history, array, count)                                                      \
    ((history)->array = alloc_grow((history)->array, (history)->count, sizeof *(history)->array),  \
     memset(&(history)->array[(history)->count], 0, sizeof *(history)->array),                     \
     (history)->size += sizeof *(history)->array, (history)->count++)

/* The key as it is now. */
struct undo_record key_changes_describe(const struct history *self, uint32_t number);
/* Before each change, so that it can be undone. */
void key_changes_remember(struct history *self, uint32_t number);
void key_changes_add_version(struct history *self, uint32_t number, enum effect_tag tag,
                             struct slice data);
