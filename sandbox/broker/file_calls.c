#include "sandbox/broker/file_calls.h"

#include "sandbox/broker/file_call.h"

#include <fcntl.h>

#define NONE (-1)
#define NOFOLLOW AT_SYMLINK_NOFOLLOW
#define BY_FD AT_EMPTY_PATH

/* Which argument each part is. A name that this machine lacks is passed over. */
static struct row {
    const char *name;
    file_handler *handler;
    int at, path, flags;
    int fixed_flags;
    int second;
    int number;
} ROWS[] = {
#define ROW(name, handler, ...)                                                                    \
    {                                                                                              \
        name, handler, __VA_ARGS__, .number = 0                                                    \
    }
    ROW("newfstatat", file_stat, 0, 1, 3),
    ROW("openat", file_open, 0, 1, 2),
    ROW("stat", file_stat, NONE, 0, NONE),
    ROW("lstat", file_stat, NONE, 0, NONE, NOFOLLOW),
    ROW("fstat", file_stat, 0, NONE, NONE, BY_FD),
    ROW("statx", file_statx, 0, 1, 2),
    ROW("statfs", file_statfs, NONE, 0, NONE),
    ROW("fstatfs", file_statfs, 0, NONE, NONE, BY_FD),
    ROW("access", file_access, NONE, 0, NONE),
    ROW("faccessat", file_access, 0, 1, NONE),
    ROW("faccessat2", file_access, 0, 1, 3),
    ROW("readlink", file_readlink, NONE, 0, NONE, NOFOLLOW),
    ROW("readlinkat", file_readlink, 0, 1, NONE, NOFOLLOW),
    ROW("getxattr", file_getxattr, NONE, 0, NONE),
    ROW("lgetxattr", file_getxattr, NONE, 0, NONE, NOFOLLOW),
    ROW("fgetxattr", file_getxattr, 0, NONE, NONE, BY_FD),
    ROW("listxattr", file_listxattr, NONE, 0, NONE),
    ROW("llistxattr", file_listxattr, NONE, 0, NONE, NOFOLLOW),
    ROW("flistxattr", file_listxattr, 0, NONE, NONE, BY_FD),
    ROW("getcwd", file_getcwd, NONE, NONE, NONE, BY_FD),
    ROW("getdents64", file_getdents, 0, NONE, NONE, BY_FD),
    ROW("getdents", file_getdents, 0, NONE, NONE, BY_FD),
    ROW("chdir", file_chdir, NONE, 0, NONE),
    ROW("execve", file_execute, NONE, 0, NONE),
    ROW("execveat", file_execute, 0, 1, 4),
    ROW("open", file_open, NONE, 0, 1),
    ROW("creat", file_creat, NONE, 0, NONE, O_WRONLY | O_CREAT | O_TRUNC),
    ROW("mkdir", file_mkdir, NONE, 0, NONE),
    ROW("mkdirat", file_mkdir, 0, 1, NONE),
    ROW("mknod", file_mknod, NONE, 0, NONE),
    ROW("mknodat", file_mknod, 0, 1, NONE),
    ROW("unlink", file_unlink, NONE, 0, NONE),
    ROW("rmdir", file_unlink, NONE, 0, NONE, AT_REMOVEDIR),
    ROW("unlinkat", file_unlink, 0, 1, 2),
    ROW("rename", file_rename, NONE, 0, NONE, 0, 1),
    ROW("renameat", file_rename, 0, 1, NONE, 0, 3),
    ROW("renameat2", file_rename, 0, 1, 4, 0, 3),
    ROW("link", file_link, NONE, 0, NONE, 0, 1),
    ROW("linkat", file_link, 0, 1, 4, 0, 3),
    ROW("symlink", file_symlink, NONE, 1, NONE),
    ROW("symlinkat", file_symlink, 1, 2, NONE),
    ROW("chmod", file_chmod, NONE, 0, NONE),
    ROW("fchmodat", file_chmod, 0, 1, NONE),
    ROW("fchmod", file_chmod, 0, NONE, NONE, BY_FD),
    ROW("chown", file_chown, NONE, 0, NONE),
    ROW("lchown", file_chown, NONE, 0, NONE, NOFOLLOW),
    ROW("fchownat", file_chown, 0, 1, 4),
    ROW("fchown", file_chown, 0, NONE, NONE, BY_FD),
    ROW("utime", file_utime, NONE, 0, NONE),
    ROW("utimes", file_utimes, NONE, 0, NONE),
    ROW("futimesat", file_utimes, 0, 1, NONE),
    ROW("utimensat", file_utimensat, 0, 1, 3),
    ROW("truncate", file_truncate, NONE, 0, NONE),
    ROW("setxattr", file_setxattr, NONE, 0, NONE),
    ROW("lsetxattr", file_setxattr, NONE, 0, NONE, NOFOLLOW),
    ROW("fsetxattr", file_setxattr, 0, NONE, NONE, BY_FD),
    ROW("removexattr", file_removexattr, NONE, 0, NONE),
    ROW("lremovexattr", file_removexattr, NONE, 0, NONE, NOFOLLOW),
    ROW("fremovexattr", file_removexattr, 0, NONE, NONE, BY_FD),
#undef ROW
};

int file_calls_trap(scmp_filter_ctx filter)
{
    int result = 0;
    for (struct row *row = ROWS; result == 0 && row < ROWS + COUNT_OF(ROWS); row++)
        if ((row->number = seccomp_syscall_resolve_name(row->name)) >= 0)
            result = seccomp_rule_add(filter, SCMP_ACT_NOTIFY, row->number, 0);
    return result;
}

bool file_calls_serve(const struct lookup *lookup, long *result)
{
    const struct notification *call = lookup->call;
    const uint64_t *arguments = call->arguments;
    const struct row *row = ROWS;
    while (row->number != call->number)
        if (++row == ROWS + COUNT_OF(ROWS))
            return false;
    struct file_call self = {lookup,
                             call,
                             row->at == NONE ? AT_FDCWD : (int)arguments[row->at],
                             "",
                             row->fixed_flags |
                                 (row->flags == NONE ? 0 : (int)arguments[row->flags]),
                             arguments + GREATER(row->at, row->path) + 1,
                             row->second,
                             row->at != NONE};
    bool has_path = row->path != NONE && arguments[row->path];
    /* As futimens has it. */
    if (!has_path && (row->handler == file_utimensat || row->handler == file_utimes))
        self.flags |= AT_EMPTY_PATH;
    *result = has_path ? notification_read_text(call, arguments[row->path], self.path) : 0;
    if (*result == 0)
        *result = row->handler(&self);
    return true;
}
