#include "kernel/magics/restore_command.h"

#include "kernel/history/previous_session.h"
#include "kernel/journal/kernel_events.h"

static void add_retry(struct recovery *self, uint32_t number, bool accepts, struct buffer *effects)
{
    struct history *history = &self->journal->history;
    AUTO_INDEXES upstream = {0};
    uint32_t version = history->versions[history->keys[number].lost].previous;
    effect_append(effects, (struct effect){EFFECT_RETRIED, 0, slice_of(history->keys[number].name),
                                           SLICE("")});
    indexes_add(&self->wanted, number);
    planner_trace(history, &(struct indexes){&version, 1}, &upstream);
    for (size_t i = 0; accepts && i < upstream.count; i++)
        history->executions[upstream.items[i]].unrepeatable = false;
}

/* With those that shared objects with it. */
static void retry(struct recovery *self, struct slice name, bool accepts, struct buffer *effects)
{
    const struct history *history = &self->journal->history;
    const struct key *named = &history->keys[history_find_key(history, name)];
    for (uint32_t i = 1; i < history->key_count; i++) {
        const struct key *key = &history->keys[i];
        if (key->kind == KEY_MODULE ||
            (key != named && (!key->group || key->group != named->group)))
            continue;
        if (key->lost)
            add_retry(self, i, accepts, effects);
        if (accepts)
            indexes_add(&self->accepted, i);
    }
}

/* If its calls have been replayed here, they must not be a second time. */
static void accept_library(struct recovery *self, struct slice name)
{
    AUTO_FREE char *text = alloc_format(EFFECT_MODULE_PREFIX "%.*s", SLICE_ARGS(name));
    AUTO_BUFFER effects = {0};
    uint32_t number = history_find_key(&self->journal->history, slice_of(text));
    bool is_made = self->journal->history.keys[number].lost &&
                   self->journal->history.keys[number].is_half_made;
    if (self->journal->history.keys[number].lost)
        add_retry(self, number, true, &effects);
    kernel_events_record(self->journal, &effects);
    indexes_add(&self->wanted, number);
    indexes_add(&self->accepted, number);
    if (is_made) {
        self->journal->history.keys[number].waiting = false;
        strlist_add(&self->report->unverified, text);
    }
}

void restore_command_run(struct recovery *self, struct slice names)
{
    AUTO_BUFFER effects = {0};
    bool accepts = slice_skip(&names, "--rerun ");
    previous_session_take_up(&self->journal->history, names, &effects, &self->wanted);
    for (struct slice name; slice_take_until(&names, ' ', &name) && name.size;) {
        retry(self, name, accepts, &effects);
        if (accepts)
            accept_library(self, name);
    }
    kernel_events_record(self->journal, &effects);
    self->owed = true;
}
