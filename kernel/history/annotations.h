/* What a reader of the notebook's text would not know of each execution. */
#pragma once

#include "kernel/history/history.h"

enum mark {
    MARK_FAILED,
    MARK_FATAL,
    MARK_UNDONE,
    MARK_DELETED,
    MARK_EDITED,       /* its cell has been run since, with another source */
    MARK_REPEATED,     /* the same source had run before */
    MARK_OUT_OF_ORDER, /* its cell had first run before the cell of the one before it */
    MARK_STALE,
    MARK_COUNT,
};

#define MARK_BIT(mark) (1U << (mark))

extern const char *const MARK_NAMES[MARK_COUNT];

/* A mask for each execution, by index. The caller frees it. */
uint8_t *annotations_find(const struct history *history);
