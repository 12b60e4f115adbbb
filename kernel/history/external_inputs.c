#include "kernel/history/external_inputs.h"

#include "kernel/history/io_log.h"

/* The data of such a flag is how the keys start that it is about. */
static bool has_flag(const struct execution *execution, const char *flag, const char *key)
{
    struct slice rest = execution->event.effects;
    for (struct effect effect; effect_take(&rest, &effect);)
        if (effect.tag == EFFECT_FLAG && slice_equals(effect.key, flag) &&
            slice_is_same(effect.data, slice_head(slice_of(key), effect.data.size)))
            return true;
    return false;
}

bool external_inputs_has_seeded(const struct execution *execution, const char *generator)
{
    return execution->moves_generator && has_flag(execution, "seeds", generator);
}

bool external_inputs_has_moved(const struct execution *execution, const char *generator)
{
    return external_inputs_has_seeded(execution, generator) ||
           (execution->moves_generator && has_flag(execution, "draws", generator));
}

bool external_inputs_has_set(const struct history *history, const struct execution *setter,
                             const struct execution *user)
{
    struct slice rest =
        setter->has_accesses && user->has_accesses ? setter->event.effects : SLICE("");
    for (struct effect effect; effect_take(&rest, &effect);) {
        AUTO_FREE char *folder = effect.tag == EFFECT_FLAG && slice_equals(effect.key, "fills")
                                     ? slice_copy(effect.data)
                                     : NULL;
        if (folder && has_flag(user, "lists", folder))
            return true;
    }
    FOR_RANGE (i, setter->versions) {
        const struct version *version = &history->versions[i];
        const struct key *key = &history->keys[version->key];
        if (key->kind == KEY_MODULE && history_last_change(history, i) == i &&
            history_reads(history, user, version->key))
            return true;
        if (key->kind == KEY_STATE && !setter->same_state &&
            (has_flag(user, "uses", key->name) ||
             (external_inputs_has_seeded(setter, key->name) && user->moves_generator &&
              has_flag(user, "draws", key->name))))
            return true;
    }
    return false;
}

void external_inputs_list_changers(const struct history *history, const struct execution *execution,
                                   struct indexes *executions)
{
    for (uint32_t i = 1; i < history->key_count; i++) {
        const struct key *key = &history->keys[i];
        if (key->kind != KEY_STATE || !key->current || !has_flag(execution, "uses", key->name))
            continue;
        uint32_t version = key->current;
        /* One that the execution has set itself has replaced another's. */
        if (&history->executions[history->versions[version].execution] == execution)
            version = history->versions[version].previous;
        uint32_t setter = history->versions[version].execution;
        if (version && history_ran_code(&history->executions[setter]))
            indexes_add(executions, setter);
    }
    for (uint32_t i = history->epoch; i < history->count && execution->has_accesses; i++) {
        const struct execution *other = &history->executions[i];
        if (other != execution && !other->undone && io_log_supplies(other, execution))
            indexes_add(executions, i);
    }
}
