/*
 * A session's private folder on the host, under $XDG_STATE_HOME/redoubt. It holds what cells write,
 * and outlives each interpreter of the session. A lock marks it as in use.
 */
#pragma once

#include "sandbox/policy/spec.h"

/* Its entries. */
#define SESSION_DIR_TMP "tmp"
#define SESSION_DIR_HOME "home"           /* or in the state of a guarded project */
#define SESSION_DIR_EMPTY "empty"         /* for --files none, and beneath an image */
#define SESSION_DIR_LAYER "layer"         /* unless the working folder is guarded */
#define SESSION_DIR_CODE "code"           /* of a one-shot run */
#define SESSION_DIR_TRANSIENT "transient" /* writes that are to be thrown away */
#define SESSION_DIR_VERSIONS "versions"   /* of open files, for checkpoints */
#define SESSION_DIR_SPARE "spare" /* copies that the trusted side makes, outside the disk limit */
#define SESSION_DIR_HELD SESSION_DIR_SPARE "/held"       /* under --files scratch */
#define SESSION_DIR_EARLIER SESSION_DIR_SPARE "/earlier" /* versions of files, for an undo */
#define SESSION_DIR_SAVED "saved" /* of a warm sandbox, until its hand-over */
/* In the state folder: the state of each working folder and project. */
#define STATE_DIR_FOLDERS "folders"
#define STATE_DIR_SESSIONS "sessions" /* the stores */
/* In the state of a working folder. */
#define STATE_DIR_POOLS "pools"
#define SESSION_DIR_KEPT "kept"

struct session_dir {
    char *path;
    int lock;
    struct layer layer;
};

#define SESSION_DIR_NONE ((struct session_dir){.lock = -1, .layer.lock = -1})

/* Creates a store, enters its paths in the spec, and removes those that no session holds. */
int session_dir_open(struct session_dir *session_dir, struct spec *spec,
                     const struct layer_owner *owner, struct error *error);
/* Enters the paths of one that a pool has made. */
int session_dir_adopt(const struct session_dir *session_dir, struct spec *spec,
                      const struct layer_owner *owner, struct error *error);
/* Leaves it to another process. */
void session_dir_release(struct session_dir *session_dir);
/* Removes it. */
void session_dir_close(struct session_dir *session_dir, const struct spec *spec);
/* Where the state of a working folder is, or would be. The caller frees it. */
char *state_dir_of_folder(const char *folder, struct error *error);
/* The same beneath another state folder. */
char *state_dir_of_folder_in(const char *state, const char *folder);
/* Where all of Redoubt's state is, which no sandbox sees. */
char *state_dir_find(struct error *error);
/* Removes the folders in `sessions` that nobody has locked. */
void state_dir_sweep(int sessions);
