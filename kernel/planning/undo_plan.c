#include "kernel/planning/undo_plan.h"

#include "kernel/history/io_log.h"

static bool is_work(const struct history *history, const struct execution *execution,
                    uint32_t version)
{
    enum key_kind kind = history->keys[history->versions[version].key].kind;
    return kind != KEY_RESULT && (kind != KEY_STATE || !execution->same_state);
}

bool undo_plan_has_work(const struct history *history, const struct execution *execution)
{
    FOR_RANGE (i, execution->versions)
        if (is_work(history, execution, i))
            return true;
    return false;
}

bool undo_plan_is_change(const struct history *history, const struct execution *execution)
{
    FOR_RANGE (i, execution->versions)
        if (is_work(history, execution, i) && history_last_change(history, i) == i)
            return true;
    /* Not for what a thread has written meanwhile. */
    return execution->changed_files &&
           (execution->event.kind == EVENT_FATAL || io_log_has_write(execution));
}

uint32_t undo_plan_find_latest(const struct history *history)
{
    for (uint32_t number = history->count; number > history->epoch; number--) {
        const struct execution *execution = &history->executions[number - 1];
        if (history_is_numbered(execution) && !execution->undone &&
            undo_plan_is_change(history, execution))
            return number;
    }
    return 0;
}

bool undo_plan_lacks_fingerprints(const struct history *history)
{
    for (uint32_t i = history->version_count; i-- > 1;) {
        const struct version *version = &history->versions[i];
        const struct execution *execution = &history->executions[version->execution];
        if (execution->undone || !history_is_numbered(execution) || !is_work(history, execution, i))
            continue;
        if (version->tag != EFFECT_ASSUMED)
            return false;
        if (!history_can_compare(version->data, history->versions[version->previous].data))
            return true;
    }
    return false;
}

void undo_plan_list_keys(const struct history *history, uint32_t execution, struct indexes *keys)
{
    for (uint32_t i = execution; i < history->count; i++) {
        if (history->executions[i].undone)
            continue;
        FOR_RANGE (j, history->executions[i].undo_records) {
            const struct undo_record *undo_record = &history->undo_records[j];
            if (undo_record->current != history->keys[undo_record->key].current)
                indexes_add(keys, undo_record->key);
        }
    }
    indexes_sort(keys);
}

void undo_plan_make_wait(struct history *history, const struct indexes *keys)
{
    uint64_t done = 0;
    for (size_t i = 0; i < keys->count; i++) {
        struct key *key = &history->keys[keys->items[i]];
        key->waiting = key->current && key->kind != KEY_STATE;
        if (!key->waiting || !key->group || key->group == done)
            continue;
        done = key->group;
        for (uint32_t j = 1; j < history->key_count; j++)
            history->keys[j].waiting |= history->keys[j].current && history->keys[j].group == done;
    }
}
