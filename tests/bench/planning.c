/* Prints the milliseconds that a plan takes over 10,000 executions, each of which it needs. */
#include "kernel/planning/planner.h"
#include "tests/unit/events.h"

#include <stdio.h>

#define EXECUTIONS 10000

int main(void)
{
    struct history history;
    AUTO_INDEXES keys = {0};
    history_init(&history);
    add_cell(&history, "", "m:module~m b1:x0 b1:log");
    for (unsigned i = 1; i < EXECUTIONS; i++) {
        AUTO_FREE char *text =
            alloc_format("r:module~m r:x%u r:x%u r:log m1:log b2:x%u", i - 1, i / 2, i);
        add_cell(&history, "", text);
    }
    make_all_wait(&history);
    indexes_add(&keys, history_find_key(&history, SLICE("log")));
    struct plan plan;
    usec_t start = units_now();
    planner_plan(&history, &keys, false, &plan);
    printf("planning %zu steps: %.2f ms\n", plan.count, (double)(units_now() - start) / MSEC);
    plan_free(&plan);
    history_free(&history);
    return 0;
}
