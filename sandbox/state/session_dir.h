/*
 * A session's private folder on the host, under $XDG_STATE_HOME/redoubt. It holds what cells write,
 * and outlives each interpreter of the session. A lock marks it as in use.
 */
#pragma once

#include "sandbox/policy/spec.h"

/* Its entries. */
#define STORE_TMP "tmp"
#define STORE_HOME "home"           /* or in the state of a guarded project */
#define STORE_EMPTY "empty"         /* for --files none, and beneath an image */
#define STORE_LAYER "layer"         /* unless the working folder is guarded */
#define STORE_CODE "code"           /* of a one-shot run */
#define STORE_TRANSIENT "transient" /* writes that are to be thrown away */
#define STORE_VERSIONS "versions"   /* of open files, for checkpoints */
#define STORE_SPARE "spare"         /* copies that the trusted side makes, outside the disk limit */
#define STORE_HELD STORE_SPARE "/held"       /* under --files scratch */
#define STORE_EARLIER STORE_SPARE "/earlier" /* versions of files, for an undo */
#define STORE_SAVED "saved"                  /* of a warm sandbox, until its hand-over */
/* In the state folder: the lasting state of each working folder and project. */
#define STORE_FOLDERS "folders"
#define STORE_SESSIONS "sessions" /* the stores */
/* In the lasting state of a working folder. */
#define STORE_POOLS "pools"
#define STORE_KEPT "kept"

struct store {
    char *path;
    int lock;
    struct layer layer;
};

#define STORE_NONE ((struct store){.lock = -1, .layer.lock = -1})

/* Creates a store, enters its paths in the spec, and removes those that no session holds. */
int store_open(struct store *store, struct spec *spec, const struct layer_owner *owner,
               struct error *error);
/* Enters the paths of one that a pool has made. */
int store_adopt(const struct store *store, struct spec *spec, const struct layer_owner *owner,
                struct error *error);
/* Leaves it to another process. */
void store_release(struct store *store);
/* Removes it. */
void store_close(struct store *store, const struct spec *spec);
/* Where the lasting state of a working folder is, or would be. The caller frees it. */
char *store_find_lasting(const char *folder, struct error *error);
/* The same beneath another state folder. */
char *store_find_lasting_in(const char *state, const char *folder);
/* Where all of Redoubt's state is, which no sandbox sees. */
char *store_find_state(struct error *error);
/* Removes the folders in `sessions` that nobody has locked. */
void store_sweep(int sessions);
