#include "kernel/journal/retention.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "kernel/journal/journal_folder.h"
#include "kernel/journal/saved_files.h"
#include "sandbox/policy/state_dir.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#define SWEPT "swept"
#define SWEEP_INTERVAL (SECOND * 3600)
#define LIFETIME (SECOND * 3600 * 24 * 7)
#define PAUSED_LIFETIME (SECOND * 3600 * 24 * 90)
#define FOREVER UINT64_MAX

/* An ended session whose saved values count towards the limit. */
struct holder {
    char *parent, *name;
    usec_t idle;
    uint64_t size;
};

/* One pass over the ended sessions, which removes those past `lifetime` and lists the others. */
struct sweep {
    const char *shared;
    usec_t lifetime;
    struct forgetting counts;
    struct holder *holders;
    size_t count;
    uint64_t total;
};

static void sweep_free(struct sweep *sweep)
{
    for (size_t i = 0; i < sweep->count; i++) {
        free(sweep->holders[i].parent);
        free(sweep->holders[i].name);
    }
    free(sweep->holders);
}

/* One without a journal may be that which another machine is just making. */
static usec_t idle_time(int session)
{
    return journal_folder_age_of(session,
                                 faccessat(session, JOURNAL, F_OK, 0) == 0 ? JOURNAL : ".");
}

static bool is_limited(const char *shared, int session)
{
    return !shared || faccessat(session, SHUT_DOWN, F_OK, 0) == 0;
}

static void sweep_session(struct sweep *self, int journals, const char *parent, const char *name)
{
    AUTO_CLOSE int session = journal_folder_lock_unused(journals, name);
    if (session < 0) {
        self->counts.in_use++;
        return;
    }
    usec_t idle = idle_time(session);
    bool is_paused = slice_starts_with(slice_of(name), PAUSED_PREFIX);
    bool is_named = slice_starts_with(slice_of(name), PAUSED_PREFIX NAMED_PREFIX);
    if (self->lifetime != FOREVER &&
        idle >= (is_named && self->lifetime ? PAUSED_LIFETIME : self->lifetime)) {
        tree_remove(journals, name);
        self->counts.removed++;
        return;
    }
    uint64_t size =
        !is_paused && is_limited(self->shared, session) ? saved_files_measure(session) : 0;
    if (!size)
        return;
    self->holders = alloc_grow(self->holders, self->count, sizeof *self->holders);
    self->holders[self->count++] =
        (struct holder){alloc_string(parent), alloc_string(name), idle, size};
    self->total += size;
}

static void sweep_folder(struct sweep *self, const char *parent)
{
    AUTO_CLOSE int journals = path_lock(AT_FDCWD, parent, LOCK_EX);
    AUTO_STRLIST names = path_list(journals, ".");
    for (size_t i = 0; i < names.count; i++)
        sweep_session(self, journals, parent, names.items[i]);
}

static int sweep_all(struct sweep *self, struct error *error)
{
    AUTO_FREE char *state = self->shared ? alloc_string(self->shared) : state_dir_find(error);
    if (!state)
        return -ENOENT;
    AUTO_FREE char *folders = alloc_format("%s/" STATE_DIR_FOLDERS, state);
    AUTO_STRLIST names = path_list(AT_FDCWD, folders);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *parent = alloc_format("%s/%s/" JOURNALS, folders, names.items[i]);
        sweep_folder(self, parent);
    }
    return 0;
}

int retention_forget(const char *shared, const char *folder, struct forgetting *counts,
                     struct error *error)
{
    CLEANUP(sweep_free) struct sweep sweep = {.shared = shared, .lifetime = 0};
    AUTO_FREE char *parent = folder ? journal_folder_find_parent(shared, folder, error) : NULL;
    if (parent)
        sweep_folder(&sweep, parent);
    else if (folder || sweep_all(&sweep, error) < 0)
        return -ENOENT;
    *counts = sweep.counts;
    return 0;
}

/* A shared folder may hold thousands of sessions, too many to look at for each start. */
static bool claim_sweep(const char *shared)
{
    AUTO_FREE char *mark = alloc_format("%s/" SWEPT, shared);
    return journal_folder_age_of(AT_FDCWD, mark) >= SWEEP_INTERVAL &&
           path_write(mark, 0600, SLICE("\n"), ERROR_IGNORED) >= 0;
}

uint64_t retention_expire(const char *shared)
{
    CLEANUP(sweep_free) struct sweep sweep = {.shared = shared, .lifetime = LIFETIME};
    if (!shared || claim_sweep(shared))
        sweep_all(&sweep, ERROR_IGNORED);
    return sweep.total;
}

uint64_t retention_measure(const char *shared)
{
    CLEANUP(sweep_free) struct sweep sweep = {.shared = shared, .lifetime = FOREVER};
    sweep_all(&sweep, ERROR_IGNORED);
    return sweep.total;
}

static int latest_first(const void *left, const void *right)
{
    const struct holder *a = left, *b = right;
    return (a->idle > b->idle) - (a->idle < b->idle);
}

/* Returns the room that is left. A kernel may have taken the session up since the sweep. */
static uint64_t fit(const char *shared, const struct holder *holder, uint64_t room)
{
    if (holder->size <= room)
        return room - holder->size;
    AUTO_CLOSE int journals = path_lock(AT_FDCWD, holder->parent, LOCK_EX);
    AUTO_CLOSE int session = journal_folder_lock_unused(journals, holder->name);
    if (session < 0 || !is_limited(shared, session))
        return room;
    return saved_files_trim(session, room, RETENTION_SAVED_LIMIT);
}

void retention_trim(const char *shared)
{
    CLEANUP(sweep_free) struct sweep sweep = {.shared = shared, .lifetime = FOREVER};
    sweep_all(&sweep, ERROR_IGNORED);
    if (sweep.total <= RETENTION_SAVED_LIMIT)
        return;
    qsort(sweep.holders, sweep.count, sizeof *sweep.holders, latest_first);
    uint64_t room = RETENTION_SAVED_LIMIT;
    for (size_t i = 0; i < sweep.count; i++)
        room = fit(shared, &sweep.holders[i], room);
}
