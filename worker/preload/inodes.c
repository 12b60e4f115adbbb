#include "worker/preload/inodes.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/syscall.h>

struct identity {
    uint64_t device, inode;
};

static struct identity swaps[SYSTEM_MAX_DESCRIPTORS][2];
static size_t swap_count;
static volatile unsigned take_overs;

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
    take_overs++;
}

/* New identities first, since one of them may be the old one of a file that has gone. */
static void translate(struct stat *status)
{
    for (size_t i = 0; i < 2 * swap_count; i++) {
        const struct identity *one = &swaps[i % swap_count][i / swap_count];
        const struct identity *other = &swaps[i % swap_count][1 - i / swap_count];
        if (status->st_dev == one->device && status->st_ino == one->inode) {
            status->st_dev = other->device;
            status->st_ino = other->inode;
            return;
        }
    }
}

/* A thread that was stopped in here has an answer from before the take-over, so it asks again. */
int inodes_stat(int at, const char *path, struct stat *status, int flags)
{
    for (;;) {
        unsigned before = take_overs;
        int result = path ? system_stat(at, path, status, flags)
                          : (int)system_call(SYS_fstat, at, (long)status, 0, 0, 0, 0);
        if (result == 0)
            translate(status);
        atomic_signal_fence(memory_order_seq_cst);
        if (before == take_overs)
            return result;
    }
}

INTERPOSE(int, fstat, int fd, struct stat *status)
{
    return inodes_stat(fd, NULL, status, 0);
}

INTERPOSE(int, __fxstat, int version, int fd, struct stat *status)
{
    (void)version;
    return observed_fstat(fd, status);
}

ALIAS(fstat64, fstat);
ALIAS(__fxstat64, __fxstat);
