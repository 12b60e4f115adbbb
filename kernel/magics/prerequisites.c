#include "kernel/magics/prerequisites.h"

#include "common/json/jsontext.h"
#include "kernel/output/summary.h"
#include "kernel/planning/healing.h"
#include "kernel/planning/refresh.h"

#define MAX_ERROR_NAME 200

const struct execution *prerequisites_rerun(const struct prerequisites *self)
{
    return self->rerun < self->reruns.count
               ? &self->history->executions[self->reruns.items[self->rerun]]
               : NULL;
}

bool prerequisites_is_healing(const struct prerequisites *self)
{
    return self->is_healing && prerequisites_rerun(self);
}

/* Takes over `executions`. */
static void add_reruns(struct prerequisites *self, struct indexes executions, struct slice headline,
                       const char *purpose)
{
    AUTO_BUFFER text = {0};
    indexes_free(&self->reruns);
    self->reruns = executions;
    self->rerun = 0;
    if (executions.count) {
        buffer_printf(&text, "Re-running ");
        summary_append_counts(self->history, &executions, &text);
        buffer_printf(&text, "%s", purpose);
        sink_tell_news(self->sink, headline, &text);
    }
}

void prerequisites_refresh(struct prerequisites *self)
{
    struct indexes cells = {0};
    AUTO_INDEXES blocked = {0};
    AUTO_BUFFER text = {0};
    refresh_plan(self->history, &cells, &blocked);
    if (blocked.count) {
        buffer_printf(&text, "Not re-running ");
        summary_append_counts(self->history, &blocked, &text);
        buffer_printf(&text, ": a name, a file, a setting or a seeded generator is no longer as it "
                             "was at that point. Run the cells in order instead.");
        sink_tell(self->sink, &text);
    }
    self->is_healing = false;
    add_reruns(self, cells, SLICE("Running the cells that are out of date."),
               " to bring stale names up to date.");
}

static void end_healing(struct prerequisites *self)
{
    struct indexes *healed = &self->recovery->report->healed;
    healed->count -= LESSER(healed->count, self->reruns.count - self->rerun);
    self->rerun = self->reruns.count;
}

/* Each time one more execution has been marked, so this ends. */
static void plan_again(struct prerequisites *self)
{
    self->healed = false;
    self->calls = 0;
}

static void stop_healing(struct prerequisites *self)
{
    AUTO_BUFFER text = {0};
    uint32_t index = self->reruns.items[self->rerun];
    self->history->executions[index].unhealable = true;
    /* What it has been seen to do may leave the others free. */
    if (self->rerun + 1 < self->reruns.count)
        plan_again(self);
    end_healing(self);
    buffer_printf(&text,
                  "Execution %u cannot be re-run without side effects, so it stays as it was.",
                  self->history->executions[index].event.count);
    sink_tell(self->sink, &text);
}

static void heal(struct prerequisites *self, struct slice own_cell, struct slice effects)
{
    const struct history *history = self->history;
    struct indexes executions = {0};
    for (struct effect effect; effect_take(&effects, &effect);) {
        uint32_t key = history_find_key(history, effect.key);
        uint32_t failed_writer = history->keys[key].failed_writer;
        struct slice cell =
            failed_writer ? history->executions[failed_writer - 1].event.cell : SLICE("");
        /* This very cell has a newer source than any that has run. */
        bool is_own = cell.size && slice_is_same(cell, own_cell);
        if (effect.tag == EFFECT_LACKED && !is_own)
            healing_plan(history, key, &executions);
    }
    for (size_t i = 0; i < executions.count; i++)
        indexes_add(&self->recovery->report->healed, executions.items[i]);
    self->is_healing = true;
    add_reruns(self, executions,
               SLICE("First running a cell that had failed, since this one needs it."),
               " first: this cell needs a name that an earlier NameError left unbound.");
}

bool prerequisites_take(struct prerequisites *self, struct slice cell, bool may_heal,
                        struct slice effects)
{
    bool lacks = false;
    struct effect effect;
    for (struct slice rest = effects; effect_take(&rest, &effect);) {
        if (effect.tag == EFFECT_READ) {
            indexes_add(&self->recovery->wanted, history_find_key(self->history, effect.key));
            self->recovery->owed = true;
        } else if (effect.tag == EFFECT_FLAG && slice_equals(effect.key, "hashes")) {
            self->hashed = true;
        } else if (effect.tag == EFFECT_FLAG && prerequisites_is_healing(self)) {
            stop_healing(self);
        }
        lacks |= effect.tag == EFFECT_LACKED;
    }
    /* Last, since what is restored first may be a function that lacks further names. */
    if (lacks && !self->recovery->owed && !self->healed && !prerequisites_rerun(self) && may_heal) {
        self->healed = true;
        heal(self, cell, effects);
    }
    /* Each time brings at least one key back, but for the few that heal or take fingerprints. */
    return ++self->calls <= self->history->key_count + self->reruns.count + 3;
}

bool prerequisites_end_rerun(struct prerequisites *self, const struct completion *completion,
                             bool stands)
{
    if (stands && self->is_healing &&
        healing_overreached(self->history, self->reruns.items[self->rerun])) {
        stop_healing(self);
        return true;
    }
    if (stands && self->is_healing &&
        healing_came_early(self->history, self->reruns.items[self->rerun])) {
        struct execution *failed = &self->history->executions[self->reruns.items[self->rerun]];
        failed->unhealable = failed->needs_earlier;
        failed->needs_earlier = true;
        end_healing(self);
        plan_again(self);
        return true;
    }
    if (!completion->failed) {
        self->rerun++;
        return false;
    }
    AUTO_BUFFER text = {0};
    struct slice name = jsontext_unquoted(jsontext_member(completion->reply, "ename"));
    buffer_printf(&text, "Execution %u failed this time with ",
                  prerequisites_rerun(self)->event.count);
    buffer_append_masked(&text, slice_head(name, MAX_ERROR_NAME));
    buffer_printf(&text, ", so no further cell is re-run.");
    sink_tell(self->sink, &text);
    if (self->is_healing)
        end_healing(self);
    self->rerun = self->reruns.count;
    return false;
}
