#include "kernel/session/sandbox_events.h"

#include "kernel/session/session_state.h"
#include "kernel/session/worker_messages.h"

static void on_unfit_output(void *context, uint32_t id, const char *reason)
{
    struct session *self = context;
    AUTO_FREE char *text = alloc_format("An output was dropped: %s.", reason);
    if (!recovery_is_running(&self->recovery))
        sink_notify(&self->sink, id, text);
}

static void on_step_taken(void *context, enum sandbox_step step)
{
    struct session *self = context;
    struct jobs *jobs = &self->jobs;
    if (recovery_is_running(&self->recovery) && step >= STEP_RAISE_OVERLAY) {
        recovery_on_overlay_moved(&self->recovery);
    } else if (step == STEP_LOWER_OVERLAY) {
        jobs->overlay = OVERLAY_DOWN;
        jobs_advance_soon(jobs);
    } else if (step == STEP_FLUSH) {
        jobs_on_flushed(jobs);
    } else if ((step >= STEP_TAKE_BACK && step <= STEP_IMPORT) ||
               (step == STEP_REVIEW && self->undo.files.is_waiting)) {
        if (step == STEP_REVIEW)
            changes_magic_append_reply(self->process.ops->answer(self->process.sandbox),
                                       &jobs->attempt.reply);
        file_undo_on_step_taken(&self->undo.files, &self->process);
        jobs_advance_soon(jobs);
    } else if (step != STEP_REVIEW) {
        jobs_on_refreshed(jobs);
    } else if (jobs_is_running(jobs) && self->process.state == PROCESS_READY) {
        changes_magic_on_step_taken(&jobs->attempt.review);
    }
}

static uint32_t choose_checkpoint(void *context)
{
    struct session *self = context;
    /* A restored worker that dies by itself would do so each time. */
    if (!session_is_open(self) || recovery_is_running(&self->recovery) ||
        self->recovery.from_checkpoint || (self->unproven && self->undo.stage == UNDO_NONE))
        checkpoints_drop_from(&self->checkpoints, 0);
    else if (jobs_is_running(&self->jobs) && !strcmp(self->jobs.job->type, "comm_msg"))
        self->lost_callbacks = undo_take_back_callbacks(&self->undo);
    return checkpoints_choose(&self->checkpoints);
}

static bool take_owed_step(void *context)
{
    struct session *self = context;
    return file_undo_proceed(&self->undo.files, &self->process);
}

static void forget_worker(struct session *self, const struct exit_status *death)
{
    checkpoints_on_death(&self->checkpoints, death);
    indexes_free(&self->recovery.retracted);
    self->report.on_purpose = self->undo.stage == UNDO_SWAPPING;
    self->unproven = death->has_checkpoint;
    self->undo.stage = UNDO_NONE;
    self->undo.files.is_waiting = false;
    self->variables.stage = LESSER(self->variables.stage, VARIABLES_WANTED);
    self->is_stopped = false;
    self->jobs.events->life(self->jobs.context, false);
    if (!death->has_checkpoint)
        self->jobs.events->comms_lost(self->jobs.context, SLICE("[]"));
}

static void on_died(void *context, const struct exit_status *death)
{
    struct session *self = context;
    struct jobs *jobs = &self->jobs;
    AUTO_BUFFER cause = {0};
    exit_status_describe(death, &(struct crash_site){SLICE(""), SLICE(""), jobs->policy}, &cause);
    if (!self->was_ready && !jobs->is_closing && self->may_load_dump &&
        death->cause == DEATH_EXITED) {
        log_line("this fork starts from saved values, since its parent's memory did not load");
        self->may_load_dump = false;
        process_start(&self->process);
        return;
    }
    if (!self->was_ready && !jobs->is_closing) {
        jobs->events->finished(jobs->context, buffer_string(&cause));
        return;
    }
    jobs_fail_beside(jobs, buffer_string(&cause));
    jobs_conclude(jobs);
    timeout_end(&self->timeout);
    struct crash crash = {death,
                          jobs->state,
                          &self->timeout,
                          jobs->attempt.retried,
                          self->undo.stage == UNDO_SWAPPING,
                          recovery_is_running(&self->recovery),
                          self->recovery.from_checkpoint,
                          false};
    crash.step_is_blamed = recovery_on_death(&self->recovery, death);
    forget_worker(self, death);
    enum crash_action action = crash_handler_decide(&crash);
    bool fails = action == CRASH_FAIL_JOB;
    crash_handler_note(&crash, fails && job_shows_notices(jobs->job), buffer_string(&cause),
                       &self->notices);
    if (self->lost_callbacks)
        buffer_printf(
            &self->notices,
            "Variables that widgets had changed just before are set back; files are not. ");
    if (self->had_company && fails)
        buffer_printf(&self->notices, "What widgets changed while that cell ran is set back with "
                                      "it, as are the files and settings of other subshells. ");
    self->lost_callbacks = self->had_company = false;
    if (fails)
        recovery_want_none(&self->recovery);
    jobs_on_crash(jobs, action, death);
    if (fails && !death->has_checkpoint) {
        recovery_start_over(&self->recovery); /* the history may have had its first event */
        /* Not after every death, or a worker that dies by itself would be restarted for ever. */
        if (death->was_ready && session_is_open(self))
            process_start(&self->process);
    }
    jobs_advance_soon(jobs);
}

const struct process_events SANDBOX_EVENTS = {worker_messages_take, on_unfit_output,
                                              on_step_taken,        on_died,
                                              choose_checkpoint,    take_owed_step};
