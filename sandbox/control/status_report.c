#include "sandbox/control/status_report.h"

#include "common/fields.h"
#include "common/os/path.h"

#define MAX_PATHS 1000
#define MAX_OTHERS 10

#define FIELD(kind, name)                                                                          \
    {                                                                                              \
        FIELD_##kind, offsetof(struct outcome, name)                                               \
    }

static const struct field FIELDS[] = {
    FIELD(NUMBER, hits),
    FIELD(NUMBER, stopped),
    FIELD(NUMBER, writes_stopped),
    FIELD(NUMBER, unreachable),
    FIELD(NUMBER, pids_uncounted),
    FIELD(NUMBER, cpu),
    FIELD(NUMBER, peak_memory),
    FIELD(NUMBER, changed_files),
    FIELD(LIST, held[HELD_NEW].paths),
    FIELD(NUMBER, held[HELD_NEW].count),
    FIELD(LIST, held[HELD_OVERWRITTEN].paths),
    FIELD(NUMBER, held[HELD_OVERWRITTEN].count),
    FIELD(LIST, held[HELD_DELETED].paths),
    FIELD(NUMBER, held[HELD_DELETED].count),
    FIELD(LIST, reversed[REVERSED_DONE].paths),
    FIELD(NUMBER, reversed[REVERSED_DONE].count),
    FIELD(LIST, reversed[REVERSED_CHANGED].paths),
    FIELD(NUMBER, reversed[REVERSED_CHANGED].count),
    FIELD(LIST, reversed[REVERSED_GONE].paths),
    FIELD(NUMBER, reversed[REVERSED_GONE].count),
    FIELD(LIST, contested),
    FIELD(LIST, refused),
    FIELD(LIST, problems),
    FIELD(LIST, hints),
    FIELD(LIST, answer.text),
    FIELD(LIST, answer.failures),
    FIELD(NUMBER, answer.handled),
    FIELD(NUMBER, answer.token),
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

static char *name_for_user(const struct spec *spec, const char *path)
{
    AUTO_FREE char *absolute = path_join(spec->project, path);
    return path_relative(absolute, spec->folder);
}

static void add_path(struct path_list *list, const struct spec *spec, const char *path)
{
    AUTO_FREE char *name = name_for_user(spec, path);
    list->count += add_once(&list->paths, name, MAX_PATHS);
}

void outcome_add_held(struct outcome *outcome, const struct spec *spec,
                      const struct ledger *changes, const struct change *change)
{
    enum held_kind kind = change->kind == CHANGE_DELETION ? HELD_DELETED
                          : change->outer                 ? HELD_OVERWRITTEN
                                                          : HELD_NEW;
    if (ledger_is_pending(changes, change) && (change->kind != CHANGE_FOLDER || change->outer))
        add_path(&outcome->held[kind], spec, change->path);
}

void outcome_add_reversed(struct outcome *outcome, const struct spec *spec, const char *path,
                          enum reversed how)
{
    add_path(&outcome->reversed[how], spec, path);
}

void outcome_add_contested(struct outcome *outcome, const struct spec *spec, const char *path)
{
    AUTO_FREE char *name = name_for_user(spec, path);
    add_once(&outcome->contested, name, MAX_OTHERS);
}

void outcome_add_refused(struct outcome *outcome, const char *host)
{
    add_once(&outcome->refused, host, MAX_OTHERS);
}

void outcome_add_problem(struct outcome *outcome, const char *text)
{
    add_once(&outcome->problems, text, MAX_OTHERS);
}

void outcome_add_hint(struct outcome *outcome, const char *text)
{
    add_once(&outcome->hints, text, MAX_OTHERS);
}

static void merge_paths(struct path_list *list, const struct path_list *later)
{
    list->count += later->count - later->paths.count;
    for (size_t i = 0; i < later->paths.count; i++)
        list->count += add_once(&list->paths, later->paths.items[i], MAX_PATHS);
}

static void merge_others(struct strlist *list, const struct strlist *later)
{
    for (size_t i = 0; i < later->count; i++)
        add_once(list, later->items[i], MAX_OTHERS);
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
    outcome->changed_files |= later->changed_files;
    for (size_t i = 0; i < HELD_KINDS; i++)
        merge_paths(&outcome->held[i], &later->held[i]);
    for (size_t i = 0; i < REVERSED_KINDS; i++)
        merge_paths(&outcome->reversed[i], &later->reversed[i]);
    merge_others(&outcome->contested, &later->contested);
    merge_others(&outcome->refused, &later->refused);
    merge_others(&outcome->problems, &later->problems);
    merge_others(&outcome->hints, &later->hints);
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
