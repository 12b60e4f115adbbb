#include "kernel/session/crash_handler.h"

enum crash_action crash_handler_decide(const struct crash *self)
{
    enum session_state state = self->state;
    if (state == SESSION_IDLE || self->step_is_blamed ||
        (state < SESSION_REFRESHING && self->was_planned) ||
        (state == SESSION_CANCELLED && self->was_recovering))
        return CRASH_KEEP_JOB;
    if (state < SESSION_REFRESHING)
        return self->was_recovering || !self->death->was_ready ? CRASH_FAIL_JOB : CRASH_KEEP_JOB;
    /* A job is given a second worker if the first one died by itself before taking it up. */
    bool may_have_run = self->timeout->started ||
                        (self->death->cause == DEATH_VANISHED && state != SESSION_REFRESHING);
    return may_have_run || self->was_retried || self->timeout->pressure != PRESSURE_NONE
               ? CRASH_FAIL_JOB
               : CRASH_RETRY_JOB;
}

void crash_handler_note(const struct crash *self, bool is_shown, const char *cause,
                        struct buffer *notices)
{
    if (self->was_catching_up) {
        buffer_printf(notices,
                      "The checkpoint could not take over, so saved values and replay stand in. ");
    } else if (!self->was_recovering && !self->was_planned && self->death->was_ready && !is_shown) {
        buffer_clear(notices);
        buffer_printf(notices, "Since the last cell, %s. ", cause);
    }
}
