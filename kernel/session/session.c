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

static void begin_round(struct session *self)
{
    AUTO_BUFFER struct buffer forecast = {0};
    recovery_begin(&self->recovery, self->counter);
    account_forecast(self->history, &self->recovery.plan, &forecast);
    job_notify(self, &forecast);
}

static void finish_up(struct session *self)
{
    if (self->job && !job_has_begun(self))
        job_fail(self, "KernelShutDown", "the kernel was shut down before this request could run.");
    if (interpreter_state(self->interpreter) == INTERPRETER_DOWN)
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
        self->phase == SESSION_OPEN && interpreter_state(self->interpreter) == INTERPRETER_READY)
        checkpoints_fork(&self->checkpoints, URGENCY_WHEN_IDLE);
}

/* For an interpreter that is ready, with no job or with one that waits. */
static void prepare(struct session *self)
{
    const struct job *job = self->job;
    const struct recovery *recovery = &self->recovery;
    if (file_undo_proceed(&self->files, self->interpreter))
        return;
    if (self->undo == UNDO_OWED) {
        undoing_carry_out(self);
        return;
    }
    if (!recovery->is_heir)
        glimpse_order(self);
    if (!recovery->is_heir && job && job->kind >= JOB_REWIND) {
        undoing_serve(self);
        return;
    }
    if (recovery->is_heir) {
        begin_round(self);
        return;
    }
    if (job && self->attempt.is_commanded) {
        if (needs_obey(self))
            job_advance_soon(self);
        return;
    }
    bool restores = job && recovery->owed && (job->kind != JOB_OTHER || !recovery->is_first);
    if (!recovery->owed)
        checkpoints_fork(&self->checkpoints,
                         job && job->kind == JOB_EXECUTE ? URGENCY_BEFORE_CELL : URGENCY_NOW);
    /* What a fork is writing has to be there, and not beneath the shield. */
    if ((restores || job_is_healing(self)) && checkpoints_are_busy(&self->checkpoints))
        return;
    if (restores)
        begin_round(self);
    else if (job)
        job_run(self);
    else if (checkpoints_await_idle(&self->checkpoints))
        loop_start_timer(self->loop, &self->idle, IDLE_TIME);
}

static void lower_shield(struct session *self)
{
    if (self->shield == SHIELD_UP)
        interpreter_take_step(self->interpreter, STEP_LOWER_SHIELD, NULL);
    self->shield = SHIELD_LOWERING;
}

/* Takes the next step towards running the job, or towards being ready for one. */
static void advance(void *context)
{
    struct session *self = context;
    enum interpreter_state state = interpreter_state(self->interpreter);
    bool busy = recovery_is_running(&self->recovery);
    if (self->phase == SESSION_FINISHING)
        finish_up(self);
    else if (self->shield != SHIELD_DOWN && !job_is_running(self))
        lower_shield(self);
    else if (self->job && self->attempt.stage == STAGE_CANCELLED && !busy)
        fail_cancelled_job(self);
    else if (busy || (self->job && self->attempt.stage != STAGE_WAITING))
        return;
    else if (state == INTERPRETER_READY)
        prepare(self);
    else if (state == INTERPRETER_DOWN && self->job)
        interpreter_start(self->interpreter);
}

/* The interpreter's events */

static void on_ready(struct session *self, struct slice info)
{
    if (self->phase == SESSION_STARTING) {
        self->phase = SESSION_OPEN;
        self->events->ready(self->context, info);
    } else if (self->recovery.is_heir) {
        self->events->comms_lost(self->context, jsontext_member(info, "comms"));
    }
    job_advance_soon(self);
}

/* Once the job's own code starts, all that it needs has been restored. */
static void tell_news(struct session *self)
{
    if (!job_shows_notices(self->job) || job_current_rerun(self))
        return;
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, buffer_slice(&self->archive->news));
    buffer_append(&text, buffer_slice(&self->news));
    if (self->job->store_history) {
        buffer_clear(&self->archive->news);
        buffer_clear(&self->news);
    }
    account_result(self->history, &self->findings, &text);
    job_notify(self, &text);
}

/* Returns false if the prompt is for the user. */
static bool answer_inquiry(struct session *self, struct slice content)
{
    struct slice member = jsontext_member(content, "redoubt");
    if (!member.size)
        return false;
    json_auto_t *question =
        json_loadb(member.data, slice_head(member, MAX_QUESTION_SIZE).size, JSON_DECODE_ANY, NULL);
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer answer = {0};
    if (jsontext_inside(jsontext_member(content, "values")).size)
        glimpse_keep(self, jsontext_member(content, "values"));
    struct slice words =
        json_is_string(question) ? slice_of(json_string_value(question)) : SLICE("");
    if (!recovery_is_running(&self->recovery) && slice_skip(&words, "changes\n")) {
        review_begin(self, words);
        return true;
    }
    if (json_is_string(question) && !recovery_is_running(&self->recovery))
        inquiry_answer(self, words, &text);
    jsontext_append_string(&answer, buffer_slice(&text));
    interpreter_answer(self->interpreter, buffer_slice(&answer));
    return true;
}

static void on_prompt(struct session *self, struct slice content)
{
    if (!job_is_running(self) || !self->job->allow_stdin ||
        self->attempt.review.stage != REVIEW_NONE) {
        interpreter_answer(self->interpreter, SLICE("null"));
        return;
    }
    bool password = jsontext_bool(jsontext_member(content, "password"), false);
    self->attempt.has_left_prompt |= self->attempt.prompt != PROMPT_NONE;
    self->attempt.prompt = password ? PROMPT_PASSWORD : PROMPT_PLAIN;
    supervisor_pause(&self->supervisor);
    self->events->prompt(self->context, content);
}

static void on_publication(struct session *self, const struct report *report)
{
    /* The time limit's own error takes the place of the KeyboardInterrupt that it caused. */
    if (!job_is_running(self) || self->supervisor.pressure != PRESSURE_TIMED_OUT ||
        strcmp(report->publication.type, "error") != 0)
        outlet_publish(&self->outlet, report->request, &report->publication);
}

static void on_step_started(struct session *self)
{
    AUTO_BUFFER struct buffer progress = {0};
    if (self->recovery.state == RECOVERY_RUNNING && !self->supervisor.started)
        account_progress(self->history, &self->recovery.plan, self->recovery.step, &progress);
    supervisor_note_start(&self->supervisor);
    job_notify(self, &progress);
}

static bool is_comm(const struct report *report)
{
    return report->type == FRAME_PUBLISH && !strncmp(report->publication.type, "comm_", 5);
}

/* A job that has had to wait for the fork is not charged for it. */
static void on_forked(struct session *self)
{
    if (self->forking.running)
        job_end_settled(self);
    if (job_is_running(self) && !self->supervisor.started && !self->attempt.refreshing &&
        self->supervisor.pressure == PRESSURE_NONE)
        supervisor_begin(&self->supervisor, self->supervisor.limit);
    job_advance_soon(self);
}

/* A replay shows no old output. Clients do have to learn of the widgets that it makes anew. */
static void on_replay_report(struct session *self, const struct report *report)
{
    if (is_comm(report))
        outlet_publish(&self->outlet, 0, &report->publication);
    else if (report->type == FRAME_STARTED)
        on_step_started(self);
    else if (report->type == FRAME_PROMPT)
        recovery_on_prompt(&self->recovery);
    else if (report->type == FRAME_DONE)
        recovery_on_done(&self->recovery, &report->completion);
    if (!recovery_is_running(&self->recovery))
        job_advance_soon(self);
}

static void on_news_of_forks(struct session *self, const struct report *report)
{
    if (report->type == FRAME_FINGERPRINTS && self->phase == SESSION_OPEN)
        notes_take_fingerprints(self->archive, report->text);
    if (!checkpoints_are_busy(&self->checkpoints) && self->job &&
        interpreter_state(self->interpreter) == INTERPRETER_READY)
        job_advance_soon(self);
}

static void hide_passwords(const struct session *self, struct report *report, struct buffer *room)
{
    const struct passwords *passwords = &self->passwords;
    bool in_all = self->job && self->job->hides_passwords;
    struct publication *publication = &report->publication;
    if (report->type == FRAME_STDERR || (report->type == FRAME_STDOUT && in_all))
        report->text = passwords_hide(passwords, report->text, room);
    else if (report->type == FRAME_PUBLISH && (in_all || !strcmp(publication->type, "error")))
        publication->content = passwords_hide_in_json(passwords, publication->content, room);
    else if (report->type == FRAME_DONE && (in_all || report->completion.failed))
        report->completion.reply =
            passwords_hide_in_json(passwords, report->completion.reply, room);
}

static void take_report(struct session *self, const struct report *report)
{
    bool of_job = job_is_running(self) && report->request == self->job->id;
    if (report->type == FRAME_FINGERPRINTS || report->type == FRAME_COPIES) {
        on_news_of_forks(self, report);
        return;
    }
    if ((report->type == FRAME_PROMPT && answer_inquiry(self, report->text)) ||
        glimpse_take_answer(self, report))
        return;
    self->checkpoints.traffic += is_comm(report);
    if (checkpoints_take_answer(&self->checkpoints, report)) {
        on_forked(self);
    } else if (recovery_is_running(&self->recovery)) {
        on_replay_report(self, report);
    } else if (report->type == FRAME_STDOUT || report->type == FRAME_STDERR) {
        if (job_is_running(self))
            denied_paths_find_in_text(&self->attempt.denials, report->text);
        outlet_text(&self->outlet, report->request, report->type == FRAME_STDERR, report->text);
    } else if (report->type == FRAME_PUBLISH) {
        on_publication(self, report);
    } else if (report->type == FRAME_READY) {
        on_ready(self, report->text);
    } else if (report->type == FRAME_PROMPT) {
        on_prompt(self, report->text);
    } else if (report->type == FRAME_DONE) {
        job_on_done(self, report->request, &report->completion);
    } else if (report->type == FRAME_STARTED && of_job && !self->supervisor.started) {
        buffer_append(&self->attempt.file_name, report->text);
        supervisor_note_start(&self->supervisor);
        self->unproven = false;
        tell_news(self);
    } else if (report->type == FRAME_STARTED && of_job) {
        buffer_set(&self->attempt.file_name, report->text);
    } else if (report->type == FRAME_AWAITING && of_job && !job_current_rerun(self)) {
        self->attempt.stage = STAGE_AWAITING;
    }
}

static void on_report(void *context, const struct report *report)
{
    AUTO_BUFFER struct buffer room = {0};
    struct report shown = *report;
    hide_passwords(context, &shown, &room);
    take_report(context, &shown);
}

static void on_unfit_output(void *context, uint32_t id, const char *reason)
{
    struct session *self = context;
    AUTO_FREE char *text = alloc_format("An output was dropped: %s.", reason);
    if (!recovery_is_running(&self->recovery))
        outlet_notify(&self->outlet, id, text);
}

static void on_step_taken(void *context, enum sandbox_step step)
{
    struct session *self = context;
    if (recovery_is_running(&self->recovery) && step >= STEP_RAISE_SHIELD) {
        recovery_on_shield_moved(&self->recovery);
    } else if (step == STEP_LOWER_SHIELD) {
        self->shield = SHIELD_DOWN;
        job_advance_soon(self);
    } else if (step == STEP_SETTLE) {
        job_on_settled(self);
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
        outlet_notify(&self->outlet, self->job->id,
                      "This cell is not responding to the interrupt. Interrupt again to stop it by "
                      "force; your earlier variables will be restored.");
}

static void on_deadline(void *context)
{
    struct session *self = context;
    interpreter_kill(self->interpreter);
}

/* The interface */

struct session *session_new(struct loop *loop, struct sandbox *sandbox, struct archive *archive,
                            const struct policy *policy, const struct session_events *events,
                            void *context)
{
    static const struct interpreter_events handlers = {on_report, on_unfit_output, on_step_taken,
                                                       aftermath_on_died, aftermath_choose_heir};
    struct session *self = alloc_zeroed(sizeof *self);
    struct interpreter *interpreter = interpreter_new(loop, sandbox, &handlers, self);
    *self = (struct session){
        .loop = loop,
        .policy = policy,
        .events = events,
        .context = context,
        .sandbox = sandbox,
        .interpreter = interpreter,
        .outlet = {.policy = policy, .events = events, .context = context, .comms.policy = policy},
        .supervisor = {.loop = loop,
                       .interpreter = interpreter,
                       .on_unresponsive = on_unresponsive,
                       .context = self},
        .archive = archive,
        .history = &archive->history,
        .recovery = {.interpreter = interpreter,
                     .supervisor = &self->supervisor,
                     .archive = archive,
                     .findings = &self->findings,
                     .checkpoints = &self->checkpoints,
                     .limit = policy->limits[LIMIT_TIMEOUT]},
        .checkpoints = {.policy = policy, .history = &archive->history, .interpreter = interpreter},
        .glimpse.patience = {.callback = glimpse_end, .context = self},
        .idle = {.callback = on_idle, .context = self},
        .counter = archive->history.next_count,
        .forking = {.callback = job_end_settled, .context = self},
        .advance = {.callback = advance, .context = self},
        .deadline = {.callback = on_deadline, .context = self},
    };
    recovery_start_over(&self->recovery);
    if (archive->resumed)
        buffer_printf(&self->news, "The kernel was killed, and goes on from where it was. ");
    if (archive->resumed && (policy->files == FILES_SCRATCH || policy->files == FILES_NONE))
        buffer_printf(&self->news, "What cells had written to the working folder is gone. ");
    interpreter_start(interpreter);
    return self;
}

void session_free(struct session *session)
{
    if (!session)
        return;
    loop_stop_timer(session->loop, &session->advance);
    loop_stop_timer(session->loop, &session->idle);
    loop_stop_timer(session->loop, &session->forking);
    loop_stop_timer(session->loop, &session->glimpse.patience);
    loop_stop_timer(session->loop, &session->deadline);
    supervisor_end(&session->supervisor);
    sandbox_free(session->sandbox);
    interpreter_free(session->interpreter);
    recovery_free(&session->recovery);
    redo_clear(&session->redo);
    file_undo_free(&session->files);
    mishap_free(&session->mishap);
    buffer_free(&session->glimpse.values);
    checkpoints_free(&session->checkpoints);
    findings_free(&session->findings);
    job_free_attempt(&session->attempt);
    outlet_free(&session->outlet);
    passwords_free(&session->passwords);
    buffer_free(&session->news);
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
           interpreter_state(session->interpreter) == INTERPRETER_READY;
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
    if (session->history->size >= HISTORY_MAX_SIZE && !session->recovery.is_heir &&
        !session->recovery.retracted.count) {
        checkpoints_note_restored(&session->checkpoints);
        mishap_free(&session->mishap);
        session->glimpse.since = 0;
        findings_free(&session->findings);
        recovery_want_none(&session->recovery);
        undoing_forget_redo(session);
        archive_keep_within_bounds(session->archive);
    }
    if (job->kind == JOB_EXECUTE && session->phase == SESSION_OPEN)
        needs_note_deleted_cells(session);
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
    supervisor_resume(&session->supervisor);
    if (is_consent)
        review_on_answer(session, value);
    else
        interpreter_answer(session->interpreter, value);
}

void session_interrupt(struct session *session)
{
    struct attempt *attempt = &session->attempt;
    if (!session->job || attempt->stage == STAGE_SETTLING)
        return;
    if (job_is_running(session)) {
        supervisor_interrupt(&session->supervisor);
    } else if (interpreter_state(session->interpreter) == INTERPRETER_READY &&
               !session->recovery.owed && !attempt->is_commanded) {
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
    if (recovery_is_running(&session->recovery) ||
        interpreter_state(session->interpreter) != INTERPRETER_READY)
        interpreter_kill(session->interpreter);
    session->recovery.abandoned = true; /* so that no step is blamed for that */
    if (session->history->epoch < session->history->count)
        archive_record(session->archive, &(struct event){.kind = EVENT_CLEAN});
    if (job_is_running(session))
        supervisor_interrupt(&session->supervisor);
    interpreter_finish(session->interpreter);
    loop_start_timer(session->loop, &session->deadline, FINISH_PATIENCE);
    job_advance_soon(session);
}
