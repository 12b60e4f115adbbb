#include "kernel/planning/verifier.h"

static struct doubt *doubt_of(struct verifier *self, uint32_t version)
{
    uint32_t size = self->history->version_count;
    if (self->size < size) {
        self->doubts = alloc_resize(self->doubts, size, sizeof *self->doubts);
        memset(self->doubts + self->size, 0, (size - self->size) * sizeof *self->doubts);
        self->size = size;
    }
    return &self->doubts[version];
}

struct slice *verifier_collect(const struct history *history, struct slice reported,
                               enum effect_tag tag)
{
    struct slice *data = alloc_zeroed(history->key_count * sizeof *data);
    for (struct effect effect; effect_take(&reported, &effect);)
        if (effect.tag == tag)
            data[history_find_key(history, effect.key)] = effect.data;
    return data;
}

static struct doubt doubt_input(struct verifier *self, const struct input *input, uint32_t reader)
{
    const struct history *history = self->history;
    const struct key *key = &history->keys[input->key];
    if (key->kind != KEY_MODULE || key->waiting)
        return *doubt_of(self, input->version);
    if (key->lost)
        return (struct doubt){history->versions[key->lost].data,
                              history->versions[key->lost].culprit};
    /* A module is as it is now. Only the execution that has made it so can find it the same. */
    bool has_moved_on =
        input->version != key->current && history->versions[key->current].execution != reader;
    return (struct doubt){has_moved_on ? SLICE("library-changed") : SLICE(""), reader};
}

static struct doubt doubt_inputs(struct verifier *self, uint32_t index)
{
    struct doubt doubt = {0};
    FOR_RANGE (i, self->history->executions[index].inputs)
        doubt = doubt.cause.size ? doubt : doubt_input(self, &self->history->inputs[i], index);
    return doubt;
}

/* Why its code has not run as it did the first time. */
static struct slice find_last_error(const struct history *history, const struct step *step,
                                    bool failed)
{
    const struct execution *execution = &history->executions[step->execution];
    if (!history_ran_code(execution))
        return execution->event.kind == EVENT_CALLBACK ? SLICE("callback") : SLICE("different");
    if (execution->unrepeatable)
        return slice_equals(execution->irreproducible, "beside") ? SLICE("beside")
                                                                 : SLICE("crashed");
    if (execution->event.flags & EVENT_INTERRUPTED)
        return SLICE("interrupted");
    if (step->skips)
        return planner_find_live_library(history, execution) ? SLICE("library-changed")
                                                             : execution->irreproducible;
    return failed != !!(execution->event.flags & EVENT_FAILED) ? SLICE("diverged") : SLICE("");
}

/* What it has taken from outside that was not the same, or need not have been. */
static struct slice find_other_input(const struct execution *execution, struct slice reported)
{
    struct slice files = {0};
    if (execution->irreproducible.size)
        return execution->irreproducible;
    for (struct effect effect; effect_take(&reported, &effect);) {
        if (effect.tag == EFFECT_FLAG && slice_equals(effect.key, "volatile"))
            return SLICE("diverged");
        files = effect.tag == EFFECT_FILES ? effect.key : files;
    }
    return slice_is_same(files, execution->files) ? SLICE("") : SLICE("files");
}

/* One that starts with ~ follows the order of a set of objects, so a difference proves nothing. */
static struct doubt check(const struct version *version, struct slice print, struct doubt doubt)
{
    bool is_comparable = history_can_compare(version->data, print);
    if (is_comparable && slice_is_same(version->data, print))
        return (struct doubt){0};
    bool differs =
        !print.size || (is_comparable && (*print.data != '~' || *version->data.data != '~'));
    return differs && !doubt.cause.size ? (struct doubt){SLICE("different"), version->execution}
                                        : doubt;
}

bool verifier_needs_check(struct verifier *verifier, uint32_t version)
{
    const struct history *history = verifier->history;
    const struct version *self = &history->versions[version];
    const struct execution *execution = &history->executions[self->execution];
    return self->tag != EFFECT_STATE && history_can_compare(self->data, self->data) &&
           (history->keys[self->key].current == version || execution->is_volatile ||
            doubt_inputs(verifier, self->execution).cause.size);
}

void verifier_note_run(struct verifier *self, const struct step *step, bool failed,
                       struct slice reported)
{
    const struct history *history = self->history;
    const struct execution *execution = &history->executions[step->execution];
    AUTO_FREE struct slice *prints = verifier_collect(history, reported, EFFECT_BOUND);
    struct doubt last_error = {find_last_error(history, step, failed), step->execution};
    struct doubt upstream = doubt_inputs(self, step->execution);
    struct doubt doubt = {find_other_input(execution, reported), step->execution};
    /* That it ends in another way may follow from what it has read. */
    if (last_error.cause.size && (!doubt.cause.size || !slice_equals(last_error.cause, "diverged")))
        doubt = last_error;
    doubt = upstream.cause.size ? upstream : doubt;
    FOR_RANGE (i, execution->versions) {
        const struct version *version = &history->versions[i];
        if (slice_equals(version->data, EFFECT_LITERAL))
            *doubt_of(self, i) = upstream.cause.size ? upstream : last_error;
        else if (prints[version->key].size)
            *doubt_of(self, i) = check(version, prints[version->key], doubt);
        else
            *doubt_of(self, i) = doubt;
    }
}

/* Format 1 has saved values whose fingerprint cannot be taken again, or that had none. */
static bool has_loaded_equal(const struct version *version, struct slice print)
{
    return print.size &&
           (version->data.size <= HISTORY_OLD_PRINT_SIZE || slice_is_same(version->data, print));
}

bool verifier_note_load(struct verifier *self, const struct step *step, struct slice reported)
{
    struct history *history = self->history;
    struct range members = history->executions[step->execution].members;
    AUTO_FREE struct slice *prints = verifier_collect(history, reported, EFFECT_BOUND);
    struct doubt anchors = {0};
    bool are_equal = true;
    FOR_RANGE (i, members)
        if (history->members[i].is_anchor && (step->units & 1U << history->members[i].unit) &&
            !anchors.cause.size)
            anchors = *doubt_of(self, history->members[i].version);
    FOR_RANGE (i, members) {
        const struct member member = history->members[i];
        const struct version *version = &history->versions[member.version];
        if (!planner_loads(history, step, &member))
            continue;
        bool is_checked = slice_is_same(version->data, prints[version->key]);
        *doubt_of(self, member.version) = is_checked ? (struct doubt){0} : anchors;
        if (has_loaded_equal(version, prints[version->key]))
            continue;
        are_equal = false;
        FOR_RANGE (j, members)
            history->members[j].is_broken |= history->members[j].group == member.group;
    }
    return are_equal;
}

void verifier_note_abandoned(struct verifier *self, struct indexes *keys)
{
    indexes_sort(keys);
    for (size_t i = 0; i < keys->count; i++) {
        uint32_t version = self->history->keys[keys->items[i]].current;
        *doubt_of(self, version) =
            (struct doubt){SLICE("abandoned"), self->history->versions[version].execution};
    }
}

struct doubt verifier_judge(struct verifier *verifier, uint32_t key, struct slice print)
{
    const struct key *self = &verifier->history->keys[key];
    struct doubt doubt = *doubt_of(verifier, self->current);
    /* A library is there whether or not it has a fingerprint. */
    return self->kind == KEY_MODULE && !print.size
               ? doubt
               : check(&verifier->history->versions[self->current], print, doubt);
}

void verifier_free(struct verifier *self)
{
    alloc_free_at(&self->doubts);
    self->size = 0;
}
