#include "sandbox/snapshots/folder_sync.h"

#include "common/buffer.h"
#include "common/os/idmap.h"
#include "common/os/path.h"
#include "common/os/tree.h"
#include "common/units.h"
#include "sandbox/layers/transfer.h"

#include <fcntl.h>
#include <unistd.h>

#define LARGE_SIZE (16 * MIB)
#define KEPT_MODE (ACCESSPERMS | S_ISVTX)

/* Capturing */

static bool is_large_and_old(const struct synced_folder *folder, const struct manifest_entry *entry,
                             uint64_t since)
{
    struct stat status;
    return entry->size > LARGE_SIZE && transfer_stat(folder->root, entry->path, &status) &&
           units_nanoseconds(status.st_ctim) < since;
}

static int capture_file(struct file_store *store, const struct synced_folder *folder,
                        struct manifest_entry *entry, const struct manifest_entry *earlier)
{
    AUTO_SOURCE source = {transfer_open(folder->root, entry->path, O_RDONLY), -1, -1};
    /* It is closed to its owner, or has just gone. */
    if (source.file < 0)
        return errno == EACCES || errno == ENOENT ? 0 : -errno;
    /* A write to a mapping sets the date only if the page was clean. */
    if (transfer_is_being_written(folder->root, entry->path))
        entry->stamp = FILE_VERSION_UNKNOWN;
    return file_store_add(store, entry, earlier, &source);
}

int folder_sync_capture(struct file_store *store, const struct synced_folder *folder,
                        uint64_t since, struct manifest *captured, struct error *error)
{
    AUTO_FREE char *place = file_store_find(store, FILE_STORE_LATEST);
    AUTO_MANIFEST latest = {0};
    manifest_load(&latest, place, folder->name);
    int result = manifest_scan(captured, folder->root);
    if (result == -ELOOP)
        return error_set(error, "%s has folders that are nested more than %d deep", folder->shown,
                         TREE_MAX_DEPTH);
    if (result < 0)
        return error_set(error, "cannot read %s: %s", folder->shown, strerror(-result));
    FOR_EACH_ENTRY (captured) {
        const struct manifest_entry *earlier = manifest_find(&latest, entry->path);
        if (!S_ISREG(entry->mode) || file_store_reuse(store, entry, earlier) ||
            is_large_and_old(folder, entry, since))
            continue;
        result = capture_file(store, folder, entry, earlier);
        if (result == -EDQUOT)
            return error_set(error,
                             "with %s/%.200s, the copies of files would pass %s (see --disk)",
                             folder->shown, entry->path, units_size(store->room).text);
        if (result < 0)
            return error_set(error, "cannot copy %s/%.200s: %s", folder->shown, entry->path,
                             strerror(-result));
    }
    return manifest_save(captured, place, folder->name, error);
}

/* Restoring */

static bool has_same_kind(const struct manifest_entry *one, const struct manifest_entry *other)
{
    return other && (one->mode & S_IFMT) == (other->mode & S_IFMT) &&
           !strcmp(one->link, other->link);
}

/* Linux takes a mount away if another namespace removes its place. */
static bool leads_to_mount(const struct synced_folder *folder, const char *path)
{
    for (size_t i = 0; i < folder->mounted.count; i++)
        if (path_within(folder->mounted.items[i], path))
            return true;
    return false;
}

static void remove_others(const struct synced_folder *folder, const struct manifest *found,
                          const struct manifest *wanted)
{
    FOR_EACH_ENTRY (found) {
        bool stays = has_same_kind(entry, manifest_find(wanted, entry->path));
        if ((stays && (!S_ISDIR(entry->mode) || (entry->mode & S_IRWXU) == S_IRWXU)) ||
            leads_to_mount(folder, entry->path))
            continue;
        const char *name;
        AUTO_CLOSE int parent = transfer_open_parent(folder->root, entry->path, &name);
        if (parent >= 0 && (!stays || fchmodat(parent, name, (entry->mode & KEPT_MODE) | S_IRWXU,
                                               AT_SYMLINK_NOFOLLOW) < 0))
            tree_remove(parent, name);
    }
}

static int set_mode_and_date(int parent, const char *name, const struct manifest_entry *entry)
{
    struct stat status;
    struct timespec dates[] = {{.tv_nsec = UTIME_OMIT}, units_timespec(entry->date)};
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        ((status.st_mode & KEPT_MODE) != (entry->mode & KEPT_MODE) &&
         fchmodat(parent, name, entry->mode & KEPT_MODE, AT_SYMLINK_NOFOLLOW) < 0))
        return -1;
    return units_nanoseconds(status.st_mtim) == entry->date
               ? 0
               : utimensat(parent, name, dates, AT_SYMLINK_NOFOLLOW);
}

/* `found` is what is there now, or NULL. */
static int write_file(const struct file_store *source, int parent, const char *name,
                      const struct manifest_entry *entry, const struct manifest_entry *found)
{
    AUTO_CLOSE int contents = file_store_read(source, entry);
    AUTO_CLOSE int old = found ? transfer_open(parent, name, O_RDONLY) : -1;
    if (contents < 0)
        return -1;
    if (old >= 0 && file_store_has_same(source, entry, old))
        return 0;
    AUTO_CLOSE int file =
        found && found->inode == entry->inode ? transfer_open(parent, name, O_WRONLY) : -1;
    if (file < 0 && (unlinkat(parent, name, 0) == 0 || errno == ENOENT))
        file = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file < 0 ? -1 : transfer_copy(contents, file);
}

static int make_entry(const struct file_store *source, int root, const struct manifest_entry *entry,
                      const struct manifest_entry *found)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(root, entry->path, &name);
    if (S_ISREG(entry->mode))
        return write_file(source, parent, name, entry, found) < 0
                   ? -1
                   : set_mode_and_date(parent, name, entry);
    if (S_ISDIR(entry->mode))
        return mkdirat(parent, name, S_IRWXU);
    if (S_ISLNK(entry->mode))
        return symlinkat(entry->link, parent, name);
    /* A socket is of no use without whoever had bound it. */
    return S_ISFIFO(entry->mode) ? mkfifoat(parent, name, entry->mode & KEPT_MODE) : 0;
}

static bool is_unchanged(const struct manifest_entry *entry, const struct manifest_entry *found,
                         const struct manifest_entry *latest)
{
    if (!found || !S_ISREG(entry->mode))
        return found;
    if (!entry->contents)
        return found->inode == entry->inode && found->size == entry->size &&
               found->date == entry->date;
    return latest && found->stamp != FILE_VERSION_UNKNOWN && found->stamp == latest->stamp &&
           latest->contents == entry->contents && found->mode == entry->mode &&
           found->date == entry->date;
}

/* Last, since changes within a folder set its date. */
static void finish_folders(int root, const struct manifest *wanted)
{
    for (size_t i = wanted->count; i-- > 0;) {
        const char *name;
        AUTO_CLOSE int parent = S_ISDIR(wanted->items[i].mode)
                                    ? transfer_open_parent(root, wanted->items[i].path, &name)
                                    : -1;
        if (parent >= 0)
            set_mode_and_date(parent, name, &wanted->items[i]);
    }
}

/* One that has just been compared or written keeps its stamp, unless that may not show a change. */
static void note_latest(int root, const struct manifest_entry *entry, struct manifest *latest)
{
    struct stat status;
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(root, entry->path, &name);
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    struct manifest_entry *noted = manifest_add(latest, root, entry->path, &status);
    noted->contents = entry->contents;
    if (noted->stamp != FILE_VERSION_UNKNOWN && transfer_is_being_written(parent, name))
        noted->stamp = FILE_VERSION_UNKNOWN;
}

void folder_sync_restore(const struct file_store *store, const struct file_store *source,
                         const struct synced_folder *folder, const struct manifest *wanted,
                         struct strlist *failed)
{
    AUTO_FREE char *place = file_store_find(store, FILE_STORE_LATEST);
    AUTO_MANIFEST before = {0};
    AUTO_MANIFEST found = {0};
    AUTO_MANIFEST after = {0};
    manifest_load(&before, place, folder->name);
    manifest_scan(&found, folder->root);
    idmap_act_as_sandbox(true);
    remove_others(folder, &found, wanted);
    FOR_EACH_ENTRY (wanted) {
        const struct manifest_entry *there = manifest_find(&found, entry->path);
        struct manifest_entry *latest = manifest_find(&before, entry->path);
        if (there && leads_to_mount(folder, entry->path))
            continue;
        there = has_same_kind(entry, there) ? there : NULL;
        bool stays = is_unchanged(entry, there, latest);
        if (stays && latest)
            manifest_copy_entry(&after, latest);
        else if (!stays && make_entry(source, folder->root, entry, there) < 0)
            strlist_adopt(failed, alloc_format("%s/%s", folder->shown, entry->path));
        else if (entry->contents)
            note_latest(folder->root, entry, &after);
    }
    finish_folders(folder->root, wanted);
    idmap_act_as_sandbox(false);
    manifest_save(&after, place, folder->name, ERROR_IGNORED);
}

int folder_sync_add_file(const struct file_store *source, int root,
                         const struct manifest_entry *entry)
{
    idmap_act_as_sandbox(true);
    int result = make_entry(source, root, entry, NULL);
    idmap_act_as_sandbox(false);
    return result;
}
