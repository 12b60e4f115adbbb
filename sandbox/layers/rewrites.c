#include "sandbox/layers/rewrites.h"

#include "common/os/path.h"
#include "common/units.h"
#include "sandbox/layers/datafiles.h"

#include <string.h>

static char *find_dataset(const struct change *change)
{
    bool is_partition = change->kind == CHANGE_DELETION && strchr(basename(change->path), '=');
    return change->state != CHANGE_SETTLED && change->kind != CHANGE_FOLDER &&
                   (is_partition || datafiles_is_part(change->path))
               ? datafiles_find_dataset(change->path, NULL, "")
               : NULL;
}

/* What it deletes has been changed or deleted beneath as well. */
static bool is_overtaken(const struct change *change)
{
    return change->kind == CHANGE_DELETION && (change->outer != change->base || !change->outer);
}

/*
 * Lists those that have a new part, with the date of the first as `since`. They are
 * CHANGE_CONTESTED if an old part has changed beneath, and a database always is, since its log can
 * appear.
 */
static void list_datasets(const struct ledger *changes, struct ledger *datasets)
{
    AUTO_LEDGER struct ledger all = {0};
    for (const struct change *each = changes->items; each < changes->items + changes->count;
         each++) {
        char *dataset = each->kind == CHANGE_FILE || is_overtaken(each) ? find_dataset(each) : NULL;
        if (dataset)
            ledger_add(&all, (struct change){
                                 .path = dataset,
                                 .state = is_overtaken(each) || !strcmp(dataset, each->path)
                                              ? CHANGE_CONTESTED
                                              : CHANGE_HELD,
                                 .since = each->kind == CHANGE_FILE ? each->since : UINT64_MAX});
    }
    ledger_sort(&all);
    struct change *last = NULL;
    for (const struct change *each = all.items; each < all.items + all.count; each++) {
        if (!last || strcmp(last->path, each->path) != 0) {
            last = ledger_add_path(datasets, each->path);
            last->since = UINT64_MAX;
        }
        last->since = LESSER(last->since, each->since);
        last->state = GREATER(last->state, each->state);
    }
}

static bool make_whiteout(const struct survey *survey, int model, const char *path)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_make_way(model, survey->upper, path) < 0
                                ? -1
                                : transfer_open_parent(survey->upper, path, &name);
    return parent >= 0 && mknodat(parent, name, S_IFCHR, 0) == 0;
}

static void cover_part(struct survey *survey, const char *path, const struct lower_entry *outer,
                       struct ledger *added)
{
    struct change *known = ledger_find(&survey->changes, path);
    bool is_covered = known && !known->implied && known->base == STAMP_UNKNOWN &&
                      known->since >= known->outer_date;
    if (known && (!is_overtaken(known) || known->state == CHANGE_SETTLED || is_covered))
        return;
    if ((!known || known->implied) && !make_whiteout(survey, outer->root, path))
        return;
    struct change *deletion = known ? known : ledger_add_path(added, path);
    deletion->kind = CHANGE_DELETION;
    deletion->inner = STAMP_CONSTANT;
    deletion->base = STAMP_UNKNOWN;
    deletion->since = units_date();
    deletion->implied = false;
    survey->altered = true;
}

static void cover(struct survey *survey, const struct change *dataset, const char *path,
                  struct ledger *added)
{
    struct lower_entry outer = lower_find(survey->lower, path);
    const struct change *known = ledger_find(&survey->changes, path);
    bool is_entered = S_ISDIR(outer.status.st_mode) && (!known || known->kind == CHANGE_FOLDER);
    bool is_partition = S_ISDIR(outer.status.st_mode) && strchr(basename(path), '=');
    AUTO_FREE char *its = !is_entered && (is_partition || datafiles_is_part(path))
                              ? datafiles_find_dataset(path, NULL, "")
                              : NULL;
    if (its && !strcmp(its, dataset->path) &&
        units_nanoseconds(outer.status.st_ctim) > dataset->since)
        cover_part(survey, path, &outer, added);
    if (*path && !(is_entered && (is_partition || path_within(dataset->path, path))))
        return;
    AUTO_LOWER struct lower folder = lower_open_folder(survey->lower, path);
    AUTO_STRLIST struct strlist names = {0};
    lower_list(folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *inner = path_join(path, names.items[i]);
        cover(survey, dataset, inner, added);
    }
}

void rewrites_keep_apart(struct survey *survey)
{
    AUTO_LEDGER struct ledger datasets = {0};
    AUTO_LEDGER struct ledger added = {0};
    list_datasets(&survey->changes, &datasets);
    for (const struct change *each = datasets.items; each < datasets.items + datasets.count;
         each++) {
        const struct change *database = ledger_find(&survey->changes, each->path);
        AUTO_FREE char *top = database && database->kind == CHANGE_FILE
                                  ? alloc_format("%s" DATAFILES_LOG, each->path)
                              : strchr(each->path, '*') ? path_parent(each->path)
                                                        : alloc_string(each->path);
        if (each->state == CHANGE_CONTESTED && each->since != UINT64_MAX)
            cover(survey, each, top, &added);
    }
    for (size_t i = 0; i < added.count; i++) {
        struct change deletion = added.items[i];
        deletion.path = alloc_string(deletion.path);
        ledger_add(&survey->changes, deletion);
    }
    if (added.count) {
        ledger_sort(&survey->changes);
        survey_repeat(survey);
    }
}
