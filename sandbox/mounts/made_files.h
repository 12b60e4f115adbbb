/* The files that are made for each sandbox. */
#pragma once

#include "common/os/idmap.h"
#include "sandbox/mounts/mount_plan.h"

/* `root` is "" within the sandbox. */
int made_files_write_etc(const char *root, const struct spec *spec, const struct idmap *ids,
                         struct error *error);
/* The layer that hides the project's secrets. */
int made_files_write_whiteouts(const char *folder, const struct mount_plan *plan,
                               struct error *error);
