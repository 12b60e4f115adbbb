#include "kernel/output/kernel_error.h"

#include "kernel/output/summary.h"

void kernel_error_set(struct kernel_error *self, const char *name, const char *text)
{
    self->name = name;
    buffer_append(&self->text, slice_of(text));
}

static void begin_timeout(struct kernel_error *self, const struct timeout *timeout)
{
    self->name = "TimeLimitExceeded";
    self->limit = LIMIT_BIT(LIMIT_TIMEOUT);
    buffer_printf(&self->text, "this cell passed the %s limit (--timeout)",
                  units_time(timeout->limit).text);
}

void kernel_error_of_timeout(struct kernel_error *self, const struct timeout *timeout, bool undone)
{
    begin_timeout(self, timeout);
    buffer_printf(&self->text, " and was interrupted.\nYour variables are %s.",
                  undone ? "as they were before it ran" : "intact, with what it had done by then");
}

void kernel_error_of_death(struct kernel_error *self, const struct exit_status *death,
                           const struct crash_site *site, const struct timeout *timeout,
                           const struct history *history)
{
    enum pressure pressure = timeout ? timeout->pressure : PRESSURE_NONE;
    bool out_of_memory = death->cause == DEATH_OUT_OF_MEMORY;
    self->name = "InterpreterCrashed";
    if (pressure == PRESSURE_TIMED_OUT) {
        begin_timeout(self, timeout);
        buffer_printf(&self->text, ", did not yield to an interrupt, and was stopped");
    } else if (pressure == PRESSURE_FORCED) {
        buffer_printf(&self->text, "this cell did not yield to an interrupt, so the second one "
                                   "stopped Python by force");
    } else {
        self->name = out_of_memory ? "MemoryLimitExceeded" : self->name;
        self->limit = out_of_memory                       ? LIMIT_BIT(LIMIT_MEMORY)
                      : death->cause == DEATH_OUT_OF_DISK ? LIMIT_BIT(LIMIT_DISK)
                                                          : 0;
        exit_status_describe(death, site, &self->text);
    }
    buffer_printf(&self->text, ".\n%s", timeout ? "" : "This cell did not run. ");
    summary_outlook(history, death->has_checkpoint, &self->text);
}

void kernel_error_free(struct kernel_error *self)
{
    buffer_free(&self->text);
}
