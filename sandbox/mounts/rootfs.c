#include "sandbox/mounts/rootfs.h"

#include "common/os/path.h"
#include "sandbox/mounts/masks.h"
#include "sandbox/mounts/mounts.h"
#include "sandbox/mounts/pinned_paths.h"
#include "sandbox/network/dns.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/hints.h"
#include "sandbox/python/cache.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WHITEOUTS MOUNTS_VAULT "/whiteouts"
#define TEXTS MOUNTS_VAULT "/texts"
#define TEXT_FILE TEXTS "/XXXXXX"
#define READ_ONLY (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV)

static const char OVERLAY_REMEDY[] =
    "That needs Linux 5.12 or later, and XDG_STATE_HOME on a local disk (not NFS or an overlay). "
    "If "
    "it is this folder's file system that does not allow it, copy the project to a local disk, or "
    "start with --files rw, which gives no protection.";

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
        if (entry->kind == VIEW_FOLDER) /* the mounts beneath it have overlays of their own */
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
                                          spec->user, identity->uid, identity->gid, spec->own_home);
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

/* All but the name itself. They are links to one whiteout, since there may be thousands. */
static int write_other_cases(const char *relative, struct error *error)
{
    AUTO_FREE char *path = alloc_format(WHITEOUTS "/%s", relative);
    AUTO_FREE char *first = masks_swap_case(path);
    const char *name;
    AUTO_CLOSE int parent = mounts_open_parent(path, &name, error);
    if (parent < 0 || mknod(first, S_IFCHR, 0) < 0)
        return errno == EEXIST ? 0 : error_errno(error, "cannot hide %s", relative);
    AUTO_FREE char *other = alloc_string(name);
    for (;;) {
        /* Counts in binary, with a swapped letter for each 1. */
        size_t i = 0;
        for (; name[i] && (!isalpha((unsigned char)name[i]) || other[i] != name[i]); i++)
            other[i] = name[i];
        if (!name[i])
            return 0;
        other[i] ^= 'a' - 'A';
        if (linkat(AT_FDCWD, first, parent, other, 0) < 0 && errno != EEXIST)
            return error_errno(error, "cannot hide %s", relative);
    }
}

/* Git trusts what an index says of the files that are older than it. */
static int write_stand_in(const struct stand_in *stand_in, struct error *error)
{
    AUTO_FREE char *path = alloc_format(WHITEOUTS "/%s", stand_in->path);
    const struct stat *status = &stand_in->status;
    const char *name;
    AUTO_CLOSE int parent = mounts_open_parent(path, &name, error);
    unlink(path);
    if (!S_ISREG(status->st_mode))
        return 0;
    if (parent < 0 || path_write(path, 0600, buffer_slice(&stand_in->contents), error) < 0)
        return -EIO;
    chmod(path, status->st_mode & ACCESSPERMS);
    utimensat(AT_FDCWD, path, (struct timespec[]){status->st_atim, status->st_mtim}, 0);
    return 0;
}

static int write_whiteouts(const struct view *view, struct error *error)
{
    for (size_t i = 0; i < view->whiteouts.count; i++)
        if (write_whiteout(view->whiteouts.items[i], error) < 0)
            return -EIO;
    for (size_t i = 0; view->whiteouts.count && i < view->caseless.count; i++)
        if (write_other_cases(view->caseless.items[i], error) < 0)
            return -EIO;
    for (size_t i = 0; i < view->stand_in_count; i++)
        if (write_stand_in(&view->stand_ins[i], error) < 0)
            return -EIO;
    return 0;
}

static int place_memory(const char *path, struct error *error)
{
    static const char *const options[] = {"mode", "0755", NULL};
    AUTO_CLOSE int tree = mounts_create("tmpfs", options, MOUNT_ATTR_NODEV, error);
    return tree < 0 ? tree : mounts_attach(tree, path, error);
}

static int fill_vault(const struct view *view, int store, int layer, int held, struct error *error)
{
    /* Apart from the root, since secrets can appear after that has become read-only. */
    if (place_memory(WHITEOUTS, error) < 0 || place_memory(TEXTS, error) < 0 ||
        (view_has_writable(view) && place_memory(MOUNTS_PINS, error) < 0) ||
        path_make_folders(MOUNTS_EMPTY_FOLDER, 0755, error) < 0 ||
        path_write(MOUNTS_EMPTY_FILE, 0444, SLICE(""), error) < 0 ||
        mounts_attach(store, MOUNTS_STORE, error) < 0 ||
        mounts_attach(layer, MOUNTS_LAYER, error) < 0 ||
        (held >= 0 && mounts_attach(held, MOUNTS_HELD, error) < 0) ||
        write_whiteouts(view, error) < 0)
        return -EIO;
    return chmod(MOUNTS_VAULT, 0) < 0 ? error_errno(error, "cannot close " MOUNTS_VAULT) : 0;
}

/* Some file systems of FUSE answer only the user who has mounted them, and only outside a sandbox.
 */
static int check_readable(int tree, struct error *error)
{
    char entries[1024];
    AUTO_CLOSE int folder = openat(tree, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 || getdents64(folder, entries, sizeof entries) < 0
               ? error_errno(error, "cannot read it")
               : 0;
}

static int place_folder(const struct view *view, const struct spec *spec,
                        const struct view_entry *entry, struct error *error)
{
    const char *relative = path_beneath(entry->target, spec->project);
    AUTO_FREE char *upper = path_join(MOUNTS_LAYER "/" LAYER_UPPER, relative);
    AUTO_FREE char *work = alloc_format(MOUNTS_LAYER "/" LAYER_WORK "/%td", entry - view->entries);
    AUTO_STRLIST struct strlist between = {0};
    if (spec_lays_held(spec))
        strlist_adopt(&between, path_join(MOUNTS_HELD "/" LAYER_UPPER, relative));
    strlist_adopt(&between, path_join(WHITEOUTS, relative));
    mkdir(MOUNTS_LAYER "/" LAYER_WORK, 0700);
    if (path_make_folders(between.items[between.count - 1], 0755, error) < 0)
        return -EIO;
    AUTO_CLOSE int tree = mounts_overlay(view->lacks_top && !*relative ? -1 : entry->tree, upper,
                                         work, &between, error);
    if (tree < 0 || (path_within(spec->folder, entry->target) && check_readable(tree, error) < 0)) {
        error_wrap(error, "cannot protect %s", entry->target);
        return error_advise(error, OVERLAY_REMEDY);
    }
    return mounts_attach(tree, entry->target, error);
}

static int place_borrowed(const struct view_entry *entry, struct error *error)
{
    AUTO_CLOSE int tree = mounts_overlay(entry->tree, NULL, NULL, NULL, error);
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

static int place(const struct view *view, const struct spec *spec, const struct view_entry *entry,
                 struct error *error)
{
    switch (entry->kind) {
    case VIEW_LINK:
        return mounts_link(entry->source, entry->target, error);
    case VIEW_MASK:
        return mounts_cover(entry->target, error);
    case VIEW_FRAME:
    case VIEW_WAY:
        return place_memory(entry->target, error);
    case VIEW_FOLDER:
        return place_folder(view, spec, entry, error);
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

/* A mount covers one name. Through FUSE, each other case of that is a name of its own. */
static int check_cases(const struct view *view, struct error *error)
{
    for (size_t i = 0; view->caseless.count && i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        const struct view_entry *holder = view_find_holder(view, entry->target);
        AUTO_FREE char *other = masks_swap_case(entry->target);
        if ((entry->kind != VIEW_MASK && entry->kind != VIEW_TEXT) || !holder ||
            holder->kind == VIEW_FOLDER || access(other, F_OK) < 0 || mounts_is_point(other))
            continue;
        error_set(error, "cannot hide %s: its file system ignores case", entry->target);
        return error_advise(error, "Move it out of the project, or start with --files guarded.");
    }
    return 0;
}

/* These become read-only last, since mount points are made in them. */
static int seal_root(const struct view *view, const struct spec *spec, struct error *error)
{
    for (size_t i = 0; i < view->count; i++) {
        enum view_kind kind = view->entries[i].kind;
        if ((kind == VIEW_FRAME || kind == VIEW_WAY ||
             (kind == VIEW_FOLDER && spec->files == FILES_RO)) &&
            seal(view->entries[i].target, error) < 0)
            return -EIO;
    }
    if (seal("/", error) < 0)
        return -EIO;
    if (chdir(spec->folder) < 0)
        return error_errno(error, "cannot enter %s", spec->folder);
    return check_cases(view, error);
}

int rootfs_hide(struct view *view, struct error *error)
{
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count;
         entry++) {
        bool is_uncovered = entry->kind == VIEW_TEXT && access(entry->target, F_OK) == 0 &&
                            !mounts_is_point(entry->target);
        if ((view_is_mask(entry) && mounts_cover(entry->target, error) < 0) ||
            (is_uncovered && place_text(entry, error) < 0))
            return -EIO;
    }
    return pins_set(view, error) < 0 || check_cases(view, error) < 0 ? -EIO
                                                                     : write_whiteouts(view, error);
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
    AUTO_CLOSE int held =
        spec_lays_held(spec) ? mounts_clone(spec->held, false, READ_ONLY, error) : -1;
    AUTO_BUFFER struct buffer bytecode = {0};
    memo_recall(spec->bytecode, &bytecode); /* Python can do without */
    if (layer < 0 || (held < 0 && spec_lays_held(spec)) ||
        open_sources(view, is_from_host, error) < 0 || identity_assume(identity, error) < 0 ||
        open_sources(view, is_made_new, error) < 0 || enter_empty_root(error) < 0 ||
        payload_unpack(spec->once, backend_has(spec->backend, BACKEND_NEEDS_ADAPTER),
                       buffer_slice(&bytecode), error) < 0 ||
        write_etc(spec, identity, error) < 0 || fill_vault(view, store, layer, held, error) < 0)
        return -EIO;
    for (size_t i = 0; i < view->count; i++) {
        if (view_is_own_ground(view, &view->entries[i]))
            mounts_clear_way(view->entries[i].target);
        if (place(view, spec, &view->entries[i], error) < 0)
            return -EIO;
    }
    return pins_set(view, error) < 0 ? -EIO : seal_root(view, spec, error);
}
