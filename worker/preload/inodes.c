#include "worker/preload/inodes.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SQLITE_MAGIC "SQLite format 3"
#define NUMBER_LABEL "\nino:"

struct identity {
    uint64_t device, inode;
};

/* A descriptor of a database. It may have been closed since. */
struct watched {
    bool is_on;
    uint64_t confirmed; /* a number that stat and fdinfo have agreed on */
};

static struct identity swaps[SYSTEM_MAX_DESCRIPTORS][2];
static size_t swap_count;
static volatile unsigned take_overs;
static struct watched watched[SYSTEM_MAX_DESCRIPTORS];
static atomic_int watched_end;

/* Overlays */

/* Each costs every stat a further call. An empty file may become a database. */
void inodes_note_open(int fd, int flags)
{
    char start[sizeof SQLITE_MAGIC];
    if (fd < 0 || fd >= SYSTEM_MAX_DESCRIPTORS)
        return;
    int saved = errno;
    struct stat status;
    watched[fd] = (struct watched){
        (flags & (O_ACCMODE | O_EXCL | O_TRUNC)) == O_RDWR &&
            system_stat(fd, "", &status, AT_EMPTY_PATH) == 0 && S_ISREG(status.st_mode) &&
            (!status.st_size || (pread(fd, start, sizeof start, 0) == sizeof start &&
                                 !memcmp(start, SQLITE_MAGIC, sizeof start))),
        0};
    for (int end = watched_end; watched[fd].is_on && end <= fd;)
        atomic_compare_exchange_weak(&watched_end, &end, fd + 1);
    errno = saved;
}

static int stat_plainly(int at, const char *path, struct stat *status, int flags)
{
    return path ? system_stat(at, path, status, flags)
                : (int)system_call(SYS_fstat, at, (long)status, 0, 0, 0, 0);
}

/* Linux tells it from 5.14. */
static void take_lasting_number(int fd, struct stat *status)
{
    char path[40];
    char details[200];
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", fd);
    system_read_text(path, details, sizeof details);
    const char *line = strstr(details, NUMBER_LABEL);
    uint64_t number = line ? strtoull(line + strlen(NUMBER_LABEL), NULL, 10) : status->st_ino;
    watched[fd].confirmed = number == status->st_ino ? number : 0;
    status->st_ino = number;
}

/* Returns false if the number has changed since `status` was taken. */
static bool steady(int at, const char *path, struct stat *status, int flags)
{
    struct stat now;
    for (int fd = 0; fd < watched_end; fd++) {
        bool is_own = !path && fd == at;
        if (!watched[fd].is_on || (!is_own && stat_plainly(fd, NULL, &now, 0) < 0))
            continue;
        if (is_own || (now.st_dev == status->st_dev && now.st_ino == status->st_ino)) {
            if (watched[fd].confirmed != status->st_ino)
                take_lasting_number(fd, status);
            return true;
        }
        if (system_date_of(&now) == system_date_of(status) &&
            (stat_plainly(at, path, &now, flags) < 0 || now.st_ino != status->st_ino))
            return false;
    }
    return true;
}

static int stat_steadily(int at, const char *path, struct stat *status, int flags)
{
    int saved = errno;
    do {
        if (stat_plainly(at, path, status, flags) < 0)
            return -1;
    } while (S_ISREG(status->st_mode) && !steady(at, path, status, flags));
    errno = saved;
    return 0;
}

/* Take-overs */

void inodes_keep(const char *path, uint64_t device, uint64_t inode)
{
    struct stat now;
    if (stat_steadily(AT_FDCWD, path, &now, 0) < 0 || (now.st_dev == device && now.st_ino == inode))
        return;
    swaps[swap_count][0] = (struct identity){now.st_dev, now.st_ino};
    swaps[swap_count++][1] = (struct identity){device, inode};
}

void inodes_forget(void)
{
    for (int fd = 0; fd < watched_end; fd++)
        watched[fd].confirmed = 0;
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
        int result = stat_steadily(at, path, status, flags);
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
