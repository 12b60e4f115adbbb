/* Mounts as descriptors. A "tree" is a detached mount, which ends with its descriptor. */
#pragma once

#include "common/strlist.h"
#include "sandbox/python/embedded.h"

#include <stdbool.h>
#include <stdint.h>

/*
 * A folder of mode 0 on the sandbox's read-only root. Only a process with capabilities can enter,
 * so the launcher keeps there what it needs to build overlays, and cells cannot reach it.
 */
#define MOUNTS_VAULT EMBEDDED_FOLDER "/vault"
#define MOUNTS_SESSION_DIR MOUNTS_VAULT "/store"
#define MOUNTS_LAYER MOUNTS_VAULT "/layer"
#define MOUNTS_HELD MOUNTS_VAULT "/held"
#define MOUNTS_PINS MOUNTS_VAULT "/pins"
#define MOUNTS_EMPTY_FOLDER MOUNTS_VAULT "/empty-folder"
#define MOUNTS_EMPTY_FILE MOUNTS_VAULT "/empty-file"

/* These return a tree or a negative errno. `attributes` are MOUNT_ATTR_ flags. */
int mounts_clone(const char *path, bool recursive, uint64_t attributes, struct error *error);
/* `options` are keys and values in turn, and end in NULL. */
int mounts_create(const char *type, const char *const *options, unsigned attributes,
                  struct error *error);
/*
 * Lays `upper` over the folders `between`, from the top, and those over the tree `lower` unless
 * that is -1. `work` is an empty folder to be made beside it. With NULL for all three, the writes
 * go to a new transient folder of the store.
 */
int mounts_overlay(int lower, const char *upper, const char *work, const struct strlist *between,
                   struct error *error);

/* Whether something is mounted at `path` itself. */
bool mounts_is_point(const char *path);
/* Removes a link or file that a cell has left where a folder on the way to `path` has to be. */
void mounts_clear_way(const char *path);
/*
 * Opens the folder that holds `path`, making what is missing and following no link, and points
 * `name` at the last component.
 */
int mounts_open_parent(const char *path, const char **name, struct error *error);
/* Mounts `tree` at `path`, making the mount point in the same way. */
int mounts_attach(int tree, const char *path, struct error *error);
/* Mounts an empty, read-only file or folder on what is at `path`, unless that is a mount point. */
int mounts_cover(const char *path, struct error *error);
/* Makes a symbolic link, and the way to it, unless something is there. */
int mounts_link(const char *text, const char *path, struct error *error);
