#include "sandbox/workspace/undo_files.h"

#include "common/os/path.h"
#include "sandbox/layers/datafiles.h"
#include "sandbox/workspace/stage.h"

#include "common/units.h"
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

/* What one path is to show. */
struct target {
    const struct version_record *first, *end; /* all of the path's */
    struct file_state wanted;
    uint64_t expected; /* the stamp that it has if nobody else has changed it */
    enum { TARGET_OPEN, TARGET_DONE, TARGET_CHANGED, TARGET_GONE } state;
    bool is_partial; /* somebody's change lies between the session's, and is as far as it goes */
};

struct reversal {
    const struct publisher *publisher;
    struct held *held;
    const struct manifest *spared;
    struct version_records records;
    struct target *targets; /* in the order of their paths */
    size_t count;
    struct change_index paths; /* the same */
};

#define FOR_EACH_TARGET(self)                                                                      \
    for (struct target *target = (self)->targets; target < (self)->targets + (self)->count;        \
         target++)

static const char *path_of(const struct target *target)
{
    return target->first->path;
}

static struct file_state find_state(const struct reversal *self, const char *path)
{
    return versions_find_state(held_lower(self->held), path);
}

/* A version that an undo has brought back has a new stamp, and stands for the old one. */
static uint64_t find_origin(const struct target *target, uint64_t stamp)
{
    for (const struct version_record *each = target->first; each < target->end; each++)
        if (stamp >= FILE_VERSION_FIRST_FREE && each->after.stamp == stamp && each->origin)
            return each->origin;
    return stamp;
}

static bool is_same(const struct target *target, uint64_t one, uint64_t other)
{
    return find_origin(target, one) == find_origin(target, other);
}

/* Planning */

static bool plan_taking_back(struct target *target, uint64_t from)
{
    const struct version_record *record = target->end - 1;
    if (record->mark < from)
        return false;
    target->expected = record->after.stamp;
    for (; record > target->first && record[-1].mark >= from; record--) {
        target->is_partial = record->before.stamp != record[-1].after.stamp;
        if (target->is_partial)
            break;
    }
    target->wanted = record->before;
    return true;
}

static bool plan_making_again(struct target *target, uint64_t of)
{
    bool any = false;
    for (const struct version_record *record = target->first; record < target->end; record++) {
        if (record->mark != of)
            continue;
        target->expected = any ? target->expected : record->before.stamp;
        target->wanted = record->after;
        any = true;
    }
    return any;
}

static void plan(struct reversal *self, bool (*choose)(struct target *, uint64_t), uint64_t mark)
{
    const struct version_record *end = self->records.items + self->records.count;
    for (struct target target = {.end = self->records.items}; target.end < end;) {
        target = (struct target){.first = target.end, .end = target.end};
        while (target.end < end && !strcmp(target.end->path, target.first->path))
            target.end++;
        if ((self->spared && manifest_find(self->spared, path_of(&target))) ||
            !choose(&target, mark))
            continue;
        self->targets = alloc_grow(self->targets, self->count, sizeof target);
        self->targets[self->count++] = target;
        change_index_add_path(&self->paths, path_of(&target));
    }
}

static struct target *find_target(const struct reversal *self, const char *path)
{
    const struct change *found = change_index_find(&self->paths, path);
    return found ? &self->targets[found - self->paths.items] : NULL;
}

/* Whether all that the folder shows is to go as well. */
static bool is_emptied(const struct reversal *self, const char *path)
{
    AUTO_LOWER folder = lower_open_folder(held_lower(self->held), path);
    AUTO_STRLIST names = {0};
    lower_list(folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *child = path_join(path, names.items[i]);
        const struct target *target = find_target(self, child);
        if (!datafiles_is_cache(names.items[i]) &&
            (!target || target->wanted.stamp || target->state != TARGET_OPEN))
            return false;
    }
    return true;
}

/* The earlier contents of a file that has been appended to are the start of the later. */
static int open_contents(const struct reversal *self, const struct target *target)
{
    uint64_t stamp = target->wanted.stamp;
    for (const struct version_record *each = target->first;; each++) {
        AUTO_FREE char *kept = versions_find_contents(self->held->versions, stamp);
        int file = open(kept, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        struct lower_entry now = lower_find(held_lower(self->held), path_of(target));
        if (file >= 0 || now.stamp == stamp)
            return file >= 0 ? file : transfer_open(now.root, path_of(target), O_PATH);
        while (each < target->end && !(each->is_append && each->before.stamp == stamp))
            each++;
        if (each == target->end)
            return -1;
        stamp = each->after.stamp;
    }
}

/* Whether it is enough to drop what is held. The real file may be the user's newer one. */
static bool uncovers(const struct reversal *self, const struct target *target)
{
    struct stat real;
    struct stat held;
    const struct scan *scan = &self->held->scan;
    uint64_t stamp = transfer_stat(scan->lower.real, path_of(target), &real);
    if (!target->wanted.is_real || !stamp || !transfer_stat(scan->upper, path_of(target), &held))
        return false;
    if (S_ISDIR(target->wanted.mode))
        return S_ISDIR(real.st_mode) && !S_ISDIR(held.st_mode);
    AUTO_CLOSE int kept = stamp == target->wanted.stamp ? -1 : open_contents(self, target);
    return kept < 0;
}

static void judge(const struct reversal *self, struct target *target)
{
    struct file_state now = find_state(self, path_of(target));
    AUTO_CLOSE int contents = -1;
    if (target->state != TARGET_OPEN)
        return;
    /* Whoever has deleted a part may have written others in its place. */
    if (is_same(target, now.stamp, target->wanted.stamp))
        target->state = !now.stamp && target->expected && datafiles_is_part(path_of(target))
                            ? TARGET_CHANGED
                            : TARGET_DONE;
    else if (!is_same(target, now.stamp, target->expected))
        target->state = TARGET_CHANGED;
    else if (S_ISDIR(now.mode) && !is_emptied(self, path_of(target)))
        target->state = target->wanted.stamp ? TARGET_CHANGED : TARGET_DONE;
    else if (target->wanted.stamp && !S_ISDIR(target->wanted.mode) && !uncovers(self, target) &&
             (contents = open_contents(self, target)) < 0)
        target->state = TARGET_GONE;
}

static bool stays(const struct target *target)
{
    return target->state == TARGET_CHANGED || target->state == TARGET_GONE;
}

/* Those with a file that stays, if that is named like a part or a deleted one is to come back. */
static void list_blocked(const struct reversal *self, struct change_index *blocked)
{
    AUTO_CHANGE_INDEX rewritten = {0};
    FOR_EACH_TARGET (self) {
        char *dataset = !target->expected && S_ISREG(target->wanted.mode)
                            ? datafiles_find_dataset(path_of(target), NULL, "")
                            : NULL;
        if (dataset)
            change_index_add(&rewritten, (struct change){.path = dataset});
    }
    change_index_sort(&rewritten);
    FOR_EACH_TARGET (self) {
        AUTO_FREE char *dataset =
            stays(target) ? datafiles_find_dataset(path_of(target), NULL, "") : NULL;
        if (dataset &&
            (datafiles_is_part(path_of(target)) || change_index_find(&rewritten, dataset)))
            change_index_add_path(blocked, dataset)->state = target->state;
    }
    change_index_sort(blocked);
}

/* A dataset goes back as a whole, or not at all. */
static void keep_datasets_whole(struct reversal *self)
{
    AUTO_CHANGE_INDEX blocked = {0};
    list_blocked(self, &blocked);
    FOR_EACH_TARGET (self) {
        AUTO_FREE char *dataset =
            blocked.count ? datafiles_find_dataset(path_of(target), NULL, "") : NULL;
        const struct change *cause = dataset ? change_index_find(&blocked, dataset) : NULL;
        if (cause && target->state == TARGET_OPEN && !S_ISDIR(target->wanted.mode) &&
            !S_ISDIR(find_state(self, path_of(target)).mode))
            target->state = cause->state == TARGET_GONE ? TARGET_GONE : TARGET_CHANGED;
    }
}

/* A deleted folder comes back first, with a deletion for each of its entries. */
static void judge_all(struct reversal *self)
{
    FOR_EACH_TARGET (self)
        if (S_ISDIR(target->wanted.mode) && uncovers(self, target) &&
            is_same(target, find_state(self, path_of(target)).stamp, target->expected))
            held_add_folder(self->held, self->held->scan.lower.real, path_of(target));
    /* Twice, since a folder goes only if its entries do. */
    for (size_t i = self->count; i-- > 0;)
        judge(self, &self->targets[i]);
    keep_datasets_whole(self);
    for (size_t i = self->count; i-- > 0;)
        judge(self, &self->targets[i]);
}

/* Staging */

/*
 * It keeps its date, which a replay knows it by. A database does not: it lacks what its connection
 * had not committed, which a checkpoint then has to put back.
 */
static int stage_file(const struct target *target, int contents, int parent, const char *name)
{
    AUTO_FREE char *link = alloc_format("/proc/self/fd/%d", contents);
    AUTO_SOURCE source = {open(link, O_RDONLY | O_CLOEXEC), -1, -1};
    struct stat status;
    if (fstat(source.file, &status) < 0)
        return -1;
    bool is_database = sqlite_is_database(&source);
    if (!is_database && (uint64_t)status.st_size == target->wanted.size &&
        linkat(AT_FDCWD, link, parent, name, AT_SYMLINK_FOLLOW) == 0)
        return 0;
    AUTO_CLOSE int copy = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct timespec dates[] = {{.tv_nsec = UTIME_OMIT}, units_timespec(target->wanted.date)};
    if (transfer_copy(source.file, copy) < 0 || ftruncate(copy, (off_t)target->wanted.size) < 0 ||
        fchmod(copy, target->wanted.mode & ACCESSPERMS) < 0)
        return -1;
    return is_database ? 0 : futimens(copy, dates);
}

static int stage_target(const struct reversal *self, const struct stage *stage,
                        const struct target *target)
{
    const char *name;
    AUTO_CLOSE int parent = stage_open_parent(stage, path_of(target), &name);
    if (parent < 0)
        return errno == ENOTDIR ? 0 : -1;
    if (!target->wanted.stamp)
        return transfer_make_whiteout(parent, name);
    if (S_ISDIR(target->wanted.mode))
        return mkdirat(parent, name, (target->wanted.mode & ACCESSPERMS) | S_IRWXU);
    AUTO_CLOSE int contents = open_contents(self, target);
    char text[PATH_MAX] = "";
    if (S_ISLNK(target->wanted.mode))
        return readlinkat(contents, "", text, sizeof text - 1) < 0 ? -1
                                                                   : symlinkat(text, parent, name);
    return stage_file(target, contents, parent, name);
}

static void carry_out(struct reversal *self, uint64_t mark)
{
    AUTO_STAGE stage = stage_open(self->held->versions);
    FOR_EACH_TARGET (self) {
        self->paths.items[target - self->targets].base = find_origin(target, target->wanted.stamp);
        if (target->state != TARGET_OPEN ||
            (!target->wanted.stamp && !find_state(self, path_of(target)).stamp))
            continue;
        if (uncovers(self, target))
            held_remove(self->held, path_of(target));
        else if (stage_target(self, &stage, target) < 0)
            target->state = TARGET_GONE;
    }
    held_update(self->held);
    stage_flush(&stage, self->publisher, NULL, false);
    versions_commit(self->held->versions, held_lower(self->held), mark, &self->paths);
}

static void report(const struct reversal *self)
{
    const struct publisher *publisher = self->publisher;
    FOR_EACH_TARGET (self) {
        enum reversed how = target->state == TARGET_GONE ? REVERSED_GONE
                            : target->state == TARGET_CHANGED || target->is_partial
                                ? REVERSED_CHANGED
                                : REVERSED_DONE;
        bool is_folder = target->wanted.stamp == FILE_VERSION_CONSTANT ||
                         target->expected == FILE_VERSION_CONSTANT;
        if (how != REVERSED_DONE || (target->state == TARGET_OPEN && !is_folder))
            status_report_add_reversed(publisher->status, publisher->spec, path_of(target), how);
    }
}

static struct reversal begin(const struct publisher *publisher, uint64_t mark,
                             const struct manifest *spared)
{
    struct reversal self = {.publisher = publisher, .held = publisher->held, .spared = spared};
    if (versions_load(self.held->versions, spared, &self.records) > mark)
        status_report_add_reversed(publisher->status, publisher->spec, "", REVERSED_GONE);
    return self;
}

static void end(struct reversal *self)
{
    versions_free_records(&self->records);
    change_index_free(&self->paths);
    free(self->targets);
}

void undo_files_take_back(const struct publisher *publisher, uint64_t from, uint64_t mark,
                          const struct manifest *spared)
{
    CLEANUP(end) struct reversal self = begin(publisher, from, spared);
    plan(&self, plan_taking_back, from);
    judge_all(&self);
    if (self.count)
        carry_out(&self, mark);
    report(&self);
}

void undo_files_make_again(const struct publisher *publisher, uint64_t of, uint64_t mark)
{
    CLEANUP(end) struct reversal self = begin(publisher, of, NULL);
    bool is_whole = true;
    plan(&self, plan_making_again, of);
    judge_all(&self);
    FOR_EACH_TARGET (&self)
        is_whole &= !stays(target);
    FOR_EACH_TARGET (&self)
        if (!is_whole && !stays(target))
            target->state = TARGET_DONE;
    if (self.count)
        carry_out(&self, mark);
    report(&self);
}
