#include "common/jsontree.h"
#include "kernel/history/healing.h"
#include "kernel/history/offers.h"
#include "kernel/history/staleness.h"
#include "kernel/session/account.h"
#include "kernel/session/internal.h"
#include "kernel/session/notes.h"

#define MAX_DELETED_SIZE (1 * MIB)

void needs_note_deleted_cells(struct session *self)
{
    json_auto_t *ids = jsontree_load(self->job->deleted_cells, MAX_DELETED_SIZE, 0);
    AUTO_BUFFER struct buffer effects = {0};
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (json_is_string(json_array_get(ids, i)))
            effect_append(&effects,
                          (struct effect){EFFECT_CELL_DELETED, 0,
                                          slice_of(json_string_value(json_array_get(ids, i))),
                                          SLICE("")});
    notes_record(self->archive, &effects);
}

/* Takes over `executions`. */
static void add_reruns(struct session *self, struct indexes executions, const char *purpose)
{
    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < executions.count; i++)
        indexes_add(&self->attempt.reruns, executions.items[i]);
    if (executions.count) {
        buffer_printf(&text, "Re-running ");
        account_append_counts(self->history, &executions, &text);
        buffer_printf(&text, "%s", purpose);
        job_notify(self, &text);
    }
    indexes_free(&executions);
}

static void restore(struct session *self, struct slice names)
{
    AUTO_BUFFER struct buffer effects = {0};
    offers_take_up(self->history, names, &effects, &self->recovery.wanted);
    notes_record(self->archive, &effects);
    self->recovery.owed = true;
}

static void obey(struct session *self, struct slice command)
{
    struct slice verb = {0};
    struct indexes cells = {0};
    slice_take_until(&command, ' ', &verb);
    if (slice_equals(verb, "restore")) {
        restore(self, command);
    } else if (slice_equals(verb, "undo") && !self->attempt.reruns.count) {
        undoing_obey(self, command);
    } else if (slice_equals(verb, "refresh") && !self->attempt.reruns.count) {
        staleness_list_cells(self->history, &cells);
        add_reruns(self, cells, " to bring stale names up to date.");
    }
}

static void heal(struct session *self, struct slice effects)
{
    const struct history *history = self->history;
    struct indexes executions = {0};
    for (struct effect effect; effect_take(&effects, &effect);) {
        uint32_t key = history_find_key(history, effect.key);
        uint32_t promiser = history->keys[key].promiser;
        struct slice cell = promiser ? history->executions[promiser - 1].event.cell : SLICE("");
        /* This very cell has a newer source than any that has run. */
        bool is_own = cell.size && slice_is_same(cell, self->job->cell);
        if (effect.tag == EFFECT_LACKED && !is_own)
            healing_plan(history, key, &executions);
    }
    for (size_t i = 0; i < executions.count; i++)
        indexes_add(&self->findings.healed, executions.items[i]);
    add_reruns(self, executions,
               " first: this cell needs a name that an earlier NameError left unbound.");
}

bool needs_take(struct session *self, struct slice effects)
{
    struct attempt *attempt = &self->attempt;
    bool commanded = false;
    bool lacks = false;
    struct effect effect;
    for (struct slice rest = effects; effect_take(&rest, &effect);) {
        uint32_t key = history_find_key(self->history, effect.key);
        if (effect.tag == EFFECT_READ) {
            indexes_add(&self->recovery.wanted, key);
            self->recovery.owed = true;
        } else if (effect.tag == EFFECT_FLAG && !attempt->obeyed) {
            obey(self, effect.key);
            commanded = true;
        }
        lacks |= effect.tag == EFFECT_LACKED;
    }
    attempt->obeyed |= commanded;
    /* Last, since what is restored first may be a function that lacks further names. */
    if (lacks && !self->recovery.owed && !commanded && !attempt->healed &&
        self->policy->heal == HEAL_AUTO) {
        attempt->healed = true;
        heal(self, effects);
    }
    /* Each time brings at least one key back, but for the few that heal or obey. */
    return ++attempt->postponed <= self->history->key_count + attempt->reruns.count + 3;
}
