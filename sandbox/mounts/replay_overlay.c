#include "sandbox/mounts/replay_overlay.h"

#include "common/os/path.h"
#include "sandbox/mounts/mounts.h"

#include <errno.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

static bool is_shielded(const struct view_entry *entry)
{
    return entry->kind == VIEW_PRIVATE || entry->kind == VIEW_FOLDER ||
           entry->kind == VIEW_WRITABLE;
}

static bool lies_under_shield(const struct view *view, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (is_shielded(&view->entries[i]) &&
            path_within(view->entries[index].target, view->entries[i].target))
            return true;
    return false;
}

static int open_shielded(const char *path, struct error *error)
{
    AUTO_CLOSE int lower = mounts_clone(path, false, MOUNT_ATTR_RDONLY, error);
    struct statvfs status;
    if (lower < 0 || (statvfs(path, &status) == 0 && (status.f_flag & ST_RDONLY)))
        return take_fd(&lower);
    int overlay = mounts_overlay(lower, NULL, NULL, NULL, error);
    /* Linux stacks only two overlays. Beyond that, refusing writes protects the files as well. */
    return overlay >= 0 ? overlay : mounts_clone(path, false, MOUNT_ATTR_RDONLY, error);
}

int shield_raise(struct view *view, struct error *error)
{
    /* An overlay covers the mounts beneath its folder, so those are laid on top of it again. */
    for (size_t i = 0; i < view->count; i++) {
        struct view_entry *entry = &view->entries[i];
        alloc_close_at(&entry->tree);
        if (is_shielded(entry))
            entry->tree = open_shielded(entry->target, error);
        else if (lies_under_shield(view, i) && mounts_is_point(entry->target))
            entry->tree = mounts_clone(entry->target, true, 0, error);
        else
            continue;
        if (entry->tree < 0)
            return entry->tree;
    }
    for (size_t i = 0; i < view->count; i++)
        if (view->entries[i].tree >= 0 &&
            mounts_attach(view->entries[i].tree, view->entries[i].target, error) < 0)
            return -EIO;
    return 0;
}

int shield_lower(struct view *view, struct error *error)
{
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (is_shielded(entry) && !lies_under_shield(view, i) &&
            umount2(entry->target, MNT_DETACH | UMOUNT_NOFOLLOW) < 0)
            return error_errno(error, "cannot uncover %s", entry->target);
    }
    return 0;
}
