#include "kernel/history/annotations.h"

/* Without cell ids, a repeat is looked for among this many. */
#define MAX_LOOKED_BACK 50

_Static_assert(MARK_COUNT <= 8, "a mask of marks is one byte");

const char *const MARK_NAMES[MARK_COUNT] = {"failed", "fatal",    "undone",       "deleted",
                                            "edited", "repeated", "out-of-order", "stale"};

static bool has_same_code(const struct execution *one, const struct execution *other)
{
    return slice_is_same(one->event.code, other->event.code);
}

static bool is_repeat(const struct history *history, uint32_t index)
{
    const struct execution *execution = &history->executions[index];
    if (execution->cell)
        return execution->previous_of_cell &&
               has_same_code(execution, &history->executions[execution->previous_of_cell - 1]);
    for (uint32_t i = index; i-- > history->epoch && index - i <= MAX_LOOKED_BACK;)
        if (!history->executions[i].undone && has_same_code(execution, &history->executions[i]))
            return true;
    return false;
}

static unsigned find_own(const struct history *history, uint32_t index)
{
    const struct execution *execution = &history->executions[index];
    const struct execution *latest = &history->executions[history_latest_of_cell(history, index)];
    const bool holds[MARK_COUNT] = {
        [MARK_FAILED] = execution->event.flags & EVENT_FAILED,
        [MARK_FATAL] = execution->event.kind == EVENT_FATAL,
        [MARK_UNDONE] = execution->undone,
        [MARK_DELETED] = history->cells[execution->cell].deleted,
        [MARK_EDITED] = latest > execution && !has_same_code(execution, latest),
        [MARK_REPEATED] = is_repeat(history, index),
        [MARK_STALE] = execution->stale && latest == execution && !execution->undone,
    };
    unsigned mask = 0;
    for (unsigned mark = 0; mark < MARK_COUNT; mark++)
        mask |= holds[mark] ? MARK_BIT(mark) : 0;
    return mask;
}

uint8_t *annotations_find(const struct history *history)
{
    uint8_t *annotations = alloc_zeroed(history->count);
    uint32_t previous = 0;
    for (uint32_t i = history->epoch; i < history->count; i++) {
        uint32_t cell = history->executions[i].cell;
        if (!history_is_numbered(&history->executions[i]))
            continue;
        /* Cells are numbered in the order of their first runs. */
        annotations[i] = (uint8_t)(find_own(history, i) |
                                   (cell && cell < previous ? MARK_BIT(MARK_OUT_OF_ORDER) : 0));
        previous = cell ? cell : previous;
    }
    return annotations;
}
