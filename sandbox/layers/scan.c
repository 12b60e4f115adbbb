#include "sandbox/layers/scan.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "common/units.h"
#include "sandbox/layers/datafiles.h"
#include "sandbox/policy/state_dir.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

struct walk {
    struct scan *scan;
    struct change_index known;
    /* By depth, for the folders that the walk is in. */
    struct lower lower_folders[TREE_MAX_DEPTH + 1];
    bool opaque[TREE_MAX_DEPTH + 1];
    uint64_t horizons[TREE_MAX_DEPTH + 1];
};

static enum change_kind kind_of(const struct stat *status)
{
    if (transfer_is_whiteout(status))
        return CHANGE_DELETION;
    if (S_ISDIR(status->st_mode))
        return CHANGE_FOLDER;
    return S_ISREG(status->st_mode)   ? CHANGE_FILE
           : S_ISLNK(status->st_mode) ? CHANGE_LINK
                                      : CHANGE_SPECIAL;
}

static bool is_merged(const struct change *change)
{
    return change->kind == CHANGE_FOLDER && change->state == CHANGE_SETTLED;
}

/* Whether the host has changed, under a held version, something that is in this folder. */
static bool covers_conflict(const struct walk *walk, const struct change *folder)
{
    const struct change *end = walk->known.items + walk->known.count;
    for (const struct change *known = folder + 1;
         known < end && path_within(known->path, folder->path); known++) {
        uint64_t lower = known->state == CHANGE_SETTLED
                             ? FILE_VERSION_ABSENT
                             : lower_find(walk->scan->lower, known->path).stamp;
        if (lower && lower != known->base)
            return true;
    }
    return false;
}

/* `horizon` is the last date at which the sandbox is sure to have seen the lower version. */
static struct change *add(struct walk *walk, struct change change, uint64_t horizon,
                          struct lower lower_folder, const char *name)
{
    struct lower_entry entry = lower_find(lower_folder, name);
    struct stat lower = entry.status;
    change.lower = entry.stamp;
    change.lower_mode = lower.st_mode;
    change.lower_date = units_nanoseconds(lower.st_ctim);
    change.foreign = change.lower && transfer_is_foreign(&lower);
    horizon = LESSER(horizon, change.since);
    /* The deletion of a file keeps its own date, since a file that is saved later undoes it. */
    if (change.kind != CHANGE_DELETION || S_ISDIR(lower.st_mode))
        change.since = horizon;
    const struct change *known = change_index_find(&walk->known, change.path);
    if (known && known->kind == change.kind) {
        change.flags = known->flags;
        change.digest = known->digest;
    }
    if (change.kind == CHANGE_FOLDER && S_ISDIR(lower.st_mode)) {
        change.state = CHANGE_SETTLED;
        change.base = change.lower = FILE_VERSION_CONSTANT;
    } else if (known && (!is_merged(known) || change.kind == CHANGE_FOLDER)) {
        change.base = known->base;
        change.since = known->state == CHANGE_SETTLED ? change.since : known->since;
        change.state = known->upper == change.upper && known->kind == change.kind ? known->state
                                                                                  : CHANGE_FRESH;
    } else {
        bool unseen = change.lower_date > horizon || (known && covers_conflict(walk, known));
        change.base = unseen ? FILE_VERSION_UNKNOWN : change.lower;
    }
    walk->scan->altered |= !known || known->state != change.state || known->base != change.base ||
                           known->upper != change.upper || known->kind != change.kind;
    return change_index_add(&walk->scan->changes, change);
}

static struct change deletion_of(char *path, uint64_t date)
{
    return (struct change){.path = path,
                           .kind = CHANGE_DELETION,
                           .upper = FILE_VERSION_CONSTANT,
                           .since = date,
                           .implied = true};
}

/* An opaque folder stands for the deletion of each lower entry that it does not have. */
static void add_hidden(struct walk *walk, const struct tree_entry *folder, int upper,
                       struct lower lower)
{
    AUTO_STRLIST names = {0};
    lower_list(lower, &names);
    uint64_t made = units_nanoseconds(folder->status.st_ctim);
    uint64_t horizon = LESSER(made, walk->horizons[folder->depth + 1]);
    struct stat status;
    for (size_t i = 0; i < names.count; i++)
        if (fstatat(upper, names.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
            add(walk, deletion_of(alloc_format("%s/%s", folder->path, names.items[i]), horizon),
                horizon, lower, names.items[i]);
}

static void enter(struct walk *walk, const struct tree_entry *entry, struct change *folder)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    struct lower *lower = &walk->lower_folders[entry->depth + 1];
    lower_close(lower);
    if (S_ISDIR(folder->lower_mode))
        *lower = lower_open_folder(walk->lower_folders[entry->depth], entry->name);
    AUTO_CLOSE int upper = openat(entry->parent, entry->name, flags);
    folder_events_watch(walk->scan->events, upper, lower->real);
    /* In a folder that takes the place of a deleted one, nothing was seen after the deletion. */
    const struct change *known = change_index_find(&walk->known, folder->path);
    uint64_t above = walk->horizons[entry->depth];
    bool was_covered = known && known->kind != CHANGE_FOLDER && known->state != CHANGE_SETTLED;
    walk->horizons[entry->depth + 1] = was_covered ? LESSER(above, known->since) : above;
    char value;
    folder->opaque = fgetxattr(upper, TRANSFER_OPAQUE, &value, 1) == 1 && value == 'y';
    walk->opaque[entry->depth + 1] = folder->opaque || walk->opaque[entry->depth];
    if (walk->opaque[entry->depth + 1] && upper >= 0)
        add_hidden(walk, entry, upper, *lower);
}

static bool visit(void *context, const struct tree_entry *entry)
{
    struct walk *walk = context;
    enum change_kind kind = kind_of(&entry->status);
    /* The whiteouts of a layer are all one inode, so their dates do not tell them apart. */
    bool stamped = kind != CHANGE_FOLDER && kind != CHANGE_DELETION;
    struct change found = {
        .path = alloc_string(entry->path),
        .kind = kind,
        .upper = stamped ? file_version_of(&entry->status) : FILE_VERSION_CONSTANT,
        .since = units_nanoseconds(entry->status.st_ctim),
        .upper_mode = entry->status.st_mode,
        .size = (uint64_t)entry->status.st_size,
        .date = units_nanoseconds(entry->status.st_mtim),
        .shared = stamped && entry->status.st_nlink > 1,
        .ignored = kind == CHANGE_FOLDER && datafiles_is_cache(entry->name),
    };
    struct change *change = add(walk, found, walk->horizons[entry->depth],
                                walk->lower_folders[entry->depth], entry->name);
    if (kind == CHANGE_FOLDER && !found.ignored)
        enter(walk, entry, change);
    return !found.ignored;
}

/*
 * While a sandbox holds open a folder that it made, its overlay does not know that the folder has
 * since been published. Deleting a published file there leaves no whiteout.
 */
static void add_vanished(struct walk *walk)
{
    struct change_index *changes = &walk->scan->changes;
    size_t found = changes->count;
    for (size_t i = 0; i < walk->known.count; i++) {
        const struct change *known = &walk->known.items[i];
        const char *slash = strrchr(known->path, '/');
        struct change_index sorted = {changes->items, found};
        bool real = known->kind == CHANGE_DELETION ? known->state != CHANGE_SETTLED
                                                   : known->state == CHANGE_SETTLED && known->base;
        if (!slash || !real || change_index_find(&sorted, known->path))
            continue;
        AUTO_FREE char *folder = path_parent(known->path);
        const struct change *parent = change_index_find(&sorted, folder);
        AUTO_LOWER lower =
            parent && is_merged(parent) ? lower_open_folder(walk->scan->lower, folder) : LOWER_NONE;
        if (lower_find(lower, slash + 1).stamp)
            add(walk, deletion_of(alloc_string(known->path), units_date()), walk->scan->horizon,
                lower, slash + 1);
    }
}

/* A sandbox that opens a database read-only still copies its logs up. */
static void find_logs(struct scan *scan)
{
    for (size_t i = 0; i < scan->changes.count; i++) {
        struct change *change = &scan->changes.items[i];
        AUTO_FREE char *path = sqlite_find_database(change->path);
        if (!path || (change->kind != CHANGE_FILE && change->kind != CHANGE_DELETION))
            continue;
        bool is_beneath = !change_index_find(&scan->changes, path) && scan->lower.held >= 0;
        AUTO_CLOSE int database = transfer_open(
            is_beneath ? lower_find(scan->lower, path).root : scan->upper, path, O_RDONLY);
        change->is_log = sqlite_may_be_database(database, path);
    }
}

void scan_repeat(struct scan *scan)
{
    struct walk walk = {scan, scan->changes, {scan->lower}, {false}, {scan->horizon}};
    scan->changes = (struct change_index){0};
    for (size_t i = 1; i < COUNT_OF(walk.lower_folders); i++)
        walk.lower_folders[i] = LOWER_NONE;
    folder_events_watch(scan->events, scan->upper, scan->lower.real);
    scan->partial = tree_walk(scan->lock, LAYER_UPPER, true, visit, &walk) < 0;
    for (size_t i = 1; i < COUNT_OF(walk.lower_folders); i++)
        lower_close(&walk.lower_folders[i]);
    change_index_sort(&scan->changes);
    if (!scan->partial)
        add_vanished(&walk);
    change_index_sort(&scan->changes);
    find_logs(scan);
    scan->altered |= scan->changes.count != walk.known.count;
    change_index_free(&walk.known);
}

static char *change_index_path(const struct scan *scan)
{
    return alloc_format("%s/ledger", scan->layer);
}

int scan_open(struct scan *scan, struct error *error)
{
    AUTO_FREE char *path = change_index_path(scan);
    scan->lock = path_lock(AT_FDCWD, scan->layer, LOCK_EX);
    scan->upper =
        scan->lock < 0 ? -1 : openat(scan->lock, LAYER_UPPER, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int result = scan->upper < 0 ? error_errno(error, "cannot open %s", scan->layer)
                                 : change_index_load(&scan->changes, path, error);
    struct stat mounted;
    scan->horizon = fstatat(scan->lock, LAYER_MOUNTED, &mounted, 0) == 0
                        ? units_nanoseconds(mounted.st_mtim)
                        : units_date();
    if (result < 0)
        scan_close(scan);
    else
        scan_repeat(scan);
    return result;
}

int scan_save(struct scan *scan, struct error *error)
{
    AUTO_FREE char *path = change_index_path(scan);
    int result = scan->altered ? change_index_save(&scan->changes, path, error) : 0;
    scan->altered = result < 0;
    return result;
}

void scan_close(struct scan *scan)
{
    change_index_free(&scan->changes);
    alloc_close_at(&scan->upper);
    alloc_close_at(&scan->lock);
}

void scan_resolve(struct scan *scan, struct change *change)
{
    change->state = CHANGE_SETTLED;
    change->base = change->lower;
    scan->altered = true;
}

/* Dropping a deletion loses nothing, so a file that the user has put there since wins over it. */
bool scan_gives_way(const struct change *change)
{
    if (change->kind == CHANGE_DELETION && change->lower == FILE_VERSION_ABSENT)
        return true;
    if (change->lower == change->base)
        return false;
    if (change->state == CHANGE_SETTLED || change->implied)
        return true;
    /* One that was saved earlier during the same cell may be the very one that the cell meant. */
    bool saved_later = change->base != FILE_VERSION_UNKNOWN || change->lower_date > change->since;
    return change->kind == CHANGE_DELETION && !S_ISDIR(change->lower_mode) && saved_later;
}

static void remove_caches(int folder)
{
    AUTO_STRLIST names = path_list(folder, ".");
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (datafiles_is_cache(names.items[i]) && transfer_stat(folder, names.items[i], &status) &&
            S_ISDIR(status.st_mode))
            tree_remove(folder, names.items[i]);
    }
}

void scan_evict(struct scan *scan, const struct change *change)
{
    /* Marked like this, its absence is not taken for a deletion by the sandbox. */
    struct change *item = &scan->changes.items[change - scan->changes.items];
    item->state = CHANGE_SETTLED;
    item->base = FILE_VERSION_ABSENT;
    scan->altered = true;
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(scan->upper, change->path, &name);
    AUTO_CLOSE int folder =
        parent < 0 || change->kind != CHANGE_FOLDER
            ? -1
            : openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder >= 0)
        remove_caches(folder);
    if (parent >= 0 && change->ignored)
        tree_remove(parent, name);
    else if (parent >= 0)
        unlinkat(parent, name, change->kind == CHANGE_FOLDER ? AT_REMOVEDIR : 0);
}

void scan_drop_drafts(const struct scan *scan)
{
    for (size_t i = 0; i < scan->changes.count; i++) {
        const struct change *change = &scan->changes.items[i];
        if (change->state == CHANGE_SETTLED || change->upper < FILE_VERSION_FIRST_FREE)
            continue;
        transfer_drop_draft(scan->lower.real, change);
        transfer_drop_draft(scan->lower.held, change);
    }
}

void scan_spell_out(struct scan *scan)
{
    /* Backwards, so that a folder has its whiteouts before it stops being opaque. */
    for (size_t i = scan->changes.count; i-- > 0;) {
        struct change *change = &scan->changes.items[i];
        const char *name;
        AUTO_CLOSE int parent = change->implied || change->opaque
                                    ? transfer_open_parent(scan->upper, change->path, &name)
                                    : -1;
        if (change->implied && change->lower != change->base) {
            /* The host has put it there since, so it is to be seen. */
            scan_evict(scan, change);
            change->implied = false;
        } else if (parent >= 0 && change->implied) {
            change->implied = transfer_make_whiteout(parent, name) < 0;
        } else if (parent >= 0) {
            AUTO_CLOSE int folder =
                openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
            change->opaque = fremovexattr(folder, TRANSFER_OPAQUE) < 0;
        }
    }
}

static struct timespec time_of(uint64_t date)
{
    return (struct timespec){(time_t)(date / 1000000000), (long)(date % 1000000000)};
}

static void follow_date(const struct scan *scan, const char *path)
{
    struct stat upper;
    struct stat held;
    struct stat real;
    transfer_stat(scan->lower.held, path, &held);
    transfer_stat(scan->lower.real, path, &real);
    uint64_t date = GREATER(units_nanoseconds(held.st_ctim), units_nanoseconds(real.st_ctim));
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(scan->upper, path, &name);
    /* A microsecond later, since the two may be of the same tick. */
    if (transfer_stat(parent, name, &upper) && date >= units_nanoseconds(upper.st_mtim))
        utimensat(parent, name, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, time_of(date + 1000)},
                  AT_SYMLINK_NOFOLLOW);
}

void scan_follow_dates(const struct scan *scan)
{
    follow_date(scan, ".");
    for (size_t i = 0; i < scan->changes.count; i++) {
        const struct change *change = &scan->changes.items[i];
        if (change->kind == CHANGE_FOLDER && S_ISDIR(change->lower_mode))
            follow_date(scan, change->path);
    }
}

void scan_set_horizon(const char *layer, uint64_t date)
{
    AUTO_FREE char *path = alloc_format("%s/" LAYER_MOUNTED, layer);
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    futimens(file, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, time_of(date)});
}
