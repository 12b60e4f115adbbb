#include "sandbox/layers/held.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "common/units.h"
#include "sandbox/layers/rewrites.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

struct lower held_lower(const struct held *held)
{
    return (struct lower){held->scan.upper, held->scan.lower.real};
}

/* A foreign file could not be copied up, so no sandbox could write to it without this copy. */
static bool is_spare(const struct held *self, const struct change *change)
{
    return !self->is_scratch && change->state == CHANGE_SETTLED && change->kind != CHANGE_FOLDER &&
           !(change->kind == CHANGE_FILE && change->foreign);
}

/* The host's last connection moves the log into the database, which changes none of its rows. */
static void follow_checkpoint(struct scan *scan, struct change *change)
{
    AUTO_SOURCE real = transfer_open_source(scan->lower.real, change->path);
    if (real.file < 0 || sqlite_digest(&real) != change->digest)
        return;
    change->base = change->lower;
    change->state = CHANGE_HELD;
    scan->altered = true;
}

/* Or the next scan would take its absence for a deletion, and a new entry for the old one. */
static void forget(struct held *self, const char *path)
{
    struct change_index *changes = &self->scan.changes;
    for (struct change *change = change_index_find(changes, path);
         change && change < changes->items + changes->count && path_within(change->path, path);
         change++)
        *change =
            (struct change){.path = change->path, .kind = CHANGE_FOLDER, .state = CHANGE_SETTLED};
    self->scan.altered = true;
}

static void remove_logs(struct held *self, const char *path)
{
    AUTO_CLOSE int database = transfer_open(self->scan.upper, path, O_RDONLY);
    bool is_database = sqlite_may_be_database(database, path);
    for (const char *const *ending = SQLITE_LOGS; is_database && *ending; ending++) {
        AUTO_FREE char *log = alloc_format("%s%s", path, *ending);
        const char *name;
        AUTO_CLOSE int parent = transfer_open_parent(self->scan.upper, log, &name);
        if (unlinkat(parent, name, 0) == 0)
            forget(self, log);
    }
}

static void follow_real(struct held *self)
{
    struct scan *scan = &self->scan;
    for (size_t i = scan->changes.count; i-- > 0;) {
        struct change *change = &scan->changes.items[i];
        if (change->digest && change->lower != change->base && change->state != CHANGE_SETTLED)
            follow_checkpoint(scan, change);
        bool stays = self->is_fork && (change->lower || change->kind != CHANGE_DELETION);
        if (change->is_log || stays || !(scan_gives_way(change) || is_spare(self, change)))
            continue;
        remove_logs(self, change->path);
        scan_evict(scan, change);
        self->is_touched = true;
    }
}

static void judge_fresh(struct held *self)
{
    struct scan *scan = &self->scan;
    for (size_t i = 0; i < scan->changes.count; i++) {
        struct change *change = &scan->changes.items[i];
        if (change->state == CHANGE_FRESH && self->is_scratch) {
            scan_resolve(scan, change);
        } else if (change->state == CHANGE_FRESH) {
            change->state = CHANGE_HELD;
            scan->altered = true;
        }
    }
}

void held_update(struct held *held)
{
    if (held->is_touched)
        scan_repeat(&held->scan);
    held->is_touched = false;
    judge_fresh(held);
}

int held_open(struct held *held, struct error *error)
{
    struct scan *scan = &held->scan;
    scan->lower.held = -1;
    int result = scan_open(scan, error);
    if (result < 0)
        return result;
    for (size_t i = 0; i < scan->changes.count; i++)
        held->is_touched |= scan->changes.items[i].opaque || scan->changes.items[i].implied;
    scan_spell_out(scan);
    held_update(held);
    rewrites_keep_apart(scan);
    judge_fresh(held);
    follow_real(held);
    held_update(held);
    return 0;
}

int held_close(struct held *held, struct error *error)
{
    held_update(held);
    int result = scan_save(&held->scan, error);
    scan_close(&held->scan);
    return result;
}

/* Changing them */

struct removal {
    struct held *held;
    const char *top;
};

static void keep_version(struct held *self, const char *path)
{
    versions_begin(self->versions, held_lower(self), path);
    versions_keep(self->versions, self->scan.upper, path);
}

static bool keep_version_within(void *context, const struct tree_entry *entry)
{
    const struct removal *removal = context;
    AUTO_FREE char *path = path_join(removal->top, entry->path);
    keep_version(removal->held, path);
    return true;
}

/* The change index keeps what it was made against. */
static void clear(struct held *self, const char *path)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(self->scan.upper, path, &name);
    struct stat status;
    if (parent < 0 || !transfer_stat(parent, name, &status))
        return;
    self->is_touched = true;
    keep_version(self, path);
    if (self->versions && S_ISDIR(status.st_mode))
        tree_walk(parent, name, false, keep_version_within, &(struct removal){self, path});
    remove_logs(self, path);
    tree_remove(parent, name);
}

void held_remove(struct held *held, const char *path)
{
    clear(held, path);
    forget(held, path);
}

static int make_way(struct held *self, int model, const char *path)
{
    self->is_touched = true;
    versions_begin(self->versions, held_lower(self), path);
    versions_begin_within(self->versions, held_lower(self), path);
    return transfer_make_way(model, self->scan.upper, path);
}

static int make_whiteout(const struct held *self, const char *path)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(self->scan.upper, path, &name);
    return parent < 0 || (transfer_make_whiteout(parent, name) < 0 && errno != EEXIST) ? -1 : 0;
}

int held_add_deletion(struct held *held, int model, const char *path)
{
    if (make_way(held, model, path) < 0)
        return -1;
    clear(held, path);
    return make_whiteout(held, path);
}

/* What the user has put there since the folder was deleted is to be seen. */
static int hide_real_entries(struct held *self, const char *path, uint64_t since)
{
    AUTO_CLOSE int real = transfer_open_folder(self->scan.lower.real, path, O_PATH);
    AUTO_STRLIST names = path_list(real, ".");
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *child = path_join(path, names.items[i]);
        struct stat status;
        transfer_stat(real, names.items[i], &status);
        if (units_nanoseconds(status.st_ctim) > since)
            continue;
        struct version_record *record = versions_begin(self->versions, held_lower(self), child);
        if (record) /* it was hidden along with its folder */
            record->before = (struct file_state){0};
        if (make_whiteout(self, child) < 0)
            return -1;
    }
    return 0;
}

/* That of the innermost deletion that the change index has for a path or its folders. */
static uint64_t find_date_of_deletion(const struct held *self, const char *path)
{
    const struct change *known = change_index_find(&self->scan.changes, path);
    AUTO_FREE char *parent = path_parent(path);
    if (known && known->kind != CHANGE_FOLDER)
        return known->since;
    return *parent ? find_date_of_deletion(self, parent) : UINT64_MAX;
}

int held_add_folder(struct held *held, int model, const char *path)
{
    struct stat upper;
    struct stat old;
    bool covers = transfer_stat(held->scan.upper, path, &old);
    if (S_ISDIR(old.st_mode))
        return 0;
    if (!transfer_stat(model, path, &upper) || make_way(held, model, path) < 0)
        return -1;
    clear(held, path);
    struct change folder = {.path = (char *)path, .upper_mode = upper.st_mode};
    if (transfer_place_folder(held->scan.upper, &folder) < 0)
        return -1;
    return covers ? hide_real_entries(held, path, find_date_of_deletion(held, path)) : 0;
}

/* The host's log would be taken for this database's. */
static void hide_logs(struct held *self, const char *path)
{
    struct stat real;
    for (const char *const *ending = SQLITE_LOGS;
         *ending && transfer_stat(self->scan.lower.real, path, &real); ending++) {
        AUTO_FREE char *log = alloc_format("%s%s", path, *ending);
        make_whiteout(self, log);
    }
}

static int place(int upper, int model, struct change *change, const struct source *source)
{
    char text[PATH_MAX];
    if (change->kind == CHANGE_LINK)
        return transfer_read_link(model, change->path, text, sizeof text) < 0
                   ? -1
                   : transfer_place_link(upper, change, text);
    return source
               ? transfer_place_file(upper, change, source, change->upper_mode & ACCESSPERMS, false)
               : transfer_place_hard_link(upper, change, model);
}

int held_add(struct held *held, int model, const struct change *change, const struct source *source)
{
    int upper = held->scan.upper;
    struct change placed = *change;
    struct stat old;
    if (make_way(held, model, change->path) < 0)
        return -1;
    if (transfer_stat(upper, change->path, &old) && S_ISDIR(old.st_mode))
        clear(held, change->path);
    versions_keep(held->versions, upper, change->path);
    remove_logs(held, change->path);
    placed.lower = transfer_stat(upper, change->path, &old);
    if (place(upper, model, &placed, source) < 0)
        return -1;
    if (source && sqlite_is_database(source))
        hide_logs(held, change->path);
    return 0;
}
