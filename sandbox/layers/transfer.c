#include "sandbox/layers/transfer.h"

#include "common/buffer.h"
#include "common/units.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define CHUNK_SIZE (256 * KIB)
#define ACCESS_LIST "system.posix_acl_access"

/* What root makes belongs to the owner of `model`, as it would had that user run the code. */
static int hand_over(int at, const char *name, const struct stat *model)
{
    /* A file system that has no owners, or squashes root, refuses. That is no reason to fail. */
    int flags = AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW;
    uid_t owner = geteuid() == 0 ? model->st_uid : (uid_t)-1;
    return fchownat(at, name, owner, model->st_gid, flags);
}

static int open_folder(int parent, const char *name)
{
    return openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int transfer_open_parent(int root, const char *path, const char **name)
{
    int parent = fcntl(root, F_DUPFD_CLOEXEC, 0);
    *name = path;
    for (const char *slash; parent >= 0 && (slash = strchr(*name, '/')); *name = slash + 1) {
        AUTO_FREE char *component = slice_copy((struct slice){*name, (size_t)(slash - *name)});
        int next = open_folder(parent, component);
        alloc_close_at(&parent);
        parent = next;
    }
    return parent;
}

static int make_folder(int parent, const char *name, mode_t mode)
{
    struct stat above;
    if (mkdirat(parent, name, (mode & ACCESSPERMS) | S_IRWXU) < 0)
        return -1;
    if (geteuid() == 0 && fstat(parent, &above) == 0)
        hand_over(parent, name, &above);
    return 0;
}

int transfer_make_way(int upper, int real, const char *path)
{
    const char *slash = strchr(path, '/');
    if (!slash)
        return 0;
    AUTO_FREE char *name = slice_copy((struct slice){path, (size_t)(slash - path)});
    AUTO_CLOSE int upper_child = open_folder(upper, name);
    struct stat status;
    if (upper_child < 0 || fstat(upper_child, &status) < 0 ||
        (make_folder(real, name, status.st_mode) < 0 && errno != EEXIST))
        return -1;
    AUTO_CLOSE int real_child = open_folder(real, name);
    return real_child < 0 ? -1 : transfer_make_way(upper_child, real_child, slash + 1);
}

int transfer_open(int root, const char *path, int flags)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(root, path, &name);
    AUTO_CLOSE int fd =
        parent < 0 ? -1
                   : openat(parent, name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = EINVAL;
    return S_ISREG(status.st_mode) ? take_fd(&fd) : -1;
}

struct source transfer_open_source(int root, const char *path)
{
    struct source source = {transfer_open(root, path, O_RDONLY), -1, -1};
    if (sqlite_may_be_database(source.file, path)) {
        AUTO_FREE char *wal = alloc_format("%s-wal", path);
        AUTO_FREE char *journal = alloc_format("%s-journal", path);
        source.wal = transfer_open(root, wal, O_RDONLY);
        source.journal = transfer_open(root, journal, O_RDONLY);
    }
    return source;
}

int transfer_open_folder(int root, const char *path, int flags)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(root, *path ? path : ".", &name);
    return parent < 0 ? -1 : openat(parent, name, flags | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

uint64_t transfer_stat(int root, const char *path, struct stat *status)
{
    const char *name = path;
    AUTO_CLOSE int parent = strchr(path, '/') ? transfer_open_parent(root, path, &name) : -1;
    int at = name == path && !strchr(path, '/') ? root : parent;
    if (at < 0 || fstatat(at, name, status, AT_SYMLINK_NOFOLLOW) < 0) {
        *status = (struct stat){0};
        return FILE_VERSION_ABSENT;
    }
    uint64_t stamp = file_version_of(status);
    AUTO_FREE char *wal = S_ISREG(status->st_mode) ? alloc_format("%s-wal", name) : NULL;
    struct stat log;
    if (!wal || fstatat(at, wal, &log, AT_SYMLINK_NOFOLLOW) < 0 || !log.st_size)
        return stamp;
    if (units_nanoseconds(log.st_mtim) > units_nanoseconds(status->st_ctim))
        status->st_ctim = log.st_mtim;
    /* Run by root, SQLite sets the owner of a log each time that it opens one. */
    log.st_ctim = log.st_mtim;
    return GREATER(stamp + file_version_of(&log), FILE_VERSION_FIRST_FREE);
}

/* On an overlay, as in a container, none of the usual kind can be made. Only a broker reads these.
 */
#define SPARE_WHITEOUT (S_IFSOCK | S_ISVTX)

bool transfer_is_whiteout(const struct stat *status)
{
    return (S_ISCHR(status->st_mode) && !status->st_rdev) || status->st_mode == SPARE_WHITEOUT;
}

int transfer_make_whiteout(int parent, const char *name)
{
    int result = mknodat(parent, name, S_IFCHR, 0);
    return result < 0 && errno == EPERM ? mknodat(parent, name, SPARE_WHITEOUT, 0) : result;
}

int transfer_read_link(int root, const char *path, char *text, size_t room)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(root, path, &name);
    ssize_t size = parent < 0 ? -1 : readlinkat(parent, name, text, room - 1);
    text[GREATER(size, 0)] = '\0';
    return size < 0 ? -1 : 0;
}

bool transfer_is_open(int root, const char *path)
{
    /* This lease is refused while it is open. One that is broken sends a signal: a harmless one. */
    AUTO_CLOSE int file = transfer_open(root, path, O_RDONLY);
    return file >= 0 && fcntl(file, F_SETSIG, SIGURG) == 0 &&
           fcntl(file, F_SETLEASE, F_WRLCK) < 0 && errno == EAGAIN;
}

bool transfer_is_being_written(int root, const char *path)
{
    AUTO_CLOSE int file = transfer_open(root, path, O_RDONLY);
    if (file < 0 || fcntl(file, F_SETSIG, SIGURG) < 0 || fcntl(file, F_SETLEASE, F_RDLCK) == 0)
        return false;
    /* Only the owner gets a lease, and NFS refuses one without cause. */
    struct statfs system;
    if (errno == EAGAIN && fstatfs(file, &system) == 0 && system.f_type != NFS_SUPER_MAGIC &&
        system.f_type != SMB2_SUPER_MAGIC && system.f_type != CIFS_SUPER_MAGIC)
        return true;
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool transfer_is_foreign(const struct stat *status)
{
    return geteuid() != 0 && (status->st_uid != geteuid() || status->st_gid != getegid());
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

/* A replay and Python's caches know a file by its date, wherever it has been copied to. */
static void copy_date(const struct stat *from, int to)
{
    futimens(to, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, from->st_mtim});
}

int transfer_fill(const struct source *source, int to)
{
    struct stat before;
    struct stat after;
    if (fstat(source->file, &before) < 0 || transfer_copy(source->file, to) < 0)
        return -1;
    if (source->wal < 0 && source->journal < 0)
        copy_date(&before, to);
    else if (sqlite_apply_logs(source, to) < 0)
        return -1;
    if (!sqlite_is_database(source) ||
        (fstat(source->file, &after) == 0 && file_version_of(&after) == file_version_of(&before)))
        return 0;
    errno = EAGAIN;
    return -1;
}

/* It follows from the upper version, so that a later session can find one that was left. */
static char *make_draft_name(const struct change *change)
{
    return alloc_format(".redoubt-%016" PRIx64, change->upper);
}

void transfer_drop_draft(int real, const struct change *change)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(real, change->path, &name);
    AUTO_FREE char *draft = make_draft_name(change);
    if (parent >= 0)
        unlinkat(parent, draft, 0);
}

static uint64_t file_version_at(int at, const char *name)
{
    struct stat status;
    return transfer_stat(at, name, &status);
}

static int check_lower(int parent, const char *name, const struct change *change)
{
    bool same = file_version_at(parent, name) == change->lower;
    errno = ESTALE;
    return same ? 0 : -1;
}

static int rename_draft(int parent, const char *draft, const char *name, struct change *change)
{
    int result = check_lower(parent, name, change) < 0 ? -1 : renameat(parent, draft, parent, name);
    int code = errno;
    if (result < 0)
        unlinkat(parent, draft, 0);
    errno = code;
    return result;
}

/* The tags and access list of the file that is replaced. Those that a sandbox sets stay inside. */
static void keep_attributes(int file, int parent, const char *name)
{
    AUTO_CLOSE int old = transfer_open(parent, name, O_RDONLY);
    if (old < 0 || flistxattr(old, NULL, 0) <= 0)
        return;
    AUTO_FREE char *keys = alloc_resize(NULL, 1, XATTR_LIST_MAX + XATTR_SIZE_MAX);
    char *value = keys + XATTR_LIST_MAX;
    ssize_t end = flistxattr(old, keys, XATTR_LIST_MAX);
    for (ssize_t at = 0; at < end; at += (ssize_t)strlen(keys + at) + 1) {
        const char *key = keys + at;
        bool kept = !strncmp(key, "user.", strlen("user.")) || !strcmp(key, ACCESS_LIST);
        ssize_t size = kept ? fgetxattr(old, key, value, XATTR_SIZE_MAX) : -1;
        if (size >= 0)
            fsetxattr(file, key, value, (size_t)size, 0);
    }
}

static int fill(int file, const struct source *source, mode_t mode, const struct stat *model,
                bool durable)
{
    if (model->st_mode)
        hand_over(file, "", model);
    fchmod(file, mode); /* not every file system has modes */
    return transfer_fill(source, file) < 0 || (durable && fsync(file) < 0) ? -1 : 0;
}

/* A file without a name leaves nothing behind if this process is killed. */
static int link_unnamed(int file, int parent, const char *draft, const char *name,
                        struct change *change)
{
    AUTO_FREE char *path = alloc_format("/proc/self/fd/%d", file);
    bool replaces = change->lower != FILE_VERSION_ABSENT;
    if (linkat(AT_FDCWD, path, parent, replaces ? draft : name, AT_SYMLINK_FOLLOW) == 0)
        return replaces ? rename_draft(parent, draft, name, change) : 0;
    errno = errno == EEXIST ? ESTALE : errno;
    return -1;
}

int transfer_place_file(int real, struct change *change, const struct source *source, mode_t mode,
                        bool durable)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(real, change->path, &name);
    if (parent < 0)
        return -1;
    struct stat model = {0};
    if ((fstatat(parent, name, &model, AT_SYMLINK_NOFOLLOW) < 0 || transfer_is_whiteout(&model)) &&
        geteuid() == 0)
        fstat(parent, &model);
    AUTO_FREE char *draft = make_draft_name(change);
    AUTO_CLOSE int file = openat(parent, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    bool named = file < 0;
    if (named && (file = openat(parent, draft, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600)) < 0)
        return -1;
    if (S_ISREG(model.st_mode))
        keep_attributes(file, parent, name);
    if (fill(file, source, mode, &model, durable) < 0) {
        int code = errno;
        unlinkat(parent, draft, 0);
        errno = code;
        return -1;
    }
    if ((named ? rename_draft(parent, draft, name, change)
               : link_unnamed(file, parent, draft, name, change)) < 0)
        return -1;
    alloc_close_at(&file); /* on NFS the dates are final only now */
    change->lower = file_version_at(parent, name);
    return 0;
}

int transfer_place_hard_link(int layer, struct change *change, int from_root)
{
    const char *name;
    AUTO_CLOSE int from = transfer_open_parent(from_root, change->path, &name);
    AUTO_CLOSE int parent = transfer_open_parent(layer, change->path, &name);
    AUTO_FREE char *draft = make_draft_name(change);
    if (from < 0 || parent < 0 || linkat(from, name, parent, draft, 0) < 0 ||
        rename_draft(parent, draft, name, change) < 0)
        return -1;
    change->lower = file_version_at(parent, name);
    return 0;
}

int transfer_append(int real, struct change *change, int file)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(real, change->path, &name);
    AUTO_CLOSE int to = transfer_open(parent, name, O_WRONLY);
    struct stat old;
    struct stat new;
    if (to < 0 || fstat(to, &old) < 0 || fstat(file, &new) < 0 ||
        check_lower(parent, name, change) < 0)
        return -1;
    errno = ESTALE; /* its further names are to keep the old contents */
    if (old.st_nlink != 1)
        return -1;
    for (off_t at = old.st_size, count; at < new.st_size; at += count) {
        if ((count = copy_range(file, to, at, (size_t)(new.st_size - at))) > 0)
            continue;
        int code = errno;
        errno = ftruncate(to, old.st_size) < 0 ? errno : code;
        return -1;
    }
    copy_date(&new, to);
    alloc_close_at(&to);
    change->lower = file_version_at(parent, name);
    return 0;
}

int transfer_place_link(int real, struct change *change, const char *text)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(real, change->path, &name);
    AUTO_FREE char *draft = make_draft_name(change);
    struct stat above;
    if (parent < 0 || symlinkat(text, parent, draft) < 0)
        return -1;
    if (geteuid() == 0 && fstat(parent, &above) == 0)
        hand_over(parent, draft, &above);
    if (rename_draft(parent, draft, name, change) < 0)
        return -1;
    change->lower = file_version_at(parent, name);
    return 0;
}

int transfer_place_folder(int real, struct change *change)
{
    const char *name;
    AUTO_CLOSE int parent = transfer_open_parent(real, change->path, &name);
    if (parent < 0 || check_lower(parent, name, change) < 0 ||
        (change->lower != FILE_VERSION_ABSENT && unlinkat(parent, name, 0) < 0))
        return -1;
    change->lower = FILE_VERSION_CONSTANT;
    return make_folder(parent, name, change->upper_mode);
}
