#include "sandbox/layers/rewrites.h"

#include "common/os/path.h"
#include "common/units.h"
#include "sandbox/layers/datafiles.h"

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
    return change->kind == CHANGE_DELETION && (change->lower != change->base || !change->lower);
}

/*
 * Lists those that have a new part, with the date of the first as `since`. They are
 * CHANGE_CONFLICT if an old part has changed beneath, and a database always is, since its log can
 * appear.
 */
static void list_datasets(const struct change_index *changes, struct change_index *datasets)
{
    AUTO_CHANGE_INDEX all = {0};
    for (const struct change *each = changes->items; each < changes->items + changes->count;
         each++) {
        char *dataset = each->kind == CHANGE_FILE || is_overtaken(each) ? find_dataset(each) : NULL;
        if (dataset)
            change_index_add(
                &all,
                (struct change){.path = dataset,
                                .state = is_overtaken(each) || !strcmp(dataset, each->path)
                                             ? CHANGE_CONFLICT
                                             : CHANGE_HELD,
                                .since = each->kind == CHANGE_FILE ? each->since : UINT64_MAX});
    }
    change_index_sort(&all);
    struct change *last = NULL;
    for (const struct change *each = all.items; each < all.items + all.count; each++) {
        if (!last || strcmp(last->path, each->path) != 0) {
            last = change_index_add_path(datasets, each->path);
            last->since = UINT64_MAX;
        }
        last->since = LESSER(last->since, each->since);
        last->state = GREATER(last->state, each->state);
    }
}

static bool make_whiteout(const struct scan *scan, int model, const char *path)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_make_way(model, scan->upper, path) < 0
                                ? -1
                                : transfer_open_parent(scan->upper, path, &name);
    return parent >= 0 && transfer_make_whiteout(parent, name) == 0;
}

static void cover_part(struct scan *scan, const char *path, const struct lower_entry *lower,
                       struct change_index *added)
{
    struct change *known = change_index_find(&scan->changes, path);
    bool is_covered = known && !known->implied && known->base == FILE_VERSION_UNKNOWN &&
                      known->since >= known->lower_date;
    if (known && (!is_overtaken(known) || known->state == CHANGE_SETTLED || is_covered))
        return;
    if ((!known || known->implied) && !make_whiteout(scan, lower->root, path))
        return;
    struct change *deletion = known ? known : change_index_add_path(added, path);
    deletion->kind = CHANGE_DELETION;
    deletion->upper = FILE_VERSION_CONSTANT;
    deletion->base = FILE_VERSION_UNKNOWN;
    deletion->since = units_date();
    deletion->implied = false;
    scan->altered = true;
}

static void cover(struct scan *scan, const struct change *dataset, const char *path,
                  struct change_index *added)
{
    struct lower_entry lower = lower_find(scan->lower, path);
    const struct change *known = change_index_find(&scan->changes, path);
    bool is_entered = S_ISDIR(lower.status.st_mode) && (!known || known->kind == CHANGE_FOLDER);
    bool is_partition = S_ISDIR(lower.status.st_mode) && strchr(basename(path), '=');
    AUTO_FREE char *its = !is_entered && (is_partition || datafiles_is_part(path))
                              ? datafiles_find_dataset(path, NULL, "")
                              : NULL;
    if (its && !strcmp(its, dataset->path) &&
        units_nanoseconds(lower.status.st_ctim) > dataset->since)
        cover_part(scan, path, &lower, added);
    if (*path && !(is_entered && (is_partition || path_within(dataset->path, path))))
        return;
    AUTO_LOWER folder = lower_open_folder(scan->lower, path);
    AUTO_STRLIST names = {0};
    lower_list(folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *child = path_join(path, names.items[i]);
        cover(scan, dataset, child, added);
    }
}

void rewrites_keep_apart(struct scan *scan)
{
    AUTO_CHANGE_INDEX datasets = {0};
    AUTO_CHANGE_INDEX added = {0};
    list_datasets(&scan->changes, &datasets);
    for (const struct change *each = datasets.items; each < datasets.items + datasets.count;
         each++) {
        const struct change *database = change_index_find(&scan->changes, each->path);
        AUTO_FREE char *top = database && database->kind == CHANGE_FILE
                                  ? alloc_format("%s" DATAFILES_LOG, each->path)
                              : strchr(each->path, '*') ? path_parent(each->path)
                                                        : alloc_string(each->path);
        if (each->state == CHANGE_CONFLICT && each->since != UINT64_MAX)
            cover(scan, each, top, &added);
    }
    for (size_t i = 0; i < added.count; i++) {
        struct change deletion = added.items[i];
        deletion.path = alloc_string(deletion.path);
        change_index_add(&scan->changes, deletion);
    }
    if (added.count) {
        change_index_sort(&scan->changes);
        scan_repeat(scan);
    }
}
