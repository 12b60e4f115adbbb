/*
 * The files of a session's snapshots, where no sandbox can reach them. A store has the contents of
 * files, each copied once and named by a random number, and for each snapshot a folder of
 * manifests.
 */
#pragma once

#include "common/strlist.h"
#include "sandbox/layers/sqlite.h"
#include "sandbox/snapshots/manifest.h"

/* The snapshot that a store which has been exported has. */
#define FILE_STORE_EXPORTED "exported"
/* No snapshot, but the manifests as the folders were last seen. */
#define FILE_STORE_LATEST "latest"

struct file_store {
    char *folder;
    int contents;
    uint64_t room; /* others set this */
    uint64_t used; /* UINT64_MAX until it has been counted */
};

#define AUTO_FILE_STORE CLEANUP(file_store_close) struct file_store

/* Makes it if it is not there. */
struct file_store file_store_open(const char *folder);
void file_store_close(struct file_store *self);
/* The folder of that snapshot's manifests. The caller frees it. */
char *file_store_find(const struct file_store *self, const char *snapshot);
/* Both may be called with the sandbox's identity. */
int file_store_read(const struct file_store *self, const struct manifest_entry *entry);
bool file_store_has_same(const struct file_store *self, const struct manifest_entry *entry,
                         int file);
/* What its contents count for. */
uint64_t file_store_size_of(const struct file_store *self, const struct manifest_entry *entry);

/* Gives the entry the contents of `earlier`, which may be NULL, if its stamp shows it unchanged. */
bool file_store_reuse(const struct file_store *self, struct manifest_entry *entry,
                      const struct manifest_entry *earlier);
/* Else it gets those of `source`. This returns -EDQUOT if there is no room for them. */
int file_store_add(struct file_store *self, struct manifest_entry *entry,
                   const struct manifest_entry *earlier, const struct source *source);
/* Removes the other snapshots, with the contents that only they have. */
void file_store_keep_only(struct file_store *self, const struct strlist *snapshots);
void file_store_remove(struct file_store *self, const char *snapshot);
/* Gives the other store those contents, by a hard link where it can. */
int file_store_share(const struct file_store *self, const struct file_store *other,
                     uint64_t contents);
/* What may still be written to the file system that has that file. */
uint64_t file_store_host_room(int file);
/* Makes a store at `folder` with FILE_STORE_EXPORTED alone, by hard links where it can. */
int file_store_export(const struct file_store *self, const char *folder, struct error *error);
