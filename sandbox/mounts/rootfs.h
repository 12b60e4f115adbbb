/* Builds the file system that a view plans. */
#pragma once

#include "common/os/idmap.h"
#include "sandbox/mounts/mount_plan.h"

/* For root, before the sandbox exists: opens the user's folders so that it can read them. */
void rootfs_lend(struct view *view, const struct identity *identity);
/* In a running sandbox's namespaces, with capabilities: sets masks, pins and whiteouts anew. */
int rootfs_hide(struct view *view, struct error *error);
/* In the sandbox's new namespaces: takes on its identity, and makes the view its root. */
int rootfs_enter(struct view *view, const struct spec *spec, const struct identity *identity,
                 struct error *error);
