#include "worker/preload/preload.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

extern const char *gnu_get_libc_version(void) __attribute__((weak));
extern void *PyGILState_GetThisThreadState(void) __attribute__((weak));

long system_call(long number, long a, long b, long c, long d, long e, long f)
{
    return CALL(number, a, b, c, d, e, f);
}

int system_stat(int at, const char *path, struct stat *status, int flags)
{
    return (int)system_call(SYS_newfstatat, at, (long)path, (long)status, flags, 0, 0);
}

int system_open(const char *path, int flags, mode_t mode)
{
    return (int)system_call(SYS_openat, AT_FDCWD, (long)path, flags | O_CLOEXEC, mode, 0, 0);
}

int64_t system_date_of(const struct stat *status)
{
    return (status->st_mtim.tv_sec * INT64_C(1000000000) + status->st_mtim.tv_nsec) | 1;
}

bool system_read_text(const char *path, char *text, size_t room)
{
    int fd = system_open(path, O_RDONLY, 0);
    size_t size = 0;
    ssize_t count = -1;
    while (fd >= 0 && size + 1 < room && (count = read(fd, text + size, room - 1 - size)) > 0)
        size += (size_t)count;
    text[size] = '\0';
    if (fd >= 0)
        close(fd);
    return count == 0;
}

int system_list_numbers(const char *folder, int (*visit)(int number))
{
    _Alignas(struct dirent64) char entries[4096];
    int fd = system_open(folder, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return -errno;
    int result = 0;
    for (long size; !result && (size = system_call(SYS_getdents64, fd, (long)entries,
                                                   sizeof entries, 0, 0, 0)) > 0;) {
        for (long at = 0; !result && at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            at += entry->d_reclen;
            if (entry->d_name[0] != '.')
                result = visit((int)strtol(entry->d_name, NULL, 10));
        }
    }
    close(fd);
    return result;
}

bool system_path_of(int fd, char *path, size_t room)
{
    char link[40];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t size = readlink(link, path, room - 1);
    path[size < 0 ? 0 : size] = '\0';
    return size > 0;
}

bool system_is_glibc(void)
{
    return gnu_get_libc_version != NULL;
}

bool system_is_python_thread(void)
{
    return PyGILState_GetThisThreadState && PyGILState_GetThisThreadState();
}
