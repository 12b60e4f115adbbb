#include "kernel/history/healing.h"

#define MAX_DEPTH 200

struct search {
    const struct history *history;
    struct indexes *executions;
    bool *entered; /* by execution */
};

static bool overwrites_newer(const struct history *history, const struct execution *execution)
{
    FOR_RANGE (i, execution->versions) {
        const struct version *made = &history->versions[i];
        uint32_t now = history->keys[made->key].current;
        while (now > i && history->versions[now].tag == EFFECT_ASSUMED)
            now = history->versions[now].previous;
        if (history->keys[made->key].kind == KEY_NAME && made->tag == EFFECT_BOUND && now != i &&
            !history_same_value(made, &history->versions[now]))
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
    return !execution->harmless || overwrites_newer(history, execution) ? HINDRANCE_EFFECTS
                                                                        : HINDRANCE_NONE;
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
    /* It stopped at the first name that it lacked, and may lack more. */
    FOR_RANGE (i, execution->inputs)
        if (!history->keys[history->inputs[i].key].current)
            visit(self, history->inputs[i].key, index, depth + 1);
    indexes_add(self->executions, index);
    return HINDRANCE_NONE;
}

static bool would_change(const struct execution *execution, const char *name)
{
    struct slice rest = execution->event.effects;
    for (struct effect effect; execution->lacked && effect_take(&rest, &effect);)
        if (effect.tag == EFFECT_WOULD_CHANGE && slice_equals(effect.key, name))
            return true;
    return false;
}

/* The cell that binds it, and those before `reader` that would have gone on to change it. */
static enum hindrance visit(struct search *self, uint32_t key, uint32_t reader, unsigned depth)
{
    const struct history *history = self->history;
    uint32_t promiser = history->keys[key].promiser;
    enum hindrance hindrance =
        promiser ? add_execution(self, promiser - 1, depth) : HINDRANCE_NO_CELL;
    for (uint32_t i = promiser; !hindrance && i < reader; i++) {
        if (!would_change(&history->executions[i], history->keys[key].name))
            continue;
        enum hindrance its = add_execution(self, i, depth);
        hindrance = its == HINDRANCE_NO_CELL || its == HINDRANCE_DELETED ? HINDRANCE_NONE : its;
    }
    return hindrance;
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
