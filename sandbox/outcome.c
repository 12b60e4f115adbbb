#include "sandbox/outcome.h"

#include "sandbox/fields.h"

#define MAX_PATHS 1000
#define MAX_OTHERS 10

static const struct field FIELDS[] = {
    {FIELD_NUMBER, offsetof(struct outcome, hits)},
    {FIELD_NUMBER, offsetof(struct outcome, stopped)},
    {FIELD_NUMBER, offsetof(struct outcome, writes_stopped)},
    {FIELD_NUMBER, offsetof(struct outcome, unreachable)},
    {FIELD_NUMBER, offsetof(struct outcome, pids_uncounted)},
    {FIELD_NUMBER, offsetof(struct outcome, cpu)},
    {FIELD_NUMBER, offsetof(struct outcome, peak_memory)},
    {FIELD_NUMBER, offsetof(struct outcome, held_count)},
    {FIELD_LIST, offsetof(struct outcome, held)},
    {FIELD_LIST, offsetof(struct outcome, contested)},
    {FIELD_LIST, offsetof(struct outcome, refused)},
    {FIELD_LIST, offsetof(struct outcome, problems)},
    {FIELD_END, 0},
};

/* Returns false if the list had it already. */
static bool add_once(struct strlist *list, const char *text, size_t most)
{
    if (list->count < most && strlist_contains(list, text))
        return false;
    if (list->count < most)
        strlist_add(list, text);
    return true;
}

void outcome_add_held(struct outcome *outcome, const struct ledger *changes,
                      const struct change *change)
{
    if (ledger_is_pending(changes, change) && (change->kind != CHANGE_FOLDER || change->outer))
        outcome->held_count += add_once(&outcome->held, change->path, MAX_PATHS);
}

void outcome_add_contested(struct outcome *outcome, const char *path)
{
    add_once(&outcome->contested, path, MAX_OTHERS);
}

void outcome_add_refused(struct outcome *outcome, const char *host)
{
    add_once(&outcome->refused, host, MAX_OTHERS);
}

void outcome_add_problem(struct outcome *outcome, const char *text)
{
    add_once(&outcome->problems, text, MAX_OTHERS);
}

void outcome_merge(struct outcome *outcome, const struct outcome *later)
{
    outcome->hits |= later->hits;
    outcome->stopped |= later->stopped;
    outcome->writes_stopped |= later->writes_stopped;
    outcome->unreachable |= later->unreachable;
    outcome->pids_uncounted |= later->pids_uncounted;
    outcome->cpu += later->cpu;
    outcome->peak_memory = GREATER(outcome->peak_memory, later->peak_memory);
    outcome->held_count += later->held_count - later->held.count;
    for (size_t i = 0; i < later->held.count; i++)
        outcome->held_count += add_once(&outcome->held, later->held.items[i], MAX_PATHS);
    for (size_t i = 0; i < later->contested.count; i++)
        outcome_add_contested(outcome, later->contested.items[i]);
    for (size_t i = 0; i < later->refused.count; i++)
        outcome_add_refused(outcome, later->refused.items[i]);
    for (size_t i = 0; i < later->problems.count; i++)
        outcome_add_problem(outcome, later->problems.items[i]);
}

void outcome_free(struct outcome *outcome)
{
    fields_free(FIELDS, outcome);
    *outcome = (struct outcome){0};
}

void outcome_encode(const struct outcome *outcome, struct buffer *payload)
{
    fields_encode(FIELDS, outcome, payload);
}

bool outcome_decode(struct outcome *outcome, struct slice payload)
{
    return fields_decode(FIELDS, outcome, payload);
}
