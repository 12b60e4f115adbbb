#include "sandbox/workspace/publisher.h"

#include "common/path.h"
#include "sandbox/hiding.h"
#include "sandbox/workspace/datafiles.h"
#include "sandbox/workspace/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define EXECUTABLE (S_IXUSR | S_IXGRP | S_IXOTH)

struct publisher {
    struct survey *survey;
    const struct spec *spec;
    bool publish;
    struct strlist *mapped;
    struct outcome *outcome;
    /* What any session has published in this folder. It is read, and locked, on first use. */
    int lock;
    struct ledger earlier, added;
};

static char *record_path(const struct publisher *self)
{
    return alloc_format("%s/published", self->spec->lasting);
}

static struct change *find_earlier(struct publisher *self, const char *path)
{
    if (self->lock < 0) {
        AUTO_FREE char *record = record_path(self);
        struct error error;
        self->lock = path_lock(AT_FDCWD, self->spec->lasting, LOCK_EX);
        if (ledger_load(&self->earlier, record, &error) < 0) {
            outcome_add_problem(self->outcome, error.text);
            self->publish = false;
        }
    }
    return ledger_find(&self->earlier, path);
}

static void save_record(struct publisher *self)
{
    struct ledger *all = &self->added;
    size_t added = all->count;
    for (size_t i = 0; added && i < self->earlier.count; i++) {
        struct change kept = self->earlier.items[i];
        if (ledger_find(&(struct ledger){all->items, added}, kept.path) ||
            faccessat(self->survey->real, kept.path, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        kept.path = alloc_string(kept.path);
        ledger_add(all, kept);
    }
    AUTO_FREE char *record = record_path(self);
    struct error error;
    ledger_sort(all);
    if (added && ledger_save(all, record, &error) < 0)
        outcome_add_problem(self->outcome, error.text);
}

/* SQLite completes its journal's header before it lets uncommitted pages into the database. */
static bool is_mid_transaction(const struct survey *survey, const struct change *change)
{
    AUTO_FREE char *path = alloc_format("%s-journal", change->path);
    AUTO_CLOSE int journal = transfer_open(survey->upper, path, O_RDONLY);
    char first;
    return journal >= 0 && read(journal, &first, 1) == 1 && first;
}

static bool may_publish(struct publisher *self, const struct change *change)
{
    const struct spec *spec = self->spec;
    if (!self->publish || change->shared || (change->inner_mode & EXECUTABLE) ||
        !datafiles_include(change->path, !spec->strip_active_output) ||
        is_mid_transaction(self->survey, change))
        return false;
    const struct change *earlier = find_earlier(self, change->path);
    /* With another base, a second session has published it while this one was writing. */
    bool ours = earlier && earlier->base == change->outer && change->base == change->outer;
    return self->publish && (change->outer == STAMP_ABSENT || ours);
}

/* Takes the file's stamp in such a way that any later write gives it another. */
static void take_stamp(struct publisher *self, struct change *change, int file)
{
    /* A lease is refused while the file is open for writing. */
    if (fcntl(file, F_SETLEASE, F_RDLCK) == 0) {
        fcntl(file, F_SETLEASE, F_UNLCK);
    } else {
        /* A write to a mapping sets the date only if the page was clean. */
        sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
        if (!strlist_contains(self->mapped, change->path))
            strlist_add(self->mapped, change->path);
    }
    /* Dates move in ticks of some milliseconds, so the next cell could write at the same one. */
    struct stat status;
    if (fstat(file, &status) < 0)
        return;
    struct timespec dates[] = {{.tv_nsec = UTIME_OMIT}, status.st_mtim};
    dates[1].tv_nsec ^= 1;
    if (futimens(file, dates) == 0 && fstat(file, &status) == 0)
        change->inner = stamp_of(&status);
}

/* Opening a file for writing copies it into the layer, even if nothing is written. */
static bool is_unchanged(const struct publisher *self, const struct change *change, int file)
{
    if (change->outer_mode != change->inner_mode)
        return false;
    AUTO_CLOSE int outer = transfer_open(self->survey->real, change->path, O_RDONLY);
    return outer >= 0 && transfer_is_same(file, outer);
}

static bool settle_file(struct publisher *self, struct change *change)
{
    AUTO_FREE char *path = alloc_format("%s/%s", self->spec->folder, change->path);
    AUTO_CLOSE int file = transfer_open(self->survey->upper, change->path, O_RDONLY);
    if (file < 0 || hiding_covers(self->spec, path))
        return false;
    bool wanted = may_publish(self, change);
    if (wanted || change->outer_mode == change->inner_mode)
        take_stamp(self, change, file);
    if (is_unchanged(self, change, file))
        return true;
    if (!wanted)
        return false;
    mode_t mode = (change->inner_mode & DEFFILEMODE & ~(mode_t)self->spec->umask) | S_IRUSR;
    if (transfer_make_way(self->survey->upper, self->survey->real, change->path) == 0 &&
        transfer_place_file(self->survey->real, change, file, mode, false) == 0) {
        ledger_add(&self->added,
                   (struct change){.path = alloc_string(change->path), .base = change->outer});
        return true;
    }
    /* These mean that the real folder has something else there, or on the way. */
    if (errno != ESTALE && errno != ENOTDIR) {
        struct error error;
        error_errno(&error, "cannot write %.200s to the real folder", change->path);
        outcome_add_problem(self->outcome, error.text);
    }
    return false;
}

/* The sandbox's set-up makes these, not its code. */
static bool is_mount_point(const struct spec *spec, const struct change *change)
{
    AUTO_FREE char *path = alloc_format("%s/%s", spec->folder, change->path);
    for (char **mount = spec->mounts.items; mount && *mount; mount += MOUNT_ITEMS)
        if (path_within(mount[MOUNT_TARGET], path))
            return change->outer == STAMP_ABSENT;
    return false;
}

static bool is_same_link(const struct survey *survey, const struct change *change)
{
    char inner[PATH_MAX];
    char outer[PATH_MAX];
    return transfer_read_link(survey->upper, change->path, inner, sizeof inner) == 0 &&
           transfer_read_link(survey->real, change->path, outer, sizeof outer) == 0 &&
           !strcmp(inner, outer);
}

static void judge(struct publisher *self, struct change *change)
{
    if (self->spec->files != FILES_GUARDED || is_mount_point(self->spec, change) ||
        (change->kind == CHANGE_LINK && is_same_link(self->survey, change)) ||
        (change->kind == CHANGE_FILE && settle_file(self, change))) {
        survey_settle(self->survey, change);
        return;
    }
    change->state = CHANGE_HELD;
    self->survey->altered = true;
    outcome_add_held(self->outcome, &self->survey->changes, change);
}

void publisher_judge(struct survey *survey, const struct spec *spec, bool publish,
                     struct strlist *mapped, struct outcome *outcome)
{
    struct publisher self = {survey, spec, publish, mapped, outcome, -1, {0}, {0}};
    for (size_t i = 0; i < survey->changes.count; i++)
        if (survey->changes.items[i].state == CHANGE_FRESH)
            judge(&self, &survey->changes.items[i]);
    save_record(&self);
    if (self.added.count)
        survey_repeat(survey); /* for the folders that were made on the way */
    ledger_free(&self.earlier);
    ledger_free(&self.added);
    alloc_close_at(&self.lock);
}
