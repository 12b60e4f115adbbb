#include "kernel/magics/undo.h"

#include "common/json/jsontext.h"
#include "kernel/history/io_log.h"
#include "kernel/journal/kernel_events.h"
#include "kernel/output/summary.h"
#include "kernel/planning/reuse.h"
#include "kernel/planning/undo_plan.h"

static bool is_sure_of_change(const struct history *history, uint32_t index)
{
    for (uint32_t i = history->executions[index].versions.first; i < history->version_count; i++) {
        const struct version *version = &history->versions[i];
        if (history->keys[version->key].kind == KEY_NAME &&
            !history->executions[version->execution].undone &&
            (version->tag != EFFECT_ASSUMED ||
             history_can_compare(version->data, history->versions[version->previous].data)))
            return true;
    }
    return false;
}

static void describe(const struct undo *self, uint32_t index, struct buffer *out)
{
    const struct history *history = self->history;
    AUTO_INDEXES keys = {0};
    AUTO_STRLIST names = {0};
    undo_plan_list_keys(history, index, &keys);
    history_list_names(history, &keys, &names);
    bool sure = !names.count || is_sure_of_change(history, index);
    buffer_printf(out, "Your variables are as they were before execution %u",
                  history->executions[index].event.count);
    if (names.count)
        buffer_printf(out, ", which %s%s changed ",
                      undo_plan_find_latest(history) > index + 1 ? "with the later ones " : "",
                      sure ? "had" : "may have");
    summary_append_names(&names, out);
    buffer_printf(out, ". What it did %s or on the network stays.%s",
                  file_undo_is_on(self->policy) ? "outside the project" : "to files",
                  sure ? "" : " `%redoubt undo N` goes back to before execution N.");
}

void undo_take_back(struct undo *self, uint32_t index)
{
    undo_plan_list_keys(self->history, index, &self->recovery->retracted);
    kernel_events_mark(self->recovery->journal, EFFECT_UNDONE, index);
    checkpoints_drop_from(self->recovery->checkpoints, index + 1);
    self->stage = UNDO_OWED;
    self->variables->since = 0;
}

uint32_t undo_find_count(const struct history *history, uint32_t count)
{
    for (uint32_t number = history->count; number > history->epoch; number--) {
        const struct event *event = &history->executions[number - 1].event;
        if ((event->flags & EVENT_IN_HISTORY) && event->count == count)
            return number;
    }
    return 0;
}

/* What has ended beside a cell stands before it in the history, and goes back with it. */
static uint32_t with_company(const struct history *history, uint32_t index)
{
    for (uint32_t i = index; i > history->epoch; i--) {
        const struct execution *before = &history->executions[i - 1];
        if (before->event.kind == EVENT_NOTE)
            continue;
        if (before->undone || before->has_serial || !slice_equals(before->irreproducible, "beside"))
            break;
        index = i - 1;
    }
    return index;
}

void undo_command(struct undo *self, struct slice count, struct call_result *result)
{
    const struct history *history = self->history;
    uint64_t wanted = jsontext_count(count, 0);
    uint32_t number = !count.size            ? undo_plan_find_latest(history)
                      : wanted <= UINT32_MAX ? undo_find_count(history, (uint32_t)wanted)
                                             : 0;
    struct buffer *answer = &result->text;
    if (!number || history->executions[number - 1].undone) {
        buffer_printf(call_result_fail(result), "%s",
                      number ? "that execution has been undone already"
                      : count.size
                          ? "`%redoubt undo` takes the count of an earlier execution, or nothing"
                          : "there is no cell left to undo");
        return;
    }
    buffer_printf(answer, "Undone. ");
    describe(self, number - 1, answer);
    buffer_printf(answer, "\n");
    uint32_t first = with_company(history, number - 1);
    if (!file_undo_take_back(&self->files, history, first) && file_undo_is_on(self->policy))
        buffer_printf(answer, "Files that were written in a fork, or before the kernel was killed, "
                              "stay as they are.\n");
    redo_push(&self->redo, history, first)->checkpoint =
        checkpoints_set_aside(self->recovery->checkpoints, first);
    undo_take_back(self, first);
}

static void record_again(struct undo *self, uint32_t index, uint64_t file_mark)
{
    AUTO_BUFFER effects = {0};
    struct event event = redo_make_event(self->history, index, &effects);
    journal_record(self->recovery->journal, &event);
    struct execution *all = self->history->executions;
    all[self->history->count - 1].file_mark = file_mark;
    all[self->history->count - 1].changed_files = all[index].changed_files;
}

/* The checkpoint from before the undo lacks what has been shown since. */
static void await_results(struct history *history, uint32_t first, uint32_t end)
{
    for (uint32_t i = 1; i < history->key_count; i++) {
        struct key *key = &history->keys[i];
        uint32_t maker = history->versions[key->current].execution;
        key->waiting |= key->current && key->kind == KEY_RESULT && maker >= first && maker < end;
    }
}

void undo_redo(struct undo *self, struct call_result *result)
{
    struct history *history = self->history;
    if (!self->redo.count) {
        buffer_printf(call_result_fail(result), "there is no undo to reverse");
        return;
    }
    const struct redo *redo = &self->redo.items[self->redo.count - 1];
    const struct fork *fork = checkpoints_find_aside(self->recovery->checkpoints, redo->checkpoint);
    uint32_t first = history->count;
    uint32_t since = first;
    for (size_t i = 0; i < redo->undone.count; i++) {
        uint32_t index = redo->undone.items[i];
        record_again(self, index, file_undo_make_again(&self->files, &history->executions[index]));
        since += fork && redo->undone.items[i] < fork->since;
    }
    if (fork) {
        await_results(history, redo->note, first);
        checkpoints_bring_back(self->recovery->checkpoints, fork, since);
    }
    if (first < history->count)
        undo_plan_list_keys(history, first, &self->recovery->retracted);
    buffer_printf(&result->text, "Redone. Your variables are as they were before the undo.\n");
    redo_pop(&self->redo);
    self->stage = UNDO_OWED;
    self->variables->since = 0;
}

void undo_forget_redo(struct undo *self)
{
    redo_clear(&self->redo);
    checkpoints_drop_aside(self->recovery->checkpoints);
}

void undo_roll_back(struct undo *self, struct buffer *notice)
{
    uint32_t index = self->history->count - 1;
    if (!undo_plan_has_work(self->history, &self->history->executions[index]))
        return;
    buffer_printf(notice, "Rolled back (--on-error rollback). ");
    describe(self, index, notice);
    undo_take_back(self, index);
}

bool undo_take_back_callbacks(struct undo *self)
{
    const struct fork_list *kept = &self->recovery->checkpoints->kept;
    const struct history *history = self->history;
    uint32_t first = history->count;
    for (uint32_t i = first; kept->count && i > kept->items[kept->count - 1].since; i--) {
        const struct execution *execution = &history->executions[i - 1];
        if (execution->undone || execution->event.kind >= EVENT_NOTE)
            continue;
        if (execution->event.kind != EVENT_CALLBACK)
            return false;
        first = i - 1;
    }
    if (first == history->count)
        return false;
    undo_take_back(self, first);
    return true;
}

/* Its names wait, and so come back from its saved values or by a replay. */
static bool reuse(struct undo *self, uint32_t index)
{
    struct history *history = self->history;
    AUTO_INDEXES keys = {0};
    if (!reuse_is_sound(history, index))
        return false;
    record_again(self, index, self->files.mark);
    undo_plan_list_keys(history, history->count - 1, &keys);
    undo_plan_make_wait(history, &keys);
    for (size_t i = 0; i < keys.count; i++)
        indexes_add(&self->recovery->retracted, keys.items[i]);
    checkpoints_drop_from(self->recovery->checkpoints, 0);
    self->recovery->owed = true;
    return true;
}

void undo_move_files(struct undo *self, bool rewinds, uint32_t index)
{
    if (rewinds)
        file_undo_take_back(&self->files, self->history, index);
    else if (reuse_is_sound(self->history, index))
        file_undo_make_again(&self->files, &self->history->executions[index]);
}

json_t *undo_rewind_or_reuse(struct undo *self, bool rewinds, uint32_t index, bool has_files)
{
    if (!rewinds)
        return json_pack("{s:b}", "reused", has_files && reuse(self, index));
    while (index < self->history->count && self->history->executions[index].undone)
        index++;
    json_t *reply = io_log_list_leftovers(self->history, index, has_files);
    if (index < self->history->count)
        undo_take_back(self, index);
    return reply;
}

/*
 * A library's own state cannot be set back in the interpreter that has it, and a replay there could
 * reach the real file of a handle that is still open.
 */
static bool needs_new_process(const struct undo *self)
{
    const struct history *history = self->history;
    const struct indexes *keys = &self->recovery->retracted;
    struct plan plan;
    bool needs = false;
    for (size_t i = 0; i < keys->count; i++)
        needs |= history->keys[keys->items[i]].kind == KEY_MODULE;
    planner_plan(history, keys, true, &plan);
    for (size_t i = 0; i < plan.count; i++) {
        const struct execution *execution = &history->executions[plan.steps[i].execution];
        needs |= plan.steps[i].run &&
                 (execution->is_tied || planner_find_live_library(history, execution));
    }
    plan_free(&plan);
    return needs;
}

void undo_carry_out(struct undo *self)
{
    bool has_checkpoint = checkpoints_find(self->recovery->checkpoints);
    if (!has_checkpoint)
        undo_plan_make_wait(self->history, &self->recovery->retracted);
    if (has_checkpoint || needs_new_process(self)) {
        self->stage = UNDO_SWAPPING;
        process_stop(self->recovery->process);
        return;
    }
    /* Only what was changed comes back by the other ways. The rest stays alive. */
    checkpoints_drop_from(self->recovery->checkpoints, 0);
    self->recovery->owed = true;
    self->stage = UNDO_NONE;
}
