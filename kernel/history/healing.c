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

static enum hindrance visit(struct search *self, uint32_t key, unsigned depth)
{
    const struct history *history = self->history;
    if (!history->keys[key].promiser)
        return HINDRANCE_NO_CELL;
    uint32_t index = history->keys[key].promiser - 1;
    const struct execution *execution = &history->executions[index];
    enum hindrance hindrance = examine(history, index);
    if (hindrance || indexes_contain(self->executions, index))
        return hindrance;
    if (self->entered[index] || depth > MAX_DEPTH)
        return HINDRANCE_UPSTREAM;
    self->entered[index] = true;
    if (!history->keys[execution->lacked].current && visit(self, execution->lacked, depth + 1))
        return HINDRANCE_UPSTREAM;
    /* It stopped at the first name that it lacked, and may lack more. */
    FOR_RANGE (i, execution->inputs)
        if (!history->keys[history->inputs[i].key].current)
            visit(self, history->inputs[i].key, depth + 1);
    indexes_add(self->executions, index);
    return HINDRANCE_NONE;
}

enum hindrance healing_plan(const struct history *history, uint32_t key, struct indexes *executions)
{
    AUTO_FREE bool *entered = alloc_zeroed(history->count);
    return history->keys[key].current
               ? HINDRANCE_NO_CELL
               : visit(&(struct search){history, executions, entered}, key, 0);
}
