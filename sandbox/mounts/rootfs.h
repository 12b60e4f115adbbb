/* Builds the file system of a mount plan. */
#pragma once

#include "common/os/idmap.h"
#include "sandbox/mounts/mount_plan.h"

/* For root, before the sandbox exists: opens the user's folders so that it can read them. */
void rootfs_lend(struct mount_plan *plan, const struct idmap *ids);
/* In a running sandbox's namespaces, with capabilities: sets masks, pins and whiteouts anew. */
int rootfs_hide(struct mount_plan *plan, struct error *error);
/* In the sandbox's new namespaces: takes on its identity, and makes the mount plan its root. */
int rootfs_enter(struct mount_plan *plan, const struct spec *spec, const struct idmap *ids,
                 struct error *error);
