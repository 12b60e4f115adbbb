#include "kernel/journal/kernel_events.h"
#include "kernel/session/internal.h"

static void fail_job_by_death(struct session *self, const struct exit_status *death)
{
    AUTO_KERNEL_ERROR struct kernel_error fault = {0};
    const struct execution *rerun = job_current_rerun(self);
    struct crash_site site = {rerun ? rerun->event.code : self->job->code,
                              buffer_slice(&self->attempt.file_name), self->policy};
    if (rerun && job_is_running(self))
        buffer_printf(&fault.text, "while execution %u was being re-run, ", rerun->event.count);
    if (self->phase == SESSION_FINISHING)
        kernel_error_set(&fault, "KernelShutDown",
                         "the kernel was shut down while this request ran.");
    else
        kernel_error_of_death(&fault, death, &site, job_is_running(self) ? &self->timeout : NULL,
                              self->history);
    /* It is not to be tried again unasked. */
    if (rerun && job_is_running(self) && self->phase == SESSION_OPEN)
        kernel_events_mark(self->journal, EFFECT_UNREPEATABLE,
                           (uint32_t)(rerun - self->history->executions));
    job_end_beside(self, (struct job_result){.failed = true, .fault = &fault});
    job_end(self, (struct job_result){.fault = &fault});
}

/* A job is given a second interpreter if the first one died by itself before taking it up. */
static bool spare_job(struct session *self, const struct exit_status *death)
{
    bool spared = job_is_running(self) && !self->timeout.started && !self->attempt.retried &&
                  self->timeout.pressure == PRESSURE_NONE &&
                  (death->cause != DEATH_VANISHED || self->attempt.refreshing);
    if (spared) {
        self->attempt.retried = true;
        self->attempt.stage = STAGE_WAITING;
    }
    return spared;
}

static void give_up_job(struct session *self, const struct exit_status *death)
{
    recovery_want_none(&self->recovery);
    fail_job_by_death(self, death);
    if (death->has_checkpoint)
        return;
    recovery_start_over(&self->recovery); /* the history may have had its first event */
    /* Not after every death, or an interpreter that dies by itself would be restarted for ever. */
    if (death->was_ready && self->phase == SESSION_OPEN)
        process_start(self->process);
}

static void forget_process(struct session *self, const struct exit_status *death)
{
    checkpoints_on_death(&self->checkpoints, death);
    indexes_free(&self->recovery.retracted);
    self->report.on_purpose = self->undo == UNDO_SWAPPING;
    self->unproven = death->has_checkpoint;
    self->undo = UNDO_NONE;
    self->files.is_waiting = false;
    self->overlay = REPLAY_OVERLAY_DOWN;
    self->variables.state = LESSER(self->variables.state, VARIABLES_WANTED);
    if (!death->has_checkpoint)
        self->events->comms_lost(self->context, SLICE("[]"));
}

uint32_t crash_handler_choose(void *session)
{
    struct session *self = session;
    /* A restored worker that dies by itself would do so each time. */
    if (self->phase != SESSION_OPEN || recovery_is_running(&self->recovery) ||
        self->recovery.from_checkpoint || (self->unproven && self->undo == UNDO_NONE))
        checkpoints_drop_from(&self->checkpoints, 0);
    return checkpoints_choose(&self->checkpoints);
}

void crash_handler_on_died(void *session, const struct exit_status *death)
{
    struct session *self = session;
    AUTO_BUFFER struct buffer cause = {0};
    exit_status_describe(death, &(struct crash_site){SLICE(""), SLICE(""), self->policy}, &cause);
    if (self->phase == SESSION_STARTING) {
        self->events->finished(self->context, buffer_string(&cause));
        return;
    }
    if (self->job && self->attempt.stage == STAGE_FLUSHING)
        job_end_flushed(self);
    bool recovering = recovery_is_running(&self->recovery);
    bool cancelled = recovering && self->attempt.stage == STAGE_CANCELLED;
    timeout_end(&self->timeout);
    bool was_catching_up = self->recovery.from_checkpoint;
    bool planned = self->undo == UNDO_SWAPPING;
    bool step_left_out = recovery_on_death(&self->recovery, death);
    forget_process(self, death);

    bool fatal = self->job && !cancelled && !step_left_out && !spare_job(self, death) &&
                 (job_is_running(self) || recovering || !death->was_ready);
    if (was_catching_up) {
        buffer_printf(&self->notices,
                      "The checkpoint could not take over, so saved values and replay stand in. ");
    } else if (!recovering && !planned && death->was_ready &&
               !(fatal && job_shows_notices(self->job))) {
        buffer_clear(&self->notices);
        buffer_printf(&self->notices, "Since the last cell, %s. ", buffer_string(&cause));
    }
    if (fatal)
        give_up_job(self, death);
    job_advance_soon(self);
}
