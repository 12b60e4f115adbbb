/*
 * Copies a folder that cells can write into a file store, and makes it so again. No link in it is
 * followed, and cells may be writing meanwhile.
 */
#pragma once

#include "sandbox/snapshots/file_store.h"

struct synced_folder {
    const char *name;  /* of its manifests */
    const char *shown; /* what the user knows it by */
    int root;
    struct strlist mounted; /* paths in it that the sandbox's set-up has made, which have to stay */
};

/* A large file that has not changed since the date `since` is only noted, and not copied. */
int folder_sync_capture(struct file_store *store, const struct synced_folder *folder,
                        uint64_t since, struct manifest *captured, struct error *error);
/*
 * `wanted` has its contents in `source`, which may be another store. A file that is still the same
 * inode is written in place. It adds the paths that could not be set back to `failed`.
 */
void folder_sync_restore(const struct file_store *store, const struct file_store *source,
                         const struct synced_folder *folder, const struct manifest *wanted,
                         struct strlist *failed);
/* Adds one file, as the sandbox's own. */
int folder_sync_add_file(const struct file_store *source, int root,
                         const struct manifest_entry *entry);
