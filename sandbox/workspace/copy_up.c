#include "sandbox/workspace/copy_up.h"

#include "common/os/path.h"
#include "common/units.h"
#include "sandbox/layers/attributes.h"
#include "sandbox/layers/held.h"
#include "sandbox/policy/masked_paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

/* For real files, these bound the delay before a cell, and at the start. */
#define MAX_BYTES (256 * MIB)
#define MAX_NAMES 10000
#define MAX_FOLDERS 500

struct mirror {
    struct survey *survey;
    const struct spec *spec;
    uint64_t bytes, names;
    struct ledger added;
    bool incomplete;
};

/* A copy must not give the sandbox what it could not have read itself. */
static bool is_visible(const struct survey *survey, const struct spec *spec, const char *relative,
                       const struct lower_entry *outer)
{
    AUTO_FREE char *path = path_join(spec->project, relative);
    struct stat folder;
    if (outer->is_held || !outer->stamp)
        return !hiding_is_mounted_over(spec, path);
    return !hiding_covers(spec, path) && fstat(survey->lower.real, &folder) == 0 &&
           (geteuid() != 0 || outer->status.st_uid == folder.st_uid);
}

/* The file that is checked is the one that is read. */
static struct source open_outer(const struct survey *survey, const struct spec *spec,
                                const char *path)
{
    struct lower_entry outer = lower_find(survey->lower, path);
    struct source source = {transfer_open(outer.root, path, O_RDONLY), -1, -1};
    if (fstat(source.file, &outer.status) < 0 || !is_visible(survey, spec, path, &outer))
        source_close(&source);
    return source;
}

bool mirror_update(struct survey *survey, const struct spec *spec, struct change *change)
{
    AUTO_SOURCE struct source outer = open_outer(survey, spec, change->path);
    AUTO_CLOSE int inner =
        outer.file < 0 || change->shared ? -1 : transfer_open(survey->upper, change->path, O_RDWR);
    struct stat status;
    if (inner < 0 || (!transfer_is_same(outer.file, inner) && transfer_fill(&outer, inner) < 0))
        return false;
    fremovexattr(inner, ATTRIBUTE_APPENDED);
    if (fchmod(inner, change->outer_mode & ACCESSPERMS) < 0 || fstat(inner, &status) < 0)
        return false;
    change->inner = stamp_of(&status);
    change->flags = 0;
    survey_settle(survey, change);
    return true;
}

static bool is_missing(int folder, const char *name)
{
    return folder < 0 ||
           (faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT);
}

void mirror_list_unseen(const struct survey *survey, const struct overlay *overlay,
                        const char *folder, struct strlist *paths)
{
    AUTO_CLOSE int inner = transfer_open_folder(survey->upper, folder, O_PATH);
    AUTO_CLOSE int held = transfer_open_folder(survey->lower.held, folder, O_PATH);
    AUTO_CLOSE int shown = transfer_open_folder(overlay->root, folder, O_PATH);
    int outer = shown < 0 ? -1 : transfer_open_folder(survey->lower.real, folder, O_RDONLY);
    DIR *entries = outer < 0 ? NULL : fdopendir(outer);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (!is_missing(inner, entry->d_name) || !is_missing(held, entry->d_name) ||
            !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        if (!is_missing(shown, entry->d_name) && *entry->d_name != '.')
            break; /* the overlay does know the real folder */
        strlist_adopt(paths, path_join(folder, entry->d_name));
    }
    closedir(entries);
}

/* The layer takes the real folder's part here: it gets the copy at a stroke, as its owner's. */
static int place(const struct mirror *self, struct change *copy, const struct lower_entry *outer)
{
    const struct survey *survey = self->survey;
    char text[PATH_MAX];
    const char *name;
    if (copy->kind == CHANGE_DELETION) {
        AUTO_CLOSE int parent = transfer_open_parent(survey->upper, copy->path, &name);
        return mknodat(parent, name, S_IFCHR, 0);
    }
    if (copy->kind == CHANGE_FOLDER)
        return transfer_place_folder(survey->upper, copy);
    if (copy->kind == CHANGE_LINK)
        return transfer_read_link(outer->root, copy->path, text, sizeof text) < 0
                   ? -1
                   : transfer_place_link(survey->upper, copy, text);
    AUTO_SOURCE struct source source = open_outer(survey, self->spec, copy->path);
    if (outer->is_held && outer->status.st_size >= (off_t)HELD_LINK_SIZE &&
        !sqlite_is_database(&source))
        return transfer_place_hard_link(survey->upper, copy, outer->root);
    return source.file < 0
               ? -1
               : transfer_place_file(survey->upper, copy, &source, copy->inner_mode, false);
}

static bool copy_entry(struct mirror *self, const char *path, const struct lower_entry *outer)
{
    mode_t mode = outer->status.st_mode;
    if ((mode && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) ||
        !is_visible(self->survey, self->spec, path, outer))
        return false;
    struct change copy = {.path = (char *)path,
                          .kind = !mode           ? CHANGE_DELETION
                                  : S_ISDIR(mode) ? CHANGE_FOLDER
                                  : S_ISLNK(mode) ? CHANGE_LINK
                                                  : CHANGE_FILE,
                          .inner_mode = mode & ACCESSPERMS};
    uint64_t bytes = self->bytes + (outer->is_held ? 0 : (uint64_t)outer->status.st_size);
    self->names += !outer->is_held;
    if (bytes > MAX_BYTES || (!outer->is_held && self->names > MAX_NAMES) ||
        place(self, &copy, outer) < 0) {
        self->incomplete = true;
        return false;
    }
    self->bytes = bytes;
    struct change *added = ledger_add_path(&self->added, path);
    added->kind = copy.kind;
    added->state = CHANGE_SETTLED;
    added->inner = mode ? copy.outer : STAMP_CONSTANT;
    added->base = S_ISDIR(mode) ? STAMP_CONSTANT : lower_find(self->survey->lower, path).stamp;
    if (outer->is_held && outer->status.st_size >= (off_t)HELD_LINK_SIZE) {
        added->flags = CHANGE_LINKED;
        added->digest =
            (uint64_t)outer->status.st_size + (uint64_t)attribute_of(&outer->status).date;
    }
    return true;
}

static bool copy_folder(struct mirror *self, const char *path)
{
    struct lower_entry outer = lower_find(self->survey->lower, path);
    return S_ISDIR(outer.status.st_mode) && copy_entry(self, path, &outer);
}

static void copy_tree(struct mirror *self, const char *path, const struct lower_entry *outer)
{
    if (!copy_entry(self, path, outer) || !S_ISDIR(outer->status.st_mode))
        return;
    AUTO_LOWER struct lower folder = lower_open_folder(self->survey->lower, path);
    AUTO_STRLIST struct strlist names = {0};
    lower_list(folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *inner = path_join(path, names.items[i]);
        struct lower_entry entry = lower_find(self->survey->lower, inner);
        copy_tree(self, inner, &entry);
    }
}

static void conclude(struct mirror *self)
{
    struct survey *survey = self->survey;
    for (size_t i = 0; i < self->added.count; i++) {
        struct change added = self->added.items[i];
        added.path = alloc_string(added.path);
        ledger_add(&survey->changes, added);
    }
    if (self->added.count) {
        ledger_sort(&survey->changes);
        survey_repeat(survey);
        survey->altered = true;
    }
    ledger_free(&self->added);
}

static bool is_shown(const struct overlay *overlay, const char *path, const struct stat *outer)
{
    struct stat shown;
    transfer_stat(overlay->root, path, &shown);
    if (S_ISDIR(outer->st_mode) || !outer->st_mode)
        return (shown.st_mode & S_IFMT) == (outer->st_mode & S_IFMT);
    return shown.st_mode == outer->st_mode && shown.st_size == outer->st_size &&
           units_nanoseconds(shown.st_mtim) == units_nanoseconds(outer->st_mtim);
}

/* By an entry of its own, or by one that stands in for a folder on the way. */
static bool layer_decides(const struct survey *survey, const char *path)
{
    struct stat inner;
    if (ledger_find(&survey->changes, path) || transfer_stat(survey->upper, path, &inner))
        return true;
    AUTO_FREE char *rest = alloc_string(path);
    for (char *slash; (slash = strrchr(rest, '/'));) {
        *slash = '\0';
        const struct change *folder = ledger_find(&survey->changes, rest);
        if (folder && (folder->kind != CHANGE_FOLDER || folder->opaque || folder->ignored))
            return true;
    }
    return false;
}

void mirror_show(struct survey *survey, const struct spec *spec, const struct overlay *overlay,
                 const struct strlist *paths, struct outcome *outcome)
{
    struct mirror self = {.survey = survey, .spec = spec};
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        if (layer_decides(survey, path))
            continue;
        struct lower_entry outer = lower_find(survey->lower, path);
        AUTO_FREE char *parent = path_parent(path);
        if (!is_shown(overlay, path, &outer.status) && is_visible(survey, spec, path, &outer) &&
            (spec->files == FILES_RO || overlay_copy_up(overlay, parent) == 0))
            copy_tree(&self, path, &outer);
    }
    if (self.incomplete)
        outcome_add_problem(outcome, "some of what was put into a folder that cells are using "
                                     "cannot be seen until they leave it and close its files");
    if (self.added.count)
        overlay_forget_lookups(overlay);
    conclude(&self);
}

/* Adds to `queue` the folders in `folder` that the user may write to and the layer now has. */
static void copy_folders(struct mirror *self, const char *folder, struct strlist *queue)
{
    int outer = transfer_open_folder(self->survey->lower.real, folder, O_RDONLY);
    DIR *entries = outer < 0 ? NULL : fdopendir(outer);
    if (!entries)
        return;
    for (const struct dirent *entry;
         queue->count <= MAX_FOLDERS && ++self->names < MAX_NAMES && (entry = readdir(entries));) {
        struct stat status;
        if (*entry->d_name == '.' || (entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN) ||
            fstatat(outer, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISDIR(status.st_mode) || faccessat(outer, entry->d_name, W_OK, AT_EACCESS) < 0)
            continue;
        AUTO_FREE char *path = path_join(folder, entry->d_name);
        const struct change *known = ledger_find(&self->survey->changes, path);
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

void mirror_foreign_folders(struct survey *survey, const struct spec *spec)
{
    if (!is_foreign(survey->lower.real))
        return;
    struct mirror self = {.survey = survey, .spec = spec};
    AUTO_STRLIST struct strlist queue = {0};
    strlist_add(&queue, "");
    for (size_t i = 0; i < queue.count; i++)
        copy_folders(&self, queue.items[i], &queue);
    conclude(&self);
}
