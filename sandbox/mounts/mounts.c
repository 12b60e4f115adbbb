#include "sandbox/mounts/mounts.h"

#include "common/os/path.h"
#include "sandbox/policy/state_dir.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRANSIENT MOUNTS_SESSION_DIR "/" SESSION_DIR_TRANSIENT

int mounts_clone(const char *path, bool recursive, uint64_t attributes, struct error *error)
{
    unsigned scope = recursive ? AT_RECURSIVE : 0;
    /* The path was resolved when the policy was read. A link in it now was put there since. */
    AUTO_CLOSE int source = path_open_exactly(path);
    AUTO_CLOSE int tree =
        source < 0
            ? -1
            : open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | scope);
    /* A clone of a shared mount is its peer: what is mounted on it would show on the host. */
    struct mount_attr change = {.attr_set = attributes | MOUNT_ATTR_NOSUID,
                                .propagation = MS_PRIVATE};
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH | scope, &change, sizeof change) < 0)
        return error_errno(error, "cannot bind %s", path);
    return take_fd(&tree);
}

int mounts_create(const char *type, const char *const *options, unsigned attributes,
                  struct error *error)
{
    AUTO_CLOSE int context = fsopen(type, FSOPEN_CLOEXEC);
    int result = context;
    for (; result >= 0 && *options; options += 2)
        result = fsconfig(context, FSCONFIG_SET_STRING, options[0], options[1], 0);
    if (result < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (result = fsmount(context, FSMOUNT_CLOEXEC, attributes | MOUNT_ATTR_NOSUID)) < 0)
        return error_errno(error, "cannot mount a new %s", type);
    return result;
}

/* Layers are named by path, and the user's paths may hold the commas that separate options. */
static int append_layer(struct buffer *options, const char *stage, const char *name,
                        const char *path)
{
    AUTO_FREE char *link = path_join(stage, name);
    buffer_printf(options, "%s", link);
    return symlink(path, link);
}

static int mount_layers(const char *stage, bool has_lower, const char *upper, const char *work,
                        const struct strlist *between, struct error *error)
{
    AUTO_FREE char *lower = path_join(stage, "lower");
    AUTO_BUFFER options = {0};
    /*
     * volatile: without it, unmounting waits for a sync of the host's whole file system.
     * The features that are off tie a layer to lower files, which the host is free to change.
     */
    buffer_printf(&options,
                  "userxattr,volatile,index=off,metacopy=off,xino=off,workdir=%s,upperdir=", work);
    int result = append_layer(&options, stage, "top", upper);
    buffer_printf(&options, ",lowerdir=");
    for (size_t i = 0; result == 0 && between && i < between->count; i++) {
        AUTO_FREE char *name = alloc_format("%zu", i);
        result = append_layer(&options, stage, name, between->items[i]);
        buffer_printf(&options, "%s", has_lower || i + 1 < between->count ? ":" : "");
    }
    buffer_printf(&options, "%s", has_lower ? lower : "");
    struct stat status = {.st_mode = 0755};
    if (result < 0 || (has_lower && stat(lower, &status) < 0) || mkdir(work, 0700) < 0 ||
        (mkdir(upper, 0700) < 0 && errno != EEXIST) ||
        chmod(upper, (status.st_mode & ALLPERMS) | S_IRWXU) < 0 ||
        mount("overlay", stage, "overlay", MS_NOSUID | MS_NODEV, buffer_string(&options)) < 0)
        return error_errno(error, "cannot mount an overlay");
    int tree = mounts_clone(stage, false, 0, error);
    umount2(stage, MNT_DETACH);
    return tree;
}

int mounts_overlay(int lower, const char *upper, const char *work, const struct strlist *between,
                   struct error *error)
{
    char stage[] = TRANSIENT "/XXXXXX";
    if ((mkdir(TRANSIENT, 0700) < 0 && errno != EEXIST) || !mkdtemp(stage))
        return error_errno(error, "cannot create a folder for an overlay");
    AUTO_FREE char *lower_path = path_join(stage, "lower");
    AUTO_FREE char *own_upper = path_join(stage, LAYER_UPPER);
    AUTO_FREE char *own_work = path_join(stage, LAYER_WORK);
    int result = lower < 0 ? 0 : mounts_attach(lower, lower_path, error);
    if (result < 0)
        return result;
    result = mount_layers(stage, lower >= 0, upper ? upper : own_upper, work ? work : own_work,
                          between, error);
    umount2(lower_path, MNT_DETACH);
    return result;
}

bool mounts_is_point(const char *path)
{
    struct statx status;
    return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

void mounts_clear_way(const char *path)
{
    AUTO_FREE char *prefix = alloc_format("%s/", path);
    struct stat status;
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (lstat(prefix, &status) == 0 && !S_ISDIR(status.st_mode))
            unlink(prefix);
        *slash = '/';
    }
}

static int open_entry(int parent, const char *name, bool folder)
{
    if (faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW | AT_EACCESS) < 0 &&
        (folder ? mkdirat(parent, name, 0755) : mknodat(parent, name, 0644, 0)) < 0)
        return -1;
    return openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC | (folder ? O_DIRECTORY : 0));
}

int mounts_open_parent(const char *path, const char **name, struct error *error)
{
    AUTO_FREE char *folder = path_parent(path);
    AUTO_CLOSE int parent = path_open_exactly(folder);
    *name = strrchr(path, '/') + 1;
    if (parent >= 0)
        return take_fd(&parent);
    parent = open("/", O_PATH | O_CLOEXEC);
    *name = path + 1;
    for (const char *slash; parent >= 0 && (slash = strchr(*name, '/')); *name = slash + 1) {
        AUTO_FREE char *component = slice_copy((struct slice){*name, (size_t)(slash - *name)});
        int next = open_entry(parent, component, true);
        alloc_close_at(&parent);
        parent = next;
    }
    return parent < 0 ? error_errno(error, "cannot make the way to %s", path) : take_fd(&parent);
}

int mounts_attach(int tree, const char *path, struct error *error)
{
    const char *name;
    AUTO_CLOSE int parent = mounts_open_parent(path, &name, error);
    if (parent < 0)
        return parent;
    struct stat status;
    AUTO_CLOSE int point =
        fstat(tree, &status) < 0 ? -1 : open_entry(parent, name, S_ISDIR(status.st_mode));
    if (point < 0 ||
        move_mount(tree, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return error_errno(error, "cannot mount %s", path);
    return 0;
}

int mounts_cover(const char *path, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) < 0 || mounts_is_point(path))
        return 0;
    const char *source = S_ISDIR(status.st_mode) ? MOUNTS_EMPTY_FOLDER : MOUNTS_EMPTY_FILE;
    AUTO_CLOSE int empty = mounts_clone(source, false, MOUNT_ATTR_RDONLY, error);
    return empty < 0 ? empty : mounts_attach(empty, path, error);
}

int mounts_link(const char *text, const char *path, struct error *error)
{
    const char *name;
    AUTO_CLOSE int parent = mounts_open_parent(path, &name, error);
    if (parent < 0)
        return parent;
    if (symlinkat(text, parent, name) < 0 && errno != EEXIST)
        return error_errno(error, "cannot create the link %s", path);
    return 0;
}
