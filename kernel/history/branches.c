#include "kernel/history/branches.h"

#include "kernel/history/key_changes.h"
#include "kernel/history/staleness.h"

const struct snapshot *branches_find_snapshot(const struct history *self, struct slice name)
{
    for (uint32_t i = 0; i < self->snapshot_count; i++)
        if (slice_equals(name, self->snapshots[i].name))
            return &self->snapshots[i];
    return NULL;
}

bool branches_is_move(const struct execution *execution)
{
    struct slice rest = execution->event.effects;
    struct effect first;
    return execution->event.kind == EVENT_NOTE && effect_take(&rest, &first) &&
           (first.tag == EFFECT_UNDONE || first.tag == EFFECT_SNAPSHOT);
}

static void revert_key(struct history *self, const struct undo_record *record,
                       struct indexes *states)
{
    struct key *key = &self->keys[record->key];
    if (key->kind == KEY_STATE && key->current != record->current)
        indexes_add(states, record->key);
    key->waiting =
        record->current && (key->waiting || (record->waiting && key->current != record->current));
    key->current = record->current;
    key->failed_writer = record->failed_writer;
    key->lost = record->lost;
    key->group = record->group;
    self->versions[key->current].next = 0;
}

/* The process's state is told in the order of its versions, so an old value has to be the newest.
 */
static void renew_states(struct history *self, struct indexes *states)
{
    indexes_sort(states);
    for (size_t i = 0; i < states->count; i++) {
        uint32_t key = states->items[i];
        key_changes_remember(self, key);
        key_changes_add_version(self, key, EFFECT_STATE,
                                self->versions[self->keys[key].current].data);
    }
}

/* Each key gets its old version back, so that no later one depends on what is undone. */
void branches_take_back(struct history *self, uint32_t first)
{
    uint32_t note = self->count - 1;
    if (first < self->epoch || first >= note || self->executions[first].undone)
        return;
    AUTO_INDEXES states = {0};
    bool outdates = false;
    for (uint32_t i = note; i-- > first;) {
        struct execution *execution = &self->executions[i];
        if (execution->undone)
            continue;
        execution->undone = true;
        outdates |= execution->outdates;
        self->cells[execution->cell].last = execution->previous_of_cell;
        for (uint32_t j = execution->undo_records.end; j-- > execution->undo_records.first;)
            revert_key(self, &self->undo_records[j], &states);
    }
    if (outdates)
        staleness_revise(self);
    renew_states(self, &states);
}

static void delete_snapshot(struct history *self, size_t index)
{
    struct snapshot *snapshot = &self->snapshots[index];
    self->size -= sizeof *snapshot + snapshot->key_count * sizeof *snapshot->keys;
    free(snapshot->name);
    free(snapshot->keys);
    indexes_free(&snapshot->outdated);
    memmove(snapshot, snapshot + 1, (--self->snapshot_count - index) * sizeof *snapshot);
}

static void take_snapshot(struct history *self, struct slice name)
{
    uint32_t index = HISTORY_APPEND(self, snapshots, snapshot_count);
    struct snapshot *snapshot = &self->snapshots[index];
    *snapshot = (struct snapshot){slice_copy(name),
                                  self->count - 1,
                                  alloc_resize(NULL, self->key_count, sizeof *snapshot->keys),
                                  self->key_count,
                                  {0}};
    self->size += snapshot->key_count * sizeof *snapshot->keys;
    for (uint32_t i = 0; i < self->key_count; i++)
        snapshot->keys[i] = key_changes_describe(self, i);
    for (uint32_t i = 1; i < self->version_count; i++) {
        if (!self->versions[i].outdated_by)
            continue;
        indexes_add(&snapshot->outdated, i);
        indexes_add(&snapshot->outdated, self->versions[i].outdated_by);
    }
}

/* Makes the way to that execution the one that counts. */
static void switch_branch(struct history *self, uint32_t last)
{
    for (uint32_t i = self->epoch; i + 1 < self->count; i++)
        self->executions[i].undone = true;
    for (uint32_t i = 1; i < self->cell_count; i++)
        self->cells[i].last = 0;
    for (uint32_t number = last + 1; number; number = self->executions[number - 1].parent) {
        struct execution *execution = &self->executions[number - 1];
        execution->undone = false;
        if (execution->cell && !self->cells[execution->cell].last)
            self->cells[execution->cell].last = number;
    }
    for (uint32_t i = 1; i < self->version_count; i++) {
        struct version *version = &self->versions[i];
        version->next = 0;
        if (version->previous && !self->executions[version->execution].undone)
            self->versions[version->previous].next = i;
    }
}

static void roll_back(struct history *self, const struct snapshot *snapshot)
{
    AUTO_INDEXES states = {0};
    switch_branch(self, snapshot->note);
    for (uint32_t i = 1; i < self->key_count; i++)
        revert_key(self,
                   i < snapshot->key_count ? &snapshot->keys[i] : &(struct undo_record){.key = i},
                   &states);
    for (size_t i = 0; i < snapshot->outdated.count; i += 2)
        self->versions[snapshot->outdated.items[i]].outdated_by = snapshot->outdated.items[i + 1];
    staleness_revise(self);
    renew_states(self, &states);
}

void branches_apply(struct history *self, enum snapshot_action action, struct slice name)
{
    const struct snapshot *found = branches_find_snapshot(self, name);
    if (found && action == SNAPSHOT_ROLL_BACK)
        roll_back(self, found);
    else if (found)
        delete_snapshot(self, (size_t)(found - self->snapshots));
    if (action == SNAPSHOT_TAKE && self->snapshot_count < BRANCHES_MAX_SNAPSHOTS)
        take_snapshot(self, name);
}

void branches_delete_snapshots(struct history *self)
{
    while (self->snapshot_count)
        delete_snapshot(self, self->snapshot_count - 1);
}
