#include "worker/preload/observer.h"

#include "worker/preload/dump.h"
#include "worker/preload/inodes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum use { USE_PROBE = 's', USE_READ = 'r', USE_UPDATE = 'u', USE_WRITE = 'w', USE_APPEND = 'a' };

struct observer redoubt_observer;
static _Atomic uint32_t draw_count;
static bool threads_are_confined;
static pthread_t unclocked[16];
static size_t unclocked_count;
static struct {
    ino_t own, peer;
} pairs[OBSERVER_MAX_FD];

static void note(enum observation what)
{
    if (redoubt_observer.is_on)
        redoubt_observer.seen |= what;
}

static void note_entropy(void)
{
    draw_count++;
    note(OBSERVED_ENTROPY);
}

static bool is_main_thread(void)
{
    return system_call(SYS_gettid, 0, 0, 0, 0, 0, 0) == getpid();
}

/* Files */

static bool lies_in(const char *path, const char *folders)
{
    for (; *folders; folders += strlen(folders) + 1)
        if (!strncmp(path, folders, strlen(folders)))
            return true;
    return false;
}

static void log_file(enum use use, int at, const char *path)
{
    char folder[PATH_MAX] = "";
    if (*path != '/' && !(at == AT_FDCWD ? getcwd(folder, sizeof folder) != NULL
                                         : system_path_of(at, folder, sizeof folder)))
        return;
    struct stat status;
    bool exists = system_stat(at, path, &status, 0) == 0;
    /* A folder's date moves with each file that is put into it. */
    bool is_dated = exists && (S_ISREG(status.st_mode) || use == USE_READ);
    char head[64];
    int size = snprintf(head, sizeof head, "%c%" PRId64 ",%" PRId64 " ", use,
                        !exists    ? -1
                        : is_dated ? (int64_t)status.st_size
                                   : 0,
                        is_dated ? system_date_of(&status) : 0);
    size_t whole = (size_t)size + strlen(folder) + (*folder != '\0') + strlen(path) + 1;
    uint64_t end = atomic_fetch_add(&redoubt_observer.size, whole) + whole;
    if (end > OBSERVER_LOG_SIZE)
        note(OBSERVED_OVERFLOW);
    else
        snprintf(redoubt_observer.log + end - whole, whole, "%s%s%s%s", head, folder,
                 *folder ? "/" : "", path);
}

static void note_file(enum use use, int at, const char *path)
{
    const struct observer *self = &redoubt_observer;
    if (path && (!strcmp(path, "/dev/urandom") || !strcmp(path, "/dev/random"))) {
        note_entropy();
        return;
    }
    /* IPython's start-up code runs before the folders are set. */
    if (!self->is_on || !self->variable || !path || !*path || (self->seen & OBSERVED_OVERFLOW))
        return;
    int saved = errno;
    if (!lies_in(path, self->constant) || lies_in(path, self->variable))
        log_file(use, at, path);
    errno = saved;
}

static bool admit(int at, const char *path, int flags)
{
    int access = flags & O_ACCMODE;
    note_file(access == O_RDONLY                         ? USE_READ
              : flags & O_TRUNC                          ? USE_WRITE
              : access == O_WRONLY && (flags & O_APPEND) ? USE_APPEND
                                                         : USE_UPDATE,
              at, path);
    if (access == O_RDONLY || !threads_are_confined || is_main_thread())
        return true;
    errno = EROFS;
    return false;
}

static int open_at(int at, const char *path, int flags, mode_t mode)
{
    if (!admit(at, path, flags))
        return -1;
    int fd = NEXT(int (*)(int, const char *, int, ...), "openat")(at, path, flags, mode);
    inodes_note_open(fd, flags);
    return fd;
}

INTERPOSE(int, open, const char *path, int flags, ...)
{
    return open_at(AT_FDCWD, path, flags, MODE_AFTER(flags));
}

INTERPOSE(int, openat, int at, const char *path, int flags, ...)
{
    return open_at(at, path, flags, MODE_AFTER(flags));
}

INTERPOSE(FILE *, fopen, const char *path, const char *mode)
{
    int access = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    return admit(AT_FDCWD, path,
                 access | (*mode == 'w'   ? O_TRUNC
                           : *mode == 'a' ? O_APPEND
                                          : 0))
               ? NEXT(FILE * (*)(const char *, const char *), "fopen")(path, mode)
               : NULL;
}

INTERPOSE(void *, opendir, const char *path)
{
    note_file(USE_READ, AT_FDCWD, path);
    return NEXT(void *(*)(const char *), "opendir")(path);
}

INTERPOSE(int, fstatat, int at, const char *path, struct stat *status, int flags)
{
    int result = inodes_stat(at, path, status, flags);
    /* Resolving any path looks at each folder in that way. */
    if (result < 0 || !(flags & AT_SYMLINK_NOFOLLOW) || !S_ISDIR(status->st_mode))
        note_file(USE_PROBE, at, path);
    return result;
}

INTERPOSE(int, stat, const char *path, struct stat *status)
{
    return observed_fstatat(AT_FDCWD, path, status, 0);
}

INTERPOSE(int, lstat, const char *path, struct stat *status)
{
    return observed_fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

INTERPOSE(ssize_t, readlink, const char *path, char *target, size_t room)
{
    note_file(USE_PROBE, AT_FDCWD, path);
    return system_call(SYS_readlinkat, AT_FDCWD, (long)path, (long)target, (long)room, 0, 0);
}

/* What programs call that were built on a glibc before 2.33, as those of conda and PyPI are. */
INTERPOSE(int, __xstat, int version, const char *path, struct stat *status)
{
    (void)version;
    return observed_stat(path, status);
}

INTERPOSE(int, __lxstat, int version, const char *path, struct stat *status)
{
    (void)version;
    return observed_lstat(path, status);
}

INTERPOSE(int, __fxstatat, int version, int at, const char *path, struct stat *status, int flags)
{
    (void)version;
    return observed_fstatat(at, path, status, flags);
}

INTERPOSE(int, access, const char *path, int mode)
{
    note_file(USE_PROBE, AT_FDCWD, path);
    return NEXT(int (*)(const char *, int), "access")(path, mode);
}

INTERPOSE(ssize_t, write, int fd, const void *bytes, size_t size)
{
    if (fd < 0 || fd >= OBSERVER_MAX_FD || !redoubt_observer.muted[fd] || !is_main_thread())
        return NEXT(ssize_t(*)(int, const void *, size_t), "write")(fd, bytes, size);
    note(OBSERVED_MUTED_WRITE);
    return (ssize_t)size;
}

ALIAS(open64, open);
ALIAS(__open_2, open);
ALIAS(__open64_2, open);
ALIAS(openat64, openat);
ALIAS(__openat_2, openat);
ALIAS(__openat64_2, openat);
ALIAS(fopen64, fopen);
ALIAS(fstatat64, fstatat);
ALIAS(stat64, stat);
ALIAS(lstat64, lstat);
ALIAS(__xstat64, __xstat);
ALIAS(__lxstat64, __lxstat);
ALIAS(__fxstatat64, __fxstatat);

/* Chance and time */

INTERPOSE(long, syscall, long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_getrandom)
        note_entropy();
    if (number == SYS_madvise && (c == MADV_DONTNEED || c == MADV_FREE))
        dump_discard((void *)a, (size_t)b); // NOLINT(performance-no-int-to-ptr)
    return system_call(number, a, b, c, d, e, f);
}

INTERPOSE(ssize_t, getrandom, void *bytes, size_t size, unsigned flags)
{
    return observed_syscall(SYS_getrandom, (long)bytes, (long)size, flags, 0, 0, 0);
}

INTERPOSE(int, getentropy, void *bytes, size_t size)
{
    note_entropy();
    return NEXT(int (*)(void *, size_t), "getentropy")(bytes, size);
}

/* The threads of a library's pool read the clock all the time, to know how long to wait. */
static void note_clock(void)
{
    for (size_t i = 0; i < unclocked_count; i++)
        if (unclocked[i] == pthread_self())
            return;
    if (redoubt_observer.is_on && system_is_python_thread())
        note(OBSERVED_CLOCK);
}

INTERPOSE(int, clock_gettime, clockid_t clock, struct timespec *now)
{
    if (clock == CLOCK_REALTIME)
        note_clock();
    return NEXT(int (*)(clockid_t, struct timespec *), "clock_gettime")(clock, now);
}

INTERPOSE(int, gettimeofday, void *now, void *zone)
{
    note_clock();
    return NEXT(int (*)(void *, void *), "gettimeofday")(now, zone);
}

INTERPOSE(time_t, time, time_t *now)
{
    note_clock();
    return NEXT(time_t(*)(time_t *), "time")(now);
}

/* Sockets */

INTERPOSE(int, socket, int domain, int type, int protocol)
{
    note(OBSERVED_SOCKET);
    return NEXT(int (*)(int, int, int), "socket")(domain, type, protocol);
}

INTERPOSE(int, connect, int fd, const struct sockaddr *address, socklen_t size)
{
    /* The C library tries a local socket to look up a user's name. */
    if (address && address->sa_family != AF_UNIX)
        note(OBSERVED_NETWORK);
    return NEXT(int (*)(int, const struct sockaddr *, socklen_t), "connect")(fd, address, size);
}

/* Linux tells which two are a pair only through a netlink family that the sandbox lacks. */
INTERPOSE(int, socketpair, int domain, int type, int protocol, int *ends)
{
    int result = NEXT(int (*)(int, int, int, int *), "socketpair")(domain, type, protocol, ends);
    if (result == 0)
        observer_note_pair(ends[0], ends[1]);
    return result;
}

/* A checkpoint needs all of the memory. The advice is for devices that no sandbox has. */
INTERPOSE(int, madvise, void *start, size_t size, int advice)
{
    if (advice == MADV_DONTNEED || advice == MADV_FREE)
        dump_discard(start, size);
    return advice == MADV_DONTFORK
               ? 0
               : (int)system_call(SYS_madvise, (long)start, (long)size, advice, 0, 0, 0);
}

static ino_t inode_of(int fd)
{
    struct stat status;
    return system_stat(fd, "", &status, AT_EMPTY_PATH) == 0 ? status.st_ino : 0;
}

void observer_note_pair(int one, int other)
{
    if (one >= OBSERVER_MAX_FD || other >= OBSERVER_MAX_FD)
        return;
    pairs[one].own = pairs[other].peer = inode_of(one);
    pairs[other].own = pairs[one].peer = inode_of(other);
}

ino_t observer_find_peer(int fd, ino_t inode)
{
    return fd < OBSERVER_MAX_FD && pairs[fd].own == inode ? pairs[fd].peer : 0;
}

void redoubt_ignore_clock(pthread_t thread)
{
    if (unclocked_count < sizeof unclocked / sizeof *unclocked)
        unclocked[unclocked_count++] = thread;
}

uint32_t redoubt_count_draws(void)
{
    return draw_count;
}

void redoubt_begin_log(const char *constant)
{
    redoubt_observer.constant = constant;
    redoubt_observer.variable = "";
    redoubt_observer.seen = 0;
    redoubt_observer.size = 0;
    redoubt_observer.is_on = true;
}

int redoubt_end_log(const char **log)
{
    redoubt_observer.is_on = false;
    redoubt_observer.variable = NULL;
    *log = redoubt_observer.log;
    return redoubt_observer.seen & OBSERVED_OVERFLOW ? -1 : (int)redoubt_observer.size;
}

void observer_confine_threads(void)
{
    threads_are_confined = true;
}
