/* The folders that cells can write besides the project: /tmp, the home, packages and /dev/shm. */
#pragma once

#include "sandbox/policy/spec.h"
#include "sandbox/snapshots/folder_sync.h"

#define OWN_FOLDERS_MAX 5

struct own_folder {
    struct synced_folder synced; /* the owner says where it is shown, and what is mounted in it */
    char *stored;                /* its path on the host, or "" */
    /* If other sessions use it too, a file that each of them dates as it starts, and locks. Else
     * -1. */
    int users;
};

struct own_folders {
    struct own_folder items[OWN_FOLDERS_MAX];
    size_t count;
};

/* `shm` is the sandbox's /dev/shm. With `is_new`, the session has just begun. */
void own_folders_open(struct own_folders *self, const struct spec *spec, int shm, bool is_new);
void own_folders_close(struct own_folders *self);
/* Large files of earlier sessions, from before the date `since`, are only noted. */
int own_folders_capture(const struct own_folders *self, struct file_store *store,
                        const char *snapshot, uint64_t since, struct error *error);
/*
 * To a snapshot of `source`, or with NULL to nothing. It adds the files that it could not set back
 * to `failed`, and to `shared` the folders that it has left, since other sessions have used them.
 */
void own_folders_restore(const struct own_folders *self, const struct file_store *store,
                         const struct file_store *source, const char *snapshot,
                         struct strlist *failed, struct strlist *shared);
