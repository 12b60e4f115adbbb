/* The calls that open or change files. */
#include "sandbox/broker/edits.h"
#include "sandbox/broker/file_call.h"
#include "sandbox/broker/host_parts.h"
#include "sandbox/broker/listing.h"
#include "sandbox/layers/attributes.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <utime.h>

static long checked(long result)
{
    return result < 0 ? -errno : result;
}

/* For a name that is to be made. */
static int find_new(const struct file_call *self, int at, const char *path, struct node *node)
{
    int result = lookup_path(self->lookup, at, path, LOOKUP_CREATES, node);
    return result == 0 ? -EEXIST : result == -ENOENT && node->path ? 0 : result;
}

static int find_own(const struct file_call *self, struct node *node)
{
    int result = file_call_find(self, node);
    return result < 0 ? result : edits_copy_up(self->lookup, node, true);
}

/* Opening */

/* Takes over `fd`, which may be a negative errno. */
static long give(const struct notification *call, int fd, int flags)
{
    AUTO_CLOSE int opened = fd;
    return fd < 0 ? fd : notification_give(call, opened, flags & O_CLOEXEC);
}

static int reopen(int fd, int flags)
{
    return (int)checked(open(view_path_of(fd).text,
                             (flags & ~(O_CREAT | O_EXCL | O_NOFOLLOW)) | O_NOCTTY | O_CLOEXEC));
}

/* It waits for the other end. */
static long open_fifo(const struct notification *call, void *context)
{
    const int *fd_and_flags = context;
    AUTO_CLOSE int fd = fd_and_flags[0];
    return give(call, reopen(fd, fd_and_flags[1]), fd_and_flags[1]);
}

static long defer_fifo(const struct notification *call, struct node *node, int flags)
{
    int *context = alloc_resize(NULL, 2, sizeof *context);
    context[0] = node->fd;
    context[1] = flags;
    long result = notification_defer(call, open_fifo, context);
    if (result == NOTIFICATION_ANSWERED)
        node->fd = -1;
    return result;
}

static long open_special(const struct file_call *self, struct node *node, int flags)
{
    enum view_kind kind = node->mount->kind;
    if (node->path && !strcmp(node->path, "/dev/tty")) {
        AUTO_FREE char *terminal = host_parts_find_terminal(self->call);
        if (!terminal || lookup_plain(self->lookup, terminal, node) < 0)
            return -ENXIO;
    }
    if (node->is_own && S_ISFIFO(node->status.st_mode) && !(flags & O_NONBLOCK))
        return defer_fifo(self->call, node, flags);
    /* A FIFO or a device in one of the user's folders would lead out of the sandbox. */
    bool is_shown = kind == VIEW_DEVICE || kind == VIEW_TERMINALS ||
                    (node->is_own && S_ISFIFO(node->status.st_mode));
    return is_shown ? give(self->call, reopen(node->fd, flags), flags) : -ENXIO;
}

static long open_regular(const struct file_call *self, struct node *node, int flags)
{
    int result = 0;
    if ((flags & O_ACCMODE) == O_RDONLY && !(flags & O_TRUNC))
        return give(self->call, reopen(node->fd, flags), flags);
    if (node->mount->kind == VIEW_PROCESSES)
        result = strtol(node->path + strlen("/proc/"), NULL, 10) ? 0 : -EROFS;
    else if (!node->is_own && node->mount->kind == VIEW_WRITE)
        result = (int)checked(faccessat(node->fd, "", W_OK, AT_EMPTY_PATH | AT_EACCESS));
    if (result == 0 && node->mount->kind != VIEW_PROCESSES)
        result = edits_copy_up(self->lookup, node, !(flags & O_TRUNC));
    return result < 0 ? result : give(self->call, reopen(node->fd, flags), flags);
}

static long open_folder(const struct file_call *self, struct node *node, uint64_t mode)
{
    int flags = self->flags;
    if ((flags & O_TMPFILE) == O_TMPFILE && !(flags & O_PATH)) {
        int result = edits_copy_up(self->lookup, node, false);
        return result < 0 ? result
                          : give(self->call,
                                 (int)checked(openat(node->fd, ".", flags | O_CLOEXEC,
                                                     file_call_mask(self, mode))),
                                 flags);
    }
    if (!(flags & O_PATH) && (flags & (O_ACCMODE | O_CREAT | O_TRUNC)))
        return -EISDIR;
    if (!(flags & O_PATH) && faccessat(node->fd, "", R_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return -errno;
    return give(self->call, listing_open(self->lookup, node), flags);
}

static long open_with(const struct file_call *self, uint64_t mode)
{
    /* Linux passes no descriptor of O_PATH on. */
    int flags = self->flags & O_PATH
                    ? (self->flags & (O_CLOEXEC | O_DIRECTORY | O_NOFOLLOW)) | O_NONBLOCK
                    : self->flags;
    bool is_exclusive = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
    AUTO_NODE(node);
    int result = lookup_path(self->lookup, self->at, self->path,
                             ((flags & O_NOFOLLOW) || is_exclusive ? 0 : LOOKUP_FOLLOWS) |
                                 (flags & O_CREAT ? LOOKUP_CREATES : 0U),
                             &node);
    if (result == -ENOENT && node.path && (flags & O_CREAT)) {
        AUTO_CLOSE int parent = self->path[strlen(self->path) - 1] == '/'
                                    ? -EISDIR
                                    : edits_make_room(self->lookup, &node);
        return parent < 0 ? parent
                          : give(self->call,
                                 (int)checked(openat(parent, basename(node.path),
                                                     flags | O_EXCL | O_CLOEXEC,
                                                     file_call_mask(self, mode))),
                                 flags);
    }
    mode_t type = node.status.st_mode & S_IFMT;
    if (result < 0 || is_exclusive)
        return result < 0 ? result : -EEXIST;
    if (type == S_IFDIR)
        return open_folder(self, &node, mode);
    if (type == S_IFLNK || (flags & O_DIRECTORY))
        return flags & O_DIRECTORY ? -ENOTDIR : -ELOOP;
    return type == S_IFREG ? open_regular(self, &node, flags) : open_special(self, &node, flags);
}

long file_open(const struct file_call *self)
{
    return open_with(self, self->rest[1]);
}

long file_creat(const struct file_call *self)
{
    return open_with(self, self->rest[0]);
}

/* Names */

long file_mkdir(const struct file_call *self)
{
    AUTO_NODE(node);
    int result = find_new(self, self->at, self->path, &node);
    return result < 0 ? result
                      : edits_make_folder(self->lookup, &node, file_call_mask(self, self->rest[0]));
}

static int make_room(const struct file_call *self, struct node *node)
{
    int result = find_new(self, self->at, self->path, node);
    return result < 0 ? result : edits_make_room(self->lookup, node);
}

long file_mknod(const struct file_call *self)
{
    AUTO_NODE(node);
    mode_t type = self->rest[0] & S_IFMT;
    AUTO_CLOSE int parent = !type || type == S_IFREG || type == S_IFIFO || type == S_IFSOCK
                                ? make_room(self, &node)
                                : -EPERM;
    return parent < 0
               ? parent
               : checked(mknodat(parent, basename(node.path),
                                 type | file_call_mask(self, self->rest[0] & ACCESSPERMS), 0));
}

long file_symlink(const struct file_call *self)
{
    AUTO_NODE(node);
    char text[PATH_MAX];
    int result = notification_read_text(self->call, self->call->arguments[0], text);
    AUTO_CLOSE int parent = result < 0 ? result : !*text ? -ENOENT : make_room(self, &node);
    return parent < 0 ? parent : checked(symlinkat(text, parent, basename(node.path)));
}

long file_unlink(const struct file_call *self)
{
    AUTO_NODE(node);
    int result = lookup_path(self->lookup, self->at, self->path, 0, &node);
    if (result < 0 || !strcmp(basename(self->path), "."))
        return result < 0 ? result : -EINVAL;
    bool is_folder = S_ISDIR(node.status.st_mode);
    if (is_folder != !!(self->flags & AT_REMOVEDIR))
        return is_folder ? -EISDIR : -ENOTDIR;
    return edits_remove(self->lookup, &node);
}

/* Gives EEXIST if it is there. */
static int find_second(const struct file_call *self, struct node *node)
{
    const uint64_t *argument = self->call->arguments + self->second;
    char path[PATH_MAX];
    int result = notification_read_text(self->call, *argument, path);
    return result < 0
               ? result
               : find_new(self, self->has_second_at ? (int)argument[-1] : AT_FDCWD, path, node);
}

long file_rename(const struct file_call *self)
{
    AUTO_NODE(from);
    AUTO_NODE(to);
    int result = self->flags & ~RENAME_NOREPLACE
                     ? -EINVAL
                     : lookup_path(self->lookup, self->at, self->path, 0, &from);
    if (result < 0 || ((result = find_second(self, &to)) < 0 && (result != -EEXIST || self->flags)))
        return result;
    return edits_rename(self->lookup, &from, &to);
}

long file_link(const struct file_call *self)
{
    AUTO_NODE(from);
    AUTO_NODE(to);
    struct file_call source = *self;
    source.flags |= self->flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW;
    int result = file_call_find(&source, &from);
    if (result < 0 || (result = find_second(self, &to)) < 0)
        return result;
    if (from.mount != to.mount || S_ISDIR(from.status.st_mode))
        return from.mount != to.mount ? -EXDEV : -EPERM;
    result = edits_copy_up(self->lookup, &from, true);
    AUTO_CLOSE int parent = result < 0 ? result : edits_make_room(self->lookup, &to);
    return parent < 0 ? parent
                      : checked(linkat(AT_FDCWD, view_path_of(from.fd).text, parent,
                                       basename(to.path), AT_SYMLINK_FOLLOW));
}

/* Attributes */

long file_chmod(const struct file_call *self)
{
    AUTO_NODE(node);
    int result = find_own(self, &node);
    return result < 0 ? result
                      : checked(chmod(view_path_of(node.fd).text,
                                      self->rest[0] & (ACCESSPERMS | S_ISVTX)));
}

/* There is no other owner to give it to. */
long file_chown(const struct file_call *self)
{
    AUTO_NODE(node);
    uid_t user = (uid_t)self->rest[0];
    gid_t group = (gid_t)self->rest[1];
    bool stays =
        (user == (uid_t)-1 || user == geteuid()) && (group == (gid_t)-1 || group == getegid());
    int result = file_call_find(self, &node);
    return result < 0 || stays ? result : -EPERM;
}

/* `times` is NULL for now. */
static long set_times(const struct file_call *self, const struct timespec *times)
{
    AUTO_NODE(node);
    int result = find_own(self, &node);
    return result < 0 ? result : checked(utimensat(AT_FDCWD, view_path_of(node.fd).text, times, 0));
}

long file_utimensat(const struct file_call *self)
{
    struct timespec times[2];
    if (!self->rest[0])
        return set_times(self, NULL);
    return notification_read(self->call, self->rest[0], times, sizeof times)
               ?: set_times(self, times);
}

long file_utimes(const struct file_call *self)
{
    struct timeval given[2];
    struct timespec times[2];
    if (!self->rest[0])
        return set_times(self, NULL);
    if (notification_read(self->call, self->rest[0], given, sizeof given) < 0)
        return -EFAULT;
    for (size_t i = 0; i < COUNT_OF(times); i++)
        times[i] = (struct timespec){given[i].tv_sec, (long)((uint64_t)given[i].tv_usec * 1000)};
    return set_times(self, times);
}

long file_utime(const struct file_call *self)
{
    struct utimbuf given;
    if (!self->rest[0])
        return set_times(self, NULL);
    return notification_read(self->call, self->rest[0], &given, sizeof given)
               ?: set_times(self, (struct timespec[]){{given.actime, 0}, {given.modtime, 0}});
}

long file_truncate(const struct file_call *self)
{
    AUTO_NODE(node);
    struct rlimit limit = {0};
    int result = find_own(self, &node);
    prlimit(self->call->thread, RLIMIT_FSIZE, NULL, &limit);
    if (result < 0 || self->rest[0] > GREATER(limit.rlim_cur, (uint64_t)node.status.st_size))
        return result < 0 ? result : -EFBIG;
    return checked(truncate(view_path_of(node.fd).text, (off_t)self->rest[0]));
}

static int find_attribute(const struct file_call *self, char name[PATH_MAX], struct node *node)
{
    int result = notification_read_text(self->call, self->rest[0], name);
    return result < 0 ? result : attribute_is_users(name) ? find_own(self, node) : -ENOTSUP;
}

long file_setxattr(const struct file_call *self)
{
    static char value[XATTR_SIZE_MAX];
    char name[PATH_MAX];
    AUTO_NODE(node);
    size_t size = self->rest[2];
    int result =
        size > sizeof value ? -E2BIG : notification_read(self->call, self->rest[1], value, size);
    if (result < 0 || (result = find_attribute(self, name, &node)) < 0)
        return result;
    return checked(setxattr(view_path_of(node.fd).text, name, value, size, (int)self->rest[3]));
}

long file_removexattr(const struct file_call *self)
{
    char name[PATH_MAX];
    AUTO_NODE(node);
    int result = find_attribute(self, name, &node);
    return result < 0 ? result : checked(removexattr(view_path_of(node.fd).text, name));
}
