#include "kernel/history/history.h"

static uint32_t look_up(const json_t *index, struct slice name)
{
    return name.size ? (uint32_t)json_integer_value(json_object_getn(index, name.data, name.size))
                     : 0;
}

uint32_t history_find_key(const struct history *self, struct slice name)
{
    return look_up(self->key_index, name);
}

uint32_t history_find_cell(const struct history *self, struct slice id)
{
    return look_up(self->cell_index, id);
}

void history_list_read(const struct history *self, const struct execution *execution,
                       struct indexes *versions)
{
    FOR_RANGE (i, execution->inputs)
        if (self->inputs[i].version)
            indexes_add(versions, self->inputs[i].version);
}

bool history_reads(const struct history *self, const struct execution *execution, uint32_t key)
{
    FOR_RANGE (i, execution->inputs)
        if (self->inputs[i].key == key)
            return true;
    return false;
}

void history_list_names(const struct history *self, const struct indexes *keys,
                        struct strlist *names)
{
    for (size_t i = 0; i < keys->count; i++)
        if (self->keys[keys->items[i]].kind == KEY_NAME)
            strlist_add(names, self->keys[keys->items[i]].name);
}

uint32_t history_find_unhashed(const struct history *self, uint32_t execution, struct slice name)
{
    uint32_t key = history_find_key(self, name);
    uint32_t current = self->keys[key].current;
    struct range made =
        execution < self->count ? self->executions[execution].versions : (struct range){0};
    if (current >= made.first && current < made.end)
        made = (struct range){current, current + 1};
    FOR_RANGE (i, made)
        if (self->versions[i].key == key && slice_equals(self->versions[i].data, EFFECT_UNKNOWN))
            return i;
    return 0;
}

bool history_ran_code(const struct execution *execution)
{
    return execution->event.kind <= EVENT_RERUN;
}

bool history_is_numbered(const struct execution *execution)
{
    return (execution->event.flags & EVENT_IN_HISTORY) || execution->event.kind == EVENT_RERUN;
}

/* One that starts with % leaves a part out. */
bool history_can_compare(struct slice one, struct slice other)
{
    const struct slice prints[] = {one, other};
    for (size_t i = 0; i < COUNT_OF(prints); i++)
        if (!prints[i].size || slice_equals(prints[i], EFFECT_UNKNOWN) ||
            slice_equals(prints[i], EFFECT_LITERAL) || prints[i].data[0] == '%')
            return false;
    return (one.size > HISTORY_OLD_PRINT_SIZE) == (other.size > HISTORY_OLD_PRINT_SIZE);
}

bool history_same_value(const struct version *one, const struct version *other)
{
    return history_can_compare(one->data, other->data) && slice_is_same(one->data, other->data);
}

uint32_t history_last_change(const struct history *self, uint32_t version)
{
    for (const struct version *one; (one = &self->versions[version])->tag == EFFECT_ASSUMED;
         version = one->previous) {
        const struct version *before = &self->versions[one->previous];
        bool is_first_print = !one->previous && history_can_compare(one->data, one->data);
        if (history_can_compare(one->data, before->data)
                ? !slice_is_same(one->data, before->data)
                : (self->keys[one->key].kind != KEY_MODULE || is_first_print) &&
                      !self->executions[one->execution].looks)
            break;
    }
    return version;
}

uint32_t history_latest_of_cell(const struct history *self, uint32_t execution)
{
    uint32_t last = self->cells[self->executions[execution].cell].last;
    return last ? last - 1 : execution;
}

bool history_has_run_again(const struct execution *execution, const struct execution *end)
{
    for (const struct execution *later = execution + 1; later < end; later++)
        if (!later->undone && (execution->cell ? later->cell == execution->cell
                                               : later->event.kind == EVENT_RERUN &&
                                                     later->event.count == execution->event.count))
            return true;
    return false;
}

void history_summarise(const struct history *self, struct buffer *effects)
{
    for (uint32_t i = 1; i < self->key_count; i++) {
        const struct key *key = &self->keys[i];
        if (key->current && key->kind != KEY_MODULE)
            effect_append(effects,
                          (struct effect){key->kind == KEY_STATE ? EFFECT_STATE : EFFECT_BOUND, 0,
                                          slice_of(key->name), self->versions[key->current].data});
    }
}
