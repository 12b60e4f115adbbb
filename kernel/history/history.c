#include "kernel/history/history.h"

#include <stdlib.h>

void history_add(struct history *history, struct execution *execution)
{
    size_t size = sizeof *execution + execution->code.capacity + execution->answers.capacity;
    if (history->size + size > HISTORY_MAX_SIZE) {
        execution_free(execution);
        return;
    }
    if (history->count == history->capacity) {
        history->capacity = 2 * history->capacity + 16;
        history->executions =
            alloc_resize(history->executions, history->capacity, sizeof *execution);
    }
    history->executions[history->count++] = *execution;
    history->size += size;
    *execution = (struct execution){0};
}

void history_free(struct history *history)
{
    for (size_t i = 0; i < history->count; i++)
        execution_free(&history->executions[i]);
    free(history->executions);
    *history = (struct history){0};
}

void execution_free(struct execution *execution)
{
    buffer_free(&execution->code);
    buffer_free(&execution->answers);
    *execution = (struct execution){0};
}
