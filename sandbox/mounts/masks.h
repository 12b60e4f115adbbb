/* The part of a mount plan that hides: whiteouts and stand-ins beneath an overlay, and mounts
 * elsewhere.
 */
#pragma once

#include "sandbox/mounts/mount_plan.h"

/* The letters of one name whose cases can all be hidden. Each doubles the number of whiteouts. */
#define MASKS_MAX_CASELESS_LETTERS 16

/* Last in making a plan. Both add the secrets that they find to what the spec hides. */
int masks_plan(struct mount_plan *plan, struct spec *spec, struct error *error);
/* Plans for secrets that have appeared since. Returns whether any has to be hidden anew. */
int masks_follow(struct mount_plan *plan, struct spec *spec, bool has_new_hidden,
                 struct error *error);
/*
 * An overlay does not look for whiteouts in a folder that was in use before it had any. This plans
 * a mount on each hidden file that `overlay` still shows, and returns whether there was one.
 */
bool masks_cover_shown(struct mount_plan *plan, const struct spec *spec, int overlay);
/* `path` with the case of each letter of its last name swapped. The caller frees it. */
char *masks_swap_case(const char *path);
