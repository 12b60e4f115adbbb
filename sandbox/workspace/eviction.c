#include "sandbox/workspace/eviction.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/layers/attributes.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define ASIDE "aside"
/* A larger file stays, since the next append to it would have to copy it up. */
#define MAX_SIZE (16 * MIB)
/* While entries are aside, a thread's write to one can be missed. So they are few at a time. */
#define BATCH_SIZE 64
/* The access time that marks an entry which is aside, in nanoseconds after the epoch. */
#define MARK 1

struct eviction {
    struct scan *scan;
    const struct overlay *overlay;
    struct status_report *status;
    int aside;
    struct {
        struct change *change;
        struct stat upper, lower;
    } batch[BATCH_SIZE];
    size_t count;
};

static bool has_same_contents(const struct stat *one, const struct stat *other)
{
    return one->st_mode == other->st_mode && one->st_size == other->st_size &&
           attribute_of(one).date == attribute_of(other).date;
}

static bool has_logs(const struct scan *scan, const struct change *change)
{
    for (const char *const *ending = SQLITE_LOGS; *ending; ending++) {
        AUTO_FREE char *log = alloc_format("%s%s", change->path, *ending);
        if (change_index_find(&scan->changes, log))
            return true;
    }
    return false;
}

static bool is_empty(const struct scan *scan, const char *path)
{
    AUTO_CLOSE int folder = transfer_open_folder(scan->upper, path, O_PATH);
    AUTO_STRLIST names = path_list(folder, ".");
    return !names.count;
}

/* An overlay gives one link to a folder that it knows to have several layers. */
static bool knows_lower_folder(const struct eviction *self, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    struct stat shown;
    return !*parent || (transfer_stat(self->overlay->root, parent, &shown) && shown.st_nlink == 1);
}

static bool may_go(const struct eviction *self, const struct change *change, struct stat *upper,
                   struct stat *lower)
{
    const struct scan *scan = self->scan;
    if (change->state != CHANGE_SETTLED || change->ignored || change->is_log || change->shared ||
        change->size > MAX_SIZE || !transfer_stat(scan->upper, change->path, upper))
        return false;
    struct lower_entry beneath = lower_find(scan->lower, change->path);
    *lower = beneath.status;
    if ((beneath.stamp && !beneath.is_held && transfer_is_foreign(lower)) ||
        !knows_lower_folder(self, change->path))
        return false;
    if (change->kind == CHANGE_FOLDER)
        return S_ISDIR(lower->st_mode) && is_empty(scan, change->path);
    if (change->kind == CHANGE_DELETION)
        return !beneath.stamp;
    return file_version_of(upper) == change->upper && beneath.stamp == change->base &&
           (change->kind == CHANGE_LINK ||
            (change->kind == CHANGE_FILE && has_same_contents(upper, lower) &&
             !has_logs(scan, change) && !transfer_is_open(scan->upper, change->path)));
}

static bool has_gone_well(const struct eviction *self, size_t index, const char *name)
{
    const struct change *change = self->batch[index].change;
    const struct stat *lower = &self->batch[index].lower;
    struct stat shown;
    struct stat aside;
    transfer_stat(self->overlay->root, change->path, &shown);
    fstatat(self->aside, name, &aside, AT_SYMLINK_NOFOLLOW);
    if (shown.st_mode != lower->st_mode || units_nanoseconds(shown.st_atim) == MARK ||
        units_nanoseconds(shown.st_ctim) != units_nanoseconds(lower->st_ctim))
        return false;
    return change->kind == CHANGE_FOLDER ? unlinkat(self->aside, name, AT_REMOVEDIR) == 0
                                         : has_same_contents(&aside, &self->batch[index].upper) &&
                                               unlinkat(self->aside, name, 0) == 0;
}

static void put_back(struct eviction *self, size_t index, const char *aside)
{
    struct change *change = self->batch[index].change;
    const struct stat *before = &self->batch[index].upper;
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(self->scan->upper, change->path, &name);
    struct stat now;
    utimensat(self->aside, aside, (struct timespec[]){before->st_atim, {.tv_nsec = UTIME_OMIT}},
              AT_SYMLINK_NOFOLLOW);
    fstatat(self->aside, aside, &now, AT_SYMLINK_NOFOLLOW);
    bool is_unchanged = has_same_contents(&now, before);
    if (renameat2(self->aside, aside, parent, name, RENAME_NOREPLACE) == 0) {
        if (is_unchanged && change->upper >= FILE_VERSION_FIRST_FREE &&
            transfer_stat(parent, name, &now))
            change->upper = file_version_of(&now);
        return;
    }
    AUTO_FREE char *text =
        alloc_format("a write to %.200s from the background has been lost", change->path);
    if (!is_unchanged)
        status_report_add_problem(self->status, text);
    tree_remove(self->aside, aside);
}

/* An entry that the overlay still shows afterwards is in use. */
static void finish_batch(struct eviction *self)
{
    bool any_back = false;
    if (self->count)
        overlay_forget_lookups(self->overlay);
    for (size_t i = 0; i < self->count; i++) {
        AUTO_FREE char *name = alloc_format("%zu", i);
        if (has_gone_well(self, i, name)) {
            /* Marked like this, its absence is not taken for a deletion by the sandbox. */
            self->batch[i].change->base = FILE_VERSION_ABSENT;
        } else {
            put_back(self, i, name);
            any_back = true;
        }
    }
    if (any_back)
        overlay_forget_lookups(self->overlay);
    self->count = 0;
}

static void set_aside(struct eviction *self, struct change *change)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(self->scan->upper, change->path, &name);
    AUTO_FREE char *aside = alloc_format("%zu", self->count);
    if (renameat(parent, name, self->aside, aside) < 0)
        return;
    utimensat(self->aside, aside, (struct timespec[]){{0, MARK}, {.tv_nsec = UTIME_OMIT}},
              AT_SYMLINK_NOFOLLOW);
    self->batch[self->count++].change = change;
}

void eviction_run(struct scan *scan, const struct overlay *overlay, struct status_report *status)
{
    struct eviction self = {.scan = scan, .overlay = overlay, .status = status};
    tree_remove(scan->lock, ASIDE);
    mkdirat(scan->lock, ASIDE, 0700);
    AUTO_CLOSE int aside = self.aside = transfer_open_folder(scan->lock, ASIDE, O_PATH);
    overlay_forget_lookups(overlay);
    for (size_t i = scan->changes.count; aside >= 0 && i-- > 0;) {
        struct change *change = &scan->changes.items[i];
        if (self.count == BATCH_SIZE || change->kind == CHANGE_FOLDER)
            finish_batch(&self);
        if (may_go(&self, change, &self.batch[self.count].upper, &self.batch[self.count].lower))
            set_aside(&self, change);
    }
    finish_batch(&self);
    scan->altered = true;
}
