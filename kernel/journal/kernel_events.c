#include "kernel/journal/kernel_events.h"

#define MAX_FINGERPRINT_SIZE 40

void kernel_events_record(struct journal *journal, const struct buffer *effects)
{
    if (buffer_size(effects))
        journal_record(journal,
                       &(struct event){.kind = EVENT_NOTE, .effects = buffer_slice(effects)});
}

void kernel_events_mark(struct journal *journal, enum effect_tag tag, uint32_t execution)
{
    AUTO_BUFFER effects = {0};
    effect_append(&effects, (struct effect){tag, execution + 1, SLICE("execution"), SLICE("")});
    kernel_events_record(journal, &effects);
}

void kernel_events_note_snapshot(struct journal *journal, enum snapshot_action action,
                                 struct slice name)
{
    AUTO_BUFFER effects = {0};
    effect_append(&effects, (struct effect){EFFECT_SNAPSHOT, action, name, SLICE("")});
    kernel_events_record(journal, &effects);
}

/* Its index is later than that by the notes, and by what has run beside it. */
static uint32_t find_serial(const struct history *history, uint32_t serial)
{
    uint32_t index = serial;
    while (index < history->count &&
           (!history->executions[index].has_serial || history->executions[index].serial < serial))
        index++;
    return index < history->count && history->executions[index].serial == serial ? index
                                                                                 : history->count;
}

void kernel_events_take_fingerprints(struct journal *journal, struct slice reported)
{
    AUTO_BUFFER effects = {0};
    for (struct effect effect; effect_take(&reported, &effect);) {
        uint32_t index = find_serial(&journal->history, effect.number);
        if (effect.data.size > HISTORY_OLD_PRINT_SIZE && effect.data.size <= MAX_FINGERPRINT_SIZE &&
            history_find_unhashed(&journal->history, index, effect.key))
            effect_append(&effects,
                          (struct effect){EFFECT_FINGERPRINT, index + 1, effect.key, effect.data});
    }
    kernel_events_record(journal, &effects);
}
