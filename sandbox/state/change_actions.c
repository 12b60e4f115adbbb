#include "sandbox/state/change_actions.h"

#include "common/os/tree.h"
#include "common/units.h"
#include "sandbox/policy/git.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#define CONFLICT "it has been changed in the real folder since; see `diff`, then `discard`"

struct search {
    uint64_t since;
    dev_t device;
    bool found;
};

/* Another file system counts too, since the sandbox has never seen what is on it. */
static bool find_newer(void *context, const struct tree_entry *entry)
{
    struct search *search = context;
    search->found |= units_nanoseconds(entry->status.st_ctim) > search->since ||
                     entry->status.st_dev != search->device;
    return !search->found;
}

bool change_actions_has_conflict(const struct scan *scan, const struct change *change)
{
    if (change->lower != change->base)
        return true;
    if (!S_ISDIR(change->lower_mode))
        return false;
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(scan->lower.real, change->path, &name);
    struct stat above;
    if (parent < 0 || fstat(parent, &above) < 0)
        return true;
    struct search search = {change->since, above.st_dev, false};
    return tree_walk(parent, name, false, find_newer, &search) < 0 || search.found;
}

static bool find_written(void *context, const struct tree_entry *entry)
{
    bool *found = context;
    *found |=
        S_ISREG(entry->status.st_mode) && transfer_is_being_written(entry->parent, entry->name);
    return !*found;
}

static bool is_being_written(const struct scan *scan, const struct change *change)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(scan->lower.real, change->path, &name);
    bool found = transfer_is_being_written(parent, name);
    if (S_ISDIR(change->lower_mode))
        tree_walk(parent, name, false, find_written, &found);
    return found;
}

static int remove_lower(const struct scan *scan, struct change *change)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(scan->lower.real, change->path, &name);
    bool folder = S_ISDIR(change->lower_mode);
    if (parent >= 0 && folder)
        tree_remove(parent, name);
    if (parent < 0 || (unlinkat(parent, name, folder ? AT_REMOVEDIR : 0) < 0 && errno != ENOENT))
        return -1;
    change->lower = FILE_VERSION_ABSENT;
    return 0;
}

/* The old database's logs would be taken for the new one's. */
static void remove_logs(const struct scan *scan, struct change *change)
{
    AUTO_CLOSE int old = transfer_open(scan->lower.real, change->path, O_RDONLY);
    struct stat status;
    if (!sqlite_may_be_database(old, change->path) ||
        transfer_stat(scan->lower.real, change->path, &status) != change->lower)
        return;
    for (const char *const *ending = SQLITE_LOGS; *ending; ending++) {
        AUTO_FREE char *log = alloc_format("%s%s", change->path, *ending);
        const char *name;
        AUTO_CLOSE int parent = transfer_open_parent(scan->lower.real, log, &name);
        unlinkat(parent, name, 0);
    }
    change->base = change->lower = transfer_stat(scan->lower.real, change->path, &status);
}

static int apply_file(const struct scan *scan, struct change *change)
{
    AUTO_SOURCE source = transfer_open_source(scan->upper, change->path);
    if (source.file < 0 || (S_ISDIR(change->lower_mode) && remove_lower(scan, change) < 0))
        return -1;
    if (git_is_index(change->path)) {
        AUTO_CLOSE int old = transfer_open(scan->lower.real, change->path, O_RDONLY);
        git_unmark_index(&source.file, old);
    }
    return transfer_place_file(scan->lower.real, change, &source, change->upper_mode & ACCESSPERMS,
                               true);
}

static int apply_link(const struct scan *scan, struct change *change)
{
    char text[PATH_MAX];
    if (transfer_read_link(scan->upper, change->path, text, sizeof text) < 0 ||
        (S_ISDIR(change->lower_mode) && remove_lower(scan, change) < 0))
        return -1;
    return transfer_place_link(scan->lower.real, change, text);
}

static int apply_change(const struct scan *scan, struct change *change)
{
    switch (change->kind) {
    case CHANGE_FILE:
        return apply_file(scan, change);
    case CHANGE_LINK:
        return apply_link(scan, change);
    case CHANGE_FOLDER:
        return transfer_place_folder(scan->lower.real, change);
    default:
        return remove_lower(scan, change);
    }
}

int change_actions_check(const struct scan *scan, const struct change *change, struct error *error)
{
    if (change->kind == CHANGE_SPECIAL)
        return error_set(error, "a pipe or socket can only be discarded");
    if (change_actions_has_conflict(scan, change))
        return error_set(error, CONFLICT);
    if (is_being_written(scan, change))
        return error_set(error, "a program has it open for writing, and would lose what it writes; "
                                "close it there first");
    return 0;
}

int change_actions_apply(struct held *held, struct published *published, struct change *change,
                         struct error *error)
{
    struct scan *scan = &held->scan;
    if (change_actions_check(scan, change, error) < 0)
        return -EINVAL;
    if (change->kind != CHANGE_DELETION &&
        transfer_make_way(scan->upper, scan->lower.real, change->path) < 0)
        return errno == ENOTDIR
                   ? error_set(error, "its folder takes the place of a file; apply that folder")
                   : error_errno(error, "cannot make its folder");
    remove_logs(scan, change);
    if (apply_change(scan, change) < 0)
        return errno == ESTALE ? error_set(error, CONFLICT)
                               : error_errno(error, "cannot change the real folder");
    scan_resolve(scan, change);
    if (change->kind == CHANGE_FILE || change->kind == CHANGE_LINK)
        published_add(published, change->path, change->lower, ORIGIN_APPLIED);
    return 0;
}

int change_actions_discard(struct held *held, const struct change *change, struct error *error)
{
    struct scan *scan = &held->scan;
    AUTO_FREE char *path = alloc_string(change->path);
    struct stat status;
    held_remove(held, path);
    if (transfer_stat(scan->upper, path, &status))
        return error_set(error, "it cannot be removed from the held changes");
    for (char *slash; (slash = strrchr(path, '/'));) {
        *slash = '\0';
        struct change *folder = change_index_find(&scan->changes, path);
        if (!folder || folder->lower != FILE_VERSION_ABSENT)
            break;
        struct change before = *folder;
        scan_evict(scan, folder);
        if (transfer_stat(scan->upper, path, &status))
            *folder = before;
    }
    return 0;
}
