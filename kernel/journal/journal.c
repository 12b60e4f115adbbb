#include "kernel/journal/journal.h"

void journal_record(struct journal *journal, const struct event *event)
{
    AUTO_BUFFER struct buffer bytes = {0};
    event_encode(event, &bytes);
    history_add(&journal->history, buffer_slice(&bytes));
    journal->flush(journal);
}

void journal_keep_within_bounds(struct journal *journal)
{
    struct history *history = &journal->history;
    if (history->size < HISTORY_MAX_SIZE)
        return;
    AUTO_BUFFER struct buffer effects = {0};
    AUTO_STRLIST struct strlist waiting = {0};
    for (uint32_t i = 1; i < history->key_count; i++)
        if (history->keys[i].waiting)
            strlist_add(&waiting, history->keys[i].name);
    history_summarise(history, &effects);
    struct event summary = {.kind = EVENT_NOTE,
                            .next_count = history->next_count,
                            .effects = slice_head(buffer_slice(&effects), HISTORY_MAX_SIZE / 16)};
    journal->clear(journal);
    journal_record(journal, &summary);
    for (size_t i = 0; i < waiting.count; i++) {
        struct key *key = &history->keys[history_find_key(history, slice_of(waiting.items[i]))];
        key->waiting = key->current != 0;
    }
    buffer_printf(&journal->notices,
                  "The history has passed %s and starts anew: a crash would lose the variables "
                  "that were made until now. ",
                  units_size(HISTORY_MAX_SIZE).text);
}
