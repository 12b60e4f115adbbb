/* One system call on a file, in the same form whichever of its variants it has come as. */
#pragma once

#include "sandbox/broker/lookup.h"

struct file_call {
    const struct lookup *lookup;
    const struct notification *call;
    int at;
    char path[PATH_MAX];
    int flags;            /* those of `open`, or the AT_ ones */
    const uint64_t *rest; /* the arguments after the path */
    int second;           /* for a call with two paths, the other's argument */
    bool has_second_at;
};

/* By its AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. */
int file_call_find(const struct file_call *self, struct node *node);
/* Without the caller's umask and the set-ID bits. */
mode_t file_call_mask(const struct file_call *self, uint64_t mode);

/* Each returns the call's result. These are in reading_calls.c. */
typedef long file_handler(const struct file_call *self);
file_handler file_stat, file_statx, file_statfs, file_access, file_readlink, file_getxattr,
    file_listxattr, file_getcwd, file_getdents, file_chdir, file_execute;
/* And these in writing_calls.c. */
file_handler file_open, file_creat, file_mkdir, file_mknod, file_unlink, file_rename, file_link,
    file_symlink, file_chmod, file_chown, file_utime, file_utimes, file_utimensat, file_truncate,
    file_setxattr, file_removexattr;
