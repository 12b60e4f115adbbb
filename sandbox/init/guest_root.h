/* A guest's file system: the sandbox's root by 9p, with the guest's own /dev, /proc and /sys. */
#pragma once

#include "common/error.h"
#include "sandbox/init/guest_config.h"

int guest_root_enter(const struct guest_config *config, struct error *error);
