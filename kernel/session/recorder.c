#include "kernel/session/recorder.h"

#include "common/json/jsontext.h"
#include "common/json/jsontree.h"
#include "kernel/history/staleness.h"
#include "kernel/journal/kernel_events.h"
#include "kernel/output/summary.h"
#include "kernel/planning/undo_plan.h"

#define MAX_DELETED_SIZE (1 * MIB)

uint32_t recorder_count_for(const struct recorder *self, const struct job *job)
{
    if (job->place != PLACE_ALONE)
        return self->count;
    bool counted = job->store_history && !jsontext_is_blank_string(job->code);
    return counted ? self->counter : self->counter - 1;
}

void recorder_note_deleted_cells(struct recorder *self, const struct job *job)
{
    json_auto_t *ids = jsontree_load(job->deleted_cells, MAX_DELETED_SIZE, 0);
    AUTO_BUFFER effects = {0};
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (id)
            effect_append(&effects,
                          (struct effect){EFFECT_CELL_DELETED, 0, slice_of(id), SLICE("")});
    }
    kernel_events_record(self->journal, &effects);
}

/* An id that is too long for an effect counts as none. Cut short, it could be another cell's. */
static struct slice cell_of(const struct job *job)
{
    return job->cell.size <= EFFECT_MAX_KEY ? job->cell : SLICE("");
}

struct event recorder_draft(const struct recorder *self, const struct job *job,
                            const struct execution *rerun)
{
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
        .count = self->count,
        .code = job->code,
        .cell = job->store_history ? cell_of(job) : SLICE(""),
    };
}

/* One that "overlaps" is needed too: the next, which runs already, has the serial after its own. */
static bool has_writes(struct slice effects)
{
    for (struct effect effect; effect_take(&effects, &effect);)
        if (effect.tag == EFFECT_FLAG ? slice_equals(effect.key, "overlaps")
                                      : effect.tag != EFFECT_GROUPED && effect.tag != EFFECT_READ &&
                                            effect.tag != EFFECT_DENIED)
            return true;
    return false;
}

/* Without cell ids, binding a name anew is too common a thing to remark on. */
static void tell_of_stale(struct recorder *self, const struct strlist *before)
{
    const struct history *history = &self->journal->history;
    AUTO_STRLIST now = {0};
    AUTO_STRLIST added = {0};
    AUTO_BUFFER text = {0};
    staleness_list_names(history, &now);
    /* Both lists are in the order of the keys. */
    for (size_t i = 0, j = 0; i < now.count; i++) {
        uint32_t key = history_find_key(history, slice_of(now.items[i]));
        while (j < before->count && history_find_key(history, slice_of(before->items[j])) < key)
            j++;
        if (j == before->count || strcmp(before->items[j], now.items[i]) != 0)
            strlist_add(&added, now.items[i]);
    }
    if (!added.count)
        return;
    buffer_printf(&text, "Made from an old result of a cell, and so stale: ");
    summary_append_names(&added, &text);
    buffer_printf(&text, ". `%%redoubt refresh` re-runs their cells.");
    sink_tell_news(self->sink, SLICE("Some variables are now out of date."), &text);
}

void recorder_add(struct recorder *self, const struct event *event, bool is_cell)
{
    struct history *history = &self->journal->history;
    AUTO_STRLIST stale = {0};
    if (!(event->flags & EVENT_IN_HISTORY) && event->kind != EVENT_RERUN &&
        !has_writes(event->effects))
        return;
    if (is_cell && event->cell.size)
        staleness_list_names(history, &stale);
    journal_record(self->journal, event);
    history->executions[history->count - 1].file_mark = self->undo->files.mark;
    if (undo_plan_is_change(history, &history->executions[history->count - 1]))
        undo_forget_redo(self->undo);
    if (is_cell)
        self->recorded = history->count;
    if (is_cell && event->cell.size)
        tell_of_stale(self, &stale);
}

void recorder_add_unfinished(struct recorder *self, const struct job *job, struct slice answers,
                             bool counts)
{
    if (job->kind != JOB_EXECUTE || job->place != PLACE_ALONE || self->recorded ||
        self->count < self->counter)
        return;
    self->counter = self->count + 1;
    if (!counts)
        return;
    self->recorded = self->journal->history.count + 1;
    journal_record(self->journal, &(struct event){.kind = EVENT_FATAL,
                                                  .flags = EVENT_IN_HISTORY,
                                                  .count = self->count,
                                                  .next_count = self->counter,
                                                  .code = job->code,
                                                  .cell = cell_of(job),
                                                  .answers = answers});
}

void recorder_note_files(struct recorder *self, bool has_begun, bool have_changed)
{
    struct history *history = &self->journal->history;
    struct execution *execution = &history->executions[self->recorded - 1];
    if (has_begun && !execution->file_mark)
        execution->file_mark = self->undo->files.mark;
    execution->changed_files = have_changed && has_begun;
    if (execution->changed_files && !execution->undone && undo_plan_is_change(history, execution))
        undo_forget_redo(self->undo);
}

void recorder_add_upload(struct recorder *self)
{
    struct history *history = &self->journal->history;
    AUTO_BUFFER effects = {0};
    effect_append(&effects, (struct effect){EFFECT_FLAG, 0, SLICE("upload"), SLICE("")});
    kernel_events_record(self->journal, &effects);
    history->executions[history->count - 1].file_mark = self->undo->files.mark;
}

void recorder_follow_up(struct recorder *self)
{
    const struct history *history = &self->journal->history;
    AUTO_BUFFER text = {0};
    uint32_t lacked = history->executions[self->recorded - 1].lacked;
    const struct key *key = &history->keys[lacked];
    if (key->waiting) {
        /* It was looked up in a way that its code does not show. */
        indexes_add(&self->undo->recovery->wanted, lacked);
        self->undo->recovery->owed = true;
    } else if (lacked && self->undo->policy->heal != HEAL_OFF &&
               key->failed_writer != self->recorded) {
        summary_suggestion(history, lacked, &text);
    }
    sink_tell(self->sink, &text);
}
