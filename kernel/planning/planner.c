#include "kernel/planning/planner.h"

/* A step that took longer is not run unless what it gives can be of use. */
#define SLOW (500 * MSEC)

struct planner {
    const struct history *history;
    bool *wanted;  /* by version */
    bool *touched; /* by execution: it has a version that is wanted */
    bool *feeds;   /* by version: a later step reads it */
    bool insists;
    uint32_t *by_group; /* the waiting keys that are in one, sorted by it */
    size_t grouped;
};

static void want(struct planner *self, uint32_t version)
{
    if (!version)
        return;
    self->wanted[version] = true;
    self->touched[self->history->versions[version].execution] = true;
}

static bool is_alive(const struct history *history, uint32_t version)
{
    const struct key *key = &history->keys[history->versions[version].key];
    return key->current == version && !key->waiting;
}

static int by_group(const void *left, const void *right, void *keys)
{
    uint64_t a = ((const struct key *)keys)[*(const uint32_t *)left].group;
    uint64_t b = ((const struct key *)keys)[*(const uint32_t *)right].group;
    return (a > b) - (a < b);
}

static void sort_groups(struct planner *self)
{
    const struct history *history = self->history;
    self->by_group = alloc_resize(NULL, history->key_count, sizeof *self->by_group);
    for (uint32_t i = 1; i < history->key_count; i++)
        if (history->keys[i].waiting && history->keys[i].group)
            self->by_group[self->grouped++] = i;
    qsort_r(self->by_group, self->grouped, sizeof *self->by_group, by_group, history->keys);
}

/* Gives all of a group the mark `spreading` if any of it has that. */
static void spread_in_groups(const struct planner *self, bool *marks, bool spreading)
{
    const struct key *keys = self->history->keys;
    for (size_t first = 0, end = 0; first < self->grouped; first = end) {
        bool any = false;
        for (; end < self->grouped &&
               keys[self->by_group[end]].group == keys[self->by_group[first]].group;
             end++)
            any |= marks[self->by_group[end]] == spreading;
        for (size_t i = first; any && i < end; i++)
            marks[self->by_group[i]] = spreading;
    }
}

static bool is_configured(const struct history *history, const struct key *key)
{
    for (uint32_t i = key->current; i; i = history->versions[i].previous)
        if (history->versions[i].tag != EFFECT_ASSUMED ||
            history->executions[history->versions[i].execution].configures)
            return true;
    return false;
}

/* Once a module is as it is now, it is too late for the executions that saw it earlier. */
static void add_early_readers(const struct history *history, bool *targets)
{
    bool any = false;
    for (uint32_t i = 1; i < history->key_count; i++)
        any |= targets[i] && history->keys[i].kind == KEY_MODULE;
    AUTO_FREE bool *early = alloc_zeroed(history->count);
    for (uint32_t i = 0; any && i < history->count; i++) {
        FOR_RANGE (j, history->executions[i].inputs) {
            const struct input *input = &history->inputs[j];
            const struct key *key = &history->keys[input->key];
            if (input->version != key->current)
                early[i] |=
                    key->kind == KEY_MODULE
                        ? targets[input->key]
                        : input->version && early[history->versions[input->version].execution];
        }
    }
    for (uint32_t i = 1; any && i < history->key_count; i++)
        targets[i] |= history->keys[i].waiting &&
                      early[history->versions[history->keys[i].current].execution];
}

static bool must_be_made(const struct history *history, const struct input *input)
{
    const struct key *key = &history->keys[input->key];
    return input->version &&
           (key->kind == KEY_MODULE ? key->waiting : !is_alive(history, input->version));
}

/* Inputs that shared objects are all borrowed or all made, or they would share no more. */
static void want_inputs(struct planner *self, const struct execution *execution)
{
    const struct history *history = self->history;
    FOR_RANGE (i, execution->inputs) {
        const struct input *input = &history->inputs[i];
        bool is_module = history->keys[input->key].kind == KEY_MODULE;
        bool made = must_be_made(history, input);
        for (uint32_t j = execution->inputs.first;
             !made && input->group && !is_module && j < execution->inputs.end; j++)
            made = history->inputs[j].group == input->group &&
                   must_be_made(history, &history->inputs[j]);
        if (made)
            want(self, input->version);
        self->feeds[input->version] |= made && !is_module;
    }
}

/* Without its code, what it mutated stays as it was before. */
static void want_predecessors(struct planner *self, const struct execution *execution)
{
    FOR_RANGE (i, execution->versions)
        if (self->wanted[i] && self->history->versions[i].tag != EFFECT_BOUND)
            want(self, self->history->versions[i].previous);
}

static bool is_loadable(const struct history *history, const struct member *member)
{
    return !member->is_anchor && !member->is_broken &&
           !(member->needs_print &&
             slice_equals(history->versions[member->version].data, EFFECT_UNKNOWN));
}

uint32_t planner_find_live_library(const struct history *history, const struct execution *execution)
{
    FOR_RANGE (i, execution->versions) {
        const struct version *version = &history->versions[i];
        const struct key *key = &history->keys[version->key];
        bool sets_the_same = key->current == i && slice_equals(version->data, EFFECT_LITERAL);
        if (key->kind == KEY_MODULE && !key->waiting && !sets_the_same)
            return version->key;
    }
    return 0;
}

/* Whether all that it is wanted for would be lost anyway, having no fingerprint to match. */
static bool is_in_vain(const struct planner *self, const struct execution *execution)
{
    const struct history *history = self->history;
    FOR_RANGE (i, execution->versions) {
        struct slice last = history->versions[history->keys[history->versions[i].key].current].data;
        if (self->wanted[i] && (self->feeds[i] || !slice_equals(last, EFFECT_UNKNOWN)))
            return false;
    }
    return execution->irreproducible.size && execution->event.duration >= SLOW;
}

static bool skips(const struct planner *self, const struct execution *execution)
{
    return !planner_can_run(execution) ||
           (!self->insists &&
            (planner_find_live_library(self->history, execution) || is_in_vain(self, execution)));
}

static struct step choose_step(struct planner *self, uint32_t index)
{
    const struct history *history = self->history;
    const struct execution *execution = &history->executions[index];
    struct step step = {.execution = index};
    uint32_t all_units = 0;
    FOR_RANGE (i, execution->members) {
        const struct member *member = &history->members[i];
        if (!is_loadable(history, member))
            continue;
        all_units |= 1U << member->unit;
        if (self->wanted[member->version] && member->version >= execution->versions.first) {
            step.units |= 1U << member->unit;
            self->wanted[member->version] = false;
        }
    }
    FOR_RANGE (i, execution->versions)
        step.run |= self->wanted[i];
    /* What the code makes the second time is not to be trusted over what was saved. */
    step.units = step.run ? all_units : step.units;
    step.skips = step.run && skips(self, execution);
    if (step.run && !step.skips)
        want_inputs(self, execution);
    else if (step.run)
        want_predecessors(self, execution);
    FOR_RANGE (i, execution->members) {
        const struct member *member = &history->members[i];
        if (member->is_anchor && (step.units & 1U << member->unit) &&
            member->version < execution->versions.first && !is_alive(history, member->version))
            want(self, member->version);
    }
    return step;
}

static void choose_steps(struct planner *self, struct plan *plan)
{
    const struct history *history = self->history;
    for (uint32_t i = history->count; i-- > 0;) {
        if (!self->touched[i])
            continue;
        plan->steps = alloc_grow(plan->steps, plan->count, sizeof *plan->steps);
        struct step step = plan->steps[plan->count++] = choose_step(self, i);
        plan->duration += step.run && !step.skips ? history->executions[i].event.duration : 0;
    }
    for (size_t i = 0; i < plan->count / 2; i++) {
        struct step other = plan->steps[plan->count - 1 - i];
        plan->steps[plan->count - 1 - i] = plan->steps[i];
        plan->steps[i] = other;
    }
}

/* Besides the targets, whatever else comes out whole is kept, so that it need not be made again. */
static void choose_kept(const struct planner *self, const bool *targets, struct plan *plan)
{
    const struct history *history = self->history;
    AUTO_FREE uint32_t *made = alloc_zeroed(history->key_count * sizeof *made);
    AUTO_FREE bool *whole = alloc_zeroed(history->key_count);
    for (size_t i = 0; i < plan->count; i++) {
        struct step step = plan->steps[i];
        step.run &= !step.skips;
        planner_note_step(history, &step, made);
    }
    for (uint32_t i = 1; i < history->key_count; i++) {
        const struct key *key = &history->keys[i];
        whole[i] = key->waiting && (targets[i] || made[i] == key->current);
    }
    spread_in_groups(self, whole, false);
    for (uint32_t i = 1; i < history->key_count; i++)
        if (whole[i])
            indexes_add(&plan->kept, i);
}

/* A module cannot be left half made, so one that a step uses is made whole. */
static bool add_used_modules(const struct history *history, const struct plan *plan, bool *targets)
{
    bool added = false;
    for (size_t i = 0; i < plan->count; i++) {
        FOR_RANGE (j, history->executions[plan->steps[i].execution].inputs) {
            uint32_t key = history->inputs[j].key;
            if (plan->steps[i].run && history->keys[key].kind == KEY_MODULE &&
                history->keys[key].waiting && !targets[key])
                added = targets[key] = true;
        }
    }
    return added;
}

static void plan_for(struct planner self, bool *targets, struct plan *plan)
{
    const struct history *history = self.history;
    AUTO_FREE bool *wanted = alloc_zeroed(history->version_count);
    AUTO_FREE bool *feeds = alloc_zeroed(history->version_count);
    AUTO_FREE bool *touched = alloc_zeroed(history->count);
    self.wanted = wanted;
    self.feeds = feeds;
    self.touched = touched;
    plan_free(plan);
    add_early_readers(history, targets);
    spread_in_groups(&self, targets, true);
    for (uint32_t i = 1; i < history->key_count; i++)
        if (targets[i])
            want(&self, history->keys[i].current);
    choose_steps(&self, plan);
}

void planner_plan(const struct history *history, const struct indexes *keys, bool insists,
                  struct plan *plan)
{
    AUTO_FREE bool *targets = alloc_zeroed(history->key_count);
    struct planner self = {.history = history, .insists = insists};
    *plan = (struct plan){0};
    if (!history->count)
        return;
    for (size_t i = 0; i < keys->count; i++)
        targets[keys->items[i]] = history->keys[keys->items[i]].waiting;
    for (uint32_t i = 1; i < history->key_count; i++)
        targets[i] |= history->keys[i].waiting && history->keys[i].kind == KEY_MODULE &&
                      is_configured(history, &history->keys[i]);
    sort_groups(&self);
    do
        plan_for(self, targets, plan);
    while (add_used_modules(history, plan, targets));
    choose_kept(&self, targets, plan);
    free(self.by_group);
}

static bool touches_state(const struct history *history, const struct execution *execution)
{
    FOR_RANGE (i, execution->inputs)
        if (history->inputs[i].version)
            return true;
    return execution->versions.end > execution->versions.first;
}

void planner_catch_up(const struct history *history, uint32_t since, struct plan *plan)
{
    *plan = (struct plan){0};
    for (uint32_t i = since; i < history->count; i++) {
        const struct execution *execution = &history->executions[i];
        if (execution->undone || !history_ran_code(execution) || !touches_state(history, execution))
            continue;
        plan->steps = alloc_grow(plan->steps, plan->count, sizeof *plan->steps);
        plan->steps[plan->count++] = (struct step){.execution = i, .run = true};
        plan->duration += execution->event.duration;
    }
    for (uint32_t i = 1; i < history->key_count; i++) {
        const struct key *key = &history->keys[i];
        if (key->current && !key->waiting && key->kind != KEY_STATE &&
            history->versions[key->current].execution >= since)
            indexes_add(&plan->kept, i);
    }
}

void planner_trace(const struct history *history, const struct indexes *versions,
                   struct indexes *executions)
{
    AUTO_FREE bool *wanted = alloc_zeroed(history->version_count);
    AUTO_FREE bool *touched = alloc_zeroed(history->count);
    struct planner self = {.history = history, .wanted = wanted, .touched = touched};
    for (size_t i = 0; i < versions->count; i++)
        want(&self, versions->items[i]);
    for (uint32_t i = history->count; i-- > 0;) {
        if (!touched[i])
            continue;
        indexes_add(executions, i);
        FOR_RANGE (j, history->executions[i].inputs)
            want(&self, history->inputs[j].version);
    }
    indexes_sort(executions);
}

bool planner_can_run(const struct execution *execution)
{
    const struct event *event = &execution->event;
    return history_ran_code(execution) && !execution->unrepeatable &&
           (!(event->flags & EVENT_INTERRUPTED) || event->undisturbed);
}

bool planner_loads(const struct history *history, const struct step *step,
                   const struct member *member)
{
    return is_loadable(history, member) && (step->units & 1U << member->unit);
}

void planner_note_step(const struct history *history, const struct step *step, uint32_t *made)
{
    const struct execution *execution = &history->executions[step->execution];
    FOR_RANGE (i, execution->versions)
        if (step->run)
            made[history->versions[i].key] = i;
    FOR_RANGE (i, execution->members) {
        const struct member *member = &history->members[i];
        if (planner_loads(history, step, member))
            made[history->versions[member->version].key] = member->version;
    }
}

void plan_free(struct plan *plan)
{
    free(plan->steps);
    indexes_free(&plan->kept);
    *plan = (struct plan){0};
}
