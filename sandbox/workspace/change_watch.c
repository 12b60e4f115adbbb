#include "sandbox/workspace/change_watch.h"

#include "common/units.h"

#include <fcntl.h>

/* 0 if one has changed after `settled`, so lately that a further change might not show. */
static uint64_t sum_stamps(const struct change_watch *self, const struct strlist *paths,
                           size_t root_count, uint64_t settled)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < paths->count; i++) {
        for (const int *root = self->roots; root < self->roots + root_count; root++) {
            struct stat status;
            if (*root < 0 || fstatat(*root, paths->items[i], &status, AT_SYMLINK_NOFOLLOW) < 0)
                continue;
            bool has_whole_seconds = !status.st_ctim.tv_nsec;
            if (settled && (has_whole_seconds || units_nanoseconds(status.st_ctim) > settled))
                return 0;
            sum += file_version_of(&status);
        }
    }
    return sum | 1;
}

bool change_watch_is_quiet(struct change_watch *self)
{
    if (self->way == WATCH_STAMPS)
        return self->stamp == sum_stamps(self, &self->paths, COUNT_OF(self->roots), 0);
    return self->way == WATCH_EVENTS && !folder_events_check(self->events) &&
           self->stamp == sum_stamps(self, &self->mapped, 1, 0);
}

static void forget_closed(struct change_watch *self)
{
    struct strlist kept = {0};
    for (size_t i = 0; i < self->mapped.count; i++)
        if (transfer_is_open(self->roots[0], self->mapped.items[i]))
            strlist_add(&kept, self->mapped.items[i]);
    strlist_free(&self->mapped);
    self->mapped = kept;
}

void change_watch_begin(struct change_watch *self)
{
    self->way = WATCH_OFF;
    self->began = units_date();
    self->has_events = self->events != NULL;
    forget_closed(self);
    folder_events_check(self->events);
    self->stamp = sum_stamps(self, &self->mapped, 1, 0);
}

/* A commit to the host's database changes only its log. */
static void add_paths(struct change_watch *self, const struct scan *scan)
{
    for (size_t i = 0; scan && i < scan->changes.count; i++) {
        const struct change *change = &scan->changes.items[i];
        AUTO_FREE char *wal = alloc_format("%s-wal", change->path);
        struct stat status;
        strlist_add_once(&self->paths, change->path);
        if (change->kind == CHANGE_FILE && transfer_stat(scan->lower.real, wal, &status))
            strlist_add(&self->paths, wal);
    }
}

void change_watch_arm(struct change_watch *self, const struct scan *own, const struct scan *held)
{
    strlist_free(&self->paths);
    if (own->changes.count + (held ? held->changes.count : 0) > CHANGE_WATCH_FEW) {
        self->way = self->has_events ? WATCH_EVENTS : WATCH_OFF;
        self->events = self->events ? self->events : folder_events_new();
        return;
    }
    strlist_add(&self->paths, ".");
    add_paths(self, own);
    add_paths(self, held);
    self->stamp =
        sum_stamps(self, &self->paths, COUNT_OF(self->roots), self->began - FILE_VERSION_DATE_LAG);
    self->way = self->stamp && !own->partial ? WATCH_STAMPS : WATCH_OFF;
}

void change_watch_free(struct change_watch *self)
{
    folder_events_free(self->events);
    strlist_free(&self->mapped);
    strlist_free(&self->paths);
}
