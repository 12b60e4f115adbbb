#include "kernel/planning/refresh.h"

#include "kernel/history/external_inputs.h"
#include "kernel/history/staleness.h"

/* Cells are numbered in the order of their first runs. Without ids, a re-run keeps its count. */
static int compare_places(const struct execution *one, const struct execution *other)
{
    uint32_t a = one->cell && other->cell ? one->cell : one->event.count;
    uint32_t b = one->cell && other->cell ? other->cell : other->event.count;
    return (a > b) - (a < b);
}

/* The cell that has last changed or deleted a key, or NULL. */
static const struct execution *find_writer(const struct history *history, uint32_t key)
{
    uint32_t version = history->keys[key].current;
    for (uint32_t i = history->version_count; !version && i-- > 1;)
        if (history->versions[i].key == key &&
            !history->executions[history->versions[i].execution].undone)
            version = i;
    const struct execution *writer =
        &history->executions[history->versions[history_last_change(history, version)].execution];
    return version && history_ran_code(writer) ? writer : NULL;
}

static bool is_rerun(const struct history *history, const struct indexes *reruns,
                     const struct execution *execution)
{
    for (size_t i = 0; i < reruns->count; i++)
        if (!compare_places(&history->executions[reruns->items[i]], execution))
            return true;
    return false;
}

static bool is_kept(const struct history *history, const struct indexes *reruns,
                    const struct execution *execution, uint32_t key)
{
    const struct execution *writer = find_writer(history, key);
    return history->keys[key].kind == KEY_NAME && writer && compare_places(writer, execution) > 0 &&
           !is_rerun(history, reruns, writer);
}

static bool writes(const struct history *history, const struct execution *execution, uint32_t key)
{
    FOR_RANGE (i, execution->versions)
        if (history->versions[i].key == key && history_last_change(history, i) == i)
            return true;
    return false;
}

static bool is_made_anew(const struct history *history, const struct indexes *reruns, size_t before,
                         uint32_t key)
{
    for (size_t i = 0; i < before; i++) {
        const struct execution *earlier = &history->executions[reruns->items[i]];
        if (writes(history, earlier, key) && !is_kept(history, reruns, earlier, key))
            return true;
    }
    return false;
}

static bool reads_too_new(const struct history *history, const struct indexes *reruns, size_t place)
{
    const struct execution *execution = &history->executions[reruns->items[place]];
    FOR_RANGE (i, execution->inputs) {
        const struct input *input = &history->inputs[i];
        const struct key *key = &history->keys[input->key];
        if (key->kind != KEY_NAME || !input->version)
            continue;
        const struct version *read =
            &history->versions[history_last_change(history, input->version)];
        const struct execution *writer = find_writer(history, input->key);
        bool is_cause =
            writer &&
            (execution->cell ? !compare_places(writer, &history->executions[read->execution])
                             : read->outdated || read->stale);
        if (writer && !is_cause && compare_places(writer, execution) > 0 &&
            !history_same_value(read, &history->versions[key->current]) &&
            !is_made_anew(history, reruns, place, input->key))
            return true;
    }
    return false;
}

static bool has_newer_external_inputs(const struct history *history,
                                      const struct execution *execution)
{
    AUTO_INDEXES changers = {0};
    external_inputs_list_changers(history, execution, &changers);
    for (size_t i = 0; i < changers.count; i++)
        if (compare_places(&history->executions[changers.items[i]], execution) > 0)
            return true;
    return false;
}

static bool stands(const struct history *history, uint32_t index)
{
    const struct execution *execution = &history->executions[index];
    return !execution->undone && history_latest_of_cell(history, index) == index &&
           !history->cells[execution->cell].deleted;
}

/* The draws from one seed to the next give what they would in order only if all are made again. */
static bool breaks_sequence(const struct history *history, const struct indexes *reruns,
                            const struct execution *execution, const char *generator)
{
    const struct execution *seeder = NULL;
    const struct execution *next = NULL;
    for (uint32_t i = history->epoch; i < history->count; i++) {
        const struct execution *other = &history->executions[i];
        if (!stands(history, i) || !external_inputs_has_seeded(other, generator))
            continue;
        if (compare_places(other, execution) > 0)
            next = next && compare_places(next, other) < 0 ? next : other;
        else
            seeder = seeder && compare_places(seeder, other) > 0 ? seeder : other;
    }
    for (uint32_t i = history->epoch; seeder && i < history->count; i++) {
        const struct execution *other = &history->executions[i];
        if (stands(history, i) && external_inputs_has_moved(other, generator) &&
            compare_places(other, seeder) >= 0 && !(next && compare_places(other, next) >= 0) &&
            !is_rerun(history, reruns, other))
            return true;
    }
    return false;
}

static bool is_blocked(const struct history *history, const struct indexes *reruns, size_t place)
{
    const struct execution *execution = &history->executions[reruns->items[place]];
    FOR_RANGE (i, execution->versions) {
        const struct key *key = &history->keys[history->versions[i].key];
        if (key->kind == KEY_STATE && external_inputs_has_moved(execution, key->name) &&
            breaks_sequence(history, reruns, execution, key->name))
            return true;
    }
    return reads_too_new(history, reruns, place) || has_newer_external_inputs(history, execution);
}

void refresh_plan(const struct history *history, struct indexes *reruns, struct indexes *blocked)
{
    staleness_list_cells(history, reruns);
    /* Leaving one out keeps its names from the earlier ones, so all are looked at again. */
    for (size_t place = 0; place < reruns->count;) {
        if (!is_blocked(history, reruns, place)) {
            place++;
            continue;
        }
        indexes_add(blocked, reruns->items[place]);
        for (reruns->count--; place < reruns->count; place++)
            reruns->items[place] = reruns->items[place + 1];
        place = 0;
    }
}

void refresh_list_kept(const struct history *history, const struct indexes *reruns,
                       uint32_t execution, struct indexes *keys)
{
    const struct execution *rerun = &history->executions[execution];
    for (uint32_t i = history->epoch; i < history->count; i++) {
        if (!history_ran_code(&history->executions[i]) ||
            compare_places(&history->executions[i], rerun))
            continue;
        FOR_RANGE (j, history->executions[i].versions)
            if (history->versions[j].tag != EFFECT_ASSUMED &&
                is_kept(history, reruns, rerun, history->versions[j].key))
                indexes_add(keys, history->versions[j].key);
    }
    indexes_sort(keys);
}
