#include "sandbox/workspace/transfer.h"

#include "common/buffer.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define CHUNK_SIZE (256 * KIB)

/* What root makes belongs to the owner of `model`, as it would had that user run the code. */
static int hand_over(int at, const char *name, const struct stat *model)
{
    /* A file system that has no owners, or squashes root, refuses. That is no reason to fail. */
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW;
    uid_t owner = geteuid() == 0 ? model->st_uid : (uid_t)-1;
    return fchownat(at, name, owner, model->st_gid, flags);
}

static int open_folder(int parent, const char *name, bool create)
{
    struct stat above;
    if (create && mkdirat(parent, name, 0777) == 0 && geteuid() == 0 && fstat(parent, &above) == 0)
        hand_over(parent, name, &above);
    return openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int transfer_open_parent(int root, const char *path, bool create, const char **name)
{
    int parent = fcntl(root, F_DUPFD_CLOEXEC, 0);
    *name = path;
    for (const char *slash; parent >= 0 && (slash = strchr(*name, '/')); *name = slash + 1) {
        AUTO_FREE char *component = slice_copy((struct slice){*name, (size_t)(slash - *name)});
        int next = open_folder(parent, component, create);
        alloc_close_at(&parent);
        parent = next;
    }
    return parent;
}

int transfer_open(int root, const char *path, int flags)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(root, path, false, &name);
    AUTO_CLOSE int fd =
        parent < 0 ? -1
                   : openat(parent, name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(status.st_mode) ? take_fd(&fd) : -1;
}

bool transfer_is_same(int one, int other)
{
    struct stat first;
    struct stat second;
    if (fstat(one, &first) < 0 || fstat(other, &second) < 0 || first.st_size != second.st_size)
        return false;
    AUTO_FREE char *left = alloc_resize(NULL, 2, CHUNK_SIZE);
    char *right = left + CHUNK_SIZE;
    for (off_t at = 0; at < first.st_size;) {
        ssize_t count = pread(one, left, CHUNK_SIZE, at);
        if (count <= 0 || pread(other, right, (size_t)count, at) != count ||
            memcmp(left, right, (size_t)count) != 0)
            return false;
        at += count;
    }
    return true;
}

/* copy_file_range shares blocks where it can, but does not cross file systems. */
static ssize_t copy_range(int from, int to, off_t at, size_t size)
{
    off_t in = at;
    off_t out = at;
    ssize_t count = copy_file_range(from, &in, to, &out, size, 0);
    return count >= 0 || lseek(to, at, SEEK_SET) < 0 ? count : sendfile(to, from, &at, size);
}

int transfer_copy(int from, int to)
{
    /* A file that is still growing is copied as far as it went at the start. */
    struct stat status;
    if (fstat(from, &status) < 0 || ftruncate(to, 0) < 0)
        return -1;
    off_t at = 0;
    while ((at = lseek(from, at, SEEK_DATA)) >= 0 && at < status.st_size) {
        off_t hole = lseek(from, at, SEEK_HOLE);
        ssize_t count =
            hole > at ? copy_range(from, to, at, (size_t)(LESSER(hole, status.st_size) - at)) : 0;
        if (count < 0)
            return -1;
        if (!count)
            break;
        at += count;
    }
    return at < 0 && errno != ENXIO ? -1 : ftruncate(to, status.st_size);
}

static char *make_draft_name(void)
{
    return alloc_format(".redoubt-%d-%" PRIx64, getpid(), units_date());
}

static uint64_t stamp_at(int at, const char *name)
{
    struct stat status;
    return fstatat(at, name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0 ? STAMP_ABSENT
                                                                               : stamp_of(&status);
}

static int check_outer(int parent, const char *name, const struct change *change)
{
    bool same = stamp_at(parent, name) == change->outer;
    errno = ESTALE;
    return same ? 0 : -1;
}

static int rename_draft(int parent, const char *draft, const char *name, struct change *change)
{
    int result = check_outer(parent, name, change) < 0 ? -1 : renameat(parent, draft, parent, name);
    int code = errno;
    if (result < 0)
        unlinkat(parent, draft, 0);
    errno = code;
    return result;
}

static int fill(int file, int contents, mode_t mode, const struct stat *model, bool durable)
{
    if (model->st_mode)
        hand_over(file, "", model);
    fchmod(file, mode); /* not every file system has modes */
    return transfer_copy(contents, file) < 0 || (durable && fsync(file) < 0) ? -1 : 0;
}

/* A file without a name leaves nothing behind if this process is killed. */
static int link_unnamed(int file, int parent, const char *draft, const char *name,
                        struct change *change)
{
    AUTO_FREE char *path = alloc_format("/proc/self/fd/%d", file);
    bool replaces = change->outer != STAMP_ABSENT;
    if (linkat(AT_FDCWD, path, parent, replaces ? draft : name, AT_SYMLINK_FOLLOW) == 0)
        return replaces ? rename_draft(parent, draft, name, change) : 0;
    errno = errno == EEXIST ? ESTALE : errno;
    return -1;
}

int transfer_place_file(int real, struct change *change, int contents, mode_t mode, bool durable)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(real, change->path, true, &name);
    if (parent < 0)
        return -1;
    struct stat model = {0};
    if (fstatat(parent, name, &model, AT_SYMLINK_NOFOLLOW) < 0 && geteuid() == 0)
        fstat(parent, &model);
    AUTO_FREE char *draft = make_draft_name();
    AUTO_CLOSE int file = openat(parent, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    bool named = file < 0;
    if (named && (file = openat(parent, draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600)) < 0)
        return -1;
    if (fill(file, contents, mode, &model, durable) < 0) {
        int code = errno;
        unlinkat(parent, draft, 0);
        errno = code;
        return -1;
    }
    if ((named ? rename_draft(parent, draft, name, change)
               : link_unnamed(file, parent, draft, name, change)) < 0)
        return -1;
    alloc_close_at(&file); /* on NFS the dates are final only now */
    change->outer = stamp_at(parent, name);
    return 0;
}

int transfer_place_link(int real, struct change *change, const char *text)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(real, change->path, true, &name);
    AUTO_FREE char *draft = make_draft_name();
    struct stat above;
    if (parent < 0 || symlinkat(text, parent, draft) < 0)
        return -1;
    if (geteuid() == 0 && fstat(parent, &above) == 0)
        hand_over(parent, draft, &above);
    if (rename_draft(parent, draft, name, change) < 0)
        return -1;
    change->outer = stamp_at(parent, name);
    return 0;
}

int transfer_place_folder(int real, struct change *change)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(real, change->path, true, &name);
    if (parent < 0 || check_outer(parent, name, change) < 0 ||
        (change->outer != STAMP_ABSENT && unlinkat(parent, name, 0) < 0))
        return -1;
    AUTO_CLOSE int folder = open_folder(parent, name, true);
    change->outer = STAMP_CONSTANT;
    return folder < 0 ? -1 : 0;
}
