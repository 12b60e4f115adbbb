#include "kernel/planning/healing.h"

#include "kernel/history/external_inputs.h"
#include "kernel/history/io_log.h"

#define MAX_DEPTH 200

struct search {
    const struct history *history;
    struct indexes *executions;
    bool *entered; /* by execution */
};

static bool has_lacked(const struct history *history, const struct execution *execution,
                       uint32_t key)
{
    FOR_RANGE (i, execution->inputs)
        if (history->inputs[i].key == key)
            return !history->inputs[i].version;
    return false;
}

static bool comes_after(const struct history *history, uint32_t index, uint32_t failed)
{
    const struct execution *other = &history->executions[index];
    uint32_t cell = history->executions[failed].cell;
    return index > failed && other->event.kind != EVENT_RERUN &&
           !(cell && other->cell && other->cell < cell);
}

/* Whether a cell that comes after the failed one has made that version. */
static bool is_newer(const struct history *history, uint32_t version, uint32_t failed)
{
    uint32_t maker = history->versions[history_last_change(history, version)].execution;
    return version && comes_after(history, maker, failed);
}

/* The cell that has supplied the missing name may set others too, as a corrected one does. */
static uint32_t find_supplier(const struct history *history, uint32_t failed)
{
    return history->versions[history->keys[history->executions[failed].lacked].current].execution;
}

static bool overwrites_newer(const struct history *history, uint32_t index)
{
    const struct execution *execution = &history->executions[index];
    FOR_RANGE (i, execution->versions) {
        const struct version *made = &history->versions[i];
        uint32_t now = history->keys[made->key].current;
        if (history->keys[made->key].kind == KEY_NAME && made->tag == EFFECT_BOUND &&
            (!now || is_newer(history, now, index)) &&
            !history_same_value(made, &history->versions[now]))
            return true;
    }
    return false;
}

static bool reads_newer(const struct history *history, uint32_t index)
{
    const struct execution *execution = &history->executions[index];
    uint32_t supplier = find_supplier(history, index);
    FOR_RANGE (i, execution->inputs) {
        const struct input *input = &history->inputs[i];
        uint32_t now = history->keys[input->key].current;
        if (history->keys[input->key].kind == KEY_NAME && input->version &&
            is_newer(history, now, index) && history->versions[now].execution != supplier &&
            !history_same_value(&history->versions[input->version], &history->versions[now]))
            return true;
    }
    return false;
}

static enum hindrance examine(const struct history *history, uint32_t index)
{
    const struct execution *execution = &history->executions[index];
    if (history_latest_of_cell(history, index) != index)
        return HINDRANCE_NO_CELL;
    if (history->cells[execution->cell].deleted)
        return HINDRANCE_DELETED;
    if (!execution->lacked || execution->unrepeatable)
        return HINDRANCE_OTHER_ERROR;
    if (execution->unhealable)
        return HINDRANCE_OUTSIDE;
    if (!execution->harmless || execution->from_line || overwrites_newer(history, index))
        return HINDRANCE_EFFECTS;
    return reads_newer(history, index) ? HINDRANCE_ORDER : HINDRANCE_NONE;
}

static enum hindrance visit(struct search *self, uint32_t key, uint32_t reader, unsigned depth);

static enum hindrance add_execution(struct search *self, uint32_t index, unsigned depth)
{
    const struct history *history = self->history;
    const struct execution *execution = &history->executions[index];
    enum hindrance hindrance = examine(history, index);
    if (hindrance || indexes_contain(self->executions, index))
        return hindrance;
    if (self->entered[index] || depth > MAX_DEPTH)
        return HINDRANCE_UPSTREAM;
    self->entered[index] = true;
    if (!history->keys[execution->lacked].current &&
        visit(self, execution->lacked, index, depth + 1))
        return HINDRANCE_UPSTREAM;
    /* It stopped at the first name that it lacked, and may lack more, or have read half of one. */
    FOR_RANGE (i, execution->inputs) {
        uint32_t key = history->inputs[i].key;
        if (history->keys[key].kind == KEY_NAME && visit(self, key, index, depth + 1) &&
            history->keys[key].current)
            return HINDRANCE_ORDER;
    }
    indexes_add(self->executions, index);
    return HINDRANCE_NONE;
}

static bool would_change(const struct execution *execution, const char *name)
{
    struct slice rest = execution->event.effects;
    if (execution->undone || !(execution->event.flags & EVENT_FAILED))
        return false;
    for (struct effect effect; effect_take(&rest, &effect);)
        if (effect.tag == EFFECT_WOULD_CHANGE && slice_equals(effect.key, name))
            return true;
    return false;
}

/* The cell that binds it, and those before `reader` that would have gone on to change it. */
static enum hindrance visit(struct search *self, uint32_t key, uint32_t reader, unsigned depth)
{
    const struct history *history = self->history;
    uint32_t current = history_last_change(history, history->keys[key].current);
    uint32_t promiser = history->keys[key].promiser;
    enum hindrance hindrance = current    ? HINDRANCE_NONE
                               : promiser ? add_execution(self, promiser - 1, depth)
                                          : HINDRANCE_NO_CELL;
    for (uint32_t i = current ? history->versions[current].execution : promiser;
         !hindrance && i < reader; i++) {
        if (!would_change(&history->executions[i], history->keys[key].name))
            continue;
        enum hindrance its = add_execution(self, i, depth);
        hindrance = its == HINDRANCE_NO_CELL || its == HINDRANCE_DELETED ? HINDRANCE_NONE : its;
    }
    return hindrance;
}

bool healing_overreached(const struct history *history, uint32_t failed)
{
    const struct execution *rerun = &history->executions[history->count - 1];
    FOR_RANGE (i, rerun->versions) {
        const struct version *made = &history->versions[i];
        enum key_kind kind = history->keys[made->key].kind;
        if (kind != KEY_RESULT && !(kind == KEY_STATE && rerun->same_state) &&
            history_last_change(history, i) == i && is_newer(history, made->previous, failed) &&
            !history_same_value(made, &history->versions[made->previous]) &&
            !has_lacked(history, &history->executions[failed], made->key))
            return true;
    }
    AUTO_INDEXES struct indexes changers = {0};
    surroundings_list_changers(history, rerun, &changers);
    for (size_t i = 0; i < changers.count; i++)
        if (comes_after(history, changers.items[i], failed) &&
            changers.items[i] != find_supplier(history, failed))
            return true;
    return accesses_has_write(rerun);
}

enum hindrance healing_plan(const struct history *history, uint32_t key, struct indexes *executions)
{
    AUTO_FREE bool *entered = alloc_zeroed(history->count);
    struct search search = {history, executions, entered};
    size_t before = executions->count;
    enum hindrance hindrance =
        history->keys[key].current ? HINDRANCE_NO_CELL : visit(&search, key, history->count, 0);
    /* Half of the way would give a name that lacks a change. */
    executions->count = hindrance ? before : executions->count;
    return hindrance;
}
