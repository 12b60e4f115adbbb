#include "common/jsontext.h"
#include "kernel/history/accesses.h"
#include "kernel/history/reuse.h"
#include "kernel/history/undo.h"
#include "kernel/session/account.h"
#include "kernel/session/internal.h"
#include "kernel/session/notes.h"

static bool is_sure_of_change(const struct history *history, uint32_t index)
{
    for (uint32_t i = history->executions[index].versions.first; i < history->version_count; i++) {
        const struct version *version = &history->versions[i];
        if (history->keys[version->key].kind == KEY_NAME && version->tag != EFFECT_ASSUMED &&
            !history->executions[version->execution].undone)
            return true;
    }
    return false;
}

static void describe(const struct session *self, uint32_t index, struct buffer *out)
{
    const struct history *history = self->history;
    AUTO_INDEXES struct indexes keys = {0};
    AUTO_STRLIST struct strlist names = {0};
    undo_list_keys(history, index, &keys);
    history_list_names(history, &keys, &names);
    bool sure = !names.count || is_sure_of_change(history, index);
    buffer_printf(out, "Your variables are as they were before execution %u",
                  history->executions[index].event.count);
    if (names.count)
        buffer_printf(out, ", which %s%s changed ",
                      undo_find_latest(history) > index + 1 ? "with the later ones " : "",
                      sure ? "had" : "may have");
    account_append_names(&names, out);
    buffer_printf(out, ". What it did to files or on the network stays.%s",
                  sure ? "" : " `%redoubt undo N` goes back to before execution N.");
}

static void take_back(struct session *self, uint32_t index)
{
    undo_list_keys(self->history, index, &self->recovery.retracted);
    notes_mark(self->archive, EFFECT_UNDONE, index);
    checkpoints_drop_from(&self->checkpoints, index + 1);
    self->undo = UNDO_OWED;
    self->glimpse.since = 0;
}

/* 1 + the latest cell with that count, or 0. */
static uint32_t find_count(const struct history *history, uint32_t count)
{
    for (uint32_t number = history->count; number > history->epoch; number--) {
        const struct event *event = &history->executions[number - 1].event;
        if ((event->flags & EVENT_IN_HISTORY) && event->count == count)
            return number;
    }
    return 0;
}

void undoing_obey(struct session *self, struct slice count)
{
    const struct history *history = self->history;
    uint64_t wanted = jsontext_count(count, 0);
    uint32_t number = !count.size            ? undo_find_latest(history)
                      : wanted <= UINT32_MAX ? find_count(history, (uint32_t)wanted)
                                             : 0;
    struct buffer *answer = &self->attempt.undone;
    if (!number || history->executions[number - 1].undone) {
        buffer_printf(answer, "!%s\n",
                      number ? "that execution has been undone already"
                      : count.size
                          ? "`%redoubt undo` takes the count of an earlier execution, or nothing"
                          : "there is no cell left to undo");
        return;
    }
    buffer_printf(answer, "Undone. ");
    describe(self, number - 1, answer);
    buffer_printf(answer, "\n");
    take_back(self, number - 1);
}

void undoing_roll_back(struct session *self)
{
    uint32_t index = self->history->count - 1;
    AUTO_BUFFER struct buffer text = {0};
    if (!undo_has_work(self->history, &self->history->executions[index]))
        return;
    buffer_printf(&text, "Rolled back (--on-error rollback). ");
    describe(self, index, &text);
    job_notify(self, &text);
    take_back(self, index);
}

static void rewind_to(struct session *self, uint32_t index, struct buffer *reply)
{
    while (index < self->history->count && self->history->executions[index].undone)
        index++;
    accesses_append_leftovers(self->history, index, reply);
    if (index < self->history->count)
        take_back(self, index);
}

/* Its names wait, and so come back from its saved values or by a replay. */
static bool reuse(struct session *self, uint32_t index)
{
    struct history *history = self->history;
    AUTO_BUFFER struct buffer effects = {0};
    AUTO_INDEXES struct indexes keys = {0};
    if (!reuse_is_sound(history, index))
        return false;
    struct event event = history->executions[index].event;
    reuse_append_effects(history, index, &effects);
    event.effects = buffer_slice(&effects);
    event.next_count = 0;
    archive_record(self->archive, &event);
    undo_list_keys(history, history->count - 1, &keys);
    undo_make_wait(history, &keys);
    for (size_t i = 0; i < keys.count; i++)
        indexes_add(&self->recovery.retracted, keys.items[i]);
    checkpoints_drop_from(&self->checkpoints, 0);
    self->recovery.owed = true;
    return true;
}

void undoing_serve(struct session *self)
{
    uint32_t number = find_count(self->history, self->job->execution);
    AUTO_BUFFER struct buffer reply = {0};
    if (!number) {
        job_fail(self, "BadRequest", "there has been no execution with that count.");
        return;
    }
    buffer_printf(&reply, "{\"status\":\"ok\",");
    if (self->job->kind == JOB_REWIND)
        rewind_to(self, number - 1, &reply);
    else
        buffer_printf(&reply, "\"reused\":%s", reuse(self, number - 1) ? "true" : "false");
    buffer_printf(&reply, "}");
    job_end(self, (struct job_result){.reply = buffer_slice(&reply)});
}

/* A library's own state cannot be set back in the interpreter that has it. */
static bool touches_module(const struct session *self)
{
    const struct indexes *keys = &self->recovery.retracted;
    for (size_t i = 0; i < keys->count; i++)
        if (self->history->keys[keys->items[i]].kind == KEY_MODULE)
            return true;
    return false;
}

void undoing_carry_out(struct session *self)
{
    if (checkpoints_find(&self->checkpoints) || touches_module(self)) {
        self->undo = UNDO_SWAPPING;
        interpreter_stop(self->interpreter);
        return;
    }
    /* Only what was changed comes back by the other ways. The rest stays alive. */
    checkpoints_drop_from(&self->checkpoints, 0);
    undo_make_wait(self->history, &self->recovery.retracted);
    self->recovery.owed = true;
    self->undo = UNDO_NONE;
    job_advance_soon(self);
}
