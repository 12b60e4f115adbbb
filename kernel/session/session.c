#include "common/json/jsontext.h"
#include "kernel/journal/kernel_events.h"
#include "kernel/output/denied_paths.h"
#include "kernel/output/summary.h"
#include "kernel/session/internal.h"

#include <stdlib.h>
#include <string.h>

/* Jupyter's manager sends SIGTERM after 2.5 s. */
#define FINISH_PATIENCE (2 * SECOND)
#define IDLE_TIME (200 * MSEC)
#define MAX_QUESTION_SIZE (16 * KIB)

static void begin_pass(struct session *self)
{
    AUTO_BUFFER struct buffer forecast = {0};
    recovery_begin(&self->recovery, self->counter);
    summary_forecast(self->history, &self->recovery.plan, &forecast);
    job_notify(self, &forecast);
}

static void finish_up(struct session *self)
{
    if (self->job && !job_has_begun(self))
        job_fail(self, "KernelShutDown", "the kernel was shut down before this request could run.");
    if (process_state(self->process) == PROCESS_DOWN)
        self->events->finished(self->context, NULL);
}

static void fail_cancelled_job(struct session *self)
{
    recovery_want_none(&self->recovery);
    job_fail(self, "KeyboardInterrupt",
             "interrupted while earlier cells were being re-run, so this cell did not run.\n"
             "The next cell that needs their variables tries again.");
}

static void on_idle(void *context)
{
    struct session *self = context;
    if (!self->job && !recovery_is_running(&self->recovery) && !self->recovery.owed &&
        self->phase == SESSION_OPEN && process_state(self->process) == PROCESS_READY)
        checkpoints_fork(&self->checkpoints, URGENCY_WHEN_IDLE);
}

/* For an interpreter that is ready, with no job or with one that waits. */
static void prepare(struct session *self)
{
    const struct job *job = self->job;
    const struct recovery *recovery = &self->recovery;
    if (file_undo_proceed(&self->files, self->process))
        return;
    if (self->undo == UNDO_OWED) {
        undo_carry_out(self);
        return;
    }
    if (!recovery->from_checkpoint)
        variables_order(self);
    if (!recovery->from_checkpoint && job && job->kind >= JOB_REWIND) {
        undo_serve(self);
        return;
    }
    if (recovery->from_checkpoint) {
        begin_pass(self);
        return;
    }
    if (job && self->attempt.is_commanded) {
        if (prerequisites_obey(self))
            job_advance_soon(self);
        return;
    }
    bool restores = job && recovery->owed && (job->kind != JOB_OTHER || !recovery->is_first);
    if (!recovery->owed)
        checkpoints_fork(&self->checkpoints,
                         job && job->kind == JOB_EXECUTE ? URGENCY_BEFORE_CELL : URGENCY_NOW);
    /* What a fork is writing has to be there, and not beneath the replay overlay. */
    if ((restores || job_is_healing(self)) && checkpoints_are_busy(&self->checkpoints))
        return;
    if (restores)
        begin_pass(self);
    else if (job)
        job_run(self);
    else if (checkpoints_await_idle(&self->checkpoints))
        loop_start_timer(self->loop, &self->idle, IDLE_TIME);
}

static void lower_overlay(struct session *self)
{
    if (self->overlay == REPLAY_OVERLAY_UP)
        process_take_step(self->process, STEP_LOWER_OVERLAY, NULL);
    self->overlay = REPLAY_OVERLAY_LOWERING;
}

/* Takes the next step towards running the job, or towards being ready for one. */
static void advance(void *context)
{
    struct session *self = context;
    enum process_state state = process_state(self->process);
    bool busy = recovery_is_running(&self->recovery);
    if (self->phase == SESSION_FINISHING)
        finish_up(self);
    else if (self->overlay != REPLAY_OVERLAY_DOWN && !job_is_running(self))
        lower_overlay(self);
    else if (self->job && self->attempt.stage == STAGE_CANCELLED && !busy)
        fail_cancelled_job(self);
    else if (busy || (self->job && self->attempt.stage != STAGE_WAITING))
        return;
    else if (state == PROCESS_READY)
        prepare(self);
    else if (state == PROCESS_DOWN && self->job)
        process_start(self->process);
}

/* The interpreter's events */

static void on_ready(struct session *self, struct slice info)
{
    if (self->phase == SESSION_STARTING) {
        self->phase = SESSION_OPEN;
        self->events->ready(self->context, info);
    } else if (self->recovery.from_checkpoint) {
        self->events->comms_lost(self->context, jsontext_member(info, "comms"));
    }
    job_advance_soon(self);
}

/* Once the job's own code starts, all that it needs has been restored. */
static void show_notices(struct session *self)
{
    if (!job_shows_notices(self->job) || job_current_rerun(self))
        return;
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, buffer_slice(&self->journal->notices));
    buffer_append(&text, buffer_slice(&self->notices));
    if (self->job->store_history) {
        buffer_clear(&self->journal->notices);
        buffer_clear(&self->notices);
    }
    summary_result(self->history, &self->report, &text);
    job_notify(self, &text);
}

/* Returns false if the prompt is for the user. */
static bool answer_magics(struct session *self, struct slice content)
{
    struct slice member = jsontext_member(content, "redoubt");
    if (!member.size)
        return false;
    json_auto_t *question =
        json_loadb(member.data, slice_head(member, MAX_QUESTION_SIZE).size, JSON_DECODE_ANY, NULL);
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer answer = {0};
    if (jsontext_inside(jsontext_member(content, "values")).size)
        variables_keep(self, jsontext_member(content, "values"));
    struct slice words =
        json_is_string(question) ? slice_of(json_string_value(question)) : SLICE("");
    if (!recovery_is_running(&self->recovery) && slice_skip(&words, "changes\n")) {
        review_begin(self, words);
        return true;
    }
    if (json_is_string(question) && !recovery_is_running(&self->recovery))
        magics_answer(self, words, &text);
    jsontext_append_string(&answer, buffer_slice(&text));
    process_answer(self->process, buffer_slice(&answer));
    return true;
}

static void on_prompt(struct session *self, struct slice content)
{
    if (!job_is_running(self) || !self->job->allow_stdin ||
        self->attempt.review.stage != REVIEW_NONE) {
        process_answer(self->process, SLICE("null"));
        return;
    }
    bool password = jsontext_bool(jsontext_member(content, "password"), false);
    self->attempt.has_left_prompt |= self->attempt.prompt != PROMPT_NONE;
    self->attempt.prompt = password ? PROMPT_PASSWORD : PROMPT_PLAIN;
    timeout_pause(&self->timeout);
    self->events->prompt(self->context, content);
}

static void on_publication(struct session *self, const struct worker_message *message)
{
    /* The time limit's own error takes the place of the KeyboardInterrupt that it caused. */
    if (!job_is_running(self) || self->timeout.pressure != PRESSURE_TIMED_OUT ||
        strcmp(message->publication.type, "error") != 0)
        sink_publish(&self->sink, message->request, &message->publication);
}

static void on_step_started(struct session *self)
{
    AUTO_BUFFER struct buffer progress = {0};
    if (self->recovery.state == RECOVERY_RUNNING && !self->timeout.started)
        summary_progress(self->history, &self->recovery.plan, self->recovery.step, &progress);
    timeout_note_start(&self->timeout);
    job_notify(self, &progress);
}

static bool is_comm(const struct worker_message *message)
{
    return message->type == FRAME_PUBLISH && !strncmp(message->publication.type, "comm_", 5);
}

/* A job that has had to wait for the fork is not charged for it. */
static void on_forked(struct session *self)
{
    if (self->forking.running)
        job_end_flushed(self);
    if (job_is_running(self) && !self->timeout.started && !self->attempt.refreshing &&
        self->timeout.pressure == PRESSURE_NONE)
        timeout_begin(&self->timeout, self->timeout.limit);
    job_advance_soon(self);
}

/* A replay shows no old output. Clients do have to learn of the widgets that it makes anew. */
static void on_replay_message(struct session *self, const struct worker_message *message)
{
    if (is_comm(message))
        sink_publish(&self->sink, 0, &message->publication);
    else if (message->type == FRAME_STARTED)
        on_step_started(self);
    else if (message->type == FRAME_PROMPT)
        recovery_on_prompt(&self->recovery);
    else if (message->type == FRAME_DONE)
        recovery_on_done(&self->recovery, &message->completion);
    if (!recovery_is_running(&self->recovery))
        job_advance_soon(self);
}

static void on_news_of_forks(struct session *self, const struct worker_message *message)
{
    if (message->type == FRAME_FINGERPRINTS && self->phase == SESSION_OPEN)
        kernel_events_take_fingerprints(self->journal, message->text);
    if (!checkpoints_are_busy(&self->checkpoints) && self->job &&
        process_state(self->process) == PROCESS_READY)
        job_advance_soon(self);
}

static void hide_passwords(const struct session *self, struct worker_message *message,
                           struct buffer *room)
{
    const struct passwords *passwords = &self->passwords;
    bool in_all = self->job && self->job->hides_passwords;
    struct publication *publication = &message->publication;
    if (message->type == FRAME_STDERR || (message->type == FRAME_STDOUT && in_all))
        message->text = passwords_hide(passwords, message->text, room);
    else if (message->type == FRAME_PUBLISH && (in_all || !strcmp(publication->type, "error")))
        publication->content = passwords_hide_in_json(passwords, publication->content, room);
    else if (message->type == FRAME_DONE && (in_all || message->completion.failed))
        message->completion.reply =
            passwords_hide_in_json(passwords, message->completion.reply, room);
}

static void take_message(struct session *self, const struct worker_message *message)
{
    bool of_job = job_is_running(self) && message->request == self->job->id;
    if (message->type == FRAME_FINGERPRINTS || message->type == FRAME_FORKS) {
        on_news_of_forks(self, message);
        return;
    }
    if ((message->type == FRAME_PROMPT && answer_magics(self, message->text)) ||
        variables_take_answer(self, message))
        return;
    self->checkpoints.traffic += is_comm(message);
    if (checkpoints_take_answer(&self->checkpoints, message)) {
        on_forked(self);
    } else if (recovery_is_running(&self->recovery)) {
        on_replay_message(self, message);
    } else if (message->type == FRAME_STDOUT || message->type == FRAME_STDERR) {
        if (job_is_running(self))
            denied_paths_find_in_text(&self->attempt.denials, message->text);
        sink_text(&self->sink, message->request, message->type == FRAME_STDERR, message->text);
    } else if (message->type == FRAME_PUBLISH) {
        on_publication(self, message);
    } else if (message->type == FRAME_READY) {
        on_ready(self, message->text);
    } else if (message->type == FRAME_PROMPT) {
        on_prompt(self, message->text);
    } else if (message->type == FRAME_DONE) {
        job_on_done(self, message->request, &message->completion);
    } else if (message->type == FRAME_STARTED && of_job && !self->timeout.started) {
        buffer_append(&self->attempt.file_name, message->text);
        timeout_note_start(&self->timeout);
        self->unproven = false;
        show_notices(self);
    } else if (message->type == FRAME_STARTED && of_job) {
        buffer_set(&self->attempt.file_name, message->text);
    } else if (message->type == FRAME_AWAITING && of_job && !job_current_rerun(self)) {
        self->attempt.stage = STAGE_AWAITING;
    }
}

static void on_message(void *context, const struct worker_message *message)
{
    AUTO_BUFFER struct buffer room = {0};
    struct worker_message shown = *message;
    hide_passwords(context, &shown, &room);
    take_message(context, &shown);
}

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
    if (recovery_is_running(&self->recovery) && step >= STEP_RAISE_OVERLAY) {
        recovery_on_overlay_moved(&self->recovery);
    } else if (step == STEP_LOWER_OVERLAY) {
        self->overlay = REPLAY_OVERLAY_DOWN;
        job_advance_soon(self);
    } else if (step == STEP_FLUSH) {
        job_on_flushed(self);
    } else if (step == STEP_REVIEW) {
        review_on_step_taken(self);
    } else if (step == STEP_TAKE_BACK || step == STEP_MAKE_AGAIN) {
        file_undo_on_step_taken(&self->files);
        job_advance_soon(self);
    } else {
        job_on_refreshed(self);
    }
}

static void on_unresponsive(void *context)
{
    struct session *self = context;
    if (self->job)
        sink_notify(&self->sink, self->job->id,
                    "This cell is not responding to the interrupt. Interrupt again to stop it by "
                    "force; your earlier variables will be restored.");
}

static void on_deadline(void *context)
{
    struct session *self = context;
    process_kill(self->process);
}

/* The interface */

struct session *session_new(struct loop *loop, struct sandbox *sandbox,
                            struct journal_file *journal, const struct policy *policy,
                            const struct session_events *events, void *context)
{
    static const struct process_events handlers = {on_message, on_unfit_output, on_step_taken,
                                                   crash_handler_on_died, crash_handler_choose};
    struct session *self = alloc_zeroed(sizeof *self);
    struct process *process = process_new(loop, sandbox, &handlers, self);
    *self = (struct session){
        .loop = loop,
        .policy = policy,
        .events = events,
        .context = context,
        .sandbox = sandbox,
        .process = process,
        .sink = {.policy = policy, .events = events, .context = context, .comms.policy = policy},
        .timeout = {.loop = loop,
                    .process = process,
                    .on_unresponsive = on_unresponsive,
                    .context = self},
        .journal = journal,
        .history = &journal->history,
        .recovery = {.process = process,
                     .timeout = &self->timeout,
                     .journal = journal,
                     .report = &self->report,
                     .checkpoints = &self->checkpoints,
                     .limit = policy->limits[LIMIT_TIMEOUT]},
        .checkpoints = {.policy = policy, .history = &journal->history, .process = process},
        .variables.patience = {.callback = variables_end, .context = self},
        .idle = {.callback = on_idle, .context = self},
        .counter = journal->history.next_count,
        .forking = {.callback = job_end_flushed, .context = self},
        .advance = {.callback = advance, .context = self},
        .deadline = {.callback = on_deadline, .context = self},
    };
    recovery_start_over(&self->recovery);
    if (journal->resumed)
        buffer_printf(&self->notices, "The kernel was killed, and goes on from where it was. ");
    if (journal->resumed && (policy->files == FILES_SCRATCH || policy->files == FILES_NONE))
        buffer_printf(&self->notices, "What cells had written to the working folder is gone. ");
    process_start(process);
    return self;
}

void session_free(struct session *session)
{
    if (!session)
        return;
    loop_stop_timer(session->loop, &session->advance);
    loop_stop_timer(session->loop, &session->idle);
    loop_stop_timer(session->loop, &session->forking);
    loop_stop_timer(session->loop, &session->variables.patience);
    loop_stop_timer(session->loop, &session->deadline);
    timeout_end(&session->timeout);
    sandbox_free(session->sandbox);
    process_free(session->process);
    recovery_free(&session->recovery);
    redo_clear(&session->redo);
    file_undo_free(&session->files);
    last_error_free(&session->last_error);
    buffer_free(&session->variables.values);
    checkpoints_free(&session->checkpoints);
    restore_report_free(&session->report);
    job_free_attempt(&session->attempt);
    sink_free(&session->sink);
    passwords_free(&session->passwords);
    buffer_free(&session->notices);
    free(session);
}

uint32_t session_count_for(const struct session *session, const struct job *job)
{
    bool counted = job->store_history && !jsontext_is_blank_string(job->code);
    return counted ? session->counter : session->counter - 1;
}

bool session_has_room_beside(const struct session *session)
{
    return session->job && session->attempt.stage == STAGE_AWAITING && !session->job_beside &&
           process_state(session->process) == PROCESS_READY;
}

void session_submit(struct session *session, struct job *job)
{
    if (session->job) {
        session->job_beside = job;
        job_send(session, job);
        return;
    }
    session->job = job;
    session->attempt =
        (struct attempt){.stage = STAGE_WAITING, .count = session_count_for(session, job)};
    bool of_comm = !strncmp(job->type, "comm_", 5);
    session->checkpoints.traffic += of_comm;
    session->checkpoints.called_back |= of_comm;
    if (session->history->size >= HISTORY_MAX_SIZE && !session->recovery.from_checkpoint &&
        !session->recovery.retracted.count) {
        checkpoints_note_restored(&session->checkpoints);
        last_error_free(&session->last_error);
        session->variables.since = 0;
        restore_report_free(&session->report);
        recovery_want_none(&session->recovery);
        undo_forget_redo(session);
        journal_file_keep_within_bounds(session->journal);
    }
    if (job->kind == JOB_EXECUTE && session->phase == SESSION_OPEN)
        prerequisites_note_deleted_cells(session);
    job_advance_soon(session);
}

void session_answer(struct session *session, struct slice value)
{
    struct attempt *attempt = &session->attempt;
    if (attempt->prompt == PROMPT_NONE)
        return;
    bool is_consent = attempt->prompt == PROMPT_REVIEW;
    if (!is_consent)
        frame_append_part(&attempt->answers,
                          attempt->prompt == PROMPT_PASSWORD ? SLICE("null") : value);
    if (attempt->prompt == PROMPT_PASSWORD)
        passwords_add(&session->passwords, value);
    attempt->prompt = PROMPT_NONE;
    timeout_resume(&session->timeout);
    if (is_consent)
        review_on_answer(session, value);
    else
        process_answer(session->process, value);
}

void session_interrupt(struct session *session)
{
    struct attempt *attempt = &session->attempt;
    if (!session->job || attempt->stage == STAGE_FLUSHING)
        return;
    if (job_is_running(session)) {
        timeout_interrupt(&session->timeout);
    } else if (process_state(session->process) == PROCESS_READY && !session->recovery.owed &&
               !attempt->is_commanded) {
        attempt->interrupted = true;
    } else {
        attempt->stage = STAGE_CANCELLED;
        recovery_cancel(&session->recovery);
        job_advance_soon(session);
    }
}

void session_pause(struct session *session, bool paused)
{
    sandbox_pause(session->sandbox, paused && session->phase != SESSION_FINISHING);
}

void session_finish(struct session *session)
{
    if (session->phase == SESSION_FINISHING)
        return;
    session->phase = SESSION_FINISHING;
    session_pause(session, false);
    if (recovery_is_running(&session->recovery) || process_state(session->process) != PROCESS_READY)
        process_kill(session->process);
    session->recovery.abandoned = true; /* so that no step is blamed for that */
    if (session->history->epoch < session->history->count)
        journal_file_record(session->journal, &(struct event){.kind = EVENT_CLEAN});
    if (job_is_running(session))
        timeout_interrupt(&session->timeout);
    process_finish(session->process);
    loop_start_timer(session->loop, &session->deadline, FINISH_PATIENCE);
    job_advance_soon(session);
}
