#include "kernel/history/undo.h"

bool undo_has_work(const struct history *history, const struct execution *execution)
{
    FOR_RANGE (i, execution->versions) {
        const struct key *key = &history->keys[history->versions[i].key];
        if (key->kind != KEY_RESULT && (key->kind != KEY_STATE || !execution->same_state))
            return true;
    }
    return false;
}

uint32_t undo_find_latest(const struct history *history)
{
    for (uint32_t number = history->count; number > history->epoch; number--) {
        const struct execution *execution = &history->executions[number - 1];
        if (history_is_numbered(execution) && !execution->undone &&
            undo_has_work(history, execution))
            return number;
    }
    return 0;
}

void undo_list_keys(const struct history *history, uint32_t execution, struct indexes *keys)
{
    for (uint32_t i = history->executions[execution].first_former; i < history->former_count; i++) {
        const struct former *former = &history->formers[i];
        if (former->current != history->keys[former->key].current)
            indexes_add(keys, former->key);
    }
    indexes_sort(keys);
}

void undo_make_wait(struct history *history, const struct indexes *keys)
{
    for (size_t i = 0; i < keys->count; i++) {
        struct key *key = &history->keys[keys->items[i]];
        key->waiting = key->current && key->kind != KEY_STATE;
        for (uint32_t j = 1; key->waiting && key->group && j < history->key_count; j++)
            history->keys[j].waiting |= history->keys[j].group == key->group;
    }
}
