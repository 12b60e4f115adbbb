#include "sandbox/workspace/copy_up.h"

#include "common/os/path.h"
#include "sandbox/layers/attributes.h"
#include "sandbox/layers/held.h"
#include "sandbox/policy/masked_paths.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* For real files, these bound the delay before a cell, and at the start. */
#define MAX_BYTES (256 * MIB)
#define MAX_NAMES 10000
#define MAX_FOLDERS 500

struct copy_up {
    struct scan *scan;
    const struct spec *spec;
    uint64_t bytes, names;
    struct change_index added;
    bool incomplete;
};

/* A copy must not give the sandbox what it could not have read itself. */
static bool is_visible(const struct scan *scan, const struct spec *spec, const char *relative,
                       const struct lower_entry *lower)
{
    AUTO_FREE char *path = path_join(spec->project, relative);
    struct stat folder;
    if (lower->is_held || !lower->stamp)
        return !masked_paths_is_mounted_over(spec, path);
    return !masked_paths_covers(spec, path) && fstat(scan->lower.real, &folder) == 0 &&
           (geteuid() != 0 || lower->status.st_uid == folder.st_uid);
}

/* The file that is checked is the one that is read. */
static struct source open_lower(const struct scan *scan, const struct spec *spec, const char *path)
{
    struct lower_entry lower = lower_find(scan->lower, path);
    struct source source = {transfer_open(lower.root, path, O_RDONLY), -1, -1};
    if (fstat(source.file, &lower.status) < 0 || !is_visible(scan, spec, path, &lower))
        source_close(&source);
    return source;
}

bool copy_up_update(struct scan *scan, const struct spec *spec, struct change *change)
{
    AUTO_SOURCE lower = open_lower(scan, spec, change->path);
    AUTO_CLOSE int upper =
        lower.file < 0 || change->shared ? -1 : transfer_open(scan->upper, change->path, O_RDWR);
    struct stat status;
    if (upper < 0 || (!transfer_is_same(lower.file, upper) && transfer_fill(&lower, upper) < 0))
        return false;
    fremovexattr(upper, ATTRIBUTE_APPENDED);
    if (fchmod(upper, change->lower_mode & ACCESSPERMS) < 0 || fstat(upper, &status) < 0)
        return false;
    change->upper = file_version_of(&status);
    change->flags = 0;
    scan_resolve(scan, change);
    return true;
}

static bool is_missing(int folder, const char *name)
{
    return folder < 0 ||
           (faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT);
}

void copy_up_list_unseen(const struct scan *scan, const struct overlay *overlay, const char *folder,
                         struct strlist *paths)
{
    AUTO_CLOSE int upper = transfer_open_folder(scan->upper, folder, O_PATH);
    AUTO_CLOSE int held = transfer_open_folder(scan->lower.held, folder, O_PATH);
    AUTO_CLOSE int shown = transfer_open_folder(overlay->root, folder, O_PATH);
    int lower = shown < 0 ? -1 : transfer_open_folder(scan->lower.real, folder, O_RDONLY);
    DIR *entries = lower < 0 ? NULL : fdopendir(lower);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (!is_missing(upper, entry->d_name) || !is_missing(held, entry->d_name) ||
            !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        if (!is_missing(shown, entry->d_name) && *entry->d_name != '.')
            break; /* the overlay does know the real folder */
        strlist_adopt(paths, path_join(folder, entry->d_name));
    }
    closedir(entries);
}

/* The layer takes the real folder's part here: it gets the copy at a stroke, as its owner's. */
static int place(const struct copy_up *self, struct change *copy, const struct lower_entry *lower)
{
    const struct scan *scan = self->scan;
    char text[PATH_MAX];
    const char *name;
    if (copy->kind == CHANGE_DELETION) {
        AUTO_CLOSE int parent = transfer_open_parent(scan->upper, copy->path, &name);
        return transfer_make_whiteout(parent, name);
    }
    if (copy->kind == CHANGE_FOLDER)
        return transfer_place_folder(scan->upper, copy);
    if (copy->kind == CHANGE_LINK)
        return transfer_read_link(lower->root, copy->path, text, sizeof text) < 0
                   ? -1
                   : transfer_place_link(scan->upper, copy, text);
    AUTO_SOURCE source = open_lower(scan, self->spec, copy->path);
    if (lower->is_held && lower->status.st_size >= (off_t)HELD_LINK_SIZE &&
        !sqlite_is_database(&source))
        return transfer_place_hard_link(scan->upper, copy, lower->root);
    return source.file < 0
               ? -1
               : transfer_place_file(scan->upper, copy, &source, copy->upper_mode, false);
}

static bool copy_entry(struct copy_up *self, const char *path, const struct lower_entry *lower)
{
    mode_t mode = lower->status.st_mode;
    if ((mode && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) ||
        !is_visible(self->scan, self->spec, path, lower))
        return false;
    struct change copy = {.path = (char *)path,
                          .kind = !mode           ? CHANGE_DELETION
                                  : S_ISDIR(mode) ? CHANGE_FOLDER
                                  : S_ISLNK(mode) ? CHANGE_LINK
                                                  : CHANGE_FILE,
                          .upper_mode = mode & ACCESSPERMS};
    uint64_t bytes = self->bytes + (lower->is_held ? 0 : (uint64_t)lower->status.st_size);
    self->names += !lower->is_held;
    if (bytes > MAX_BYTES || (!lower->is_held && self->names > MAX_NAMES) ||
        place(self, &copy, lower) < 0) {
        self->incomplete = true;
        return false;
    }
    self->bytes = bytes;
    struct change *added = change_index_add_path(&self->added, path);
    added->kind = copy.kind;
    added->state = CHANGE_SETTLED;
    added->upper = mode ? copy.lower : FILE_VERSION_CONSTANT;
    added->base = S_ISDIR(mode) ? FILE_VERSION_CONSTANT : lower_find(self->scan->lower, path).stamp;
    if (lower->is_held && lower->status.st_size >= (off_t)HELD_LINK_SIZE) {
        added->flags = CHANGE_LINKED;
        added->digest =
            (uint64_t)lower->status.st_size + (uint64_t)attribute_of(&lower->status).date;
    }
    return true;
}

static bool copy_folder(struct copy_up *self, const char *path)
{
    struct lower_entry lower = lower_find(self->scan->lower, path);
    return S_ISDIR(lower.status.st_mode) && copy_entry(self, path, &lower);
}

static void copy_tree(struct copy_up *self, const char *path, const struct lower_entry *lower)
{
    if (!copy_entry(self, path, lower) || !S_ISDIR(lower->status.st_mode))
        return;
    AUTO_LOWER folder = lower_open_folder(self->scan->lower, path);
    AUTO_STRLIST names = {0};
    lower_list(folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *child = path_join(path, names.items[i]);
        struct lower_entry entry = lower_find(self->scan->lower, child);
        copy_tree(self, child, &entry);
    }
}

static void conclude(struct copy_up *self)
{
    struct scan *scan = self->scan;
    for (size_t i = 0; i < self->added.count; i++) {
        struct change added = self->added.items[i];
        added.path = alloc_string(added.path);
        change_index_add(&scan->changes, added);
    }
    if (self->added.count) {
        change_index_sort(&scan->changes);
        scan_repeat(scan);
        scan->altered = true;
    }
    change_index_free(&self->added);
}

static bool is_shown(const struct overlay *overlay, const char *path, const struct stat *lower)
{
    struct stat shown;
    transfer_stat(overlay->root, path, &shown);
    if (S_ISDIR(lower->st_mode) || !lower->st_mode)
        return (shown.st_mode & S_IFMT) == (lower->st_mode & S_IFMT);
    return shown.st_mode == lower->st_mode && shown.st_size == lower->st_size &&
           units_nanoseconds(shown.st_mtim) == units_nanoseconds(lower->st_mtim);
}

/* By an entry of its own, or by one that stands in for a folder on the way. */
static bool layer_decides(const struct scan *scan, const char *path)
{
    struct stat upper;
    if (change_index_find(&scan->changes, path) || transfer_stat(scan->upper, path, &upper))
        return true;
    AUTO_FREE char *rest = alloc_string(path);
    for (char *slash; (slash = strrchr(rest, '/'));) {
        *slash = '\0';
        const struct change *folder = change_index_find(&scan->changes, rest);
        if (folder && (folder->kind != CHANGE_FOLDER || folder->opaque || folder->ignored))
            return true;
    }
    return false;
}

void copy_up_show(struct scan *scan, const struct spec *spec, const struct overlay *overlay,
                  const struct strlist *paths, struct status_report *status)
{
    struct copy_up self = {.scan = scan, .spec = spec};
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        if (layer_decides(scan, path))
            continue;
        struct lower_entry lower = lower_find(scan->lower, path);
        AUTO_FREE char *parent = path_parent(path);
        if (!is_shown(overlay, path, &lower.status) && is_visible(scan, spec, path, &lower) &&
            (spec->files == FILES_RO || overlay_copy_up(overlay, parent) == 0))
            copy_tree(&self, path, &lower);
    }
    if (self.incomplete)
        status_report_add_problem(status, "some of what was put into a folder that cells are using "
                                          "cannot be seen until they leave it and close its files");
    if (self.added.count)
        overlay_forget_lookups(overlay);
    conclude(&self);
}

/* Adds to `queue` the folders in `folder` that the user may write to and the layer now has. */
static void copy_folders(struct copy_up *self, const char *folder, struct strlist *queue)
{
    int lower = transfer_open_folder(self->scan->lower.real, folder, O_RDONLY);
    DIR *entries = lower < 0 ? NULL : fdopendir(lower);
    if (!entries)
        return;
    for (const struct dirent *entry;
         queue->count <= MAX_FOLDERS && ++self->names < MAX_NAMES && (entry = readdir(entries));) {
        struct stat status;
        if (*entry->d_name == '.' || (entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) ||
            fstatat(lower, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISDIR(status.st_mode) || faccessat(lower, entry->d_name, W_OK, AT_EACCESS) < 0)
            continue;
        AUTO_FREE char *path = path_join(folder, entry->d_name);
        const struct change *known = change_index_find(&self->scan->changes, path);
        if (known ? known->kind == CHANGE_FOLDER : copy_folder(self, path))
            strlist_add(queue, path);
    }
    closedir(entries);
}

/* Root's sandbox acts as a folder's owner through an idmapped mount, which these do not have. */
static bool is_foreign(int folder)
{
    struct stat status;
    struct statfs system;
    if (geteuid() != 0)
        return fstat(folder, &status) == 0 && transfer_is_foreign(&status);
    return fstatfs(folder, &system) == 0 &&
           (system.f_type == FUSE_SUPER_MAGIC || system.f_type == V9FS_MAGIC ||
            system.f_type == NFS_SUPER_MAGIC || system.f_type == SMB2_SUPER_MAGIC);
}

void copy_up_foreign_folders(struct scan *scan, const struct spec *spec)
{
    if (!is_foreign(scan->lower.real))
        return;
    struct copy_up self = {.scan = scan, .spec = spec};
    AUTO_STRLIST queue = {0};
    strlist_add(&queue, "");
    for (size_t i = 0; i < queue.count; i++)
        copy_folders(&self, queue.items[i], &queue);
    conclude(&self);
}
