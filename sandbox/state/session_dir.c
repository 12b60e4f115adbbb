#include "sandbox/state/session_dir.h"

#include "common/os/idmap.h"
#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/secrets.h"
#include "sandbox/state/project_state.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

static int make_session_dir(struct session_dir *self, const char *state, const char *paused,
                            struct error *error)
{
    AUTO_FREE char *sessions = path_join(state, STATE_DIR_SESSIONS);
    int result = path_make_folders(sessions, 0700, error);
    if (result < 0)
        return result;
    /* Keeps another session's sweep away from a store that is made but not yet locked. */
    AUTO_CLOSE int guard = path_lock(AT_FDCWD, sessions, LOCK_EX);
    if (guard < 0)
        return error_errno(error, "cannot lock %s", sessions);
    state_dir_sweep(guard);
    AUTO_FREE char *path = alloc_format("%s/XXXXXX", sessions);
    if (!mkdtemp(path) || (paused && rename(paused, path) < 0 && errno != ENOENT) ||
        (self->lock = path_lock(AT_FDCWD, path, LOCK_EX)) < 0)
        return error_errno(error, "cannot create a folder in %s", sessions);
    self->path = alloc_string(path);
    return idmap_make_folder(path, 0700, error);
}

static int make_entry(const char *folder, const char *name, mode_t mode, struct error *error)
{
    AUTO_FREE char *path = alloc_format("%s/%s", folder, name);
    return idmap_make_folder(path, mode, error);
}

/* An undo needs the files as each cell has left them. */
static bool holds_in_session_dir(const struct spec *spec)
{
    return spec->files == FILES_SCRATCH && !spec->once;
}

static int make_entries(const struct spec *spec, struct error *error)
{
    const struct {
        const char *name;
        mode_t mode;
        bool wanted;
    } entries[] = {{SESSION_DIR_TMP, 01777, true},
                   {SESSION_DIR_HOME, 0700, !spec_keeps_home(spec)},
                   {SESSION_DIR_EMPTY, 0755,
                    spec->files == FILES_NONE || (spec->traits & BACKEND_TAKES_IMAGES)},
                   {SESSION_DIR_CODE, 0755, spec->once},
                   {SESSION_DIR_KEPT, 0700, true},
                   {SESSION_DIR_VERSIONS, 0700, spec->forks},
                   {SESSION_DIR_LAYER, 0700, spec->files != FILES_GUARDED},
                   {SESSION_DIR_LAYER "/" LAYER_UPPER, 0755,
                    spec->files != FILES_GUARDED && spec_has_overlay(spec)},
                   {SESSION_DIR_SPARE, 0700, holds_in_session_dir(spec)},
                   {SESSION_DIR_HELD, 0700, holds_in_session_dir(spec)},
                   {SESSION_DIR_HELD "/" LAYER_UPPER, 0755, holds_in_session_dir(spec)}};
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (entries[i].wanted &&
            make_entry(spec->session_dir, entries[i].name, entries[i].mode, error) < 0)
            return -EIO;
    if (spec_keeps_home(spec) &&
        (path_make_folders(spec->project_state, 0700, error) < 0 ||
         make_entry(spec->project_state, SESSION_DIR_HOME, 0700, error) < 0))
        return -EIO;
    if (spec->once)
        return 0;
    return path_make_folders(spec->folder_state, 0700, error) < 0
               ? -EIO
               : make_entry(spec->folder_state, SESSION_DIR_KEPT, 0700, error);
}

static int check_apart(const struct spec *spec, const char *state, struct error *error)
{
    if (path_within(spec->folder, state))
        return error_set(error, "the working folder cannot be inside %s", state);
    return 0;
}

static void enter_paths(const struct session_dir *self, struct spec *spec, const char *state,
                        struct error *error)
{
    secrets_add(&spec->hidden, state);
    spec->session_dir = alloc_string(self->path);
    spec->folder_state = state_dir_of_folder(spec->folder, error);
    spec->project_state = state_dir_of_folder(spec->project, error);
}

static void enter_layer(const struct session_dir *self, struct spec *spec)
{
    spec->layer = self->layer.path ? alloc_string(self->layer.path)
                                   : alloc_format("%s/" SESSION_DIR_LAYER, self->path);
    spec->held = self->layer.path             ? layer_find_view(&self->layer)
                 : holds_in_session_dir(spec) ? path_join(self->path, SESSION_DIR_HELD)
                                              : alloc_string("");
}

static int open_layer(struct session_dir *self, const struct spec *spec,
                      const struct layer_owner *owner, struct error *error)
{
    if (spec->shares)
        project_state_gather(spec->project_state, spec->project, spec->folder, owner);
    return layer_open(&self->layer, spec->project_state, spec->project, owner, spec->shares, error);
}

int session_dir_open(struct session_dir *self, struct spec *spec, const struct layer_owner *owner,
                     const char *paused, struct error *error)
{
    *self = SESSION_DIR_NONE;
    AUTO_FREE char *named = state_dir_find(error);
    AUTO_FREE char *state = named ? path_resolve(named) : NULL;
    if (!state || check_apart(spec, state, error) < 0)
        return -EINVAL;
    if (make_session_dir(self, state, paused, error) < 0)
        return error_advise(error, STATE_DIR_REMEDY);
    enter_paths(self, spec, named, error);
    if (spec->files == FILES_GUARDED)
        project_state_follow_move(spec->project_state, spec->project, true);
    if (make_entries(spec, error) < 0)
        return error_advise(error, STATE_DIR_REMEDY);
    if (spec->files == FILES_GUARDED && open_layer(self, spec, owner, error) < 0)
        return -EIO;
    enter_layer(self, spec);
    return 0;
}

int session_dir_adopt(const struct session_dir *self, struct spec *spec,
                      const struct layer_owner *owner, struct error *error)
{
    AUTO_FREE char *state = state_dir_find(error);
    enter_paths(self, spec, state, error);
    enter_layer(self, spec);
    return self->layer.path ? layer_assign(&self->layer, owner, error) : 0;
}

void session_dir_keep(struct session_dir *self, const char *paused)
{
    if (self->path && rename(self->path, paused) < 0)
        log_line("cannot keep the session's files in %s: %s", paused, strerror(errno));
}

void session_dir_close(struct session_dir *self, const struct spec *spec)
{
    bool guarded = self->layer.path != NULL;
    layer_close(&self->layer);
    if (guarded)
        layer_tidy_all(spec->project_state, spec->project);
    if (self->path)
        tree_remove(AT_FDCWD, self->path);
    session_dir_release(self);
}

void session_dir_release(struct session_dir *self)
{
    layer_close(&self->layer);
    alloc_close_at(&self->lock);
    alloc_free_at(&self->path);
}
