#include "sandbox/control/status_report.h"

#include "common/fields.h"
#include "common/os/path.h"

#define MAX_PATHS 1000
#define MAX_OTHERS 10

#define FIELD(name) FIELD_OF(status_report, name)
static const struct field FIELDS[] = {FIELD(hits),
                                      FIELD(stopped),
                                      FIELD(writes_stopped),
                                      FIELD(unreachable),
                                      FIELD(denied),
                                      FIELD(pids_uncounted),
                                      FIELD(cpu),
                                      FIELD(peak_memory),
                                      FIELD(changed_files),
                                      FIELD(held[HELD_NEW].paths),
                                      FIELD(held[HELD_NEW].count),
                                      FIELD(held[HELD_OVERWRITTEN].paths),
                                      FIELD(held[HELD_OVERWRITTEN].count),
                                      FIELD(held[HELD_DELETED].paths),
                                      FIELD(held[HELD_DELETED].count),
                                      FIELD(reversed[REVERSED_DONE].paths),
                                      FIELD(reversed[REVERSED_DONE].count),
                                      FIELD(reversed[REVERSED_CHANGED].paths),
                                      FIELD(reversed[REVERSED_CHANGED].count),
                                      FIELD(reversed[REVERSED_GONE].paths),
                                      FIELD(reversed[REVERSED_GONE].count),
                                      FIELD(published.paths),
                                      FIELD(published.count),
                                      FIELD(removed.paths),
                                      FIELD(removed.count),
                                      FIELD(conflicts),
                                      FIELD(refused),
                                      FIELD(problems),
                                      FIELD(hints),
                                      FIELD(answer.text),
                                      FIELD(answer.failures),
                                      FIELD(answer.listed),
                                      FIELD(answer.handled),
                                      FIELD(answer.token),
                                      {FIELD_END, 0}};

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

void status_report_add_held(struct status_report *self, const struct spec *spec,
                            const struct change_index *changes, const struct change *change)
{
    enum held_kind kind = change->kind == CHANGE_DELETION ? HELD_DELETED
                          : change->lower                 ? HELD_OVERWRITTEN
                                                          : HELD_NEW;
    if (change_index_is_pending(changes, change) &&
        (change->kind != CHANGE_FOLDER || change->lower))
        add_path(&self->held[kind], spec, change->path);
}

void status_report_add_removed(struct status_report *self, const struct spec *spec,
                               const char *path)
{
    add_path(&self->removed, spec, path);
}

void status_report_add_published(struct status_report *self, const struct spec *spec,
                                 const char *path)
{
    add_path(&self->published, spec, path);
}

void status_report_add_reversed(struct status_report *self, const struct spec *spec,
                                const char *path, enum reversed how)
{
    add_path(&self->reversed[how], spec, path);
}

void status_report_add_conflict(struct status_report *self, const struct spec *spec,
                                const char *path)
{
    AUTO_FREE char *name = name_for_user(spec, path);
    add_once(&self->conflicts, name, MAX_OTHERS);
}

void status_report_add_refused(struct status_report *self, const char *host)
{
    add_once(&self->refused, host, MAX_OTHERS);
}

void status_report_add_problem(struct status_report *self, const char *text)
{
    add_once(&self->problems, text, MAX_OTHERS);
}

void status_report_add_hint(struct status_report *self, const char *text)
{
    add_once(&self->hints, text, MAX_OTHERS);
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

void status_report_merge(struct status_report *self, const struct status_report *later)
{
    self->hits |= later->hits;
    self->stopped |= later->stopped;
    self->writes_stopped |= later->writes_stopped;
    self->unreachable |= later->unreachable;
    self->denied |= later->denied;
    self->pids_uncounted |= later->pids_uncounted;
    self->cpu += later->cpu;
    self->peak_memory = GREATER(self->peak_memory, later->peak_memory);
    self->changed_files |= later->changed_files;
    for (size_t i = 0; i < HELD_KINDS; i++)
        merge_paths(&self->held[i], &later->held[i]);
    for (size_t i = 0; i < REVERSED_KINDS; i++)
        merge_paths(&self->reversed[i], &later->reversed[i]);
    merge_paths(&self->published, &later->published);
    merge_paths(&self->removed, &later->removed);
    merge_others(&self->conflicts, &later->conflicts);
    merge_others(&self->refused, &later->refused);
    merge_others(&self->problems, &later->problems);
    merge_others(&self->hints, &later->hints);
}

void status_report_free(struct status_report *self)
{
    fields_free(FIELDS, self);
    *self = (struct status_report){0};
}

void status_report_encode(const struct status_report *self, struct buffer *payload)
{
    fields_encode(FIELDS, self, payload);
}

bool status_report_decode(struct status_report *self, struct slice payload)
{
    return fields_decode(FIELDS, self, payload);
}
