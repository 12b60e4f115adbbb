#include "kernel/recovery/restore_report.h"

#include "kernel/journal/kernel_events.h"

/* A list of names is searched for repeats only while that is quick. */
#define MAX_SEARCHED 1000
#define MAX_CAUSE_SIZE 20
#define MAX_PATH_SIZE 200

static void note(struct strlist *list, const char *name)
{
    if (list->count > MAX_SEARCHED || !strlist_contains(list, name))
        strlist_add(list, name);
}

/* One pass's verdicts. */
struct verdicts {
    struct restore_report *report;
    struct history *history;
    struct buffer effects;
    bool any_lost;
};

static void lose(struct verdicts *self, struct key *key, struct doubt doubt)
{
    if (key->kind != KEY_RESULT)
        note(&self->report->lost, key->name);
    effect_append(&self->effects, (struct effect){EFFECT_LOST, doubt.execution + 1,
                                                  slice_of(key->name), doubt.cause});
    key->is_half_made = true;
    self->any_lost = true;
}

static void accept(struct verdicts *self, struct key *key, struct slice print)
{
    struct slice expected = self->history->versions[key->current].data;
    bool differs = history_can_compare(expected, print);
    note(differs ? &self->report->changed : &self->report->unverified, key->name);
    if (differs)
        effect_append(&self->effects,
                      (struct effect){EFFECT_MUTATED, 0, slice_of(key->name), print});
}

static void judge(struct verdicts *self, struct key *key, struct doubt doubt, struct slice print,
                  bool is_accepted)
{
    /* The latest exception is no value of the user's. */
    if (!strcmp(key->name, "Out[-1]"))
        doubt = (struct doubt){0};
    if (doubt.cause.size && !(is_accepted && (print.size || key->kind == KEY_MODULE))) {
        lose(self, key, doubt);
        return;
    }
    key->waiting = false;
    if (key->kind == KEY_NAME)
        note(&self->report->restored, key->name);
    if (doubt.cause.size && key->kind != KEY_RESULT)
        accept(self, key, print);
}

static uint32_t find_binder(const struct history *history, uint32_t version)
{
    while (history->versions[version].tag != EFFECT_BOUND && history->versions[version].previous)
        version = history->versions[version].previous;
    return history->versions[version].execution;
}

static void take_remark(struct verdicts *self, const struct effect *effect)
{
    struct restore_report *report = self->report;
    struct key *key = &self->history->keys[history_find_key(self->history, effect->key)];
    if (effect->tag == EFFECT_FLAG) {
        report->tasks_set_back |= slice_equals(effect->key, "tasks");
        report->processes_ended |= slice_equals(effect->key, "processes");
        if (slice_equals(effect->key, "file") && report->files.count < MAX_SEARCHED) {
            AUTO_BUFFER path = {0};
            buffer_append_masked(&path, slice_head(effect->data, MAX_PATH_SIZE));
            note(&report->files, buffer_string(&path));
        }
    } else if (effect->tag == EFFECT_LOST && key->current && key->kind != KEY_STATE) {
        lose(self, key,
             (struct doubt){slice_head(effect->data, MAX_CAUSE_SIZE),
                            find_binder(self->history, key->current)});
    } else if (effect->tag == EFFECT_STATE && key->name && key->kind == KEY_STATE) {
        note(&report->lost, key->name);
        effect_append(&self->effects, (struct effect){EFFECT_STATE, 0, effect->key, SLICE("")});
    }
}

bool restore_report_verify(struct restore_report *self, struct journal *journal,
                           struct verifier *verifier, const struct indexes *kept,
                           const struct indexes *accepted, struct slice reported)
{
    struct history *history = &journal->history;
    AUTO_FREE struct slice *prints = verifier_collect(history, reported, EFFECT_BOUND);
    AUTO_FREE struct slice *losses = verifier_collect(history, reported, EFFECT_LOST);
    struct verdicts verdicts = {self, history, {0}, false};
    for (struct effect effect; effect_take(&reported, &effect);)
        take_remark(&verdicts, &effect);
    for (size_t i = 0; i < kept->count; i++) {
        uint32_t key = kept->items[i];
        if (!losses[key].size)
            judge(&verdicts, &history->keys[key], verifier_judge(verifier, key, prints[key]),
                  prints[key], indexes_contain(accepted, key));
    }
    kernel_events_record(journal, &verdicts.effects);
    buffer_free(&verdicts.effects);
    return verdicts.any_lost;
}

bool restore_report_have_doubts(const struct restore_report *self)
{
    return self->lost.count || self->changed.count || self->unverified.count ||
           self->skipped.count || self->diverged.count || self->left_running ||
           self->tasks_set_back || self->processes_ended || self->files.count;
}

void restore_report_free(struct restore_report *self)
{
    struct indexes *executions[] = {&self->replayed, &self->loaded, &self->healed, &self->skipped,
                                    &self->diverged};
    struct strlist *names[] = {&self->restored, &self->lost, &self->changed, &self->unverified,
                               &self->files};
    for (size_t i = 0; i < COUNT_OF(executions); i++)
        indexes_free(executions[i]);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        strlist_free(names[i]);
    *self = (struct restore_report){0};
}
