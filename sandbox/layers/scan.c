#include "sandbox/layers/scan.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "common/units.h"
#include "sandbox/layers/datafiles.h"
#include "sandbox/workspace/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#define OPAQUE "user.overlay.opaque"

struct scan {
    struct survey *survey;
    struct ledger known;
    /* By depth, for the folders that the walk is in. */
    struct lower outer_folders[TREE_MAX_DEPTH + 1];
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
static bool covers_conflict(const struct scan *scan, const struct change *folder)
{
    const struct change *end = scan->known.items + scan->known.count;
    for (const struct change *known = folder + 1;
         known < end && path_within(known->path, folder->path); known++) {
        uint64_t outer = known->state == CHANGE_SETTLED
                             ? STAMP_ABSENT
                             : lower_find(scan->survey->lower, known->path).stamp;
        if (outer && outer != known->base)
            return true;
    }
    return false;
}

/* `horizon` is the last date at which the sandbox is sure to have seen the outer version. */
static struct change *add(struct scan *scan, struct change change, uint64_t horizon,
                          struct lower outer_folder, const char *name)
{
    struct lower_entry entry = lower_find(outer_folder, name);
    struct stat outer = entry.status;
    change.outer = entry.stamp;
    change.outer_mode = outer.st_mode;
    change.outer_date = units_nanoseconds(outer.st_ctim);
    change.foreign = change.outer && transfer_is_foreign(&outer);
    horizon = LESSER(horizon, change.since);
    /* The deletion of a file keeps its own date, since a file that is saved later undoes it. */
    if (change.kind != CHANGE_DELETION || S_ISDIR(outer.st_mode))
        change.since = horizon;
    const struct change *known = ledger_find(&scan->known, change.path);
    if (known && known->kind == change.kind) {
        change.flags = known->flags;
        change.digest = known->digest;
    }
    if (change.kind == CHANGE_FOLDER && S_ISDIR(outer.st_mode)) {
        change.state = CHANGE_SETTLED;
        change.base = change.outer = STAMP_CONSTANT;
    } else if (known && (!is_merged(known) || change.kind == CHANGE_FOLDER)) {
        change.base = known->base;
        change.since = known->state == CHANGE_SETTLED ? change.since : known->since;
        change.state = known->inner == change.inner && known->kind == change.kind ? known->state
                                                                                  : CHANGE_FRESH;
    } else {
        bool unseen = change.outer_date > horizon || (known && covers_conflict(scan, known));
        change.base = unseen ? STAMP_UNKNOWN : change.outer;
    }
    scan->survey->altered |= !known || known->state != change.state || known->base != change.base ||
                             known->inner != change.inner || known->kind != change.kind;
    return ledger_add(&scan->survey->changes, change);
}

static struct change deletion_of(char *path, uint64_t date)
{
    return (struct change){.path = path,
                           .kind = CHANGE_DELETION,
                           .inner = STAMP_CONSTANT,
                           .since = date,
                           .implied = true};
}

/* An opaque folder stands for the deletion of each outer entry that it does not have. */
static void add_hidden(struct scan *scan, const struct tree_entry *folder, int inner,
                       struct lower outer)
{
    AUTO_STRLIST struct strlist names = {0};
    lower_list(outer, &names);
    uint64_t made = units_nanoseconds(folder->status.st_ctim);
    uint64_t horizon = LESSER(made, scan->horizons[folder->depth + 1]);
    struct stat status;
    for (size_t i = 0; i < names.count; i++)
        if (fstatat(inner, names.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
            add(scan, deletion_of(alloc_format("%s/%s", folder->path, names.items[i]), horizon),
                horizon, outer, names.items[i]);
}

static void enter(struct scan *scan, const struct tree_entry *entry, struct change *folder)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    struct lower *outer = &scan->outer_folders[entry->depth + 1];
    lower_close(outer);
    if (S_ISDIR(folder->outer_mode))
        *outer = lower_open_folder(scan->outer_folders[entry->depth], entry->name);
    AUTO_CLOSE int inner = openat(entry->parent, entry->name, flags);
    tripwire_lay(scan->survey->tripwire, inner, outer->real);
    /* In a folder that takes the place of a deleted one, nothing was seen after the deletion. */
    const struct change *known = ledger_find(&scan->known, folder->path);
    uint64_t above = scan->horizons[entry->depth];
    bool was_covered = known && known->kind != CHANGE_FOLDER && known->state != CHANGE_SETTLED;
    scan->horizons[entry->depth + 1] = was_covered ? LESSER(above, known->since) : above;
    char value;
    folder->opaque = fgetxattr(inner, OPAQUE, &value, 1) == 1 && value == 'y';
    scan->opaque[entry->depth + 1] = folder->opaque || scan->opaque[entry->depth];
    if (scan->opaque[entry->depth + 1] && inner >= 0)
        add_hidden(scan, entry, inner, *outer);
}

static bool visit(void *context, const struct tree_entry *entry)
{
    struct scan *scan = context;
    enum change_kind kind = kind_of(&entry->status);
    /* The whiteouts of a layer are all one inode, so their dates do not tell them apart. */
    bool stamped = kind != CHANGE_FOLDER && kind != CHANGE_DELETION;
    struct change found = {
        .path = alloc_string(entry->path),
        .kind = kind,
        .inner = stamped ? stamp_of(&entry->status) : STAMP_CONSTANT,
        .since = units_nanoseconds(entry->status.st_ctim),
        .inner_mode = entry->status.st_mode,
        .size = (uint64_t)entry->status.st_size,
        .date = units_nanoseconds(entry->status.st_mtim),
        .shared = stamped && entry->status.st_nlink > 1,
        .ignored = kind == CHANGE_FOLDER && datafiles_is_cache(entry->name),
    };
    struct change *change = add(scan, found, scan->horizons[entry->depth],
                                scan->outer_folders[entry->depth], entry->name);
    if (kind == CHANGE_FOLDER && !found.ignored)
        enter(scan, entry, change);
    return !found.ignored;
}

/*
 * While a sandbox holds open a folder that it made, its overlay does not know that the folder has
 * since been published. Deleting a published file there leaves no whiteout.
 */
static void add_vanished(struct scan *scan)
{
    struct ledger *changes = &scan->survey->changes;
    size_t found = changes->count;
    for (size_t i = 0; i < scan->known.count; i++) {
        const struct change *known = &scan->known.items[i];
        const char *slash = strrchr(known->path, '/');
        struct ledger sorted = {changes->items, found};
        bool real = known->kind == CHANGE_DELETION ? known->state != CHANGE_SETTLED
                                                   : known->state == CHANGE_SETTLED && known->base;
        if (!slash || !real || ledger_find(&sorted, known->path))
            continue;
        AUTO_FREE char *folder = path_parent(known->path);
        const struct change *parent = ledger_find(&sorted, folder);
        AUTO_LOWER struct lower outer = parent && is_merged(parent)
                                            ? lower_open_folder(scan->survey->lower, folder)
                                            : LOWER_NONE;
        if (lower_find(outer, slash + 1).stamp)
            add(scan, deletion_of(alloc_string(known->path), units_date()), scan->survey->horizon,
                outer, slash + 1);
    }
}

/* A sandbox that opens a database read-only still copies its logs up. */
static void find_logs(struct survey *survey)
{
    for (size_t i = 0; i < survey->changes.count; i++) {
        struct change *change = &survey->changes.items[i];
        AUTO_FREE char *path = sqlite_find_database(change->path);
        if (!path || (change->kind != CHANGE_FILE && change->kind != CHANGE_DELETION))
            continue;
        bool is_beneath = !ledger_find(&survey->changes, path) && survey->lower.held >= 0;
        AUTO_CLOSE int database = transfer_open(
            is_beneath ? lower_find(survey->lower, path).root : survey->upper, path, O_RDONLY);
        change->is_log = sqlite_may_be_database(database, path);
    }
}

void survey_repeat(struct survey *survey)
{
    struct scan scan = {survey, survey->changes, {survey->lower}, {false}, {survey->horizon}};
    survey->changes = (struct ledger){0};
    for (size_t i = 1; i < COUNT_OF(scan.outer_folders); i++)
        scan.outer_folders[i] = LOWER_NONE;
    tripwire_lay(survey->tripwire, survey->upper, survey->lower.real);
    survey->partial = tree_walk(survey->lock, LAYER_UPPER, true, visit, &scan) < 0;
    for (size_t i = 1; i < COUNT_OF(scan.outer_folders); i++)
        lower_close(&scan.outer_folders[i]);
    ledger_sort(&survey->changes);
    if (!survey->partial)
        add_vanished(&scan);
    ledger_sort(&survey->changes);
    find_logs(survey);
    survey->altered |= survey->changes.count != scan.known.count;
    ledger_free(&scan.known);
}

static char *ledger_path(const struct survey *survey)
{
    return alloc_format("%s/ledger", survey->layer);
}

int survey_open(struct survey *survey, struct error *error)
{
    AUTO_FREE char *path = ledger_path(survey);
    survey->lock = path_lock(AT_FDCWD, survey->layer, LOCK_EX);
    survey->upper =
        survey->lock < 0 ? -1 : openat(survey->lock, LAYER_UPPER, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int result = survey->upper < 0 ? error_errno(error, "cannot open %s", survey->layer)
                                   : ledger_load(&survey->changes, path, error);
    struct stat mounted;
    survey->horizon = fstatat(survey->lock, LAYER_MOUNTED, &mounted, 0) == 0
                          ? units_nanoseconds(mounted.st_mtim)
                          : units_date();
    if (result < 0)
        survey_close(survey);
    else
        survey_repeat(survey);
    return result;
}

int survey_save(struct survey *survey, struct error *error)
{
    AUTO_FREE char *path = ledger_path(survey);
    int result = survey->altered ? ledger_save(&survey->changes, path, error) : 0;
    survey->altered = result < 0;
    return result;
}

void survey_close(struct survey *survey)
{
    ledger_free(&survey->changes);
    alloc_close_at(&survey->upper);
    alloc_close_at(&survey->lock);
}

void survey_settle(struct survey *survey, struct change *change)
{
    change->state = CHANGE_SETTLED;
    change->base = change->outer;
    survey->altered = true;
}

/* Dropping a deletion loses nothing, so a file that the user has put there since wins over it. */
bool survey_gives_way(const struct change *change)
{
    if (change->kind == CHANGE_DELETION && change->outer == STAMP_ABSENT)
        return true;
    if (change->outer == change->base)
        return false;
    if (change->state == CHANGE_SETTLED || change->implied)
        return true;
    /* One that was saved earlier during the same cell may be the very one that the cell meant. */
    bool saved_later = change->base != STAMP_UNKNOWN || change->outer_date > change->since;
    return change->kind == CHANGE_DELETION && !S_ISDIR(change->outer_mode) && saved_later;
}

static void remove_caches(int folder)
{
    AUTO_STRLIST struct strlist names = {0};
    path_list(folder, ".", &names);
    for (size_t i = 0; i < names.count; i++) {
        struct stat status;
        if (datafiles_is_cache(names.items[i]) && transfer_stat(folder, names.items[i], &status) &&
            S_ISDIR(status.st_mode))
            tree_remove(folder, names.items[i]);
    }
}

void survey_evict(struct survey *survey, const struct change *change)
{
    /* Marked like this, its absence is not taken for a deletion by the sandbox. */
    struct change *item = &survey->changes.items[change - survey->changes.items];
    item->state = CHANGE_SETTLED;
    item->base = STAMP_ABSENT;
    survey->altered = true;
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(survey->upper, change->path, &name);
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

void survey_drop_drafts(const struct survey *survey)
{
    for (size_t i = 0; i < survey->changes.count; i++) {
        const struct change *change = &survey->changes.items[i];
        if (change->state == CHANGE_SETTLED || change->inner < STAMP_FIRST_FREE)
            continue;
        transfer_drop_draft(survey->lower.real, change);
        transfer_drop_draft(survey->lower.held, change);
    }
}

void survey_spell_out(struct survey *survey)
{
    /* Backwards, so that a folder has its whiteouts before it stops being opaque. */
    for (size_t i = survey->changes.count; i-- > 0;) {
        struct change *change = &survey->changes.items[i];
        const char *name;
        AUTO_CLOSE int parent = change->implied || change->opaque
                                    ? transfer_open_parent(survey->upper, change->path, &name)
                                    : -1;
        if (change->implied && change->outer != change->base) {
            /* The host has put it there since, so it is to be seen. */
            survey_evict(survey, change);
            change->implied = false;
        } else if (parent >= 0 && change->implied) {
            change->implied = mknodat(parent, name, S_IFCHR, 0) < 0;
        } else if (parent >= 0) {
            AUTO_CLOSE int folder =
                openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
            change->opaque = fremovexattr(folder, OPAQUE) < 0;
        }
    }
}

static struct timespec time_of(uint64_t date)
{
    return (struct timespec){(time_t)(date / 1000000000), (long)(date % 1000000000)};
}

static void follow_date(const struct survey *survey, const char *path)
{
    struct stat inner;
    struct stat held;
    struct stat real;
    transfer_stat(survey->lower.held, path, &held);
    transfer_stat(survey->lower.real, path, &real);
    uint64_t date = GREATER(units_nanoseconds(held.st_ctim), units_nanoseconds(real.st_ctim));
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(survey->upper, path, &name);
    /* A microsecond later, since the two may be of the same tick. */
    if (transfer_stat(parent, name, &inner) && date >= units_nanoseconds(inner.st_mtim))
        utimensat(parent, name, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, time_of(date + 1000)},
                  AT_SYMLINK_NOFOLLOW);
}

void survey_follow_dates(const struct survey *survey)
{
    follow_date(survey, ".");
    for (size_t i = 0; i < survey->changes.count; i++) {
        const struct change *change = &survey->changes.items[i];
        if (change->kind == CHANGE_FOLDER && S_ISDIR(change->outer_mode))
            follow_date(survey, change->path);
    }
}

void survey_set_horizon(const char *layer, uint64_t date)
{
    AUTO_FREE char *path = alloc_format("%s/" LAYER_MOUNTED, layer);
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    futimens(file, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, time_of(date)});
}
