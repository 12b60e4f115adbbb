#include "kernel/session/crash_handler.h"

enum crash_action crash_handler_decide(const struct crash *crash)
{
    enum session_state state = crash->state;
    if (state == SESSION_IDLE || crash->step_is_blamed ||
        (state == SESSION_CANCELLED && crash->was_recovering))
        return CRASH_KEEP_JOB;
    if (state < SESSION_REFRESHING)
        return crash->was_recovering || !crash->death->was_ready ? CRASH_FAIL_JOB : CRASH_KEEP_JOB;
    /* A job is given a second worker if the first one died by itself before taking it up. */
    bool may_have_run = crash->timeout->started ||
                        (crash->death->cause == DEATH_VANISHED && state != SESSION_REFRESHING);
    return may_have_run || crash->was_retried || crash->timeout->pressure != PRESSURE_NONE
               ? CRASH_FAIL_JOB
               : CRASH_RETRY_JOB;
}

void crash_handler_note(const struct crash *crash, bool is_shown, const char *cause,
                        struct buffer *notices)
{
    if (crash->was_catching_up) {
        buffer_printf(notices,
                      "The checkpoint could not take over, so saved values and replay stand in. ");
    } else if (!crash->was_recovering && !crash->was_planned && crash->death->was_ready &&
               !is_shown) {
        buffer_clear(notices);
        buffer_printf(notices, "Since the last cell, %s. ", cause);
    }
}
