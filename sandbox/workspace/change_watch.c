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
            sum += stamp_of(&status);
        }
    }
    return sum | 1;
}

bool change_watch_is_quiet(struct change_watch *watch)
{
    if (watch->way == WATCH_STAMPS)
        return watch->stamp == sum_stamps(watch, &watch->paths, COUNT_OF(watch->roots), 0);
    return watch->way == WATCH_EVENTS && !tripwire_check(watch->tripwire) &&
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
    watch->is_laid = watch->tripwire != NULL;
    forget_closed(watch);
    tripwire_check(watch->tripwire);
    watch->stamp = sum_stamps(watch, &watch->mapped, 1, 0);
}

/* A commit to the host's database changes only its log. */
static void add_paths(struct change_watch *self, const struct survey *survey)
{
    for (size_t i = 0; survey && i < survey->changes.count; i++) {
        const struct change *change = &survey->changes.items[i];
        AUTO_FREE char *wal = alloc_format("%s-wal", change->path);
        struct stat status;
        if (!strlist_contains(&self->paths, change->path))
            strlist_add(&self->paths, change->path);
        if (change->kind == CHANGE_FILE && transfer_stat(survey->lower.real, wal, &status))
            strlist_add(&self->paths, wal);
    }
}

void change_watch_arm(struct change_watch *watch, const struct survey *own,
                      const struct survey *held)
{
    strlist_free(&watch->paths);
    if (own->changes.count + (held ? held->changes.count : 0) > CHANGE_WATCH_FEW) {
        watch->way = watch->is_laid ? WATCH_EVENTS : WATCH_OFF;
        watch->tripwire = watch->tripwire ? watch->tripwire : tripwire_new();
        return;
    }
    strlist_add(&watch->paths, ".");
    add_paths(watch, own);
    add_paths(watch, held);
    watch->stamp =
        sum_stamps(watch, &watch->paths, COUNT_OF(watch->roots), watch->began - STAMP_DATE_LAG);
    watch->way = watch->stamp && !own->partial ? WATCH_STAMPS : WATCH_OFF;
}

void change_watch_free(struct change_watch *watch)
{
    tripwire_free(watch->tripwire);
    strlist_free(&watch->mapped);
    strlist_free(&watch->paths);
}
