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

bool change_watch_is_quiet(struct change_watch *watch)
{
    if (watch->way == WATCH_STAMPS)
        return watch->stamp == sum_stamps(watch, &watch->paths, COUNT_OF(watch->roots), 0);
    return watch->way == WATCH_EVENTS && !folder_events_check(watch->events) &&
           watch->stamp == sum_stamps(watch, &watch->mapped, 1, 0);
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

void change_watch_begin(struct change_watch *watch)
{
    watch->way = WATCH_OFF;
    watch->began = units_date();
    watch->has_events = watch->events != NULL;
    forget_closed(watch);
    folder_events_check(watch->events);
    watch->stamp = sum_stamps(watch, &watch->mapped, 1, 0);
}

/* A commit to the host's database changes only its log. */
static void add_paths(struct change_watch *self, const struct scan *scan)
{
    for (size_t i = 0; scan && i < scan->changes.count; i++) {
        const struct change *change = &scan->changes.items[i];
        AUTO_FREE char *wal = alloc_format("%s-wal", change->path);
        struct stat status;
        if (!strlist_contains(&self->paths, change->path))
            strlist_add(&self->paths, change->path);
        if (change->kind == CHANGE_FILE && transfer_stat(scan->lower.real, wal, &status))
            strlist_add(&self->paths, wal);
    }
}

void change_watch_arm(struct change_watch *watch, const struct scan *own, const struct scan *held)
{
    strlist_free(&watch->paths);
    if (own->changes.count + (held ? held->changes.count : 0) > CHANGE_WATCH_FEW) {
        watch->way = watch->has_events ? WATCH_EVENTS : WATCH_OFF;
        watch->events = watch->events ? watch->events : folder_events_new();
        return;
    }
    strlist_add(&watch->paths, ".");
    add_paths(watch, own);
    add_paths(watch, held);
    watch->stamp = sum_stamps(watch, &watch->paths, COUNT_OF(watch->roots),
                              watch->began - FILE_VERSION_DATE_LAG);
    watch->way = watch->stamp && !own->partial ? WATCH_STAMPS : WATCH_OFF;
}

void change_watch_free(struct change_watch *watch)
{
    folder_events_free(watch->events);
    strlist_free(&watch->mapped);
    strlist_free(&watch->paths);
}
