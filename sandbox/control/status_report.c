#include "sandbox/control/status_report.h"

#include "common/fields.h"
#include "common/os/path.h"

#define MAX_PATHS 1000
#define MAX_OTHERS 10

#define FIELD(kind, name)                                                                          \
    {                                                                                              \
        FIELD_##kind, offsetof(struct status_report, name)                                         \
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
    FIELD(LIST, conflicts),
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

void status_report_add_held(struct status_report *status, const struct spec *spec,
                            const struct change_index *changes, const struct change *change)
{
    enum held_kind kind = change->kind == CHANGE_DELETION ? HELD_DELETED
                          : change->lower                 ? HELD_OVERWRITTEN
                                                          : HELD_NEW;
    if (change_index_is_pending(changes, change) &&
        (change->kind != CHANGE_FOLDER || change->lower))
        add_path(&status->held[kind], spec, change->path);
}

void status_report_add_reversed(struct status_report *status, const struct spec *spec,
                                const char *path, enum reversed how)
{
    add_path(&status->reversed[how], spec, path);
}

void status_report_add_conflict(struct status_report *status, const struct spec *spec,
                                const char *path)
{
    AUTO_FREE char *name = name_for_user(spec, path);
    add_once(&status->conflicts, name, MAX_OTHERS);
}

void status_report_add_refused(struct status_report *status, const char *host)
{
    add_once(&status->refused, host, MAX_OTHERS);
}

void status_report_add_problem(struct status_report *status, const char *text)
{
    add_once(&status->problems, text, MAX_OTHERS);
}

void status_report_add_hint(struct status_report *status, const char *text)
{
    add_once(&status->hints, text, MAX_OTHERS);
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

void status_report_merge(struct status_report *status, const struct status_report *later)
{
    status->hits |= later->hits;
    status->stopped |= later->stopped;
    status->writes_stopped |= later->writes_stopped;
    status->unreachable |= later->unreachable;
    status->pids_uncounted |= later->pids_uncounted;
    status->cpu += later->cpu;
    status->peak_memory = GREATER(status->peak_memory, later->peak_memory);
    status->changed_files |= later->changed_files;
    for (size_t i = 0; i < HELD_KINDS; i++)
        merge_paths(&status->held[i], &later->held[i]);
    for (size_t i = 0; i < REVERSED_KINDS; i++)
        merge_paths(&status->reversed[i], &later->reversed[i]);
    merge_others(&status->conflicts, &later->conflicts);
    merge_others(&status->refused, &later->refused);
    merge_others(&status->problems, &later->problems);
    merge_others(&status->hints, &later->hints);
}

void status_report_free(struct status_report *status)
{
    fields_free(FIELDS, status);
    *status = (struct status_report){0};
}

void status_report_encode(const struct status_report *status, struct buffer *payload)
{
    fields_encode(FIELDS, status, payload);
}

bool status_report_decode(struct status_report *status, struct slice payload)
{
    return fields_decode(FIELDS, status, payload);
}
