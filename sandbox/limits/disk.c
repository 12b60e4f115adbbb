#include "sandbox/limits/disk.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/init/init.h"
#include "sandbox/limits/proc_stats.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/state_dir.h"

#include <fcntl.h>
#include <sys/pidfd.h>
#include <sys/statvfs.h>

/* What each entry counts for at least, so that empty files are not free. */
#define ENTRY_SIZE (4 * KIB)
/* Of the host's free space, this much is left alone, though a sandbox may always have the next. */
#define RESERVE (256 * MIB)
#define LEAST_ROOM (16 * MIB)
/* Bytes a microsecond: the speed of writing that the pace of looking allows for. */
#define TOP_SPEED 4000
#define SHORTEST_REST (5 * MSEC)
/* Empty files show only in the free space, where others' deletions can hide them. */
#define RECOUNT_TIME (2 * SECOND)

struct tally {
    const struct disk *disk;
    uint64_t since; /* what is older belongs to an earlier session */
    uint64_t kept, transient;
    uint64_t largest; /* of the files that --file-size still lets grow */
    uint64_t filled;  /* the latest date of those that it does not */
};

static bool add_entry(void *context, const struct tree_entry *entry)
{
    struct tally *tally = context;
    const struct stat *status = &entry->status;
    uint64_t changed = units_nanoseconds(status->st_ctim);
    uint64_t size = (uint64_t)status->st_blocks * S_BLKSIZE /
                    (S_ISREG(status->st_mode) && status->st_nlink ? status->st_nlink : 1);
    bool transient = !tally->since && !strncmp(entry->path, SESSION_DIR_TRANSIENT "/",
                                               strlen(SESSION_DIR_TRANSIENT "/"));
    if (changed >= tally->since)
        *(transient ? &tally->transient : &tally->kept) += GREATER(size, ENTRY_SIZE);
    uint64_t length = S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0;
    uint64_t most = tally->disk->spec->asked[LIMIT_FILE_SIZE];
    /* Code may date a file ahead, and publishing it flips the last bit. */
    uint64_t written = LESSER(units_nanoseconds(status->st_mtim), changed) | 1;
    tally->filled = GREATER(tally->filled, length && length == most ? written : 0);
    tally->largest = GREATER(tally->largest, length < most ? length : 0);
    return tally->since || strcmp(entry->path, SESSION_DIR_SPARE) != 0;
}

/* Returns false if a part could not be seen. An overlay's work folder is closed, and is empty. */
static bool add_tree(struct tally *tally, const char *path, uint64_t since)
{
    tally->since = since;
    return tree_walk(AT_FDCWD, path, true, add_entry, tally) != -ELOOP;
}

/* Over the distinct file systems that the sandbox can write to. Free inodes count as room. */
static uint64_t measure_free(const struct disk *self, uint64_t *scarcest)
{
    AUTO_FREE unsigned long *seen = alloc_resize(NULL, self->writable.count + 1, sizeof *seen);
    uint64_t sum = 0;
    *scarcest = UINT64_MAX;
    for (size_t i = 0; i <= self->writable.count; i++) {
        struct statvfs system = {0};
        statvfs(i ? self->writable.items[i - 1] : self->spec->session_dir, &system);
        seen[i] = system.f_fsid;
        size_t first = 0;
        while (seen[first] != seen[i])
            first++;
        sum += first == i ? system.f_bavail * system.f_frsize +
                                LESSER(system.f_favail, UINT32_MAX) * ENTRY_SIZE
                          : 0;
        if (!i && system.f_blocks)
            *scarcest = system.f_bavail * system.f_frsize;
    }
    return sum;
}

/*
 * The user's own folders may be huge. There, growth since the last look is the lesser of what the
 * sandbox has written, less what it deleted at once, and what the disk has lost, since others write
 * to that too.
 */
static void follow_writes(struct disk *self, uint64_t free_now)
{
    AUTO_PROC_STATS stats;
    proc_stats_take(&stats, self->proc, NULL);
    uint64_t written = GREATER(stats.written, self->written) - self->written;
    uint64_t cancelled = GREATER(stats.cancelled, self->cancelled) - self->cancelled;
    int64_t growth =
        LESSER((int64_t)(self->free_at_look - free_now), (int64_t)(written - cancelled));
    if (self->writable.count)
        self->growth = (uint64_t)GREATER((int64_t)self->growth + growth, 0);
    self->uncounted += written;
    self->written = stats.written;
    self->cancelled = stats.cancelled;
    self->free_at_look = free_now;
    self->followed = units_now();
}

/* The size of the session's files that have left its layer. */
static uint64_t read_evicted(const struct spec *spec)
{
    AUTO_FREE char *note = path_join(spec->layer, LAYER_SIZES);
    AUTO_FREE char *sizes = path_read_setting(AT_FDCWD, note);
    return path_find_number(sizes, "outside");
}

static uint64_t add_up(struct disk *self, uint64_t free_now)
{
    const struct spec *spec = self->spec;
    AUTO_FREE char *kept = alloc_format("%s/" SESSION_DIR_KEPT, spec->folder_state);
    follow_writes(self, free_now);
    self->uncounted = 0;
    /* First, so that a file which leaves meanwhile does not count twice. */
    self->evicted = read_evicted(spec);
    struct tally tally = {.disk = self, .kept = self->evicted};
    bool whole = add_tree(&tally, spec->session_dir, 0) &&
                 (spec->once || spec->apart || add_tree(&tally, kept, spec->since)) &&
                 (spec->files != FILES_GUARDED || add_tree(&tally, spec->layer, spec->since));
    AUTO_FREE char *home = spec_find_stored_home(spec);
    if (spec_keeps_home(spec))
        whole &= add_tree(&tally, home, spec->since);
    struct tally saved = {.disk = self};
    if (*spec->saved)
        whole &= add_tree(&saved, spec->saved, 1);
    tally.kept += GREATER(saved.kept, spec->save) - spec->save;
    uint64_t unnamed;
    uint64_t in_memory;
    proc_stats_measure_unnamed(self->proc, &unnamed, &in_memory);
    self->largest = tally.largest;
    /* Not against the time of the last count, since the dates of files lag behind the clock. */
    self->hits |= tally.filled > self->filled ? LIMIT_BIT(LIMIT_FILE_SIZE) : 0;
    self->filled = GREATER(self->filled, tally.filled);
    /* A replay writes again what the session has written, so it has a budget of its own. */
    uint64_t seen = unnamed + (spec->once ? tally.kept + tally.transient
                                          : GREATER(tally.kept, tally.transient));
    if (!whole && self->free_at_start > free_now)
        seen = GREATER(seen, self->free_at_start - free_now);
    return GREATER(seen, self->growth);
}

static void judge(struct disk *self, uint64_t before)
{
    bool over = self->used > self->limit;
    if (over && (!self->ceiling || self->used > before))
        self->hits |= LIMIT_BIT(LIMIT_DISK);
    /* A write that is under way goes on to its end. A sandbox that starts over the limit has none.
     */
    if (over && !self->ceiling)
        self->ceiling = self->used + (before && !(self->spec->traits & BACKEND_NEEDS_WRITES)
                                          ? GREATER(self->limit / 4, RESERVE)
                                          : LEAST_ROOM);
    if (over && self->used > self->ceiling) {
        self->stopped |= LIMIT_BIT(LIMIT_DISK);
        pidfd_send_signal(self->init, SIGKILL, NULL, 0);
    } else if (self->ceiling && !(self->spec->traits & BACKEND_NEEDS_WRITES)) {
        pidfd_send_signal(self->init, over ? INIT_STOP_WRITES : INIT_ALLOW_WRITES, NULL, 0);
    }
    self->ceiling = over ? self->ceiling : 0;
}

void disk_count(struct disk *disk)
{
    uint64_t scarcest;
    uint64_t before = disk->used;
    if (!disk->next_count)
        spec_list_writable(disk->spec, &disk->writable);
    disk->free_at_count = measure_free(disk, &scarcest);
    if (!disk->next_count) {
        disk->free_at_start = disk->free_at_count;
        disk->filled = units_date();
    }
    disk->used = add_up(disk, disk->free_at_count);
    disk->next_count = units_now() + RECOUNT_TIME;
    disk->limit = disk->spec->limits[LIMIT_DISK] ? disk->spec->limits[LIMIT_DISK] : UINT64_MAX;
    if (disk->spec->limits[LIMIT_DISK] && scarcest < UINT64_MAX - disk->used)
        disk->limit =
            LESSER(disk->limit, GREATER(disk->used + scarcest, RESERVE + LEAST_ROOM) - RESERVE);
    judge(disk, before);
}

static uint64_t get_distance(uint64_t one, uint64_t other)
{
    return GREATER(one, other) - LESSER(one, other);
}

static uint64_t get_room(const struct disk *self)
{
    return self->ceiling ? 0 : self->limit - self->used;
}

usec_t disk_look(void *disk)
{
    struct disk *self = disk;
    uint64_t scarcest;
    uint64_t free_now = measure_free(self, &scarcest);
    uint64_t file_size = self->spec->asked[LIMIT_FILE_SIZE];
    uint64_t margin = LESSER(get_room(self), file_size ? file_size : UINT64_MAX) / 2;
    uint64_t own_margin = LESSER(margin, file_size ? (file_size - self->largest) / 2 : margin);
    uint64_t moved = get_distance(free_now, self->free_at_count);
    /* Others free space too, so the sandbox's own writes are read once they may matter. */
    if (self->writable.count || (units_now() - self->followed) * TOP_SPEED >= own_margin) {
        follow_writes(self, free_now);
        /* A count during an eviction has missed the files that were on their way. */
        moved = GREATER(moved, get_distance(read_evicted(self->spec), self->evicted));
    }
    if (!self->next_count || moved > margin || self->uncounted > own_margin ||
        ((moved || self->uncounted) && units_now() > self->next_count))
        disk_count(self);
    return LESSER(GREATER(get_room(self) / 2 / TOP_SPEED, SHORTEST_REST), SECOND);
}

void disk_free(struct disk *disk)
{
    strlist_free(&disk->writable);
}
