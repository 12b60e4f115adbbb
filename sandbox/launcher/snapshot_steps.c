#include "sandbox/launcher/snapshot_steps.h"

#include "common/os/path.h"
#include "sandbox/policy/state_dir.h"

#include <fcntl.h>
#include <inttypes.h>

#define SAVED_VALUES "saved"
/* A later rollback or adoption takes nothing back that a session has started with. */
#define START_MARK CHANGE_NO_UNDO

static struct file_store *open_store(struct snapshot_steps *self)
{
    AUTO_FREE char *folder = path_join(self->spec->session_dir, SESSION_DIR_SNAPSHOTS);
    if (!self->store.folder)
        self->store = file_store_open(folder);
    return &self->store;
}

static int open_saved(const struct snapshot_steps *self)
{
    return open(self->spec->saved, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void snapshot_steps_open(struct snapshot_steps *self, const struct mount_plan *plan, int shm)
{
    const struct mount_entry *end = plan->entries + plan->count;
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
    file_store_keep_only(store, &options->words);
    store->room = disk ? disk : UINT64_MAX;
    int result = own_folders_capture(&self->folders, store, name, self->spec->since, error);
    if (result < 0)
        file_store_keep_only(store, &options->words);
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

static int capture_saved(struct snapshot_steps *self, struct error *error)
{
    AUTO_FREE char *place = file_store_find(&self->store, FILE_STORE_EXPORTED);
    AUTO_CLOSE int root = open_saved(self);
    AUTO_MANIFEST captured = {0};
    if (folder_sync_capture(&self->store,
                            &(struct synced_folder){SAVED_VALUES, SPEC_SAVED, .root = root}, 0,
                            &captured, error) < 0)
        return -EIO;
    return manifest_save(&captured, place, SAVED_VALUES, error);
}

static int export(struct snapshot_steps *self, const struct step_options *options,
                  struct error *error)
{
    struct file_store *store = open_store(self);
    uint64_t disk = self->spec->limits[LIMIT_DISK];
    /* For the snapshots, the files and the saved values. */
    store->room = disk ? 2 * disk + self->spec->save : UINT64_MAX;
    int result = own_folders_capture(&self->folders, store, FILE_STORE_EXPORTED, 0, error);
    if (result == 0)
        result = workspace_export(self->workspace, store, error);
    if (result == 0 && options->subject && *self->spec->saved)
        result = capture_saved(self, error);
    for (size_t i = 0; result == 0 && i < options->words.count; i++)
        result = file_store_export(store, options->words.items[i], error);
    file_store_remove(store, FILE_STORE_EXPORTED);
    return result;
}

/* `names` are pairs, or NULL for all as they are. One that is missing only means a replay. */
static void import_saved(const struct snapshot_steps *self, const struct file_store *source,
                         char *const *names)
{
    AUTO_FREE char *place = file_store_find(source, FILE_STORE_EXPORTED);
    AUTO_CLOSE int root = open_saved(self);
    AUTO_MANIFEST saved = {0};
    manifest_load(&saved, place, SAVED_VALUES);
    for (size_t i = 0; !names && i < saved.count; i++)
        folder_sync_add_file(source, root, &saved.items[i]);
    for (; names && names[0] && names[1]; names += 2) {
        struct manifest_entry *found = manifest_find(&saved, names[0]);
        struct manifest_entry renamed = found ? *found : (struct manifest_entry){0};
        renamed.path = names[1];
        folder_sync_add_file(source, root, &renamed);
    }
}

static int import(struct snapshot_steps *self, const char *folder, char *const *saved,
                  uint64_t mark, struct error *error)
{
    AUTO_FILE_STORE source = file_store_open(folder);
    import_saved(self, &source, saved);
    if (workspace_import(self->workspace, &source, mark, error) < 0)
        return -EIO;
    return restore_own_folders(self, &source, FILE_STORE_EXPORTED, error);
}

void snapshot_steps_take(struct snapshot_steps *self, enum sandbox_step step,
                         const struct step_options *options)
{
    struct error error;
    char *const *words = options->words.items;
    int result = step == STEP_SNAPSHOT    ? take_snapshot(self, options, &error)
                 : step == STEP_ROLL_BACK ? roll_back(self, options, &error)
                 : step == STEP_EXPORT    ? export(self, options, &error)
                                       : import(self, words[0], words + 1, options->mark, &error);
    if (result < 0)
        strlist_add(&self->status->answer.failures, error.text);
}

int snapshot_steps_import_all(struct snapshot_steps *self, struct error *error)
{
    return import(self, self->spec->imported, NULL, START_MARK, error);
}

void snapshot_steps_free(struct snapshot_steps *self)
{
    own_folders_close(&self->folders);
    file_store_close(&self->store);
}
