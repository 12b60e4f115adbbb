/* The undos that can still be reversed. A redo records what they took back once more. */
#pragma once

#include "kernel/history/history.h"

#define REDO_MAX_DEPTH 100

struct redo {
    struct indexes undone; /* the executions and notes, oldest first */
    uint32_t note;         /* the index of the undo's own */
    uint32_t checkpoint;   /* the pid of one from before the undo, or 0 */
};

/* All zeroes is an empty one. */
struct redo_stack {
    struct redo items[REDO_MAX_DEPTH];
    size_t count;
};

/* Before an undo that takes back all from `first` on. The oldest entry gives way. */
struct redo *redo_push(struct redo_stack *stack, const struct history *history, uint32_t first);
/* Makes the event that does an undone one again. It borrows from the history and from `effects`. */
struct event redo_make_event(const struct history *history, uint32_t execution,
                             struct buffer *effects);
void redo_pop(struct redo_stack *stack);
void redo_clear(struct redo_stack *stack);
