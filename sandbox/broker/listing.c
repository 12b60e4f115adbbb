#include "sandbox/broker/listing.h"

#include "common/digest.h"
#include "common/os/path.h"
#include "common/os/tree.h"
#include "sandbox/broker/host_parts.h"
#include "sandbox/layers/transfer.h"

#include <dirent.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <unistd.h>

#define NAME_BYTES 16
#define FOLDER (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* A set of entries is a tree of strings, each a letter for the type and then the name. */
enum { IS_FOLDER = 'd', IS_LINK = 'l', IS_FILE = 'f', IS_HIDDEN = '-' };

static int by_name(const void *left, const void *right)
{
    return strcmp((const char *)left + 1, (const char *)right + 1);
}

/* The first of a name counts. */
static void add(void **set, char type, const char *name)
{
    char *entry = alloc_format("%c%s", type, name);
    char **found = tsearch(entry, set, by_name);
    if (!found || *found != entry)
        free(entry);
}

static char type_of(mode_t mode)
{
    return S_ISDIR(mode) ? IS_FOLDER : S_ISLNK(mode) ? IS_LINK : IS_FILE;
}

/* Takes over `fd`. With a `lookup`, it adds only what is shown of a mount of that kind. */
static int add_folder(void **set, int fd, const struct lookup *lookup, enum view_kind kind)
{
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return fd < 0 ? fd : -errno;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *name = entry->d_name;
        struct stat status = {.st_mode = DTTOIF(entry->d_type)};
        if (!strcmp(name, ".") || !strcmp(name, "..") ||
            (lookup && !host_parts_shows(lookup->view, lookup->call, kind, name)))
            continue;
        if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
            fstatat(fd, name, &status, AT_SYMLINK_NOFOLLOW);
        add(set, (char)(transfer_is_whiteout(&status) ? IS_HIDDEN : type_of(status.st_mode)), name);
    }
    closedir(folder);
    return 0;
}

static void add_mounts(void **set, const struct lookup *lookup, const char *path)
{
    for (size_t i = 0; i < lookup->view->count; i++) {
        const char *target = lookup->view->mounts[i].target;
        if (!path_within(target, path) || !strcmp(target, path))
            continue;
        const char *rest = path_beneath(target, path);
        AUTO_FREE char *name = slice_copy((struct slice){rest, strcspn(rest, "/")});
        AUTO_FREE char *child = lookup_join(path, name);
        AUTO_NODE(node);
        if (lookup_plain(lookup, child, &node) == 0)
            add(set, type_of(node.status.st_mode), name);
    }
}

static int collect(void **set, const struct lookup *lookup, const struct node *folder)
{
    const struct view_mount *mount = folder->mount;
    bool is_top = !strcmp(folder->path, mount->target);
    int result = 0;
    add_mounts(set, lookup, folder->path);
    for (size_t i = 0; result == 0 && i < mount->count; i++)
        if (folder->layers & 1U << i)
            result = add_folder(set, lookup_open_part(folder, i, O_RDONLY | O_DIRECTORY),
                                is_top ? lookup : NULL, mount->kind);
    return result;
}

struct comparison {
    int folder;
    void *other;
    bool makes;
    size_t count; /* of the entries that the other set lacks */
};

static void compare(const void *item, VISIT order, void *context)
{
    struct comparison *self = context;
    const char *entry = *(const char *const *)item;
    char *const *other =
        order == leaf || order == postorder ? tfind(entry, &self->other, by_name) : NULL;
    if ((order != leaf && order != postorder) || *entry == IS_HIDDEN ||
        (other && **other == *entry))
        return;
    self->count++;
    if (self->folder >= 0 && !self->makes)
        unlinkat(self->folder, entry + 1, *entry == IS_FOLDER ? AT_REMOVEDIR : 0);
    else if (self->folder >= 0 && *entry == IS_FOLDER)
        mkdirat(self->folder, entry + 1, S_IRWXU);
    else if (self->folder >= 0 && *entry == IS_LINK)
        (void)!symlinkat(".", self->folder, entry + 1);
    else if (self->folder >= 0)
        mknodat(self->folder, entry + 1, S_IFREG, 0);
}

bool listing_is_empty(const struct lookup *lookup, const struct node *folder)
{
    void *set = NULL;
    struct comparison comparison = {.folder = -1};
    bool is_known = collect(&set, lookup, folder) == 0;
    twalk_r(set, compare, &comparison);
    tdestroy(set, free);
    return is_known && !comparison.count;
}

static int update(int listing, const struct lookup *lookup, const struct node *folder)
{
    void *wanted = NULL;
    void *present = NULL;
    int result = collect(&wanted, lookup, folder);
    add_folder(&present, openat(listing, ".", FOLDER), NULL, VIEW_READ);
    twalk_r(present, compare, &(struct comparison){listing, wanted, false, 0});
    twalk_r(wanted, compare, &(struct comparison){listing, present, true, 0});
    tdestroy(wanted, free);
    tdestroy(present, free);
    return result;
}

static bool is_plain(const struct view *view, const struct node *folder)
{
    const struct view_mount *mount = folder->mount;
    bool is_whole = mount->kind == VIEW_READ || mount->kind == VIEW_WRITE ||
                    (mount->kind == VIEW_PROCESSES && strcmp(folder->path, mount->target) != 0);
    return is_whole && folder->layers == 1U << (mount->count - 1) &&
           !view_has_mount_beneath(view, folder->path);
}

static char *locate(const struct view *view, const char *folder)
{
    AUTO_BUFFER name = {0};
    digest_append(&name, slice_of(folder), NAME_BYTES);
    return path_join(view->listings, buffer_string(&name));
}

static int write_note(const char *listing, const char *folder)
{
    AUTO_FREE char *note = alloc_format("%s" VIEW_LISTING_NOTE, listing);
    return symlink(folder, note) < 0 && errno != EEXIST ? -errno : 0;
}

int listing_open(const struct lookup *lookup, const struct node *folder)
{
    if (is_plain(lookup->view, folder))
        return lookup_open_part(folder, folder->mount->count - 1, O_RDONLY | O_DIRECTORY);
    AUTO_FREE char *path = locate(lookup->view, folder->path);
    int result = mkdir(path, S_IRWXU) == 0 ? write_note(path, folder->path) : 0;
    int listing = result < 0 ? result : open(path, FOLDER);
    return listing < 0 && result == 0 ? -errno : listing;
}

int listing_refresh(const struct lookup *lookup, const struct node *folder, int number)
{
    AUTO_FREE char *link = notification_locate(lookup->call, number);
    AUTO_FREE char *real = view_read_link(AT_FDCWD, link);
    bool is_listing = path_within(real, lookup->view->listings);
    bool needs_listing = !is_plain(lookup->view, folder);
    if (!is_listing && !needs_listing)
        return 0;
    AUTO_CLOSE int fd = listing_open(lookup, folder);
    int result = fd < 0 ? fd : needs_listing ? update(fd, lookup, folder) : 0;
    return result < 0 || is_listing == needs_listing
               ? result
               : notification_replace(lookup->call, number, fd);
}

struct move {
    const struct view *view;
    const char *from, *to;
};

static void move_one(const struct view *view, const char *from, const char *to)
{
    AUTO_FREE char *old = locate(view, from);
    AUTO_FREE char *new = locate(view, to);
    if (access(old, F_OK) < 0)
        return;
    tree_remove(AT_FDCWD, new);
    if (write_note(new, to) == 0)
        rename(old, new);
}

static bool move_beneath(void *context, const struct tree_entry *entry)
{
    const struct move *move = context;
    AUTO_FREE char *from = path_join(move->from, entry->path);
    AUTO_FREE char *to = path_join(move->to, entry->path);
    if (S_ISDIR(entry->status.st_mode))
        move_one(move->view, from, to);
    return true;
}

void listing_move(const struct view *view, int folder, const char *from, const char *to)
{
    move_one(view, from, to);
    tree_walk(folder, ".", false, move_beneath, &(struct move){view, from, to});
}
