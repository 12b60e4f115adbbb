#include "sandbox/state/session_dir.h"

#include "common/digest.h"
#include "common/os/idmap.h"
#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/secrets.h"
#include "sandbox/state/project_state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>

#define FOLDER_KEY_BYTES 16

static const char REMEDY[] = "Set XDG_STATE_HOME to a folder of your own on a local disk.";

char *store_find_state(struct error *error)
{
    AUTO_FREE char *base = path_xdg("XDG_STATE_HOME", ".local/state");
    if (!base) {
        error_set(error, "there is no home folder to keep state in");
        error_advise(error, REMEDY);
        return NULL;
    }
    return alloc_format("%s/redoubt", base);
}

char *store_find_lasting_in(const char *state, const char *folder)
{
    AUTO_BUFFER struct buffer path = {0};
    buffer_printf(&path, "%s/" STORE_FOLDERS "/", state);
    digest_append(&path, slice_of(folder), FOLDER_KEY_BYTES);
    return path_resolve(buffer_string(&path));
}

char *store_find_lasting(const char *folder, struct error *error)
{
    AUTO_FREE char *state = store_find_state(error);
    return state ? store_find_lasting_in(state, folder) : NULL;
}

void store_sweep(int sessions)
{
    AUTO_STRLIST struct strlist names = {0};
    path_list(sessions, ".", &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int unused = path_lock(sessions, names.items[i], LOCK_EX | LOCK_NB);
        if (unused >= 0)
            tree_remove(sessions, names.items[i]);
    }
}

static int make_store(struct store *store, const char *state, struct error *error)
{
    AUTO_FREE char *sessions = path_join(state, STORE_SESSIONS);
    int result = path_make_folders(sessions, 0700, error);
    if (result < 0)
        return result;
    /* Keeps another session's sweep away from a store that is made but not yet locked. */
    AUTO_CLOSE int guard = path_lock(AT_FDCWD, sessions, LOCK_EX);
    if (guard < 0)
        return error_errno(error, "cannot lock %s", sessions);
    store_sweep(guard);
    AUTO_FREE char *path = alloc_format("%s/XXXXXX", sessions);
    if (!mkdtemp(path) || (store->lock = path_lock(AT_FDCWD, path, LOCK_EX)) < 0)
        return error_errno(error, "cannot create a folder in %s", sessions);
    store->path = alloc_string(path);
    return identity_make_folder(path, 0700, error);
}

static int make_entry(const char *folder, const char *name, mode_t mode, struct error *error)
{
    AUTO_FREE char *path = alloc_format("%s/%s", folder, name);
    return identity_make_folder(path, mode, error);
}

/* An undo needs the files as each cell has left them. */
static bool holds_in_store(const struct spec *spec)
{
    return spec->files == FILES_SCRATCH && !spec->once;
}

static int make_entries(const struct spec *spec, struct error *error)
{
    const struct {
        const char *name;
        mode_t mode;
        bool wanted;
    } entries[] = {
        {STORE_TMP, 01777, true},
        {STORE_HOME, 0700, !spec_keeps_home(spec)},
        {STORE_EMPTY, 0755,
         spec->files == FILES_NONE || backend_has(spec->backend, BACKEND_TAKES_IMAGES)},
        {STORE_CODE, 0755, spec->once},
        {STORE_KEPT, 0700, true},
        {STORE_VERSIONS, 0700, spec->copies},
        {STORE_LAYER, 0700, spec->files != FILES_GUARDED},
        {STORE_LAYER "/" LAYER_UPPER, 0755, spec->files != FILES_GUARDED && spec_has_overlay(spec)},
        {STORE_SPARE, 0700, holds_in_store(spec)},
        {STORE_HELD, 0700, holds_in_store(spec)},
        {STORE_HELD "/" LAYER_UPPER, 0755, holds_in_store(spec)}};
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (entries[i].wanted &&
            make_entry(spec->store, entries[i].name, entries[i].mode, error) < 0)
            return -EIO;
    if (spec_keeps_home(spec) && (path_make_folders(spec->project_state, 0700, error) < 0 ||
                                  make_entry(spec->project_state, STORE_HOME, 0700, error) < 0))
        return -EIO;
    if (spec->once)
        return 0;
    return path_make_folders(spec->lasting, 0700, error) < 0
               ? -EIO
               : make_entry(spec->lasting, STORE_KEPT, 0700, error);
}

static int check_apart(const struct spec *spec, const char *state, struct error *error)
{
    if (path_within(spec->folder, state))
        return error_set(error, "the working folder cannot be inside %s", state);
    return 0;
}

static void enter_paths(const struct store *store, struct spec *spec, const char *state,
                        struct error *error)
{
    secrets_add(&spec->hidden, state);
    spec->store = alloc_string(store->path);
    spec->lasting = store_find_lasting(spec->folder, error);
    spec->project_state = store_find_lasting(spec->project, error);
}

static void enter_layer(const struct store *store, struct spec *spec)
{
    spec->layer = store->layer.path ? alloc_string(store->layer.path)
                                    : alloc_format("%s/" STORE_LAYER, store->path);
    spec->held = store->layer.path      ? layer_find_view(&store->layer)
                 : holds_in_store(spec) ? path_join(store->path, STORE_HELD)
                                        : alloc_string("");
}

static int open_layer(struct store *store, const struct spec *spec, const struct layer_owner *owner,
                      struct error *error)
{
    if (spec->shares)
        project_state_gather(spec->project_state, spec->project, spec->folder, owner);
    return layer_open(&store->layer, spec->project_state, spec->project, owner, spec->shares,
                      error);
}

int store_open(struct store *store, struct spec *spec, const struct layer_owner *owner,
               struct error *error)
{
    *store = STORE_NONE;
    AUTO_FREE char *named = store_find_state(error);
    AUTO_FREE char *state = named ? path_resolve(named) : NULL;
    if (!state || check_apart(spec, state, error) < 0)
        return -EINVAL;
    if (make_store(store, state, error) < 0)
        return error_advise(error, REMEDY);
    enter_paths(store, spec, named, error);
    if (spec->files == FILES_GUARDED)
        project_state_follow_move(spec->project_state, spec->project, true);
    if (make_entries(spec, error) < 0)
        return error_advise(error, REMEDY);
    if (spec->files == FILES_GUARDED && open_layer(store, spec, owner, error) < 0)
        return -EIO;
    enter_layer(store, spec);
    return 0;
}

int store_adopt(const struct store *store, struct spec *spec, const struct layer_owner *owner,
                struct error *error)
{
    AUTO_FREE char *state = store_find_state(error);
    enter_paths(store, spec, state, error);
    enter_layer(store, spec);
    return store->layer.path ? layer_assign(&store->layer, owner, error) : 0;
}

void store_close(struct store *store, const struct spec *spec)
{
    bool guarded = store->layer.path != NULL;
    layer_close(&store->layer);
    if (guarded)
        layer_tidy_all(spec->project_state, spec->project);
    if (store->path)
        tree_remove(AT_FDCWD, store->path);
    store_release(store);
}

void store_release(struct store *store)
{
    layer_close(&store->layer);
    alloc_close_at(&store->lock);
    alloc_free_at(&store->path);
}
