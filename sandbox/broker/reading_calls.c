/* The calls on files that change none. */
#include "common/os/path.h"
#include "sandbox/broker/file_call.h"
#include "sandbox/broker/listing.h"
#include "sandbox/layers/attributes.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

long file_stat(const struct file_call *self)
{
    AUTO_NODE(node);
    AUTO_FREE char *link = !*self->path && (self->flags & AT_EMPTY_PATH)
                               ? notification_locate(self->call, self->at)
                               : NULL;
    bool is_known = link && stat(link, &node.status) == 0 && !S_ISDIR(node.status.st_mode);
    int result = is_known ? 0 : file_call_find(self, &node);
    return result < 0
               ? result
               : notification_write(self->call, self->rest[0], &node.status, sizeof node.status);
}

long file_statx(const struct file_call *self)
{
    AUTO_NODE(node);
    struct statx status;
    int result = file_call_find(self, &node);
    if (result < 0 || statx(node.fd, "", AT_EMPTY_PATH, (unsigned)self->rest[1], &status) < 0)
        return result < 0 ? result : -errno;
    status.stx_ino = node.status.st_ino;
    status.stx_dev_major = major(node.status.st_dev);
    status.stx_dev_minor = minor(node.status.st_dev);
    return notification_write(self->call, self->rest[2], &status, sizeof status);
}

static bool is_read_only(const struct node *node)
{
    return !node->is_own && (node->mount->kind == VIEW_READ || node->mount->kind == VIEW_EMPTY);
}

long file_statfs(const struct file_call *self)
{
    AUTO_NODE(node);
    struct statfs status;
    int result = file_call_find(self, &node);
    if (result < 0 || fstatfs(node.fd, &status) < 0)
        return result < 0 ? result : -errno;
    if (node.mount->count > 1)
        status.f_type = OVERLAYFS_SUPER_MAGIC;
    if (is_read_only(&node))
        status.f_flags |= ST_RDONLY;
    return notification_write(self->call, self->rest[0], &status, sizeof status);
}

long file_access(const struct file_call *self)
{
    AUTO_NODE(node);
    int mode = (int)self->rest[0];
    int result = file_call_find(self, &node);
    if (result < 0 || faccessat(node.fd, "", mode, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return result < 0 ? result : -errno;
    return (mode & W_OK) && is_read_only(&node) ? -EROFS : 0;
}

/* Cuts it short, as readlink does. */
long file_readlink(const struct file_call *self)
{
    AUTO_NODE(node);
    int result = file_call_find(self, &node);
    if (result < 0 || !S_ISLNK(node.status.st_mode) || (int)self->rest[1] <= 0)
        return result < 0 ? result : -EINVAL;
    AUTO_FREE char *text = lookup_read_link(self->lookup, &node);
    size_t size = LESSER(strlen(text), (size_t)(int)self->rest[1]);
    result = notification_write(self->call, self->rest[0], text, size);
    return result < 0 ? result : (long)size;
}

/* Without room, the caller only asks for the size. */
static long give_bytes(const struct notification *call, const uint64_t *place_and_room,
                       struct slice bytes)
{
    if (place_and_room[1] && place_and_room[1] < bytes.size)
        return -ERANGE;
    int result =
        place_and_room[1] ? notification_write(call, place_and_room[0], bytes.data, bytes.size) : 0;
    return result < 0 ? result : (long)bytes.size;
}

static char *find_host_path(const struct lookup *lookup, const struct node *node)
{
    AUTO_CLOSE int folder = S_ISDIR(node->status.st_mode) ? listing_open(lookup, node) : -1;
    return view_read_link(AT_FDCWD, view_path_of(folder < 0 ? node->fd : folder).text);
}

long file_getxattr(const struct file_call *self)
{
    static char value[XATTR_SIZE_MAX];
    char name[PATH_MAX];
    AUTO_NODE(node);
    int result = notification_read_text(self->call, self->rest[0], name);
    if (result < 0 || (result = file_call_find(self, &node)) < 0)
        return result;
    if (!strcmp(name, ATTRIBUTE_HOST_PATH)) {
        AUTO_FREE char *path = find_host_path(self->lookup, &node);
        return give_bytes(self->call, self->rest + 1, slice_of(path));
    }
    if (!attribute_is_users(name) || S_ISLNK(node.status.st_mode))
        return -ENODATA;
    ssize_t size = getxattr(view_path_of(node.fd).text, name, value, sizeof value);
    return size < 0 ? -errno
                    : give_bytes(self->call, self->rest + 1, (struct slice){value, (size_t)size});
}

long file_listxattr(const struct file_call *self)
{
    static char names[XATTR_LIST_MAX];
    AUTO_BUFFER shown = {0};
    AUTO_NODE(node);
    int result = file_call_find(self, &node);
    ssize_t size = result < 0 || S_ISLNK(node.status.st_mode)
                       ? 0
                       : listxattr(view_path_of(node.fd).text, names, sizeof names);
    for (const char *name = names; name < names + GREATER(size, 0); name += strlen(name) + 1)
        if (attribute_is_users(name))
            buffer_append(&shown, (struct slice){name, strlen(name) + 1});
    return result < 0 ? result : give_bytes(self->call, self->rest, buffer_slice(&shown));
}

long file_getcwd(const struct file_call *self)
{
    AUTO_NODE(node);
    if (file_call_find(self, &node) < 0)
        return -ENOENT;
    return self->rest[1] ? give_bytes(self->call, self->rest,
                                      (struct slice){node.path, strlen(node.path) + 1})
                         : -ERANGE;
}

/* A folder that has been removed has no entries. */
long file_getdents(const struct file_call *self)
{
    AUTO_NODE(node);
    if (notification_read_offset(self->call, self->at))
        return NOTIFICATION_CONTINUE;
    int result = file_call_find(self, &node);
    if (result == 0 && S_ISDIR(node.status.st_mode))
        result = listing_refresh(self->lookup, &node, self->at);
    return result == -ENOENT ? 0 : result < 0 ? result : NOTIFICATION_CONTINUE;
}

/* What Linux would find for the call's path. */
static int open_on_host(const struct file_call *self)
{
    AUTO_FREE char *link = notification_locate(self->call, self->at);
    AUTO_CLOSE int start = open(link, O_PATH | O_CLOEXEC);
    return *self->path ? openat(start, self->path, O_PATH | O_CLOEXEC) : take_fd(&start);
}

/*
 * Only the caller can carry these two out, so the path has to lead to the same on the host. If it
 * does not, worker/overlay/host_paths.c asks for one that does. A path that is swapped afterwards
 * gains nothing: the working folder is looked up anew each time, and Landlock limits what can run.
 */
static long let_pass(const struct file_call *self, mode_t type, int wrong_type)
{
    AUTO_NODE(node);
    AUTO_CLOSE int host = open_on_host(self);
    AUTO_FREE char *real = view_read_link(AT_FDCWD, view_path_of(host).text);
    bool is_own;
    AUTO_FREE char *path = view_translate(self->lookup->view, real, &is_own);
    int result = file_call_find(self, &node);
    bool is_host_path = result == -ENOENT && path && !strcmp(real, self->path);
    if (is_host_path)
        result = lookup_plain(self->lookup, path, &node);
    if (result < 0 || (node.status.st_mode & S_IFMT) != type)
        return result < 0 ? result : wrong_type;
    struct stat status;
    bool is_same = type == S_IFDIR
                       ? path && !strcmp(path, node.path)
                       : fstat(host, &status) == 0 && status.st_ino == node.status.st_ino &&
                             status.st_dev == node.status.st_dev;
    return is_same || !strcmp(self->path, "/proc/self/exe") ? NOTIFICATION_CONTINUE : -EACCES;
}

long file_chdir(const struct file_call *self)
{
    return let_pass(self, S_IFDIR, -ENOTDIR);
}

long file_execute(const struct file_call *self)
{
    return let_pass(self, S_IFREG, -EACCES);
}
