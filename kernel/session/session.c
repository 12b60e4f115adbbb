#include "kernel/session/session.h"

#include "common/jsontext.h"
#include "kernel/session/account.h"
#include "kernel/session/inert.h"
#include "kernel/session/notice.h"
#include "kernel/session/order.h"
#include "kernel/session/outlet.h"

#include <stdlib.h>
#include <string.h>

/* Jupyter's manager sends SIGTERM after 2.5 s. */
#define FINISH_PATIENCE (2 * SECOND)

enum session_phase { SESSION_STARTING, SESSION_OPEN, SESSION_FINISHING };

enum job_stage {
    STAGE_WAITING,   /* for an interpreter, or for its state */
    STAGE_CANCELLED, /* interrupted while waiting */
    STAGE_REFRESHING,
    STAGE_RUNNING,
    STAGE_AWAITING,
    STAGE_SETTLING, /* it has run, and its files are being published */
};

struct session {
    struct loop *loop;
    const struct policy *policy;
    const struct session_events *events;
    void *context;
    enum session_phase phase;
    struct sandbox *sandbox;
    struct interpreter *interpreter;
    struct supervisor supervisor;
    struct outlet outlet;
    struct history history;
    struct recovery recovery;
    uint32_t counter; /* the next execution count */
    struct timer advance, deadline;
    /* What the next cell has to be told. */
    struct buffer news;
    bool recovery_untold;
    /* The job. */
    struct job *job, *job_beside;
    enum job_stage stage;
    bool retried, interrupted; /* the latter before it could run */
    enum { PROMPT_NONE, PROMPT_PLAIN, PROMPT_PASSWORD } prompt;
    struct execution execution;
    struct buffer file_name;
    /* While it settles. */
    struct job_result result;
    struct buffer reply;
};

static bool has_begun(const struct session *self)
{
    return self->job && self->stage >= STAGE_RUNNING;
}

static bool is_running(const struct session *self)
{
    return has_begun(self) && self->stage != STAGE_SETTLING;
}

static bool shows_notices(const struct job *job)
{
    return job && job->kind == JOB_EXECUTE && !job->silent;
}

static void advance_soon(struct session *self)
{
    loop_start_timer(self->loop, &self->advance, 0);
}

/* Ending jobs */

static void close_prompt(struct session *self)
{
    if (self->prompt != PROMPT_NONE)
        interpreter_answer(self->interpreter, SLICE("null"));
    self->prompt = PROMPT_NONE;
}

static json_t *take_metadata(struct session *self, const struct job_result *result)
{
    const struct job *job = self->job;
    bool told = self->recovery_untold && has_begun(self) && job->kind == JOB_EXECUTE;
    /* Doubts are repeated until a cell that the user sees has shown them. */
    if (told && shows_notices(job) && (job->store_history || !account_has_doubts(&self->recovery)))
        self->recovery_untold = false;
    AUTO_OUTCOME struct outcome outcome = sandbox_take_outcome(self->sandbox);
    unsigned in_fault = result->fault ? result->fault->limit : 0;
    if (result->failed)
        notice_add_causes(&outcome, self->policy,
                          notice_find_clues(jsontext_member(result->reply, "evalue")));
    outcome.hits &= ~in_fault;
    outlet_conclude(&self->outlet, shows_notices(job) && job->store_history ? job->id : 0,
                    &outcome);
    outcome.hits = in_fault ? in_fault : outcome.hits;
    return account_metadata(told ? &self->recovery : NULL, &outcome,
                            has_begun(self) ? self->supervisor.elapsed : 0);
}

static void deliver(struct session *self, struct job *job, struct job_result result)
{
    AUTO_BUFFER struct buffer stripped = {0};
    AUTO_FAULT struct fault fault = {0};
    if (self->policy->strip_active_output && result.reply.size && !result.fault) {
        if (!inert_reply(result.reply, &stripped)) {
            fault_set(&fault, "ReplyDropped",
                      "the code ran, but its reply is over 16 MiB or holds numbers too large to be "
                      "checked for --active-output strip.");
            result.fault = &fault;
            result.failed = true;
        }
        result.reply = buffer_slice(&stripped);
    }
    self->events->done(self->context, job, &result);
}

static void end_job(struct session *self, struct job_result result)
{
    struct job *job = self->job;
    json_auto_t *metadata = take_metadata(self, &result);
    result.metadata = metadata;
    result.failed |= result.fault != NULL;
    if (job->kind == JOB_EXECUTE && self->execution.count >= self->counter)
        self->counter = self->execution.count + 1;
    close_prompt(self);
    execution_free(&self->execution);
    buffer_clear(&self->file_name);
    self->job = self->job_beside;
    self->job_beside = NULL;
    if (self->job) {
        self->stage = STAGE_RUNNING;
        supervisor_begin(&self->supervisor, self->policy->limits[LIMIT_TIMEOUT]);
        supervisor_note_start(&self->supervisor);
    }
    deliver(self, job, result);
}

static void end_job_beside(struct session *self, struct job_result result)
{
    struct job *job = self->job_beside;
    self->job_beside = NULL;
    if (job)
        deliver(self, job, result);
}

static void fail_job(struct session *self, const char *name, const char *text)
{
    AUTO_FAULT struct fault fault = {0};
    fault_set(&fault, name, text);
    end_job(self, (struct job_result){.fault = &fault});
}

static void record_execution(struct session *self, const struct completion *completion)
{
    self->counter = completion->next_count;
    if (jsontext_is_blank_string(self->job->code))
        return;
    buffer_append(&self->execution.code, self->job->code);
    self->execution.duration = self->supervisor.elapsed;
    self->execution.outcome =
        self->supervisor.pressure == PRESSURE_NONE ? EXECUTION_ENDED : EXECUTION_INTERRUPTED;
    self->execution.failed = completion->failed;
    self->execution.undisturbed = completion->undisturbed;
    history_add(&self->history, &self->execution);
}

static void on_done(struct session *self, uint32_t id, const struct completion *completion)
{
    struct job_result result = {completion->failed, completion->exit, completion->reply, NULL,
                                NULL};
    recovery_track(&self->recovery, completion->names);
    if (id != self->job->id) {
        end_job_beside(self, result);
        return;
    }
    supervisor_end(&self->supervisor);
    close_prompt(self);
    if (self->job->kind == JOB_EXECUTE)
        record_execution(self, completion);
    self->stage = STAGE_SETTLING;
    self->result = result;
    buffer_clear(&self->reply);
    buffer_append(&self->reply, completion->reply);
    interpreter_take_step(self->interpreter, STEP_SETTLE);
}

static void end_settled_job(struct session *self)
{
    AUTO_FAULT struct fault fault = {0};
    struct job_result result = self->result;
    result.reply = buffer_slice(&self->reply);
    if (self->supervisor.pressure == PRESSURE_TIMED_OUT) {
        fault_of_timeout(&fault, &self->supervisor);
        result.fault = &fault;
    }
    end_job(self, result);
}

/* Starting jobs */

static void tell_news(struct session *self)
{
    if (!shows_notices(self->job))
        return;
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, buffer_slice(&self->news));
    if (self->job->store_history)
        buffer_clear(&self->news);
    if (self->recovery_untold)
        account_result(&self->recovery, &text);
    if (buffer_size(&text))
        outlet_notify(&self->outlet, self->job->id, buffer_string(&text));
}

static void send_job(struct session *self, const struct job *job)
{
    AUTO_BUFFER struct buffer order = {0};
    if (job->kind == JOB_EXECUTE)
        order_execute(&order, &self->execution, self->counter, job->allow_stdin);
    else
        order_message(&order, job->type);
    interpreter_request(self->interpreter, job->id, buffer_slice(&order), job->message);
}

static void run_job(struct session *self)
{
    usec_t limit = self->policy->limits[LIMIT_TIMEOUT];
    if (self->job->timeout && (!limit || self->job->timeout < limit))
        limit = self->job->timeout;
    tell_news(self);
    self->stage = STAGE_RUNNING;
    if (self->job->kind != JOB_LOOKUP)
        outlet_begin_cell(&self->outlet);
    supervisor_begin(&self->supervisor, limit);
    send_job(self, self->job);
    if (self->interrupted)
        supervisor_interrupt(&self->supervisor);
}

static void refresh_for_job(struct session *self)
{
    self->stage = STAGE_REFRESHING;
    interpreter_take_step(self->interpreter, STEP_REFRESH);
}

static void begin_recovery(struct session *self)
{
    AUTO_BUFFER struct buffer forecast = {0};
    recovery_begin(&self->recovery, self->policy->limits[LIMIT_TIMEOUT], self->recovery_untold);
    account_forecast(&self->recovery, &forecast);
    if (shows_notices(self->job))
        outlet_notify(&self->outlet, self->job->id, buffer_string(&forecast));
}

static void finish_up(struct session *self)
{
    if (self->job && !has_begun(self))
        fail_job(self, "KernelShutDown", "the kernel was shut down before this request could run.");
    if (interpreter_state(self->interpreter) == INTERPRETER_DOWN)
        self->events->finished(self->context, NULL);
}

/* Takes the next step towards running the job, whatever it is waiting for. */
static void advance(void *context)
{
    struct session *self = context;
    enum interpreter_state state = interpreter_state(self->interpreter);
    if (self->phase == SESSION_FINISHING)
        finish_up(self);
    else if (self->job && self->stage == STAGE_CANCELLED)
        fail_job(self, "KeyboardInterrupt",
                 "interrupted while your variables were being restored, so this cell did not run.\n"
                 "The next cell tries again. Restart the kernel to go on without them.");
    else if (!self->job || self->stage != STAGE_WAITING || recovery_is_running(&self->recovery) ||
             state == INTERPRETER_STARTING || state == INTERPRETER_DYING)
        return;
    else if (state == INTERPRETER_DOWN)
        interpreter_start(self->interpreter);
    else if (self->recovery.state == RECOVERY_NEEDED && self->job->kind != JOB_OTHER)
        begin_recovery(self);
    else
        refresh_for_job(self);
}

/* The interpreter's events */

static void on_ready(struct session *self, struct slice info)
{
    if (self->phase == SESSION_STARTING) {
        self->phase = SESSION_OPEN;
        self->events->ready(self->context, info);
    }
    advance_soon(self);
}

static void on_prompt(struct session *self, struct slice content)
{
    if (!is_running(self) || !self->job->allow_stdin) {
        interpreter_answer(self->interpreter, SLICE("null"));
        return;
    }
    bool password = jsontext_bool(jsontext_member(content, "password"), false);
    self->prompt = password ? PROMPT_PASSWORD : PROMPT_PLAIN;
    supervisor_pause(&self->supervisor);
    self->events->prompt(self->context, content);
}

static void on_publication(struct session *self, const struct report *report)
{
    /* The time limit's own error takes the place of the KeyboardInterrupt that it caused. */
    if (!is_running(self) || self->supervisor.pressure != PRESSURE_TIMED_OUT ||
        strcmp(report->publication.type, "error") != 0)
        outlet_publish(&self->outlet, report->request, &report->publication);
}

/* A replay shows no old output. Clients do have to learn of the widgets that it makes anew. */
static void on_replay_report(struct session *self, const struct report *report)
{
    if (report->type == FRAME_PUBLISH && !strncmp(report->publication.type, "comm_", 5))
        outlet_publish(&self->outlet, 0, &report->publication);
    else if (report->type == FRAME_STARTED)
        supervisor_note_start(&self->supervisor);
    else if (report->type == FRAME_PROMPT)
        recovery_on_prompt(&self->recovery);
    else if (report->type == FRAME_DONE)
        recovery_on_done(&self->recovery, &report->completion);
    if (!recovery_is_running(&self->recovery)) {
        self->recovery_untold = true;
        advance_soon(self);
    }
}

static void on_report(void *context, const struct report *report)
{
    struct session *self = context;
    bool of_job = is_running(self) && report->request == self->job->id;
    if (recovery_is_running(&self->recovery)) {
        on_replay_report(self, report);
    } else if (report->type == FRAME_STDOUT || report->type == FRAME_STDERR) {
        outlet_text(&self->outlet, report->request, report->type == FRAME_STDERR, report->text);
    } else if (report->type == FRAME_PUBLISH) {
        on_publication(self, report);
    } else if (report->type == FRAME_READY) {
        on_ready(self, report->text);
    } else if (report->type == FRAME_PROMPT) {
        on_prompt(self, report->text);
    } else if (report->type == FRAME_DONE) {
        on_done(self, report->request, &report->completion);
    } else if (report->type == FRAME_STARTED && of_job && !self->supervisor.started) {
        buffer_append(&self->file_name, report->text);
        supervisor_note_start(&self->supervisor);
    } else if (report->type == FRAME_AWAITING && of_job) {
        self->stage = STAGE_AWAITING;
    }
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
    if (step == STEP_RAISE_SHIELD || step == STEP_LOWER_SHIELD)
        recovery_on_shield_moved(&self->recovery);
    else if (step == STEP_SETTLE)
        end_settled_job(self);
    else if (self->job && self->stage == STAGE_REFRESHING && self->phase == SESSION_OPEN)
        run_job(self);
}

static void on_unresponsive(void *context)
{
    struct session *self = context;
    outlet_notify(
        &self->outlet, self->job->id,
        "This cell is not responding to the interrupt. Interrupt again to stop it by force; "
        "your earlier variables will be restored.");
}

/* Deaths */

static void describe_death(const struct session *self, const struct death *death,
                           struct buffer *out)
{
    struct death_scene scene = {SLICE(""), SLICE(""), self->policy};
    death_describe(death, &scene, out);
}

static void fail_job_by_death(struct session *self, const struct death *death)
{
    AUTO_FAULT struct fault fault = {0};
    struct death_scene scene = {self->job->code, buffer_slice(&self->file_name), self->policy};
    if (self->phase == SESSION_FINISHING)
        fault_set(&fault, "KernelShutDown", "the kernel was shut down while this request ran.");
    else
        fault_of_death(&fault, death, &scene, is_running(self) ? &self->supervisor : NULL,
                       &self->history);
    end_job_beside(self, (struct job_result){.failed = true, .fault = &fault});
    end_job(self, (struct job_result){.fault = &fault});
}

/* A job is given a second interpreter if the first one died by itself before taking it up. */
static bool spare_job(struct session *self, const struct death *death)
{
    bool spared = is_running(self) && !self->supervisor.started && !self->retried &&
                  self->supervisor.pressure == PRESSURE_NONE && death->cause != DEATH_VANISHED;
    if (spared) {
        self->retried = true;
        self->stage = STAGE_WAITING;
    }
    return spared;
}

static void on_died(void *context, const struct death *death)
{
    struct session *self = context;
    AUTO_BUFFER struct buffer cause = {0};
    describe_death(self, death, &cause);
    if (self->phase == SESSION_STARTING) {
        self->events->finished(self->context, buffer_string(&cause));
        return;
    }
    if (self->job && self->stage == STAGE_SETTLING)
        end_settled_job(self);
    if (self->job && self->stage == STAGE_REFRESHING)
        self->stage = STAGE_WAITING;
    bool recovering = recovery_is_running(&self->recovery);
    bool cancelled = self->recovery.state == RECOVERY_CANCELLED;
    supervisor_end(&self->supervisor);
    bool step_left_out = recovery_on_death(&self->recovery);
    self->events->interpreter_lost(self->context);

    bool fatal = self->job && !cancelled && !step_left_out && !spare_job(self, death) &&
                 (is_running(self) || recovering || !death->was_ready);
    if (!recovering && death->was_ready && !(fatal && shows_notices(self->job))) {
        buffer_clear(&self->news);
        buffer_printf(&self->news, "Since the last cell, %s. ", buffer_string(&cause));
    }
    if (fatal)
        fail_job_by_death(self, death);
    /* Not after every death, or an interpreter that dies by itself would be restarted for ever. */
    if (fatal && death->was_ready && self->phase == SESSION_OPEN)
        interpreter_start(self->interpreter);
    advance_soon(self);
}

static void on_deadline(void *context)
{
    struct session *self = context;
    interpreter_kill(self->interpreter);
}

/* The interface */

struct session *session_new(struct loop *loop, struct sandbox *sandbox, const struct policy *policy,
                            const struct session_events *events, void *context)
{
    static const struct interpreter_events handlers = {on_report, on_unfit_output, on_step_taken,
                                                       on_died};
    struct session *self = alloc_zeroed(sizeof *self);
    struct interpreter *interpreter = interpreter_new(loop, sandbox, &handlers, self);
    *self = (struct session){
        .loop = loop,
        .policy = policy,
        .events = events,
        .context = context,
        .sandbox = sandbox,
        .interpreter = interpreter,
        .outlet = {.policy = policy, .events = events, .context = context},
        .supervisor = {.loop = loop,
                       .interpreter = interpreter,
                       .on_unresponsive = on_unresponsive,
                       .context = self},
        .recovery = {.interpreter = interpreter,
                     .supervisor = &self->supervisor,
                     .history = &self->history,
                     .names = names_new()},
        .counter = 1,
        .advance = {.callback = advance, .context = self},
        .deadline = {.callback = on_deadline, .context = self},
    };
    interpreter_start(interpreter);
    return self;
}

void session_free(struct session *session)
{
    if (!session)
        return;
    loop_stop_timer(session->loop, &session->advance);
    loop_stop_timer(session->loop, &session->deadline);
    supervisor_end(&session->supervisor);
    sandbox_free(session->sandbox);
    interpreter_free(session->interpreter);
    recovery_free(&session->recovery);
    history_free(&session->history);
    execution_free(&session->execution);
    outlet_free(&session->outlet);
    buffer_free(&session->reply);
    buffer_free(&session->news);
    buffer_free(&session->file_name);
    free(session);
}

uint32_t session_count_for(const struct session *session, const struct job *job)
{
    bool counted = job->store_history && !jsontext_is_blank_string(job->code);
    return counted ? session->counter : session->counter - 1;
}

bool session_has_room_beside(const struct session *session)
{
    return session->job && session->stage == STAGE_AWAITING && !session->job_beside &&
           interpreter_state(session->interpreter) == INTERPRETER_READY;
}

void session_submit(struct session *session, struct job *job)
{
    if (session->job) {
        session->job_beside = job;
        send_job(session, job);
        return;
    }
    session->job = job;
    session->stage = STAGE_WAITING;
    session->retried = session->interrupted = false;
    if (job->kind == JOB_EXECUTE)
        session->execution = (struct execution){.count = session_count_for(session, job),
                                                .silent = job->silent,
                                                .store_history = job->store_history};
    advance_soon(session);
}

void session_answer(struct session *session, struct slice value)
{
    if (session->prompt == PROMPT_NONE)
        return;
    frame_append_part(&session->execution.answers,
                      session->prompt == PROMPT_PASSWORD ? SLICE("null") : value);
    session->prompt = PROMPT_NONE;
    supervisor_resume(&session->supervisor);
    interpreter_answer(session->interpreter, value);
}

void session_interrupt(struct session *session)
{
    if (!session->job || session->stage == STAGE_SETTLING)
        return;
    if (is_running(session)) {
        supervisor_interrupt(&session->supervisor);
    } else if (session->stage == STAGE_REFRESHING ||
               (interpreter_state(session->interpreter) == INTERPRETER_READY &&
                session->recovery.state == RECOVERY_NOT_NEEDED)) {
        session->interrupted = true;
    } else {
        session->stage = STAGE_CANCELLED;
        recovery_cancel(&session->recovery);
        advance_soon(session);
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
    recovery_cancel(&session->recovery);
    if (interpreter_state(session->interpreter) != INTERPRETER_READY)
        interpreter_kill(session->interpreter);
    if (is_running(session))
        supervisor_interrupt(&session->supervisor);
    interpreter_finish(session->interpreter);
    loop_start_timer(session->loop, &session->deadline, FINISH_PATIENCE);
    advance_soon(session);
}
