#include "sandbox/snapshots/file_store.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "common/units.h"
#include "sandbox/layers/transfer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define CONTENTS "contents"
/* What a file counts for at least. */
#define ENTRY_SIZE (4 * KIB)
/* Of the host's free space. */
#define RESERVE (256 * MIB)
/* Copying a file passes over its holes, and comparing it does not. */
#define MAX_COMPARED_HOLES (256 * MIB)

struct name {
    char text[17];
};

static struct name name_of(uint64_t contents)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64, contents);
    return name;
}

struct file_store file_store_open(const char *folder)
{
    AUTO_FREE char *contents = path_join(folder, CONTENTS);
    path_make_folders(contents, 0700, ERROR_IGNORED);
    chmod(contents, 0711);
    return (struct file_store){alloc_string(folder), open(contents, O_PATH | O_CLOEXEC), UINT64_MAX,
                               UINT64_MAX};
}

void file_store_close(struct file_store *self)
{
    if (self->folder)
        alloc_close_at(&self->contents);
    alloc_free_at(&self->folder);
}

char *file_store_find(const struct file_store *self, const char *snapshot)
{
    return path_join(self->folder, snapshot);
}

int file_store_read(const struct file_store *self, const struct manifest_entry *entry)
{
    return openat(self->contents, name_of(entry->contents).text, O_RDONLY | O_CLOEXEC);
}

bool file_store_reuse(const struct file_store *self, struct manifest_entry *entry,
                      const struct manifest_entry *earlier)
{
    if (earlier && entry->stamp == earlier->stamp && entry->stamp != FILE_VERSION_UNKNOWN &&
        faccessat(self->contents, name_of(earlier->contents).text, F_OK, 0) == 0)
        entry->contents = earlier->contents;
    return entry->contents;
}

static uint64_t size_of(const struct stat *status)
{
    return GREATER((uint64_t)status->st_blocks * S_BLKSIZE, ENTRY_SIZE);
}

uint64_t file_store_size_of(const struct file_store *self, const struct manifest_entry *entry)
{
    struct stat status;
    return fstatat(self->contents, name_of(entry->contents).text, &status, 0) == 0
               ? size_of(&status)
               : 0;
}

bool file_store_has_same(const struct file_store *self, const struct manifest_entry *entry,
                         int file)
{
    AUTO_CLOSE int contents = file_store_read(self, entry);
    struct stat status;
    return fstat(contents, &status) == 0 &&
           (uint64_t)status.st_size <= size_of(&status) + MAX_COMPARED_HOLES &&
           transfer_is_same(contents, file);
}

static bool count(void *context, const struct tree_entry *entry)
{
    *(uint64_t *)context += size_of(&entry->status);
    return true;
}

static int create(const struct file_store *self, uint64_t contents)
{
    AUTO_CLOSE int file = openat(self->contents, name_of(contents).text,
                                 O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file < 0 || fchmod(file, 0444) < 0 ? -1 : take_fd(&file);
}

uint64_t file_store_host_room(int file)
{
    struct statvfs host;
    if (fstatvfs(file, &host) < 0 || !host.f_blocks)
        return UINT64_MAX;
    return GREATER(host.f_bavail * host.f_frsize, RESERVE) - RESERVE;
}

static int make_room(struct file_store *self, int file)
{
    struct stat status;
    if (self->used == UINT64_MAX) {
        self->used = 0;
        tree_walk(AT_FDCWD, self->folder, false, count, &self->used);
    }
    if (fstat(file, &status) < 0)
        return -errno;
    if (self->used + size_of(&status) > self->room)
        return -EDQUOT;
    if (file_store_host_room(self->contents) < size_of(&status))
        return -ENOSPC;
    self->used += size_of(&status);
    return 0;
}

int file_store_add(struct file_store *self, struct manifest_entry *entry,
                   const struct manifest_entry *earlier, const struct source *source)
{
    bool has_logs = source->wal >= 0 || source->journal >= 0;
    if (earlier && !has_logs && file_store_has_same(self, earlier, source->file)) {
        entry->contents = earlier->contents;
        return 0;
    }
    int result = make_room(self, source->file);
    if (result < 0)
        return result;
    if (getrandom(&entry->contents, sizeof entry->contents, 0) < 0)
        return -errno;
    AUTO_CLOSE int copy = create(self, entry->contents);
    return copy < 0 ||
                   (has_logs ? transfer_fill(source, copy) : transfer_copy(source->file, copy)) < 0
               ? -errno
               : 0;
}

/* Adds the name of each of its contents. */
static void list_contents(const struct file_store *self, const char *snapshot,
                          struct change_index *names)
{
    AUTO_FREE char *folder = file_store_find(self, snapshot);
    AUTO_STRLIST manifests = path_list(AT_FDCWD, folder);
    for (size_t i = 0; i < manifests.count; i++) {
        AUTO_MANIFEST manifest = {0};
        manifest_load(&manifest, folder, manifests.items[i]);
        FOR_EACH_ENTRY (&manifest)
            if (entry->contents)
                change_index_add_path(names, name_of(entry->contents).text);
    }
}

static bool is_snapshot(const char *name)
{
    return !slice_is_among(slice_of(name), CONTENTS " " FILE_STORE_LATEST);
}

void file_store_keep_only(struct file_store *self, const struct strlist *snapshots)
{
    AUTO_STRLIST all = path_list(AT_FDCWD, self->folder);
    AUTO_CHANGE_INDEX used = {0};
    bool any = false;
    for (size_t i = 0; i < all.count; i++) {
        AUTO_FREE char *folder = file_store_find(self, all.items[i]);
        if (strlist_contains(snapshots, all.items[i]) || !is_snapshot(all.items[i]))
            continue;
        tree_remove(AT_FDCWD, folder);
        any = true;
    }
    if (!any)
        return;
    for (size_t i = 0; i < snapshots->count; i++)
        list_contents(self, snapshots->items[i], &used);
    change_index_sort(&used);
    AUTO_STRLIST contents = path_list(self->contents, ".");
    for (size_t i = 0; i < contents.count; i++)
        if (!change_index_find(&used, contents.items[i]))
            unlinkat(self->contents, contents.items[i], 0);
    self->used = UINT64_MAX;
}

void file_store_remove(struct file_store *self, const char *snapshot)
{
    AUTO_STRLIST all = path_list(AT_FDCWD, self->folder);
    AUTO_STRLIST others = {0};
    for (size_t i = 0; i < all.count; i++)
        if (is_snapshot(all.items[i]) && strcmp(all.items[i], snapshot) != 0)
            strlist_add(&others, all.items[i]);
    file_store_keep_only(self, &others);
}

int file_store_share(const struct file_store *self, const struct file_store *other,
                     uint64_t contents)
{
    struct name name = name_of(contents);
    if (linkat(self->contents, name.text, other->contents, name.text, 0) == 0 || errno == EEXIST)
        return 0;
    AUTO_CLOSE int file = openat(self->contents, name.text, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int copy = create(other, contents);
    return copy < 0 ? (errno == EEXIST ? 0 : -1) : transfer_copy(file, copy);
}

int file_store_export(const struct file_store *self, const char *folder, struct error *error)
{
    tree_remove(AT_FDCWD, folder);
    AUTO_FILE_STORE other = file_store_open(folder);
    AUTO_FREE char *from = file_store_find(self, FILE_STORE_EXPORTED);
    AUTO_FREE char *to = file_store_find(&other, FILE_STORE_EXPORTED);
    AUTO_STRLIST names = path_list(AT_FDCWD, from);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_MANIFEST manifest = {0};
        manifest_load(&manifest, from, names.items[i]);
        FOR_EACH_ENTRY (&manifest)
            if (entry->contents && file_store_share(self, &other, entry->contents) < 0)
                return error_errno(error, "cannot copy %.200s to %s", entry->path, folder);
        if (manifest_save(&manifest, to, names.items[i], error) < 0)
            return -EIO;
    }
    return 0;
}
