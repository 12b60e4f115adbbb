#include "kernel/session/findings.h"

#include "kernel/session/notes.h"

#include <string.h>

/* A list of names is searched for repeats only while that is quick. */
#define MAX_SEARCHED 1000

static void note(struct strlist *list, const char *name)
{
    if (list->count > MAX_SEARCHED || !strlist_contains(list, name))
        strlist_add(list, name);
}

static void judge(struct findings *self, const struct history *history, struct key *key,
                  struct slice print, struct buffer *verdict)
{
    const struct version *expected = &history->versions[key->current];
    bool comparable =
        !slice_equals(expected->data, EFFECT_UNKNOWN) && !slice_equals(print, EFFECT_UNKNOWN);
    key->waiting = false;
    /* The latest exception is no value of the user's. */
    if (!strcmp(key->name, "Out[-1]"))
        return;
    /* A library's settings have no fingerprint. */
    if (key->kind == KEY_MODULE &&
        (!print.size || !comparable || slice_equals(expected->data, "-")))
        return;
    if (!print.size) {
        note(&self->lost, key->name);
        effect_append(verdict, (struct effect){EFFECT_DELETED, 0, slice_of(key->name), print});
        return;
    }
    if (key->kind == KEY_NAME)
        note(&self->restored, key->name);
    if (comparable && !history_same_value(expected, &(struct version){.data = print})) {
        note(&self->changed, key->name);
        effect_append(verdict, (struct effect){EFFECT_MUTATED, 0, slice_of(key->name), print});
    } else if (!comparable && key->kind == KEY_NAME) { /* not a result, like the lines of a plot */
        note(&self->unverified, key->name);
    }
}

void findings_verify(struct findings *findings, struct archive *archive, const struct indexes *kept,
                     struct slice reported)
{
    struct history *history = &archive->history;
    AUTO_FREE struct slice *prints = alloc_zeroed(history->key_count * sizeof *prints);
    AUTO_BUFFER struct buffer verdict = {0};
    for (struct effect effect; effect_take(&reported, &effect);) {
        uint32_t key = history_find_key(history, effect.key);
        if (effect.tag == EFFECT_BOUND) {
            prints[key] = effect.data;
        } else if (effect.tag == EFFECT_STATE && key && history->keys[key].kind == KEY_STATE) {
            note(&findings->lost, history->keys[key].name);
            effect_append(&verdict, (struct effect){EFFECT_STATE, 0, effect.key, SLICE("")});
        }
    }
    for (size_t i = 0; i < kept->count; i++)
        judge(findings, history, &history->keys[kept->items[i]], prints[kept->items[i]], &verdict);
    notes_record(archive, &verdict);
}

void findings_take_ties(struct findings *findings, const struct history *history,
                        struct slice reported)
{
    for (struct effect effect; effect_take(&reported, &effect);) {
        const struct key *key = &history->keys[history_find_key(history, effect.key)];
        bool severed = effect.tag == EFFECT_MUTATED;
        findings->tasks_set_back |= effect.tag == EFFECT_FLAG && slice_equals(effect.key, "tasks");
        findings->processes_ended |=
            effect.tag == EFFECT_FLAG && slice_equals(effect.key, "processes");
        if (effect.tag == EFFECT_FLAG || key->kind != KEY_NAME || !key->current || key->waiting)
            continue;
        note(severed ? &findings->severed : &findings->shared, key->name);
        note(severed ? &findings->changed : &findings->unverified, key->name);
    }
}

bool findings_have_doubts(const struct findings *findings)
{
    return findings->lost.count || findings->changed.count || findings->unverified.count ||
           findings->skipped.count || findings->diverged.count || findings->left_running ||
           findings->tasks_set_back || findings->processes_ended;
}

void findings_free(struct findings *findings)
{
    struct indexes *executions[] = {&findings->replayed, &findings->loaded, &findings->healed,
                                    &findings->skipped, &findings->diverged};
    struct strlist *names[] = {&findings->restored,   &findings->lost,    &findings->changed,
                               &findings->unverified, &findings->severed, &findings->shared};
    for (size_t i = 0; i < COUNT_OF(executions); i++)
        indexes_free(executions[i]);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        strlist_free(names[i]);
    *findings = (struct findings){0};
}
