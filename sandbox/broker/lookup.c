#include "sandbox/broker/lookup.h"

#include "common/os/path.h"
#include "sandbox/broker/host_parts.h"
#include "sandbox/layers/transfer.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MAX_LINKS 40
#define ENTRY (O_PATH | O_NOFOLLOW | O_CLOEXEC)

void lookup_free(struct node *self)
{
    free(self->path);
    alloc_close_at(&self->fd);
    *self = (struct node){.fd = -1};
}

char *lookup_join(const char *folder, const char *name)
{
    return alloc_format("%s/%s", strcmp(folder, "/") ? folder : "", name);
}

static int open_beneath(int root, const char *rest, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    int fd = !*rest && flags == O_PATH
                 ? fcntl(root, F_DUPFD_CLOEXEC, 0)
                 : (int)syscall(SYS_openat2, root, *rest ? rest : ".", &how, sizeof how);
    return fd < 0 ? -errno : fd;
}

int lookup_open_part(const struct node *node, size_t layer, int flags)
{
    const struct view_mount *mount = node->mount;
    const char *rest = *mount->target ? path_beneath(node->path, mount->target) : "";
    return open_beneath(mount->layers[layer].root, rest, flags);
}

static bool is_opaque(int folder)
{
    char value;
    return getxattr(view_path_of(folder).text, TRANSFER_OPAQUE, &value, 1) == 1 && value == 'y';
}

/* In a layer that has others beneath it. `*hides` says that those do not count for this path. */
static int open_in_upper(int root, const char *rest, bool *hides)
{
    AUTO_CLOSE int fd = fcntl(root, F_DUPFD_CLOEXEC, 0);
    for (struct slice names = slice_of(rest), name; slice_take_until(&names, '/', &name);) {
        AUTO_FREE char *text = slice_copy(name);
        AUTO_CLOSE int parent = take_fd(&fd);
        struct stat status;
        if ((fd = openat(parent, text, ENTRY)) < 0 || fstat(fd, &status) < 0)
            return -errno;
        *hides |= !S_ISDIR(status.st_mode) || is_opaque(fd);
        if (transfer_is_whiteout(&status))
            return -ENOENT;
        if (names.size && !S_ISDIR(status.st_mode))
            return -ENOTDIR;
    }
    return take_fd(&fd);
}

static int merge_layers(struct node *node, const char *rest)
{
    const struct view_mount *mount = node->mount;
    bool hides = false;
    for (size_t i = 0; i < mount->count && !hides; i++) {
        int root = mount->layers[i].root;
        AUTO_CLOSE int fd = i + 1 < mount->count ? open_in_upper(root, rest, &hides)
                                                 : open_beneath(root, rest, O_PATH);
        struct stat status;
        if (fd == -ENOENT)
            continue;
        if (fd < 0 || fstat(fd, &status) < 0 || (node->layers && !S_ISDIR(status.st_mode)))
            return node->layers ? 0 : fd < 0 ? fd : -errno;
        if (!node->layers) {
            node->fd = take_fd(&fd);
            node->status = status;
            node->is_own = !i && mount->kind == VIEW_WRITE;
        }
        /* So that a folder stays the same one when it is copied up. */
        node->status.st_dev = status.st_dev;
        node->status.st_ino = status.st_ino;
        node->layers |= 1U << i;
    }
    return node->layers ? 0 : -ENOENT;
}

int lookup_plain(const struct lookup *self, const char *path, struct node *node)
{
    char *copy = alloc_string(path);
    lookup_free(node);
    *node = (struct node){copy, view_find(self->view, copy), .fd = -1};
    const char *rest = path_beneath(copy, node->mount->target);
    int result = merge_layers(node, rest);
    if (!host_parts_shows(self->view, self->call, node->mount->kind, rest)) {
        alloc_close_at(&node->fd);
        return -ENOENT;
    }
    if ((result == 0 && S_ISDIR(node->status.st_mode)) || !view_has_mount_beneath(self->view, copy))
        return result;
    alloc_close_at(&node->fd);
    *node = (struct node){copy, &self->view->way, .fd = -1};
    return merge_layers(node, "");
}

/* Takes over `fd`, which one of the sandbox's processes has open. */
static int adopt(const struct lookup *self, int fd, struct node *node)
{
    lookup_free(node);
    node->fd = fd;
    if (fd < 0 || fstat(fd, &node->status) < 0)
        return -EBADF;
    mode_t mode = node->status.st_mode;
    AUTO_FREE char *real = view_read_link(AT_FDCWD, view_path_of(fd).text);
    AUTO_FREE char *path = view_translate(self->view, real, &node->is_own);
    if (S_ISDIR(mode))
        return path ? lookup_plain(self, path, node) : -ENOENT;
    node->is_own |=
        S_ISREG(mode) ? !node->status.st_nlink : (S_ISFIFO(mode) || S_ISSOCK(mode)) && *real != '/';
    node->mount = path ? view_find(self->view, path) : &self->view->way;
    node->path = path ? alloc_string(path) : NULL;
    return 0;
}

int lookup_descriptor(const struct lookup *self, int fd, struct node *node)
{
    AUTO_FREE char *link = notification_locate(self->call, fd);
    return adopt(self, open(link, O_PATH | O_CLOEXEC), node);
}

char *lookup_read_link(const struct lookup *self, const struct node *node)
{
    char *text = view_read_link(node->fd, "");
    if (node->mount->kind != VIEW_PROCESSES)
        return text;
    AUTO_FREE char *real = text;
    if (!strcmp(node->path, "/proc/self") || !strcmp(node->path, "/proc/thread-self")) {
        int process = (int)notification_read_status(self->call, "Tgid:", 10);
        return strchr(node->path, '-') ? alloc_format("%d/task/%d", process, self->call->thread)
                                       : alloc_format("%d", process);
    }
    bool is_own;
    AUTO_FREE char *path = view_translate(self->view, real, &is_own);
    bool is_deleted = path && strstr(real, " (deleted)") && !strstr(path, " (deleted)");
    return alloc_format("%s%s", path ? path : real, is_deleted ? " (deleted)" : "");
}

/* A link of /proc leads to the very file that is open, which may have no name. */
static bool follow_to_own(const struct lookup *self, struct node *node)
{
    AUTO_NODE(target);
    if (node->mount->kind != VIEW_PROCESSES || !strstr(node->path, "/fd/") ||
        adopt(self, open(node->path, O_PATH | O_CLOEXEC), &target) < 0 || !target.is_own)
        return false;
    struct node link = *node;
    *node = target;
    target = link;
    return true;
}

static char *climb(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    return alloc_string(*parent ? parent : "/");
}

static int walk(const struct lookup *self, const char *start, const char *path, unsigned flags,
                unsigned links, struct node *node)
{
    AUTO_FREE char *folder = alloc_string(*path == '/' ? "/" : start);
    for (const char *rest = path + strspn(path, "/"); *rest; rest += strspn(rest, "/")) {
        AUTO_FREE char *name = slice_copy((struct slice){rest, strcspn(rest, "/")});
        AUTO_FREE char *before = folder;
        rest += strlen(name);
        folder = !strcmp(name, "..")  ? climb(before)
                 : !strcmp(name, ".") ? alloc_string(before)
                                      : lookup_join(before, name);
        int result = lookup_plain(self, folder, node);
        bool is_last = !rest[strspn(rest, "/")];
        /* Its folder is there, so these come from a layer that this covers. */
        result = result == -ELOOP || result == -ENOTDIR ? -ENOENT : result;
        if (result < 0 && (result != -ENOENT || !is_last))
            lookup_free(node);
        if (result < 0)
            return result;
        if (S_ISLNK(node->status.st_mode) && (*rest || (flags & LOOKUP_FOLLOWS))) {
            if (!*rest && follow_to_own(self, node))
                return 0;
            AUTO_FREE char *text = lookup_read_link(self, node);
            AUTO_FREE char *further = alloc_format("%s%s", text, rest);
            lookup_free(node);
            return links == MAX_LINKS ? -ELOOP
                                      : walk(self, before, further, flags, links + 1, node);
        }
        if (*rest && !S_ISDIR(node->status.st_mode))
            return -ENOTDIR;
    }
    return node->fd < 0 ? lookup_plain(self, folder, node) : 0;
}

static char *find_start(const struct lookup *self, int at, int *result)
{
    AUTO_FREE char *link = notification_locate(self->call, at);
    AUTO_FREE char *real = view_read_link(AT_FDCWD, link);
    bool is_own;
    *result = !*real ? -EBADF : *real != '/' ? -ENOTDIR : -ENOENT;
    return view_translate(self->view, real, &is_own);
}

int lookup_path(const struct lookup *self, int at, const char *path, unsigned flags,
                struct node *node)
{
    int result = -ENOENT;
    bool is_own;
    AUTO_FREE char *start = *path == '/' ? alloc_string("/") : find_start(self, at, &result);
    lookup_free(node);
    if (!*path || !start)
        return *path ? result : -ENOENT;
    /* Programs also meet the host's paths of their files: in /proc/self/maps, and as a script's. */
    AUTO_FREE char *alias = *path == '/' && path_within(path, self->view->state_dir)
                                ? view_translate(self->view, path, &is_own)
                                : NULL;
    path = alias ? alias : path;
    /* Most paths have no link, and are found at a stroke. */
    if (!(flags & LOOKUP_CREATES) && !strstr(path, "..") && !strchr("/.", path[strlen(path) - 1])) {
        AUTO_FREE char *joined = lookup_join(start, path);
        AUTO_FREE char *whole = path_normal(joined);
        result = lookup_plain(self, whole, node);
        if (result == -ENOENT ||
            (result == 0 && !(S_ISLNK(node->status.st_mode) && (flags & LOOKUP_FOLLOWS))))
            return result;
        lookup_free(node);
    }
    return walk(self, start, path, flags, 0, node);
}
