#include "worker/overlay/copy_up.h"

#include "worker/preload/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool fill(int to, int from)
{
    struct stat status;
    ssize_t count;
    while ((count = sendfile(to, from, NULL, INT_MAX)) > 0)
        continue;
    return !count && CALL(SYS_fstat, from, &status) == 0 &&
           fchmod(to, status.st_mode & ACCESSPERMS) == 0 &&
           futimens(to, (struct timespec[]){status.st_atim, status.st_mtim}) == 0;
}

static bool replace_by_copy(int file)
{
    char link[32];
    char path[PATH_MAX] = "";
    char draft[PATH_MAX + 32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) < 0)
        return false;
    snprintf(draft, sizeof draft, "%s.%ld", path, CALL(SYS_gettid));
    int copy =
        (int)CALL(SYS_openat, AT_FDCWD, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return false;
    bool is_done = fill(copy, file) && CALL(SYS_renameat2, AT_FDCWD, draft, AT_FDCWD, path, 0) == 0;
    if (!is_done)
        CALL(SYS_unlinkat, AT_FDCWD, draft, 0);
    CALL(SYS_close, copy);
    return is_done;
}

bool copy_up_after_error(int at, const char *path)
{
    if (errno != EOVERFLOW)
        return false;
    int file = (int)CALL(SYS_openat, at, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool is_done = file >= 0 && replace_by_copy(file);
    if (file >= 0)
        CALL(SYS_close, file);
    errno = EOVERFLOW;
    return is_done;
}
