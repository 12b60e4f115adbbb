#include "sandbox/workspace/project_export.h"

#include "common/units.h"
#include "sandbox/workspace/stage.h"
#include "sandbox/workspace/undo_files.h"

#include <fcntl.h>
#include <unistd.h>

#define PROJECT "project"
/* Its one entry has the date from which changes to the real folder may not have been seen. */
#define HORIZON "horizon"

/* The user's own files are left out, also after an undo: they may be hidden from cells. */
static void list_paths(const struct held *held, struct change_index *paths)
{
    CLEANUP(versions_free_records) struct version_records records = {0};
    versions_load(held->versions, true, &records);
    for (size_t i = 0; i < held->scan.changes.count; i++)
        if (!held->scan.changes.items[i].is_log && !held->scan.changes.items[i].ignored)
            change_index_add_path(paths, held->scan.changes.items[i].path);
    for (size_t i = 0, first = 0; i < records.count; i++) {
        const struct version_record *last = &records.items[i];
        first = strcmp(records.items[first].path, last->path) != 0 ? i : first;
        if (i + 1 < records.count && !strcmp(last[1].path, last->path))
            continue;
        uint64_t stamp = versions_find_state(held_lower(held), last->path).stamp;
        uint64_t at_start = records.items[first].before.stamp;
        if (stamp == last->after.stamp &&
            (!stamp || (stamp != at_start && (!last->origin || last->origin != at_start))))
            change_index_add_path(paths, last->path);
    }
    change_index_sort(paths);
}

int project_export_write(const struct held *held, uint64_t forked, struct file_store *store,
                         struct error *error)
{
    AUTO_FREE char *place = file_store_find(store, FILE_STORE_EXPORTED);
    AUTO_CHANGE_INDEX paths = {0};
    AUTO_MANIFEST manifest = {0};
    list_paths(held, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i].path;
        if (i && !strcmp(path, paths.items[i - 1].path))
            continue;
        struct lower_entry found = lower_find(held_lower(held), path);
        struct manifest_entry *entry = manifest_add(
            &manifest, found.root, path, found.stamp ? &found.status : &(struct stat){0});
        const struct change *change = change_index_find(&held->scan.changes, path);
        bool has_conflict = change && !held->is_scratch && change->base != change->lower;
        entry->stamp = has_conflict ? FILE_VERSION_UNKNOWN : FILE_VERSION_CONSTANT;
        if (!S_ISREG(entry->mode))
            continue;
        AUTO_SOURCE source = lower_open_source(held_lower(held), path);
        int result = source.file < 0 ? -errno : file_store_add(store, entry, NULL, &source);
        if (result < 0)
            return error_set(error, "cannot copy %.200s: %s", path, strerror(-result));
    }
    struct manifest_entry horizon = {"", "", .date = forked ? forked : units_date()};
    if (manifest_save(&(struct manifest){&horizon, 1}, place, HORIZON, error) < 0)
        return -EIO;
    return manifest_save(&manifest, place, PROJECT, error);
}

static int stage_entry(const struct stage *stage, const struct file_store *source,
                       const struct manifest_entry *entry)
{
    const char *name;
    AUTO_CLOSE int parent = stage_open_parent(stage, entry->path, &name);
    if (parent < 0)
        return errno == ENOTDIR ? 0 : -1;
    if (!entry->mode)
        return transfer_make_whiteout(parent, name);
    if (S_ISDIR(entry->mode))
        return mkdirat(parent, name, (entry->mode & ACCESSPERMS) | S_IRWXU);
    if (!S_ISREG(entry->mode))
        return S_ISLNK(entry->mode) ? symlinkat(entry->link, parent, name) : 0;
    AUTO_CLOSE int contents = file_store_read(source, entry);
    AUTO_CLOSE int copy = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0 || transfer_copy(contents, copy) < 0 ||
        fchmod(copy, entry->mode & ACCESSPERMS) < 0)
        return -1;
    return futimens(copy,
                    (struct timespec[]){{.tv_nsec = UTIME_OMIT}, units_timespec(entry->date)});
}

enum way { WAY_STAGE, WAY_SKIP, WAY_CONFLICT };

static bool is_version(const struct manifest_entry *entry, const struct file_state *state)
{
    return state->stamp
               ? entry->mode && entry->size == state->size && (entry->date | 1) == (state->date | 1)
               : !entry->mode;
}

/* What somebody else has changed since the horizon stays, or is in conflict. */
static enum way judge(const struct held *held, const struct version_records *records,
                      const struct manifest_entry *entry, uint64_t horizon)
{
    struct lower_entry now = lower_find(held_lower(held), entry->path);
    const struct version_record *last = NULL;
    bool is_ours = false;
    for (const struct version_record *each = versions_find_first(records, entry->path);
         each && each < records->items + records->count && !strcmp(each->path, entry->path);
         last = each++)
        is_ours |= is_version(entry, &each->after);
    if (!entry->mode && !now.stamp)
        return WAY_SKIP;
    if (S_ISDIR(now.status.st_mode))
        return WAY_STAGE;
    bool is_overtaken =
        last ? now.stamp != last->after.stamp
             : now.stamp && !now.is_held &&
                   units_nanoseconds(now.status.st_ctim) + FILE_VERSION_DATE_LAG > horizon;
    if (is_overtaken && is_ours)
        return WAY_SKIP;
    return is_overtaken || entry->stamp == FILE_VERSION_UNKNOWN ? WAY_CONFLICT : WAY_STAGE;
}

int project_export_apply(const struct publisher *publisher, const struct file_store *source,
                         uint64_t mark, struct error *error)
{
    AUTO_FREE char *place = file_store_find(source, FILE_STORE_EXPORTED);
    AUTO_MANIFEST manifest = {0};
    AUTO_MANIFEST horizon = {0};
    AUTO_CHANGE_INDEX conflicts = {0};
    CLEANUP(versions_free_records) struct version_records records = {0};
    struct held *held = publisher->held;
    if (!manifest_load(&manifest, place, PROJECT) || !manifest_load(&horizon, place, HORIZON) ||
        !horizon.count)
        return error_set(error, "the list of the project's files is missing from %s", place);
    undo_files_take_back(publisher, 1, mark, &manifest);
    versions_load(held->versions, true, &records);
    AUTO_STAGE stage = stage_open(held->versions);
    FOR_EACH_ENTRY (&manifest) {
        enum way way = judge(held, &records, entry, horizon.items[0].date);
        if (way == WAY_CONFLICT)
            change_index_add_path(&conflicts, entry->path);
        if (way != WAY_SKIP && stage_entry(&stage, source, entry) < 0)
            return error_errno(error, "cannot copy %.200s", entry->path);
    }
    stage_flush(&stage, publisher, &conflicts, publisher->spec->forked);
    versions_commit(held->versions, held_lower(held), mark, NULL);
    return 0;
}
