#include "sandbox/snapshots/saved_values.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/policy/spec.h"
#include "sandbox/snapshots/folder_sync.h"

#include <fcntl.h>
#include <unistd.h>

/* Of their manifest. */
#define NAME "saved"
/* Of a value that a program has set, and whose cell names it; see python/redoubt/values.py. */
#define SET_PREFIX "value-"

static int open_folder(const char *saved)
{
    return open(saved, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static void list(const struct file_store *store, struct manifest *manifest)
{
    AUTO_FREE char *place = file_store_find(store, FILE_STORE_EXPORTED);
    manifest_load(manifest, place, NAME);
}

/* It has no folder if there are none. */
static struct file_store open_inherited(const char *saved, struct manifest *manifest)
{
    AUTO_FREE char *folder = alloc_format("%s" SAVED_VALUES_INHERITED, saved);
    if (access(folder, F_OK) < 0)
        return (struct file_store){0};
    struct file_store store = file_store_open(folder);
    list(&store, manifest);
    return store;
}

int saved_values_export(const char *saved, struct file_store *store, struct error *error)
{
    AUTO_FREE char *place = file_store_find(store, FILE_STORE_EXPORTED);
    AUTO_FREE char *kept = file_store_find(store, SAVED_VALUES_COPIES);
    AUTO_CLOSE int root = open_folder(saved);
    AUTO_MANIFEST own = {0};
    AUTO_MANIFEST all = {0};
    AUTO_MANIFEST older = {0};
    AUTO_FILE_STORE inherited = open_inherited(saved, &older);
    if (folder_sync_capture(store, &(struct synced_folder){NAME, SPEC_SAVED, .root = root}, 0, &own,
                            error) < 0 ||
        manifest_save(&own, kept, NAME, error) < 0)
        return -EIO;
    FOR_EACH_ENTRY (&own)
        manifest_copy_entry(&all, entry);
    FOR_EACH_ENTRY (&older)
        if (entry->contents && !manifest_find(&own, entry->path) &&
            file_store_share(&inherited, store, entry->contents) == 0)
            manifest_copy_entry(&all, entry);
    manifest_sort(&all);
    return manifest_save(&all, place, NAME, error);
}

uint64_t saved_values_size_of_copies(const struct file_store *store)
{
    AUTO_FREE char *kept = file_store_find(store, SAVED_VALUES_COPIES);
    AUTO_MANIFEST manifest = {0};
    uint64_t size = 0;
    manifest_load(&manifest, kept, NAME);
    FOR_EACH_ENTRY (&manifest)
        size += entry->contents ? file_store_size_of(store, entry) : 0;
    return size;
}

void saved_values_inherit(const char *saved, const struct file_store *source)
{
    AUTO_FREE char *folder = alloc_format("%s" SAVED_VALUES_INHERITED, saved);
    AUTO_MANIFEST manifest = {0};
    list(source, &manifest);
    if (!manifest.count)
        return;
    AUTO_FILE_STORE inherited = file_store_open(folder);
    AUTO_FREE char *place = file_store_find(&inherited, FILE_STORE_EXPORTED);
    FOR_EACH_ENTRY (&manifest)
        if (entry->contents)
            file_store_share(source, &inherited, entry->contents);
    manifest_save(&manifest, place, NAME, ERROR_IGNORED);
}

void saved_values_copy_inherited(const char *saved)
{
    AUTO_MANIFEST manifest = {0};
    AUTO_FILE_STORE inherited = open_inherited(saved, &manifest);
    AUTO_CLOSE int root = open_folder(saved);
    FOR_EACH_ENTRY (&manifest)
        folder_sync_add_file(&inherited, root, entry);
    if (inherited.folder)
        tree_remove(AT_FDCWD, inherited.folder);
}

void saved_values_import(const char *saved, const struct file_store *source, char *const *names)
{
    AUTO_CLOSE int root = open_folder(saved);
    AUTO_MANIFEST manifest = {0};
    list(source, &manifest);
    FOR_EACH_ENTRY (&manifest)
        if (slice_starts_with(slice_of(entry->path), SET_PREFIX) && !strchr(entry->path, '/') &&
            faccessat(root, entry->path, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            folder_sync_add_file(source, root, entry);
    for (; names[0] && names[1]; names += 2) {
        const struct manifest_entry *found = manifest_find(&manifest, names[0]);
        struct manifest_entry renamed = found ? *found : (struct manifest_entry){0};
        renamed.path = names[1];
        folder_sync_add_file(source, root, &renamed);
    }
}
