#include "kernel/output/kernel_error.h"

#include "kernel/output/summary.h"

void fault_set(struct fault *fault, const char *name, const char *text)
{
    fault->name = name;
    buffer_append(&fault->text, slice_of(text));
}

static void begin_timeout(struct fault *fault, const struct supervisor *supervisor)
{
    fault->name = "TimeLimitExceeded";
    fault->limit = LIMIT_BIT(LIMIT_TIMEOUT);
    buffer_printf(&fault->text, "this cell passed the %s limit (--timeout)",
                  units_time(supervisor->limit).text);
}

void fault_of_timeout(struct fault *fault, const struct supervisor *supervisor, bool undone)
{
    begin_timeout(fault, supervisor);
    buffer_printf(&fault->text, " and was interrupted.\nYour variables are %s.",
                  undone ? "as they were before it ran" : "intact, with what it had done by then");
}

void fault_of_death(struct fault *fault, const struct death *death, const struct death_scene *scene,
                    const struct supervisor *supervisor, const struct history *history)
{
    enum pressure pressure = supervisor ? supervisor->pressure : PRESSURE_NONE;
    bool out_of_memory = death->cause == DEATH_OUT_OF_MEMORY;
    fault->name = "InterpreterCrashed";
    if (pressure == PRESSURE_TIMED_OUT) {
        begin_timeout(fault, supervisor);
        buffer_printf(&fault->text, ", did not yield to an interrupt, and was stopped");
    } else if (pressure == PRESSURE_FORCED) {
        buffer_printf(&fault->text, "this cell did not yield to an interrupt, so the second one "
                                    "stopped Python by force");
    } else {
        fault->name = out_of_memory ? "MemoryLimitExceeded" : fault->name;
        fault->limit = out_of_memory                       ? LIMIT_BIT(LIMIT_MEMORY)
                       : death->cause == DEATH_OUT_OF_DISK ? LIMIT_BIT(LIMIT_DISK)
                                                           : 0;
        death_describe(death, scene, &fault->text);
    }
    buffer_printf(&fault->text, ".\n%s", supervisor ? "" : "This cell did not run. ");
    account_outlook(history, death->has_heir, &fault->text);
}

void fault_free(struct fault *fault)
{
    buffer_free(&fault->text);
}
