#include "common/json/jsontext.h"
#include "kernel/history/staleness.h"
#include "kernel/output/bundles.h"
#include "kernel/output/denied_paths.h"
#include "kernel/output/notice.h"
#include "kernel/output/summary.h"
#include "kernel/planning/healing.h"
#include "kernel/planning/refresh.h"
#include "kernel/planning/undo_plan.h"
#include "kernel/session/internal.h"
#include "kernel/worker/request.h"

#include <string.h>

#define MAX_ERROR_NAME 200
#define FORKING_SHARE 30
#define MAX_COMMAND_SIZE (16 * KIB)

bool job_has_begun(const struct session *self)
{
    return self->job && self->attempt.stage >= STAGE_RUNNING;
}

bool job_is_running(const struct session *self)
{
    return job_has_begun(self) && self->attempt.stage != STAGE_FLUSHING;
}

bool job_shows_notices(const struct job *job)
{
    return job && job->kind == JOB_EXECUTE && !job->silent && !job->is_introspection;
}

const struct execution *job_current_rerun(const struct session *self)
{
    const struct attempt *attempt = &self->attempt;
    return attempt->rerun < attempt->reruns.count
               ? &self->history->executions[attempt->reruns.items[attempt->rerun]]
               : NULL;
}

void job_notify(struct session *self, struct buffer *text)
{
    struct slice words = buffer_slice(text);
    words.size -= words.size && words.data[words.size - 1] == ' ';
    AUTO_FREE char *line = slice_copy(words);
    if (job_shows_notices(self->job) && !self->job->quiet)
        sink_notify(&self->sink, self->job->id, line);
}

void job_advance_soon(struct session *self)
{
    loop_start_timer(self->loop, &self->advance, 0);
}

/* Starting */

/* An id that is too long for an effect counts as none. Cut short, it could be another cell's. */
static struct slice cell_of(const struct job *job)
{
    return job->cell.size <= EFFECT_MAX_KEY ? job->cell : SLICE("");
}

/* The event of what is to run now, but for how that ends. */
static struct event draft_event(const struct session *self)
{
    const struct job *job = self->job;
    const struct execution *rerun = job_current_rerun(self);
    if (rerun)
        return (struct event){.kind = EVENT_RERUN,
                              .flags = EVENT_SILENT,
                              .count = rerun->event.count,
                              .code = rerun->event.code,
                              .cell = rerun->event.cell};
    if (job->kind != JOB_EXECUTE)
        return (struct event){.kind = EVENT_CALLBACK};
    return (struct event){
        .kind = EVENT_CELL,
        .flags = (job->silent ? EVENT_SILENT : 0) | (job->store_history ? EVENT_IN_HISTORY : 0),
        .count = self->attempt.count,
        .code = job->code,
        .cell = job->store_history ? cell_of(job) : SLICE(""),
    };
}

bool job_is_healing(const struct session *self)
{
    return self->attempt.is_healing && job_current_rerun(self);
}

static void append_kept(const struct session *self, struct buffer *arguments)
{
    const struct attempt *attempt = &self->attempt;
    AUTO_INDEXES struct indexes keys = {0};
    AUTO_BUFFER struct buffer effects = {0};
    if (!attempt->is_healing)
        refresh_list_kept(self->history, &attempt->reruns, attempt->reruns.items[attempt->rerun],
                          &keys);
    for (size_t i = 0; i < keys.count; i++)
        effect_append(&effects, (struct effect){EFFECT_KEEP, 0,
                                                slice_of(self->history->keys[keys.items[i]].name),
                                                SLICE("")});
    frame_append_part(arguments, buffer_slice(&effects));
}

void job_send(struct session *self, const struct job *job)
{
    AUTO_BUFFER struct buffer order = {0};
    AUTO_BUFFER struct buffer arguments = {0};
    struct event event = draft_event(self);
    bool is_rerun = job == self->job && event.kind == EVENT_RERUN;
    struct request_options options = {
        .counter = self->counter,
        .serial = self->history->count,
        .from_line = is_rerun ? 0 : self->attempt.line,
        .save =
            self->journal->saved && !self->recovery.is_first && self->overlay == REPLAY_OVERLAY_DOWN
                ? self->policy->save
                : 0,
        .overlaid = self->overlay == REPLAY_OVERLAY_UP,
        .saves_first = self->journal->is_shared,
        .allow_stdin = job->allow_stdin,
        .offers = self->history->has_offers,
        .heal = self->policy->heal == HEAL_AUTO && self->history->has_promises &&
                !self->attempt.healed && !is_rerun && job_shows_notices(job),
        .prints = !self->attempt.printed && !is_rerun && job_shows_notices(job),
        .introspects = job->is_introspection && !is_rerun,
        .waits = job == self->job,
        .forks = checkpoints_can_fork(&self->checkpoints) && job == self->job,
    };
    worker_request_append(&order, is_rerun ? "rerun" : job->type,
                          job->kind == JOB_EXECUTE ? &event : NULL, &options);
    if (is_rerun) {
        buffer_append(&arguments, job->message);
        frame_append_part(&arguments, event.code);
        append_kept(self, &arguments);
    }
    process_request(self->process, job->id, buffer_slice(&order),
                    is_rerun ? buffer_slice(&arguments) : job->message);
}

void job_run(struct session *self)
{
    usec_t limit = self->policy->limits[LIMIT_TIMEOUT];
    if (self->job->timeout && (!limit || self->job->timeout < limit))
        limit = self->job->timeout;
    self->attempt.stage = STAGE_RUNNING;
    buffer_clear(&self->attempt.answers);
    buffer_clear(&self->attempt.file_name);
    if (self->job->kind != JOB_LOOKUP)
        sink_begin_cell(&self->sink);
    timeout_begin(&self->timeout, limit);
    timeout_pause(&self->timeout);
    self->attempt.refreshing = true;
    self->overlay = job_is_healing(self) ? REPLAY_OVERLAY_UP : REPLAY_OVERLAY_DOWN;
    bool is_upload = !strcmp(self->job->type, "redoubt_file_request");
    process_take_step(
        self->process, self->overlay ? STEP_RAISE_OVERLAY : STEP_REFRESH,
        &(struct step_options){.mark = is_upload ? CHANGE_NO_UNDO : ++self->files.mark});
    job_send(self, self->job);
    if (self->attempt.interrupted)
        timeout_interrupt(&self->timeout);
}

void job_on_refreshed(struct session *self)
{
    if (!job_is_running(self) || !self->attempt.refreshing)
        return;
    self->attempt.refreshing = false;
    timeout_resume(&self->timeout);
    process_let_run(self->process);
}

/* Ending */

static void close_prompt(struct session *self)
{
    if (self->attempt.prompt != PROMPT_NONE)
        process_answer(self->process, SLICE("null"));
    self->attempt.prompt = PROMPT_NONE;
}

static bool has_writes(struct slice effects)
{
    for (struct effect effect; effect_take(&effects, &effect);)
        if (effect.tag != EFFECT_GROUPED && effect.tag != EFFECT_READ &&
            effect.tag != EFFECT_FLAG && effect.tag != EFFECT_COMMAND &&
            effect.tag != EFFECT_DENIED)
            return true;
    return false;
}

/* Without cell ids, binding a name anew is too common a thing to remark on. */
static void tell_of_stale(struct session *self, const struct strlist *before)
{
    AUTO_STRLIST struct strlist now = {0};
    AUTO_STRLIST struct strlist added = {0};
    AUTO_BUFFER struct buffer text = {0};
    staleness_list_names(self->history, &now);
    /* Both lists are in the order of the keys. */
    for (size_t i = 0, j = 0; i < now.count; i++) {
        uint32_t key = history_find_key(self->history, slice_of(now.items[i]));
        while (j < before->count &&
               history_find_key(self->history, slice_of(before->items[j])) < key)
            j++;
        if (j == before->count || strcmp(before->items[j], now.items[i]) != 0)
            strlist_add(&added, now.items[i]);
    }
    if (!added.count)
        return;
    buffer_printf(&text, "Made from an old result of a cell, and so stale: ");
    summary_append_names(&added, &text);
    buffer_printf(&text, ". `%%redoubt refresh` re-runs their cells.");
    job_notify(self, &text);
}

static void record(struct session *self, const struct completion *completion)
{
    struct event event = draft_event(self);
    AUTO_STRLIST struct strlist stale = {0};
    bool is_cell = event.kind == EVENT_CELL && !completion->needs;
    if (is_cell)
        self->counter = event.next_count = completion->next_count;
    /*
     * A blank cell has no place in the history, and nor has the part of one before a `%redoubt`.
     * But what the worker reports it tells only once.
     */
    if (completion->needs || (is_cell && jsontext_is_blank_string(event.code))) {
        event.flags = EVENT_SILENT;
        event.cell = SLICE("");
    }
    /* Nothing counts after a shutdown, or from an interpreter that knows nothing of the past. */
    if (self->phase == SESSION_FINISHING || self->recovery.is_first ||
        self->job->kind == JOB_LOOKUP ||
        (!(event.flags & EVENT_IN_HISTORY) && event.kind != EVENT_RERUN &&
         !has_writes(completion->effects)))
        return;
    event.flags |= (completion->failed ? EVENT_FAILED : 0) |
                   (self->timeout.pressure != PRESSURE_NONE ? EVENT_INTERRUPTED : 0);
    event.undisturbed = completion->undisturbed;
    event.duration = self->timeout.elapsed;
    event.answers = buffer_slice(&self->attempt.answers);
    event.effects = completion->effects;
    if (is_cell && event.cell.size)
        staleness_list_names(self->history, &stale);
    journal_file_record(self->journal, &event);
    self->history->executions[self->history->count - 1].file_mark = self->files.mark;
    if (undo_is_change(self->history, &self->history->executions[self->history->count - 1]))
        undo_forget_redo(self);
    if (is_cell)
        self->attempt.recorded = self->history->count;
    if (is_cell && event.cell.size)
        tell_of_stale(self, &stale);
}

static void suggest(struct session *self)
{
    AUTO_BUFFER struct buffer text = {0};
    uint32_t lacked =
        self->attempt.recorded ? self->history->executions[self->attempt.recorded - 1].lacked : 0;
    const struct key *key = &self->history->keys[lacked];
    if (key->waiting) {
        /* It was looked up in a way that its code does not show. */
        indexes_add(&self->recovery.wanted, lacked);
        self->recovery.owed = true;
    } else if (lacked && self->policy->heal != HEAL_OFF &&
               key->failed_writer != self->attempt.recorded) {
        summary_suggestion(self->history, lacked, &text);
    }
    job_notify(self, &text);
}

static void end_rerun(struct session *self, const struct completion *completion, bool stands)
{
    struct attempt *attempt = &self->attempt;
    AUTO_BUFFER struct buffer text = {0};
    if (stands && attempt->is_healing &&
        healing_overreached(self->history, attempt->reruns.items[attempt->rerun])) {
        prerequisites_stop_healing(self);
        undo_take_back_newest(self);
    } else if (completion->failed) {
        struct slice name = jsontext_unquoted(jsontext_member(completion->reply, "ename"));
        buffer_printf(&text, "Execution %u failed this time with ",
                      job_current_rerun(self)->event.count);
        buffer_append_masked(&text, slice_head(name, MAX_ERROR_NAME));
        buffer_printf(&text, ", so no further cell is re-run.");
        job_notify(self, &text);
        if (attempt->is_healing)
            self->report.healed.count = LESSER(self->report.healed.count, attempt->rerun);
    }
    attempt->rerun = completion->failed ? attempt->reruns.count : attempt->rerun + 1;
    attempt->stage =
        self->timeout.pressure == PRESSURE_INTERRUPTED ? STAGE_CANCELLED : STAGE_WAITING;
    job_advance_soon(self);
}

/* Each lies further down than the one before, so a cell cannot give commands for ever. */
static bool take_command(struct session *self, struct slice effects)
{
    struct effect effect;
    if (self->job->kind != JOB_EXECUTE || job_current_rerun(self) ||
        !effect_take(&effects, &effect) || effect.tag != EFFECT_COMMAND ||
        effect.number <= self->attempt.line || effect.number > self->job->code.size)
        return false;
    buffer_set(&self->attempt.command, slice_head(effect.data, MAX_COMMAND_SIZE));
    self->attempt.line = effect.number;
    self->attempt.is_commanded = true;
    self->attempt.postponed = 0;
    return true;
}

static void postpone(struct session *self, struct slice needs)
{
    bool interrupted = self->timeout.pressure == PRESSURE_INTERRUPTED;
    self->attempt.stage = STAGE_WAITING;
    if (!self->attempt.is_commanded && !prerequisites_take(self, needs)) {
        job_fail(
            self, "InterpreterCrashed",
            "Python keeps asking for variables that it has been given, so this cell did not run.");
        return;
    }
    self->attempt.stage = interrupted ? STAGE_CANCELLED : STAGE_WAITING;
    job_advance_soon(self);
}

void job_on_done(struct session *self, uint32_t id, const struct completion *completion)
{
    struct job_result result = {completion->failed, completion->exit, completion->reply, NULL,
                                NULL};
    if (id != self->job->id) {
        job_end_beside(self, result);
        return;
    }
    timeout_end(&self->timeout);
    close_prompt(self);
    uint32_t index = self->history->count;
    if (!completion->needs || take_command(self, completion->effects))
        record(self, completion);
    struct execution *recorded =
        index < self->history->count ? &self->history->executions[index] : NULL;
    checkpoints_note(&self->checkpoints, completion, recorded);
    if (completion->needs) {
        postpone(self, completion->effects);
        return;
    }
    if (!job_current_rerun(self))
        suggest(self);
    bool rolls_back =
        recorded && completion->failed && self->policy->rollback && history_is_numbered(recorded);
    if (rolls_back)
        undo_roll_back(self);
    if (job_current_rerun(self)) {
        end_rerun(self, completion, recorded && self->undo == UNDO_NONE);
        return;
    }
    self->attempt.stage = STAGE_FLUSHING;
    self->attempt.result = result;
    buffer_append(&self->attempt.reply, completion->reply);
    struct slice error =
        completion->failed ? jsontext_member(completion->reply, "evalue") : SLICE("");
    denied_paths_find_in_text(&self->attempt.denials, error);
    denied_paths_find_in_effects(&self->attempt.denials, completion->effects, error);
    process_take_step(
        self->process, STEP_FLUSH,
        &(struct step_options){0, rolls_back ? self->files.mark : 0, self->attempt.denials});
}

/* A slow cell can take the forks' time unnoticed, which the quick one after it cannot. */
void job_on_flushed(struct session *self)
{
    usec_t elapsed = self->timeout.elapsed;
    if (elapsed >= REQUEST_SLOW && self->phase == SESSION_OPEN && self->undo == UNDO_NONE &&
        !self->recovery.owed && !self->job_beside &&
        checkpoints_fork(&self->checkpoints, URGENCY_NOW))
        loop_start_timer(self->loop, &self->forking, elapsed / FORKING_SHARE);
    else
        job_end_flushed(self);
}

void job_end_flushed(void *session)
{
    struct session *self = session;
    loop_stop_timer(self->loop, &self->forking);
    AUTO_KERNEL_ERROR struct kernel_error fault = {0};
    AUTO_BUFFER struct buffer reply = self->attempt.reply;
    struct job_result result = self->attempt.result;
    self->attempt.reply = (struct buffer){0};
    result.reply = buffer_slice(&reply);
    if (self->timeout.pressure == PRESSURE_TIMED_OUT) {
        kernel_error_of_timeout(&fault, &self->timeout, self->undo == UNDO_OWED);
        result.fault = &fault;
    }
    job_end(self, result);
}

static json_t *take_metadata(struct session *self, const struct job_result *result)
{
    const struct job *job = self->job;
    bool told = job_has_begun(self) && job->kind == JOB_EXECUTE;
    AUTO_STATUS_REPORT struct status_report status = sandbox_take_status(self->sandbox);
    unsigned in_fault = result->fault ? result->fault->limit : 0;
    if (result->failed)
        notice_add_causes(&status, self->policy,
                          notice_find_clues(jsontext_member(result->reply, "evalue")));
    status.hits &= ~in_fault;
    sink_conclude(&self->sink, job_shows_notices(job) && job->store_history ? job->id : 0, &status);
    status.hits = in_fault ? in_fault : status.hits;
    uint32_t recorded = self->attempt.recorded;
    json_t *metadata = summary_metadata(&(struct reply_metadata){
        self->history, recorded ? &self->history->executions[recorded - 1] : NULL,
        told ? &self->report : NULL, &status, job_has_begun(self) ? self->timeout.elapsed : 0});
    /* Doubts are repeated until a cell that the user sees has shown them. */
    if (told && job_shows_notices(job) && self->timeout.started &&
        (job->store_history || !restore_report_have_doubts(&self->report)))
        restore_report_free(&self->report);
    indexes_free(&self->report.healed);
    return metadata;
}

static void deliver(struct session *self, struct job *job, struct job_result result)
{
    AUTO_BUFFER struct buffer filtered = {0};
    if (self->policy->active_output != ACTIVE_OUTPUT_ALLOW && result.reply.size) {
        bundles_filter_reply(self->policy, result.reply, &filtered);
        result.reply = buffer_slice(&filtered);
    }
    self->events->done(self->context, job, &result);
}

void job_free_attempt(struct attempt *attempt)
{
    indexes_free(&attempt->reruns);
    buffer_free(&attempt->answers);
    buffer_free(&attempt->file_name);
    buffer_free(&attempt->command);
    buffer_free(&attempt->undone);
    buffer_free(&attempt->reply);
    strlist_free(&attempt->denials);
    strlist_free(&attempt->review.options.words);
    *attempt = (struct attempt){0};
}

/* A cell that has no effects still has its place in `In`, and its count. */
static void record_unfinished(struct session *self)
{
    const struct job *job = self->job;
    if (job->kind != JOB_EXECUTE || self->attempt.recorded || self->attempt.count < self->counter)
        return;
    self->counter = self->attempt.count + 1;
    if (self->phase != SESSION_OPEN)
        return;
    self->attempt.recorded = self->history->count + 1;
    journal_file_record(self->journal, &(struct event){.kind = EVENT_FATAL,
                                                       .flags = EVENT_IN_HISTORY,
                                                       .count = self->attempt.count,
                                                       .next_count = self->counter,
                                                       .code = job->code,
                                                       .cell = cell_of(job)});
}

static void note_files(struct session *self, bool have_changed)
{
    struct execution *execution = &self->history->executions[self->attempt.recorded - 1];
    if (job_has_begun(self) && !execution->file_mark)
        execution->file_mark = self->files.mark;
    execution->changed_files = have_changed && job_has_begun(self);
    if (execution->changed_files && !execution->undone && undo_is_change(self->history, execution))
        undo_forget_redo(self);
}

void job_end(struct session *self, struct job_result result)
{
    struct job *job = self->job;
    bool changed_files = sandbox_status(self->sandbox)->changed_files;
    json_auto_t *metadata = take_metadata(self, &result);
    result.metadata = metadata;
    result.failed |= result.fault != NULL;
    record_unfinished(self);
    if (self->attempt.recorded)
        note_files(self, changed_files);
    if (result.failed && self->attempt.recorded)
        last_error_note(&self->last_error, self->history, self->attempt.recorded - 1, result.fault,
                        result.reply);
    close_prompt(self);
    job_free_attempt(&self->attempt);
    self->job = self->job_beside;
    self->job_beside = NULL;
    if (self->job) {
        self->attempt.stage = STAGE_RUNNING;
        timeout_begin(&self->timeout, self->policy->limits[LIMIT_TIMEOUT]);
        timeout_note_start(&self->timeout);
    }
    job_advance_soon(self);
    deliver(self, job, result);
}

void job_end_beside(struct session *self, struct job_result result)
{
    struct job *job = self->job_beside;
    self->job_beside = NULL;
    if (job)
        deliver(self, job, result);
}

void job_fail(struct session *self, const char *name, const char *text)
{
    AUTO_KERNEL_ERROR struct kernel_error fault = {0};
    kernel_error_set(&fault, name, text);
    job_end(self, (struct job_result){.fault = &fault});
}
