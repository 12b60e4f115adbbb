#include "sandbox/mounts/replay_overlay.h"

#include "common/os/path.h"
#include "sandbox/mounts/mounts.h"

#include <sys/mount.h>
#include <sys/statvfs.h>

static bool is_overlaid(const struct mount_entry *entry)
{
    return entry->kind == MOUNT_PRIVATE || entry->kind == MOUNT_FOLDER ||
           entry->kind == MOUNT_WRITABLE;
}

static bool lies_under_overlay(const struct mount_plan *plan, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (is_overlaid(&plan->entries[i]) &&
            path_within(plan->entries[index].target, plan->entries[i].target))
            return true;
    return false;
}

static int open_overlaid(const char *path, struct error *error)
{
    AUTO_CLOSE int lower = mounts_clone(path, false, MOUNT_ATTR_RDONLY, error);
    struct statvfs status;
    if (lower < 0 || (statvfs(path, &status) == 0 && (status.f_flag & ST_RDONLY)))
        return take_fd(&lower);
    int overlay = mounts_overlay(lower, NULL, NULL, NULL, error);
    /* Linux stacks only two overlays. Beyond that, refusing writes protects the files as well. */
    return overlay >= 0 ? overlay : mounts_clone(path, false, MOUNT_ATTR_RDONLY, error);
}

int replay_overlay_raise(struct mount_plan *plan, struct error *error)
{
    /* An overlay covers the mounts beneath its folder, so those are laid on top of it again. */
    for (size_t i = 0; i < plan->count; i++) {
        struct mount_entry *entry = &plan->entries[i];
        alloc_close_at(&entry->tree);
        if (is_overlaid(entry))
            entry->tree = open_overlaid(entry->target, error);
        else if (lies_under_overlay(plan, i) && mounts_is_point(entry->target))
            entry->tree = mounts_clone(entry->target, true, 0, error);
        else
            continue;
        if (entry->tree < 0)
            return entry->tree;
    }
    for (size_t i = 0; i < plan->count; i++)
        if (plan->entries[i].tree >= 0 &&
            mounts_attach(plan->entries[i].tree, plan->entries[i].target, error) < 0)
            return -EIO;
    return 0;
}

int replay_overlay_lower(struct mount_plan *plan, struct error *error)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct mount_entry *entry = &plan->entries[i];
        if (is_overlaid(entry) && !lies_under_overlay(plan, i) &&
            umount2(entry->target, MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
            return error_errno(error, "cannot uncover %s", entry->target);
    }
    return 0;
}
