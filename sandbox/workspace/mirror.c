#include "sandbox/workspace/mirror.h"

#include "sandbox/hiding.h"
#include "sandbox/tree.h"
#include "sandbox/workspace/transfer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

/* These bound the delay before a cell, and at the start. */
#define MAX_BYTES (256 * MIB)
#define MAX_NAMES 10000
#define MAX_FOLDERS 500

struct mirror {
    struct survey *survey;
    const struct spec *spec;
    const char *top; /* of the tree that is being walked */
    uint64_t bytes, names;
    struct ledger added;
    bool incomplete;
};

static bool is_hidden(const struct spec *spec, const char *relative)
{
    AUTO_FREE char *path = alloc_format("%s/%s", spec->folder, relative);
    return hiding_covers(spec, path);
}

/* A copy must not give the sandbox what it could not have read itself. */
static bool is_visible(const struct survey *survey, const struct spec *spec, const char *path,
                       const struct stat *outer)
{
    struct stat folder;
    return !is_hidden(spec, path) && fstat(survey->real, &folder) == 0 &&
           outer->st_dev == folder.st_dev && (geteuid() != 0 || outer->st_uid == folder.st_uid);
}

static int open_outer(const struct survey *survey, const struct spec *spec, const char *path)
{
    AUTO_CLOSE int outer = transfer_open(survey->real, path, O_RDONLY);
    struct stat status;
    return outer >= 0 && fstat(outer, &status) == 0 && is_visible(survey, spec, path, &status)
               ? take_fd(&outer)
               : -1;
}

bool mirror_update(struct survey *survey, const struct spec *spec, struct change *change)
{
    AUTO_CLOSE int outer = change->shared ? -1 : open_outer(survey, spec, change->path);
    AUTO_CLOSE int inner = outer < 0 ? -1 : transfer_open(survey->upper, change->path, O_WRONLY);
    struct stat status;
    if (inner < 0 || transfer_copy(outer, inner) < 0 ||
        fchmod(inner, change->outer_mode & ACCESSPERMS) < 0 || fstat(inner, &status) < 0)
        return false;
    change->inner = stamp_of(&status);
    survey_settle(survey, change);
    return true;
}

static int open_folder(int root, const char *path, int flags)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(root, path, &name);
    return parent < 0 ? -1 : openat(parent, name, flags | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool is_missing(int folder, const char *name)
{
    return faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;
}

void mirror_list_unseen(int real, int overlay, const struct spec *spec, const char *folder,
                        struct strlist *paths)
{
    AUTO_FREE char *upper_path = alloc_format("%s/" LAYER_UPPER, spec->layer);
    AUTO_CLOSE int upper = open(upper_path, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int inner = open_folder(upper, folder, O_PATH);
    AUTO_CLOSE int shown = open_folder(overlay, folder, O_PATH);
    int outer = open_folder(real, folder, O_RDONLY);
    DIR *entries = outer < 0 ? NULL : fdopendir(outer);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        AUTO_FREE char *path = alloc_format("%s/%s", folder, entry->d_name);
        if (!is_missing(inner, entry->d_name) || is_hidden(spec, path))
            continue;
        if (!is_missing(shown, entry->d_name))
            break; /* the overlay does know the real folder */
        strlist_add(paths, path);
    }
    closedir(entries);
}

/* The layer takes the real folder's part here: it gets the copy at a stroke, as its owner's. */
static int place(const struct mirror *self, struct change *copy)
{
    const struct survey *survey = self->survey;
    char text[PATH_MAX];
    if (copy->kind == CHANGE_FOLDER)
        return transfer_place_folder(survey->upper, copy);
    if (copy->kind == CHANGE_LINK)
        return transfer_read_link(survey->real, copy->path, text, sizeof text) < 0
                   ? -1
                   : transfer_place_link(survey->upper, copy, text);
    AUTO_CLOSE int outer = open_outer(survey, self->spec, copy->path);
    return outer < 0 ? -1
                     : transfer_place_file(survey->upper, copy, outer, copy->inner_mode, false);
}

static bool copy_entry(struct mirror *self, const char *path, const struct stat *outer)
{
    bool special = !S_ISREG(outer->st_mode) && !S_ISDIR(outer->st_mode) && !S_ISLNK(outer->st_mode);
    if (special || !is_visible(self->survey, self->spec, path, outer))
        return false;
    struct change copy = {.path = (char *)path,
                          .kind = S_ISDIR(outer->st_mode)   ? CHANGE_FOLDER
                                  : S_ISLNK(outer->st_mode) ? CHANGE_LINK
                                                            : CHANGE_FILE,
                          .inner_mode = outer->st_mode & ACCESSPERMS};
    uint64_t bytes = self->bytes + (uint64_t)outer->st_size;
    if (bytes > MAX_BYTES || ++self->names > MAX_NAMES || place(self, &copy) < 0) {
        self->incomplete = true;
        return false;
    }
    self->bytes = bytes;
    ledger_add(&self->added,
               (struct change){.path = alloc_string(path),
                               .kind = copy.kind,
                               .state = CHANGE_SETTLED,
                               .inner = copy.outer,
                               .base = S_ISDIR(outer->st_mode) ? STAMP_CONSTANT : stamp_of(outer)});
    return true;
}

static bool copy_within(void *context, const struct tree_entry *entry)
{
    struct mirror *self = context;
    AUTO_FREE char *path = alloc_format("%s/%s", self->top, entry->path);
    return copy_entry(self, path, &entry->status);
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

void mirror_add(struct survey *survey, const struct spec *spec, const struct strlist *paths,
                struct outcome *outcome)
{
    struct mirror self = {.survey = survey, .spec = spec};
    for (size_t i = 0; i < paths->count; i++) {
        self.top = paths->items[i];
        const char *name;
        AUTO_CLOSE int parent = transfer_open_parent(survey->real, self.top, &name);
        struct stat outer;
        if (!ledger_find(&survey->changes, self.top) && parent >= 0 &&
            fstatat(parent, name, &outer, AT_SYMLINK_NOFOLLOW) == 0 &&
            copy_entry(&self, self.top, &outer) && S_ISDIR(outer.st_mode))
            tree_walk(parent, name, false, copy_within, &self);
    }
    if (self.incomplete)
        outcome_add_problem(outcome, "some of what was put into a folder that a cell made cannot "
                                     "be seen until cells leave that folder and close its files");
    conclude(&self);
}

/* Adds to `queue` the folders in `folder` that the user may write to and the layer now has. */
static void copy_folders(struct mirror *self, const char *folder, struct strlist *queue)
{
    int outer = open_folder(self->survey->real, *folder ? folder : ".", O_RDONLY);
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
        AUTO_FREE char *path = alloc_format("%s%s%s", folder, *folder ? "/" : "", entry->d_name);
        const struct change *known = ledger_find(&self->survey->changes, path);
        if (known ? known->kind == CHANGE_FOLDER : copy_entry(self, path, &status))
            strlist_add(queue, path);
    }
    closedir(entries);
}

void mirror_foreign_folders(struct survey *survey, const struct spec *spec)
{
    struct stat top;
    if (fstat(survey->real, &top) < 0 || !transfer_is_foreign(&top))
        return;
    struct mirror self = {.survey = survey, .spec = spec};
    AUTO_STRLIST struct strlist queue = {0};
    strlist_add(&queue, "");
    for (size_t i = 0; i < queue.count; i++)
        copy_folders(&self, queue.items[i], &queue);
    conclude(&self);
}
