#include "kernel/history/planner.h"

#include <stdlib.h>

void planner_plan(const struct history *history, struct plan *plan)
{
    *plan = (struct plan){
        .steps.items = alloc_resize(NULL, history->count, sizeof(size_t)),
        .skipped.items = alloc_resize(NULL, history->count, sizeof(size_t)),
    };
    for (size_t i = 0; i < history->count; i++) {
        const struct execution *execution = &history->executions[i];
        bool whole = execution->outcome == EXECUTION_ENDED;
        if (whole || (execution->outcome == EXECUTION_INTERRUPTED && execution->undisturbed))
            plan->steps.items[plan->steps.count++] = i;
        if (whole)
            plan->duration += execution->duration;
        else
            plan->skipped.items[plan->skipped.count++] = i;
    }
}

void plan_free(struct plan *plan)
{
    free(plan->steps.items);
    free(plan->skipped.items);
    *plan = (struct plan){0};
}
