#include "kernel/journal/journal.h"

#include "sandbox/policy/policy.h"

uint64_t journal_files_of_fork(const struct journal *self)
{
    return self->pause.files == FILES_GUARDED ? FILES_SCRATCH : self->pause.files;
}

void journal_record(struct journal *self, const struct event *event)
{
    AUTO_BUFFER bytes = {0};
    event_encode(event, &bytes);
    history_add(&self->history, buffer_slice(&bytes));
    self->flush(self);
}

void journal_keep_within_bounds(struct journal *self)
{
    struct history *history = &self->history;
    if (history->size < HISTORY_MAX_SIZE)
        return;
    AUTO_BUFFER effects = {0};
    AUTO_STRLIST waiting = {0};
    for (uint32_t i = 1; i < history->key_count; i++)
        if (history->keys[i].waiting)
            strlist_add(&waiting, history->keys[i].name);
    history_summarise(history, &effects);
    struct event summary = {.kind = EVENT_NOTE,
                            .next_count = history->next_count,
                            .effects = slice_head(buffer_slice(&effects), HISTORY_MAX_SIZE / 16)};
    self->clear(self);
    journal_record(self, &summary);
    for (size_t i = 0; i < waiting.count; i++) {
        struct key *key = &history->keys[history_find_key(history, slice_of(waiting.items[i]))];
        key->waiting = key->current != 0;
    }
    buffer_printf(&self->notices,
                  "The history has passed %s and starts anew: a crash would lose the variables "
                  "that were made until now, and the snapshots are gone. ",
                  units_size(HISTORY_MAX_SIZE).text);
}
