/* The layout of Redoubt's state, under $XDG_STATE_HOME/redoubt. */
#pragma once

#include "common/error.h"

/* The entries of a session's private folder. */
#define SESSION_DIR_TMP "tmp"
#define SESSION_DIR_HOME "home"           /* or in the state of a guarded project */
#define SESSION_DIR_EMPTY "empty"         /* for --files none, and beneath an image */
#define SESSION_DIR_LAYER "layer"         /* unless the working folder is guarded */
#define SESSION_DIR_CODE "code"           /* of a one-shot run */
#define SESSION_DIR_TRANSIENT "transient" /* writes that are to be thrown away */
#define SESSION_DIR_VERSIONS "versions"   /* of open files, for checkpoints */
#define SESSION_DIR_SPARE "spare" /* copies that the trusted side makes, outside the disk limit */
#define SESSION_DIR_HELD SESSION_DIR_SPARE "/held"           /* under --files scratch */
#define SESSION_DIR_EARLIER SESSION_DIR_SPARE "/earlier"     /* versions of files, for an undo */
#define SESSION_DIR_SNAPSHOTS SESSION_DIR_SPARE "/snapshots" /* see file_store.h */
#define SESSION_DIR_BASE SESSION_DIR_SPARE "/base" /* for the dumps of a fork; see dump_file.h */
#define SESSION_DIR_SAVED "saved"                  /* of a warm sandbox, until its hand-over */
/* In the state folder: the state of each working folder and project. */
#define STATE_DIR_FOLDERS "folders"
#define STATE_DIR_SESSIONS "sessions"
/* In the state of a working folder. */
#define STATE_DIR_POOLS "pools"
#define SESSION_DIR_KEPT "kept"

/* A layer's entries. */
#define LAYER_UPPER "upper"
#define LAYER_WORK "work"
/* Locked by the sandbox that uses the layer, and dated with its last scan. */
#define LAYER_MOUNTED "mounted"
/* What the session's files take that are published or held, in all and outside the layer. */
#define LAYER_SIZES "sizes"
#define STATE_DIR_REMEDY "Set XDG_STATE_HOME to a folder of your own on a local disk."

/* Where the state of a working folder is, or would be. The caller frees it. */
char *state_dir_of_folder(const char *folder, struct error *error);
/* The same beneath another state folder. */
char *state_dir_of_folder_in(const char *state, const char *folder);
/* Where all of Redoubt's state is, which no sandbox sees. */
char *state_dir_find(struct error *error);
/* Removes the folders in `sessions` that nobody has locked. */
void state_dir_sweep(int sessions);
