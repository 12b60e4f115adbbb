#include "sandbox/workspace/project_export.h"

#include "common/units.h"
#include "sandbox/workspace/stage.h"
#include "sandbox/workspace/undo_files.h"

#include <fcntl.h>
#include <unistd.h>

#define PROJECT "project"

/* The user's own files are left out, also after an undo: they may be hidden from cells. */
static void list_paths(const struct held *held, struct change_index *paths)
{
    CLEANUP(versions_free_records) struct version_records records = {0};
    versions_load(held->versions, &records);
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

int project_export_write(const struct held *held, struct file_store *store, struct error *error)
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
        if (!S_ISREG(entry->mode))
            continue;
        AUTO_SOURCE source = lower_open_source(held_lower(held), path);
        int result = source.file < 0 ? -errno : file_store_add(store, entry, NULL, &source);
        if (result < 0)
            return error_set(error, "cannot copy %.200s: %s", path, strerror(-result));
    }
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
        return mknodat(parent, name, S_IFCHR, 0);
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

int project_export_apply(const struct publisher *publisher, const struct file_store *source,
                         uint64_t mark, struct error *error)
{
    AUTO_FREE char *place = file_store_find(source, FILE_STORE_EXPORTED);
    AUTO_MANIFEST manifest = {0};
    struct held *held = publisher->held;
    if (!manifest_load(&manifest, place, PROJECT))
        return error_set(error, "the list of the project's files is missing from %s", place);
    undo_files_take_back(publisher, 1, mark, &manifest);
    AUTO_STAGE stage = stage_open(held->versions);
    FOR_EACH_ENTRY (entry, &manifest)
        if ((entry->mode || lower_find(held_lower(held), entry->path).stamp) &&
            stage_entry(&stage, source, entry) < 0)
            return error_errno(error, "cannot copy %.200s", entry->path);
    stage_flush(&stage, publisher, publisher->spec->is_fork);
    versions_commit(held->versions, held_lower(held), mark, NULL);
    return 0;
}
