#include "sandbox/mounts/rootfs.h"

#include "common/os/path.h"
#include "sandbox/control/hints.h"
#include "sandbox/mounts/made_files.h"
#include "sandbox/mounts/masks.h"
#include "sandbox/mounts/mounts.h"
#include "sandbox/mounts/pinned_paths.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/state_dir.h"
#include "sandbox/python/cache.h"

#include <dirent.h>
#include <fcntl.h>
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

static int open_source(const struct mount_entry *entry, struct error *error)
{
    static const char *const none[] = {NULL};
    static const char *const terminals[] = {"ptmxmode", "0666", "mode", "0620", "max", "256", NULL};
    switch (entry->kind) {
    case MOUNT_SYSTEM:
    case MOUNT_READABLE:
    case MOUNT_FOLDER:
    case MOUNT_BORROWED:
        return mounts_clone(entry->source, true, READ_ONLY, error);
    case MOUNT_WRITABLE:
        return mounts_clone(entry->source, true, MOUNT_ATTR_NODEV, error);
    case MOUNT_DEVICE:
        return mounts_clone(entry->source, false, MOUNT_ATTR_RDONLY, error);
    case MOUNT_PRIVATE:
        return mounts_clone(entry->source, false, MOUNT_ATTR_NODEV, error);
    case MOUNT_PROCESSES:
        return mounts_create("proc", none, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC, error);
    case MOUNT_TERMINALS:
        return mounts_create("devpts", terminals, MOUNT_ATTR_NOEXEC, error);
    default:
        return mounts_create("tmpfs", none, MOUNT_ATTR_NODEV, error);
    }
}

void rootfs_lend(struct mount_plan *plan, const struct idmap *ids)
{
    /* Where this fails, the sandbox sees the folder with the rights of any other user. */
    struct loan loan = {.namespace = -1};
    for (size_t i = 0; i < plan->count; i++) {
        struct mount_entry *entry = &plan->entries[i];
        if (entry->kind == MOUNT_FOLDER) /* the mounts beneath it have overlays of their own */
            entry->tree = mounts_clone(entry->source, false, READ_ONLY, ERROR_IGNORED);
        else if (entry->kind == MOUNT_READABLE || entry->kind == MOUNT_WRITABLE ||
                 !strcmp(entry->target, BACKEND_RUNTIME))
            entry->tree = open_source(entry, ERROR_IGNORED);
        if (entry->tree >= 0)
            idmap_lend_tree(ids, &loan, entry->tree, ERROR_IGNORED);
    }
    alloc_close_at(&loan.namespace);
}

static bool is_from_host(enum mount_kind kind)
{
    return kind == MOUNT_SYSTEM || kind == MOUNT_READABLE || kind == MOUNT_FOLDER ||
           kind == MOUNT_WRITABLE || kind == MOUNT_DEVICE || kind == MOUNT_PRIVATE ||
           kind == MOUNT_BORROWED;
}

static bool is_made_new(enum mount_kind kind)
{
    return kind == MOUNT_PROCESSES || kind == MOUNT_TERMINALS || kind == MOUNT_MEMORY;
}

static int open_sources(struct mount_plan *plan, bool (*wanted)(enum mount_kind),
                        struct error *error)
{
    for (size_t i = 0; i < plan->count; i++) {
        struct mount_entry *entry = &plan->entries[i];
        if (!wanted(entry->kind) || entry->tree >= 0)
            continue;
        entry->tree = open_source(entry, error);
        if (entry->tree < 0 && entry->kind == MOUNT_PROCESSES)
            return error_advise(error, hints_for_proc());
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

static int place_memory(const char *path, struct error *error)
{
    static const char *const options[] = {"mode", "0755", NULL};
    AUTO_CLOSE int tree = mounts_create("tmpfs", options, MOUNT_ATTR_NODEV, error);
    return tree < 0 ? tree : mounts_attach(tree, path, error);
}

static int fill_vault(const struct mount_plan *plan, int session_dir, int layer, int held,
                      struct error *error)
{
    /* Apart from the root, since secrets can appear after that has become read-only. */
    if (place_memory(WHITEOUTS, error) < 0 || place_memory(TEXTS, error) < 0 ||
        (mount_plan_has_writable(plan) && place_memory(MOUNTS_PINS, error) < 0) ||
        path_make_folders(MOUNTS_EMPTY_FOLDER, 0755, error) < 0 ||
        path_write(MOUNTS_EMPTY_FILE, 0444, SLICE(""), error) < 0 ||
        mounts_attach(session_dir, MOUNTS_SESSION_DIR, error) < 0 ||
        mounts_attach(layer, MOUNTS_LAYER, error) < 0 ||
        (held >= 0 && mounts_attach(held, MOUNTS_HELD, error) < 0) ||
        made_files_write_whiteouts(WHITEOUTS, plan, error) < 0)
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

static int place_folder(const struct mount_plan *plan, const struct spec *spec,
                        const struct mount_entry *entry, struct error *error)
{
    const char *relative = path_beneath(entry->target, spec->project);
    AUTO_FREE char *upper = path_join(MOUNTS_LAYER "/" LAYER_UPPER, relative);
    AUTO_FREE char *work = alloc_format(MOUNTS_LAYER "/" LAYER_WORK "/%td", entry - plan->entries);
    AUTO_STRLIST between = {0};
    if (spec_lays_held(spec))
        strlist_adopt(&between, path_join(MOUNTS_HELD "/" LAYER_UPPER, relative));
    strlist_adopt(&between, path_join(WHITEOUTS, relative));
    mkdir(MOUNTS_LAYER "/" LAYER_WORK, 0700);
    if (path_make_folders(between.items[between.count - 1], 0755, error) < 0)
        return -EIO;
    AUTO_CLOSE int tree = mounts_overlay(plan->lacks_top && !*relative ? -1 : entry->tree, upper,
                                         work, &between, error);
    if (tree < 0 || (path_within(spec->folder, entry->target) && check_readable(tree, error) < 0)) {
        error_wrap(error, "cannot protect %s", entry->target);
        return error_advise(error, OVERLAY_REMEDY);
    }
    return mounts_attach(tree, entry->target, error);
}

static int place_borrowed(const struct mount_entry *entry, struct error *error)
{
    AUTO_CLOSE int tree = mounts_overlay(entry->tree, NULL, NULL, NULL, error);
    return tree < 0 ? tree : mounts_attach(tree, entry->target, error);
}

static int place_text(const struct mount_entry *entry, struct error *error)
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

static int place(const struct mount_plan *plan, const struct spec *spec,
                 const struct mount_entry *entry, struct error *error)
{
    switch (entry->kind) {
    case MOUNT_LINK:
        return mounts_link(entry->source, entry->target, error);
    case MOUNT_MASK:
        return mounts_cover(entry->target, error);
    case MOUNT_FRAME:
    case MOUNT_WAY:
        return place_memory(entry->target, error);
    case MOUNT_FOLDER:
        return place_folder(plan, spec, entry, error);
    case MOUNT_BORROWED:
        return place_borrowed(entry, error);
    case MOUNT_TEXT:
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
static int check_cases(const struct mount_plan *plan, struct error *error)
{
    for (size_t i = 0; plan->caseless.count && i < plan->count; i++) {
        const struct mount_entry *entry = &plan->entries[i];
        const struct mount_entry *holder = mount_plan_find_holder(plan, entry->target);
        AUTO_FREE char *other = masks_swap_case(entry->target);
        if ((entry->kind != MOUNT_MASK && entry->kind != MOUNT_TEXT) || !holder ||
            holder->kind == MOUNT_FOLDER || access(other, F_OK) < 0 || mounts_is_point(other))
            continue;
        error_set(error, "cannot hide %s: its file system ignores case", entry->target);
        return error_advise(error, "Move it out of the project, or start with --files guarded.");
    }
    return 0;
}

/* These become read-only last, since mount points are made in them. */
static int seal_root(const struct mount_plan *plan, const struct spec *spec, struct error *error)
{
    for (size_t i = 0; i < plan->count; i++) {
        enum mount_kind kind = plan->entries[i].kind;
        if ((kind == MOUNT_FRAME || kind == MOUNT_WAY ||
             (kind == MOUNT_FOLDER && spec->files == FILES_RO)) &&
            seal(plan->entries[i].target, error) < 0)
            return -EIO;
    }
    if (seal("/", error) < 0)
        return -EIO;
    if (chdir(spec->folder) < 0)
        return error_errno(error, "cannot enter %s", spec->folder);
    return check_cases(plan, error);
}

int rootfs_hide(struct mount_plan *plan, struct error *error)
{
    for (const struct mount_entry *entry = plan->entries; entry < plan->entries + plan->count;
         entry++) {
        bool is_uncovered = entry->kind == MOUNT_TEXT && access(entry->target, F_OK) == 0 &&
                            !mounts_is_point(entry->target);
        if ((mount_plan_is_mask(entry) && mounts_cover(entry->target, error) < 0) ||
            (is_uncovered && place_text(entry, error) < 0))
            return -EIO;
    }
    return pinned_paths_set(plan, error) < 0 || check_cases(plan, error) < 0
               ? -EIO
               : made_files_write_whiteouts(WHITEOUTS, plan, error);
}

int rootfs_enter(struct mount_plan *plan, const struct spec *spec, const struct idmap *ids,
                 struct error *error)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
        error_errno(error, "cannot make mounts private");
        return error_advise(error, hints_for_namespaces());
    }
    /* The host's folders are opened as the caller, who can reach them; the rest as the sandbox. */
    AUTO_CLOSE int session_dir = mounts_clone(spec->session_dir, false, MOUNT_ATTR_NODEV, error);
    AUTO_CLOSE int layer =
        session_dir < 0 ? -1 : mounts_clone(spec->layer, false, MOUNT_ATTR_NODEV, error);
    AUTO_CLOSE int held =
        spec_lays_held(spec) ? mounts_clone(spec->held, false, READ_ONLY, error) : -1;
    AUTO_BUFFER bytecode = {0};
    /* Python can do without, and one from a template has the worker's modules already. */
    if (spec->once || !*spec->template)
        python_cache_read(spec->bytecode, &bytecode);
    if (layer < 0 || (held < 0 && spec_lays_held(spec)) ||
        open_sources(plan, is_from_host, error) < 0 || idmap_assume(ids, error) < 0 ||
        open_sources(plan, is_made_new, error) < 0 || enter_empty_root(error) < 0 ||
        embedded_unpack("", spec->once, (spec->traits & BACKEND_NEEDS_ADAPTER),
                        buffer_slice(&bytecode), error) < 0 ||
        made_files_write_etc("", spec, ids, error) < 0 ||
        fill_vault(plan, session_dir, layer, held, error) < 0)
        return -EIO;
    for (size_t i = 0; i < plan->count; i++) {
        if (mount_plan_is_own_ground(plan, &plan->entries[i]))
            mounts_clear_way(plan->entries[i].target);
        if (place(plan, spec, &plan->entries[i], error) < 0)
            return -EIO;
    }
    return pinned_paths_set(plan, error) < 0 ? -EIO : seal_root(plan, spec, error);
}
