/* Turns events into the graph: history_init, history_add and history_free. */
#include "kernel/history/history.h"

#include "kernel/history/branches.h"
#include "kernel/history/key_changes.h"
#include "kernel/history/staleness.h"

/* What an entry in one of the two indexes costs besides its text. */
#define INDEX_ENTRY_SIZE 100

void history_init(struct history *history)
{
    *history =
        (struct history){.next_count = 1, .key_index = json_object(), .cell_index = json_object()};
    HISTORY_APPEND(history, keys, key_count);
    HISTORY_APPEND(history, versions, version_count);
    HISTORY_APPEND(history, cells, cell_count);
    history->keys[0].kind = KEY_STATE;
}

void history_free(struct history *history)
{
    for (uint32_t i = 0; i < history->count; i++)
        free((char *)history->executions[i].bytes.data);
    for (uint32_t i = 0; i < history->key_count; i++)
        free(history->keys[i].name);
    branches_delete_snapshots(history);
    void *arrays[] = {history->executions,   history->keys,     history->versions,
                      history->inputs,       history->members,  history->cells,
                      history->undo_records, history->snapshots};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    json_decref(history->key_index);
    json_decref(history->cell_index);
    *history = (struct history){0};
}

static uint32_t enter(struct history *self, json_t *index, struct slice name, uint32_t number)
{
    json_object_setn_new_nocheck(index, name.data, name.size, json_integer(number));
    self->size += 2 * name.size + INDEX_ENTRY_SIZE;
    return number;
}

static uint32_t intern_key(struct history *self, const struct effect *effect)
{
    uint32_t index = history_find_key(self, effect->key);
    if (index)
        return index;
    index = HISTORY_APPEND(self, keys, key_count);
    self->keys[index].name = slice_copy(effect->key);
    self->keys[index].kind = effect->tag == EFFECT_STATE                            ? KEY_STATE
                             : slice_starts_with(effect->key, "Out[")               ? KEY_RESULT
                             : slice_starts_with(effect->key, EFFECT_MODULE_PREFIX) ? KEY_MODULE
                                                                                    : KEY_NAME;
    return enter(self, self->key_index, effect->key, index);
}

static uint32_t intern_cell(struct history *self, struct slice id)
{
    uint32_t index = history_find_cell(self, id);
    return index || !id.size
               ? index
               : enter(self, self->cell_index, id, HISTORY_APPEND(self, cells, cell_count));
}

static void add_input(struct history *self, const struct effect *effect)
{
    uint32_t key = intern_key(self, effect);
    uint32_t index = HISTORY_APPEND(self, inputs, input_count);
    self->inputs[index] = (struct input){key, self->keys[key].current, self->keys[key].group};
}

static void add_write(struct history *self, const struct effect *effect)
{
    uint32_t number = intern_key(self, effect);
    struct key *key = &self->keys[number];
    if ((key->kind == KEY_STATE) != (effect->tag == EFFECT_STATE))
        return;
    key_changes_remember(self, number);
    if (effect->tag != EFFECT_GROUPED)
        key_changes_add_version(self, number, effect->tag, effect->data);
    if (effect->number)
        key->group = (uint64_t)self->count << 32 | effect->number;
}

static void revive(struct history *self, const struct effect *effect)
{
    struct key *key = &self->keys[history_find_key(self, effect->key)];
    if (!key->offered || key->current)
        return;
    key_changes_remember(self, (uint32_t)(key - self->keys));
    if (key->kind == KEY_STATE) {
        key_changes_add_version(self, (uint32_t)(key - self->keys), EFFECT_STATE,
                                self->versions[key->offered].data);
        return;
    }
    key->current = key->offered;
    key->group = key->offered_group;
    key->waiting = true;
}

/* It keeps its group, so that those which shared objects are tried again together. */
static void lose(struct history *self, const struct effect *effect)
{
    uint32_t number = history_find_key(self, effect->key);
    struct key *key = &self->keys[number];
    if (!key->current || key->kind == KEY_STATE || !effect->number || effect->number > self->count)
        return;
    key_changes_remember(self, number);
    key_changes_add_version(self, number, EFFECT_LOST, effect->data);
    self->versions[key->current].culprit = effect->number - 1;
    key->lost = key->current;
    key->current = 0;
}

static void retry(struct history *self, const struct effect *effect)
{
    uint32_t number = history_find_key(self, effect->key);
    struct key *key = &self->keys[number];
    if (!key->lost)
        return;
    key_changes_remember(self, number);
    key->current = self->versions[key->lost].previous;
    key->lost = 0;
    key->waiting = true;
}

static void add_fingerprint(struct history *self, const struct effect *effect)
{
    uint32_t version = history_find_unhashed(self, effect->number - 1, effect->key);
    if (version)
        self->versions[version].data = effect->data;
}

static void add_member(struct history *self, const struct effect *effect)
{
    const struct key *key = &self->keys[history_find_key(self, effect->key)];
    if (!key->current || effect->number >= HISTORY_MAX_UNITS)
        return;
    uint32_t index = HISTORY_APPEND(self, members, member_count);
    self->members[index] = (struct member){key->current,
                                           effect->number,
                                           key->group,
                                           effect->tag == EFFECT_ANCHOR,
                                           self->executions[self->count - 1].has_serial,
                                           false};
}

/* Its versions have been added, from the same effects as that one's. */
static void take_origin(struct history *self, struct execution *execution, uint32_t number)
{
    if (!number || number >= self->count)
        return;
    struct execution *origin = &self->executions[number - 1];
    execution->origin = number;
    execution->serial = origin->serial;
    origin->reused = true;
    for (uint32_t ours = execution->versions.first, its = origin->versions.first;
         ours < self->version_count && its < origin->versions.end; ours++, its++) {
        self->versions[ours].origin = its;
        if (self->versions[ours].key == self->versions[its].key)
            self->versions[ours].data = self->versions[its].data;
    }
}

static void add_flag(struct execution *execution, const struct effect *effect)
{
    const struct {
        const char *name;
        bool *value;
    } flags[] = {
        {"sees-all", &execution->sees_all},     {"outside", &execution->touched_outside},
        {"volatile", &execution->is_volatile},  {"no-catch-up", &execution->is_volatile},
        {"same-state", &execution->same_state}, {"harmless", &execution->harmless},
        {"looks", &execution->looks},           {"configures", &execution->configures},
        {"tied", &execution->is_tied},          {"upload", &execution->is_upload},
        {"serial", &execution->has_serial},     {"seeds", &execution->moves_generator},
        {"draws", &execution->moves_generator}, {"no-replay", &execution->unrepeatable},
    };
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        *flags[i].value |= slice_equals(effect->key, flags[i].name);
    if (slice_equals(effect->key, "volatile"))
        execution->irreproducible = effect->data.size ? effect->data : effect->key;
    else if (slice_equals(effect->key, "from"))
        execution->from_line = effect->number;
    else if (slice_equals(effect->key, "until"))
        execution->until_line = effect->number;
    else if (slice_equals(effect->key, "serial"))
        execution->serial = effect->number;
}

static void add_remark(struct history *self, struct execution *execution,
                       const struct effect *effect)
{
    if (effect->tag == EFFECT_SAVED || effect->tag == EFFECT_ANCHOR) {
        add_member(self, effect);
    } else if (effect->tag == EFFECT_PROMISED) {
        uint32_t key = intern_key(self, effect);
        key_changes_remember(self, key);
        self->keys[key].failed_writer = self->count;
        self->has_failed_writers = true;
    } else if (effect->tag == EFFECT_LACKED) {
        execution->lacked = intern_key(self, effect);
    } else if (effect->tag == EFFECT_FLAG) {
        add_flag(execution, effect);
    } else if (effect->tag == EFFECT_FILES) {
        execution->files = effect->key;
    } else if (effect->tag == EFFECT_ACCESS) {
        execution->has_accesses = true;
    } else if (effect->tag == EFFECT_ORIGIN) {
        take_origin(self, execution, effect->number);
    } else if (execution->event.kind != EVENT_NOTE) {
        return;
    } else if (effect->tag == EFFECT_REVIVED) {
        revive(self, effect);
    } else if (effect->tag == EFFECT_FINGERPRINT) {
        add_fingerprint(self, effect);
    } else if (effect->tag == EFFECT_LOST) {
        lose(self, effect);
    } else if (effect->tag == EFFECT_RETRIED) {
        retry(self, effect);
    } else if (effect->tag == EFFECT_UNDONE) {
        branches_take_back(self, effect->number - 1);
    } else if (effect->tag == EFFECT_SNAPSHOT) {
        branches_apply(self, (enum snapshot_action)effect->number, effect->key);
    } else if (effect->tag == EFFECT_CELL_DELETED) {
        self->cells[history_find_cell(self, effect->key)].deleted = true;
        self->cells[0].deleted = false;
    } else if (effect->tag == EFFECT_UNREPEATABLE && effect->number &&
               effect->number <= self->count) {
        self->executions[effect->number - 1].unrepeatable = true;
    }
}

/* A session that has made nothing leaves the earlier offer standing. */
static void clean_slate(struct history *self)
{
    bool any = false;
    for (uint32_t i = 1; i < self->key_count; i++)
        any |= self->keys[i].current && self->keys[i].kind == KEY_NAME;
    for (uint32_t i = 1; i < self->key_count; i++) {
        struct key *key = &self->keys[i];
        if (any && (key->current || key->kind != KEY_NAME)) {
            key->offered = key->current;
            key->offered_group = key->group;
        }
        if (key->current)
            key_changes_add_version(self, i, key->kind == KEY_STATE ? EFFECT_STATE : EFFECT_DELETED,
                                    SLICE(""));
        key->failed_writer = key->lost = 0;
    }
    for (uint32_t i = 1; i < self->cell_count; i++)
        self->cells[i] = (struct cell){0};
    branches_delete_snapshots(self);
    self->has_offers |= any;
    self->has_failed_writers = self->has_stale = false;
    self->epoch = self->count;
    self->next_count = 1;
}

static bool is_write(enum effect_tag tag)
{
    return tag == EFFECT_BOUND || tag == EFFECT_MUTATED || tag == EFFECT_ASSUMED ||
           tag == EFFECT_DELETED || tag == EFFECT_STATE || tag == EFFECT_GROUPED;
}

/* Before the writes, which are newer than what this assumes. */
static void add_whole_group(struct history *self, const struct effect *effect)
{
    uint64_t group = self->keys[history_find_key(self, effect->key)].group;
    for (uint32_t i = 1; group && group >> 32 != self->count && i < self->key_count; i++) {
        struct key *key = &self->keys[i];
        if (key->group != group || !key->current)
            continue;
        key_changes_remember(self, i);
        if (effect->data.size) {
            uint32_t index = HISTORY_APPEND(self, inputs, input_count);
            self->inputs[index] = (struct input){i, key->current, group};
            key_changes_add_version(self, i, EFFECT_ASSUMED, SLICE(EFFECT_UNKNOWN));
        }
        key->group = (uint64_t)self->count << 32 | effect->number;
    }
}

static void add_effects(struct history *self, struct execution *execution)
{
    struct effect effect;
    /* In passes, since each depends on the keys being as the one before has left them. */
    for (struct slice rest = execution->event.effects; effect_take(&rest, &effect);)
        if (effect.tag == EFFECT_READ || effect.tag == EFFECT_MUTATED ||
            effect.tag == EFFECT_ASSUMED)
            add_input(self, &effect);
    execution->named_inputs_end = self->input_count;
    for (struct slice rest = execution->event.effects; effect_take(&rest, &effect);)
        if (effect.tag == EFFECT_WHOLE_GROUP)
            add_whole_group(self, &effect);
    execution->first_named_version = self->version_count;
    for (struct slice rest = execution->event.effects; effect_take(&rest, &effect);)
        if (is_write(effect.tag))
            add_write(self, &effect);
    for (struct slice rest = execution->event.effects; effect_take(&rest, &effect);)
        add_remark(self, execution, &effect);
}

static uint32_t find_parent(const struct history *self, uint32_t number)
{
    while (number > self->epoch && self->executions[number - 1].undone)
        number--;
    return number > self->epoch ? number : 0;
}

bool history_add(struct history *history, struct slice bytes)
{
    struct event event;
    if (!event_decode(&event, bytes))
        return false;
    uint32_t index = HISTORY_APPEND(history, executions, count);
    struct execution *execution = &history->executions[index];
    execution->bytes = (struct slice){
        memcpy(alloc_resize(NULL, bytes.size, 1), bytes.data, bytes.size), bytes.size};
    history->size += bytes.size;
    event_decode(&execution->event, execution->bytes);
    execution->cell = intern_cell(history, execution->event.cell);
    execution->serial = index;
    execution->undo_records.first = history->undo_record_count;
    execution->previous_of_cell = history->cells[execution->cell].last;
    execution->inputs.first = history->input_count;
    execution->versions.first = history->version_count;
    execution->members.first = history->member_count;
    if (event.kind == EVENT_CLEAN)
        clean_slate(history);
    else
        add_effects(history, execution);
    execution->inputs.end = history->input_count;
    execution->versions.end = history->version_count;
    execution->members.end = history->member_count;
    execution->undo_records.end = history->undo_record_count;
    execution->parent = find_parent(history, index);
    staleness_update(history);
    if (execution->cell)
        history->cells[execution->cell] = (struct cell){history->count, false};
    history->next_count = event.next_count ? event.next_count : history->next_count;
    return true;
}
