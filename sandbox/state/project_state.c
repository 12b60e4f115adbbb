#include "sandbox/state/project_state.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/layers/held.h"
#include "sandbox/layers/published.h"
#include "sandbox/policy/project.h"
#include "sandbox/state/session_dir.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

/* A line that stands for the folder wherever it is moved to, and then its path. */
#define LOCATION "location"
/* It is there once the states of the project's folders have been looked for. */
#define GATHERED "gathered"

static char *read_location(const char *state)
{
    AUTO_FREE char *path = path_join(state, LOCATION);
    return path_read_setting(AT_FDCWD, path);
}

static char *find_state_of(const char *any_state, const char *folder)
{
    AUTO_FREE char *folders = path_parent(any_state);
    AUTO_FREE char *top = path_parent(folders);
    return state_dir_of_folder_in(top, folder);
}

/* Format 1 has no location. But each of its views has noted a hidden .env in the folder. */
static char *find_folder(const char *state)
{
    AUTO_FREE char *location = read_location(state);
    if (strchr(location, '\n'))
        return alloc_string(strchr(location, '\n') + 1);
    AUTO_STRLIST views = {0};
    AUTO_STRLIST hidden = {0};
    layer_list(state, &views);
    for (size_t i = 0; i < views.count; i++)
        layer_list_hidden(views.items[i], &hidden);
    for (size_t i = 0; i < hidden.count; i++) {
        AUTO_FREE char *folder = path_parent(hidden.items[i]);
        AUTO_FREE char *its =
            strcmp(basename(hidden.items[i]), ".env") ? NULL : find_state_of(state, folder);
        if (its && !strcmp(its, state))
            return alloc_string(folder);
    }
    return NULL;
}

static void list_other_states(const char *state, struct strlist *paths)
{
    AUTO_FREE char *folders = path_parent(state);
    AUTO_STRLIST names = path_list(AT_FDCWD, folders);
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], basename(state)) != 0)
            strlist_adopt(paths, path_join(folders, names.items[i]));
}

/* Merging one view into another */

/* Whether the view has a change of its own there, or on the way. */
static bool is_taken(const struct held *into, const char *path, const struct change *change)
{
    const struct change *own = change_index_find(&into->scan.changes, path);
    AUTO_FREE char *parent = path_parent(path);
    if (own)
        return own->kind != CHANGE_FOLDER || (change && change->kind != CHANGE_FOLDER);
    return *parent && is_taken(into, parent, NULL);
}

static int move_entry(const struct held *from, const struct held *into, const char *prefix,
                      const struct change *change)
{
    const char *name;
    AUTO_CLOSE int top = transfer_open_folder(into->scan.upper, prefix, O_PATH);
    AUTO_FREE char *way = path_join(change->path, change->kind == CHANGE_FOLDER ? "." : "");
    if (transfer_make_way(from->scan.upper, top, way) < 0)
        return -1;
    AUTO_CLOSE int old_parent = transfer_open_parent(from->scan.upper, change->path, &name);
    AUTO_CLOSE int parent = transfer_open_parent(top, change->path, &name);
    return change->kind == CHANGE_FOLDER ? 0 : renameat(old_parent, name, parent, name);
}

/* A database and its logs stay together. */
static bool can_move(const struct held *into, const char *prefix, const struct change *change)
{
    AUTO_FREE char *path = path_join(prefix, change->path);
    AUTO_FREE char *database = change->is_log ? sqlite_find_database(path) : NULL;
    return !change->ignored && !is_taken(into, database ? database : path, change);
}

/* The change index first, so that no kill leaves a change without what it was made against. */
static bool move_entries(struct held *from, struct held *into, const char *prefix)
{
    struct change_index *changes = &from->scan.changes;
    AUTO_FREE bool *moves = alloc_zeroed(changes->count + 1);
    AUTO_FREE char *way = path_join(prefix, ".");
    bool is_whole = true;
    for (size_t i = 0; i < changes->count; i++)
        moves[i] = can_move(into, prefix, &changes->items[i]);
    for (size_t i = 0; i < changes->count; i++) {
        struct change moved = changes->items[i];
        is_whole &= moves[i] || moved.ignored;
        if (!moves[i] || moved.kind == CHANGE_FOLDER)
            continue;
        moved.path = path_join(prefix, moved.path);
        change_index_add(&into->scan.changes, moved);
    }
    change_index_sort(&into->scan.changes);
    into->scan.altered = into->is_touched = true;
    if (scan_save(&into->scan, ERROR_IGNORED) < 0 ||
        transfer_make_way(into->scan.lower.real, into->scan.upper, way) < 0)
        return false;
    for (size_t i = 0; i < changes->count; i++) {
        if (moves[i] && move_entry(from, into, prefix, &changes->items[i]) == 0)
            changes->items[i] =
                (struct change){changes->items[i].path, CHANGE_FOLDER, CHANGE_SETTLED, .upper = 0};
        else if (moves[i])
            is_whole = false;
    }
    from->is_touched = true;
    return is_whole;
}

/* What the other view has changed too stays where it is, for `redoubt changes --session`. */
static void merge_view(const char *view, const char *target, const char *project,
                       const char *prefix)
{
    AUTO_CLOSE int real = open(project, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int folder = transfer_open_folder(real, prefix, O_PATH);
    struct held from = {.scan = {.layer = view, .lower = {-1, folder}}};
    struct held into = {.scan = {.layer = target, .lower = {-1, real}}};
    struct error error;
    if (folder < 0 || layer_is_in_use(view) || layer_make_view(target, &error) < 0 ||
        held_open(&from, &error) < 0)
        return;
    bool is_whole = false;
    if (held_open(&into, &error) == 0) {
        AUTO_STRLIST hidden = {0};
        layer_list_hidden(view, &hidden);
        is_whole = layer_note_hidden(target, project, &hidden, &error) == 0 &&
                   move_entries(&from, &into, prefix) && !from.scan.partial;
        is_whole &= held_close(&into, &error) == 0;
    }
    held_close(&from, &error);
    if (is_whole) {
        tree_remove(AT_FDCWD, view);
    } else if (layer_make_view(view, &error) == 0) {
        log_line("two sessions hold changes to the same files; `redoubt changes list` shows both");
    }
}

static void import_published(const char *state, const char *project, const char *other,
                             const char *prefix)
{
    AUTO_CLOSE int real = open(project, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct published published = {.state = state, .real = real};
    published_import(&published, other, prefix);
    published_close(&published, ERROR_IGNORED);
}

/* Moves */

static bool take_over_views(const char *state, const char *project, const char *old)
{
    AUTO_FREE char *views = layer_find_views(state);
    AUTO_STRLIST paths = {0};
    layer_list(old, &paths);
    for (size_t i = 0; i < paths.count; i++)
        if (layer_is_in_use(paths.items[i]))
            return false;
    for (size_t i = 0; i < paths.count; i++) {
        AUTO_FREE char *target = path_join(views, basename(paths.items[i]));
        if (renameat2(AT_FDCWD, paths.items[i], AT_FDCWD, target, RENAME_NOREPLACE) < 0)
            merge_view(paths.items[i], target, project, "");
    }
    return true;
}

static bool take_over_state(const char *state, const char *project, const char *old)
{
    if (!take_over_views(state, project, old))
        return false;
    import_published(state, project, old, "");
    for (const char *const *name = (const char *[]){SESSION_DIR_HOME, SESSION_DIR_KEPT, NULL};
         *name; name++) {
        AUTO_FREE char *from = path_join(old, *name);
        AUTO_FREE char *to = path_join(state, *name);
        rename(from, to); /* which replaces only an empty one */
    }
    AUTO_FREE char *location = path_join(old, LOCATION);
    unlink(location);
    return true;
}

static int lock_views(const char *state)
{
    AUTO_FREE char *views = layer_find_views(state);
    path_make_folders(views, 0700, ERROR_IGNORED);
    return path_lock(AT_FDCWD, views, LOCK_EX);
}

/* Returns a state that has the same identity under a path which no longer leads to it, or NULL. */
static char *find_left_behind(const char *state, const char *ids)
{
    AUTO_STRLIST others = {0};
    list_other_states(state, &others);
    for (size_t i = 0; *ids && i < others.count; i++) {
        AUTO_FREE char *location = read_location(others.items[i]);
        char *path = location;
        AUTO_FREE char *now =
            !strcmp(strsep(&path, "\n"), ids) && path ? path_identify(path) : NULL;
        if (now && strcmp(now, ids) != 0)
            return alloc_string(others.items[i]);
    }
    return NULL;
}

void project_state_follow_move(const char *state, const char *project, bool is_for_sandbox)
{
    AUTO_FREE char *ids = path_identify(project);
    AUTO_FREE char *location = alloc_format("%s\n%s", ids, project);
    AUTO_FREE char *noted = read_location(state);
    if (!strcmp(noted, location))
        return;
    AUTO_FREE char *old = find_left_behind(state, ids);
    if (!old && !is_for_sandbox)
        return;
    AUTO_CLOSE __attribute__((unused)) int guard = lock_views(state);
    AUTO_FREE char *path = path_join(state, LOCATION);
    if (!old || take_over_state(state, project, old))
        path_replace(path, 0600, slice_of(location), ERROR_IGNORED);
}

/* Folders within the project */

static bool is_of_notebook(const char *view, const struct layer_owner *owner)
{
    AUTO_FREE char *notebook = layer_notebook(view);
    return owner->notebook && !strcmp(notebook, owner->notebook);
}

/* Where two have changed a file, the owner's own comes first. */
static void gather_views(const char *state, const char *project, const char *other,
                         const char *folder, const struct layer_owner *owner)
{
    AUTO_FREE char *views = layer_find_views(state);
    AUTO_FREE char *target = path_join(views, owner->session ? owner->session : LAYER_SHARED);
    AUTO_STRLIST paths = {0};
    layer_list(other, &paths);
    for (int own = 1; own >= 0; own--) {
        for (size_t i = 0; i < paths.count; i++) {
            const char *view = paths.items[i];
            bool is_wanted = !strcmp(basename(view), basename(target)) ||
                             (!owner->session && layer_is_of_first_format(view));
            if (is_wanted && strcmp(view, target) != 0 && access(view, F_OK) == 0 &&
                is_of_notebook(view, owner) == own)
                merge_view(view, target, project, path_beneath(folder, project));
        }
    }
}

static void gather_folder(const char *state, const char *project, const char *folder,
                          const struct layer_owner *owner)
{
    AUTO_FREE char *other = find_state_of(state, folder);
    AUTO_FREE char *views = layer_find_views(other);
    AUTO_FREE char *note = path_join(other, GATHERED "-by-project");
    if (!strcmp(other, state) || access(views, F_OK) < 0)
        return;
    layer_tidy_all(other, folder);
    AUTO_CLOSE __attribute__((unused)) int guard = lock_views(other);
    gather_views(state, project, other, folder, owner);
    if (access(note, F_OK) < 0)
        import_published(state, project, other, path_beneath(folder, project));
    path_write(note, 0600, SLICE(""), ERROR_IGNORED);
}

void project_state_gather(const char *state, const char *project, const char *folder,
                          const struct layer_owner *owner)
{
    AUTO_CLOSE __attribute__((unused)) int guard = lock_views(state);
    AUTO_FREE char *note = path_join(state, GATHERED);
    gather_folder(state, project, folder, owner);
    gather_views(state, project, state, project, owner);
    if (owner->session || access(note, F_OK) == 0)
        return;
    AUTO_STRLIST others = {0};
    list_other_states(state, &others);
    for (size_t i = 0; i < others.count; i++) {
        AUTO_FREE char *child = find_folder(others.items[i]);
        AUTO_FREE char *its = child && path_within(child, project) ? project_find(child) : NULL;
        if (its && !strcmp(its, project))
            gather_folder(state, project, child, owner);
    }
    path_write(note, 0600, SLICE(""), ERROR_IGNORED);
}

void project_state_list(const char *state, const char *project, struct strlist *pairs)
{
    AUTO_STRLIST others = {0};
    STRLIST_ADD(pairs, project, state);
    list_other_states(state, &others);
    for (size_t i = 0; i < others.count; i++) {
        AUTO_FREE char *folder = find_folder(others.items[i]);
        AUTO_FREE char *its = folder && path_within(folder, project) ? project_find(folder) : NULL;
        if (folder && (its ? !strcmp(its, project) : path_within(project, folder))) {
            STRLIST_ADD(pairs, folder, others.items[i]);
        }
    }
}
