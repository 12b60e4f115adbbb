/* A guest's first files: init, its config and their modules. They are written at each start. */
#pragma once

#include "common/error.h"
#include "sandbox/init/guest_config.h"

#define GUEST_INITRAMFS_MAX_SIZE (8 * MIB)

/* In the runtime namespace. */
int guest_initramfs_write(const char *path, const struct guest_config *config, struct error *error);
