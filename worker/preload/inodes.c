#include "worker/preload/inodes.h"

#include <sys/syscall.h>

#define MAX_SWAPS 256

static struct {
    uint64_t device, one, other;
} swaps[MAX_SWAPS];
static size_t swap_count;

void redoubt_swap_inodes(uint64_t device, uint64_t one, uint64_t other)
{
    if (one == other || swap_count == MAX_SWAPS)
        return;
    swaps[swap_count].device = device;
    swaps[swap_count].one = one;
    swaps[swap_count++].other = other;
}

void redoubt_forget_inodes(void)
{
    swap_count = 0;
}

void inodes_translate(struct stat *status)
{
    for (size_t i = 0; i < swap_count; i++)
        if (status->st_dev == swaps[i].device &&
            (status->st_ino == swaps[i].one || status->st_ino == swaps[i].other))
            status->st_ino ^= swaps[i].one ^ swaps[i].other;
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
