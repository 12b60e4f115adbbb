#include "common/os/tree.h"

#include "common/os/fd_passing.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

/* A folder deeper than this is moved to the top, so that the stack and open descriptors stay few.
 */
#define MAX_DEPTH 32

struct walk {
    bool force;
    tree_visitor *visit;
    void *context;
    int result;
};

static void walk_folder(struct walk *walk, const struct tree_entry *folder, unsigned depth);

static void walk_entries(struct walk *walk, DIR *entries, const char *prefix, unsigned depth)
{
    for (const struct dirent *found; (found = readdir(entries));) {
        struct tree_entry entry = {.parent = dirfd(entries), .name = found->d_name, .depth = depth};
        if (!strcmp(entry.name, ".") || !strcmp(entry.name, "..") ||
            fstatat(entry.parent, entry.name, &entry.status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        AUTO_FREE char *path = alloc_format("%s%s%s", prefix, depth ? "/" : "", entry.name);
        entry.path = path;
        if (!walk->visit(walk->context, &entry) || !S_ISDIR(entry.status.st_mode))
            continue;
        if (depth + 1 < TREE_MAX_DEPTH)
            walk_folder(walk, &entry, depth + 1);
        else
            walk->result = -ELOOP;
    }
}

static void walk_folder(struct walk *walk, const struct tree_entry *folder, unsigned depth)
{
    const mode_t needed = S_IRUSR | S_IXUSR;
    mode_t mode = folder->status.st_mode & ALLPERMS;
    bool closed = walk->force && geteuid() != 0 && (mode & needed) != needed &&
                  fchmodat(folder->parent, folder->name, mode | needed, AT_SYMLINK_NOFOLLOW) == 0;
    int fd = openat(folder->parent, folder->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        walk->result = walk->result ? walk->result : -errno;
        return;
    }
    walk_entries(walk, entries, folder->path, depth);
    if (closed)
        fchmod(fd, mode);
    closedir(entries);
}

int tree_walk(int at, const char *name, bool force, tree_visitor *visit, void *context)
{
    struct walk walk = {force, visit, context, 0};
    struct tree_entry top = {.parent = at, .name = name, .path = ""};
    if (fstatat(at, name, &top.status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    walk_folder(&walk, &top, 0);
    return walk.result;
}

struct removal {
    int top;
    unsigned moved;
    struct fd_passing removed; /* folders, which stay open */
};

static void remove_entries(struct removal *removal, int folder, unsigned depth);

static int open_folder(int at, const char *name)
{
    if (fchmodat(at, name, 0700, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    return openat(at, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static void move_to_top(struct removal *removal, int at, const char *name)
{
    for (unsigned number = removal->moved;; number++) {
        AUTO_FREE char *spare = alloc_format("deep-%u", number);
        if (renameat2(at, name, removal->top, spare, RENAME_NOREPLACE) == 0)
            removal->moved = number + 1;
        else if (errno == EEXIST)
            continue;
        return;
    }
}

static void remove_folder(struct removal *removal, int at, const char *name, int *folder)
{
    if (unlinkat(at, name, AT_REMOVEDIR) == 0 && removal->removed.count < FD_PASSING_MAX - 1)
        removal->removed.fds[removal->removed.count++] = take_fd(folder);
}

/*
 * The last close of a removed folder frees its block, and waits for a disk that is told of that at
 * once. Sent to a socket that only its own queue refers to, they are closed by Linux's collector.
 */
static void close_in_background(struct fd_passing *folders)
{
    int ends[2];
    if (folders->count && socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends) == 0) {
        AUTO_CLOSE int sender = ends[0];
        folders->fds[folders->count++] = ends[1];
        fd_passing_send(sender, SLICE("."), folders);
        fd_passing_close(folders); /* before the sender, whose end starts the collector */
    }
    fd_passing_close(folders);
}

static void remove_entry(struct removal *removal, int at, const char *name, unsigned depth)
{
    if (unlinkat(at, name, 0) == 0 || errno != EISDIR)
        return;
    AUTO_CLOSE int folder = open_folder(at, name);
    if (depth >= MAX_DEPTH) {
        move_to_top(removal, at, name);
    } else if (folder >= 0) {
        remove_entries(removal, folder, depth + 1);
        remove_folder(removal, at, name, &folder);
    }
}

static void remove_entries(struct removal *removal, int folder, unsigned depth)
{
    int listing = openat(folder, ".", O_RDONLY | O_CLOEXEC);
    DIR *entries = listing < 0 ? NULL : fdopendir(listing);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_entry(removal, folder, entry->d_name, depth);
    closedir(entries);
}

void tree_remove(int at, const char *name)
{
    if (unlinkat(at, name, 0) == 0 || errno != EISDIR)
        return;
    AUTO_CLOSE int top = open_folder(at, name);
    struct removal removal = {.top = top};
    for (bool again = top >= 0; again;) {
        unsigned before = removal.moved;
        remove_entries(&removal, top, 0);
        again = removal.moved != before;
    }
    remove_folder(&removal, at, name, &top);
    close_in_background(&removal.removed);
}
