#include "worker/preload/inodes.h"

#include <fcntl.h>
#include <sys/syscall.h>

struct identity {
    uint64_t device, inode;
};

static struct identity swaps[SYSTEM_MAX_DESCRIPTORS][2];
static size_t swap_count;

void inodes_keep(const char *path, uint64_t device, uint64_t inode)
{
    struct stat now;
    if (system_stat(AT_FDCWD, path, &now, 0) < 0 || (now.st_dev == device && now.st_ino == inode))
        return;
    swaps[swap_count][0] = (struct identity){now.st_dev, now.st_ino};
    swaps[swap_count++][1] = (struct identity){device, inode};
}

void inodes_forget(void)
{
    swap_count = 0;
}

void inodes_translate(struct stat *status)
{
    for (size_t i = 0; i < 2 * swap_count; i++) {
        const struct identity *one = &swaps[i / 2][i % 2];
        const struct identity *other = &swaps[i / 2][1 - i % 2];
        if (status->st_dev == one->device && status->st_ino == one->inode) {
            status->st_dev = other->device;
            status->st_ino = other->inode;
            return;
        }
    }
}

INTERPOSE(int, fstat, int fd, struct stat *status)
{
    int result = (int)system_call(SYS_fstat, fd, (long)status, 0, 0, 0, 0);
    if (result == 0)
        inodes_translate(status);
    return result;
}

INTERPOSE(int, __fxstat, int version, int fd, struct stat *status)
{
    (void)version;
    return observed_fstat(fd, status);
}

ALIAS(fstat64, fstat);
ALIAS(__fxstat64, __fxstat);
