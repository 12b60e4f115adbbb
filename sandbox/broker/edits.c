#include "sandbox/broker/edits.h"

#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/broker/listing.h"
#include "sandbox/layers/transfer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

static int checked(int result)
{
    return result < 0 ? -errno : result;
}

/* Returns the folder of `node` in the top layer. */
static int open_parent(const struct lookup *lookup, const struct node *node, bool changes_entries)
{
    AUTO_FREE char *path = path_parent(node->path);
    AUTO_NODE(parent);
    int result = lookup_plain(lookup, *path ? path : "/", &parent);
    if (result < 0 || parent.mount != node->mount || node->mount->kind != VIEW_WRITE)
        return result < 0 ? result : parent.mount->kind == VIEW_WRITE ? -EBUSY : -EROFS;
    if (changes_entries && faccessat(parent.fd, "", W_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return -errno;
    result = edits_copy_up(lookup, &parent, false);
    return result < 0 ? result : take_fd(&parent.fd);
}

static int make_draft(const struct node *node, const char *draft, bool with_contents)
{
    const struct stat *status = &node->status;
    if (S_ISDIR(status->st_mode))
        return mkdir(draft, status->st_mode & ACCESSPERMS);
    if (S_ISLNK(status->st_mode)) {
        AUTO_FREE char *text = view_read_link(node->fd, "");
        return symlink(text, draft);
    }
    errno = EPERM;
    AUTO_CLOSE int from =
        S_ISREG(status->st_mode) ? open(view_path_of(node->fd).text, O_RDONLY | O_CLOEXEC) : -1;
    AUTO_CLOSE int to = from < 0 ? -1
                                 : open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                        status->st_mode & ACCESSPERMS);
    return to < 0 ? -1 : with_contents ? transfer_copy(from, to) : 0;
}

/* Or they would go on showing the lower file. Those of other processes do. */
static void redirect_readers(const struct notification *call, const struct stat *old, int copy)
{
    AUTO_FREE char *folder = alloc_format("/proc/%d/fd", call->thread);
    AUTO_CLOSE int links = open(folder, O_PATH | O_CLOEXEC);
    AUTO_STRLIST fds = path_list(links, ".");
    for (size_t i = 0; i < fds.count; i++) {
        struct stat status;
        if (fstatat(links, fds.items[i], &status, 0) < 0 || status.st_ino != old->st_ino ||
            status.st_dev != old->st_dev)
            continue;
        AUTO_CLOSE int reader = open(view_path_of(copy).text, O_RDONLY | O_CLOEXEC);
        notification_replace(call, (int)strtol(fds.items[i], NULL, 10), reader);
    }
}

int edits_copy_up(const struct lookup *lookup, struct node *node, bool with_contents)
{
    if (node->is_own)
        return 0;
    /* One that comes from a descriptor has no layers yet. */
    int result = !node->path ? -EROFS : node->layers ? 0 : lookup_plain(lookup, node->path, node);
    if (result < 0 || node->is_own || node->mount->kind != VIEW_WRITE)
        return result < 0 || node->is_own ? result : -EROFS;
    AUTO_CLOSE int parent = open_parent(lookup, node, false);
    AUTO_FREE char *draft = path_join(lookup->view->session_dir, VIEW_DRAFT);
    struct stat old = node->status;
    if (parent < 0)
        return parent;
    if (make_draft(node, draft, with_contents) < 0 ||
        utimensat(AT_FDCWD, draft, (struct timespec[]){old.st_atim, old.st_mtim},
                  AT_SYMLINK_NOFOLLOW) < 0 ||
        renameat(AT_FDCWD, draft, parent, basename(node->path)) < 0) {
        result = -errno;
        tree_remove(AT_FDCWD, draft);
        return result;
    }
    result = lookup_plain(lookup, node->path, node);
    if (result == 0 && S_ISREG(old.st_mode))
        redirect_readers(lookup->call, &old, node->fd);
    return result < 0 || node->is_own ? result : -ESTALE;
}

/* Returns whether there was one. */
static bool remove_whiteout(int parent, const char *name)
{
    struct stat status;
    return fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           transfer_is_whiteout(&status) && unlinkat(parent, name, 0) == 0;
}

int edits_make_room(const struct lookup *lookup, const struct node *node)
{
    int parent = open_parent(lookup, node, true);
    remove_whiteout(parent, basename(node->path));
    return parent;
}

static int make_opaque(int folder)
{
    return checked(setxattr(view_path_of(folder).text, TRANSFER_OPAQUE, "y", 1, 0));
}

int edits_make_folder(const struct lookup *lookup, const struct node *node, mode_t mode)
{
    const char *name = basename(node->path);
    AUTO_CLOSE int parent = open_parent(lookup, node, true);
    bool replaces = remove_whiteout(parent, name);
    int result = parent < 0 ? parent : checked(mkdirat(parent, name, mode));
    if (!replaces)
        return result;
    AUTO_CLOSE int folder = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (result < 0 || (result = make_opaque(folder)) < 0) {
        unlinkat(parent, name, AT_REMOVEDIR);
        transfer_make_whiteout(parent, name);
    }
    return result;
}

/* After the top layer's entry has gone. */
static int cover_lower(const struct lookup *lookup, int parent, const char *path)
{
    AUTO_NODE(lower);
    return lookup_plain(lookup, path, &lower) < 0
               ? 0
               : checked(transfer_make_whiteout(parent, basename(path)));
}

int edits_remove(const struct lookup *lookup, const struct node *node)
{
    bool is_folder = S_ISDIR(node->status.st_mode);
    if (is_folder && node->mount->kind == VIEW_WRITE && !listing_is_empty(lookup, node))
        return -ENOTEMPTY;
    AUTO_CLOSE int parent = open_parent(lookup, node, true);
    if (parent < 0)
        return parent;
    if (node->is_own && is_folder)
        tree_remove(parent, basename(node->path));
    else if (node->is_own && unlinkat(parent, basename(node->path), 0) < 0)
        return -errno;
    return cover_lower(lookup, parent, node->path);
}

static int check_rename(const struct lookup *lookup, const struct node *from, const struct node *to)
{
    bool is_folder = S_ISDIR(from->status.st_mode);
    if (from->mount != to->mount)
        return -EXDEV;
    if (to->fd >= 0 && is_folder != S_ISDIR(to->status.st_mode))
        return is_folder ? -ENOTDIR : -EISDIR;
    if (view_has_mount_beneath(lookup->view, from->path))
        return -EBUSY;
    if (is_folder && path_within(to->path, from->path))
        return -EINVAL;
    return is_folder && from->layers != 1 ? -EXDEV : 0;
}

int edits_rename(const struct lookup *lookup, struct node *from, const struct node *to)
{
    bool is_folder = S_ISDIR(from->status.st_mode);
    if (to->fd >= 0 && to->status.st_ino == from->status.st_ino &&
        to->status.st_dev == from->status.st_dev)
        return 0;
    int result = check_rename(lookup, from, to);
    AUTO_CLOSE int old = result < 0 ? result : open_parent(lookup, from, true);
    AUTO_CLOSE int new = old < 0 ? old : open_parent(lookup, to, true);
    const char *name = basename(to->path);
    if (new < 0 || (result = edits_copy_up(lookup, from, true)) < 0 ||
        (is_folder && to->fd >= 0 && (result = edits_remove(lookup, to)) < 0))
        return new < 0 ? new : result;
    bool replaces = is_folder && remove_whiteout(new, name);
    result = replaces ? make_opaque(from->fd) : 0;
    if (result == 0 && (result = checked(renameat(old, basename(from->path), new, name))) == 0) {
        if (is_folder)
            listing_move(lookup->view, from->fd, from->path, to->path);
        return cover_lower(lookup, old, from->path);
    }
    if (replaces)
        transfer_make_whiteout(new, name);
    return result;
}
