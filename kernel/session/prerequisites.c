#include "common/json/jsontree.h"
#include "kernel/history/previous_session.h"
#include "kernel/journal/kernel_events.h"
#include "kernel/output/summary.h"
#include "kernel/planning/healing.h"
#include "kernel/planning/refresh.h"
#include "kernel/planning/undo_plan.h"
#include "kernel/session/internal.h"

#define MAX_DELETED_SIZE (1 * MIB)

void prerequisites_note_deleted_cells(struct session *self)
{
    json_auto_t *ids = jsontree_load(self->job->deleted_cells, MAX_DELETED_SIZE, 0);
    AUTO_BUFFER struct buffer effects = {0};
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (json_is_string(json_array_get(ids, i)))
            effect_append(&effects,
                          (struct effect){EFFECT_CELL_DELETED, 0,
                                          slice_of(json_string_value(json_array_get(ids, i))),
                                          SLICE("")});
    kernel_events_record(self->journal, &effects);
}

/* Takes over `executions`. */
static void add_reruns(struct session *self, struct indexes executions, const char *purpose)
{
    AUTO_BUFFER struct buffer text = {0};
    indexes_free(&self->attempt.reruns);
    self->attempt.reruns = executions;
    self->attempt.rerun = 0;
    if (executions.count) {
        buffer_printf(&text, "Re-running ");
        summary_append_counts(self->history, &executions, &text);
        buffer_printf(&text, "%s", purpose);
        job_notify(self, &text);
    }
}

static void add_retry(struct session *self, uint32_t number, bool accepts, struct buffer *effects)
{
    struct history *history = self->history;
    AUTO_INDEXES struct indexes upstream = {0};
    uint32_t version = history->versions[history->keys[number].lost].previous;
    effect_append(effects, (struct effect){EFFECT_RETRIED, 0, slice_of(history->keys[number].name),
                                           SLICE("")});
    indexes_add(&self->recovery.wanted, number);
    planner_trace(history, &(struct indexes){&version, 1}, &upstream);
    for (size_t i = 0; accepts && i < upstream.count; i++)
        history->executions[upstream.items[i]].unrepeatable = false;
}

/* With those that shared objects with it. */
static void retry(struct session *self, struct slice name, bool accepts, struct buffer *effects)
{
    const struct history *history = self->history;
    const struct key *named = &history->keys[history_find_key(history, name)];
    for (uint32_t i = 1; i < history->key_count; i++) {
        const struct key *key = &history->keys[i];
        if (key->kind == KEY_MODULE ||
            (key != named && (!key->group || key->group != named->group)))
            continue;
        if (key->lost)
            add_retry(self, i, accepts, effects);
        if (accepts)
            indexes_add(&self->recovery.accepted, i);
    }
}

/* If its calls have been replayed here, they must not be a second time. */
static void accept_library(struct session *self, struct slice name)
{
    AUTO_FREE char *text = alloc_format(EFFECT_MODULE_PREFIX "%.*s", SLICE_ARGS(name));
    AUTO_BUFFER struct buffer effects = {0};
    uint32_t number = history_find_key(self->history, slice_of(text));
    bool is_made = self->history->keys[number].lost && self->history->keys[number].is_half_made;
    if (self->history->keys[number].lost)
        add_retry(self, number, true, &effects);
    kernel_events_record(self->journal, &effects);
    indexes_add(&self->recovery.wanted, number);
    indexes_add(&self->recovery.accepted, number);
    if (is_made) {
        self->history->keys[number].waiting = false;
        strlist_add(&self->report.unverified, text);
    }
}

static void restore(struct session *self, struct slice names)
{
    AUTO_BUFFER struct buffer effects = {0};
    bool accepts = slice_skip(&names, "--rerun ");
    previous_session_take_up(self->history, names, &effects, &self->recovery.wanted);
    for (struct slice name; slice_take_until(&names, ' ', &name) && name.size;) {
        retry(self, name, accepts, &effects);
        if (accepts)
            accept_library(self, name);
    }
    kernel_events_record(self->journal, &effects);
    self->recovery.owed = true;
}

static void refresh(struct session *self)
{
    struct indexes cells = {0};
    AUTO_INDEXES struct indexes blocked = {0};
    AUTO_BUFFER struct buffer text = {0};
    refresh_plan(self->history, &cells, &blocked);
    if (blocked.count) {
        buffer_printf(&text, "Not re-running ");
        summary_append_counts(self->history, &blocked, &text);
        buffer_printf(&text, ": a name, a file, a setting or a seeded generator is no longer as it "
                             "was at that point. Run the cells in order instead.");
        job_notify(self, &text);
    }
    self->attempt.is_healing = false;
    add_reruns(self, cells, " to bring stale names up to date.");
}

bool prerequisites_obey(struct session *self)
{
    struct slice rest = buffer_slice(&self->attempt.command);
    struct slice verb = {0};
    slice_take_until(&rest, ' ', &verb);
    if (slice_equals(verb, "undo") && !rest.size && undo_lacks_fingerprints(self->history) &&
        checkpoints_are_busy(&self->checkpoints))
        return false;
    self->attempt.is_commanded = false;
    buffer_clear(&self->attempt.undone);
    if (slice_equals(verb, "restore"))
        restore(self, rest);
    else if (slice_equals(verb, "undo"))
        undo_obey(self, rest);
    else if (slice_equals(verb, "redo"))
        undo_redo(self);
    else if (slice_equals(verb, "refresh"))
        refresh(self);
    return true;
}

void prerequisites_stop_healing(struct session *self)
{
    struct attempt *attempt = &self->attempt;
    AUTO_BUFFER struct buffer text = {0};
    uint32_t index = attempt->reruns.items[attempt->rerun];
    self->history->executions[index].unhealable = true;
    self->report.healed.count = LESSER(self->report.healed.count, attempt->rerun);
    attempt->rerun = attempt->reruns.count;
    buffer_printf(&text,
                  "Execution %u cannot be re-run without side effects, so it stays as it was.",
                  self->history->executions[index].event.count);
    job_notify(self, &text);
}

static void heal(struct session *self, struct slice effects)
{
    const struct history *history = self->history;
    struct indexes executions = {0};
    for (struct effect effect; effect_take(&effects, &effect);) {
        uint32_t key = history_find_key(history, effect.key);
        uint32_t failed_writer = history->keys[key].failed_writer;
        struct slice cell =
            failed_writer ? history->executions[failed_writer - 1].event.cell : SLICE("");
        /* This very cell has a newer source than any that has run. */
        bool is_own = cell.size && slice_is_same(cell, self->job->cell);
        if (effect.tag == EFFECT_LACKED && !is_own)
            healing_plan(history, key, &executions);
    }
    for (size_t i = 0; i < executions.count; i++)
        indexes_add(&self->report.healed, executions.items[i]);
    self->attempt.is_healing = true;
    add_reruns(self, executions,
               " first: this cell needs a name that an earlier NameError left unbound.");
}

bool prerequisites_take(struct session *self, struct slice effects)
{
    struct attempt *attempt = &self->attempt;
    bool lacks = false;
    struct effect effect;
    for (struct slice rest = effects; effect_take(&rest, &effect);) {
        if (effect.tag == EFFECT_READ) {
            indexes_add(&self->recovery.wanted, history_find_key(self->history, effect.key));
            self->recovery.owed = true;
        } else if (effect.tag == EFFECT_FLAG && slice_equals(effect.key, "prints")) {
            attempt->printed = true;
        } else if (effect.tag == EFFECT_FLAG && job_is_healing(self)) {
            prerequisites_stop_healing(self);
        }
        lacks |= effect.tag == EFFECT_LACKED;
    }
    /* Last, since what is restored first may be a function that lacks further names. */
    if (lacks && !self->recovery.owed && !attempt->healed && !job_current_rerun(self) &&
        self->policy->heal == HEAL_AUTO) {
        attempt->healed = true;
        heal(self, effects);
    }
    /* Each time brings at least one key back, but for the few that heal or take fingerprints. */
    return ++attempt->postponed <= self->history->key_count + attempt->reruns.count + 3;
}
