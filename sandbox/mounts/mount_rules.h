/* What of the host a sandbox sees, and where. It only reads the host. */
#pragma once

#include "sandbox/mounts/mount_plan.h"

/* It adds the secrets that it finds to what the spec hides. */
int mount_rules_apply(struct mount_plan *plan, struct spec *spec, struct error *error);
