/*
 * Part of the library that each program of a sandbox loads. It notes on each file of the overlay
 * that it has been closed, or only appended to; see sandbox/layers/attributes.h. A file of a
 * program that goes past the C library has no note, and so takes the safe way.
 */
#include "sandbox/layers/attributes.h"
#include "worker/overlay/copy_up.h"
#include "worker/preload/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MAX_FD 4096

/* By descriptor: the process that has opened it for writing. A fork closes what is not finished. */
static pid_t writers[MAX_FD];

static bool is_file_of_overlay(int fd, struct stat *status)
{
    struct statfs system;
    return CALL(SYS_fstat, fd, status) == 0 && S_ISREG(status->st_mode) &&
           CALL(SYS_fstatfs, fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

static int note_open(int fd, int flags)
{
    int code = errno;
    struct stat status;
    bool is_noted = fd >= 0 && (flags & O_ACCMODE) != O_RDONLY && is_file_of_overlay(fd, &status);
    if (fd >= 0 && fd < MAX_FD && (is_noted || writers[fd]))
        writers[fd] = is_noted ? getpid() : 0;
    if (is_noted && (flags & (O_ACCMODE | O_APPEND | O_TRUNC)) == (O_WRONLY | O_APPEND)) {
        struct attribute before = attribute_of(&status);
        fsetxattr(fd, ATTRIBUTE_APPENDED, &before, sizeof before, XATTR_CREATE);
    } else if (is_noted && status.st_size) {
        fsetxattr(fd, ATTRIBUTE_APPENDED, "", 0, 0);
    } else if (is_noted) {
        fsetxattr(fd, ATTRIBUTE_APPENDED, "", 0, XATTR_REPLACE);
    }
    errno = code;
    return fd;
}

static void note_close(int fd)
{
    int code = errno;
    struct stat status;
    if (fd < 0 || fd >= MAX_FD || !writers[fd] || writers[fd] != getpid())
        return;
    writers[fd] = 0;
    if (is_file_of_overlay(fd, &status)) {
        struct attribute now = attribute_of(&status);
        fsetxattr(fd, ATTRIBUTE_CLOSED, &now, sizeof now, 0);
    }
    errno = code;
}

static int open_at(int at, const char *path, int flags, mode_t mode)
{
    int (*next)(int, const char *, int, ...) = NEXT(int (*)(int, const char *, int, ...), "openat");
    int fd = next(at, path, flags, mode);
    if (fd < 0 && copy_up_after_error(at, path))
        fd = next(at, path, flags, mode);
    return note_open(fd, flags);
}

INTERPOSE(int, open, const char *path, int flags, ...)
{
    return open_at(AT_FDCWD, path, flags, MODE_AFTER(flags));
}

INTERPOSE(int, openat, int at, const char *path, int flags, ...)
{
    return open_at(at, path, flags, MODE_AFTER(flags));
}

INTERPOSE(int, creat, const char *path, mode_t mode)
{
    return open_at(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}

INTERPOSE(FILE *, fopen, const char *path, const char *mode)
{
    FILE *(*next)(const char *, const char *) =
        NEXT(FILE * (*)(const char *, const char *), "fopen");
    FILE *file = next(path, mode);
    if (!file && copy_up_after_error(AT_FDCWD, path))
        file = next(path, mode);
    if (file)
        note_open(fileno(file), strchr(mode, '+') ? O_RDWR
                                : *mode == 'r'    ? O_RDONLY
                                : *mode == 'a'    ? O_WRONLY | O_APPEND
                                                  : O_WRONLY);
    return file;
}

INTERPOSE(int, close, int fd)
{
    note_close(fd);
    return NEXT(int (*)(int), "close")(fd);
}

INTERPOSE(int, fclose, FILE *file)
{
    int code = errno;
    int fd = fileno(file);
    errno = code;
    bool is_flushed = fd < 0 || fd >= MAX_FD || !writers[fd] || fflush(file) == 0;
    if (is_flushed)
        note_close(fd);
    code = errno;
    int result = NEXT(int (*)(FILE *), "fclose")(file);
    errno = is_flushed ? errno : code;
    return is_flushed ? result : EOF;
}

/* These change only a note that is there, so never one on a real file. */
INTERPOSE(int, ftruncate64, int fd, off64_t size)
{
    int code = errno;
    fsetxattr(fd, ATTRIBUTE_APPENDED, "", 0, XATTR_REPLACE);
    errno = code;
    return (int)CALL(SYS_ftruncate, fd, size);
}

INTERPOSE(int, truncate64, const char *path, off64_t size)
{
    int code = errno;
    setxattr(path, ATTRIBUTE_APPENDED, "", 0, XATTR_REPLACE);
    errno = code;
    return (int)CALL(SYS_truncate, path, size);
}

/* Or a program would copy the notes along with a file. */
static ssize_t without_notes(char *names, size_t room, ssize_t size)
{
    for (ssize_t at = 0; room && at < size;) {
        ssize_t length = (ssize_t)strlen(names + at) + 1;
        if (strncmp(names + at, ATTRIBUTE_PREFIX, strlen(ATTRIBUTE_PREFIX)) != 0) {
            at += length;
        } else {
            size -= length;
            memmove(names + at, names + at + length, (size_t)(size - at));
        }
    }
    return size;
}

INTERPOSE(ssize_t, listxattr, const char *path, char *names, size_t room)
{
    return without_notes(names, room, CALL(SYS_listxattr, path, names, room));
}

INTERPOSE(ssize_t, llistxattr, const char *path, char *names, size_t room)
{
    return without_notes(names, room, CALL(SYS_llistxattr, path, names, room));
}

INTERPOSE(ssize_t, flistxattr, int fd, char *names, size_t room)
{
    return without_notes(names, room, CALL(SYS_flistxattr, fd, names, room));
}

ALIAS(open64, open);
ALIAS(__open_2, open);
ALIAS(__open64_2, open);
ALIAS(openat64, openat);
ALIAS(__openat_2, openat);
ALIAS(__openat64_2, openat);
ALIAS(creat64, creat);
ALIAS(fopen64, fopen);
ALIAS(ftruncate, ftruncate64);
ALIAS(truncate, truncate64);
