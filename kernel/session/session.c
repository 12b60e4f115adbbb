#include "kernel/session/session.h"

#include "kernel/context/overview.h"
#include "kernel/session/next_step.h"
#include "kernel/session/sandbox_events.h"
#include "kernel/session/session_state.h"
#include "kernel/session/worker_messages.h"
#include "sandbox/policy/ipython_dir.h"

/* Jupyter's manager sends SIGTERM after 2.5 s. */
#define FINISH_PATIENCE (2 * SECOND)
/* A worker that a task or a thread keeps busy is not waited for. */
#define VARIABLES_PATIENCE (2 * SECOND)

static void on_unresponsive(void *context)
{
    struct session *self = context;
    if (self->jobs.job)
        sink_notify(&self->sink, self->jobs.job->id,
                    "This cell is not responding to the interrupt. Interrupt again to stop it by "
                    "force; your earlier variables will be restored.");
}

static void on_deadline(void *process)
{
    process_kill(process);
}

struct session *session_new(struct clock *clock, const struct sandbox_ops *ops,
                            struct sandbox *sandbox, struct journal *journal,
                            const struct policy *policy, const struct session_events *events,
                            void *context)
{
    struct session *self = alloc_zeroed(sizeof *self);
    struct process *process = &self->process;
    *self = (struct session){
        .clock = clock,
        .journal = journal,
        .may_load_dump = journal->was_paused && !journal->is_paused,
        .jobs = {policy,
                 events,
                 context,
                 process,
                 &self->timeout,
                 &self->sink,
                 &self->recovery,
                 &self->undo,
                 {journal, &self->undo, &self->sink, .counter = journal->history.next_count},
                 .advance = {.callback = next_step_take, .context = self}},
        .process = {clock, ops, sandbox, &SANDBOX_EVENTS, .context = self},
        .timeout = {process, on_unresponsive, .context = self},
        .sink = {policy, events->text, events->publish, events->news, .context = context},
        .recovery = {process, &self->timeout, journal, &self->report, &self->checkpoints,
                     .limit = policy->limits[LIMIT_TIMEOUT]},
        .checkpoints = {policy, &journal->history, .process = process},
        .undo = {policy, &journal->history, &self->recovery, .variables = &self->variables,
                 .files.mark = journal->pause.mark},
        .idle = {.callback = next_step_on_idle, .context = self},
        .deadline = {.callback = on_deadline, .context = process},
        .listing = {.callback = worker_messages_end_listing, .context = self},
    };
    recovery_start_over(&self->recovery);
    ipython_dir_tell_if_left_out(policy, &self->notices);
    bool was_killed = journal->resumed && !journal->was_paused;
    if (was_killed)
        buffer_printf(&self->notices, "The kernel was killed, and goes on from where it was. ");
    if (was_killed && (policy->files == FILES_SCRATCH || policy->files == FILES_NONE))
        buffer_printf(&self->notices, "What cells had written to the working folder is gone. ");
    process_start(process);
    return self;
}

void session_free(struct session *self)
{
    if (!self)
        return;
    struct timer *timers[] = {&self->idle, &self->deadline, &self->listing};
    for (size_t i = 0; i < COUNT_OF(timers); i++)
        self->clock->stop(self->clock, timers[i]);
    timeout_end(&self->timeout);
    jobs_free(&self->jobs);
    process_free(&self->process);
    recovery_free(&self->recovery);
    redo_clear(&self->undo.redo);
    file_undo_free(&self->undo.files);
    buffer_free(&self->variables.values);
    checkpoints_free(&self->checkpoints);
    restore_report_free(&self->report);
    sink_free(&self->sink);
    passwords_free(&self->passwords);
    buffer_free(&self->notices);
    free(self);
}

enum session_state session_state(const struct session *self)
{
    return self->jobs.state;
}

uint32_t session_count_for(const struct session *self, const struct job *job)
{
    return recorder_count_for(&self->jobs.recorder, job);
}

struct job *session_job(const struct session *self)
{
    return self->jobs.job;
}

bool session_has_room_beside(const struct session *self, enum job_place place)
{
    const struct jobs *jobs = &self->jobs;
    if (!jobs_is_running(jobs) || self->process.state != PROCESS_READY || !self->timeout.started ||
        jobs->beside.count == PROCESS_MAX_BESIDE || jobs->is_closing)
        return false;
    if (place == PLACE_LOOP)
        return jobs->state == SESSION_AWAITING;
    /* A failure that is rolled back could not wait for the others. */
    return !jobs->policy->rollback && !prerequisites_rerun(&jobs->attempt.prerequisites) &&
           (jobs->job->place || (jobs->job->kind == JOB_EXECUTE && !jobs->job->is_introspection));
}

static void keep_history_within_bounds(struct session *self)
{
    if (self->journal->history.size < HISTORY_MAX_SIZE || self->recovery.from_checkpoint ||
        self->recovery.retracted.count)
        return;
    checkpoints_note_restored(&self->checkpoints);
    checkpoints_drop_snapshots(&self->checkpoints);
    last_error_free(&self->jobs.last_error);
    self->variables.since = 0;
    restore_report_free(&self->report);
    recovery_want_none(&self->recovery);
    undo_forget_redo(&self->undo);
    journal_keep_within_bounds(self->journal);
}

void session_submit(struct session *self, struct job *job)
{
    if (self->jobs.state == SESSION_IDLE) {
        bool of_comm = !strncmp(job->type, "comm_", 5);
        self->had_company = false;
        self->checkpoints.traffic += of_comm;
        self->checkpoints.called_back |= of_comm;
        keep_history_within_bounds(self);
        if (job->kind == JOB_EXECUTE && session_is_open(self))
            recorder_note_deleted_cells(&self->jobs.recorder, job);
    }
    jobs_submit(&self->jobs, job);
}

bool session_list_variables(struct session *self)
{
    const struct job *job = self->jobs.job;
    if ((job && job->kind == JOB_EXECUTE) || !session_is_open(self) ||
        (self->variables.stage == VARIABLES_REQUESTED && !self->listing.running))
        return false;
    if (!self->listing.running)
        self->clock->start(self->clock, &self->listing, VARIABLES_PATIENCE);
    self->variables.stage = GREATER(self->variables.stage, VARIABLES_WANTED);
    jobs_advance_soon(&self->jobs);
    return true;
}

void session_append_context(const struct session *self, const struct context_options *options,
                            struct buffer *text, struct buffer *json)
{
    const struct jobs *jobs = &self->jobs;
    bool is_shown = job_shows_notices(jobs->job) && !jobs->recorder.recorded;
    struct event running = {0};
    if (is_shown)
        running = (struct event){
            .count = jobs->recorder.count, .code = jobs->job->code, .cell = jobs->job->cell};
    struct context_sources sources = session_list_sources(self, is_shown ? &running : NULL);
    context_append(&sources, options, text, json);
}

json_t *session_make_overview(const struct session *self)
{
    json_t *overview = overview_make(&self->journal->history);
    json_object_update_new(overview, json_pack("{s:I, s:I, s:b}", "memory",
                                               (json_int_t)self->checkpoints.memory, "memory_limit",
                                               (json_int_t)self->jobs.policy->limits[LIMIT_MEMORY],
                                               "can_redo", self->undo.redo.count != 0));
    return overview;
}

void session_answer(struct session *self, struct slice value)
{
    struct attempt *attempt = &self->jobs.attempt;
    if (prompts_answer(&attempt->prompts, &self->passwords, value))
        changes_magic_on_answer(&attempt->review, value);
}

bool session_debug(struct session *self, enum frame_type type, struct slice payload)
{
    self->is_wanted = self->process.state != PROCESS_READY;
    if (self->is_wanted)
        jobs_advance_soon(&self->jobs);
    else
        self->process.ops->send(self->process.sandbox, type, 0, payload);
    return !self->is_wanted;
}

void session_stop_clock(struct session *self, bool is_stopped)
{
    bool has_changed = self->is_stopped != is_stopped;
    self->is_stopped = is_stopped;
    if (!has_changed || !jobs_is_running(&self->jobs) || self->timeout.pressure == PRESSURE_FORCED)
        return;
    if (is_stopped)
        timeout_pause(&self->timeout);
    else if (self->jobs.attempt.prompts.open == PROMPT_NONE)
        timeout_resume(&self->timeout);
}

void session_interrupt(struct session *self)
{
    jobs_interrupt(&self->jobs);
}

void session_pause(struct session *self, bool paused)
{
    self->process.ops->pause(self->process.sandbox, paused && !self->jobs.is_closing);
}

void session_finish(struct session *self)
{
    if (self->jobs.is_closing)
        return;
    self->jobs.is_closing = true;
    session_pause(self, false);
    /* At a pause too, since exit handlers would remove files that the session is to go on with. */
    if (recovery_is_running(&self->recovery) || self->process.state != PROCESS_READY ||
        self->journal->is_paused)
        process_kill(&self->process);
    self->recovery.abandoned = true; /* so that no step is blamed for that */
    if (self->journal->history.epoch < self->journal->history.count && !self->journal->is_paused)
        journal_record(self->journal, &(struct event){.kind = EVENT_CLEAN});
    if (jobs_is_running(&self->jobs))
        timeout_interrupt(&self->timeout);
    process_finish(&self->process);
    self->clock->start(self->clock, &self->deadline, FINISH_PATIENCE);
    jobs_advance_soon(&self->jobs);
}
