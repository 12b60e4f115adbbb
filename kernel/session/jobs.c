#include "kernel/session/jobs.h"

#include "common/json/jsontext.h"
#include "common/json/jsontree.h"
#include "kernel/journal/kernel_events.h"
#include "kernel/magics/magics.h"
#include "kernel/output/denied_paths.h"
#include "kernel/output/notice.h"
#include "kernel/output/summary.h"
#include "kernel/planning/refresh.h"

#define FORKING_SHARE 30

static bool has_begun(const struct jobs *self)
{
    return self->state >= SESSION_REFRESHING;
}

static bool is_upload(const struct job *job)
{
    return !strcmp(job->type, "redoubt_file_request");
}

static bool has_uploaded(const struct job *job, const struct job_result *result)
{
    return is_upload(job) && jsontext_bool(jsontext_member(result->reply, "changed"), false);
}

bool jobs_is_running(const struct jobs *self)
{
    return has_begun(self) && self->state < SESSION_FLUSHING;
}

static const struct execution *current_rerun(const struct jobs *self)
{
    return prerequisites_rerun(&self->attempt.prerequisites);
}

void jobs_advance_soon(struct jobs *self)
{
    self->process->clock->start(self->process->clock, &self->advance, 0);
}

/* Starting */

static void free_attempt(struct jobs *self)
{
    struct attempt *attempt = &self->attempt;
    pausing_free(&attempt->pausing, self->recorder.journal);
    struct buffer *buffers[] = {&attempt->prompts.answers, &attempt->file_name, &attempt->command,
                                &attempt->command_result.text, &attempt->reply};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    indexes_free(&attempt->prerequisites.reruns);
    strlist_free(&attempt->denials);
    strlist_free(&attempt->review.options.words);
}

/* `job` is NULL for none. */
static void take_up(struct jobs *self, struct job *job, enum session_state state)
{
    free_attempt(self);
    self->attempt = (struct attempt){
        .prerequisites = {.history = self->undo->history,
                          .recovery = self->recovery,
                          .sink = self->sink},
        .prompts = {.timeout = self->timeout, .events = self->events, .context = self->context},
        .review = {.process = self->process,
                   .prompts = &self->attempt.prompts,
                   .sink = self->sink,
                   .job = job},
    };
    self->job = job;
    self->state = job ? state : SESSION_IDLE;
    self->recorder.count = job ? recorder_count_for(&self->recorder, job) : 0;
    self->recorder.recorded = 0;
    self->sink->listener = job_shows_notices(job) && !job->quiet ? job->id : 0;
    jobs_advance_soon(self);
}

static void append_kept(const struct prerequisites *before, struct buffer *effects)
{
    const struct history *history = before->history;
    AUTO_INDEXES keys = {0};
    if (!before->is_healing)
        refresh_list_kept(history, &before->reruns, before->reruns.items[before->rerun], &keys);
    for (size_t i = 0; i < keys.count; i++)
        effect_append(effects,
                      (struct effect){EFFECT_KEEP, 0, slice_of(history->keys[keys.items[i]].name),
                                      SLICE("")});
}

static void send_job(struct jobs *self, const struct job *job)
{
    struct attempt *attempt = &self->attempt;
    const struct journal *journal = self->recorder.journal;
    const struct execution *rerun = job == self->job ? current_rerun(self) : NULL;
    struct event event = recorder_draft(&self->recorder, job, rerun);
    bool goes_on = job == self->job && !rerun && attempt->line;
    bool may_call = !rerun && job_shows_notices(job);
    AUTO_BUFFER kept = {0};
    if (rerun)
        append_kept(&attempt->prerequisites, &kept);
    if (goes_on)
        magics_conclude(self->undo, buffer_slice(&attempt->command), &attempt->command_result);
    struct request_options options = {
        .counter = self->recorder.counter,
        .serial = journal->history.count,
        .from_line = goes_on ? attempt->line : 0,
        .save = journal->saved && !self->recovery->is_first && self->overlay == OVERLAY_DOWN
                    ? self->policy->save
                    : 0,
        .overlaid = self->overlay == OVERLAY_UP,
        .saves_first = journal->is_shared,
        .allow_stdin = job->allow_stdin,
        .offers = journal->history.has_offers,
        .heal = may_call && self->policy->heal == HEAL_AUTO &&
                journal->history.has_failed_writers && !attempt->prerequisites.healed,
        .hashes = may_call && !attempt->prerequisites.hashed,
        .introspects = job->is_introspection && !rerun,
        .shows_result = rerun && job->shows_reruns,
        .waits = job == self->job,
        .forks = checkpoints_can_fork(self->recovery->checkpoints) && !job->is_last,
        .listens = job->has_subshells,
        .beside = job->place != PLACE_ALONE,
        .on_loop = job->place == PLACE_LOOP,
        .command = buffer_slice(&attempt->command),
        .result = goes_on ? &attempt->command_result : NULL,
    };
    process_request(self->process, job->id,
                    &(struct worker_request){rerun ? "rerun" : job->type, options,
                                             job->kind == JOB_EXECUTE ? &event : NULL,
                                             rerun ? event.code : SLICE(""), buffer_slice(&kept),
                                             job->message});
}

void jobs_submit(struct jobs *self, struct job *job)
{
    if (job->place == PLACE_ALONE) {
        take_up(self, job, SESSION_WAITING);
        return;
    }
    beside_add(&self->beside, job);
    send_job(self, job);
    if (job->place == PLACE_THREAD && !self->job->has_subshells)
        process_send(self->process, FRAME_NUDGE, 0);
}

void jobs_run(struct jobs *self)
{
    usec_t limit = self->policy->limits[LIMIT_TIMEOUT];
    if (self->job->timeout && (!limit || self->job->timeout < limit))
        limit = self->job->timeout;
    self->state = SESSION_REFRESHING;
    buffer_clear(&self->attempt.prompts.answers);
    buffer_clear(&self->attempt.file_name);
    if (self->job->kind != JOB_LOOKUP)
        sink_begin_cell(self->sink);
    timeout_begin(self->timeout, limit);
    timeout_pause(self->timeout);
    self->overlay =
        prerequisites_is_healing(&self->attempt.prerequisites) ? OVERLAY_UP : OVERLAY_DOWN;
    process_take_step(self->process, self->overlay ? STEP_RAISE_OVERLAY : STEP_REFRESH,
                      &(struct step_options){.mark = ++self->undo->files.mark |
                                                     (is_upload(self->job) ? CHANGE_UPLOAD : 0)});
    send_job(self, self->job);
    if (self->attempt.interrupted)
        timeout_interrupt(self->timeout);
}

void jobs_on_refreshed(struct jobs *self)
{
    if (self->state != SESSION_REFRESHING)
        return;
    self->state = SESSION_RUNNING;
    timeout_resume(self->timeout);
    process_send(self->process, FRAME_PROCEED, 0);
}

void jobs_on_awaiting(struct jobs *self)
{
    if (self->state == SESSION_RUNNING && !current_rerun(self))
        self->state = SESSION_AWAITING;
}

void jobs_interrupt(struct jobs *self)
{
    if (self->state == SESSION_IDLE || self->state >= SESSION_FLUSHING ||
        self->attempt.pausing.has_begun ||
        (self->job->kind == JOB_REVIEW && self->attempt.has_moved_files))
        return;
    if (jobs_is_running(self) || self->attempt.hold.has_begun) {
        timeout_interrupt(self->timeout);
    } else if (self->process->state == PROCESS_READY && !self->recovery->owed &&
               !self->attempt.is_commanded) {
        self->attempt.interrupted = true;
    } else {
        self->state = SESSION_CANCELLED;
        recovery_cancel(self->recovery);
        jobs_advance_soon(self);
    }
}

/* Ending */

static json_t *take_metadata(struct jobs *self, const struct job_result *result)
{
    const struct job *job = self->job;
    const struct history *history = self->undo->history;
    struct restore_report *report = self->recovery->report;
    bool told = has_begun(self) && job->kind == JOB_EXECUTE;
    AUTO_STATUS_REPORT status = self->process->ops->take_status(self->process->sandbox);
    unsigned in_fault = result->fault ? result->fault->limit : 0;
    if (result->failed)
        notice_add_causes(&status, self->policy,
                          notice_find_clues(jsontext_member(result->reply, "evalue")));
    status.hits &= ~in_fault;
    bool has_rolled_back = slice_starts_with(buffer_slice(&self->attempt.command), "rollback");
    sink_conclude(self->sink,
                  job_shows_notices(job) && (job->store_history || has_rolled_back) ? job->id : 0,
                  &status);
    status.hits = in_fault ? in_fault : status.hits;
    uint32_t recorded = self->recorder.recorded;
    json_t *metadata = summary_metadata(&(struct reply_metadata){
        history, recorded ? &history->executions[recorded - 1] : NULL, told ? report : NULL,
        &status, has_begun(self) ? self->timeout->elapsed : 0});
    usec_t limit = self->policy->limits[LIMIT_TIMEOUT];
    if (limit && job->timeout > limit)
        json_object_set_new(metadata, "timeout", json_real((double)limit / SECOND));
    if ((status.changed_files || has_uploaded(job, result)) && has_begun(self) &&
        notice_are_files_temporary(&status, self->policy, is_upload(job)))
        json_object_set_new(metadata, "temporary", json_true());
    /* Doubts are repeated until a cell that the user sees has shown them. */
    if (told && job_shows_notices(job) && self->timeout->started &&
        (job->store_history || !restore_report_have_doubts(report)))
        restore_report_free(report);
    indexes_free(&report->healed);
    return metadata;
}

static void end(struct jobs *self, struct job_result result)
{
    struct job *job = self->job;
    struct recorder *recorder = &self->recorder;
    bool changed_files = self->process->ops->status(self->process->sandbox)->changed_files;
    json_auto_t *metadata = take_metadata(self, &result);
    result.metadata = metadata;
    result.failed |= result.fault != NULL;
    recorder_add_unfinished(recorder, job, buffer_slice(&self->attempt.prompts.answers),
                            !self->is_closing);
    if (recorder->recorded)
        recorder_note_files(recorder, has_begun(self), changed_files);
    if (has_uploaded(job, &result) && !self->is_closing)
        recorder_add_upload(recorder);
    if (result.failed && recorder->recorded)
        last_error_note(&self->last_error, self->undo->history, recorder->recorded - 1,
                        result.fault, result.reply);
    prompts_close(&self->attempt.prompts);
    take_up(self, beside_remove(&self->beside, beside_first(&self->beside, true)), SESSION_RUNNING);
    if (self->job) {
        timeout_begin(self->timeout, self->policy->limits[LIMIT_TIMEOUT]);
        timeout_note_start(self->timeout);
    }
    self->events->done(self->context, job, &result);
}

/* For when the session's own job no longer runs. */
static void give_back_unstarted(struct jobs *self)
{
    if (beside_first(&self->beside, true))
        return;
    for (struct job *job; (job = beside_first(&self->beside, false));) {
        process_withdraw(self->process, job->id);
        self->events->beside(self->context, beside_remove(&self->beside, job));
    }
}

void jobs_fail(struct jobs *self, const char *name, const char *text)
{
    AUTO_KERNEL_ERROR fault = {0};
    kernel_error_set(&fault, name, text);
    end(self, (struct job_result){.fault = &fault});
}

void jobs_serve_rewind_or_reuse(struct jobs *self)
{
    bool rewinds = self->job->kind == JOB_REWIND;
    uint32_t number = undo_find_count(self->undo->history, self->job->execution);
    if (!number) {
        jobs_fail(self, "BadRequest", "there has been no execution with that count.");
        return;
    }
    undo_forget_redo(self->undo);
    if (!self->attempt.has_moved_files) {
        undo_move_files(self->undo, rewinds, number - 1);
        self->attempt.has_moved_files = true;
        jobs_advance_soon(self);
        return;
    }
    /* The reply tells of them, and no later cell. */
    AUTO_STATUS_REPORT status = self->process->ops->take_status(self->process->sandbox);
    bool has_files =
        !status.reversed[REVERSED_CHANGED].count && !status.reversed[REVERSED_GONE].count;
    json_t *content = undo_rewind_or_reuse(self->undo, rewinds, number - 1, has_files);
    AUTO_BUFFER reply = {0};
    json_object_set_new(content, "status", json_string("ok"));
    jsontree_append_new(&reply, content);
    end(self, (struct job_result){.reply = buffer_slice(&reply)});
}

void jobs_serve_rollback(struct jobs *self)
{
    struct attempt *attempt = &self->attempt;
    struct call_result *result = &attempt->command_result;
    snapshots_roll_back(self->undo, self->job->rollback, result);
    if (result->kind == RESULT_ERROR) {
        AUTO_FREE char *text = slice_copy(buffer_slice(&result->text));
        jobs_fail(self, "UsageError", text);
        return;
    }
    /* As if the worker had reached that line. */
    attempt->line = 1;
    buffer_printf(&attempt->command, "rollback %.*s", SLICE_ARGS(self->job->rollback));
}

void jobs_serve_pausing(struct jobs *self)
{
    json_auto_t *content = json_pack("{s:s}", "status", "ok");
    AUTO_BUFFER reply = {0};
    struct error error;
    int result = pausing_serve(&self->attempt.pausing, self->undo, &self->attempt.hold, self->job,
                               content, &error);
    self->recorder.counter = GREATER(self->recorder.counter, self->undo->history->next_count);
    jsontree_append_new(&reply, json_incref(content));
    if (result < 0)
        jobs_fail(self, "Refused", error.text);
    else if (result > 0)
        end(self, (struct job_result){.exit = self->job->kind == JOB_PAUSE,
                                      .reply = buffer_slice(&reply)});
}

void jobs_serve_review(struct jobs *self)
{
    const struct step_options *wanted = &self->job->review;
    AUTO_BUFFER reply = self->attempt.reply;
    struct strlist words = {0};
    self->attempt.reply = (struct buffer){0};
    if (self->policy->files != FILES_GUARDED) {
        jobs_fail(self, "Refused", "changes are held only under --files guarded");
    } else if (buffer_size(&reply)) {
        end(self, (struct job_result){.reply = buffer_slice(&reply)});
    } else {
        strlist_extend(&words, &wanted->words);
        file_undo_owe(&self->undo->files, STEP_REVIEW, wanted->subject, words);
        self->attempt.has_moved_files = true;
        file_undo_proceed(&self->undo->files, self->process);
    }
}

/* Returns the execution, if that is one for the history. */
static struct execution *record_beside(struct jobs *self, const struct job *job,
                                       const struct completion *completion)
{
    struct history *history = self->undo->history;
    uint32_t index = history->count;
    struct event event = recorder_draft(&self->recorder, job, NULL);
    event.flags =
        (job->kind == JOB_EXECUTE ? EVENT_SILENT : 0) | (completion->failed ? EVENT_FAILED : 0);
    event.effects = completion->effects;
    if (!self->is_closing && !self->recovery->is_first)
        recorder_add(&self->recorder, &event, false);
    return index < history->count ? &history->executions[index] : NULL;
}

/* The same, for the session's own job. */
static struct execution *record(struct jobs *self, const struct worker_message *message)
{
    if (self->job->place != PLACE_ALONE)
        return record_beside(self, self->job, &message->completion);
    const struct completion *completion = &message->completion;
    struct history *history = self->undo->history;
    uint32_t index = history->count;
    struct event event = recorder_draft(&self->recorder, self->job, current_rerun(self));
    bool is_cell = event.kind == EVENT_CELL && !message->suspends;
    if (is_cell)
        self->recorder.counter = event.next_count = completion->next_count;
    /*
     * A blank cell has no place in the history, and nor has the part of one before a `%redoubt`.
     * But what the worker reports it tells only once.
     */
    if (message->suspends || (is_cell && jsontext_is_blank_string(event.code))) {
        event.flags = EVENT_SILENT;
        event.cell = SLICE("");
    }
    event.flags |= (completion->failed ? EVENT_FAILED : 0) |
                   (self->timeout->pressure != PRESSURE_NONE ? EVENT_INTERRUPTED : 0);
    event.undisturbed = completion->undisturbed;
    event.duration = self->timeout->elapsed;
    event.answers = buffer_slice(&self->attempt.prompts.answers);
    event.effects = completion->effects;
    /* Nothing counts after a shutdown, or from a worker that knows nothing of the past. */
    if (!self->is_closing && !self->recovery->is_first && self->job->kind != JOB_LOOKUP)
        recorder_add(&self->recorder, &event, is_cell);
    return index < history->count ? &history->executions[index] : NULL;
}

static void wait_again(struct jobs *self)
{
    self->state =
        self->timeout->pressure == PRESSURE_INTERRUPTED ? SESSION_CANCELLED : SESSION_WAITING;
    jobs_advance_soon(self);
}

static void suspend(struct jobs *self, const struct worker_message *message)
{
    struct attempt *attempt = &self->attempt;
    const struct job *job = self->job;
    /* Each lies further down than the one before, so a cell cannot give commands for ever. */
    attempt->is_commanded = message->call == CALL_COMMAND && job->kind == JOB_EXECUTE &&
                            !current_rerun(self) && message->line > attempt->line &&
                            message->line <= job->code.size;
    checkpoints_note(self->recovery->checkpoints, &message->completion,
                     attempt->is_commanded ? record(self, message) : NULL);
    wait_again(self);
    if (attempt->is_commanded) {
        buffer_clear(&attempt->command);
        jsontext_append_decoded(&attempt->command, message->text);
        attempt->line = message->line;
        attempt->prerequisites.calls = 0;
    } else if (!prerequisites_take(&attempt->prerequisites, job->cell,
                                   self->policy->heal == HEAL_AUTO, message->completion.effects)) {
        jobs_fail(
            self, "InterpreterCrashed",
            "Python keeps asking for variables that it has been given, so this cell did not run.");
    }
}

static void flush(struct jobs *self, const struct completion *completion, bool rolls_back)
{
    struct attempt *attempt = &self->attempt;
    struct slice error =
        completion->failed ? jsontext_member(completion->reply, "evalue") : SLICE("");
    self->state = SESSION_FLUSHING;
    attempt->result = (struct job_result){.failed = completion->failed, .exit = completion->exit};
    buffer_append(&attempt->reply, completion->reply);
    denied_paths_find_in_text(&attempt->denials, error);
    denied_paths_find_in_effects(&attempt->denials, completion->effects, error);
    process_take_step(
        self->process, STEP_FLUSH,
        &(struct step_options){0, rolls_back ? self->undo->files.mark : 0, attempt->denials});
}

bool jobs_take_from_beside(struct jobs *self, const struct worker_message *message)
{
    const struct completion *completion = &message->completion;
    struct job *job =
        message->answers_request ? beside_find(&self->beside, message->request) : NULL;
    if (job && message->type == FRAME_STARTED && !job->has_started) {
        job->has_started = true;
        self->events->beside(self->context, job);
    } else if (job && (message->type == FRAME_DONE || message->suspends)) {
        checkpoints_note(self->recovery->checkpoints, completion,
                         record_beside(self, job, completion));
        self->events->done(self->context, beside_remove(&self->beside, job),
                           &(struct job_result){completion->failed, completion->exit,
                                                completion->reply, NULL, NULL});
        if (!jobs_is_running(self))
            give_back_unstarted(self);
    }
    return job;
}

void jobs_fail_beside(struct jobs *self, const char *cause)
{
    AUTO_KERNEL_ERROR fault = {0};
    AUTO_FREE char *text = alloc_format("while this ran beside another cell, %s.", cause);
    kernel_error_set(&fault, "InterpreterCrashed", text);
    for (struct job *job; (job = beside_first(&self->beside, true));) {
        process_withdraw(self->process, job->id);
        self->events->done(self->context, beside_remove(&self->beside, job),
                           &(struct job_result){.failed = true, .fault = &fault});
    }
    give_back_unstarted(self);
}

void jobs_on_done(struct jobs *self, const struct worker_message *message)
{
    const struct completion *completion = &message->completion;
    timeout_end(self->timeout);
    prompts_close(&self->attempt.prompts);
    if (message->suspends) {
        jobs_fail_beside(self, "Python went on without it");
        suspend(self, message);
        return;
    }
    give_back_unstarted(self);
    struct execution *recorded = record(self, message);
    checkpoints_note(self->recovery->checkpoints, completion, recorded);
    if (self->recorder.recorded)
        recorder_follow_up(&self->recorder);
    bool rolls_back =
        recorded && completion->failed && self->policy->rollback && history_is_numbered(recorded);
    AUTO_BUFFER notice = {0};
    if (rolls_back)
        undo_roll_back(self->undo, &notice);
    sink_tell(self->sink, &notice);
    if (!current_rerun(self)) {
        flush(self, completion, rolls_back);
        return;
    }
    bool stands = recorded && self->undo->stage == UNDO_NONE;
    /* Or the part that has run would count as the cell's latest result. */
    bool is_cut_short =
        stands && completion->failed && self->timeout->pressure == PRESSURE_INTERRUPTED;
    if (prerequisites_end_rerun(&self->attempt.prerequisites, completion, stands) || is_cut_short)
        undo_take_back(self->undo, self->undo->history->count - 1);
    wait_again(self);
}

static void on_forking_over(void *context)
{
    jobs_conclude(context);
}

/* A slow cell can take the forks' time unnoticed, which the quick one after it cannot. */
void jobs_on_flushed(struct jobs *self)
{
    usec_t elapsed = self->timeout->elapsed;
    if (self->state != SESSION_FLUSHING)
        return;
    if (elapsed < REQUEST_SLOW || self->is_closing || self->undo->stage != UNDO_NONE ||
        self->recovery->owed || self->beside.count ||
        !checkpoints_fork(self->recovery->checkpoints, URGENCY_NOW)) {
        jobs_conclude(self);
        return;
    }
    self->state = SESSION_FORKING;
    self->forking = (struct timer){.callback = on_forking_over, .context = self};
    self->process->clock->start(self->process->clock, &self->forking, elapsed / FORKING_SHARE);
}

void jobs_conclude(struct jobs *self)
{
    if (self->state < SESSION_FLUSHING)
        return;
    self->process->clock->stop(self->process->clock, &self->forking);
    AUTO_KERNEL_ERROR fault = {0};
    AUTO_BUFFER reply = self->attempt.reply;
    struct job_result result = self->attempt.result;
    self->attempt.reply = (struct buffer){0};
    result.reply = buffer_slice(&reply);
    if (self->timeout->pressure == PRESSURE_TIMED_OUT) {
        kernel_error_of_timeout(&fault, self->timeout, self->undo->stage == UNDO_OWED);
        result.fault = &fault;
    }
    end(self, result);
}

void jobs_on_crash(struct jobs *self, enum crash_action action, const struct exit_status *death)
{
    self->overlay = OVERLAY_DOWN;
    if (action == CRASH_RETRY_JOB) {
        self->attempt.retried = true;
        self->state = SESSION_WAITING;
    }
    if (action != CRASH_FAIL_JOB)
        return;
    AUTO_KERNEL_ERROR fault = {0};
    const struct history *history = self->undo->history;
    const struct execution *rerun = jobs_is_running(self) ? current_rerun(self) : NULL;
    struct crash_site site = {rerun ? rerun->event.code : self->job->code,
                              buffer_slice(&self->attempt.file_name), self->policy};
    if (rerun)
        buffer_printf(&fault.text, "while execution %u was being re-run, ", rerun->event.count);
    if (self->is_closing)
        kernel_error_set(&fault, "KernelShutDown",
                         "the kernel was shut down while this request ran.");
    else
        kernel_error_of_death(&fault, death, &site, jobs_is_running(self) ? self->timeout : NULL,
                              history);
    /* It is not to be tried again unasked. */
    if (rerun && !self->is_closing)
        kernel_events_mark(self->recorder.journal, EFFECT_UNREPEATABLE,
                           (uint32_t)(rerun - history->executions));
    end(self, (struct job_result){.fault = &fault});
}

void jobs_free(struct jobs *self)
{
    self->process->clock->stop(self->process->clock, &self->advance);
    self->process->clock->stop(self->process->clock, &self->forking);
    free_attempt(self);
    last_error_free(&self->last_error);
}
