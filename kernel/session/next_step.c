#include "kernel/session/next_step.h"

#include "kernel/magics/magics.h"
#include "kernel/output/summary.h"
#include "kernel/session/session_state.h"

#define IDLE_TIME (200 * MSEC)

static void begin_pass(struct session *self)
{
    AUTO_BUFFER forecast = {0};
    recovery_begin(&self->recovery, self->jobs.recorder.counter);
    summary_forecast(&self->journal->history, &self->recovery.plan, &forecast);
    sink_tell_news(&self->sink, SLICE("Bringing your variables back takes a moment."), &forecast);
}

void next_step_on_idle(void *session)
{
    struct session *self = session;
    if (self->jobs.state == SESSION_IDLE && !recovery_is_running(&self->recovery) &&
        !self->recovery.owed && session_is_open(self) && self->process.state == PROCESS_READY)
        checkpoints_fork(&self->checkpoints, URGENCY_WHEN_IDLE);
}

static void restore_or_run(struct session *self)
{
    const struct job *job = self->jobs.job;
    const struct recovery *recovery = &self->recovery;
    bool restores = job && recovery->owed && (job->kind != JOB_OTHER || !recovery->is_first);
    if (!recovery->owed)
        checkpoints_fork(&self->checkpoints,
                         job && job->kind == JOB_EXECUTE ? URGENCY_BEFORE_CELL : URGENCY_NOW);
    /* What a fork is writing has to be there, and not beneath the replay overlay. */
    if ((restores || prerequisites_is_healing(&self->jobs.attempt.prerequisites)) &&
        checkpoints_are_busy(&self->checkpoints))
        return;
    if (restores)
        begin_pass(self);
    else if (job)
        jobs_run(&self->jobs);
    else if (checkpoints_await_idle(&self->checkpoints))
        self->clock->start(self->clock, &self->idle, IDLE_TIME);
}

/* For a worker that is ready, with no job or with one that waits. */
static void prepare(struct session *self)
{
    struct jobs *jobs = &self->jobs;
    struct attempt *attempt = &jobs->attempt;
    if (file_undo_proceed(&self->undo.files, &self->process))
        return;
    if (self->undo.stage == UNDO_OWED) {
        undo_carry_out(&self->undo);
        jobs_advance_soon(jobs);
        return;
    }
    if (self->recovery.from_checkpoint) {
        begin_pass(self);
        return;
    }
    variables_request(&self->variables, &self->process);
    if (jobs->job && jobs->job->kind == JOB_REVIEW) {
        jobs_serve_review(jobs);
    } else if (jobs->job && jobs->job->kind >= JOB_PAUSE) {
        jobs_serve_pausing(jobs);
    } else if (jobs->job && jobs->job->kind >= JOB_REWIND) {
        jobs_serve_rewind_or_reuse(jobs);
    } else if (!attempt->is_commanded) {
        restore_or_run(self);
    } else if (magics_obey(&self->undo, &attempt->prerequisites, &attempt->hold,
                           buffer_slice(&attempt->command), &attempt->command_result)) {
        attempt->is_commanded = false;
        jobs_advance_soon(jobs);
    }
}

/* It gives up the state, and so waits for no fork of that, and for no take-over. */
static bool may_roll_back(const struct session *self)
{
    const struct jobs *jobs = &self->jobs;
    return jobs->state == SESSION_WAITING && jobs->job->rollback.size && !jobs->attempt.line &&
           (self->process.state == PROCESS_READY || self->process.is_woken) &&
           (self->recovery.from_checkpoint || !recovery_is_running(&self->recovery)) &&
           self->undo.files.done == self->undo.files.count && self->undo.stage == UNDO_NONE;
}

static void fail_cancelled(struct jobs *jobs)
{
    struct slice words = buffer_slice(&jobs->attempt.command);
    struct slice verb = {0};
    slice_take_until(&words, ' ', &verb);
    bool has_acted = slice_is_among(verb, "undo redo rollback") && !jobs->attempt.is_commanded &&
                     jobs->attempt.command_result.kind != RESULT_ERROR;
    AUTO_FREE char *after =
        alloc_format("interrupted after the %.*s had taken effect. Nothing after its line has run.",
                     SLICE_ARGS(verb));
    jobs_fail(jobs, "KeyboardInterrupt",
              has_acted ? after
                        : "interrupted while earlier cells were being re-run, so this cell did not "
                          "run.\nThe next cell that needs their variables tries again.");
}

void next_step_take(void *session)
{
    struct session *self = session;
    struct jobs *jobs = &self->jobs;
    bool is_restoring = recovery_is_running(&self->recovery);
    if (jobs->is_closing) {
        if (jobs->state == SESSION_WAITING || jobs->state == SESSION_CANCELLED)
            jobs_fail(jobs, "KernelShutDown",
                      "the kernel was shut down before this request could run.");
        if (self->process.state == PROCESS_DOWN)
            jobs->events->finished(jobs->context, NULL);
    } else if (jobs->overlay != OVERLAY_DOWN && !jobs_is_running(jobs)) {
        if (jobs->overlay == OVERLAY_UP)
            process_take_step(&self->process, STEP_LOWER_OVERLAY, NULL);
        jobs->overlay = OVERLAY_LOWERING;
    } else if (may_roll_back(self)) {
        jobs_serve_rollback(jobs);
    } else if (is_restoring || jobs->state > SESSION_CANCELLED) {
        return;
    } else if (jobs->state == SESSION_CANCELLED) {
        recovery_want_none(&self->recovery);
        fail_cancelled(jobs);
    } else if (self->process.state == PROCESS_READY) {
        prepare(self);
    } else if (self->process.state == PROCESS_DOWN && (jobs->job || self->is_wanted)) {
        self->is_wanted = false;
        process_start(&self->process);
    }
}
