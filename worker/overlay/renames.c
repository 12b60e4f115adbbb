/*
 * Part of the library that each program of a sandbox loads. An overlay refuses to rename a folder
 * that a lower layer has, so that is moved entry by entry.
 */
#include "worker/preload/preload.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_DEPTH 128
#define FOLDER (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

static int rename_plainly(int from, const char *old, int to, const char *new, unsigned flags)
{
    return flags ? (int)CALL(SYS_renameat2, from, old, to, new, flags)
                 : NEXT(int (*)(int, const char *, int, const char *), "renameat")(from, old, to,
                                                                                   new);
}

static int move_folder(int from, const char *old, int to, const char *new, int depth);

/* A listing that is open does not see entries go, so one pass is enough. */
static int move_entries(int from, int to, int depth)
{
    _Alignas(struct dirent64) char entries[1024];
    long size = CALL(SYS_lseek, from, 0, SEEK_SET);
    while (size >= 0 && (size = CALL(SYS_getdents64, from, entries, sizeof entries)) > 0) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            const char *name = entry->d_name;
            at += entry->d_reclen;
            if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
                rename_plainly(from, name, to, name, 0) < 0 &&
                (errno != EXDEV || move_folder(from, name, to, name, depth + 1) < 0))
                return -1;
        }
    }
    return (int)size;
}

static int open_folder(int at, const char *path)
{
    return (int)CALL(SYS_openat, at, path, FOLDER);
}

/* After a failure, what has been moved is moved back. */
static int move_folder(int from, const char *old, int to, const char *new, int depth)
{
    struct stat status;
    int source = depth < MAX_DEPTH ? open_folder(from, old) : -1;
    int result =
        source < 0 || CALL(SYS_fstat, source, &status) < 0 ? -1 : mkdirat(to, new, S_IRWXU);
    int target = result < 0 ? -1 : open_folder(to, new);
    if (result == 0) {
        result = target < 0 || move_entries(source, target, depth) < 0
                     ? -1
                     : unlinkat(from, old, AT_REMOVEDIR);
        int code = errno;
        if (result == 0)
            fchmod(target, status.st_mode & ALLPERMS);
        else if (move_entries(target, source, depth) == 0)
            unlinkat(to, new, AT_REMOVEDIR);
        errno = code;
    }
    int code = errno;
    CALL(SYS_close, source);
    CALL(SYS_close, target);
    errno = code;
    return result;
}

static bool find_status(int at, const char *path, struct stat *status)
{
    return CALL(SYS_newfstatat, at, path, status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Splits a path, without its last slashes, into a folder and a name. */
static const char *split(const char *path, char folder[PATH_MAX])
{
    size_t size = strnlen(path, PATH_MAX - 1);
    while (size > 1 && path[size - 1] == '/')
        size--;
    while (size && path[size - 1] != '/')
        size--;
    memcpy(folder, size ? path : ".", size ? size : 1);
    folder[size ? size : 1] = '\0';
    return path + size;
}

/* A moved dot folder would lack the secrets that are hidden in it. */
static bool is_folder_within_one_mount(int from, const char *old, int to, const char *new)
{
    char folder[PATH_MAX];
    struct stat source;
    struct stat target;
    if (*split(old, folder) == '.' || !find_status(from, old, &source) || !S_ISDIR(source.st_mode))
        return false;
    split(new, folder);
    return find_status(to, folder, &target) && source.st_dev == target.st_dev;
}

INTERPOSE(int, renameat2, int from, const char *old, int to, const char *new, unsigned flags)
{
    int result = rename_plainly(from, old, to, new, flags);
    if (result == 0 || errno != EXDEV || (flags & ~(unsigned)RENAME_NOREPLACE))
        return result;
    if (!is_folder_within_one_mount(from, old, to, new)) {
        errno = EXDEV;
        return -1;
    }
    /* A rename takes the place of an empty folder. */
    if (!flags && unlinkat(to, new, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return -1;
    if (move_folder(from, old, to, new, 0) == 0)
        return 0;
    errno = errno == ENOTDIR ? EXDEV : errno;
    return -1;
}

INTERPOSE(int, renameat, int from, const char *old, int to, const char *new)
{
    return observed_renameat2(from, old, to, new, 0);
}

INTERPOSE(int, rename, const char *old, const char *new)
{
    return observed_renameat2(AT_FDCWD, old, AT_FDCWD, new, 0);
}
