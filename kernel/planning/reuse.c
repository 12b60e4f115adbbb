#include "kernel/planning/reuse.h"

#include "kernel/history/io_log.h"

/* Hidden state, by the start of its key, that matters only to a cell which changes it. */
static const char *const USED_BY_CHANGING[] = {"random.", "numpy.random.", "warnings."};
static const char *const NEVER_USED[] = {"import ", "the latest results", "the names that "};
/* It has a version from its import on, so a cell that saw none and made none had no use for it. */
static const char *const USED_ONCE_THERE[] = {"numpy."};

struct candidate {
    const struct history *history;
    const struct execution *execution;
    uint32_t first_run;   /* the execution that really ran */
    uint32_t *group_of;   /* by key: its number in the effects, or 0 */
    uint32_t *group_size; /* by that number */
};

static uint32_t root_of(const struct history *history, uint32_t version)
{
    return history->versions[version].origin ? history->versions[version].origin : version;
}

/* Names */

static void note_groups(struct candidate *self)
{
    struct slice rest = self->execution->event.effects;
    for (struct effect effect; effect_take(&rest, &effect);) {
        bool numbered = effect.tag == EFFECT_BOUND || effect.tag == EFFECT_MUTATED ||
                        effect.tag == EFFECT_ASSUMED || effect.tag == EFFECT_GROUPED;
        if (!numbered || effect.number >= self->history->key_count)
            continue;
        self->group_of[history_find_key(self->history, effect.key)] = effect.number;
        self->group_size[effect.number]++;
    }
}

/* Counts the keys that share objects with one now, or only those that the execution never saw. */
static size_t count_mates(const struct candidate *self, uint32_t number, bool only_unseen)
{
    const struct key *keys = self->history->keys;
    size_t count = 0;
    for (uint32_t i = 1; keys[number].group && i < self->history->key_count; i++)
        count += i != number && keys[i].group == keys[number].group &&
                 !(only_unseen && self->group_of[i]);
    return count;
}

/* Another object will do if it has the same value, and neither shares anything. */
static bool has_equal_value(const struct candidate *self, uint32_t number, struct slice print)
{
    const struct key *key = &self->history->keys[number];
    return key->kind != KEY_MODULE && key->current &&
           self->group_size[self->group_of[number]] <= 1 && !count_mates(self, number, false) &&
           history_same_value(&self->history->versions[key->current],
                              &(struct version){.data = print});
}

/* Unless the user has bound it, `_` is whichever result is the latest. */
static bool reads_latest_result(const struct history *history, const struct input *input)
{
    const char *name = history->keys[input->key].name;
    return !input->version && !name[strspn(name, "_")];
}

static bool has_same_inputs(const struct candidate *self)
{
    const struct history *history = self->history;
    FOR_RANGE (i, self->execution->inputs) {
        const struct input *input = &history->inputs[i];
        bool same =
            root_of(history, history->keys[input->key].current) == root_of(history, input->version);
        if (reads_latest_result(history, input))
            return false;
        if (same ? count_mates(self, input->key, true) > 0
                 : !has_equal_value(self, input->key, history->versions[input->version].data))
            return false;
    }
    return true;
}

/* Those that it only had at hand are saved with its results, and come back with them. */
static bool has_same_bystanders(const struct candidate *self)
{
    const struct history *history = self->history;
    struct slice rest = self->execution->event.effects;
    for (struct effect effect; effect_take(&rest, &effect);) {
        uint32_t number = history_find_key(history, effect.key);
        uint32_t current = history->keys[number].current;
        if (effect.tag == EFFECT_DELETED && !current)
            return false;
        if (effect.tag != EFFECT_GROUPED || history->keys[number].kind == KEY_MODULE)
            continue;
        bool older =
            current && history->versions[root_of(history, current)].execution < self->first_run;
        if (!(older && self->group_size[self->group_of[number]] <= 1) &&
            !(older && slice_is_same(history->versions[current].data, effect.data)) &&
            !has_equal_value(self, number, effect.data))
            return false;
    }
    return true;
}

/* Hidden state */

static bool starts_with_any(const char *name, const char *const *starts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!strncmp(name, starts[i], strlen(starts[i])))
            return true;
    return false;
}

static bool has_same_state(const struct candidate *self)
{
    const struct history *history = self->history;
    /* An undo gives each piece a new version, so the newest before it is the one that it had. */
    AUTO_FREE uint32_t *then = alloc_zeroed(history->key_count * sizeof *then);
    AUTO_FREE bool *changed = alloc_zeroed(history->key_count);
    for (uint32_t i = 1; i < self->execution->versions.first; i++)
        then[history->versions[i].key] = i;
    FOR_RANGE (i, self->execution->versions)
        changed[history->versions[i].key] = true;
    for (uint32_t i = 1; i < history->key_count; i++) {
        const struct key *key = &history->keys[i];
        bool absent = !then[i] && !changed[i] &&
                      starts_with_any(key->name, USED_ONCE_THERE, COUNT_OF(USED_ONCE_THERE));
        bool matters = key->kind == KEY_STATE && !absent &&
                       !starts_with_any(key->name, NEVER_USED, COUNT_OF(NEVER_USED)) &&
                       (changed[i] ||
                        !starts_with_any(key->name, USED_BY_CHANGING, COUNT_OF(USED_BY_CHANGING)));
        if (matters &&
            !slice_is_same(history->versions[then[i]].data, history->versions[key->current].data))
            return false;
    }
    return true;
}

bool reuse_is_sound(const struct history *history, uint32_t execution)
{
    const struct execution *old = &history->executions[execution];
    if (!old->undone || old->event.kind != EVENT_CELL || old->sees_all || old->unrepeatable ||
        old->from_line || (old->event.flags & (EVENT_FAILED | EVENT_INTERRUPTED)))
        return false;
    AUTO_FREE uint32_t *group_of = alloc_zeroed(history->key_count * sizeof *group_of);
    AUTO_FREE uint32_t *group_size = alloc_zeroed(history->key_count * sizeof *group_size);
    struct candidate self = {history, old, old->origin ? old->origin - 1 : execution, group_of,
                             group_size};
    note_groups(&self);
    return has_same_inputs(&self) && has_same_bystanders(&self) && has_same_state(&self) &&
           io_log_allow_reuse(history, execution);
}

void reuse_append_effects(const struct history *history, uint32_t execution, struct buffer *effects)
{
    const struct execution *old = &history->executions[execution];
    if (!old->origin)
        effect_append(effects,
                      (struct effect){EFFECT_ORIGIN, execution + 1, SLICE("execution"), SLICE("")});
    buffer_append(effects, old->event.effects);
}
