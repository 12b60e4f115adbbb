#include "kernel/history/staleness.h"

#include "kernel/history/external_inputs.h"
#include "kernel/history/io_log.h"

/* A cell that builds on its own last result is not behind for having replaced that. */
static bool is_behind(const struct version *version, uint32_t reader)
{
    return (version->outdated && version->outdated_by != reader + 1) || version->stale;
}

/*
 * Whether a stale execution has left it a file, or the state of a module or of the process. Without
 * ids the latter does not count, since to reuse the name of a folder would then make all stale.
 */
static bool has_stale_surroundings(const struct history *self, const struct execution *reader)
{
    const struct execution *first = &self->executions[self->epoch];
    for (const struct execution *writer = first; writer < reader; writer++)
        if (writer->stale && !writer->undone &&
            ((reader->has_accesses && io_log_is_source(writer, reader)) ||
             (writer->cell && external_inputs_has_set(self, writer, reader))) &&
            !history_has_run_again(writer, reader + 1))
            return true;
    return false;
}

static void judge(struct history *self, struct execution *execution)
{
    FOR_RANGE (i, execution->inputs)
        execution->stale |= history_ran_code(execution) &&
                            self->keys[self->inputs[i].key].kind != KEY_MODULE &&
                            is_behind(&self->versions[self->inputs[i].version],
                                      (uint32_t)(execution - self->executions));
    if (!execution->stale && self->has_stale && history_ran_code(execution))
        execution->stale = has_stale_surroundings(self, execution);
    self->has_stale |= execution->stale;
    FOR_RANGE (i, execution->versions) {
        struct version *version = &self->versions[i];
        const struct version *previous = &self->versions[version->previous];
        /* What may not have changed at all is as its last version was. */
        if (version->tag == EFFECT_ASSUMED || !history_ran_code(execution)) {
            version->stale = previous->stale;
            version->outdated = previous->outdated;
        } else {
            version->stale = execution->stale;
        }
    }
}

/* The version that the cell gave this key the last time. Without cell ids, any binding counts. */
static struct version *find_replaced(struct history *self, const struct execution *execution,
                                     const struct version *made)
{
    if (execution->cell && !self->cells[execution->cell].last)
        return NULL;
    for (uint32_t index = made->previous; index; index = self->versions[index].previous) {
        struct version *version = &self->versions[index];
        if (execution->cell ? self->executions[version->execution].cell == execution->cell
                            : version->tag == EFFECT_BOUND)
            return version->tag == EFFECT_ASSUMED ? NULL : version;
    }
    return NULL;
}

void staleness_update(struct history *history)
{
    uint32_t newest = history->count - 1;
    struct execution *execution = &history->executions[newest];
    judge(history, execution);
    uint32_t from = newest;
    FOR_RANGE (i, execution->versions) {
        const struct version *made = &history->versions[i];
        bool changes =
            made->tag == EFFECT_BOUND || (made->tag == EFFECT_MUTATED && execution->cell);
        struct version *replaced =
            changes && history_ran_code(execution) && history->keys[made->key].kind == KEY_NAME
                ? find_replaced(history, execution, made)
                : NULL;
        if (!replaced || history_same_value(replaced, made) ||
            (!execution->cell && history_reads(history, execution, made->key)))
            continue;
        /* Earlier runs that gave the same result as that one have not been marked either. */
        for (const struct version *last = replaced;
             replaced && !replaced->outdated &&
             (replaced == last || history_same_value(replaced, last));
             replaced = find_replaced(history, execution, replaced)) {
            replaced->outdated = execution->outdates = true;
            replaced->outdated_by = newest + 1;
            from = LESSER(from, replaced->execution + 1);
        }
    }
    for (uint32_t i = from; i < newest; i++)
        judge(history, &history->executions[i]);
}

void staleness_revise(struct history *history)
{
    for (uint32_t i = 1; i < history->version_count; i++) {
        struct version *version = &history->versions[i];
        version->outdated =
            version->outdated_by && !history->executions[version->outdated_by - 1].undone;
    }
    for (uint32_t i = 0; i + 1 < history->count; i++) {
        history->executions[i].stale = false;
        judge(history, &history->executions[i]);
    }
}

static bool is_stale_name(const struct history *history, const struct key *key)
{
    return key->kind == KEY_NAME && history->versions[key->current].stale;
}

void staleness_list_names(const struct history *history, struct strlist *names)
{
    for (uint32_t i = 1; history->has_stale && i < history->key_count; i++)
        if (is_stale_name(history, &history->keys[i]))
            strlist_add(names, history->keys[i].name);
}

enum want { WANT_NOT, WANT_IF_STALE, WANT_ANEW };

/* A cell that builds on a key's last value has to find it as it did then, and not as it left it. */
static void want_sources(const struct history *history, uint32_t index, uint8_t *wanted)
{
    const struct version *version = &history->versions[index];
    FOR_RANGE (i, history->executions[version->execution].inputs) {
        const struct input *input = &history->inputs[i];
        enum want want = input->key == version->key ? WANT_ANEW : WANT_IF_STALE;
        wanted[input->version] = GREATER(wanted[input->version], want);
    }
}

static void find_culprits(const struct history *history, uint8_t *culprits)
{
    AUTO_FREE uint8_t *wanted = alloc_zeroed(history->version_count);
    for (uint32_t i = 1; i < history->key_count; i++)
        wanted[history->keys[i].current] =
            is_stale_name(history, &history->keys[i]) ? WANT_IF_STALE : WANT_NOT;
    for (uint32_t i = history->version_count; i-- > 1;) {
        const struct version *version = &history->versions[i];
        if (!wanted[i] || (wanted[i] == WANT_IF_STALE && !version->stale))
            continue;
        if (!history_ran_code(&history->executions[version->execution])) {
            wanted[version->previous] = GREATER(wanted[version->previous], wanted[i]);
            continue;
        }
        culprits[version->execution] = GREATER(culprits[version->execution], wanted[i]);
        want_sources(history, i, wanted);
    }
}

void staleness_list_cells(const struct history *history, struct indexes *executions)
{
    AUTO_FREE bool *listed = alloc_zeroed(history->count);
    AUTO_FREE uint8_t *culprits = alloc_zeroed(history->count);
    find_culprits(history, culprits);
    /* Also those that only show or write. Without ids there is no telling which still stand. */
    for (uint32_t i = 1; i < history->cell_count; i++) {
        uint32_t last = history->cells[i].last;
        if (last && !(history->executions[last - 1].event.flags & EVENT_FAILED))
            culprits[last - 1] = GREATER(culprits[last - 1], WANT_IF_STALE);
    }
    for (uint32_t i = 0; i < history->count; i++) {
        uint32_t latest = history_latest_of_cell(history, i);
        const struct execution *execution = &history->executions[latest];
        if (!culprits[i] || listed[latest] || (culprits[i] == WANT_IF_STALE && !execution->stale) ||
            !history_ran_code(execution) || history->cells[execution->cell].deleted ||
            execution->from_line || execution->until_line)
            continue;
        listed[latest] = true;
        indexes_add(executions, latest);
    }
}
