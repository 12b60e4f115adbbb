/*
 * File systems that are mounted beneath the project. An overlay does not show them, so each gets
 * one of its own, on the matching folder of the same layers.
 *
 * To users other than root, Linux refuses an overlay on any folder that has a mount beneath it. The
 * project's own overlay then `lacks_top`: it has the folders on the way to the mounts, and copies
 * of their files. Each other folder in those gets an overlay too.
 */
#pragma once

#include "sandbox/mounts/mount_plan.h"

#define SUBMOUNTS_MAX_OVERLAYS 48

/* It adds those that hold no files, like /proc, to what the spec hides. */
int submounts_plan(struct mount_plan *plan, struct spec *spec, struct error *error);
