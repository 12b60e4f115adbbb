#include "sandbox/workspace/change_filter.h"

#include "common/os/path.h"
#include "sandbox/layers/attributes.h"
#include "sandbox/layers/datafiles.h"
#include "sandbox/policy/git.h"
#include "sandbox/policy/masked_paths.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A smaller file is replaced at a stroke. */
#define LEAST_APPENDED_SIZE (1 * MIB)
/* Room for a process id. A package manager's lock file is larger, and no litter. */
#define MAX_LOCK_SIZE 64

static bool has_attribute(int file, const char *name, const struct stat *status)
{
    struct attribute found;
    struct attribute expected = attribute_of(status);
    return fgetxattr(file, name, &found, sizeof found) == sizeof found &&
           found.size == expected.size && found.date == expected.date;
}

/* Takes the file's stamp in such a way that any later write gives it another. */
static void take_stamp(struct change *change, int file, struct strlist *mapped)
{
    struct stat status;
    /* A lease is refused while the file is open for writing. */
    if (fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_RDLCK) == 0) {
        fcntl(file, F_SETLEASE, F_UNLCK);
        fremovexattr(file, ATTRIBUTE_APPENDED);
    } else if (fstat(file, &status) == 0) {
        struct attribute now = attribute_of(&status);
        bool only_appends = fgetxattr(file, ATTRIBUTE_APPENDED, NULL, 0) == sizeof now;
        fsetxattr(file, ATTRIBUTE_APPENDED, &now, only_appends ? sizeof now : 0, 0);
        /* A write to a mapping sets the date only if the page was clean. */
        if (!only_appends)
            sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
        strlist_add_once(mapped, change->path);
    }
    /* Dates move in ticks of some milliseconds, so the next cell could write at the same one. */
    if (fstat(file, &status) < 0)
        return;
    struct timespec dates[] = {{.tv_nsec = UTIME_OMIT}, status.st_mtim};
    dates[1].tv_nsec ^= 1;
    if (futimens(file, dates) == 0 && fstat(file, &status) == 0)
        change->upper = file_version_of(&status);
}

/* The sandbox's set-up makes these, not its code. */
static bool is_mount_point(const struct spec *spec, const struct change *change)
{
    AUTO_FREE char *path = path_join(spec->project, change->path);
    for (char **mount = spec->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        if (path_within(mount[MOUNT_TARGET], path))
            return change->lower == FILE_VERSION_ABSENT ||
                   (change->kind == CHANGE_FILE && !change->size &&
                    !strcmp(mount[MOUNT_TARGET], path));
    return false;
}

static bool is_litter(const struct change *change)
{
    const char *suffix = strrchr(change->path, '.');
    if (change->kind == CHANGE_DELETION)
        return S_ISDIR(change->lower_mode) && datafiles_is_cache(basename(change->path));
    return change->ignored || (change->kind == CHANGE_FILE && !change->lower &&
                               change->size <= MAX_LOCK_SIZE && suffix && !strcmp(suffix, ".lock"));
}

/* A cell that empties a folder has not meant what it could not see. */
static bool deletes_hidden(const struct scan *scan, const struct spec *spec,
                           const struct change *change)
{
    AUTO_FREE char *path = change->implied ? path_join(spec->project, change->path) : NULL;
    return path && !lower_find(scan->lower, change->path).is_held &&
           masked_paths_covers(spec, path);
}

static bool is_same_link(const struct scan *scan, const struct change *change, int root)
{
    char upper[PATH_MAX];
    char lower[PATH_MAX];
    return transfer_read_link(scan->upper, change->path, upper, sizeof upper) == 0 &&
           transfer_read_link(root, change->path, lower, sizeof lower) == 0 &&
           !strcmp(upper, lower);
}

static bool is_same_file(const struct change *change, const struct source *upper, int root)
{
    AUTO_SOURCE lower = transfer_open_source(root, change->path);
    struct stat status;
    if (fstat(lower.file, &status) < 0 ||
        (status.st_mode != change->upper_mode && !git_is_index(change->path)))
        return false;
    if (git_is_index(change->path))
        return git_has_same_entries(upper->file, lower.file);
    if (upper->wal < 0 && upper->journal < 0 && lower.wal < 0 && lower.journal < 0)
        return transfer_is_same(upper->file, lower.file);
    return sqlite_digest(upper) == sqlite_digest(&lower);
}

/* A connection copies a database up, and moves its log into it, although it only reads. */
static bool is_earlier_database(const struct scan *scan, const struct change *change,
                                const struct source *upper)
{
    AUTO_SOURCE lower = lower_open_source(scan->lower, change->path);
    if (change->base == change->lower || !sqlite_is_database(upper) || lower.file < 0)
        return false;
    struct stat log = {0};
    fstat(upper->wal, &log);
    bool is_unwritten = change->date + FILE_VERSION_DATE_LAG < change->since && !log.st_size &&
                        change->base == FILE_VERSION_UNKNOWN;
    return is_unwritten || sqlite_had_digest(&lower, sqlite_digest(upper));
}

/* Opening a file for writing copies it into the layer, even if nothing is written. */
static bool sift_file(struct scan *scan, struct sifted_change *found, struct strlist *mapped)
{
    struct change *change = found->change;
    AUTO_SOURCE upper = transfer_open_source(scan->upper, change->path);
    struct lower_entry lower = lower_find(scan->lower, change->path);
    struct stat status;
    if (fstat(upper.file, &status) < 0)
        return true;
    found->is_linked = lower.is_held && lower.status.st_ino == status.st_ino;
    found->is_closed = has_attribute(upper.file, ATTRIBUTE_CLOSED, &status);
    found->is_append = !found->is_linked && change->base == change->lower &&
                       lower.status.st_mode == status.st_mode &&
                       lower.status.st_size >= (off_t)LEAST_APPENDED_SIZE &&
                       lower.status.st_size <= status.st_size &&
                       has_attribute(upper.file, ATTRIBUTE_APPENDED, &lower.status);
    change->shared = change->shared && status.st_nlink > 1U + found->is_linked;
    take_stamp(change, upper.file, mapped);
    if (found->is_append && lower.status.st_size != status.st_size)
        return true;
    if (scan->pins)
        return true;
    if (found->is_append || (!found->is_linked && is_same_file(change, &upper, lower.root))) {
        scan_resolve(scan, change);
        return false;
    }
    if (is_earlier_database(scan, change, &upper)) {
        scan_resolve(scan, change);
        change->base = FILE_VERSION_UNKNOWN; /* so that it is brought up to date */
        return false;
    }
    found->is_as_real = lower.is_held && is_same_file(change, &upper, scan->lower.real);
    return true;
}

/* A commit changes only the log. The database then stands for both. */
static void pass_to_databases(struct scan *scan)
{
    for (size_t i = 0; i < scan->changes.count; i++) {
        struct change *log = &scan->changes.items[i];
        if (!log->is_log || log->state != CHANGE_FRESH)
            continue;
        AUTO_FREE char *path = sqlite_find_database(log->path);
        struct change *database = change_index_find(&scan->changes, path);
        bool only_locks = !strcmp(log->path + strlen(path), "-shm");
        if (database && database->state == CHANGE_SETTLED && !only_locks) {
            database->state = CHANGE_FRESH;
            database->since = scan->horizon;
        }
        AUTO_CLOSE int file = only_locks ? -1 : transfer_open(scan->upper, log->path, O_RDONLY);
        AUTO_STRLIST unused = {0};
        if (file >= 0)
            take_stamp(log, file, &unused);
        uint64_t base = log->base;
        scan_resolve(scan, log);
        log->base = database ? log->base : base;
    }
}

static bool sift(struct scan *scan, const struct spec *spec, struct sifted_change *found,
                 struct strlist *mapped)
{
    struct change *change = found->change;
    if (is_litter(change) ||
        (spec && (is_mount_point(spec, change) || deletes_hidden(scan, spec, change))) ||
        (change->kind == CHANGE_LINK &&
         is_same_link(scan, change, lower_find(scan->lower, change->path).root))) {
        scan_resolve(scan, change);
        return false;
    }
    found->is_as_real = change->kind == CHANGE_LINK && is_same_link(scan, change, scan->lower.real);
    return change->kind != CHANGE_FILE || sift_file(scan, found, mapped);
}

struct sifted change_filter_list_changes(struct scan *scan, const struct spec *spec,
                                         struct strlist *mapped)
{
    struct sifted all = {0};
    pass_to_databases(scan);
    for (size_t i = 0; i < scan->changes.count; i++) {
        struct sifted_change found = {.change = &scan->changes.items[i]};
        if (found.change->state != CHANGE_FRESH || !sift(scan, spec, &found, mapped))
            continue;
        found.is_as_real &= !(spec && spec->forked);
        all.items = alloc_grow(all.items, all.count, sizeof found);
        all.items[all.count++] = found;
    }
    return all;
}
