/*
 * Pins: names in a writable folder that cells cannot rename, delete or replace. They hold the way
 * to what is hidden or read-only, which the next sandbox would otherwise look for in another place.
 */
#pragma once

#include "sandbox/mounts/mount_plan.h"

/* Adds to the mount plan's pins. It only reads the host. */
void pinned_paths_plan(struct mount_plan *plan, const struct spec *spec);
/* In the sandbox's namespaces, with capabilities: sets those that are not set. */
int pinned_paths_set(const struct mount_plan *plan, struct error *error);
