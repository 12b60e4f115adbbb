#include "sandbox/launcher/snapshot_steps.h"

#include "common/os/idmap.h"
#include "common/os/path.h"
#include "sandbox/policy/state_dir.h"
#include "sandbox/snapshots/dump_file.h"
#include "sandbox/snapshots/saved_values.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

/* Besides --memory, for the code and data of libraries that cells have installed. */
#define DUMP_ALLOWANCE (256 * MIB)
/* A later rollback or adoption takes nothing back that a session has started with. */
#define START_MARK CHANGE_NO_UNDO

static struct file_store *open_store(struct snapshot_steps *self)
{
    AUTO_FREE char *folder = path_join(self->spec->session_dir, SESSION_DIR_SNAPSHOTS);
    if (!self->store.folder)
        self->store = file_store_open(folder);
    return &self->store;
}

static char *find_base(const struct snapshot_steps *self)
{
    return path_join(self->spec->session_dir, SESSION_DIR_BASE);
}

/* No worker of a later sandbox maps it. */
static void remove_base(const struct snapshot_steps *self)
{
    AUTO_FREE char *base = find_base(self);
    unlink(base);
}

void snapshot_steps_open(struct snapshot_steps *self, const struct mount_plan *plan, int shm)
{
    const struct mount_entry *end = plan->entries + plan->count;
    remove_base(self);
    own_folders_open(&self->folders, self->spec, shm, !self->spec->restarted);
    for (size_t i = 0; i < self->folders.count; i++) {
        struct own_folder *folder = &self->folders.items[i];
        for (const struct mount_entry *entry = plan->entries; entry < end; entry++)
            if (entry->kind == MOUNT_PRIVATE && !strcmp(entry->source, folder->stored))
                folder->synced.shown = entry->target;
        for (const struct mount_entry *entry = plan->entries; entry < end; entry++)
            if (path_within(entry->target, folder->synced.shown))
                strlist_add(&folder->synced.mounted,
                            path_beneath(entry->target, folder->synced.shown));
    }
}

static int take_snapshot(struct snapshot_steps *self, const struct step_options *options,
                         struct error *error)
{
    struct file_store *store = open_store(self);
    AUTO_FREE char *name = alloc_format("%" PRIu64, options->mark);
    uint64_t disk = self->spec->limits[LIMIT_DISK];
    workspace_flush(self->workspace, PUBLISH_ALL, 0);
    workspace_refresh(self->workspace, options->mark);
    AUTO_STRLIST kept = {0};
    strlist_extend(&kept, &options->words);
    strlist_add(&kept, SAVED_VALUES_COPIES);
    file_store_keep_only(store, &kept);
    store->room = disk ? disk + saved_values_size_of_copies(store) : UINT64_MAX;
    int result = own_folders_capture(&self->folders, store, name, self->spec->since, error);
    if (result < 0)
        file_store_keep_only(store, &kept);
    return result;
}

static int restore_own_folders(struct snapshot_steps *self, const struct file_store *source,
                               const char *snapshot, struct error *error)
{
    AUTO_STRLIST failed = {0};
    AUTO_STRLIST shared = {0};
    own_folders_restore(&self->folders, open_store(self), source, snapshot, &failed, &shared);
    for (size_t i = 0; i < shared.count; i++) {
        AUTO_FREE char *hint = alloc_format(
            "%s stays as it is, since another session has used it meanwhile.", shared.items[i]);
        status_report_add_hint(self->status, hint);
    }
    if (failed.count > 1)
        return error_set(error, "%.200s and %zu more could not be set back", failed.items[0],
                         failed.count - 1);
    return failed.count ? error_set(error, "%.200s could not be set back", failed.items[0]) : 0;
}

static int roll_back(struct snapshot_steps *self, const struct step_options *options,
                     struct error *error)
{
    AUTO_FREE char *name = alloc_format("%" PRIu64, options->subject);
    const struct path_list *gone = &self->status->reversed[REVERSED_GONE];
    workspace_reverse(self->workspace, STEP_ROLL_BACK, options);
    if (restore_own_folders(self, open_store(self), options->subject ? name : NULL, error) < 0)
        return -EIO;
    return gone->count ? error_set(error, "the old version of %.200s is no longer kept",
                                   gone->paths.items[0])
                       : 0;
}

static char *find_versions(const struct snapshot_steps *self)
{
    return alloc_format("%s/" SESSION_DIR_VERSIONS "/" DUMP_VERSIONS, self->spec->session_dir);
}

static int open_versions(const struct snapshot_steps *self)
{
    AUTO_FREE char *path = find_versions(self);
    return open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* The copies of the open files that go with a dump. */
static int export_versions(struct snapshot_steps *self, int versions, struct error *error)
{
    AUTO_FREE char *place = file_store_find(&self->store, FILE_STORE_EXPORTED);
    struct synced_folder folder = {SESSION_DIR_VERSIONS, SPEC_VERSIONS, .root = versions};
    AUTO_MANIFEST captured = {0};
    if (folder_sync_capture(&self->store, &folder, 0, &captured, error) < 0)
        return -EIO;
    return manifest_save(&captured, place, SESSION_DIR_VERSIONS, error);
}

static void import_versions(const struct snapshot_steps *self, const struct file_store *source)
{
    AUTO_FREE char *place = file_store_find(source, FILE_STORE_EXPORTED);
    AUTO_FREE char *folder = find_versions(self);
    AUTO_MANIFEST copies = {0};
    if (!manifest_load(&copies, place, SESSION_DIR_VERSIONS) ||
        idmap_make_folder(folder, 0700, ERROR_IGNORED) < 0)
        return;
    AUTO_CLOSE int root = open_versions(self);
    FOR_EACH_ENTRY (&copies)
        folder_sync_add_file(source, root, entry);
}

static int export(struct snapshot_steps *self, const struct step_options *options,
                  struct error *error)
{
    const struct spec *spec = self->spec;
    struct file_store *store = open_store(self);
    uint64_t disk = spec->limits[LIMIT_DISK];
    uint64_t memory = spec->limits[LIMIT_MEMORY];
    AUTO_CLOSE int versions = options->subject == EXPORT_WITH_DUMP ? open_versions(self) : -1;
    /* For the snapshots and the files, and for the saved values of this export and the last. */
    store->room = disk ? 2 * (disk + spec->save) : UINT64_MAX;
    int result = own_folders_capture(&self->folders, store, FILE_STORE_EXPORTED, 0, error);
    if (result == 0)
        result = workspace_export(self->workspace, store, error);
    if (result == 0 && options->subject != EXPORT_FILES && *spec->saved)
        result = saved_values_export(spec->saved, store, error);
    if (result == 0 && versions >= 0)
        result = export_versions(self, versions, error);
    for (size_t i = 0; result == 0 && i < options->words.count; i++)
        result = file_store_export(store, options->words.items[i], error);
    AUTO_FREE char *base = find_base(self);
    if (result == 0 && versions >= 0)
        dump_file_receive(versions, &options->words, base,
                          memory ? memory + DUMP_ALLOWANCE : UINT64_MAX);
    file_store_remove(store, FILE_STORE_EXPORTED);
    return result;
}

static int import_files(struct snapshot_steps *self, const struct file_store *source, uint64_t mark,
                        struct error *error)
{
    if (workspace_import(self->workspace, source, mark, error) < 0)
        return -EIO;
    return restore_own_folders(self, source, FILE_STORE_EXPORTED, error);
}

static int import(struct snapshot_steps *self, const struct step_options *options,
                  struct error *error)
{
    AUTO_FILE_STORE source = file_store_open(options->words.items[0]);
    saved_values_import(self->spec->saved, &source, options->words.items + 1);
    return import_files(self, &source, options->mark, error);
}

void snapshot_steps_take(struct snapshot_steps *self, enum sandbox_step step,
                         const struct step_options *options)
{
    struct error error;
    int result = step == STEP_SNAPSHOT    ? take_snapshot(self, options, &error)
                 : step == STEP_ROLL_BACK ? roll_back(self, options, &error)
                 : step == STEP_EXPORT    ? export(self, options, &error)
                                          : import(self, options, &error);
    if (result < 0)
        strlist_add(&self->status->answer.failures, error.text);
}

int snapshot_steps_import_all(struct snapshot_steps *self, struct error *error)
{
    AUTO_FILE_STORE source = file_store_open(self->spec->imported);
    saved_values_inherit(self->spec->saved, &source);
    import_versions(self, &source);
    int result = import_files(self, &source, START_MARK, error);
    AUTO_FREE char *base = find_base(self);
    dump_file_keep_base(source.folder, base);
    return result;
}

void snapshot_steps_free(struct snapshot_steps *self)
{
    if (self->spec && *self->spec->imported)
        remove_base(self);
    own_folders_close(&self->folders);
    file_store_close(&self->store);
}
