#include "kernel/session/session.h"

#include "common/json/jsontext.h"
#include "kernel/context/overview.h"
#include "kernel/journal/kernel_events.h"
#include "kernel/output/denied_paths.h"
#include "kernel/output/summary.h"
#include "kernel/session/jobs.h"
#include "kernel/session/magics.h"
#include "sandbox/policy/ipython_dir.h"

/* Jupyter's manager sends SIGTERM after 2.5 s. */
#define FINISH_PATIENCE (2 * SECOND)
/* A worker that a task or a thread keeps busy is not waited for. */
#define VARIABLES_PATIENCE (2 * SECOND)
#define IDLE_TIME (200 * MSEC)

struct session {
    struct clock *clock;
    struct journal *journal;
    struct jobs jobs;
    struct process process;
    struct timeout timeout;
    struct sink sink;
    struct recovery recovery;
    struct checkpoints checkpoints;
    struct undo undo;
    struct variables variables;
    struct passwords passwords;
    bool was_ready;     /* the first worker has come up */
    bool may_load_dump; /* that one is a fork's, in its first sandbox */
    bool unproven;      /* the worker comes from a checkpoint, and has not yet taken up a request */
    bool lost_callbacks; /* with the death that is about to be reported */
    bool had_company;    /* code of the user's has run beside the job */
    bool is_wanted;      /* for the debugger, though there may be no job */
    bool is_stopped;     /* in the debugger */
    struct timer idle, deadline, listing;
    /* What the next cell has to be told. */
    struct buffer notices;
    struct restore_report report;
};

static bool is_open(const struct session *self)
{
    return self->was_ready && !self->jobs.is_closing;
}

/* The next step */

static void begin_pass(struct session *self)
{
    AUTO_BUFFER forecast = {0};
    recovery_begin(&self->recovery, self->jobs.recorder.counter);
    summary_forecast(&self->journal->history, &self->recovery.plan, &forecast);
    sink_tell_news(&self->sink, SLICE("Bringing your variables back takes a moment."), &forecast);
}

static void on_idle(void *context)
{
    struct session *self = context;
    if (self->jobs.state == SESSION_IDLE && !recovery_is_running(&self->recovery) &&
        !self->recovery.owed && is_open(self) && self->process.state == PROCESS_READY)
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

/* Takes the next step towards running the job, or towards being ready for one. */
static void advance(void *context)
{
    struct session *self = context;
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
    } else if (is_restoring || jobs->state > SESSION_CANCELLED) {
        return;
    } else if (jobs->state == SESSION_CANCELLED) {
        recovery_want_none(&self->recovery);
        jobs_fail(jobs, "KeyboardInterrupt",
                  "interrupted while earlier cells were being re-run, so this cell did not run.\n"
                  "The next cell that needs their variables tries again.");
    } else if (self->process.state == PROCESS_READY) {
        prepare(self);
    } else if (self->process.state == PROCESS_DOWN && (jobs->job || self->is_wanted)) {
        self->is_wanted = false;
        process_start(&self->process);
    }
}

/* The worker's messages */

static void on_ready(struct session *self, struct slice info)
{
    struct jobs *jobs = &self->jobs;
    if (!self->was_ready && !jobs->is_closing) {
        self->was_ready = true;
        self->journal->is_paused = false;
        if (self->journal->was_paused)
            self->journal->remove(self->journal->exported);
        if (self->may_load_dump && jsontext_member(info, "comms").size)
            recovery_start_from_dump(&self->recovery, &self->journal->pause.waiting);
        jobs->events->ready(jobs->context, info);
    } else if (self->recovery.from_checkpoint) {
        jobs->events->comms_lost(jobs->context, jsontext_member(info, "comms"));
    }
    self->is_wanted = false;
    jobs->events->life(jobs->context, true);
    jobs_advance_soon(jobs);
}

/* Once the job's own code starts, all that it needs has been restored. */
static void on_started(struct session *self, struct slice file_name)
{
    const struct job *job = self->jobs.job;
    AUTO_BUFFER text = {0};
    buffer_set(&self->jobs.attempt.file_name, file_name);
    if (self->timeout.started)
        return;
    timeout_note_start(&self->timeout);
    self->unproven = false;
    self->jobs.events->started(self->jobs.context,
                               prerequisites_rerun(&self->jobs.attempt.prerequisites));
    if (self->is_stopped)
        timeout_pause(&self->timeout);
    if (!job_shows_notices(job) || prerequisites_rerun(&self->jobs.attempt.prerequisites))
        return;
    buffer_append(&text, buffer_slice(&self->journal->notices));
    buffer_append(&text, buffer_slice(&self->notices));
    /* Those are about a death that the user has not seen, or about the journal. */
    AUTO_BUFFER headline = {0};
    if (!buffer_size(&text))
        summary_headline(&self->report, &headline);
    if (job->store_history) {
        buffer_clear(&self->journal->notices);
        buffer_clear(&self->notices);
        sink_tell_news(&self->sink, buffer_slice(&self->process.ports), &self->process.ports);
        buffer_clear(&self->process.ports);
    }
    summary_result(&self->journal->history, &self->report, &text);
    sink_tell_news(&self->sink, buffer_slice(&headline), &text);
}

static struct context_sources list_sources(const struct session *self, const struct event *running)
{
    return (struct context_sources){&self->journal->history, &self->jobs.last_error,
                                    buffer_slice(&self->variables.values), self->variables.since,
                                    running};
}

static void answer_query(struct session *self, const struct worker_message *message)
{
    struct call_result result = {0};
    if (jsontext_inside(message->values).size)
        variables_keep(&self->variables, &self->journal->history, &self->passwords,
                       message->values);
    struct context_sources sources = list_sources(self, NULL);
    magics_answer(&self->recovery, &sources, message->text, &result);
    process_return(&self->process, &result);
    buffer_free(&result.text);
}

/* One that blocks. */
static void on_call(struct session *self, const struct worker_message *message)
{
    struct attempt *attempt = &self->jobs.attempt;
    bool may_ask = jobs_is_running(&self->jobs) && attempt->review.stage == REVIEW_NONE;
    if (message->call == CALL_QUERY) {
        answer_query(self, message);
    } else if (message->call == CALL_HOLD && attempt->hold.has_begun && !attempt->hold.mark) {
        attempt->hold.is_held = true;
        jobs_advance_soon(&self->jobs);
    } else if (message->call == CALL_INPUT && may_ask && self->jobs.job->allow_stdin) {
        bool is_password = jsontext_bool(jsontext_member(message->text, "password"), false);
        prompts_ask(&attempt->prompts, is_password ? PROMPT_PASSWORD : PROMPT_PLAIN, message->text);
    } else if (message->call == CALL_TOOL && may_ask && self->jobs.job->has_tools &&
               self->jobs.overlay == OVERLAY_DOWN && self->timeout.pressure == PRESSURE_NONE) {
        /* Not after an interrupt, or calls could keep the cell's clock from ever running out. */
        prompts_ask(&attempt->prompts, PROMPT_PLAIN, message->text);
    } else if (message->call == CALL_REVIEW && may_ask &&
               !prerequisites_rerun(&attempt->prerequisites)) {
        changes_magic_begin(&attempt->review, message->text);
    } else {
        process_return_text(&self->process, SLICE("null"));
    }
}

static bool is_comm(const struct worker_message *message)
{
    return message->type == FRAME_PUBLISH && !strncmp(message->publication.type, "comm_", 5);
}

/* A replay shows no old output. Clients do have to learn of the widgets that it makes anew. */
static void take_from_pass(struct session *self, const struct worker_message *message)
{
    AUTO_BUFFER progress = {0};
    if (is_comm(message)) {
        sink_publish(&self->sink, 0, &message->publication);
    } else if (message->type == FRAME_STARTED) {
        if (self->recovery.state == RECOVERY_RUNNING && !self->timeout.started)
            summary_progress(&self->journal->history, &self->recovery.plan, self->recovery.step,
                             &progress);
        timeout_note_start(&self->timeout);
        sink_tell_news(&self->sink, SLICE("Running a slow cell again."), &progress);
    } else if (message->type == FRAME_CALL && message->call <= CALL_TOOL) {
        recovery_on_prompt(&self->recovery);
    } else if (message->type == FRAME_CALL && !message->suspends) {
        on_call(self, message);
    } else if (message->type == FRAME_DONE) {
        recovery_on_done(&self->recovery, &message->completion);
    }
    if (!recovery_is_running(&self->recovery))
        jobs_advance_soon(&self->jobs);
}

static void take_from_job(struct session *self, const struct worker_message *message)
{
    struct jobs *jobs = &self->jobs;
    bool is_running = jobs_is_running(jobs);
    bool of_job = is_running && message->request == jobs->job->id;
    if (message->type == FRAME_STDOUT || message->type == FRAME_STDERR) {
        if (is_running)
            denied_paths_find_in_text(&jobs->attempt.denials, message->text);
        sink_text(&self->sink, message->request, message->type == FRAME_STDERR, message->text);
    } else if (message->type == FRAME_PUBLISH) {
        /* The time limit's own error takes the place of the KeyboardInterrupt that it caused. */
        if (!is_running || self->timeout.pressure != PRESSURE_TIMED_OUT ||
            strcmp(message->publication.type, "error") != 0)
            sink_publish(&self->sink, message->request, &message->publication);
    } else if (message->type == FRAME_READY) {
        on_ready(self, message->text);
    } else if (message->type == FRAME_DONE || message->suspends) {
        jobs_on_done(jobs, message);
    } else if (message->type == FRAME_CALL) {
        on_call(self, message);
    } else if (message->type == FRAME_STARTED && of_job) {
        on_started(self, message->text);
    } else if (message->type == FRAME_AWAITING && of_job) {
        jobs_on_awaiting(jobs);
    }
}

/* A job that has had to wait for the fork is not charged for it. */
static void on_forked(struct session *self)
{
    if (self->jobs.state == SESSION_FORKING)
        jobs_conclude(&self->jobs);
    if (self->jobs.state == SESSION_RUNNING && !self->timeout.started &&
        self->timeout.pressure == PRESSURE_NONE)
        timeout_begin(&self->timeout, self->timeout.limit);
    jobs_advance_soon(&self->jobs);
}

static void end_listing(void *context)
{
    struct session *self = context;
    self->clock->stop(self->clock, &self->listing);
    self->jobs.events->variables_listed(self->jobs.context);
}

static void on_message(void *context, const struct worker_message *received)
{
    struct session *self = context;
    AUTO_BUFFER room = {0};
    struct worker_message message = *received;
    passwords_hide_in_message(&self->passwords, self->jobs.job && self->jobs.job->hides_passwords,
                              &message, &room);
    self->checkpoints.traffic += is_comm(&message);
    if (message.type == FRAME_FINGERPRINTS || message.type == FRAME_FORKS) {
        if (message.type == FRAME_FINGERPRINTS && is_open(self))
            kernel_events_take_fingerprints(self->journal, message.text);
        if (!checkpoints_are_busy(&self->checkpoints) && self->jobs.job &&
            self->process.state == PROCESS_READY)
            jobs_advance_soon(&self->jobs);
    } else if (message.type == FRAME_DEBUGGED) {
        self->jobs.events->debugged(self->jobs.context, message.text);
    } else if (message.type == FRAME_DONE && message.request == PROCESS_VARIABLES_REQUEST) {
        self->variables.stage = VARIABLES_IDLE;
        variables_keep(&self->variables, &self->journal->history, &self->passwords,
                       jsontext_member(message.completion.reply, "values"));
        end_listing(self);
    } else if (jobs_take_from_beside(&self->jobs, &message)) {
        const struct job *job = beside_find(&self->jobs.beside, message.request);
        self->had_company |= job && job->kind != JOB_LOOKUP;
    } else if (checkpoints_take_answer(&self->checkpoints, &message)) {
        on_forked(self);
    } else if (recovery_is_running(&self->recovery)) {
        take_from_pass(self, &message);
    } else {
        take_from_job(self, &message);
    }
}

/* The sandbox's other events */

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
    if (!is_open(self) || recovery_is_running(&self->recovery) || self->recovery.from_checkpoint ||
        (self->unproven && self->undo.stage == UNDO_NONE))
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
        if (death->was_ready && is_open(self))
            process_start(&self->process);
    }
    jobs_advance_soon(jobs);
}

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

/* The client's events */

struct session *session_new(struct clock *clock, const struct sandbox_ops *ops,
                            struct sandbox *sandbox, struct journal *journal,
                            const struct policy *policy, const struct session_events *events,
                            void *context)
{
    static const struct process_events handlers = {on_message, on_unfit_output,   on_step_taken,
                                                   on_died,    choose_checkpoint, take_owed_step};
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
                 .advance = {.callback = advance, .context = self}},
        .process = {clock, ops, sandbox, &handlers, .context = self},
        .timeout = {process, on_unresponsive, .context = self},
        .sink = {policy, events->text, events->publish, events->news, .context = context},
        .recovery = {process, &self->timeout, journal, &self->report, &self->checkpoints,
                     .limit = policy->limits[LIMIT_TIMEOUT]},
        .checkpoints = {policy, &journal->history, .process = process},
        .undo = {policy, &journal->history, &self->recovery, .variables = &self->variables,
                 .files.mark = journal->pause.mark},
        .idle = {.callback = on_idle, .context = self},
        .deadline = {.callback = on_deadline, .context = process},
        .listing = {.callback = end_listing, .context = self},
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
        if (job->kind == JOB_EXECUTE && is_open(self))
            recorder_note_deleted_cells(&self->jobs.recorder, job);
    }
    jobs_submit(&self->jobs, job);
}

bool session_list_variables(struct session *self)
{
    const struct job *job = self->jobs.job;
    if ((job && job->kind == JOB_EXECUTE) || !is_open(self) ||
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
    struct context_sources sources = list_sources(self, is_shown ? &running : NULL);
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
