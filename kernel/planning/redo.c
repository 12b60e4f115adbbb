#include "kernel/planning/redo.h"

#include "kernel/history/branches.h"
#include "kernel/planning/reuse.h"

struct redo *redo_push(struct redo_stack *stack, const struct history *history, uint32_t first)
{
    if (stack->count == REDO_MAX_DEPTH) {
        indexes_free(&stack->items[0].undone);
        memmove(stack->items, stack->items + 1, --stack->count * sizeof *stack->items);
    }
    struct redo *redo = &stack->items[stack->count++];
    *redo = (struct redo){.note = history->count};
    for (uint32_t i = first; i < history->count; i++) {
        const struct execution *execution = &history->executions[i];
        bool has_effect =
            execution->event.kind == EVENT_NOTE
                ? execution->undo_records.end > execution->undo_records.first &&
                      !branches_is_move(execution)
                : execution->versions.end > execution->versions.first || execution->changed_files;
        if (!execution->undone && has_effect)
            indexes_add(&redo->undone, i);
    }
    return redo;
}

struct event redo_make_event(const struct history *history, uint32_t execution,
                             struct buffer *effects)
{
    struct event event = history->executions[execution].event;
    reuse_append_effects(history, execution, effects);
    event.effects = buffer_slice(effects);
    event.next_count = 0;
    return event;
}

void redo_pop(struct redo_stack *stack)
{
    indexes_free(&stack->items[--stack->count].undone);
}

void redo_clear(struct redo_stack *stack)
{
    while (stack->count)
        redo_pop(stack);
}
