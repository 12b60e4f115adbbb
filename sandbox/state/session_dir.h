/*
 * A session's private folder on the host, under $XDG_STATE_HOME/redoubt. It holds what cells write,
 * and outlives each interpreter of the session. A lock marks it as in use.
 */
#pragma once

#include "sandbox/policy/spec.h"
#include "sandbox/workspace/layer.h"

struct session_dir {
    char *path;
    int lock;
    struct layer layer;
};

#define SESSION_DIR_NONE ((struct session_dir){.lock = -1, .layer.lock = -1})

/*
 * Creates it, enters its paths in the spec, and removes those that no session holds. If `paused` is
 * not NULL and has been kept, it takes that one.
 */
int session_dir_open(struct session_dir *self, struct spec *spec, const struct layer_owner *owner,
                     const char *paused, struct error *error);
/* Enters the paths of one that a pool has made. */
int session_dir_adopt(const struct session_dir *self, struct spec *spec,
                      const struct layer_owner *owner, struct error *error);
/* Leaves it to another process. */
void session_dir_release(struct session_dir *self);
/* Before it is closed: moves it there, with all that it holds. */
void session_dir_keep(struct session_dir *self, const char *paused);
/* Removes it. */
void session_dir_close(struct session_dir *self, const struct spec *spec);
