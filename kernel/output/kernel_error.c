#include "kernel/output/kernel_error.h"

#include "kernel/output/summary.h"

void kernel_error_set(struct kernel_error *fault, const char *name, const char *text)
{
    fault->name = name;
    buffer_append(&fault->text, slice_of(text));
}

static void begin_timeout(struct kernel_error *fault, const struct timeout *timeout)
{
    fault->name = "TimeLimitExceeded";
    fault->limit = LIMIT_BIT(LIMIT_TIMEOUT);
    buffer_printf(&fault->text, "this cell passed the %s limit (--timeout)",
                  units_time(timeout->limit).text);
}

void kernel_error_of_timeout(struct kernel_error *fault, const struct timeout *timeout, bool undone)
{
    begin_timeout(fault, timeout);
    buffer_printf(&fault->text, " and was interrupted.\nYour variables are %s.",
                  undone ? "as they were before it ran" : "intact, with what it had done by then");
}

void kernel_error_of_death(struct kernel_error *fault, const struct exit_status *death,
                           const struct crash_site *site, const struct timeout *timeout,
                           const struct history *history)
{
    enum pressure pressure = timeout ? timeout->pressure : PRESSURE_NONE;
    bool out_of_memory = death->cause == DEATH_OUT_OF_MEMORY;
    fault->name = "InterpreterCrashed";
    if (pressure == PRESSURE_TIMED_OUT) {
        begin_timeout(fault, timeout);
        buffer_printf(&fault->text, ", did not yield to an interrupt, and was stopped");
    } else if (pressure == PRESSURE_FORCED) {
        buffer_printf(&fault->text, "this cell did not yield to an interrupt, so the second one "
                                    "stopped Python by force");
    } else {
        fault->name = out_of_memory ? "MemoryLimitExceeded" : fault->name;
        fault->limit = out_of_memory                       ? LIMIT_BIT(LIMIT_MEMORY)
                       : death->cause == DEATH_OUT_OF_DISK ? LIMIT_BIT(LIMIT_DISK)
                                                           : 0;
        exit_status_describe(death, site, &fault->text);
    }
    buffer_printf(&fault->text, ".\n%s", timeout ? "" : "This cell did not run. ");
    summary_outlook(history, death->has_checkpoint, &fault->text);
}

void kernel_error_free(struct kernel_error *fault)
{
    buffer_free(&fault->text);
}
