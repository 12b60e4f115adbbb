#include "worker/preload/inodes.h"

#include <sys/syscall.h>

#define MAX_SWAPS 256

struct identity {
    uint64_t device, inode;
};

static struct identity swaps[MAX_SWAPS][2];
static size_t swap_count;

void redoubt_swap_inodes(uint64_t device, uint64_t inode, uint64_t old_device, uint64_t old_inode)
{
    if ((device == old_device && inode == old_inode) || swap_count == MAX_SWAPS)
        return;
    swaps[swap_count][0] = (struct identity){device, inode};
    swaps[swap_count++][1] = (struct identity){old_device, old_inode};
}

void redoubt_forget_inodes(void)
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
