#include "kernel/session/worker_messages.h"

#include "common/json/jsontext.h"
#include "kernel/journal/kernel_events.h"
#include "kernel/magics/magics.h"
#include "kernel/output/denied_paths.h"
#include "kernel/output/summary.h"
#include "kernel/session/session_state.h"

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

static void answer_query(struct session *self, const struct worker_message *message)
{
    struct call_result result = {0};
    if (jsontext_inside(message->values).size)
        variables_keep(&self->variables, &self->journal->history, &self->passwords,
                       message->values);
    struct context_sources sources = session_list_sources(self, NULL);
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

void worker_messages_end_listing(void *session)
{
    struct session *self = session;
    self->clock->stop(self->clock, &self->listing);
    self->jobs.events->variables_listed(self->jobs.context);
}

void worker_messages_take(void *session, const struct worker_message *received)
{
    struct session *self = session;
    AUTO_BUFFER room = {0};
    struct worker_message message = *received;
    passwords_hide_in_message(&self->passwords, self->jobs.job && self->jobs.job->hides_passwords,
                              &message, &room);
    self->checkpoints.traffic += is_comm(&message);
    if (message.type == FRAME_FINGERPRINTS || message.type == FRAME_FORKS) {
        if (message.type == FRAME_FINGERPRINTS && session_is_open(self))
            kernel_events_take_fingerprints(self->journal, message.text);
        if (!checkpoints_are_busy(&self->checkpoints) && self->jobs.job &&
            self->process.state == PROCESS_READY)
            jobs_advance_soon(&self->jobs);
    } else if (message.type == FRAME_WOKEN) {
        jobs_advance_soon(&self->jobs);
    } else if (message.type == FRAME_DEBUGGED) {
        self->jobs.events->debugged(self->jobs.context, message.text);
    } else if (message.type == FRAME_DONE && message.request == PROCESS_VARIABLES_REQUEST) {
        self->variables.stage = VARIABLES_IDLE;
        variables_keep(&self->variables, &self->journal->history, &self->passwords,
                       jsontext_member(message.completion.reply, "values"));
        worker_messages_end_listing(self);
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
