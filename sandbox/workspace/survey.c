#include "sandbox/workspace/survey.h"

#include "common/path.h"
#include "common/units.h"
#include "sandbox/tree.h"
#include "sandbox/workspace/layer.h"
#include "sandbox/workspace/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#define OPAQUE "user.overlay.opaque"
#define CACHE "__pycache__"

struct scan {
    struct survey *survey;
    struct ledger known;
    /* By depth, for the folders that the walk is in. */
    int outer_folders[TREE_MAX_DEPTH + 1];
    bool opaque[TREE_MAX_DEPTH + 1];
    uint64_t horizons[TREE_MAX_DEPTH + 1];
};

static enum change_kind kind_of(const struct stat *status)
{
    if (S_ISCHR(status->st_mode) && !status->st_rdev)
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
        const char *name;
        AUTO_CLOSE int parent = known->state == CHANGE_SETTLED
                                    ? -1
                                    : transfer_open_parent(scan->survey->real, known->path, &name);
        struct stat outer;
        if (parent >= 0 && fstatat(parent, name, &outer, AT_SYMLINK_NOFOLLOW) == 0 &&
            stamp_of(&outer) != known->base)
            return true;
    }
    return false;
}

/* `horizon` is the last date at which the sandbox is sure to have seen the outer version. */
static struct change *add(struct scan *scan, struct change change, uint64_t horizon,
                          int outer_folder, const char *name)
{
    struct stat outer = {0};
    if (outer_folder >= 0 && fstatat(outer_folder, name, &outer, AT_SYMLINK_NOFOLLOW) == 0)
        change.outer = stamp_of(&outer);
    change.outer_mode = outer.st_mode;
    change.outer_date = units_nanoseconds(outer.st_ctim);
    change.foreign = change.outer && transfer_is_foreign(&outer);
    horizon = LESSER(horizon, change.since);
    /* The deletion of a file keeps its own date, since a file that is saved later undoes it. */
    if (change.kind != CHANGE_DELETION || S_ISDIR(outer.st_mode))
        change.since = horizon;
    const struct change *known = ledger_find(&scan->known, change.path);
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
static void add_hidden(struct scan *scan, const struct tree_entry *folder, int inner, int outer)
{
    AUTO_STRLIST struct strlist names = {0};
    path_list(outer, ".", &names);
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
    int *outer = &scan->outer_folders[entry->depth + 1];
    alloc_close_at(outer);
    if (S_ISDIR(folder->outer_mode))
        *outer = openat(scan->outer_folders[entry->depth], entry->name, flags);
    AUTO_CLOSE int inner = openat(entry->parent, entry->name, flags);
    tripwire_lay(scan->survey->tripwire, inner, *outer);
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
        .shared = stamped && entry->status.st_nlink > 1,
        .ignored = kind == CHANGE_FOLDER && !strcmp(entry->name, CACHE),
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
        AUTO_FREE char *folder =
            slice_copy((struct slice){known->path, (size_t)(slash - known->path)});
        const struct change *parent = ledger_find(&sorted, folder);
        const char *name;
        AUTO_CLOSE int outer = parent && is_merged(parent)
                                   ? transfer_open_parent(scan->survey->real, known->path, &name)
                                   : -1;
        if (outer >= 0 && faccessat(outer, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            add(scan, deletion_of(alloc_string(known->path), units_date()), scan->survey->horizon,
                outer, name);
    }
}

void survey_repeat(struct survey *survey)
{
    struct scan scan = {survey, survey->changes, {survey->real}, {false}, {survey->horizon}};
    survey->changes = (struct ledger){0};
    for (size_t i = 1; i < COUNT_OF(scan.outer_folders); i++)
        scan.outer_folders[i] = -1;
    tripwire_lay(survey->tripwire, survey->upper, survey->real);
    survey->partial = tree_walk(survey->lock, LAYER_UPPER, true, visit, &scan) < 0;
    for (size_t i = 1; i < COUNT_OF(scan.outer_folders); i++)
        alloc_close_at(&scan.outer_folders[i]);
    ledger_sort(&survey->changes);
    if (!survey->partial)
        add_vanished(&scan);
    ledger_sort(&survey->changes);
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
    struct stat cache;
    if (folder >= 0 && fstatat(folder, CACHE, &cache, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISDIR(cache.st_mode))
        tree_remove(folder, CACHE);
    if (parent >= 0 && change->ignored)
        tree_remove(parent, name);
    else if (parent >= 0)
        unlinkat(parent, name, change->kind == CHANGE_FOLDER ? AT_REMOVEDIR : 0);
}

void survey_drop_drafts(const struct survey *survey)
{
    for (size_t i = 0; i < survey->changes.count; i++) {
        const struct change *change = &survey->changes.items[i];
        if (change->state != CHANGE_SETTLED && change->inner >= STAMP_FIRST_FREE)
            transfer_drop_draft(survey->real, change);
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
