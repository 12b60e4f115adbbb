/* Puts files and shared memory back as they were at a checkpoint. Python has made the copies. */
#pragma once

#include "worker/preload/preload.h"

#define VERSION_BLOCK_SIZE (1 << 20)

enum version_state {
    VERSION_COPIED,   /* the file can be put back */
    VERSION_COMPARED, /* it is the user's real file, so the copy only tells whether it has changed
                       */
    VERSION_DATED,    /* there is no copy */
    VERSION_LOST,
};

struct file_version {
    const char *path;
    int64_t size; /* -1 if there was no such file */
    int64_t date;
    int32_t mode;
    int32_t state;
    int32_t is_racy;        /* it may change without getting another date */
    int32_t is_set_back;    /* restoring has had to change it */
    int64_t seen;           /* the date that a write would have given it as it was last looked at */
    uint64_t device, inode; /* as the process knows them, if it has the file open; else 0 */
};

struct shared_mapping {
    void *start;
    uint64_t size, offset;
    int32_t protection;
    int32_t is_lost;
    const struct file_version *file; /* or else: */
    const void *contents;
};

/* While the threads are stopped: one of them may have written since the copy was made. */
void file_version_confirm(struct file_version *version);
/*
 * In place of that for a dump, which makes its copies only now. `readable` is a descriptor of the
 * file, DESCRIPTOR_NONE, or DESCRIPTOR_LOCKED if to open and close another would drop a lock.
 */
#define DESCRIPTOR_NONE (-1)
#define DESCRIPTOR_LOCKED (-2)
void file_version_copy(struct file_version *version, const char *blocks, int readable);
/* Afterwards it is as it was, or VERSION_LOST. `blocks` and a number are the path of a copy. */
void file_version_restore(struct file_version *version, const char *blocks);
/* After its file. */
void shared_mapping_restore(struct shared_mapping *mapping);
