#include "sandbox/mounts/submounts.h"

#include "common/os/path.h"
#include "sandbox/policy/backend.h"
#include "sandbox/policy/masked_paths.h"

#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>
#include <unistd.h>

/* A larger file beside a mount is shown read-only, and not as a copy. */
#define MAX_COPIED_SIZE (16 * MIB)

/* They have devices, processes or a desktop's services, or would mount something when looked at. */
static bool holds_files(const char *type)
{
    static const char *const others[] = {
        "proc", "sysfs",    "devtmpfs", "devpts",          "cgroup",     "cgroup2",
        "nsfs", "autofs",   "mqueue",   "debugfs",         "tracefs",    "securityfs",
        "bpf",  "efivarfs", "configfs", "fuse.gvfsd-fuse", "fuse.portal"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (!strcmp(type, others[i]))
            return false;
    return true;
}

static void list_mounts(struct spec *spec, struct strlist *points)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    AUTO_STRLIST unfit = {0};
    for (const struct mntent *entry; table && (entry = getmntent(table));) {
        if (!path_within(entry->mnt_dir, spec->project) || !strcmp(entry->mnt_dir, spec->project))
            continue;
        /* The later of two at one place covers the earlier. */
        bool is_known = strlist_contains(points, entry->mnt_dir);
        if (is_known && unfit.count && !strcmp(unfit.items[unfit.count - 1], entry->mnt_dir))
            strlist_cut(&unfit, unfit.count - 1);
        if (!is_known)
            strlist_add(points, entry->mnt_dir);
        if (!holds_files(entry->mnt_type))
            strlist_add(&unfit, entry->mnt_dir);
    }
    if (table)
        endmntent(table);
    strlist_extend(&spec->hidden, &unfit);
}

static bool has_mount_beneath(const struct strlist *points, const char *folder)
{
    for (size_t i = 0; i < points->count; i++)
        if (path_within(points->items[i], folder) && strcmp(points->items[i], folder) != 0)
            return true;
    return false;
}

/* Unless it is hidden, or a --mount or the Python environment has it. */
static void add_entry(struct mount_plan *plan, const struct spec *spec, const char *path,
                      bool is_mount)
{
    struct stat status;
    if (masked_paths_covers(spec, path) ||
        mount_plan_find_cover(plan, path)->kind != MOUNT_FOLDER || lstat(path, &status) < 0)
        return;
    if (S_ISDIR(status.st_mode)) {
        mount_plan_add(plan, MOUNT_FOLDER, path, path);
        strlist_add(&plan->overlays, path_beneath(path, spec->project));
    } else if (S_ISREG(status.st_mode) && (is_mount || status.st_size > (off_t)MAX_COPIED_SIZE)) {
        mount_plan_add(plan, MOUNT_READABLE, path, path);
    }
}

static void add_entries(struct mount_plan *plan, const struct spec *spec,
                        const struct strlist *points, const char *folder)
{
    AUTO_STRLIST names = path_list(AT_FDCWD, folder);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(folder, names.items[i]);
        if (!has_mount_beneath(points, path))
            add_entry(plan, spec, path, strlist_contains(points, path));
        else if (!masked_paths_covers(spec, path))
            add_entries(plan, spec, points, path);
    }
}

int submounts_plan(struct mount_plan *plan, struct spec *spec, struct error *error)
{
    AUTO_STRLIST points = {0};
    list_mounts(spec, &points);
    if (spec->traits & BACKEND_HAS_BROKER) /* which looks through mounts */
        return 0;
    plan->lacks_top = points.count && geteuid() != 0;
    if (plan->lacks_top)
        add_entries(plan, spec, &points, spec->project);
    for (size_t i = 0; !plan->lacks_top && i < points.count; i++)
        add_entry(plan, spec, points.items[i], true);
    if (!points.count || plan->overlays.count <= SUBMOUNTS_MAX_OVERLAYS)
        return 0;
    error_set(error, "%s is mounted beneath the project, which then needs more than %d overlays",
              points.items[0], SUBMOUNTS_MAX_OVERLAYS);
    return error_advise(
        error,
        "Mount it elsewhere and show it with --mount, or start with --project none or --files rw.");
}
