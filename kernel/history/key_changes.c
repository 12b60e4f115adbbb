#include "kernel/history/key_changes.h"

struct undo_record key_changes_describe(const struct history *self, uint32_t number)
{
    const struct key *key = &self->keys[number];
    return (struct undo_record){number,    key->current, key->failed_writer,
                                key->lost, key->waiting, key->group};
}

void key_changes_remember(struct history *self, uint32_t number)
{
    uint32_t index = HISTORY_APPEND(self, undo_records, undo_record_count);
    self->undo_records[index] = key_changes_describe(self, number);
}

void key_changes_add_version(struct history *self, uint32_t number, enum effect_tag tag,
                             struct slice data)
{
    uint32_t index = HISTORY_APPEND(self, versions, version_count);
    struct key *key = &self->keys[number];
    self->versions[index] = (struct version){.key = number,
                                             .execution = self->count - 1,
                                             .previous = key->current,
                                             .tag = tag,
                                             .data = data};
    if (key->current)
        self->versions[key->current].next = index;
    key->current = tag == EFFECT_DELETED || (tag == EFFECT_STATE && !data.size) ? 0 : index;
    key->group = key->current ? key->group : 0;
    key->waiting = false;
    key->failed_writer = key->lost = 0;
}
