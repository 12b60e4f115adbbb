#include "kernel/journal/kernel_events.h"

#define MAX_FINGERPRINT_SIZE 40

void notes_record(struct archive *archive, const struct buffer *effects)
{
    if (buffer_size(effects))
        archive_record(archive,
                       &(struct event){.kind = EVENT_NOTE, .effects = buffer_slice(effects)});
}

void notes_mark(struct archive *archive, enum effect_tag tag, uint32_t execution)
{
    AUTO_BUFFER struct buffer effects = {0};
    effect_append(&effects, (struct effect){tag, execution + 1, SLICE("execution"), SLICE("")});
    notes_record(archive, &effects);
}

/* Only notes come between a request's serial and the index that its execution gets. */
static uint32_t find_serial(const struct history *history, uint32_t serial)
{
    uint32_t index = serial;
    while (index < history->count && history->executions[index].event.kind == EVENT_NOTE)
        index++;
    return index < history->count && history->executions[index].serial == serial ? index
                                                                                 : history->count;
}

void notes_take_fingerprints(struct archive *archive, struct slice reported)
{
    AUTO_BUFFER struct buffer effects = {0};
    for (struct effect effect; effect_take(&reported, &effect);) {
        uint32_t index = find_serial(&archive->history, effect.number);
        if (effect.data.size > HISTORY_OLD_PRINT_SIZE && effect.data.size <= MAX_FINGERPRINT_SIZE &&
            history_find_unprinted(&archive->history, index, effect.key))
            effect_append(&effects,
                          (struct effect){EFFECT_FINGERPRINT, index + 1, effect.key, effect.data});
    }
    notes_record(archive, &effects);
}
