#include "sandbox/snapshots/dump_file.h"

#include "common/buffer.h"
#include "common/os/path.h"
#include "common/units.h"
#include "sandbox/snapshots/file_store.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* A mapping that is made to grow must not reach the end of the file. */
#define HOLE_SIZE (UINT64_C(1) << 40)
#define PIECE_SIZE (512 * KIB)
#define PATIENCE (10 * SECOND)
/* In bytes a microsecond. */
#define LEAST_SPEED 10

bool dump_file_add_hole(int file, uint64_t size)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    return ftruncate(file, (off_t)LESSER(size + HOLE_SIZE, limit.rlim_cur)) == 0;
}

static bool copy(int fifo, int file, uint64_t room)
{
    AUTO_BUFFER piece = {0};
    usec_t began = units_now();
    for (uint64_t size = 0; size <= room && units_now() - began < PATIENCE + size / LEAST_SPEED;) {
        ssize_t count = buffer_read(&piece, fifo, PIECE_SIZE);
        if (count == -EAGAIN)
            poll(&(struct pollfd){fifo, POLLIN, 0}, 1, SECOND / MSEC);
        else if (count <= 0)
            return !count && dump_file_add_hole(file, size);
        else if (buffer_write(&piece, file) < 0)
            return false;
        else
            size += (uint64_t)count;
    }
    return false;
}

static void link_into(const char *file, const char *store, const char *name)
{
    AUTO_FREE char *path = path_join(store, name);
    if (link(file, path) < 0 && errno != ENOENT && errno != EEXIST)
        log_line("cannot create %s: %s", path, strerror(errno));
}

void dump_file_receive(int versions, const struct strlist *stores, const char *base, uint64_t room)
{
    AUTO_FREE char *first = path_join(stores->items[0], DUMP_FILE);
    AUTO_CLOSE int fifo =
        openat(versions, DUMP_FIFO, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fstat(fifo, &status) < 0 || !S_ISFIFO(status.st_mode))
        return;
    AUTO_CLOSE int file = open(first, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    if (fchmod(file, 0444) < 0 || !copy(fifo, file, LESSER(room, file_store_host_room(file)))) {
        unlink(first);
        return;
    }
    for (size_t i = 0; i < stores->count; i++) {
        link_into(first, stores->items[i], DUMP_FILE);
        link_into(base, stores->items[i], DUMP_FILE_BASE);
    }
}

static off_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

void dump_file_keep_base(const char *store, const char *base)
{
    AUTO_FREE char *newer = path_join(store, DUMP_FILE);
    AUTO_FREE char *older = path_join(store, DUMP_FILE_BASE);
    if (link(size_of(older) > size_of(newer) ? older : newer, base) < 0 && errno != ENOENT)
        log_line("cannot create %s: %s", base, strerror(errno));
}
