#include "kernel/planning/healing.h"

#include "kernel/history/external_inputs.h"
#include "kernel/history/io_log.h"

#define MAX_DEPTH 200
/* What a failed cell may change besides names; see worker/tracking/unfinished.py. */
#define ANYTHING "*"
#define OUTSIDE "." /* files, generators and unknown libraries */
#define SETTINGS "="

struct uses {
    bool outside, settings;
};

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

static enum blocker examine(const struct history *history, uint32_t index)
{
    const struct execution *execution = &history->executions[index];
    if (history_latest_of_cell(history, index) != index)
        return BLOCKER_NO_CELL;
    if (history->cells[execution->cell].deleted)
        return BLOCKER_DELETED;
    if (!execution->lacked || execution->unrepeatable)
        return BLOCKER_OTHER_ERROR;
    if (execution->unhealable)
        return BLOCKER_OUTSIDE;
    if (!execution->harmless || execution->from_line || overwrites_newer(history, index))
        return BLOCKER_EFFECTS;
    return reads_newer(history, index) ? BLOCKER_ORDER : BLOCKER_NONE;
}

/* Whether it has failed for a name that was still missing when a later cell failed as well. */
static bool has_failed_along(const struct history *history, uint32_t earlier, uint32_t later)
{
    const struct execution *execution = &history->executions[earlier];
    const struct key *lacked = &history->keys[execution->lacked];
    return execution->lacked && !execution->undone && !history->cells[execution->cell].deleted &&
           (lacked->current ? history->versions[lacked->current].execution > later
                            : lacked->failed_writer) &&
           comes_after(history, later, earlier) &&
           !history_has_run_again(execution, history->executions + history->count);
}

/* The attempt to heal it that has run to its end and been taken back, or NULL. */
static const struct execution *find_attempt(const struct history *history,
                                            const struct execution *failed)
{
    const struct execution *each = history->executions + history->count;
    while ((failed->unhealable || failed->needs_earlier) && --each > failed)
        if (each->event.kind == EVENT_RERUN && each->event.count == failed->event.count)
            return each->event.flags & EVENT_FAILED ? NULL : each;
    return NULL;
}

static bool has_affected(const struct history *history, const struct execution *attempt,
                         const struct execution *reader, struct uses uses)
{
    FOR_RANGE (i, attempt->versions) {
        const struct version *made = &history->versions[i];
        bool is_setting = history->keys[made->key].kind == KEY_STATE && !attempt->same_state;
        if (is_setting ? uses.settings || uses.outside
                       : history_reads(history, reader, made->key) &&
                             !(made->previous &&
                               history_same_value(made, &history->versions[made->previous])))
            return true;
    }
    return io_log_may_feed(attempt, reader);
}

static bool may_affect(const struct history *history, const struct execution *failed,
                       const struct execution *reader, struct uses uses)
{
    const struct execution *attempt = find_attempt(history, failed);
    if (attempt)
        return has_affected(history, attempt, reader, uses);
    struct slice rest = failed->event.effects;
    for (struct effect effect; effect_take(&rest, &effect);)
        if (effect.tag == EFFECT_FLAG && slice_equals(effect.key, "may-change") &&
            (slice_equals(effect.data, ANYTHING) ||
             (uses.outside && slice_equals(effect.data, OUTSIDE)) ||
             (uses.settings && slice_equals(effect.data, SETTINGS)) ||
             history_reads(history, reader, history_find_key(history, effect.data))))
            return true;
    return false;
}

static enum blocker visit(struct search *self, uint32_t key, uint32_t reader, unsigned depth);

static enum blocker add_execution(struct search *self, uint32_t index, unsigned depth)
{
    const struct history *history = self->history;
    const struct execution *execution = &history->executions[index];
    enum blocker blocker = examine(history, index);
    if (blocker || indexes_contain(self->executions, index))
        return blocker;
    if (self->entered[index] || depth > MAX_DEPTH)
        return BLOCKER_UPSTREAM;
    self->entered[index] = true;
    struct uses uses = {execution->needs_earlier, execution->needs_earlier};
    const struct execution *attempt = find_attempt(history, execution);
    for (uint32_t i = history->epoch; i < index; i++) {
        if (!has_failed_along(history, i, index) ||
            !may_affect(history, &history->executions[i], attempt ? attempt : execution, uses))
            continue;
        /* One that would still fail in order changes nothing. */
        enum blocker its = add_execution(self, i, depth + 1);
        if (its && its != BLOCKER_UPSTREAM)
            return BLOCKER_EARLIER;
    }
    if (!history->keys[execution->lacked].current &&
        visit(self, execution->lacked, index, depth + 1))
        return BLOCKER_UPSTREAM;
    /* It stopped at the first name that it lacked, and may lack more, or have read half of one. */
    FOR_RANGE (i, execution->inputs) {
        uint32_t key = history->inputs[i].key;
        if (history->keys[key].kind == KEY_NAME && visit(self, key, index, depth + 1) &&
            history->keys[key].current)
            return BLOCKER_ORDER;
    }
    indexes_add(self->executions, index);
    return BLOCKER_NONE;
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
static enum blocker visit(struct search *self, uint32_t key, uint32_t reader, unsigned depth)
{
    const struct history *history = self->history;
    uint32_t current = history_last_change(history, history->keys[key].current);
    uint32_t failed_writer = history->keys[key].failed_writer;
    enum blocker blocker = current         ? BLOCKER_NONE
                           : failed_writer ? add_execution(self, failed_writer - 1, depth)
                                           : BLOCKER_NO_CELL;
    for (uint32_t i = current ? history->versions[current].execution : failed_writer;
         !blocker && i < reader; i++) {
        if (!would_change(&history->executions[i], history->keys[key].name))
            continue;
        enum blocker its = add_execution(self, i, depth);
        blocker = its == BLOCKER_NO_CELL || its == BLOCKER_DELETED ? BLOCKER_NONE : its;
    }
    return blocker;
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
    AUTO_INDEXES changers = {0};
    external_inputs_list_changers(history, rerun, &changers);
    for (size_t i = 0; i < changers.count; i++)
        if (comes_after(history, changers.items[i], failed) &&
            changers.items[i] != find_supplier(history, failed))
            return true;
    return io_log_has_write(rerun);
}

bool healing_came_early(const struct history *history, uint32_t failed)
{
    const struct execution *rerun = &history->executions[history->count - 1];
    struct uses uses = {rerun->has_accesses || rerun->moves_generator, false};
    FOR_RANGE (i, rerun->inputs)
        uses.settings |= history->keys[history->inputs[i].key].kind == KEY_MODULE;
    FOR_RANGE (i, rerun->versions)
        uses.outside |= history->keys[history->versions[i].key].kind == KEY_MODULE;
    for (uint32_t i = history->epoch; i < failed; i++)
        if (has_failed_along(history, i, failed) &&
            may_affect(history, &history->executions[i], rerun, uses))
            return true;
    return false;
}

enum blocker healing_plan(const struct history *history, uint32_t key, struct indexes *executions)
{
    AUTO_FREE bool *entered = alloc_zeroed(history->count);
    struct search search = {history, executions, entered};
    size_t before = executions->count;
    enum blocker blocker =
        history->keys[key].current ? BLOCKER_NO_CELL : visit(&search, key, history->count, 0);
    /* Half of the way would give a name that lacks a change. */
    executions->count = blocker ? before : executions->count;
    return blocker;
}
