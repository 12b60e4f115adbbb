#include "kernel/history/previous_session.h"

bool previous_session_offers(const struct key *key)
{
    return key->offered && !key->current;
}

static bool is_named(const struct history *history, const struct key *key, struct slice names)
{
    if (!names.size || key->kind == KEY_MODULE)
        return true;
    for (struct slice name; slice_take_until(&names, ' ', &name) && name.size;) {
        const struct key *named = &history->keys[history_find_key(history, name)];
        if (named == key || (previous_session_offers(named) && key->offered_group &&
                             key->offered_group == named->offered_group))
            return true;
    }
    return false;
}

void previous_session_take_up(const struct history *history, struct slice names,
                              struct buffer *effects, struct indexes *wanted)
{
    for (uint32_t i = 1; i < history->key_count; i++) {
        const struct key *key = &history->keys[i];
        if (!is_named(history, key, names))
            continue;
        /* The numbers of results start again with a restart. */
        if (previous_session_offers(key) && key->kind != KEY_RESULT)
            effect_append(effects,
                          (struct effect){EFFECT_REVIVED, 0, slice_of(key->name), SLICE("")});
        indexes_add(wanted, i);
    }
}
