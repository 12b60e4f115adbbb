#include "sandbox/rootfs.h"

#include "common/path.h"
#include "sandbox/backends/backend.h"
#include "sandbox/mounts.h"
#include "sandbox/network/dns.h"
#include "sandbox/pins.h"
#include "sandbox/python/memo.h"
#include "sandbox/remedy.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WHITEOUTS MOUNTS_VAULT "/whiteouts"
#define TEXT_FILE MOUNTS_VAULT "/text-XXXXXX"
#define READ_ONLY (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV)

static const char OVERLAY_REMEDY[] =
    "The working folder needs Linux 5.12 or later and, for users other than root, no other file "
    "system mounted beneath it. XDG_STATE_HOME must be on a local disk (not NFS or an overlay).";

static int open_source(const struct view_entry *entry, struct error *error)
{
    static const char *const none[] = {NULL};
    static const char *const terminals[] = {"ptmxmode", "0666", "mode", "0620", "max", "256", NULL};
    switch (entry->kind) {
    case VIEW_SYSTEM:
    case VIEW_READABLE:
    case VIEW_FOLDER:
    case VIEW_BORROWED:
        return mounts_clone(entry->source, true, READ_ONLY, error);
    case VIEW_WRITABLE:
        return mounts_clone(entry->source, true, MOUNT_ATTR_NODEV, error);
    case VIEW_DEVICE:
        return mounts_clone(entry->source, false, MOUNT_ATTR_RDONLY, error);
    case VIEW_PRIVATE:
        return mounts_clone(entry->source, false, MOUNT_ATTR_NODEV, error);
    case VIEW_PROCESSES:
        return mounts_create("proc", none, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC, error);
    case VIEW_TERMINALS:
        return mounts_create("devpts", terminals, MOUNT_ATTR_NOEXEC, error);
    default:
        return mounts_create("tmpfs", none, MOUNT_ATTR_NODEV, error);
    }
}

void rootfs_lend(struct view *view, const struct identity *identity)
{
    /* Where this fails, the sandbox sees the folder with the rights of any other user. */
    struct error ignored;
    struct loan loan = {.namespace = -1};
    for (size_t i = 0; i < view->count; i++) {
        struct view_entry *entry = &view->entries[i];
        if (entry->kind == VIEW_FOLDER) /* an overlay shows no mounts that are beneath it anyway */
            entry->tree = mounts_clone(entry->source, false, READ_ONLY, &ignored);
        else if (entry->kind == VIEW_READABLE || entry->kind == VIEW_WRITABLE ||
                 !strcmp(entry->target, BACKEND_RUNTIME))
            entry->tree = open_source(entry, &ignored);
        if (entry->tree >= 0)
            identity_lend_tree(identity, &loan, entry->tree, &ignored);
    }
    alloc_close_at(&loan.namespace);
}

static bool is_from_host(enum view_kind kind)
{
    return kind == VIEW_SYSTEM || kind == VIEW_READABLE || kind == VIEW_FOLDER ||
           kind == VIEW_WRITABLE || kind == VIEW_DEVICE || kind == VIEW_PRIVATE ||
           kind == VIEW_BORROWED;
}

static bool is_made_new(enum view_kind kind)
{
    return kind == VIEW_PROCESSES || kind == VIEW_TERMINALS || kind == VIEW_MEMORY;
}

static int open_sources(struct view *view, bool (*wanted)(enum view_kind), struct error *error)
{
    for (size_t i = 0; i < view->count; i++) {
        struct view_entry *entry = &view->entries[i];
        if (!wanted(entry->kind) || entry->tree >= 0)
            continue;
        entry->tree = open_source(entry, error);
        if (entry->tree < 0 && entry->kind == VIEW_PROCESSES)
            return error_advise(error, remedy_for_proc());
        if (entry->tree < 0)
            return entry->tree;
    }
    return 0;
}

/* From here on the host's files are out of reach, but for the trees that are open. */
static int enter_empty_root(struct error *error)
{
    static const char *const options[] = {"mode", "0755", NULL};
    AUTO_CLOSE int root = mounts_create("tmpfs", options, MOUNT_ATTR_NODEV, error);
    if (root < 0)
        return root;
    if (move_mount(root, "", AT_FDCWD, "/dev", MOVE_MOUNT_F_EMPTY_PATH) < 0 || fchdir(root) < 0 ||
        syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_errno(error, "cannot change the root folder");
    return 0;
}

static int write_etc(const struct spec *spec, const struct identity *identity, struct error *error)
{
    /* In a nest, the one user is root. */
    const struct identity root = {0};
    identity = backend_is_nested(spec->backend) ? &root : identity;
    AUTO_FREE char *passwd = alloc_format("%s:x:%u:%u::%s:/bin/sh\nnobody:x:65534:65534::/:\n",
                                          spec->user, identity->uid, identity->gid, spec->home);
    AUTO_FREE char *group = alloc_format("%s:x:%u:\nnogroup:x:65534:\n", spec->user, identity->gid);
    const char *const files[][2] = {
        {"/etc/passwd", passwd},
        {"/etc/group", group},
        {"/etc/hosts", "127.0.0.1 localhost redoubt\n::1 localhost\n"},
        {"/etc/resolv.conf", "nameserver " DNS_ADDRESS "\noptions attempts:1\n"},
        {"/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
    };
    int result = path_make_folders("/etc", 0755, error);
    for (size_t i = 0; result == 0 && i < COUNT_OF(files); i++)
        result = path_write(files[i][0], 0644, slice_of(files[i][1]), error);
    return result;
}

/* A whiteout in a layer of its own hides a name for good, whatever the host puts there later. */
static int write_whiteout(const char *relative, struct error *error)
{
    AUTO_FREE char *path = alloc_format(WHITEOUTS "/%s", relative);
    const char *name;
    AUTO_CLOSE int parent = mounts_open_parent(path, &name, error);
    if (parent < 0)
        return parent;
    if (mknodat(parent, name, S_IFCHR, 0) < 0 && errno != EEXIST)
        return error_errno(error, "cannot hide %s", relative);
    return 0;
}

static int write_whiteouts(const struct view *view, struct error *error)
{
    for (size_t i = 0; i < view->whiteouts.count; i++)
        if (write_whiteout(view->whiteouts.items[i], error) < 0)
            return -EIO;
    return 0;
}

static int place_memory(const char *path, struct error *error)
{
    static const char *const options[] = {"mode", "0755", NULL};
    AUTO_CLOSE int tree = mounts_create("tmpfs", options, MOUNT_ATTR_NODEV, error);
    return tree < 0 ? tree : mounts_attach(tree, path, error);
}

static int fill_vault(const struct view *view, int store, int layer, struct error *error)
{
    /* Apart from the root, since secrets can appear after that has become read-only. */
    if (place_memory(WHITEOUTS, error) < 0 ||
        (view_has_writable(view) && place_memory(MOUNTS_PINS, error) < 0) ||
        path_make_folders(MOUNTS_EMPTY_FOLDER, 0755, error) < 0 ||
        path_write(MOUNTS_EMPTY_FILE, 0444, SLICE(""), error) < 0 ||
        mounts_attach(store, MOUNTS_STORE, error) < 0 ||
        mounts_attach(layer, MOUNTS_LAYER, error) < 0 || write_whiteouts(view, error) < 0)
        return -EIO;
    return chmod(MOUNTS_VAULT, 0) < 0 ? error_errno(error, "cannot close " MOUNTS_VAULT) : 0;
}

static int place_folder(const struct view_entry *entry, struct error *error)
{
    AUTO_CLOSE int tree = mounts_overlay(entry->tree, MOUNTS_LAYER, WHITEOUTS, error);
    if (tree < 0) {
        error_wrap(error, "cannot protect the working folder %s", entry->target);
        return error_advise(error, OVERLAY_REMEDY);
    }
    return mounts_attach(tree, entry->target, error);
}

static int place_borrowed(const struct view_entry *entry, struct error *error)
{
    AUTO_CLOSE int tree = mounts_overlay(entry->tree, NULL, NULL, error);
    return tree < 0 ? tree : mounts_attach(tree, entry->target, error);
}

static int place_text(const struct view_entry *entry, struct error *error)
{
    char path[] = TEXT_FILE;
    AUTO_CLOSE int file = mkostemp(path, O_CLOEXEC);
    if (file < 0)
        return error_errno(error, "cannot create a file for %s", entry->target);
    if (path_write(path, 0, slice_of(entry->source), error) < 0)
        return -EIO;
    AUTO_CLOSE int tree = mounts_clone(path, false, READ_ONLY, error);
    return tree < 0 ? tree : mounts_attach(tree, entry->target, error);
}

static int place(const struct view_entry *entry, struct error *error)
{
    switch (entry->kind) {
    case VIEW_LINK:
        return mounts_link(entry->source, entry->target, error);
    case VIEW_MASK:
        return mounts_cover(entry->target, error);
    case VIEW_FRAME:
        return place_memory(entry->target, error);
    case VIEW_FOLDER:
        return place_folder(entry, error);
    case VIEW_BORROWED:
        return place_borrowed(entry, error);
    case VIEW_TEXT:
        return place_text(entry, error);
    default:
        return mounts_attach(entry->tree, entry->target, error);
    }
}

static int seal(const char *path, struct error *error)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount_setattr(AT_FDCWD, path, 0, &read_only, sizeof read_only) < 0)
        return error_errno(error, "cannot make %s read-only", path);
    return 0;
}

/* These become read-only last, since mount points are made in them. */
static int seal_root(const struct view *view, const struct spec *spec, struct error *error)
{
    for (size_t i = 0; i < view->count; i++)
        if (view->entries[i].kind == VIEW_FRAME && seal(view->entries[i].target, error) < 0)
            return -EIO;
    if (seal("/", error) < 0 || (spec->files == FILES_RO && seal(spec->folder, error) < 0))
        return -EIO;
    if (chdir(spec->folder) < 0)
        return error_errno(error, "cannot enter %s", spec->folder);
    return 0;
}

int rootfs_hide(struct view *view, struct error *error)
{
    for (size_t i = 0; i < view->count; i++)
        if (view_is_mask(&view->entries[i]) && mounts_cover(view->entries[i].target, error) < 0)
            return -EIO;
    return pins_set(view, error) < 0 ? -EIO : write_whiteouts(view, error);
}

int rootfs_enter(struct view *view, const struct spec *spec, const struct identity *identity,
                 struct error *error)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
        error_errno(error, "cannot make mounts private");
        return error_advise(error, remedy_for_namespaces());
    }
    /* The host's folders are opened as the caller, who can reach them; the rest as the sandbox. */
    AUTO_CLOSE int store = mounts_clone(spec->store, false, MOUNT_ATTR_NODEV, error);
    AUTO_CLOSE int layer =
        store < 0 ? -1 : mounts_clone(spec->layer, false, MOUNT_ATTR_NODEV, error);
    AUTO_BUFFER struct buffer bytecode = {0};
    memo_recall(spec->bytecode, &bytecode); /* Python can do without */
    if (layer < 0 || open_sources(view, is_from_host, error) < 0 ||
        identity_assume(identity, error) < 0 || open_sources(view, is_made_new, error) < 0 ||
        enter_empty_root(error) < 0 ||
        payload_unpack(spec->once, backend_has(spec->backend, BACKEND_NEEDS_ADAPTER),
                       buffer_slice(&bytecode), error) < 0 ||
        write_etc(spec, identity, error) < 0 || fill_vault(view, store, layer, error) < 0)
        return -EIO;
    for (size_t i = 0; i < view->count; i++) {
        if (view_is_own_ground(view, &view->entries[i]))
            mounts_clear_way(view->entries[i].target);
        if (place(&view->entries[i], error) < 0)
            return -EIO;
    }
    return pins_set(view, error) < 0 ? -EIO : seal_root(view, spec, error);
}
